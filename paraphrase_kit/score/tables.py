"""Tables: Markdown that is padded to read well in a terminal, and files of CSV or LaTeX."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

from metrics import LEAST_GROUPS, METRICS
from paraphrase_kit.messages import UserError, printable
from paraphrase_kit.writing import check_output, csv_text, write_output

Scores = Mapping[str, Any]
COPY = "copy the input"
PAGE = 36  # ems of \small type in a line of LaTeX's article, on A4 at 11 points
LATEX = str.maketrans({sign: "\\" + sign for sign in "&%$#{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar\allowbreak{}",
    "<": r"\textless{}", ">": r"\textgreater{}", '"': r'\texttt{"}', "`": r"\textasciigrave{}", "/": r"\slash{}",
    "_": r"\_\allowbreak{}", "±": r"$\pm$"})


class Table(NamedTuple):
    header: list[str]
    rows: list[list[Any]]  # each starts with its name
    notes: list[str]  # the legend: what was scored, and how

    def __str__(self) -> str:
        return table(self.header, self.rows) + "\n\n" + "\n".join(self.notes)


class Estimate(NamedTuple):
    """A cell with a mean over seeds, or a difference of two. From one seed there is only the value."""
    value: float
    low: float | None = None  # of the 95% interval
    high: float | None = None
    deviation: float | None = None
    p: str | None = None

    def __str__(self) -> str:
        return f"{self.value:.2f}" + ("" if self.high is None else f" ± {self.high - self.value:.2f}")


def as_numbers(cell: Estimate | float) -> dict[str, Any]:
    """For JSON."""
    estimate = cell if isinstance(cell, Estimate) else Estimate(cell)
    return estimate._asdict() | dict(p=estimate.p and float(estimate.p))


def cell_text(cell: Any) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, float):
        return f"{cell:.2f}"
    return printable(str(cell)).replace("\n", " ").replace("\t", " ")


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    cells = []
    for row in [header, *rows]:
        missing = len(header) - len(row)
        cells.append([cell_text(cell).replace("|", r"\|") for cell in row] + [""] * missing)
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = []
    for row in cells:
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append("| " + " | ".join(padded) + " |")
    return "\n".join(lines)


def titles(scores: Scores) -> dict[str, str]:
    """The title of each metric that these scores have."""
    found = {key: metric.title for key, metric in METRICS.items() if key in scores}
    if "meteor" in found and "nosynonyms" in scores["signature"]:
        found["meteor"] += " (no synonyms)"
    return found


def scores_rows(systems: Sequence[tuple[str, Scores]]) -> tuple[list[str], list[list[Any]]]:
    """A header, and a row for each system."""
    columns = titles(systems[0][1])
    return ["system", *columns.values()], [[name, *(scores[key] for key in columns)] for name, scores in systems]


def gain_text(name: str, baseline: str, test: Scores) -> str:
    """A paired bootstrap in words."""
    start = f"BLEU of {name} minus {baseline}: {test['gain']:+.2f}"
    if test["p"] is None:
        return f"{start}. {no_test(test)}"
    return start + " (95% from {low:+.2f} to {high:+.2f}, p = {p:.3f}, by a paired bootstrap).".format_map(test)


def no_test(test: Scores) -> str:
    return (f"There is no test: a bootstrap needs {LEAST_GROUPS} independent groups of sentences, and these count as "
            f"{test['groups']}.")


# Files

def check_out(paths: Sequence[Path], suffixes: Sequence[str] = (".csv", ".tex")) -> None:
    """Before the work starts."""
    for path in paths:
        if path.suffix.lower() not in suffixes:
            raise UserError(f"can't write {path}: name a file that ends in {' or '.join(suffixes)}.")
        check_output(path)


def save(path: Path, content: Table) -> None:
    write_output(path, as_latex(content) if path.suffix.lower() == ".tex" else as_csv(content))


def as_csv(content: Table) -> str:
    """One number in a cell, so the rest of an estimate gets columns of its own. The legend is in the last column."""
    more = [(k, part) for k, cell in enumerate(content.rows[0]) if isinstance(cell, Estimate)
            for part in Estimate._fields[1:]]
    rows = [[*content.header, *(f"{content.header[k]} {part}" for k, part in more), "notes"]]
    for row in content.rows:
        cells = [cell.value if isinstance(cell, Estimate) else cell for cell in row]
        cells += [getattr(row[k], part, None) for k, part in more]
        cells.append(" ".join(content.notes) if row is content.rows[0] else None)
        rows.append(["" if cell is None else cell_text(cell) for cell in cells])
    return csv_text(rows)


def as_latex(content: Table) -> str:
    """A box as wide as the text, with the legend inside. Columns that don't fit go on in a tabular below."""
    names, *columns = zip(*([cell_text(cell) for cell in row] for row in [content.header, *content.rows]), strict=True)
    room = PAGE - max(8, width(re.split("[ /_]", " ".join(names))))  # a name can be broken over lines
    blocks: list[list[tuple[str, ...]]] = [[]]
    for column in columns:
        if blocks[-1] and sum(map(width, [*blocks[-1], column])) > room:
            blocks.append([])
        blocks[-1].append(column)

    lines = [r"\noindent\begin{minipage}{\linewidth}\centering\small\setlength{\tabcolsep}{0.3em}"]
    for block in blocks:
        for_names = min(width(names), PAGE - sum(map(width, block)))
        header, *rows = (r"\raggedright " + " & ".join(map(latex_text, row)) + r" \\"
                         for row in zip(names, *block, strict=True))
        lines += [rf"\begin{{tabular}}{{@{{}}p{{{for_names:.1f}em}}{'r' * len(block)}@{{}}}}", r"\hline", header,
                  r"\hline", *rows, r"\hline", r"\end{tabular}\par\medskip"]
    legend = [latex_text(cell_text(note)) for note in content.notes]
    return "\n".join([*lines, r"\footnotesize\raggedright", *legend, r"\end{minipage}"]) + "\n"


def width(texts: Sequence[str]) -> float:
    """Of a column with its padding, in ems. It errs on the wide side."""
    ems = dict.fromkeys(ascii_uppercase + "mw±-%&#@+=<>", 0.8) | dict.fromkeys(" .", 0.31)
    return 0.6 + max(sum(ems.get(sign, 0.52) for sign in text) for text in texts)


def latex_text(text: str) -> str:
    text = re.sub(r"-(?=-)", "-{}", text.translate(LATEX))  # or a flag's two hyphens would be set as one dash
    return re.sub(r"(?<!\S)-(?=\d+\.\d)", "$-$", text)
