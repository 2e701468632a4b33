"""Lab 5: greedy decoding, and a leak. The handout is labs/lab5.md. In the project's folder:

    python labs/grade.py labs/lab5.py    checks your answers
    python labs/lab5.py                  trains a model, and decodes with them

Shapes: B sentences, V words in the vocabulary.
"""

import os
import sys
from collections.abc import Callable
from typing import Any

import torch  # noqa: F401 (for your answers)
from torch import Tensor

sys.path.insert(0, os.getcwd())  # the project's folder, wherever this file is

from data import BOS, EOS, PAD, Batch  # noqa: F401 (for your answers)
from labs.experiments import leak as experiment
from redecode import ReDecode

Tokens = list[str]
Pair = tuple[Tokens, Tokens]                   # a source and its reference
System = Callable[[list[Pair]], list[Tokens]]  # writes one output for each pair
State = Any                                    # the model's own business: pass it on, and don't look inside
# step(state, the previous words (B,)) gives the next word's log-probabilities (B, V), the attention, and the next state
Step = Callable[[State, Tensor], tuple[Tensor, Tensor, State]]


# Warm-ups

def leaks(model: ReDecode, start: Callable[[Batch], State], batch_a: Batch, batch_b: Batch) -> bool:
    """Whether the first word's distribution depends on the reference.

    The batches have the same sources and different references. start(batch) is a first state for model.step, and
    batch.previous[:, 0] is a BOS for each sentence.
    """
    raise NotImplementedError


def first_tainted(reference_a: Tokens, reference_b: Tokens) -> int:
    """A decoder is teacher-forced with each of two different references of one length. Return the first position,
    from 0, at which its softmax vectors differ."""
    raise NotImplementedError


# Tasks

def best_word(log_p: Tensor) -> Tensor:
    """From log_p (B, V), which must stay as it is: each row's likeliest word (B,), but never PAD or BOS."""
    raise NotImplementedError


def greedy(step: Step, state: State, B: int, max_length: int) -> list[list[int]]:
    """Each sentence's words, without BOS and EOS, and at most max_length of them. Each step takes all B sentences."""
    raise NotImplementedError


def swap_references(pairs: list[Pair]) -> list[Pair]:
    """A new list, in which each source has the next pair's reference, and the last source has the first's."""
    raise NotImplementedError


def dependence(system: System, pairs: list[Pair]) -> float:
    """The share of the system's outputs, from 0 to 1, that change when the references are swapped."""
    raise NotImplementedError


if __name__ == "__main__":
    experiment.main(sys.modules[__name__])
