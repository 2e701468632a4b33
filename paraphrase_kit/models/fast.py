"""Faster forms of single torch calls. Each docstring gives the plain form, and a test shows that they agree.

None of them holds an equation, so an edit to a paper's model is never hidden by one.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def speed_up(model: nn.Module) -> None:
    """Swap in quicker forms of the output layer and its loss, which are half of a step on a CPU, and of dropout."""
    for name, module in model.named_modules():
        if type(module) is nn.Linear and name.endswith(".output") and module.bias is not None:
            module.__class__ = AlignedLinear
        if type(module) is nn.CrossEntropyLoss:
            module.__class__ = FusedCrossEntropy
        if type(module) is nn.Dropout and not name.endswith("edge_dropout"):  # whose matrix is too small to gain
            module.__class__ = QuickDropout


class QuickDropout(nn.Dropout):
    """nn.Dropout. On a CPU, drawing the mask is most of the work, so each 64 random bits serve four elements."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and 0 < self.p < 1 and x.is_cpu):
            return super().forward(x)
        bits = torch.empty(x.numel() // 4 + 1, dtype=torch.int64).random_(-2**63, None).view(torch.int16)
        numbers = bits[:x.numel()].view(x.shape).to(x.dtype)  # evenly from -2**15 to 2**15
        keep = numbers.ge_(self.p * 2**16 - 2**15)
        return x * keep.div_(1 - self.p)


class AlignedLinear(nn.Linear):
    """nn.Linear."""

    def forward(self, x: Tensor) -> Tensor:
        return aligned_linear(x, self.weight, self.bias) if self.training else super().forward(x)


def aligned_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """F.linear. Rows of a multiple of 8 numbers are much quicker to compute, so impossible words fill them up."""
    V = len(bias)
    spare = -V % 8
    weight = F.pad(weight, (0, 0, 0, spare))
    bias = F.pad(bias, (0, spare), value=-torch.inf)
    filled = F.linear(x, weight, bias)
    logits: Any = filled[..., :V]
    logits.origin = (filled.detach(), x, weight, bias)
    return logits


class FusedCrossEntropy(nn.CrossEntropyLoss):
    """nn.CrossEntropyLoss. Without options, and on logits just as `aligned_linear` left them, it takes a short cut."""

    def forward(self, logits: Any, target: Tensor) -> Tensor:
        has_options = self.weight is not None or self.label_smoothing or self.ignore_index >= 0
        is_untouched = hasattr(logits, "origin") and logits._version == 0
        if has_options or self.reduction != "none" or target.dim() != 1 or not is_untouched:
            return super().forward(logits, target)
        return WordLosses.apply(*logits.origin, target[:, None])


class WordLosses(torch.autograd.Function):
    """The plain backward pass fills two more tensors of the logits' size. This one goes straight to the layer."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, x: Tensor, weight: Tensor, bias: Tensor, words: Tensor) -> Tensor:
        p = logits.softmax(-1)
        right = p.gather(1, words)
        slopes = p.scatter_(1, words, right - 1)  # d loss / d logits = p - onehot(word)
        ctx.save_for_backward(slopes, x, weight)
        return -right.clamp_min(1e-37).log().squeeze(1)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[None, Tensor, Tensor, Tensor, None]:
        slopes, x, weight = ctx.saved_tensors
        grad = grads[0][:, None]
        return None, grad * (slopes @ weight), slopes.T @ (grad * x), (grad.T @ slopes)[0], None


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
