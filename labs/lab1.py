"""Lab 1: attention. The handout is labs/lab1.md. In the project's folder:

    python labs/grade.py labs/lab1.py    checks your answers
    python labs/lab1.py                  trains with them

Shapes: B sentences, J source words (padding included), H size of the decoder's state, D size of a word's vector.
"""

import os
import sys

import torch
from torch import Tensor, nn

sys.path.insert(0, os.getcwd())  # the project's folder, wherever this file is

from labs.experiments import attention as experiment

# Warm-ups


def attend(e: Tensor, h: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
    """From energies e (B, J), vectors h (B, J, D) and is_word (B, J), which is False at padding: the context (B, D)
    and the weights (B, J). A sentence's weights sum to 1, and padding gets none."""
    raise NotImplementedError


def entropy(alpha: Tensor) -> Tensor:
    """How spread each row of the weights alpha (B, J) is, in bits: (B,). Some weights are 0."""
    raise NotImplementedError


# Tasks

def additive_energies(s: Tensor, h: Tensor, W: Tensor, U: Tensor, v: Tensor) -> Tensor:
    """e_j = v . tanh(W s + U h_j), as (B, J), from s (B, H), h (B, J, D), W (H, H), U (H, D) and v (H,)."""
    raise NotImplementedError


class Additive(nn.Module):
    """Paper A's attention."""

    def __init__(self, H: int, D: int) -> None:
        super().__init__()
        self.W = nn.Parameter(torch.randn(H, H) / H**0.5)
        self.U = nn.Parameter(torch.randn(H, D) / D**0.5)
        self.v = nn.Parameter(torch.randn(H) / H**0.5)

    def forward(self, s: Tensor, h: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
        """From s (B, H), h (B, J, D) and is_word (B, J): the context (B, D) and the weights (B, J)."""
        raise NotImplementedError


def multiplicative_energies(s: Tensor, h: Tensor, W: Tensor) -> Tensor:
    """e_j = (s W) . h_j / sqrt(D), as (B, J), from s (B, H), h (B, J, D) and W (H, D)."""
    raise NotImplementedError


class Multiplicative(nn.Module):
    """Paper B's attention, scaled."""

    def __init__(self, H: int, D: int) -> None:
        """Make its one parameter, W (H, D). Small random values, as in Additive, train well."""
        super().__init__()
        raise NotImplementedError

    def forward(self, s: Tensor, h: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
        """As Additive.forward."""
        raise NotImplementedError


class Average(nn.Module):
    """The control: it ignores s, and gives all of a sentence's words the same weight."""

    def __init__(self, H: int, D: int) -> None:
        super().__init__()

    def forward(self, s: Tensor, h: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
        """As Additive.forward."""
        raise NotImplementedError


if __name__ == "__main__":
    experiment.main(sys.modules[__name__])
