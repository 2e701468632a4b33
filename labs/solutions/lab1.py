"""Lab 1: attention. The handout is labs/lab1.md. In the project's folder:

    python labs/grade.py labs/lab1.py    checks your answers
    python labs/lab1.py                  trains with them

Shapes: B sentences, J source words (padding included), H size of the decoder's state, D size of a word's vector.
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

# Warm-ups


def attend(e: Tensor, h: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
    """From energies e (B, J), vectors h (B, J, D) and is_word (B, J), which is False at padding: the context (B, D)
    and the weights (B, J). A sentence's weights sum to 1, and padding gets none."""
    alpha = e.masked_fill(~is_word, -torch.inf).softmax(-1)
    return (alpha[:, :, None] * h).sum(1), alpha


def entropy(alpha: Tensor) -> Tensor:
    """How spread each row of the weights alpha (B, J) is, in bits: (B,). Some weights are 0."""
    return -(alpha * alpha.clamp(min=1e-30).log2()).sum(-1)


# Tasks

def additive_energies(s: Tensor, h: Tensor, W: Tensor, U: Tensor, v: Tensor) -> Tensor:
    """e_j = v . tanh(W s + U h_j), as (B, J), from s (B, H), h (B, J, D), W (H, H), U (H, D) and v (H,)."""
    query = s @ W.T  # (B, H)
    keys = h @ U.T   # (B, J, H)
    return torch.tanh(query[:, None] + keys) @ v


class Additive(nn.Module):
    """Paper A's attention."""

    def __init__(self, H: int, D: int) -> None:
        super().__init__()
        self.W = nn.Parameter(torch.randn(H, H) / H**0.5)
        self.U = nn.Parameter(torch.randn(H, D) / D**0.5)
        self.v = nn.Parameter(torch.randn(H) / H**0.5)

    def forward(self, s: Tensor, h: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
        """From s (B, H), h (B, J, D) and is_word (B, J): the context (B, D) and the weights (B, J)."""
        return attend(additive_energies(s, h, self.W, self.U, self.v), h, is_word)


def multiplicative_energies(s: Tensor, h: Tensor, W: Tensor) -> Tensor:
    """e_j = (s W) . h_j / sqrt(D), as (B, J), from s (B, H), h (B, J, D) and W (H, D)."""
    query = s @ W  # (B, D)
    return (query[:, None] * h).sum(-1) / h.shape[-1] ** 0.5


class Multiplicative(nn.Module):
    """Paper B's attention, scaled."""

    def __init__(self, H: int, D: int) -> None:
        """Make its one parameter, W (H, D). Start it as Additive starts its own."""
        super().__init__()
        self.W = nn.Parameter(torch.randn(H, D) / H**0.5)

    def forward(self, s: Tensor, h: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
        """As Additive.forward."""
        return attend(multiplicative_energies(s, h, self.W), h, is_word)


class Average(nn.Module):
    """The control: it ignores s, and gives all of a sentence's words the same weight."""

    def __init__(self, H: int, D: int) -> None:
        super().__init__()

    def forward(self, s: Tensor, h: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
        """As Additive.forward."""
        return attend(torch.zeros_like(h[:, :, 0]), h, is_word)


# The experiment. It is written for you.

SETTINGS: dict[str, Any] = dict(model="rnn", hidden=32, embedding=32, batch_size=32, learning_rate=0.01, dropout=0.0,
                                epochs=4)
SENTENCE = "The teacher bought the big piano after lunch."


def main() -> None:
    attentions = [Additive, Multiplicative, Average]
    for attention in attentions:  # a part that isn't written yet stops here, and not after a training
        attention(2, 4)(torch.randn(1, 2), torch.randn(1, 3, 4), torch.tensor([[True, True, False]]))
    entropy(torch.ones(1, 1))

    folder = Path("runs", time.strftime("lab1-%m%d-%H%M%S"))
    rows = []
    for attention in attentions:
        name = attention.__name__
        model = paraphrase.fit("toy", out=folder / name, parts={"attention": attention}, **SETTINGS)
        bleu = json.loads((folder / name / "scores.json").read_text("utf-8"))["model"]["bleu"]
        alpha = model.trace(SENTENCE).attention[-1]  # a row for each word written
        rows.append(f"{name:15}{bleu:6.1f}{entropy(alpha).mean():9.2f}  {model.generate([SENTENCE])[0][0]}")
        (folder / f"{name}.html").write_text(model.explain(SENTENCE), "utf-8")

    print(f"\n{'attention':15}{'BLEU':>6}{'entropy':>9}  {SENTENCE}", *rows, sep="\n")
    print(f"The pairs are synthetic. The pictures are the .html files in {folder}")


if __name__ == "__main__":
    main()
