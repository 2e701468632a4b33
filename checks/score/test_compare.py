"""The command `compare`. It reads only a run's records, so these runs are one saved run with other records."""

import csv
import json
import shutil

import pytest
from conftest import FIXTURES
from scipy import stats

from paraphrase_kit.settings import resolve


@pytest.fixture
def make(tmp_path):
    def run(name, bleu=20.0, train="a" * 16, parts=None, **flags):
        folder = shutil.copytree(FIXTURES / "format2-gcn", tmp_path / name)
        info = json.loads((folder / "run.json").read_text())
        info |= dict(format=3, parts=parts or {}, settings=vars(resolve(**dict(data="train.tsv") | flags)))
        info["fingerprints"]["train"] = train
        scores = json.loads((folder / "scores.json").read_text())
        scores["model"]["bleu"] = bleu
        (folder / "run.json").write_text(json.dumps(info))
        (folder / "scores.json").write_text(json.dumps(scores))
        return name
    return run


def rows(printed):
    """Each row's dataset, model, seeds and BLEU."""
    return [[cell.strip() for cell in line.split("|")[1:5]] for line in printed.split("\n\n")[0].splitlines()[2:]]


def test_seeds_are_pooled_and_tested_against_the_rnn(make, cli, tmp_path):
    runs = [make("a", 30.0), make("b", 32.0, seed=1),
            make("c", 20.0, model="rnn"), make("d", 21.0, model="rnn", seed=1)]
    found = rows(cli("compare", *runs, "--out", "t.csv", "--out", "t.tex").out)
    assert [row[1:] for row in found[:2]] == [["rnn", "2", "20.50 (±0.71)"], ["gcn", "2", "31.00 (±1.41)†"]]
    assert found[2][1] == "copy the input"
    assert r"& gcn & 2 & 31.00 ($\pm$1.41)\dag{} &" in (tmp_path / "t.tex").read_text("utf-8")
    _, gcn, _ = csv.DictReader((tmp_path / "t.csv").read_text("utf-8").splitlines())
    assert (gcn["BLEU"], gcn["BLEU deviation"]) == ("31.00", "1.41")
    assert float(gcn["p (BLEU)"]) == pytest.approx(stats.ttest_ind([30, 32], [20, 21], equal_var=False)[1], rel=0.05)
    assert "Paired bootstrap, BLEU of c minus a: +0.00" in cli("compare", "a", "c").out


def test_a_corpus_is_known_by_its_pairs_and_not_by_its_files_name(make, cli):
    runs = make("a", data="a/train.tsv"), make("b", data="b/train.tsv", train="b" * 16, seed=1)
    found = rows(cli("compare", *runs).out)
    assert [row[:3] for row in found[::2]] == [["train.tsv, 96 pairs, aaaaaaaa", "gcn", "1"],
                                               ["train.tsv, 96 pairs, bbbbbbbb", "gcn", "1"]]
    assert rows(cli("compare", "a", make("c", data="renamed.tsv", seed=1)).out)[0][1:3] == ["gcn", "2"]


@pytest.mark.parametrize("old, shown", [
    (dict(gcn_dropout=True), "--gcn-dropout"), (dict(split="random"), "--split random"),
    (dict(whole_words=False), "whole_words=False"), (dict(held_out_apart=False), "held_out_apart=False")])
def test_a_setting_of_an_earlier_release_is_another_model(make, cli, old, shown):
    found = rows(cli("compare", make("new"), make("old", seed=1, **old)).out)
    assert [row[1:3] for row in found[:2]] == [["gcn", "1"], [f"gcn {shown}", "1"]]


def test_a_run_of_the_first_format_is_listed_with_what_its_file_leaves_out(cli):
    printed = cli("compare", FIXTURES / "format1-gcn").out
    assert rows(printed)[0][1] == "format1-gcn" and "--gcn-dropout whole_words=False held_out_apart=False" in printed


def test_parts_with_other_options_are_other_models(make, cli):
    runs = [make(f"w{weight}", parts={"model": f"MyModel(weight={weight})"}) for weight in (0.1, 0.2)]
    assert [row[1] for row in rows(cli("compare", *runs, make("plain")).out)[:3]] == [
        "gcn", "gcn [model: MyModel(weight=0.1)]", "gcn [model: MyModel(weight=0.2)]"]


def test_a_run_goes_by_its_folder_where_its_flags_are_long_or_dont_tell_it_apart(make, cli):
    long = dict(embedding=16, hidden=16, batch_size=32, learning_rate=0.01)
    printed = cli("compare", make("small", **long), make("small-1", seed=1, **long), make("x/run", glove="6B.txt"),
                  make("y/run", glove="840B.txt", seed=1)).out.replace("\\", "/")
    assert [row[1:3] for row in rows(printed)[:3]] == [["small", "2"], ["x/run/", "1"], ["y/run/", "1"]]
    assert "small, small-1: gcn --embedding 16 --hidden 16 --batch-size 32 --learning-rate 0.01" in printed


def test_what_cant_be_compared_is_refused(make, cli, tmp_path):
    assert "one sample" in cli("compare", make("a"), make("b"), status=2).err
    assert "different test sets" in cli("compare", "a", FIXTURES / "format1-redecode", status=2).err
    (tmp_path / "b/test.out").write_text("one line\n")
    assert "has 1 lines, but the run was scored on 20" in cli("compare", "b", status=2).err
    (tmp_path / "b/scores.json").unlink()
    assert "isn't finished" in cli("compare", "b", status=2).err
    (tmp_path / "train.csv").write_text("pairs")
    assert "destroy" in cli("compare", make("c", data="train.csv"), "--out", "train.csv", status=2).err
