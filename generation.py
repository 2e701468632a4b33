"""A trained model put to use: from sentences to the search's hypotheses, and from those to paraphrases and pictures.

Shapes: J source words, I words written (the end mark included), V words in the vocabulary, Z size of z.
"""

import itertools
import operator
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

import figures
import runfolder
from data import BOS, EOS, MARKS, PAD, UNK, Dataset, Examples, Source, Vocabulary, pieces, view
from gcn import Seq2Seq
from hyperparameters import Settings
from parsing import Sentence, analyse
from redecode import ReDecode, SearchState
from search import MAX_BEAM, Hypothesis, Search, search
from storage import MAX_SENTENCE, UserError, note, wording
from text import (
    FRAME_WORDS,
    FREE_WORDS,
    ONE_WORD,
    Writer,
    fault,
    keeps,
    openers,
    quotas,
    read_words,
    split_sentences,
    tidy,
)

ROWS = 512        # hypotheses searched together
MAX_TOKENS = 200  # in a sentence to paraphrase
RETRIES = 3       # times that the search is widened to find enough different sentences
WIDTH = 120       # of the search for a faithful paraphrase
DRAWS = 8         # of z, on the page of `explain`
RUNNERS_UP = 3    # beside each word there

Input = str | Sentence | tuple[str, Sentence]  # text, a tree, or both, as `parsing.read_conllu` gives them
Parts = Mapping[str, type[nn.Module]]          # the user's own classes, for "gcn" and "attention"


class Output(NamedTuple):
    drafts: list[list[str]]  # each decoder's tokens, in lower case
    attention: list[Tensor]  # each decoder's attention on what it reads: the source, or the draft before
    score: float

    @property
    def tokens(self) -> list[str]:
        return self.drafts[-1]


class Paraphrase(NamedTuple):
    text: str
    score: float
    drafts: list[str]
    tokens: list[str]


class Answer(NamedTuple):
    paraphrases: list[Paraphrase]
    refused: str | None = None  # where the checks left no paraphrase: the one that refused the best candidate


class Trace(NamedTuple):
    """What a model computes as it decodes one sentence greedily. The tensors are on the CPU."""
    text: str                    # the paraphrase
    tokens: list[str]            # the J source tokens
    heads: Tensor                # (J,) each token's head, and a root's own position. Empty if no tree is read
    labels: list[str]            # the label of the arc from that head
    adjacency: Tensor            # (J, J) 1 at [u, v] if token u is the head of token v
    gates: list[Tensor]          # for each of our GCN layers (J, 2): each token's arc, downwards and upwards
    drafts: list[list[str]]      # for each decoder its I tokens
    attention: list[Tensor]      # for each decoder (I, J). A later decoder's columns are the draft before
    probabilities: list[Tensor]  # for each decoder (I, len(words))
    words: list[str]             # the vocabulary, and after it the source's tokens if the model can copy
    z: Tensor | None             # (Z,) in paper B's models
    chosen: list[Tensor]         # for each decoder (I,): the column of `probabilities` that it took at each step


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


def pick_device(name: str | torch.device) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise UserError(f"can't use the device {name}. Choose auto, cpu, cuda, or one GPU as in cuda:1.")
    if device.type == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise UserError(f"torch finds no CUDA device for {name}. Use --device cpu, or install a CUDA build of torch.")
    if device.index is None:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
        return torch.device("cuda", torch.cuda.current_device())
    if device.index >= torch.cuda.device_count():
        raise UserError(f"there is no device {name}. The last GPU is cuda:{torch.cuda.device_count() - 1}.")
    return device


def search_batches(dataset: Dataset, how: Search) -> list[np.ndarray]:
    """The rows to search together, by length. A source that is empty or over the limit gets no output."""
    lengths = dataset.source_lengths
    order = lengths.argsort(kind="stable")
    fits = (lengths[order] > 0) & (lengths[order] <= MAX_TOKENS)
    return pieces(order[fits], max(ROWS // how.beam, 1))


def check_parts(run: Path, recorded: Mapping[str, str], parts: Parts) -> None:
    """A run records only its parts' names. The classes come from the caller, so opening a run imports nothing."""
    given = {role: getattr(part, "__name__", repr(part)) for role, part in parts.items()}
    if given == recorded:
        return
    if not recorded:
        raise UserError(f"{run} was trained without parts, so it can't use {', '.join(given.values())}. "
                        "Leave out `parts`.")
    wanted = ", ".join(f'"{role}": {name}' for role, name in recorded.items())
    instead = f", not with {', '.join(given.values())}" if given else ""
    raise UserError(f"{run} was trained with {' and '.join(recorded.values())}{instead}. "
                    f"Open it from Python: paraphrase.load(run, parts={{{wanted}}})")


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
                            "Give a string, or a parsing.Sentence.")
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

    def __init__(self, settings: Settings, vocabulary: Vocabulary, device: torch.device,
                 parts: Parts | None = None) -> None:
        self.settings = settings
        self.vocabulary = vocabulary
        self.device = device
        self.model: Seq2Seq | ReDecode
        if settings.paper == "A":
            self.model = Seq2Seq(settings, len(vocabulary), len(vocabulary.labels), parts)
        elif parts:
            raise UserError(f"parts are for paper A's models, rnn and gcn, not for {settings.model}.")
        else:
            self.model = ReDecode(settings, len(vocabulary))
        self.model.to(device).eval()

    @staticmethod
    def read_vocabulary(run: Path) -> Vocabulary:
        with runfolder.opening(run / "vocabulary.json"):
            return Vocabulary(**runfolder.read_json(run / "vocabulary.json"))

    @classmethod
    def load(cls, run: Path, device: str | torch.device = "auto", parts: Parts | None = None,
             parser: str | None = None) -> "Paraphraser":
        """`parts` are the classes that the run was trained with. `parser` is for a spaCy pipeline that has moved."""
        settings, info = runfolder.read_run(run)
        if not (run / "best.pt").exists() and not runfolder.read_log(run):
            raise UserError(f"{run} has no best weights before its first evaluation. Go on: train --resume --out {run}")
        with runfolder.opening(run / "run.json"):
            recorded = dict(info.get("parts", {}))
        check_parts(run, recorded, parts or {})
        if parser:
            settings = replace(settings, parser=str(parser))
        vocabulary = cls.read_vocabulary(run)
        where = pick_device(device)
        # The first weights are random, and are not to move the caller's random state. A fault in the caller's own
        # class is no damage to the run.
        with torch.random.fork_rng(devices=[]), nullcontext() if parts else runfolder.opening(run / "run.json"):
            self = cls(settings, vocabulary, where, parts)
        self.load_weights(run, recorded)
        return self

    def load_weights(self, run: Path, parts: Mapping[str, str]) -> None:
        weights = runfolder.load_tensors(run / "best.pt")
        with runfolder.opening(run / "best.pt"):
            shapes = {name: weight.shape for name, weight in self.model.state_dict().items()}
            if parts and shapes != {name: weight.shape for name, weight in weights.items()}:
                raise UserError(f"the weights of {run} don't fit {' and '.join(parts.values())}. "
                                "Hand in the class as it was in training.")
            self.model.load_state_dict(weights)

    # Tokens to tokens

    @torch.no_grad()
    def decode(self, sources: Sequence[Sentence], how: Search | None = None, sample_z: bool = False,
               replace_unk: bool = False, generator: torch.Generator | None = None) -> list[list[Output]]:
        """Each source's outputs, best first. The default is the papers' greedy decoding."""
        how = how or Search()
        if replace_unk:
            how = self.avoiding_unk(how)
        dataset = Dataset(Examples((source, []) for source in sources), self.vocabulary)
        results: list[list[Output]] = [[] for _ in sources]
        for rows in search_batches(dataset, how):
            state, drafts = self.model.start(dataset.batch(rows).source.to(self.device), sample_z, generator)
            drafts = [(words.cpu(), attention.cpu()) for words, attention in drafts]
            found = search(self.model.step, state, self.settings.max_length, how, generator)
            for b, row in enumerate(rows):
                earlier = [as_hypothesis(words[b], attention[b]) for words, attention in drafts]
                results[row] = [self.spell([*earlier, last], sources[row], replace_unk) for last in found[b]]
        return results

    def avoiding_unk(self, how: Search) -> Search:
        """A model that copies has better words than <unk>, and one without attention has none to put in its place."""
        if self.settings.copy or not self.settings.attention:
            return replace(how, banned=(*how.banned, UNK))
        return how

    def spell(self, chain: list[Hypothesis], source: Sentence, replace_unk: bool) -> Output:
        """Ids to words. An <unk> can give way to the word that the decoder attended to most, in what it was reading."""
        drafts = []
        read = source.words
        for hypothesis in chain:
            tokens = self.vocabulary.decode(hypothesis.words, source.tokens)
            for i, word in enumerate(hypothesis.words):
                if replace_unk and word == UNK:
                    most_attended = hypothesis.attention[i, :len(read)].argmax()
                    tokens[i] = read[int(most_attended)]
            drafts.append(tokens)
            read = tokens or read[:1]
        return Output(drafts, [hypothesis.attention for hypothesis in chain], chain[-1].score)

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
                            "sentences as CoNLL-U: --input FILE.conllu, or parsing.read_conllu(FILE) from Python.")
        return read_words(texts, lambda plain: [Sentence(text.split()) for text in plain], self.usual)

    def detokenise(self, words: list[str], source: Sentence, text: str) -> str:
        """Lower-case tokens to text. Spelling and spacing follow the source where it has the same words."""
        return Writer(source, tidy(text), self.usual).write(words)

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
        return torch.Generator(self.device).manual_seed(seed % 2**63)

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
            decoded = self.decode(sources, how, request.sample, replace_unk=True, generator=generator)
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
            decoded = self.decode(sources, narrowed, request.sample, replace_unk=True, generator=generator)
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
                ids.setdefault(word, len(self.vocabulary) + j)  # see data.copy_pointers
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

    @torch.no_grad()
    def trace(self, sentence: Input) -> Trace:
        """The tree, the gates, z, and each decoder's attention and word probabilities, for one sentence."""
        source, = self.read([sentence])
        if not source.tokens:
            raise UserError(f"there is no word to explain in that sentence. Give one of 1 to {MAX_TOKENS} tokens.")
        dataset = Dataset(Examples([(source, [])]), self.vocabulary)
        batch = dataset.batch(np.array([0])).source.to(self.device)
        start, drafts = self.model.start(batch)
        (last,), = search(self.model.step, start, self.settings.max_length, self.avoiding_unk(Search()))
        chain = [as_hypothesis(words[0].cpu(), attention[0].cpu()) for words, attention in drafts] + [last]
        output = self.spell(chain, source, replace_unk=True)

        gates: list[Tensor] = []
        z = None
        probabilities = []
        if isinstance(self.model, ReDecode):
            z = SearchState(*start).z
            probabilities = draft_probabilities(self.model, batch, z)
        else:
            self.model.encoder(batch, gates)
        probabilities.append(self.probabilities(start, last.words))

        words = [word.lower() for word in self.vocabulary.words]
        if self.settings.copy:
            words += source.words
        tokens, chosen = [], []
        for draft, hypothesis, p in zip(output.drafts, chain, probabilities, strict=True):
            I = len(p)  # a draft that was cut off at the greatest length has no end mark
            tokens.append([*draft, MARKS[EOS]][:I])
            chosen.append(torch.tensor([*hypothesis.words, EOS][:I]))
        text, _ = unpack(sentence, 1)
        return Trace(
            text=self.written(output, Writer(source, text, self.usual)).text,
            tokens=list(source.tokens),
            heads=torch.tensor(list(source.heads), dtype=torch.long),
            labels=list(source.labels),
            adjacency=batch.adjacency[0].cpu(),
            gates=[layer[0].cpu() for layer in gates],
            drafts=tokens,
            attention=output.attention,
            probabilities=[p[:, :len(words)].cpu() for p in probabilities],  # `fast.aligned` may have added columns
            words=words,
            z=None if z is None else z[0].cpu(),
            chosen=chosen)

    def probabilities(self, state: Sequence[Tensor], words: list[int]) -> Tensor:
        """The last decoder's softmax vectors (I, V), as it goes over a sentence that it wrote."""
        steps = []
        for word in [BOS, *words]:
            log_p, _, state = self.model.step(state, torch.tensor([word], device=self.device))
            steps.append(log_p[0].exp())
        return torch.stack(steps)

    def explain(self, sentence: Input) -> figures.Page:
        """A self-contained HTML page on how the model reads this sentence. A notebook shows it inline."""
        trace = self.trace(sentence)
        source = Sentence(trace.tokens, trace.heads.tolist(), trace.labels)
        title = self.settings.model
        if self.settings.synthetic:
            title += ", trained on synthetic data"
        draws = []
        if trace.z is not None:
            decoded = self.decode([source] * DRAWS, sample_z=True, replace_unk=True, generator=self.generator(0, 1))
            draws = [outputs[0].tokens for outputs in decoded]
        text, _ = unpack(sentence, 1)
        return figures.explanation(title, text or " ".join(trace.tokens), trace.text, source,
                                   gates=[layer.tolist() for layer in trace.gates],
                                   drafts=trace.drafts,
                                   attention=[attention.tolist() for attention in trace.attention],
                                   choices=[choices(trace, k) for k in range(len(trace.drafts))],
                                   draws=draws)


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


def as_hypothesis(words: Tensor, attention: Tensor) -> Hypothesis:
    """An earlier decoder's draft, in the form that the search gives the last one's."""
    return Hypothesis([word for word in words.tolist() if word not in (PAD, EOS)], 0, attention)


def draft_probabilities(model: ReDecode, source: Source, z: Tensor) -> list[Tensor]:
    """The softmax vectors (I, V) of each decoder but the last: `ReDecode.start`, with each draft gone over again."""
    found = []
    encoded = model.encode(source, model.embed(source.words))
    memories, state = encoded
    for k, reader in enumerate(model.readers):
        draft, (words, _) = model.free_draft(k, z, memories, state)
        previous = torch.cat([torch.full_like(words[:, :1], BOS), words[:, :-1]], 1)
        features, _, _ = model.decoders[k](model.embed(previous), z, memories, state)
        found.append(model.decoders[k].output(features[0]).softmax(-1))
        memories, state = model.hand_over(reader, draft, source, encoded)
    return found


def choices(trace: Trace, k: int) -> figures.Choices:
    """For each step of decoder k: the word that it took, and then the likeliest others, with their probabilities."""
    steps = []
    for p, chosen in zip(trace.probabilities[k], trace.chosen[k].tolist(), strict=True):
        likeliest = p.argsort(descending=True)[:RUNNERS_UP + 1].tolist()
        others = [word for word in likeliest if word != chosen][:RUNNERS_UP]
        steps.append([(trace.words[word], p[word].item()) for word in [chosen, *others]])
    return steps
