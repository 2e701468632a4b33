"""One try at one task, in a process of its own: whatever an answer does there, the next task starts clean."""

import contextlib
import multiprocessing
import os
import sys
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch

from labs.grader import course, key
from labs.grader.checking import Answer, Check, Wrong
from labs.grader.loading import describe, load

if sys.platform == "linux":
    import resource

MEMORY = 2 * 2**30  # bytes that a student's file may take, so that a list that grows for ever can't fill the machine
# A fork has torch loaded already. macOS can't fork safely but from a server, and Windows not at all.
PROCESSES: Any = multiprocessing.get_context({"linux": "fork", "win32": "spawn"}.get(sys.platform, "forkserver"))
PROCESSES.set_forkserver_preload([__name__])


class Verdict(NamedTuple):
    kind: Literal["right", "wrong", "unwritten", "late", "unloadable"]
    fault: str = ""
    hint: str = ""


RIGHT = Verdict("right")


class Attempt(NamedTuple):
    path: Path
    lab: int
    name: str
    seed: int
    right_helpers: bool  # the solutions stand in for the lab's other tasks


def set_apart() -> None:
    """Keep a student's code from the report, from the machine's memory, and from importing the solutions."""
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    os.dup2(silence, 2)
    sys.dont_write_bytecode = True
    if sys.platform == "linux":
        in_use = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        with contextlib.suppress(ValueError):  # a lower limit is set already
            resource.setrlimit(resource.RLIMIT_DATA, (in_use + MEMORY, in_use + MEMORY))
    hidden: dict[str, Any] = dict.fromkeys(["solutions", "labs.solutions"])
    sys.modules.update(hidden)  # Python refuses to import a name that is set to None


def judge(attempt: Attempt, checks: list[Check], answer: Answer | None, right_replies: list[Any]) -> Verdict:
    if answer is None:
        return Verdict("unwritten", f"The file doesn't define {attempt.name}.")
    usual_hint = course.hint(course.tasks(attempt.lab)[attempt.name].check)
    try:
        course.examine(checks, answer, attempt.seed, right_replies)
    except Wrong as wrong:
        return Verdict("wrong", str(wrong), wrong.hint or usual_hint)
    except NotImplementedError as error:
        return Verdict("unwritten", describe(error, attempt.path))
    except (Exception, SystemExit) as error:
        return Verdict("wrong", describe(error, attempt.path), usual_hint)
    return RIGHT


def work(attempt: Attempt, pipe: Any) -> None:
    """The student's process. It reports that it has started, that the file has loaded, and each stage's verdict."""
    torch.set_num_threads(1)
    right_replies = key.right_replies(attempt.lab, attempt.name, attempt.seed)
    set_apart()
    pipe.send(RIGHT)

    try:
        answers = load(attempt.path)
    except BaseException as error:
        pipe.send(Verdict("wrong", describe(error, attempt.path)))
        return
    pipe.send(RIGHT)

    torch.set_grad_enabled(True)  # whatever the file set as it loaded
    torch.set_default_dtype(torch.float32)
    answer = answers.get(attempt.name)
    if attempt.right_helpers:
        answers.update({name: right for name, right in key.solutions(attempt.lab).items() if name != attempt.name})
    for checks, replies in zip(course.stages(course.tasks(attempt.lab)[attempt.name]), right_replies, strict=True):
        pipe.send(judge(attempt, checks, answer, replies))


def receive(pipe: Any, timeout: float) -> Verdict:
    try:
        if pipe.poll(timeout):
            return pipe.recv()
        return Verdict("late", f"It didn't finish in {timeout:g} seconds.")
    except (EOFError, OSError):
        return Verdict("wrong", "It ended the Python process.")


def follow(attempt: Attempt, pipe: Any, timeout: float) -> Verdict:
    """Listen to `work` until something goes wrong."""
    pipe.recv()  # the grader's own start doesn't count against the student's time
    loaded = receive(pipe, timeout)
    if loaded != RIGHT:
        return Verdict("unloadable", loaded.fault)

    small = receive(pipe, timeout)
    if small.kind == "late":
        return small._replace(hint="The inputs were small, so look for a loop that never ends.")
    large_check = course.tasks(attempt.lab)[attempt.name].large
    if small != RIGHT or not large_check:
        return small

    large = receive(pipe, timeout)
    if large.kind == "late":
        fault = f"It is right on small inputs, but too slow at the size that the stub gives. {large.fault}"
        return Verdict("late", fault, course.hint(large_check))
    return large


def run(attempt: Attempt, timeout: float) -> Verdict:
    ours, theirs = PROCESSES.Pipe(duplex=False)
    process = PROCESSES.Process(target=work, args=(attempt, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        return follow(attempt, ours, timeout)
    finally:
        process.kill()
        process.join()
        ours.close()
