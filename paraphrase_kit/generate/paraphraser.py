"""A trained run put to use: the calls that a Python program makes on it."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from data import Sentence
from paraphrase_kit.corpus.evidence import FILE, Evidence, read_evidence
from paraphrase_kit.generate import tracing
from paraphrase_kit.generate.choosing import Answer, Paraphrase, choose, joined
from paraphrase_kit.generate.inputs import TOO_LONG, Input, read, split_sentences
from paraphrase_kit.generate.options import Options
from paraphrase_kit.generate.page import Page
from paraphrase_kit.generate.spelling import Writer
from paraphrase_kit.messages import UserError, note
from paraphrase_kit.models.parts import Parts
from paraphrase_kit.models.system import System
from paraphrase_kit.train import runfolder


class Paraphraser:
    """What `paraphrase.load` returns. `Options` lists what its first three calls take."""

    def __init__(self, system: System, evidence: Evidence) -> None:
        self.system = system
        self.evidence = evidence
        self.settings = system.settings
        self.vocabulary = system.vocabulary

    @classmethod
    def load(cls, run: Path, device: str | torch.device = "auto", parts: Parts | None = None,
             parser: str | None = None) -> "Paraphraser":
        system = runfolder.load(run, device, parts, parser)
        with runfolder.opening(run / FILE):
            return cls(system, read_evidence(run))

    def generate(self, sentences: Iterable[Input], n: int = 1, **options: Any) -> list[list[str]]:
        """Up to n different paraphrases of each sentence, best first. None, where none passes the checks."""
        return [[found.text for found in answer.paraphrases] for answer in self.answers(sentences, n, **options)]

    def paraphrases(self, sentences: Iterable[Input], n: int = 1, **options: Any) -> list[list[Paraphrase]]:
        """The same, with their scores and drafts."""
        return [answer.paraphrases for answer in self.answers(sentences, n, **options)]

    def answers(self, sentences: Iterable[Input], n: int = 1, **options: Any) -> list[Answer]:
        """The same, and for a sentence without a paraphrase, the model's own sentence and what stopped it."""
        asked = Options(n, **options)
        if isinstance(sentences, str | Sentence) or hasattr(sentences, "columns"):
            raise UserError('give a list of sentences, such as ["a sentence"], not one string or a table.')
        inputs = list(sentences)
        groups = []  # for each input, its sentences
        for i, line in enumerate(read(inputs, self.settings, asked.first)):
            texts = split_sentences(line.text, asked.keep) if asked.faithful and isinstance(inputs[i], str) else []
            lines = read(texts, self.settings) if len(texts) > 1 else [line]
            groups.append([Writer(each, self.vocabulary, asked.keep) for each in lines])
            if not asked.faithful and len(line.source.tokens) > self.settings.max_length:
                note(f"Sentence {asked.first + i} has {len(line.source.tokens)} tokens. "
                     f"The model writes at most {self.settings.max_length}, so some may be lost.")
            labels = sorted(set(self.vocabulary.unknown_labels(line.source)))
            if labels and not isinstance(inputs[i], str):
                note(f"Sentence {asked.first + i} has labels that training never saw, so the model may misread its "
                     f"tree: {', '.join(labels)}")
        answers = iter(choose(self.system, self.evidence, [writer for group in groups for writer in group], asked))
        return [joined(group, list(islice(answers, len(group)))) for group in groups]

    def trace(self, sentence: Input) -> tracing.Trace:
        """The tree, the gates, z, and each decoder's attention and word probabilities, for one sentence."""
        return tracing.trace(self.system, self.writer(sentence))

    def explain(self, sentence: Input) -> Page:
        """A self-contained HTML page on how the model reads this sentence. A notebook shows it inline."""
        return tracing.explain(self.system, self.writer(sentence))

    def writer(self, sentence: Input) -> Writer:
        line, = read([sentence], self.settings)
        if line.too_long:
            raise UserError(f"that sentence {TOO_LONG}. Give a shorter one.")
        if not line.source.tokens:
            raise UserError("there is no word to explain in that sentence.")
        return Writer(line, self.vocabulary)
