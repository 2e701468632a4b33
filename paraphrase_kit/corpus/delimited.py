"""Tables as people save them: which delimiter, whether quotes quote, and which column holds what.

One rule picks the columns. A column is taken for sentences only if it holds sentences, and a column that could be a
label or a score is used or named. Where two readings are possible, the error shows the --columns that settles it.
"""

import ast
import csv
import json
import re
import shlex
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, pairwise, takewhile

from paraphrase_kit.corpus.words import SPAN
from paraphrase_kit.files import MAX_LINE, UserError, read_lines

Row = tuple[int, list[str]]  # a line number, and the cells of the row that starts there
SAMPLE = 1000  # rows from which the layout is told
MAX_ROW_LINES = 100  # lines that one quoted row may span
MAX_TITLE_ROWS = 20  # rows among which the header is sought


# Lines to rows

DELIMITERS = {"\t": "tsv", ";": "csv", ",": "csv", "|": "csv"}
WEIGHTS = {"\t": 3, ";": 1.5, ",": 1, "|": 1.5}  # prose has commas, but hardly ever a tab
QUOTED_CELL = re.compile(r'(?<![^\t,;|]) ?"[^"\t]*(""[^"\t]*)*"')
BARE_QUOTE = re.compile(r'(^|\t) *[^"\t ][^"\t]*"[^"\t]')
MARKDOWN_RULE = re.compile(r" *\|?( *:?-+:? *\|)+ *:?-+:? *\|? *")  # the line under a table's header


def read_rows(path: str) -> tuple[str, Iterator[Row]]:
    """The format's name and a stream of the file's rows."""
    numbered = enumerate(read_lines(path), 1)
    head = list(islice(numbered, SAMPLE))
    lines = chain(head, numbered)
    texts = [text for _, text in head if text.strip()]
    if texts and texts[0].lower().startswith(("<!doctype", "<html")):
        raise UserError(f"{path} is a web page, not a corpus. Download the file itself.")
    if any(MARKDOWN_RULE.fullmatch(text) for text in texts[:MAX_TITLE_ROWS]):
        return "markdown", markdown_rows(lines)
    delimiter = find_delimiter(texts)
    # Writers that quote also quote each cell that holds a quote. So `a "b" c` shows that this one doesn't.
    if delimiter == "\t" and any(map(BARE_QUOTE.search, texts)):
        return "tsv", ((line, split_plainly(text, "\t")) for line, text in lines)
    return DELIMITERS[delimiter], split_rows(lines, delimiter, path)


def find_delimiter(texts: list[str]) -> str:
    """The one that comes equally often in the most lines, outside quotes."""
    unquoted = [QUOTED_CELL.sub("x", text) for text in texts]

    def steadiness(delimiter: str) -> float:
        counts = Counter(text.count(delimiter) for text in unquoted if delimiter in text)
        return WEIGHTS[delimiter] * max(counts.values(), default=0)

    return max(DELIMITERS, key=steadiness)


def split_plainly(text: str, delimiter: str) -> list[str]:
    cells = text.split(delimiter)
    if delimiter in ",;":  # a space after one of these may show that the line is prose, so it stays
        return cells
    return [cell.strip() for cell in cells]


def markdown_rows(lines: Iterable[tuple[int, str]]) -> Iterator[Row]:
    for line, text in lines:
        inner = text.strip().removeprefix("|").removesuffix("|")
        cells = re.split(r"(?<!\\)\|", inner)
        yield line, [cell.strip().replace("\\|", "|") for cell in cells]


def split_rows(lines: Iterable[tuple[int, str]], delimiter: str, name: str) -> Iterator[Row]:
    """CSV's quoting, except that a tab-separated row whose quote never closes is taken as it stands."""
    csv.field_size_limit(MAX_LINE)
    lines = iter(lines)
    ahead: deque[tuple[int, str]] = deque()
    while True:
        ahead.extend(islice(lines, MAX_ROW_LINES - len(ahead)))
        if not ahead:
            return
        line, text = ahead[0]
        cells = split_plainly(text, delimiter)
        used = 1  # lines that the row spans
        if '"' in text:
            whole_lines = (later.replace("\r", " ") + "\n" for _, later in ahead)
            reader = csv.reader(whole_lines, delimiter=delimiter, strict=True, skipinitialspace=True)
            try:
                parsed = next(reader)
                ate_a_row = delimiter == "\t" and any("\t" in cell and "\n" in cell for cell in parsed)
                if not ate_a_row:
                    cells = parsed
                    used = reader.line_num
            except csv.Error:
                if delimiter != "\t":
                    raise UserError(f"{name}, line {line}: a quoted cell isn't closed properly. Close it, and double "
                                    "the quotes inside it.") from None
        for _ in range(used):
            ahead.popleft()
        yield line, cells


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


# What a cell holds

TRUTHS = {"true": True, "yes": True, "y": True, "false": False, "no": False, "n": False}
FINAL_MARK = re.compile(r"[.?!\u3002\uff1f\uff01][\"'\u201d\u2019)]?\s*$")
UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{4}")  # Thai, Lao, Japanese, Chinese
STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
STRING_LIST = re.compile(rf"\s*\[\s*(?:{STRING}[\s,]*+)*+\]\s*")


def number(cell: str) -> float | None:
    try:
        return float(cell.strip().replace(",", "."))
    except ValueError:
        return None


def truth(cell: str) -> bool | None:
    value = number(cell)
    if value in (0, 1):
        return value == 1
    return TRUTHS.get(cell.strip().lower())


def members(cell: str) -> list[str]:
    """The strings of a cell that is a list, as JSON, Python or NumPy writes it. Any other cell is its only member."""
    if STRING_LIST.fullmatch(cell):
        with suppress(ValueError):
            return json.loads(cell)
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(string) for string in re.findall(STRING, cell)]
    return [cell]


def is_short(cell: str) -> bool:
    """Could it be a heading, a name or a tag?"""
    return len(cell.split()) <= 3 and not FINAL_MARK.search(cell) and not UNSPACED_SCRIPT.search(cell)


def is_sentence(cell: str) -> bool:
    """`Hello!` and `book a flight` are. `quora`, `Ada Lovelace` and `5 May 2020` are not."""
    if UNSPACED_SCRIPT.search(cell):
        return True
    chunks = cell.split()
    words = [chunk for chunk in chunks if re.search(r"[^\W\d_]", chunk) and not re.search(r"\d", chunk)]
    if FINAL_MARK.search(cell):
        return len(words) >= 1
    if is_short(cell) and cell.istitle():
        return False
    return len(words) >= 2 and len(words) > len(chunks) / 3


def is_rule(cells: list[str]) -> bool:
    """A line drawn across the table."""
    return all(re.fullmatch(r"\s*:?[-=]+:?\s*", cell) for cell in cells)


def filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def share(votes: Iterable[object]) -> float:
    counted = [bool(vote) for vote in votes]
    return counted.count(True) / max(len(counted), 1)


# What a column holds. The patterns are for names in lower case, without spaces or punctuation.

TEXT = "(question|sentence|sent|text|caption|phrase|string|utterance|q|s)"
SOURCE = [TEXT + "[1a]", "(source|src|original|input|anchor)" + TEXT + "?", TEXT]
TARGET = [TEXT + "[2-9b]", "(target|tgt|trg|paraphrase[ds]?|output|rewrite|positive)" + TEXT + "?", "ref(erence)?s?"]
LABEL = ["(is)?(duplicate|paraphrase|same|similar|equivalent|match|correct|valid|good|ok|keep)",  # 1 means keep
         "(noisy|gold|binary|human)?labels?|quality|gold|class|target|y"]
VERDICT = [".*(label|score|rating|similar|related|judg|verdict|entail|quality|duplicate|confidence).*", *LABEL]
ASIDE = ["|unnamed0|.*(id|idx|index)[12ab]?|no|nr|num|number|row|line|(.*(len|length|count|words|tokens|chars))[12ab]?",
         "year|date|time|version|split|fold|set|.*lang(uage)?|locale|source|origin|dataset|corpus|file|url",
         "topic|category|domain|genre|intent|tags?|author|user|name|annotator|model|notes?|comments?|remarks?"]
HEADING_WORD = re.compile(r"\b(sentence|question|text|phrase|original|paraphrased?|source|target|version|column)s?\b",
                          re.IGNORECASE)
VERDICT_WORD = re.compile(r"(not?n?a?|un|in|dis)?(paraphrase|duplicate|entailment|equivalent|same|similar|related|"
                          r"correct|valid|match)|neutral|contradiction|different|good|bad|pos(itive)?|neg(ative)?|"
                          r"accept(ed)?|reject(ed)?")


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def named(cells: list[str], patterns: list[str]) -> int | None:
    """The position of the cell that fits the earliest pattern."""
    for pattern in patterns:
        for position, cell in enumerate(cells):
            if re.fullmatch(pattern, plain(cell)):
                return position
    return None


@dataclass
class Column:
    position: int  # from 0
    name: str | None  # None in a table without a header
    cells: list[str]  # in the first rows

    def is_named(self, patterns: list[str]) -> bool:
        return self.name is not None and named([self.name], patterns) is not None

    def title(self) -> str:
        """What --columns calls it."""
        name = (self.name or "").strip()
        if re.search(r"[^\W\d_]", name) and not name.startswith("-"):
            return name
        return str(self.position + 1)

    def holds_lists(self) -> bool:
        return share(map(STRING_LIST.fullmatch, filled(self.cells))) > 0.5

    def holds_sentences(self) -> bool:
        texts = [text for cell in filled(self.cells) for text in members(cell)]
        if all(map(is_short, texts)):  # they may be tags, like `home cooking`
            repeats = len(set(texts)) <= len(texts) / 2
            is_other = self.is_named(ASIDE + VERDICT) and not self.is_named(SOURCE + TARGET)
            if repeats or is_other:
                return False
        return share(map(is_sentence, texts)) >= 1 / 3

    def holds_words(self) -> bool:
        if not filled(self.cells) or self.holds_lists():
            return False
        return not self.holds_numbers() and not self.holds_truths()

    def holds_numbers(self) -> bool:
        return share(number(cell) is not None for cell in filled(self.cells)) > 0.5

    def holds_truths(self) -> bool:
        """1 and 0, or the like. Among scores, a 1 doesn't mean yes."""
        cells = filled(self.cells)
        scores = share(number(cell) not in (None, 1, 0, -1) for cell in cells)
        truths = share(truth(cell) is not None or number(cell) == -1 for cell in cells)
        return truths > 0.5 and scores <= 0.01

    def counts_rows(self) -> bool:
        values = [int(cell) for cell in self.cells if re.fullmatch(r"\s*[0-9]{1,18}\s*", cell)]
        if len(values) < len(self.cells):
            return False
        if len(values) > 5:
            return all(a < b for a, b in pairwise(values))
        return self.position == 0 and all(a + 1 == b for a, b in pairwise(values))

    def could_judge(self) -> bool:
        """Could it say which rows are paraphrases, as a label or as a score?"""
        cells = filled(self.cells)
        if not cells:
            return False
        if self.holds_sentences():  # `they mean the same` under `verdict`, but no further paraphrase
            return self.is_named(VERDICT) and not self.is_named(SOURCE + TARGET)
        if self.is_named(VERDICT):
            return True
        if self.is_named(ASIDE) and (self.name or self.position == 0):
            return False
        if self.holds_truths():
            return True
        if self.holds_numbers():  # greater ones are ids, years or counts
            small = share(abs(number(cell) or 0) <= 100 for cell in cells)
            return small > 0.9 and not self.counts_rows()
        if share(re.fullmatch(r"\(?[\d., ]+(%|/ ?\d+|\))\s*", cell) for cell in cells) > 0.5:  # 80%, 4/5, (4, 1)
            return True
        kinds = {plain(cell) or cell.strip() for cell in self.cells}
        if any(map(VERDICT_WORD.fullmatch, kinds)):
            return len(kinds) <= 5
        if kinds <= {"train", "dev", "val", "validation", "test"}:
            return False
        return 2 <= len(kinds) <= 3 and len(kinds) < len(self.cells)


def columns_of(header: list[str] | None, rows: list[list[str]], width: int) -> list[Column]:
    padded = [cells + [""] * (width - len(cells)) for cells in rows if not filled(cells[width:])]
    return [Column(i, header[i] if header else None, [cells[i] for cells in padded]) for i in range(width)]


# Which column is what

@dataclass
class Layout:
    source: int
    target: int
    width: int
    label: int | None = None
    score: int | None = None  # ParaNMT's
    header: list[str] | None = None
    header_line: int = 0
    format: str = ""
    least: float | None = None  # with LABEL>=4, the least value of the label that keeps a row
    description: str = ""

    def keeps(self, label: str) -> bool | None:
        """Does this label keep its row? None if it can't be read."""
        if self.least is None:
            return truth(label)
        value = number(label)
        return None if value is None else value >= self.least


def find_layout(rows: Iterator[Row], name: str, columns: Sequence[str]) -> tuple[Layout, Iterator[Row]]:
    """The layout of the first rows, and all the rows again. `columns` is the user's word on it, if any."""
    if len(columns) not in (0, 2, 3):
        raise UserError("--columns takes SOURCE TARGET, and optionally LABEL.")
    head = list(islice(rows, SAMPLE))
    table = [(line, cells) for line, cells in head if len(filled(cells)) >= 2]
    if not table:
        raise UserError(f"{name} has no row with two columns. Give two sentences a line, separated by a tab, "
                        "or two aligned files.")
    layout = by_header(table, name, columns) or by_content(table, name, columns)
    if not columns and layout.header is None:
        refuse_prose(head, layout, name)
    return layout, chain(head, rows)


def refuse_prose(head: list[Row], layout: Layout, name: str) -> None:
    """`If it rains, what do I do?` is one sentence, though it has a comma."""
    rows = [cells for _, cells in head if filled(cells)]
    undivided = share(len(cells) == 1 for cells in rows)
    divided = [cells for cells in rows if len(cells) == layout.width]
    runs_on = share(cells[layout.target].startswith(" ") and not FINAL_MARK.search(cells[layout.source])
                    for cells in divided)
    if undivided >= 0.5 or runs_on > 0.5:
        raise UserError(f"{name} seems to hold one sentence a line, which is not pairs. Give the paraphrases in a "
                        f"second file. If they are pairs, say so: --columns {layout.source + 1} {layout.target + 1}")


def by_header(table: list[Row], name: str, columns: Sequence[str]) -> Layout | None:
    """The layout under a row that is surely a header: JSON's keys, a row over a rule, or one with the right names."""
    if table[0][0] == 0:
        return choose(table[0], table[1:], name, columns)
    wanted = [[re.escape(plain(column))] for column in columns[:2] if not column.isdigit()]
    for i, (line, cells) in enumerate(table[:MAX_TITLE_ROWS]):
        below = table[i + 1:]
        over_rule = i == 0 and below and is_rule(below[0][1])
        if over_rule or all(named(cells, patterns) is not None for patterns in wanted or [SOURCE, TARGET]):
            return choose((line, cells), below, name, columns)
    return None


def by_content(table: list[Row], name: str, columns: Sequence[str]) -> Layout:
    """The layout of a table whose header, if it has one, shows only by being unlike the rows below."""
    widths = Counter(len(cells) for _, cells in reversed(table))  # a tie goes to the later row: titles come first
    width = widths.most_common(1)[0][0]
    table = [(line, cells) for line, cells in table if len(cells) == width]
    below = columns_of(None, [cells for _, cells in table[1:]], width)
    numbers = [column.position for column in below if column.holds_numbers() or column.holds_truths()]
    texts = [column.position for column in below if column.holds_sentences()]
    punctuated = share(FINAL_MARK.search(cells[i]) for _, cells in table[1:] for i in texts) >= 0.5

    def is_heading(row: Row) -> bool:
        cells = row[1]
        if not all(is_short(cells[i]) for i in texts):
            return False
        if any(re.search(r"[^\W\d]", cells[i]) and number(cells[i]) is None and truth(cells[i]) is None
               for i in numbers):  # a word above numbers
            return True
        is_numbered = all(cells[i].isdigit() for i in texts)  # as pandas names its columns
        if numbers and all(cells[i].strip() for i in numbers) and not is_numbered:  # numbers above numbers
            return False
        if not texts:
            return named(cells, SOURCE + TARGET) is not None
        return punctuated or all(not is_sentence(cells[i]) or HEADING_WORD.search(cells[i]) for i in texts)

    headings = list(takewhile(is_heading, table[:-1]))
    body = table[len(headings):]
    if headings and share(is_heading(row) for row in body if row[1] != headings[-1][1]) <= 0.1:
        return choose(headings[-1], body, name, columns)
    return choose(None, table, name, columns)


def choose(header: Row | None, body: list[Row], name: str, columns: Sequence[str]) -> Layout:
    line, first = header or body[0]
    where = f"{name}, line {line}" if line else name
    names = first if header else None
    rows = [cells for _, cells in body if cells != names and not is_rule(cells)]
    found = columns_of(names, rows, len(first))
    if not found[0].cells:
        raise UserError(f"{where}: no row with two columns or more fits under the header {' | '.join(first)[:200]}")
    layout = as_told(found, where, columns) if columns else as_found(found, where)
    if header:
        layout.header_line, layout.header = header
    if layout.label is not None and found[layout.source].is_named(["question1"]):
        layout.format = "quora"
    layout.description = describe(layout, found)
    return layout


def as_told(found: list[Column], where: str, columns: Sequence[str]) -> Layout:
    """The layout that --columns gives."""
    def look_up(word: str) -> Column:
        for column in found:
            if word == str(column.position + 1):
                return column
        for column in found:
            if not word.isdigit() and column.is_named([re.escape(plain(word))]):
                return column
        raise UserError(f"{where}: no column {word}. There are: {listing(found)}")

    source = look_up(columns[0])
    target = look_up(columns[1])
    layout = Layout(source.position, target.position, len(found))
    if len(columns) == 3:
        word, sign, least = columns[2].partition(">=")
        label = look_up(word.strip())
        layout.label = label.position
        if sign:
            layout.least = number(least)
            if layout.least is None or not label.holds_numbers():
                raise UserError(f"{where}: {columns[2]} needs a column of numbers before >=, and a number after it.")
        elif not label.holds_truths():
            raise unclear_label(where, source, target, [label])
    return layout


def as_found(found: list[Column], where: str) -> Layout:
    """The layout that the rule gives."""
    source, target = find_pair(found, where)
    layout = Layout(source.position, target.position, len(found))
    others = [column for column in found if column not in (source, target)]
    judges = [column for column in others if column.could_judge()]
    labels = [column for column in judges if column.holds_truths() and column.is_named(LABEL)]
    if len(labels) == 1:
        layout.label = labels[0].position
    elif len(judges) == 1 and is_plain_label(judges[0]):
        layout.label = judges[0].position
    elif len(found) == 3 and judges == found[2:] and is_paranmt_score(found[2]):
        layout.score = 2
        layout.format = "paranmt"
    elif judges:
        raise unclear_label(where, source, target, judges)
    elif source.is_named(["question1"]) and any(column.is_named(["testid|id|index"]) for column in others):
        raise UserError(f"{where}: there are no labels, as in Kaggle's test.csv, so the pairs aren't known to be "
                        f"paraphrases. Use train.csv, or vouch for them with {flag(source, target)}")
    return layout


def find_pair(found: list[Column], where: str) -> tuple[Column, Column]:
    texts = [column for column in found if column.holds_sentences()]
    if not texts:  # a list of synonyms, perhaps
        texts = [column for column in found if column.holds_words()]
    sources = [column for column in texts if column.is_named(SOURCE)]
    targets = [column for column in texts if column.is_named(TARGET)]
    if len(sources) == len(targets) == 1:
        source, target = sources[0], targets[0]
    elif len(texts) == 2:
        source, target = texts
        if sources == [target] or (targets == [source] and not source.is_named(TARGET[-1:])):
            source, target = target, source
    elif len(texts) > 2:
        likely = sources[:1] + targets[:1] if sources and targets else texts[:2]
        raise UserError(f"{where}: can't tell which of these columns hold the pair: {listing(texts)}. "
                        f"Name or number the source and the target, as in {flag(*likely)}")
    else:
        count = f"only the column {texts[0].title()} holds" if texts else "no column holds"
        raise UserError(f"{where}: {count} sentences, and a pair needs two. The columns are: {listing(found)}. "
                        "If two of them are the pair, name or number them: --columns SOURCE TARGET")
    if source.holds_lists():
        raise UserError(f"{where}: the column {source.title()} holds lists, and a source is one string. If they are "
                        f"tokens, join them. To pair each member with each target, give {flag(source, target)}")
    return source, target


def is_plain_label(column: Column) -> bool:
    """Is it safe to keep the rows marked 1? Under a name like `is_spam` it isn't, nor where 0, 1 may count rows."""
    if all(map(truth, column.cells)):
        return True
    return column.name is None and column.holds_truths() and not column.counts_rows()


def is_paranmt_score(column: Column) -> bool:
    return column.name is None and column.holds_numbers() and all(abs(number(cell) or 0) <= 1.01
                                                                  for cell in column.cells)


# Saying so

def flag(*columns: Column, ending: str = "") -> str:
    words = [column.title() for column in columns]
    words[-1] += ending
    quoted = [word if shlex.quote(word) == word else f'"{word}"' for word in words]  # Windows knows no single quotes
    return "--columns " + " ".join(quoted)


def listing(columns: list[Column]) -> str:
    """Each column's title, with the start of its first cell."""
    shown = [f"{column.title()[:30]} ({''.join(filled(column.cells)[:1]).strip()[:30]})" for column in columns[:12]]
    return ", ".join(shown)


def unclear_label(where: str, source: Column, target: Column, judges: list[Column]) -> UserError:
    judge = max(judges, key=lambda column: (column.is_named(VERDICT), column.holds_truths(), column.holds_numbers()))
    if judge.holds_truths():
        cure = f"To keep the rows where it is 1 or true, give {flag(source, target, judge)}"
    elif judge.holds_numbers():
        top = max(number(cell) or 0 for cell in judge.cells)
        example = flag(source, target, judge, ending=f">={0.8 * top:.2g}")
        cure = f"To keep the rows from some score up, give for example {example}"
    else:
        cure = f"To use it, write it as 1 and 0, and give {flag(source, target, judge)}"
    return UserError(f"{where}: a column could be a label or a score: {listing(judges)}.\n"
                     f"{cure}\nTo keep every row, give {flag(source, target)}")


def describe(layout: Layout, found: list[Column]) -> str:
    roles = {"source": layout.source, "target": layout.target, "label": layout.label, "score": layout.score}
    taken = [f"{role} = {found[position].title()}" for role, position in roles.items() if position is not None]
    text = ", ".join(taken)
    if layout.least is not None:
        text += f" (at least {layout.least:g})"
    unused = [column.title() for column in found if column.position not in roles.values() and filled(column.cells)]
    if unused:
        text += "; not used: " + ", ".join(unused)
    return text
