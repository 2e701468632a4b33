"""Faster forms of two torch calls. Each docstring gives the plain form, and a test shows that they agree."""

import torch
from torch import Tensor


def top_k(x: Tensor, k: int, size: int = 64) -> tuple[Tensor, Tensor]:
    """x.topk(k) on long rows. The k largest lie in the k blocks with the largest maxima, or in the short tail."""
    if x.shape[1] < 2 * k * size:
        return x.topk(min(k, x.shape[1]))
    maxima = x.unfold(1, size, size).amax(-1)
    starts = maxima.topk(k).indices * size
    places = (starts[..., None] + torch.arange(size, device=x.device)).flatten(1)
    tail = torch.arange(maxima.shape[1] * size, x.shape[1], device=x.device)
    places = torch.cat([places, tail.expand(len(x), -1)], 1)
    values, chosen = x.gather(1, places).topk(k)
    return values, places.gather(1, chosen)


def draw_words(p: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """p.multinomial(1)[:, 0], with one random number for each row instead of one for each word."""
    running_total = p.cumsum(-1)
    share = 1 - torch.rand(len(p), 1, generator=generator, dtype=p.dtype, device=p.device)  # above 0, and at most 1
    return torch.searchsorted(running_total, share * running_total[:, -1:])[:, 0]
