"""Pre-trained word vectors, read as a stream so that only the vocabulary's rows are ever held."""

import io
import re
from collections.abc import Iterator, Mapping

import numpy as np

from paraphrase_kit.corpus.columns import number
from paraphrase_kit.messages import UserError, progress
from paraphrase_kit.reading import MAX_LINE, open_bytes, zip_members

HEADER = re.compile(" *[0-9]+ +[0-9]+")  # word2vec's: how many words, and their size


def vector_lines(path: str, size: int) -> Iterator[tuple[int, str]]:
    """Each line that holds a vector, with its number. Of a zip's several files, `size` chooses one.

    They are UTF-8. Tools cut long words at a byte, which would make a whole file pass for another encoding. Such a
    word matches none of a vocabulary's.
    """
    members = zip_members(path)
    names = [name for name in members if not re.search("readme|licen[sc]e", name, re.IGNORECASE)]
    texts = [name for name in names if name.lower().endswith((".txt", ".vec"))] or names
    chosen = [name for name in texts if re.search(rf"(?<![0-9]){size}d", name)] or texts
    if members and len(chosen) != 1:
        raise UserError(f"{path} holds {', '.join(texts[:10]) or 'no vectors'}. "
                        "Choose a size with --embedding, or unpack the file that you want.")
    with open_bytes(path, *chosen) as stream:
        text = io.TextIOWrapper(stream, "utf-8-sig", errors="surrogateescape", newline="\n")
        for n, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
            line = line.replace("\t", " ").rstrip()
            if line and not HEADER.fullmatch(line):
                yield n, re.sub(" +", " ", line) if "  " in line else line


def count_numbers(line: str) -> int:
    """How many numbers end the line. What comes first is a word, even `1999`."""
    cells = line.split(" ")[1:]
    count = 0
    while cells and number(cells.pop()) is not None:
        count += 1
    return count


def vector_size(path: str, size: int) -> int:
    """How many numbers the file's first vector has. `size` chooses among the files of a zip."""
    _, line = next(vector_lines(path, size), (0, ""))
    return count_numbers(line) or size


def read_vectors(path: str, index: Mapping[str, int], size: int) -> dict[int, np.ndarray]:
    """The vectors of the lower-case words in `index`, by id.

    A word may hold spaces, and `India` stands in for `india`.
    """
    vectors: dict[int, np.ndarray] = {}
    width = 0
    for n, line in progress(vector_lines(path, size), "reading vectors", "lines"):
        width = width or count_numbers(line)
        spaces = line.count(" ")
        if not width or spaces < width:
            raise UserError(f"{path}, line {n}: expected a word and then {width or 'its'} numbers, as text in UTF-8. "
                            "Mend or remove the line, or fetch the file again if it is cut short.")
        if spaces == width and line.partition(" ")[0].lower() not in index:  # most lines, so they aren't split
            continue
        word, *cells = line.rsplit(" ", width)
        word_id = index.get(word.lower())
        if word_id is None or (word not in index and word_id in vectors):
            continue
        vectors[word_id] = np.array([number(cell) for cell in cells], np.float32)
        if not np.isfinite(vectors[word_id]).all():
            raise UserError(f"{path}, line {n}: the vector of {word} isn't all numbers. Mend or remove the line.")
    if not vectors:
        raise UserError(f"{path} has a vector for no word of the vocabulary. "
                        "Give a GloVe file in the corpus's language.")
    return vectors
