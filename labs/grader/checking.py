"""What a check is made of.

A check gives an answer random inputs, and yields each of its replies. It doesn't know the right ones: those are what
the solution replies to the same inputs. So a check can be handed to students. What is plain from the way an input was
built, such as that padding gets no weight, it demands directly, with `need` and `same`.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from labs.grader import random_inputs

ROOT = Path(__file__).resolve().parents[2]
# What may not do an answer's work: the project, and the standard scorers that its tests install.
LENDERS = {"paraphrase", "data", "gcn", "redecode", "metrics", "paraphrase_kit", "sacrebleu", "rouge_score", "nltk"}
HINT = "Hint: "  # a hint travels as a note on an exception


class WrongAnswer(Exception):
    """What is wrong with an answer, in words for the student. A slip that can be told from others has its own hint."""

    def __init__(self, fault: str, hint: str = "") -> None:
        super().__init__(fault)
        if hint:
            self.add_note(HINT + hint)


@contextmanager
def hinting(hint: str) -> Iterator[None]:
    """Whatever goes wrong in this block gets this hint, even an error that the answer itself raises."""
    try:
        yield
    except Exception as error:
        error.add_note(HINT + hint)
        raise


def hint_of(error: BaseException) -> str:
    hints = [note.removeprefix(HINT) for note in getattr(error, "__notes__", []) if note.startswith(HINT)]
    return hints[0] if hints else ""


class Reply(NamedTuple):
    what: str   # how a complaint about it starts
    value: Any  # numbers, or text that must match exactly
    hint: str = ""
    tolerance: float = 1e-4


Answer = Callable[..., Any]  # a student's function or class
Replies = Iterator[Reply]
Check = Callable[[Answer], Replies | None]


class Task(NamedTuple):
    check: Check
    uses: tuple[str, ...] = ()  # the tasks that an answer is expected to call
    large: Check | None = None  # runs last, at the size that the stub gives. Its docstring is for a slow answer


def is_borrowed(frame: FrameType) -> bool:
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    is_of_a_batch = frame.f_code.co_qualname.startswith(("Batch.", "Source."))
    return package in LENDERS and not is_of_a_batch


def call(answer: Answer, *arguments: Any, also_banned: tuple[str, ...] = (), **keywords: Any) -> Any:
    """The answer's result, unless it had someone else do the work, or spoilt things for the code that runs next.

    `also_banned` has the beginnings of the full names of other functions that it may not call.
    """
    borrowed = []

    def watch(frame: FrameType, event: str, builtin: Any) -> None:
        if event == "call":
            name = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}"
            if is_borrowed(frame) or name.startswith(also_banned):
                borrowed.append(name)
        elif event == "c_call":
            name = f"{builtin.__module__}.{builtin.__name__}"
            if name.startswith(also_banned):
                borrowed.append(name)

    before = sys.getprofile()
    sys.setprofile(watch)
    try:
        result = answer(*arguments, **keywords)
    finally:
        sys.setprofile(before)
    if borrowed:
        raise WrongAnswer(f"It calls {borrowed[0]}.", "Write this one yourself.")
    need(torch.is_grad_enabled(), "It leaves gradients turned off, so nothing could train after it.",
         "torch.set_grad_enabled(False) lasts for the whole program. `with torch.no_grad():` ends with its block.")
    need(result is not None, "It returns nothing.")
    return result


def need(condition: Any, fault: str, hint: str = "") -> None:
    if not condition:
        raise WrongAnswer(fault, hint)


def two(result: Any, names: str) -> tuple[Tensor, Tensor]:
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    need(is_pair and all(isinstance(part, Tensor) for part in result), f"It should return two tensors: {names}.")
    return result[0], result[1]


def shaped(got: Any, shape: tuple[int, ...], what: str = "The result") -> Tensor:
    need(isinstance(got, Tensor), f"{what} is a {type(got).__name__}, but should be a tensor.")
    need(got.shape == shape, f"{what} has shape {tuple(got.shape)}, but should have {tuple(shape)}.")
    return got


def same(got: Any, wanted: Any, what: str = "The result", hint: str = "", tolerance: float = 1e-4) -> None:
    """Two tensors, two numbers or two texts agree."""
    if isinstance(wanted, str):
        need(got == wanted, f"{what} is {got}, but should be {wanted}.", hint)
        return
    need(isinstance(got, Tensor | np.ndarray | np.generic | int | float | list),
         f"{what} is a {type(got).__name__}, but should be a number or a tensor.")
    wanted = torch.as_tensor(wanted).detach().double()
    got = shaped(torch.as_tensor(got).detach().double(), wanted.shape, what)
    close = torch.isclose(got, wanted, rtol=1e-4, atol=tolerance)
    if not close.all():
        place = tuple((~close).nonzero()[0].tolist())
        where = f" at {list(place)}" if place else ""
        raise WrongAnswer(f"{what} is {got[place]:.5g}{where}, but should be {wanted[place]:.5g}.", hint)


def layers(module: nn.Module, **given: int) -> Reply:
    """The names and shapes of a module's weights. Only if they are right can it be given the solution's."""
    shapes = {name: tuple(weight.shape) for name, weight in sorted(module.named_parameters())}
    sizes_given = ", ".join(f"{letter} = {size}" for letter, size in given.items())
    hint = "Make exactly the layers that the stub lists, under its names, and with a bias unless it says otherwise."
    return Reply(f"With {sizes_given}, the list of its weights", str(shapes), hint)


def with_gradients(got: Any, sources: Mapping[str, Tensor], what: str = "The result") -> Replies:
    """A result, and then the gradients that training would follow from it."""
    yield Reply(what, got)
    need(isinstance(got, Tensor) and got.requires_grad, f"{what} has no gradient, so nothing could learn through it.")
    loss = (got * random_inputs.normal(*got.shape)).sum()
    gradients = torch.autograd.grad(loss, list(sources.values()), retain_graph=True, materialize_grads=True)
    for name, gradient in zip(sources, gradients, strict=True):
        yield Reply(f"The values are right, but the gradient for {name}", gradient, tolerance=1e-3)
