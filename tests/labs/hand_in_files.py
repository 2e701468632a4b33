"""Synthetic hand-ins for the tests: some are made from the solutions, and others only state their points."""

import csv
import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from labs import grade
from labs.grader import course, marking
from labs.grader.attempt import RIGHT, Verdict
from labs.grader.checking import ROOT
from labs.solutions.mistakes import SLIPS


def solution(lab):
    return (ROOT / f"labs/solutions/lab{lab}.py").read_text("utf-8")


def slipped(slip):
    lab, mistake = SLIPS[slip]
    assert solution(lab).count(mistake.right) == 1
    return solution(lab).replace(mistake.right, mistake.wrong)


def notebook(*sources):
    cells = [dict(cell_type="code", source=source.splitlines(keepends=True)) for source in sources]
    return json.dumps(dict(cells=[dict(cell_type="markdown", source=["# My lab"]), *cells]))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")


def as_its_file_says(attempt, timeout):
    is_right = list(course.tasks(attempt.lab)).index(attempt.name) < int(attempt.path.read_text()[0])
    return RIGHT if is_right else Verdict("wrong", "It is wrong."), []


def graded(files, run=as_its_file_says):
    """Grades an export in the working folder, without running its files: each starts with its points."""
    write(Path("export"), files)
    command = ["grade.py", "export", "--json", "--csv", "marks.csv", "--feedback", "texts"]
    out, err = io.StringIO(), io.StringIO()
    with patch.object(marking, "run", run), patch.object(sys, "argv", command), redirect_stdout(out), \
            redirect_stderr(err):
        status = grade.main()
    rows = list(csv.DictReader(Path("marks.csv").read_text("utf-8-sig").splitlines()))
    texts = sorted(path.relative_to("texts").as_posix() for path in Path("texts").rglob("*.txt"))
    return SimpleNamespace(rows=rows, reports=json.loads(out.getvalue()), messages=err.getvalue(), texts=texts,
                           status=status)
