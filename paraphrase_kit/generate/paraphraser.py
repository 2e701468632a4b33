"""A trained model put to use: from the user's text to paraphrases."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch

from data import Sentence
from paraphrase_kit.corpus.examples import view
from paraphrase_kit.corpus.parsing import analyse
from paraphrase_kit.corpus.words import read_words, tidy
from paraphrase_kit.files import MAX_SENTENCE, UserError, note, wording
from paraphrase_kit.generate import tracing
from paraphrase_kit.generate.checks import FRAME_WORDS, FREE_WORDS, ONE_WORD, fault, quotas
from paraphrase_kit.generate.page import Page
from paraphrase_kit.generate.spelling import Writer, keeps, openers, split_sentences
from paraphrase_kit.models.parts import Parts
from paraphrase_kit.models.search import MAX_BEAM, Search
from paraphrase_kit.models.system import MAX_TOKENS, Output, System
from paraphrase_kit.train import runfolder

RETRIES = 3       # times that the search is widened to find enough different sentences
WIDTH = 120       # of the search for a faithful paraphrase

Input = str | Sentence | tuple[str, Sentence]  # text, a tree, or both, as `conllu.read_conllu` gives them


class Paraphrase(NamedTuple):
    text: str
    score: float
    drafts: list[str]
    tokens: list[str]


class Answer(NamedTuple):
    paraphrases: list[Paraphrase]
    refused: str | None = None  # where the checks left no paraphrase: the one that refused the best candidate


class Request(NamedTuple):
    """The options of `Paraphraser.answers`, checked."""
    n: int
    how: Search
    sample: bool
    novel: bool
    keep: list[str]

    @property
    def draws(self) -> bool:
        return self.sample or self.how.temperature > 0


def unpack(sentence: Input, number: int) -> tuple[str, Sentence | None]:
    """An input's text, and its tokens and tree if it brings them."""
    match sentence:
        case str():
            return tidy(sentence), None
        case Sentence():
            text, tree = "", sentence
        case (str() as text, Sentence() as tree):
            pass
        case _:
            raise UserError(f"sentence {number} (counting from 1) is {sentence!r:.40}, not text. "
                            "Give a string, or a data.Sentence.")
    J = len(tree.tokens)
    if isinstance(tree.tokens, str) or not all(isinstance(token, str) and token for token in tree.tokens):
        raise UserError(f"sentence {number}: its tokens must be a list of words.")
    if len(tree.heads) not in (0, J) or len(tree.labels) != len(tree.heads):
        raise UserError(f"sentence {number} has {J} tokens, {len(tree.heads)} heads and {len(tree.labels)} labels. "
                        "Give one of each for every token.")
    if not all(head in range(J) for head in tree.heads):
        raise UserError(f"sentence {number}: a head is a position from 0 to {J - 1}, and a root has its own.")
    return tidy(text), tree


def whole_number(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise UserError(f"{name} must be a whole number, not {value!r}.") from None


def read_phrases(keep: Iterable[str]) -> list[str]:
    if isinstance(keep, str):
        raise UserError(f"give keep a list of phrases, such as [{keep!r}], not one string.")
    phrases = []
    for phrase in keep:
        if not isinstance(phrase, str) or not tidy(phrase):
            raise UserError(f"--keep needs a word or a phrase, not {phrase!r}.")
        phrases.append(tidy(phrase))
    return phrases


class Paraphraser:
    """What `paraphrase.load` returns."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.settings = system.settings
        self.vocabulary = system.vocabulary

    @classmethod
    def load(cls, run: Path, device: str | torch.device = "auto", parts: Parts | None = None,
             parser: str | None = None) -> "Paraphraser":
        return cls(runfolder.load(run, device, parts, parser))

    # Text to tokens, and back

    @cached_property
    def usual(self) -> dict[str, str]:
        """Each word's usual spelling in training."""
        return {word: self.vocabulary.words[i] for word, i in self.vocabulary.index.items()}

    def read(self, texts: Sequence[Input], first: int = 1, may_lose: bool = True) -> list[Sentence]:
        """The user's sentences as the model sees them. One that can't be paraphrased has no tokens."""
        inputs = [unpack(text, number) for number, text in enumerate(texts, first)]
        parsed = iter(self.parse([text for text, tree in inputs if tree is None]))
        sentences = []
        for number, (text, tree) in enumerate(inputs, first):
            sentence = next(parsed) if tree is None else tree
            if not self.settings.needs_trees:
                sentence = Sentence(sentence.tokens)
            elif len(sentence.heads) != len(sentence.tokens):
                raise UserError(f"sentence {number} has no tree, which this model needs. Give its heads and labels.")
            sentence = view(sentence, self.settings)
            if len(text) > MAX_SENTENCE or len(sentence.tokens) > MAX_TOKENS:
                note(f"Line {number} is over the limit of {MAX_TOKENS} tokens or {MAX_SENTENCE:,} characters. "
                     "Its output is empty.")
                sentence = Sentence([])
            elif may_lose and len(sentence.tokens) > self.settings.max_length:
                note(f"Line {number} has {len(sentence.tokens)} tokens. "
                     f"The model writes at most {self.settings.max_length}, so some may be lost.")
            sentences.append(sentence)
        return sentences

    def parse(self, texts: Sequence[str]) -> list[Sentence]:
        """Plain text to tokens, and to trees if the model reads them."""
        s = self.settings
        texts = [text if len(text) <= MAX_SENTENCE else "" for text in texts]
        if not any(texts):
            return [Sentence([]) for _ in texts]
        if not s.given_trees:
            return read_words(texts, lambda plain: analyse(plain, s.parser, s.needs_trees), self.usual)
        if s.needs_trees:
            raise UserError("this run was trained on given trees, and a parser's would not match them. Give the "
                            "sentences as CoNLL-U: --input FILE.conllu, or conllu.read_conllu(FILE) from Python.")
        return read_words(texts, lambda plain: [Sentence(text.split()) for text in plain], self.usual)

    def written(self, output: Output, writer: Writer) -> Paraphrase:
        drafts = []
        for k, tokens in enumerate(output.drafts):
            reads_source = k == 0 and self.settings.attention and output.attention
            drafts.append(writer.write(tokens, output.attention[0].tolist() if reads_source else ()))
        return Paraphrase(drafts[-1], output.score, drafts, output.tokens)

    def unknown_names(self, source: Sentence) -> set[str]:
        """The words with a capital inside a sentence that the vocabulary lacks, in lower case."""
        names = set()
        for token, opens in zip(source.tokens, openers(source.tokens), strict=True):
            if token[0].isupper() and not opens and token.lower() not in self.vocabulary.index:
                names.add(token.lower())
        return names

    # Text to text

    def generate(self, sentences: Iterable[Input], n: int = 1, **options: Any) -> list[list[str]]:
        """The texts of `paraphrases`, which lists the options."""
        return [[option.text for option in found] for found in self.paraphrases(sentences, n, **options)]

    def paraphrases(self, sentences: Iterable[Input], n: int = 1, beam: int = 1, sample: bool = False,
                    temperature: float | None = None, novel: bool = False, no_repeat: int = 0,
                    length_penalty: float = 1.0, seed: int | None = None, first: int = 1, faithful: bool = False,
                    keep: Iterable[str] = ()) -> list[list[Paraphrase]]:
        """Up to n different paraphrases of each sentence, best first, with their scores and drafts.

        `sample` draws z in paper B's models and words in paper A's; a `temperature` draws words in either.
        `novel` leaves out any that only repeat the input, and puts first those that keep its unknown names.
        `faithful` leaves out any that fail a check of the meaning, and `keep` any that lose one of these phrases.
        The sentences are numbered from `first`: in warnings, and for the `seed`.
        """
        answers = self.answers(sentences, n, beam, sample, temperature, novel, no_repeat, length_penalty, seed, first,
                               faithful, keep)
        return [answer.paraphrases for answer in answers]

    def answers(self, sentences: Iterable[Input], n: int = 1, beam: int = 1, sample: bool = False,
                temperature: float | None = None, novel: bool = False, no_repeat: int = 0,
                length_penalty: float = 1.0, seed: int | None = None, first: int = 1, faithful: bool = False,
                keep: Iterable[str] = ()) -> list[Answer]:
        """As `paraphrases`, and for a sentence that the checks leave without one, the reason."""
        if isinstance(sentences, str | Sentence) or not isinstance(sentences, Iterable):
            raise UserError('give a list of sentences, such as ["a sentence"], not one string.')
        if not 1 <= whole_number("-n", n) <= 100:
            raise UserError(f"-n goes from 1 to 100, not {n}.")
        if temperature is None:
            temperature = 1.0 if sample and self.settings.paper == "A" else 0.0
        how = Search(whole_number("--beam", beam), length_penalty, temperature, whole_number("--no-repeat", no_repeat))
        request = Request(int(n), how, sample, novel or faithful, read_phrases(keep))

        generator = self.generator(seed, first)

        sentences = list(sentences)
        sources = self.read(sentences, first, may_lose=not faithful)
        inputs = [unpack(sentence, first) for sentence in sentences]
        writers = []
        for (text, _), source in zip(inputs, sources, strict=True):
            writers.append(Writer(source, text, self.usual, request.keep))
        if not faithful:
            return self.collect(writers, request, generator)
        answers = []
        for writer, (_, tree) in zip(writers, inputs, strict=True):
            answers.append(self.faithful_line(writer, tree is None, request, generator))
        return answers

    def generator(self, seed: int | None, first: int) -> torch.Generator | None:
        """A call's own random numbers. The parts of a long input differ in `first`, and so in their draws."""
        if seed is None:
            return None
        seed = whole_number("--seed", seed) + 1_000_003 * (first - 1)
        return torch.Generator(self.system.device).manual_seed(seed % 2**63)

    def collect(self, writers: list[Writer], request: Request,
                generator: torch.Generator | None = None) -> list[Answer]:
        """Search for all sentences at once, and then more widely for those that still lack paraphrases."""
        shortlists = [Shortlist(writer, request, self.unknown_names(writer.source)) for writer in writers]
        how = request.how
        width = request.n
        if not request.draws:
            width = max(how.beam, request.n + 1 if request.novel else request.n)
        for _ in range(1 + RETRIES):
            todo = [shortlist for shortlist in shortlists if shortlist.wants_more()]
            if request.draws:
                todo = [shortlist for shortlist in todo for _ in range(width)]
            else:
                how = replace(how, beam=min(width, MAX_BEAM))
            sources = [shortlist.writer.source for shortlist in todo]
            decoded = self.system.decode(sources, how, request.sample, replace_unk=True, generator=generator)
            for shortlist, outputs in zip(todo, decoded, strict=True):
                if request.draws and not shortlist.wants_more():
                    continue  # the first draws count, not the best
                for output in outputs:
                    shortlist.offer(self.written(output, shortlist.writer))
            width *= 3
        return [shortlist.answer() for shortlist in shortlists]

    def faithful_line(self, line: Writer, is_plain: bool, request: Request,
                      generator: torch.Generator | None) -> Answer:
        """Paraphrase a line's sentences one by one. One that gets no answer stays as it is, if another gets one."""
        if not line.source.tokens:
            return Answer([])
        texts = split_sentences(line.text, request.keep)
        if len(texts) == 1 or not is_plain:
            return self.faithful_sentence(line, request, generator)
        writers = []
        for text, sentence in zip(texts, self.parse(texts), strict=True):
            writers.append(Writer(view(sentence, self.settings), text, self.usual, request.keep))
        return joined(writers, [self.faithful_sentence(writer, request, generator) for writer in writers])

    def faithful_sentence(self, writer: Writer, request: Request, generator: torch.Generator | None) -> Answer:
        """A wide search, which spends no time on words that the checks would refuse.

        In a long sentence, slips in its small words can still fill the beam. So a second search holds those fast too.
        """
        if not 0 < len(writer.source.tokens) <= self.settings.max_length:
            return Answer([], "length")
        width = max(WIDTH, 4 * request.n)
        sources = [writer.source] * width if request.draws else [writer.source]
        how = request.how if request.draws else replace(request.how, beam=max(request.how.beam, width))
        shortlist = Shortlist(writer, request, set())
        for free in FREE_WORDS, FRAME_WORDS:
            narrowed = self.within_meaning(how, writer.source, free)
            decoded = self.system.decode(sources, narrowed, request.sample, replace_unk=True, generator=generator)
            for output in itertools.chain.from_iterable(decoded):
                if refused := fault(writer.source.words, output.tokens):
                    shortlist.refuse(refused)
                else:
                    shortlist.offer(self.written(output, writer))
                if not shortlist.wants_more():
                    return shortlist.answer()
        return shortlist.answer()

    def within_meaning(self, how: Search, source: Sentence, free: frozenset[str]) -> Search:
        """A search that writes each word as often as the source does, but for those that are free."""
        counts = quotas(source.words, free)
        ids = dict(self.vocabulary.index)
        if self.settings.copy:
            for j, word in enumerate(source.words):
                ids.setdefault(word, len(self.vocabulary) + j)  # see gcn_additions.Copying
        groups = defaultdict(list)  # the ids that can stand for each word
        banned = []
        for spelling, i in ids.items():
            word = ONE_WORD.get(spelling, spelling)
            if word in counts:
                groups[word].append(i)
            elif word not in free and word != "'s":  # which may be `is` or a possessive
                banned.append(i)
        return replace(how, banned=tuple(banned),
                       quotas=tuple((tuple(group), counts[word]) for word, group in groups.items()))

    # Looking inside

    def trace(self, sentence: Input) -> tracing.Trace:
        """The tree, the gates, z, and each decoder's attention and word probabilities, for one sentence."""
        source, = self.read([sentence])
        if not source.tokens:
            raise UserError(f"there is no word to explain in that sentence. Give one of 1 to {MAX_TOKENS} tokens.")
        text, _ = unpack(sentence, 1)
        writer = Writer(source, text, self.usual)
        return tracing.trace(self.system, source, lambda output: self.written(output, writer).text)

    def explain(self, sentence: Input) -> Page:
        """A self-contained HTML page on how the model reads this sentence. A notebook shows it inline."""
        text, _ = unpack(sentence, 1)
        return tracing.explain(self.system, text, self.trace(sentence))


class Shortlist:
    """The different paraphrases found so far for one sentence."""

    def __init__(self, writer: Writer, request: Request, names: set[str]) -> None:
        self.writer = writer
        self.request = request
        self.names = names if request.novel else set()
        self.found: dict[str, Paraphrase] = {}  # by their wording
        self.refused: str | None = None

    def offer(self, option: Paraphrase) -> None:
        source = self.writer.source
        if self.request.novel and wording("".join(option.tokens)) == wording("".join(source.words)):
            self.refuse("same")
        elif not keeps(self.request.keep, self.writer.text, option.text):
            self.refuse("keep")
        else:
            self.found.setdefault(wording(option.text), option)

    def refuse(self, check: str) -> None:
        if self.refused in (None, "same"):  # the best candidate that is no copy tells most
            self.refused = check

    def lost_names(self, option: Paraphrase) -> int:
        return len(self.names.difference(option.tokens))

    def wants_more(self) -> bool:
        good = [option for option in self.found.values() if not self.lost_names(option)]
        return bool(self.writer.source.tokens) and len(good) < self.request.n

    def answer(self) -> Answer:
        ranked = sorted(self.found.values(), key=lambda option: (self.lost_names(option), -option.score))
        return Answer(ranked[:self.request.n], None if ranked else self.refused)


def joined(writers: list[Writer], answers: list[Answer]) -> Answer:
    """One answer for a line from those for its sentences: the kth paraphrase has each sentence's kth, or its last."""
    n = max(len(answer.paraphrases) for answer in answers)
    if n == 0:
        return Answer([], next((answer.refused for answer in answers if answer.refused), None))
    found = []
    for k in range(n):
        parts = [answer.paraphrases[:k + 1][-1] if answer.paraphrases else None for answer in answers]
        changed = [part for part in parts if part]
        drafts = []
        for decoder in range(len(changed[0].drafts)):
            texts = [writer.ended(part.drafts[decoder]) if part else writer.text
                     for writer, part in zip(writers, parts, strict=True)]
            drafts.append(" ".join(texts))
        tokens = []
        for writer, part in zip(writers, parts, strict=True):
            tokens += part.tokens if part else writer.source.words
        found.append(Paraphrase(drafts[-1], fmean(part.score for part in changed), drafts, tokens))
    return Answer(found)
