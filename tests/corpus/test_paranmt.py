"""Paper A's filter for ParaNMT. The distances are worked by hand."""

import pytest
from samples import texts

from paraphrase_kit.corpus import readers
from paraphrase_kit.corpus.paranmt import is_near_copy
from paraphrase_kit.messages import UserError

A, B = "we have to leave this town tonight .", "tonight we must get out of town ."


def test_rows_are_filtered_by_their_score_and_for_noise(read):
    rows = [(A, B, 0.7), (A, B, 0.9), ("go away .", B, 0.7), (A, B + " " + B, 0.7), (A, "<i> " + B, 0.6), (A, A, 0.8)]
    corpus = read("".join("\t".join(map(str, row)) + "\n" for row in rows), ["1", "2", "paranmt"])
    assert corpus.format == "paranmt" and texts(corpus) == [(A, B)] and list(corpus.skipped.values()) == [1] * 5


def test_scores_without_a_header_are_refused_with_both_readings(read):
    content = f"{A}\t{B}\t0.7\n{B}\t{A}\t0.95\n"
    with pytest.raises(UserError, match="--columns 1 2 .3>=0.76.\n.*ParaNMT, give --columns 1 2 paranmt"):
        read(content)
    assert texts(read(content, ["1", "2", "3>=0.76"])) == [(B, A)]
    assert texts(read(content, ["1", "2", "paranmt"])) == [(A, B)]


@pytest.mark.parametrize("other, expected", [
    ("xbcdxfghix", True),              # 3 edits in 10 letters
    ("xbcxefxhix", False),             # 4 in 10 isn't under 0.4
    ("xbcxefxhijk", False),            # 4 again: the share is of the shorter side
    ("x b, c d x. f g h i x", True),   # spaces, commas and full stops don't count
    ("abcdxfghij klmnop", True),       # 1 edit in 10 against the start
    ("klmnop abcdxfghij", True),       # and against the end
    ("abxdxfghij klmnop", False),      # 2 in 10 isn't under 0.2
    ("klm abcdefghij nop", False),     # the middle isn't compared
])
def test_a_near_copy_is_told_by_edit_distance_in_characters(other, expected):
    assert is_near_copy("abcdefghij", other) == is_near_copy(other, "abcdefghij") == expected


def test_a_respelt_sentence_is_a_near_copy_and_a_reordered_one_is_not(tmp_path):
    respelt = "We HAD to leave this town to-night ."
    reordered = "tonight this town we have to leave ."
    path = tmp_path / "para-nmt-50m.txt"  # the release's name, which needs no --columns
    path.write_text(f"{A}\t{respelt}\t0.7\n{A}\t{reordered}\t0.7\n")
    assert texts(readers.read([str(path)])) == [(A, reordered)]
