"""Each student's marks over all labs: a row for the teacher, and a file of feedback.

The one rule for a late or a repeated hand-in: every file is marked, and the one with the most points counts. Of two
with equal points, one that was on time counts before one that was late.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from labs.grader import course
from labs.grader.exports import Student
from labs.grader.feedback import full_text, printable
from labs.grader.hand_ins import Skipped, lab_in_path
from labs.grader.marking import UNMARKED, Report, points, results


@dataclass
class Record:
    student: Student
    reports: list[Report] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # for the teacher

    def counted(self) -> dict[int, Report]:
        """The file that counts, for each lab that was handed in."""
        best = {}
        for lab in sorted({report["lab"] for report in self.reports}):
            candidates = [report for report in self.reports if report["lab"] == lab]
            best[lab] = max(candidates, key=lambda report: (points(report), not report["late"]))
        return best


def records(marked: list[tuple[Student, Report]], skipped: list[Skipped]) -> list[Record]:
    found: dict[str, Record] = {}
    for student, report in marked:
        found.setdefault(student.key, Record(student)).reports.append(report)

    for record in found.values():
        counted = record.counted()
        for report in record.reports:
            lab = f"lab{report['lab']}"
            if report is not counted[report["lab"]]:
                late = ", late," if report["late"] else ""
                record.notes.append(f"{lab}: {report['file']} was also handed in{late} and got {points(report)}.")
            if report["error"]:
                record.notes.append(f"{lab}: {Path(report['file']).name}: {report['error']}")
        if record.student.platform == "Moodle" and record.student.key != record.student.name:
            record.notes.append("Several students have this name, so each of their hand-ins has a row of its own.")

    with_ids = {(student.name, student.id): student.key for student, _ in marked}
    for upload, reason in skipped:  # a student of whom nothing could be marked still needs a row
        for student in upload.students:
            if not student.platform:
                continue
            record = found.setdefault(with_ids.get((student.name, student.id), student.key), Record(student))
            lab_named = lab_in_path(upload.path)
            if not record.reports or (lab_named and lab_named not in record.counted()):
                record.notes.append(f"Skipped {upload.path}: {reason}.")
    return sorted(found.values(), key=lambda record: (record.student.name, record.student.key))


def lab_cells(report: Report) -> dict[str, Any]:
    cells: dict[str, Any] = {"file": printable(report["file"]), "late": "late" if report["late"] else ""}
    if report["error"] != UNMARKED:
        cells |= {result["name"]: int(result["passed"]) for result in results(report)}
        cells["total"] = points(report)
    return {f"lab{report['lab']} {name}": value for name, value in cells.items()}


def table(students: list[Record], seed: int) -> list[list[Any]]:
    """A heading, and a row for each student: 1 or 0 for each task, and nothing under a lab that wasn't handed in."""
    columns = ["student", "id", "email"]
    for lab in sorted({lab for record in students for lab in record.counted()}):
        columns += [f"lab{lab} {name}" for name in [*course.tasks(lab), "total", "question", "file", "late"]]
    columns += ["seed", "note"]

    rows: list[list[Any]] = [columns]
    for record in students:
        counted = record.counted().values()
        ids = dict.fromkeys(report["id"] for report in counted if report["id"])  # Moodle has one for each assignment
        texts = dict(student=record.student.name, id=" ".join(ids) or record.student.id, email=record.student.email,
                     note=" ".join(record.notes))
        cells: dict[str, Any] = {column: printable(text) for column, text in texts.items()}
        cells["seed"] = seed
        for report in counted:
            cells |= lab_cells(report)
        rows.append([cells.get(column, "") for column in columns])
    return rows


def write_feedback(students: list[Record], folder: Path) -> None:
    for record in students:
        name = record.student.key
        if record.student.platform == "Gradescope":  # any other key comes from a path, and so is fit for one
            name = re.sub(r"[^\w@.+ -]", "_", name)
        texts = [full_text(report) for report in record.counted().values()]
        path = folder / f"{name}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:  # some systems take two names that differ in case for one
            file.write("\n".join(texts or [f"{printable(note)}\n" for note in record.notes]))
