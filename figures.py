"""Pictures as SVG and self-contained HTML. All text that comes from a user passes through `escape`."""

import difflib
import math
import re
from collections.abc import Mapping, Sequence
from html import escape
from itertools import cycle
from statistics import fmean
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parsing import Sentence

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#882255", "#999933"]
WIDTH, HEIGHT = 400, 260  # of a chart's panel
CELL, LETTER = 24, 8      # a heat map's cell, and a generous letter width
Series = Mapping[str, Sequence[tuple[float, float]]]
Matrix = Sequence[Sequence[float]]


class Page(str):
    """HTML that a notebook shows inline."""

    def _repr_html_(self) -> str:
        return str(self)


def svg(width: float, height: float, parts: Sequence[str]) -> str:
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
            f'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" '
            f'fill="white"/>{"".join(parts)}</svg>\n')


def label(x: float, y: float, text: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {more}>{escape(text)}</text>'


def ticks(values: Sequence[float]) -> list[float]:
    """About five round numbers that span the values."""
    low, high = min(values), max(values)
    rough = max(high - low, 1e-3) / 5
    step = next(step for m in (1, 2, 5, 10) if (step := m * 10 ** math.floor(math.log10(rough))) >= rough)
    first = math.floor(low / step)
    return [round(i * step, 9) for i in range(first, max(math.ceil(high / step), first + 1) + 1)]


def panel(title: str, x_title: str, series: Series, x_names: Sequence[str] = ()) -> str:
    """A line chart. With `x_names`, x counts categories from 0. An empty series only keeps its colour free."""
    points = [point for line in series.values() for point in line]
    xs = range(len(x_names)) if x_names else ticks([x for x, _ in points])
    ys = ticks([y for _, y in points])
    left, right, top, bottom = 50, WIDTH - 115, 32, HEIGHT - 44

    def at(x: float, y: float) -> tuple[float, float]:
        return (round(left + (right - left) * (x - xs[0]) / (xs[-1] - xs[0]), 1),
                round(bottom - (bottom - top) * (y - ys[0]) / (ys[-1] - ys[0]), 1))

    parts = [label(left, 18, title, "start", 'font-weight="bold"'), label((left + right) / 2, HEIGHT - 8, x_title)]
    parts += [label(at(x, 0)[0], bottom + 17, x_names[int(x)] if x_names else f"{x:g}") for x in xs]
    for y in ys:
        parts += [f'<path d="M{left} {at(0, y)[1]}H{right}" stroke="#ddd"/>',
                  label(left - 8, at(0, y)[1] + 4, f"{y:g}", "end")]
    drawn = [(name, line, colour) for (name, line), colour in zip(series.items(), cycle(COLOURS)) if line]
    for i, (name, line, colour) in enumerate(drawn):
        spots = [at(*point) for point in line]
        path = " ".join(f"{x},{y}" for x, y in spots)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{x}" cy="{y}" r="2.5" fill="{colour}"/>' for x, y in spots]
        parts.append(label(right + 12, top + 8 + 17 * i, name, "start", f'fill="{colour}"'))
    return "".join(parts)


def dots(title: str, groups: Mapping[str, Sequence[float]]) -> str:
    """A panel with a row for each group: a dot for each of its values, and a bar at their mean."""
    xs = ticks([value for values in groups.values() for value in values] or [0])
    left, right, top, bottom = 190, WIDTH - 20, 32, HEIGHT - 44

    def at(x: float) -> float:
        return round(left + (right - left) * (x - xs[0]) / (xs[-1] - xs[0]), 1)

    parts = [label(12, 18, title, "start", 'font-weight="bold"')]
    parts.append(label((left + right) / 2, HEIGHT - 8, "a bar marks the mean"))
    for i, x in enumerate(xs):
        parts.append(f'<path d="M{at(x)} {top}V{bottom}" stroke="#ddd"/>')
        if len(xs) <= 5 or i % 2 == 0:  # more numbers would touch
            parts.append(label(at(x), bottom + 17, f"{x:g}"))
    for i, ((name, values), colour) in enumerate(zip(groups.items(), cycle(COLOURS))):
        y = round(top + (bottom - top) * (i + 0.5) / len(groups), 1)
        parts.append(label(left - 10, y + 4, name, "end"))
        for value in values:
            parts.append(f'<circle cx="{at(value)}" cy="{y}" r="4" fill="{colour}" fill-opacity="0.6"/>')
        if values:
            parts.append(f'<path d="M{at(fmean(values))} {y - 10:.1f}v20" stroke="black" stroke-width="2"/>')
    return "".join(parts)


def chart(panels: Sequence[str]) -> str:
    return svg(WIDTH * len(panels), HEIGHT,
               [f'<g transform="translate({WIDTH * i})">{p}</g>' for i, p in enumerate(panels)])


def learning_curves(log: Sequence[Mapping[str, Any]]) -> str:
    def losses(prefix: str) -> Series:
        return {side + f" decoder {name[2:]}" * bool(name[2:]): [(entry["epoch"], entry[side][name]) for entry in log]
                for name in log[0]["dev"] if name.startswith(prefix) for side in ("train", "dev")}

    scores = {name: [(entry["epoch"], entry[name.lower()]) for entry in log] for name in ("BLEU", "iBLEU")}
    panels = {"Cross-entropy per word": losses("ce"), "Development scores": scores,
              "KL per sentence, in nats": losses("kl")}
    return chart([panel(title, "epoch", series) for title, series in panels.items() if series])


def by_length(title: str, rows: Mapping[str, Mapping[str, float | None]]) -> str:
    """A panel like Figure 2 of paper A, with a line for each row of {bucket: value}."""
    series = {name: [(i, y) for i, y in enumerate(row.values()) if y is not None] for name, row in rows.items()}
    return panel(title, "tokens in the source", series, list(next(iter(rows.values()))))


def heat_map(rows: Sequence[str], columns: Sequence[str], weights: Matrix) -> str:
    """A row for each word written, and a column for each word read."""
    left, top = LETTER * max(map(len, rows)) + 12, LETTER * max(map(len, columns)) * 0.87 + 16
    parts = [label(0, 0, word, "start", f'transform="translate({left + CELL * j + 14} {top - 6}) rotate(-60)"')
             for j, word in enumerate(columns)]
    for i, (word, row) in enumerate(zip(rows, weights, strict=False)):
        parts.append(label(left - 6, top + CELL * i + 16, word, "end"))
        parts += [f'<rect x="{left + CELL * j}" y="{top + CELL * i}" width="{CELL}" height="{CELL}" stroke="#eee" '
                  f'fill="{COLOURS[0]}" fill-opacity="{weight:.3f}"><title>{weight:.2f}</title></rect>'
                  for j, weight in enumerate(row[:len(columns)])]
    return svg(left + CELL * len(columns) + top * 0.6, top + CELL * len(rows) + 4, parts)


def tree(source: "Sentence", gates: Matrix) -> str:
    """displaCy's arcs, with each word's gates under it. displaCy escapes the words itself, but not the labels."""
    from spacy import displacy
    tokens, heads, labels = source
    words = [{"text": token, "tag": "root" if heads[j] == j else "↓{:.2f} ↑{:.2f}".format(*gates[j])}
             for j, token in enumerate(tokens)]
    arcs = [{"start": min(j, head), "end": max(j, head), "label": escape(labels[j]),
             "dir": "left" if j < head else "right"} for j, head in enumerate(heads) if head != j]
    options = {"distance": 105, "word_spacing": 25, "arrow_spacing": 8, "arrow_width": 8, "offset_x": 60,
               "compact": True}
    picture = displacy.render({"words": words, "arcs": arcs}, manual=True, jupyter=False, options=options)
    height = float(re.findall(r'height="([\d.]+)"', picture)[0])  # compact arcs fill a third of the room left for them
    return f'<div style="margin-top:{-2 / 3 * (height - 3 * options["word_spacing"]) + 8:.0f}px">{picture}</div>'


def changes(old: Sequence[str], new: Sequence[str]) -> str:
    parts = []
    for kind, a, b, c, d in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        gone, come = escape(" ".join(old[a:b])), escape(" ".join(new[c:d]))
        parts += [come] if kind == "equal" else [f'<del style="background:#fdd">{gone}</del>' * bool(gone),
                                                 f'<ins style="background:#cfc">{come}</ins>' * bool(come)]
    return " ".join(filter(None, parts))


def explanation(model: str, sentence: str, paraphrase: str, source: "Sentence", gates: Sequence[Matrix],
                drafts: Sequence[Sequence[str]], attention: Sequence[Matrix]) -> Page:
    """The page of `explain`. Each draft ends with the end mark."""
    def section(title: str, caption: str, picture: str) -> str:
        return f'<h3>{title}</h3><p>{caption}</p><div style="overflow-x:auto">{picture}</div>'

    parts = [f"<h2>{escape(model)}</h2><p><b>Input:</b> {escape(sentence)}<br><b>Output:</b> {escape(paraphrase)}</p>"]
    for k, layer in enumerate(gates, 1):
        parts.append(section(f"The tree that GCN layer {k} reads",
                             "Under each word are the gates (Eq. 4) of the arc that points "
                             "at it: ↓ from its head, ↑ to its head. 0 is shut and 1 is open.", tree(source, layer)))
    read = old = source.words
    for k, (draft, weights) in enumerate(zip(drafts, attention, strict=True), 1):
        what = f"decoder {k - 1}'s draft" if k > 1 else "the source"
        picture = heat_map(draft, read, weights) if weights[0] else ""
        legend = f"Each row shows a word's attention on {what}." if picture else "This model has no attention."
        parts.append(section(f"Decoder {k}" if len(drafts) > 1 else "Decoder",
                             f"Changes to {what}: {changes(old, draft[:-1])}</p><p>{legend}", picture))
        read, old = [*draft], [*draft[:-1]]
    return Page('<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>Explanation</title>'
                f'<div style="font-family:sans-serif;background:white;color:black;padding:1em">'
                f'{"".join(parts)}</div></html>\n')
