"""Delimited text as people save it: which delimiter, whether quotes quote, and which column holds what."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from storage import MAX_LINE, UserError, read_lines

Row = tuple[int, list[str]]  # a line number, and the cells of the row that starts there
SAMPLE = 1000  # rows from which the layout is told
MAX_ROW_LINES = 100  # lines that one quoted row may span
DELIMITERS = {"\t": "tsv", ";": "csv", ",": "csv", "|": "csv"}
BARE_QUOTE = re.compile(r'(^|\t) *[^"\t ][^"\t]*"[^"\t]')
TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
# Column names in lower case, without spaces or punctuation, the surest first.
TEXT = "(question|sentence|sent|text|caption|phrase|q|s)"
SOURCE = [TEXT + "[1a]", "(source|src|original|input)" + TEXT + "?", TEXT]
TARGET = [TEXT + "[2b]", "(target|tgt|trg|paraphrased?|output|rewrite)" + TEXT + "?", "ref(erence)?"]
LABEL = ["(is)?duplicate|isparaphrase", "label"]


def number(cell: str) -> float | None:
    try:
        return float(cell.strip().replace(",", "."))
    except ValueError:
        return None


def truth(cell: str) -> bool | None:
    return TRUTHS.get(cell.strip().lower(), {1.0: True, 0.0: False, None: None}.get(number(cell)))


def read_rows(path: str) -> tuple[str, Iterator[Row]]:
    """The format's name and a stream of the file's rows."""
    lines = enumerate(read_lines(path), 1)
    head = list(islice(lines, SAMPLE))
    if head and head[0][1].lower().startswith(("<!doctype", "<html")):
        raise UserError(f"{path} is a web page, not a corpus. Download the file itself.")
    texts = [re.sub(r'(?<![^\t,;|]) ?"[^"\t]*(""[^"\t]*)*"', "x", line) for _, line in head if line.strip()]

    def steadiness(delimiter: str) -> float:
        """The share of lines that have the delimiter's usual count. Prose has commas, but hardly ever a tab."""
        counts = Counter(line.count(delimiter) for line in texts if delimiter in line)
        return max(counts.values(), default=0) / max(len(texts), 1) * {"\t": 3, ",": 1}.get(delimiter, 1.5)

    delimiter = max(DELIMITERS, key=steadiness)
    # Writers that quote also quote each cell that holds a quote. So `a "b" c` shows that this one doesn't.
    if delimiter == "\t" and any(BARE_QUOTE.search(line) for _, line in head):
        return "tsv", ((n, line.split("\t")) for n, line in chain(head, lines))
    return DELIMITERS[delimiter], split_rows(chain(head, lines), delimiter, path)


def split_rows(lines: Iterable[tuple[int, str]], delimiter: str, name: str) -> Iterator[Row]:
    """CSV's quoting, except that a tab-separated row whose quote never closes is taken as it stands."""
    csv.field_size_limit(MAX_LINE)
    lines, ahead = iter(lines), deque[tuple[int, str]]()
    while True:
        ahead.extend(islice(lines, MAX_ROW_LINES - len(ahead)))
        if not ahead:
            return
        start, line = ahead[0]
        cells, used = line.split(delimiter), 1
        if '"' in line:
            reader = csv.reader((text.replace("\r", " ") + "\n" for _, text in ahead), delimiter=delimiter, strict=True,
                                skipinitialspace=True)
            try:
                parsed = next(reader)
                if delimiter != "\t" or not any("\t" in cell and "\n" in cell for cell in parsed):  # else it ate a row
                    cells, used = parsed, reader.line_num
            except csv.Error:
                if delimiter != "\t":
                    raise UserError(f"{name}, line {start}: a quoted cell isn't closed properly. Close it, and double "
                                    "the quotes inside it.") from None
        for _ in range(used):
            ahead.popleft()
        yield start, cells


@dataclass
class Layout:
    source: int
    target: int
    width: int
    label: int | None = None
    score: int | None = None
    header: list[str] | None = None
    header_line: int = 0
    format: str = ""


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def named(cells: list[str], patterns: list[str]) -> int | None:
    return next((i for p in patterns for i, cell in enumerate(cells) if re.fullmatch(p, plain(cell))), None)


def find_layout(rows: Iterator[Row], name: str, columns: Sequence[str]) -> tuple[Layout, Iterator[Row]]:
    """Go by the user's `columns`, or else by the header, or else by what the first rows hold."""
    head = list(islice(rows, SAMPLE))
    table = [(line, cells) for line, cells in head if sum(bool(cell.strip()) for cell in cells) >= 2]
    if not table:
        raise UserError(f"{name} has no row with two columns. Give two sentences a line, separated by a tab, "
                        "or two aligned files.")
    if len(columns) not in (0, 2, 3):
        raise UserError("--columns takes SOURCE TARGET, and optionally LABEL.")
    layout = by_header(table, name, columns) or by_content(table, name, columns)
    return layout, chain(head, rows)


def by_header(table: list[Row], name: str, columns: Sequence[str]) -> Layout | None:
    roles = [[re.escape(plain(column))] for column in columns] or [SOURCE, TARGET, LABEL]
    for line, cells in table[:20]:
        source, target, label = (*(named(cells, role) for role in roles), None)[:3]
        if source is None or target is None or any(column.isdigit() for column in columns):
            continue
        if len(columns) == 3 and label is None:
            raise UserError(f"{name}, line {line}: no column {columns[2]}. The header has: {', '.join(cells)}")
        quora = plain(cells[source]) == "question1"
        if quora and label is None and not columns and named(cells, ["testid|id|index"]) is not None:
            raise UserError(f"{name} has no labels, like Kaggle's test.csv, "
                            "so its pairs aren't known to be paraphrases. "
                            "Use train.csv, or vouch for them with --columns question1 question2.")
        layout = Layout(source, target, len(cells), label, None, cells, line, "quora"
                        if quora and label is not None else "")
        labels = {truth(row[label]) for n, row in table if n > line and label is not None and len(row) > label}
        if label is not None and labels == {None}:
            raise UserError(f"{name}, line {line}: the column {cells[label]} doesn't hold 1 and 0, or true and false. "
                            "Name the columns to use with --columns SOURCE TARGET.")
        return layout
    return None


def by_content(table: list[Row], name: str, columns: Sequence[str]) -> Layout:
    width = Counter(len(cells) for _, cells in table[::-1]).most_common(1)[0][0]
    line, first = next(row for row in table if len(row[1]) == width)
    body = [cells for _, cells in table if len(cells) == width]
    values = [[cell for cell in column if cell.strip()] for column in zip(*(body[1:] or body), strict=True)]

    def mostly(test: Iterable[bool]) -> bool:
        votes = list(test)
        return sum(votes) > len(votes) / 2

    numeric = [i for i in range(width) if mostly(number(v) is not None or truth(v) is not None for v in values[i])]
    text = [i for i in range(width) if values[i] and i not in numeric] if width > 2 else [0, 1]
    if len(text) > 2:  # names, dates and tags are single words
        text = [i for i in text if mostly(" " in value.strip() for value in values[i])]
    if not all(column.isdigit() and 1 <= int(column) <= width
               for column in columns) or (not columns and len(text) != 2):
        raise UserError(f"{name}, line {line}: can't tell which of these {width} columns hold the pair: "
                        f"{' | '.join(cell[:30] for cell in first[:10])}. "
                        "Name or number them: --columns SOURCE TARGET [LABEL]")
    source, target, *labels = [int(column) - 1 for column in columns] or text
    layout = Layout(source, target, width)
    others = [i for i in numeric if i not in (source, target)]
    if any(first[i].strip() and number(first[i]) is None and truth(first[i]) is None for i in others) or (
            named(first, SOURCE + TARGET) is not None and not any(" " in first[i].strip() for i in (source, target))):
        layout.header, layout.header_line = first, line
    if not columns:
        # A first column that counts 0, 1 is not a label.
        labels = [i for i in others if (i > target or len(values[i]) > 2) and sum(truth(v) is None for v in values[i])
                  <= len(values[i]) // 10]
        if len(labels) > 1:
            raise UserError(f"{name}, line {line}: "
                            f"columns {labels[0] + 1} and {labels[1] + 1} could both be the label. "
                            "Number the columns: --columns SOURCE TARGET [LABEL]")
        if not labels and not layout.header and others == [2] and mostly(abs(number(v) or 0) <= 1 for v in values[2]):
            layout.score, layout.format = 2, "paranmt"
    layout.label = labels[0] if labels else None
    return layout
