"""Tables. They are Markdown, padded so that they also read well in a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

Scores = Mapping[str, Any]
TITLES = {"bleu": "BLEU", "meteor": "METEOR", "rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeL": "ROUGE-L",
          "ter": "TER", "self_bleu": "self-BLEU", "ibleu": "iBLEU", "distinct1": "dist-1", "distinct2": "dist-2"}
TABLE_1 = ["bleu", "meteor", "rouge1", "rouge2", "rougeL", "ibleu"]
COPY = "copy the input"


def cell_text(cell: Any) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, float):
        return f"{cell:.2f}"
    return str(cell)


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    cells = []
    for row in [header, *rows]:
        missing = len(header) - len(row)
        cells.append([cell_text(cell) for cell in row] + [""] * missing)
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = []
    for row in cells:
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append("| " + " | ".join(padded) + " |")
    return "\n".join(lines)


def scores_table(rows: Mapping[str, Scores]) -> str:
    first = next(iter(rows.values()))
    titles = {key: title for key, title in TITLES.items() if key in first}
    if "nosynonyms" in first["signature"]:
        titles["meteor"] += " (no synonyms)"
    body = [[name, *(scores[key] for key in titles)] for name, scores in rows.items()]
    return table(["", *titles.values()], body)
