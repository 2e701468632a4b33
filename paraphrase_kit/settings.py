"""Every setting of a run, declared once. Each field that has a help text is also a flag of `train`.

A value comes from the first of these that has one: a flag, the preset, the model, the field's own default.
"""

import math
import numbers
import os
from ast import literal_eval
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import Field, asdict, dataclass, field, fields, replace
from typing import Any

import gcn
import redecode
from data import PARSER
from paraphrase_kit.messages import UserError

A = gcn.Config()       # a model's defaults stand in its own file
B = redecode.Config()
MODELS: dict[str, dict[str, Any]] = {  # what each has beside its Config
    "rnn": dict(gcn_layers=0), "gcn": {}, "gcn-luong": {}, **{name: {} for name in redecode.VARIANTS},
    "redecode": dict(draft="sampled", see_source=True),
}
RECIPE_B = dict(punctuation=False, vocab_size=5000, batch_size=64, learning_rate=3e-3, epochs=4, patience=3)
PRESETS_A: dict[str, dict[str, Any]] = {
    "quora": {},  # the defaults below are this recipe
    "paranmt": dict(min_count=10, layers=2, evaluate_every=2000, patience=10),
    "best": dict(copy=True, tie=True, embedding=300, embedding_std=0.3, vocab_size=5000, residual=True,
                 dropout=0.1, both_ways=True, learning_rate=3e-3, rate_decay=0.85, epochs=10, stop_on="ibleu"),
    "quick": dict(copy=True, tie=True, embedding=128, embedding_std=0.3, hidden=112, vocab_size=5000, residual=True,
                  gcn_weights="direction", dropout=0.0, edge_dropout=0.0, both_ways=True, sampled_softmax=512,
                  batch_size=128, learning_rate=6e-3, embedding_rate=3.0, schedule="linear", epochs=1),
}
PRESETS_B: dict[str, dict[str, Any]] = {
    "paper": dict(batch_size=32, learning_rate=5e-4, vocab_size=0, epochs=100),  # with the sizes of redecode.Config
}
# For the built-in corpus, by model or paper: about two minutes at most. A decoder learns only after the one before it.
TOY: dict[str, dict[str, Any]] = {"A": dict(epochs=12), "B": dict(epochs=8),
                                  "vae-iterdec3": dict(epochs=18, patience=18)}
GIVEN = "given"  # in place of a parser's name: the sources come with their trees
ATTACHMENT: dict[str, Any] = dict(parser=GIVEN, embedding=32, hidden=48, dropout=0.0, batch_size=32, learning_rate=1e-2,
                                  schedule="linear", epochs=8)  # under a minute, and enough for the controls to guess
# For --from. A few hundred pairs need small batches, and their development set is too small to stop by.
FURTHER: dict[str, Any] = dict(batch_size=32, learning_rate=2e-3, rate_decay=1.0, schedule="linear", epochs=6,
                               evaluate_every=0, preset="", held_out_apart=True)
# What a run's weights were learnt for. --from can't change these.
FIXED = ("model", "punctuation", "embedding", "hidden", "layers", "gcn_layers", "gates", "gcn_weights", "copy", "tie",
         "residual", "latent", "decoders", "attention", "posterior_reference", "see_source", "reread",
         "share_decoders")
CORPUS = ("data", "dev", "test", "columns", "split", "train_size")
SLOTS = ("readout", "encoder", "decoder", "later_memories")  # the fields of a Config that `build_model` fills


def flag(default: Any, help: str, *, paper: str = "AB", choices: Any = None, least: float = 0,
         below: float = math.inf) -> Any:
    return field(default=default, metadata=dict(help=help, paper=paper, choices=choices, least=least, below=below))


@dataclass(frozen=True)
class Settings:
    model: str = flag("gcn", "which model to train", choices=[*MODELS])
    preset: str = flag("", "a named recipe", choices=[*PRESETS_A, *PRESETS_B])
    seed: int = flag(42, "for the weights, the batches and dropout; never for the split", below=2**32)

    data: tuple[str, ...] = flag(("toy",), "toy or attachment (both synthetic), quora, coco, a file of pairs, or two "
                                 "aligned files, of which the first may be CoNLL-U")
    dev: tuple[str, ...] = flag((), "your own development pairs")
    test: tuple[str, ...] = flag((), "your own test pairs")
    columns: tuple[str, ...] = flag((), "SOURCE TARGET [LABEL]: column names, or numbers from 1")
    split: str = flag("disjoint", "disjoint keeps pairs that share a sentence on one side; random is the papers' way",
                      choices=["random", "disjoint"])
    train_size: int = flag(0, "training pairs; 0 takes all")
    both_ways: bool = flag(False, "also train on each of those pairs from target to source")
    parser: str = flag(PARSER, "the spaCy pipeline that tokenises and parses")
    max_length: int = flag(30, "drop pairs with a side of more tokens", least=1, below=201)
    punctuation: bool = flag(True, "keep punctuation tokens")
    min_count: int = flag(3, "a word seen fewer times in training is <unk>", least=1)
    vocab_size: int = flag(0, "keep at most this many words; 0 keeps all")
    glove: str = flag("", "word vectors (text, gz or zip): frozen in paper B's models, trained on in paper A's")

    embedding: int = flag(A.embedding, "size of a word vector", least=1, below=10**7)
    embedding_std: float = flag(A.embedding_std, "standard deviation of the first word vectors")
    hidden: int = flag(A.hidden, "size of a recurrent state", least=1, below=10**7)
    layers: int = flag(A.layers, "recurrent layers in the encoder and the decoder", choices=[1, 2])
    dropout: float = flag(A.dropout, "dropout between layers", below=1)

    gcn_layers: int = flag(A.gcn_layers, "depth of the GCN", paper="A", below=33)
    gates: bool = flag(A.gates, "gate each arc (Eq. 4)", paper="A")
    gcn_weights: str = flag(A.gcn_weights, "a matrix per label and direction, or per direction", paper="A",
                            choices=["label", "direction"])
    edges: str = flag("parse", "the GCN's graph; shuffled and none are controls", paper="A",
                      choices=["parse", "shuffled", "none"])
    edge_dropout: float = flag(A.edge_dropout, "share of arcs dropped in training", paper="A", below=1)
    copy: bool = flag(False, "add a pointer-generator", paper="A")
    tie: bool = flag(False, "one embedding for source, target and output", paper="A")
    residual: bool = flag(False, "add the GCN's input to its output", paper="A")
    label_smoothing: float = flag(0.0, "share of each target spread over the vocabulary", paper="A", below=1)

    latent: int = flag(int(redecode.SMALL["latent"]), "size of z", paper="B", least=1, below=10**7)
    decoders: int = flag(B.decoders, "decoders in the chain", paper="B", least=1, below=33)
    attention: bool = flag(B.attention, "Luong attention", paper="B")
    posterior_reference: bool = flag(B.posterior_reference, "in training, z also reads the reference", paper="B")
    multisample: bool = flag(B.multisample, "add the loss of Eq. 5", paper="B")
    draft: str = flag("teacher", "what a decoder is fed while it drafts for the next one in training: the reference, "
                      "its best word, or a sampled one", paper="B", choices=["teacher", "free", "sampled"])
    draft_gradient: bool = flag(B.draft_gradient, "a decoder's loss also trains the one before (--draft teacher)",
                                paper="B")
    see_source: bool = flag(False, "later decoders attend to the source too", paper="B")
    reread: str = flag("none", "a BiLSTM reads the draft, or both draft and source, for each later decoder", paper="B",
                       choices=["none", "draft", "both"])
    share_decoders: bool = flag(False, "all decoders use one LSTM and one output layer", paper="B")
    kl_anneal: int = flag(0, "steps over which the KL's weight rises from 0 to 1", paper="B")
    word_dropout: float = flag(0.0, "share of a decoder's input words replaced by <unk>", paper="B", below=1)
    free_bits: float = flag(0.0, "nats of KL per dimension of z that cost nothing", paper="B")

    batch_size: int = flag(128, "pairs in a step, over all devices", least=1)
    learning_rate: float = flag(1e-3, "Adam's first rate")
    rate_decay: float = flag(1.0, "multiply the rate by this after each evaluation")
    epochs: int = flag(100, "stop after this many at the latest", least=1)
    evaluate_every: int = flag(0, "steps between evaluations; 0 evaluates after each epoch")
    patience: int = flag(5, "stop after this many evaluations without a better score", least=1)
    stop_on: str = flag("bleu", "the development score that picks the best weights", choices=["bleu", "ibleu"])
    schedule: str = flag("plateau", "plateau halves the rate when the development loss stalls, and keeps the best "
                         "weights; linear lowers it to zero by the last epoch, and keeps the last",
                         choices=["plateau", "linear"])
    sampled_softmax: int = flag(0, "in training, score only a batch's own words, this many of the commonest, and half "
                                "as many others; 0 scores all", paper="A")
    embedding_rate: float = flag(1.0, "the word vectors' rate, as a multiple of the others'", paper="A")
    gcn_dropout: bool = flag(A.gcn_dropout, "apply --dropout to each GCN layer's input", paper="A")
    start_from: str = flag("", "start from this run's weights, vocabulary and settings")

    added_fields: tuple[str, ...] = flag((), "")  # those that a student has added to the Config, as name=value
    # These have no flag either. They are false in runs of format 1 and 2, which keep their old reading.
    whole_words: bool = flag(True, "")     # a placeholder or a URL is one token
    held_out_apart: bool = flag(True, "")  # given development and test pairs are left out of training

    @property
    def paper(self) -> str:
        return "A" if self.model in ("rnn", "gcn", "gcn-luong") else "B"

    @property
    def needs_trees(self) -> bool:
        return self.paper == "A" and self.gcn_layers > 0 and self.edges != "none"

    @property
    def given_trees(self) -> bool:
        return self.parser == GIVEN

    @property
    def synthetic(self) -> bool:
        return self.data in (("toy",), ("attachment",))


def resolve(**given: Any) -> Settings:
    """The settings that these flags ask for, checked."""
    given = typed(given)
    asked = Settings(**given)
    values = model_values(asked.model) | preset_values(asked)
    if asked.data == ("toy",):
        values |= TOY.get(asked.model, TOY[asked.paper])
    if asked.data == ("attachment",):
        values = model_values(asked.model) | ATTACHMENT | preset_values(asked)
        if asked.paper == "A":
            values["edge_dropout"] = 0.0  # here one lost arc changes the meaning
    settings = Settings(**values | given)
    added = added_values(settings)
    settings = replace(settings, added_fields=tuple(f"{name}={value!r}" for name, value in added.items()))
    check_ranges(settings)
    check_combinations(settings)
    return settings


def resolve_from(earlier: Settings, **given: Any) -> Settings:
    """The settings for --from: those of the earlier run, but with a recipe for training on, and then the flags."""
    given = typed(given)
    values = asdict(earlier) | FURTHER
    if "data" in given:  # another corpus has its own columns and sizes
        values |= {name: getattr(Settings(), name) for name in CORPUS}
    values |= preset_values(replace(earlier, preset=given.get("preset", "")))
    values |= given
    for name in FIXED:
        if values[name] != getattr(earlier, name):
            raise UserError(f"{flag_name(name)} {values[name]!r} doesn't fit the weights of {given['start_from']}, "
                            f"which have {getattr(earlier, name)!r}. Leave it out, and any --preset that sets it.")
    if given.get("glove"):
        raise UserError(f"--glove doesn't fit --from: {given['start_from']} has its own word vectors. Leave it out.")
    return resolve(**values | {"glove": earlier.glove})  # vectors that were frozen stay so


def paper_config(model: str) -> gcn.Config | redecode.Config:
    if Settings(model=model).paper == "A":
        return gcn.Config()
    return redecode.VARIANTS["vae-iterdec2" if model == "redecode" else model]


def added_values(settings: Settings) -> dict[str, Any]:
    """The fields that a student has added to the Config, each with the run's value if it has one.

    A value that can't be written out, such as a function, is left to the Config.
    """
    saved = dict(text.split("=", 1) for text in settings.added_fields)
    values = {}
    for name, default in vars(paper_config(settings.model)).items():
        if name not in SLOTS and not hasattr(settings, name):
            with suppress(ValueError, SyntaxError):
                values[name] = literal_eval(saved.get(name, repr(default)))
    return values


def model_values(model: str) -> dict[str, Any]:
    """What a model's name stands for: its Config, and for paper B our sizes and recipe for a laptop."""
    config = vars(paper_config(model))
    values = {name: value for name, value in config.items() if name in vars(Settings())}
    if Settings(model=model).paper == "B":
        # A size that the variant itself sets stays as it is.
        values |= RECIPE_B | {name: small for name, small in redecode.SMALL.items() if config[name] == getattr(B, name)}
    return values | MODELS[model]


def preset_values(asked: Settings) -> dict[str, Any]:
    presets = PRESETS_A if asked.paper == "A" else PRESETS_B
    if asked.preset and asked.preset not in presets:
        raise UserError(f"{asked.model} has no preset {asked.preset}. Choose from: {' '.join(presets)}")
    values = dict(presets.get(asked.preset, {}))
    if asked.preset == "paper":
        values |= {name: getattr(paper_config(asked.model), name) for name in redecode.SMALL}
    if asked.model == "rnn" or asked.gcn_layers == 0:  # there is no layer for a residual to go around
        values.pop("residual", None)
    return values


# Checking

def flag_name(name: str) -> str:
    if name == "start_from":  # `from` is a word of Python's
        return "--from"
    return "--" + name.replace("_", "-")


def typed(given: Mapping[str, Any]) -> dict[str, Any]:
    """Values from flags, from JSON or from a caller, each in its field's type."""
    known = {setting.name: setting for setting in fields(Settings)}
    for name in given:
        if name not in known:
            raise UserError(f"there is no setting {name}. The settings are: {', '.join(known)}")
    return {name: convert(known[name], value) for name, value in given.items()}


def convert(setting: Field[Any], value: Any) -> Any:
    kind: Any = type(setting.default)
    is_text = isinstance(value, str | os.PathLike)
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if kind is tuple and is_text:
        return (str(value),)
    if kind is tuple and isinstance(value, list | tuple):
        return tuple(map(str, value))
    fits = {tuple: False, str: is_text, bool: isinstance(value, bool), float: is_number,
            int: is_number and isinstance(value, numbers.Integral)}
    if not fits[kind]:
        raise UserError(f"{setting.name} must be of type {kind.__name__}, not {value!r}.")
    value = kind(value)
    choices = setting.metadata["choices"]
    if choices and value not in (*choices, setting.default):
        raise UserError(f"{setting.name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
    return value


def check_ranges(settings: Settings) -> None:
    for setting in fields(settings):
        value = getattr(settings, setting.name)
        name = flag_name(setting.name)
        if settings.paper not in setting.metadata["paper"] and value != setting.default:
            raise UserError(f"{name} is for the other paper's models, not for {settings.model}. Leave it out.")
        least = setting.metadata["least"]
        below = setting.metadata["below"]
        if isinstance(value, int | float) and not least <= value < below:
            limit = f" and below {below}" if below < math.inf else ""
            raise UserError(f"{name} must be at least {least}{limit}, not {value}.")


def check_combinations(s: Settings) -> None:
    for wrong, message in [
        (not s.data, "--data is empty. Name a corpus."),
        (not 0 < s.rate_decay <= 1, "--rate-decay must be above 0 and at most 1."),
        (s.schedule == "linear" and s.rate_decay != 1, "--schedule linear sets the rate itself. Add --rate-decay 1."),
        (s.model == "rnn" and s.gcn_layers > 0, "rnn has no GCN. Use --model gcn with --gcn-layers."),
        (s.model == "gcn" and s.gcn_layers == 0, "gcn needs a GCN layer. Use --model rnn for none."),
        (s.needs_trees and not s.punctuation, "a tree needs all its tokens. Leave out --no-punctuation."),
        (s.given_trees and s.both_ways, "--both-ways needs the targets' trees too, and only the sources come with "
                                        "trees. Give --no-both-ways instead."),
        (s.preset == "paper" and not s.glove, "--preset paper needs --glove FILE. `download glove` fetches one."),
        (s.decoders > 1 and not s.attention, "later decoders read the draft through attention. Add --attention."),
        (s.reread == "both" and not s.see_source, "--reread both needs --see-source. Add it, or use --reread draft."),
    ]:
        if wrong:
            raise UserError(message)
