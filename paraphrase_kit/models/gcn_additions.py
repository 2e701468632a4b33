"""What we add to paper A. Each addition is a subclass of its model, and they can be combined. Shapes are gcn.py's."""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data import UNK, Batch, Sentence, Source, zipf
from gcn import Config, Encoder, Seq2Seq, State, Step
from paraphrase_kit.models.fast import aligned_linear
from paraphrase_kit.settings import Settings


def chosen(settings: Settings) -> list[type[Seq2Seq]]:
    """The additions that these settings ask for. Each one's `super()` is the next."""
    wanted = {Smoothing: settings.label_smoothing, Copying: settings.copy, SampledSoftmax: settings.sampled_softmax,
              Tying: settings.tie, Residual: settings.residual}
    return [addition for addition, is_on in wanted.items() if is_on]


class ResidualEncoder(Encoder):
    def convolve(self, layer: nn.Module, h: Tensor, A: Tensor, labels: Tensor) -> Tensor:
        return h + super().convolve(layer, h, A, labels)


class Residual(Seq2Seq):
    """As in Bastings et al. 2017: a GCN layer's input is added to its output, so the layer can't lose a word."""

    encoder_class = ResidualEncoder


class Tying(Seq2Seq):
    """One matrix reads the source, reads the previous word, and scores the next."""

    def __init__(self, config: Config, V: int, n_labels: int) -> None:
        super().__init__(config, V, n_labels)
        self.decoder.embed.weight = self.encoder.embed.weight
        self.decoder.output.weight = self.encoder.embed.weight
        self.decoder.output.bias.data = zipf(V)

    def readout_size(self, config: Config) -> int:
        return config.embedding


class Smoothing(Seq2Seq):
    """Label smoothing: a share of each target is spread evenly over the vocabulary."""

    settings: Settings

    def loss(self, steps: Step, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        B = len(batch.target)
        loss, terms = super().loss(steps, batch)
        log_p = self.decoder.output(self.decoder.readout(steps)).log_softmax(-1)  # (N, V)
        even_loss = -log_p.mean(-1).sum() / B
        return loss.lerp(even_loss, self.settings.label_smoothing), terms


class SampledSoftmax(Seq2Seq):
    """In training, only some words are scored (after Jean et al. 2015). Development losses stay exact."""

    settings: Settings

    def word_losses(self, steps: Step, batch: Batch) -> Tensor:
        if not self.training:
            return super().word_losses(steps, batch)
        logits, places = sampled_logits(self.decoder.output, self.decoder.readout(steps), batch.unpad(batch.target),
                                        self.settings.sampled_softmax)
        return self.criterion(logits, places)


def sampled_logits(output: nn.Linear, readout: Tensor, target: Tensor, common: int) -> tuple[Tensor, Tensor]:
    """The logits of the batch's words, the `common` commonest and half as many others, and the targets' places there.

    Each of those others is drawn, and stands for several, so its term in the softmax's sum is multiplied by that many.
    """
    is_sure = torch.arange(output.out_features, device=target.device) < common  # words are numbered from the commonest
    is_sure[target] = True
    sure = is_sure.nonzero().squeeze(1)
    rest = (~is_sure).nonzero().squeeze(1)
    drawn = rest[torch.randperm(len(rest), device=target.device)[:math.ceil(common / 2)]]
    stands_for = len(rest) / len(drawn) if len(drawn) else 1

    weight = output.weight.index_select(0, torch.cat([sure, drawn]))
    bias = torch.cat([output.bias[sure], output.bias[drawn] + math.log(stands_for)])
    return aligned_linear(readout, weight, bias), torch.searchsorted(sure, target)


class Copying(Seq2Seq):
    """The pointer-generator of See et al. 2017: p(w) = g p_vocabulary(w) + (1 - g) (attention on w in the source).

    A source word that the vocabulary lacks gets the number V + j, where j is its first position.
    """

    def __init__(self, config: Config, V: int, n_labels: int) -> None:
        super().__init__(config, V, n_labels)
        self.V = V
        D = 2 * config.hidden
        self.pointer = nn.ModuleDict({"gate": nn.Linear(config.hidden + D + config.embedding, 1)})

    def gate(self, step: Step) -> Tensor:
        """g, the share that the vocabulary gets. (N, 1)"""
        return torch.sigmoid(self.pointer["gate"](torch.cat([step.s, step.c, step.y], -1)))

    def start(self, source: Source) -> State:
        state = super().start(source)
        words = pointers(source.words, source.sentences, source.sentences, self.V)
        return state._replace(memory=state.memory._replace(words=words))

    def step(self, state: State, word: Tensor) -> tuple[Tensor, Tensor, State]:
        """A word that was copied from beyond the vocabulary has no vector, so the decoder reads it as <unk>."""
        return super().step(state, word.masked_fill(word >= self.V, UNK))

    def next_word(self, step: Step, state: State) -> Tensor:
        J = step.alpha.shape[1]
        g = self.gate(step)
        p = g * super().next_word(step, state).exp()  # (B, V)
        p = F.pad(p, (0, J))                          # (B, V + J) with room for the source's unknown words
        p.scatter_add_(1, state.memory.words, (1 - g) * step.alpha)
        return p.log()

    def word_losses(self, steps: Step, batch: Batch) -> Tensor:
        """Minus `next_word` at the references' words, without building the whole distribution."""
        sentences = batch.source.sentences
        source = pointers(batch.source.words, sentences, sentences, self.V)   # (B, J)
        target = pointers(batch.target, batch.references, sentences, self.V)  # (B, I)
        can_generate = batch.unpad(target < self.V)                           # (N,) else the word must be copied
        is_target = batch.unpad(target[:, :, None] == source[:, None, :])     # (N, J)

        g = self.gate(steps).squeeze(1)
        p_generate = g * (-super().word_losses(steps, batch)).exp() * can_generate
        p_copy = (1 - g) * (steps.alpha * is_target).sum(1)
        return -(p_generate + p_copy + 1e-20).log()


def pointers(ids: Tensor, sentences: Sequence[Sentence], sources: Sequence[Sentence], V: int) -> Tensor:
    """The sentences' `ids`, but each <unk> whose word the source has becomes V + its first position there."""
    found = ids.cpu().numpy().copy()
    for b, i in np.argwhere(found == UNK).tolist():
        word = sentences[b].words[i]
        known = sources[b].words
        if word in known:
            found[b, i] = V + known.index(word)
    return torch.from_numpy(found).to(ids.device)
