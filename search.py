"""One search for every model. Greedy decoding is a beam of 1, and sampling is a beam of 1 that picks at random.

Shapes: R hypotheses still being written, over all sentences of the batch; K next words tried for each.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from data import BOS, EOS, PAD
from fast import draw_words, top_k
from storage import UserError

MAX_BEAM = 1000
Step = Callable[[list[Tensor], Tensor], tuple[Tensor, Tensor, list[Tensor]]]


@dataclass(frozen=True)
class Search:
    beam: int = 1
    length_penalty: float = 1.0  # a finished hypothesis scores log p / length ** length_penalty
    temperature: float = 0.0     # above 0, words are sampled
    no_repeat: int = 0           # no n-gram of this size comes twice
    banned: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        for flag, value, low, high in [("--beam", self.beam, 1, MAX_BEAM),
                                       ("--length-penalty", self.length_penalty, -10, 10),
                                       ("--temperature", self.temperature, 0, 100),
                                       ("--no-repeat", self.no_repeat, 0, 100)]:
            if not low <= value <= high:
                raise UserError(f"{flag} goes from {low} to {high}, not {value}.")
        if self.temperature and self.beam > 1:
            raise UserError("words are either sampled or searched for. "
                            "Leave out --beam, or --sample and --temperature.")


class Hypothesis(NamedTuple):
    words: list[int]
    score: float
    attention: Tensor  # a row for each word and one for the end mark


@torch.no_grad()
def search(step: Step, state: list[Tensor], max_length: int, how: Search) -> list[list[Hypothesis]]:
    """For each sentence, up to `how.beam` different hypotheses, best first. One that ends takes its place in the beam
    with it, so the work shrinks as the search goes on."""
    B, device = len(state[0]), state[0].device
    sentence = torch.arange(B, device=device)           # (R,) whose hypothesis each row is
    words = torch.full((B, 1), BOS, device=device)      # (R, length so far + 1)
    log_p = torch.zeros(B, device=device)               # (R,)
    room = torch.full((B,), how.beam, device=device)    # (B,) places left in each beam
    finished: list[list[Hypothesis]] = [[] for _ in range(B)]
    attention = None

    while len(words):
        next_log_p, alpha, state = step(state, words[:, -1])
        attention = alpha[:, None] if attention is None else torch.cat([attention, alpha[:, None]], 1)
        forbid(next_log_p, words[:, 1:], max_length, how)
        gain, word = propose(next_log_p, how)           # (R, K)
        total, word = (log_p[:, None] + gain).flatten(), word.flatten()
        parent = torch.arange(len(words), device=device).repeat_interleave(gain.shape[1])

        # Order the candidates by sentence and then by score, and keep as many as each beam has room for.
        order = total.argsort(descending=True, stable=True)
        owner, by_owner = sentence[parent[order]].sort(stable=True)
        order, rank = order[by_owner], torch.arange(len(order), device=device) - torch.searchsorted(owner, owner)
        kept = order[(rank < room[owner]) & total[order].isfinite()]
        ended, going = kept[word[kept] == EOS], kept[word[kept] != EOS]

        rows, scores = parent[ended], total[ended] / words.shape[1] ** how.length_penalty
        hypotheses = map(Hypothesis, words[rows, 1:].tolist(), scores.tolist(), attention[rows].cpu())
        for b, hypothesis in zip(sentence[rows].tolist(), hypotheses, strict=True):
            finished[b].append(hypothesis)
        room -= sentence[rows].bincount(minlength=B)

        rows = parent[going]
        words = torch.cat([words[rows], word[going, None]], 1)
        sentence, log_p, attention = sentence[rows], total[going], attention[rows]
        state = [part.index_select(0, rows) for part in state]
    return [sorted(hypotheses, key=lambda hypothesis: -hypothesis.score) for hypotheses in finished]


def forbid(log_p: Tensor, words: Tensor, max_length: int, how: Search) -> None:
    """Rule out, in place, the words that may not come next."""
    length, n = words.shape[1], how.no_repeat
    log_p[:, [PAD, BOS, *how.banned] + ([EOS] if length == 0 else [])] = -torch.inf
    if length >= max_length:
        log_p[:, :EOS] = log_p[:, EOS + 1:] = -torch.inf
    if 0 < n <= length:
        # An earlier n-gram that starts as the hypothesis now ends may not be completed again.
        grams = words.unfold(1, n, 1)  # (R, length - n + 1, n)
        repeats = (grams[..., :-1] == words[:, None, length - n + 1:]).all(-1)
        log_p.scatter_(1, grams[..., -1].masked_fill(~repeats, PAD), -torch.inf)


def propose(log_p: Tensor, how: Search) -> tuple[Tensor, Tensor]:
    """The next words to try for each hypothesis, with their log-probabilities."""
    if how.temperature:
        word = draw_words(((log_p - log_p.amax(-1, keepdim=True)) / how.temperature).exp())[:, None]
        return log_p.gather(1, word), word
    return top_k(log_p, how.beam)
