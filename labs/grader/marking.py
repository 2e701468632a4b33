"""Mark one hand-in, so that one slip costs one task."""

from typing import Any

from labs.grader import course, key
from labs.grader.attempt import RIGHT, Attempt, Verdict, run
from labs.grader.hand_ins import HandIn

Report = dict[str, Any]  # as --json prints it


def mark_task(hand_in: HandIn, name: str, seed: int, timeout: float) -> Verdict:
    """A task is right if it works with the solutions' helpers, or else with the student's own."""
    attempt = Attempt(hand_in.path, hand_in.lab, name, seed, right_helpers=key.has_solutions())
    verdict = run(attempt, timeout)
    may_need_its_own = attempt.right_helpers and verdict.kind == "wrong"  # they may take one more argument, say
    if may_need_its_own and run(attempt._replace(right_helpers=False), timeout) == RIGHT:
        return RIGHT
    return verdict


def blame_helpers(lab: int, verdicts: dict[str, Verdict]) -> None:
    """Without the solutions a wrong helper fails its callers too, whose own hints would mislead."""
    for name, task in course.tasks(lab).items():
        wrong = [helper for helper in task.uses if verdicts[helper] != RIGHT]
        if wrong and verdicts[name].kind in ("wrong", "late"):
            hint = f"Mend {' and '.join(wrong)} first. When your work is marked, {name} is given right helpers."
            verdicts[name] = verdicts[name]._replace(hint=hint)


def mark(hand_in: HandIn, seed: int, timeout: float) -> Report:
    names = course.tasks(hand_in.lab)
    verdicts = {}
    error = ""
    for name in names:
        verdicts[name] = mark_task(hand_in, name, seed, timeout)
        if verdicts[name].kind == "unloadable":
            error = f"The file doesn't load. {verdicts[name].fault}"
            verdicts = dict.fromkeys(names, Verdict("unloadable", "The file doesn't load."))
            break
    if not key.has_solutions():
        blame_helpers(hand_in.lab, verdicts)

    report: Report = dict(file=str(hand_in.path), student=hand_in.student, lab=hand_in.lab, seed=seed, error=error)
    lab = course.LABS[hand_in.lab]
    for part, tasks in ("warm_ups", lab.WARM_UPS), ("tasks", lab.TASKS):
        results = []
        for name in tasks:
            verdict = verdicts[name]
            results.append(dict(name=name, passed=verdict == RIGHT, fault=verdict.fault, hint=verdict.hint))
        score = sum(1 for result in results if result["passed"])
        report[part] = dict(score=score, out_of=len(results), results=results)
    return report


def results(report: Report) -> list[dict[str, Any]]:
    return report["warm_ups"]["results"] + report["tasks"]["results"]
