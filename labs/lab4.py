"""Lab 4: the VAE's loss, and how z collapses. The handout is labs/lab4.md. In the project's folder:

    python labs/grade.py labs/lab4.py    checks your answers
    python labs/lab4.py                  trains with them

Shapes: B sentences, I target words (padding included), Z size of z, H size of the decoder's state.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

sys.path.insert(0, os.getcwd())  # the project's folder, wherever this file is

import figures
import toy
from data import PAD, Batch, Dataset, Examples, Vocabulary
from fast import read
from generation import Paraphraser
from hyperparameters import resolve
from metrics import tokenize_13a
from parsing import Sentence
from redecode import ReDecode, beside

# Warm-ups


def sampled_kl(mean: Tensor, log_variance: Tensor, draws: int) -> Tensor:
    """Estimate KL(q || p) for each dimension, (Z,), from `draws` values of z and without the closed form.

    q is N(mean, variance), with mean (Z,) and log_variance (Z,), and p is N(0, 1). Use torch.distributions.Normal.
    """
    raise NotImplementedError


def active_units(means: Tensor) -> int:
    """From many sentences' posterior means (B, Z): how many dimensions have a variance above 0.01."""
    raise NotImplementedError


# Tasks

def draw(mean: Tensor, log_variance: Tensor) -> Tensor:
    """z ~ N(mean, variance), such that gradients reach mean and log_variance. All three are (B, Z)."""
    raise NotImplementedError


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """KL(N(mean, variance) || N(0, 1)) in nats, for each sentence and dimension. All three are (B, Z)."""
    raise NotImplementedError


def kl_weight(step: int, start: int, end: int) -> float:
    """0 up to step `start`, 1 from step `end` on, and a straight line between."""
    raise NotImplementedError


def vae_loss(losses: Tensor, is_word: Tensor, kl: Tensor, weight: float, free_bits: float) -> Tensor:
    """One number: the mean over sentences of (the sum of its words' losses + weight * the sum of its KL).

    losses (B, I) has each word's cross-entropy, and rubbish where is_word (B, I) is False. In kl (B, Z), a value
    below free_bits counts as free_bits.
    """
    raise NotImplementedError


def multisample_loss(cells: Tensor) -> Tensor:
    """Eq. 5, as one number: its mean over sentences. cells (3, B, H) has the decoder's last state for three z."""
    raise NotImplementedError


# The experiment. It is written for you: read `loss_of` and `train` to see where your functions go.

SETTINGS = resolve(model="vae-var", embedding=32, hidden=48, latent=8, layers=1, dropout=0.0)
STEPS = 400
ANNEAL = 100, 200  # the KL's weight rises between these steps
RUNS = {
    "plain": dict(free_bits=0.0, multisample=False),
    "multisample": dict(free_bits=0.0, multisample=True),
    "free bits": dict(free_bits=0.5, multisample=False),
}


def posterior(model: ReDecode, batch: Batch) -> tuple[Tensor, Tensor]:
    """z's mean and log variance. As in paper B, they come from the source alone."""
    return model.sampler((model.embed(batch.source.words), batch.source.lengths))


def loss_of(model: ReDecode, batch: Batch, weight: float, free_bits: float, multisample: bool) -> Tensor:
    decoder = model.decoders[0]
    mean, log_variance = posterior(model, batch)
    memories, state = model.encode(batch.source, model.embed(batch.source.words))
    y = model.embed(batch.previous)
    features, _, _ = decoder(y, draw(mean, log_variance), memories, state)
    losses = F.cross_entropy(decoder.output(features).mT, batch.target, reduction="none")  # (B, I)
    loss = vae_loss(losses, batch.target != PAD, kl_divergence(mean, log_variance), weight, free_bits)  # Eq. 4
    if multisample:
        cells = []
        for _ in range(3):
            _, (_, cell) = read(decoder.lstm, beside(y, draw(mean, log_variance)), batch.lengths, state)
            cells.append(cell[-1])
        loss = loss + multisample_loss(torch.stack(cells))  # Eq. 5
    return loss


def train(model: ReDecode, dataset: Dataset, held_out: Batch, **options: float) -> tuple[list, list]:
    """Returns two curves, as (step, value): the held-out KL for each sentence, and the active units."""
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    rng = np.random.default_rng(0)
    kls, units = [], []
    for step in range(STEPS + 1):
        batch = dataset.batch(rng.integers(len(dataset), size=32))
        loss = loss_of(model, batch, kl_weight(step, *ANNEAL), **options)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimiser.step()
        if step % 20 == 0:
            with torch.no_grad():
                mean, log_variance = posterior(model, held_out)
            kls.append((step, float(kl_divergence(mean, log_variance).sum(1).mean())))
            units.append((step, active_units(mean)))
    return kls, units


def main() -> None:
    torch.set_num_threads(1)
    pairs = [(Sentence(tokenize_13a(source)), tokenize_13a(target)) for source, target in toy.pairs()]
    examples = Examples(pairs[200:])
    vocabulary = Vocabulary.build(examples, min_count=1)
    dataset = Dataset(examples, vocabulary)
    held_out = Dataset(Examples(pairs[:200]), vocabulary).batch(np.arange(200))
    sources = [source for source, _ in pairs[:200]]

    kls, units = {}, {}
    print(f"{'run':13}{'highest KL':>11}{'last KL':>9}{'active units':>14}{'sentences from 5 z':>20}")
    for name, options in RUNS.items():
        torch.manual_seed(0)
        paraphraser = Paraphraser(SETTINGS, vocabulary, torch.device("cpu"))
        kls[name], units[name] = train(paraphraser.model.train(), dataset, held_out, **options)
        paraphraser.model.eval()
        written = [set() for _ in sources]
        for _ in range(5):
            for found, outputs in zip(written, paraphraser.decode(sources, sample_z=True), strict=True):
                found.add(" ".join(outputs[0].tokens))
        variety = sum(map(len, written)) / len(written)
        highest = max(kl for _, kl in kls[name])
        print(f"{name:13}{highest:11.2f}{kls[name][-1][1]:9.2f}{units[name][-1][1]:14}{variety:20.2f}", flush=True)

    picture = Path("runs", time.strftime("lab4-%m%d-%H%M%S.svg"))
    picture.parent.mkdir(exist_ok=True)
    panels = [figures.panel("KL per sentence, in nats", "step", kls), figures.panel("Active units", "step", units)]
    picture.write_text(figures.chart(panels), "utf-8")
    print(f"The pairs are synthetic. The curves are in {picture}")


if __name__ == "__main__":
    main()
