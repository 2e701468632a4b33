"""Synthetic pairs for the experiments that train without the kit. They need no parser, and no download."""

from data import Batch, Sentence, Vocabulary, make_batch
from metrics import tokenize_13a
from paraphrase import Pairs
from paraphrase_kit.corpus import toy


def tokenised(text: str) -> Sentence:
    return Sentence(tokenize_13a(text))


def toy_pairs() -> Pairs:
    """One meaning, worded twice. A source has several right paraphrases, and its pair has only one of them."""
    return [(tokenised(source), tokenised(target)) for source, target in toy.pairs()]


def vocabulary_of(pairs: Pairs) -> Vocabulary:
    return Vocabulary.build((sentence for pair in pairs for sentence in pair), min_count=1)


def batch_of(pairs: Pairs, vocabulary: Vocabulary) -> Batch:
    return make_batch([source for source, _ in pairs], [reference for _, reference in pairs], vocabulary)
