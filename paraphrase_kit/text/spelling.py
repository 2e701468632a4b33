"""Lower-case tokens to text, spelled and spaced in the manner of the source."""

import re
from collections.abc import Iterable, Sequence
from os.path import commonprefix
from typing import NamedTuple

from data import Sentence, Vocabulary
from paraphrase_kit.text.cleaning import CLITIC
from paraphrase_kit.text.words import ENDS, UNSEEN, UNSPACED, capital, case_of, find_phrases, fold, is_punctuation

JOINS = dict(left=re.compile(r"[.,;:!?%)\]}/'…-]+|'s|-[^\W\d]+"),  # and French `-il`,
             right=re.compile(r"[(\[{$£€₹#/-]|[^\W\d]{1,6}'"))     # and `qu'`
EITHER_WAY = re.compile(r"[\"'/#*_+=<>«»„&@~^|—–-]+")  # only the source can tell which side these lean to
SPACED_IN_FRENCH = ("?", "!", ":", ";", "%")
WRITTEN_AS_ONE = re.compile(rf"""  # the two tokens that spaCy makes of one English word
    (do|does|did|is|are|was|were|has|have|had|ca|wo|ai|sha|could|would|should|might|must|need)\ n'?t
  | gon\ na | got\ ta | i\ '?m | (you|they|who|what)\ re | (i|you|we|they|could|would|should)\ ve
  | (i|you|he|they|who|that|it)\ d | (you|they|it|that)\ ll | (what|who|that|there|how|where|he|she)\ s
  | (what|who|that|t?here|how|where|when|why|he|she|it)\ 's | \w+\ (?!n't)({CLITIC})
""", re.X)
IN_FULL = dict(ca="can", wo="will", sha="shall", gon="going", na="to", ta="to", nt="not", m="am", re="are", ve="have",
               d="would", ll="will", s="is")
NO_NAME = re.compile("wh(at|ich|o|en|ere|y)|how|is|are|was|were|do|does|did|can|should|the|an?|it|there|my|in|if")
OPENERS = ('"', "'", "(", "[", "«", "„", "¿", "¡")


class Place(NamedTuple):
    """Where a token stands in the user's text."""
    spelling: str
    start: int       # its first character's position
    gap: str | None  # what lies between it and the token before; None if the text doesn't show it
    opens: bool      # it is a sentence's first word, which has a capital whatever word it is


def is_piece(words: Sequence[str], i: int) -> bool:
    """Does token i make one written word with a neighbour?"""
    return any(WRITTEN_AS_ONE.fullmatch(" ".join(words[k:k + 2])) for k in (max(i - 1, 0), i))


def full_form(piece: str) -> str:
    return IN_FULL.get(piece.replace("'", ""), piece)


def in_full(words: Sequence[str]) -> list[str]:
    """The words without their contractions: `ca n't` is `can not`, and `what 's` is `what is`."""
    return [full_form(word) if word == "n't" or is_piece(words, i) else word for i, word in enumerate(words)]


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


def align(words: list[str], source: list[str]) -> list[int | None]:
    """The source position that each word came from, if any: the one that shares most neighbours with it. Among equals
    it is the first that no other word has taken."""
    def shared(i: int, j: int) -> int:
        return len(commonprefix([words[i::-1], source[j::-1]])) + len(commonprefix([words[i:], source[j:]]))

    runs = [{j: shared(i, j) for j, other in enumerate(source) if other == word} for i, word in enumerate(words)]
    origins: list[int | None] = [None] * len(words)
    for i in sorted(range(len(words)), key=lambda i: -max(runs[i].values(), default=0)):
        merits = {j: (run, j not in origins) for j, run in runs[i].items()}
        origins[i] = max(merits, key=merits.__getitem__, default=None)
    return origins


class Speller:
    """Turns lower-case tokens into text in the manner of one source. Its own tokens give the source back."""

    def __init__(self, text: str, source: Sentence, vocabulary: Vocabulary, keep: Iterable[str] = (),
                 too_long: bool = False) -> None:
        self.text = text          # empty for a tree that came alone
        self.source = source      # it has no tokens if there is nothing to paraphrase
        self.too_long = too_long  # to be read at all
        self.vocabulary = vocabulary
        self.keep = keep
        self.places = locate(self.source, self.text)
        self.case = case_of(self.text)
        self.phrases = [range(*found.span()) for found in find_phrases(keep, self.text)]
        first = next((place.spelling for place in self.places if place.spelling not in OPENERS), "")
        self.capitalises = not (first.isalpha() and first.islower())
        self.is_unspaced = not re.search(f"[{UNSPACED}] [{UNSPACED}]", self.text)  # where it has such a script
        self.names = {word for word, place in zip(self.source.words, self.places, strict=True)
                      if self.case == "ordinary" and place.spelling[0].isupper() and not place.opens and word != "i"}

    def phrases_in(self, text: str) -> list[str]:
        """The phrases to keep, as this text spells them."""
        return sorted(text[found.start():found.end()] for found in find_phrases(self.keep, text))

    def write(self, words: Sequence[str]) -> str:
        words = list(words)
        origins = align(words, self.source.words)
        for i, origin in enumerate(origins):
            if self.is_stranded(words, i, origin):
                words[i] = full_form(words[i])
                origins[i] = None
        opens = openers(words)
        result = ""
        for i, word in enumerate(words):
            if i > 0:
                in_quote = words[:i].count('"') % 2 == 1
                result += self.space(words[i - 1], origins[i - 1], word, origins[i], in_quote)
            result += self.spell(word, origins[i], opens[i])
        return UNSEEN.sub("", result)

    def is_stranded(self, words: Sequence[str], i: int, origin: int | None) -> bool:
        """Has a piece such as `n't` or `gon` lost the rest of its word? Then it is written in full."""
        if words[i] == "'s" and i > 0 and not NO_NAME.fullmatch(words[i - 1]) and not is_punctuation(words[i - 1]):
            return False  # after a name or a noun it may mark the owner
        was_piece = words[i] == "n't" if origin is None else is_piece(self.source.words, origin)
        return was_piece and not is_piece(words, i) and full_form(words[i]) != words[i]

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
                spelling = word if NO_NAME.fullmatch(word) else self.usual(word, spelling)  # unknown, it may be a name
        if opens and self.capitalises and spelling.isalpha() and spelling.islower():
            return capital(spelling)
        return spelling

    def usual(self, word: str, otherwise: str) -> str:
        """A word's usual spelling inside a sentence, if training saw it."""
        return self.vocabulary.words[self.vocabulary.index[word]] if word in self.vocabulary.index else otherwise

    def new_word(self, word: str) -> str:
        spelling = self.usual(word, word)
        if self.case == "upper":
            return spelling.upper()
        if self.case == "title" and word.isalpha():
            return capital(spelling)
        return spelling

    def space(self, left: str, left_origin: int | None, right: str, right_origin: int | None, in_quote: bool) -> str:
        """What stands between two tokens: what did in the source, or else what usually does."""
        if left_origin is not None and right_origin == left_origin + 1:
            gap = self.places[left_origin + 1].gap
            if gap is not None:
                return " " if " " in gap else gap
        if WRITTEN_AS_ONE.fullmatch(f"{left} {right}"):
            return ""
        if self.is_unspaced and re.search(f"[{UNSPACED}]", left[-1] + right[0]):
            return ""
        if right in SPACED_IN_FRENCH and f" {right}" in self.text:
            return " "
        if self.leans(left, left_origin, "right", in_quote) or self.leans(right, right_origin, "left", in_quote):
            return ""
        return " "

    def leans(self, word: str, origin: int | None, side: str, in_quote: bool) -> bool:
        """Does this token touch its neighbour on that side? A quote, a dash or the like does as in the source."""
        if origin is None or self.places[origin].gap is None or not EITHER_WAY.fullmatch(word):
            return in_quote if word == '"' else bool(JOINS[side].fullmatch(word))
        start = self.places[origin].start
        if side == "left":
            return self.text[start - 1:start] not in ("", " ", *OPENERS)
        return self.text[start + len(word):][:1] not in ("", " ", *".,;:?!)")
