"""A student edits a copy of the files. What they read is what runs, and a run opens only with code that fits it."""

import json
import linecache
import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from conftest import ROOT, TINY
from helpers import CPU, files_of, tiny, torchrun
from torch import nn

import gcn
import paraphrase
import redecode
from data import PARSER, Sentence
from paraphrase_kit.corpus import parsing
from paraphrase_kit.run import behaviour, runfolder, source_code

# Several commands in one process, since starting torch takes longer than they do.
COMMANDS = """
import contextlib, io, json, runpy, sys
results = []
for words in json.loads(sys.argv[1]):
    sys.argv = ["paraphrase.py", *words]
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        try:
            runpy.run_path("paraphrase.py", run_name="__main__")
        except SystemExit as stop:
            results.append(dict(status=stop.code, out=out.getvalue(), err=err.getvalue()))
print(json.dumps(results))
"""
ADAM = "torch.optim.Adam(weights, learning_rate, fused=True)"
STEP = "        optimizer.step()\n"


class Copy:
    """The five files in a folder of their own. The kit is elsewhere, beside its own five, as if it were installed."""

    def __init__(self, folder, pairs_file):
        self.folder = folder
        self.train = ["train", "--data", pairs_file, *TINY]
        for path in ROOT.glob("*.py"):
            shutil.copy(path, folder)

    def edit(self, name, old, new):
        text = (self.folder / name).read_text("utf-8")
        assert old in text
        (self.folder / name).write_text(text.replace(old, new), "utf-8")

    def run(self, *commands):
        shutil.rmtree(self.folder / "__pycache__", ignore_errors=True)  # it misses an edit within the same second
        words = json.dumps([list(map(str, command)) for command in commands])
        printed = subprocess.check_output([sys.executable, "-c", COMMANDS, words], cwd=self.folder,
                                          env=os.environ | {"PYTHONPATH": str(ROOT)})
        return [SimpleNamespace(**result) for result in json.loads(printed)]


@pytest.fixture
def copy(tmp_path, pairs_file):
    return Copy(tmp_path, pairs_file)


def has_stood_still(run):
    losses = [entry["dev"]["ce1" if "ce1" in entry["dev"] else "ce"] for entry in runfolder.read_log(run)]
    return losses[-1] == losses[-2]


def seeds_in_rows(table):
    return re.findall(r"\| (\d) +\|", table)


# The loop

def test_another_optimiser_and_a_print_take_effect_in_both_papers_and_on_resuming(copy, trained, tmp_path):
    shutil.copytree(trained("gcn"), tmp_path / "resumed")
    copy.edit("paraphrase.py", ADAM, "torch.optim.SGD(weights, 0)")
    copy.edit("paraphrase.py", STEP, STEP + "        print('my step')\n")
    a, b, resumed, seed, compared = copy.run(
        [*copy.train, "--model", "gcn", "--embedding-rate", 3, "--out", "a"],
        [*copy.train, "--model", "vae-iterdec2", "--out", "b"],
        ["train", "--resume", "--out", "resumed", "--epochs", 3],
        [*copy.train, "--model", "gcn", "--seed", 1, "--out", "seed"],
        ["compare", trained("gcn"), "seed"])
    assert [result.out.count("my step") for result in (a, b, resumed)] == [20, 20, 10]
    assert all(has_stood_still(tmp_path / name) for name in ("a", "b", "resumed"))
    assert not has_stood_still(trained("gcn"))
    assert "starts afresh" in resumed.err and seeds_in_rows(compared.out) == ["1", "1"]
    runs = trained("gcn"), tmp_path / "a", tmp_path / "resumed"
    adam, sgd, both = (runfolder.read_run(run)[1]["code"] for run in runs)
    assert both == f"{adam}+{sgd}"
    assert "my step" in (tmp_path / "resumed/code" / sgd / "paraphrase.py").read_text("utf-8")


@pytest.mark.posix("the name of the loopback interface")
def test_clipping_takes_effect_under_torchrun_which_has_one_writer(copy, tmp_path):
    copy.edit("paraphrase.py", STEP, "        nn.utils.clip_grad_norm_(model.parameters(), 0.0)\n" + STEP)
    result = torchrun("--", tmp_path / "paraphrase.py", *copy.train, "--model", "vae-itervar", "--device", "cpu",
                      "--out", tmp_path / "run")
    assert result.stdout.count("test set of") == result.stderr.count("Training") == 1
    assert [entry["step"] for entry in runfolder.read_log(tmp_path / "run")] == [10, 20]
    assert has_stood_still(tmp_path / "run")


def test_a_new_option_of_adam_is_not_undone_by_resuming(trained, tmp_path, monkeypatch):
    run = shutil.copytree(trained("rnn"), tmp_path / "run")
    monkeypatch.setattr(paraphrase, "make_optimizer", lambda *given: torch.optim.Adam(*given, weight_decay=0.5))
    paraphrase.fit(out=run, resume=True, epochs=3)
    assert runfolder.load_tensors(run / "latest.pt")["optimizer"]["param_groups"][0]["weight_decay"] == 0.5


# The model

def test_a_run_is_refused_after_an_edit_until_the_old_file_is_back(copy, trained, tmp_path):
    run = shutil.copytree(trained("gcn"), tmp_path / "run")
    before = files_of(run)
    copy.edit("gcn.py", "torch.relu(total)", "torch.tanh(total)")
    *refused, further = copy.run(["evaluate", "run"], ["generate", "run", "Who sold it?"], ["explain", "run", "Who?"],
                                 ["train", "--resume", "--out", "run", "--epochs", 3],
                                 ["train", "--from", "run", "--epochs", 1, "--out", "further"])
    for result in refused:
        assert result.status == 2 and "computes something else" in result.err and "a change in gcn.py." in result.err
    assert files_of(run) == before
    assert further.status == 0 and "Starting from run" in further.err
    assert "earlier run" not in further.out and "minus" not in further.out

    old_code = re.search(r"trained the run is in (\S+)\. ", refused[0].err)[1]
    shutil.copy(tmp_path / old_code / "gcn.py", tmp_path)
    scored, = copy.run(["evaluate", "run", "--json"])
    assert json.loads(scored.out) == runfolder.read_json(run / "scores.json")


def test_comments_and_a_rewrite_that_computes_the_same_cause_no_refusal(copy, trained, tmp_path):
    copy.edit("gcn.py", "# Eq. 5\n", "# Eq. 5, as on my slides\n\n")
    copy.edit("paraphrase.py", '"""One step for each batch.', '"""My notes.')
    _, compared = copy.run([*copy.train, "--model", "gcn", "--seed", 1, "--out", "seed"],
                           ["compare", trained("gcn"), "seed"])
    assert seeds_in_rows(compared.out) == ["2"]
    copy.edit("gcn.py", "torch.relu(total)", "total.clamp(min=0)")
    for path in (tmp_path / "seed/code").rglob("*.py"):
        path.write_text("raise SystemExit('the copy was imported')")
    results = copy.run(["evaluate", "seed"], ["train", "--resume", "--out", "seed", "--epochs", 3])
    assert [result.status for result in results] == [0, 0] and "afresh" not in results[1].err


def test_a_new_field_of_a_config_is_saved_with_the_run(copy, trained, tmp_path):
    copy.edit("gcn.py", "    gates: bool = True\n", '    gates: bool = True\n    activation: str = "relu"\n')
    copy.edit("gcn.py", "nn.Dropout(config.dropout if config.gcn_dropout else 0)", "getattr(torch, config.activation)")
    copy.run([*copy.train, "--model", "gcn", "--out", "relu"])
    copy.edit("gcn.py", 'activation: str = "relu"', 'activation: str = "tanh"')
    _, compared, *scored = copy.run([*copy.train, "--model", "gcn", "--seed", 1, "--out", "tanh"],
                                    ["compare", "relu", "tanh"],
                                    ["evaluate", "relu", "--json"], ["evaluate", "tanh", "--json"])
    assert seeds_in_rows(compared.out) == ["1", "1"]
    for name, result in zip(("relu", "tanh"), scored, strict=True):
        assert f"activation='{name}'" in compared.out
        assert json.loads(result.out) == runfolder.read_json(tmp_path / name / "scores.json")


def test_the_cache_of_parses_hides_no_edit(monkeypatch):
    def backwards(doc):
        return Sentence([token.text for token in doc][::-1])

    assert parsing.parse(["Cats sleep"], PARSER, trees=True)[0].tokens == ["Cats", "sleep"]
    monkeypatch.setattr(parsing, "from_spacy", backwards)
    assert parsing.parse(["Cats sleep"], PARSER, trees=True)[0].tokens == ["sleep", "Cats"]


@pytest.mark.parametrize("model, owner, name", [
    ("gcn", gcn.SyntacticGCN, "message"), ("gcn", gcn.Output, "log_p"), ("gcn", gcn.Seq2Seq, "word_losses"),
    ("vae-itervar", redecode, "kl_divergence"), ("vae-itervar", redecode.Link, "project")])
def test_load_notices_a_change_of_a_tenth_in_the_loss_or_in_decoding(trained, monkeypatch, model, owner, name):
    run = trained(model)
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: 1.1 * original(*arguments))
    with pytest.raises(ValueError, match="computes something else"):
        paraphrase.load(run)


@pytest.mark.parametrize("model", ["gcn", "vae-itervar"])
def test_another_machines_rounding_causes_no_refusal(trained, model):
    bundle = runfolder.load(trained(model), CPU)
    weights = behaviour.weights_to_save(bundle)
    for weight in bundle.model.parameters():
        weight.data *= 1 + 1e-5 * torch.randn_like(weight)  # a hundred times float32's own error
    assert weights._metadata["behaviour"].keys() == {"loss", "decoding"} and behaviour.agrees(bundle, weights)


def test_a_model_that_draws_at_random_still_opens():
    class Noisy(gcn.Seq2Seq):
        def word_losses(self, steps, batch):
            return super().word_losses(steps, batch) + torch.rand(1)

    bundle = tiny(parts={"model": Noisy})
    weights = behaviour.weights_to_save(bundle)
    assert weights._metadata["behaviour"].keys() == {"decoding"} and behaviour.agrees(bundle, weights)


# Fingerprints

def test_a_fingerprint_is_the_same_in_each_python():
    """The value is from Python 3.11, and later ones have more fields in their syntax trees."""
    text = 'class A(B):\n  """Hi."""\n  def f(self, x=0, *a):\n    return [f"{y!r:>3} z" for y in x[1:, None]], -1.5\n'
    assert source_code.fingerprint(text) == "ab7c8898532a"


def version_of(body, helper, rest, has_text):
    text = (f"SCALE = 2\ndef helper(x): return {helper}\n"
            f"class Mine(nn.Module):\n  def forward(self, x):\n    {body}\n{rest}")
    name = f"<cell {hash(text)} {has_text}>"
    if has_text:  # as a notebook keeps it
        linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    names = dict(nn=nn, __name__="mine")
    exec(compile(text, name, "exec"), names)
    kept = source_code.own_classes(names["Mine"]())["your_classes.txt"]
    assert (body in kept) == has_text and "secret" not in kept
    return source_code.fingerprint(kept)


@pytest.mark.parametrize("has_text", [True, False], ids=["in a notebook", "at the prompt"])
def test_of_a_users_own_file_only_what_the_model_uses_counts(has_text):
    first = version_of("return helper(x) * SCALE", "x", "seed = 1", has_text)
    assert first == version_of("return helper( x ) * SCALE  # a comment", "x", "seed = 2; key = 'secret'", has_text)
    others = [("return helper(x) + SCALE", "x", ""), ("return helper(x) * SCALE", "2 * x", ""),
              ("return helper(x) * SCALE", "x", "SCALE = 3")]
    assert len({first, *(version_of(*other, has_text) for other in others)}) == 4
