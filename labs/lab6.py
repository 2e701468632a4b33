"""Lab 6: build it. The handout is labs/lab6.md. In the project's folder:

    python labs/grade.py labs/lab6.py                           checks your answers
    python labs/lab6.py "The dog chased the ball in the park."  trains your model, and paraphrases your sentences

Shapes: B sentences, J source words and I target words (padding included), V words in the vocabulary, E size of an
embedding, H size of a GRU's state, K hypotheses. ⊕ joins vectors end to end.
A row of `words` (B, J) is a source, then PAD. A row of `target` (B, I) is a reference, then EOS, then PAD.
"""

import os
import sys
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence  # noqa: F401 (for your answers)

sys.path.insert(0, os.getcwd())  # the project's folder, wherever this file is

from data import BOS, EOS, PAD, Batch  # noqa: F401 (for your answers)
from labs.experiments import building as experiment

# step(the words just written (K,), their states (K, H)) gives the next word's log-probabilities (K, V), and new states
Step = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


# Warm-ups

def shift(target: Tensor) -> Tensor:
    """A new tensor (B, I), with the word that the decoder is fed when it should say target[b, i]. The first is BOS."""
    raise NotImplementedError


class Attention(nn.Module):
    """Lab 1's additive attention, from layers: e_j = energy(tanh(query(s) + key(h_j)))."""

    def __init__(self, H: int) -> None:
        """Make three nn.Linear, each without a bias: self.query (H to H), self.key (2H to H), self.energy (H to 1)."""
        super().__init__()
        raise NotImplementedError

    def forward(self, s: Tensor, h: Tensor, is_word: Tensor) -> Tensor:
        """From s (B, H), h (B, J, 2H) and is_word (B, J), which is False at padding: the context c (B, 2H)."""
        raise NotImplementedError


# Tasks

class Encoder(nn.Module):
    def __init__(self, V: int, E: int, H: int) -> None:
        """Make self.embed, an nn.Embedding; self.gru, a bidirectional nn.GRU of one layer (E to H); and self.bridge, an
        nn.Linear (2H to H)."""
        super().__init__()
        raise NotImplementedError

    def forward(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """From words (B, J): the GRU's outputs h (B, J, 2H), and the decoder's first state s (B, H).

        s = tanh(bridge(the last forward state ⊕ the last backward state)). Padding must change neither s nor a real
        word's h. The rows come in no order of length, and the longest has no padding.
        """
        raise NotImplementedError


class Decoder(nn.Module):
    def __init__(self, V: int, E: int, H: int) -> None:
        """Make self.embed, an nn.Embedding; self.attention, your Attention; self.cell, an nn.GRUCell (2H + E to H); and
        self.output, an nn.Linear (H + 2H + E to V)."""
        super().__init__()
        raise NotImplementedError

    def forward(self, word: Tensor, s: Tensor, h: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
        """One step, by the handout's equations. From the word before (B,), the state s (B, H), h (B, J, 2H) and is_word
        (B, J): the next word's log-probabilities (B, V), and the new state (B, H)."""
        raise NotImplementedError


class Seq2Seq(nn.Module):
    def __init__(self, V: int, E: int, H: int) -> None:
        super().__init__()
        self.encoder = Encoder(V, E, H)
        self.decoder = Decoder(V, E, H)

    def forward(self, words: Tensor, target: Tensor) -> Tensor:
        """Teacher forcing. From words (B, J) and target (B, I): log_p (B, I, V), where log_p[b, i] is the decoder's
        prediction for target[b, i], after it was fed the right words before that one."""
        raise NotImplementedError


def masked_loss(log_p: Tensor, target: Tensor) -> Tensor:
    """From log_p (B, I, V) and target (B, I), one number: the mean of -log p(the target's word) over all the places
    that aren't PAD. EOS counts."""
    raise NotImplementedError


def train(model: nn.Module, optimiser: torch.optim.Optimizer, batches: Iterable[Batch], max_norm: float) -> list[float]:
    """One epoch, in training mode: a step of the optimiser for each batch. Returns each batch's masked loss.

    Call the model as model(batch.source.words, batch.target). Before each step, clip the gradient's norm to max_norm.
    """
    raise NotImplementedError


def beam_search(step: Step, s: Tensor, width: int, max_length: int) -> list[tuple[float, list[int]]]:
    """For one source, whose first state is s (1, H): the last beam, best first, as (score, words without BOS and EOS).

    The beam starts with BOS alone, at a score of 0. In a round each unfinished hypothesis gives way to its V extensions
    by one word, whose log-probability is added to the score. One that has written EOS is finished, and competes as it
    is. The `width` best of them all stay. Stop when all are finished, or after max_length rounds. width is below V.
    """
    raise NotImplementedError


if __name__ == "__main__":
    experiment.main(sys.modules[__name__], sys.argv[1:])
