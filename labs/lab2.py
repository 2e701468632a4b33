"""Lab 2: the gated GCN. The handout is labs/lab2.md. In the project's folder:

    python labs/grade.py labs/lab2.py    checks your answers
    python labs/lab2.py                  trains with them

Shapes: B sentences, J words (padding included), D size of a word's vector, L labels.
A[b, u, v] is 1 where word u is the head of word v, and labels[b, v] is the label of that arc.
"""

import os
import sys

import torch
from torch import Tensor, nn

sys.path.insert(0, os.getcwd())  # the project's folder, wherever this file is

from labs.experiments import trees as experiment

# Warm-ups


def adjacency(heads: list[int]) -> Tensor:
    """One sentence's A (J, J). Word v's head is heads[v]. A root is its own head, and has no arc."""
    raise NotImplementedError


def reach(A: Tensor, depth: int) -> Tensor:
    """From one sentence's A (J, J): (J, J), True where a word can hear another after `depth` layers."""
    raise NotImplementedError


# Tasks

def from_head(x: Tensor, A: Tensor) -> Tensor:
    """From x (B, J, D) and A (B, J, J): (B, J, D), where each word has its head's vector, and a root has zeros."""
    raise NotImplementedError


def from_dependents(x: Tensor, A: Tensor) -> Tensor:
    """From x (B, J, D) and A (B, J, J): (B, J, D), where each word has the sum of its dependents' vectors."""
    raise NotImplementedError


def by_label(x: Tensor, labels: Tensor, W: Tensor, bias: Tensor) -> Tensor:
    """Eq. 3: W[label] x + bias[label] for each word, as (B, J, D).

    x is (B, J, D), labels (B, J), W (L, D, D) and bias (L, D).
    """
    raise NotImplementedError


def gate(x: Tensor, labels: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    """Eq. 4: sigmoid(w[label] . x + bias[label]) for each word, as (B, J).

    x is (B, J, D), labels (B, J), w (L, D) and bias (L,).
    """
    raise NotImplementedError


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
        raise NotImplementedError


if __name__ == "__main__":
    experiment.main(sys.modules[__name__])
