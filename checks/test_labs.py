"""The course: the grader passes right answers and refuses wrong ones, and the experiments and the notebook run."""

import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import toy
from conftest import ROOT

import paraphrase
from labs import tasks

LABS = ROOT / "labs"
SOLUTIONS = LABS / "solutions"
MISTAKES = runpy.run_path(str(SOLUTIONS / "mistakes.py"))["MISTAKES"] if SOLUTIONS.exists() else {}
with_solutions = pytest.mark.skipif(not SOLUTIONS.exists(), reason="the solutions have been deleted")
each_lab = pytest.mark.parametrize("lab", tasks.TASKS)

PRECISION = """
from collections import Counter

def precision(hyp, ref, n):
    ours, theirs = (Counter(zip(*(words[i:] for i in range(n)))) for words in (hyp, ref))
    return 100 * (ours & theirs).total() / ours.total()
"""


def defined(source):
    exec(source, names := {"__name__": "answers"})
    return names


def solution(lab):
    return (SOLUTIONS / f"lab{lab}.py").read_text("utf-8")


def grade(*arguments, status, folder=ROOT):
    command = [sys.executable, LABS / "grade.py", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=folder, timeout=300)
    assert result.returncode == status, result.stderr
    return result


def faults(report):
    return {result["name"]: result["fault"] for kind in ("warm_ups", "tasks") for result in report[kind]["results"]}


# The checks

def test_there_are_ten_warm_ups_and_at_least_twenty_tasks_each_with_a_hint():
    assert sum(map(len, tasks.WARM_UPS.values())) == 10
    assert sum(map(len, tasks.TASKS.values())) >= 20
    assert all(tasks.hint(lab, name) for lab in tasks.TASKS for name in tasks.checks(lab))


@each_lab
def test_an_untouched_starter_scores_zero(lab):
    answers = runpy.run_path(str(LABS / f"lab{lab}.py"))
    for name in tasks.checks(lab):
        assert "isn't written yet" in tasks.fault(answers, lab, name)


@with_solutions
@each_lab
def test_a_solution_passes_under_other_seeds_too(lab):
    answers = defined(solution(lab))
    for name in tasks.checks(lab):
        assert tasks.fault(answers, lab, name, seed=7219) == ""


@with_solutions
@each_lab
def test_every_task_has_a_typical_mistake_and_each_is_refused_for_its_own_reason(lab):
    assert {mistake.task for mistake in MISTAKES[lab]} == set(tasks.checks(lab))
    for mistake in MISTAKES[lab]:
        assert solution(lab).count(mistake.right) == 1, mistake
        answers = defined(solution(lab).replace(mistake.right, mistake.wrong))
        assert mistake.complaint in tasks.fault(answers, lab, mistake.task), mistake


@with_solutions
@each_lab
def test_a_solution_is_its_starter_with_the_stubs_filled_in(lab):
    lines = (LABS / f"lab{lab}.py").read_text("utf-8").splitlines(keepends=True)
    pattern = ""
    for line in lines:
        if "raise NotImplementedError" in line:
            pattern += r"(?:    .*\n)+"
        else:
            pattern += re.escape(re.sub(r"  # noqa.*", "", line))
    assert re.fullmatch(pattern, re.sub(r"  # noqa.*", "", solution(lab)))


def test_the_seed_decides_the_inputs_so_that_remembered_results_fail():
    remembered = {}

    def remember(hyp, ref):
        return remembered.setdefault(repr([hyp, ref]), results.pop())

    def recite(hyp, ref):
        return remembered.get(repr([hyp, ref]), 0.0)

    results = []
    with pytest.MonkeyPatch.context() as patch:  # listen in on what the check expects under seed 0
        rouge_l = tasks.metrics.rouge_l
        patch.setattr(tasks.metrics, "rouge_l", lambda *pair: results.append(rouge_l(*pair)) or results[-1])
        assert tasks.fault({"rouge_l": remember}, 3, "rouge_l", seed=0) == ""
    assert tasks.fault({"rouge_l": recite}, 3, "rouge_l", seed=0) == ""
    assert "should be" in tasks.fault({"rouge_l": recite}, 3, "rouge_l", seed=1)


@pytest.mark.parametrize("lab, name, source", [
    (3, "bleu", "from metrics import bleu"),
    (4, "draw", "import redecode\ndef draw(*arguments): return redecode.draw(*arguments)"),
])
def test_the_projects_own_code_is_no_answer(lab, name, source):
    assert "Write this one yourself" in tasks.fault(defined(source), lab, name)


# The commands

def test_no_students_file_spoils_the_grading_of_the_class(tmp_path):
    files = {
        "chatty": "import os\nprint('[')\nos.write(1, b'\\xff')\n" + PRECISION,
        "exits": PRECISION + "def break_even(**scores): raise SystemExit\ndef bleu(*_): __import__('os')._exit(0)",
        "exits-at-once": "import sys\nsys.exit(0)",
        "imports": "from solutions.lab3 import *",
        "loops": PRECISION + "def break_even(**scores):\n    while True: pass\ndef rouge_l(*_): return -1",
        "prompts": "input()",
        "right": PRECISION,
        "typo": "\ndef precision(:",
    }
    for student, source in files.items():
        (tmp_path / f"{student}_lab3.py").write_text(source)
    reports = json.loads(grade("--json", "--seed", 5, "--timeout", 3, "*.py", status=1, folder=tmp_path).stdout)
    assert {report["seed"] for report in reports} == {5}
    scores = {report["file"].removesuffix("_lab3.py"): report["warm_ups"]["score"] for report in reports}
    assert scores == {student: int(PRECISION in source) for student, source in files.items()}

    found = {report["file"].removesuffix("_lab3.py"): faults(report) for report in reports}
    assert "SystemExit" in found["exits"]["break_even"]
    assert found["exits"]["bleu"] == "It ended the Python process."
    assert found["exits"]["rouge_l"] == "The file doesn't define rouge_l."
    assert found["loops"]["break_even"] == "It didn't finish in 3 seconds."
    assert "is -1, but should be" in found["loops"]["rouge_l"]  # the tasks after the loop are still graded
    assert "ModuleNotFoundError" in found["imports"]["bleu"]
    assert "EOFError" in found["prompts"]["bleu"]
    assert "SyntaxError" in found["typo"]["bleu"] and "line 2" in found["typo"]["bleu"]


@with_solutions
def test_a_solution_gets_full_marks_from_the_command():
    out = grade(SOLUTIONS / "lab5.py", status=0).stdout
    assert "Warm-ups: 2 of 2" in out and "Tasks: 4 of 4" in out
    assert "FAIL" not in out


def test_a_missing_file_is_an_error_and_nothing_is_graded():
    result = grade("labs/lab1.py", "runs/absent/lab1.py", status=2)
    assert "there is no file runs/absent/lab1.py" in result.stderr
    assert result.stdout == ""


def test_the_answers_option_checks_that_file_and_never_the_solutions(tmp_path):
    answers = tmp_path / "answers.py"
    answers.write_text(PRECISION)
    command = [sys.executable, "-m", "pytest", "checks/test_docs.py", "-k", "lab3", "--answers", answers]
    out = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=ROOT).stdout
    assert "1 failed, 1 passed" in out
    assert "The file doesn't define break_even.\nHint: " in out


# The handouts, the experiments and the notebook

@each_lab
def test_a_handout_names_every_task_and_its_links_and_commands_exist(lab):
    text = (LABS / f"lab{lab}.md").read_text("utf-8")
    assert re.findall(r"^\| `(\w+)` \|", text, re.M) == list(tasks.checks(lab))
    assert all((LABS / target).exists() for target in re.findall(r"\]\(([^)#]+)", text))
    commands = [shlex.split(line)[1:] for line in re.findall(r"^python .*", text, re.M)]
    assert ["labs/grade.py", f"labs/lab{lab}.py"] in commands
    for script, *arguments in commands:
        assert (ROOT / script).exists()
        if script == "paraphrase.py":
            paraphrase.parse_arguments(arguments)


@pytest.fixture
def briefly(monkeypatch, tmp_path):
    """In an empty folder, every training takes one epoch over a small corpus."""
    fit, pairs, attachment = paraphrase.fit, toy.pairs, toy.attachment
    monkeypatch.setattr(paraphrase, "fit", lambda *data, **flags: fit(*data, **flags | dict(epochs=1)))
    monkeypatch.setattr(toy, "pairs", lambda count=0: pairs(2020 if count > 2000 else 240))
    monkeypatch.setattr(toy, "attachment", lambda count=0: attachment(120))
    monkeypatch.chdir(tmp_path)


@with_solutions
@pytest.mark.parametrize("lab, rows, pictures", [(1, "Additive Multiplicative Average", 3), (2, "rnn shuffled", 4),
                                                 (4, "plain multisample free", 1), (5, "start_a: start_b:", 0)])
def test_an_experiment_runs_to_its_end(briefly, capsys, lab, rows, pictures):
    names = defined(solution(lab))
    names["STEPS"] = 2
    names["main"]()
    assert set(rows.split()) <= set(re.findall(r"^\S+", capsys.readouterr().out, re.M))
    assert len([*Path("runs").glob("*.svg"), *Path("runs").glob("*/*.html")]) == pictures


@with_solutions
def test_lab_3_gives_a_run_the_scores_that_the_project_gave_it(trained, capsys):
    run = trained("rnn", "--epochs", "6")
    defined(solution(3))["main"](run)
    out = capsys.readouterr().out
    bleu, _, rouge = re.search(r"^the model (.*)", out, re.M)[1].split()[:3]
    assert float(bleu) > 0
    assert f"The project gave the model BLEU {bleu} and ROUGE-L {rouge}." in out


def test_the_notebook_was_run_in_order_and_its_code_still_runs(briefly):
    cells = json.loads((LABS / "tour.ipynb").read_text("utf-8"))["cells"]
    cells = [cell for cell in cells if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    names = {"__name__": "__main__"}
    for cell in cells:
        exec("".join(cell["source"]), names)
    assert "<svg" in "".join(cells[-1]["outputs"][-1]["data"]["text/html"])
