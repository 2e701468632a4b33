"""Lower-case tokens to text, spelled and spaced in the manner of the source."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from data import Sentence
from paraphrase_kit.corpus.words import ENDS, ESCAPE, SPAN, Usual, capital, case_of, fold
from paraphrase_kit.generate.checks import FUNCTION_WORDS

JOINS_LEFT = re.compile(r"[.,;:!?%)\]}/'…-]+|n't|'(s|m|re|ve|ll|d)")
JOINS_RIGHT = re.compile(r"[(\[{$£€₹#/-]")
EITHER_WAY = re.compile(r"[\"'/#*_+=<>«»„&@~^|—–-]+")  # only the source can tell which side these lean to
OPENERS = ('"', "'", "(", "[", "«", "„", "¿", "¡")


class Place(NamedTuple):
    """Where a token stands in the user's text."""
    spelling: str
    start: int       # its first character's position
    gap: str | None  # what lies between it and the token before; None if the text doesn't show it
    opens: bool      # it is a sentence's first word, which has a capital whatever word it is


def openers(words: Sequence[str]) -> list[bool]:
    """For each token, whether a sentence starts there, quotes and brackets aside."""
    found = []
    waiting = True
    for word in words:
        found.append(waiting)
        if not word.strip(".?!") and word != "...":
            waiting = True
        elif word not in (*OPENERS, ")"):
            waiting = False
    return found


def locate(source: Sentence, text: str) -> list[Place]:
    """Find each token in the text. A treebank's words may not be there: French `du` is `de` and `le`."""
    folded = fold(text)
    opens = openers(source.words)
    places = []
    end = 0
    for j, token in enumerate(source.tokens):
        start = folded.find(fold(token), end)
        gap = text[end:start]
        if start < 0 or any(c.isalnum() for c in gap):
            return [Place(token, 0, None, first) for token, first in zip(source.tokens, opens, strict=True)]
        end = start + len(token)
        after_dropped_end = " " in gap and any(mark in gap for mark in ENDS)  # paper B has no token for it
        places.append(Place(text[start:end], start, gap, opens[j] or after_dropped_end))
    return places


def align(words: Sequence[str], source: Sequence[str], attention: Sequence[Sequence[float]] = ()) -> list[int | None]:
    """The source position that each word came from, if any: the one that shares most neighbours with it. Among equals
    it is one that no other word has taken, and then the one that the decoder looked at."""
    def shared(i: int, j: int) -> int:
        left = right = 0
        while left < min(i, j) and words[i - left - 1] == source[j - left - 1]:
            left += 1
        while i + right < len(words) and j + right < len(source) and words[i + right] == source[j + right]:
            right += 1
        return left + right

    runs = [{j: shared(i, j) for j, other in enumerate(source) if other == word} for i, word in enumerate(words)]
    origins: list[int | None] = [None] * len(words)
    for i in sorted(range(len(words)), key=lambda i: -max(runs[i].values(), default=0)):
        merits = {j: (run, j not in origins, attention[i][j] if attention else 0) for j, run in runs[i].items()}
        origins[i] = max(merits, key=merits.__getitem__, default=None)
    return origins


def find_phrases(phrases: Sequence[str], text: str) -> list[re.Match[str]]:
    """Where the phrases stand in the text as whole words, in any case."""
    patterns = [rf"(?<!\w){re.escape(fold(phrase))}(?!\w)" for phrase in phrases]
    return [found for pattern in patterns for found in re.finditer(pattern, fold(text))]


def keeps(phrases: Sequence[str], text: str, output: str) -> bool:
    """Does the output have each of the text's phrases as often, and spelled as there?"""
    before = Counter(text[found.start():found.end()] for found in find_phrases(phrases, text))
    after = Counter(output[found.start():found.end()] for found in find_phrases(phrases, output))
    return before <= after


class Writer:
    """Turns lower-case tokens into text in the manner of one source. Its own tokens give the source back."""

    def __init__(self, source: Sentence, text: str, usual: Usual, keep: Sequence[str] = ()) -> None:
        self.source = source
        self.text = text
        self.usual = usual
        self.keep = keep
        self.places = locate(source, text)
        self.case = case_of(text)
        self.phrases = [range(*found.span()) for found in find_phrases(keep, text)]
        first = next((place.spelling for place in self.places if place.spelling not in OPENERS), "")
        self.capitalises = not (first.isalpha() and first.islower())

    def write(self, words: Sequence[str], attention: Sequence[Sequence[float]] = ()) -> str:
        origins = align(words, self.source.words, attention)
        opens = openers(words)
        result = ""
        for i, word in enumerate(words):
            if i > 0:
                in_quote = words[:i].count('"') % 2 == 1
                result += self.space(words[i - 1], origins[i - 1], word, origins[i], in_quote)
            result += self.spell(word, origins[i], opens[i])
        return ESCAPE.sub("", result)

    def ended(self, output: str) -> str:
        """The output with the source's end mark, if the model wrote none."""
        if output.endswith(ENDS):
            return output
        return output + self.text[len(self.text.rstrip(".?!")):]

    def spell(self, word: str, origin: int | None, opens: bool) -> str:
        if origin is None:
            spelling = self.new_word(word)
        else:
            place = self.places[origin]
            spelling = place.spelling
            if place.opens == opens or any(place.start in phrase for phrase in self.phrases):
                return spelling
            if place.opens and self.case == "ordinary" and spelling == spelling.capitalize():
                spelling = self.inner_spelling(word, spelling)
        if opens and self.capitalises and spelling.isalpha() and spelling.islower():
            return capital(spelling)
        return spelling

    def inner_spelling(self, word: str, first_spelling: str) -> str:
        """How a sentence's first word is spelled further in. One that we don't know may be a name."""
        if word in FUNCTION_WORDS and word != "i":
            return word
        return self.usual.get(word, first_spelling)

    def new_word(self, word: str) -> str:
        spelling = self.usual.get(word, word)
        if "\u2019" in self.text and "'" not in self.text:
            spelling = spelling.replace("'", "\u2019")
        if self.case == "upper":
            return spelling.upper()
        if self.case == "title" and not JOINS_LEFT.fullmatch(word):
            return capital(spelling)
        return spelling

    def space(self, left: str, left_origin: int | None, right: str, right_origin: int | None, in_quote: bool) -> str:
        """What stands between two tokens: what did in the source, or else what usually does."""
        if left_origin is not None and right_origin == left_origin + 1:
            gap = self.places[left_origin + 1].gap
            if gap is not None:
                return " " if " " in gap else gap
        left_leans = self.leans(left, left_origin, "right")
        if left_leans is None:
            left_leans = in_quote if left == '"' else bool(JOINS_RIGHT.fullmatch(left))
        right_leans = self.leans(right, right_origin, "left")
        if right_leans is None:
            right_leans = in_quote if right == '"' else bool(JOINS_LEFT.fullmatch(right))
        return "" if left_leans or right_leans else " "

    def leans(self, word: str, origin: int | None, side: str) -> bool | None:
        """Did this quote, dash or the like touch a word on that side in the source? None for any other token."""
        if origin is None or self.places[origin].gap is None or not EITHER_WAY.fullmatch(word):
            return None
        start = self.places[origin].start
        if side == "left":
            return self.text[start - 1:start] not in ("", " ", *OPENERS)
        return self.text[start + len(word):][:1] not in ("", " ", *".,;:?!)")


# Several sentences on a line

ABBREVIATION = re.compile(r"(?<![\w'])(?:[a-z]|mrs?|ms|dr|prof|st|jr|vs|etc|inc|ltd|co|rs|approx|[a-z]\.[a-z]+)\.$")


def split_sentences(text: str, keep: Sequence[str] = ()) -> list[str]:
    """A line's sentences. None ends at an abbreviation, or inside quotes, brackets, a span or a phrase to keep."""
    folded = fold(text)
    unbroken = [*SPAN.finditer(text), *find_phrases(keep, text), *re.finditer(r'"[^"]*"|\([^()]*\)', folded)]
    sentences = []
    start = 0
    for mark in re.finditer(r"(?<!\.)[.?!] ", text):
        space = mark.end() - 1
        if ABBREVIATION.search(folded[start:space]) or any(space in range(*found.span()) for found in unbroken):
            continue
        sentences.append(text[start:space])
        start = space + 1
    return [*sentences, text[start:]]
