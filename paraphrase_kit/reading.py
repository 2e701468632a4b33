"""Files to lines of text, in the encodings and archives that people have."""

import codecs
import gzip
import io
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import chardet

from paraphrase_kit.messages import UserError, note

MAX_LINE = 1_000_000  # characters
MAX_PACKING = 100  # times that a packed file may grow. Text grows 3 to 20 times
SAMPLE_BYTES = 64 * 2**20  # from which the encoding is told
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be",
             "cp874", "cp932", "cp949", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257",
             "gb18030", "big5", "euc-jp", "iso8859-2", "koi8-r", "mac-roman"]  # rarer ones make chardet err
UNDECODED = "\udcff"  # stands for bytes that don't decode. No encoding gives it for bytes that do
OTHER_FILES = {  # by how they start, what they are
    rb"version https://git-lfs\S+\s+oid ": "a Git LFS pointer, not the file itself. Fetch that with: git lfs pull",
    rb"(?s)PK\x03\x04.*(\0xl/|opendocument\.spreadsheet)": "a workbook (.xlsx or .ods). Save it as CSV, in UTF-8.",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook (.xls), or another old Office file. Save it as CSV, in UTF-8.",
    rb"(?i)\s*<(!doctype html|html)": "a web page. Download the file itself."}

codecs.register_error("paraphrase.mark", lambda error: (UNDECODED, error.end))


def read_lines(path: str | Path, limit: int = MAX_LINE, quiet: bool = False, member: str = "") -> Iterator[str]:
    """Stream a file's lines, in the encoding that chardet names. It may be gzipped, and `-` is standard input.

    `quiet` doesn't name the encoding: it is for a first look at a file that is then read again.
    """
    with open_bytes(path, member) as stream:
        encoding = encoding_of(stream.peek(), str(path))
        shown = re.sub("CP(?=125)", "Windows-", encoding.upper()).removesuffix("-SIG")
        if shown != "UTF-8" and not quiet:
            note(f"{path} is read as {shown}. If its letters come out wrong, save it as UTF-8.")
        head = stream.peek()[:4096].decode(encoding, errors="ignore")
        text = io.TextIOWrapper(stream, encoding, errors="paraphrase.mark", newline=line_end(head))
        for number, line in enumerate(iter(lambda: text.readline(limit + 2), ""), 1):
            line = line.rstrip("\r\n").removeprefix("\ufeff")
            if UNDECODED in line or "\0" in line:
                raise UserError(f"{path}, line {number}: binary data, or text that isn't {shown}. "
                                "Mend the file, and save it as UTF-8.")
            if len(line) > limit:
                raise UserError(f"{path}, line {number}: longer than the limit of {limit:,} characters. "
                                "Split or remove it.")
            yield line


@contextmanager
def open_bytes(path: str | Path, member: str = "") -> Iterator[io.BufferedReader]:
    """The unpacked bytes of a file, or of a zip's `member`. `peek` shows 64 MB, or all that has arrived on a pipe."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", SAMPLE_BYTES, closefd=path != "-") as file:
            stream: Any = file
            if stream.peek().startswith(b"\x1f\x8b"):
                stream = io.BufferedReader(gzip.GzipFile(fileobj=file), SAMPLE_BYTES)
                if file.seekable():
                    check_packing(str(path), unpacked=len(stream.peek()), packed=file.tell())
            if member:
                archive: Any = zipfile.ZipFile(stream)
                stream = io.BufferedReader(archive.open(member), SAMPLE_BYTES)
            head = stream.peek()[:10_000]
            for start, kind in OTHER_FILES.items():
                if re.match(start, head):
                    raise UserError(f"{path} is {kind}")
            yield stream
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error}). Fetch it again."
        if Path(path).is_dir():  # Windows calls that a lack of permission
            cause = "it is a folder. Name a file in it."
        raise UserError(f"can't read {path}: {cause}") from error
    except RuntimeError as error:  # a password, or a method of packing that Python lacks
        raise UserError(f"can't unpack {path} ({error}). Unpack it yourself first.") from error


def zip_members(path: str) -> list[str]:
    """The names of a zip's files, without the hidden ones that macOS adds. Any other file has none."""
    if path == "-" or Path(path).is_fifo() or Path(path).is_char_device():  # this look would use some of it up
        raise UserError(f"{path} is a pipe or a device, and it must be read more than once. Save it to a file first.")
    with open_bytes(path) as stream:
        members = zipfile.ZipFile(stream).infolist() if stream.peek().startswith(b"PK\x03\x04") else []
    check_packing(path, unpacked=sum(member.file_size for member in members), packed=os.path.getsize(path))
    names = [member.filename for member in members if not member.is_dir()]
    return sorted(name for name in names if not re.search(r"(^|/)(__MACOSX/|\.[^/]*$)", name))


def check_packing(name: str, unpacked: int, packed: int) -> None:
    """Refuse a small file that would fill the memory."""
    if unpacked > max(MAX_PACKING * packed, 10_000_000):
        raise UserError(f"{name} unpacks to over {MAX_PACKING} times its size, which ordinary text doesn't. "
                        "If it is what you meant, unpack it first.")


def encoding_of(sample: bytes, name: str) -> str:
    """ASCII counts as UTF-8, and so do bytes for which chardet names no encoding."""
    if [int(part) for part in chardet.__version__.split(".")[:2]] < [7, 2]:  # as on Colab, before installing
        raise UserError(f"this needs chardet 7.2 or later, and Python has loaded {chardet.__version__}. "
                        "Run `pip install .` in the project's folder, and restart Python.")
    encoding = chardet.detect(sample, max_bytes=SAMPLE_BYTES, include_encodings=ENCODINGS,
                              compat_names=False)["encoding"] or "utf-8"
    if encoding.startswith("utf") or sample.isascii():
        return encoding if encoding.startswith("utf") else "utf-8"
    # One stray byte makes UTF-8 fit only a legacy encoding, in which all its other letters would come out wrong.
    first: dict[bool, int] = {}  # the first line that is UTF-8, and the first that isn't
    for number, line in enumerate(sample.splitlines(), 1):
        if not line.isascii():
            is_utf8 = UNDECODED not in line.decode(errors="paraphrase.mark")
            first.setdefault(is_utf8, number)
    if len(first) == 2:
        raise UserError(f"{name}, line {first[False]}: this line isn't UTF-8, but line {first[True]} is. "
                        "Mend the file, and save it as UTF-8.")
    return encoding


def line_end(head: str) -> str:
    """A carriage return ends a line only in a file that prefers it to the line feed, as Excel for Mac did."""
    returns, feeds = head.count("\r"), head.count("\n")
    return "\r" if returns > 2 * feeds + 1 or (returns and not feeds) else "\n"
