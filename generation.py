"""A trained model put to use: from sentences to the search's hypotheses, and from those to text for people."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

import figures
import runfolder
from data import EOS, MARKS, PAD, UNK, Dataset, Examples, Vocabulary, pieces, view
from gcn import Seq2Seq
from hyperparameters import Settings
from parsing import Sentence, analyse
from redecode import ReDecode
from search import MAX_BEAM, Hypothesis, Search, search
from storage import MAX_SENTENCE, UserError, clean, note, wording

ROWS = 512        # hypotheses searched together
MAX_TOKENS = 200  # in a sentence to paraphrase
RETRIES = 3       # times that the search is widened to find enough different sentences
STARTS = ("", ".", "?", "!")  # what a sentence follows
JOINS_LEFT = re.compile(r"[.,;:!?%)\]}/'…-]+|n't|'(s|m|re|ve|ll|d)")
JOINS_RIGHT = re.compile(r"[(\[{$£€₹#/-]")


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


def pick_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise UserError("torch finds no CUDA device. Use --device cpu, or install a CUDA build of torch.")
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cuda", torch.cuda.current_device())


def search_batches(dataset: Dataset, how: Search) -> list[np.ndarray]:
    """The rows to search together, by length. A source that is empty or over the limit gets no output."""
    lengths = dataset.source_lengths
    order = lengths.argsort(kind="stable")
    return pieces(order[(lengths[order] > 0) & (lengths[order] <= MAX_TOKENS)], max(ROWS // how.beam, 1))


class Paraphraser:
    """What `paraphrase.load` returns."""

    def __init__(self, settings: Settings, vocabulary: Vocabulary, device: torch.device) -> None:
        self.settings, self.vocabulary, self.device = settings, vocabulary, device
        V = len(vocabulary)
        model = Seq2Seq(settings, V, len(vocabulary.labels)) if settings.paper == "A" else ReDecode(settings, V)
        self.model = model.to(device).eval()

    @staticmethod
    def read_vocabulary(run: Path) -> Vocabulary:
        with runfolder.opening(run / "vocabulary.json"):
            return Vocabulary(**runfolder.read_json(run / "vocabulary.json"))

    @classmethod
    def load(cls, run: Path, device: str = "auto") -> "Paraphraser":
        settings, _ = runfolder.read_run(run)
        if not (run / "best.pt").exists() and not runfolder.read_log(run):
            raise UserError(f"{run} has no best weights before its first evaluation. Go on: train --resume --out {run}")
        with runfolder.opening(run / "run.json"):
            self = cls(settings, cls.read_vocabulary(run), pick_device(device))
        with runfolder.opening(run / "best.pt"):
            self.model.load_state_dict(runfolder.load_tensors(run / "best.pt"))
        return self

    # Tokens to tokens

    @torch.no_grad()
    def decode(self, sources: Sequence[Sentence], how: Search | None = None, sample_z: bool = False,
               replace_unk: bool = False) -> list[list[Output]]:
        """Each source's outputs, best first. The default is the papers' greedy decoding."""
        how = how or Search()
        if replace_unk and (self.settings.copy or not self.settings.attention):  # it has better words, or no attention
            how = replace(how, banned=(UNK,))
        dataset = Dataset(Examples((source, []) for source in sources), self.vocabulary)
        results: list[list[Output]] = [[] for _ in sources]
        for rows in search_batches(dataset, how):
            state, drafts = self.model.start(dataset.batch(rows).source.to(self.device), sample_z)
            drafts = [(words.cpu(), attention.cpu()) for words, attention in drafts]
            found = search(self.model.step, state, self.settings.max_length, how)
            for b, row in enumerate(rows):
                earlier = [Hypothesis([w for w in words[b].tolist() if w not in (PAD, EOS)], 0, attention[b])
                           for words, attention in drafts]
                results[row] = [self.spell([*earlier, last], sources[row], replace_unk) for last in found[b]]
        return results

    def spell(self, chain: list[Hypothesis], source: Sentence, replace_unk: bool) -> Output:
        """Ids to words. An <unk> can give way to the word that the decoder attended to most, in what it was reading."""
        drafts, read = [], source.words
        for hypothesis in chain:
            tokens = self.vocabulary.decode(hypothesis.words, source.tokens)
            for i, word in enumerate(hypothesis.words):
                if replace_unk and word == UNK:
                    tokens[i] = read[int(hypothesis.attention[i, :len(read)].argmax())]
            drafts.append(tokens)
            read = tokens or read[:1]
        return Output(drafts, [hypothesis.attention for hypothesis in chain], chain[-1].score)

    # Text to text

    def read(self, texts: Sequence[str], first: int = 1) -> list[Sentence]:
        """Parse the user's sentences. One that can't be paraphrased has no tokens."""
        s = self.settings
        parsed = analyse([text if len(text) <= MAX_SENTENCE else "" for text in texts], s.parser, s.needs_trees)
        sentences = []
        for n, (text, sentence) in enumerate(zip(texts, parsed, strict=True), first):
            sentence = view(sentence, s)
            if len(text) > MAX_SENTENCE or len(sentence.tokens) > MAX_TOKENS:
                note(f"Line {n} is over the limit of {MAX_TOKENS} tokens or {MAX_SENTENCE:,} characters. "
                     "Its output is empty.")
                sentence = Sentence([])
            elif len(sentence.tokens) > s.max_length:
                note(f"Line {n} has {len(sentence.tokens)} tokens. "
                     f"The model writes at most {s.max_length}, so some may be lost.")
            sentences.append(sentence)
        return sentences

    def unknown_names(self, source: Sentence) -> set[str]:
        """The words with a capital inside a sentence that the vocabulary lacks, in lower case."""
        return {token.lower() for before, token in zip(["", *source.tokens], source.tokens, strict=False)
                if before not in STARTS and token[0].isupper() and token.lower() not in self.vocabulary.index}

    def paraphrases(self, sentences: Sequence[str], n: int = 1, beam: int = 1, sample: bool = False,
                    temperature: float | None = None, novel: bool = False, no_repeat: int = 0,
                    length_penalty: float = 1.0, seed: int | None = None, first: int = 1) -> list[list[Paraphrase]]:
        """Up to n different paraphrases of each sentence, best first, with their scores and drafts.

        `sample` draws z in paper B's models and words in paper A's; a `temperature` draws words in either.
        `novel` leaves out any that only repeat the input, and puts first those that keep its unknown names.
        Warnings count the sentences from `first`.
        """
        if isinstance(sentences, str):
            raise UserError('give a list of sentences, such as ["a sentence"], not one string.')
        if not 1 <= n <= 100:
            raise UserError(f"-n goes from 1 to 100, not {n}.")
        if temperature is None:
            temperature = float(sample and self.settings.paper == "A")
        how = Search(beam, length_penalty, temperature, no_repeat)
        if seed is not None:
            torch.manual_seed(seed % 2**63)
        texts = [clean(text) for text in sentences]
        sources, drawing = self.read(texts, first), bool(sample or temperature)
        names = [self.unknown_names(source) if novel else set() for source in sources]
        found: list[dict[str, Paraphrase]] = [{} for _ in texts]

        def lost_names(i: int, option: Paraphrase) -> int:
            return len(names[i].difference(option.tokens))

        def wants_more(i: int) -> bool:
            return bool(sources[i].tokens) and sum(not lost_names(i, option) for option in found[i].values()) < n

        width = n if drawing else max(beam, n + novel)
        for _ in range(1 + RETRIES):
            todo = [i for i in filter(wants_more, range(len(texts))) for _ in range(width if drawing else 1)]
            how = how if drawing else replace(how, beam=min(width, MAX_BEAM))
            decoded = self.decode([sources[i] for i in todo], how, sample, replace_unk=True)
            for i, outputs in zip(todo, decoded, strict=True):
                for output in outputs[:wants_more(i)] if drawing else outputs:  # the first draws count, not the best
                    drafts = [self.detokenise(tokens, sources[i], texts[i]) for tokens in output.drafts]
                    if not (novel and wording(drafts[-1]) == wording(texts[i])):
                        option = Paraphrase(drafts[-1], output.score, drafts, output.tokens)
                        found[i].setdefault(wording(option.text), option)
            width *= 3
        return [sorted(options.values(), key=lambda option: (lost_names(i, option), -option.score))[:n]
                for i, options in enumerate(found)]

    def generate(self, sentences: Sequence[str], n: int = 1, **options: object) -> list[list[str]]:
        """The texts of `paraphrases`, which lists the options."""
        return [[option.text for option in found]
                for found in self.paraphrases(sentences, n, **options)]  # type: ignore[arg-type]

    def detokenise(self, words: list[str], source: Sentence, text: str) -> str:
        """Lower-case tokens to text. Spelling and spacing follow the source where it has the same words."""
        index, lower, spelling = self.vocabulary.index, text.lower(), {}
        for before, token in zip(["", *source.tokens], source.tokens, strict=False):
            telling = token[1:] if before in (*STARTS, '"') else token  # any word has a capital at a sentence's start
            if telling != telling.lower() or token.lower() not in index:
                spelling[token.lower()] = token
        neighbours = set(zip(source.words, source.words[1:], strict=False))
        result, in_quote = "", False
        for before, word in zip(["", *words], words, strict=False):
            token = spelling.get(word) or (self.vocabulary.words[index[word]] if word in index else word)
            if (before in STARTS or not result.strip(' "(')) and token.islower():
                token = token[0].upper() + token[1:]
            if (before, word) in neighbours and '"' not in (before, word):
                joined = f"{before} {word}" not in lower and before + word in lower
            else:
                joined = bool(JOINS_LEFT.fullmatch(word) or JOINS_RIGHT.fullmatch(before)
                              or (in_quote and '"' in (before, word)))
            result += token if joined else " " + token
            in_quote ^= word == '"'
        return result.strip()

    # Pictures

    @torch.no_grad()
    def explain(self, sentence: str) -> figures.Page:
        """A self-contained HTML page on how the model reads this sentence. A notebook shows it inline."""
        source, = self.read([clean(sentence)])
        if not source.tokens:
            raise UserError("there is no word to explain in that sentence. Give one of 1 to 200 tokens.")
        (output,), = self.decode([source], replace_unk=True)
        gates: list[Tensor] = []
        if isinstance(self.model, Seq2Seq) and source.heads:
            batch = Dataset(Examples([(source, [])]), self.vocabulary).batch(np.array([0]))
            self.model.encoder(batch.source.to(self.device), gates)
        end = [MARKS[EOS]]
        title = self.settings.model + (", trained on synthetic data" if self.settings.data == ("toy",) else "")
        return figures.explanation(title, sentence, self.detokenise(output.tokens, source, clean(sentence)), source,
                                   [layer[0].tolist() for layer in gates], [draft + end for draft in output.drafts],
                                   [attention.tolist() for attention in output.attention])
