"""Marking a file: what costs points and what doesn't, the limits, the commands, and the students' folder."""

import ast
import csv
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hand_in_files import notebook, slipped, solution, write

from labs import grade, hand_out
from labs.grader import answer_key, attempt, course, feedback, hand_ins, loading, marking
from labs.grader.checking import ROOT
from labs.grader.marking import results
from labs.solutions.mistakes import SLIPS

SLOW_LCS = """
def lcs_length(a, b):
    if not a or not b:
        return 0
    if a[-1] == b[-1]:
        return lcs_length(a[:-1], b[:-1]) + 1
    return max(lcs_length(a[:-1], b), lcs_length(a, b[:-1]))
"""
OWN_HELPER = """
def lcs_length(a, b, scale=1, right=lcs_length):
    return scale * right(a, b)

def rouge_l(hyp, ref):
    return lcs_length(hyp, ref, scale=200) / max(len(hyp) + len(ref), 1)
"""
NO_MODULES = loading.Modules({}, frozenset(), frozenset())
NO_PIPE = SimpleNamespace(send=lambda message: None)
RIGHT_REPLIES = cache(answer_key.right_replies)


def command(script, *arguments, status, folder=ROOT, **options):
    words = [sys.executable, folder / "labs" / script, *map(str, arguments)]
    result = subprocess.run(words, capture_output=True, encoding="utf-8", cwd=folder, timeout=600, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def failures(report):
    return {result["name"]: result for result in results(report) if not result["passed"]}


@pytest.fixture
def mark(tmp_path, monkeypatch):
    """Marks the hand-in among some files. Every task runs in this process, which is quick on every system."""
    def run(task, timeout):
        right_replies = RIGHT_REPLIES(task.lab, task.name, task.seed)
        with torch.enable_grad():  # and so it is afterwards, whatever the file does
            answers, notes = attempt.load(task, timeout, NO_PIPE)
            verdicts = attempt.stage_verdicts(task, answers, right_replies)
            return next((verdict for verdict in verdicts if verdict != attempt.RIGHT), attempt.RIGHT), notes

    def mark(files):
        write(tmp_path, files)
        (hand_in,), _ = hand_ins.find([str(tmp_path)])
        return marking.mark(hand_in, seed=0, timeout=30)

    monkeypatch.setattr(marking, "run", run)
    monkeypatch.setattr(attempt, "cpu_limit", lambda seconds, pipe: nullcontext())
    monkeypatch.setattr(course, "TRIALS", 1)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    return mark


# What costs points

@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_loses_exactly_its_own_task_and_gets_its_own_hint(mark, slip):
    lab, mistake = SLIPS[slip]
    report = mark({f"lab{lab}.py": slipped(slip)})
    assert list(failures(report)) == [mistake.task]
    assert mistake.complaint in failures(report)[mistake.task]["hint"]
    assert report["notes"] == []


@pytest.mark.parametrize("lab", course.LABS)
def test_a_starter_loads_without_a_note(mark, lab):
    starter = attempt.Attempt(ROOT / f"labs/lab{lab}.py", lab, "", 0, True, NO_MODULES, {})
    names, notes = attempt.load(starter, 30, NO_PIPE)
    assert notes == [] and names.keys() >= course.tasks(lab).keys()


@pytest.mark.parametrize("cell, note", [
    ("! pip list", "Left out line 1, cell 3, which is for Jupyter or the shell."),
    ("%%bash\necho it's here", "Left out a cell with a syntax error, at line 2, cell 3"),
    ("if True:\n    files = !ls\nmath.exp?", "Left out line 2, cell 3, which"),
    ("name = input()\nprint(name)", "Went on after an error. Line 2, cell 3: NameError"),
    ("bleu = bleu([], [])", "Put back the earlier values of bleu."),
    ("sum = 0\nfor max in [1, 2]: sum += max\ndel ngrams", "Put back the earlier values of max, ngrams, sum."),
    ("from google.colab import drive\nraise SystemExit", "Went on after an error. Line 2, cell 3: SystemExit"),
    ("from absent import *", "Went on after an error. Line 1, cell 3: ModuleNotFoundError"),
    ("to do: ask about (this", "syntax error"),
])
def test_a_cell_that_defines_nothing_costs_no_points_and_gets_a_note(mark, cell, note):
    report = mark({"lab3.ipynb": notebook(solution(3), cell)})
    assert failures(report) == {}
    assert note in " ".join(feedback.full_text(report | {"file": ""}).split())


def with_orders(above, below=""):
    """Lab 3's solution, with a bleu that needs a variable."""
    code = solution(3).replace("for n in 1, 2, 3, 4:", "for n in sorted(ORDERS):")
    return code.replace("# Warm-ups", above) + below


FILLED = "ORDERS = set()\nfor n in range(4):\n    ORDERS.add(n + 1)\n"
SET_UP_LAST = "def set_up():\n    global ORDERS\n    ORDERS = 1, 2, 3, 4\nset_up()"


@pytest.mark.parametrize("lab, code", [
    (3, with_orders(FILLED, "sum = 0\nORDERS = [1]")),
    (3, with_orders("", "ORDERS = ()\nfor n in 1, 2, 3, 4:\n    ORDERS += (n,)\nsum = 0")),
    (3, with_orders("ORDERS = None", SET_UP_LAST)),
    (3, solution(3).replace("# Tasks", "sum = min = 0\nprecision = precision(['a'], ['a'], 1)")),
    (3, solution(3).replace("def ngrams", "def unused") + "len = 3\n" + re.findall("def ngrams.*\n.*", solution(3))[0]),
    (4, solution(4) + "P, R = 0.5, 0.25\nF = 2 * P * R / (P + R)\ntorch.set_default_device('meta')"),
], ids=["filled by a loop", "built last", "replaced on purpose", "scratch between tasks", "a helper last", "F"])
def test_what_sets_a_variable_up_is_run_and_scratch_work_replaces_no_name(mark, lab, code):
    assert failures(mark({f"lab{lab}.py": code})) == {}


def test_a_slip_costs_only_its_own_task_in_a_file_that_replaces_a_variable_on_purpose(mark):
    code = with_orders("ORDERS = None", SET_UP_LAST).replace("allowed |= ", "allowed += ")
    assert list(failures(mark({"lab3.py": code}))) == ["clipped_matches"]


def test_the_last_definition_counts(mark):
    setting_up = "%%time\nSCALE = {}\nfor n in [1, 2]:\n    SCALE[n] = (301\n        % 201)\nclass Holder: pass"
    later = "Holder.right = precision\ndef precision(hyp, ref, n): return Holder.right(hyp, ref, n) * SCALE[n] / 100"
    report = mark({"lab3.ipynb": notebook(solution(3), setting_up, later, "def bleu(hyps, refs):\n    return 1 / 0")})
    assert list(failures(report)) == ["bleu"]
    assert "Line 2, cell 5: ZeroDivisionError" in failures(report)["bleu"]["fault"]


WITH_A_HELPER = solution(3) + "\nfrom {} import lcs_length\n"
HELPER = "from labs.lab3 import Tokens\n" + re.search(r"def lcs_length.*?\n\n\n", solution(3), re.S)[0]


@pytest.mark.parametrize("files", [
    {"lab3.py": solution(3) + OWN_HELPER},
    {"lab2.py": solution(2) + "ON = torch.set_grad_enabled(False)\ndef reach(A, depth, right=reach, _=ON):\n"
                              "    return right(A, depth)"},
    {"lab3.py": WITH_A_HELPER.format("lab3_tools"), "lab3_tools.py": HELPER},
    {"doe_1_5_lab3-1.py": WITH_A_HELPER.format("lab3_more"), "doe_1_6_lab3_more-1.py": HELPER, "roe_2_7_more.py": ""},
    {"lab3.py": solution(3).replace("import math", "import absent as pd, math")},
    {"lab3.py": solution(3).replace("from collections import Counter", "from collections import Absent, Counter")},
    {"lab3.py": solution(3).replace("    product = 1.0", "    import absent, math as m\n    product = m.exp(0)")},
], ids=["own helper", "no gradients on loading", "a module beside it", "a module that Canvas renamed",
        "an unused import", "an unused name", "an unused import in a function"])
def test_a_right_answer_in_an_unusual_file_gets_full_marks(mark, files):
    assert failures(mark(files)) == {}


# Nobody is marked on another student's file

RIGHT_HELPER = HELPER.removeprefix("from labs.lab3 import Tokens\n")
WRONG_HELPER = "def lcs_length(a, b): return -1"


def lcs_length_of(file):
    """The verdict on one file in a class's folder, from a process of its own."""
    (hand_in,), _ = hand_ins.find([str(file)])
    return attempt.run(attempt.Attempt(file, 3, "lcs_length", 0, True, hand_in.modules, {}), 30)


@pytest.mark.parametrize("first, second", [
    ("anon_Ab3xZ_50001_", "anon_Cd4yW_50002_"),
    ("Jan Doe_71_assignsubmission_file_", "Jan Doe_72_assignsubmission_file_"),
    ("kim_", "kim_lee_")], ids=["anonymous Canvas", "Moodle's namesakes", "no platform"])
def test_each_student_imports_their_own_module_of_a_name(tmp_path, first, second):
    write(tmp_path, {f"{first}lab3.py": WITH_A_HELPER.format("tools"), f"{first}tools.py": RIGHT_HELPER,
                     f"{second}lab3.py": WITH_A_HELPER.format("tools"), f"{second}tools.py": WRONG_HELPER})
    assert lcs_length_of(tmp_path / f"{first}lab3.py") == (attempt.RIGHT, [])
    assert "is -1" in lcs_length_of(tmp_path / f"{second}lab3.py")[0].fault


@pytest.mark.parametrize("module, file", [("tools", "tools.py"), ("tools", "lee_tools.py"),
                                          ("lee_lab3", "lee_lab3.py")])
def test_a_module_that_may_be_a_classmates_is_not_imported(tmp_path, module, file):
    borrowing = f"import os, sys\nsys.path.append(os.path.dirname(__file__))\nfrom {module} import lcs_length"
    write(tmp_path, {"kim_lab3.py": borrowing, file: RIGHT_HELPER, "lee_lab3.py": solution(3)})
    verdict, notes = lcs_length_of(tmp_path / "kim_lab3.py")
    assert verdict.kind == "unwritten" and "ModuleNotFoundError" in notes[0]


def test_an_unused_import_in_a_students_module_costs_no_points(tmp_path):
    write(tmp_path, {"lab3.py": WITH_A_HELPER.format("tools"), "tools.py": "import absent\n" + RIGHT_HELPER})
    verdict, notes = lcs_length_of(tmp_path / "lab3.py")
    assert verdict == attempt.RIGHT and notes[0].startswith("In tools.py: Went on after an error. Line 1")


def test_a_classmates_file_doesnt_hide_one_of_pythons_modules(tmp_path):
    write(tmp_path, {"kim_lab3.py": solution(3) + "from colorsys import ONE_THIRD as lcs_length\n" + RIGHT_HELPER,
                     "lee_lab3.py": "", "colorsys.py": "raise SystemExit"})
    assert lcs_length_of(tmp_path / "kim_lab3.py") == (attempt.RIGHT, [])


# Each task's own process

def tried(folder, code, name, timeout=30):
    write(folder, {"lab3.py": code})
    return attempt.run(attempt.Attempt(folder / "lab3.py", 3, name, 0, True, NO_MODULES, {}), timeout)


@pytest.mark.parametrize("code, name, fault", [
    ("def clipped_matches(*_): os._exit(0)", "clipped_matches", "It ended the Python process."),
    ("def break_even(**_): raise SystemExit", "break_even", "SystemExit"),
    ("def brevity_penalty(*_):\n    while True: pass", "brevity_penalty", "It didn't finish in 0.5 seconds of CPU"),
    (SLOW_LCS, "lcs_length", "It is right on small inputs, but too slow"),
], ids=["crashes", "exits", "loops", "slow"])
def test_an_answer_that_doesnt_return_is_told_why(tmp_path, code, name, fault):
    verdict, _ = tried(tmp_path, solution(3) + code, name, timeout=0.5)
    assert fault in verdict.fault


def test_scratch_work_that_stalls_or_crashes_is_left_out_and_no_file_is_replaced(tmp_path, monkeypatch):
    scratch = "while True: pass\nos._exit(0)\nraise MemoryError\nopen('lab3.py', 'w')"
    write(tmp_path, {"lab3.py": with_orders(f"{scratch}\n{FILLED}")})
    monkeypatch.chdir(tmp_path)
    bleu = attempt.Attempt(Path("lab3.py"), 3, "bleu", 0, True, NO_MODULES, {})
    verdict, notes = marking.mark_task(bleu, timeout=0.3)
    assert verdict == attempt.RIGHT and scratch in Path("lab3.py").read_text("utf-8")
    assert notes[:2] == ["Left out line 19. It didn't finish in 0.3 seconds of CPU time.",
                         "Left out line 20. It ended the Python process."]
    assert attempt.run(bleu._replace(name="precision"), 0.3) == (attempt.RIGHT, notes)  # it doesn't stall again


def test_time_spent_waiting_as_on_a_busy_machine_doesnt_count(tmp_path):
    waits = "import time\ndef break_even(right=break_even, **values):\n    time.sleep(0.1)\n    return right(**values)"
    assert tried(tmp_path, solution(3) + waits, "break_even", timeout=0.3) == (attempt.RIGHT, [])


def test_an_answer_that_sleeps_is_ended_by_the_wall_clock(monkeypatch):
    monkeypatch.setattr(attempt, "LEAST_WAIT", 0)
    ours, _theirs = attempt.PROCESSES.Pipe(duplex=False)
    assert attempt.receive(ours, timeout=0.01) == ("slow", "It hadn't finished after 0.1 seconds.", "")


def test_a_process_that_dies_as_it_starts_is_no_fault_of_the_students(tmp_path):
    no_such_task = attempt.Attempt(tmp_path / "lab3.py", 3, "absent", 0, True, NO_MODULES, {})  # fails before it loads
    assert attempt.run(no_such_task, 30) == (attempt.Verdict("unstarted"), [])


def test_the_solutions_cant_be_imported(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "labs.solutions.lab3", raising=False)  # other tests import it, as no grader does
    verdict, notes = tried(tmp_path, "from labs.solutions.lab3 import *", "bleu")
    assert verdict.kind == "unwritten" and "ModuleNotFoundError" in notes[0]


# The command

def test_the_command_marks_a_folder_whatever_its_files_print_or_spoil(tmp_path):
    spoils = "def precision(*_):\n    print('['); os.write(1, b'\\xff'); math.exp = None\n"
    spoils += "    raise ValueError('⊕\\x1b')"
    write(tmp_path / "export", {"Zoë_lab3.py": solution(3) + spoils, "typo_lab3.py": "\ndef precision(:"})
    result = command("grade.py", tmp_path / "export", "--csv", tmp_path / "marks.csv", "--feedback", tmp_path / "texts",
                     status=1, env=os.environ | {"PYTHONIOENCODING": "cp1252"})  # as on Windows, when redirected
    assert "Zoë_lab3.py: 6 of 7." in result.stdout

    data = (tmp_path / "marks.csv").read_bytes()
    assert data.startswith(b"\xef\xbb\xbf")
    rows = {row["student"]: row for row in csv.DictReader(data.decode("utf-8-sig").splitlines())}
    assert [rows["Zoë"][f"lab3 {name}"] for name in course.tasks(3)] == list("0111111")
    assert rows["typo"]["lab3 total"] == "0" and "doesn't load" in rows["typo"]["note"]
    assert f"--seed {rows['typo']['seed']}." in result.stderr

    assert r"ValueError: ⊕\x1b" in (tmp_path / "texts/Zoë.txt").read_text("utf-8")
    text = (tmp_path / "texts/typo.txt").read_text("utf-8")
    assert text.count("doesn't load") == text.count("line 2") == 1
    assert "Tasks: 0 of 5" in text and "Hint" not in text


def test_the_seed_is_fresh_unless_it_is_given_and_a_solution_gets_full_marks(mark, monkeypatch, capsys):
    assert len({grade.choose_seed(None) for _ in range(5)}) > 1
    monkeypatch.setattr(sys, "argv", ["grade.py", str(ROOT / "labs/solutions/lab5.py"), "--seed", "7"])
    assert grade.main() == 0
    out = capsys.readouterr().out
    assert "lab 5, seed 7" in out and "Warm-ups: 2 of 2" in out and "Tasks: 4 of 4" in out


def test_no_character_of_a_students_steers_the_terminal():
    assert feedback.printable("Zoë\x1b[2J\r\n\u202e") == r"Zoë\x1b[2J\r\n\u202e"


@pytest.mark.parametrize("arguments, message", [(["runs/absent/lab1.py"], "there is no file runs/absent/lab1.py"),
                                                (["--csv", "LICENSE"], "LICENSE exists already")])
def test_a_wrong_command_grades_nothing(arguments, message, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(sys, "argv", ["grade.py", "labs/lab1.py", *arguments])
    with pytest.raises(SystemExit, match="2"):
        grade.main()
    out, err = capsys.readouterr()
    assert message in err and out == ""


# The students' folder

@pytest.fixture(scope="module")
def handed_out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("out") / "students"
    hand_out.hand_out(folder)
    return folder


def test_the_students_folder_has_no_line_of_a_solution_outside_the_reference_itself(handed_out):
    assert not (handed_out / "labs/solutions").exists() and not (handed_out / "tests").exists()
    given = "\n".join(path.read_text("utf-8") for path in (handed_out / "labs").rglob("*.*") if path.suffix != ".pyc")
    for lab in course.LABS:
        starter = (ROOT / f"labs/lab{lab}.py").read_text("utf-8")
        statements = [ast.get_source_segment(solution(lab), node) for node in ast.walk(ast.parse(solution(lab)))
                      if isinstance(node, ast.Assign | ast.Return)]
        secret = [line.removeprefix("return ") for line in statements if len(line) > 35 and line not in starter]
        assert secret and [line for line in secret if line in given] == []


def test_the_students_pages_link_to_nothing_that_they_dont_get(handed_out):
    assert not (handed_out / "docs/teaching.md").exists()
    for page in [*handed_out.rglob("*.md"), *handed_out.rglob("*.ipynb")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page}: {target}"
    assert "](../labs/lab1.md)" in (handed_out / "docs/labs.md").read_text("utf-8")


def test_the_students_key_passes_every_solution(handed_out):
    practice = json.loads((handed_out / "labs/grader/practice.json").read_text("utf-8"))
    for lab in course.LABS:
        for name, task in course.tasks(lab).items():
            small = course.stages(task)[0]
            course.examine(small, answer_key.solutions(lab)[name], practice["seed"], practice[f"lab{lab}"][name][0])


def test_students_can_check_their_work_without_the_solutions(handed_out, tmp_path):
    write(tmp_path, {"lab1.py": slipped("mask-after-softmax").replace("(query[:, None] * h).sum", "(h * h).sum")})
    report, = json.loads(command("grade.py", tmp_path, "--json", status=1, folder=handed_out).stdout)
    assert "should be" in failures(report)["multiplicative_energies"]["fault"]
    hints = {name: result["hint"] for name, result in failures(report).items()}
    assert list(hints) == ["attend", "Additive", "multiplicative_energies", "Multiplicative", "Average"]
    assert "before the softmax" in hints["attend"]
    assert hints["Additive"].startswith("Mend attend first.")


def test_the_students_grader_refuses_a_seed_that_it_cant_check(monkeypatch):
    monkeypatch.setattr(answer_key, "has_solutions", lambda: False)
    with pytest.raises(ValueError, match="labs/solutions is missing"):
        grade.choose_seed(None)
    monkeypatch.setattr(answer_key, "PRACTICE", ROOT / "LICENSE")  # any file that exists
    monkeypatch.setattr(answer_key, "practice", lambda: {"seed": 7})
    assert grade.choose_seed(None) == grade.choose_seed(7) == 7
    with pytest.raises(ValueError, match="Leave out --seed"):
        grade.choose_seed(8)


def test_a_starter_that_the_teacher_filled_in_is_not_handed_out(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "labs", tmp_path / "labs")
    write(tmp_path, {"labs/lab4.py": solution(4)})
    monkeypatch.setattr(hand_out, "ROOT", tmp_path)
    with pytest.raises(ValueError, match="labs/lab4.py has answers"):
        hand_out.hand_out(tmp_path / "out")
    assert not (tmp_path / "out").exists()
