"""Writing files, so that none is ever half written and none of the user's is replaced."""

import csv
import hashlib
import io
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO, Any

from paraphrase_kit.messages import UserError, note

FORMULA = re.compile(r"""\s*(
    =.
  | [+-] (?! [\d\s.,()/%$€£¥₹'-]* ((?<=\d)[ ]?[^\W\d]+[ .+-]*\d*)? \s*\Z)  # but no amount, phone number or lone sign
  | @ (?! [\w.@-]* (\s[^(|]*)? \Z)                                         # and no handle
)""", re.X | re.S)
INPUTS = ["input", "data", "hyp", "ref", "src", "wordnet"]  # the flags that name files, in commands that have outputs
OUTPUTS = ["out", "export_sources"]
PATHS = [*INPUTS, *OUTPUTS, "run", "runs", "path", "dev", "test", "glove", "parser", "start_from", "export", "results",
         "coco", "paranmt"]
LEFT_ALONE = "exists, and we have no record of writing it as it is now, so it is left alone."


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache"
    return Path(os.environ.get("PARAPHRASE_CACHE") or Path(home) / "paraphrase").expanduser()


def at_home(value: Any) -> Any:
    """A path, or a list of them, with ~ as the home folder. A shell leaves that to us in --out=~/a, as Python does."""
    if isinstance(value, list | tuple):
        return [at_home(each) for each in value]
    return type(value)(os.path.expanduser(value)) if isinstance(value, str | Path) else value


def with_home(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: at_home(value) if name in PATHS else value for name, value in options.items()}


def rename(old: Path, new: Path) -> None:
    """Move a file or a folder into place. On Windows that fails while a virus scanner has it open, so try for 3 s."""
    for pause in 0.1, 0.2, 0.4, 0.8, 1.5:
        try:
            old.replace(new)
            return
        except PermissionError:
            time.sleep(pause)
    old.replace(new)


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """A file to write that takes the place of `path` only once it is whole and on the disk."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            with suppress(OSError):  # a new file has no mode to keep, and some disks have no modes
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        rename(partial, path)
    except OSError as error:
        raise UserError(f"can't write {path}: {error.strerror or error}. What was saved before is intact.") from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode())


def receipt(path: Path) -> Path:
    """Where the cache keeps the checksum of what we last wrote to that path."""
    return cache_folder() / "outputs" / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()


def is_stream(path: Path) -> bool:
    """A pipe or a terminal holds nothing that could be lost."""
    return path.is_fifo() or path.is_char_device()


def holds(path: Path, text: str) -> bool:
    """Does the file have this text already? Git and editors change line ends, so those don't count."""
    return path.is_file() and path.read_bytes().splitlines() == text.encode().splitlines()


def checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()  # git may change the line ends


def is_users(path: Path) -> bool:
    """The one rule for outputs: a file is replaced only if it is empty, or is just as we wrote it."""
    if not path.is_file() or path.stat().st_size == 0:
        return False
    return not receipt(path).exists() or receipt(path).read_text() != checksum(path)


def check_inputs_are_spared(options: Mapping[str, Any]) -> None:
    """No command writes over a file that it reads, under whatever name. That holds for our own outputs too."""
    def files(flags: list[str]) -> list[Any]:
        values = [options[flag] for flag in flags if options.get(flag)]
        paths = [path for value in values for path in ([value] if isinstance(value, str | os.PathLike) else value)]
        return list(filter(os.path.isfile, paths))

    standard_input = [0] if os.path.isfile(0) else []
    for output in files(OUTPUTS):
        if any(os.path.samefile(output, path) for path in files(INPUTS) + standard_input):
            raise UserError(f"{output} is also an input of this command, so it is left alone. Choose another name.")


def check_place(path: Path) -> None:
    folder = next((folder for folder in path.resolve().parents if folder.exists()), path)
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"can't write {path}: {folder} is no folder that you may write in. Choose another place.")
    if path.exists() and not path.is_file():
        raise UserError(f"can't write {path}: it is a folder or a disk. Name a file.")
    try:
        if path.exists():
            path.open("r+b").close()
    except PermissionError as error:
        raise UserError(f"can't write {path}: it is read-only, or open in another program. "
                        "Close it, or choose another name.") from error


def check_output(path: Path) -> None:
    """Before the work. Only afterwards can we tell whether a file of the user's is the very output."""
    if not is_stream(path):
        check_place(path)
    if is_users(path):
        note(f"{path} {LEFT_ALONE} If the new output differs, it will get another name.")


def write_output(path: Path, text: str) -> None:
    """Write a file that the user asked for. Call `check_output` too, before the work that it waits for."""
    if is_stream(path):
        path.write_bytes(text.encode())
        return
    check_place(path)
    if not holds(path, text):
        if is_users(path):
            names = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
            spare = next(name for name in names if holds(name, text) or not os.path.lexists(name))
            write_text(spare, text)  # the work may have taken hours
            raise UserError(f"{path} {LEFT_ALONE} Choose another name, or delete it first. This output is in {spare}")
        write_text(path.resolve(), text)
    with suppress(OSError, UserError):  # without its receipt, the file only counts as the user's
        write_text(receipt(path), checksum(path))


def csv_text(rows: Iterable[Iterable[object]], delimiter: str = ",") -> str:
    """Rows for a spreadsheet. Text that could run as a formula gets an apostrophe in front, and so stays text."""
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, lineterminator="\n")
    for row in rows:
        writer.writerow(f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in row)
    return out.getvalue()
