"""What we add to paper A. Each addition holds a module of the model, and calls it. Shapes are gcn.py's."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from data import UNK, Batch, Sentence, zipf
from gcn import Seq2Seq, Steps


class Residual(nn.Module):
    """As in Bastings et al. 2017: a GCN layer's input is added to its output, so the layer can't lose a word."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, h: Tensor, A: Tensor, labels: Tensor) -> Tensor:
        return h + self.inner(h, A, labels)


def tie(model: Seq2Seq) -> None:
    """One matrix reads the source, reads the previous word, and scores the next."""
    source_embed, target_embed = model.embeddings
    target_embed.weight = source_embed.weight
    model.output.linear.weight = source_embed.weight
    model.output.linear.bias.data = zipf(source_embed.num_embeddings)


class AroundOutput(nn.Module):
    """It stands in the place of a gcn.Output, which it holds. What it doesn't change, it hands on."""

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def logits(self, steps: Steps) -> Tensor:
        return self.inner.logits(steps)

    def log_p(self, steps: Steps) -> Tensor:
        return self.inner.log_p(steps)


class Smoothing(AroundOutput):
    """Label smoothing: a share of each target is spread evenly over the vocabulary."""

    def __init__(self, inner: nn.Module, share: float) -> None:
        super().__init__(inner)
        self.share = share

    def forward(self, steps: Steps, batch: Batch) -> Tensor:
        even_losses = -self.logits(steps).log_softmax(-1).mean(-1)  # (N,)
        return self.inner(steps, batch).lerp(even_losses, self.share)


class SampledSoftmax(AroundOutput):
    """In training, only some words are scored (after Jean et al. 2015). Development losses stay exact.

    They are the batch's own words, the `common` commonest, and half as many that are drawn from the rest. A drawn word
    stands for several, so its term in the softmax's sum is multiplied by that many.
    """

    def __init__(self, inner: nn.Module, common: int) -> None:
        super().__init__(inner)
        self.common = common

    def forward(self, steps: Steps, batch: Batch) -> Tensor:
        if not self.training:
            return self.inner(steps, batch)
        linear = self.inner.linear
        device = batch.target.device
        is_sure = torch.arange(linear.out_features, device=device) < self.common  # the commonest words come first
        is_sure[batch.unpad(batch.target)] = True
        sure = is_sure.nonzero().squeeze(1)
        rest = (~is_sure).nonzero().squeeze(1)
        drawn = rest[torch.randperm(len(rest), device=device)[:math.ceil(self.common / 2)]]
        stands_for = len(rest) / len(drawn) if len(drawn) else 1

        # The paper's own loss runs with only these words' rows of its layer, and with the targets numbered to match.
        rows = {"linear.weight": linear.weight.index_select(0, torch.cat([sure, drawn])),
                "linear.bias": torch.cat([linear.bias[sure], linear.bias[drawn] + math.log(stands_for)])}
        renumbered = replace(batch, target=torch.searchsorted(sure, batch.target))
        return torch.func.functional_call(self.inner, rows, (steps, renumbered))


class Copying(AroundOutput):
    """The pointer-generator of See et al. 2017: p(w) = g p_vocabulary(w) + (1 - g) (attention on w in the source).

    A source word that the vocabulary lacks gets the number V + j, where j is its first position.
    """

    def __init__(self, inner: nn.Module, size: int, V: int) -> None:
        super().__init__(inner)
        self.V = V
        self.gate = nn.Linear(size, 1)

    def forward(self, steps: Steps, batch: Batch) -> Tensor:
        sentences = batch.source.sentences
        source = pointers(batch.source.words, sentences, sentences, self.V)   # (B, J)
        target = pointers(batch.target, batch.references, sentences, self.V)  # (B, I)
        can_generate = batch.unpad(target < self.V)                           # (N,) else the word must be copied
        is_target = batch.unpad(target[:, :, None] == source[:, None, :])     # (N, J)

        g = torch.sigmoid(self.gate(steps.features)).squeeze(1)  # (N,) the share that the vocabulary gets
        p_generate = g * (-self.inner(steps, batch)).exp() * can_generate
        p_copy = (1 - g) * (steps.alpha * is_target).sum(1)
        return -(p_generate + p_copy + 1e-20).log()

    def log_p(self, steps: Steps) -> Tensor:
        """(N, V + J): of generating each word, and then of copying from each position."""
        g = torch.sigmoid(self.gate(steps.features))
        return torch.cat([g.log() + self.inner.log_p(steps), ((1 - g) * steps.alpha).log()], 1)


def by_word(log_p: Tensor, source: Tensor) -> Tensor:
    """Add each position's share of `Copying.log_p` to the word that stands there. `source` is `pointers`' (N, J)."""
    J = source.shape[1]
    copied = (log_p[:, None, -J:].exp() * (source[:, :, None] == source[:, None])).sum(2).log()  # (N, J)
    log_p[:, -J:] = -torch.inf
    return log_p.scatter_(1, source, log_p.gather(1, source).logaddexp(copied))


def pointers(ids: Tensor, sentences: Sequence[Sentence], sources: Sequence[Sentence], V: int) -> Tensor:
    """The sentences' `ids`, but each <unk> whose word the source has becomes V + its first position there."""
    found = ids.cpu().numpy().copy()
    for b, i in np.argwhere(found == UNK).tolist():
        word = sentences[b].words[i]
        known = sources[b].words
        if word in known:
            found[b, i] = V + known.index(word)
    return torch.from_numpy(found).to(ids.device)
