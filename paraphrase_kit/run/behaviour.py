"""A few numbers that a model gives on a few fixed pairs. They tell whether today's code computes what a run's did.

The code's text can't tell, since a comment or an upgrade changes it too. The pairs are part of the run format.
An edit to data.py is told by what it makes of some of the run's own sentences, which are kept as spaCy gave them.
"""

from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from spacy.lang.en import English
from spacy.tokens import Doc
from spacy.vocab import Vocab, create_vocab
from torch import Tensor

from data import MARKS, Batch, Sentence, from_spacy, make_batch
from paraphrase_kit import machine
from paraphrase_kit.corpus.parsing import spacy_docs
from paraphrase_kit.models.bundle import ModelBundle
from paraphrase_kit.settings import Settings

SOURCE_LENGTHS = (15, 12, 10, 7, 3)  # in all, enough words for each of spaCy's labels
TARGET_LENGTHS = (3, 4, 2, 4, 4)
SENTENCES = 400
TOLERANCE = 5e-3  # nats. In trials, weights rounded to TF32 moved a number by 0.002, and a leaky ReLU by 0.02 or more


def weights_to_save(bundle: ModelBundle) -> dict[str, Tensor]:
    """The state dict, with what these weights compute in its metadata. In one file the two can't get out of step."""
    first = compute(bundle, seed=0)
    second = compute(bundle, seed=1)  # what a student's model draws at random is left out
    steady = {name: values for name, values in first.items() if np.allclose(values, second[name], atol=TOLERANCE / 50)}
    weights: Any = bundle.model.state_dict()
    weights._metadata["behaviour"] = steady
    return weights


def agrees(bundle: ModelBundle, weights: Mapping[str, Tensor]) -> bool:
    """Does a model that has loaded these weights give their numbers? Those of formats 1 to 4 have none."""
    recorded = getattr(weights, "_metadata", {}).get("behaviour", {})
    now = compute(bundle, seed=0) if recorded else {}
    return all(np.allclose(now[name], values, atol=TOLERANCE) for name, values in recorded.items())


def compute(bundle: ModelBundle, seed: int) -> dict[str, list[float]]:
    """The loss, and the log p of the references' words as decoding finds them."""
    batch = fixed_pairs(bundle).to(bundle.device)
    with machine.as_guest(bundle.device), machine.full_precision(), torch.no_grad():
        machine.seed(seed, bundle.device)
        loss, terms = bundle.model.eval()(batch)
        loss = loss - terms.get("multisample", 0)  # which draws z
        state, _ = bundle.start(batch.source)
        log_p = torch.stack([log_p for log_p, _ in bundle.follow(state, batch.previous)], 1)
    return {"loss": [loss.item()], "decoding": batch.unpad(log_p.gather(2, batch.target[..., None]))[:, 0].tolist()}


def fixed_pairs(bundle: ModelBundle) -> Batch:
    """Nonsense, from one unknown word and the run's commonest ones. Each reference starts as its source does."""
    vocabulary = bundle.vocabulary
    words = cycle(["Xqzy", *vocabulary.words[len(MARKS):]])
    labels = cycle(vocabulary.labels[1:])
    sources, references = [], []
    for source_length, target_length in zip(SOURCE_LENGTHS, TARGET_LENGTHS, strict=True):
        tokens = list(islice(words, min(source_length, bundle.settings.max_length)))
        root = len(tokens) // 2
        heads = [root + int((j - root) / 2) for j in range(len(tokens))]  # half of the way to the root
        doc = Doc(Vocab(), tokens, heads=heads, deps=[next(labels) for _ in tokens])
        sources.append(from_spacy(doc))
        references.append(Sentence(tokens[:target_length]))
    return make_batch(sources, references, vocabulary)


def sample(texts: Sequence[str], settings: Settings) -> dict[str, list[Any]]:
    """Some texts as spaCy reads them, and what data.py makes of that."""
    if settings.given_trees:  # there is no parser
        parsed = [Doc(Vocab(), text.split()) for text in texts[:SENTENCES]]
    else:
        parsed = spacy_docs(texts[:SENTENCES], settings.parser, settings.needs_trees)
    docs = [doc.to_json() for doc in parsed]
    return dict(docs=docs, read=as_read(docs))


def as_read(docs: Sequence[dict[str, Any]]) -> list[Any]:
    """Each one's words, heads and arcs, by today's data.py. It needs no parser."""
    vocab = create_vocab("en", English.Defaults)  # by which a token knows if it is punctuation, or a number
    sentences = [from_spacy(Doc(vocab).from_json(doc)) for doc in docs]
    return [[list(sentence.words), list(sentence.heads), list(sentence.arcs)] for sentence in sentences]
