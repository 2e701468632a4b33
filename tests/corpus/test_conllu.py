"""Given trees, in CoNLL-U."""

import pickle

import pytest

from paraphrase_kit.corpus import readers
from paraphrase_kit.corpus.conllu import read_conllu
from paraphrase_kit.corpus.examples import parse_all
from paraphrase_kit.messages import UserError
from paraphrase_kit.settings import resolve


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
    (CATS + CATS, "x\n", "s has 2 sources but .*t has 1 lines"),
    (CATS, "x\ny\n", "s has 1 sources but .*t has 2 lines"),
    (CATS + "# text = Dogs\n\n", "x\ny\n", "s, line 4: this sentence ends before its word 1"),
    (conllu(("1-2", "Don't", "_"), (1, "Do", 0)), "x\n", "s, line 1: this sentence ends before its word 2"),
    (CATS.strip() + "\n" + CATS, "x\ny\n", "s, line 3: expected the ID 3"),
    (CATS + "1 Cats _ _ _ _ 0 root _ _\n", "x\ny\n", "s, line 4: a CoNLL-U word has 10 fields"),
    ("x\n", CATS, "t is CoNLL-U"),
])
def test_a_fault_in_conllu_is_named_with_its_line(read_trees, sources, targets, message):
    with pytest.raises(UserError, match=message):
        read_trees(sources, targets)


def test_a_real_treebank_gives_its_known_counts(corpora_folder):
    trees = [tree for _, tree in read_conllu(corpora_folder / "ud/en_ewt-ud-dev.conllu")]
    assert (len(trees), sum(len(tree.tokens) for tree in trees)) == (2001, 25_147)
    assert all(tree.labels[i] == "root" for tree in trees for i, head in enumerate(tree.heads) if head == i)


@pytest.mark.parametrize("space", [" ", "\xa0", "\u202f"])
def test_a_word_with_a_space_has_the_tokens_that_its_copy_has(read_trees, tmp_path, space):
    sources = conllu((1, f"1{space}016{space}000", 2), (2, "cats", 3), (3, f"sleep{space}in", 0), (4, ".", 3))
    pair, = read_trees(sources, f"1{space}016{space}000 cats sleep{space}in .\n")
    assert pair.tree.heads == [3, 0, 0, 4, 4, 4, 4]
    assert pair.tree.labels == ["dep", "goeswith", "goeswith", "dep", "dep", "goeswith", "dep"]
    example, = parse_all([pair], resolve(parser="given"))
    assert example.source.tokens == example.target.tokens == ["1", "016", "000", "cats", "sleep", "in", "."]
    assert [tree for _, tree in read_conllu(tmp_path / "s")] == [pair.tree]


def test_a_sentence_of_2000_words_is_refused(tmp_path):
    (tmp_path / "s").write_text(CATS + conllu(*((i + 1, "word", i) for i in range(2000))))
    with pytest.raises(UserError, match="line 4: a sentence is over the limit"):
        list(read_conllu(tmp_path / "s"))
