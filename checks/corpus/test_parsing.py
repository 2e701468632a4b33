"""The parser and its cache."""

import json
import subprocess
import sys

import pytest
from conftest import ROOT

from data import Sentence
from paraphrase_kit.corpus import parsing
from paraphrase_kit.corpus.readers import Pair
from paraphrase_kit.corpus.splits import split


def test_the_parser_gives_a_node_for_each_token_and_a_tree_for_each_sentence():
    buy, two = parsing.analyse(["I can't buy 256G.", "What now? Is it safe?"], "en_core_web_sm", trees=True)
    assert buy.tokens[:4] == ["I", "ca", "n't", "buy"] and len(buy.tokens) == len(buy.heads) == len(buy.labels)
    assert sum(head == j for j, head in enumerate(two.heads)) == 2


def test_the_cache_parses_once_resumes_and_heals(tmp_path, monkeypatch):
    parsed, texts = [], [f"Sentence number {i} is here." for i in range(6)]

    def counting(chunk, **options):
        if len(parsed) == 2 and counting.breaks:
            raise KeyboardInterrupt
        parsed.extend(chunk)
        return [Sentence(text.split(), [], []) for text in chunk]

    monkeypatch.setenv("PARAPHRASE_CACHE", str(tmp_path))
    monkeypatch.setattr(parsing, "analyse", counting)
    monkeypatch.setattr(parsing, "CHUNK", 2)
    counting.breaks = True
    with pytest.raises(KeyboardInterrupt):
        parsing.parse(texts, "any", True)
    counting.breaks = False
    expected = parsing.parse(texts * 2, "any", True)
    assert parsing.parse(texts * 2, "any", True) == expected and parsed == texts
    path = parsing.cache_path("any", True)
    for damaged in path.read_bytes().replace(b'"here."', b'"gone."'), b"not a database" * 99:
        path.write_bytes(damaged)
        assert parsing.parse(texts * 2, "any", True) == expected


def test_two_processes_share_a_cache_and_workers_parse_as_one_does(tmp_path, monkeypatch):
    texts, parser = [f"The {i} dogs ran." for i in range(80)], parsing.locate("en_core_web_sm")
    monkeypatch.setenv("PARAPHRASE_CACHE", str(tmp_path))
    code = "import json, parsing as p; p.CHUNK, p.MANY = 10, {}; print(json.dumps(p.parse({!r}, {!r}, True)))"
    children = [subprocess.Popen([sys.executable, "-c", code.format(many, texts, parser)], cwd=ROOT,
                                 stdout=subprocess.PIPE) for many in (1, 999)]
    a, b = (json.loads(child.communicate()[0]) for child in children)
    assert a == b and len(a) == 80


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


def test_a_disjoint_split_keeps_pairs_that_share_a_sentence_together():
    ab, bc, de = Pair("A", "B"), Pair("b?", "C"), Pair("D", "E")
    parts = split([ab, bc, de], {"test": 1}, disjoint=True)
    assert sorted(parts["train"]) == [ab, bc] and parts["test"] == [de]
