"""Lab 7's race on real pairs: the student's Transformer and paper A's GRU each train for the same CPU time.

`fit` trains for a number of epochs, so the race has a loop of its own. All else is the same for both: the split, the
vocabulary, the order of the batches, and an output layer that can copy a word from the source.
"""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
import torch

import metrics
from data import Batch, Vocabulary, similar_batches
from labs.experiments import toy_corpus
from paraphrase import Pairs
from paraphrase_kit.corpus.examples import prepare
from paraphrase_kit.corpus.splits import read_splits
from paraphrase_kit.messages import UserError, printable
from paraphrase_kit.models.bundle import ModelBundle
from paraphrase_kit.settings import Settings, resolve

SETTINGS: dict[str, Any] = dict(model="rnn", hidden=64, embedding=128, embedding_std=0.3, dropout=0.0, copy=True,
                                tie=True, sampled_softmax=512, vocab_size=5000, batch_size=64)
LEARNING_RATES = {"Transformer": 0.003, "GRU": 0.006}
TEST_SIZE = 1000


def read(settings: Settings) -> tuple[Pairs, Pairs]:
    """The project's own training and test sets, which share no sentence."""
    splits = read_splits(settings)
    train_set = [(each.source, each.target) for each in prepare(splits["train"], settings, Counter())]
    test_set = [(each.source, each.target) for each in prepare(splits["test"], settings, Counter(), TEST_SIZE)]
    if not train_set or not test_set:
        raise UserError(f"too few pairs have at most {settings.max_length} tokens on each side.")
    return train_set, test_set


def endless_batches(pairs: Pairs, vocabulary: Vocabulary, settings: Settings) -> Iterator[Batch]:
    source_lengths = np.array([len(source.tokens) for source, _ in pairs])
    target_lengths = np.array([len(reference.tokens) for _, reference in pairs])
    rng = np.random.default_rng(settings.seed)
    while True:
        for rows in similar_batches(source_lengths, target_lengths, settings.batch_size, rng):
            yield toy_corpus.batch_of([pairs[row] for row in rows], vocabulary)


def train(bundle: ModelBundle, pairs: Pairs, learning_rate: float, seconds: float) -> int:
    """The learning rate falls to zero as the time runs out. Returns how many pairs the model has seen."""
    model = bundle.model.train()
    optimiser = torch.optim.Adam(model.parameters())
    batches = endless_batches(pairs, bundle.vocabulary, bundle.settings)
    seen = 0
    start = time.process_time()
    while (elapsed := (time.process_time() - start) / seconds) < 1:
        batch = next(batches)
        warm_up = min(1, 20 * elapsed)  # over the first twentieth of the time
        optimiser.param_groups[0]["lr"] = learning_rate * warm_up * (1 - elapsed)
        loss, _ = model(batch)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimiser.step()
        seen += len(batch.target)
    model.eval()
    return seen


@torch.no_grad()
def loss_per_word(bundle: ModelBundle, pairs: Pairs) -> float:
    total = words = 0.0
    for start in range(0, len(pairs), 100):
        batch = toy_corpus.batch_of(pairs[start:start + 100], bundle.vocabulary)
        per_sentence, _ = bundle.model(batch)
        total += per_sentence.item() * len(batch.target)
        words += batch.lengths.sum().item()
    return total / words


def scores(outputs: list[list[str]], pairs: Pairs) -> str:
    bleu = metrics.bleu(outputs, [[reference.words] for _, reference in pairs])
    self_bleu = metrics.bleu(outputs, [[source.words] for source, _ in pairs])
    return f"{bleu:7.1f}{self_bleu:11.1f}{0.8 * bleu - 0.2 * self_bleu:7.1f}"


def main(answers: ModuleType, data: str, seconds: float, seed: int) -> None:
    try:
        settings = resolve(data=data, seed=seed, **SETTINGS)
        train_set, test_set = read(settings)
    except (UserError, OSError) as error:
        sys.exit(printable(f"The race can't start: {error}"))
    sentences = (sentence for pair in train_set for sentence in pair)
    vocabulary = Vocabulary.build(sentences, settings.min_count, settings.vocab_size)
    sources = [source for source, _ in test_set]

    print(f"Each model trains for {seconds:g} seconds on {len(train_set):,} pairs, and is tested on {len(test_set):,}.")
    print(f"\n{'':12}{'parameters':>11}{'pairs seen':>12}{'loss':>7}{'BLEU':>7}{'self-BLEU':>11}{'iBLEU':>7}")
    examples = {"source": sources[0].words}
    for name, parts in ("Transformer", {"encoder": answers.Encoder, "decoder": answers.Decoder}), ("GRU", {}):
        torch.manual_seed(seed)
        bundle = ModelBundle(settings, vocabulary, torch.device("cpu"), parts)
        seen = train(bundle, train_set, LEARNING_RATES[name], seconds)
        outputs = [best.tokens for best, in bundle.decode(sources, replace_unk=True)]
        size = sum(weight.numel() for weight in bundle.model.parameters())
        print(f"{name:12}{size:11,}{seen:12,}{loss_per_word(bundle, test_set):7.2f}{scores(outputs, test_set)}",
              flush=True)
        examples[name] = outputs[0]
    print(f"{'copying':42}{scores([source.words for source in sources], test_set)}\n")
    for name, words in examples.items():
        print(printable(f"{name:12}{' '.join(words)}"))
