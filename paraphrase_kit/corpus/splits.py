"""Pairs to training, development and test sets. The split depends on the pairs alone: not on the seed, the model or
the order of the file's rows. So all runs on a corpus share a test set, and a smaller training set is part of a larger.
"""

from collections import Counter

from paraphrase_kit.corpus import readers
from paraphrase_kit.corpus.pairs import Corpus, Pair
from paraphrase_kit.messages import UserError, note
from paraphrase_kit.settings import Settings
from paraphrase_kit.text.cleaning import bare, digest, linked_groups, respelt, wording

DEV_SIZE, TEST_SIZE = 2_000, 10_000  # paper A, section 5.1
FULL_SIZE = 60_000  # a smaller corpus gets smaller sets, in proportion
LEAST_PAIRS = 20


def components(pairs: list[Pair]) -> list[int]:
    """For each pair, a key that it shares with all pairs linked to it through sentences or images."""
    texts = list({text for pair in pairs for text in (pair.source, pair.target, pair.image or pair.source)})
    keys = shared_keys([digest(bare(text)) for text in texts], [digest(wording(text)) for text in texts])
    node_of = dict(zip(texts, keys, strict=True))
    rows = [(node_of[pair.source], node_of[pair.target], node_of[pair.image or pair.source]) for pair in pairs]
    return [digest(str(node)) for node in linked_groups(rows)]


def shared_keys(keys: list[int], kinds: list[int]) -> list[int]:
    """All things of one kind get the least of their keys. So the rule for kinds moves nothing that it doesn't join."""
    least: dict[int, int] = {}
    for key, kind in zip(keys, kinds, strict=True):
        least[kind] = min(key, least.get(kind, key))
    return [least[kind] for kind in kinds]


def split(pairs: list[Pair], sizes: dict[str, int], disjoint: bool) -> dict[str, list[Pair]]:
    """Fill the held-out sets up to `sizes`, a whole group of pairs at a time. What is left trains, in a fixed order."""
    pairs = sorted(pairs, key=lambda pair: (digest(f"{pair.source}\t{pair.target}"), pair.image, pair.others))
    if disjoint:
        groups = components(pairs)
    else:  # a pair in all its spellings, or an image's pairs
        keys = [digest(pair.image or f"{pair.source}\t{pair.target}") for pair in pairs]
        kinds = [digest(pair.image or f"{respelt(pair.source)}\t{respelt(pair.target)}") for pair in pairs]
        groups = shared_keys(keys, kinds)

    counts = Counter(groups)
    side = {}
    room = dict(sizes)
    for group, size in sorted(counts.items()):
        for name in room:
            if room[name] >= size:
                side[group] = name
                room[name] -= size
                break
    for name in room:
        if room[name] > sizes[name] / 2:  # the groups are large, so the set overshoots by the smallest that is left
            left = sorted((size, group) for group, size in counts.items() if group not in side)
            if len(left) < 2:
                raise UserError(f"the corpus can't be split: shared sentences link up to {max(counts.values()):,} of "
                                f"its pairs into one group, and the {name} set would get {sizes[name] - room[name]:,} "
                                f"pairs of {sizes[name]:,}. Give --split random, whose scores include sentences seen "
                                "in training, or your own --dev and --test.")
            side[left[0][1]] = name

    parts: dict[str, list[Pair]] = {name: [] for name in ("train", *sizes)}
    for group, pair in zip(groups, pairs, strict=True):
        parts[side.get(group, "train")].append(pair)
    return parts


def apart_from(pairs: list[Pair], held_out: list[Pair], disjoint: bool) -> list[Pair]:
    """The pairs that aren't held out, in either direction. A disjoint split also drops those that share a sentence."""
    def sides(pair: Pair) -> frozenset[str]:
        return frozenset([wording(pair.source), wording(pair.target)])

    taken = {sides(pair) for pair in held_out}
    if disjoint:
        sentences = {sentence for both in taken for sentence in both}
        return [pair for pair in pairs if sides(pair).isdisjoint(sentences)]
    return [pair for pair in pairs if sides(pair) not in taken]


def leave_out(corpus: Corpus, given: dict[str, list[Pair]], disjoint: bool) -> list[Pair]:
    """The corpus without what the given development and test sets hold, and a count of that on standard error."""
    pairs = corpus.pairs
    relation = "share a sentence with" if disjoint else "are also in"
    for name, held_out in given.items():
        kept = apart_from(pairs, held_out, disjoint)
        if len(kept) < LEAST_PAIRS:
            cure = "Give --split random, which leaves out only equal pairs, or" if disjoint else "Give"
            raise UserError(f"{len(pairs) - len(kept):,} pairs of {corpus.name} {relation} the {name} set, which "
                            f"leaves {len(kept)} to train on. {cure} other {name} pairs.")
        if len(kept) < len(pairs):
            note(f"  left out of training {len(pairs) - len(kept):,}: pairs that {relation} the {name} set")
        pairs = kept
    return pairs


def read_splits(settings: Settings) -> dict[str, list[Pair]]:
    """Read the corpus, say what it held, and split it."""
    corpus = readers.read(settings.data, settings.columns)
    note(corpus.summary())
    if len(corpus.pairs) < LEAST_PAIRS:
        raise UserError(f"{corpus.name} has {len(corpus.pairs)} pairs, too few to train on. "
                        f"The least is {LEAST_PAIRS}, and a useful model needs tens of thousands.")
    given = {"test": corpus.test} if corpus.test else {}  # the sets that the corpus or the user brings are kept whole
    for name, paths in ("dev", settings.dev), ("test", settings.test):
        if paths:
            own = readers.read(paths, settings.columns)
            note(own.summary())
            given[name] = own.pairs + own.test
    disjoint = settings.split == "disjoint"
    pairs = leave_out(corpus, given, disjoint) if settings.held_out_apart else corpus.pairs

    share = min(1, len(pairs) / FULL_SIZE)
    sizes = {}
    for name, size in ("test", TEST_SIZE), ("dev", DEV_SIZE):
        if name not in given:
            sizes[name] = max(2, round(size * share))
    return split(pairs, sizes, disjoint) | given
