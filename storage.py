"""Careful reading and writing: text in the encodings that people have, atomic writes, the cache folder."""

import codecs
import gzip
import io
import os
import re
import sys
import time
import unicodedata
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

MAX_LINE = 1_000_000  # characters
MAX_SENTENCE = 5_000  # characters
BYTE_ORDER_MARKS = [(codecs.BOM_UTF32_LE, "utf-32"), (codecs.BOM_UTF32_BE, "utf-32"), (codecs.BOM_UTF16_LE, "utf-16"),
                    (codecs.BOM_UTF16_BE, "utf-16")]
STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # the last two reorder a line
NOT_UTF8 = re.compile("[\udc80-\udcff]")  # where errors="surrogateescape" leaves the bytes that it couldn't decode


class UserError(ValueError):
    """A mistake that the user can cure. The message names the cause and the cure."""


def note(message: str) -> None:
    """Progress and warnings go to standard error, and from one process only under torchrun."""
    if os.environ.get("RANK", "0") == "0":
        print(printable(message), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Text that is safe on a terminal: a control character, but for line feed and tab, is spelled out, as \\x1b."""
    return CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache"
    return Path(os.environ.get("PARAPHRASE_CACHE") or Path(home) / "paraphrase").expanduser()


def temporary_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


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
    partial = temporary_name(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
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


def clean(text: str, straighten: bool = True) -> str:
    """One spelling for one sentence: single spaces, composed accents, straight quotes."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.encode(errors="replace").decode()).replace("\ufeff", "")
        text = text.replace("\u200b", "").translate(STRAIGHT_QUOTES if straighten else {})
    return " ".join(text.split())


def wording(text: str) -> str:
    """What is left without case, spacing and punctuation. Sentences that agree in it count as the same."""
    return "".join(c for c in text.casefold() if unicodedata.category(c)[0] not in "PZC")


def read_lines(path: str | Path, limit: int = MAX_LINE) -> Iterator[str]:
    """Stream a file's lines without their ends. It may be gzipped, and `-` is standard input."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            yield from decode_lines(stream, str(path), limit)
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise UserError(f"can't read {path}: {cause}") from error


def decode_lines(stream: Any, name: str, limit: int = MAX_LINE) -> Iterator[str]:
    head = stream.peek(4096)[:4096]
    encoding = next((encoding for mark, encoding in BYTE_ORDER_MARKS if head.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and head.count(0) > len(head) / 3:  # UTF-16 without its mark: every other byte is 0
        encoding = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    # A carriage return ends a line only in a file that prefers it to the line feed, as Excel for Mac did.
    end = "\r" if head.count(b"\r") > 2 * head.count(b"\n") + 1 or (b"\r" in head and b"\n" not in head) else "\n"
    text = io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline=end)
    first: dict[bool, int] = {}  # the first line that is valid UTF-8 beyond ASCII, and the first that isn't valid
    for number, line in enumerate(iter(lambda: text.readline(limit + 2), ""), 1):
        line = line.rstrip("\r\n")
        if len(line) > limit:
            raise UserError(f"{name}, line {number}: longer than the limit of {limit:,} characters. "
                            "Split or remove it.")
        if "\0" in line:
            raise UserError(f"{name}, line {number}: binary data, not text. Save the file as CSV or plain text.")
        if not line.isascii():
            valid = not NOT_UTF8.search(line)
            if not valid and not first:
                note(f"{name}, line {number}: not UTF-8, so the file is read as Windows-1252.")
            first.setdefault(valid, number)
            if len(first) == 2:
                raise UserError(f"{name}: line {first[True]} is UTF-8 but line {first[False]} isn't. "
                                "Save it all as UTF-8.")
            if not valid:
                line = line.encode(errors="surrogateescape").decode("cp1252", errors="replace")
        yield line
