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
from conftest import FIXTURES, ROOT, TINY
from helpers import CPU, assert_same_weights, files_of, tiny, torchrun
from torch import nn

import gcn
import paraphrase
import redecode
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
LOOP = "    for batch in batches:\n"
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

    def python(self, program):
        subprocess.run([sys.executable, "-c", f"import paraphrase\n{program}"], cwd=self.folder, check=True,
                       env=os.environ | {"PYTHONPATH": str(ROOT)})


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


def test_the_six_files_train_and_score_alone(copy, tmp_path):
    def alone(*words):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.run([sys.executable, "paraphrase.py", *words], cwd=tmp_path, env=environment, text=True,
                              capture_output=True)

    copy.edit("paraphrase.py", 'find_spec("paraphrase_kit")', 'find_spec("no_kit")')  # it may be installed
    (tmp_path / "own.tsv").write_text(copy.train[2].read_text() + "so long " * 16 + "\tBye.\n\n", "utf-8-sig")
    printed = alone("train", "--model", "vae-s", "--epochs", "1", "--data", "own.tsv").stdout
    assert "401 pairs. Dropped 1 " in printed and "iBLEU" in printed and "Copying the source gets" in printed
    for words in ["generate", "run", "Hi."], ["train", "--hidden", "8"]:
        result = alone(*words)
        assert result.returncode and result.stderr.count("\n") == 1 and "needs the kit" in result.stderr


def rates_of(run):
    return [entry["rate"] for entry in runfolder.read_log(run)]


def test_a_scheduler_combines_with_the_recipes_rules(copy, trained, tmp_path):
    copy.edit("paraphrase.py", LOOP, "    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)\n" + LOOP)
    copy.edit("paraphrase.py", STEP, STEP + "        scheduler.step()\n")
    copy.run(*([*copy.train, "--preset", preset, "--out", preset] for preset in ("quick", "best")))
    for preset in "quick", "best":
        ours, stock = tmp_path / preset, trained("gcn", "--preset", preset)
        assert rates_of(ours) == pytest.approx([rates_of(stock)[0] * 0.9**20, rates_of(stock)[1] * 0.9**40])
        assert (ours / "test.out").read_text() != (stock / "test.out").read_text()


def test_a_loop_that_accumulates_and_mixes_precision_is_reviewed_once_an_epoch(copy, trained, tmp_path):
    copy.edit("paraphrase.py", "        loss, terms = model(batch)  #", "        with torch.autocast('cpu'):\n"
              "            loss, terms = model(batch)  #")
    copy.edit("paraphrase.py", "        optimizer.zero_grad()\n", "")
    copy.edit("paraphrase.py", STEP,
              f"        if batch.number % 4:\n            continue\n{STEP}        optimizer.zero_grad()\n")
    *_, compared = copy.run([*copy.train, "--epochs", 3, "--out", "a"],
                            [*copy.train, "--model", "vae-var", "--schedule", "linear", "--epochs", 3, "--out", "b"],
                            [*copy.train, "--preset", "quick", "--out", "c"], ["compare", trained("rnn"), "a"])
    steps = [[entry["step"] for entry in runfolder.read_log(tmp_path / run)] for run in "abc"]
    assert steps == [[12, 20, 30], [12, 20, 30], [20, 40]]
    assert "were trained by different code, in paraphrase.py." in compared.out


def test_drawing_a_batch_has_no_side_effect(copy, trained, tmp_path):
    copy.edit("paraphrase.py", LOOP, "    batches = list(batches)\n" + LOOP)
    copy.run([*copy.train, "--preset", "quick", "--out", "quick"], [*copy.train, "--out", "plain"])
    assert_same_weights(tmp_path / "quick", trained("gcn", "--preset", "quick"))
    assert_same_weights(tmp_path / "plain", trained("gcn"))


def test_another_optimiser_goes_on_from_the_rate_that_was_reached(copy, trained, tmp_path):
    run = shutil.copytree(trained("gcn", "--rate-decay", "0.5"), tmp_path / "run")
    copy.edit("paraphrase.py", "optim.Adam(", "optim.AdamW(")
    copy.run(["train", "--resume", "--out", run, "--epochs", 3])
    assert rates_of(run) == [0.01, 0.005, 0.0025]


def test_an_edit_to_greedy_changes_what_the_commands_write(copy, trained, tmp_path):
    copy.edit("paraphrase.py", "word = log_p.argmax(-1)  ", "word = log_p.argmax(-1) * 0 + (4 if i < 2 else EOS)  ")
    copy.run([*copy.train, "--out", "run"], ["evaluate", trained("gcn"), "--replace-unk", "--out", "older.tsv"])
    assert runfolder.read_log(tmp_path / "run")[-1]["sample"][1] == "the the"
    assert set((tmp_path / "run/test.out").read_text().splitlines()) == {"the the"}
    assert {line.split("\t")[2] for line in (tmp_path / "older.tsv").read_text().splitlines()} == {"output", "the the"}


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
    copy.edit("metrics.py", "METEOR_GAMMA = 0.5", "METEOR_GAMMA = 0")
    *refused, further, saved = copy.run(
        ["evaluate", "run"], ["generate", "run", "Who sold it?"], ["explain", "run", "Who?"],
        ["train", "--resume", "--out", "run", "--epochs", 3],
        ["train", "--from", "run", "--epochs", 1, "--out", "further"], ["score", "run", "--out", "saved.tsv"])
    for result in refused:
        assert result.status == 2 and "computes something else" in result.err and "a change in gcn.py." in result.err
    assert files_of(run) == before
    assert "score run --out FILE.tsv" in refused[0].err and saved.status == 0
    outputs = [line.split("\t")[2] for line in (tmp_path / "saved.tsv").read_text().splitlines()[1:]]
    assert outputs == (run / "test.out").read_text().splitlines()
    assert further.status == 0 and "Starting from run" in further.err
    assert "earlier run" not in further.out and "minus" not in further.out

    old_code = re.search(r"trained the run is in (\S+)\. ", refused[0].err)[1]
    shutil.copy(tmp_path / old_code / "gcn.py", tmp_path)
    scored, = copy.run(["evaluate", "run", "--json"])
    assert json.loads(scored.out)["model"]["bleu"] == runfolder.read_json(run / "scores.json")["model"]["bleu"]


def test_comments_and_a_rewrite_that_computes_the_same_cause_no_refusal(copy, trained, tmp_path):
    copy.edit("gcn.py", "# Eq. 5\n", "# Eq. 5, as on my slides\n\n")
    copy.edit("paraphrase.py", '"""One step for each batch,', '"""My notes.')
    _, compared = copy.run([*copy.train, "--model", "gcn", "--seed", 1, "--out", "seed"],
                           ["compare", trained("gcn"), "seed"])
    assert seeds_in_rows(compared.out) == ["2"]
    copy.edit("gcn.py", "torch.relu(total)", "total.clamp(min=0)")
    for path in (tmp_path / "seed/code").rglob("*.py"):
        path.write_text("raise SystemExit('the copy was imported')")
    results = copy.run(["evaluate", "seed"], ["train", "--resume", "--out", "seed", "--epochs", 3])
    assert [result.status for result in results] == [0, 0] and "afresh" not in results[1].err


# Settings

GATES = "    gates: bool = True          # gate each arc (Eq. 4)\n"


def test_a_new_field_is_a_flag_and_an_argument_and_a_run_keeps_its_value(copy, trained, tmp_path):
    fields = ["loop_weight: float = 1  # 100% is the paper's", "squash: str = 'relu'", "scaled: bool = False",
              "limit: int | None = None", "kernels: tuple[int, ...] = (3, 5)"]
    copy.edit("gcn.py", GATES, GATES + "".join(f"    {field}\n" for field in fields))
    copy.edit("gcn.py", "        self.bigru = ", "        self.config = config\n        self.bigru = ")
    copy.edit("gcn.py", "        return h, last\n", "        return self.config.loop_weight * h, last\n")
    flags = ["--loop-weight", -0.5, "--squash", "tanh", "--scaled", "--limit", 3]
    _, wrong_type, other_paper, older, helped = copy.run(
        [*copy.train, "--model", "gcn", *flags, "--out", "flags"], ["train", "--limit", "2.5"],
        ["train", "--model", "vae-s", "--loop-weight", 2], ["evaluate", trained("gcn")], ["train", "--help"])
    assert "--loop-weight X 100% is the paper's [1]" in " ".join(helped.out.split())
    assert "invalid int" in wrong_type.err and "other paper" in other_paper.err and older.status == 0
    copy.python(f"paraphrase.fit({str(copy.train[2])!r}, out='fit', loop_weight=3, kernels=(7,), epochs=1, hidden=8)")

    copy.edit("gcn.py", "loop_weight: float = 1", "loop_weight: float = 2")
    compared, *scored = copy.run(["compare", "flags", "fit"],
                                 *(["evaluate", run, "--json"] for run in ("flags", "fit")))
    assert "--loop-weight -0.5 --squash tanh --scaled --limit 3" in compared.out
    assert "--loop-weight 3.0 kernels=(7,)" in compared.out
    for run, result in zip(("flags", "fit"), scored, strict=True):
        assert json.loads(result.out) == runfolder.read_json(tmp_path / run / "scores.json")


@pytest.mark.parametrize("field", ["residual: bool = True", "attention: str = 'dot'"])
def test_a_field_whose_name_is_taken_is_named_and_saved_outputs_are_still_scored(copy, trained, field):
    copy.edit("gcn.py", GATES, f"{GATES}    {field}\n")
    *refused, compared = copy.run(copy.train, ["evaluate", trained("gcn")], ["compare", trained("gcn"), trained("rnn")])
    assert all(f"the field {field.split(':')[0]} clashes" in result.err for result in refused)
    assert "gcn minus rnn" in compared.out


def test_a_run_opens_with_its_own_values_whatever_the_defaults_are_now(copy, trained, cli):
    copy.edit("gcn.py", "    layers: int = 1 ", "    layers: int = 3 ")
    copy.edit("gcn.py", "    dropout: float = 0.2", "    dropout: float = 0")
    copy.edit("gcn.py", "gcn_layers: int = 1", "gcn_layers: int = 0")
    copy.edit("redecode.py", "decoders: int = 1", "decoders: int = 2")
    _, scored, compared = copy.run([*copy.train, "--model", "rnn", "--out", "deep"],
                                   ["evaluate", trained("gcn"), "--json"], ["compare", trained("gcn"), "deep"])
    assert json.loads(scored.out) == runfolder.read_json(trained("gcn") / "scores.json") and compared.status == 0
    assert paraphrase.load("deep").bundle.model.encoder.bigru.num_layers == 3
    cli("train", "--from", "deep", "--epochs", 1)


# Metrics

def test_a_new_metric_is_in_every_table_and_all_rows_are_scored_by_one_version(copy, trained, tmp_path):
    run = shutil.copytree(trained("rnn"), tmp_path / "older")
    copy.edit("metrics.py", "METEOR_GAMMA = 0.5", "METEOR_GAMMA = 0")
    copy.edit("metrics.py", '    "ter": Metric', """    "same": by_sentence("1st word", lambda a, b: a[0] == b[0]),
    "words": by_corpus("words", lambda hyps, refs: sum(map(len, hyps))),
    "ter": Metric""")
    files = ["--out", "t.csv", "--out", "t.tex"]
    new, again, scored, of_run, compared, *as_json = copy.run(
        [*copy.train, "--model", "gcn", "--out", "new"], ["train", "--resume", "--out", run], ["evaluate", run],
        ["score", run], ["compare", run, "new", *files], ["evaluate", run, "--json"], ["compare", run, "new", "--json"])
    written = [(tmp_path / name).read_text() for name in files[1::2]]
    for text in new.out, again.out, scored.out, of_run.out, compared.out, *written:
        assert "1st word" in text and "words" in text
    scores, table = (json.loads(result.out) for result in as_json)
    assert scores["model"]["words"] == len((run / "test.out").read_text().split())
    saved = runfolder.read_json(run / "scores.json")["model"]["meteor"]
    assert table["table"]["rnn"]["meteor"]["value"] == scores["model"]["meteor"] > saved
    assert "different code" not in compared.out


# Tokens and trees

@pytest.mark.parametrize("old, new, refusing", [
    ("[token.text for", '["." if token.is_punct else token.text for', {"gcn", "rnn", "old"}),
    ("[token.lower() for", '["<num>" if token.isdigit() else token.lower() for', set()),  # these pairs have no digits
    ("[token.lower() for", '["<w>" if token == "lamp" else token.lower() for', {"gcn", "rnn", "old"}),
    ("[token.dep_ for", '["dep" if token.is_stop else token.dep_ for', {"gcn"})])
def test_a_run_refuses_an_edit_to_data_only_if_it_changes_its_words_or_trees(copy, trained, old, new, refusing):
    copy.edit("data.py", old, new)
    runs = dict(gcn=trained("gcn"), rnn=trained("rnn"), old=FIXTURES / "format5-gcn")
    results = dict(zip(runs, copy.run(*(["evaluate", run] for run in runs.values())), strict=True))
    assert {name for name, result in results.items() if "computes something else" in result.err} == refusing
    assert all("a change in data.py." in results[name].err for name in refusing - {"old"})


def test_the_cache_of_parses_hides_no_edit_to_a_helper_and_undoing_the_edit_is_noticed(copy, tmp_path):
    copy.edit("data.py", "[token.dep_ for token in doc]", "[label(token) for token in doc]")
    copy.edit("data.py", "def from_spacy", "def label(token):\n    return token.dep_[:2]\n\n\ndef from_spacy")
    copy.run([*copy.train, "--epochs", 1, "--out", "short"])
    copy.edit("data.py", "token.dep_[:2]", "token.dep_")
    _, scored = copy.run([*copy.train, "--epochs", 1, "--out", "whole"], ["evaluate", "short"])
    assert ["nsubj" in runfolder.read_vocabulary(tmp_path / run).labels for run in ("short", "whole")] == [False, True]
    assert "computes something else" in scored.err


def test_an_unedited_run_opens_without_a_parser(trained, monkeypatch):
    run = trained("gcn")
    monkeypatch.setattr(parsing, "pipeline", None)
    assert paraphrase.load(run).settings.model == "gcn"


@pytest.mark.parametrize("setting", [
    "torch.backends.fp32_precision = 'ieee'", "torch.set_float32_matmul_precision('medium')",
    "torch.backends.cuda.matmul.fp32_precision = 'tf32'", "torch.autocast('cpu').__enter__()",
    "torch.set_default_dtype(torch.float64)"])
def test_a_run_opens_and_trains_whatever_precision_the_caller_has_set(copy, trained, setting):
    state = "torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.enabled, torch.is_autocast_enabled('cpu')"
    copy.python(f"import torch; {setting}; before = {state}\n"
                f"paraphrase.load({str(trained('gcn'))!r}).generate(['Who?'])\n"
                f"paraphrase.fit({str(copy.train[2])!r}, 'vae-itervar', 'run', epochs=1, hidden=8, embedding=8)\n"
                f"assert before == ({state})")
    assert paraphrase.load(copy.folder / "run")


# What a run notices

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


def version_of(body, rest):
    """Of a class in a notebook, which keeps its cells in `linecache`."""
    text = f"class Mine(nn.Module):\n  def forward(self, x):\n    {body}\n{rest}"
    name = f"<cell {hash(text)}>"
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    names = dict(nn=nn, __name__="mine")
    exec(compile(text, name, "exec"), names)
    kept = source_code.own_classes(names["Mine"]())["your_classes.txt"]
    assert body in kept and "secret" not in kept
    return source_code.fingerprint(kept)


def test_of_a_users_own_file_only_the_models_classes_count():
    first = version_of("return x * 2", "seed = 1")
    assert first == version_of("return x  * 2  # a comment", "key = 'secret'") != version_of("return x + 2", "")
