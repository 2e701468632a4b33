"""Training from Python, parts and trees of one's own, and starting from another run."""

import json
import os
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import ROOT, TINY
from test_runs import assert_same_weights
from torch import nn

import paraphrase
import parsing
import runfolder
import toy
import training

SIZES = dict(hidden=16, embedding=16, batch_size=32, learning_rate=0.01, epochs=2)  # the same as TINY
PAIRS = toy.pairs(400)


class MeanOfNeighbours(nn.Module):
    def __init__(self, D, n_labels):
        super().__init__()
        self.map = nn.Linear(D, D)

    def forward(self, h, A, labels):
        return h + self.map((A + A.mT) @ h).relu()


class Dot(nn.Module):
    def __init__(self, H, D):
        super().__init__()
        self.map = nn.Linear(H, D)

    def forward(self, s, h, is_word):
        alpha = (h * self.map(s)[:, None]).sum(-1).masked_fill(~is_word, -torch.inf).softmax(-1)
        return (alpha[..., None] * h).sum(1), alpha


class Pooling(MeanOfNeighbours):
    def forward(self, h, A, labels):
        return h.mean(1)


# fit and measure

def test_fit_leaves_the_run_that_the_command_does_and_the_caller_as_it_was(trained, tmp_path):
    def state():
        return (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist(), dict(os.environ),
                torch.get_num_threads(), sys.float_info.min / 2)

    theirs = trained("gcn")
    torch.set_flush_denormal(False)
    before = state()
    model = paraphrase.fit(PAIRS, model="gcn", out=tmp_path / "run", **SIZES)
    assert state() == before
    assert_same_weights(tmp_path / "run", theirs)
    assert {path.name for path in (tmp_path / "run").iterdir()} == {path.name for path in theirs.iterdir()}
    assert model.generate(["Who sold it?"]) == paraphrase.load(theirs).generate(["Who sold it?"])


def test_fit_works_in_a_script_without_a_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
import paraphrase, parsing, toy
parsing.CHUNK, parsing.MANY, parsing.usable_cores = 10, 100, lambda: 2  # as for a large corpus
pairs = [(source + " Yes.", target) for source, target in toy.pairs(200)]
print(paraphrase.fit(pairs, model="gcn", hidden=8, embedding=8, epochs=1).settings.model)
""")
    result = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "gcn\n" and "worker stopped" not in result.stderr, result.stderr


@pytest.mark.parametrize("arguments, name", [
    (dict(epoch=3), "epoch"), (dict(epochs="3"), "epochs"), (dict(batch_size=0), "batch_size"),
    (dict(model="bert"), "model"), (dict(decoders=2), "decoders"), (dict(out=5), "out"), (dict(device="tpu"), "tpu"),
    (dict(pairs=[("a", "b"), ("c", None)]), r"pairs\[1\]"), (dict(pairs=["one sentence"]), r"pairs\[0\]"),
    (dict(pairs=[]), "pairs"), (dict(parts={"encoder": Dot}), "parts"), (dict(parts={"attention": Dot(1, 1)}), "parts"),
    (dict(model="rnn", parts={"gcn": Pooling}), "parts"), (dict(model="vae-s", parts={"attention": Dot}), "parts"),
    (dict(parts={"gcn": Pooling}), r"Pooling.forward returns the wrong shape.*\(B, J, D\)")])
def test_a_wrong_argument_is_named_and_leaves_no_run(tmp_path, monkeypatch, arguments, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=name):
        paraphrase.fit(**dict(pairs=PAIRS) | arguments)
    assert not list(tmp_path.iterdir())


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


# Parts

def test_a_run_with_parts_trains_them_needs_them_and_is_never_pooled(trained, cli, pairs_file, tmp_path):
    parts = {"gcn": MeanOfNeighbours, "attention": Dot}
    model = paraphrase.fit(pairs_file, out="own", parts=parts, seed=1, **SIZES)
    assert model.model.encoder.gcn[0].part.map.weight.shape == (32, 32)
    trace = paraphrase.load("own", parts=parts).trace("The cook sold the lamp.")
    assert trace.attention[-1].shape == (len(trace.drafts[-1]), 6)
    for wrong in None, {"gcn": Pooling, "attention": Dot}:
        with pytest.raises(ValueError, match="trained with Dot and MeanOfNeighbours"):
            paraphrase.load("own", parts=wrong)
    assert "MeanOfNeighbours" in cli("generate", "own", "Hi.", status=2).err

    rows = [line.split("|") for line in cli("compare", "own", trained("gcn")).out.splitlines()[2:4]]
    assert [int(row[3]) for row in rows] == [1, 1] and "[gcn: MeanOfNeighbours]" in rows[1][2]

    before = model.model.decoder.attention.part.map.weight
    paraphrase.fit(out="own", resume=True, parts=parts, epochs=3)
    after = runfolder.load_tensors(tmp_path / "own/latest.pt")["model"]["decoder.attention.part.map.weight"]
    assert not torch.equal(before, after)


# Trees of one's own

@pytest.fixture
def treebank(tmp_path, monkeypatch):
    """Sources in CoNLL-U with their targets, and no spaCy."""
    rows = toy.attachment(120)
    runfolder.write_trees(tmp_path / "trees.conllu", [(text, parsing.Sentence(*tree)) for text, _, *tree in rows])
    (tmp_path / "targets.txt").write_text("".join(target + "\n" for _, target, *_ in rows))
    monkeypatch.setattr(parsing, "pipeline", None)
    return "trees.conllu", "targets.txt"


def test_given_trees_serve_every_command_with_no_parser(cli, treebank, tmp_path):
    assert "--both-ways needs the targets' trees" in cli("train", "--data", *treebank, "--both-ways", status=2).err
    cli("train", "--data", *treebank, *TINY, "--out", "run")
    assert json.loads(cli("evaluate", "run", "--data", *treebank, "--json").out)["pairs"] == 120
    assert len(cli("generate", "run", "--input", "trees.conllu").out.splitlines()) == 120
    cli("explain", "run", "--input", "trees.conllu")
    assert ">ccomp<" in (tmp_path / "explain.html").read_text("utf-8")
    assert "CoNLL-U" in cli("generate", "run", "Plain text.", status=2).err

    (tmp_path / "trees.conllu").unlink()  # the run has its held-out trees
    assert json.loads(cli("evaluate", "run", "--json").out) == runfolder.read_json(tmp_path / "run/scores.json")


def test_a_parsed_run_stores_its_held_out_trees_too(trained, cli, monkeypatch):
    run = trained("gcn")
    parse = parsing.parse
    monkeypatch.setattr("data.parse", lambda texts, parser, trees: parse(texts, parser, False) if not trees else 1 / 0)
    assert json.loads(cli("evaluate", run, "--json").out) == runfolder.read_json(run / "scores.json")


@pytest.mark.parametrize("flags, least, most", [("--model gcn", 95, 100), ("--model rnn", 0, 60),
                                                ("--model gcn --edges shuffled", 0, 60)])
def test_only_the_tree_settles_an_attachment(cli, tmp_path, flags, least, most):
    cli("train", "--data", "attachment", *flags.split(), "--out", "run")
    assert least <= runfolder.read_json(tmp_path / "run/scores.json")["exact"] <= most


# A fixed schedule, and --from

def test_quick_resumes_exactly_and_refuses_other_epochs(trained, cli, pairs_file, tmp_path, monkeypatch):
    def interrupted(self, rows, step=training.Trainer.step):
        step(self, rows)
        if self.progress.step == 25:
            raise KeyboardInterrupt

    flags = ["--preset", "quick", "--sampled-softmax", "8"]
    whole = trained("gcn", *flags)
    with monkeypatch.context() as patch:
        patch.setattr("training.Trainer.step", interrupted)
        cli("train", "--data", pairs_file, *TINY, *flags, "--out", "run", "--checkpoint-seconds", 0, status=130)
    assert "train --from run" in cli("train", "--resume", "--out", "run", "--epochs", 3, status=2).err
    assert "from step 24" in cli("train", "--resume", "--out", "run").err
    assert_same_weights(tmp_path / "run", whole)


def test_from_starts_with_the_weights_adds_new_words_and_changes_nothing(trained, cli, tmp_path):
    earlier = trained("gcn", "--preset", "best")
    files = {path: path.read_bytes() for path in earlier.iterdir()}
    (tmp_path / "own").write_text("".join(f"{a}\t{b}\n".replace("piano", "zither") for a, b in toy.pairs(100)))
    cli("train", "--from", earlier, "--data", "own", "--out", "run", "--epochs", 1, "--learning-rate", 0)
    old, new = paraphrase.load(earlier), paraphrase.load("run")
    V = len(old.vocabulary)
    assert new.vocabulary.words == [*old.vocabulary.words, "zither"]
    assert torch.equal(new.model.decoder.output.weight[:V], old.model.decoder.output.weight)
    assert torch.equal(new.model.encoder.bigru.weight_hh_l0, old.model.encoder.bigru.weight_hh_l0)
    assert files == {path: path.read_bytes() for path in earlier.iterdir()}


@pytest.mark.parametrize("flags, name", [("--hidden 32", "--hidden"), ("--model rnn", "--model"), ("--copy", "--copy"),
                                         ("--glove vectors", "--glove"), ("--out {run}/inner", "never changes")])
def test_a_setting_that_does_not_fit_the_earlier_run_is_named(trained, cli, flags, name):
    run = trained("gcn")
    assert name in cli("train", "--from", run, *(flag.format(run=run) for flag in flags.split()), status=2).err


def test_paper_b_starts_from_a_run_too(trained, cli, tmp_path):
    (tmp_path / "own").write_text("".join(f"{a}\t{b}\n".replace("piano", "zither") for a, b in toy.pairs(100)))
    assert "1 new words" in cli("train", "--from", trained("vae-iterdec2"), "--data", "own", "--epochs", 1).err
