"""A few numbers that a model gives on a few fixed pairs. They tell whether today's code computes what a run's did.

The code's text can't tell, since a comment or an upgrade changes it too. The pairs are part of the run format.
"""

from itertools import cycle, islice

import numpy as np
import torch
from spacy.tokens import Doc
from spacy.vocab import Vocab

from data import MARKS, Batch, Sentence, from_spacy, make_batch
from paraphrase_kit.models.system import System

Numbers = dict[str, list[float]]
SOURCE_LENGTHS = (15, 12, 10, 7, 3)  # in all, enough words for each of spaCy's labels
TARGET_LENGTHS = (3, 4, 2, 4, 4)
TOLERANCE = 5e-3  # nats. In trials, weights rounded to TF32 moved a number by 0.002, and a leaky ReLU by 0.02 or more


def record(system: System) -> Numbers:
    """Without any that a student's model draws at random."""
    first = compute(system)
    with torch.random.fork_rng(devices=gpus(system)):
        torch.rand(99, device=system.device)  # so that the draws are others
        second = compute(system)
    return {name: values for name, values in first.items() if np.allclose(values, second[name], rtol=1e-5)}


def agrees(system: System, recorded: Numbers) -> bool:
    if not recorded:
        return True
    now = compute(system)
    return all(np.allclose(now[name], values, rtol=1e-5, atol=TOLERANCE) for name, values in recorded.items())


def gpus(system: System) -> list[torch.device]:
    return [system.device] if system.device.type == "cuda" else []


@torch.no_grad()
def compute(system: System) -> Numbers:
    """The loss, and the log p of the references' words as decoding finds them. cuDNN is off, as it rounds to TF32."""
    system.model.eval()
    batch = fixed_pairs(system).to(system.device)
    with torch.random.fork_rng(devices=gpus(system)), torch.backends.cudnn.flags(enabled=False):
        loss, terms = system.model(batch)
        loss = loss - terms.get("multisample", 0)  # which draws z
        state, _ = system.start(batch.source)
        steps = []
        for previous, target in zip(batch.previous.T, batch.target.T, strict=True):
            log_p, _, state = system.step(state, previous)
            steps.append(log_p.gather(1, target[:, None]))
    return {"loss": [loss.item()], "decoding": batch.unpad(torch.cat(steps, 1)).tolist()}


def fixed_pairs(system: System) -> Batch:
    """Nonsense, from one unknown word and the run's commonest ones. Each reference starts as its source does."""
    vocabulary = system.vocabulary
    words = cycle(["Xqzy", *vocabulary.words[len(MARKS):]])
    labels = cycle(vocabulary.labels[1:])
    sources, references = [], []
    for source_length, target_length in zip(SOURCE_LENGTHS, TARGET_LENGTHS, strict=True):
        tokens = list(islice(words, min(source_length, system.settings.max_length)))
        root = len(tokens) // 2
        heads = [root + int((j - root) / 2) for j in range(len(tokens))]  # half of the way to the root
        doc = Doc(Vocab(), tokens, heads=heads, deps=[next(labels) for _ in tokens])
        sources.append(from_spacy(doc))
        references.append(Sentence(tokens[:target_length]))
    return make_batch(sources, references, vocabulary)
