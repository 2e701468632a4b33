"""The training pairs say which edits are safe. All the sentences are synthetic."""

import json
import re

import pytest
from domains import MODAL, ONE_WAY, SHOP

from data import Sentence
from paraphrase_kit.generate import evidence
from paraphrase_kit.generate.evidence import edit_between, framed, read_evidence, save_evidence

COMMON = frozenset(["START", "END", "the", "how", "i", "do", "can", "was", "by", "and", "between"])
THINGS = [a + b for a in "bcdfghklmn" for b in ("ax", "ex", "ix", "ox")]


def words(text):
    return re.findall(r"\w+|\S", text.lower())


def mined(folder, pairs, earlier=None):
    save_evidence(folder, ((Sentence(words(a)), Sentence(words(b))) for a, b in pairs), earlier)
    return read_evidence(folder)


def trusts(found, source, output):
    return found.support(framed(words(source)), framed(words(output))) is not None


def kept(pattern, count):
    """Pairs that change nothing, and so lower the rate of an edit whose wording they have."""
    return [(pattern.format(f"thing{k}"),) * 2 for k in range(count)]


@pytest.mark.parametrize("source, output, old, new", [
    ("how do i cook ?", "how can i cook", "how do i", "how can i"),
    ("how do i list the major causes", "how can i list the main causes", "how do X1 major ANY", "how can X1 main ANY"),
    ("the cook sold the lamp", "the lamp was sold by the cook", "the X1 X2 the X3 END", "the X3 was X2 by the X1 END"),
    ("i cook rice by the", "by the i cook rice", "START X1 X2 END", "START X2 X1 END"),
    ("between tea and hot milk", "between hot milk and tea", "between X1 and X2 END", "between X2 and X1 END")])
def test_an_edit_is_all_that_differs_with_its_neighbours(source, output, old, new):
    found = edit_between(framed(source.split()), framed(output.split()), COMMON)
    assert (" ".join(found.old), " ".join(found.new)) == (old, new)


def test_an_edit_needs_two_pairs_and_then_holds_both_ways_for_other_words(tmp_path):
    pairs = [(f"where is my {thing}", f"please track my {thing}") for thing in THINGS[:2]]
    found = mined(tmp_path, [*pairs, ("who has my bax", "who had my bax")])
    assert trusts(found, "where is my zork", "please track my zork")
    assert trusts(found, "please track my zork", "where is my zork")
    assert not trusts(found, "who has my bax", "who had my bax")


def test_an_edit_holds_only_beside_the_words_that_all_its_pairs_had(tmp_path):
    pairs = [(f"the {thing} bank is shut", f"the {thing} branch is shut") for thing in THINGS[:2]]
    found = mined(tmp_path, pairs + kept("{}", 10))
    assert trusts(found, "the zork bank is shut", "the zork branch is shut")
    assert not trusts(found, "the river bank is steep", "the river branch is steep")


@pytest.mark.parametrize("others, is_trusted", [(7, True), (8, False)])
def test_two_pairs_are_enough_among_sixteen_sentences(tmp_path, others, is_trusted):
    """The rarer direction counts: `get` stands in 2 + 2 x 7 sentences, or in 2 + 2 x 8."""
    dropped = [(f"buy {thing} in india", f"get {thing}") for thing in ("tea", "silk")]
    found = mined(tmp_path, dropped + kept("get {}", others))
    assert trusts(found, "buy rice in india", "get rice") == is_trusted


def test_a_filler_needs_less_evidence_than_another_word(tmp_path):
    pairs = [(f"i hear {word} {thing}", f"i hear {thing}") for word in ("that", "no") for thing in THINGS[:2]]
    found = mined(tmp_path, pairs + kept("i hear {}", 100))
    assert trusts(found, "i hear zork", "i hear that zork") and not trusts(found, "i hear zork", "i hear no zork")


@pytest.mark.parametrize("others, is_clear", [(0, True), (100, False)])
def test_which_stands_for_what_in_a_question_about_the_best_or_where_the_pairs_clearly_show_it(tmp_path, others,
                                                                                              is_clear):
    found = mined(tmp_path, [(f"what {thing}", f"which {thing}") for thing in THINGS[:2]] + kept("what {}", others))
    assert trusts(found, "which zork", "what zork") and trusts(found, "what zork is best", "which zork is best")
    assert trusts(found, "what zork", "which zork") == is_clear


@pytest.mark.parametrize("other, others, is_trusted", [("runs", 300, True), ("works", 300, False), ("works", 30, True)])
def test_another_form_of_a_word_needs_more_evidence_than_another_word(tmp_path, other, others, is_trusted):
    """Both rates are 16 in 616, which is 2.6%, or 16 in 76, which is 21%."""
    pairs = [(f"{thing} work", f"{thing} {other}") for thing in THINGS[:16]]
    found = mined(tmp_path, pairs + kept("{} work", others) + kept("{} " + other, others))
    assert trusts(found, "zork work", f"zork {other}") == is_trusted


def test_an_edit_that_only_comes_beside_another_is_not_trusted_alone(tmp_path):
    found = mined(tmp_path, [(f"wo ist {thing} heute , er", f"wo sind {thing} heute , sie") for thing in THINGS])
    assert trusts(found, "wo ist zork heute , er", "wo sind zork heute , sie")
    assert not trusts(found, "wo ist zork heute , er", "wo sind zork heute , er")


def test_a_pair_counts_once_however_often_and_in_whichever_direction_it_is_listed(tmp_path):
    one = ("how do i buy bax", "how can i buy bax")
    assert mined(tmp_path, [one, one[::-1], one, *kept("where is {}", 40)]).trusted == {}


@pytest.mark.parametrize("swaps, keeps, are_synonyms", [(5, 5, True), (4, 1, False), (5, 6, False), (5, 0, False)])
def test_synonyms_are_swapped_by_five_pairs_and_three_sentences_in_ten_and_kept_by_some(tmp_path, swaps, keeps,
                                                                                       are_synonyms):
    """With 5 pairs that keep it, a word stands in 15 sentences, and with 6 in 17."""
    pairs = [(f"{thing} sofa", f"{thing} couch") for thing in THINGS[:swaps]]
    found = mined(tmp_path, pairs + kept("{} sofa", keeps) + kept("{} couch", keeps))
    assert found.synonyms == [("couch", "sofa"), ("sofa", "couch")] * are_synonyms


def test_a_synonym_can_be_part_of_a_move_that_was_never_seen_with_it(tmp_path):
    moves = [(f"the {a} {b}ed the {b} .", f"the {b} was {b}ed by the {a} .")
             for a, b in zip(THINGS, THINGS[::-1], strict=True)]
    swaps = [(f"the tutor {thing}s .", f"the teacher {thing}s .") for thing in THINGS[:5]]
    found = mined(tmp_path, moves + swaps + kept("a tutor {}", 1) + kept("a teacher {}", 1))
    assert trusts(found, "the tutor sold the lamp .", "the lamp was sold by the teacher .")
    assert not trusts(found, "the tutor sold the lamp .", "the lamp was sold by the cook .")
    assert not trusts(found, "the tutor sold the lamp .", "the tutor was sold by the lamp .")


# Clean domains

@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return mined(tmp_path_factory.mktemp("shop"), SHOP.pairs())


@pytest.mark.parametrize("domain", [ONE_WAY, MODAL], ids=["one way", "German"])
def test_no_list_of_words_overrules_the_pairs(tmp_path, domain):
    found = mined(tmp_path, domain.pairs(300))
    filling = {slot: listed[-1] for slot, listed in domain.new.items()}
    assert all(trusts(found, old.format(**filling), new.format(**filling)) for old, new in domain.intents)
    (source, _), (_, other_intent) = domain.intents[:2]
    assert not trusts(found, source.format(**filling), other_intent.format(**filling))


def test_most_wordings_of_one_intent_are_trusted_and_none_of_another(shop):
    filling = {slot: listed[0] for slot, listed in SHOP.new.items()}
    intents = [[wording.format(**filling) for wording in wordings] for wordings in SHOP.intents]
    assert sum(any(trusts(shop, source, other) for other in others) for source, *others in intents) >= 22  # of 24
    assert not any(trusts(shop, one[0], other[1]) for one in intents for other in intents if one != other)


@pytest.mark.parametrize("source, output, is_trusted", [
    ("I want to cancel the yoga mat in order 5.", "Order 5 should no longer include the yoga mat.", True),
    ("I want to cancel the yoga mat in order 5.", "Order 5 should no longer include the mat.", False),
    ("I do not want to cancel the mat in order 5.", "Order 5 should no longer include the mat.", False),
    ("I want to cancel the mat but not the rug in order 5.",
     "Order 5 should no longer include the mat but not the rug.", False),
    ("Can I pay for the mat with Amex?", "I would like to use Amex to buy the mat.", True),
    ("Can I pay for the mat with Amex instead of cash?", "I would like to use Amex to buy the mat.", False),
    ("Can I pay for the mat with Amex?", "I would like to use mat to buy the Amex.", False)])
def test_a_slot_carries_a_whole_value_and_no_more(shop, source, output, is_trusted):
    assert trusts(shop, source, output) == is_trusted


# Runs

@pytest.mark.parametrize("old, new, rate, is_trusted", [
    ("ANY sofa END", "ANY couch END", 0.2, True), ("ANY nile END", "ANY congo END", 0.05, False),
    ("ANY honest END", "ANY dishonest END", 0.3, False), ("ANY book END", "ANY books END", 0.3, False),
    ("how do i", "how can i", 0.004, True), ("how do i", "how should i", 0.02, False)])
def test_a_run_of_format_3_or_4_keeps_its_frequent_edits_and_its_fillers(tmp_path, old, new, rate, is_trusted):
    saved = dict(common=sorted(COMMON), edits=[[old.split(), new.split(), rate]])
    (tmp_path / "evidence.json").write_text(json.dumps(saved))
    source, output = (side.replace("ANY", "one").removesuffix(" END") for side in (old, new))
    assert trusts(read_evidence(tmp_path), source, output) == is_trusted


def test_a_further_run_adds_to_the_evidence_of_the_earlier_one(tmp_path):
    mined(tmp_path / "first", [(f"where is {thing}", f"please find {thing}") for thing in THINGS])
    pairs = [(f"please cancel {thing}", f"please stop {thing}") for thing in THINGS]
    both = mined(tmp_path / "second", pairs, tmp_path / "first")
    alone = mined(tmp_path / "third", pairs, tmp_path / "a run without evidence")
    assert trusts(both, "please cancel it", "please stop it") and trusts(both, "where is it", "please find it")
    assert trusts(alone, "please cancel it", "please stop it") and not trusts(alone, "where is it", "please find it")


def test_only_so_many_pairs_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(evidence, "MOST_PAIRS", 10)
    pairs = iter([("a b", "a c")] * 25)
    mined(tmp_path, pairs)
    assert len(list(pairs)) == 15
