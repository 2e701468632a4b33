"""What the user is told: results, notes, progress and errors."""

import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from operator import length_hint
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # the last two reorder a line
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
    tqdm.write(printable(text), file=sys.stdout)  # above any bar
    sys.stdout.flush()


def note(message: str) -> None:
    """Progress and warnings go to standard error, and from one process only under torchrun."""
    global last_note
    last_note = time.monotonic()
    if os.environ.get("RANK", "0") == "0":
        tqdm.write(printable(message), file=sys.stderr)


def progress(items: Iterable[T], job: str, unit: str, done: int = 0, status: Callable[[], str] = str,
             total: int = 0) -> Iterator[T]:
    """The items, with a bar on a terminal. Elsewhere a line breaks each minute of silence.

    `total` is for items that have no length of their own, and `done` counts those that came before them.
    """
    total = total or length_hint(items)
    of_total = f" of {total:,}" if total else ""
    has_bar = sys.stderr.isatty() and os.environ.get("RANK", "0") == "0"
    started = time.monotonic()
    with tqdm(total=total, initial=done, desc=job, unit=" " + unit, leave=False, delay=1, disable=not has_bar) as bar:
        for count, item in enumerate(items, done + 1):
            yield item
            now = time.monotonic()
            if has_bar:
                bar.set_postfix_str(status(), refresh=False)
                bar.update()
            elif now - last_note > SILENCE and now - started > SILENCE / 60:  # a job of a second needs no line
                note(f"{job}: {count:,}{of_total} {unit}  {status()}".rstrip())


def program() -> str:
    """What the user types to start us."""
    return f"python {quoted(sys.argv[0])}" if sys.argv[0].endswith(".py") else "paraphrase"


def quoted(path: str | os.PathLike[str]) -> str:
    """A path as one word of a command that we suggest. cmd and PowerShell have only double quotes in common."""
    text = str(path)
    if re.fullmatch(r"[\w.:/-]+", text.replace(os.sep, "/")):
        return text
    return f'"{text}"' if sys.platform == "win32" else shlex.quote(text)


def printable(text: str) -> str:
    """Text that is safe on a terminal: a control character, but for line feed and tab, is spelled out, as \\x1b."""
    return CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
