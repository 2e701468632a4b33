"""Synthetic pairs for the experiments that train without the kit. They need no parser, and no download."""

import numpy as np
from torch import nn

import paraphrase
from data import Batch, Sentence, Vocabulary, make_batch, similar_batches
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


def train_epochs(model: nn.Module, vocabulary: Vocabulary, pairs: Pairs, epochs: int, learning_rate: float) -> None:
    """The project's step, at a steady rate and without a development set."""
    optimizer = paraphrase.make_optimizer(model.parameters(), learning_rate)
    source_lengths, target_lengths = np.array([[len(side.tokens) for side in pair] for pair in pairs]).T
    for epoch in range(epochs):
        shuffled = similar_batches(source_lengths, target_lengths, 32, np.random.default_rng([0, epoch]))
        batches = [batch_of([pairs[row] for row in rows], vocabulary) for rows in shuffled]
        losses = [loss.item() for _, loss, _ in paraphrase.train(model, optimizer, batches)]
        print(f"epoch {epoch + 1}: loss {np.mean(losses):.2f} per sentence")
    model.eval()  # dropout off
