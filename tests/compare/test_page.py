"""The page and the JSON of `compare`, and a run's own curve. One figure of each view is worked by hand."""

import csv
import json
import shutil
from xml.etree import ElementTree

import pytest
from conftest import FIXTURES, TINY

import gcn
import paraphrase
from data import Sentence
from paraphrase_kit.corpus.pairs import Pair
from paraphrase_kit.models.bundle import ModelBundle
from paraphrase_kit.run import runfolder
from paraphrase_kit.train import trainer

SOURCES = ["i do n't want 2 cats", "cats chase mice now", "<b> & dogs sleep"]
TREES = [([3, 3, 3, 3, 5, 3], "nsubj aux neg ROOT nummod dobj"),  # two arcs deep
         ([1, 2, 3, 3], "dep dep dep ROOT"), ([3, 3, 3, 3], "dep cc nsubj ROOT")]  # three, and one
REFERENCES = ["2 cats are not wanted", "now mice are chased", "dogs are all asleep"]


@pytest.fixture
def make(tmp_path):
    """A finished run with the three test pairs above, and these outputs."""
    def run(name, outputs, loss, **flags):
        folder = shutil.copytree(FIXTURES / "format2-gcn", tmp_path / name, ignore=shutil.ignore_patterns("*.pt"))
        info = runfolder.read_json(folder / "run.json")
        info["settings"] |= dict(max_length=6, data=["<b> & .tsv"]) | flags
        runfolder.write_json(folder / "run.json", info)
        runfolder.write_json(folder / "scores.json", runfolder.read_json(folder / "scores.json") | dict(pairs=3))
        trees = [Sentence(text.split(), heads, labels.split())
                 for text, (heads, labels) in zip(SOURCES, TREES, strict=True)]
        runfolder.write_held_out(folder, "test", list(map(Pair, SOURCES, REFERENCES)), trees)
        for suffix, lines in ("src", SOURCES), ("ref", REFERENCES), ("out", outputs):
            (folder / f"test.{suffix}").write_text("\n".join(lines) + "\n")
        (folder / "log.jsonl").write_text(json.dumps(dict(epoch=1, train=dict(ce=loss), dev=dict(ce=2), bleu=5)))
        return folder
    return run


def test_each_view_of_the_saved_files_by_hand(make, cli, tmp_path):
    rnn = dict(model="rnn", gcn_layers=0)
    runs = [make("rnn", ["i want cats cats", SOURCES[1], REFERENCES[2]], 3, **rnn),
            make("gcn-1", [REFERENCES[0], REFERENCES[1], "<b> <unk> x y z w"], 2, seed=1),
            make("gcn-2", [REFERENCES[0], "no", "<b> <unk> x y z w"], 4, seed=2)]
    found = json.loads(cli("compare", *runs, "--json", "--out", "report.html").out)
    ours = next(name for name in found["table"] if name.startswith("gcn"))

    assert found["table"][ours]["seeds"] == 2 and found["table"][ours]["bleu"]["low"] is not None
    assert [seed["curve"][0]["train"]["ce"] for seed in found["curves"][ours]] == [2, 4]
    assert found["by_length"]["6-10"]["pairs"] == 1 and found["by_length"]["6-10"]["bleu"][ours] == [100, 100]
    assert found["by_depth"]["0-2"]["pairs"] == 2 and found["by_depth"]["3"]["bleu"][ours] == [100, 0]
    third = pytest.approx(100 / 3)
    assert found["faults"]["rnn"] == {"copy": third, "doubled": third, "cut off": 0, "has <unk>": 0,
                                      "lost a number": third, "lost a negation": third}
    assert found["faults"][ours] == {"copy": 0, "doubled": 0, "cut off": third, "has <unk>": third,
                                     "lost a number": 0, "lost a negation": 0}  # `not` stands for `n't`
    assert not found["left_out"]

    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;b&gt; &amp; " in page and "<b> &" not in page and "Left out" not in page
    assert page.count("<svg") == 5 and "labels <code>neg</code>" in page


def test_without_trees_the_page_says_what_is_left_out(make, cli, tmp_path):
    run = make("rnn", SOURCES, 3, model="rnn", gcn_layers=0)
    found = json.loads(cli("compare", run, "--json", "--out", "r.html").out)
    assert "Left out. BLEU by depth" in (tmp_path / "r.html").read_text("utf-8")
    assert found["by_depth"] is None and "lost a negation" not in found["faults"]["rnn"]
    assert "no run has saved its sources' trees" in found["left_out"][0]


def test_the_page_needs_no_model_and_so_outlives_an_edit(trained, cli, monkeypatch):
    run = trained("gcn")
    before = cli("compare", run, "--json").out
    monkeypatch.setattr(gcn.SyntacticGCN, "forward", lambda self, h, A, labels: h)
    assert cli("compare", run, "--json").out == before and json.loads(before)["by_depth"]


def test_the_sentences_of_evaluate_have_their_drafts_and_faults(trained, cli, tmp_path, monkeypatch):
    run = trained("vae-iterdec2")
    right = [line.split() for line in (run / "test.ref").read_text().splitlines()]
    monkeypatch.setattr(ModelBundle, "write", lambda *arguments: [right, [["no"]] * len(right)])
    assert "A later decoder is expected to score less" in cli("evaluate", run, "--out", "each.tsv").out
    first = next(csv.DictReader((tmp_path / "each.tsv").read_text().splitlines(), delimiter="\t"))
    assert (first["decoder 1"].split(), first["output"], first["has <unk>"]) == (right[0], "no", "0")


def test_a_run_of_one_epoch_draws_its_loss_as_it_trains_and_shows_one_sample(cli, pairs_file, tmp_path, monkeypatch):
    def train(*arguments, real=paraphrase.train):
        for step in real(*arguments):
            drawn.append((tmp_path / "run/curves.svg").exists())
            yield step

    drawn = []
    monkeypatch.setattr(trainer, "REDRAW", -1)
    monkeypatch.setattr(paraphrase, "train", train)
    cli("train", "--model", "rnn", "--data", pairs_file, *TINY, "--epochs", 1, "--batch-size", 16,
        "--evaluate-every", 10, "--out", "run")
    line = ElementTree.parse(tmp_path / "run/curves.svg").find(".//{*}polyline")
    assert len(line.get("points").split()) == 20 and drawn == [False] + [True] * 19
    first, second = runfolder.read_log(tmp_path / "run")
    assert first["sample"][0] == second["sample"][0]
