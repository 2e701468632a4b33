"""The page on where the rows of `compare` differ: first its numbers, from the runs' saved files, and then its HTML.

All text that comes from a user passes through `escape`.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from html import escape
from statistics import fmean
from typing import Any

from data import Sentence
from paraphrase_kit.charts import chart, panel
from paraphrase_kit.generate.page import document, section
from paraphrase_kit.run import runfolder
from paraphrase_kit.score.evaluation import BUCKETS
from paraphrase_kit.score.finished_run import FinishedRun
from paraphrase_kit.score.reports import faults
from paraphrase_kit.score.scorer import Scorer
from paraphrase_kit.score.tables import COPY, Table, cell_text

Rows = Mapping[str, list[FinishedRun]]  # each row's seeds
DEPTHS = {"0-2": (0, 2), "3": (3, 3), "4": (4, 4), "5": (5, 5), "6": (6, 6), "7+": (7, math.inf)}


def views(scorer: Scorer, rows: Rows) -> dict[str, Any]:
    """Where a figure is a list, it has a value for each seed."""
    saved = ([pair.tree for pair in run.pairs()] for seeds in rows.values() for run in seeds)
    trees: Any = next((trees for trees in saved if all(trees)), None)
    left_out = [] if trees else ["BLEU by depth, and lost negations: no run has saved its sources' trees."]
    return dict(
        curves={name: [runfolder.read_curves(run.folder) for run in seeds] for name, seeds in rows.items()},
        by_length=by_bucket(scorer, rows, BUCKETS, [len(source) for source in scorer.sources]),
        by_depth=by_bucket(scorer, rows, DEPTHS, list(map(depth, trees))) if trees else None,
        faults={name: fault_rates(scorer, seeds, trees) for name, seeds in rows.items()},
        left_out=left_out)


def depth(tree: Sentence) -> int:
    """The most arcs from a root down to a word."""
    def arcs_above(j: int) -> int:
        return 0 if tree.heads[j] == j else 1 + arcs_above(tree.heads[j])

    return max(map(arcs_above, range(len(tree.heads))))


def by_bucket(scorer: Scorer, rows: Rows, buckets: Mapping[str, Sequence[float]], sizes: list[int]) -> dict[str, Any]:
    systems = {name: [run.outputs for run in seeds] for name, seeds in rows.items()} | {COPY: [scorer.sources]}
    found = {}
    for bucket, (least, most) in buckets.items():
        pairs = [i for i, size in enumerate(sizes) if least <= size <= most]
        bleu = {name: [scorer.metric("bleu", outputs, pairs) for outputs in seeds if pairs]
                for name, seeds in systems.items()}
        found[bucket] = dict(pairs=len(pairs), bleu=bleu)
    return found


def fault_rates(scorer: Scorer, seeds: list[FinishedRun], trees: list[Sentence] | None) -> dict[str, float]:
    """Of the outputs of all seeds, the percentage that have each fault."""
    each = [faults(run.outputs[i], source, run.cut_off[i], trees[i] if trees else None)
            for run in seeds for i, source in enumerate(scorer.sources)]
    return {fault: 100 * fmean(found[fault] for found in each) for fault in each[0]}


def page(table: Table, found: Mapping[str, Any]) -> str:
    notes = [*table.notes, *(f"Left out. {line}" for line in found["left_out"])]
    rates = found["faults"]
    return document("Comparison", [
        "<h2>Where the models differ</h2>", section("Scores", "", grid(table.header, table.rows)),
        f"<p><small>{'<br>'.join(map(escape, notes))}</small></p>",
        section("Learning curves", "A line is the mean of a row's seeds, and its band runs from the lowest to the "
                "highest. A cross-entropy is per word, and of the last decoder.", *curves(found["curves"])),
        section("BLEU by the source", "Under each bucket is its number of pairs. A tree's depth is the most arcs from "
                "its root to a word.", buckets("By length", "tokens", found["by_length"]),
                buckets("By the depth of its tree", "arcs", found["by_depth"]) if found["by_depth"] else ""),
        section("Faults", "Each is a percentage of the outputs. A number is a word with a digit. A negation is a word "
                "that the source's tree labels <code>neg</code>, and <i>not</i> may stand for <i>n't</i>.",
                grid(["model", *next(iter(rates.values()))], [[name, *row.values()] for name, row in rates.items()]))])


def grid(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    lines = ["".join(f"<th>{escape(title)}</th>" for title in header)]
    lines += ["".join(f"<td>{escape(cell_text(cell))}</td>" for cell in row) for row in rows]
    return f'<table class="grid"><tr>{"</tr><tr>".join(lines)}</tr></table>'


def curves(rows: Mapping[str, Any]) -> list[str]:
    def last_decoder(losses: dict[str, float]) -> float:
        return losses[max((name for name in losses if name.startswith("ce")), default="loss")]

    panels = []
    for title, source, value in [("Training cross-entropy", "curve", lambda entry: last_decoder(entry["train"])),
                                 ("Development cross-entropy", "log", lambda entry: last_decoder(entry["dev"])),
                                 ("Development BLEU", "log", lambda entry: entry["bleu"])]:
        series = {}
        for name, seeds in rows.items():
            points = defaultdict(list)
            for entry in (entry for seed in seeds for entry in seed[source]):
                points[entry["epoch"]].append(value(entry))
            series[name] = [(epoch, *values) for epoch, values in sorted(points.items())]
        panels.append(chart([panel(title, "epoch", series)]))
    return panels


def buckets(title: str, unit: str, found: Mapping[str, Any]) -> str:
    series = {name: [(k, *bucket["bleu"][name]) for k, bucket in enumerate(found.values()) if bucket["pairs"]]
              for name in next(iter(found.values()))["bleu"]}
    return chart([panel(title, unit, series, [f"{name}\n{bucket['pairs']:,}" for name, bucket in found.items()])])
