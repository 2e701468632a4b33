"""Lines of text for scoring. Text that would get a wrong score is refused."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from metrics import Tokens
from paraphrase_kit.corpus.delimited import is_json, looks_like_table
from paraphrase_kit.messages import UserError
from paraphrase_kit.reading import read_lines
from paraphrase_kit.text.cleaning import CLITIC, MAX_SENTENCE, clean

ENOUGH = 10  # lines that tell how a text was prepared
APART = 0.7  # of those lines. Texts that people wrote differ by far less
ENDING = rf"(?i:{CLITIC}|'s)\b"
MARK = re.compile(r"""
    (?<=\S)@@(?=\ |$) | ▁ | Ġ(?=\S+\ Ġ) | (?<=\w\ )\#\#(?=[a-z])  # of subwords: BPE, SentencePiece, GPT-2 and BERT
  | (?i: <pad> | \[pad] | </?[bes]os> | ^<s> | </s> | ^\[cls] | \[sep](?!\ [a-z]) | <\|\w+\|> | <extra_id_\d+> )
""", re.X)
FRAMED = re.compile(r'\d+ ?[,;.:)|] .*|"([^"]|["\\]")*"|<\w+ id=.*')  # a row's number, quotes or a tag around it
UNKNOWN = re.compile(r"(?i)(?<![a-z])unk\b|\u2047")  # <unk> or [UNK], cut or not, and SentencePiece's sign
SAME_TOKENS = "Give all files as ordinary text, or all in the same tokens."


class Preparation(NamedTuple):
    """Something that is done to text before scoring, and so must be done to all of it."""
    what: str
    is_done: Callable[[str], object]  # a line may show neither
    is_undone: Callable[[str], object]
    cure: str = SAME_TOKENS
    is_also_a_fault: bool = False     # a poor system does it by itself, so it counts only in references


PREPARATIONS = [
    Preparation("is in lower case", str.islower, lambda line: line != line.lower(), "Add --lowercase."),
    Preparation("has its contractions cut (do n't)", re.compile(" " + ENDING).search,
                re.compile(r"\w" + ENDING).search),
    Preparation("has a space before its last marks", re.compile(r" [.?!]$").search, re.compile(r"\w[.?!]$").search),
    Preparation("has no punctuation", re.compile(r"\w$").search, re.compile(r"[.?!]$").search, is_also_a_fault=True)]


def read_side_by_side(paths: Sequence[str]) -> dict[str, list[str]]:
    """Each file's lines. They must be as many, but for blank lines at the end."""
    texts = {path: list(read_lines(path, limit=10**9)) for path in dict.fromkeys(paths)}
    for path, lines in texts.items():
        check_format(path, lines, is_file=True)
    shortest = min(texts, key=lambda path: len(texts[path]))
    count = len(texts[shortest])
    for path, lines in texts.items():
        if any(clean(line) for line in lines[count:]):
            raise UserError(f"{path} has {len(lines)} lines but {shortest} has {count}. They must match line for line.")
        del lines[count:]
    return texts


def check_format(name: str, lines: Sequence[str], is_file: bool) -> None:
    """A format's syntax would count as words that match. Neither one line nor a list from Python is a table."""
    rows = [line.strip() for line in lines if line.strip()]
    is_csv = name.lower().endswith(".csv") and rows and (" " not in rows[0] or '\n"' in "\n".join(rows))
    if is_json(rows):
        kind = "JSON or JSON Lines"
    elif is_file and len(rows) > 1 and (is_csv or looks_like_table(rows)):
        kind = "a table, such as CSV or TSV"
    elif len(rows) > (2 if is_file else ENOUGH) and all(map(FRAMED.fullmatch, rows[1:])):
        kind = "sentences with a number, quotes or a tag around each"
    else:
        return
    raise UserError(f"{name} seems to hold {kind}, whose syntax would count as words. Give the sentences alone, one a "
                    f"line, as plain text. It begins: {rows[0]:.60}")


def sentences(name: str, lines: Sequence[str], straight_quotes: bool) -> list[str]:
    check_format(name, lines, is_file=False)
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_SENTENCE:
            raise UserError(f"line {number} of {name} is over the limit of {MAX_SENTENCE:,} characters. Split it.")
        if "\t" in line.strip():
            raise UserError(f"line {number} of {name} has a tab, so it holds more than a sentence. Keep one column: "
                            "each reference goes in a file of its own, and outputs go without their scores.")
        if "\x1b" in line:
            raise UserError(f"line {number} of {name} has a terminal's colour codes. Save the text without them.")
    marked = {number: marks for number, line in enumerate(lines, 1) if (marks := MARK.findall(line.strip()))}
    if len(marked) > len(lines) / 100:  # a rare sentence may be about such a mark
        names = " ".join(sorted({mark for marks in marked.values() for mark in marks})[:8])
        raise UserError(f"{name} has a tokeniser's marks, first in line {min(marked)}: {names}. They would count as "
                        "wrong words. Join the subwords, and decode without special tokens.")
    return [clean(line, straight_quotes) for line in lines]


def check_alike(tokens: Mapping[str, list[Tokens]], ref: Sequence[str]) -> None:
    """Refuse texts that were prepared in different ways: their words wouldn't match, however good the system."""
    texts = {name: [clean(" ".join(line)) for line in lines] for name, lines in tokens.items()}
    for name in ref:
        if sum(1 for line in texts[name] if UNKNOWN.search(line)) > len(texts[name]) / 100:
            raise UserError(f"{name} has <unk> for some words, which an output's <unk> would match. Give the "
                            "references as they were written, before a vocabulary replaced their rare words.")
    for what, is_done, is_undone, cure, is_also_a_fault in PREPARATIONS:
        shares = {}
        for name, lines in texts.items():
            telling = [line for line in lines if is_done(line) or is_undone(line)]
            if len(telling) >= ENOUGH:
                shares[name] = sum(1 for line in telling if is_done(line)) / len(telling)
        names = sorted(shares, key=shares.__getitem__)
        for name in names:
            if shares[name] - shares[names[0]] > APART and (name in ref or not is_also_a_fault):
                raise UserError(f"{name} {what}, unlike {names[0]}, so the score would be wrong. {cure}\n"
                                "To score ordinary text against a run's test set, use: score RUN --hyp FILE")
