"""One file's marks as text."""

import io
import sys
import textwrap

from labs.grader.marking import Report, points, results


def print_in_utf8() -> None:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")  # Windows would write a file in its code page


def printable(text: str) -> str:
    """A student's file names and error messages may hold anything, and none of it should steer a terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def indented(text: str) -> str:
    return textwrap.indent(textwrap.fill(printable(text), 93), " " * 7)


def summary(report: Report) -> str:
    return printable(f"{report['file']}: {points(report)} of {len(results(report))}. {report['error']}".strip())


def full_text(report: Report) -> str:
    lines = [f"{printable(report['file'])}: lab {report['lab']}, seed {report['seed']}"]
    if report["error"]:
        lines.append(printable(report["error"]))
    lines += [f"Note: {printable(note)}" for note in report["notes"]]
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
