"""The solutions of lab 5. labs/lab5.py has each task's specification."""

import os
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

sys.path.insert(0, os.getcwd())  # the project's folder, wherever this file is

from data import BOS, EOS, PAD, Batch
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
    log_p_a, _, _ = model.step(start(batch_a), batch_a.previous[:, 0])
    log_p_b, _, _ = model.step(start(batch_b), batch_b.previous[:, 0])
    return not torch.allclose(log_p_a, log_p_b)


def first_tainted(reference_a: Tokens, reference_b: Tokens) -> int:
    differs = [a != b for a, b in zip(reference_a, reference_b, strict=True)]
    return differs.index(True) + 1


# Tasks

def best_word(log_p: Tensor) -> Tensor:
    allowed = log_p.clone()
    allowed[:, [PAD, BOS]] = -torch.inf
    return allowed.argmax(-1)


def greedy(step: Step, state: State, B: int, max_length: int) -> list[list[int]]:
    word = torch.full((B,), BOS)
    sentences: list[list[int]] = [[] for _ in range(B)]
    ended = torch.zeros(B, dtype=torch.bool)
    for _ in range(max_length):
        log_p, _, state = step(state, word)
        word = best_word(log_p)
        ended |= word == EOS
        if ended.all():
            break
        for b in range(B):
            if not ended[b]:
                sentences[b].append(int(word[b]))
    return sentences


def swap_references(pairs: list[Pair]) -> list[Pair]:
    following = pairs[1:] + pairs[:1]
    return [(source, reference) for (source, _), (_, reference) in zip(pairs, following, strict=True)]


def dependence(system: System, pairs: list[Pair]) -> float:
    before = system(pairs)
    after = system(swap_references(pairs))
    changed = [a for a, b in zip(before, after, strict=True) if a != b]
    return len(changed) / len(pairs)


if __name__ == "__main__":
    experiment.main(sys.modules[__name__])
