"""The sheets of marks that Canvas and Moodle export and import, and whose each of their rows is.

    Canvas    the gradebook: Student, ID, ..., Section, and a column such as "Lab 1 (4321)" for each assignment.
              A row of "Points Possible" comes before the students
    Moodle    the grading worksheet of one assignment: Identifier ("Participant 7001"), Grade, Maximum grade and
              Last modified (grade). For work in groups it has Group too
"""

import csv
import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from labs.grader.exports import Student, composed, lab_named
from paraphrase_kit.reading import encoding_of

Row = list[str]


class CsvFile(NamedTuple):
    path: Path
    header: Row
    rows: list[Row]

    def headings(self) -> list[str]:
        return [heading(cell) for cell in self.header]

    def cell(self, row: Row, name: str) -> str:
        """Empty if there is no such column."""
        return row[self.headings().index(name)].strip() if name in self.headings() else ""


class Assignment(NamedTuple):
    lab: int | None  # None if nothing in the sheet says
    column: int
    maximum: str


class Seat(NamedTuple):
    """A student's row in a platform's sheet."""
    row: Row
    name: str
    id: str
    group: str = ""


class PlatformSheet(NamedTuple):
    platform: str
    file: CsvFile
    assignments: list[Assignment]
    seats: list[Seat]


def heading(cell: str) -> str:
    return " ".join(cell.lower().split())


def read_csv(path: Path, is_header: Callable[[set[str]], bool]) -> CsvFile | None:
    """The rows from the header on, whichever delimiter a spreadsheet has saved them with. None if it has no header."""
    data = path.read_bytes()
    text = data.decode(encoding_of(data, str(path))).removeprefix("\ufeff")
    csv.field_size_limit(max(len(text), csv.field_size_limit()))  # Moodle's sheet holds whole essays
    for delimiter in ",;\t":
        rows = [row for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) if "".join(row).strip()]
        for number, header in enumerate(rows):
            if is_header({heading(cell) for cell in header}):
                return CsvFile(path, header, [as_wide_as(header, row, path) for row in rows[number + 1:]])
    return None


def as_wide_as(header: Row, row: Row, path: Path) -> Row:
    if len(row) != len(header):
        raise ValueError(f"{path}: the row that starts with '{row[0][:40]}' has {len(row)} cells, but the header has "
                         f"{len(header)}. Mend that row, or make the file again.")
    return row


def is_canvas(headings: set[str]) -> bool:
    return {"id", "section"} <= headings and bool({"student", "lastname"} & headings)


def is_moodle(headings: set[str]) -> bool:
    return {"identifier", "grade", "last modified (grade)"} <= headings


def read_sheet(path: Path) -> PlatformSheet:
    file = read_csv(path, lambda headings: is_canvas(headings) or is_moodle(headings))
    if file is None:
        raise ValueError(f"{path} is neither Canvas's gradebook, with the columns Student, ID and Section, nor "
                         "Moodle's grading worksheet, with Identifier, Grade and Last modified (grade). Give the CSV "
                         "file that the platform exports. In Moodle, set your language to English first.")
    return canvas_sheet(file) if is_canvas(set(file.headings())) else moodle_sheet(file)


def canvas_sheet(file: CsvFile) -> PlatformSheet:
    possible = next((row for row in file.rows if "points possible" in map(heading, row)), None)
    if possible is None:
        raise ValueError(f"{file.path} has no row of Points Possible. Export it again.")
    assignments = []
    for column, title in enumerate(file.header):
        lab = lab_named(title)
        if lab and re.search(r"\(\d+\)\s*$", title) and not possible[column].strip().startswith("("):  # (read only)
            assignments.append(Assignment(lab, column, possible[column]))

    seats = []
    for row in file.rows:
        name = file.cell(row, "student") or f"{file.cell(row, 'lastname')}, {file.cell(row, 'firstname')}"
        if file.cell(row, "id"):
            seats.append(Seat(row, name, file.cell(row, "id").removesuffix(".0")))  # as pandas saves an id
    return PlatformSheet("Canvas", file, assignments, seats)


def moodle_sheet(file: CsvFile) -> PlatformSheet:
    seats = []
    for row in file.rows:
        if found := re.search(r"\d+$", file.cell(row, "identifier")):
            name = file.cell(row, "full name") or "Participant"  # there are no names under anonymous marking
            seats.append(Seat(row, name, found[0], file.cell(row, "group")))
    maximum = file.cell(seats[0].row, "maximum grade") if seats else ""
    assignment = Assignment(lab_named(file.path.name), file.headings().index("grade"), maximum)
    return PlatformSheet("Moodle", file, [assignment], seats)


def letters(name: str) -> str:
    return "".join(character for character in composed(name).lower() if character.isalnum())


def in_a_file_name(name: str) -> str:
    """A name as Moodle writes it in its export."""
    return " ".join(re.sub(r"""[&<>"`|':\\/]""", "", composed(name)).replace("_", " ").split())


def seats_of(sheet: PlatformSheet, students: list[Student]) -> list[Seat]:
    """The rows for a hand-in whose path can mean any of these students. Empty if it isn't clear which."""
    students = [student for student in students if student.platform == sheet.platform]
    if any(seat.group for seat in sheet.seats):
        # The number in a path is now the group's, and may equal any student's. Older Moodles add each member's name.
        names = {in_a_file_name(student.name) for student in students}
        return [seat for seat in sheet.seats
                if names & {in_a_file_name(seat.group), in_a_file_name(f"{seat.group}-{seat.name}")}]

    matches = [(seat, student) for seat in sheet.seats for student in students if seat.id == student.id]
    named = [seat for seat, student in matches if letters(seat.name) == letters(student.name)]
    return named or [seat for seat, _ in matches if len(matches) == 1]
