"""One spelling for one sentence, and the groups of pairs that share a sentence."""

import hashlib
import html
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

MAX_SENTENCE = 5_000  # characters
STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
ASCII_MARKS = {code: None for code in range(128) if unicodedata.category(chr(code))[0] in "PZC"}
CLITIC = "n't|'m|'re|'ve|'ll|'d"  # the ends of English contractions. `'s` is apart, since it also ends a name
ENTITY = re.compile(r"& ?(?:amp ?; ?)*(# ?\w{1,7}|\w{2,8}) ?;")  # &#39; and, once escaped again or tokenised, & #39 ;
ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
APOSTROPHE = re.compile("[`\xb4\u02b9-\u02bf\u2032\uff40\ufffd]")  # the last stands for a lost character
ACCENT = re.compile("[\u0300-\u036f\ufe0e\ufe0f]")  # or an emoji's style
SYLLABLE = re.compile("[\u3040-\u30ff\u3400-\u9fff]|[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{3}")  # Chinese, Thai...
MISSING = re.compile(r"""\s*(
    (?i: -?nan | \(?null\)? | n/a ) | NA | <NA> | None | \\N  # of pandas, R, Python and databases
  | \#[^\sa-z]+[!?] | \#N/?[ABDV] | Err:\d+                   # a spreadsheet's errors, as #NAME? and #N/A
)?\s*""", re.X)


def is_missing(cell: str) -> bool:
    """Is it blank, or nothing but what a program writes where it has no value?"""
    return bool(MISSING.fullmatch(cell))


def lacks_spaces(words: Sequence[str]) -> bool:
    """Are these whole clauses, in a script that has no spaces? Its real words have about two syllables."""
    return len(SYLLABLE.findall(" ".join(words))) > 3 * len(words)


def clean(text: str, straighten: bool = True) -> str:
    """One spelling for one sentence: single spaces, composed accents, straight quotes."""
    if not text.isascii():
        text = text.encode(errors="replace").decode()  # half a surrogate pair becomes ?
        text = unicodedata.normalize("NFC", text)
        text = text.replace("\ufeff", "").replace("\u200b", "")  # byte-order marks and zero-width spaces
        if straighten:
            text = text.translate(STRAIGHT_QUOTES)
    return " ".join(text.split())


def respelt(text: str) -> str:
    """Undo what keyboards and programs do to a text: can´t, can&#39;t and canâ€™t are can't, and café is cafe."""
    text = ENTITY.sub(lambda found: html.unescape(f"&{found[1]};".replace(" ", "")), text)
    text = ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
    if text.isascii():
        return text.replace("`", "'")
    text = re.sub('â€["\x9d]', '"', text)  # a garbled dash or closing quote, which can't be turned back
    for encoding in "cp1252", "latin-1":  # UTF-8 that some program read as one of these
        with suppress(UnicodeError):
            text = text.encode(encoding).decode()
    return ACCENT.sub("", unicodedata.normalize("NFKD", APOSTROPHE.sub("'", clean(text))))


def wording(text: str) -> str:
    """Sentences that agree in this count as the same."""
    return bare(respelt(text))


def bare(text: str) -> str:
    """What is left without case, spacing and punctuation."""
    if text.isascii():  # the same, and far quicker
        return text.lower().translate(ASCII_MARKS)
    return "".join(c for c in text.casefold() if unicodedata.category(c)[0] not in "PZC")


def digest(text: str) -> int:
    """A hash that is the same in every process and on every machine."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest())


def linked_groups(rows: Sequence[Sequence[int]]) -> list[int]:
    """Rows that share a number are linked, also through other rows. Each gets its group's least number (union-find)."""
    parent = {number: number for row in rows for number in row}

    def root(number: int) -> int:
        while parent[number] != number:
            parent[number] = parent[parent[number]]
            number = parent[number]
        return number

    for row in rows:
        roots = [root(number) for number in row]
        for number in roots:
            parent[number] = min(roots)
    return [root(row[0]) for row in rows]
