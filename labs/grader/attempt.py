"""One try at one task, in a process of its own: whatever an answer does there, the next task starts clean.

The student's file runs from top to bottom, without any statement that fails or stalls. Scratch work can't replace a
name that had its value at the definition above it, so `sum = 0` or `bleu = bleu(hyps, refs)` costs no points.
"""

import contextlib
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch

from labs.grader import answer_key, course, loading
from labs.grader.checking import Answer, Check, WrongAnswer, hint_of
from labs.grader.loading import Modules, describe

if sys.platform == "linux":
    import resource

MEMORY = 2 * 2**30  # bytes that a student's file may take, so that a list that grows for ever can't fill the machine
LEAST_WAIT = 120    # seconds of wall time. The limits are in CPU time, and this one only ends an answer that sleeps
SCRATCH_TIME = 3    # seconds of CPU time for a statement that is no definition, such as one that trains a model
PUT_BACK = "Put back the earlier values of"
# A fork has torch loaded already. macOS can't fork safely but from a server, and Windows not at all.
PROCESSES: Any = multiprocessing.get_context({"linux": "fork", "win32": "spawn"}.get(sys.platform, "forkserver"))
PROCESSES.set_forkserver_preload([__name__])


class Verdict(NamedTuple):
    kind: Literal["right", "wrong", "unwritten", "slow", "stalled", "unloadable", "unstarted"]
    fault: str = ""
    hint: str = ""


RIGHT = Verdict("right")


class Attempt(NamedTuple):
    path: Path
    lab: int
    name: str
    seed: int
    right_helpers: bool  # the solutions stand in for the lab's other tasks
    modules: Modules
    stalls: dict[int, str]  # why each of the file's statements is left out, by number. All tries at a file share them
    puts_back: bool = True  # or else names are replaced as in plain Python


def set_apart(folder: str) -> None:
    """Keep a student's code from the report, the screen, the working folder, the machine's memory and the solutions."""
    os.chdir(folder)
    os.environ["MPLBACKEND"] = "agg"  # or a plot would wait for someone to close its window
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
    except WrongAnswer as wrong:
        return Verdict("wrong", str(wrong), hint_of(wrong) or usual_hint)
    except NotImplementedError as error:
        return Verdict("unwritten", describe(error, attempt.path))
    except (Exception, SystemExit) as error:
        return Verdict("wrong", describe(error, attempt.path), hint_of(error) or usual_hint)
    return RIGHT


def stage_verdicts(attempt: Attempt, answers: dict[str, Any], right_replies: list[Any]) -> Iterator[Verdict]:
    torch.set_grad_enabled(True)  # whatever the file set as it loaded
    torch.set_default_dtype(torch.float32)
    torch.set_default_device(None)
    answer = answers.get(attempt.name)
    if attempt.right_helpers:
        solutions = answer_key.solutions(attempt.lab)
        answers.update({name: right for name, right in solutions.items() if name != attempt.name})
    for checks, replies in zip(course.stages(course.tasks(attempt.lab)[attempt.name]), right_replies, strict=True):
        yield judge(attempt, checks, answer, replies)


@contextlib.contextmanager
def cpu_limit(seconds: float, pipe: Any) -> Iterator[None]:
    """Tell the grader if this block takes too much CPU time. Other work on the machine doesn't count towards that."""
    deadline = time.process_time() + seconds
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(0.05):
            if time.process_time() > deadline:
                pipe.send(Verdict("slow", f"It didn't finish in {seconds:g} seconds of CPU time."))
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


def put_back(kept: dict[str, Any], names: dict[str, Any]) -> set[str]:
    """Give the names their kept values, and return those that had another."""
    replaced = {name for name in kept if names.get(name) is not kept[name]}
    names.update(kept)
    return replaced - {"__doc__"}


def load(attempt: Attempt, timeout: float, pipe: Any) -> tuple[dict[str, Any], list[str]]:
    """The file's globals, and notes on what was left out or undone."""
    statements, notes = loading.read(attempt.path)
    module = loading.new_module(attempt.path, attempt.modules, notes)
    names = vars(module)
    kept = dict(names) if attempt.puts_back else {}
    replaced = set()
    for number, statement in enumerate(statements):
        if number in attempt.stalls:
            where = loading.place(attempt.path, statement.cell, statement.node.lineno)
            notes.append(f"Left out {where}. {attempt.stalls[number]}")
            continue
        is_definition = statement.is_definition()
        if is_definition:
            replaced |= put_back(kept, names)
        pipe.send(number)
        with cpu_limit(timeout if is_definition else min(timeout, SCRATCH_TIME), pipe):
            if fault := loading.execute(statement, module, attempt.path):
                notes.append(fault)
        if is_definition and attempt.puts_back:
            kept = dict(names)
    replaced |= put_back(kept, names)
    if replaced:
        notes.append(f"{PUT_BACK} {', '.join(sorted(replaced))}.")
    return names, notes


def work(attempt: Attempt, timeout: float, folder: str, pipe: Any) -> None:
    """The student's process. It reports that it has started, each statement's number, the notes, and the verdicts."""
    torch.set_num_threads(1)
    right_replies = answer_key.right_replies(attempt.lab, attempt.name, attempt.seed)
    attempt = attempt._replace(path=attempt.path.absolute())
    set_apart(folder)
    pipe.send(RIGHT)

    try:
        answers, notes = load(attempt, timeout, pipe)
    except BaseException as error:
        pipe.send(Verdict("wrong", describe(error, attempt.path)))
        return
    pipe.send(notes)

    verdicts = stage_verdicts(attempt, answers, right_replies)
    for _ in right_replies:
        with cpu_limit(timeout, pipe):
            verdict = next(verdicts)
        pipe.send(verdict)


def receive(pipe: Any, timeout: float) -> Any:
    wait = max(LEAST_WAIT, 10 * timeout)
    try:
        if pipe.poll(wait):
            return pipe.recv()
        return Verdict("slow", f"It hadn't finished after {wait:g} seconds.")
    except (EOFError, OSError):
        return Verdict("wrong", "It ended the Python process.")


def follow(attempt: Attempt, pipe: Any, timeout: float) -> tuple[Verdict, list[str]]:
    """Listen to `work` until something goes wrong."""
    try:
        pipe.recv()  # the grader's own start has no limit: on Windows it loads torch, which a busy machine does slowly
    except (EOFError, OSError):
        return Verdict("unstarted"), []
    running = None
    while isinstance(notes := receive(pipe, timeout), int):
        running = notes
    if isinstance(notes, Verdict):
        if running is None:
            return Verdict("unloadable", notes.fault), []
        attempt.stalls[running] = notes.fault
        return Verdict("stalled"), []

    small = receive(pipe, timeout)
    if small.kind == "slow":
        return small._replace(hint="The inputs were small, so look for a loop that never ends."), notes
    large_check = course.tasks(attempt.lab)[attempt.name].large
    if small != RIGHT or not large_check:
        return small, notes

    large = receive(pipe, timeout)
    if large.kind == "slow":
        fault = f"It is right on small inputs, but too slow at the size that the stub gives. {large.fault}"
        return Verdict("slow", fault, course.hint(large_check)), notes
    return large, notes


def run(attempt: Attempt, timeout: float) -> tuple[Verdict, list[str]]:
    """The verdict, and the notes on how the file loaded."""
    ours, theirs = PROCESSES.Pipe(duplex=False)
    with ours, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        process = PROCESSES.Process(target=work, args=(attempt, timeout, folder, theirs), daemon=True)
        try:
            with theirs:
                process.start()
        except OSError:
            return Verdict("unstarted"), []
        try:
            return follow(attempt, ours, timeout)
        finally:
            process.kill()
            process.join()
