"""Lab 4's experiment: four recipes train with the lab's loss. `loss_of` and `train` show where each function goes."""

import random
import time
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import paraphrase
from data import PAD, Batch, Sentence, Source, Vocabulary
from labs.experiments import toy_corpus
from paraphrase import Pairs
from paraphrase_kit import charts
from redecode import Config, ReDecode, State, beside, read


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
CONFIG = Config(embedding=32, hidden=48, latent=8, layers=1)
STEPS = 400
ANNEAL = 100, 200  # the KL's weight rises between these steps
HELD_OUT = 100

Curve = list[tuple[float, float]]  # (step, value)


class SamplingReDecode(ReDecode):
    """Paper B's model, but each sentence that it writes starts from a new draw of z."""

    def start(self, source: Source) -> State:
        noise = torch.randn(len(source.words), self.config.latent)
        return super().start(replace(source, noise=noise))


def loss_of(answers: ModuleType, model: ReDecode, batch: Batch, weight: float, recipe: Recipe) -> Tensor:
    decoder = model.decoders[0]
    x = model.embed(batch.source.words)
    y = model.embed(batch.previous)
    mean, log_variance = model.posterior(x, batch)
    state = model.encode(batch.source, x, answers.draw(mean, log_variance))
    features, _, _ = decoder(y, state)
    losses = F.cross_entropy(decoder.output(features).mT, batch.target, reduction="none")  # (B, I)
    kl = answers.kl_divergence(mean, log_variance)
    loss = answers.vae_loss(losses, batch.target != PAD, kl, weight, recipe.free_bits)  # Eq. 4
    if recipe.multisample:
        cells = []
        for _ in range(3):
            z = answers.draw(mean, log_variance)
            _, (_, cell) = read(decoder.lstm, beside(y, z), batch.lengths, state.cells)
            cells.append(cell[-1])
        loss = loss + answers.multisample_loss(torch.stack(cells))  # Eq. 5
    return loss


def train(answers: ModuleType, model: ReDecode, vocabulary: Vocabulary, pairs: Pairs, held_out: Batch,
          recipe: Recipe) -> tuple[Curve, Curve]:
    """Returns the curves of the held-out KL per sentence, and of the active units."""
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    rng = random.Random(0)
    kls: Curve = []
    units: Curve = []
    for step in range(STEPS + 1):
        batch = toy_corpus.batch_of(rng.sample(pairs, 32), vocabulary)
        loss = loss_of(answers, model, batch, answers.kl_weight(step, *ANNEAL), recipe)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimiser.step()
        if step % 20 == 0:
            with torch.no_grad():
                mean, log_variance = model.posterior(model.embed(held_out.source.words), held_out)
            kls.append((step, float(answers.kl_divergence(mean, log_variance).sum(1).mean())))
            units.append((step, answers.active_units(mean)))
    return kls, units


def variety(model: SamplingReDecode, vocabulary: Vocabulary, sources: list[Sentence]) -> float:
    """How many different sentences five draws of z write, on average."""
    count = 0
    for source in sources:
        draws = [paraphrase.write(model, vocabulary, [source], paraphrase.Recipe.max_length)[0] for _ in range(5)]
        count += len(set(map(tuple, draws)))
    return count / len(sources)


def main(answers: ModuleType) -> None:
    answers.multisample_loss(torch.ones(3, 1, 1))  # if it isn't written yet, stop here and not after a training

    torch.set_num_threads(1)
    pairs = toy_corpus.toy_pairs()
    vocabulary = toy_corpus.vocabulary_of(pairs)
    held_out = toy_corpus.batch_of(pairs[:HELD_OUT], vocabulary)
    sources = [source for source, _ in pairs[:HELD_OUT]]

    kls, units = {}, {}
    print(f"{'recipe':13}{'highest KL':>11}{'last KL':>9}{'active units':>14}{'sentences from 5 z':>20}")
    for name, recipe in RECIPES.items():
        torch.manual_seed(0)
        model = SamplingReDecode(replace(CONFIG, posterior_reference=recipe.reference), len(vocabulary))
        kls[name], units[name] = train(answers, model, vocabulary, pairs[HELD_OUT:], held_out, recipe)
        highest = max(kl for _, kl in kls[name])
        _, last = kls[name][-1]
        _, active = units[name][-1]
        different = variety(model.eval(), vocabulary, sources)
        print(f"{name:13}{highest:11.2f}{last:9.2f}{active:14}{different:20.2f}", flush=True)

    picture = Path("runs", time.strftime("lab4-%m%d-%H%M%S.svg"))
    picture.parent.mkdir(exist_ok=True)
    panels = [charts.panel("KL per sentence, in nats", "step", kls), charts.panel("Active units", "step", units)]
    picture.write_text(charts.chart(panels), "utf-8")
    print(f"The pairs are synthetic. The curves are in {picture}")
