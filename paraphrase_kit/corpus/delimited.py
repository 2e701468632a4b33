"""Lines to rows: whether they are a table at all, which delimiter it has, and whether its quotes quote."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, tee

from paraphrase_kit.corpus.columns import STRING, names_a_pair, share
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
QUOTED_CELL = re.compile(r'(?<![^\t\n,;|])( ?)"[^"\t]*(""[^"\t]*)*"')
ONE_WORD = re.compile(r"[ $]\d+(,\d+)+|^\d+(,\d+)+ |[({[<][^][(){}<>]{0,80}[])}>]|&#?\w+;")  # 1,000 f(x,y) {a|b} &amp;
CELL_BREAK = re.compile(r'\t|^\||[,;|](?!\s|$|"\s)|[.?!] ?[,;|] +[^a-z]|"" ?[,;|] +""')  # in prose, a space follows
BARE_QUOTE = re.compile(r'[^"\t ] *" *[^"\t ]|(^|\t)"[^"\t]+\t[^"]*$')  # one inside a cell, or one that doesn't close
DOUBLED_QUOTE = re.compile(r'(^|\t)"[^"\t]*""')


def is_json(lines: Sequence[str]) -> bool:
    """Are they meant to be JSON? A comment on top makes it invalid, but the user should hear that, not of tables."""
    first = next((line for line in lines if not line.lstrip().startswith(("#", "//", "```"))), "")
    return bool(JSON_START.match(first))


def looks_like_table(lines: Sequence[str]) -> bool:
    """Are these the first lines of JSON, or does one delimiter break most of them as no sentence is broken?"""
    texts = [line[:MAX_SENTENCE].strip() for line in lines[:SAMPLE] if line.strip()]
    return is_json(texts) or any(share_broken(texts, mark) > (1 / 2 if mark == "\t" else 2 / 3) for mark in DELIMITERS)


def share_broken(texts: list[str], mark: str) -> float:
    """The share of the rows that this mark breaks into cells. A header or Markdown's rule outweighs any share."""
    if any(names_a_pair(text.split(mark)) or MARKDOWN_RULE.fullmatch(text) for text in texts[:MAX_TITLE_ROWS]):
        return 10
    rows = QUOTED_CELL.sub(r'\1""', "\n".join(texts)).split("\n")
    return share(mark in "".join(CELL_BREAK.findall(ONE_WORD.sub("x", row))) for row in rows)


def read_rows(path: str) -> tuple[str, Iterator[Row]]:
    """The format's name and a stream of the file's rows."""
    ahead, lines = tee(read_lines(path))
    texts = [text for text in islice(ahead, SAMPLE) if text.strip()]
    if any(map(MARKDOWN_RULE.fullmatch, texts[:MAX_TITLE_ROWS])):
        return "markdown", markdown_rows(lines)
    fitness = {m: share_broken(texts, m) + share(m in QUOTED_CELL.sub("", text) for text in texts) for m in DELIMITERS}
    fitness["\t"] *= 3  # prose has the others, but hardly ever a tab
    delimiter = max(DELIMITERS, key=fitness.__getitem__)
    if delimiter == "\t":
        return "tsv", split_rows(lines, delimiter, quotes_cells(chain(texts, ahead)), path)
    if sum(fitness[mark] == fitness[delimiter] for mark in ";|,") > 1:
        raise UserError(f"{path}: more than one of , ; and | could separate its cells. "
                        "Add a first line that shows which does, such as source,target or source;target")
    return "csv", split_rows(lines, delimiter, True, path)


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
        cells = re.split(r"(?<!\\)\|", text.strip().removeprefix("|").removesuffix("|"))
        yield line, [cell.strip().replace("\\|", "|") for cell in cells]
