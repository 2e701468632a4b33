"""Lab 4: the VAE's loss, and how z collapses. The handout is labs/lab4.md. In the project's folder:

    python labs/grade.py labs/lab4.py    checks your answers
    python labs/lab4.py                  trains with them

Shapes: B sentences, I target words (padding included), Z size of z, H size of the decoder's state.
"""

import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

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
    q = torch.distributions.Normal(mean, (log_variance / 2).exp())
    p = torch.distributions.Normal(0.0, 1.0)
    z = q.sample([draws])
    return (q.log_prob(z) - p.log_prob(z)).mean(0)


def active_units(means: Tensor) -> int:
    """From many sentences' posterior means (B, Z): how many dimensions have a variance above 0.01."""
    return int((means.var(0) > 0.01).sum())


# Tasks

def draw(mean: Tensor, log_variance: Tensor) -> Tensor:
    """z ~ N(mean, variance), such that gradients reach mean and log_variance. All three are (B, Z)."""
    return mean + (log_variance / 2).exp() * torch.randn_like(mean)


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """KL(N(mean, variance) || N(0, 1)) in nats, for each sentence and dimension. All three are (B, Z)."""
    return (mean**2 + log_variance.exp() - log_variance - 1) / 2


def kl_weight(step: int, start: int, end: int) -> float:
    """0 up to step `start`, 1 from step `end` on, and a straight line between."""
    return min(1.0, max(0.0, (step - start) / (end - start)))


def vae_loss(losses: Tensor, is_word: Tensor, kl: Tensor, weight: float, free_bits: float) -> Tensor:
    """One number: the mean over sentences of (the sum of its words' losses + weight * the sum of its KL).

    losses (B, I) has each word's cross-entropy, and rubbish where is_word (B, I) is False. In kl (B, Z), a value
    below free_bits counts as free_bits.
    """
    cross_entropy = (losses * is_word).sum(1)
    charged = kl.clamp(min=free_bits).sum(1)
    return (cross_entropy + weight * charged).mean()


def multisample_loss(cells: Tensor) -> Tensor:
    """Eq. 5, as one number: its mean over sentences. cells (3, B, H) has the decoder's last state for three z."""
    a, b, c = cells
    cosines = F.cosine_similarity(a, b) + F.cosine_similarity(a, c) + F.cosine_similarity(b, c)  # (B,)
    return cosines.mean()


# The experiment. It is written for you: read `loss_of` and `train` to see where your functions go.

class Recipe(NamedTuple):
    multisample: bool = False
    free_bits: float = 0.0
    reference: bool = False  # in training z reads the reference too, and when generating it comes from N(0, 1)


RECIPES = {
    "plain": Recipe(),
    "multisample": Recipe(multisample=True),
    "free bits": Recipe(free_bits=0.5),
    "+ reference": Recipe(free_bits=0.5, reference=True),
}
SETTINGS = dict(model="vae-var", embedding=32, hidden=48, latent=8, layers=1, dropout=0.0)
STEPS = 400
ANNEAL = 100, 200  # the KL's weight rises between these steps

Curve = list[tuple[float, float]]  # (step, value)


def loss_of(model: ReDecode, batch: Batch, weight: float, recipe: Recipe) -> Tensor:
    decoder = model.decoders[0]
    x = model.embed(batch.source.words)
    y = model.embed(batch.previous)
    mean, log_variance = model.posterior(x, batch)
    memories, state = model.encode(batch.source, x)
    features, _, _ = decoder(y, draw(mean, log_variance), memories, state)
    losses = F.cross_entropy(decoder.output(features).mT, batch.target, reduction="none")  # (B, I)
    kl = kl_divergence(mean, log_variance)
    loss = vae_loss(losses, batch.target != PAD, kl, weight, recipe.free_bits)  # Eq. 4
    if recipe.multisample:
        cells = []
        for _ in range(3):
            _, (_, cell) = read(decoder.lstm, beside(y, draw(mean, log_variance)), batch.lengths, state)
            cells.append(cell[-1])
        loss = loss + multisample_loss(torch.stack(cells))  # Eq. 5
    return loss


def train(model: ReDecode, dataset: Dataset, held_out: Batch, recipe: Recipe) -> tuple[Curve, Curve]:
    """Returns the curves of the held-out KL per sentence, and of the active units."""
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    rng = np.random.default_rng(0)
    kls: Curve = []
    units: Curve = []
    for step in range(STEPS + 1):
        batch = dataset.batch(rng.integers(len(dataset), size=32))
        loss = loss_of(model, batch, kl_weight(step, *ANNEAL), recipe)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimiser.step()
        if step % 20 == 0:
            with torch.no_grad():
                mean, log_variance = model.posterior(model.embed(held_out.source.words), held_out)
            kls.append((step, float(kl_divergence(mean, log_variance).sum(1).mean())))
            units.append((step, active_units(mean)))
    return kls, units


def variety(paraphraser: Paraphraser, sources: list[Sentence]) -> float:
    """How many different sentences five draws of z write, on average."""
    written = set()
    for _ in range(5):
        for i, outputs in enumerate(paraphraser.decode(sources, sample_z=True)):
            written.add((i, " ".join(outputs[0].tokens)))
    return len(written) / len(sources)


def main() -> None:
    multisample_loss(torch.ones(3, 1, 1))  # if it isn't written yet, stop here and not after a training

    torch.set_num_threads(1)
    pairs = [(Sentence(tokenize_13a(source)), tokenize_13a(target)) for source, target in toy.pairs()]
    examples = Examples(pairs[200:])
    vocabulary = Vocabulary.build(examples, min_count=1)
    dataset = Dataset(examples, vocabulary)
    held_out = Dataset(Examples(pairs[:200]), vocabulary).batch(np.arange(200))
    sources = [source for source, _ in pairs[:200]]

    kls, units = {}, {}
    print(f"{'recipe':13}{'highest KL':>11}{'last KL':>9}{'active units':>14}{'sentences from 5 z':>20}")
    for name, recipe in RECIPES.items():
        torch.manual_seed(0)
        settings = resolve(**SETTINGS, posterior_reference=recipe.reference)
        paraphraser = Paraphraser(settings, vocabulary, torch.device("cpu"))
        assert isinstance(paraphraser.model, ReDecode)
        kls[name], units[name] = train(paraphraser.model.train(), dataset, held_out, recipe)
        paraphraser.model.eval()
        highest = max(kl for _, kl in kls[name])
        _, last = kls[name][-1]
        _, active = units[name][-1]
        print(f"{name:13}{highest:11.2f}{last:9.2f}{active:14}{variety(paraphraser, sources):20.2f}", flush=True)

    picture = Path("runs", time.strftime("lab4-%m%d-%H%M%S.svg"))
    picture.parent.mkdir(exist_ok=True)
    panels = [figures.panel("KL per sentence, in nats", "step", kls), figures.panel("Active units", "step", units)]
    picture.write_text(figures.chart(panels), "utf-8")
    print(f"The pairs are synthetic. The curves are in {picture}")


if __name__ == "__main__":
    main()
