"""Training, development and test sets. All the pairs are synthetic."""

import random

import pytest
from helpers import coco

from paraphrase_kit.corpus import splits
from paraphrase_kit.corpus.readers import Pair
from paraphrase_kit.messages import UserError
from paraphrase_kit.settings import resolve
from paraphrase_kit.text.cleaning import clean, wording

PAIRS = [(f"Where is room {i}?", f"How do I find room {i}?") for i in range(60)]
CHAIN = [(f"This is step {i}.", f"This is step {i + 1}.") for i in range(300)]


@pytest.fixture
def save(tmp_path):
    def save(name, pairs):
        (tmp_path / name).write_text("".join(f"{source}\t{target}\n" for source, target in pairs))
        return str(tmp_path / name)
    return save


def texts(pairs):
    return {pair[:2] for pair in pairs}


def sentences(pairs):
    return {wording(text) for pair in pairs for text in pair[:2]}


def test_the_split_ignores_row_order_and_disjoint_shares_no_sentence():
    rng = random.Random(0)
    pairs = [Pair(f"s{rng.randrange(3000)}", f"s{rng.randrange(3000)}") for _ in range(1500)]
    for disjoint in False, True:
        parts = splits.split(pairs, {"test": 200, "dev": 50}, disjoint)
        assert parts == splits.split(pairs[::-1], {"test": 200, "dev": 50}, disjoint) and len(parts["test"]) == 200
        assert sentences(parts["train"]).isdisjoint(sentences(parts["test"])) == disjoint


def test_a_disjoint_split_keeps_pairs_that_share_a_sentence_together():
    ab, bc, de = Pair("A", "B"), Pair("b?", "C"), Pair("D", "E")
    parts = splits.split([ab, bc, de], {"test": 1}, disjoint=True)
    assert sorted(parts["train"]) == [ab, bc] and parts["test"] == [de]


@pytest.mark.parametrize("name", ["toy", "attachment"])
def test_the_built_in_corpora_fill_their_sets_and_share_no_sentence_by_default(name):
    parts = splits.read_splits(resolve(data=name))
    assert {part: len(pairs) for part, pairs in parts.items()} == dict(train=4000, test=833, dev=167)
    assert sentences(parts["train"]).isdisjoint(sentences(parts["test"] + parts["dev"]))


def test_an_image_stays_on_one_side(read):
    pairs = read(coco(range(100))).pairs
    images = [{pair.image for pair in part} for part in splits.split(pairs, {"test": 31, "dev": 9}, False).values()]
    assert sum(map(len, images)) == 100 and all(images)


@pytest.mark.parametrize("pairs, message", [(CHAIN, "up to 300 of its pairs.*test set would get 0 pairs of 50"),
                                            (CHAIN + PAIRS[:12], "test set would get 12 pairs of 52")])
def test_a_corpus_that_one_chain_links_is_refused_and_the_cure_works(save, pairs, message):
    with pytest.raises(UserError, match=message + ".*--split random"):
        splits.read_splits(resolve(data=save("data", pairs)))
    assert len(splits.read_splits(resolve(data=save("data", pairs), split="random"))["test"]) >= 50


SPELLINGS = ["can\xb4t find caf\xe9", "can`t find caf\xe9", "can\u02bct find caf\xe9", "can&#39;t find caf&eacute;",
             "can&#x27;t find caf&#233;", "can&amp;#39;t find caf\xe9", "can&rsquo;t find cafe",
             "can\xe2\u20ac\u2122t find caf\xc3\xa9", "can\xe2\x80\x99t find caf\xc3\xa9", "can\ufffdt find caf\xe9",
             "can\\u2019t find caf\\u00e9", "\uff43\uff41\uff4e\uff07\uff54 \ufb01nd caf\xe9"]


@pytest.mark.parametrize("disjoint", [True, False])
@pytest.mark.parametrize("spelling", SPELLINGS, ids=ascii)
def test_no_pair_is_on_two_sides_in_two_spellings(spelling, disjoint):
    plain, other = ([Pair(f"I {words} {i}.", f"Why {words} {i}?") for i in range(40)]
                    for words in ("can't find caf\xe9", spelling))
    parts = splits.split(plain + other, {"test": 14, "dev": 4}, disjoint)
    assert [len({pair.source.split()[-1] for pair in part}) for part in parts.values()] == [31, 7, 2]
    assert splits.apart_from(plain, other[1:], disjoint) == plain[:1]


def test_tokenising_or_garbling_keeps_a_wording_but_symbols_count():
    assert wording("`` i can & apos ; t '' , can & # 39 ; t") == wording('"I can\'t", can\'t')
    assert wording(clean("\xe2\u20ac\u0153Caf\xc3\xa9\xe2\u20ac\x9d \xe2\u20ac\u201c yes")) == "cafeyes"
    assert len({wording(text) for text in ("Is C hard?", "Is C++ hard?", "Is $5 hard?", "Is \u20ac5 hard?")}) == 4


@pytest.mark.parametrize("pairs, sizes", [
    ([(f"Say {g} as {a}", f"Say {g} as {b}") for g in range(20) for a in range(10) for b in range(a)], [720, 135, 45]),
    ([(f"Where is {g}?", f"Find {g} by way {a}.") for g in range(15) for a in range(3)], [36, 6, 3]),
    ([(f"Where is {g}?", f"Find {g} by way {a}.") for g in range(3) for a in range(10 + g)], [12, 10, 11])])
def test_a_small_corpus_of_large_groups_overshoots_by_one_group(save, pairs, sizes):
    parts = splits.read_splits(resolve(data=save("data", pairs))).values()
    assert [len(part) for part in parts] == sizes
    assert sum(len(sentences(part)) for part in parts) == len(sentences(pairs))


@pytest.mark.parametrize("name", ["dev", "test"])
@pytest.mark.parametrize("split, left_out", [("random", 2), ("disjoint", 3)])
def test_given_pairs_are_left_out_of_training_and_counted(save, capsys, name, split, left_out):
    own = [(PAIRS[0][0].upper(), PAIRS[0][1]), PAIRS[1][::-1], (PAIRS[2][0], "Is room 2 here?"), ("A b.", "C d.")]
    parts = splits.read_splits(resolve(data=save("data", PAIRS), split=split, **{name: save("own", own)}))
    assert texts(parts.pop(name)) == set(own)
    assert texts(sum(parts.values(), [])) == set(PAIRS[left_out:])
    assert f"left out of training {left_out}: " in capsys.readouterr().err


def test_a_corpus_with_its_own_test_set_does_not_train_on_it(tmp_path):
    (tmp_path / "train.json").write_text(coco(range(30)))
    (tmp_path / "val.json").write_text(coco([0, 99]))
    parts = splits.read_splits(resolve(data=[tmp_path / "train.json", tmp_path / "val.json"]))
    assert {pair.image for pair in parts["train"] + parts["dev"]} == set(map(str, range(1, 30)))


def test_a_test_set_that_is_the_corpus_is_refused(save):
    with pytest.raises(UserError, match="60 pairs of .* share a sentence with the test set, which leaves 0"):
        splits.read_splits(resolve(data=save("data", PAIRS), test=save("own", PAIRS)))


def test_a_run_of_an_earlier_release_gets_the_sets_that_it_had(save):
    own = save("own", PAIRS[:5])
    parts = splits.read_splits(resolve(data=save("data", PAIRS), dev=own, test=own, held_out_apart=False))
    assert texts(parts["train"]) == set(PAIRS)


def test_small_corpora_get_proportional_sets_which_can_be_exported(pairs_file, save, cli):
    assert [len(part) for part in splits.read_splits(resolve(data=pairs_file)).values()] == [320, 67, 13]
    assert "too few to train on" in cli("train", "--data", save("own", PAIRS[:1]), status=2).err
    cli("inspect", pairs_file, "--export", "out")
    exported = "".join(cli("inspect", f"out/{x}.src", f"out/{x}.ref", "--pairs").out for x in ("train", "dev", "test"))
    assert sorted(exported.splitlines()) == sorted(pairs_file.read_text().splitlines())
