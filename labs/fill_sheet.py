"""Put the marks into the sheet that Canvas or Moodle exported, so that it can be uploaded.

    python labs/fill_sheet.py marks.csv gradebook.csv upload.csv

A student's mark for a lab is its total plus the points that you gave for its question. Canvas's file has no other
assignment's column, since Canvas would offer to undo any mark entered there since the export.
"""

import argparse
import csv
import re
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from labs.grader import course, exports, sheets
from labs.grader.feedback import print_in_utf8, printable
from labs.grader.sheets import Assignment, CsvFile, PlatformSheet, Seat

QUESTION = 3  # points for a lab's open question
# The columns in which Canvas or Moodle has what Gradescope knows a student by: the school's id, or an address.
SCHOOL_IDS = ["sis user id", "sis login id", "integration id", "id number", "email address", "username"]
CANVAS_STUDENT = ["student", "lastname", "firstname", "id", "sis user id", "sis login id", "integration id",
                  "root account", "section"]


class Mark(NamedTuple):
    student: str
    points: Decimal
    seats: list[Seat]
    awaits_question: bool


def number(cell: str) -> Decimal | None:
    """With a decimal point or a decimal comma."""
    return Decimal(cell.replace(",", ".")) if re.fullmatch(r"\s*(\d+|\d*[.,]\d+)\s*", cell) else None


def read_table(path: Path) -> CsvFile:
    table = sheets.read_csv(path, lambda headings: {"student", "id", "seed"} <= headings)
    if table is None:
        raise ValueError(f"{path} isn't a table of marks, with the columns student, id and seed. Give the file that "
                         "labs/grade.py wrote with --csv first, saved as CSV, and then the platform's sheet.")
    for lab in labs_in(table):
        for column in f"lab{lab} total", f"lab{lab} question", f"lab{lab} file":
            if table.headings().count(column) != 1:
                raise ValueError(f"{path} should have one column '{column}', as labs/grade.py wrote it.")
    return table


def labs_in(table: CsvFile) -> list[int]:
    return [lab for lab in course.LABS if any(name.startswith(f"lab{lab} ") for name in table.headings())]


def points_in(table: CsvFile, row: list[str], column: str, most: int) -> Decimal:
    cell = table.cell(row, column)
    points = number(cell or "0")
    if points is None or points > most:
        raise ValueError(f"{table.path}: {table.cell(row, 'student')} has '{cell}' under '{column}'. "
                         f"Write a number from 0 to {most} there, or nothing.")
    return points


def same_name(first: str, second: str) -> bool:
    """As "Doe, Jan" is to "Jan Doe" and to "doejan"."""
    return sorted(sheets.letters(first)) == sorted(sheets.letters(second))


def as_keys(cells: list[str]) -> set[str]:
    """Ids and addresses in one spelling. A spreadsheet may have saved 00123 as 123, or as 123.0."""
    return {cell.strip().lower().removesuffix(".0").lstrip("0") for cell in cells} - {""}


def find_seats(table: CsvFile, row: list[str], path: str, sheet: PlatformSheet) -> list[Seat]:
    """A path from Canvas or Moodle has the student's id in this very assignment. Without one, the student's row is the
    one that agrees with the table in most ways."""
    ids = table.cell(row, "id").split()
    email = table.cell(row, "email")
    students = exports.possible_students(path)
    if students and not email:
        only_looks_like_canvas = not ids and sheet.platform == "Canvas"
        return [] if only_looks_like_canvas else sheets.seats_of(sheet, students)

    is_from_gradescope = path or email  # or else you typed the total in, as for a zip that you marked yourself
    keys = as_keys([*ids, email] if is_from_gradescope else [])
    columns = [column for column, name in enumerate(sheet.file.headings()) if name in SCHOOL_IDS]
    agreements = []
    for seat in sheet.seats:
        shared = keys & as_keys([seat.row[column] for column in columns])
        has_id_and_name = seat.id in ids and same_name(seat.name, table.cell(row, "student"))
        agreements.append(len(shared) + has_id_and_name)
    most = max(agreements, default=0)
    return [sheet.seats[agreements.index(most)]] if most and agreements.count(most) == 1 else []


def marks_for(lab: int, table: CsvFile, sheet: PlatformSheet) -> list[Mark]:
    marks = []
    for row in table.rows:
        total, question, file, written = (table.cell(row, f"lab{lab} {name}")
                                          for name in ("total", "question", "file", "written"))
        if not total and (file or not question):  # nothing came, or the answers have yet to be marked
            continue
        points = points_in(table, row, f"lab{lab} total", len(course.tasks(lab)))
        points += points_in(table, row, f"lab{lab} question", QUESTION)
        seats = find_seats(table, row, file or written.partition(" | ")[0], sheet)
        marks.append(Mark(table.cell(row, "student"), points, seats, not question and written not in ("", "missing")))
    return marks


def assignments_by_lab(table: CsvFile, sheet: PlatformSheet) -> dict[int, Assignment]:
    """Those of the sheet's assignments that the table has marks for."""
    found: dict[int, Assignment] = {}
    for assignment in sheet.assignments:
        labs = [lab for lab in labs_in(table) if assignment.lab in (lab, None)]
        if assignment.lab is None:
            labs = [lab for lab in labs if any(mark.seats for mark in marks_for(lab, table, sheet))]
        if len(labs) > 1:
            raise ValueError(f"{sheet.file.path} fits the hand-ins of several labs. Put its lab, such as "
                             f"lab{labs[0]}, into the file's name.")
        for lab in labs:
            if lab in found:
                first, second = (sheet.file.header[each.column] for each in (found[lab], assignment))
                raise ValueError(f"in {sheet.file.path}, both '{first}' and '{second}' name lab {lab}. Delete the "
                                 "column that isn't for these marks. Canvas then leaves that assignment as it is.")
            found[lab] = assignment
    return found


def check_maximum(lab: int, assignment: Assignment, marks: list[Mark], sheet: PlatformSheet) -> None:
    """7 points of 10 mustn't become 7 of 100. A lab may count without its question, if nobody has points for that."""
    tasks = len(course.tasks(lab))
    maximum = number(assignment.maximum)
    if maximum not in (tasks, tasks + QUESTION) or any(mark.points > maximum for mark in marks):
        raise ValueError(f"lab {lab} has {tasks + QUESTION} points, but in {sheet.file.path} its maximum is "
                         f"'{assignment.maximum.strip()}'. Give the assignment {tasks + QUESTION} points in "
                         f"{sheet.platform}, and export the sheet again.")


def fill_lab(marks: list[Mark], column: int, sheet: PlatformSheet) -> tuple[int, list[str]]:
    """Write one lab's marks into the sheet. Returns how many, and what the teacher should know."""
    filled = 0
    notes = [f"{mark.student} has a mark, but no row in the sheet." for mark in marks if not mark.seats]
    claims = Counter(seat.id for mark in marks for seat in mark.seats)
    by_id = {seat.id: mark for mark in marks for seat in mark.seats}
    for seat in sheet.seats:
        who = f"{seat.name} ({seat.id})"
        before = seat.row[column].strip()
        if claims[seat.id] == 0:
            notes.append(f"{who} is in the sheet, but has no mark.")
        elif claims[seat.id] > 1:
            notes.append(f"{who} has several rows in the table, so the cell is left as it is.")
        elif before and number(before) is None:  # EX for excused, or N/A
            notes.append(f"{who} keeps the '{before}' that is in the sheet.")
        else:
            mark = by_id[seat.id]
            seat.row[column] = f"{mark.points.normalize():f}"
            filled += 1
            if before and number(before) != mark.points:
                notes.append(f"{who} had {before}, and now has {seat.row[column]}.")
            if not seat.group and not same_name(seat.name, mark.student):
                notes.append(f"{who} gets the mark of {mark.student}, whose file has this id.")
    if waiting := sum(mark.awaits_question for mark in marks):
        notes.append(f"Written parts that have no points in the table yet, and so count 0: {waiting}.")
    return filled, notes


def upload(sheet: PlatformSheet, filled_columns: list[int]) -> list[list[str]]:
    """The rows to upload. Moodle's worksheet is of one assignment, and so stays whole."""
    rows = [sheet.file.header, *sheet.file.rows]
    if sheet.platform == "Moodle":
        return rows
    student_columns = [column for column, name in enumerate(sheet.file.headings()) if name in CANVAS_STUDENT]
    return [[row[column] for column in student_columns + filled_columns] for row in rows]


def fill(table: CsvFile, sheet: PlatformSheet) -> tuple[list[list[str]], list[str]]:
    """Write the marks into the sheet. Returns the rows to upload, and the lines for the teacher."""
    lines = []
    filled_columns = []
    assignments = assignments_by_lab(table, sheet)
    for lab, assignment in assignments.items():
        marks = marks_for(lab, table, sheet)
        check_maximum(lab, assignment, marks, sheet)
        filled, notes = fill_lab(marks, assignment.column, sheet)
        if filled:
            filled_columns.append(assignment.column)
        lines += [f"Lab {lab}: filled in {filled} of {len(sheet.seats)} rows.", *(f"  {note}" for note in notes)]

    if sheet.platform == "Canvas":
        for lab in sorted(set(labs_in(table)) - set(assignments)):
            lines.append(f"Lab {lab} has no column. Put 'Lab {lab}' in front of its assignment's title in the sheet.")
    if not filled_columns:
        causes = [line for line in lines if "has no column" in line]
        causes.append(f"The marks must come from {sheet.platform}'s export of the same assignment, with the files "
                      "under the names that it gave them, or from Gradescope's, with ids or emails that the sheet has.")
        if sheet.platform == "Canvas":
            causes.append("Canvas takes no upload for an assignment while its grading is anonymous.")
        raise ValueError(f"no mark in {table.path} has a cell in {sheet.file.path}. {' '.join(causes)}")

    for row in table.rows:
        if not any(table.cell(row, f"lab{lab} {name}") for lab in labs_in(table) for name in ("total", "question")):
            lines.append(f"{table.cell(row, 'student')} is in the table, but has no mark for any lab.")
    return upload(sheet, filled_columns), lines


def main() -> None:
    print_in_utf8()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("marks", type=Path, metavar="MARKS", help="the table that labs/grade.py wrote with --csv")
    parser.add_argument("sheet", type=Path, metavar="SHEET", help="Canvas's gradebook, or Moodle's grading worksheet")
    parser.add_argument("out", type=Path, metavar="OUT", help="a new file, to upload")
    options = parser.parse_args()
    try:
        if options.out.exists():
            raise ValueError(f"{options.out} exists already, and nothing is overwritten. Give a new name.")
        table = read_table(options.marks)
        sheet = sheets.read_sheet(options.sheet)
        rows, lines = fill(table, sheet)
        # Canvas may misread a byte-order mark. No cell gets an apostrophe, since it would be imported.
        with options.out.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    except (ValueError, OSError, csv.Error) as error:
        parser.error(printable(str(error)))
    for line in [*lines, f"Upload {options.out} to {sheet.platform}."]:
        print(printable(line))


if __name__ == "__main__":
    main()
