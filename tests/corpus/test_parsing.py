"""The parser and its cache."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from conftest import ROOT
from thinc.api import get_current_ops

import data
from data import PARSER, Sentence
from paraphrase_kit import messages
from paraphrase_kit.corpus import examples, parsing, toy
from paraphrase_kit.messages import UserError
from paraphrase_kit.settings import Settings

TEXTS = [f"Sentence number {i} is here." for i in range(6)]


@pytest.fixture
def parsed(tmp_path, monkeypatch):
    """An empty cache, and a stand-in for spaCy that notes each text. The text `Stop` interrupts it."""
    seen = []

    def analyse(texts, parser, trees):
        if "Stop" in texts:
            raise KeyboardInterrupt
        seen.extend(texts)
        return [Sentence(text.split(), [], []) for text in texts]

    monkeypatch.setenv("PARAPHRASE_CACHE", str(tmp_path))
    monkeypatch.setattr(parsing, "analyse", analyse)
    monkeypatch.setattr(parsing, "CHUNK", 2)
    return seen


def test_the_parser_gives_a_node_for_each_token_and_a_tree_for_each_sentence():
    buy, two = parsing.analyse(["I can't buy 256G.", "What now? Is it safe?"], PARSER, trees=True)
    assert buy.tokens[:4] == ["I", "ca", "n't", "buy"] and len(buy.tokens) == len(buy.heads) == len(buy.labels)
    assert sum(head == j for j, head in enumerate(two.heads)) == 2


def test_the_trees_are_spacys_own_and_its_settings_stay_as_they_were():
    texts = [source for source, _ in toy.pairs(140)] + ["", "What now? Is it safe?", "A hearing is due on it today."]
    ops = get_current_ops()
    parsing.pipeline.cache_clear()
    assert parsing.analyse(texts, PARSER, trees=True) == data.parse(texts, parsing.locate(PARSER))
    assert parsing.analyse([""], PARSER, trees=True) == [([], [], [])] and get_current_ops() is ops


def test_pairs_that_a_run_keeps_leave_no_text_in_the_cache(parsed, tmp_path):
    examples.read_texts(TEXTS * 2, Settings(test=(examples.IN_RUN + "test.src",)))
    assert parsed == TEXTS and not list(tmp_path.iterdir())


def test_the_cache_parses_once_and_goes_on_after_an_interruption(parsed):
    with pytest.raises(KeyboardInterrupt):
        parsing.parse([*TEXTS[:2], "Stop"], "any", True)
    for _ in range(2):
        assert [sentence.tokens for sentence in parsing.parse(TEXTS * 2, "any", True)] == [t.split() for t in TEXTS] * 2
    assert parsed == TEXTS


@pytest.mark.parametrize("damage", [lambda old: old.replace(b'"here."]', b'"here."?'), lambda old: old[:2000],
                                    lambda old: b"not a database" * 99])
def test_a_damaged_cache_is_named_with_the_cure(parsed, damage):
    parsing.parse(TEXTS, "any", True)
    path = parsing.cache_path("any", True)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=f"{path.name}.*delete it"):
        parsing.parse(TEXTS, "any", True)


def test_the_cache_of_an_earlier_release_is_read_and_added_to(parsed):
    with closing(sqlite3.connect(parsing.cache_path("any", True))) as db, db:
        db.execute("CREATE TABLE parses (text TEXT PRIMARY KEY, parse BLOB, checksum INTEGER) WITHOUT ROWID")
        db.execute("INSERT INTO parses VALUES ('Go', ?, 1)", [json.dumps([["Go"], [0], ["ROOT"]]).encode()])
    assert parsing.parse(["Go", "Stay"], "any", True) == [(["Go"], [0], ["ROOT"]), (["Stay"], [], [])]
    assert parsed == ["Stay"]


def test_a_long_parse_says_how_far_it_is(parsed, monkeypatch, capsys):
    monkeypatch.setattr(messages, "SILENCE", -1)
    parsing.parse(TEXTS, "any", True)
    assert "parsing: 4 of 6 sentences" in capsys.readouterr().err


def test_fit_works_in_a_script_without_a_main_guard_where_processes_are_spawned(tmp_path):
    (tmp_path / "script.py").write_text(f"""
import multiprocessing, sys
sys.path.insert(0, {str(ROOT)!a})
multiprocessing.set_start_method("spawn")
import paraphrase
from paraphrase_kit.corpus import toy
pairs = [(source + " Yes.", target) for source, target in toy.pairs(40)]
print(paraphrase.fit(pairs, model="gcn", hidden=8, embedding=8, epochs=1).settings.model)
""")
    result = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "gcn\n", result.stderr


def test_a_damaged_parser_in_the_cache_is_named_with_the_cure(tmp_path, monkeypatch):
    monkeypatch.setattr(parsing, "locate", lambda parser: str(tmp_path))
    with pytest.raises(UserError, match="Delete .*, and it is fetched again"):
        parsing.pipeline("fetched")


def test_a_parser_that_does_not_load_shows_spacys_own_error(tmp_path):
    with pytest.raises(UserError, match=r"\[E050\].*\n.*name its new place"):
        parsing.pipeline(str(tmp_path / "moved"))
    with pytest.raises(UserError, match=r"\[E053\] Could not read meta.json"):
        parsing.pipeline(str(tmp_path))
    with pytest.raises(UserError, match="spacy download xx_core_web_sm"):
        parsing.pipeline("xx_core_web_sm")
