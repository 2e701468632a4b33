"""The labs and their tasks, and one task's check from start to end."""

import inspect
from typing import Any

import torch

from labs.grader.checking import Answer, Check, Replies, Task, same
from labs.grader.random_inputs import RANDOM
from labs.grader.tasks import (
    attention_checks,
    gru_model_checks,
    leak_checks,
    scoring_checks,
    transformer_checks,
    trees_checks,
    vae_checks,
)

LABS = {1: attention_checks, 2: trees_checks, 3: scoring_checks, 4: vae_checks, 5: leak_checks, 6: gru_model_checks,
        7: transformer_checks}
TRIALS = 5  # a check runs this often, on new inputs. One at a large size runs once


def tasks(lab: int) -> dict[str, Task]:
    """A lab's warm-ups and tasks, in the handout's order."""
    return LABS[lab].WARM_UPS | LABS[lab].TASKS


def hint(check: Check) -> str:
    return " ".join((inspect.getdoc(check) or "").split())


def stages(task: Task) -> list[list[Check]]:
    """The checks on small inputs, and then any on large ones."""
    small = [task.check] * TRIALS
    return [small, [task.large]] if task.large else [small]


def replies(checks: list[Check], answer: Answer, seed: int) -> Replies:
    RANDOM.seed(f"{seed} {checks[0].__name__}")
    torch.manual_seed(RANDOM.getrandbits(63))  # for an answer that draws numbers of its own
    for check in checks:
        yield from check(answer) or ()


def record(checks: list[Check], solution: Answer, seed: int) -> list[Any]:
    """The right replies, as plain numbers, lists and text."""
    values = (reply.value for reply in replies(checks, solution, seed))
    return [value.tolist() if isinstance(value, torch.Tensor) else value for value in values]


def examine(checks: list[Check], answer: Answer, seed: int, right_replies: list[Any]) -> None:
    """Raises WrongAnswer at the first reply that differs."""
    for reply, wanted in zip(replies(checks, answer, seed), right_replies, strict=True):
        same(reply.value, wanted, reply.what, reply.hint, reply.tolerance)
