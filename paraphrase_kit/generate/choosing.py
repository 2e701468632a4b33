"""From a request to an answer: search for candidates, and then check each."""

import math
from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from numbers import Integral, Real
from statistics import fmean
from typing import NamedTuple

import torch

from data import Sentence
from paraphrase_kit.generate import checks
from paraphrase_kit.generate.evidence import Evidence, framed
from paraphrase_kit.messages import UserError
from paraphrase_kit.models.bundle import MAX_TOKENS, Bounds, Decoded, ModelBundle
from paraphrase_kit.models.search import MAX_BEAM, Search, check_number
from paraphrase_kit.settings import Settings
from paraphrase_kit.text.cleaning import MAX_SENTENCE, wording
from paraphrase_kit.text.spelling import Speller, in_full
from paraphrase_kit.text.words import ENDS, tidy, without_punctuation

FREE_WIDTH = 10  # of the search for the model's own best sentences
WIDTH = 50       # of the search among the words that the evidence allows
ARTICLES = {"a", "an", "the"}
GLUE = "\0"  # no text has it, once it is tidy
TOO_LONG = f"is over the limit of {MAX_TOKENS} tokens or {MAX_SENTENCE:,} characters"


@dataclass
class Options:
    """What can be asked of `generate`, from Python and as flags."""
    n: int = 1                        # different paraphrases of each sentence
    beam: int = 1
    length_penalty: float = 1.0
    no_repeat: int = 0
    sample: bool = False              # draw z in paper B's models, and the words in paper A's
    temperature: float | None = None  # draw the words in either
    seed: int | None = None
    faithful: bool | None = None      # leave out what fails a check of the meaning. On, unless something is drawn
    novel: bool | None = None         # leave out what only repeats the input. Likewise, but on with `faithful`
    doubt: float = 2.0                # nats by which an answer's log p may lie below the input's or a better one's
    keep: Iterable[str] = ()          # phrases that must come through as they are
    first: int = 1                    # the first sentence's number: in warnings, and for the seed

    def __post_init__(self) -> None:
        check_number("n", self.n, Integral, 1, 100)
        check_number("doubt", self.doubt, Real, 0, math.inf)
        check_number("seed", 0 if self.seed is None else self.seed, Integral, -math.inf, math.inf)
        check_number("first", self.first, Integral, 0, math.inf)
        for name, switch in dict(sample=self.sample, faithful=self.faithful, novel=self.novel).items():
            if switch not in (True, False, None):
                raise UserError(f"{name} must be True or False, not {switch!r}.")
        if self.faithful is None:
            self.faithful = not self.draws
        if self.novel is None:
            self.novel = self.faithful or not self.draws
        phrases = [None] if isinstance(self.keep, str) or not isinstance(self.keep, Iterable) else list(self.keep)
        if not all(isinstance(phrase, str) and tidy(phrase) for phrase in phrases):
            raise UserError(f'keep needs a list of words or phrases, such as ["Acme Pro"], not {self.keep!r}.')
        self.keep = [tidy(str(phrase)) for phrase in phrases]

    @property
    def draws(self) -> bool:
        return bool(self.sample or self.temperature)

    def search(self, paper: str) -> Search:
        temperature = self.temperature
        if temperature is None:
            temperature = 1.0 if self.sample and paper == "A" else 0.0
        return Search(self.beam, self.length_penalty, temperature, self.no_repeat)


class Paraphrase(NamedTuple):
    text: str
    score: float
    drafts: list[str]
    tokens: list[str]


class Answer(NamedTuple):
    """If there is no paraphrase, the other fields say why."""
    paraphrases: list[Paraphrase]
    refused: str | None = None    # the check that stopped the model's own sentence
    reason: str | None = None     # what that sentence did, in words
    candidate: str | None = None  # its text, as without the checks. None if the input itself was refused


class Shortlist:
    """The different paraphrases found so far for one sentence, and the candidates that they were chosen from."""

    def __init__(self, speller: Speller, options: Options, evidence: Evidence, settings: Settings) -> None:
        self.speller = speller
        self.words = speller.source.words
        self.options = options
        self.evidence = evidence
        self.settings = settings
        self.names = {name for name in speller.names if options.novel and name not in speller.vocabulary.index}
        self.found: dict[str, Paraphrase] = {}  # by their wording
        self.offered: dict[str, Decoded] = {}   # by their text
        self.best = -math.inf  # the highest log p of a candidate that keeps the meaning, as the input itself does
        self.own_gist = self.gist(self.words)
        self.fits = not options.faithful or len(self.words) <= settings.max_length

    def wants_more(self) -> bool:
        good = [option for option in self.found.values() if self.names.issubset(option.tokens)]
        return bool(self.words) and self.fits and len(good) < self.options.n

    def log_p(self, output: Decoded) -> float:
        return output.score * (len(output.tokens) + 1) ** self.options.length_penalty

    def offer(self, outputs: Sequence[Decoded]) -> None:
        """The candidates of one search."""
        for output in outputs if self.options.draws else sorted(outputs, key=self.log_p, reverse=True):
            if self.options.draws and not self.wants_more():
                break  # of draws the first count, not the best
            log_p = self.log_p(output)
            if self.options.faithful and self.words[-1] not in ENDS:  # a mark might make a question of it
                output = output._replace(drafts=[list(framed(draft)[1:-1]) or draft for draft in output.drafts])
            if self.options.faithful and not self.stands_a_chance(output.tokens, log_p):
                continue  # most don't, which is far quicker to see than to spell them
            drafts = [self.speller.write(draft) for draft in output.drafts]
            self.offered.setdefault(drafts[-1], output)
            if not any(reason for _, reason in self.reasons(output, drafts[-1], log_p)):
                self.found.setdefault(wording(drafts[-1]), Paraphrase(drafts[-1], output.score, drafts, output.tokens))

    def stands_a_chance(self, words: list[str], log_p: float) -> bool:
        if self.best - log_p > self.options.doubt:
            return False
        return bool(self.evidence.support(framed(self.words), framed(words))) or self.gist(words) == self.own_gist

    def reasons(self, output: Decoded, text: str, log_p: float) -> Iterator[tuple[str, str]]:
        """The checks that were asked for, as `checks.reasons` gives them. They are read up to the first fault."""
        if self.options.novel and self.gist(output.tokens) == self.own_gist:
            self.best = max(self.best, log_p)
            yield "same", "only repeats the input, apart from any articles or punctuation"
        yield "keep", checks.change(self.speller.phrases_in(self.speller.text), self.speller.phrases_in(text))
        if self.options.faithful:
            if len(output.tokens) >= self.settings.max_length:
                yield "length", f"was cut off at {len(output.tokens)} tokens"
            yield from checks.reasons(self.speller, output.tokens, text, self.evidence, self.settings.parser)
            self.best = max(self.best, log_p)
            if self.best - log_p > self.options.doubt:
                yield "doubt", f"is {self.best - log_p:.1f} nats less likely than the input itself"

    def gist(self, words: list[str]) -> str:
        """Case and punctuation make no new sentence. Under the checks, nor does an article or a contraction."""
        if self.options.faithful:
            words = [word for word in in_full(words) if word not in ARTICLES]
        return wording("".join(words))

    def paraphrases(self) -> list[Paraphrase]:
        ranked = sorted(self.found.values(), key=lambda found: (len(self.names.difference(found.tokens)), -found.score))
        return ranked[:self.options.n]

    def refusal(self, unchecked: "Shortlist", is_split: bool) -> Answer:
        """What is wrong with the model's own sentence: its answer without the checks, or else its first new one."""
        if self.speller.too_long:
            return Answer([], "length", TOO_LONG)
        if not self.fits and not is_split:
            return Answer([], "length", f"has more than the {self.settings.max_length} tokens that the model can write")
        if not unchecked.offered:
            return Answer([])
        new = [text for text, output in unchecked.offered.items() if self.gist(output.tokens) != self.own_gist]
        text = [*(found.text for found in unchecked.paraphrases()), *new, *unchecked.offered][0]
        own = unchecked.offered[text]
        check, reason = next((fault for fault in self.reasons(own, text, self.log_p(own)) if fault[1]), (None, None))
        if not check:  # the searches under the checks missed it
            self.offer([own])
            return Answer(self.paraphrases())
        unknown = [word for word in without_punctuation(self.words) if word not in self.speller.vocabulary.index]
        if self.options.faithful and len(unknown) > (len(self.words) / 2 if self.settings.copy else 0):
            lacking = f"The model knows {len(self.speller.vocabulary):,} words, and not these: {', '.join(unknown)}"
            return Answer([], "unknown", f"{reason}. {lacking}", text)
        return Answer([], check, reason, text)


def choose(bundle: ModelBundle, evidence: Evidence, lines: dict[Speller, list[Speller]],
           options: Options) -> list[Answer]:
    """An answer for each line. A line comes with its sentences, and most are their own only sentence."""
    sentences = list(chain(*lines.values()))
    shortlists = {speller: Shortlist(speller, options, evidence, bundle.settings) for speller in [*lines, *sentences]}
    fill(bundle, [shortlists[sentence] for sentence in sentences], options)
    found = {line: joined([shortlists[sentence] for sentence in lines[line]]) for line in lines}
    unchecked = shortlists
    if options.faithful:
        freely = replace(options, faithful=False)
        unchecked = {line: Shortlist(line, freely, evidence, bundle.settings) for line in lines if not found[line]}
        fill(bundle, list(unchecked.values()), freely)
    return [Answer(found[line]) if found[line] else shortlists[line].refusal(unchecked[line], len(parts) > 1)
            for line, parts in lines.items()]


def fill(bundle: ModelBundle, shortlists: list[Shortlist], options: Options) -> None:
    """The model writes freely, and ever more widely until it has enough. Under the checks it soon stops that, and
    searches among the words that stand a chance.
    """
    how = options.search(bundle.settings.paper)
    generator = None
    if options.seed is not None:  # the parts of a long input differ in `first`, and so in their draws
        seed = int(options.seed) + 1_000_003 * (int(options.first) - 1)
        generator = torch.Generator(bundle.device).manual_seed(seed % 2**63)

    def search(sources: list[Sentence], width: int, bounds: Sequence[Bounds] = ()) -> list[list[Decoded]]:
        draws = width if options.draws else 1
        wide = how if options.draws else replace(how, beam=min(max(how.beam, width), MAX_BEAM))
        decoded = bundle.decode([source for source in sources for _ in range(draws)], wide, options.sample, True,
                                generator, bounds=[each for each in bounds for _ in range(draws)])
        return [list(chain(*decoded[i:i + draws])) for i in range(0, len(decoded), draws)]

    if options.faithful and options.novel:  # most sentences of open text can get no edit at all
        shortlists = [shortlist for shortlist in shortlists if shortlist.evidence.possible(framed(shortlist.words))]
    first = options.n if options.draws else max(how.beam, options.n + bool(options.novel))
    for width in [1, FREE_WIDTH] if options.faithful else [first, 3 * first, 9 * first, 27 * first]:
        waiting = [shortlist for shortlist in shortlists if shortlist.wants_more()]
        found = search([shortlist.speller.source for shortlist in waiting], width)
        for shortlist, outputs in zip(waiting, found, strict=True):
            shortlist.offer(outputs)
    waiting = [shortlist for shortlist in shortlists if options.faithful and shortlist.wants_more()]
    sources = [glued(shortlist.speller.source, bundle.vocabulary.index) for shortlist in waiting]
    bounds = [(*checks.limits(source.words, shortlist.evidence), shortlist.best - options.doubt)
              for source, shortlist in zip(sources, waiting, strict=True)]
    for shortlist, outputs in zip(waiting, search(sources, max(WIDTH, 4 * options.n), bounds), strict=True):
        shortlist.offer([unglued(output) for output in outputs])


def unglued(output: Decoded) -> Decoded:
    return Decoded([GLUE.join(draft).split(GLUE) if draft else [] for draft in output.drafts], [], output.score)


def joined(sentences: list[Shortlist]) -> list[Paraphrase]:
    """A line's paraphrases from those of its sentences: the kth has each sentence's kth, or its last.

    A sentence without an answer stays as it is, if another has one.
    """
    answers = [sentence.paraphrases() for sentence in sentences]
    if len(answers) == 1:
        return answers[0]
    spellers = [sentence.speller for sentence in sentences]
    found = []
    for k in range(max(map(len, answers))):
        changed = {i: answer[:k + 1][-1] for i, answer in enumerate(answers) if answer}
        tokens = [changed[i].tokens if i in changed else speller.source.words for i, speller in enumerate(spellers)]
        drafts = []
        for texts in zip(*(part.drafts for part in changed.values()), strict=True):  # one decoder's
            written = dict(zip(changed, texts, strict=True))
            drafts.append(" ".join(speller.ended(written.get(i, speller.text)) for i, speller in enumerate(spellers)))
        found.append(Paraphrase(drafts[-1], fmean(part.score for part in changed.values()), drafts, [*chain(*tokens)]))
    return found


def glued(source: Sentence, known: Container[str]) -> Sentence:
    """With each run of unknown words as one token. A model that seldom had to copy can't copy two words in a row."""
    words = source.words
    ends = [j for j, word in enumerate(words) if j + 1 == len(words) or word in known or words[j + 1] in known]
    tokens = [GLUE.join(source.tokens[before + 1:end + 1]) for before, end in pairwise([-1, *ends])]
    if not source.heads:
        return Sentence(tokens)
    return Sentence(tokens, [bisect_left(ends, source.heads[j]) for j in ends], [source.labels[j] for j in ends])
