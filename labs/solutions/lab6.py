"""The solutions of lab 6. labs/lab6.py has each task's specification."""

import os
import sys
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

sys.path.insert(0, os.getcwd())  # the project's folder, wherever this file is

from data import BOS, EOS, PAD, Batch
from labs.experiments import building as experiment

Step = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


# Warm-ups

def shift(target: Tensor) -> Tensor:
    first = torch.full_like(target[:, :1], BOS)
    return torch.cat([first, target[:, :-1]], 1)


class Attention(nn.Module):
    def __init__(self, H: int) -> None:
        super().__init__()
        self.query = nn.Linear(H, H, bias=False)
        self.key = nn.Linear(2 * H, H, bias=False)
        self.energy = nn.Linear(H, 1, bias=False)

    def forward(self, s: Tensor, h: Tensor, is_word: Tensor) -> Tensor:
        e = self.energy(torch.tanh(self.query(s)[:, None] + self.key(h))).squeeze(2)  # (B, J)
        alpha = e.masked_fill(~is_word, -torch.inf).softmax(1)
        return (alpha[:, :, None] * h).sum(1)


# Tasks

class Encoder(nn.Module):
    def __init__(self, V: int, E: int, H: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(V, E)
        self.gru = nn.GRU(E, H, batch_first=True, bidirectional=True)
        self.bridge = nn.Linear(2 * H, H)

    def forward(self, words: Tensor) -> tuple[Tensor, Tensor]:
        lengths = (words != PAD).sum(1)
        packed = pack_padded_sequence(self.embed(words), lengths, batch_first=True, enforce_sorted=False)
        outputs, (forwards, backwards) = self.gru(packed)
        h, _ = pad_packed_sequence(outputs, batch_first=True)
        return h, torch.tanh(self.bridge(torch.cat([forwards, backwards], 1)))


class Decoder(nn.Module):
    def __init__(self, V: int, E: int, H: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(V, E)
        self.attention = Attention(H)
        self.cell = nn.GRUCell(2 * H + E, H)
        self.output = nn.Linear(H + 2 * H + E, V)

    def forward(self, word: Tensor, s: Tensor, h: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
        y = self.embed(word)
        c = self.attention(s, h, is_word)
        s = self.cell(torch.cat([c, y], 1), s)
        logits = self.output(torch.cat([s, c, y], 1))
        return logits.log_softmax(1), s


class Seq2Seq(nn.Module):
    def __init__(self, V: int, E: int, H: int) -> None:
        super().__init__()
        self.encoder = Encoder(V, E, H)
        self.decoder = Decoder(V, E, H)

    def forward(self, words: Tensor, target: Tensor) -> Tensor:
        h, s = self.encoder(words)
        steps = []
        for word in shift(target).unbind(1):
            log_p, s = self.decoder(word, s, h, words != PAD)
            steps.append(log_p)
        return torch.stack(steps, 1)


def masked_loss(log_p: Tensor, target: Tensor) -> Tensor:
    losses = -log_p.gather(2, target[:, :, None]).squeeze(2)  # (B, I)
    return losses[target != PAD].mean()


def train(model: nn.Module, optimiser: torch.optim.Optimizer, batches: Iterable[Batch], max_norm: float) -> list[float]:
    model.train()
    losses = []
    for batch in batches:
        loss = masked_loss(model(batch.source.words, batch.target), batch.target)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), max_norm)
        optimiser.step()
        losses.append(loss.item())
    return losses


class Hypothesis(NamedTuple):
    score: float
    words: list[int]  # from BOS on
    s: Tensor         # (H,) the state that is yet to read the last word

    @property
    def finished(self) -> bool:
        return self.words[-1] == EOS


def beam_search(step: Step, s: Tensor, width: int, max_length: int) -> list[tuple[float, list[int]]]:
    beam = [Hypothesis(0.0, [BOS], s[0])]
    for _ in range(max_length):
        growing = [hypothesis for hypothesis in beam if not hypothesis.finished]
        if not growing:
            break
        last_words = torch.tensor([hypothesis.words[-1] for hypothesis in growing])
        log_p, states = step(last_words, torch.stack([hypothesis.s for hypothesis in growing]))

        candidates = [hypothesis for hypothesis in beam if hypothesis.finished]
        for k, parent in enumerate(growing):
            for word in log_p[k].topk(width).indices.tolist():  # no more than `width` of its extensions can stay
                candidates.append(Hypothesis(parent.score + log_p[k, word].item(), [*parent.words, word], states[k]))
        beam = sorted(candidates, key=lambda hypothesis: hypothesis.score, reverse=True)[:width]
    return [(score, words[1:-1] if words[-1] == EOS else words[1:]) for score, words, _ in beam]


if __name__ == "__main__":
    experiment.main(sys.modules[__name__], sys.argv[1:])
