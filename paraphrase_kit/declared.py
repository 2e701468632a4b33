"""The settings that there are. Those of the five files are read from there, and the kit declares only its own."""

import math
import numbers
import os
from collections.abc import Mapping
from dataclasses import make_dataclass
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

import gcn
import paraphrase
import redecode
from data import PARSER
from paraphrase_kit.messages import UserError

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
SIZE = dict(least=1, below=10**7)
ABOUT: dict[str, dict[str, Any]] = dict(  # help and limits for the fields of the five files. A new one needs none
    max_length=dict(help="drop pairs with a side of more tokens", least=1, below=201),
    min_count=dict(help="a word seen fewer times in training is <unk>", least=1),
    batch_size=dict(help="pairs in a step, over all devices", least=1),
    learning_rate=dict(help="Adam's first rate"),
    evaluate_every=dict(help="steps between evaluations; 0 evaluates after each epoch"),
    patience=dict(help="stop after this many evaluations without a better score", least=1),
    epochs=dict(help="stop after this many at the latest", least=1),
    seed=dict(help="for the weights, the batches and dropout; never for the split", below=2**32),
    stop_on=dict(help="the development score that picks the best weights"),
    schedule=dict(help="plateau halves the rate when the development loss stalls, and keeps the best weights; linear "
                       "lowers it to zero by the last epoch, and keeps the last"),
    rate_decay=dict(help="multiply the rate by this after each evaluation"),
    embedding=dict(help="size of a word vector", **SIZE),
    embedding_std=dict(help="standard deviation of the first word vectors"),
    hidden=dict(help="size of a recurrent state", **SIZE),
    layers=dict(help="recurrent layers in the encoder and the decoder", least=1, below=33),
    dropout=dict(help="dropout between layers", below=1),
    gcn_layers=dict(help="depth of the GCN", below=33),
    gates=dict(help="gate each arc (Eq. 4)"),
    gcn_weights=dict(help="a matrix per label and direction, or per direction"),
    edge_dropout=dict(help="share of arcs dropped in training", below=1),
    gcn_dropout=dict(help="apply --dropout to each GCN layer's input"),
    readout=dict(help="size of the vector that chooses a word; 0 is --hidden", below=10**7),
    latent=dict(help="size of z", **SIZE),
    decoders=dict(help="decoders in the chain", least=1, below=33),
    attention=dict(help="Luong attention"),
    posterior_reference=dict(help="in training, z also reads the reference"),
    multisample=dict(help="add the loss of Eq. 5"),
    draft_gradient=dict(help="a decoder's loss also trains the one before (--draft teacher)"))


def declared_in(home: Any, paper: str) -> dict[str, Setting]:
    """A dataclass's fields, each typed by its annotation. One that holds a class or a function is no setting."""
    found = {}
    annotations = get_type_hints(home)
    for name, default in vars(home()).items():
        annotation = annotations[name]
        choices = get_args(annotation) if get_origin(annotation) is Literal else ()
        kinds = [annotation, *map(type, choices)]
        if type(None) in get_args(annotation):  # as in `float | None`
            kinds += get_args(annotation)
        kind = next((kind for kind in kinds if kind in (bool, int, float, str)), None)
        about: Any = ABOUT.get(name, dict(help=f"of {home.__module__}.{home.__name__}", least=-math.inf))
        if kind:
            found[name] = Setting(default, paper=paper, choices=choices, kind=kind, **about)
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
