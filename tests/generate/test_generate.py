"""`generate` and `explain`, as commands and from Python, on tiny runs."""

import json
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import COMMAND, process

import paraphrase
from data import Sentence
from paraphrase_kit.generate import generate_command
from paraphrase_kit.models.bundle import Decoded
from paraphrase_kit.models.search import take_rows
from paraphrase_kit.settings import MODELS
from paraphrase_kit.text.cleaning import wording

SENTENCE = "The teacher bought the piano after lunch."
RAW = dict(faithful=False, novel=False)
RAW_FLAGS = ["--no-faithful", "--no-novel"]


@pytest.mark.parametrize("model", MODELS)
def test_each_model_trains_and_keeps_lines_aligned(trained, cli, tmp_path, model):
    (tmp_path / "in").write_text("hi\n\n???\n" + "word " * 300 + "\nbye </s>\n", "utf-16")
    result = cli("generate", trained(model), "--input", "in", *RAW_FLAGS)
    lines = result.out.split("\n")[:-1]
    assert [bool(line) for line in lines] == [True, False, model in ("rnn", "gcn", "gcn-luong"), False, True]
    assert "sentence 4: it is over the limit" in result.err and "<unk>" not in result.out


def test_a_moved_run_says_the_same_in_a_new_process_with_any_locale(trained, tmp_path):
    model = "gcn"
    moved, texts = shutil.copytree(trained(model), tmp_path / "moved"), [SENTENCE, "Who sold the caf\u00e9?"]
    result = process("generate", moved, "--json", *RAW_FLAGS, input="\n".join(texts),
                     env=os.environ | dict(LC_ALL="C", PYTHONUTF8="0"))
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [row["source"] for row in rows] == texts
    assert [[row["paraphrases"][0]["text"]] for row in rows] == paraphrase.load(trained(model)).generate(texts, **RAW)


@pytest.mark.parametrize("options", [dict(faithful=False), dict(faithful=False, beam=8, no_repeat=2),
                                     dict(sample=True, seed=0)])
def test_the_n_best_are_different_and_in_order(trained, options):
    found, = paraphrase.load(trained("gcn", "--preset", "best")).paraphrases([SENTENCE], n=5, **options)
    assert len({wording(option.text) for option in found} - {wording(SENTENCE)}) == 5
    assert [option.score for option in found] == sorted((option.score for option in found), reverse=True)


def test_novel_leaves_out_the_input(trained):
    model = paraphrase.load(trained("gcn", "--preset", "best"))
    torch.nn.init.constant_(model.bundle.model.output.gate.bias, -5)  # it nearly always copies
    model.bundle.settings = replace(model.settings, max_length=1)
    assert model.generate(["Zork"], **RAW) == [["Zork"]] != model.generate(["Zork"], faithful=False) != [[]]


def test_novel_prefers_paraphrases_that_keep_a_name(trained):
    model, sentence = paraphrase.load(trained("gcn", "--preset", "best")), "The teacher bought Zork."
    found = [Decoded([["the", "cook"]], [], -1), Decoded([["the", "zork"]], [], -2)]
    model.bundle.decode = lambda sources, *_, **options: [found for _ in sources]
    assert model.generate([sentence], **RAW) == [["The cook"]]
    assert model.generate([sentence], faithful=False) == [["The Zork"]]


def test_an_unknown_word_gives_way_to_a_source_word(trained):
    model = paraphrase.load(trained("rnn"))
    model.bundle.model.output.linear.bias.data[1] = 100  # it always says <unk>
    assert set(model.generate(["Zork"], **RAW)[0][0].split()) == {"Zork"}


def test_drafts_and_scores_are_shown(trained, cli):
    lines = cli("generate", trained("vae-iterdec3"), "--drafts", SENTENCE).out.splitlines()
    assert [line[:10] for line in lines] == [f"decoder {k}:" for k in "123"]
    assert float(cli("generate", trained("gcn"), SENTENCE, "--scores", *RAW_FLAGS).out.split("\t")[0]) < 0


@pytest.mark.parametrize("model, pictures", [("gcn", 2), ("rnn", 1), ("vae-s", 0), ("vae-iterdec3", 3)])
def test_explain_is_self_contained_and_escapes_its_text(trained, cli, tmp_path, model, pictures):
    sentence = 'Is a<script>alert(1)</script>b "safe" & sound?'
    cli("explain", trained(model), sentence, "--out", "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page == paraphrase.load(trained(model)).explain(sentence)._repr_html_()
    assert page.count('class="tree"') + page.count('class="words heat"') == pictures
    assert "&lt;script&gt;" in page and "output is unchecked" in page
    assert not any(text in page for text in ("<script", "</script", "&amp;lt;", "src="))


def test_a_line_in_a_pipe_that_stays_open_is_answered_at_once(trained):
    expected, = paraphrase.load(trained("rnn")).generate([SENTENCE], **RAW)
    with subprocess.Popen([*COMMAND, "generate", trained("rnn"), *RAW_FLAGS], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as child:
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
        assert "--column" in result.err and "\x1b" not in result.out + result.err


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained("gcn"), tmp_path / "run")


def test_explain_writes_over_nothing_but_its_own_page(run, cli, tmp_path):
    weights = (run / "best.pt").read_bytes()
    assert "left alone" in cli("explain", run, "Hi.", "--out", run / "best.pt", status=2).err
    assert (run / "best.pt").read_bytes() == weights
    (tmp_path / "index.html").write_text("<!DOCTYPE html><p>mine")
    assert "left alone" in cli("explain", run, "Hi.", "--out", "index.html", status=2).err
    assert "is a folder" in cli("explain", run, "Hi.", "--out", ".", status=2).err
    for sentence in "First.", "Second.":
        cli("explain", run, sentence)
    assert "Second." in (tmp_path / "explain.html").read_text("utf-8")


def test_explain_names_the_limit_of_a_long_sentence(trained, cli):
    assert "limit of 200 tokens" in cli("explain", trained("rnn"), "word " * 201, status=2).err


def test_progress_is_told_in_sentences(trained, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(generate_command, "LINES", 2)
    monkeypatch.setattr("paraphrase_kit.messages.SILENCE", 0)
    (tmp_path / "in").write_text("Hi.\n" * 6)
    told = cli("generate", trained("rnn"), "--input", "in", *RAW_FLAGS).err
    assert "paraphrasing: 4 of 6 sentences" in told and told.endswith("Answered 6 of 6.\n")


@pytest.mark.posix("links and named pipes")
def test_explain_writes_through_a_link_and_a_pipe(run, cli, tmp_path):
    (tmp_path / "link").symlink_to("page.html")
    cli("explain", run, "Hi.", "--out", "link")
    assert (tmp_path / "link").is_symlink() and "Hi." in (tmp_path / "page.html").read_text("utf-8")
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit((tmp_path / "pipe").read_bytes)
        cli("explain", run, "Hi.", "--out", "pipe")
    assert (tmp_path / "pipe").is_fifo() and received.result() == (tmp_path / "page.html").read_bytes()


def test_what_is_too_long_is_refused(trained):
    model = paraphrase.load(trained("rnn"))
    tree = Sentence(["word"] * 50_000, [0] * 50_000, ["dep"] * 50_000)
    answers = model.answers(["How can I cook? " * 50, "caf\u00e9 " * 1_000_000, tree, "word " * 40])
    assert [answer.refused for answer in answers] == ["length"] * 4


def test_a_tree_with_labels_of_another_scheme_gets_a_warning(trained, capsys):
    tree = Sentence(["Cooks", "sold", "lamps"], [1, 1, 1], ["nsubj", "root", "obj"])
    paraphrase.load(trained("gcn")).generate([tree], **RAW)
    assert "may misread its tree: obj\n" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["rnn", "vae-var"])
def test_a_seed_is_the_calls_own(trained, name):
    def sample(seed, first=1):
        return model.generate([SENTENCE] * 8, n=2, sample=True, temperature=1, seed=seed, first=first)

    run = trained(name)
    before = torch.get_rng_state()
    model = paraphrase.load(run)
    alone = sample(7)
    assert torch.equal(torch.get_rng_state(), before)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(sample, [7, 7, np.int64(7), 7])) == [alone] * 4
    assert sample(8) != alone != sample(7, first=9)


@pytest.mark.parametrize("wrong", [None, float("nan"), 3, b"bytes", ["a list"]])
def test_what_is_not_text_is_refused_with_its_position(trained, wrong):
    with pytest.raises(ValueError, match="sentence 2 "):
        paraphrase.load(trained("rnn")).generate([SENTENCE, wrong])


@pytest.mark.parametrize("name, value", [
    ("n", 1.5), ("n", 0), ("beam", "5"), ("seed", 0.5), ("seed", ""), ("keep", "Acme"), ("keep", [" "]), ("keep", None),
    ("length_penalty", "a"), ("temperature", 1e-38), ("temperature", "hot"), ("temperature", float("nan")),
    ("no_repeat", None), ("faithful", "no"), ("doubt", -1), ("doubt", float("nan")), ("doubt", "2"),
    ("first", None)])
def test_a_wrong_option_is_named(trained, name, value):
    with pytest.raises(ValueError, match=f"^{name.replace('_', '-')} "):
        paraphrase.load(trained("rnn")).generate([SENTENCE], **{name: value})


def test_the_search_follows_a_decoders_state_of_any_make():
    rows = torch.tensor([[0.0], [1.0]])
    state = take_rows([(rows, None), Decoded([rows], [], None)], torch.tensor([1]))
    assert state == [(rows[1:], None), Decoded([rows[1:]], [], None)] and type(state[1]) is Decoded
