"""The page of `compare`, from the numbers of `views.views`. All text that comes from a user passes through `escape`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from html import escape
from statistics import fmean
from typing import Any

import numpy as np

from paraphrase_kit.charts import chart, panel
from paraphrase_kit.generate.page import document, heat_map, section
from paraphrase_kit.score.tables import Table, cell_text


def page(table: Table, found: Mapping[str, Any]) -> str:
    notes = [*table.notes, *(f"Left out. {line}" for line in found["left_out"])]
    faults = found["faults"]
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
                grid(["model", *next(iter(faults.values()))], [[name, *row.values()] for name, row in faults.items()])),
        *(against(name, row, found["seeds_differ"]) for name, row in found["against"].items()),
        *(inside(name, seeds) for name, seeds in found["inside"].items())])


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


def against(name: str, found: Mapping[str, Any], seeds_differ: Mapping[str, float | None]) -> str:
    baseline = found["baseline"]
    noise = [f"{seeds_differ[row]:.1f}% in {row}" for row in (name, baseline) if seeds_differ[row] is not None]
    caption = (f"Their outputs differ for {found['differ']:.1f}% of the sources. The noise, which is how often two "
               f"seeds of one row differ, is {' and '.join(noise) or 'unknown without a second seed'}. The sentences "
               "are from each row's first seed, under the gain in their BLEU.")
    titles = dict(source="source", reference="reference", output=name, baseline=baseline)
    lists = []
    for title, sentences in ("Greatest wins", found["wins"]), ("Greatest losses", found["losses"]):
        items = [f"<dt>{sentence['gain']:+.1f}</dt>" + "".join(f"<dd><i>{escape(who)}</i> {escape(sentence[key])}</dd>"
                                                               for key, who in titles.items())
                 for sentence in sentences]
        lists.append(f"<dl><b>{title}</b>{''.join(items) or '<dd>None.</dd>'}</dl>")
    return section(escape(f"{name} against {baseline}"), escape(caption)) + f'<div class="lists">{"".join(lists)}</div>'


def inside(name: str, seeds: Sequence[Any]) -> str:
    """Means over the seeds."""
    def means(key: str) -> str:
        return grid(list(seeds[0][key]), [[fmean(seed[key][column] for seed in seeds) for column in seeds[0][key]]])

    if "drafts" in seeds[0]:
        return section(escape(f"The last decoder of {name}"), "The percentage of sentences in which it improves, keeps "
                       "and harms the BLEU of its draft.", means("drafts"))
    shuffled = section(escape(f"Does {name} read its trees?"), "Its BLEU on the test trees, and when the words are "
                       "shuffled within them. The weights are the same.", means("bleu"))
    if not seeds[0]["gates"]:
        return shuffled + "<p>Left out. This model has no gates of Eq. 4.</p>"
    labels = [f"{label} ({row['arcs']:,})" for label, row in seeds[0]["gates"].items()]
    gates = np.mean([[row["mean"] for row in seed["gates"].values()] for seed in seeds], 0)  # (labels, layers, 2)
    maps = [heat_map([f"layer {k} ↓", f"layer {k} ↑"], labels, layer.tolist())
            for k, layer in enumerate(gates.transpose(1, 2, 0), 1)]
    return shuffled + section(escape(f"The gates of {name}"), "The mean gate (Eq. 4) of each label, with its number of "
                              "arcs: ↓ from the head, ↑ to the head. 0 is shut and 1 is open.", *maps)
