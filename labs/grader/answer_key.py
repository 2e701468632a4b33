"""Where the right replies come from.

A teacher has the solutions, which reply to the inputs of any seed, and stand in for a student's helpers. The students'
folder has only the numbers that the solutions gave for one seed.
"""

import json
import runpy
from functools import cache
from typing import Any

from labs.grader import course
from labs.grader.checking import ROOT, Answer

SOLUTIONS = ROOT / "labs" / "solutions"
PRACTICE = ROOT / "labs" / "grader" / "practice.json"  # hand_out.py writes it, into the students' folder only


def has_solutions() -> bool:
    return SOLUTIONS.is_dir()


@cache
def solutions(lab: int) -> dict[str, Answer]:
    names = runpy.run_path(str(SOLUTIONS / f"lab{lab}.py"))
    return {name: names[name] for name in course.tasks(lab)}


@cache
def practice() -> dict[str, Any]:
    return json.loads(PRACTICE.read_text("utf-8"))


def right_replies(lab: int, name: str, seed: int) -> list[list[Any]]:
    """For each stage of a task's check."""
    if not has_solutions():
        return practice()[f"lab{lab}"][name]
    return [course.record(checks, solutions(lab)[name], seed) for checks in course.stages(course.tasks(lab)[name])]


def practice_key(seed: int) -> dict[str, Any]:
    key: dict[str, Any] = {"seed": seed}
    for lab in course.LABS:
        key[f"lab{lab}"] = {name: right_replies(lab, name, seed) for name in course.tasks(lab)}
    return key
