"""Lab 4: the VAE's loss, and how z collapses. The handout is labs/lab4.md. In the project's folder:

    python labs/grade.py labs/lab4.py    checks your answers
    python labs/lab4.py                  trains with them

Shapes: B sentences, I target words (padding included), Z size of z, H size of the decoder's state.
"""

import os
import sys

import torch  # noqa: F401 (for your answers)
import torch.nn.functional as F  # noqa: F401 (for your answers)
from torch import Tensor

sys.path.insert(0, os.getcwd())  # the project's folder, wherever this file is

from labs.experiments import vae as experiment

# Warm-ups


def sampled_kl(mean: Tensor, log_variance: Tensor, draws: int) -> Tensor:
    """Estimate KL(q || p) for each dimension, (Z,), from `draws` values of z and without the closed form.

    q is N(mean, variance), with mean (Z,) and log_variance (Z,), and p is N(0, 1). torch.distributions.Normal helps.
    The grader asks for up to a million draws.
    """
    raise NotImplementedError


def active_units(means: Tensor) -> int:
    """From many sentences' posterior means (B, Z): how many dimensions have a variance above 0.01."""
    raise NotImplementedError


# Tasks

def draw(mean: Tensor, log_variance: Tensor) -> Tensor:
    """z ~ N(mean, variance), such that gradients reach mean and log_variance. All three are (B, Z)."""
    raise NotImplementedError


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """KL(N(mean, variance) || N(0, 1)) in nats, for each sentence and dimension. All three are (B, Z)."""
    raise NotImplementedError


def kl_weight(step: int, start: int, end: int) -> float:
    """0 up to step `start`, 1 from step `end` on, and a straight line between."""
    raise NotImplementedError


def vae_loss(losses: Tensor, is_word: Tensor, kl: Tensor, weight: float, free_bits: float) -> Tensor:
    """One number: the mean over sentences of (the sum of its words' losses + weight * the sum of its KL).

    losses (B, I) has each word's cross-entropy, and rubbish where is_word (B, I) is False. In kl (B, Z), a value
    below free_bits counts as free_bits.
    """
    raise NotImplementedError


def multisample_loss(cells: Tensor) -> Tensor:
    """Eq. 5, as one number: its mean over sentences. cells (3, B, H) has the decoder's last state for three z."""
    raise NotImplementedError


if __name__ == "__main__":
    experiment.main(sys.modules[__name__])
