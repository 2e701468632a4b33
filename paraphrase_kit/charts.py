"""Charts as SVG. All text that comes from a user passes through `escape`."""

import math
from collections.abc import Callable, Mapping, Sequence
from html import escape
from itertools import cycle
from statistics import fmean
from typing import Any

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#882255", "#999933"]
WIDTH, HEIGHT = 400, 260  # of a chart's panel
Series = Mapping[str, Sequence[Sequence[float]]]  # a point is x and then y, or several y for a line with a band


def svg(width: float, height: float, parts: Sequence[str], style: str = "") -> str:
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
            f'style="{style}" font-family="sans-serif" font-size="12"><rect width="100%" height="100%" '
            f'fill="white"/>{"".join(parts)}</svg>\n')


def label(x: float, y: float, text: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {more}>{escape(text)}</text>'


def ticks(values: Sequence[float]) -> list[float]:
    """About five round numbers that span the values."""
    low, high = min(values), max(values)
    rough = max(high - low, 1e-3) / 5
    power = 10 ** math.floor(math.log10(rough))
    step = min(m * power for m in (1, 2, 5, 10) if m * power >= rough)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    return [round(i * step, 9) for i in range(first, last + 1)]


def panel(title: str, x_title: str, series: Series, x_names: Sequence[str] = ()) -> str:
    """A line chart. With `x_names`, x counts categories from 0. An empty series only keeps its colour free."""
    points = [point for line in series.values() for point in line]
    xs = range(len(x_names)) if x_names else ticks([x for x, *_ in points])
    ys = ticks([y for _, *values in points for y in values])
    drawn = [(name, line, colour) for (name, line), colour in zip(series.items(), cycle(COLOURS)) if line]
    legend = 16 + 7 * max(len(name) for name, _, _ in drawn)
    left, right, top, bottom = 44, WIDTH - min(legend, WIDTH // 2), 32, HEIGHT - 52

    def at(x: float, y: float) -> tuple[float, float]:
        return (round(left + (right - left) * (x - xs[0]) / (xs[-1] - xs[0]), 1),
                round(bottom - (bottom - top) * (y - ys[0]) / (ys[-1] - ys[0]), 1))

    def path(line: Sequence[Sequence[float]], pick: Callable[[list[float]], float]) -> str:
        return " ".join("{},{}".format(*at(x, pick(values))) for x, *values in line)

    parts = [label(left, 18, title, "start", 'font-weight="bold"'), label((left + right) / 2, HEIGHT - 6, x_title)]
    for x in xs:
        lines = x_names[int(x)].splitlines() if x_names else [f"{x:g}"]
        parts += [label(at(x, 0)[0], bottom + 16 + 13 * i, text, more='font-size="11"') for i, text in enumerate(lines)]
    for y in ys:
        parts += [f'<path d="M{left} {at(0, y)[1]}H{right}" stroke="#ddd"/>',
                  label(left - 8, at(0, y)[1] + 4, f"{y:g}", "end")]
    for i, (name, line, colour) in enumerate(drawn):
        parts.append(f'<polygon points="{path(line, min)} {path(line[::-1], max)}" fill="{colour}" stroke="{colour}" '
                     'stroke-width="2" opacity="0.25"/>')
        parts.append(f'<polyline points="{path(line, fmean)}" fill="none" stroke="{colour}" stroke-width="2"/>')
        spots = [at(x, fmean(values)) for x, *values in line if len(line) < 30]
        parts += [f'<circle cx="{x}" cy="{y}" r="2.5" fill="{colour}"/>' for x, y in spots]
        parts.append(label(right + 12, top + 8 + 17 * i, name, "start", f'fill="{colour}"'))
    return "".join(parts)


def chart(panels: Sequence[str]) -> str:
    return svg(WIDTH * len(panels), HEIGHT,
               [f'<g transform="translate({WIDTH * i})">{p}</g>' for i, p in enumerate(panels)],
               "max-width:100%;height:auto")


def learning_curves(curve: Sequence[Mapping[str, Any]], log: Sequence[Mapping[str, Any]]) -> str:
    """`curve` has the training losses, more often than `log` does. That is empty until the first evaluation."""
    def losses(prefix: str) -> Series:
        series = {}
        for name in curve[0]["train"]:
            if name.startswith(prefix):
                decoder = name.removeprefix(prefix)  # "ce2" is the second decoder's
                for side, entries in ("train", curve), ("dev", log):
                    title = f"{side} decoder {decoder}" if decoder else side
                    series[title] = [(entry["epoch"], entry[side][name]) for entry in entries if name in entry[side]]
        return series

    scores = {name: [(entry["epoch"], entry[name.lower()]) for entry in log] for name in ("BLEU", "iBLEU")}
    panels = {"Cross-entropy per word": losses("ce") or losses("loss"), "Development scores": scores,
              "KL per sentence, in nats": losses("kl")}
    return chart([panel(title, "epoch", series) for title, series in panels.items() if any(series.values())])
