"""The training pairs say which edits are safe. All the sentences are synthetic."""

import pytest

from data import Sentence
from paraphrase_kit.corpus import evidence
from paraphrase_kit.corpus.evidence import edits, framed, read_evidence, save_evidence

COMMON = frozenset(["START", "END", "the", "how", "i", "do", "can", "was", "by", "and", "between"])
THINGS = [a + b for a in "bcdfghklmn" for b in ("ax", "ex", "ix", "ox")]


def mined(folder, pairs, earlier=None):
    save_evidence(folder, ((Sentence(a.split()), Sentence(b.split())) for a, b in pairs), earlier)
    return read_evidence(folder)


def trusts(found, source, output):
    return all(edit in found.rates for edit in found.between(source.split(), output.split()))


@pytest.mark.parametrize("source, output, expected", [
    ("how do i cook ?", "how can i cook", [("how do i", "how can i")]),
    ("how do i list the major causes", "how can i list the main causes",
     [("how do i", "how can i"), ("the major ANY", "the main ANY")]),
    ("the cook sold the lamp .", "the lamp was sold by the cook .",
     [("the X1 X2 the X3 END", "the X3 was X2 by the X1 END")]),
    ("i cook rice by the", "by the i cook rice", [("START X1 X2 END", "START X2 X1 END")]),
    ("choose between tea and black coffee", "choose between black coffee and tea",
     [("between X1 and X2 END", "between X2 and X1 END")])])
def test_an_edit_is_what_differs_with_its_neighbours(source, output, expected):
    found = edits(framed(source.split()), framed(output.split()), COMMON)
    assert [(" ".join(edit.old), " ".join(edit.new)) for edit in found] == expected


def test_an_edit_needs_two_pairs_and_then_holds_both_ways_for_other_words(tmp_path):
    pairs = [(f"how do i buy {thing}", f"how can i buy {thing}") for thing in THINGS[:2]]
    pairs += [(f"where is {thing}", f"where is {thing}") for thing in THINGS] + [("where is bax", "where was bax")]
    found = mined(tmp_path, pairs)
    assert trusts(found, "how can i sell zork", "how do i sell zork")
    assert not trusts(found, "where is bax", "where was bax")
    assert set(found.rates.values()) == {1.0}  # 2 pairs, and each wording occurs twice


def test_what_pairs_often_drop_but_hardly_ever_add_is_not_trusted(tmp_path):
    dropped = [(f"buy {thing} in india", f"buy {thing}") for thing in ("tea", "rice", "silk")]
    others = [(f"buy {thing}", f"sell {thing}") for thing in THINGS] * 2
    assert trusts(mined(tmp_path, dropped + others), "buy zork in india", "buy zork")
    assert not trusts(mined(tmp_path, dropped + others * 150), "buy zork in india", "buy zork")


def test_an_edit_that_only_comes_beside_another_is_not_trusted_alone(tmp_path):
    found = mined(tmp_path, [(f"wo ist {thing} heute , er", f"wo sind {thing} heute , sie") for thing in THINGS])
    assert not trusts(found, "wo ist bax heute , er", "wo sind bax heute , er")


def test_a_synonym_counts_beside_another_edit_but_another_form_of_a_word_does_not(tmp_path):
    pairs = [(f"how do i see {thing} {word}", f"how can i see {thing} {other}") for word, other, things in
             [("movies", "films", THINGS[:2]), ("engineers", "engineering", THINGS[2:4])] for thing in things]
    found = mined(tmp_path, pairs + [(" ".join(THINGS[20:]), "how can i see")] * 9)
    assert trusts(found, "old movies", "old films") and not trusts(found, "new engineers", "new engineering")


def test_a_synonym_can_be_part_of_a_move_that_was_never_seen_with_it(tmp_path):
    moves = [(f"the {a} {b}ed the {b} .", f"the {b} was {b}ed by the {a} .")
             for a, b in zip(THINGS, THINGS[::-1], strict=True)]
    swaps = [(f"the tutor {thing}s .", f"the teacher {thing}s .") for thing in THINGS[:2]]
    found = mined(tmp_path, moves + swaps)
    assert trusts(found, "the tutor sold the lamp .", "the lamp was sold by the teacher .")
    assert not trusts(found, "the tutor sold the lamp .", "the lamp was sold by the cook .")
    assert not trusts(found, "the tutor sold the lamp .", "the tutor was sold by the lamp .")


def test_a_further_run_adds_to_the_evidence_of_the_earlier_one(tmp_path):
    mined(tmp_path / "first", [(f"how do i buy {thing}", f"how can i buy {thing}") for thing in THINGS])
    pairs = [(f"please cancel {thing}", f"please stop {thing}") for thing in THINGS]
    both = mined(tmp_path / "second", pairs, tmp_path / "first")
    alone = mined(tmp_path / "third", pairs, tmp_path / "a run without evidence")
    assert trusts(both, "please cancel zork", "please stop zork") and trusts(both, "how do i go", "how can i go")
    assert trusts(alone, "please cancel zork", "please stop zork") and not trusts(alone, "how do i go", "how can i go")


def test_only_so_many_pairs_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(evidence, "MOST_PAIRS", 10)
    pairs = iter([("a b", "a c")] * 25)
    mined(tmp_path, pairs)
    assert len(list(pairs)) == 15
