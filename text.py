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


# Keeping the meaning. A small model's slips are too many to list, so we list what is safe instead. A paraphrase has
# its source's content words, and differs from it only in wordings that SAME_SENSE counts as one. It knows only English.

def listed(words: str) -> frozenset[str]:
    return frozenset(words.split())


ARTICLES = listed("a an the")
AUXILIARIES = listed("am is are was were be do does did can could should would will shall may might must")
QUESTION_WORDS = listed("what which who whom whose when where why how")
PERSONS = listed("i me my we us our you your he him his she her they them their")
DIRECTIONS = listed("from to into with than before after")
NEGATIONS = listed("not no never without nothing nobody none neither nor nowhere")
PUNCTUATION = listed(". , ? !")
# The words that a paraphrase may add or drop, and among them those that frame a question. Any other is a content word.
FRAME_WORDS = listed("do does can could should would will what which really actually exactly")
FREE_WORDS = FRAME_WORDS | ARTICLES | PUNCTUATION | listed("is are of for on about by some any that")
FUNCTION_WORDS = FREE_WORDS | AUXILIARIES | QUESTION_WORDS | PERSONS | DIRECTIONS | listed("in at it there not")
CONTRACTIONS = {"ca": "can", "wo": "will", "n't": "not", "nt": "not", "'m": "am", "'re": "are", "'ll": "will",
                "'d": "would", "'ve": "have"}
# The forms that a search counts as one word.
ONE_WORD = CONTRACTIONS | {"meaning": "mean", "meant": "mean", "anybody": "anyone", "somebody": "someone"}
OUTSTANDING = r"(?:\w{2,}est|best|most|top|worst|good|favou?rite)"
# Each pattern, and the usual wording of what it matches. They apply in order, to words with a space on either side.
SAME_SENSE = [
    # A condition may come first or last, and commas don't count.
    (r"^ ((?:if|when|in|as|with|after) [^,]+) , ((?:what|which|how|why|where|can|should|is) [^,?]+) ", r" \2 \1 "),
    (r" ,(?= )| [.?!](?= $)", ""),
    # Emphasis
    (r"^ (what|why|how|where) exactly (?=is|are|was|do|did|can|should|will|would|happen)(?!.* exactly )", r" \1 "),
    (r" actually ", " really "),
    (r"^ (do|does|is|are|can|will|should) (i|we|you|it|there) really (?!.* really )", r" \1 \2 "),
    (r" (any|some)body ", r" \1one "),
    # How can I, how do I
    (r" (how|where) (?:can|could|should|would) (?=(?:i|we|you) (?!not |be |have ))", r" \1 do "),
    (r" (how|where) (?:can|could|should|would) (?=(?:one|someone|a person) (?!not |be |have ))", r" \1 does "),
    (r"^ what (?:can|could|should) (?=(?:i|we) do )", " what do "),
    (r"^ (what |how (?:many|much|long) (?:\w+ )?|)could (?!.* have )", r" \1can "),
    (r"^ what would (?=be |happen )", " what will "),
    (r"^ why (is|are|do|does|did|has|have|can) not (i|we|you|it|(?:my|the) \w+) ", r" why \1 \2 not "),
    # Which is the best X, what X is best, what are some X
    (r"^ (?:what|which) (\w+(?: \w+)?) (is|are) (?:the )?(best|\w{3,}est) (?=for |to |in |under |$)",
     r" what \2 the \3 \1 "),
    (rf"^ which (?=(?:is|are|was|were) (?:some |(?:the|your) {OUTSTANDING} ))", " what "),
    (r"^ which (?!one|of)(?=\w+(?: \w+)? (?:should|can|do|does|is|are) (?:i|we|you|the) )", " what "),
    (r"^ what (are|were) (?:some of the|some(?! of| best| most)) ", r" what \1 the "),
    (r"^ what are some of (?=your )", " what are "),
    (r"^ is there (?:any|an) (?!one )", " is there a "),
    (r"^ what (?:does (.+) mean|is the meaning of (?!life )(.+)|is meant by (.+)) $", r" what does \1\2\3 mean "),
    # Small words
    (r" (think|believe|true|say) that (?=(?:i|we|you|he|she|they|there|the) )", r" \1 "),
    (r" (think|thinks) about ", r" \1 of "),
    (r" (books?|blogs?|articles?|views?|opinions?|thoughts|information|advice|ideas) about ", r" \1 on "),
    (r" (tips|advice) for (?=\w+ing )", r" \1 on "),
    (r"(?<= the )((?:\w+ )?(?:reasons?|price|cost|treatment|syllabus|scope|salary|status|limit|cut off)) for ",
     r"\1 of "),
]
BETWEEN = re.compile(r"( (?:differences?|similarities|relationship) between )(.+) and (.+) $")  # in either order


def in_full(words: Sequence[str]) -> list[str]:
    """The words without their contractions: `ca n't` is `can not`, and `what 's` is `what is`."""
    found = []
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        if word == "'s" and before in QUESTION_WORDS | listed("it that there he she"):
            word = "is"
        is_cut_off = word in ("ca", "wo") and after not in ("n't", "nt")
        is_misspelt = word == "n't" and before in ("can", "will")
        found.append(word if is_cut_off or is_misspelt else CONTRACTIONS.get(word, word))
    return found


def quotas(source: Sequence[str], free: frozenset[str]) -> Counter[str]:
    """How often a search has to write each word that isn't free, in the form that ONE_WORD gives it."""
    words = [ONE_WORD.get(word, word) for word in in_full(source) if word != "'s"]
    return Counter(word for word in words if word not in free)


def usual_wording(words: Sequence[str]) -> list[str]:
    """One wording for all the sentences that we know to mean the same."""
    text = f" {' '.join(words)} "
    for wording, usual in SAME_SENSE:
        text = re.sub(wording, usual, text)
    text = BETWEEN.sub(lambda found: found[1] + " and ".join(sorted([found[2], found[3]])) + " ", text)
    return text.split()


def is_question(words: Sequence[str]) -> bool:
    """By its last mark, or without one by its first words."""
    if words and words[-1] in ENDS:
        return words[-1] == "?"
    first, second, *_ = [*words, "", ""]
    is_command = first == "be" or (first, second) == ("do", "not")
    return first in QUESTION_WORDS | AUXILIARIES | listed("has have") and not is_command


def content_words(words: Sequence[str]) -> list[str]:
    return [word for word in words if word not in FREE_WORDS]


def anchored(words: Sequence[str], kind: frozenset[str]) -> list[list[str]]:
    """Each word of this kind, with the content word that it stands before."""
    content = content_words(words)
    return sorted(content[i:i + 2] for i, word in enumerate(content) if word in kind)


def fault(source: Sequence[str], output: Sequence[str]) -> str | None:
    """The name of the first check that a paraphrase fails, if any. Both are lower-case tokens."""
    source = in_full(source)
    output = in_full(output)
    slight = ARTICLES | PUNCTUATION
    if [word for word in source if word not in slight] == [word for word in output if word not in slight]:
        return "same"
    if is_question(source) != is_question(output):
        return "question"

    before = usual_wording(source)
    after = usual_wording(output)
    for name, kind in ("negation", NEGATIONS), ("person", PERSONS), ("direction", DIRECTIONS):
        if anchored(before, kind) != anchored(after, kind):
            return name
    if sorted(content_words(before)) != sorted(content_words(after)):
        return "words"
    if content_words(before) != content_words(after):
        return "order"
    return None if before == after else "grammar"
