"""Lab 2: the gated GCN. The handout is labs/lab2.md. In the project's folder:

    python labs/grade.py labs/lab2.py    checks your answers
    python labs/lab2.py                  trains with them

Shapes: B sentences, J words (padding included), D size of a word's vector, L labels.
A[b, u, v] is 1 where word u is the head of word v, and labels[b, v] is the label of that arc.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

sys.path.insert(0, os.getcwd())  # the project's folder, wherever this file is

import paraphrase
import toy
from parsing import Sentence

# Warm-ups


def adjacency(heads: list[int]) -> Tensor:
    """One sentence's A (J, J). Word v's head is heads[v]. A root is its own head, and has no arc."""
    A = torch.zeros(len(heads), len(heads))
    for word, head in enumerate(heads):
        if head != word:
            A[head, word] = 1
    return A


def reach(A: Tensor, depth: int) -> Tensor:
    """From one sentence's A (J, J): (J, J), True where a word can hear another after `depth` layers."""
    one_layer = A + A.T + torch.eye(len(A))
    return one_layer.matrix_power(depth) > 0


# Tasks

def from_head(x: Tensor, A: Tensor) -> Tensor:
    """From x (B, J, D) and A (B, J, J): (B, J, D), where each word has its head's vector, and a root has zeros."""
    return A.mT @ x


def from_dependents(x: Tensor, A: Tensor) -> Tensor:
    """From x (B, J, D) and A (B, J, J): (B, J, D), where each word has the sum of its dependents' vectors."""
    return A @ x


def by_label(x: Tensor, labels: Tensor, W: Tensor, bias: Tensor) -> Tensor:
    """Eq. 3: W[label] x + bias[label] for each word, as (B, J, D).

    x is (B, J, D), labels (B, J), W (L, D, D) and bias (L, D).
    """
    mapped = (W[labels] @ x[:, :, :, None]).squeeze(3)  # (B, J, D, D) @ (B, J, D, 1)
    return mapped + bias[labels]


def gate(x: Tensor, labels: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    """Eq. 4: sigmoid(w[label] . x + bias[label]) for each word, as (B, J).

    x is (B, J, D), labels (B, J), w (L, D) and bias (L,).
    """
    return torch.sigmoid((w[labels] * x).sum(-1) + bias[labels])


class Message(nn.Module):
    """Written for you: the gated message that a vector becomes, with weights for each label."""

    def __init__(self, D: int, L: int) -> None:
        super().__init__()
        self.W = nn.Parameter(torch.randn(L, D, D) / D**0.5)
        self.bias = nn.Parameter(torch.zeros(L, D))
        self.gate_w = nn.Parameter(torch.randn(L, D) / D**0.5)
        self.gate_bias = nn.Parameter(torch.zeros(L))

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        """From x (B, J, D) and labels (B, J): (B, J, D)."""
        g = gate(x, labels, self.gate_w, self.gate_bias)
        return g[:, :, None] * by_label(x, labels, self.W, self.bias)


class GatedGCN(nn.Module):
    """Paper A's layer."""

    def __init__(self, D: int, n_labels: int) -> None:
        super().__init__()
        self.loop = Message(D, 1)         # from a word to itself. Its only label is 0
        self.down = Message(D, n_labels)  # from a head to its dependent
        self.up = Message(D, n_labels)    # from a dependent to its head

    def forward(self, h: Tensor, A: Tensor, labels: Tensor) -> Tensor:
        """Eq. 5. From h (B, J, D), A (B, J, J) and labels (B, J): the words' new vectors (B, J, D)."""
        own = self.loop(h, torch.zeros_like(labels))
        has_head = A.sum(1)[:, :, None]  # (B, J, 1)
        above = has_head * self.down(from_head(h, A), labels)
        below = from_dependents(self.up(h, labels), A)
        return torch.relu(own + above + below)


# The experiment. It is written for you.

RUNS: dict[str, dict[str, Any]] = {
    "rnn": dict(model="rnn"),
    "GatedGCN": dict(model="gcn", parts={"gcn": GatedGCN}),
    "shuffled": dict(model="gcn", parts={"gcn": GatedGCN}, edges="shuffled"),
}
TOKENS = ["The", "cook", "said", "the", "pilot", "thanked", "the", "nurse", "near", "the", "bank", "."]
TREES = {  # each token's head
    "the cook speaks, and the thanking is near the bank": [1, 2, 2, 4, 5, 2, 7, 5, 5, 10, 8, 2],
    "the cook speaks, and the nurse is near the bank": [1, 2, 2, 4, 5, 2, 7, 5, 7, 10, 8, 2],
    "the pilot speaks, and the thanking is near the bank": [1, 5, 2, 4, 2, 2, 7, 5, 5, 10, 8, 2],
    "the pilot speaks, and the nurse is near the bank": [1, 5, 2, 4, 2, 2, 7, 5, 7, 10, 8, 2],
}


def main() -> None:
    # A part that isn't written yet stops here, and not after a training.
    GatedGCN(4, 2)(torch.randn(1, 2, 4), torch.tensor([[[0.0, 1.0], [0.0, 0.0]]]), torch.tensor([[0, 1]]))

    folder = Path("runs", time.strftime("lab2-%m%d-%H%M%S"))
    models = {}
    for name, flags in RUNS.items():
        models[name] = paraphrase.fit("attachment", out=folder / name, hidden=32, **flags)

    print(f"\n{'run':10}{'exactly right':>14}")
    for name in RUNS:
        scores = json.loads((folder / name / "scores.json").read_text("utf-8"))
        print(f"{name:10}{scores['exact']:13.1f}%")

    print("\n" + " ".join(TOKENS))
    for number, (reading, heads) in enumerate(TREES.items(), 1):
        sentence = Sentence(TOKENS, heads, toy.LABELS)
        print(f"Tree {number}: {reading}")
        for name, model in models.items():
            print(f"  {name:10}{model.generate([sentence])[0][0]}")
        (folder / f"tree{number}.html").write_text(models["GatedGCN"].explain(sentence), "utf-8")
    print(f"\nThe pairs are synthetic. The pictures are the .html files in {folder}")


if __name__ == "__main__":
    main()
