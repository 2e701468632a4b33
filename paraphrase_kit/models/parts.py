"""Parts: classes of the user's own, in one of paper A's slots or in the place of either paper's whole model."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from torch import Tensor, nn

from data import PAD
from gcn import Memory, Seq2Seq
from paraphrase_kit.messages import UserError
from paraphrase_kit.settings import Settings
from redecode import ReDecode

Part = Callable[..., nn.Module]  # a class, or a functools.partial of one
Parts = Mapping[str, Part]
ROLES = ("encoder", "decoder", "gcn", "attention", "model")


def class_of(part: Part) -> Any:
    return part.func if isinstance(part, partial) else part


def names(parts: Parts) -> dict[str, str]:
    """What a run records of its parts: each class's name, with any options."""
    found = {}
    for role, part in sorted(parts.items()):
        found[role] = class_of(part).__name__
        if isinstance(part, partial) and part.keywords:
            options = ", ".join(f"{name}={value!r}" for name, value in sorted(part.keywords.items()))
            found[role] += "(" + re.sub(r" at 0x\w+", "", options) + ")"  # a function's address differs each time
    return found


def checked(parts: Parts | None, settings: Settings) -> Parts:
    """The parts, once it is clear that this model has a place for each."""
    parts = parts or {}
    if not set(parts) <= set(ROLES):
        raise UserError(f'parts must be like {{"gcn": MyLayer}}, with keys from {", ".join(ROLES)}, not {parts!r}.')
    paper = Seq2Seq if settings.paper == "A" else ReDecode
    for role, part in parts.items():
        base = paper if role == "model" else nn.Module
        kind = class_of(part)
        if not isinstance(kind, type) or not issubclass(kind, base) or kind is base:
            raise UserError(f'parts["{role}"] must be a subclass of {base.__name__}: the class itself, or a '
                            "functools.partial of it, and not an instance.")
        if isinstance(part, partial) and part.args:
            raise UserError(f'give the options of parts["{role}"] by name, as in partial({kind.__name__}, heads=4).')
        if role != "model" and settings.paper != "A":
            raise UserError(f'parts["{role}"] is for paper A\'s models, such as gcn, not for {settings.model}.')
    if "decoder" in parts and settings.model == "gcn-luong":
        raise UserError('parts["decoder"] would replace the decoder that makes gcn-luong. Use the model gcn.')
    if "gcn" in parts and settings.gcn_layers == 0:
        raise UserError('parts["gcn"] has no place in a model without a GCN layer. Use the model gcn.')
    if "gcn" in parts and not settings.gates:
        raise UserError('--gates belongs to the layer that parts["gcn"] replaces. Leave it out.')
    return parts


class OwnLayer(nn.Module):
    """Holds a GCN layer of one's own, and checks what it returns."""

    def __init__(self, part: nn.Module) -> None:
        super().__init__()
        self.part = part

    def forward(self, h: Tensor, A: Tensor, labels: Tensor) -> Tensor:
        refined = self.part(h, A, labels)
        check_shapes(self.part, refined, tuple(h.shape), "(B, J, D)")
        return refined


class OwnAttention(nn.Module):
    """Holds an attention of one's own, and checks what it returns."""

    def __init__(self, part: nn.Module) -> None:
        super().__init__()
        self.part = part

    def key(self, h: Tensor) -> None:
        """The part is handed h itself, so there are no keys."""

    def forward(self, s: Tensor, keys: None, memory: Memory) -> tuple[Tensor, Tensor]:
        B, J, D = memory.h.shape
        result = self.part(s, memory.h, memory.words != PAD)
        check_shapes(self.part, result, [(B, D), (B, J)], "the context (B, D) and the weights (B, J)")
        return result


def shapes(value: Any) -> Any:
    if isinstance(value, Tensor):
        return tuple(value.shape)
    if isinstance(value, tuple | list):
        return [shapes(item) for item in value]
    return type(value).__name__


def check_shapes(part: nn.Module, result: Any, expected: Any, meaning: str) -> None:
    if shapes(result) != expected:
        raise UserError(f"{type(part).__name__}.forward returns the wrong shape: {shapes(result)}. "
                        f"It must return {meaning}, which here is {expected}.")
