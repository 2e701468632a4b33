"""The settings that there are, and then how flags become settings.

Those of the five files are read from there, and the kit declares only its own. A value comes from the first of these
that has one: a flag, the preset, the model, the default.
"""

import inspect
import math
import numbers
import os
import re
from collections.abc import Mapping
from dataclasses import make_dataclass, replace
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

import gcn
import paraphrase
import redecode
from data import PARSER
from paraphrase_kit.messages import UserError, note

MODELS = ["rnn", "gcn", "gcn-luong", *redecode.VARIANTS, "redecode"]
GIVEN = "given"  # in place of a parser's name: the sources come with their trees
TAKEN = "out", "resume", "device", "checkpoint_seconds", "help", "pairs", "parts", "paper"  # names that are no settings


class Setting(NamedTuple):
    default: Any
    help: str = ""      # without one, it has no flag
    paper: str = "AB"   # whose models have it
    least: float = 0
    below: float = math.inf
    choices: tuple[Any, ...] = ()
    kind: type | None = None  # tuple is for several strings, and None takes any value as it is


OWN = dict(  # the corpus, and what we add to the papers' models
    model=Setting("gcn", "which model to train", choices=tuple(MODELS)),
    preset=Setting("", "a named recipe", choices=("quora", "paranmt", "best", "quick", "paper")),
    start_from=Setting("", "start from this run's weights, vocabulary and settings"),

    data=Setting(("toy",), "toy or attachment (both synthetic), quora, coco, a file of pairs, or two "
                 "aligned files, of which the first may be CoNLL-U"),
    dev=Setting((), "your own development pairs"),
    test=Setting((), "your own test pairs"),
    columns=Setting((), "SOURCE TARGET [LABEL]: column names, or numbers from 1"),
    split=Setting("disjoint", "disjoint keeps pairs that share a sentence on one side; random is the papers' way",
                  choices=("random", "disjoint")),
    train_size=Setting(0, "training pairs; 0 takes all"),
    both_ways=Setting(False, "also train on each of those pairs from target to source"),
    parser=Setting(PARSER, "the spaCy pipeline that tokenises and parses"),
    punctuation=Setting(True, "keep punctuation tokens"),
    vocab_size=Setting(0, "keep at most this many words; 0 keeps all"),
    glove=Setting("", "word vectors (text, gz or zip): frozen in paper B's models, trained on in paper A's"),

    edges=Setting("parse", "the GCN's graph; shuffled and none are controls", paper="A",
                  choices=("parse", "shuffled", "none")),
    copy=Setting(False, "add a pointer-generator", paper="A"),
    tie=Setting(False, "one embedding for source, target and output", paper="A"),
    residual=Setting(False, "add the GCN's input to its output", paper="A"),
    label_smoothing=Setting(0.0, "share of each target spread over the vocabulary", paper="A", below=1),
    sampled_softmax=Setting(0, "in training, score only a batch's own words, this many of the commonest, and half "
                            "as many others; 0 scores all", paper="A"),
    embedding_rate=Setting(1.0, "the word vectors' rate, as a multiple of the others'", paper="A"),

    draft=Setting("teacher", "what a decoder is fed while it drafts for the next one in training: the reference, "
                  "its best word, or a sampled one", paper="B", choices=("teacher", "free", "sampled")),
    see_source=Setting(False, "later decoders attend to the source too", paper="B"),
    reread=Setting("none", "a BiLSTM reads the draft, or both draft and source, for each later decoder", paper="B",
                   choices=("none", "draft", "both")),
    share_decoders=Setting(False, "all decoders use one LSTM and one output layer", paper="B"),
    kl_anneal=Setting(0, "steps over which the KL's weight rises from 0 to 1", paper="B"),
    word_dropout=Setting(0.0, "share of a decoder's input words replaced by <unk>", paper="B", below=1),
    attention_rate=Setting(1.0, "the attention's rate, as a multiple of the others'", paper="B"),
    free_bits=Setting(0.0, "nats of KL per dimension of z that cost nothing", paper="B"),

    added_fields=Setting((), ""),  # a saved run's settings that the code no longer has, as name=value
    # These two are false in runs of format 1 and 2, which keep their old reading.
    whole_words=Setting(True, ""),     # a placeholder or a URL is one token
    held_out_apart=Setting(True, ""),  # given development and test pairs are left out of training
)
LIMITS: dict[str, tuple[float, float]] = dict(  # of the five files' numbers: the least, and the first that is too large
    max_length=(1, 201), min_count=(1, math.inf), batch_size=(1, math.inf), learning_rate=(0, math.inf),
    evaluate_every=(0, math.inf), patience=(1, math.inf), epochs=(1, math.inf), seed=(0, 2**32),
    embedding=(1, 10**7), hidden=(1, 10**7), latent=(1, 10**7), readout=(0, 10**7), embedding_std=(0, math.inf),
    layers=(1, 33), gcn_layers=(0, 33), decoders=(1, 33), dropout=(0, 1), edge_dropout=(0, 1), rate_decay=(0, math.inf))


def declared_in(home: Any, paper: str) -> dict[str, Setting]:
    """A dataclass's fields, with the types and the comments that they have there. A class or a function is none."""
    found = {}
    comments = dict(re.findall(r"(?m)^ +(\w+):.*?  # (.+)", inspect.getsource(home)))
    annotations = get_type_hints(home)
    for name, default in vars(home()).items():
        annotation = annotations[name]
        choices = get_args(annotation) if get_origin(annotation) is Literal else ()
        kinds = [annotation, *map(type, choices)]
        if type(None) in get_args(annotation):  # as in `float | None`
            kinds += get_args(annotation)
        kind = next((kind for kind in kinds if kind in (bool, int, float, str)), None)
        if kind:
            help = comments.get(name, f"of {home.__module__}.{home.__name__}")
            found[name] = Setting(default, help, paper, *LIMITS.get(name, (-math.inf, math.inf)), choices, kind)
        elif isinstance(default, tuple | list):  # it has no flag, but is saved with the run
            found[name] = Setting(tuple(default), paper=paper)
    return found


def all_settings() -> tuple[dict[str, Setting], list[str]]:
    """Each by its name, and the fields whose name is taken. The five files may share one, if it has one type."""
    found = {name: setting._replace(kind=type(setting.default)) for name, setting in OWN.items()}
    clashes = []
    for home, paper in (paraphrase.Recipe, "AB"), (gcn.Config, "A"), (redecode.Config, "B"):
        for name, setting in declared_in(home, paper).items():
            first = found.get(name, setting)
            if name in OWN or name in TAKEN or first.kind != setting.kind:
                clashes.append(name)
            else:
                found[name] = first if first is setting else first._replace(paper="AB")
    return found, clashes


SETTINGS, CLASHES = all_settings()
Fields: Any = make_dataclass("Fields", [(name, Any, each.default) for name, each in SETTINGS.items()], frozen=True)


class Settings(Fields):
    """A value for each of SETTINGS."""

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


def check_names() -> None:
    if CLASHES:
        raise UserError(f"the field {CLASHES[0]} clashes with another setting that has this name. Rename yours.")


def flag_name(name: str) -> str:
    if name == "start_from":  # `from` is a word of Python's
        return "--from"
    return "--" + name.replace("_", "-")


def typed(given: Mapping[str, Any]) -> dict[str, Any]:
    """Values from flags or from a caller, each in its setting's type."""
    for name in given:
        if name not in SETTINGS:
            raise UserError(f"there is no setting {name}. The settings are: {', '.join(SETTINGS)}")
    return {name: convert(name, value) for name, value in given.items()}


def convert(name: str, value: Any) -> Any:
    default, _, _, _, _, choices, kind = SETTINGS[name]
    if kind is None or value is default is None:
        return value
    is_text = isinstance(value, str | os.PathLike)
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if kind is tuple and is_text:
        return (str(value),)
    if kind is tuple and isinstance(value, list | tuple):
        return tuple(map(str, value))
    fits = {tuple: False, str: is_text, bool: isinstance(value, bool), float: is_number,
            int: is_number and isinstance(value, numbers.Integral)}
    if not fits[kind]:
        raise UserError(f"{name} must be of type {kind.__name__}, not {value!r}.")
    value = kind(value)
    if choices and value not in (*choices, default):
        raise UserError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
    return value


# From flags to settings

MORE: dict[str, dict[str, Any]] = {"rnn": dict(gcn_layers=0), "redecode": dict(draft="sampled", see_source=True)}
BY_PAPER: dict[str, dict[str, Any]] = {  # beside the Config. Paper B's is our recipe for a laptop
    "A": dict(decoders=1, attention=True),
    "B": dict(punctuation=False, vocab_size=5000, batch_size=64, learning_rate=3e-3, epochs=4, patience=3)}
PRESETS_A: dict[str, dict[str, Any]] = {
    "quora": {},  # the defaults are this recipe
    "paranmt": paraphrase.PARANMT,
    "best": dict(copy=True, tie=True, embedding=300, embedding_std=0.3, vocab_size=5000, residual=True,
                 dropout=0.1, both_ways=True, learning_rate=3e-3, rate_decay=0.85, epochs=10, stop_on="ibleu"),
    "quick": dict(copy=True, tie=True, embedding=128, embedding_std=0.3, hidden=112, vocab_size=5000, residual=True,
                  gcn_weights="direction", dropout=0.0, edge_dropout=0.0, both_ways=True, sampled_softmax=512,
                  batch_size=128, learning_rate=6e-3, embedding_rate=3.0, schedule="linear", epochs=1),
}
PRESETS_B: dict[str, dict[str, Any]] = {"paper": dict(paraphrase.PAPER_B, vocab_size=0, epochs=100)}
# For the built-in corpora: about two minutes at most.
TOY: dict[str, dict[str, Any]] = {"A": dict(epochs=12), "B": dict(epochs=8)}
CHAINED = dict(paraphrase.SHORT_B, attention_rate=paraphrase.ATTENTION_RATE, dropout=0.0)
ATTACHMENT: dict[str, Any] = dict(parser=GIVEN, embedding=32, hidden=48, dropout=0.0, batch_size=32, learning_rate=1e-2,
                                  schedule="linear", epochs=8, edge_dropout=0.0)  # one lost arc changes the meaning
# For --from. A few hundred pairs need small batches, and their development set is too small to stop by.
FURTHER: dict[str, Any] = dict(batch_size=32, learning_rate=2e-3, rate_decay=1.0, schedule="linear", epochs=6,
                               evaluate_every=0, preset="", held_out_apart=True, added_fields=())
# What a run's weights were learnt for. --from can't change these.
FIXED = ("model", "punctuation", "embedding", "hidden", "layers", "gcn_layers", "gates", "gcn_weights", "copy", "tie",
         "readout", "residual", "latent", "decoders", "attention", "posterior_reference", "see_source", "reread",
         "share_decoders")
CORPUS = ("data", "dev", "test", "columns", "split", "train_size")


def resolve(**given: Any) -> Settings:
    """The settings that these flags ask for, checked."""
    given = typed(given)
    return settled(model_values(Settings(**given).model), recipe_values(Settings(**given)), given)


def resolve_from(earlier: Settings, **given: Any) -> Settings:
    """The settings for --from: those of the earlier run, but with a recipe for training on, and then the flags."""
    given = typed(given)
    values = vars(earlier) | FURTHER
    if "data" in given:  # another corpus has its own columns and sizes
        values |= {name: SETTINGS[name].default for name in CORPUS}
    preset = preset_values(replace(earlier, preset=given.get("preset", "")))
    for name in FIXED:
        if given.get(name, values[name]) != values[name] and name not in lacking(earlier):
            raise UserError(f"{flag_name(name)} {given[name]!r} doesn't fit the weights of {given['start_from']}, "
                            f"which have {values[name]!r}. Leave it out.")
    if unfit := [flag_name(name) for name in FIXED if preset.pop(name, values[name]) != values[name]]:
        note(f"The weights of {given['start_from']} keep their own {', '.join(unfit)}, in place of the preset's.")
    if given.pop("glove", ""):  # vectors that were frozen stay so
        raise UserError(f"--glove doesn't fit --from: {given['start_from']} has its own word vectors. Leave it out.")
    return settled(values, preset, given)


def settled(values: dict[str, Any], preset: dict[str, Any], given: dict[str, Any]) -> Settings:
    """What the model lacks is left out of a preset. As a flag it is refused, unless it only turns something off."""
    lacks = lacking(Settings(**values | preset | given))
    for name in given.keys() & lacks.keys():
        is_off = given[name] in (0, "none") and name != "attention"  # which paper A's models can't do without
        if not is_off and given[name] != SETTINGS[name].default:
            raise UserError(f"{flag_name(name)} {lacks[name]}. Leave it out.")
    settings = Settings(**values | {name: value for name, value in preset.items() if name not in lacks} | given)
    check(settings)
    return settings


def lacking(s: Settings) -> dict[str, str]:
    """The settings that can have no effect beside the others, each with the reason."""
    found: dict[str, str] = {}
    for is_lacking, names, reason in [
        (s.gcn_layers == 0, "gates gcn_weights edges edge_dropout gcn_dropout residual", "needs a GCN layer"),
        (s.draft != "teacher", "draft_gradient", "needs --draft teacher"),
        (s.decoders == 1, "draft draft_gradient see_source reread share_decoders", "needs two decoders"),
        (not s.attention, "attention_rate", "needs attention"),
        (s.tie, "readout", "is as large as --embedding, under --tie"),
        (s.schedule == "linear", "rate_decay", "needs --schedule plateau"),
        (s.given_trees, "both_ways", "needs the targets' trees too, and only the sources come with trees"),
    ]:
        if is_lacking:
            found |= dict.fromkeys(names.split(), reason)
    others = [name for name, setting in SETTINGS.items() if s.paper not in setting.paper]
    return found | dict.fromkeys(others, f"is for the other paper's models, not for {s.model}")


def paper_config(model: str, is_small: bool = False) -> gcn.Config | redecode.Config:
    if Settings(model=model).paper == "A":
        return gcn.Config()
    variant = "vae-iterdec2" if model == "redecode" else model
    config = redecode.VARIANTS.get(variant, redecode.Config())  # a run may be of a variant that has since been deleted
    return redecode.small(config) if is_small else config


def model_values(model: str) -> dict[str, Any]:
    """What a model's name stands for."""
    declared = vars(paper_config(model, is_small=True))
    config = {name: value for name, value in declared.items() if name in SETTINGS and name not in CLASHES}
    return BY_PAPER[Settings(model=model).paper] | config | MORE.get(model, {})


def recipe_values(asked: Settings) -> dict[str, Any]:
    """The preset's, and those of a built-in corpus."""
    if asked.data == ("attachment",):
        return ATTACHMENT | preset_values(asked) | dict(edge_dropout=0.0)
    if asked.data == ("toy",):
        is_chained = model_values(asked.model)["decoders"] > 1 and not asked.preset
        return preset_values(asked) | (CHAINED if is_chained else TOY[asked.paper])
    return preset_values(asked)


def preset_values(asked: Settings) -> dict[str, Any]:
    presets = PRESETS_A if asked.paper == "A" else PRESETS_B
    if asked.preset and asked.preset not in presets:
        raise UserError(f"{asked.model} has no preset {asked.preset}. Choose from: {' '.join(presets)}")
    values = dict(presets.get(asked.preset, {}))
    if asked.preset == "paper":
        values |= {name: getattr(paper_config(asked.model), name) for name in redecode.SMALL}
    return values


def unusual(settings: Settings) -> Mapping[str, Any]:
    """The settings that have an effect, and that set a run apart from today's defaults for its model and preset."""
    usual = Settings(**model_values(settings.model) | recipe_values(settings))
    lacks = lacking(settings)
    values = {name: getattr(settings, name) for name in SETTINGS if name not in lacks}
    return {name: value for name, value in values.items() if value != getattr(usual, name)}


def check(s: Settings) -> None:
    check_names()
    for name, value in vars(s).items():
        least = SETTINGS[name].least
        below = SETTINGS[name].below
        if isinstance(value, int | float) and not least <= value < below:
            limit = f" and below {below}" if below < math.inf else ""
            raise UserError(f"{flag_name(name)} must be at least {least}{limit}, not {value}.")
    for wrong, message in [
        (not s.data, "--data is empty. Name a corpus."),
        (not 0 < s.rate_decay <= 1, "--rate-decay must be above 0 and at most 1."),
        (s.model == "rnn" and s.gcn_layers > 0, "rnn has no GCN. Use --model gcn with --gcn-layers."),
        (s.model == "gcn" and s.gcn_layers == 0, "gcn needs a GCN layer. Use --model rnn for none."),
        (s.needs_trees and not s.punctuation, "a tree needs all its tokens. Leave out --no-punctuation."),
        (s.preset == "paper" and not s.glove, "--preset paper needs --glove FILE. `download glove` fetches one."),
        (s.decoders > 1 and not s.attention, "later decoders read the draft through attention. Add --attention."),
        (s.reread == "both" and not s.see_source, "--reread both needs --see-source. Add it, or use --reread draft."),
    ]:
        if wrong:
            raise UserError(message)
