"""The manual says what is so: its commands run, its names exist, its tables match and its labs can be solved."""

import importlib
import re
import runpy
import shlex
from functools import reduce

import pytest
import torch
from conftest import ROOT, TINY

import experiments
import generation
import paraphrase
import results_tables
import runfolder
from hyperparameters import Settings, resolve, resolve_from
from labs import tasks

PAGES = [ROOT / "README.md", ROOT / "results/README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


def commands(*pages):
    lines = [line for page in pages for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    return [shlex.split(line, comments=True)[2:] for line in lines if line.startswith("python paraphrase.py")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_names_links_and_flags_exist(page):
    text = page.read_text("utf-8")
    for module, path in re.findall(r"`(\w+)\.([\w.]+)`", text):
        if (ROOT / f"{module}.py").exists() and path != "py":
            reduce(getattr, path.split("."), importlib.import_module(module))
    assert all((page.parent / target).exists() for target in re.findall(r"\]\((?!http)([^)#]+)", text))
    assert all(paraphrase.parse_arguments(command) for command in commands(page))
    tour = (ROOT / "test_all.py").read_text("utf-8")
    assert all(f"def {name}" in tour for name in re.findall(r"`(test_[ab]_\w+)`", text))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", text):
        headings = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text("utf-8"), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("pages", [["docs/commands.md", "docs/generate.md", "docs/data.md", "docs/metrics.md"]])
def test_the_commands_run_at_a_tiny_size(cli, pairs_file, tmp_path, pages):
    (tmp_path / "quora").write_bytes(pairs_file.read_bytes())  # a file of that name stands in for the download
    for command in commands(*pages):
        smaller = [*TINY, "--epochs", "1", "--train-size", "200"] if command[0] == "train" else []
        assert cli(*command, *smaller).out
    for block in blocks("docs/python.md", "python"):
        exec(block, {})


def test_the_published_tables_are_those_of_the_records():
    page = (ROOT / "docs/results.md").read_text("utf-8") + (ROOT / "results/README.md").read_text("utf-8")
    assert results_tables.fill(page, results_tables.read_records(ROOT / "results")) == page
    assert set(re.findall(r"<!-- (\w+) -->", page)) == {*results_tables.PIECES, "syntax", "memory", "best", "converged",
                                                        "end"}


def test_an_arm_differs_from_the_rnn_by_welchs_interval_and_arm_5_follows_the_lower_loss():
    def record(loss, bleu):
        return dict(log=[dict(dev=dict(ce=loss))], test=dict(model=dict(bleu=bleu, ibleu=0, brevity_penalty=1)))

    arms = dict(rnn=[(2, 20), (2, 22)], nodrop=[(1, 25), (3, 27)], bastings=[(1.9, 0), (1.9, 0)])
    records = {f"quora20k-{arm}-{seed}": record(*runs[seed]) for arm, runs in arms.items() for seed in (0, 1)}
    # The standard error is sqrt(2 / 2 + 2 / 2), and Student's t is 4.303 at two degrees of freedom: 5 ± 6.08.
    assert "+5.00 (-1.08 to +11.08)" in results_tables.arms_summary(records, [0, 1])
    assert experiments.better_arm(records, [0, 1]) == "bastings" != experiments.better_arm(records, [0])
    with pytest.raises(ValueError, match="Train quora20k-nodrop-2 first"):
        experiments.better_arm(records, [0, 2])


def test_an_arms_lead_by_length_has_an_interval_in_each_bucket_that_has_pairs():
    def record(bleu):
        return dict(test=dict(by_length={"1-5": dict(pairs=7, model=bleu), "26+": dict(pairs=0, model=None)}))

    bleus = {"rnn-0": 20, "rnn-1": 22, "nodrop-0": 25, "nodrop-1": 27}  # the same 5 ± 6.08
    records = {f"quora20k-{name}": record(bleu) for name, bleu in bleus.items()}
    rows = results_tables.arms_by_length(records, [0, 1]).splitlines()[2:]
    assert [[cell.strip() for cell in row.strip("|").split("|")] for row in rows] == [
        ["1-5", "7", "-", "+5.00 (-1.08 to +11.08)", "-"], ["26+", "0", "-", "-", "-"]]


def test_the_lead_by_length_is_a_difference_of_means_and_skips_an_empty_bucket():
    def runs(*scores):
        return [{"by_length": {"1-5": dict(pairs=7, model=x), "26+": dict(pairs=0, model=None)}} for x in scores]

    table = results_tables.lead_by_length({"quora50k": dict(rnn=runs(20, 22), gcn=runs(23.5)),
                                           "paranmt": dict(rnn=runs(20), gcn=[])})
    assert [re.findall(r"[^| ]+", row) for row in table.splitlines()[2:]] == [["Quora50K", "+2.50", "-"],
                                                                              ["test", "pairs", "7", "0"]]


def test_each_record_is_of_the_run_that_reproduce_would_train():
    jobs = {job.name: job for experiment in results_tables.TABLES for job in experiments.jobs(experiment)}
    records = results_tables.read_records(ROOT / "results")
    for name, record in records.items():
        options = {key: record["settings"][key] for key in ("data", "glove", "epochs")}  # those of `reproduce` itself
        saved = Settings(**record["settings"] | {key: tuple(value) for key, value in record["settings"].items()
                                                 if isinstance(value, list)})
        flags = experiments.decided_flags(jobs[name], records, experiments.SEEDS) | jobs[name].flags | options
        if saved.start_from:
            earlier = runfolder.read_json(ROOT / f"results/{saved.start_from}.json")["settings"]
            assert resolve_from(resolve(**earlier), **flags) == saved, name
        else:
            assert resolve(**flags) == saved, name


@pytest.mark.parametrize("experiment, only", [("gcn", "quora50k*"), ("syntax", "*shuffled*"), ("memory", "*gcn-dis*"),
                                              ("best", "*best*"), ("redecode", "quora-vae-iterdec2*"),
                                              ("refine", "*single* *shared* *plain*"), ("converged", "*var*"),
                                              ("arms", "*gcn* *nodrop* *bastings* *shuffled*"),
                                              ("quick", "*quick* *further*")])
def test_reproduce_trains_what_is_missing_and_skips_what_is_finished(cli, pairs_file, tmp_path, experiment, only,
                                                                     monkeypatch):
    asked = set()
    monkeypatch.setattr(generation, "pick_device", lambda name: asked.add(name) or torch.device("cpu"))
    (tmp_path / "pairs").write_text("".join(pairs_file.read_text().splitlines(keepends=True)[:60]))
    (tmp_path / "vectors").write_text("the 1 2 3 4\n")
    command = ["reproduce", experiment, "--data", "pairs", "--coco", "pairs", "--glove", "vectors", "--seeds", 7,
               "--only", *only.split()]
    assert "hours" in cli(*command, "--dry-run").err and not (tmp_path / "runs").exists()
    first, again = cli(*command, "--epochs", 1, "--device", "cpu"), cli(*command, "--epochs", 1)
    assert asked == {"cpu"}  # the scoring obeys --device too
    assert "Training" in first.err and "Training" not in again.err
    assert "not run" in first.out
    assert first.out == again.out == (tmp_path / f"runs/results/{experiment}.md").read_text("utf-8")
    assert "<circle" in (tmp_path / f"runs/results/{experiment}.svg").read_text("utf-8")
    assert all(runfolder.read_json(path)["log"] for path in tmp_path.glob("runs/results/*.json"))
    assert "other --epochs" in cli(*command, "--epochs", 2, status=2).err


def test_a_missing_run_changes_no_colour_in_the_figure():
    records = {name: runfolder.read_json(ROOT / f"results/{name}.json")
               for name in ("quora50k-rnn-42", "quora50k-gcn-42", "quora100k-rnn-42")}
    legends = re.findall(r'fill="(#\w+)"[^>]*>(rnn|gcn|copy the input)<', results_tables.figure("gcn", records, [42]))
    assert len(legends) == 5 and len(set(legends)) == 3


# The labs' warm-ups, by the grader's own checks: of the solutions, or with --answers FILE of a student's functions.

@pytest.fixture
def warm_up(request):
    def check(lab, name):
        path = request.config.getoption("--answers")
        if not path:
            path = ROOT / f"labs/solutions/lab{lab}.py"
            if not path.parent.exists():
                pytest.skip("the solutions have been deleted: give --answers FILE")
        if fault := tasks.fault(runpy.run_path(str(path)), lab, name):
            pytest.fail(f"{fault}\nHint: {tasks.hint(lab, name)}", pytrace=False)
    return check


def test_lab1_attend(warm_up):
    warm_up(1, "attend")


def test_lab1_entropy(warm_up):
    warm_up(1, "entropy")


def test_lab2_adjacency(warm_up):
    warm_up(2, "adjacency")


def test_lab2_reach(warm_up):
    warm_up(2, "reach")


def test_lab3_precision(warm_up):
    warm_up(3, "precision")


def test_lab3_break_even(warm_up):
    warm_up(3, "break_even")


def test_lab4_sampled_kl(warm_up):
    warm_up(4, "sampled_kl")


def test_lab4_active_units(warm_up):
    warm_up(4, "active_units")


def test_lab5_leaks(warm_up):
    warm_up(5, "leaks")


def test_lab5_first_tainted(warm_up):
    warm_up(5, "first_tainted")
