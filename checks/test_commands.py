"""The commands from end to end, on tiny runs."""

import json
import os
import shutil
import subprocess
import sys
import threading
import tomllib
from collections import Counter
from dataclasses import replace
from xml.etree import ElementTree

import pytest
import torch
from conftest import COMMAND, FIXTURES, ROOT, TINY, process
from test_files import coco

import paraphrase
import parsing
import runfolder
from corpora import Pair
from data import prepare_training
from generation import Output
from hyperparameters import MODELS, resolve
from storage import wording

SENTENCE = "The teacher bought the piano after lunch."


@pytest.mark.parametrize("model", MODELS)
def test_each_model_trains_and_keeps_lines_aligned(trained, cli, tmp_path, model):
    (tmp_path / "in").write_text("hi\n\n???\n" + "word " * 300 + "\nbye </s>\n", "utf-16")
    result = cli("generate", trained(model), "--input", "in")
    lines = result.out.split("\n")[:-1]
    assert [bool(line) for line in lines] == [True, False, model in ("rnn", "gcn"), False, True]
    assert "Line 4 is over the limit" in result.err and "<unk>" not in result.out


@pytest.mark.parametrize("model", ["gcn", "vae-ref"])
def test_a_moved_run_says_the_same_in_a_new_process_with_any_locale(trained, tmp_path, model):
    moved, texts = shutil.copytree(trained(model), tmp_path / "moved"), [SENTENCE, "Who sold the caf\u00e9?"]
    result = process("generate", moved, "--json", input="\n".join(texts),
                     env=os.environ | dict(LC_ALL="C", PYTHONUTF8="0"))
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [row["source"] for row in rows] == texts
    assert [[row["paraphrases"][0]["text"]] for row in rows] == paraphrase.load(trained(model)).generate(texts)


def test_the_parser_gives_a_node_for_each_token_and_a_tree_for_each_sentence():
    buy, two = parsing.analyse(["I can't buy 256G.", "What now? Is it safe?"], "en_core_web_sm", trees=True)
    assert buy.tokens[:4] == ["I", "ca", "n't", "buy"] and len(buy.tokens) == len(buy.heads) == len(buy.labels)
    assert sum(head == j for j, head in enumerate(two.heads)) == 2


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


def test_captions_train_on_frozen_vectors_and_the_run_outlives_their_file(cli, tmp_path):
    (tmp_path / "captions").write_text(coco(range(40)))
    (tmp_path / "vectors").write_text("photo 1 2 3\nview 4 5 6\n")
    log = cli("train", "--model", "vae-s", "--data", "captions", "--glove", "vectors", "--hidden", 8, "--epochs", 1,
              "--out", "run").err
    (tmp_path / "vectors").unlink()
    model = paraphrase.load("run")
    assert "GloVe covers 2 of" in log and model.model.embed.weight[model.vocabulary.index["view"]].tolist() == [4, 5, 6]
    assert "nrefs:4" in cli("evaluate", "run", "--all-references").out
    cli("train", "--resume", "--out", "run", "--epochs", 2)


@pytest.mark.parametrize("options", [dict(novel=True), dict(beam=8, no_repeat=2), dict(sample=True, seed=0)])
def test_the_n_best_are_different_and_in_order(trained, options):
    found, = paraphrase.load(trained("gcn", "--preset", "best")).paraphrases([SENTENCE], n=5, **options)
    assert len({wording(option.text) for option in found} - {wording(SENTENCE)}) == 5
    assert [option.score for option in found] == sorted((option.score for option in found), reverse=True)


def test_both_ways_turns_round_the_chosen_training_pairs_and_no_others():
    pairs = [Pair("a b", "c"), Pair("too many words", "d"), Pair("e", "f"), Pair("not", "chosen")]
    examples = list(prepare_training(pairs, resolve(both_ways=True, train_size=2, max_length=2), Counter()))
    assert [(e.source.words, e.target.words) for e in examples] == [
        (["a", "b"], ["c"]), (["e"], ["f"]), (["c"], ["a", "b"]), (["f"], ["e"])]
    assert all(len(e.source.heads) == len(e.source.words) for e in examples)


def test_the_best_preset_decays_its_rate_and_counts_the_pairs_it_was_given(trained):
    best, plain = trained("gcn", "--preset", "best"), trained("gcn")
    assert [entry["rate"] for entry in runfolder.read_log(best)] == pytest.approx([0.01, 0.0085])
    assert runfolder.read_run(best)[1]["sizes"] == runfolder.read_run(plain)[1]["sizes"]


def test_novel_leaves_out_the_input(trained):
    model = paraphrase.load(trained("gcn", "--preset", "best"))
    torch.nn.init.constant_(model.model.pointer.gate.bias, -5)  # it nearly always copies
    model.settings = replace(model.settings, max_length=1)
    assert model.generate(["Zork"], length_penalty=0) == [["Zork"]] != model.generate(["Zork"], novel=True) != [[]]


def test_novel_prefers_paraphrases_that_keep_a_name(trained):
    model, sentence = paraphrase.load(trained("gcn", "--preset", "best")), "The teacher bought Zork."
    found = [Output([["the", "cook"]], [], -1), Output([["the", "zork"]], [], -2)]
    model.decode = lambda sources, *_, **options: [found for _ in sources]
    assert model.generate([sentence]) == [["The cook"]] and model.generate([sentence], novel=True) == [["The Zork"]]


def test_an_unknown_word_gives_way_to_a_source_word(trained):
    model = paraphrase.load(trained("rnn"))
    model.model.decoder.output.bias.data[1] = 100  # it always says <unk>
    assert set(model.generate(["Zork"])[0][0].split()) == {"Zork"}


@pytest.mark.parametrize("source, tokens, text", [
    ("Why can't I visit McDonald's in NYC?", "i ca n't visit nyc , mcdonald 's too .",
     "I can't visit NYC, McDonald's too."),
    ("The teacher uses C# (a lot).", 'is the " c # " ( tool ) $ 5 ? the e - mail', 'Is the "C#" (tool) $5? The e-mail'),
    ("Zork has an iPhone - why?", "iphone - why for zork ?", "iPhone - why for Zork?")])
def test_output_reads_like_text(trained, source, tokens, text):
    model = paraphrase.load(trained("rnn"))
    assert model.detokenise(tokens.split(), model.read([source])[0], source) == text


def test_drafts_and_scores_are_shown(trained, cli):
    lines = cli("generate", trained("vae-iterdec3"), "--drafts", SENTENCE).out.splitlines()
    assert [line[:10] for line in lines] == [f"decoder {k}:" for k in "123"]
    assert float(cli("generate", trained("gcn"), SENTENCE, "--scores").out.split("\t")[0]) < 0


@pytest.mark.parametrize("model, pictures", [("gcn", 2), ("rnn", 1), ("vae-s", 0), ("vae-iterdec3", 3)])
def test_explain_is_self_contained_and_escapes_its_text(trained, cli, tmp_path, model, pictures):
    sentence = 'Is a<script>alert(1)</script>b "safe" & sound?'
    cli("explain", trained(model), sentence, "--out", "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page == paraphrase.load(trained(model)).explain(sentence)._repr_html_()
    assert page.count("<svg") == pictures and "&lt;script&gt;" in page
    assert not any(text in page for text in ("<script", "</script", "&amp;lt;", "src="))


def test_compare_groups_seeds_and_refuses_other_test_sets(trained, cli):
    runs = [trained(model, *seed) for model in ("gcn", "rnn") for seed in ([], ["--seed", "1"])]
    rows = [[cell.strip() for cell in line.split("|")] for line in cli("compare", *runs).out.splitlines()[2:5]]
    flags = "--embedding 16 --hidden 16 --batch-size 32 --learning-rate 0.01 --epochs 2"
    assert [row[2:4] for row in rows] == [[f"rnn {flags}", "2"], [f"gcn {flags}", "2"], ["copy the input", "-"]]
    assert "±" in rows[1][4] and 0 < float(rows[1][-2]) <= 1
    assert "Paired bootstrap" in cli("compare", *runs[::2]).out
    assert "different test sets" in cli("compare", runs[0], trained("vae-s"), status=2).err


@pytest.mark.parametrize("flags", [
    "--edges shuffled --no-gates", "--edges none --layers 2", "--preset paranmt --split disjoint",
    "--gcn-weights direction --label-smoothing 0.1 --evaluate-every 3",
    "--model redecode --draft free --reread both --word-dropout 0.3 --kl-anneal 5 --free-bits 0.1"])
def test_the_other_flags_train(cli, pairs_file, flags):
    assert "copy the input" in cli("train", "--data", pairs_file, *TINY, "--epochs", 1, *flags.split()).out


@pytest.mark.parametrize("command, message", [
    ("train --hidden 0", "--hidden must be at least 1"), ("train --dropout nan", "--dropout"),
    ("train --model bert", "invalid choice"),
    ("train --decoders 2", "other paper"), ("train --model vae-s --preset paper", "needs --glove"),
    ("train --data nothing", "nothing"),
    ("train --parser blank:en", "no dependency trees"),
    ("train --parser xx_no_such_sm", "spacy download xx_no_such_sm"),
    ("train --model rnn --max-length 2", "raise --max-length"), ("generate nowhere hi", "not a run"),
    ("inspect .", "directory")])
def test_a_mistake_gets_a_short_message_and_leaves_nothing(cli, tmp_path, command, message):
    assert message in cli(*command.split(), status=2).err and not list(tmp_path.iterdir())


@pytest.mark.parametrize("run", sorted(FIXTURES.iterdir()), ids=lambda path: path.name)
def test_runs_of_earlier_releases_open_whole(run, cli, tmp_path):
    run = shutil.copytree(run, tmp_path / "run")
    saved = json.loads((run / "scores.json").read_text())
    assert json.loads(cli("evaluate", run, "--json").out)["model"]["bleu"] == pytest.approx(saved["model"]["bleu"]) != 0
    shutil.copy(run / "pairs.tsv", tmp_path)
    assert "Resuming" in cli("train", "--resume", "--out", run, "--epochs", 9).err


def test_a_line_in_a_pipe_that_stays_open_is_answered_at_once(trained):
    expected, = paraphrase.load(trained("rnn")).generate([SENTENCE])
    with subprocess.Popen([*COMMAND, "generate", trained("rnn")], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as child:
        watchdog = threading.Timer(120, child.kill)
        watchdog.start()
        for _ in range(2):
            print(SENTENCE, file=child.stdin, flush=True)
            assert child.stdout.readline().splitlines() == expected
        watchdog.cancel()
    assert child.returncode == 0


def test_a_table_as_input_gets_a_warning_and_an_escape_is_never_printed(trained, cli, tmp_path):
    (tmp_path / "table").write_text("id,text\n1,Who sold \x1b[31mit?\n")
    for flags in [], ["--json"]:
        result = cli("generate", trained("rnn"), "--input", "table", *flags)
        assert "To give one column" in result.err and "\x1b" not in result.out


def test_help_starts_without_torch_or_spacy():
    code = ("import sys, paraphrase\ntry: paraphrase.main(['train', '--help'])\n"
            "finally: print({'torch', 'spacy'} & set(sys.modules))")
    out = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True).stdout
    assert "--from" in out and out.endswith("set()\n")


def test_the_plain_story_learns():
    assert paraphrase.story(count=600, epochs=1) < paraphrase.story(count=600, epochs=5)


@pytest.mark.posix("a pipe that breaks")
def test_a_closed_pipe_is_quiet():
    with subprocess.Popen([*COMMAND, "inspect", "toy", "--pairs"], stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        child.stdout.close()
        assert child.stderr.read() == b"" and child.wait() == 0


def test_a_wheel_works_beside_a_users_own_modules(tmp_path):
    modules = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["py-modules"]
    assert set(modules) == {*paraphrase.MODULES.split(), "paraphrase"}
    assert set(modules) == {path.stem for path in ROOT.glob("*.py")} - {"test_all"}
    source, site, home = (tmp_path / name for name in ("source", "site", "home"))
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "runs", "checks", "build"))
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--no-index",
                    "--target", site, source], check=True)
    (home / "data").mkdir(parents=True)
    (home / "metrics.py").write_text("raise SystemExit('the wrong module')")

    def python(*arguments):
        return subprocess.run([sys.executable, *arguments], cwd=home, env=os.environ | {"PYTHONPATH": str(site)},
                              capture_output=True, text=True)

    script = [[site / "bin" / "paraphrase"]] if os.name == "posix" else []  # on Windows it is an .exe
    for command in [*script, ["-m", "paraphrase"]]:
        assert "BLEU" in python(*command, "score", "--hyp", "metrics.py", "--ref", "metrics.py").stdout
    clash = python("-c", "import paraphrase; paraphrase.load('run')").stderr
    assert "metrics.py hides paraphrase's own module" in clash
