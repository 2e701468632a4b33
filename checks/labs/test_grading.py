"""The two commands, as a teacher runs them: on a platform's export, and to make the students' folder."""

import ast
import csv
import json
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from labs import grade, hand_out
from labs.grader import course, hand_ins, key, reports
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


def command(script, *arguments, status, folder=ROOT):
    words = [sys.executable, folder / "labs" / script, *map(str, arguments)]
    result = subprocess.run(words, capture_output=True, encoding="utf-8", cwd=folder, timeout=600)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def failures(report):
    return {result["name"]: result for result in results(report) if not result["passed"]}


# A class

HAND_INS = {f"{slip}_lab{lab}.py": slipped(slip) for slip, (lab, _) in SLIPS.items()} | {
    "=1+1_lab3.py": solution(3),
    "group a/Zoë_17_file_/lab3.py": solution(3),
    "group a/Zoë_17_file_/Lab 5.py": solution(5),
    "group b/notebook/lab3.ipynb": notebook("%load_ext autoreload\n!pip list", solution(3)),
    "group b/wrong-notebook/lab3.ipynb": notebook(solution(3), "def bleu(hyps, refs):\n    return 1 / 0"),
    "group b/with-helper/lab3.py": solution(3) + "\nfrom lab3_tools import lcs_length\n",
    "chatty_lab3.py": "import os\nprint('[')\nos.write(1, b'\\xff')\n" + solution(3),
    "colours_lab3.py": "raise ValueError('\\x1b[2J')",
    "crashes_lab3.py": solution(3) + "def clipped_matches(*_): os._exit(0)\ndef break_even(**_): raise SystemExit",
    "exits-at-once_lab3.py": "import sys\nsys.exit(0)",
    "imports_lab3.py": "from labs.solutions.lab3 import *",
    "loops_lab3.py": solution(3) + "def brevity_penalty(*_):\n    while True: pass",
    "no-gradients-on-loading_lab2.py": solution(2) + "torch.set_grad_enabled(False)",
    "own-helper_lab3.py": solution(3) + OWN_HELPER,
    "prompts_lab3.py": "input()",
    "slow_lab3.py": solution(3) + SLOW_LCS,
    "spoils-math_lab3.py": solution(3) + "def precision(*_): math.exp = None",
    "typo_lab3.py": "\ndef precision(:",
    "untouched_lab3.py": (ROOT / "labs/lab3.py").read_text("utf-8"),
}
OTHER_FILES = {
    "group b/with-helper/lab3_tools.py": "from labs.lab3 import Tokens\n" + re.search(
        r"def lcs_length.*?\n\n\n", solution(3), re.S)[0],
    "group b/notebook/.ipynb_checkpoints/lab3-checkpoint.ipynb": notebook(""),
    "late_lab3.zip": "",
    "answers_lab3.pdf": "",
    "answers.py": solution(3),
    "lab3/scratch.py": "print(1)",
}


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("course")
    write(folder / "export", HAND_INS | OTHER_FILES)
    result = command("grade.py", folder / "export", "--json", "--csv", folder / "marks.csv",
                     "--feedback", folder / "feedback", "--timeout", 3, status=1)
    by_student = {report["student"]: report for report in json.loads(result.stdout)}
    return SimpleNamespace(folder=folder, reports=by_student, messages=result.stderr)


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_loses_exactly_its_own_task_and_gets_its_own_hint(marked, slip):
    _, mistake = SLIPS[slip]
    lost = failures(marked.reports[slip])
    assert list(lost) == [mistake.task]
    assert mistake.complaint in lost[mistake.task]["hint"]


@pytest.mark.parametrize("student, faults", {
    "=1+1": {}, "chatty": {}, "group b/notebook": {}, "group b/with-helper": {}, "no-gradients-on-loading": {},
    "own-helper": {},
    "crashes": {"break_even": "SystemExit", "clipped_matches": "It ended the Python process."},
    "group b/wrong-notebook": {"bleu": "Line 2, cell 3: ZeroDivisionError"},
    "loops": {"brevity_penalty": "It didn't finish in 3 seconds."},
    "slow": {"lcs_length": "It is right on small inputs, but too slow"},
    "spoils-math": {"precision": "It returns nothing."},
}.items())
def test_a_file_loses_only_what_is_wrong_in_it(marked, student, faults):
    lost = failures(marked.reports[student])
    assert list(lost) == list(faults)
    assert all(faults[name] in lost[name]["fault"] for name in lost)


@pytest.mark.parametrize("student, error", [("typo", "line 2"), ("prompts", "EOFError"), ("colours", r"\x1b[2J"),
                                            ("exits-at-once", "SystemExit"), ("imports", "ModuleNotFoundError")])
def test_a_file_that_doesnt_load_says_so_once(marked, student, error):
    text = (marked.folder / f"feedback/{student}.txt").read_text("utf-8")
    assert text.count("doesn't load") == text.count(error) == 1
    assert "Tasks: 0 of 5" in text and "Hint" not in text


def test_feedback_has_all_of_a_students_labs_and_no_hint_for_a_stub(marked):
    text = (marked.folder / "feedback/group a/Zoë_17_file.txt").read_text("utf-8")
    assert "Tasks: 5 of 5" in text and "Tasks: 4 of 4" in text
    text = (marked.folder / "feedback/untouched.txt").read_text("utf-8")
    assert text.count("isn't written yet") == 7 and "Hint" not in text


def test_the_table_has_a_row_for_each_student_and_a_column_for_each_task(marked):
    data = (marked.folder / "marks.csv").read_bytes()
    assert data.startswith(b"\xef\xbb\xbf")
    rows = {row["student"]: row for row in csv.DictReader(data.decode("utf-8-sig").splitlines())}
    assert len(rows) == 30
    assert rows["'=1+1"]["lab3 total"] == "7"
    assert [rows["group a/Zoë_17_file"][f"lab{lab} total"] for lab in (3, 5, 6)] == ["7", "6", ""]
    assert [rows["never-cleared"][f"lab6 {name}"] for name in course.tasks(6)] == list("11111101")
    assert rows["typo"]["lab3 total"] == "0" and "doesn't load" in rows["typo"]["note"]
    assert f"--seed {rows['typo']['seed']}." in marked.messages


def test_each_skipped_file_is_named_with_its_reason(marked):
    skipped = dict(re.findall(r"^Skipped .*[/\\](.*): (.*)\.$", marked.messages, re.M))
    assert skipped == {
        "lab3_tools.py": "it is a helper module, which lab3.py imports",
        ".ipynb_checkpoints": "it is hidden, or a program's own copy",
        "late_lab3.zip": "it is an archive, so unpack it first",
        "answers_lab3.pdf": "it is no .py file and no notebook",
        "answers.py": "neither its name nor a folder's has one of lab1 to lab6",
        "scratch.py": "it defines none of lab 3's tasks",
    }


def test_a_pattern_reaches_every_depth_and_a_second_file_keeps_its_own_row(tmp_path):
    write(tmp_path, dict.fromkeys(["a_lab1.py", "b/lab1.py", "b_lab1.py", "c/d/lab1.py", "c/d/e/f_lab1.py"], ""))
    found, skipped = hand_ins.find([f"{tmp_path}/**/*.py"])
    assert [hand_in.student for hand_in in found] == ["a", "b", "b_lab1.py", "c/d/e/f", "c/d"]
    assert skipped == {}


def test_the_lab_is_named_by_the_path_as_given_and_not_by_the_working_folder(tmp_path, monkeypatch):
    write(tmp_path, {"lab2/answers.py": solution(3)})
    monkeypatch.chdir(tmp_path / "lab2")
    found, skipped = hand_ins.find(["answers.py"])
    assert found == [] and "lab1 to lab6" in skipped.popitem()[1]


def test_no_character_of_a_students_steers_the_terminal():
    assert reports.printable("Zoë\x1b[2J\r\n\u202e") == r"Zoë\x1b[2J\r\n\u202e"


def test_the_seed_is_fresh_unless_it_is_given(marked):
    assert len({grade.choose_seed(None) for _ in range(5)}) > 1
    first = marked.reports["mask-after-softmax"]
    again = command("grade.py", first["file"], "--json", "--seed", first["seed"], status=1)
    assert json.loads(again.stdout) == [first]


@pytest.mark.parametrize("arguments, message", [(["runs/absent/lab1.py"], "there is no file runs/absent/lab1.py"),
                                                (["--csv", "LICENSE"], "LICENSE exists already")])
def test_a_wrong_command_grades_nothing(arguments, message, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(sys, "argv", ["grade.py", "labs/lab1.py", *arguments])
    with pytest.raises(SystemExit, match="2"):
        grade.main()
    out, err = capsys.readouterr()
    assert message in err and out == ""


def test_a_solution_gets_full_marks_and_is_told_its_seed():
    out = command("grade.py", "labs/solutions/lab5.py", status=0).stdout
    assert re.search(r"lab 5, seed \d+", out)
    assert "Warm-ups: 2 of 2" in out and "Tasks: 4 of 4" in out


# The students' folder

@pytest.fixture(scope="module")
def handed_out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("out") / "students"
    command("hand_out.py", folder, status=0)
    return folder


def test_the_students_folder_has_no_line_of_a_solution_outside_the_reference_itself(handed_out):
    assert not (handed_out / "labs/solutions").exists() and not (handed_out / "checks").exists()
    given = "\n".join(path.read_text("utf-8") for path in (handed_out / "labs").rglob("*.*") if path.suffix != ".pyc")
    for lab in course.LABS:
        starter = (ROOT / f"labs/lab{lab}.py").read_text("utf-8")
        statements = [ast.get_source_segment(solution(lab), node) for node in ast.walk(ast.parse(solution(lab)))
                      if isinstance(node, ast.Assign | ast.Return)]
        secret = [line.removeprefix("return ") for line in statements if len(line) > 35 and line not in starter]
        assert secret and [line for line in secret if line in given] == []


def test_students_can_check_their_work_without_the_solutions(handed_out, tmp_path):
    write(tmp_path, {f"right_lab{lab}.py": solution(lab) for lab in course.LABS})
    write(tmp_path, {"slip_lab1.py": slipped("mask-after-softmax")})
    write(tmp_path, {"value_lab1.py": solution(1).replace("s @ W.T", "s @ W")})
    *right, slip, value = json.loads(command("grade.py", tmp_path, "--json", status=1, folder=handed_out).stdout)
    assert [failures(report) for report in right] == [{}] * 6
    assert "should be" in failures(value)["additive_energies"]["fault"]
    hints = {name: result["hint"] for name, result in failures(slip).items()}
    assert "before the softmax" in hints.pop("attend")
    assert hints and all(hint.startswith("Mend attend first.") for hint in hints.values())


def test_the_students_grader_refuses_a_seed_that_it_cant_check(monkeypatch):
    monkeypatch.setattr(key, "has_solutions", lambda: False)
    with pytest.raises(ValueError, match="labs/solutions is missing"):
        grade.choose_seed(None)
    monkeypatch.setattr(key, "PRACTICE", ROOT / "LICENSE")  # any file that exists
    monkeypatch.setattr(key, "practice", lambda: {"seed": 7})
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
