"""The solutions of lab 3. labs/lab3.py has each task's specification."""

import math
import os
import sys
from collections import Counter

sys.path.insert(0, os.getcwd())  # the project's folder, wherever this file is

from labs.experiments import scoring as experiment

Tokens = list[str]


def ngrams(tokens: Tokens, n: int) -> Counter[tuple[str, ...]]:
    return Counter(tuple(tokens[i:i + n]) for i in range(len(tokens) - n + 1))


# Warm-ups

def precision(hyp: Tokens, ref: Tokens, n: int) -> float:
    ours = ngrams(hyp, n)
    return 100 * (ours & ngrams(ref, n)).total() / ours.total()


def break_even(bleu: float, self_bleu: float, copy_bleu: float) -> float:
    return (100 - self_bleu) / (100 - self_bleu + copy_bleu - bleu)


# Tasks

def clipped_matches(hyp: Tokens, refs: list[Tokens], n: int) -> int:
    allowed: Counter[tuple[str, ...]] = Counter()
    for ref in refs:
        allowed |= ngrams(ref, n)
    return (ngrams(hyp, n) & allowed).total()


def brevity_penalty(hyps: list[Tokens], refs: list[list[Tokens]]) -> float:
    c = sum(len(hyp) for hyp in hyps)
    r = 0
    for hyp, choices in zip(hyps, refs, strict=True):
        _, nearest = min((abs(len(ref) - len(hyp)), len(ref)) for ref in choices)
        r += nearest
    if c == 0:
        return 0.0
    return min(1.0, math.exp(1 - r / c))


def bleu(hyps: list[Tokens], refs: list[list[Tokens]]) -> float:
    product = 1.0
    for n in 1, 2, 3, 4:
        matches = sum(clipped_matches(hyp, choices, n) for hyp, choices in zip(hyps, refs, strict=True))
        total = sum(ngrams(hyp, n).total() for hyp in hyps)
        if matches == 0:
            return 0.0
        product *= matches / total
    return 100 * brevity_penalty(hyps, refs) * product ** (1 / 4)


def lcs_length(a: Tokens, b: Tokens) -> int:
    table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]  # table[i][j] is the answer for a[:i] and b[:j]
    for i in range(len(a)):
        for j in range(len(b)):
            if a[i] == b[j]:
                table[i + 1][j + 1] = table[i][j] + 1
            else:
                table[i + 1][j + 1] = max(table[i][j + 1], table[i + 1][j])
    return table[-1][-1]


def rouge_l(hyp: Tokens, ref: Tokens) -> float:
    common = lcs_length(hyp, ref)
    if common == 0:
        return 0.0
    p = common / len(hyp)
    r = common / len(ref)
    return 100 * 2 * p * r / (p + r)


if __name__ == "__main__":
    experiment.main(sys.modules[__name__], *sys.argv[1:2])
