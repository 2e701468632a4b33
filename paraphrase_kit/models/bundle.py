"""A model with its vocabulary and settings: tokens in, tokens out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

import paraphrase
from data import BOS, EOS, PAD, UNK, Sentence, Source, Vocabulary, make_source, padded, pieces
from paraphrase_kit.messages import progress
from paraphrase_kit.models.build import build_model
from paraphrase_kit.models.gcn_additions import by_word, pointers
from paraphrase_kit.models.parts import Parts
from paraphrase_kit.models.search import GREEDY, Hypothesis, Limits, Search, search
from paraphrase_kit.settings import Settings
from redecode import Draft, State

ROWS = 512        # hypotheses searched together
MAX_TOKENS = 200  # in a source
Bounds = tuple[Counter[str], Counter[str], float]  # how often an output must and may have each word; its least log p


class Decoded(NamedTuple):
    drafts: list[list[str]]  # each decoder's tokens, in lower case
    chain: list[Hypothesis]  # each decoder's ids, and its attention on what it reads: the source, or the draft before
    score: float

    @property
    def tokens(self) -> list[str]:
        return self.drafts[-1]


class ModelBundle:
    def __init__(self, settings: Settings, vocabulary: Vocabulary, device: torch.device, parts: Parts) -> None:
        self.settings = settings
        self.vocabulary = vocabulary
        self.device = device
        self.parts = parts
        self.model = build_model(settings, vocabulary, parts).to(device).eval()

    @torch.no_grad()
    def decode(self, sources: Sequence[Sentence], how: Search = GREEDY, sample_z: bool = False,
               replace_unk: bool = False, generator: torch.Generator | None = None,
               in_full: bool = True, bounds: Sequence[Bounds] = ()) -> list[list[Decoded]]:
        """Each source's outputs, best first. The default is the papers' greedy decoding."""
        # A model that copies has better words than <unk>, and one without attention has none to put in its place.
        if replace_unk and (self.settings.copy or not self.settings.attention):
            how = replace(how, banned=(UNK,))
        results: list[list[Decoded]] = [[] for _ in sources]
        for rows in search_batches(sources, how):
            source = make_source([sources[row] for row in rows], self.vocabulary).to(self.device)
            if sample_z and self.settings.paper == "B":
                source.noise = torch.randn(len(rows), self.settings.latent, device=self.device, generator=generator)
            state, drafts = self.start(source)
            limits = self.limits(source.sentences, [bounds[row] for row in rows]) if bounds else None
            found = self.search(state, len(rows), how, generator, in_full, limits)
            for b, row in enumerate(rows):
                earlier = [as_hypothesis(draft, b) for draft in drafts]
                results[row] = [self.spell([*earlier, last], sources[row], replace_unk) for last in found[b]]
        return results

    def write(self, sources: Sequence[Sentence], how: Search = GREEDY,
              replace_unk: bool = False) -> list[list[list[str]]]:
        """For each decoder, its best sentence for each source."""
        written: list[list[list[str]]] = [[[] for _ in sources] for _ in range(self.settings.decoders)]
        for rows in progress(search_batches(sources, how), "decoding", "batches"):
            found = self.decode([sources[row] for row in rows], how, replace_unk=replace_unk, in_full=replace_unk)
            for row, outputs in zip(rows, found, strict=True):
                for k, words in enumerate(outputs[0].drafts if outputs else []):
                    written[k][row] = words
        return written

    def search(self, state: Any, B: int, how: Search, generator: torch.Generator | None = None,
               in_full: bool = True, limits: Limits | None = None) -> list[list[Hypothesis]]:
        """Greedy decoding is the paper's own. `in_full` goes over its sentences again, for scores and attention."""
        def allowed_step(state: Any, word: Tensor) -> tuple[Tensor, Tensor, Any]:
            log_p, alpha, state = self.step(state, word)
            log_p[:, list(how.banned)] = -torch.inf
            return log_p, alpha, state

        if limits or how != Search(length_penalty=how.length_penalty, banned=how.banned):
            return search(self.step, state, B, self.device, self.settings.max_length, how, generator, limits)
        written = paraphrase.greedy(allowed_step, state, B, self.settings.max_length, self.device)
        if not in_full:
            return [[Hypothesis(row, 0, torch.empty(0))] for row in written]
        words = padded([[BOS, *row, EOS] for row in written], max(map(len, written)) + 2).to(self.device)
        gains, alphas = [], []
        for (log_p, alpha), word in zip(self.follow(state, words[:, :-1]), words[:, 1:].T, strict=True):
            gains.append(log_p.gather(1, word[:, None])[:, 0].masked_fill(word == PAD, 0))
            alphas.append(alpha)
        totals, attention = torch.stack(gains).sum(0).tolist(), torch.stack(alphas, 1).cpu()
        return [[Hypothesis(row, totals[b] / (len(row) + 1) ** how.length_penalty, attention[b, :len(row) + 1])]
                for b, row in enumerate(written)]

    def follow(self, state: Any, previous: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Feed the model given words (B, I). After each: the next word's log-probabilities, and the attention."""
        for word in previous.T:
            log_p, alpha, state = self.step(state, word)
            yield log_p, alpha

    def start(self, source: Source) -> tuple[Any, Sequence[Draft]]:
        """The first state for `step`, and the drafts that came before it."""
        state = self.model.start(source)
        if isinstance(state, State):
            return state._replace(drafts=()), state.drafts
        if self.settings.copy:
            return (state, pointers(source.words, source.sentences, source.sentences, len(self.vocabulary))), ()
        return state, ()

    def step(self, state: Any, word: Tensor) -> tuple[Tensor, Tensor, Any]:
        """The model's `step`. A word that was copied from beyond the vocabulary has no vector, and is read as <unk>."""
        if not self.settings.copy:
            return self.model.step(state, word)
        state, source = state
        log_p, alpha, state = self.model.step(state, word.masked_fill(word >= len(self.vocabulary), UNK))
        return by_word(log_p, source), alpha, (state, source)

    def limits(self, sources: Sequence[Sentence], bounds: Sequence[Bounds]) -> Limits:
        """The bounds in numbers. A word that the model can neither write nor copy becomes PAD, which never comes."""
        V = len(self.vocabulary)
        rows = []
        for source, (least, most, _) in zip(sources, bounds, strict=True):
            unknown = {word: V + source.words.index(word) if self.settings.copy else UNK for word in source.words}
            ids = {word: self.vocabulary.index.get(word, unknown.get(word, PAD)) for word in most}
            must, may = (Counter(ids[word] for word in counts.elements()) for counts in (least, most))
            rows.append(torch.tensor([(EOS, 0, 1), *((i, must[i], may[i]) for i in may)], device=self.device))
        floor = torch.tensor([floor for *_, floor in bounds], device=self.device)
        return Limits._make([*pad_sequence(rows, batch_first=True).unbind(2), floor])

    def spell(self, chain: list[Hypothesis], source: Sentence, replace_unk: bool) -> Decoded:
        """Ids to words. An <unk> can give way to the word that the decoder attended to most, in what it was reading."""
        V = len(self.vocabulary)
        drafts = []
        read = source.words
        for hypothesis in chain:
            tokens = []
            for i, word in enumerate(hypothesis.words):
                if word >= V:  # it was copied
                    tokens.append(read[word - V])
                elif word == UNK and replace_unk:
                    tokens.append(read[int(hypothesis.attention[i, :len(read)].argmax())])
                else:
                    tokens.append(self.vocabulary.words[word].lower())
            drafts.append(tokens)
            read = tokens or read[:1]
        return Decoded(drafts, chain, chain[-1].score)


def search_batches(sources: Sequence[Sentence], how: Search) -> list[np.ndarray]:
    """The rows to search together, by length. A source that is empty or over the limit gets no output."""
    lengths = np.array([len(source.tokens) for source in sources], int)
    order = lengths.argsort(kind="stable")
    fits = (lengths[order] > 0) & (lengths[order] <= MAX_TOKENS)
    return pieces(order[fits], max(ROWS // how.beam, 1))


def as_hypothesis(draft: Draft, b: int) -> Hypothesis:
    """An earlier decoder's draft of sentence b, in the form that the search gives the last one's."""
    words = [word for word in draft.words[b].tolist() if word not in (PAD, EOS)]
    return Hypothesis(words, 0, draft.attention[b].cpu())
