"""The settings that there are. Those of the five files are read from there, and the kit declares only its own."""

import json
import math
import numbers
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, make_dataclass
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

import gcn
import paraphrase
import redecode
from data import PARSER
from paraphrase_kit.messages import UserError

MODELS = ["rnn", "gcn", "gcn-luong", *redecode.VARIANTS, "redecode"]
GIVEN = "given"  # in place of a parser's name: the sources come with their trees
SCALARS = bool, int, float, str
NO_SETTINGS = "out", "resume", "device", "checkpoint_seconds", "help", "pairs", "parts"  # `train` or `fit` takes these


class Setting(NamedTuple):
    default: Any
    help: str = ""      # without one, it has no flag
    paper: str = "AB"   # whose models have it
    least: float = 0
    below: float = math.inf
    choices: tuple[Any, ...] = ()
    kind: type | None = None  # one of SCALARS, or tuple for several strings. None takes any value as it is


def own(default: Any, help: str, **more: Any) -> Any:
    return field(default=default, metadata=dict(setting=Setting(default, help, kind=type(default), **more)))


@dataclass(frozen=True)
class KitSettings:
    """The corpus, and what we add to the papers' models."""
    model: str = own("gcn", "which model to train", choices=tuple(MODELS))
    preset: str = own("", "a named recipe", choices=("quora", "paranmt", "best", "quick", "paper"))
    start_from: str = own("", "start from this run's weights, vocabulary and settings")

    data: tuple[str, ...] = own(("toy",), "toy or attachment (both synthetic), quora, coco, a file of pairs, or two "
                                "aligned files, of which the first may be CoNLL-U")
    dev: tuple[str, ...] = own((), "your own development pairs")
    test: tuple[str, ...] = own((), "your own test pairs")
    columns: tuple[str, ...] = own((), "SOURCE TARGET [LABEL]: column names, or numbers from 1")
    split: str = own("disjoint", "disjoint keeps pairs that share a sentence on one side; random is the papers' way",
                     choices=("random", "disjoint"))
    train_size: int = own(0, "training pairs; 0 takes all")
    both_ways: bool = own(False, "also train on each of those pairs from target to source")
    parser: str = own(PARSER, "the spaCy pipeline that tokenises and parses")
    punctuation: bool = own(True, "keep punctuation tokens")
    vocab_size: int = own(0, "keep at most this many words; 0 keeps all")
    glove: str = own("", "word vectors (text, gz or zip): frozen in paper B's models, trained on in paper A's")

    edges: str = own("parse", "the GCN's graph; shuffled and none are controls", paper="A",
                     choices=("parse", "shuffled", "none"))
    copy: bool = own(False, "add a pointer-generator", paper="A")
    tie: bool = own(False, "one embedding for source, target and output", paper="A")
    residual: bool = own(False, "add the GCN's input to its output", paper="A")
    label_smoothing: float = own(0.0, "share of each target spread over the vocabulary", paper="A", below=1)
    sampled_softmax: int = own(0, "in training, score only a batch's own words, this many of the commonest, and half "
                               "as many others; 0 scores all", paper="A")
    embedding_rate: float = own(1.0, "the word vectors' rate, as a multiple of the others'", paper="A")

    draft: str = own("teacher", "what a decoder is fed while it drafts for the next one in training: the reference, "
                     "its best word, or a sampled one", paper="B", choices=("teacher", "free", "sampled"))
    see_source: bool = own(False, "later decoders attend to the source too", paper="B")
    reread: str = own("none", "a BiLSTM reads the draft, or both draft and source, for each later decoder", paper="B",
                      choices=("none", "draft", "both"))
    share_decoders: bool = own(False, "all decoders use one LSTM and one output layer", paper="B")
    kl_anneal: int = own(0, "steps over which the KL's weight rises from 0 to 1", paper="B")
    word_dropout: float = own(0.0, "share of a decoder's input words replaced by <unk>", paper="B", below=1)
    free_bits: float = own(0.0, "nats of KL per dimension of z that cost nothing", paper="B")

    added_fields: tuple[str, ...] = own((), "")  # a saved run's settings that the code no longer has, as name=value
    # These two are false in runs of format 1 and 2, which keep their old reading.
    whole_words: bool = own(True, "")     # a placeholder or a URL is one token
    held_out_apart: bool = own(True, "")  # given development and test pairs are left out of training

    @property
    def paper(self) -> str:
        return "A" if self.model in ("rnn", "gcn", "gcn-luong") else "B"

    @property
    def given_trees(self) -> bool:
        return self.parser == GIVEN

    @property
    def synthetic(self) -> bool:
        return self.data in (("toy",), ("attachment",))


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
        kind = next((kind for kind in kinds if kind in SCALARS), None)
        about: Any = ABOUT.get(name, dict(help=f"of {home.__module__}.{home.__name__}", least=-math.inf))
        if kind:
            found[name] = Setting(default, paper=paper, choices=choices, kind=kind, **about)
        elif default is not None:
            with suppress(TypeError):  # a tuple or the like has no flag, but is saved with the run
                json.dumps(default)
                found[name] = Setting(default, paper=paper)
    return found


def all_settings() -> tuple[dict[str, Setting], list[str]]:
    """Each by its name, and the fields whose name is taken. The five files may share one, if it has one type."""
    found = {setting.name: setting.metadata["setting"] for setting in fields(KitSettings)}
    clashes = []
    for home, paper in (paraphrase.Recipe, "AB"), (gcn.Config, "A"), (redecode.Config, "B"):
        for name, setting in declared_in(home, paper).items():
            first = found.get(name, setting)
            if hasattr(KitSettings, name) or name in NO_SETTINGS or first.kind != setting.kind:
                clashes.append(f"{home.__module__}.{home.__name__}.{name}")
            else:
                found[name] = first if first is setting else first._replace(paper="AB")
    return found, clashes


SETTINGS, CLASHES = all_settings()
FIVE_FILES: Any = make_dataclass("FiveFiles", frozen=True, fields=[
    (name, Any, field(default_factory=lambda value=setting.default: value))  # type: ignore[misc]
    for name, setting in SETTINGS.items() if not hasattr(KitSettings, name)])


@dataclass(frozen=True)
class Settings(KitSettings, FIVE_FILES):
    """A value for each of SETTINGS."""

    @property
    def needs_trees(self) -> bool:
        return self.paper == "A" and self.gcn_layers > 0 and self.edges != "none"


def check_names() -> None:
    if CLASHES:
        raise UserError(f"the name of {CLASHES[0]} clashes with another setting of `train`. Rename that field.")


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
