"""Lines to rows: whether they are a table at all, which delimiter it has, and whether its quotes quote."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, tee

from paraphrase_kit.corpus.columns import STRING, names_a_pair
from paraphrase_kit.messages import UserError
from paraphrase_kit.reading import read_lines
from paraphrase_kit.text.cleaning import MAX_SENTENCE

Row = tuple[int, list[str]]  # a line number, and the cells of the row that starts there
SAMPLE = 1000  # rows from which the layout is told
MAX_TITLE_ROWS = 20  # rows among which the header is sought

DELIMITERS = "\t;|,"  # the earlier one wins a tie
JSON_START = re.compile(rf"""[\[\s]* \{{ \s* ({STRING} \s* : | $)                   # a record, perhaps in a list
  | \s* \[ [\[\s]* (\d+,\s*)* ({STRING} \s* (, | \]\s*[],] | \]?\s*$) | $)  # a list of strings""", re.X)
MARKDOWN_RULE = re.compile(r" *\|?( *:?-+:? *\|)+ *:?-+:? *\|? *")  # the line under a table's header
QUOTED_CELL = re.compile(r'(?<![^\t,;|]) ?"[^"\t]*(""[^"\t]*)*"')
ONE_WORD = re.compile(r"(?<![,;\d])\d{1,3}(,\d{2,3})+\b|[{[<][^][{}<>]{0,80}[]}>]|&#?\w+;")  # 1,000 {a|b} &amp;
CELL_BREAK = re.compile(r'[\t|]|[,;](?!\s|$|"\s)|[.?!]"?[,;] +["A-Z]')  # in prose, a space follows a comma
BARE_QUOTE = re.compile(r'[^"\t ] *" *[^"\t ]|(^|\t)"[^"\t]+\t[^"]*$')  # one inside a cell, or one that doesn't close
DOUBLED_QUOTE = re.compile(r'(^|\t)"[^"\t]*""')


def is_json(lines: Sequence[str]) -> bool:
    """Are they meant to be JSON? A comment on top makes it invalid, but the user should hear that, not of tables."""
    first = next((line for line in lines if not line.lstrip().startswith(("#", "//", "```"))), "")
    return bool(JSON_START.match(first))


def looks_like_table(lines: Sequence[str]) -> bool:
    """Are these the first lines of JSON, or do most have a break between cells that a sentence wouldn't have?"""
    rows = [line[:MAX_SENTENCE].strip() for line in lines[:SAMPLE] if line.strip()]
    breaks = [row for row in rows if "\t" in row or CELL_BREAK.search(ONE_WORD.sub("x", row))]
    return is_json(rows) or len(breaks) > len(rows) / 2


def read_rows(path: str) -> tuple[str, Iterator[Row]]:
    """The format's name and a stream of the file's rows."""
    lines = read_lines(path)
    head = list(islice(lines, SAMPLE))
    lines = chain(head, lines)
    texts = [text for text in head if text.strip()]
    if texts and texts[0].lower().startswith(("<!doctype", "<html")):
        raise UserError(f"{path} is a web page, not a corpus. Download the file itself.")
    if any(MARKDOWN_RULE.fullmatch(text) for text in texts[:MAX_TITLE_ROWS]):
        return "markdown", markdown_rows(lines)
    delimiter = find_delimiter(texts, path)
    if delimiter != "\t":
        return "csv", split_rows(lines, delimiter, True, path)
    ahead, lines = tee(lines)
    return "tsv", split_rows(lines, delimiter, quotes_cells(ahead), path)


def find_delimiter(texts: list[str], name: str) -> str:
    """The one that a header has between the pair's names, or else that comes equally often in the most lines."""
    unquoted = [QUOTED_CELL.sub("x", text) for text in texts]

    def fitness(delimiter: str) -> tuple[bool, int]:
        has_header = any(names_a_pair(text.split(delimiter)) for text in texts[:MAX_TITLE_ROWS])
        counts = Counter(text.count(delimiter) for text in unquoted if delimiter in text)
        weight = 3 if delimiter == "\t" else 1  # prose has the others, but hardly ever a tab
        return has_header, weight * max(counts.values(), default=0)

    best = max(DELIMITERS, key=fitness)
    rivals = [mark for mark in ";|," if all(re.search(rf"[\w.?!][{mark}][^\W\d]", text) for text in unquoted)]
    if best != "\t" and set(rivals) - {best} and not fitness(best)[0]:
        raise UserError(f"{name}: more than one of , ; and | is in every row, and could separate its cells. "
                        "Add a first line that shows which does, such as source,target or source;target")
    return best


def quotes_cells(lines: Iterable[str]) -> bool:
    """Does this TSV quote as CSV does? The first line with a bare or a doubled quote tells."""
    for line in lines:
        if '"' in line and BARE_QUOTE.search(line):
            return False
        if '""' in line and DOUBLED_QUOTE.search(line):
            return True
    return True


def split_rows(lines: Iterable[str], delimiter: str, quoted: bool, name: str) -> Iterator[Row]:
    reader = csv.reader((line.replace("\r", " ") + "\n" for line in lines), delimiter=delimiter, strict=True,
                        skipinitialspace=True, quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and delimiter == "\t" and any("\t" in cell for cell in cells):
                raise csv.Error("it takes in the next row")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{name}, line {line}: a quoted cell isn't closed properly, or a cell is too long ({error}). "
                        "Put quotes around the whole cell, and double those inside it.") from None


def markdown_rows(lines: Iterable[str]) -> Iterator[Row]:
    for line, text in enumerate(lines, 1):
        inner = text.strip().removeprefix("|").removesuffix("|")
        cells = re.split(r"(?<!\\)\|", inner)
        yield line, [cell.strip().replace("\\|", "|") for cell in cells]
