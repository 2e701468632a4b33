"""Bytes to lines, CoNLL-U, and the parser's workers."""

import gzip
import json
import os
import pickle
import random
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from conftest import ROOT

from paraphrase_kit.corpus import readers
from paraphrase_kit.corpus import parsing
import storage
from paraphrase_kit.files import UserError, read_lines

# Bytes to lines

BITS = ["Hi.", "ok", "?!", "How do I cook", "caf\u00e9", "\u201cso\u201d", "5\u20ac", "{x}", "\t", "1,0",
        "\x1b[31m", "=="]
BEYOND_WINDOWS = ["\U0001f1ee\U0001f1f3", "\U0001f600", "e\u0301", "\u732b", "\u043a\u043e\u0442", "\u0642\u0637"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_short_and_odd_texts_are_read_as_written(tmp_path, capsys, encoding):
    rng = random.Random(0)
    bits = BITS if encoding == "cp1252" else BITS + BEYOND_WINDOWS
    for _ in range(300):
        lines = [" ".join(rng.choices(bits, k=rng.randint(1, 4))) for _ in range(rng.choice([1, 1, 2, 30]))]
        content = "".join(line + "\n" for line in lines).encode(encoding)
        (tmp_path / "text").write_bytes(content)
        assert list(read_lines(tmp_path / "text")) == lines
        is_utf8 = encoding.startswith("utf-8") or content.isascii()
        assert ("is read as" in capsys.readouterr().err) != is_utf8


def test_an_excel_file_whose_only_accent_is_in_its_last_row(tmp_path, capsys):
    (tmp_path / "table").write_bytes(b"How so?,But why?\r\n" * 20_000 + b"A caf\xe9?,A bar?\r\n")
    assert readers.read([str(tmp_path / "table")]).pairs[-1].source == "A caf\u00e9?"
    assert capsys.readouterr().err.count("is read as Windows-1252") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_sample_may_end_inside_a_character(tmp_path, monkeypatch, encoding):
    line = "a \u00e9\u732b\U0001f600 b"
    (tmp_path / "text").write_bytes(f"{line}\n".encode() * 40 if encoding == "utf-8" else
                                    (f"{line}\n" * 40).encode(encoding))
    for size in range(64, 160, 4):
        monkeypatch.setattr(storage, "SAMPLE_BYTES", size)
        assert list(read_lines(tmp_path / "text")) == [line] * 40


def test_each_line_of_an_open_pipe_comes_at_once():
    code = "import storage\nfor line in storage.read_lines('-'): print(ascii(line), flush=True)"
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as child:
        watchdog = threading.Timer(60, child.kill)
        watchdog.start()
        for line, end in ("Hi.", "\n"), ("caf\u00e9", "\r\n"), ("", "\n"):
            child.stdin.write((line + end).encode())
            child.stdin.flush()
            assert child.stdout.readline().decode().strip() == ascii(line)
        watchdog.cancel()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux for a cap on memory")
def test_a_small_gzip_of_a_gigabyte_is_refused_under_a_memory_cap(tmp_path):
    (tmp_path / "big.gz").write_bytes(gzip.compress(b"How do I cook?\tHow can I cook?\n" * 320_000) * 100)
    code = ("import resource, sys, paraphrase; resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9)); "
            "sys.exit(paraphrase.main(sys.argv[1:]))")
    result = subprocess.run([sys.executable, "-c", code, "inspect", tmp_path / "big.gz"], cwd=ROOT,
                            capture_output=True, text=True)
    assert result.returncode == 2
    assert "unpacks to over 100 times its size" in result.stderr and len(result.stderr.splitlines()) == 1


def test_a_rename_waits_for_a_virus_scanner(tmp_path, monkeypatch):
    refusals = [PermissionError(), PermissionError()]
    replace = Path.replace

    def held(old, new):
        if refusals:
            raise refusals.pop()
        return replace(old, new)

    monkeypatch.setattr(Path, "replace", held)
    storage.write_text(tmp_path / "file", "whole")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


# CoNLL-U

def conllu(*words):
    """A sentence, from each word's ID, form and head."""
    return "".join(f"{i}\t{form}\t_\t_\t_\t_\t{head}\tdep\t_\t_\n" for i, form, head in words) + "\n"


CATS = conllu((1, "Cats", 2), (2, "sleep", 0))


@pytest.fixture
def read_trees(tmp_path):
    def read(sources, targets):
        (tmp_path / "s").write_text(sources, "utf-8")
        (tmp_path / "t").write_text(targets, "utf-8")
        return readers.read([str(tmp_path / "s"), str(tmp_path / "t")]).pairs
    return read


def test_a_tree_is_over_words_and_may_have_several_roots(read_trees):
    sources = conllu(("1-2", "Don't", "_"), (1, "Do", 3), (2, "n't", 3), (3, "go", 0), ("3.1", "go", "_"),
                     (4, "Stay", 0))
    pair, = read_trees(sources, "Stay here.\n")
    assert pair[:2] == ("Don't go Stay", "Stay here.")
    assert pair.tree == (["Do", "n't", "go", "Stay"], [2, 2, 2, 3], ["dep"] * 4)
    assert pickle.loads(pickle.dumps(pair)).tree == pair.tree


@pytest.mark.parametrize("sources, targets, message", [
    (CATS + conllu((1, "a", 0), (2, "b", 3), (3, "c", 2)), "x\ny\n", "s, line 5: the heads form a cycle"),
    (conllu((1, "a", 1)), "x\n", "s, line 1: the heads form a cycle"),
    (CATS + conllu((1, "a", 0), (2, "b", 3)), "x\ny\n", "s, line 5: the head 3 is out of range"),
    (CATS + CATS, "x\n", "s, line 4: sentence 2 has no target"),
    (CATS, "x\ny\n", "t, line 2: this target has no source"),
    (CATS.strip() + "\n" + CATS, "x\ny\n", "s, line 3: expected the ID 3"),
    (CATS + "1 Cats _ _ _ _ 0 root _ _\n", "x\ny\n", "s, line 4: a CoNLL-U word has 10 fields"),
    ("x\n", CATS, "t is CoNLL-U"),
])
def test_a_fault_in_conllu_is_named_with_its_line(read_trees, sources, targets, message):
    with pytest.raises(UserError, match=message):
        read_trees(sources, targets)


def test_a_real_treebank_gives_its_known_counts(corpora_folder):
    trees = [tree for _, tree in parsing.read_conllu(corpora_folder / "ud/en_ewt-ud-dev.conllu")]
    assert (len(trees), sum(len(tree.tokens) for tree in trees)) == (2001, 25_147)
    assert all(tree.labels[i] == "root" for tree in trees for i, head in enumerate(tree.heads) if head == i)


# The parser

@pytest.mark.parametrize("cores, workers", [(1, []), (3, [3]), (64, [parsing.MAX_WORKERS])])
def test_workers_are_as_many_as_the_allowed_cores_up_to_a_cap(monkeypatch, cores, workers):
    started = []
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(cores)), raising=False)
    monkeypatch.setattr(parsing, "pipeline", lambda parser: None)
    monkeypatch.setattr(parsing, "analyse", lambda chunk, **options: chunk)
    monkeypatch.setattr(parsing, "analyse_in_workers", lambda chunks, parser, count: started.append(count) or chunks)
    assert len(list(parsing.analyse_chunks([["a"]] * 400, "any", True))) == 400
    assert started == workers


def test_workers_serve_a_script_without_a_main_guard_and_leave_its_environment(tmp_path):
    texts = [f"The {i} caf\u00e9s closed." for i in range(16)]
    (tmp_path / "storage.py").write_text("raise SystemExit('the wrong module')")
    (tmp_path / "script.py").write_text(f"""
import json, os, sys
sys.path.insert(0, {str(ROOT)!r})
from paraphrase_kit.corpus import parsing
parsing.pipeline("en_core_web_sm")
parsing.CHUNK, parsing.MANY, parsing.usable_cores, parsing.analyse = 2, 1, lambda: 2, None
before = dict(os.environ)
print(json.dumps(list(parsing.parse({texts!a}, "en_core_web_sm", True))))
assert os.environ == before
""")
    result = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == [list(tree) for tree in parsing.analyse(texts, "en_core_web_sm", True)]


def test_this_process_parses_what_a_dead_worker_left(monkeypatch, tmp_path, capsys):
    (tmp_path / "worker.py").write_text("input(); print('[[[\"first\"]]]')")  # answers once, and ends
    monkeypatch.setattr(parsing, "__file__", str(tmp_path / "worker.py"))
    monkeypatch.setattr(parsing, "usable_cores", lambda: 2)
    monkeypatch.setattr(parsing, "pipeline", lambda parser: None)
    monkeypatch.setattr(parsing, "analyse", lambda chunk, **options: [parsing.Sentence(chunk)])
    chunks = [[str(i)] for i in range(16)]
    found = [sentence.tokens for sentence, in parsing.analyse_chunks(chunks, "any", True)]
    assert found[2:] == chunks[2:] and "worker stopped" in capsys.readouterr().err


def test_a_parser_that_does_not_load_shows_spacys_own_error(tmp_path):
    with pytest.raises(UserError, match=r"\[E050\].*\n.*name its new place"):
        parsing.pipeline(str(tmp_path / "moved"))
    with pytest.raises(UserError, match=r"\[E053\] Could not read meta.json"):
        parsing.pipeline(str(tmp_path))
    with pytest.raises(UserError, match="spacy download xx_core_web_sm"):
        parsing.pipeline("xx_core_web_sm")
