"""The training loop, for either paper. Then `story`: pairs, batches, that loop, greedy decoding, a score.

    python paraphrase.py train --model gcn
    python -c "import paraphrase; print(paraphrase.story(model='gcn'))"

Both train through `make_optimizer` and `train`, so an edit there takes effect. `story` needs only this file, data.py,
gcn.py, redecode.py and metrics.py. The commands, and calls such as `paraphrase.fit`, are paraphrase_kit's.
"""

if __name__ == "__main__":  # before the imports, so that --help doesn't wait for torch
    from paraphrase_kit.cli import main
    raise SystemExit(main())

import importlib
import random
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import data
import gcn
import metrics
import redecode
from data import BOS, EOS, PAD, Batch, Sentence, Vocabulary

# Training: section 5.2 of paper A. Every command and Python call that trains goes through these functions.

def make_optimizer(weights: Iterable[Any], learning_rate: float) -> torch.optim.Optimizer:
    return torch.optim.Adam(weights, learning_rate, fused=True)  # fused is the same update, in less time


def train(model: nn.Module, optimizer: torch.optim.Optimizer,
          batches: Iterable[Batch]) -> Iterator[tuple[Tensor, dict[str, Tensor]]]:
    """One step for each batch. At each `yield` the caller may log, evaluate, change the learning rate or save."""
    for batch in batches:
        model.train()               # dropout on
        loss, terms = model(batch)  # how unlikely the model finds the references
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss, terms


def cuda_or_cpu(cuda: str | torch.device = "cuda") -> torch.device:
    """The GPU, if there is one and it works. torch also finds those that are too old for it."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    try:
        torch.ones(1, device=cuda).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        print(f"torch {torch.__version__} can't compute on this GPU ({cause}), which leaves the CPU.", file=sys.stderr)
        return torch.device("cpu")
    return torch.device(cuda)


# Only `story` and the labs use what follows, so an edit here changes no command. The commands have fuller versions in
# paraphrase_kit: corpus/examples.py for `parse_pairs`, corpus/splits.py for `split`, models/build.py for `build`,
# train/trainer.py for `train_epochs`, and models/search.py for `greedy`.

Model = gcn.Seq2Seq | redecode.ReDecode
Pairs = list[tuple[Sentence, Sentence]]  # a source and its paraphrase

MODELS = ["rnn", "gcn", *redecode.VARIANTS]
MAX_LENGTH = 30  # words in a sentence
LEAST_PAIRS = 10


def story(model: str = "gcn", pairs: Iterable[tuple[str, str]] | None = None, epochs: int = 20,
          parser: str = data.PARSER) -> float:
    """Train a model, print a few of its paraphrases, and return its BLEU on sources that it hasn't seen.

    `pairs` are (source, target) strings, for spaCy's `parser` to read. Without them the pairs are synthetic.
    """
    if model not in MODELS:
        raise ValueError(f"model must be one of {', '.join(MODELS)}, not {model!r}.")
    parsed = data.synthetic_pairs() if pairs is None else parse_pairs(pairs, parser if model == "gcn" else "blank:en")
    train_set, test_set = split(parsed)

    vocabulary = Vocabulary.build((sentence for pair in train_set for sentence in pair), min_count=1)
    torch.manual_seed(0)
    network = build(model, vocabulary).to(cuda_or_cpu())
    train_epochs(network, vocabulary, train_set, epochs)

    outputs = [greedy(network, vocabulary, source) for source, _ in test_set]
    for (source, _), output in zip(test_set[:3], outputs, strict=False):
        print(f"{' '.join(source.words)!r} -> {' '.join(output)!r}")
    references = [[target.words] for _, target in test_set]
    bleu = metrics.bleu(outputs, references)
    copying = metrics.bleu([source.words for source, _ in test_set], references)
    print(f"BLEU on {len(test_set)} unseen pairs: {bleu:.1f}. Copying the source gets {copying:.1f}.")
    return bleu


def parse_pairs(pairs: Iterable[tuple[str, str]], parser: str) -> Pairs:
    texts = []
    for pair in pairs:
        if isinstance(pair, str) or len(pair) != 2 or not all(isinstance(text, str) and text.strip() for text in pair):
            raise ValueError(f"a pair is two sentences, (source, target), not {pair!r:.60}.")
        texts += [" ".join(text.split()) for text in pair]
    sentences = data.parse(texts, parser)
    for sentence in sentences:
        if len(sentence.tokens) > MAX_LENGTH:
            raise ValueError(f"leave out the pairs with over {MAX_LENGTH} words on a side, like {sentence.tokens}.")
    return list(zip(sentences[0::2], sentences[1::2], strict=True))


def split(pairs: Pairs) -> tuple[Pairs, Pairs]:
    """A tenth of the sources are for the test, and training sees none of them, on either side of a pair."""
    sources = sorted({tuple(source.words) for source, _ in pairs})
    if len(sources) < LEAST_PAIRS:
        raise ValueError(f"give {LEAST_PAIRS} different sources or more, not {len(sources)}.")
    held_out = set(random.Random(0).sample(sources, len(sources) // 10))
    train_set = [pair for pair in pairs if not any(tuple(sentence.words) in held_out for sentence in pair)]
    test_set = [(source, target) for source, target in pairs if tuple(source.words) in held_out]
    if not train_set:
        raise ValueError("each pair has a sentence that is held out for the test. Give more different sentences.")
    return train_set, test_set


def build(model: str, vocabulary: Vocabulary) -> Model:
    """The paper's model, but smaller, so that it learns in a minute."""
    if model in redecode.VARIANTS:
        config = replace(redecode.VARIANTS[model], embedding=64, hidden=64, latent=16, layers=1, max_length=MAX_LENGTH)
        return redecode.ReDecode(config, len(vocabulary))
    gcn_layers = 1 if model == "gcn" else 0
    return gcn.Seq2Seq(gcn.Config(embedding=64, hidden=64, gcn_layers=gcn_layers), len(vocabulary),
                       len(vocabulary.labels))


def train_epochs(model: Model, vocabulary: Vocabulary, pairs: Pairs, epochs: int, batch_size: int = 32,
                 learning_rate: float = 3e-3, seed: int = 0) -> None:
    """Hand `train` each epoch's batches, and print their mean loss."""
    device = next(model.parameters()).device
    optimizer = make_optimizer(model.parameters(), learning_rate)
    source_lengths = np.array([len(source.tokens) for source, _ in pairs])
    target_lengths = np.array([len(target.tokens) for _, target in pairs])
    for epoch in range(epochs):
        rng = np.random.default_rng([seed, epoch])
        batches = []
        for rows in data.similar_batches(source_lengths, target_lengths, batch_size, rng):
            sources = [pairs[row][0] for row in rows]
            references = [pairs[row][1] for row in rows]
            batches.append(data.make_batch(sources, references, vocabulary).to(device))
        losses = [loss.item() for loss, _ in train(model, optimizer, batches)]
        print(f"epoch {epoch + 1}: loss {np.mean(losses):.2f} per sentence")
    model.eval()  # dropout off


@torch.no_grad()
def greedy(model: Model, vocabulary: Vocabulary, source: Sentence, max_length: int = MAX_LENGTH) -> list[str]:
    """Section 4.2 of paper A: write the likeliest word, again and again."""
    device = next(model.parameters()).device
    state: Any = model.start(data.make_source([source], vocabulary).to(device))
    words = [BOS]
    for i in range(max_length):
        log_p, _, state = model.step(state, torch.tensor([words[-1]], device=device))
        ruled_out = [PAD, BOS, EOS] if i == 0 else [PAD, BOS]  # no sentence is empty
        log_p[0, ruled_out] = -torch.inf
        word = int(log_p[0].argmax())
        if word == EOS:
            break
        words.append(word)
    return vocabulary.decode(words[1:])


# The kit's Python calls. It is imported only if one of them is asked for.

def __getattr__(name: str) -> Any:
    if name not in ("fit", "load", "measure", "evaluate", "compare"):
        raise AttributeError(f"module 'paraphrase' has no attribute {name!r}")
    return getattr(importlib.import_module("paraphrase_kit.api"), name)
