"""Whose a file is, from the names that a course platform gives the files of its export.

    Canvas        doejan_1001_50001_lab3.py, or doejan_LATE_1001_50001_lab3.py: the student's id, then the file's
                  anon_Ab3xZ_50001_lab3.py, or LATE_anon_Ab3xZ_50001_lab3.py, with anonymous grading
                  doejan_1001_text.html, for text that was typed in
    Moodle        Jan Doe_7001_assignsubmission_file/lab3.py, or Jan Doe_7001_assignsubmission_file_lab3.py
                  Default group_assignsubmission_file/lab3.py, for the students who are in no group
    Gradescope    submission_123456/lab3.py, beside a submission_metadata.yml that says who handed it in
    any other     kim/lab3.py, or kim_lab3.py: the path is the student's name
"""

import math
import os
import re
import unicodedata
from functools import cache
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from srsly.ruamel_yaml import YAML, YAMLError

LAB = re.compile(r"(?:(?<![A-Za-z])(?i:lab)|Lab)[-_ ]?0?([1-7])(?!\d)")  # in kim_lab3 and KimLab3, but not in colab2
# "(2)" is no version: a browser adds it to the second file of a name, whoever wrote that one.
VERSION = re.compile(r"(?<![a-z0-9])(copy of|copy|final|colab\d?|v\d\d?)(?![a-z0-9])", re.I)
CODE = ".py", ".ipynb"

CANVAS_NAME = re.compile(r"(?!.*_\d+_|.*_(LATE|late)$)[\w\x80-\U0010ffff]*")  # \w lacks combining marks
CANVAS_FILE = r"_((?P<file>\d+)_(?P<rest>.+)|(text|link)\.html)"
CANVAS_AFTER_NAME = re.compile(r"(?P<late>_LATE|_late)?_(?P<id>\d+)" + CANVAS_FILE)
CANVAS_ANONYMOUS = re.compile(r"(?P<late>LATE_)?(?P<name>anon_(?P<id>[A-Za-z0-9]{5}))" + CANVAS_FILE)
MOODLE = re.compile(r"(?P<name>.+?)(_(?P<id>\d+))?_assignsubmission_[a-z]+_?(?P<rest>.*)")
GRADESCOPE = re.compile(r"submission_\d+")
METADATA = "submission_metadata.yml"


class Student(NamedTuple):
    key: str  # the same in every lab. It names the student's row, and their file of feedback
    name: str
    id: str = ""
    email: str = ""
    platform: str = ""


class Upload(NamedTuple):
    path: Path
    name: str                # the file's name on the student's own computer
    students: list[Student]  # several, if a group handed it in
    late: bool = False       # only Canvas says so


class CanvasName(NamedTuple):
    """One way to read a name in Canvas's export."""
    student: Student
    late: bool
    file_id: int  # 0 for text that was typed in
    rest: str


def composed(text: str) -> str:
    """Some systems store the ü of a file's name as two characters."""
    return unicodedata.normalize("NFC", text)


def lab_named(text: str | Path) -> int | None:
    numbers = LAB.findall(str(text))
    return int(numbers[-1]) if numbers else None


def is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name in ("__MACOSX", "__pycache__")


def identify(path: Path, top: Path) -> Upload:
    """`top` is the folder that holds all the files being graded."""
    absolute = Path(os.path.abspath(path))
    for place in [*reversed(absolute.parents), absolute]:  # the platform names the outer folder, and a student the rest
        if is_hidden(place):
            continue
        if GRADESCOPE.fullmatch(place.name) and (place.parent / METADATA).exists():
            return Upload(path, path.name, gradescope_students(place))
        if found := MOODLE.fullmatch(place.name):
            return Upload(path, found["rest"] if place == absolute else path.name, [moodle_student(found)])
        if not top.is_relative_to(place) and (canvas := canvas_export(place.parent).get(place.name)):
            name = re.sub(r"-\d+(?=\.\w+$)", "", canvas.rest)  # Canvas calls a second lab3.py lab3-1.py
            return Upload(path, name if place == absolute else path.name, [canvas.student], canvas.late)

    name = name_in_path(absolute.relative_to(top))
    if not name:  # nothing says that lab1.py and lab1_final.py are one student's
        name = "/".join(filter(None, [absolute.parent.name, without_lab(absolute.stem)]))
    return Upload(path, path.name, [Student(name, name)])


def without_lab(text: str) -> str:
    return composed(LAB.sub("", text).strip("_-. "))


def name_in_path(path: Path) -> str:
    """The path without the lab or the version: `a/kim/lab1.py` gives a/kim, and `kim_lab1_final.py` gives kim."""
    names = map(without_lab, [*path.parent.parts, VERSION.sub("", path.stem)])
    return "/".join(name for name in names if name)


def possible_students(path: str) -> list[Student]:
    """Whom Canvas or Moodle may have meant by a path. It needn't exist, and may be from another system."""
    students = []
    for part in re.split(r"[/\\]", path):
        if found := MOODLE.fullmatch(part):
            return [moodle_student(found)]
        students += [reading.student for reading in canvas_readings(part)]
    return students


def moodle_student(found: re.Match[str]) -> Student:
    """Moodle gives a student a new id in each assignment, so only the name can join their labs."""
    name = composed(found["name"])
    return Student(name, name, found["id"] or "", platform="Moodle")


def canvas_readings(text: str) -> list[CanvasName]:
    """There may be two: a_7_8_9_lab1.py is the lab1.py of the group a_7, or else the 9_lab1.py of the student a."""
    def reading(student: Student, found: re.Match[str]) -> CanvasName:
        return CanvasName(student, bool(found["late"]), int(found["file"] or 0), found["rest"] or "onlinetext.html")

    if found := CANVAS_ANONYMOUS.fullmatch(text):
        return [reading(Student(found["name"], found["name"], found["id"], platform="anonymous Canvas"), found)]
    readings = []
    for underscore in re.finditer("_", text):
        name = composed(text[:underscore.start()])
        found = CANVAS_AFTER_NAME.fullmatch(text, underscore.start())
        if found and CANVAS_NAME.fullmatch(name):
            readings.append(reading(Student(f"{name}_{found['id']}", name, found["id"], platform="Canvas"), found))
    return readings


@cache
def canvas_export(folder: Path) -> dict[str, CanvasName]:
    """The entries of a folder that Canvas named.

    Canvas numbers files as they arrive, so a class's files have similar numbers. That decides between two readings.
    """
    entries = {entry: readings for entry in os.listdir(folder) if (readings := canvas_readings(entry))}
    # A first guess: a number of one or two digits is more often a group's than a student's.
    guesses = [readings[-1] if len(readings[0].student.id) <= 2 else readings[0] for readings in entries.values()]
    usual = median_low([guess.file_id for guess in guesses if guess.file_id] or [1])

    def strangeness(reading: CanvasName) -> float:
        return abs(math.log(reading.file_id / usual)) if reading.file_id else 0

    export = {entry: min(readings, key=strangeness) for entry, readings in entries.items()}
    return {} if only_looks_like_canvas(folder, export) else export


def only_looks_like_canvas(folder: Path, export: dict[str, CanvasName]) -> bool:
    """As upload_2026_10_kim_lab1.py does, beside upload_2026_10_lee_lab1.py: all start alike, and the rest differ."""
    if len({reading.student.name for reading in export.values()}) != 1:
        return False
    paths = []
    for entry, reading in export.items():
        paths.append(Path(reading.rest))
        paths += [reading.rest / path.relative_to(folder / entry) for path in (folder / entry).rglob("*")]
    names = {name_in_path(path) for path in paths if path.suffix in CODE and lab_named(path.name)}
    return len({name for name in names if len(name) > 1}) > 1  # lab1.py and lab1-2.py name nobody


def gradescope_students(folder: Path) -> list[Student]:
    metadata = folder.parent / METADATA
    students = submitters(metadata).get(folder.name)
    if not students:
        raise ValueError(f"{metadata} doesn't say who handed in {folder.name}. Unpack each export into a folder of "
                         "its own, so that one's metadata doesn't replace another's.")
    return students


@cache
def submitters(metadata: Path) -> dict[str, list[Student]]:
    """The students of each folder in a Gradescope export."""
    found: dict[str, list[Student]] = {}
    reader = YAML(typ="base", pure=True)  # every value stays text, so the id 00123 keeps its zeros
    try:
        for document in reader.load_all(metadata.read_text("utf-8-sig")):
            for folder, submission in document.items():
                found[folder] = []
                for person in submission[":submitters"]:
                    name, sid, email = person[":name"], person.get(":sid", ""), person.get(":email", "")
                    found[folder].append(Student(email or sid or f"{name}_{folder}", name, sid, email, "Gradescope"))
    except (YAMLError, UnicodeError, AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"{metadata} isn't a list of submissions as Gradescope writes it. Export it again.") from error
    return found
