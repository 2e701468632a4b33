"""Careful reading and writing: text in the encodings that people have, atomic writes, the cache folder."""

import csv
import gzip
import io
import os
import re
import stat
import sys
import time
import unicodedata
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

import charset_normalizer
from tqdm import tqdm

T = TypeVar("T")
MAX_LINE = 1_000_000  # characters
MAX_SENTENCE = 5_000  # characters
MAX_PACKING = 100  # times that a packed file may grow. Text grows 3 to 20 times
SAMPLE_BYTES = 64 * 2**20  # from which the encoding is told
# The candidates. Where several fit, the lowest rank wins: by its looks alone, `Hi.` passes for Chinese in UTF-16.
ENCODINGS = {"ascii": 0, "utf_8": 0, "utf_16": 0, "utf_32": 0, "cp1252": 1,
             "utf_16_le": 2, "utf_16_be": 2, "utf_32_le": 2, "utf_32_be": 2}  # the last four have no byte-order mark
MAX_MESS = 3  # by charset_normalizer's measure. Emoji and markup stay under it, and UTF-16 read as bytes is over it
CUT_CHARACTER = re.compile(rb"([\xc0-\xff]|[\xe0-\xff][\x80-\xbf]|[\xf0-\xff][\x80-\xbf]{2}"  # in UTF-8
                           rb"|[\xd8-\xdb].)\Z")  # in UTF-16
STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # the last two reorder a line
MISREAD_UTF8 = re.compile("\xc3[\xa1-\xbc]|\xe2\u20ac")  # an accent or a curly quote of UTF-8, read as Windows-1252
UNDECODED = re.compile("[\udc80-\udcff]")  # where errors="surrogateescape" leaves the bytes that it couldn't decode
FORMULA = re.compile(r"(?![+-][0-9.]+$)\s*[=+@-]")  # a signed number is none
NO_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory|ALLOC_FAILED|bad_alloc|size .*overflow")
SILENCE = 60  # seconds after which long work says how far it is

last_note = time.monotonic()


class UserError(ValueError):
    """A mistake that the user can cure. The message names the cause and the cure."""


def is_out_of_memory(error: BaseException) -> bool:
    """torch says so in a RuntimeError, in words that depend on the device."""
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and bool(NO_MEMORY.search(str(error))))


def say(text: str) -> None:
    """A result, on standard output. It may hold a user's text, which must not steer the terminal."""
    print(printable(text), flush=True)


def note(message: str) -> None:
    """Progress and warnings go to standard error, and from one process only under torchrun."""
    global last_note
    last_note = time.monotonic()
    if os.environ.get("RANK", "0") == "0":
        tqdm.write(printable(message), file=sys.stderr)


def progress(items: Sequence[T], job: str, unit: str, done: int = 0, status: Callable[[], str] = str) -> Iterator[T]:
    """The items after the first `done`, with a bar on a terminal. Elsewhere a line breaks each minute of silence."""
    has_bar = sys.stderr.isatty() and os.environ.get("RANK", "0") == "0"
    with tqdm(total=len(items), initial=done, desc=job, unit=" " + unit, leave=False, delay=1,
              disable=not has_bar) as bar:
        for i in range(done, len(items)):
            yield items[i]
            bar.set_postfix_str(status(), refresh=False)
            bar.update()
            if not has_bar and i > done and time.monotonic() - last_note > SILENCE:
                note(f"{job}: {i + 1:,} of {len(items):,} {unit}  {status()}".rstrip())


def program() -> str:
    """What the user types to start us."""
    return f"python {sys.argv[0]}" if sys.argv[0].endswith(".py") else "paraphrase"


def printable(text: str) -> str:
    """Text that is safe on a terminal: a control character, but for line feed and tab, is spelled out, as \\x1b."""
    return CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache"
    return Path(os.environ.get("PARAPHRASE_CACHE") or Path(home) / "paraphrase").expanduser()


def is_taken(path: Path) -> bool:
    return path.exists() and (not path.is_dir() or any(path.iterdir()))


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


def csv_text(rows: Iterable[Iterable[object]], delimiter: str = ",") -> str:
    """Rows for a spreadsheet. Text that it would take for a formula gets an apostrophe in front, and so stays text."""
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, lineterminator="\n")
    for row in rows:
        writer.writerow(f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in row)
    return out.getvalue()


def clean(text: str, straighten: bool = True) -> str:
    """One spelling for one sentence: single spaces, composed accents, straight quotes."""
    if not text.isascii():
        text = text.encode(errors="replace").decode()  # half a surrogate pair becomes ?
        text = unicodedata.normalize("NFC", text)
        text = text.replace("\ufeff", "").replace("\u200b", "")  # byte-order marks and zero-width spaces
        if straighten:
            text = text.translate(STRAIGHT_QUOTES)
    return " ".join(text.split())


def wording(text: str) -> str:
    """What is left without case, spacing and punctuation. Sentences that agree in it count as the same."""
    return "".join(c for c in text.casefold() if unicodedata.category(c)[0] not in "PZC")


def read_lines(path: str | Path, limit: int = MAX_LINE, quiet: bool = False) -> Iterator[str]:
    """Stream a file's lines without their ends. It may be gzipped, and `-` is standard input.

    `quiet` doesn't name the encoding: it is for a first look at a file that is then read again.
    """
    try:
        # With a buffer of this size, peek() shows a file's first 64 MB, or all that has arrived on a pipe.
        with open(sys.stdin.fileno() if path == "-" else path, "rb", SAMPLE_BYTES, closefd=path != "-") as file:
            pipe = not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            stream: Any = file
            if stream.peek().startswith(b"\x1f\x8b"):
                stream = io.BufferedReader(gzip.GzipFile(fileobj=file), SAMPLE_BYTES)
                if not pipe:
                    check_packing(str(path), unpacked=len(stream.peek()), packed=file.tell())
            yield from text_lines(stream, str(path), limit, pipe, quiet)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise UserError(f"can't read {path}: {cause}") from error


@contextmanager
def open_zip(path: str) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            check_packing(path, unpacked, packed=os.path.getsize(path))
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UserError(f"{path} is damaged ({error}). Fetch it again.") from error
    except RuntimeError as error:  # a password, or a method of packing that Python lacks
        raise UserError(f"can't unpack {path} ({error}). Unpack it yourself first.") from error


def zip_members(archive: zipfile.ZipFile) -> list[str]:
    """The names of its files, without the hidden ones that macOS adds."""
    names = [member.filename for member in archive.infolist() if not member.is_dir()]
    return sorted(name for name in names if not re.search(r"(^|/)(__MACOSX/|\.[^/]*$)", name))


def is_zip(path: str) -> bool:
    return Path(path).is_file() and zipfile.is_zipfile(path)


def check_packing(name: str, unpacked: int, packed: int) -> None:
    """Refuse a small file that would fill the memory."""
    if unpacked > max(MAX_PACKING * packed, 10_000_000):
        raise UserError(f"{name} unpacks to over {MAX_PACKING} times its size, which ordinary text doesn't. "
                        "If it is what you meant, unpack it first.")


def decode_lines(stream: Any, name: str, limit: int = MAX_LINE) -> Iterator[str]:
    """Like `read_lines`, from an open binary file such as a zip's member."""
    return text_lines(io.BufferedReader(stream, SAMPLE_BYTES), name, limit, pipe=False, quiet=False)


def find_encoding(sample: bytes, name: str) -> str:
    matches = charset_normalizer.from_bytes(sample, threshold=MAX_MESS, cp_isolation=list(ENCODINGS),
                                            preemptive_behaviour=False)
    if not matches:
        raise UserError(f"{name} is binary data, or text in an unknown encoding. Save it as CSV or text, in UTF-8.")
    fitting = [encoding for match in matches for encoding in match.could_be_from_charset]
    encoding = min(fitting, key=ENCODINGS.__getitem__)
    return "utf_8" if encoding == "ascii" else encoding


def text_lines(stream: io.BufferedReader, name: str, limit: int, pipe: bool, quiet: bool) -> Iterator[str]:
    sample = stream.peek()
    end = len(sample)
    if pipe or end == SAMPLE_BYTES:
        while end >= 4 and CUT_CHARACTER.search(sample, end - 4, end):
            end -= 4  # a whole number of code units in each encoding
    encoding = find_encoding(sample[:end], name)
    shown = encoding.upper().replace("_", "-").replace("CP", "Windows-")
    if encoding != "utf_8" and not quiet:
        note(f"{name} is read as {shown}. If its letters come out wrong, save all of it as UTF-8.")
    text = io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline=line_end(sample[:4096]))
    del sample
    number = 0
    try:
        while line := text.readline(limit + 2):
            number += 1
            line = line.rstrip("\r\n").removeprefix("\ufeff")
            if len(line) > limit:
                raise UserError(f"{name}, line {number}: longer than the limit of {limit:,} characters. "
                                "Split or remove it.")
            if "\0" in line:
                raise UserError(f"{name}, line {number}: binary data, not text. Save it as CSV or text, in UTF-8.")
            if not line.isascii() and UNDECODED.search(line):
                raise UserError(f"{name}, line {number}: not {shown}, as the text before it is. Save it all as UTF-8.")
            if encoding == "cp1252" and MISREAD_UTF8.search(line):
                raise UserError(f"{name}, line {number}: this line is UTF-8, but others aren't. Save it all as UTF-8.")
            yield line
    except UnicodeError as error:
        raise UserError(f"can't read {name}: it is damaged or cut short ({error})") from error


def line_end(head: bytes) -> str:
    """A carriage return ends a line only in a file that prefers it to the line feed, as Excel for Mac did."""
    returns = head.count(b"\r")
    feeds = head.count(b"\n")
    if returns > 2 * feeds + 1 or (returns and not feeds):
        return "\r"
    return "\n"
