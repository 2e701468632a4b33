"""The command `evaluate`, and the scores that a run keeps."""

import csv
import json
import shutil
from xml.etree import ElementTree

import pytest
import sacrebleu
from conftest import FIXTURES

import metrics
from paraphrase_kit import api
from paraphrase_kit.corpus import toy
from paraphrase_kit.score import evaluation, finished_run, tables


def test_evaluate_agrees_with_score_on_the_runs_own_files(trained, cli):
    run = trained("gcn")
    ours = json.loads(cli("evaluate", run, "--json").out)
    for row, hyp in ("model", "test.out"), ("copy", "test.src"):
        theirs = json.loads(cli("score", "--hyp", run / hyp, "--ref", run / "test.ref", "--src", run / "test.src",
                                "--tokenize", "none", "--json").out)
        assert ours[row] | {"signature": ""} == theirs | {"signature": ""}
    assert sum(row["pairs"] for row in ours["by_length"].values()) == ours["pairs"] > 50
    for picture in "curves.svg", "length.svg":
        assert ElementTree.parse(run / picture).find(".//{*}polyline") is not None


def test_evaluate_scores_every_pair_of_a_file_and_knows_the_seen_ones(trained, cli, tmp_path, pairs_file):
    cli("inspect", pairs_file, "--export", "parts")
    seen = (tmp_path / "parts/train.src").read_text().splitlines()[0]
    (tmp_path / "own").write_text(f"{seen}\tSeen.\n???\tNothing.\n{'long ' * 250}\tShort.\n")
    result = json.loads(cli("evaluate", trained("vae-iterdec2"), "--data", "own", "--json").out)
    assert result["pairs"] == 3 and result["unseen"]["pairs"] == 2
    assert json.loads(cli("evaluate", trained("gcn"), "--data", "own", "--paper-b-view", "--json").out)["pairs"] == 2


def test_only_the_labelled_diagnostic_depends_on_the_references(trained, cli, tmp_path, pairs_file):
    sources = [line.split("\t")[0] for line in pairs_file.read_text().splitlines()]
    (tmp_path / "zzz").write_text("".join(f"{source}\tZzz.\n" for source in sources))
    real, zzz = (json.loads(cli("evaluate", trained("vae-iterdec2"), "--data", data, "--leak-reference", "--json").out)
                 for data in (pairs_file, "zzz"))
    assert real["against_previous"] == zzz["against_previous"]
    assert real["model"]["self_bleu"] == zzz["model"]["self_bleu"]
    assert "LEAKED" in real["leaked"]["warning"]
    printed = cli("evaluate", trained("vae-iterdec2"), "--leak-reference", "--out", "t.csv", "--out", "t.tex").out
    for text in printed, (tmp_path / "t.csv").read_text("utf-8"), (tmp_path / "t.tex").read_text("utf-8"):
        assert "decoder 2, LEAKED (saw the reference)" in text


def test_the_sentences_are_saved_as_written_with_their_scores_for_any_decoding(trained, cli, tmp_path):
    pairs = [*toy.pairs(5), ('=SUM(A1) is "text"', "-A1 too")]
    (tmp_path / "own.txt").write_text("".join(f"{source}\t{target}\n" for source, target in pairs))
    result = api.evaluate(trained("gcn"), data="own.txt", beam=3, out="each.tsv")
    with (tmp_path / "each.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert [(row["source"], row["reference"]) for row in rows] == [*pairs[:5], ('\'=SUM(A1) is "text"', "'-A1 too")]
    assert sum(float(row["METEOR"]) for row in rows) / 6 == pytest.approx(result["model"]["meteor"], abs=0.005)
    for row in rows[:5]:
        reference = " ".join(metrics.tokenize_13a(row["reference"].lower().replace("n't", " n't")))
        expected = sacrebleu.sentence_bleu(row["output"], [reference], tokenize="none").score
        assert float(row["BLEU"]) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("command, name", [
    ("evaluate RUN --out", "other.tsv"), ("evaluate RUN --out", "t.csv"), ("compare RUN --out", "paper.tex"),
    ("score RUN --out", "t.csv"), ("score RUN --export-sources", "sources.txt")])
def test_an_output_replaces_only_a_file_that_is_as_we_wrote_it(cli, tmp_path, command, name):
    words = [FIXTURES / "format2-gcn" if word == "RUN" else word for word in command.split()]
    cli(*words, name)
    cli(*words, name)
    (tmp_path / name).write_text("my own words")
    assert "left alone" in cli(*words, name, status=2).err
    assert (tmp_path / name).read_text() == "my own words"
    if "--out" in words:  # the warning comes before the work, so even before a run is missed
        assert "left alone" in cli(*command.split(), name, status=2).err


@pytest.fixture(scope="module")
def attachment_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("attachment") / "run"
    api.fit("attachment", out=run, train_size=64, epochs=1, hidden=8, embedding=8)
    return run


@pytest.mark.parametrize("relabel, status", [
    (str, 0), (str.upper, 2), (lambda label: {"dobj": "obj", "pobj": "obl"}.get(label, label), 2)])
def test_trees_whose_labels_training_never_saw_are_refused(attachment_run, cli, tmp_path, relabel, status):
    trees = targets = ""
    for _, target, tokens, heads, labels in toy.attachment(5):
        for j, token in enumerate(tokens):
            head = 0 if heads[j] == j else heads[j] + 1
            trees += f"{j + 1}\t{token}\t_\t_\t_\t_\t{head}\t{relabel(labels[j])}\t_\t_\n"
        trees += "\n"
        targets += target + "\n"
    (tmp_path / "trees.conllu").write_text(trees)
    (tmp_path / "targets.txt").write_text(targets)
    result = cli("evaluate", attachment_run, "--data", "trees.conllu", "targets.txt", status=status)
    assert ("never saw in training" in result.err) == bool(status)


def test_a_run_that_started_from_another_is_set_beside_it_while_that_is_there(trained, cli, tmp_path, pairs_file):
    shutil.copytree(trained("gcn"), tmp_path / "first")
    printed = cli("train", "--from", "first", "--data", pairs_file, "--epochs", "1", "--out", "second").out
    before, after = (finished_run.read_scores(tmp_path / name) for name in ("first", "second"))
    assert after["earlier"]["model"] == before["model"] != after["model"]
    difference = after["earlier"]["difference"]
    assert difference["gain"] == pytest.approx(after["model"]["bleu"] - before["model"]["bleu"])
    assert "| the earlier run " in printed and tables.gain_text("this run", "first", difference) in printed
    assert difference["low"] < difference["gain"] < difference["high"]

    shutil.rmtree(tmp_path / "first")
    assert "earlier" not in evaluation.evaluate(tmp_path / "second", save=True)
    shutil.copytree(FIXTURES / "format2-gcn", tmp_path / "first")  # another run has taken its name
    again = evaluation.evaluate(tmp_path / "second", save=True)
    assert "earlier" not in again and again["model"] == after["model"]


@pytest.mark.parametrize("name", ["format1-gcn", "format1-redecode", "format2-gcn"])
def test_old_scores_lose_what_has_changed_its_meaning_and_are_otherwise_todays(name):
    old = finished_run.read_scores(FIXTURES / name)
    new = evaluation.evaluate(FIXTURES / name)
    assert not {"short", "against_previous"} & set(old)
    assert old["model"]["rouge1"] == pytest.approx(new["model"]["rouge1"])
    assert [row["pairs"] for row in old["by_length"].values()] == [row["pairs"] for row in new["by_length"].values()]


def test_a_finished_run_of_the_first_format_prints_its_scores_again(cli, tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "format1-gcn", tmp_path / "run")
    monkeypatch.chdir(tmp_path / "run")
    assert "copy the input" in cli("train", "--resume", "--out", ".").out
