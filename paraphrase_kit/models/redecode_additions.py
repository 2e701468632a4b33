"""What we add to paper B: three cures for a z that collapses, and ways to train a later decoder without the leak.

Shapes are redecode.py's.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from data import BOS, PAD, UNK, Batch, Source
from paraphrase_kit.models.fast import draw_words
from paraphrase_kit.settings import Settings
from redecode import Draft, LuongAttention, Memory, ReDecode, State, initialise, read


def drop_words(share: float, model: ReDecode, inputs: tuple[Batch]) -> tuple[Batch]:
    """Bowman et al. 2015: a decoder that can't rely on the previous word has more need of z. A forward pre-hook."""
    batch, = inputs
    if not model.training:
        return inputs
    dropped = torch.rand(batch.previous.shape, device=batch.previous.device) < share
    return (replace(batch, previous=batch.previous.masked_fill(dropped & (batch.previous != BOS), UNK)),)


class LighterKL(nn.Module):
    """Free bits: a dimension's KL isn't pushed below an allowance. Annealing: the KL's weight rises from 0 to 1."""

    steps: Tensor  # of training so far. It is saved with the weights

    def __init__(self, inner: nn.Module, settings: Settings) -> None:
        super().__init__()
        self.inner = inner
        self.settings = settings
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, kl: Tensor) -> Tensor:
        kl = self.inner(kl.clamp(min=self.settings.free_bits))
        if not (self.training and self.settings.kl_anneal):
            return kl
        self.steps.add_(1)
        return (self.steps / self.settings.kl_anneal).clamp(max=1) * kl


class WiderLink(nn.Module):
    """It holds the link after decoder k, and adds --draft, --see-source and --reread to it."""

    def __init__(self, model: ReDecode, k: int, settings: Settings) -> None:
        super().__init__()
        self.inner: Any = model.links[k]
        self.settings = settings
        self.free_draft: Callable[[State], Draft] = partial(model.free_draft, k)
        if settings.see_source:  # the next decoder gets a second attention, and room for its context
            decoder = model.decoders[k + 1]
            decoder.attentions.append(LuongAttention(settings.hidden))
            decoder.combine = nn.Linear(3 * settings.hidden, settings.hidden)
            initialise(decoder.lstm, decoder.combine)
        if settings.reread != "none":
            self.bilstm = nn.LSTM(settings.hidden, settings.hidden, batch_first=True, bidirectional=True)
            initialise(self.bilstm)

    def project(self, p: Tensor) -> Tensor:
        return self.inner.project(p)

    def choose(self, p: Tensor) -> Tensor:
        if self.training and self.settings.draft == "sampled":
            return draw_words(p)
        return self.inner.choose(p)

    def training_draft(self, logits: Tensor, batch: Batch, state: State) -> Memory:
        if self.settings.draft == "teacher":
            return self.inner.training_draft(logits, batch, state)
        return self.free_draft(state).memory  # written without the reference. Gradients reach only its projection

    def forward(self, draft: Memory, source: Source, first: State) -> State:
        if self.settings.reread != "none":
            draft = self.reread(draft)
        state = self.inner(draft, source, first)
        if not self.settings.see_source:
            return state
        # The next decoder attends to the source too, and starts where decoder 1 did.
        if self.settings.reread == "both":  # the source is read as one more draft
            as_draft = Memory(self.inner.projection(source.words), source.words != PAD)
            return first._replace(memories=[*state.memories, self.reread(as_draft)])
        return first._replace(memories=state.memories + first.memories)

    def reread(self, memory: Memory) -> Memory:
        """A BiLSTM lets each of a draft's vectors also tell of the words around it."""
        both_ways, _ = read(self.bilstm, memory.vectors, memory.is_word.sum(1))  # (B, T, 2H)
        forwards, backwards = both_ways.chunk(2, -1)
        return memory._replace(vectors=memory.vectors + (forwards + backwards))
