"""Careful reading and writing: text in the encodings that people have, atomic writes, the cache folder."""

import codecs
import csv
import gzip
import io
import os
import re
import sys
import time
import unicodedata
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from operator import length_hint
from pathlib import Path
from typing import IO, Any, TypeVar

import chardet
from tqdm import tqdm

T = TypeVar("T")
MAX_LINE = 1_000_000  # characters
MAX_SENTENCE = 5_000  # characters
MAX_PACKING = 100  # times that a packed file may grow. Text grows 3 to 20 times
SAMPLE_BYTES = 64 * 2**20  # from which the encoding is told
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be",
             "cp874", "cp932", "cp949", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257",
             "gb18030", "big5", "euc-jp", "iso8859-2", "koi8-r", "mac-roman"]  # rarer ones make chardet err
STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # the last two reorder a line
ASCII_MARKS = {code: None for code in range(128) if unicodedata.category(chr(code))[0] in "PZC"}
UNDECODED = "\udcff"  # stands for bytes that don't decode. No encoding gives it for bytes that do
FORMULA = re.compile(r"(?![+-][0-9.]+$)\s*[=+@-]")  # a signed number is none
NO_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory|ALLOC_FAILED|bad_alloc|size .*overflow")
SILENCE = 60  # seconds after which long work says how far it is

last_note = time.monotonic()
codecs.register_error("paraphrase.mark", lambda error: (UNDECODED, error.end))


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


def progress(items: Iterable[T], job: str, unit: str, done: int = 0, status: Callable[[], str] = str,
             total: int = 0) -> Iterator[T]:
    """The items after the first `done`, with a bar on a terminal. Elsewhere a line breaks each minute of silence.

    `total` is for items that have no length of their own.
    """
    total = total or length_hint(items)
    of_total = f" of {total:,}" if total else ""
    has_bar = sys.stderr.isatty() and os.environ.get("RANK", "0") == "0"
    started = time.monotonic()
    with tqdm(total=total, initial=done, desc=job, unit=" " + unit, leave=False, delay=1, disable=not has_bar) as bar:
        for count, item in enumerate(islice(items, done, None), done + 1):
            yield item
            now = time.monotonic()
            if has_bar:
                bar.set_postfix_str(status(), refresh=False)
                bar.update()
            elif now - last_note > SILENCE and now - started > SILENCE / 60:  # a job of a second needs no line
                note(f"{job}: {count:,}{of_total} {unit}  {status()}".rstrip())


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
    if text.isascii():  # the same, and far quicker
        return text.lower().translate(ASCII_MARKS)
    return "".join(c for c in text.casefold() if unicodedata.category(c)[0] not in "PZC")


def read_lines(path: str | Path, limit: int = MAX_LINE, quiet: bool = False) -> Iterator[str]:
    """Stream a file's lines without their ends. It may be gzipped, and `-` is standard input.

    `quiet` doesn't name the encoding: it is for a first look at a file that is then read again.
    """
    with open_bytes(path) as stream:
        yield from decode_lines(stream, str(path), limit, quiet)


@contextmanager
def open_bytes(path: str | Path) -> Iterator[io.BufferedReader]:
    """A file's bytes, unpacked if it is gzipped. `peek` shows the first 64 MB, or all that has arrived on a pipe."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", SAMPLE_BYTES, closefd=path != "-") as file:
            stream: Any = file
            if stream.peek().startswith(b"\x1f\x8b"):
                stream = io.BufferedReader(gzip.GzipFile(fileobj=file), SAMPLE_BYTES)
                if file.seekable():
                    check_packing(str(path), unpacked=len(stream.peek()), packed=file.tell())
            yield stream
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
        raise UserError(f"{path} is damaged ({error}). Delete it, and fetch it again.") from error
    except RuntimeError as error:  # a password, or a method of packing that Python lacks
        raise UserError(f"can't unpack {path} ({error}). Unpack it yourself first.") from error


def zip_members(archive: zipfile.ZipFile) -> list[str]:
    """The names of its files, without the hidden ones that macOS adds."""
    names = [member.filename for member in archive.infolist() if not member.is_dir()]
    return sorted(name for name in names if not re.search(r"(^|/)(__MACOSX/|\.[^/]*$)", name))


def open_member(archive: zipfile.ZipFile, name: str) -> io.BufferedReader:
    """Like `open_bytes`, for a file in a zip."""
    member: Any = archive.open(name)
    return io.BufferedReader(member, SAMPLE_BYTES)


def is_zip(path: str) -> bool:
    if not Path(path).is_file():
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"PK\x03\x04"


def check_packing(name: str, unpacked: int, packed: int) -> None:
    """Refuse a small file that would fill the memory."""
    if unpacked > max(MAX_PACKING * packed, 10_000_000):
        raise UserError(f"{name} unpacks to over {MAX_PACKING} times its size, which ordinary text doesn't. "
                        "If it is what you meant, unpack it first.")


def decode_lines(stream: io.BufferedReader, name: str, limit: int = MAX_LINE, quiet: bool = False) -> Iterator[str]:
    """The lines in the encoding that chardet names. ASCII counts as UTF-8, and so do bytes for which it names none."""
    sample = stream.peek()
    encoding = chardet.detect(sample, max_bytes=SAMPLE_BYTES, include_encodings=ENCODINGS,
                              compat_names=False)["encoding"] or "utf-8"
    if sample.isascii() and not encoding.startswith("utf"):
        encoding = "utf-8"
    if not encoding.startswith("utf"):
        refuse_mixture(sample, name)
    del sample
    shown = re.sub("CP(?=125)", "Windows-", encoding.upper()).removesuffix("-SIG")
    if shown != "UTF-8" and not quiet:
        note(f"{name} is read as {shown}. If its letters come out wrong, save it as UTF-8.")
    for number, line in enumerate(split_lines(stream, name, encoding, limit), 1):
        if UNDECODED in line:
            raise UserError(f"{name}, line {number}: binary data, or text that isn't {shown}. "
                            "Mend the file, and save it as UTF-8.")
        yield line


def refuse_mixture(sample: bytes, name: str) -> None:
    """One stray byte makes UTF-8 fit only a legacy encoding, in which all its other letters would come out wrong."""
    first: dict[bool, int] = {}  # the first line that is UTF-8, and the first that isn't
    for number, line in enumerate(sample.splitlines(), 1):
        if not line.isascii():
            is_utf8 = UNDECODED not in line.decode(errors="paraphrase.mark")
            first.setdefault(is_utf8, number)
    if len(first) == 2:
        raise UserError(f"{name}, line {first[False]}: this line isn't UTF-8, but line {first[True]} is. "
                        "Mend the file, and save it as UTF-8.")


def split_lines(stream: io.BufferedReader, name: str, encoding: str, limit: int = MAX_LINE) -> Iterator[str]:
    """The lines in a given encoding, with UNDECODED for bytes that don't fit it."""
    head = stream.peek()[:4096].decode(encoding, errors="ignore")
    text = io.TextIOWrapper(stream, encoding, errors="paraphrase.mark", newline=line_end(head))
    for number, line in enumerate(iter(lambda: text.readline(limit + 2), ""), 1):
        line = line.rstrip("\r\n").removeprefix("\ufeff")
        if "\0" in line:
            raise UserError(f"{name}, line {number}: binary data, not text. Save it as CSV or text, in UTF-8.")
        if len(line) > limit:
            raise UserError(f"{name}, line {number}: longer than the limit of {limit:,} characters. "
                            "Split or remove it.")
        yield line


def line_end(head: str) -> str:
    """A carriage return ends a line only in a file that prefers it to the line feed, as Excel for Mac did."""
    returns = head.count("\r")
    feeds = head.count("\n")
    if returns > 2 * feeds + 1 or (returns and not feeds):
        return "\r"
    return "\n"
