"""Put the marks into the sheet that Canvas or Moodle exported, so that it can be uploaded.

    python labs/fill_sheet.py marks.csv gradebook.csv upload.csv

A student's mark for a lab is its total plus the points that you gave for its question. No other cell changes.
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


def find_seats(table: CsvFile, row: list[str], path: str, sheet: PlatformSheet) -> list[Seat]:
    """The hand-in's path says from which platform it is, and has the student's id in this very assignment."""
    ids = table.cell(row, "id").split()
    if not path:  # you typed the total in, as for a zip that you marked yourself
        name = sheets.letters(table.cell(row, "student"))
        return [seat for seat in sheet.seats if seat.id in ids and sheets.letters(seat.name) == name]
    if not ids and sheet.platform == "Canvas":  # the grader found that the path only looks like Canvas's
        return []
    return sheets.seats_of(sheet, exports.possible_students(path))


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
            if not seat.group and sheets.letters(seat.name) != sheets.letters(mark.student):
                notes.append(f"{who} gets the mark of {mark.student}, whose file has this id.")
    if waiting := sum(mark.awaits_question for mark in marks):
        notes.append(f"Written parts that have no points in the table yet, and so count 0: {waiting}.")
    return filled, notes


def fill(table: CsvFile, sheet: PlatformSheet) -> list[str]:
    """Write the marks into the sheet, and return the lines for the teacher."""
    lines = []
    any_filled = False
    assignments = assignments_by_lab(table, sheet)
    for lab, assignment in assignments.items():
        marks = marks_for(lab, table, sheet)
        check_maximum(lab, assignment, marks, sheet)
        filled, notes = fill_lab(marks, assignment.column, sheet)
        any_filled = any_filled or filled > 0
        lines += [f"Lab {lab}: filled in {filled} of {len(sheet.seats)} rows.", *(f"  {note}" for note in notes)]

    if sheet.platform == "Canvas":
        for lab in sorted(set(labs_in(table)) - set(assignments)):
            lines.append(f"Lab {lab} has no column. Put 'Lab {lab}' in front of its assignment's title in the sheet.")
    if not any_filled:
        causes = [line for line in lines if "has no column" in line]
        causes.append(f"The marks must come from {sheet.platform}'s export of the same assignment, with the files "
                      "under the names that it gave them.")
        if sheet.platform == "Canvas":
            causes.append("Canvas takes no upload for an assignment while its grading is anonymous.")
        raise ValueError(f"no mark in {table.path} has a cell in {sheet.file.path}. {' '.join(causes)}")

    for row in table.rows:
        if not any(table.cell(row, f"lab{lab} {name}") for lab in labs_in(table) for name in ("total", "question")):
            lines.append(f"{table.cell(row, 'student')} is in the table, but has no mark for any lab.")
    return lines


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
        lines = fill(table, sheet)
        options.out.write_text(sheet.file.text(), "utf-8", newline="")  # Canvas may misread a byte-order mark
    except (ValueError, OSError, csv.Error) as error:
        parser.error(printable(str(error)))
    for line in [*lines, f"Upload {options.out} to {sheet.platform}."]:
        print(printable(line))


if __name__ == "__main__":
    main()
