"""What counts as one word. Training and generating both read text through `whole_words`, so a model meets in use the
tokens that it was trained on.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from data import Sentence
from paraphrase_kit.text.cleaning import CLITIC, STRAIGHT_QUOTES, clean

UNSEEN = re.compile(r"""
    (?:\x1b\[|\x9b) [0-?]* [ -/]* [@-~]                                  # a terminal's colours and cursor moves
  | (?:\x1b[]PX^_]|[\x90\x9d]) [^\x07\x1b\x9c]* (?:\x07|\x1b\\|\x9c)     # its titles and links
  | \x1b [!-/]* [0-~]                                                    # its short escapes
  | (?!\s) [\x00-\x1f\x7f-\x9f]                                          # any other control character
  | [\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]                       # marks of the writing's direction
  | [\xad\u034f\u2060-\u2064]                                            # soft hyphens and word joiners
""", re.X)
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff\uff00-\uffef"  # Thai, Chinese, Japanese and the like
W = rf"[^\W{UNSPACED}]"  # as \w, for the scripts in which a space ends a word
PICTURE = ("[\U0001f000-\U0001faff\u2190-\u21ff\u2300-\u23ff\u25a0-\u27bf\u2934\u2935\u2b00-\u2bff]"
           "[\ufe0e\ufe0f\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]*")  # with its style, skin tone or region
IN_URL = rf"[^\s()<>\"{UNSPACED}]|\([^\s()]*\)"
SPAN = re.compile("|".join([  # what is one word, whatever spaCy's tokeniser would make of it
    rf"(?<!{W})(?i:[a-z][a-z+]{{1,15}}://|www\.)(?:{IN_URL})*(?:{W}|[/=#&~-]|\([^\s()]*\))",  # a URL
    rf"(?<!{W})(?<![.+%-]){W}(?:{W}|[.+%-])*@{W}(?:{W}|-)*(?:\.{W}(?:{W}|-)*)+",              # an address
    rf"(?<!{W})(?<!/)(?:~|\.\.?)?(?:/(?:{W}|[.-])*{W}){{2,}}/?",  # /usr/bin
    rf"(?<!{W})[A-Za-z]:(?:\\(?:{W}|[.-])*{W})+",                 # C:\Users
    r"[$#%]?\{(?:[^{}]|\{[^{}]{0,80}\}){0,80}\}",                 # {product}, {{name}}, ${HOME}
    r"\[\[[^][]{1,80}\]\]",                                       # [[page]]
    r"\[[^][]{1,80}\](?:\([^()]{0,200}\)|\{[^{}]{0,200}\})?",     # [MASK], [Paris](city)
    r"</?[^\W\d][\w.:|-]*(?: [\w-]+=\"[^\"<>]*\")* ?/?>",         # <city>, <a href="x">
    rf"(?<!{W})<[^\W\d][\w -]{{0,40}}\w>",                        # <first name>
    rf"(?<!{W})%(?:{W}+%|(?:\(\w+\)|\d\$)?[\d.]*[sdif](?!{W}))",  # %PATH%, %s, %(name)s
    r"&(?:[A-Za-z]{2,8}\d{0,2}|#\d{1,7}|#[xX][\dA-Fa-f]{1,6});",  # &amp;
    r"`[^`]{1,80}`",                                              # `code`
    rf"(?<!{W})(?P<mark>\*{{1,3}}|_{{1,2}}|~~)[^\W_](?:[^*~]{{0,78}}?[^\s*~])??(?P=mark)(?!{W})",  # **wool**
    rf"(?<!{W})(?<!&)[$@#](?!\d){W}+",                            # $NAME, @user, #topic
    rf"(?<!{W}):[a-z_]{{2,}}:(?!{W})",                            # :smile:
    "[\U0001f1e6-\U0001f1ff]{2}",                                 # a flag
    "[0-9#*]\ufe0f?\u20e3|[^\\w\\s]\ufe0f(?!\u200d)",             # a keycap, or a sign drawn as an emoji
    f"{PICTURE}(?:\u200d{PICTURE})*",                             # an emoji, or several joined into one
]))
SIGN_OF_SPAN = re.compile(r"[^\w\s,.?!'\"()-]|_|[wW]\.")  # most sentences have none, which is far quicker to see
STAND_IN = "X"  # for a span, while spaCy reads. No tokeniser can cut one letter
WORD = re.compile(r"\b[^\W\d_]+(?:'[^\W\d_]+)*\b")
LOUD_CONTRACTION = re.compile(rf"\b(?:[A-Z]+(?:{CLITIC.upper()})|CANNOT)\b")
ENDS = (".", "?", "!")
ABBREVIATION = re.compile(r"(?<![\w'])(?:[a-z]|mrs?|ms|dr|prof|st|jr|vs|etc|inc|ltd|co|rs|approx|[a-z]\.[a-z]+)\.$")


def tidy(text: str) -> str:
    """One line with single spaces, and nothing that a reader can't see or that a terminal would obey."""
    if not (text.isascii() and text.isprintable()):
        text = UNSEEN.sub("", text)
    return clean(text, straighten=False)


def spans(text: str) -> list[re.Match[str]]:
    return list(SPAN.finditer(text)) if SIGN_OF_SPAN.search(text) else []


def case_of(text: str) -> str:
    """Whether it is written in "upper" case, in "title" case, or in the "ordinary" way."""
    if spans(text):
        text = SPAN.sub(" ", text)
    if re.search(" [a-z]+ ", text):  # most sentences, quickly
        return "ordinary"
    words = WORD.findall(text.translate(STRAIGHT_QUOTES))
    if len(words) >= 2 and all(word.isupper() for word in words):
        return "upper"
    if len(words) >= 4 and all(word[0].isupper() for word in words):
        return "title"
    return "ordinary"


def capital(word: str) -> str:
    return word[:1].upper() + word[1:]


def quietened(text: str) -> str:
    """A text in upper or title case, in the spelling that the parser knows: it takes any capital for a name's."""
    def respell(found: re.Match[str]) -> str:
        word = found[0].lower()
        before = text[:found.start()].rstrip(" \"'(")
        if word.partition("'")[0] == "i" or not before or before.endswith(ENDS):
            word = capital(word)
        return word if len(word) == len(found[0]) else found[0]

    return WORD.sub(respell, text)


def masked(text: str) -> tuple[str, dict[int, str]]:
    """The text as spaCy gets it, and each span by the place of its stand-in: how many characters come before that,
    spaces aside."""
    text = tidy(text)
    plain = ""
    hidden = {}
    end = 0
    for span in spans(text):
        plain += text[end:span.start()]
        hidden[len(plain.replace(" ", ""))] = span[0]
        plain += f" {STAND_IN} "
        end = span.end()
    plain = " ".join((plain + text[end:]).split())
    if case_of(text) != "ordinary":
        return quietened(plain), hidden
    return LOUD_CONTRACTION.sub(lambda found: found[0].capitalize(), plain), hidden  # spaCy doesn't cut CAN'T


def unmasked(sentence: Sentence, hidden: dict[int, str]) -> Sentence:
    if not hidden:
        return sentence
    tokens = []
    place = 0
    for token in sentence.tokens:
        tokens.append(hidden.get(place, token))
        place += len(token.replace(" ", ""))
    return Sentence(tokens, sentence.heads, sentence.labels)


def whole_words(texts: Sequence[str], analyse: Callable[[list[str]], list[Sentence]]) -> list[Sentence]:
    """What `analyse` makes of the texts, with each span as one token."""
    masks = {text: masked(text) for text in dict.fromkeys(texts)}
    sentences = dict(zip(masks, analyse([plain for plain, _ in masks.values()]), strict=True))
    return [unmasked(sentences[text], masks[text][1]) for text in texts]


def without_punctuation(tokens: Sequence[str]) -> list[str]:
    return [token for token in tokens if not is_punctuation(token)]


def is_punctuation(token: str) -> bool:
    return all(unicodedata.category(character).startswith("P") for character in token)


# Phrases and sentences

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
