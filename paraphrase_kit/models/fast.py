"""Faster forms of single torch calls. Each docstring gives the plain form, and a test shows that they agree.

None of them holds an equation, so an edit to a paper's model is never hidden by one.
"""

from typing import Any

import torch
from torch import Tensor, nn


class QuickCriterion(nn.Module):
    """It holds a model's criterion. Where that is torch's plain cross-entropy, it takes a short cut."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        inner = self.inner
        if type(inner) is not nn.CrossEntropyLoss or logits.dim() != 2 or target.dim() != 1:
            return inner(logits, target)
        if inner.weight is not None or inner.label_smoothing or inner.ignore_index >= 0 or inner.reduction != "none":
            return inner(logits, target)
        return WordLosses.apply(logits, target[:, None])


class WordLosses(torch.autograd.Function):
    """F.cross_entropy(reduction="none"), whose backward pass fills two tensors of the logits' size. This fills none."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, words: Tensor) -> Tensor:
        ctx.save_for_backward(logits, words)
        ctx.p = logits.softmax(-1)
        return -ctx.p.gather(1, words).clamp_min(1e-37).log().squeeze(1)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        logits, words = ctx.saved_tensors
        grad = grads[0][:, None]
        if ctx.p is None or torch.is_grad_enabled():  # a second pass, or one that will be differentiated itself
            return (grad * logits.softmax(-1)).scatter_add(1, words, -grad), None
        p, ctx.p = ctx.p, None
        return p.mul_(grad).scatter_add_(1, words, -grad), None  # d loss / d logits = p - onehot(word)


def draw_words(p: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """p.multinomial(1)[:, 0], with one random number for each row instead of one for each word."""
    running_total = p.cumsum(-1)
    share = 1 - torch.rand(len(p), 1, generator=generator, dtype=p.dtype, device=p.device)  # above 0, and at most 1
    return torch.searchsorted(running_total, share * running_total[:, -1:])[:, 0]
