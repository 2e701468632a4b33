"""The machine that computes: which device, which of several processes, and how a command tunes its own process."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar
from unittest.mock import patch

import torch
import torch.distributed as dist

import paraphrase
from paraphrase_kit.messages import UserError

T = TypeVar("T")
RANK = int(os.environ.get("RANK", 0))         # torchrun sets these: this process's number,
WORLD = int(os.environ.get("WORLD_SIZE", 1))  # and how many there are
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3   # glibc's numbers for two options of malloc


def pick_device(name: str | torch.device) -> torch.device:
    """`cuda` is the caller's current GPU, or under torchrun this process's own."""
    is_auto = name == "auto"
    if is_auto:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = None
    with suppress(RuntimeError, TypeError):
        device = torch.device(name)
    if device is None or device.type not in ("cpu", "cuda"):
        raise UserError(f"can't use the device {name}. Choose auto, cpu, cuda, or one GPU as in cuda:1.")
    if device.type == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise UserError(f"torch finds no CUDA device for {name}. Use --device cpu, or install a CUDA build of torch.")
    here = int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # torchrun's processes on this machine
    own = int(os.environ.get("LOCAL_RANK", 0))
    if WORLD > 1 and max(here, own + 1) > torch.cuda.device_count():
        raise UserError(f"each process needs a GPU of its own, and this machine has {torch.cuda.device_count()}. "
                        "Lower torchrun's --nproc-per-node, or use --device cpu.")
    if here > 1 and device.index not in (None, own):
        raise UserError(f"each process needs a GPU of its own, so they can't all use {name}. Leave out --device.")
    if device.index is None:
        device = torch.device("cuda", own if WORLD > 1 else torch.cuda.current_device())
    if device.index >= torch.cuda.device_count():
        raise UserError(f"there is no device {name}. The last GPU is cuda:{torch.cuda.device_count() - 1}.")
    device = paraphrase.cuda_or_cpu(device)
    if device.type == "cpu" and not is_auto:
        raise UserError(f"can't use the device {name}. Use --device cpu, or install a build of torch for this GPU.")
    return device


def seed(number: int, device: torch.device) -> None:
    """torch.manual_seed, for the CPU and this device alone."""
    torch.default_generator.manual_seed(number)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(number)


@contextmanager
def as_guest(device: torch.device) -> Iterator[None]:
    """Afterwards the caller's random state and environment are as they were. Their `autocast` isn't for us."""
    with (torch.random.fork_rng(devices=[device] if device.type == "cuda" else []), torch.enable_grad(),
          torch.autocast(device.type, enabled=False), patch.dict(os.environ)):  # torch sets some as it needs them
        yield


@contextmanager
def full_precision() -> Iterator[None]:
    """No product is rounded to TF32 or bfloat16, whatever the caller has allowed. torch has two ways to allow it."""
    backends: Any = torch.backends
    newer = [backends.cuda.matmul, backends.mkldnn.matmul] if hasattr(backends, "fp32_precision") else []
    with ExitStack() as restore:
        for matmul in newer:
            restore.callback(setattr, matmul, "fp32_precision", matmul.fp32_precision)
            matmul.fp32_precision = "ieee"  # or the older way can't be read
        restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        for library in backends.cudnn, backends.mkldnn:  # they have settings of their own
            restore.callback(setattr, library, "enabled", library.enabled)
            library.enabled = False
        yield


# Several processes, under torchrun

@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    if WORLD == 1:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)  # NCCL needs it
    backend = "nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo"
    dist.init_process_group(backend, timeout=timedelta(days=1))  # the others may wait for a long parse
    yield
    dist.destroy_process_group()


def on_first_process(work: Callable[[], T]) -> T:
    """Process 0 does the work while the others wait for its result."""
    box: list[Any] = [work() if RANK == 0 else None]
    if dist.is_initialized():
        dist.broadcast_object_list(box)
    return box[0]


# Tuning. These settings last, so they are for a command's own process, and never for a caller's.

def tune_process(trains_paper_b: bool = False) -> None:
    """Settings that make training on a CPU faster, and change its results by rounding at most."""
    torch.set_flush_denormal(True)  # Adam's averages for rare words become denormal, and those are slow
    keep_freed_memory()
    if trains_paper_b:  # paper A's smaller products gain nothing by it
        use_onednn()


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
    for cache in "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY":  # of code for each shape, else a gigabyte
        os.environ.setdefault(cache, "16")
    matmul = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = matmul.fp32_precision
    matmul.fp32_precision = "bf16"
    if not multiplies_in_full_precision():
        matmul.fp32_precision = before


def multiplies_in_full_precision() -> bool:
    x = torch.randn(256, 256, generator=torch.Generator().manual_seed(0))
    error = x @ x.T - x.double() @ x.double().T
    return bool(error.abs().max() < 2e-3)  # float32 is off by about 1e-4 here, and bfloat16 by 0.2
