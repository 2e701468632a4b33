"""Settings to a model: the paper's class, under our additions, under any class of the user's own."""

from dataclasses import fields
from functools import partial
from typing import Any

import torch

import gcn
import redecode
from data import Vocabulary
from paraphrase_kit.models import gcn_additions, redecode_additions
from paraphrase_kit.models.fast import speed_up
from paraphrase_kit.models.parts import Parts, class_of, install
from paraphrase_kit.settings import Settings

Model = gcn.Seq2Seq | redecode.ReDecode


def build_model(settings: Settings, vocabulary: Vocabulary, parts: Parts) -> Model:
    V = len(vocabulary)
    if settings.paper == "A":
        make = combined([*gcn_additions.chosen(settings), gcn.Seq2Seq], settings, parts)
        model = make(config(gcn.Config, settings), V, len(vocabulary.labels))
        install(parts, model, settings.hidden)
    else:
        make = combined([*redecode_additions.chosen(settings), redecode.ReDecode], settings, parts)
        model = make(config(redecode.Config, settings), V)
        model.embed.requires_grad_(not settings.glove)   # the paper's GloVe vectors are frozen
        model.register_buffer("steps", torch.zeros(()))  # annealing's count, which the run format has in any case
    speed_up(model)
    return model


def config(kind: Any, settings: Settings) -> Any:
    """A paper's Config. A field that a student has added to it, and that has no flag, keeps its default."""
    values = vars(settings)
    return kind(**{field.name: values[field.name] for field in fields(kind) if field.name in values})


def combined(classes: list[type], settings: Settings, parts: Parts) -> Any:
    """The class that one would write as `class Model(Own, Copying, Tying, Seq2Seq): settings = settings`."""
    own = parts.get("model")
    if own:
        classes = [class_of(own), *classes]
    kind = type(classes[0].__name__, tuple(classes), {"settings": settings})
    return partial(kind, **own.keywords) if isinstance(own, partial) else kind
