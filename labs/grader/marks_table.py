"""Each student's marks over all labs: a row for the teacher, and a file of feedback.

The one rule for a late or a repeated hand-in: every file is marked, and the one with the most points counts. Of two
with equal points, one that was on time counts before one that was late.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from labs.grader import course
from labs.grader.exports import CODE, Student
from labs.grader.feedback import full_text, printable
from labs.grader.hand_ins import ARCHIVES, SortedFile
from labs.grader.loading import NOT_THEIRS
from labs.grader.marking import UNMARKED, Report, points, results


@dataclass
class StudentMarks:
    student: Student
    reports: list[Report] = field(default_factory=list)
    others: list[SortedFile] = field(default_factory=list)  # the files that weren't marked
    ids: dict[str, int] = field(default_factory=dict)       # with a lab of each. Moodle has one for each assignment

    def counted(self) -> dict[int, Report]:
        """The file that counts, for each lab that was handed in."""
        best = {}
        for lab in sorted({report["lab"] for report in self.reports}):
            candidates = [report for report in self.reports if report["lab"] == lab]
            best[lab] = max(candidates, key=lambda report: (points(report), not report["late"]))
        return best

    def labs(self) -> set[int]:
        """Those for which answers or a written part came."""
        return {*self.counted(), *(file.lab for file in self.others if file.kind == "written" and file.lab)}

    def written(self, lab: int) -> str:
        """Where the lab's written part is. Failing that, a document that came with the lab may be it."""
        if paths := [str(file.upload.path) for file in self.others if file.kind == "written" and file.lab == lab]:
            return " | ".join(paths)
        folder = Path(self.counted()[lab]["file"]).parent
        paths = [str(file.upload.path) for file in self.others if file.kind == "document"
                 and (file.lab == lab if file.lab else file.upload.path.parent == folder)]
        return f"perhaps {' | '.join(paths)}" if paths else "missing"

    def notes(self) -> list[str]:
        """For the teacher."""
        notes = []
        counted = self.counted()
        for report in self.reports:
            lab = f"lab{report['lab']}"
            if report is not counted[report["lab"]]:
                late = ", late," if report["late"] else ""
                notes.append(f"{lab}: {report['file']} was also handed in{late} and got {points(report)}.")
            if report["error"]:
                notes.append(f"{lab}: {Path(report['file']).name}: {report['error']}")
            if any(NOT_THEIRS in text for text in [*report["notes"], *(each["fault"] for each in results(report))]):
                notes.append(f"{lab}: it imports a module that {NOT_THEIRS}. If it is, move both into one folder of "
                             "their own, and grade again.")
        if self.student.platform == "Moodle" and self.student.key != self.student.name:
            notes.append("Several students have this name, or may have, so this hand-in has a row of its own.")
        for file in self.others:
            is_unread = file.kind == "other" and file.upload.path.suffix.lower() in (*ARCHIVES, *CODE)
            may_hold_a_lab = file.lab not in counted if file.lab else is_unread
            if file.kind != "written" and (may_hold_a_lab or not counted):
                notes.append(skipping(file))
        return notes


def skipping(file: SortedFile) -> str:
    return f"Skipped {file.upload.path}: {file.reason}."


def collect(marked: list[tuple[Student, Report]], others: list[SortedFile]) -> list[StudentMarks]:
    """Everyone who handed in anything, whether or not it could be marked."""
    found: dict[tuple[str, str], StudentMarks] = {}

    def marks_of(student: Student, lab: int | None) -> StudentMarks:
        marks = found.setdefault((student.platform, student.key), StudentMarks(student))
        marks.ids.setdefault(student.id, lab or 0)
        return marks

    for student, report in marked:
        marks_of(student, report["lab"]).reports.append(report)
    for file in others:
        for student in file.upload.students:
            if student.platform or file.kind != "hidden":  # nobody handed in a .DS_Store
                marks_of(student, file.lab).others.append(file)
    return sorted(found.values(), key=lambda marks: (marks.student.name, marks.student.key))


def lab_cells(report: Report) -> dict[str, Any]:
    cells: dict[str, Any] = {"file": printable(report["file"]), "late": "late" if report["late"] else ""}
    if report["error"] != UNMARKED:
        cells |= {result["name"]: int(result["passed"]) for result in results(report)}
        cells["total"] = points(report)
    return {f"lab{report['lab']} {name}": value for name, value in cells.items()}


def table(students: list[StudentMarks], seed: int) -> list[list[Any]]:
    """A heading, and a row for each student: 1 or 0 for each task, and nothing under a lab that wasn't handed in."""
    labs = sorted({lab for marks in students for lab in marks.labs()})
    columns = ["student", "id", "email"]
    for lab in labs:
        columns += [f"lab{lab} {name}" for name in [*course.tasks(lab), "total", "question", "file", "late"]]
    columns += ["seed", "note", *(f"lab{lab} written" for lab in labs)]

    rows: list[list[Any]] = [columns]
    for marks in students:
        ids = sorted(filter(None, marks.ids), key=marks.ids.__getitem__)
        texts = dict(student=marks.student.name, id=" ".join(ids), email=marks.student.email,
                     note=" ".join(marks.notes()))
        texts |= {f"lab{lab} written": marks.written(lab) for lab in marks.labs()}
        cells: dict[str, Any] = {column: printable(text) for column, text in texts.items()}
        cells["seed"] = seed
        for report in marks.counted().values():
            cells |= lab_cells(report)
        rows.append([cells.get(column, "") for column in columns])
    return rows


def write_feedback(students: list[StudentMarks], folder: Path) -> None:
    for marks in students:
        name = marks.student.key
        if marks.student.platform == "Gradescope":  # any other key comes from a path, and so is fit for one
            name = re.sub(r"[^\w@.+ -]", "_", name)
        while (folder / f"{name}.txt").exists():  # some systems take two names that differ in case for one
            name += "_"
        texts = [full_text(report) for report in marks.counted().values()]
        if not texts:
            texts = [f"{printable(note)}\n" for note in ["No answers could be marked.", *marks.notes()]]
        path = folder / f"{name}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(texts), "utf-8")
