"""A run on the disk: one folder that can be moved. docs/runs.md lists its files. Every write is atomic."""

import io
import json
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from hyperparameters import Settings
from storage import UserError, atomic, temporary_name, write_text

FORMAT = 1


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
        partial.rename(path)
    except OSError as error:
        raise UserError(f"can't create the run {path}: {error.strerror}. Choose another --out.") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Whatever goes wrong while a run's file is read and taken apart, the user hears which file it was."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        state = "damaged" if path.exists() else "missing"
        raise UserError(f"{path} is {state} ({type(error).__name__}). "
                        "Restore the run from a copy, or train anew.") from error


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
        settings: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in info["settings"].items()}
        return Settings(**settings), info


def read_log(run: Path) -> list[dict[str, Any]]:
    with opening(run / "log.jsonl"):
        return [json.loads(line) for line in (run / "log.jsonl").read_bytes().splitlines()]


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
