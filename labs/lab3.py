"""Lab 3: BLEU and ROUGE-L. The handout is labs/lab3.md. In the project's folder:

    python labs/grade.py labs/lab3.py    checks your answers
    python labs/lab3.py runs/quick       scores a finished run with them

A sentence is a list of tokens. `hyps` has a system's sentences, and `refs[i]` all the references of `hyps[i]`.
"""

import json
import math  # noqa: F401 (for your answers)
import sys
from collections import Counter
from pathlib import Path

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
    """The length of the longest common subsequence: tokens that both have in the same order, with gaps allowed."""
    raise NotImplementedError


def rouge_l(hyp: Tokens, ref: Tokens) -> float:
    """The F1 of the longest common subsequence, from 0 to 100. Either sentence may be empty."""
    raise NotImplementedError


# The experiment. It is written for you.

def read(path: Path) -> list[Tokens]:
    return [line.split() for line in path.read_text("utf-8").removesuffix("\n").split("\n")]


def main(run: Path) -> None:
    if not (run / "scores.json").exists():
        sys.exit(f"{run} is no finished run. The handout has the command that trains one.")
    sources, outputs, references = read(run / "test.src"), read(run / "test.out"), read(run / "test.ref")
    systems = {
        "the model": outputs,
        "its first halves": [tokens[:len(tokens) // 2] for tokens in outputs],
        "its halves swapped": [tokens[len(tokens) // 2:] + tokens[:len(tokens) // 2] for tokens in outputs],
        "copying": sources,
        "the references": references,
    }
    refs = [[tokens] for tokens in references]
    bleus, self_bleus = {}, {}
    print(f"{'system':20}{'BLEU':>8}{'brevity':>9}{'ROUGE-L':>9}{'self-BLEU':>11}{'iBLEU':>8}")
    for name, hyps in systems.items():
        bleus[name] = bleu(hyps, refs)
        self_bleus[name] = bleu(hyps, [[tokens] for tokens in sources])
        ibleu = 0.8 * bleus[name] - 0.2 * self_bleus[name]
        rouge = sum(map(rouge_l, hyps, references)) / len(hyps)
        brevity = brevity_penalty(hyps, refs)
        print(f"{name:20}{bleus[name]:8.2f}{brevity:9.2f}{rouge:9.2f}{self_bleus[name]:11.2f}{ibleu:8.2f}")

    recorded = json.loads((run / "scores.json").read_text("utf-8"))["model"]
    print(f"\nThe project gave the model BLEU {recorded['bleu']:.2f} and ROUGE-L {recorded['rougeL']:.2f}.")
    if bleus["copying"] > bleus["the model"]:
        weight = break_even(bleus["the model"], self_bleus["the model"], bleus["copying"])
        print(f"With a weight above {weight:.2f} in place of 0.8, iBLEU would prefer copying too.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "runs/quick"))
