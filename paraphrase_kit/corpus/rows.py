"""A table's rows to pairs: where its header is, and which rows are left out."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, product
from pathlib import Path
from statistics import mode

from paraphrase_kit.corpus import columns, paranmt
from paraphrase_kit.corpus.alignment import warn_of_slip
from paraphrase_kit.corpus.columns import Column, Layout, filled, members, names_a_pair, plain, share
from paraphrase_kit.corpus.delimited import MAX_TITLE_ROWS, SAMPLE, Row
from paraphrase_kit.corpus.pairs import Corpus
from paraphrase_kit.messages import UserError, progress
from paraphrase_kit.text.cleaning import is_missing

RULE = re.compile(r"[\s:]*[-=][-=\s:]*")  # a line drawn across the table
HEADING = re.compile(r"(?i)(?=.{,40}$).*\b(sentence|question|text|phrase|original|paraphrased?|rewritten|source|target|"
                     r"version|column)s?\b")  # a short phrase with such a word is a name


def read_table(corpus: Corpus, rows: Iterator[Row], told: Sequence[str], is_prose: bool = False) -> None:
    """`told` is --columns. Without it the first rows decide, and lines that look like prose are no table."""
    head = list(islice(rows, SAMPLE))
    table = [(line, cells) for line, cells in head if len(filled(cells)) >= 2 or head[0][0] == 0]
    if not table:
        raise UserError(f"{corpus.name} has no row with two columns. Give pairs with a tab, or two aligned files.")
    if is_prose and not told:
        raise UserError(f"{corpus.name} seems to hold one sentence a line. If its lines are pairs, give --columns 1 2")
    width = mode(len(cells) for _, cells in reversed(table))  # a tie goes to the later row, since titles come first
    header = named_header(table, told)
    if not header and (header := unlike_header([row for row in table if len(row[1]) == width])):
        corpus.skip("taken for a header", header[0])
    top, names = header or (0, [""] * width)
    body = [cells + [""] * len(names) for line, cells in table
            if line > top and cells != names and not RULE.fullmatch("".join(cells))]
    found = [Column(i, name.strip(), [cells[i] for cells in body]) for i, name in enumerate(names)]
    if not told and not header and width == 3 and Path(corpus.name).name.startswith("para-nmt"):
        told = "1", "2", "paranmt"  # by the name of its release
    layout = columns.as_told(found, told, corpus.name) if told else columns.as_found(found, corpus.name)
    corpus.columns = layout.describe(found)
    if layout.is_paranmt or (layout.label and layout.source.name == "question1"):
        corpus.format = "paranmt" if layout.is_paranmt else "quora"

    for line, cells in progress(chain(head, rows), f"reading {corpus.name}", "rows"):
        if all(map(is_missing, cells)):
            corpus.skip("blank row", line)
        elif line < top:
            corpus.skip("above the header", line)
        elif line > top and (fault := find_fault(cells, names, layout, f"{corpus.name}, line {line}")):
            corpus.skip(fault, line)
        elif line > top:
            sources, targets = members(cells[layout.source.position]), members(cells[layout.target.position])
            if layout.source is layout.target and len(sources) > 1:
                sources, targets = sources[:1], sources[1:]
            for source, target in product(sources or [""], targets or [""]):
                corpus.add(line, source, target)
    warn_of_slip(corpus.name, [pair.source for pair in corpus.pairs], [pair.target for pair in corpus.pairs], "pair")


def named_header(table: list[Row], told: Sequence[str]) -> Row | None:
    """A row that is surely a header: JSON's keys, a first row over a rule, or one that names the pair's columns."""
    if table[0][0] == 0 or (len(table) > 1 and RULE.fullmatch("".join(table[1][1]))):
        return table[0]
    wanted = {plain(word) for word in told[:2] if not word.isdigit()}
    for line, cells in table[:MAX_TITLE_ROWS]:
        if wanted <= set(map(plain, cells)) if wanted else names_a_pair(cells):
            return line, cells
    return None


def unlike_header(table: list[Row]) -> Row | None:
    """The last of the top rows that have less substance than nine in ten of the others. It has no figures."""
    for most in range(3):
        top = next((i for i, (_, cells) in enumerate(table[:MAX_TITLE_ROWS + 1]) if substance(cells) > most), 0)
        alike = share(substance(cells) <= most for _, cells in table[top:] if cells != table[top - 1][1])
        if top and alike <= 0.1 and substance(table[top - 1][1]) != 1:
            return table[top - 1]
    return None


def substance(cells: list[str]) -> int:
    """0 for a row of names, 1 with figures, 2 with phrases, and 3 with both or with a sentence's final mark."""
    is_numbered = "".join(cells).isdigit()  # as pandas names columns
    has_figures = not is_numbered and not all(any(map(str.isalpha, cell)) for cell in filled(cells))
    has_phrases = any(map(columns.is_sentence, cells)) and not any(map(HEADING.match, cells))
    return 3 if any(map(columns.SENTENCE_END.search, cells)) else has_figures + 2 * has_phrases


def find_fault(cells: list[str], names: list[str], layout: Layout, where: str) -> str | None:
    """Why a row is left out, if it is. One that casts doubt on the layout stops the reading."""
    if RULE.fullmatch("".join(cells)):
        return "ruled line"
    if len(cells) <= max(layout.source.position, layout.target.position, layout.label.position if layout.label else 0):
        return "too few columns"
    if filled(cells[len(names):]):
        return "too many columns"
    source, target = cells[layout.source.position], cells[layout.target.position]
    if source.count(" ") <= 2 or source in names:  # files that were joined have a header each
        found, headings = list(map(plain, cells)), list(map(plain, names))
        if found == headings and any(names):
            return "repeated header"
        if (any(names) and sorted(found) == sorted(headings)) or (not substance(cells) and names_a_pair(cells)):
            raise UserError(f"{where}: another header, {' | '.join(cells):.200}. Give all the rows the same columns "
                            "in the same order, under one header.")
    for column in layout.steady:
        if column.position < len(cells) and cells[column.position].strip() != column.cells[0].strip():
            raise layout.doubt([Column(column.position, column.title, [cells[column.position]])], where)
    label = columns.value(cells[layout.label.position]) if layout.label else 1
    if layout.is_paranmt:
        return paranmt.fault(source, target, label)
    if label is None or (layout.least is None and label not in (0, 1)):
        return "unreadable label"
    return None if label >= (1 if layout.least is None else layout.least) else "not a paraphrase"
