"""Text as people write it: what counts as one word, how an output is spelled and spaced, and whether it keeps the
meaning. Models see only lower-case tokens, so all of this happens before and after them.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from parsing import Sentence
from storage import STRAIGHT_QUOTES, clean

Usual = Mapping[str, str]  # each word that a model knows, in lower case, and its usual spelling


# Reading

ESCAPE = re.compile(r"""
    (?:\x1b\[|\x9b) [0-?]* [ -/]* [@-~]                                  # colours and cursor moves
  | (?:\x1b[]PX^_]|[\x90\x9d]) [^\x07\x1b\x9c]* (?:\x07|\x1b\\|\x9c)     # titles and links
  | \x1b [ -/]* [0-~]                                                    # the short escapes
  | (?!\s) [\x00-\x1f\x7f-\x9f]                                          # any other control character
""", re.X)
PICTURE = ("[\U0001f000-\U0001faff\u2190-\u21ff\u2300-\u23ff\u25a0-\u27bf\u2934\u2935\u2b00-\u2bff]"
           "[\ufe0e\ufe0f\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]*")  # with its style, skin tone or region
SPAN = re.compile("|".join([  # what is one word, whatever spaCy's tokeniser would make of it
    r"(?i:\b[a-z][a-z+]{1,15}://|\bwww\.)(?:[^\s()<>\"]|\([^\s()]*\))*(?:[\w/=#&~-]|\([^\s()]*\))",  # a URL
    r"(?<![\w.+%-])\w[\w.+%-]*@\w[\w-]*(?:\.\w[\w-]*)+",          # an address
    r"(?<![\w/])(?:~|\.\.?)?(?:/[\w.-]*\w){2,}/?",                # /usr/bin
    r"\b[A-Za-z]:(?:\\[\w.-]*\w)+",                               # C:\Users
    r"[$#%]?\{(?:[^{}]|\{[^{}]{0,80}\}){0,80}\}",                 # {product}, {{name}}, ${HOME}
    r"\[\[[^][]{1,80}\]\]",                                       # [[page]]
    r"\[[^][]{1,80}\](?:\([^()]{0,200}\)|\{[^{}]{0,200}\})?",     # [MASK], [Paris](city)
    r"</?[^\W\d][\w.:|-]*(?: [\w-]+=\"[^\"<>]*\")* ?/?>",         # <city>, <a href="x">
    r"(?<!\w)<[^\W\d][\w -]{0,40}\w>",                            # <first name>
    r"(?<!\w)%(?:\w+%|(?:\(\w+\)|\d\$)?[\d.]*[sdif]\b)",          # %PATH%, %s, %(name)s
    r"`[^`]{1,80}`",                                              # `code`
    r"(?<![\w&])[$@#][^\W\d]\w*",                                 # $NAME, @user, #topic
    r"(?<!\w)(?:__\w+__|:[a-z_]{2,}:)(?!\w)",                     # __name__, :smile:
    "[\U0001f1e6-\U0001f1ff]{2}",                                 # a flag
    "[0-9#*]\ufe0f?\u20e3|[^\\w\\s]\ufe0f(?!\u200d)",             # a keycap, or a sign drawn as an emoji
    f"{PICTURE}(?:\u200d{PICTURE})*",                             # an emoji, or several joined into one
]))
WORD = re.compile(r"\b([^\W\d_]+)((?:'[^\W\d_]+)*)\b")  # letters, and what follows an apostrophe
LOUD_CONTRACTION = re.compile(r"\b(?:[A-Z]+(?:N'T|'M|'RE|'VE|'LL|'D)|CANNOT)\b")
ENDS = (".", "?", "!")


def tidy(text: str) -> str:
    """One line with single spaces, and nothing that a terminal would obey."""
    return clean(ESCAPE.sub("", text), straighten=False)


def fold(text: str) -> str:
    """Text without case or curly quotes, for finding words in it. Each character stays in its position."""
    return "".join(c.casefold() if len(c.casefold()) == 1 else c for c in text.translate(STRAIGHT_QUOTES))


def case_of(text: str) -> str:
    """Whether it is written in "upper" case, in "title" case, or in the "ordinary" way."""
    words = [word for word, _ in WORD.findall(SPAN.sub(" ", text.translate(STRAIGHT_QUOTES)))]
    if len(words) >= 2 and all(word.isupper() for word in words):
        return "upper"
    if len(words) >= 4 and all(word[0].isupper() for word in words):
        return "title"
    return "ordinary"


def ordinary(text: str, usual: Usual) -> str:
    """The spelling that the parser knows: it takes CAN'T for one word, and a word with a capital for a name."""
    if case_of(text) == "ordinary":
        return LOUD_CONTRACTION.sub(lambda found: found[0].capitalize(), text)

    def respell(found: re.Match[str]) -> str:
        word = usual.get(found[1].lower(), found[1].lower()) + found[2].lower()
        before = text[:found.start()].rstrip(" \"'(")
        if found[1] == "I" or not before or before.endswith(ENDS):
            word = capital(word)
        return word if fold(word) == fold(found[0]) else found[0]

    return WORD.sub(respell, text)


def capital(word: str) -> str:
    return word[:1].upper() + word[1:]


def read_words(texts: Sequence[str], analyse: Callable[[list[str]], list[Sentence]], usual: Usual) -> list[Sentence]:
    """`analyse`, with each span as one token. While it runs, a made-up name stands in for the spans."""
    texts = [clean(text) for text in texts]
    name = "XQ1"
    while any(name in text for text in texts):
        name += "1"
    masked = [clean(SPAN.sub(f" {name} ", text)) for text in texts]
    parsed = analyse([ordinary(text, usual) for text in masked])
    sentences = []
    for text, sentence in zip(texts, parsed, strict=True):
        spans = iter(SPAN.findall(text))
        tokens = [next(spans) if token == name else token for token in sentence.tokens]
        sentences.append(Sentence(tokens, sentence.heads, sentence.labels))
    return sentences


def looks_like_table(lines: Sequence[str]) -> bool:
    """Are these the first lines of TSV, CSV or JSON Lines, and not sentences?"""
    rows = [line.strip(" \r\n") for line in lines if line.strip()]

    def mostly(test: Callable[[str], object]) -> bool:
        return sum(1 for row in rows if test(row)) > 0.8 * len(rows)

    if mostly(is_json) or mostly(lambda row: "\t" in row.strip()) or mostly(re.compile(r"\|.*\|.*\|").fullmatch):
        return True
    # Prose has a space after a comma, but for one inside a number.
    rows = [re.sub(r"(?<=[^\d,;|])(?<!^)\d{1,3}(,\d{2,3})+\b", "0", SPAN.sub("x", row)) for row in rows]
    rows = [re.sub(r'"(?:[^"]|"")*"', "x", row) for row in rows]
    for delimiter in ",;|":
        if mostly(re.compile(rf"[{delimiter}]\S").search) and all(delimiter in row for row in rows):
            return True
    return False


def is_json(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict | list)
    except (ValueError, RecursionError):
        return False


# Writing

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
    found, waiting = [], True
    for word in words:
        found.append(waiting)
        if not word.strip(".?!") and word != "...":
            waiting = True
        elif word not in (*OPENERS, ")"):
            waiting = False
    return found


def locate(source: Sentence, text: str) -> list[Place]:
    """Find each token in the text. A treebank's words may not be there: French `du` is `de` and `le`."""
    folded, opens = fold(text), openers(source.words)
    places, end = [], 0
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
        self.source, self.text, self.usual, self.keep = source, text, usual, keep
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

    def spell(self, word: str, origin: int | None, opens: bool) -> str:
        if origin is None:
            spelling = self.new_word(word)
        else:
            place = self.places[origin]
            spelling = place.spelling
            if place.opens == opens or any(place.start in phrase for phrase in self.phrases):
                return spelling
            if place.opens and self.case == "ordinary" and spelling == spelling.capitalize():
                spelling = self.usual.get(word, spelling)  # an unknown word may be a name
        if opens and self.capitalises and spelling.isalpha() and spelling.islower():
            return capital(spelling)
        return spelling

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
