"""Lab 3: BLEU and ROUGE-L. The handout is labs/lab3.md. In the project's folder:

    python labs/grade.py labs/lab3.py    checks your answers
    python labs/lab3.py                  trains a small model, and scores it with them
    python labs/lab3.py runs/quick       scores a finished run with them

A sentence is a list of tokens. `hyps` has a system's sentences, and `refs[i]` all the references of `hyps[i]`.
"""

import math  # noqa: F401 (for your answers)
import os
import sys
from collections import Counter

sys.path.insert(0, os.getcwd())  # the project's folder, wherever this file is

from labs.experiments import scoring as experiment

Tokens = list[str]


def ngrams(tokens: Tokens, n: int) -> Counter[tuple[str, ...]]:
    """Written for you: how often each run of n tokens comes."""
    return Counter(tuple(tokens[i:i + n]) for i in range(len(tokens) - n + 1))


# Warm-ups

def precision(hyp: Tokens, ref: Tokens, n: int) -> float:
    """The share of hyp's n-grams that are in ref, from 0 to 100. Each counts at most as often as ref has it."""
    raise NotImplementedError


def break_even(bleu: float, self_bleu: float, copy_bleu: float) -> float:
    """The w at which a model ties with copying on w * BLEU - (1 - w) * self-BLEU. The first two scores are the
    model's, and copy_bleu is the BLEU of copying."""
    raise NotImplementedError


# Tasks

def clipped_matches(hyp: Tokens, refs: list[Tokens], n: int) -> int:
    """How many of hyp's n-grams match. Each counts at most as often as any one of the references has it."""
    raise NotImplementedError


def brevity_penalty(hyps: list[Tokens], refs: list[list[Tokens]]) -> float:
    """min(1, exp(1 - r / c)), or 0 if c is 0. c sums the hypotheses' lengths. r sums, for each hypothesis, the length
    of the reference nearest to it in length: the shorter one in a tie."""
    raise NotImplementedError


def bleu(hyps: list[Tokens], refs: list[list[Tokens]]) -> float:
    """The corpus's BLEU, from 0 to 100, for n from 1 to 4. It is 0 if some n has no match at all."""
    raise NotImplementedError


def lcs_length(a: Tokens, b: Tokens) -> int:
    """The length of the longest common subsequence: tokens that both have in the same order, with gaps allowed.

    The grader goes up to two sentences of 100 tokens.
    """
    raise NotImplementedError


def rouge_l(hyp: Tokens, ref: Tokens) -> float:
    """The F1 of the longest common subsequence, from 0 to 100. It is 0 if either sentence is empty."""
    raise NotImplementedError


if __name__ == "__main__":
    experiment.main(sys.modules[__name__], *sys.argv[1:2])
