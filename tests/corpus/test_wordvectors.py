"""Files of word vectors."""

import gzip
import re

import pytest
from samples import zipped

from paraphrase_kit.corpus.wordvectors import read_vectors
from paraphrase_kit.messages import UserError
from paraphrase_kit.reading import read_lines


@pytest.mark.parametrize("pack", [str.encode, lambda text: gzip.compress(text.encode()),
                                  lambda text: zipped({"glove.6B.12d.txt": "cat 9\n", "glove.6B.2d.txt": text}),
                                  lambda text: zipped({"wiki.vec": "5 2\n" + text, "README.txt": "Vectors"}),
                                  lambda text: zipped({"v/a.txt": text, "__MACOSX/v/._a.txt": "\0\5", ".DS_Store": ""}),
                                  lambda text: re.sub(r" (?=\d)", "\t", text).encode()])
def test_glove_words_may_hold_spaces(tmp_path, pack):
    (tmp_path / "v").write_bytes(pack("Cat 7 7\ncat 1 2\n. . . 3 4\nIndia 5 6\nunused 0 0\n"))
    vectors = read_vectors(str(tmp_path / "v"), {"cat": 4, ". . .": 5, "india": 6, ".": 7}, 2)
    assert {i: vector.tolist() for i, vector in vectors.items()} == {4: [1, 2], 5: [3, 4], 6: [5, 6]}


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda content: zipped({"wiki.vec": content})])
@pytest.mark.parametrize("cut", ["café".encode()[:-1], "猫犬".encode()[:-1], b"\xff"])
def test_a_word_that_is_cut_inside_a_character_is_skipped_and_the_others_are_right(tmp_path, pack, cut):
    (tmp_path / "v").write_bytes(pack("café 1 2\n".encode() + cut + " 3 4\n猫 5 6\n".encode()))
    vectors = read_vectors(str(tmp_path / "v"), {"café": 4, "猫": 5, "caf": 6}, 2)
    assert {i: vector.tolist() for i, vector in vectors.items()} == {4: [1, 2], 5: [5, 6]}


def test_vectors_in_utf_16_are_refused_with_the_cure(tmp_path):
    (tmp_path / "v").write_text("cat 1 2\n", "utf-16")
    with pytest.raises(UserError, match="line 1: .* UTF-8"):
        read_vectors(str(tmp_path / "v"), {"cat": 4}, 2)


@pytest.mark.parametrize("name, count", [("glove.840B.300d.head.txt", 100), ("glove.840B.300d.subset.txt.gz", 20_217)])
def test_real_vectors_give_their_known_counts(corpora_folder, name, count):
    path = str(corpora_folder / "glove" / name)
    words = [line.rsplit(" ", 300)[0].lower() for line in read_lines(path)]
    vectors = read_vectors(path, {word: i for i, word in enumerate(words)}, 300)
    assert len(words) == count and len(vectors) == len(set(words)) and {len(v) for v in vectors.values()} == {300}
