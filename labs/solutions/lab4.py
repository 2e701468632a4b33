"""The solutions of lab 4. labs/lab4.py has each task's specification."""

import os
import sys

import torch
import torch.nn.functional as F
from torch import Tensor

sys.path.insert(0, os.getcwd())  # the project's folder, wherever this file is

from labs.experiments import vae as experiment

# Warm-ups


def sampled_kl(mean: Tensor, log_variance: Tensor, draws: int) -> Tensor:
    q = torch.distributions.Normal(mean, (log_variance / 2).exp())
    p = torch.distributions.Normal(0.0, 1.0)
    z = q.sample([draws])
    return (q.log_prob(z) - p.log_prob(z)).mean(0)


def active_units(means: Tensor) -> int:
    return int((means.var(0) > 0.01).sum())


# Tasks

def draw(mean: Tensor, log_variance: Tensor) -> Tensor:
    return mean + (log_variance / 2).exp() * torch.randn_like(mean)


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    return (mean**2 + log_variance.exp() - log_variance - 1) / 2


def kl_weight(step: int, start: int, end: int) -> float:
    return min(1.0, max(0.0, (step - start) / (end - start)))


def vae_loss(losses: Tensor, is_word: Tensor, kl: Tensor, weight: float, free_bits: float) -> Tensor:
    cross_entropy = (losses * is_word).sum(1)
    charged = kl.clamp(min=free_bits).sum(1)
    return (cross_entropy + weight * charged).mean()


def multisample_loss(cells: Tensor) -> Tensor:
    a, b, c = cells
    cosines = F.cosine_similarity(a, b) + F.cosine_similarity(a, c) + F.cosine_similarity(b, c)  # (B,)
    return cosines.mean()


if __name__ == "__main__":
    experiment.main(sys.modules[__name__])
