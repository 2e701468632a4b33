"""A table's rows to pairs: where its header is, and which rows are left out."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice, product
from pathlib import Path

from paraphrase_kit.corpus import columns, paranmt
from paraphrase_kit.corpus.alignment import warn_of_slip
from paraphrase_kit.corpus.columns import FINAL_MARK, SOURCE, TARGET, Column, Layout, filled, is_named, plain, share
from paraphrase_kit.corpus.delimited import MAX_TITLE_ROWS, SAMPLE, Row
from paraphrase_kit.corpus.pairs import Corpus
from paraphrase_kit.messages import UserError, progress

RULE = re.compile(r"\s*:?[-=]+:?\s*")  # a cell of a line drawn across the table
HEADING_WORD = re.compile(r"\b(sentence|question|text|phrase|original|paraphrased?|rewritten|source|target|version|"
                          r"column)s?\b", re.IGNORECASE)


def read_table(corpus: Corpus, rows: Iterator[Row], told: Sequence[str], is_prose: bool = False) -> None:
    """`told` is --columns. Lines that look like prose are a table only under a header, or if the user says so."""
    if len(told) not in (0, 2, 3):
        raise UserError("--columns takes SOURCE TARGET, and optionally LABEL.")
    head = list(islice(rows, SAMPLE))
    table = [(line, cells) for line, cells in head if len(filled(cells)) >= 2]
    if not table:
        raise UserError(f"{corpus.name} has no row with two columns. Give two sentences a line, separated by a tab, "
                        "or two aligned files.")
    header = named_header(table, told)
    if is_prose and not header and not told:
        raise UserError(f"{corpus.name} seems to hold one sentence a line, which is not pairs. Give the paraphrases "
                        "in a second file. If they are pairs, say so: --columns 1 2")
    if not header and (header := unlike_header(table)):
        corpus.skip("taken for a header", header[0])
    header_line, names = header or (0, [])
    where = f"{corpus.name}, line {header_line}" if header_line else corpus.name
    found = columns_of([cells for line, cells in table if line > header_line], names, where)
    if not told and not header and len(found) == 3 and Path(corpus.name).name.startswith("para-nmt"):
        told = "1", "2", columns.PARANMT  # by the name of its release
    layout = columns.as_told(found, where, told) if told else columns.as_found(found, where)
    corpus.columns = layout.describe(found)
    if layout.score:
        corpus.format = "paranmt"
    elif layout.label and plain(layout.source.title()) == "question1":
        corpus.format = "quora"

    headings = [plain(name) for name in names]
    for line, cells in progress(chain(head, rows), f"reading {corpus.name}", "rows"):
        if line == header_line:
            continue
        fault = shape_fault(cells, layout, len(found))
        if filled(cells) and line < header_line:
            fault = "above the header"
        fault = fault or header_fault(cells, layout, headings, f"{corpus.name}, line {line}")
        fault = fault or label_fault(cells, layout, corpus, line)
        if fault:
            corpus.skip(fault, line)
            continue
        sources = columns.members(cells[layout.source.position]) or [""]
        targets = columns.members(cells[layout.target.position]) or [""]
        for source, target in product(sources, targets):
            corpus.add(line, source, target)
    warn_of_slip(corpus.name, [pair.source for pair in corpus.pairs], [pair.target for pair in corpus.pairs], "pair")


# The header

def is_rule(cells: list[str]) -> bool:
    return all(map(RULE.fullmatch, cells))


def named_header(table: list[Row], told: Sequence[str]) -> Row | None:
    """A row that is surely a header: JSON's keys, a first row over a rule, or one that names the pair's columns."""
    if table[0][0] == 0 or (len(table) > 1 and is_rule(table[1][1])):
        return table[0]
    wanted = {plain(word) for word in told[:2] if not word.isdigit()}
    for line, cells in table[:MAX_TITLE_ROWS]:
        if wanted <= set(map(plain, cells)) if wanted else columns.names_a_pair(cells):
            return line, cells
    return None


def traits(cells: list[str]) -> set[str]:
    """The ways in which a row is like a header. One with a number is none, unless pandas has numbered its columns."""
    cells = filled(cells)
    if any(columns.number(cell) is not None for cell in cells):
        return {"no final mark", "no sentence"} if all(map(str.isdigit, cells)) else set()
    is_unmarked = not any(map(FINAL_MARK.search, cells))
    found = {"no final mark": is_unmarked,
             "no sentence": not any(map(columns.is_sentence, cells)),
             "a word of headings": is_unmarked and any(map(HEADING_WORD.search, cells)),
             "no number": len(cells) > 2 and all(columns.LETTER.search(cell) for cell in cells)}
    return {trait for trait in found if found[trait]}


def unlike_header(table: list[Row]) -> Row | None:
    """The last of the top rows that have a trait of headings which nine in ten of the other rows lack."""
    width = usual_width([cells for _, cells in table])
    rows = [(line, cells) for line, cells in table if len(cells) == width]
    found = [traits(cells) for _, cells in rows]
    if len(rows) == 1 and "no sentence" in found[0]:
        return rows[0]
    for trait in sorted(found[0]):
        top = next((i for i in range(len(rows)) if trait not in found[i]), 0)
        below = [trait in found[i] for i in range(top, len(rows)) if rows[i][1] != rows[top - 1][1]]
        if 0 < top <= MAX_TITLE_ROWS and share(below) <= 0.1:
            return rows[top - 1]
    return None


def usual_width(rows: list[list[str]]) -> int:
    widths = Counter(map(len, reversed(rows)))  # a tie goes to the later row, since titles come first
    return widths.most_common(1)[0][0]


def columns_of(rows: list[list[str]], names: list[str], where: str) -> list[Column]:
    width = len(names) or usual_width(rows)
    fitting = [cells + [""] * width for cells in rows if cells != names and not is_rule(cells)
               and not filled(cells[width:])]
    if not fitting:
        raise UserError(f"{where}: no row with two columns or more fits under the header {' | '.join(names):.200}")
    return [Column(i, names[i] if names else None, [cells[i] for cells in fitting]) for i in range(width)]


# Why a row is left out, if it is

def shape_fault(cells: list[str], layout: Layout, width: int) -> str | None:
    if not filled(cells):
        return "blank row"
    if is_rule(cells):
        return "ruled line"
    used = layout.source, layout.target, layout.label, layout.score
    if any(column and column.position >= len(cells) for column in used):
        return "too few columns"
    if filled(cells[width:]):
        return "too many columns"
    return None


def header_fault(cells: list[str], layout: Layout, headings: list[str], where: str) -> str | None:
    """Files that were joined have a header each. Under another one, the columns may hold other things."""
    source = cells[layout.source.position]
    is_heading = source.count(" ") <= 2 and is_named(source, SOURCE, TARGET, columns.ASIDE)
    if not is_heading and not (headings and plain(source) in headings):
        return None  # most rows, quickly
    found = [plain(cell) for cell in cells]
    if found == headings:
        return "repeated header"
    if sorted(found) == sorted(headings) or columns.names_a_pair(cells):
        raise UserError(f"{where}: another header, {' | '.join(cells):.200}. Give all the rows the same columns in "
                        "the same order, under one header.")
    return None


def label_fault(cells: list[str], layout: Layout, corpus: Corpus, line: int) -> str | None:
    for column in layout.steady:
        if column.position < len(cells) and cells[column.position].strip() != column.cells[0].strip():
            changed = Column(column.position, column.name, [cells[column.position]])
            raise columns.unclear_label(f"{corpus.name}, line {line}", layout, [changed])
    if layout.score:
        score = columns.number(cells[layout.score.position])
        return paranmt.fault(cells[layout.source.position], cells[layout.target.position], score)
    keeps = layout.keeps(cells[layout.label.position]) if layout.label else True
    if keeps is None:
        return "unreadable label"
    return None if keeps else "not a paraphrase"
