"""Pairs to training, development and test sets. The split depends on the pairs alone: not on the seed, the model or
the order of the file's rows. So all runs on a corpus share a test set, and a smaller training set is part of a larger.
"""

import hashlib
from collections import Counter

from paraphrase_kit.corpus import readers
from paraphrase_kit.corpus.readers import Pair
from paraphrase_kit.files import UserError, note, wording
from paraphrase_kit.settings import Settings

DEV_SIZE, TEST_SIZE = 2_000, 10_000  # paper A, section 5.1
FULL_SIZE = 60_000  # a smaller corpus gets smaller sets, in proportion
LEAST_PAIRS = 20


def digest(text: str) -> int:
    """A hash that is the same in every process and on every machine."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest())


def components(pairs: list[Pair]) -> list[int]:
    """For each pair, a key that it shares with all pairs linked to it through sentences or images (union-find)."""
    parent: dict[int, int] = {}

    def root(node: int) -> int:
        while parent.setdefault(node, node) != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    for pair in pairs:
        texts = [pair.source, pair.target, pair.image or pair.source]
        roots = [root(digest(wording(text))) for text in texts]
        for node in roots:
            parent[node] = min(roots)
    return [digest(str(root(digest(wording(pair.source))))) for pair in pairs]


def split(pairs: list[Pair], sizes: dict[str, int], disjoint: bool) -> dict[str, list[Pair]]:
    """Fill the held-out sets up to `sizes`, a whole group of pairs at a time. What is left trains, in a fixed order."""
    ranked = [(digest(f"{pair.source}\t{pair.target}"), pair) for pair in pairs]
    ranked.sort(key=lambda item: (item[0], item[1].image, item[1].others))
    pairs = [pair for _, pair in ranked]
    groups = [digest(pair.image) if pair.image else key for key, pair in ranked]  # a pair alone, or an image's pairs
    if disjoint:
        groups = components(pairs)

    side = {}
    room = dict(sizes)
    for group, size in sorted(Counter(groups).items()):
        for name in room:
            if room[name] >= size:
                side[group] = name
                room[name] -= size
                break

    parts: dict[str, list[Pair]] = {name: [] for name in ("train", *sizes)}
    for group, pair in zip(groups, pairs, strict=True):
        parts[side.get(group, "train")].append(pair)
    return parts


def read_splits(s: Settings) -> dict[str, list[Pair]]:
    """Read the corpus, say what it held, and split it. The user's own development and test files are kept whole."""
    corpus = readers.read(s.data, s.columns)
    note(corpus.summary())
    if len(corpus.pairs) < LEAST_PAIRS:
        raise UserError(f"{corpus.name} has {len(corpus.pairs)} pairs, too few to train on. "
                        f"The least is {LEAST_PAIRS}, and a useful model needs tens of thousands.")
    given = {"test": corpus.test} if corpus.test else {}
    for name, paths in (("dev", s.dev), ("test", s.test)):
        if paths:
            own = readers.read(paths, s.columns)
            note(own.summary())
            given[name] = own.pairs + own.test
    share = min(1, len(corpus.pairs) / FULL_SIZE)
    sizes = {}
    for name, size in ("test", TEST_SIZE), ("dev", DEV_SIZE):
        if name not in given:
            sizes[name] = max(2, round(size * share))
    return split(corpus.pairs, sizes, s.split == "disjoint") | given
