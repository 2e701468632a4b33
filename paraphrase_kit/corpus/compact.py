"""A list of sentences that fits millions of them into memory."""

from array import array
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from data import Sentence


class Ragged:
    """Many lists of symbols in one flat array, at four bytes a symbol."""

    def __init__(self) -> None:
        self.symbols: list[Any] = []
        self.code_of: dict[Any, int] = {}
        self.codes = array("i")
        self.starts = array("q", [0])  # where each row starts in `codes`, and where the last one ends

    def append(self, row: Iterable[Any]) -> None:
        for symbol in row:
            if symbol not in self.code_of:
                self.code_of[symbol] = len(self.symbols)
                self.symbols.append(symbol)
            self.codes.append(self.code_of[symbol])
        self.starts.append(len(self.codes))

    def __getitem__(self, row: int) -> list[Any]:
        return [self.symbols[code] for code in self.codes[self.starts[row]:self.starts[row + 1]]]


class Sentences:
    def __init__(self, sentences: Iterable[Sentence] = ()) -> None:
        self.tokens = Ragged()
        self.heads = Ragged()
        self.labels = Ragged()
        for sentence in sentences:
            self.append(sentence)

    def append(self, sentence: Sentence) -> None:
        self.tokens.append(sentence.tokens)
        self.heads.append(sentence.heads)
        self.labels.append(sentence.labels)

    def __len__(self) -> int:
        return len(self.tokens.starts) - 1

    def __getitem__(self, row: int) -> Sentence:
        return Sentence(self.tokens[row], self.heads[row], self.labels[row])

    def __iter__(self) -> Iterator[Sentence]:
        return (self[row] for row in range(len(self)))

    def lengths(self) -> np.ndarray:
        return np.diff(self.tokens.starts)
