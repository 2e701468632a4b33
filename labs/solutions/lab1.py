"""The solutions of lab 1. labs/lab1.py has each task's specification."""

import os
import sys

import torch
from torch import Tensor, nn

sys.path.insert(0, os.getcwd())  # the project's folder, wherever this file is

from labs.experiments import attention as experiment

# Warm-ups


def attend(e: Tensor, h: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
    alpha = e.masked_fill(~is_word, -torch.inf).softmax(-1)
    return (alpha[:, :, None] * h).sum(1), alpha


def entropy(alpha: Tensor) -> Tensor:
    return -(alpha * alpha.clamp(min=1e-30).log2()).sum(-1)


# Tasks

def additive_energies(s: Tensor, h: Tensor, W: Tensor, U: Tensor, v: Tensor) -> Tensor:
    query = s @ W.T  # (B, H)
    keys = h @ U.T   # (B, J, H)
    return torch.tanh(query[:, None] + keys) @ v


class Additive(nn.Module):
    def __init__(self, H: int, D: int) -> None:
        super().__init__()
        self.W = nn.Parameter(torch.randn(H, H) / H**0.5)
        self.U = nn.Parameter(torch.randn(H, D) / D**0.5)
        self.v = nn.Parameter(torch.randn(H) / H**0.5)

    def forward(self, s: Tensor, h: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
        return attend(additive_energies(s, h, self.W, self.U, self.v), h, is_word)


def multiplicative_energies(s: Tensor, h: Tensor, W: Tensor) -> Tensor:
    query = s @ W  # (B, D)
    return (query[:, None] * h).sum(-1) / h.shape[-1] ** 0.5


class Multiplicative(nn.Module):
    def __init__(self, H: int, D: int) -> None:
        super().__init__()
        self.W = nn.Parameter(torch.randn(H, D) / H**0.5)

    def forward(self, s: Tensor, h: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
        return attend(multiplicative_energies(s, h, self.W), h, is_word)


class Average(nn.Module):
    def __init__(self, H: int, D: int) -> None:
        super().__init__()

    def forward(self, s: Tensor, h: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
        return attend(torch.zeros_like(h[:, :, 0]), h, is_word)


if __name__ == "__main__":
    experiment.main(sys.modules[__name__])
