"""Lab 5: greedy decoding, and a leak. The handout is labs/lab5.md. In the project's folder:

    python labs/grade.py labs/lab5.py    checks your answers
    python labs/lab5.py                  trains a model, and decodes with them

Shapes: B sentences, V words in the vocabulary.
"""

import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

sys.path.insert(0, os.getcwd())  # the project's folder, wherever this file is

import metrics
import paraphrase
import toy
from data import BOS, EOS, PAD, Batch, Dataset, Examples  # noqa: F401 (BOS is for your answers)
from generation import Paraphraser
from parsing import Sentence
from redecode import ReDecode, flatten

Tokens = list[str]
Pair = tuple[Tokens, Tokens]                   # a source and its reference
System = Callable[[list[Pair]], list[Tokens]]  # writes one output for each pair
State = Sequence[Tensor]                       # the model's own business: pass it on, and don't look inside
# step(state, the previous words (B,)) gives the next word's log-probabilities (B, V), the attention, and the next state
Step = Callable[[State, Tensor], tuple[Tensor, Tensor, State]]


# Warm-ups

def leaks(model: ReDecode, start: Callable[[Batch], State], batch_a: Batch, batch_b: Batch) -> bool:
    """Whether the first word's distribution depends on the reference.

    The batches have the same sources and different references. start(batch) is a first state for model.step, and
    batch.previous[:, 0] is a BOS for each sentence.
    """
    log_p_a, _, _ = model.step(start(batch_a), batch_a.previous[:, 0])
    log_p_b, _, _ = model.step(start(batch_b), batch_b.previous[:, 0])
    return not torch.allclose(log_p_a, log_p_b)


def first_tainted(reference_a: Tokens, reference_b: Tokens) -> int:
    """A decoder is teacher-forced with each of two different references of one length. Return the first position,
    from 0, at which its softmax vectors differ."""
    differs = [a != b for a, b in zip(reference_a, reference_b, strict=True)]
    return differs.index(True) + 1


# Tasks

def best_word(log_p: Tensor) -> Tensor:
    """From log_p (B, V), which must stay as it is: each row's likeliest word (B,), but never PAD or BOS."""
    allowed = log_p.clone()
    allowed[:, [PAD, BOS]] = -torch.inf
    return allowed.argmax(-1)


def greedy(step: Step, state: State, B: int, max_length: int) -> list[list[int]]:
    """Each sentence's words, without BOS and EOS, and at most max_length of them. Each step takes all B sentences."""
    word = torch.full((B,), BOS)
    sentences: list[list[int]] = [[] for _ in range(B)]
    ended = torch.zeros(B, dtype=torch.bool)
    for _ in range(max_length):
        log_p, _, state = step(state, word)
        word = best_word(log_p)
        ended |= word == EOS
        if ended.all():
            break
        for b in range(B):
            if not ended[b]:
                sentences[b].append(int(word[b]))
    return sentences


def swap_references(pairs: list[Pair]) -> list[Pair]:
    """A new list, in which each source has the next pair's reference, and the last source has the first's."""
    following = pairs[1:] + pairs[:1]
    return [(source, reference) for (source, _), (_, reference) in zip(pairs, following, strict=True)]


def dependence(system: System, pairs: list[Pair]) -> float:
    """The share of the system's outputs, from 0 to 1, that change when the references are swapped."""
    before = system(pairs)
    after = system(swap_references(pairs))
    changed = [a for a, b in zip(before, after, strict=True) if a != b]
    return len(changed) / len(pairs)


# The experiment. It is written for you. One of these two ways to start decoder 2 leaks the reference.

def start_a(model: ReDecode, batch: Batch) -> State:
    x = model.embed(batch.source.words)
    z = model.latent(batch.source, x, sample=False)
    memories, state = model.encode(batch.source, x)
    features, _, _ = model.decoders[0](model.embed(batch.previous), z, memories, state)
    p = model.decoders[0].output(features).softmax(-1)
    draft = model.readers[0].project(p), batch.target != PAD
    return flatten(z, *model.hand_over(model.readers[0], draft, batch.source, (memories, state)))


def start_b(model: ReDecode, batch: Batch) -> State:
    x = model.embed(batch.source.words)
    z = model.latent(batch.source, x, sample=False)
    memories, state = model.encode(batch.source, x)
    draft, _ = model.free_draft(0, z, memories, state)
    return flatten(z, *model.hand_over(model.readers[0], draft, batch.source, (memories, state)))


SETTINGS: dict[str, Any] = dict(model="vae-iterdec2", draft_gradient=True, embedding=32, hidden=64, latent=8, layers=1,
                                dropout=0.0, batch_size=32, learning_rate=0.01, epochs=8, schedule="linear")


@torch.no_grad()
def write(paraphraser: Paraphraser, start: Callable[[ReDecode, Batch], State], pairs: list[Pair]) -> list[Tokens]:
    examples = Examples((Sentence(source), reference) for source, reference in pairs)
    batch = Dataset(examples, paraphraser.vocabulary).batch(np.arange(len(pairs)))
    assert isinstance(paraphraser.model, ReDecode)
    state = start(paraphraser.model, batch)
    sentences = greedy(paraphraser.model.step, state, len(pairs), paraphraser.settings.max_length)
    return [paraphraser.vocabulary.decode(words, []) for words in sentences]


def unrelated_pairs() -> list[tuple[str, str]]:
    """Each source gets another sentence's paraphrase, so no honest system can score well."""
    sources, targets = zip(*toy.pairs(), strict=True)
    return list(zip(sources[1:], targets[:-1], strict=True))


def main() -> None:
    # A task that isn't written yet stops here, and not after the training.
    greedy(lambda state, word: (torch.eye(5)[[EOS]], torch.ones(1, 1), state), [], 1, 1)
    dependence(lambda pairs: [source for source, _ in pairs], [(["a"], ["b"]), (["c"], ["d"])])

    run = Path("runs", time.strftime("lab5-%m%d-%H%M%S"))
    paraphraser = paraphrase.fit(unrelated_pairs(), out=run, device="cpu", **SETTINGS)
    sources = [line.split() for line in (run / "test.src").read_text("utf-8").splitlines()]
    references = [line.split() for line in (run / "test.ref").read_text("utf-8").splitlines()]
    pairs = list(zip(sources, references, strict=True))

    print("\nA DIAGNOSTIC, on synthetic pairs: one of these systems reads the reference, so its score is no result.")
    print(f"Source:          {' '.join(sources[0])}")
    print(f"Reference:       {' '.join(references[0])}")
    print(f"Swapped, it is:  {' '.join(references[1])}")
    for start in start_a, start_b:
        system = partial(write, paraphraser, start)
        outputs = system(pairs)
        bleu = metrics.bleu(outputs, [[reference] for reference in references])
        share = dependence(system, pairs)
        print(f"\n{start.__name__}: BLEU {bleu:.1f}, dependence {share:.2f}" + (", LEAKED" if share > 0 else ""))
        print(f"  it writes:     {' '.join(outputs[0])}")
        print(f"  after a swap:  {' '.join(system(swap_references(pairs))[0])}")
    print(f"\nThe run is in {run}")


if __name__ == "__main__":
    main()
