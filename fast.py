"""Faster forms of plain operations. Each docstring gives the plain form, and a test shows that they agree."""

import ctypes
import platform
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

CHUNK = 512  # words scored at a time on a CPU
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's numbers for two options of malloc


def tune_process() -> None:
    """Three settings that make training on a CPU faster, and change its results by rounding at most."""
    torch.set_flush_denormal(True)  # denormals are slow on many CPUs
    keep_freed_memory()
    use_onednn()


@contextmanager
def tuned() -> Iterator[None]:
    """`tune_process` for a while. Afterwards the caller's arithmetic is as it was."""
    flushed = sys.float_info.min / 2 == 0
    matmul: Any = getattr(torch.backends.mkldnn, "matmul", None)  # an older torch has no such setting
    precision = matmul.fp32_precision if matmul else None
    tune_process()
    try:
        yield
    finally:
        torch.set_flush_denormal(flushed)
        if matmul:
            matmul.fp32_precision = precision


def keep_freed_memory() -> None:
    """Each step frees and allocates the same large tensors, and fresh pages from the kernel cost a sixth of a step."""
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    # Up to version 2.34, glibc refuses so high a threshold for mmap. Setting the other one alone would then freeze
    # that threshold at 128 KB, which is slower than doing nothing.
    if mallopt(M_MMAP_THRESHOLD, 2**30):
        mallopt(M_TRIM_THRESHOLD, 2**30)


def use_onednn() -> None:
    """MKL leaves AVX-512 unused on AMD's CPUs. To allow bfloat16 hands matrix products to oneDNN, which is twice as
    fast there and may still compute in float32. Where it doesn't, the setting is taken back."""
    cpu: Any = getattr(torch.cpu, "get_capabilities", dict)()
    if not cpu.get("avx512_bf16") or cpu.get("amx_bf16"):
        return
    matmul = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = matmul.fp32_precision
    matmul.fp32_precision = "bf16"
    if not multiplies_in_full_precision():
        matmul.fp32_precision = before


def multiplies_in_full_precision() -> bool:
    x = torch.randn(256, 256, generator=torch.Generator().manual_seed(0))
    error = x @ x.T - x.double() @ x.double().T
    return bool(error.abs().max() < 2e-3)  # float32 is off by about 1e-4 here, and bfloat16 by 0.2


class Dropout(nn.Dropout):
    """nn.Dropout. On a CPU, drawing the mask is most of the work, so each 64 random bits serve four elements."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu):
            return super().forward(x)
        bits = torch.empty(x.numel() // 4 + 1, dtype=torch.int64).random_(-2**63, None).view(torch.int16)
        numbers = bits[:x.numel()].view(x.shape).to(x.dtype)  # evenly from -2**15 to 2**15
        keep = numbers.ge_(self.p * 2**16 - 2**15)
        return x * keep.div_(1 - self.p)


def by_label(maps: Iterable[nn.Module], x: Tensor, labels: Tensor) -> Tensor:
    """maps[labels[b, j]](x[b, j]) for every word, with one matrix product for each label."""
    maps = list(maps)
    if len(maps) == 1:
        return maps[0](x)
    labels = labels.flatten()
    order = labels.argsort(stable=True).to(x.device, non_blocking=True)
    counts = labels.bincount(minlength=len(maps)).tolist()
    groups = x.flatten(0, 1).index_select(0, order).split(counts)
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


def aligned(output: nn.Linear) -> tuple[Tensor, Tensor]:
    """An output layer's weight and bias, with impossible words added up to a multiple of 8: a much faster product."""
    return padded_to_eight(output.weight, output.bias)


def padded_to_eight(weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    spare = -len(bias) % 8
    return F.pad(weight, (0, 0, 0, spare)), F.pad(bias, (0, spare), value=-torch.inf)


def word_losses(output: nn.Linear, x: Tensor, target: Tensor) -> Tensor:
    """F.cross_entropy(output(x), target, reduction="none").

    The plain form fills four (N, V) tensors of over 50 MB each. This one fills one, a few hundred rows at a time.
    """
    return some_word_losses(output.weight, output.bias, x, target)


def some_word_losses(weight: Tensor, bias: Tensor, x: Tensor, target: Tensor) -> Tensor:
    """F.cross_entropy(F.linear(x, weight, bias), target, reduction="none"), for some rows of an output layer."""
    return WordLosses.apply(x, *padded_to_eight(weight, bias), target)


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
        d_x = []
        d_weight = torch.zeros_like(weight)
        d_bias = weight.new_zeros(1, len(weight))
        for slope, rows, grad in zip(slopes, x.split(ctx.size), grads[0][:, None].split(ctx.size), strict=True):
            d_x.append(grad * (slope @ weight))
            d_weight.addmm_(slope.T, grad * rows)
            d_bias.addmm_(grad.T, slope)
        return torch.cat(d_x), d_weight, d_bias[0], None
