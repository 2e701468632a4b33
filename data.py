"""Sentence pairs to tensors: tokens and trees, the vocabulary, the adjacency matrix, batches.

Shapes: B sentences in a batch, J source words, I target words (the end mark included), N real (unpadded) target words
in a batch, V words in the vocabulary. `s` is the settings.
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

from corpora import Pair, TreePair
from hyperparameters import Settings
from parsing import Sentence, parse
from storage import UserError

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


def parse_all(pairs: Sequence[Pair], s: Settings) -> list[Example]:
    """Each pair's tokens, and its source's tree if the model reads one."""
    sources = parse_sources(pairs, s)
    targets = tokenise([pair.target for pair in pairs], s)
    examples = []
    for pair, source, target in zip(pairs, sources, targets, strict=True):
        examples.append(Example(pair, view(source, s), view(target, s)))
    return examples


def parse_sources(pairs: Sequence[Pair], s: Settings) -> list[Sentence]:
    """The trees that came with the pairs, or else spaCy's."""
    given = [pair.tree for pair in pairs if isinstance(pair, TreePair)]
    if len(given) == len(pairs):
        return given
    if s.given_trees:
        raise UserError("this run reads given trees, and these pairs have none. Give them as SOURCES.conllu "
                        "TARGETS.txt. A new run can parse them instead, if you name a --parser.")
    return parse([pair.source for pair in pairs], s.parser, s.needs_trees)


def tokenise(texts: Sequence[str], s: Settings) -> list[Sentence]:
    if s.given_trees:  # then there is no spaCy model
        return [Sentence(text.split()) for text in texts]
    return parse(texts, s.parser, trees=False)


def view(sentence: Sentence, s: Settings) -> Sentence:
    """Paper B drops punctuation, and the tree with it. Paper A keeps both."""
    if not s.punctuation:
        return Sentence(without_punctuation(sentence.tokens))
    if s.edges == "shuffled" and sentence.heads:
        return shuffle_tree(sentence)
    if s.edges == "none":
        return Sentence(sentence.tokens)
    return sentence


def without_punctuation(tokens: Sequence[str]) -> list[str]:
    return [token for token in tokens if not is_punctuation(token)]


def is_punctuation(token: str) -> bool:
    return all(unicodedata.category(character).startswith("P") for character in token)


def shuffle_tree(sentence: Sentence) -> Sentence:
    """Our control: the same tree, labels and all, laid over a fixed random permutation of the words."""
    nodes = list(range(len(sentence.tokens)))  # word j plays the part of node nodes[j]
    random.Random(" ".join(sentence.tokens)).shuffle(nodes)
    heads = [nodes.index(sentence.heads[node]) for node in nodes]
    labels = [sentence.labels[node] for node in nodes]
    return Sentence(sentence.tokens, heads, labels)


def prepare(pairs: Sequence[Pair], s: Settings, dropped: Counter[str], limit: int = 0) -> Iterator[Example]:
    """Parse pairs and yield the first `limit` (or all) that fit. A long pair is counted in `dropped`, never cut."""
    wanted = limit or len(pairs)
    start = 0
    while wanted and start < len(pairs):
        chunk = pairs[start:start + min(wanted, STREAM)]
        start += len(chunk)
        for example in parse_all(chunk, s):
            lengths = len(example.source.tokens), len(example.target.tokens)
            if max(lengths) > s.max_length:
                dropped[f"a side of over {s.max_length} tokens"] += 1
            elif min(lengths) == 0:
                dropped["a side with only punctuation"] += 1
            else:
                wanted -= 1
                yield example


def prepare_training(pairs: Sequence[Pair], s: Settings, dropped: Counter[str]) -> Iterator[Example]:
    """The training examples. A paraphrase holds in both directions, so --both-ways adds each pair turned round."""
    turned = []
    for example in prepare(pairs, s, dropped, s.train_size):
        yield example
        if s.both_ways:
            turned.append(Pair(example.pair.target, example.pair.source))
    yield from prepare(turned, s, dropped)


# The vocabulary

class Vocabulary:
    """Models see lower case. `words` keeps each word's usual spelling (`I`, `India`) for writing text."""

    def __init__(self, words: list[str], labels: list[str]) -> None:
        self.words = words
        self.labels = labels
        self.index = {word.lower(): i for i, word in enumerate(words) if i >= len(MARKS)}  # so no text spells a mark

    def __len__(self) -> int:
        return len(self.words)

    @classmethod
    def build(cls, train: "Examples", min_count: int, size: int = 0) -> "Vocabulary":
        """Section 5.1 of paper A: the words seen `min_count` times or more in the training set, commonest first."""
        counts: Counter[str] = Counter()
        for word, count in train.word_counts().items():
            counts[word.lower()] += count

        spelling: dict[str, str] = {}  # a sentence's first word has a capital anyway, so it doesn't count
        for word, _ in train.word_counts(skip_first=True).most_common():
            spelling.setdefault(word.lower(), word)

        words = [spelling.get(word, word) for word, count in counts.most_common(size or None) if count >= min_count]
        labels = sorted(train.label_names() - {"", "dep"})
        return cls(MARKS + words, ["", "dep", *labels])  # NO_ARC and OTHER_ARC come first

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        """This vocabulary, with the other's new words and labels at its end, so that no number changes."""
        new_words = [other.words[i] for word, i in other.index.items() if word not in self.index]
        new_labels = [label for label in other.labels if label not in self.labels]
        return Vocabulary(self.words + new_words, self.labels + new_labels)

    def decode(self, ids: Iterable[int], source: Sequence[str]) -> list[str]:
        """Id V + j, beyond the vocabulary, points at source word j."""
        V = len(self)
        words = [self.words[i] if i < V else source[i - V] for i in ids]
        return [word.lower() for word in words]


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
        names = ("words", "pointers", "adjacency")
        moved = {name: getattr(self, name).to(device, non_blocking=True) for name in names}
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


def adjacency_matrix(heads: Tensor, labels: Tensor) -> Tensor:
    """Section 2.2 of paper A: A[b, u, v] is 1 where word u is the head of word v. `heads` and `labels` are (B, J).

    For "cats chase mice", heads is [1, 1, 1] and A is [[0, 0, 0],
                                                        [1, 0, 1],
                                                        [0, 0, 0]]
    """
    J = heads.shape[1]
    u = torch.arange(J)[:, None]               # (J, 1)
    is_head = u == heads[:, None, :]           # (B, J, J)
    has_arc = (labels != NO_ARC)[:, None, :]   # (B, 1, J) a root has none, and nor has padding
    return (is_head & has_arc).float()


def known_words(ids: Tensor, V: int) -> Tensor:
    """Until here, each word that the vocabulary lacks has a number of its own, from V up. A model sees <unk>."""
    return ids.masked_fill(ids >= V, UNK)


def copy_pointers(ids: Tensor, source: Tensor, V: int) -> Tensor:
    """As `known_words`, but an unknown word that the source has becomes V + its first position there."""
    matches = ids[:, :, None] == source[:, None, :]  # (B, I, J)
    in_source, position = matches.max(-1)            # (B, I) each
    needs_pointer = in_source & (ids >= V)
    return torch.where(needs_pointer, V + position, known_words(ids, V))


def make_batch(source: Tensor, heads: Tensor, labels: Tensor, reference: Tensor, V: int) -> Batch:
    """A batch from the sources' words, heads and labels (B, J) and the references' words (B, I - 1), all padded."""
    B = len(source)
    encoder_input = Source(words=known_words(source, V),
                           pointers=copy_pointers(source, source, V),
                           adjacency=adjacency_matrix(heads, labels),
                           labels=labels,
                           lengths=(source != PAD).sum(1))

    ends = (reference != PAD).sum(1)
    target = torch.cat([reference, torch.full((B, 1), PAD)], 1)  # (B, I)
    target[torch.arange(B), ends] = EOS
    previous = torch.cat([torch.full((B, 1), BOS), target[:, :-1]], 1)  # the same, one step late
    return Batch(source=encoder_input,
                 previous=known_words(previous, V),
                 target=known_words(target, V),
                 pointers=copy_pointers(target, source, V),
                 places=(target != PAD).flatten().nonzero().squeeze(1),
                 lengths=ends + 1)


def similar_batches(source_lengths: np.ndarray, target_lengths: np.ndarray, batch_size: int,
                    rng: np.random.Generator) -> list[np.ndarray]:
    """Section 5.2 of paper A: random batches of rows of similar length, so that there is little padding."""
    shuffled = rng.permutation(len(source_lengths))
    batches = []
    for pool in pieces(shuffled, POOL * batch_size):
        longer_side = np.maximum(source_lengths[pool], target_lengths[pool])
        growth = target_lengths[pool] - source_lengths[pool]
        order = np.lexsort((growth, longer_side))  # by the longer side, and then by growth
        batches += pieces(pool[order], batch_size)
    return [batches[i] for i in rng.permutation(len(batches))]


def pieces(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[i:i + size] for i in range(0, len(rows), size)]


# ----------------------------------------------------------------------------------------------------------------------
# The lesson ends here. The rest is storage: `Examples` is a list of (source, target) that fits millions of pairs into
# memory, and `Dataset` hands any rows of it to `make_batch`.
# ----------------------------------------------------------------------------------------------------------------------

class Ragged:
    """Many lists of symbols in one flat array, at four bytes a symbol."""

    def __init__(self) -> None:
        self.symbols: dict[str | int, int] = {}  # each distinct symbol and its code
        self.codes = array("i")
        self.starts = array("q", [0])  # where each row starts in `codes`, and where the last one ends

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
        codes = np.asarray(self.codes)[places[inside]]
        matrix = np.zeros(places.shape, np.int64)
        matrix[inside] = values[codes]
        return torch.from_numpy(matrix)


class Examples:
    """Parsed sources with their targets. For generating, the targets are empty."""

    def __init__(self, pairs: Iterable[tuple[Sentence, Sequence[str]]]) -> None:
        self.sources = Ragged()
        self.heads = Ragged()
        self.labels = Ragged()
        self.targets = Ragged()
        for source, target in pairs:
            self.append(source, target)

    def __len__(self) -> int:
        return len(self.sources.starts) - 1

    def append(self, source: Sentence, target: Sequence[str]) -> None:
        self.sources.append(source.tokens)
        self.heads.append(source.heads)
        self.labels.append("" if head == j else source.labels[j] for j, head in enumerate(source.heads))
        self.targets.append(target)

    def word_counts(self, skip_first: bool = False) -> Counter[str]:
        return self.sources.counts(skip_first) + self.targets.counts(skip_first)

    def label_names(self) -> set[str]:
        return set(map(str, self.labels.symbols))


class Dataset:
    """Examples in a vocabulary's numbers. Tensors, the adjacency matrix above all, are built a batch at a time."""

    def __init__(self, examples: Examples, vocabulary: Vocabulary) -> None:
        self.examples = examples
        self.V = len(vocabulary)
        self.source_lengths = np.diff(examples.sources.starts)
        self.target_lengths = np.diff(examples.targets.starts)

        # What each of the storage's codes stands for.
        index = dict(vocabulary.index)
        self.source_ids = number_words(examples.sources, index)
        self.target_ids = number_words(examples.targets, index)
        labels = {label: i for i, label in enumerate(vocabulary.labels)}
        self.label_ids = np.array([labels.get(str(label), OTHER_ARC) for label in examples.labels.symbols], int)
        self.head_positions = np.array(list(examples.heads.symbols), int)

    def __len__(self) -> int:
        return len(self.source_lengths)

    def batch(self, rows: np.ndarray) -> Batch:
        J = self.source_lengths[rows].max()
        source = self.examples.sources.padded(rows, self.source_ids, J)
        heads = self.examples.heads.padded(rows, self.head_positions, J)
        labels = self.examples.labels.padded(rows, self.label_ids, J)
        reference = self.examples.targets.padded(rows, self.target_ids, self.target_lengths[rows].max())
        return make_batch(source, heads, labels, reference, self.V)

    def epoch(self, batch_size: int, seed: Sequence[int]) -> list[np.ndarray]:
        """The rows of each batch."""
        return similar_batches(self.source_lengths, self.target_lengths, batch_size, np.random.default_rng(seed))


def number_words(side: Ragged, index: dict[str, int]) -> np.ndarray:
    """Each distinct word's number. An unknown word is added to `index`, so that it can be told from the others."""
    numbers = [index.setdefault(str(word).lower(), len(MARKS) + len(index)) for word in side.symbols]
    return np.array(numbers, int)
