"""What we add to paper B: three cures for a z that collapses, and ways to train a later decoder without the leak.

Each addition is a subclass of the paper's model, and they can be combined. Shapes are redecode.py's.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from data import BOS, PAD, UNK, Batch, Source
from paraphrase_kit.models.fast import draw_words
from paraphrase_kit.settings import Settings
from redecode import Decoder, Draft, DraftReader, Memory, ReDecode, State, read


def chosen(settings: Settings) -> list[type[ReDecode]]:
    """The additions that these settings ask for. Each one's `super()` is the next."""
    wanted = {WordDropout: settings.word_dropout, Annealing: settings.kl_anneal, FreeBits: settings.free_bits,
              FreeDrafts: settings.draft != "teacher", SampledDrafts: settings.draft == "sampled",
              Rereading: settings.reread != "none", SeeingSource: settings.see_source,
              Sharing: settings.share_decoders}
    return [addition for addition, is_on in wanted.items() if is_on]


class WordDropout(ReDecode):
    """Bowman et al. 2015: a decoder that can't rely on the previous word has more need of z."""

    settings: Settings

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        if self.training:
            words = batch.previous
            dropped = torch.rand(words.shape, device=words.device) < self.settings.word_dropout
            batch = replace(batch, previous=words.masked_fill(dropped & (words != BOS), UNK))
        return super().forward(batch)


class Annealing(ReDecode):
    """In training, the KL's weight rises from 0 to 1."""

    settings: Settings
    steps: Tensor  # so far. It is saved with the weights

    def kl_term(self, kl: Tensor) -> Tensor:
        if not self.training:
            return super().kl_term(kl)
        self.steps.add_(1)
        weight = (self.steps / self.settings.kl_anneal).clamp(max=1)
        return weight * super().kl_term(kl)


class FreeBits(ReDecode):
    """A dimension of z whose KL is below the allowance isn't pushed further down."""

    settings: Settings

    def kl_term(self, kl: Tensor) -> Tensor:
        return super().kl_term(kl.clamp(min=self.settings.free_bits))


class FreeDrafts(ReDecode):
    """In training too, a draft is written without the reference. Gradients reach only its projection."""

    def training_draft(self, y: Tensor, batch: Batch, k: int, state: State) -> Draft:
        logits, _ = self.teacher_force(self.decoders[k], y, state, batch)
        return self.free_draft(k, state)._replace(cross_entropy=self.cross_entropy(logits, batch))


class SampledDrafts(ReDecode):
    """In training, a free draft's words are drawn."""

    def choose(self, p: Tensor) -> Tensor:
        return draw_words(p) if self.training else super().choose(p)


class SeeingSource(ReDecode):
    """A later decoder attends to the source too, and starts where decoder 1 did."""

    def build_decoder(self, k: int, V: int) -> Decoder:
        return super().build_decoder(k, V) if k == 0 else Decoder(self.config, V, memories=2)

    def hand_over(self, k: int, draft: Draft, source: Source, first: State) -> State:
        state = super().hand_over(k, draft, source, first)
        return first._replace(memories=state.memories + first.memories)


class Rereading(ReDecode):
    """A BiLSTM lets each of a draft's vectors also tell of the words around it."""

    settings: Settings

    def build_reader(self, V: int) -> DraftReader:
        reader = super().build_reader(V)
        H = self.config.hidden
        reader.bilstm = nn.LSTM(H, H, batch_first=True, bidirectional=True)
        return reader

    def hand_over(self, k: int, draft: Draft, source: Source, first: State) -> State:
        reader = self.readers[k]
        if self.settings.reread == "both":  # the source is read as one more draft
            as_draft = Memory(reader.projection(source.words), source.words != PAD)
            first = first._replace(memories=[reread(reader, as_draft)])
        return super().hand_over(k, draft._replace(memory=reread(reader, draft.memory)), source, first)


def reread(reader: DraftReader, memory: Memory) -> Memory:
    assert isinstance(reader.bilstm, nn.LSTM)
    both_ways, _ = read(reader.bilstm, memory.vectors, memory.is_word.sum(1))  # (B, T, 2H)
    forwards, backwards = both_ways.chunk(2, -1)
    return memory._replace(vectors=memory.vectors + (forwards + backwards))


class Sharing(ReDecode):
    """All decoders use one LSTM and one output layer."""

    def build_chain(self, V: int) -> tuple[list[Decoder], list[DraftReader]]:
        decoders, readers = super().build_chain(V)
        for decoder in decoders[1:]:
            decoder.lstm = decoders[0].lstm
            decoder.output = decoders[0].output
        return decoders, readers
