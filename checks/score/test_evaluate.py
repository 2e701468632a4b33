"""The commands `evaluate`, `score` and `compare`, on tiny runs."""

import json
from xml.etree import ElementTree

import pytest

import paraphrase


def test_evaluate_agrees_with_score_on_the_runs_own_files(trained, cli):
    run = trained("gcn")
    ours = json.loads(cli("evaluate", run, "--json").out)
    for row, hyp in ("model", "test.out"), ("copy", "test.src"):
        theirs = json.loads(cli("score", "--hyp", run / hyp, "--ref", run / "test.ref", "--src", run / "test.src",
                                "--tokenize", "none", "--json").out)
        assert ours[row] | {"signature": ""} == theirs | {"signature": ""}
    assert sum(row["pairs"] for row in ours["by_length"].values()) == ours["pairs"] == 67
    for picture in "curves.svg", "length.svg":
        assert ElementTree.parse(run / picture).find(".//{*}polyline") is not None


def test_evaluate_scores_every_pair_of_a_file_and_knows_the_seen_ones(trained, cli, tmp_path, pairs_file):
    cli("inspect", pairs_file, "--export", "parts")
    seen = (tmp_path / "parts/train.src").read_text().splitlines()[0]
    (tmp_path / "own").write_text(f"{seen}\tSeen.\n???\tNothing.\n{'long ' * 250}\tShort.\n")
    result = json.loads(cli("evaluate", trained("vae-s"), "--data", "own", "--json").out)
    assert result["pairs"] == 3 and result["unseen"]["pairs"] == 2
    assert json.loads(cli("evaluate", trained("gcn"), "--data", "own", "--paper-b-view", "--json").out)["pairs"] == 2


def test_only_the_labelled_diagnostic_depends_on_the_references(trained, cli, tmp_path, pairs_file):
    sources = [line.split("\t")[0] for line in pairs_file.read_text().splitlines()]
    (tmp_path / "zzz").write_text("".join(f"{source}\tZzz.\n" for source in sources))
    real, zzz = (json.loads(cli("evaluate", trained("vae-iterdec3"), "--data", data, "--leak-reference", "--json").out)
                 for data in (pairs_file, "zzz"))
    assert real["against_previous"] == zzz["against_previous"]
    assert real["model"]["self_bleu"] == zzz["model"]["self_bleu"]
    assert "LEAKED" in real["leaked"]["warning"]
    assert "LEAKED" in cli("evaluate", trained("vae-iterdec2"), "--leak-reference").out


def test_compare_groups_seeds_and_refuses_other_test_sets(trained, cli):
    runs = [trained(model, *seed) for model in ("gcn", "rnn") for seed in ([], ["--seed", "1"])]
    rows = [[cell.strip() for cell in line.split("|")] for line in cli("compare", *runs).out.splitlines()[2:5]]
    flags = "--embedding 16 --hidden 16 --batch-size 32 --learning-rate 0.01 --epochs 2"
    assert [row[2:4] for row in rows] == [[f"rnn {flags}", "2"], [f"gcn {flags}", "2"], ["copy the input", "-"]]
    assert "±" in rows[1][4] and 0 < float(rows[1][-2]) <= 1
    assert "Paired bootstrap" in cli("compare", *runs[::2]).out
    assert "different test sets" in cli("compare", runs[0], trained("vae-s"), status=2).err


def test_measure_is_the_score_command(cli, tmp_path):
    files = dict(hyp=["The cat sat down.", "A dog ran."], ref=["The cat sat.", "The dog ran."],
                 other=["A cat sat down.", "A dog ran off."], src=["The cat sat down.", "Dogs ran."])
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines))
    printed = cli("score", "--hyp", "hyp", "--ref", "ref", "--ref", "other", "--src", "src", "--json").out
    references = [list(both) for both in zip(files["ref"], files["other"], strict=True)]
    assert paraphrase.measure(files["hyp"], references, files["src"]) == json.loads(printed)
    assert paraphrase.measure(files["hyp"], files["hyp"])["bleu"] == pytest.approx(100)


@pytest.mark.parametrize("outputs, references, message", [
    ("a cat", "a cat", "outputs must be a list"), ([["a", "cat"]], ["a cat"], r"outputs\[0\] must be a string"),
    (["a"], ["a", "b"], "1 outputs but 2 references"), (["a"], [[]], r"references\[0\] is empty")])
def test_measure_names_a_wrong_shape(outputs, references, message):
    with pytest.raises(ValueError, match=message):
        paraphrase.measure(outputs, references)
