"""What the user hands in, to sentences as the model sees them."""

import re
from bisect import bisect_left
from collections.abc import Container, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from data import Sentence
from paraphrase_kit.cleaning import MAX_SENTENCE, STRAIGHT_QUOTES
from paraphrase_kit.corpus.examples import read_texts, view
from paraphrase_kit.corpus.parsing import analyse
from paraphrase_kit.corpus.words import W, spans, tidy
from paraphrase_kit.messages import UserError
from paraphrase_kit.models.system import MAX_TOKENS
from paraphrase_kit.settings import Settings

ABBREVIATION = re.compile(r"(?<![\w'])(?:[a-z]|mrs?|ms|dr|prof|st|jr|vs|etc|inc|ltd|co|rs|approx|[a-z]\.[a-z]+)\.$")
GLUE = "\0"  # no text has it, once it is tidy
TOO_LONG = f"is over the limit of {MAX_TOKENS} tokens or {MAX_SENTENCE:,} characters"

Input = str | Sentence | tuple[str, Sentence]  # text, a tree, or both, as `conllu.read_conllu` gives them


class Line(NamedTuple):
    text: str               # empty for a tree that came alone
    source: Sentence        # it has no tokens if there is nothing to paraphrase
    too_long: bool = False  # to be read at all


def read(inputs: Sequence[Input], settings: Settings, first: int = 1) -> list[Line]:
    """Errors number the inputs from `first`."""
    unpacked = [unpack(item, number) for number, item in enumerate(inputs, first)]
    texts = [text for text, tree in unpacked if tree is None]
    if settings.given_trees and settings.needs_trees and any(texts):
        raise UserError("this run was trained on given trees, and a parser's would not match them. Give the "
                        "sentences as CoNLL-U: --input FILE.conllu, or conllu.read_conllu(FILE) from Python.")
    readable = [text if len(text) <= MAX_SENTENCE else "" for text in texts]
    parsed = iter(read_texts(readable, settings, settings.needs_trees, analyse) if texts else [])
    lines = []
    for number, (text, tree) in enumerate(unpacked, first):
        sentence = next(parsed) if tree is None else tree
        if len(text) > MAX_SENTENCE or len(sentence.tokens) > MAX_TOKENS:
            lines.append(Line("", Sentence([]), too_long=True))
            continue
        if not settings.needs_trees:
            sentence = Sentence(sentence.tokens)
        elif len(sentence.heads) != len(sentence.tokens):
            raise UserError(f"sentence {number} has no tree, which this model needs. Give its heads and labels.")
        lines.append(Line(text, view(sentence, settings)))
    return lines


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


def glued(source: Sentence, known: Container[str]) -> Sentence:
    """With each run of unknown words as one token. A model that seldom had to copy can't copy two words in a row."""
    words = source.words
    ends = [j for j, word in enumerate(words) if j + 1 == len(words) or word in known or words[j + 1] in known]
    tokens = [GLUE.join(source.tokens[before + 1:end + 1]) for before, end in pairwise([-1, *ends])]
    if not source.heads:
        return Sentence(tokens)
    return Sentence(tokens, [bisect_left(ends, source.heads[j]) for j in ends], [source.labels[j] for j in ends])


def fold(text: str) -> str:
    """Text without case or curly quotes, for finding words in it. Each character stays in its position."""
    return "".join(c.casefold() if len(c.casefold()) == 1 else c for c in text.translate(STRAIGHT_QUOTES))


def find_phrases(phrases: Iterable[str], text: str) -> list[re.Match[str]]:
    """Where the phrases stand in the text as whole words, in any case."""
    patterns = [rf"(?<!{W}){re.escape(fold(phrase))}(?!{W})" for phrase in phrases]
    return [found for pattern in patterns for found in re.finditer(pattern, fold(text))]


def split_sentences(text: str, keep: Iterable[str]) -> list[str]:
    """A line's sentences. None ends at an abbreviation, or inside quotes, brackets, a span or a phrase to keep."""
    folded = fold(text)
    unbroken = [*spans(text), *find_phrases(keep, text), *re.finditer(r'"[^"]*"|\([^()]*\)', folded)]
    sentences = []
    start = 0
    for mark in re.finditer(r"(?<!\.)[.?!] (?=.*\w)", text):
        space = mark.end() - 1
        if ABBREVIATION.search(folded[start:space]) or any(space in range(*found.span()) for found in unbroken):
            continue
        sentences.append(text[start:space])
        start = space + 1
    return [*sentences, text[start:]]
