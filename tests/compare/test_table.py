"""The command `compare`. It reads only a run's records, so these runs are one saved run with other records."""

import csv
import json
import re
import shutil
import subprocess

import pytest
import sacrebleu
from conftest import FIXTURES
from scipy import stats

import metrics
import paraphrase
from paraphrase_kit.score.scorer import Scorer
from paraphrase_kit.settings import resolve


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Every metric of such a run is its `bleu`, which is written as its last word."""
    def metric(scorer, name, outputs, rows=(), real=Scorer.metric):
        return float(outputs[-1][-1]) if outputs[-1][-1][0].isdigit() else real(scorer, name, outputs, rows)

    monkeypatch.setattr(Scorer, "metric", metric)

    def run(name, bleu=20.0, train="a" * 16, parts=None, code="c0de", **flags):
        folder = shutil.copytree(FIXTURES / "format2-gcn", tmp_path / name, ignore=shutil.ignore_patterns("*.pt"))
        info = json.loads((folder / "run.json").read_text())
        info |= dict(format=3, parts=parts or {}, settings=vars(resolve(**dict(data="train.tsv") | flags)))
        info |= {"code": code} if code else {}
        info["fingerprints"]["train"] = train
        (folder / "run.json").write_text(json.dumps(info))
        (folder / "test.out").write_text(f"{(folder / 'test.out').read_text().rstrip()} {bleu}\n")
        return name
    return run


def rows(printed):
    """By each row's name, its other cells."""
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in printed.split("\n\n")[0].splitlines()[2:]]
    return {name: others for name, *others in cells}


def seeds(printed):
    return {name: int(cells[0]) for name, cells in rows(printed).items() if cells[0]}


def test_means_and_differences_have_scipys_intervals_in_all_three_forms(make, cli, tmp_path):
    runs = [make("a", 30.0), make("b", 32.0, seed=1), make("c", 20.0, model="rnn"),
            make("d", 21.0, model="rnn", seed=1), make("e", 22.0, model="rnn", seed=2)]
    printed = cli("compare", *runs, "--out", "t.csv", "--out", "t.tex").out
    latex = (tmp_path / "t.tex").read_text("utf-8")
    sheet = {row["model"]: row for row in csv.DictReader((tmp_path / "t.csv").read_text("utf-8").splitlines())}
    assert list(rows(printed)) == list(sheet) == ["rnn", "gcn", "copy the input", "gcn minus rnn"]

    welch = stats.ttest_ind([30, 32], [20, 21, 22], equal_var=False)
    tests = {"rnn": stats.ttest_1samp([20, 21, 22], 0), "gcn": stats.ttest_1samp([30, 32], 0), "gcn minus rnn": welch}
    for name, test in tests.items():
        low, high = test.confidence_interval()
        cell = f"{(low + high) / 2:.2f} ± {(high - low) / 2:.2f}"
        assert rows(printed)[name][1] == cell
        assert re.search(rf"raggedright {name} & \d? & " + re.escape(cell.replace("±", r"$\pm$")), latex)
        assert (sheet[name]["BLEU low"], sheet[name]["BLEU high"]) == (f"{low:.2f}", f"{high:.2f}")
    assert sheet["gcn"]["BLEU deviation"] == "1.41"
    assert float(sheet["gcn minus rnn"]["BLEU p"]) == pytest.approx(welch.pvalue, rel=0.05)
    for text in printed, (tmp_path / "t.csv").read_text("utf-8"), latex[:latex.index(r"\end{minipage}")]:
        assert text.count("train.tsv") == text.count("Welch") == 1 and "\n%" not in text


def test_one_seed_has_no_interval_and_twenty_sentences_have_no_bootstrap(make, cli):
    printed = cli("compare", make("a", 30.0), make("c", 20.0, model="rnn"), "--metrics", "ter", "bleu").out
    assert printed.split()[5:8:2] == ["TER", "BLEU"]
    assert rows(printed)["gcn minus rnn"] == ["", "10.00", "10.00"]
    assert "BLEU of gcn minus rnn: +0.00. There is no test" in printed
    assert "BLEU of b minus a: +0.00" in cli("compare", "a", make("b", seed=1)).out


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_fits_a4_at_11_points(make, cli, tmp_path):
    models = {"rnn": dict(model="rnn"), "gcn": {}, "my_own_attention_model": dict(parts={"gcn": "Graph_Net(heads=4)"}),
              "shuffled": dict(edges="shuffled")}
    runs = [make(f"{name}-{seed}", 100.0 - 30 * k - 9 * seed, seed=seed, **flags)
            for k, (name, flags) in enumerate(models.items()) for seed in range(3)]
    cli("compare", *runs, "--out", "usual.tex")
    cli("compare", *runs, "--metrics", *metrics.METRICS, "--out", "all.tex")
    cli("evaluate", FIXTURES / "format1-redecode", "--leak-reference", "--out", "one.tex")
    (tmp_path / "paper.tex").write_text(r"\documentclass[11pt,a4paper]{article}\begin{document}\input{usual}" "\n\n"
                                        r"\input{all}" "\n\n" r"\input{one}\end{document}")
    log = subprocess.run(["pdflatex", "-interaction=batchmode", "paper.tex"], capture_output=True)
    assert log.returncode == 0 and b"Overfull" not in (tmp_path / "paper.log").read_bytes()


def test_both_papers_are_scored_on_the_pairs_and_tokens_that_they_share(cli, tmp_path):
    a = shutil.copytree(FIXTURES / "format1-gcn", tmp_path / "a")
    b = shutil.copytree(FIXTURES / "format1-redecode", tmp_path / "b")
    shutil.copy(a / "test.ref", a / "test.out")  # a perfect model, whose punctuation must not count against it
    for name in "test.src", "test.ref", "test.out":  # as if the first five pairs were too long for paper B
        (b / name).write_text("".join((b / name).read_text().splitlines(keepends=True)[5:]))
    (b / "test.json").write_text(json.dumps(json.loads((b / "test.json").read_text())[5:]))
    (b / "scores.json").write_text(json.dumps(json.loads((b / "scores.json").read_text()) | {"pairs": 15}))

    printed = cli("compare", "a", "b").out
    assert "15 pairs" in printed and "tok:spacy-nopunct" in printed
    assert rows(printed)["gcn --gcn-dropout"][1] == "100.00"
    for name, file in ("b", "test.out"), ("copy the input", "test.src"):
        hyps, refs = ((b / each).read_text().splitlines() for each in (file, "test.ref"))
        assert rows(printed)[name][1] == f"{sacrebleu.corpus_bleu(hyps, [refs], tokenize='none').score:.2f}"


def test_a_corpus_is_known_by_its_pairs_and_not_by_its_files_name(make, cli):
    printed = cli("compare", make("a", data="a/train.tsv"), make("b", data="b/train.tsv", train="b" * 16, seed=1)).out
    assert seeds(printed) == {"a": 1, "b": 1} and "b: gcn [train pairs: bbbbbbbb]" in printed
    assert seeds(cli("compare", "a", make("c", data="renamed.tsv", seed=1)).out) == {"gcn": 2}


def test_a_model_is_set_against_the_baseline_with_its_training_pairs(make, cli):
    runs = [make(f"{model}{size}", model=model, train_size=size) for size in (5, 9) for model in ("gcn", "rnn")]
    assert [name.replace(" --train-size ", "") for name in rows(cli("compare", *runs).out)][-3:] == [
        "rnn9 minus rnn5", "gcn5 minus rnn5", "gcn9 minus rnn9"]


@pytest.mark.parametrize("parts", [{}, {"model": "Mine"}])
def test_two_versions_of_a_models_code_are_two_rows(make, cli, parts):
    runs = [make("first-1", parts=parts, seed=1), make("first-2", parts=parts, seed=2),
            make("edited", parts=parts, seed=1, code="ed17"), make("older", parts=parts, seed=3, code=None)]
    printed = cli("compare", *runs).out
    assert seeds(printed) == {"first": 2, "edited": 1, "older": 1}
    assert "edited: gcn [version of the code: ed17]" in printed and "code: not recorded" in printed


def test_a_run_of_the_first_format_is_listed_with_what_its_file_leaves_out(make, cli):
    printed = cli("compare", FIXTURES / "format1-gcn", make("new", seed=1)).out
    assert seeds(printed) == {"format1-gcn": 1, "new": 1}
    assert re.search("format1-gcn: gcn .*whole_words=False .*--gcn-dropout", printed)


def test_a_row_goes_by_what_sets_it_apart_or_else_by_its_folder_or_a_number(make, cli):
    shared = dict(embedding=16, batch_size=32)
    runs = [make(f"w{weight}", parts={"model": f"MyModel(weight={weight})"}, **shared) for weight in (0.1, 0.2)]
    runs += [make("plain", **shared), make("deep", layers=2, **shared)]
    runs += [make(f"{size}/run", glove=f"glove.{size}.300d.txt", **shared) for size in ("6B", "840B")]
    printed = cli("compare", *runs).out
    assert list(seeds(printed)) == ["gcn", "gcn --layers 2", "gcn (3)", "gcn (4)", "w0.1", "w0.2"]
    assert "All runs: --batch-size 32 --embedding 16 --data train.tsv." in printed
    assert "w0.2: gcn [model: MyModel(weight=0.2)]." in printed and "gcn (3): gcn --glove glove.6B.300d.txt." in printed


def test_what_cant_be_compared_is_refused(make, cli, tmp_path):
    with pytest.raises(ValueError, match="bleu, meteor"):
        paraphrase.compare([FIXTURES / "format2-gcn"], metrics="bleu")
    assert "one sample" in cli("compare", make("a"), make("b"), status=2).err
    assert "different test sets" in cli("compare", "a", FIXTURES / "format3-redecode", status=2).err
    (tmp_path / "b/test.out").write_text("one line\n")
    assert "has 1 lines, not 20" in cli("compare", "b", status=2).err
    (tmp_path / "b/scores.json").unlink()
    assert "isn't finished" in cli("compare", "b", status=2).err
