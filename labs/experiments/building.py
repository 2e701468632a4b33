"""Lab 6's experiment: the student's own model, loop and search, with data.py for batches.

The corpus has few words, and a student's sentence will have others. So in training a few words of each pair are
replaced, on both sides, by numbered slots. The model learns to carry a slot over, and a new word then travels as one.
"""

import hashlib
import random
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

import metrics
import paraphrase
from data import PAD, Batch, Sentence, Vocabulary, make_source, similar_batches
from labs.experiments import toy_corpus
from paraphrase import Pairs
from paraphrase_kit.writing import atomic

EMBEDDING = 64
HIDDEN = 64
EPOCHS = 12
LEARNING_RATE = 0.005
WIDTH = 5
SLOTS = ["<1>", "<2>", "<3>", "<4>"]
RARE = 0.1  # a word may become a slot if fewer than this share of the sources have it
SENTENCES = ["The teacher bought the big piano after lunch.", "Why did the robot paint the fence?"]
KEPT = Path("runs", "lab6")  # the folder of the trained models


def replaced(sentence: Sentence, replacements: dict[str, str]) -> Sentence:
    return Sentence([replacements.get(word, word) for word in sentence.words])


def with_slots(pairs: Pairs, rng: random.Random) -> Pairs:
    """In each pair, some of the rarer words that both sides have become slots."""
    counts = Counter(word for source, _ in pairs for word in set(source.words))
    slotted = []
    for source, reference in pairs:
        shared = sorted(word for word in set(source.words) & set(reference.words) if counts[word] < RARE * len(pairs))
        chosen = rng.sample(shared, rng.randint(0, min(len(shared), len(SLOTS))))
        slots = dict(zip(chosen, rng.sample(SLOTS, len(chosen)), strict=True))
        slotted.append((replaced(source, slots), replaced(reference, slots)))
    return slotted


def epoch_of(pairs: Pairs, vocabulary: Vocabulary, seed: int) -> Iterator[Batch]:
    pairs = with_slots(pairs, random.Random(seed))
    source_lengths = np.array([len(source.tokens) for source, _ in pairs])
    target_lengths = np.array([len(reference.tokens) for _, reference in pairs])
    for rows in similar_batches(source_lengths, target_lengths, 32, np.random.default_rng(seed)):
        yield toy_corpus.batch_of([pairs[row] for row in rows], vocabulary)


def unknown_words(sentence: Sentence, vocabulary: Vocabulary) -> list[str]:
    return [word for word in dict.fromkeys(sentence.words) if word not in vocabulary.index]


@torch.no_grad()
def search(answers: ModuleType, model: Any, vocabulary: Vocabulary, source: Sentence,
           width: int) -> list[tuple[float, list[str]]]:
    slots = dict(zip(unknown_words(source, vocabulary), SLOTS, strict=False))
    words = make_source([replaced(source, slots)], vocabulary).words  # (1, J)
    h, first = model.encoder(words)

    def step(word: Tensor, s: Tensor) -> tuple[Tensor, Tensor]:
        K = len(word)  # every hypothesis attends to the same source
        return model.decoder(word, s, h.repeat(K, 1, 1), (words != PAD).repeat(K, 1))

    back = {slot: word for word, slot in slots.items()}
    found = answers.beam_search(step, first, width, paraphrase.Recipe.max_length)
    return [(score, replaced(Sentence(vocabulary.decode(ids)), back).words) for score, ids in found]


def fresh_model(answers: ModuleType, vocabulary: Vocabulary) -> tuple[Any, torch.optim.Optimizer]:
    torch.manual_seed(0)
    model = answers.Seq2Seq(len(vocabulary), EMBEDDING, HIDDEN)
    return model, torch.optim.Adam(model.parameters(), LEARNING_RATE)


def checkpoint_path(answers: ModuleType, train_set: Pairs, vocabulary: Vocabulary) -> Path:
    """Named after this file and the weights that a few steps of training give. So a change to the model, the loss or
    the loop leads to a new training, and a change to the search or to a comment doesn't."""
    model, optimiser = fresh_model(answers, vocabulary)
    answers.train(model, optimiser, list(epoch_of(train_set[:100], vocabulary, 0)), 1.0)
    fingerprint = hashlib.sha256(Path(__file__).read_bytes())
    for name, weight in model.state_dict().items():
        fingerprint.update(name.encode() + weight.numpy().tobytes())
    return KEPT / f"{fingerprint.hexdigest()[:12]}.pt"


def trained_model(answers: ModuleType, train_set: Pairs, vocabulary: Vocabulary, path: Path) -> Any:
    model, optimiser = fresh_model(answers, vocabulary)
    if path.exists():
        print(f"Using the model in {path}. Delete that file to train it again.")
        model.load_state_dict(torch.load(path))
        return model.eval()

    for epoch in range(EPOCHS):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - epoch / EPOCHS)
        losses = answers.train(model, optimiser, list(epoch_of(train_set, vocabulary, epoch)), 1.0)
        print(f"epoch {epoch + 1:2}   loss {sum(losses) / len(losses):.3f}", flush=True)
    with atomic(path) as file:
        torch.save(model.state_dict(), file)
    print(f"The model is kept in {path}")
    return model.eval()


def print_scores(answers: ModuleType, model: Any, vocabulary: Vocabulary, test_set: Pairs) -> None:
    references = [[reference.words] for _, reference in test_set]
    print(f"\nBLEU on {len(test_set)} new synthetic pairs")
    print(f"  copying    {metrics.bleu([source.words for source, _ in test_set], references):5.1f}")
    for width in 1, WIDTH:
        outputs = []
        for source, _ in test_set:
            _, best = search(answers, model, vocabulary, source, width)[0]
            outputs.append(best)
        print(f"  width {width:<5}{metrics.bleu(outputs, references):5.1f}", flush=True)


def main(answers: ModuleType, texts: Sequence[str] = ()) -> None:
    train_set, test_set = paraphrase.split(toy_corpus.toy_pairs())
    vocabulary = toy_corpus.vocabulary_of([*train_set, (Sentence(SLOTS), Sentence(SLOTS))])
    sentences = [toy_corpus.tokenised(text) for text in texts or SENTENCES]
    for sentence in sentences:
        if not sentence.tokens:
            sys.exit("One of the sentences is empty.")
        if len(unknown := unknown_words(sentence, vocabulary)) > len(SLOTS):
            sys.exit(f"A sentence may have {len(SLOTS)} words that the corpus lacks, and not {unknown}.")

    torch.set_num_threads(1)
    untrained, _ = fresh_model(answers, vocabulary)
    search(answers, untrained, vocabulary, sentences[0], 1)  # if that isn't written yet, stop before the training

    path = checkpoint_path(answers, train_set, vocabulary)
    only_sentences = texts and path.exists()
    model = trained_model(answers, train_set, vocabulary, path)
    if not only_sentences:
        print_scores(answers, model, vocabulary, test_set)

    for sentence in sentences:
        print("\n" + " ".join(sentence.words))
        if unknown := unknown_words(sentence, vocabulary):
            print(f"  new to the model: {', '.join(unknown)}")
        for score, words in search(answers, model, vocabulary, sentence, WIDTH):
            print(f"  {score:6.2f}  {' '.join(words)}")
