"""A trained run put to use: the calls that a Python program makes on it."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from data import Sentence
from paraphrase_kit.corpus.examples import read_texts, view
from paraphrase_kit.generate import tracing
from paraphrase_kit.generate.choosing import TOO_LONG, Answer, Options, Paraphrase, choose
from paraphrase_kit.generate.evidence import FILE, Evidence, read_evidence
from paraphrase_kit.generate.page import Page, explanation
from paraphrase_kit.messages import UserError, note
from paraphrase_kit.models.bundle import MAX_TOKENS, ModelBundle
from paraphrase_kit.models.parts import Parts
from paraphrase_kit.run import runfolder
from paraphrase_kit.text.cleaning import MAX_SENTENCE
from paraphrase_kit.text.spelling import Speller
from paraphrase_kit.text.words import split_sentences, tidy
from paraphrase_kit.writing import at_home

Input = str | Sentence | tuple[str, Sentence]  # text, a tree, or both, as `conllu.read_conllu` gives them


class Paraphraser:
    """What `paraphrase.load` returns. `Options` lists what its first three calls take."""

    def __init__(self, bundle: ModelBundle, evidence: Evidence) -> None:
        self.bundle = bundle
        self.evidence = evidence
        self.settings = bundle.settings
        self.vocabulary = bundle.vocabulary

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
        lines = {}  # each input, with its sentences
        for i, line in enumerate(self.read(inputs, asked.keep, asked.first)):
            texts = split_sentences(line.text, asked.keep) if asked.faithful and isinstance(inputs[i], str) else []
            lines[line] = self.read(texts, asked.keep) if len(texts) > 1 else [line]
            if not asked.faithful and len(line.source.tokens) > self.settings.max_length:
                note(f"Sentence {asked.first + i} has {len(line.source.tokens)} tokens. "
                     f"The model writes at most {self.settings.max_length}, so some may be lost.")
            labels = sorted(set(self.vocabulary.unknown_labels(line.source)))
            if labels and not isinstance(inputs[i], str):
                note(f"Sentence {asked.first + i} has labels that training never saw, so the model may misread its "
                     f"tree: {', '.join(labels)}")
        return choose(self.bundle, self.evidence, lines, asked)

    def trace(self, sentence: Input) -> tracing.Trace:
        """The tree, the gates, z, and each decoder's attention and word probabilities, for one sentence."""
        line, = self.read([sentence])
        if line.too_long:
            raise UserError(f"that sentence {TOO_LONG}. Give a shorter one.")
        if not line.source.tokens:
            raise UserError("there is no word to explain in that sentence.")
        return tracing.trace(self.bundle, line)

    def explain(self, sentence: Input) -> Page:
        """A self-contained HTML page on how the model reads this sentence. A notebook shows it inline."""
        trace = self.trace(sentence)
        text, _ = unpack(sentence, 1)
        title = self.settings.model + (", trained on synthetic data" if self.settings.synthetic else "")
        return explanation(title, text or " ".join(trace.tokens), trace)

    def read(self, inputs: Sequence[Input], keep: Iterable[str] = (), first: int = 1) -> list[Speller]:
        """What the user hands in, to sentences as the model sees them. Errors number the inputs from `first`."""
        settings = self.settings
        unpacked = [unpack(item, number) for number, item in enumerate(inputs, first)]
        texts = [text for text, tree in unpacked if tree is None]
        if settings.given_trees and settings.needs_trees and any(texts):
            raise UserError("this run was trained on given trees, and a parser's would not match them. Give the "
                            "sentences as CoNLL-U: --input FILE.conllu, or conllu.read_conllu(FILE) from Python.")
        readable = [text if len(text) <= MAX_SENTENCE else "" for text in texts]
        parsed = iter(read_texts(readable, settings, settings.needs_trees, keep=False) if texts else [])
        lines = []
        for number, (text, tree) in enumerate(unpacked, first):
            sentence = next(parsed) if tree is None else tree
            if len(text) > MAX_SENTENCE or len(sentence.tokens) > MAX_TOKENS:
                lines.append(Speller("", Sentence([]), self.vocabulary, too_long=True))
                continue
            if not settings.needs_trees:
                sentence = Sentence(sentence.tokens)
            elif len(sentence.heads) != len(sentence.tokens):
                raise UserError(f"sentence {number} has no tree, which this model needs. Give its heads and labels.")
            lines.append(Speller(text, view(sentence, settings), self.vocabulary, keep))
        return lines


def load(run: str | os.PathLike[str], device: str | torch.device = "auto", parts: Parts | None = None,
         parser: str | None = None) -> Paraphraser:
    """Open a run. The result has `generate(sentences, n=1, ...)`, `trace(sentence)` and `explain(sentence)`.

    `parts` are the classes that the run was trained with, if any. `parser` is for a spaCy pipeline that has moved.
    """
    folder = at_home(Path(run))
    bundle = runfolder.load(folder, device, parts, at_home(parser))
    with runfolder.opening(folder / FILE):
        return Paraphraser(bundle, read_evidence(folder))


def unpack(item: Input, number: int) -> tuple[str, Sentence | None]:
    """An input's text, and its tokens and tree if it brings them."""
    match item:
        case str():
            return (tidy(item) if len(item) <= MAX_SENTENCE else item), None
        case Sentence():
            text, tree = "", item
        case (str() as text, Sentence() as tree):
            pass
        case _:
            raise UserError(f"sentence {number} (counting from 1) is {item!r:.40}, not text. "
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
