"""Mark one hand-in, so that one slip costs one task."""

from collections.abc import Iterator
from typing import Any

from labs.grader import answer_key, course
from labs.grader.attempt import PUT_BACK, RIGHT, Attempt, Verdict, run
from labs.grader.hand_ins import HandIn

Report = dict[str, Any]  # as --json prints it
UNMARKED = "It wasn't marked, because the grader's own process didn't start. Free some memory, and grade it again."


def run_to_a_verdict(attempt: Attempt, timeout: float) -> tuple[Verdict, list[str]]:
    """A process that didn't start gets one more chance. After a statement stalls, the file runs without it."""
    verdict, notes = run(attempt, timeout)
    if verdict.kind == "unstarted":
        verdict, notes = run(attempt, timeout)
    while verdict.kind == "stalled":
        verdict, notes = run(attempt, timeout)
    return verdict, notes


def mark_task(attempt: Attempt, timeout: float) -> tuple[Verdict, list[str]]:
    """A task is right if it works with the solutions' helpers or the student's own, with names put back or not."""
    verdict, notes = run_to_a_verdict(attempt, timeout)
    others = []
    if attempt.right_helpers and verdict.kind == "wrong":  # the student's helpers may take one more argument, say
        others.append(attempt._replace(right_helpers=False))
    if verdict != RIGHT and any(note.startswith(PUT_BACK) for note in notes):  # it may have been no scratch work
        others += [each._replace(puts_back=False) for each in [attempt, *others]]
    for other in others:
        other_verdict, _ = run_to_a_verdict(other, timeout)
        if other_verdict.kind in ("right", "unstarted"):
            return other_verdict, notes
    return verdict, notes


def blame_helpers(lab: int, verdicts: dict[str, Verdict]) -> None:
    """Without the solutions a wrong helper fails its callers too, whose own hints would mislead."""
    for name, task in course.tasks(lab).items():
        wrong = [helper for helper in task.uses if verdicts[helper] != RIGHT]
        if wrong and verdicts[name].kind in ("wrong", "slow"):
            hint = f"Mend {' and '.join(wrong)} first. When your work is marked, {name} is given right helpers."
            verdicts[name] = verdicts[name]._replace(hint=hint)


def mark(hand_in: HandIn, seed: int, timeout: float) -> Report:
    if answer_key.has_solutions():
        answer_key.solutions(hand_in.lab)  # loaded here, they are ready in each process that is forked from this one
    names = course.tasks(hand_in.lab)
    verdicts = {}
    error = ""
    stalls: dict[int, str] = {}
    for name in names:
        attempt = Attempt(hand_in.path, hand_in.lab, name, seed, answer_key.has_solutions(), hand_in.modules, stalls)
        verdicts[name], notes = mark_task(attempt, timeout)
        if verdicts[name].kind == "unloadable":
            error = f"The file doesn't load. {verdicts[name].fault}"
            verdicts = dict.fromkeys(names, Verdict("unloadable", "The file doesn't load."))
            break
        if verdicts[name].kind == "unstarted":
            error = UNMARKED
            verdicts = dict.fromkeys(names, Verdict("unstarted", "It wasn't marked."))
            break
    if not answer_key.has_solutions():
        blame_helpers(hand_in.lab, verdicts)

    report: Report = dict(lab=hand_in.lab, seed=seed, error=error, notes=notes)
    lab = course.LABS[hand_in.lab]
    for part, tasks in ("warm_ups", lab.WARM_UPS), ("tasks", lab.TASKS):
        results = []
        for name in tasks:
            verdict = verdicts[name]
            results.append(dict(name=name, passed=verdict == RIGHT, fault=verdict.fault, hint=verdict.hint))
        score = sum(1 for result in results if result["passed"])
        report[part] = dict(score=score, out_of=len(results), results=results)
    return report


def mark_all(hand_ins: list[HandIn], seed: int, timeout: float) -> Iterator[Report]:
    """A report for each. A group's file is marked once."""
    marks = {}
    for hand_in in hand_ins:
        if hand_in.path not in marks:
            marks[hand_in.path] = mark(hand_in, seed, timeout)
        student = hand_in.student
        yield dict(file=str(hand_in.path), student=student.name, id=student.id, email=student.email, late=hand_in.late,
                   **marks[hand_in.path])


def results(report: Report) -> list[dict[str, Any]]:
    return report["warm_ups"]["results"] + report["tasks"]["results"]


def points(report: Report) -> int:
    return report["warm_ups"]["score"] + report["tasks"]["score"]
