"""Pre-trained word vectors, read as a stream so that only the vocabulary's rows are ever held."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from delimited import number
from storage import UserError, decode_lines, read_lines


def vector_lines(path: str, size: int) -> Iterator[str]:
    """The lines of a text or gz file. From a zip, those of the file with `size` dimensions in its
    name, or its only one."""
    if not (Path(path).is_file() and zipfile.is_zipfile(path)):
        yield from read_lines(path)
        return
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith(".txt")]
            chosen = [name for name in names if f".{size}d" in name] or names
            if len(chosen) != 1:
                raise UserError(f"{path} holds {', '.join(names) or 'no .txt file'}. Choose a size with --embedding.")
            with archive.open(chosen[0]) as file:
                yield from decode_lines(file, path)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path} is damaged ({error}). Fetch it again.") from error


def read_vectors(path: str, index: Mapping[str, int], size: int) -> dict[int, np.ndarray]:
    """The vectors of the lower-case words in `index`, by id.
    A word may hold spaces, and `India` stands in for `india`."""
    vectors: dict[int, np.ndarray] = {}
    width = 0
    for n, line in enumerate(vector_lines(path, size), 1):
        line = line.rstrip()
        if not line or (n == 1 and line.count(" ") == 1 and line.replace(" ", "").isdigit()):  # word2vec's header
            continue
        width = width or next((i for i, cell in enumerate(line.split(" ")[:0:-1]) if number(cell) is None),
                              line.count(" "))
        if not width or line.count(" ") < width:
            raise UserError(f"{path}, line {n}: expected a word and then {width or 'its'} numbers. "
                            "Is the file cut short?")
        if line.partition(" ")[0].lower() not in index and line.count(" ") == width:
            continue
        word, *cells = line.rsplit(" ", width)
        if word in index or (word.lower() in index and index[word.lower()] not in vectors):
            vectors[index[word.lower()]] = vector = np.array([number(cell) for cell in cells], np.float32)
            if not np.isfinite(vector).all():
                raise UserError(f"{path}, line {n}: the vector of {word} isn't all numbers. Mend or remove the line.")
    if not vectors:
        raise UserError(f"{path} has a vector for no word of the vocabulary. "
                        "Give a GloVe file in the corpus's language.")
    return vectors
