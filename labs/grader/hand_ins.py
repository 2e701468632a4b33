"""Find the hand-ins among the files that a course platform exports: whose each is, and which lab it answers."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from labs.grader import course
from labs.grader.loading import cells

LAB = re.compile(r"lab[-_ ]?0?([1-6])(?!\d)", re.I)


class HandIn(NamedTuple):
    path: Path
    lab: int
    student: str


def expand(argument: str) -> list[Path]:
    """A file or a folder stands for itself. Anything else is a pattern, which a shell may have left as it is."""
    if Path(argument).exists():
        return [Path(argument)]
    matches = sorted(glob.glob(argument, recursive=True))
    if not matches:
        raise ValueError(f"there is no file {argument}.")
    return [Path(match) for match in matches]


def is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name in ("__MACOSX", "__pycache__")


def walk(path: Path) -> Iterator[Path]:
    """Every file under a folder. A hidden or linked folder in it is listed, but not opened."""
    if not path.is_dir():
        yield path
        return
    for entry in sorted(path.iterdir()):
        if is_hidden(entry) or entry.is_symlink():
            yield entry
        else:
            yield from walk(entry)


def lab_of(path: Path) -> int | None:
    numbers = LAB.findall(str(path))
    return int(numbers[-1]) if numbers else None


def code_of(path: Path) -> str:
    """Nothing if the file can't be read: grading it will say why."""
    try:
        return "\n".join(cells(path).values())
    except (OSError, ValueError, SyntaxError, KeyError, TypeError):
        return ""


def reason_to_skip(path: Path, neighbours: list[Path]) -> str:
    if is_hidden(path):
        return "it is hidden, or a program's own copy"
    if not path.is_file():
        return "it is a link that leads to no file"
    if path.suffix.lower() == ".zip":
        return "it is an archive, so unpack it first"
    if path.suffix.lower() not in (".py", ".ipynb"):
        return "it is no .py file and no notebook"
    lab = lab_of(path)
    if lab is None:
        return f"neither its name nor a folder's has one of lab1 to lab{len(course.LABS)}"

    code = code_of(path)
    defined = [name for name in course.tasks(lab) if re.search(rf"^(def|class) {name}\b", code, re.M)]
    if len(defined) == len(course.tasks(lab)):
        return ""
    for neighbour in neighbours:
        if neighbour != path and re.search(rf"^\s*(from|import) {re.escape(path.stem)}\b", code_of(neighbour), re.M):
            return f"it is a helper module, which {neighbour.name} imports"
    if code and not defined and not LAB.search(path.name):
        return f"it defines none of lab {lab}'s tasks"
    return ""


def student_of(path: Path, top: Path) -> str:
    """The path from the top folder, without the lab's name: `a/kim/lab1.py` is a/kim, and `kim_lab1.py` is kim."""
    parts = [LAB.sub("", part).strip("_-. ") for part in path.relative_to(top).with_suffix("").parts]
    return "/".join(part for part in parts if part) or path.parent.name


def find(arguments: list[str]) -> tuple[list[HandIn], dict[Path, str]]:
    """The hand-ins, and why each other file is skipped."""
    given = [path for argument in arguments for path in expand(argument)]
    top = Path(os.path.commonpath([os.path.abspath(path if path.is_dir() else path.parent) for path in given]))
    files = {Path(os.path.abspath(file)): file for path in given for file in walk(path)}

    hand_ins = []
    skipped = {}
    taken = set()
    for absolute, path in files.items():
        neighbours = [other for other in files.values() if other.parent == path.parent]
        lab = lab_of(path)
        reason = reason_to_skip(path, neighbours)
        if reason or lab is None:
            skipped[path] = reason
            continue
        student = student_of(absolute, top)
        if (student, lab) in taken:  # a second file for one lab gets a row of its own, and the teacher decides
            student = absolute.relative_to(top).as_posix()
        taken.add((student, lab))
        hand_ins.append(HandIn(path, lab, student))
    return hand_ins, skipped
