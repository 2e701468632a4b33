"""Text as people write it: what counts as one word."""

import re
from collections.abc import Callable, Mapping, Sequence

from data import Sentence
from paraphrase_kit.files import STRAIGHT_QUOTES, clean

Usual = Mapping[str, str]  # each word that a model knows, in lower case, and its usual spelling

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
