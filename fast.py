"""Faster forms of plain operations. Each docstring gives the plain form, and a test shows that they agree."""

import ctypes
import platform
from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

CHUNK = 512  # words scored at a time on a CPU


def tune_process() -> None:
    """Three settings that make training on a CPU faster, and change its results by rounding at most."""
    torch.set_flush_denormal(True)  # denormals are slow on many CPUs
    # Each step frees and allocates the same large tensors, and fresh pages from the kernel cost a sixth of a step.
    if platform.libc_ver()[0] == "glibc":
        for option in (-1, -3):  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD: keep freed memory
            ctypes.CDLL(None).mallopt(option, 2**30)
    # MKL leaves AVX-512 unused on AMD's CPUs. To allow bfloat16 hands matrix products to oneDNN, which is twice as
    # fast there and, on a CPU without AMX, still computes in float32.
    cpu: Any = getattr(torch.cpu, "get_capabilities", dict)()
    if cpu.get("avx512_bf16") and not cpu.get("amx_bf16"):
        torch.backends.mkldnn.matmul.fp32_precision = "bf16"  # type: ignore[attr-defined]


class Dropout(nn.Dropout):
    """nn.Dropout. On a CPU, drawing the mask is most of the work, so each 64 random bits serve four elements."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu):
            return super().forward(x)
        bits = torch.empty(x.numel() // 4 + 1, dtype=torch.int64).random_(-2**63, None).view(torch.int16)
        keep = bits[:x.numel()].view(x.shape).to(x.dtype).ge_(self.p * 2**16 - 2**15)
        return x * keep.div_(1 - self.p)


def by_label(maps: Iterable[nn.Module], x: Tensor, labels: Tensor) -> Tensor:
    """maps[labels[b, j]](x[b, j]) for every word, with one matrix product for each label."""
    maps, labels = list(maps), labels.flatten()
    order = labels.argsort(stable=True).to(x.device, non_blocking=True)
    groups = x.flatten(0, 1).index_select(0, order).split(labels.bincount(minlength=len(maps)).tolist())
    y = torch.cat([f(group) for f, group in zip(maps, groups, strict=True)])
    return y.index_select(0, order.argsort()).unflatten(0, x.shape[:2])


def read(rnn: nn.RNNBase, x: Tensor, lengths: Tensor, state: Any = None) -> tuple[Tensor, Any]:
    """Run an RNN over (B, J, E) so that it never sees padding: pack_padded_sequence, the RNN, pad_packed_sequence.

    Here only the words' positions are packed, on the CPU, so a GPU is not waited for.
    """
    B, J, _ = x.shape
    layout = pack_padded_sequence(torch.arange(B * J).view(B, J), lengths.cpu(), batch_first=True, enforce_sorted=False)
    layout = layout.to(x.device, non_blocking=True)  # type: ignore[arg-type]  # torch's hint has only dtypes
    packed, last = rnn(layout._replace(data=x.flatten(0, 1).index_select(0, layout.data)), state)
    padded = packed.data.new_zeros(B * J, packed.data.shape[1]).index_copy_(0, layout.data, packed.data)
    return padded.view(B, J, -1), last


def top_k(x: Tensor, k: int, size: int = 64) -> tuple[Tensor, Tensor]:
    """x.topk(k) on long rows. The k largest lie in the k blocks with the largest maxima, or in the short tail."""
    if x.shape[1] < 2 * k * size:
        return x.topk(min(k, x.shape[1]))
    blocks = x.unfold(1, size, size).amax(-1)
    places = (blocks.topk(k).indices[..., None] * size + torch.arange(size, device=x.device)).flatten(1)
    tail = torch.arange(blocks.shape[1] * size, x.shape[1], device=x.device)
    places = torch.cat([places, tail.expand(len(x), -1)], 1)
    values, chosen = x.gather(1, places).topk(k)
    return values, places.gather(1, chosen)


def draw_words(p: Tensor) -> Tensor:
    """p.multinomial(1)[:, 0], with one random number for each row instead of one for each word."""
    total = p.cumsum(-1)
    return torch.searchsorted(total, (1 - torch.rand_like(p[:, :1])) * total[:, -1:])[:, 0]


def aligned(output: nn.Linear) -> tuple[Tensor, Tensor]:
    """An output layer's weight and bias, with impossible words added up to a multiple of 8: a much faster product."""
    spare = -output.out_features % 8
    return F.pad(output.weight, (0, 0, 0, spare)), F.pad(output.bias, (0, spare), value=-torch.inf)


def word_losses(output: nn.Linear, x: Tensor, target: Tensor) -> Tensor:
    """F.cross_entropy(output(x), target, reduction="none").

    The plain form fills four (N, V) tensors of over 50 MB each. This one fills one, a few hundred rows at a time.
    """
    return WordLosses.apply(x, *aligned(output), target)


class WordLosses(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, target: Tensor) -> Tensor:
        ctx.size = CHUNK if x.is_cpu else len(x)
        slopes, losses = [], []
        for rows, words in zip(x.split(ctx.size), target[:, None].split(ctx.size), strict=True):
            p = (rows @ weight.T).add_(bias)
            torch.softmax(p, -1, out=p)
            right = p.gather(1, words)
            losses.append(-right.clamp_min(1e-37).log())
            slopes.append(p.scatter_(1, words, right - 1))  # d loss / d logits = p - onehot(target)
        ctx.save_for_backward(x, weight, *slopes)
        return torch.cat(losses).squeeze(1)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        x, weight, *slopes = ctx.saved_tensors
        d_x, d_weight, d_bias = [], torch.zeros_like(weight), weight.new_zeros(1, len(weight))
        for slope, rows, grad in zip(slopes, x.split(ctx.size), grads[0][:, None].split(ctx.size), strict=True):
            d_x.append(grad * (slope @ weight))
            d_weight.addmm_(slope.T, grad * rows)
            d_bias.addmm_(grad.T, slope)
        return torch.cat(d_x), d_weight, d_bias[0], None
