"""Training from Python, parts and trees of one's own, and starting from another run."""

import json
import os
import random
import shutil
import sys
from functools import partial

import numpy as np
import pytest
import torch
from conftest import FIXTURES, TINY
from helpers import assert_same_weights, files_of, tiny
from torch import nn

import paraphrase
import redecode
from data import Sentence
from paraphrase_kit import api, machine
from paraphrase_kit.corpus import parsing, toy
from paraphrase_kit.corpus.pairs import Pair
from paraphrase_kit.models import redecode_additions
from paraphrase_kit.run import runfolder
from paraphrase_kit.text.cleaning import digest, wording
from paraphrase_kit.train import preparing, stages
from test_all import LONG, source_of

SIZES = dict(hidden=16, embedding=16, batch_size=32, learning_rate=0.01, epochs=2)  # the same as TINY
TEXTS = toy.pairs(400)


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


class Shrinking(redecode.ReDecode):
    def __init__(self, config, V, weight=1.0):
        super().__init__(config, V)
        self.weight = weight

    def forward(self, batch):
        loss, terms = super().forward(batch)
        size = self.embed.weight.square().mean()
        return loss + self.weight * size, terms | {"size": size}


# fit

def test_fit_leaves_the_run_that_the_command_does_and_the_caller_as_it_was(trained, tmp_path):
    def state():
        return (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist(), dict(os.environ),
                torch.get_num_threads(), sys.float_info.min / 2)

    theirs = trained("gcn")
    torch.set_flush_denormal(False)
    before = state()
    model = paraphrase.fit(TEXTS, model="gcn", out=tmp_path / "run", **SIZES)
    assert state() == before
    assert_same_weights(tmp_path / "run", theirs)
    assert files_of(tmp_path / "run").keys() == {*files_of(theirs), "pairs.list.src", "pairs.list.ref"}
    assert model.trace("Who sold it?").text == paraphrase.load(theirs).trace("Who sold it?").text


def test_lists_of_pairs_stay_with_their_run_and_not_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PARAPHRASE_CACHE", str(tmp_path / "cache"))
    pairs = [(f"{source} zither", f"{target} zither") for source, target in TEXTS[:80]]
    paraphrase.fit(pairs[:60], dev=pairs[60:70], test=pairs[70:], model="rnn", parser="blank:en", **SIZES)
    assert not any(b"zither" in path.read_bytes() for path in tmp_path.glob("cache/**/*") if path.is_file())

    run = (tmp_path / "runs/rnn-pairs").rename(tmp_path / "moved")
    before = files_of(run)
    sources, targets = zip(*pairs[:60], strict=True)
    for other in pairs[:59], zip(sources, reversed(targets), strict=True):
        with pytest.raises(ValueError, match="other data"):
            paraphrase.fit(other, out=run, resume=True, epochs=3)
        assert files_of(run) == before
    paraphrase.fit(reversed(pairs[:60]), out=run, resume=True, epochs=3)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(stages, "write_text", lambda *arguments: sys.exit())  # killed before it has copied the lists
        paraphrase.fit(start_from=run, out="further", schedule="plateau", epochs=1)
    paraphrase.fit(start_from=run, out="further", schedule="plateau", epochs=1, resume=True)
    shutil.rmtree(run)
    paraphrase.fit(out="further", resume=True, epochs=2)
    assert len(runfolder.read_log(tmp_path / "further")) == 2


@pytest.mark.parametrize("arguments, name", [
    (dict(epoch=3), "epoch"), (dict(epochs="3"), "epochs"), (dict(batch_size=0), "batch-size"),
    (dict(model="bert"), "model"), (dict(decoders=2), "decoders"), (dict(device="tpu"), "tpu"),
    (dict(pairs=[("a", "b"), ("c", None)]), r"pairs\[1\]"), (dict(pairs=["one sentence"]), r"pairs\[0\]"),
    (dict(pairs=[]), "pairs"), (dict(parts={"bridge": Dot}), "parts"), (dict(parts={"attention": Dot(1, 1)}), "parts"),
    (dict(model="rnn", parts={"gcn": Pooling}), "parts"), (dict(model="vae-s", parts={"attention": Dot}), "parts"),
    (dict(parts={"model": Shrinking}), "subclass of Seq2Seq"), (dict(parts={"gcn": partial(Pooling, 4)}), "by name"),
    (dict(parts={"gcn": Pooling}), r"Pooling.forward returns the wrong shape.*\(B, J, D\)")])
def test_a_wrong_argument_is_named_and_leaves_no_run(tmp_path, monkeypatch, arguments, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=name):
        paraphrase.fit(**dict(pairs=TEXTS) | arguments)
    assert not list(tmp_path.glob("runs/*"))


def test_fit_and_load_on_the_cpu_leave_the_allocator_and_the_gpu_alone(tmp_path, monkeypatch):
    def touched(*arguments, **options):
        raise AssertionError("the caller's process was changed")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    for name in "set_device", "manual_seed", "manual_seed_all", "get_rng_state", "_lazy_init":
        monkeypatch.setattr(torch.cuda, name, touched)
    monkeypatch.setattr(torch, "set_flush_denormal", touched)
    monkeypatch.setattr(machine, "keep_freed_memory", touched)
    paraphrase.fit(TEXTS, model="rnn", out=tmp_path / "run", device="cpu", **SIZES)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)  # as after the caller's set_device(1)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(paraphrase, "cuda_or_cpu", torch.device)
    assert machine.pick_device("auto") == machine.pick_device("cuda") == torch.device("cuda:1")


# Parts

def test_a_run_with_parts_trains_them_needs_them_and_is_never_pooled(trained, cli, pairs_file, tmp_path):
    parts = {"gcn": MeanOfNeighbours, "attention": Dot}
    model = paraphrase.fit(pairs_file, out="own", parts=parts, seed=1, **SIZES)
    assert model.bundle.model.encoder.gcn[0].part.map.weight.shape == (32, 32)
    trace = paraphrase.load("own", parts=parts).trace("The cook sold the lamp.")
    assert trace.attention[-1].shape == (len(trace.drafts[-1]), 6)
    for wrong in None, {"gcn": Pooling, "attention": Dot}:
        with pytest.raises(ValueError, match="trained with the parts .*Dot.*MeanOfNeighbours"):
            paraphrase.load("own", parts=wrong)
    assert "MeanOfNeighbours" in cli("generate", "own", "Hi.", status=2).err

    report = cli("compare", "own", trained("gcn")).out
    rows = [line.split("|") for line in report.splitlines()[2:4]]
    assert [int(row[2]) for row in rows] == [1, 1] and "[gcn: MeanOfNeighbours]" in report

    before = model.bundle.model.decoder.attention.part.map.weight
    paraphrase.fit(out="own", resume=True, parts=parts, epochs=3)
    after = runfolder.load_tensors(tmp_path / "own/latest.pt")["model"]["decoder.attention.part.map.weight"]
    assert not torch.equal(before, after)


def test_a_part_gets_the_arcs_that_the_stock_layer_gets():
    def arcs(parts):
        encoder = tiny(parts=parts, edge_dropout=0.5).model.encoder.train()
        seen = []
        encoder.gcn[0].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[1]))
        torch.manual_seed(0)
        encoder(source_of(LONG))
        return seen[0]

    assert torch.equal(arcs({"gcn": MeanOfNeighbours}), arcs({})) and 5 < arcs({}).count_nonzero() < 25


def test_a_model_of_ones_own_trains_with_its_options_and_with_our_additions(pairs_file, tmp_path):
    run = tmp_path / "own"
    parts = {"model": partial(Shrinking, weight=0.5)}
    model = paraphrase.fit(pairs_file, model="redecode", out=run, parts=parts, **SIZES).bundle.model
    assert isinstance(model, Shrinking) and model.weight == 0.5
    assert isinstance(model.links[0], redecode_additions.WiderLink)
    assert runfolder.read_log(run)[-1]["dev"]["size"] > 0
    assert api.evaluate(run, parts) == runfolder.read_json(run / "scores.json")
    assert "Shrinking(weight=0.5)" in api.compare([run]) and "TER" in api.compare([run], ["ter"])
    with pytest.raises(ValueError, match=r"Shrinking\(weight=0.5\).*not.*Shrinking\(weight=2\)"):
        paraphrase.load(run, parts={"model": partial(Shrinking, weight=2)})


# Trees of one's own

@pytest.fixture
def treebank(tmp_path, monkeypatch):
    """Sources in CoNLL-U with their targets, and no spaCy."""
    rows = toy.attachment(120)
    runfolder.write_held_out(tmp_path, "trees", [Pair(source, target) for source, target, *_ in rows],
                             [Sentence(*tree) for _, _, *tree in rows])
    (tmp_path / "targets.txt").write_text("".join(target + "\n" for _, target, *_ in rows))
    monkeypatch.setattr(parsing, "pipeline", None)
    return "trees.conllu", "targets.txt"


def test_given_trees_serve_every_command_with_no_parser(cli, treebank, tmp_path):
    assert "--both-ways needs the targets' trees" in cli("train", "--data", *treebank, "--both-ways", status=2).err
    cli("train", "--data", *treebank, *TINY, "--out", "run")
    assert json.loads(cli("evaluate", "run", "--data", *treebank, "--json").out)["pairs"] == 120
    assert len(cli("generate", "run", "--input", "trees.conllu", "--no-faithful").out.splitlines()) == 120
    cli("explain", "run", "--input", "trees.conllu")
    assert ">ccomp<" in (tmp_path / "explain.html").read_text("utf-8")
    assert "CoNLL-U" in cli("generate", "run", "Plain text.", status=2).err

    (tmp_path / "trees.conllu").unlink()  # the run has its held-out trees
    assert json.loads(cli("evaluate", "run", "--json").out) == runfolder.read_json(tmp_path / "run/scores.json")


def test_a_parsed_run_stores_its_held_out_trees_too(trained, cli, monkeypatch):
    run = trained("gcn")
    parse = parsing.parse
    monkeypatch.setattr("paraphrase_kit.corpus.examples.parse",
                        lambda texts, parser, trees, keep: parse(texts, parser, False) if not trees else 1 / 0)
    assert json.loads(cli("evaluate", run, "--json").out) == runfolder.read_json(run / "scores.json")


# --from

def test_from_starts_with_the_weights_adds_new_words_and_changes_nothing(trained, cli, tmp_path):
    earlier = trained("gcn", "--preset", "best")
    files = files_of(earlier)
    (tmp_path / "own").write_text("".join(f"{a}\t{b}\n".replace("piano", "zither") for a, b in toy.pairs(100)))
    cli("train", "--from", earlier, "--data", "own", "--out", "run", "--epochs", 1, "--learning-rate", 0)
    old, new = runfolder.load(earlier), runfolder.load(tmp_path / "run")
    V = len(old.vocabulary)
    assert new.vocabulary.words == [*old.vocabulary.words, "zither"]
    assert torch.equal(new.model.output.inner.linear.weight[:V], old.model.output.inner.linear.weight)
    assert torch.equal(new.model.encoder.bigru.weight_hh_l0, old.model.encoder.bigru.weight_hh_l0)
    assert files == files_of(earlier)


@pytest.mark.parametrize("flags, name", [("--hidden 32", "--hidden"), ("--model rnn", "--model"), ("--copy", "--copy"),
                                         ("--glove vectors", "--glove"), ("--out {run}/inner", "never changes")])
def test_a_setting_that_does_not_fit_the_earlier_run_is_named(trained, cli, flags, name):
    run = trained("gcn")
    assert name in cli("train", "--from", run, *(flag.format(run=run) for flag in flags.split()), status=2).err


def test_paper_b_starts_from_a_run_too(trained, cli, tmp_path):
    (tmp_path / "own").write_text("".join(f"{a}\t{b}\n".replace("piano", "zither") for a, b in toy.pairs(100)))
    assert "1 new words" in cli("train", "--from", trained("vae-iterdec2"), "--data", "own", "--epochs", 1).err


def test_frozen_vectors_stay_frozen_in_a_run_that_starts_from_them(cli, pairs_file, tmp_path):
    (tmp_path / "vectors").write_text("the 1 2 3\npiano 4 5 6\n")
    cli("train", "--model", "vae-s", "--data", pairs_file, "--glove", "vectors", "--hidden", 8, "--epochs", 1,
        "--out", "first")
    (tmp_path / "vectors").unlink()
    cli("train", "--from", "first", "--epochs", 1, "--out", "second")
    first, second = (runfolder.load(tmp_path / name).model for name in ("first", "second"))
    assert torch.equal(first.embed.weight, second.embed.weight)
    assert not torch.equal(first.encoder.weight_hh_l0, second.encoder.weight_hh_l0)


@pytest.fixture
def learnt(monkeypatch):
    """The sentences of each pair that is trained on from now on."""
    def prepare_training(pairs, *arguments, real=preparing.prepare_training):
        for example in real(pairs, *arguments):
            found.append(sides(example.pair))
            yield example

    found = []
    monkeypatch.setattr(preparing, "prepare_training", prepare_training)
    return found


def sides(pair):
    return {wording(pair.source), wording(pair.target)}


def held_out(run):
    return [sides(pair) for part in ("dev", "test") for pair in runfolder.read_held_out(run, part)]


def test_no_trained_pair_is_held_out_along_a_chain_of_from(cli, learnt, tmp_path):
    for name, pairs in ("first", TEXTS[:150]), ("second", TEXTS[150:200]), ("turned", [p[::-1] for p in TEXTS[:150]]):
        (tmp_path / name).write_text("".join(f"{a}\t{b}\n" for a, b in pairs))
    cli("train", "--model", "rnn", "--data", "first", "--split", "random", *TINY, "--epochs", 1, "--out", "a")
    cli("train", "--from", "a", "--epochs", 1, "--out", "same")
    assert held_out(tmp_path / "same") == held_out(tmp_path / "a")

    cli("train", "--from", "a", "--data", "second", "--epochs", 1, "--out", "b")
    shutil.rmtree(tmp_path / "a")
    command = ["train", "--from", "b", "--epochs", 1, "--schedule", "plateau"]
    assert "left out of the test set" in cli(*command, "--data", "turned", "--out", "c").err
    assert set.union(*held_out(tmp_path / "c")).isdisjoint(set.union(*learnt))

    shutil.rmtree(tmp_path / "b")
    assert "Resuming" in cli("train", "--resume", "--out", "c", "--epochs", 2).err


@pytest.mark.parametrize("name", ["format1-gcn", "format3-redecode"])
def test_no_pair_that_a_release_trained_on_is_held_out(cli, tmp_path, name):
    earlier = FIXTURES / name
    lines = (earlier / "pairs.tsv").read_text().splitlines()
    theirs = held_out(earlier)
    taught = [line for line in lines if sides(Pair(*line.split("\t"))) not in theirs]
    command = ["train", "--from", earlier, "--data", earlier / "pairs.tsv", "--epochs", 1]
    cli(*command, "--out", "run")
    assert all(pair in theirs for pair in held_out(tmp_path / "run"))

    (tmp_path / "taught").write_text("\n".join(taught[:10]))
    assert "no test pair is left that is new" in cli(*command, "--test", "taught", "--out", "other", status=2).err
    (tmp_path / "mixed").write_text("\n".join([*taught[:10], "Where is the zither?\tWhere can the zither be?"]))
    cli(*command, "--test", "mixed", "--split", "random", "--out", "other")
    assert [pair.source for pair in runfolder.read_held_out(tmp_path / "other", "test")] == ["Where is the zither?"]


def test_a_release_knew_a_rare_spelling_by_another_hash():
    pairs = [Pair("I can´t go.", "I must stay."), Pair("I can't go.", "I must stay."), Pair("Hello.", "Hi.")]
    assert preparing.untrained(pairs, {(digest("ican´tgo"), runfolder.ANY)}, disjoint=False) == pairs[2:]
