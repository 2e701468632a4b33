"""Marks as text for a student, and as a table for the teacher."""

import textwrap
from pathlib import Path
from typing import Any

from labs.grader import course
from labs.grader.marking import Report, results


def printable(text: str) -> str:
    """A student's file names and error messages may hold anything, and none of it should steer a terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def indented(text: str) -> str:
    return textwrap.indent(textwrap.fill(printable(text), 93), " " * 7)


def summary(report: Report) -> str:
    points = report["warm_ups"]["score"] + report["tasks"]["score"]
    return printable(f"{report['file']}: {points} of {len(results(report))}. {report['error']}".strip())


def feedback(report: Report) -> str:
    lines = [f"{printable(report['file'])}: lab {report['lab']}, seed {report['seed']}"]
    if report["error"]:
        lines.append(printable(report["error"]))
    for part, title in ("warm_ups", "Warm-ups"), ("tasks", "Tasks"):
        lines.append(f"{title}: {report[part]['score']} of {report[part]['out_of']}")
        if report["error"]:
            continue
        for result in report[part]["results"]:
            lines.append(f"  {'ok  ' if result['passed'] else 'FAIL'} {result['name']}")
            if result["fault"]:
                lines.append(indented(result["fault"]))
            if result["hint"]:
                lines.append(indented(f"Hint: {result['hint']}"))
    return "\n".join(lines) + "\n"


def by_student(reports: list[Report]) -> dict[str, list[Report]]:
    students: dict[str, list[Report]] = {}
    for report in reports:
        students.setdefault(report["student"], []).append(report)
    return students


def write_feedback(reports: list[Report], folder: Path) -> None:
    for student, own in by_student(reports).items():
        path = folder / f"{student}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:  # some systems take two names that differ in case for one
            file.write("\n".join(map(feedback, own)))


def table(reports: list[Report]) -> list[list[Any]]:
    """A heading, and a row for each student: 1 or 0 for each task, and nothing under a lab that wasn't handed in."""
    columns = ["student"]
    for lab in sorted({report["lab"] for report in reports}):
        columns += [f"lab{lab} {name}" for name in [*course.tasks(lab), "total"]]
    columns += ["seed", "note"]

    rows: list[list[Any]] = [columns]
    for student, own in sorted(by_student(reports).items()):
        notes = [f"lab{report['lab']}: {report['error']}" for report in own if report["error"]]
        cells = {"student": printable(student), "seed": own[0]["seed"], "note": printable(" ".join(notes))}
        for report in own:
            points = {f"lab{report['lab']} {result['name']}": int(result["passed"]) for result in results(report)}
            cells |= points
            cells[f"lab{report['lab']} total"] = sum(points.values())
        rows.append([cells.get(column, "") for column in columns])
    return rows
