"""From a string to a batch: spaCy's tokens and tree, the vocabulary, the adjacency matrix, padded tensors.

Shapes: B sentences in a batch, J source words, I target words (the end mark included), N real (unpadded) target words
in a batch, V words in the vocabulary.
"""

import itertools
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import spacy
import torch
from spacy.tokens import Doc
from torch import Tensor

PAD, UNK, BOS, EOS = range(4)
MARKS = ["<pad>", "<unk>", "<s>", "</s>"]
NO_ARC, OTHER_ARC = range(2)  # the label of a root or of padding, and any label that training never saw
PARSER = "en_core_web_sm"
POOL = 100  # batches whose sentences are sorted by length together


# Tokens and trees

class Sentence(NamedTuple):
    tokens: Sequence[str]       # as they are written
    heads: Sequence[int] = ()   # the position of each token's head; a root has its own
    labels: Sequence[str] = ()  # the label of the arc from that head

    @property
    def words(self) -> list[str]:
        """The tokens as models and metrics see them."""
        return [token.lower() for token in self.tokens]

    @property
    def arcs(self) -> list[str]:
        """The label of the arc into each word. A root has no arc, and so an empty label."""
        return ["" if head == j else self.labels[j] for j, head in enumerate(self.heads)]


def from_spacy(doc: Doc) -> Sentence:
    tokens = [token.text for token in doc]
    if not doc.has_annotation("DEP"):
        return Sentence(tokens)
    heads = [token.head.i for token in doc]
    labels = [token.dep_ for token in doc]
    return Sentence(tokens, heads, labels)


def parse(texts: Iterable[str], parser: str = PARSER) -> list[Sentence]:
    """For `story`. The kit runs spaCy through a cache, and then calls `from_spacy` too. "blank:en" gives no trees."""
    try:
        nlp = spacy.load(parser)
    except OSError as error:
        raise ValueError(f"spaCy can't load {parser}. Install it: python -m spacy download {parser}") from error
    return [from_spacy(doc) for doc in nlp.pipe(texts)]


# The vocabulary

class Vocabulary:
    """A number for each word and each arc label. Models see lower case, but `words` has the usual spelling."""

    def __init__(self, words: list[str], labels: list[str]) -> None:
        self.words = words
        self.labels = labels
        self.index = {word.lower(): i for i, word in enumerate(words) if i >= len(MARKS)}  # so no text spells a mark
        self.label_index = {label: i for i, label in enumerate(labels)}

    def __len__(self) -> int:
        return len(self.words)

    @classmethod
    def build(cls, sentences: Iterable[Sentence], min_count: int, size: int = 0) -> "Vocabulary":
        """Section 5.1 of paper A: the words seen `min_count` times or more, commonest first. At most `size`, or all."""
        counts: Counter[str] = Counter()
        spellings: Counter[str] = Counter()
        labels = set()
        for sentence in sentences:
            counts.update(sentence.words)
            spellings.update(sentence.tokens[1:])  # the first word has a capital anyway
            labels.update(sentence.arcs)

        usual: dict[str, str] = {}
        for spelling, _ in spellings.most_common():
            usual.setdefault(spelling.lower(), spelling)

        words = [usual.get(word, word) for word, count in counts.most_common(size or None) if count >= min_count]
        reserved = ["", "dep"]  # NO_ARC and OTHER_ARC
        return cls(MARKS + words, reserved + sorted(labels.difference(reserved)))

    def encode(self, sentence: Sentence) -> list[int]:
        return [self.index.get(word, UNK) for word in sentence.words]

    def encode_arcs(self, sentence: Sentence) -> list[int]:
        return [self.label_index.get(label, OTHER_ARC) for label in sentence.arcs]

    def unknown_labels(self, sentence: Sentence) -> list[str]:
        """The labels of its arcs that training never saw, one for each such arc."""
        return [label for label in sentence.arcs if label not in self.label_index]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.words[i].lower() for i in ids]


def zipf(V: int) -> Tensor:
    """A first guess at each word's log-frequency: words are numbered from the commonest, and the nth has 1 / n."""
    return -torch.arange(1.0, V + 1).log()


# Batches

@dataclass
class Source:
    """All that generation may see."""
    sentences: Sequence[Sentence]
    words: Tensor      # (B, J)
    adjacency: Tensor  # (B, J, J) 1 at [b, u, v] if word u is the head of word v
    labels: Tensor     # (B, J) the label of the arc into each word
    lengths: Tensor    # (B,) always on the CPU, where torch wants them for packing
    noise: Tensor | None = None  # (B, Z) with it, paper B draws z instead of taking its mean

    def to(self, device: torch.device) -> "Source":
        return replace(self, words=self.words.to(device), adjacency=self.adjacency.to(device),
                       labels=self.labels.to(device))


@dataclass
class Batch:
    source: Source
    references: Sequence[Sentence]
    previous: Tensor  # (B, I) the decoder's input: BOS, then the reference
    target: Tensor    # (B, I) what it should say: the reference, then EOS
    places: Tensor    # (N,) where the N real words are in the flattened target
    lengths: Tensor   # (B,) always on the CPU
    number: int = 0   # its place in the whole of training, from 1

    def to(self, device: torch.device) -> "Batch":
        return replace(self, source=self.source.to(device), previous=self.previous.to(device),
                       target=self.target.to(device), places=self.places.to(device))

    def unpad(self, x: Tensor) -> Tensor:
        """(B, I, ...) to (N, ...), so that no work is spent on padding."""
        return x.flatten(0, 1).index_select(0, self.places)

    def pad(self, x: Tensor) -> Tensor:
        """(N, H) back to (B, I, H), with zeros for padding."""
        B, I = self.target.shape
        zeros = x.new_zeros(B * I, x.shape[1])
        return zeros.index_copy(0, self.places, x).view(B, I, -1)


def padded(rows: Sequence[Sequence[int]], width: int) -> Tensor:
    """Lists of any length as one matrix, with 0 after the end of each: that is PAD, and NO_ARC."""
    matrix = np.zeros((len(rows), width), np.int64)
    for b, row in enumerate(rows):
        matrix[b, :len(row)] = row
    return torch.from_numpy(matrix)


def adjacency_matrix(heads: Tensor, labels: Tensor) -> Tensor:
    """Section 2.2 of paper A: A[b, u, v] is 1 where word u is the head of word v. `heads` and `labels` are (B, J).

    For "cats chase mice", heads is [1, 1, 1] and A is [[0, 0, 0],
                                                        [1, 0, 1],
                                                        [0, 0, 0]]
    """
    J = heads.shape[1]
    u = torch.arange(J)[:, None]              # (J, 1)
    is_head = u == heads[:, None, :]          # (B, J, J)
    has_arc = (labels != NO_ARC)[:, None, :]  # (B, 1, J) a root has none, and nor has padding
    return (is_head & has_arc).to(torch.get_default_dtype())


def make_source(sentences: Sequence[Sentence], vocabulary: Vocabulary) -> Source:
    lengths = [len(sentence.tokens) for sentence in sentences]
    J = max(lengths)
    words = padded([vocabulary.encode(sentence) for sentence in sentences], J)
    heads = padded([sentence.heads for sentence in sentences], J)
    labels = padded([vocabulary.encode_arcs(sentence) for sentence in sentences], J)
    return Source(sentences, words, adjacency_matrix(heads, labels), labels, torch.tensor(lengths))


def make_batch(sources: Sequence[Sentence], references: Sequence[Sentence], vocabulary: Vocabulary) -> Batch:
    rows = [vocabulary.encode(reference) + [EOS] for reference in references]
    lengths = [len(row) for row in rows]
    target = padded(rows, max(lengths))                # (B, I)
    starts = torch.full((len(rows), 1), BOS)
    previous = torch.cat([starts, target[:, :-1]], 1)  # (B, I) the same, one step late
    places = (target != PAD).flatten().nonzero().squeeze(1)
    return Batch(make_source(sources, vocabulary), references, previous, target, places, torch.tensor(lengths))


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


# Synthetic pairs, for `story` to learn from in a minute. Each frame's tree is written out, so they need no parser.

PEOPLE = ["cook", "nurse", "pilot", "judge", "poet", "farmer", "teacher", "lawyer", "doctor", "student"]
DEEDS = ["sold", "bought", "found", "painted", "cleaned", "fixed", "moved", "lost"]
THINGS = ["lamp", "boat", "clock", "bike", "drum", "piano", "table", "sofa", "rug", "parcel"]
FRAMES = [  # a source with its heads and labels, and its paraphrase
    ("The {who} {did} the {what} .", [1, 2, 2, 4, 2, 2], "det nsubj ROOT det dobj punct",
     "The {what} was {did} by the {who} ."),
    ("The {what} was {did} by the {who} .", [1, 3, 3, 3, 3, 6, 4, 3], "det nsubjpass auxpass ROOT agent det pobj punct",
     "The {who} {did} the {what} ."),
    ("Has the {who} {did} the {what} ?", [3, 2, 3, 3, 5, 3, 3], "aux det nsubj ROOT det dobj punct",
     "Has the {what} been {did} by the {who} ?"),
]


def synthetic_pairs() -> list[tuple[Sentence, Sentence]]:
    """2,400 sources with their paraphrases, in a fixed random order."""
    pairs = []
    for who, did, what in itertools.product(PEOPLE, DEEDS, THINGS):
        for source, heads, labels, target in FRAMES:
            source_tokens = source.format(who=who, did=did, what=what).split()
            target_tokens = target.format(who=who, did=did, what=what).split()
            pairs.append((Sentence(source_tokens, heads, labels.split()), Sentence(target_tokens)))
    random.Random(0).shuffle(pairs)
    return pairs
