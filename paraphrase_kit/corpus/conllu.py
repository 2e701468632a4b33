"""Trees of one's own, in CoNLL-U: https://universaldependencies.org/format.html"""

import re
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, chain, groupby, tee
from pathlib import Path
from typing import NamedTuple

from data import Sentence
from paraphrase_kit.messages import UserError
from paraphrase_kit.reading import read_lines
from paraphrase_kit.text.cleaning import MAX_SENTENCE, clean

CONLLU_COMMENT = re.compile(r"#\s*(text|sent_id)\s*=")
CONLLU_WORD = re.compile(r"(1|1-[0-9]+|0\.1)(\t[^\t]*){5}\t([0-9]+|_)(\t[^\t]*){3}")  # a sentence's first word line


class Word(NamedTuple):
    line: int
    form: str
    head: str  # as written: the head's ID, which counts from 1, or 0 for a root
    label: str


def peek_conllu(lines: Iterable[str]) -> tuple[bool, Iterator[str]]:
    """Whether the lines are CoNLL-U, and all of them again. It reads up to the first that isn't blank or a comment."""
    ahead, lines = tee(lines)
    for line in ahead:
        if CONLLU_COMMENT.match(line) or CONLLU_WORD.fullmatch(line.strip()):
            return True, lines
        if line.strip() and not line.startswith("#"):
            break
    return False, lines


def read_conllu(path: str | Path) -> Iterator[tuple[str, Sentence]]:
    """Stream each sentence's text and tree. `-` is standard input."""
    return conllu_sentences(read_lines(path), str(path))


def conllu_sentences(lines: Iterable[str], name: str) -> Iterator[tuple[str, Sentence]]:
    """Like `read_conllu`, from lines. A blank line ends a sentence, and remarks that stand alone are none."""
    numbered = enumerate(map(str.strip, lines), 1)
    for _, group in groupby(numbered, lambda item: item[1] == ""):
        block = list(group)
        if any(CONLLU_COMMENT.match(line) or (line and not line.startswith("#")) for _, line in block):
            yield conllu_sentence(block, name)


def conllu_sentence(block: list[tuple[int, str]], name: str) -> tuple[str, Sentence]:
    """The tree is over syntactic words: `do` and `n't`, but neither the multiword token `don't` nor an empty node."""
    stated = ""  # the text that a comment gives
    rebuilt = ""  # the text that the tokens spell
    spelled = 0  # the last word that `rebuilt` covers
    words: list[Word] = []
    for number, line in block:
        if line.startswith("#"):
            key, _, value = line[1:].partition("=")
            if key.strip() == "text":
                stated = value
            continue
        cells = line.split("\t")
        if len(cells) != 10 or not all(map(clean, cells)):
            raise UserError(f"{name}, line {number}: a CoNLL-U word has 10 fields with tabs between them, "
                            "and _ in a field that is empty.")
        word_id, form, _, _, _, _, head, label, _, misc = cells
        if re.fullmatch(rf"{len(words)}\.[0-9]+", word_id):  # an empty node, which only the enhanced graph has
            continue
        expected = len(words) + 1
        multiword = re.fullmatch(rf"{expected}-([0-9]{{1,9}})", word_id)
        if word_id == str(expected):
            words.append(Word(number, clean(form), head, label))
            last = expected
        elif multiword and spelled < expected < int(multiword[1]):
            last = int(multiword[1])
        else:
            raise UserError(f"{name}, line {number}: expected the ID {expected}, not {word_id[:20]}. "
                            "IDs count from 1, and a blank line ends each sentence.")
        if last > spelled:
            rebuilt += form if "SpaceAfter=No" in misc.split("|") else form + " "
            spelled = last
    where = f"{name}, line {block[0][0]}"
    if not words or spelled > len(words):
        raise UserError(f"{where}: this sentence ends before its word {len(words) + 1}. Remove any blank line in it.")
    text = clean(stated) or clean(rebuilt)
    if max(len(text), len(rebuilt.strip())) > MAX_SENTENCE:
        raise UserError(f"{where}: a sentence is over the limit of {MAX_SENTENCE:,} characters. Split or remove it.")
    tree = Sentence([word.form for word in words], head_positions(words, name), [word.label for word in words])
    return text, split_at_spaces(tree)


def split_at_spaces(tree: Sentence) -> Sentence:
    """A word such as `16 000` as two tokens, which is how a target or an output has it. The first heads the others."""
    pieces = [token.split() for token in tree.tokens]
    starts = [0, *accumulate(map(len, pieces))]
    heads = []
    labels = []
    for j, (_, *rest) in enumerate(pieces):
        heads += [starts[tree.heads[j]]] + [starts[j]] * len(rest)
        labels += [tree.labels[j]] + ["goeswith"] * len(rest)  # Universal Dependencies' label for such pieces
    return Sentence(list(chain.from_iterable(pieces)), heads, labels)


def head_positions(words: list[Word], name: str) -> list[int]:
    """The heads as `Sentence` has them, once it is sure that each word's heads lead up to a root."""
    ids = {str(number): number for number in range(len(words) + 1)}
    for word in words:
        if word.head not in ids:
            raise UserError(f"{name}, line {word.line}: the head {word.head[:20]} is out of range. "
                            f"It must be a word from 1 to {len(words)}, or 0 for the root.")
    head_of = {number: ids[word.head] for number, word in enumerate(words, 1)}
    try:
        TopologicalSorter({number: [head] for number, head in head_of.items()}).prepare()
    except CycleError as error:
        number = min(error.args[1])
        raise UserError(f"{name}, line {words[number - 1].line}: the heads form a cycle through word {number}. "
                        "In a tree they lead up to the root, whose head is 0.") from None
    return [(head or number) - 1 for number, head in head_of.items()]  # a root is its own head
