"""The solutions of lab 2. labs/lab2.py has each task's specification."""

import os
import sys

import torch
from torch import Tensor, nn

sys.path.insert(0, os.getcwd())  # the project's folder, wherever this file is

from labs.experiments import trees as experiment

# Warm-ups


def adjacency(heads: list[int]) -> Tensor:
    A = torch.zeros(len(heads), len(heads))
    for word, head in enumerate(heads):
        if head != word:
            A[head, word] = 1
    return A


def reach(A: Tensor, depth: int) -> Tensor:
    one_layer = A + A.T + torch.eye(len(A))
    return one_layer.matrix_power(depth) > 0


# Tasks

def from_head(x: Tensor, A: Tensor) -> Tensor:
    return A.mT @ x


def from_dependents(x: Tensor, A: Tensor) -> Tensor:
    return A @ x


def by_label(x: Tensor, labels: Tensor, W: Tensor, bias: Tensor) -> Tensor:
    mapped = (W[labels] @ x[:, :, :, None]).squeeze(3)  # (B, J, D, D) @ (B, J, D, 1)
    return mapped + bias[labels]


def gate(x: Tensor, labels: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    return torch.sigmoid((w[labels] * x).sum(-1) + bias[labels])


class Message(nn.Module):
    def __init__(self, D: int, L: int) -> None:
        super().__init__()
        self.W = nn.Parameter(torch.randn(L, D, D) / D**0.5)
        self.bias = nn.Parameter(torch.zeros(L, D))
        self.gate_w = nn.Parameter(torch.randn(L, D) / D**0.5)
        self.gate_bias = nn.Parameter(torch.zeros(L))

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        g = gate(x, labels, self.gate_w, self.gate_bias)
        return g[:, :, None] * by_label(x, labels, self.W, self.bias)


class GatedGCN(nn.Module):
    def __init__(self, D: int, n_labels: int) -> None:
        super().__init__()
        self.loop = Message(D, 1)         # from a word to itself. Its only label is 0
        self.down = Message(D, n_labels)  # from a head to its dependent
        self.up = Message(D, n_labels)    # from a dependent to its head

    def forward(self, h: Tensor, A: Tensor, labels: Tensor) -> Tensor:
        own = self.loop(h, torch.zeros_like(labels))
        has_head = A.sum(1)[:, :, None]  # (B, J, 1)
        above = has_head * self.down(from_head(h, A), labels)
        below = from_dependents(self.up(h, labels), A)
        return torch.relu(own + above + below)


if __name__ == "__main__":
    experiment.main(sys.modules[__name__])
