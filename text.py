"""Text as people write it: what counts as one word, how an output is spelled and spaced, and whether it keeps the
meaning. Models see only lower-case tokens, so all of this happens before and after them.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from lexicon import stem
from parsing import Sentence
from storage import STRAIGHT_QUOTES, clean

Usual = Mapping[str, str]  # each word that a model knows, in lower case, and its usual spelling


# Reading

ESCAPE = re.compile(r"""
    (?:\x1b\[|\x9b) [0-?]* [ -/]* [@-~]                                  # colours and cursor moves
  | (?:\x1b[]PX^_]|[\x90\x9d]) [^\x07\x1b\x9c]* (?:\x07|\x1b\\|\x9c)     # titles and links
  | \x1b [!-/]* [0-~]                                                    # the short escapes
  | (?!\s) [\x00-\x1f\x7f-\x9f]                                          # any other control character
  | [\u202a-\u202e\u2066-\u2069]                                         # what turns the rest of a line round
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


# Keeping the meaning. The checks know English by the lists below, and any other word counts as a content word.

def listed(words: str) -> frozenset[str]:
    return frozenset(words.split())


ARTICLES = listed("a an the")
BE = listed("am is are was were be")
MODALS = listed("can could should would will shall may might must")
AUXILIARIES = BE | MODALS | listed("do does did")
QUESTION_WORDS = listed("what which who whom whose when where why how")
POSSESSIVES = listed("my our your his her their")
PRONOUNS = listed("i me we us you he him she they them")
PREPOSITIONS = listed("of for in on at about")  # these often stand for one another
DIRECTIONS = listed("from to by with")          # these never do
FILLERS = listed("some that there it really actually exactly ever")
PUNCTUATION = listed(". , ? !")
FUNCTION_WORDS = (ARTICLES | AUXILIARIES | QUESTION_WORDS | POSSESSIVES | PRONOUNS | PREPOSITIONS | DIRECTIONS | FILLERS
                  | PUNCTUATION | {"not"})
NEGATIONS = listed("not no never without nothing nobody none neither nor nowhere")
CONTRACTIONS = {"ca": "can", "wo": "will", "n't": "not", "nt": "not", "'m": "am", "'re": "are", "'ll": "will",
                "'d": "would", "'ve": "have"}
TENSES = {"was": "past", "were": "past", "did": "past", "will": "will", "would": "will", "can": "can", "could": "can",
          "should": "should", "shall": "should", "may": "may", "might": "may", "must": "must"}
INFLECTION = re.compile(r"(?<=..)(ies|es|s|ing|e|y)$")


def expanded(words: Sequence[str]) -> list[str]:
    """The words without their contractions: `ca n't` is `can not`, and `what 's` is `what is`."""
    found: list[str] = []
    for word in words:
        if word == "'s" and found and found[-1] in QUESTION_WORDS | listed("it that there he she"):
            word = "is"
        found.append(CONTRACTIONS.get(word, word))
    return found


def is_question(words: Sequence[str]) -> bool:
    """By its last mark, or without one by its first words."""
    if words and words[-1] in ("?", "."):
        return words[-1] == "?"
    first, second, *_ = [*words, "", ""]
    is_command = first == "be" or (first, second) == ("do", "not")
    return first in QUESTION_WORDS | AUXILIARIES | listed("has have") and not is_command


class Unit(NamedTuple):
    """A content word, with the function words that lead up to it. A last unit has no word, and holds any others."""
    lead: list[str]
    word: str

    def has(self, words: frozenset[str]) -> list[str]:
        return [word for word in self.lead if word in words]


class Meaning:
    """What a paraphrase of one sentence has to keep."""

    def __init__(self, source: Sentence) -> None:
        self.names = set()  # with numbers. They stay exactly as they are, even `US` and `May`
        for token, opens in zip(source.tokens, openers(source.words), strict=True):
            inner_letters = token[1:] if opens else token
            if not token.isalpha() or (inner_letters.lower() != inner_letters and token != "I"):
                self.names.add(token.lower())
        self.names -= PUNCTUATION | set(CONTRACTIONS) | {"'s"}
        self.words = expanded(source.words)
        self.units = self.read(self.words)

    def content(self, word: str) -> str:
        """What a content word shares with its plural and its -ing form. A function word gives an empty string."""
        word = CONTRACTIONS.get(word, word)
        if word in self.names:
            return word
        if word in FUNCTION_WORDS:
            return ""
        return f"{stem(word)} {INFLECTION.sub('', word)}"

    def counts(self) -> Counter[str]:
        return Counter(unit.word for unit in self.units if unit.word)

    def read(self, words: Sequence[str]) -> list[Unit]:
        units = []
        lead: list[str] = []
        for word in words:
            if content := self.content(word):
                units.append(Unit(lead, content))
                lead = []
            else:
                lead.append(word)
        return [*units, Unit(lead, "")]

    def fault(self, output: Sequence[str]) -> str | None:
        """The name of the first check that these tokens fail, if any."""
        words = expanded(output)
        units = self.read(words)
        if plain_wording(words) == plain_wording(self.words):
            return "same"
        if is_question(words) != is_question(self.words) or asked(units) != asked(self.units):
            return "question"
        if negated(words, self) != negated(self.words, self):
            return "negation"
        if sorted(unit.word for unit in units) != sorted(unit.word for unit in self.units):
            return "words"
        for name, view in ("person", persons), ("direction", directions), ("tense", tenses):
            if view(units) != view(self.units):
                return name
        if not keeps_order(self.units, units):
            return "order"
        return None


def plain_wording(words: Sequence[str]) -> list[str]:
    """Another article or another comma makes no paraphrase."""
    return [word for word in words if word not in ARTICLES | PUNCTUATION]


def function_words(units: Sequence[Unit], kind: frozenset[str]) -> list[str]:
    return [word for unit in units for word in unit.has(kind)]


def asked(units: Sequence[Unit]) -> list[str]:
    """What a question asks for. `Why` can't become `how`, and a question of yes or no has nothing here."""
    return [word.replace("which", "what") for word in function_words(units, QUESTION_WORDS)]


def negated(words: Sequence[str], meaning: Meaning) -> list[str]:
    """For each negation, the first content word after it."""
    found = []
    for i, word in enumerate(words):
        if word in NEGATIONS:
            found.append(meaning.read(words[i + 1:])[0].word)
    return found


def persons(units: Sequence[Unit]) -> list[tuple[str, str]]:
    """Each `I`, `you` or `my`, with the content word after it."""
    return sorted((word, unit.word) for unit in units for word in unit.has(PRONOUNS | POSSESSIVES))


def directions(units: Sequence[Unit]) -> list[tuple[str, str]]:
    return sorted((word, unit.word) for unit in units for word in unit.has(DIRECTIONS))


def tenses(units: Sequence[Unit]) -> list[str]:
    """The past, the future and the modal verbs. `How can I` and `how should I` only ask `how do I`."""
    found = []
    for unit in units:
        asks_how = unit.lead[:1] == ["how"] and unit.has(PRONOUNS)
        for word in unit.lead:
            if word in TENSES and not (asks_how and word in MODALS):
                found.append(TENSES[word])
    return found


def keeps_order(source: Sequence[Unit], output: Sequence[Unit]) -> bool:
    return [unit.word for unit in source] == [unit.word for unit in output]
