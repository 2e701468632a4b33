"""Beam search for every model. Sampling is a beam of 1 that picks at random.

The idea: extend each unfinished sentence by its likeliest next words, keep the best few for each source, and set aside
those that have ended. `paraphrase.greedy` is the same for a beam of 1.

Shapes: B sources; R hypotheses still being written, over all sources; K next words tried for each; L words so far;
M vectors that the model attends to; A words that limits allow.
"""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import torch
from torch import Tensor

from data import BOS, EOS, PAD
from paraphrase import Step, take_rows
from paraphrase_kit.messages import UserError
from paraphrase_kit.models.fast import draw_words

MAX_BEAM = 1000
COLDEST = 1e-6  # temperature. Far below it, a 32-bit number can't tell it from 0


def check_number(name: str, value: Any, kind: type, low: float, high: float) -> None:
    if not isinstance(value, kind) or not low <= value <= high:  # type: ignore[operator]
        whole = "whole " if kind is Integral else ""
        raise UserError(f"{name.replace('_', '-')} must be a {whole}number from {low} to {high}, not {value!r}.")


@dataclass(frozen=True)
class Search:
    beam: int = 1
    length_penalty: float = 1.0  # a finished hypothesis scores log p / length ** length_penalty
    temperature: float = 0.0     # above 0, words are sampled
    no_repeat: int = 0           # no n-gram of this size comes twice
    banned: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        check_number("beam", self.beam, Integral, 1, MAX_BEAM)
        check_number("length_penalty", self.length_penalty, Real, -10, 10)
        check_number("temperature", self.temperature, Real, COLDEST if self.temperature else 0, 100)
        check_number("no_repeat", self.no_repeat, Integral, 0, 100)
        if self.temperature and self.beam > 1:
            raise UserError("words are either sampled or searched for. "
                            "Leave out --beam, or --sample and --temperature.")


GREEDY = Search()


class Limits(NamedTuple):
    words: Tensor  # (B, A) the only words that each source may get. The first is the end mark
    least: Tensor  # (B, A) how often each must come,
    most: Tensor   # (B, A) and how often it may
    floor: Tensor  # (B,) a hypothesis is given up once its log p is below this


class Hypothesis(NamedTuple):
    words: list[int]
    score: float
    attention: Tensor  # a row for each word and one for the end mark


@torch.no_grad()
def search(step: Step, state: Any, B: int, device: torch.device, max_length: int, how: Search,
           generator: torch.Generator | None = None, limits: Limits | None = None) -> list[list[Hypothesis]]:
    """For each source, up to `how.beam` different hypotheses, best first.

    A hypothesis that ends takes its place in the beam with it, so the work shrinks as the search goes on.
    """
    owner = torch.arange(B, device=device)            # (R,) the source of each hypothesis
    words = torch.full((B, 1), BOS, device=device)    # (R, 1 + L)
    log_p = torch.zeros(B, device=device)             # (R,)
    attention = torch.empty(0, device=device)         # (R, L, M)
    room = torch.full((B,), how.beam, device=device)  # (B,) places left in each beam
    finished: list[list[Hypothesis]] = [[] for _ in range(B)]

    while len(words):
        # Ask the model what comes next.
        next_log_p, alpha, state = step(state, words[:, -1])
        attention = torch.cat([attention, alpha[:, None]], 1)
        forbid(next_log_p, words[:, 1:], max_length, how)

        # A candidate is a hypothesis, its parent, with one more word. Keep the best of each source.
        if limits:
            gain, word = propose_within(take_rows(limits, owner), words, log_p, next_log_p, how, generator)
        else:
            gain, word = propose(next_log_p, how, generator)  # (R, K) each
        R, K = gain.shape
        parent = torch.arange(R, device=device).repeat_interleave(K)  # (R K,)
        word = word.flatten()
        total = log_p[parent] + gain.flatten()
        kept = best_of_each(total, owner[parent], room)

        # Set aside those that have ended.
        ended = kept[word[kept] == EOS]
        rows = parent[ended]
        scores = total[ended] / words.shape[1] ** how.length_penalty
        hypotheses = map(Hypothesis, words[rows, 1:].tolist(), scores.tolist(), attention[rows].cpu())
        for source, hypothesis in zip(owner[rows].tolist(), hypotheses, strict=True):
            finished[source].append(hypothesis)
        room -= owner[rows].bincount(minlength=B)

        # The others go on, each from its parent's state.
        going = kept[word[kept] != EOS]
        rows = parent[going]
        words = torch.cat([words[rows], word[going, None]], 1)
        log_p = total[going]
        owner = owner[rows]
        attention = attention[rows]
        state = take_rows(state, rows)

    for found in finished:
        found.sort(key=lambda hypothesis: -hypothesis.score)
    return finished


def best_of_each(total: Tensor, owner: Tensor, room: Tensor) -> Tensor:
    """The places of each source's best candidates, as many as its beam has room for."""
    best_first = total.argsort(descending=True, stable=True)
    # A stable sort by source keeps each source's candidates best first.
    order = best_first[owner[best_first].argsort(stable=True)]
    owners = owner[order]
    first_of_owner = torch.searchsorted(owners, owners)
    rank = torch.arange(len(order), device=order.device) - first_of_owner  # 0 for a source's best
    has_room = rank < room[owners]
    is_allowed = total[order].isfinite()
    return order[has_room & is_allowed]


def propose(log_p: Tensor, how: Search, generator: torch.Generator | None = None) -> tuple[Tensor, Tensor]:
    """The next words to try for each hypothesis, after their log-probabilities."""
    if not how.temperature:
        return log_p.topk(min(how.beam, log_p.shape[1]))
    below_best = log_p - log_p.amax(-1, keepdim=True)  # so that a low temperature can't round all weights to 0
    weights = (below_best / how.temperature).exp()
    word = draw_words(weights, generator)[:, None]  # stands for weights.multinomial(1)
    return log_p.gather(1, word), word


def propose_within(limits: Limits, words: Tensor, so_far: Tensor, log_p: Tensor, how: Search,
                   generator: torch.Generator | None) -> tuple[Tensor, Tensor]:
    """The same, among the words that may come once more. A sentence that owes a word ends only if it must."""
    counts = (words[:, :, None] == limits.words[:, None]).sum(1)                            # (R, A)
    allowed = log_p.gather(1, limits.words).masked_fill(counts >= limits.most, -torch.inf)  # (R, A)
    allowed[(counts < limits.least).any(1) & allowed[:, 1:].isfinite().any(1), 0] = -torch.inf
    gain, column = propose(allowed, how, generator)
    return gain.masked_fill(gain < (limits.floor - so_far)[:, None], -torch.inf), limits.words.gather(1, column)


def forbid(log_p: Tensor, words: Tensor, max_length: int, how: Search) -> None:
    """Rule out, in place, the words that may not come next."""
    L = words.shape[1]
    log_p[:, [PAD, BOS, *how.banned]] = -torch.inf
    if L == 0:  # no sentence is empty
        log_p[:, EOS] = -torch.inf
    if max_length <= L:  # only the end mark is left
        log_p[:, :EOS] = -torch.inf
        log_p[:, EOS + 1:] = -torch.inf
    n = how.no_repeat
    if 0 < n <= L:  # an earlier n-gram that starts as the hypothesis now ends may not be completed again
        grams = words.unfold(1, n, 1)        # (R, L - n + 1, n)
        ending = words[:, None, L - n + 1:]  # (R, 1, n - 1)
        starts_alike = (grams[..., :-1] == ending).all(-1)
        completions = grams[..., -1].masked_fill(~starts_alike, PAD)
        log_p.scatter_(1, completions, -torch.inf)
