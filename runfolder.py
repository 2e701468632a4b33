"""A run on the disk: one folder that can be moved. docs/runs.md lists its files. Every write is atomic."""

import io
import json
import re
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hyperparameters import Settings, typed
from storage import UserError, atomic, rename, temporary_name, write_text

if TYPE_CHECKING:
    from parsing import Sentence

FORMAT = 2  # 2 adds settings, the names of parts, and the held-out trees. A run of format 1 is read as it is
NO_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory|ALLOC_FAILED|bad_alloc|size .*overflow")


def default_path(s: Settings, resume: bool) -> Path:
    """runs/MODEL-DATA, with the first number that is free, or for --resume the last that is taken."""
    name = f"{s.model}-{Path(s.data[0]).name.split('.')[0]}"
    last = Path("runs", name)
    for n in count(1):
        path = Path("runs", name if n == 1 else f"{name}-{n}")
        if not path.exists():
            break
        last = path
    return last if resume else path


def is_taken(path: Path) -> bool:
    return path.exists() and (not path.is_dir() or any(path.iterdir()))


@contextmanager
def creating(path: Path) -> Iterator[Path]:
    """A folder to fill that appears at `path` whole or not at all, and never in another run's place."""
    partial = temporary_name(path.resolve())
    try:
        yield partial
        if path.exists():
            path.rmdir()
        rename(partial, path)
    except OSError as error:
        raise UserError(f"can't create the run {path}: {error.strerror}. Choose another --out.") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def locked(run: Path) -> Iterator[None]:
    """One process at a time trains a run. The lock ends with its process, however that ends."""
    import filelock
    try:
        lock = filelock.FileLock(run / "train.lock").acquire(timeout=0)
    except filelock.Timeout:
        raise UserError(f"another process is training {run}. Wait for it, or stop it first.") from None
    with lock:
        yield


def is_out_of_memory(error: BaseException) -> bool:
    """torch says so in a RuntimeError, in words that depend on the device."""
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and bool(NO_MEMORY.search(str(error))))


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Whatever goes wrong while a run's file is read and taken apart, the user hears which file, and whose fault."""
    try:
        yield
    except (UserError, ImportError):
        raise
    except Exception as error:
        if is_out_of_memory(error):
            message = f"memory ran out while {path.parent} was loading. Free some, or choose another --device."
        elif isinstance(error, RuntimeError) and str(error).startswith(("CUDA", "cuDNN")):
            message = f"the GPU failed while {path.parent} was loading: {str(error).splitlines()[0]}. Try --device cpu."
        elif isinstance(error, OSError) and error.filename and not isinstance(error, FileNotFoundError):
            message = f"can't read {path}: {error.strerror}."
        else:
            state = "damaged" if path.exists() else "missing"
            message = f"{path} is {state} ({type(error).__name__}). Restore the run from a copy, or train anew."
        raise UserError(message) from error


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    write_text(path, json.dumps(value, indent=indent, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    with opening(path):
        return json.loads(path.read_bytes())


def read_run(run: Path) -> tuple[Settings, dict[str, Any]]:
    """A run's settings, and all else that its run.json says."""
    if not (run / "run.json").exists():
        raise UserError(f"{run} is not a run: it has no run.json. Name a folder that `train` made.")
    with opening(run / "run.json"):
        info = read_json(run / "run.json")
        if info["format"] > FORMAT or set(info["settings"]) - set(vars(Settings())):
            raise UserError(f"{run} was saved by a newer version (format {info['format']}; this one reads {FORMAT}). "
                            "Update.")
        return Settings(**typed(info["settings"])), info


def read_log(run: Path) -> list[dict[str, Any]]:
    with opening(run / "log.jsonl"):
        return [json.loads(line) for line in (run / "log.jsonl").read_bytes().splitlines()]


def read_seen(run: Path) -> set[int]:
    """A hash of each source that the run's weights were trained on."""
    with opening(run / "seen.json"):
        return set(read_json(run / "seen.json"))


def write_trees(path: Path, sentences: Iterable[tuple[str, "Sentence"]]) -> None:
    """Sentences with their trees, as CoNLL-U."""
    lines = []
    for number, (text, tree) in enumerate(sentences, 1):
        lines += [f"# sent_id = {number}", f"# text = {text}"]
        for j, token in enumerate(tree.tokens):
            head = 0 if tree.heads[j] == j else tree.heads[j] + 1
            lines.append(f"{j + 1}\t{token}\t_\t_\t_\t_\t{head}\t{tree.labels[j]}\t_\t_")
        lines.append("")
    write_text(path, "\n".join(lines) + "\n")


def save_tensors(path: Path, value: Any) -> None:
    import torch
    buffer = io.BytesIO()  # through memory, because torch reports a full disk obscurely
    torch.save(value, buffer)
    with atomic(path) as file:
        file.write(buffer.getbuffer())


def load_tensors(path: Path) -> Any:
    import torch
    with opening(path):
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch doesn't check its own checksums
                raise zipfile.BadZipFile
        return torch.load(path, map_location="cpu", weights_only=True)
