"""Sentence pairs to tensors: tokens and trees, the vocabulary, batches.

Shapes: B sentences in a batch, J source words, I target words (the end mark included), V words in the vocabulary.
"""

import random
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from corpora import Pair
from hyperparameters import Settings
from parsing import Sentence, parse

PAD, UNK, BOS, EOS = range(4)
MARKS = ["<pad>", "<unk>", "<s>", "</s>"]
NO_ARC, OTHER_ARC = range(2)  # the label of a root or of padding, and any label that training never saw
POOL = 100  # batches whose sentences are sorted by length together
STREAM = 50_000  # pairs that are held as Python objects at a time


# Sentences, as a model sees them

class Example(NamedTuple):
    pair: Pair
    source: Sentence
    target: Sentence


def view(sentence: Sentence, s: Settings) -> Sentence:
    """Paper B drops punctuation, and the tree with it. Paper A keeps both."""
    if not s.punctuation:
        return Sentence(without_punctuation(sentence.tokens))
    return shuffle_tree(sentence) if s.edges == "shuffled" and sentence.heads else sentence


def without_punctuation(tokens: Sequence[str]) -> list[str]:
    return [token for token in tokens if not all(unicodedata.category(c)[0] == "P" for c in token)]


def shuffle_tree(sentence: Sentence) -> Sentence:
    """Our control: the same tree, labels and all, laid over a fixed random permutation of the words."""
    nodes = list(range(len(sentence.tokens)))  # word j plays the part of node nodes[j]
    random.Random(" ".join(sentence.tokens)).shuffle(nodes)
    heads = [nodes.index(sentence.heads[node]) for node in nodes]
    return Sentence(sentence.tokens, heads, [sentence.labels[node] for node in nodes])


def prepare(pairs: Sequence[Pair], s: Settings, dropped: Counter[str], limit: int = 0) -> Iterator[Example]:
    """Parse pairs and yield the first `limit` (or all) that fit. A long pair is counted in `dropped`, never cut."""
    start = kept = 0
    while chunk := pairs[start:start + min(STREAM, limit - kept if limit else STREAM)]:
        start += len(chunk)
        sources = parse([pair.source for pair in chunk], s.parser, s.needs_trees)
        targets = parse([pair.target for pair in chunk], s.parser, trees=False)
        for pair, source, target in zip(chunk, sources, targets, strict=True):
            source, target = view(source, s), view(target, s)
            if max(len(source.tokens), len(target.tokens)) > s.max_length:
                dropped[f"a side of over {s.max_length} tokens"] += 1
            elif not (source.tokens and target.tokens):
                dropped["a side with only punctuation"] += 1
            else:
                kept += 1
                yield Example(pair, source, target)


def prepare_training(pairs: Sequence[Pair], s: Settings, dropped: Counter[str]) -> Iterator[Example]:
    """The training examples. A paraphrase holds in both directions, so --both-ways adds each pair turned round."""
    turned = []
    for example in prepare(pairs, s, dropped, s.train_size):
        yield example
        if s.both_ways:
            turned.append(Pair(example.pair.target, example.pair.source))
    yield from prepare(turned, s, dropped)


# Compact storage. Skip this on a first reading: `Examples` is a list of (source, target) in little memory

class Ragged:
    """Many lists of symbols in one flat array, at four bytes a symbol. Millions of sentences fit that way."""

    def __init__(self) -> None:
        self.symbols: dict[str | int, int] = {}  # each distinct symbol and its code
        self.codes, self.starts = array("i"), array("q", [0])

    def append(self, row: Iterable[str | int]) -> None:
        self.codes.extend([self.symbols.setdefault(symbol, len(self.symbols)) for symbol in row])
        self.starts.append(len(self.codes))

    def counts(self, skip_first: bool = False) -> Counter[str]:
        codes = np.delete(self.codes, self.starts[:-1]) if skip_first else np.asarray(self.codes)
        counts = np.bincount(codes, minlength=len(self.symbols))
        return Counter({str(symbol): int(counts[code]) for symbol, code in self.symbols.items()})

    def padded(self, rows: np.ndarray, values: np.ndarray, width: int) -> Tensor:
        """These rows as one matrix, with values[code] for each symbol and 0 after a row's end."""
        starts = np.asarray(self.starts)
        places = starts[rows, None] + np.arange(width)
        inside = places < starts[rows + 1, None]
        matrix = np.zeros(places.shape, np.int64)
        matrix[inside] = values[np.asarray(self.codes)[places[inside]]]
        return torch.from_numpy(matrix)


class Examples:
    """Parsed sources with their targets. For generating, the targets are empty."""

    def __init__(self, pairs: Iterable[tuple[Sentence, Sequence[str]]]) -> None:
        self.sources, self.heads, self.labels, self.targets = Ragged(), Ragged(), Ragged(), Ragged()
        for source, target in pairs:
            self.append(source, target)

    def __len__(self) -> int:
        return len(self.sources.starts) - 1

    def append(self, source: Sentence, target: Sequence[str]) -> None:
        self.sources.append(source.tokens)
        self.heads.append(source.heads)
        self.labels.append("" if head == j else source.labels[j] for j, head in enumerate(source.heads))
        self.targets.append(target)


# The vocabulary

class Vocabulary:
    """Models see lower case. `words` keeps each word's usual spelling (`I`, `India`) for writing text."""

    def __init__(self, words: list[str], labels: list[str]) -> None:
        self.words, self.labels = words, labels
        self.index = {word.lower(): i for i, word in enumerate(words) if i >= len(MARKS)}  # so no text spells a mark

    def __len__(self) -> int:
        return len(self.words)

    @classmethod
    def build(cls, train: Examples, min_count: int, size: int = 0) -> "Vocabulary":
        """Section 5.1 of paper A: the words seen `min_count` times or more in the training set."""
        counts: Counter[str] = Counter()
        for word, count in (train.sources.counts() + train.targets.counts()).items():
            counts[word.lower()] += count
        inner = train.sources.counts(skip_first=True) + train.targets.counts(skip_first=True)
        spelling = {word.lower(): word for word, _ in reversed(inner.most_common())}
        words = [spelling.get(word, word) for word, count in counts.most_common(size or None) if count >= min_count]
        return cls(MARKS + words, ["", "dep", *sorted(set(map(str, train.labels.symbols)) - {"", "dep"})])

    def decode(self, ids: Iterable[int], source: Sequence[str]) -> list[str]:
        """Id V + j, beyond the vocabulary, points at source word j."""
        return [(self.words[i] if i < len(self) else source[i - len(self)]).lower() for i in ids]


def zipf(V: int) -> Tensor:
    """A first guess at each word's log-frequency: words are numbered from the commonest, and the nth has 1 / n."""
    return -torch.arange(1.0, V + 1).log()


# Batches

@dataclass
class Source:
    """All that generation may see. What steers Python code stays on the CPU, so that a GPU is never waited for."""
    words: Tensor      # (B, J)
    pointers: Tensor   # (B, J) as `words`, but an unknown word is V + its first position, so it can be copied
    adjacency: Tensor  # (B, J, J) 1 at [b, u, v] if word u is the head of word v
    labels: Tensor     # (B, J) the label of the arc into each word; on the CPU
    lengths: Tensor    # (B,) on the CPU

    def to(self, device: torch.device) -> "Source":
        moved = {name: getattr(self, name).to(device, non_blocking=True) for name in ("words", "pointers", "adjacency")}
        return replace(self, **moved)


@dataclass
class Batch:
    source: Source
    previous: Tensor  # (B, I) the decoder's input: BOS, then the reference
    target: Tensor    # (B, I) what it should say: the reference, then EOS
    pointers: Tensor  # (B, I) as `target`, but an unknown word that the source has is V + its position there
    places: Tensor    # (N,) where the N real words are in the flattened target
    lengths: Tensor   # (B,) on the CPU

    def to(self, device: torch.device) -> "Batch":
        names = ("previous", "target", "pointers", "places")
        moved = {name: getattr(self, name).to(device, non_blocking=True) for name in names}
        return replace(self, source=self.source.to(device), **moved)

    def unpad(self, x: Tensor) -> Tensor:
        """(B, I, ...) to (N, ...), so that no work is spent on padding."""
        return x.flatten(0, 1).index_select(0, self.places)

    def pad(self, x: Tensor) -> Tensor:
        """(N, H) back to (B, I, H), with zeros for padding."""
        B, I = self.target.shape
        zeros = x.new_zeros(B * I, x.shape[1])
        return zeros.index_copy(0, self.places, x).view(B, I, -1)


class Dataset:
    """Examples in a vocabulary's numbers. Tensors, the adjacency matrix above all, are built a batch at a time."""

    def __init__(self, examples: Examples, vocabulary: Vocabulary) -> None:
        self.examples, self.V = examples, len(vocabulary)
        self.source_lengths, self.target_lengths = np.diff(examples.sources.starts), np.diff(examples.targets.starts)
        index = dict(vocabulary.index)  # unknown words get numbers from V up, so that they can be told apart
        self.source_ids, self.target_ids = (
            np.array([index.setdefault(str(word).lower(), len(MARKS) + len(index)) for word in side.symbols], int)
            for side in (examples.sources, examples.targets))
        labels = {label: i for i, label in enumerate(vocabulary.labels)}
        self.label_ids = np.array([labels.get(str(label), OTHER_ARC) for label in examples.labels.symbols], int)
        self.head_positions = np.array([*examples.heads.symbols], int)

    def __len__(self) -> int:
        return len(self.source_lengths)

    def batch(self, rows: np.ndarray) -> Batch:
        J, lengths = self.source_lengths[rows].max(), torch.from_numpy(self.target_lengths[rows] + 1)
        source = self.examples.sources.padded(rows, self.source_ids, J)
        heads = self.examples.heads.padded(rows, self.head_positions, J)
        labels = self.examples.labels.padded(rows, self.label_ids, J)
        adjacency = (torch.arange(J)[:, None] == heads[:, None, :]) & (labels != NO_ARC)[:, None, :]
        target = self.examples.targets.padded(rows, self.target_ids, int(lengths.max()))
        target[torch.arange(len(rows)), lengths - 1] = EOS

        def known(ids: Tensor) -> Tensor:
            return ids.masked_fill(ids >= self.V, UNK)

        def pointing(ids: Tensor) -> Tensor:
            in_source, position = (ids[:, :, None] == source[:, None, :]).max(-1)
            return torch.where(in_source & (ids >= self.V), self.V + position, known(ids))

        previous = torch.cat([torch.full((len(rows), 1), BOS), known(target[:, :-1])], 1)
        places = (target != PAD).flatten().nonzero().squeeze(1)
        encoder_input = Source(known(source), pointing(source), adjacency.float(), labels, (source != PAD).sum(1))
        return Batch(encoder_input, previous, known(target), pointing(target), places, lengths)

    def epoch(self, batch_size: int, seed: Sequence[int]) -> list[np.ndarray]:
        """Section 5.2 of paper A: random batches of rows of similar length, so that there is little padding."""
        rng = np.random.default_rng(seed)
        batches = []
        for pool in pieces(rng.permutation(len(self)), POOL * batch_size):
            source, target = self.source_lengths[pool], self.target_lengths[pool]
            batches += pieces(pool[np.lexsort((target - source, np.maximum(source, target)))], batch_size)
        return [batches[i] for i in rng.permutation(len(batches))]


def pieces(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[i:i + size] for i in range(0, len(rows), size)]
