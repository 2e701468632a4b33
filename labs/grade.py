"""Grade lab files, task by task.

    python labs/grade.py labs/lab1.py
    python labs/grade.py --seed 7219 --json handed-in/lab1/*.py

The last of lab1 to lab5 in a file's path says which lab it answers. The exit status is 0 if everything is right, 1 if
anything is wrong, and 2 if nothing could be graded. Grading runs the files, with your rights.
"""

import argparse
import contextlib
import glob
import io
import json
import multiprocessing
import os
import re
import runpy
import sys
import textwrap
from pathlib import Path
from typing import Any

import tasks
import torch

MEMORY = 2 * 2**30  # bytes that a student's file may take, so that a list that grows for ever can't fill the machine


def set_apart() -> None:
    """Keep a student's process from the report, from the machine's memory, and from importing the answers."""
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    os.dup2(silence, 2)
    torch.set_num_threads(1)
    if sys.platform == "linux":
        import resource
        in_use = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        with contextlib.suppress(ValueError):  # a lower limit is set already
            resource.setrlimit(resource.RLIMIT_DATA, (in_use + MEMORY, in_use + MEMORY))
    hidden: dict[str, Any] = dict.fromkeys(["solutions", "labs", "tasks"])
    sys.modules.update(hidden)  # Python refuses to import a name that is set to None


def work(path: str, lab: int, names: list[str], seed: int, pipe: Any) -> None:
    """The student's process. It sends a fault, or "", for its own start, for loading the file, and for each task."""
    set_apart()
    pipe.send("")
    try:
        answers = runpy.run_path(path)
    except BaseException as error:
        pipe.send(tasks.describe(error, path))
        return
    pipe.send("")
    for name in names:
        pipe.send(tasks.fault(answers, lab, name, seed))


def receive(pipe: Any, timeout: float) -> tuple[str, bool]:
    """The process's next fault, and whether it can go on."""
    try:
        if pipe.poll(timeout):
            return pipe.recv(), True
        return f"It didn't finish in {timeout:g} seconds.", False
    except (EOFError, OSError):
        return "It ended the Python process.", False


def attempt(path: str, lab: int, names: list[str], seed: int, timeout: float) -> dict[str, str]:
    """The faults of these tasks, from a process of their own, up to the first task that hangs it or ends it."""
    ours, theirs = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.Process(target=work, args=(path, lab, names, seed, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        ours.recv()  # importing torch doesn't count against the student's time
        fault, _ = receive(ours, timeout)
        if fault:
            return dict.fromkeys(names, f"The file doesn't load. {fault}")
        faults = {}
        for name in names:
            faults[name], alive = receive(ours, timeout)
            if not alive:
                break
        return faults
    finally:
        process.kill()
        process.join()
        ours.close()


def grade(path: str, lab: int, seed: int, timeout: float) -> dict[str, Any]:
    """One file's report."""
    faults: dict[str, str] = {}
    while left := [name for name in tasks.checks(lab) if name not in faults]:
        faults |= attempt(path, lab, left, seed, timeout)

    report: dict[str, Any] = dict(file=path, lab=lab, seed=seed)
    for kind, names in ("warm_ups", tasks.WARM_UPS[lab]), ("tasks", tasks.TASKS[lab]):
        results = []
        for name in names:
            hint = tasks.hint(lab, name) if faults[name] else ""
            results.append(dict(name=name, passed=not faults[name], fault=faults[name], hint=hint))
        report[kind] = dict(score=sum(1 for name in names if not faults[name]), out_of=len(names), results=results)
    return report


def show(report: dict[str, Any]) -> None:
    print(f"{report['file']}: lab {report['lab']}, seed {report['seed']}")
    for kind, title in ("warm_ups", "Warm-ups"), ("tasks", "Tasks"):
        print(f"{title}: {report[kind]['score']} of {report[kind]['out_of']}")
        for result in report[kind]["results"]:
            print(f"  {'ok  ' if result['passed'] else 'FAIL'} {result['name']}")
            if not result["passed"]:
                for text in result["fault"], f"Hint: {result['hint']}":
                    print(textwrap.indent(textwrap.fill(text, 93), " " * 7))
    print(flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", metavar="FILE", help="a student's file, or a pattern with *")
    parser.add_argument("--seed", type=int, default=0, help="where the inputs come from; keep yours secret [0]")
    parser.add_argument("--json", action="store_true", help="print one JSON list, with a report for each file")
    parser.add_argument("--timeout", type=float, default=30, metavar="S", help="seconds for each task [30]")
    options = parser.parse_args()
    if not 0 < options.timeout <= 3600:
        parser.error("--timeout must be above 0 and at most 3600.")

    labs = {}
    for pattern in options.files:
        matches = [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern))  # Windows's shells leave the *
        for path in matches or [pattern]:
            if not Path(path).is_file():
                parser.error(f"there is no file {path}.")
            numbers = re.findall(r"lab[-_ ]?([1-5])(?!\d)", path.lower())
            if not numbers:
                parser.error(f"which lab is {path} for? Put one of lab1 to lab5 in its name, or in its folder's.")
            labs[path] = int(numbers[-1])

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a student's name or message may not fit the console's encoding
    reports = []
    for path, lab in labs.items():
        reports.append(grade(path, lab, options.seed, options.timeout))
        if not options.json:
            show(reports[-1])
    if options.json:
        print(json.dumps(reports, indent=1))
    parts = [report[kind] for report in reports for kind in ("warm_ups", "tasks")]
    return 0 if all(part["score"] == part["out_of"] for part in parts) else 1


if __name__ == "__main__":
    multiprocessing.set_start_method("fork" if sys.platform == "linux" else "spawn")  # a fork has torch loaded already
    sys.exit(main())
