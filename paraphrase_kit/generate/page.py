"""The page of `explain`, as self-contained HTML. All text that comes from a user passes through `escape`."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Sequence
from html import escape
from itertools import accumulate, pairwise

from data import EOS, MARKS, Sentence
from paraphrase_kit.charts import COLOURS, label, svg
from paraphrase_kit.generate.tracing import Trace

CELL, LETTER = 24, 8      # a heat map's cell, and a generous letter width
GATE = 36                 # the width of a gate's box
LONGEST = 24              # characters of a word that a picture shows
RUNNERS_UP = 3            # beside each word that was written
ON_A_LINE = f'font-size="11" fill="{COLOURS[1]}" stroke="white" stroke-width="5" paint-order="stroke"'
STYLE = """
.paraphrase { font-family: sans-serif; background: white; color: black; padding: 1em; overflow-wrap: anywhere }
.paraphrase .grid { border-collapse: collapse; white-space: nowrap; text-align: right }
.paraphrase .grid :is(th, td) { padding: 0.3em 0.7em; border-bottom: 1px solid #ddd }
.paraphrase .grid :first-child:is(th, td) { text-align: left }
.paraphrase .lists { display: flex; flex-wrap: wrap; gap: 0 2em; font-size: 13px }
.paraphrase dl { flex: 1 25em } .paraphrase dt { margin-top: 0.7em; font-weight: bold }
.paraphrase dd { margin: 0; display: flex } .paraphrase dd i { flex: 0 0 7em; color: #666 }"""
Matrix = Sequence[Sequence[float]]


class Page(str):
    """HTML that a notebook shows inline."""

    def _repr_html_(self) -> str:
        return str(self)


def text_width(text: str) -> int:
    """A generous guess. Chinese characters and emoji are twice as wide as letters."""
    return sum(2 * LETTER if unicodedata.east_asian_width(c) in "WF" else LETTER for c in text)


def shortened(word: str) -> str:
    return word if len(word) <= LONGEST else word[:LONGEST - 1] + "…"


def shaded(x: float, y: float, weight: float, width: float = CELL, height: float = CELL) -> str:
    """A box that is white for 0 and blue for 1. Pointing at it shows the number."""
    return (f'<rect x="{x:.1f}" y="{y:.1f}" width="{width}" height="{height}" stroke="#ddd" fill="{COLOURS[0]}" '
            f'fill-opacity="{weight:.3f}"><title>{weight:.2f}</title></rect>')


def heat_map(rows: Sequence[str], columns: Sequence[str], weights: Matrix) -> str:
    """A row for each word written, and a column for each word read. The scale stands above them."""
    rows = [shortened(word) for word in rows]
    columns = [shortened(word) for word in columns]
    left = max(map(text_width, rows)) + 12
    slant = max(map(text_width, columns))
    top = round(0.87 * slant) + 44  # the columns' words rise at 60 degrees
    parts = [label(left - 6, 14, "0", "end"), label(left + 11 * 12 + 6, 14, "1", "start")]
    for tenths in range(11):
        parts.append(shaded(left + 12 * tenths, 4, tenths / 10, width=12, height=12))
    for j, word in enumerate(columns):
        parts.append(label(0, 0, word, "start", f'transform="translate({left + CELL * j + 14} {top - 6}) rotate(-60)"'))
    for i, (word, row) in enumerate(zip(rows, weights, strict=False)):
        parts.append(label(left - 6, top + CELL * i + 16, word, "end"))
        for j, weight in enumerate(row[:len(columns)]):
            parts.append(shaded(left + CELL * j, top + CELL * i, weight))
    width = left + max(CELL * len(columns) + slant // 2, 150)
    return svg(width, top + CELL * len(rows) + 1, parts)


def arc_levels(heads: Sequence[int]) -> dict[int, int]:
    """How high the arc into each word runs: above every shorter arc that it would touch."""
    covers = {j: set(range(min(j, head), max(j, head))) for j, head in enumerate(heads) if head != j}  # gaps
    levels: dict[int, int] = {}
    for j in sorted(covers, key=lambda j: len(covers[j])):
        levels[j] = 1 + max((level for other, level in levels.items() if covers[other] & covers[j]), default=0)
    return levels


def word_centres(words: Sequence[str], heads: Sequence[int], labels: Sequence[str]) -> list[float]:
    """Far enough apart for the words, their gates, and the labels of the arcs between them."""
    widths = [max(text_width(word) + 6, GATE + 6) for word in words]
    gaps = [(before + after) / 2 for before, after in pairwise(widths)]
    for j, head in enumerate(heads):
        for gap in range(min(j, head), max(j, head)):
            gaps[gap] = max(gaps[gap], (text_width(labels[j]) + 16) / abs(j - head))
    return list(accumulate(gaps, initial=24 + widths[0] / 2))


def tree(source: Sentence, gates: Matrix) -> str:
    """An arrow from each head to its dependent, with its label on it. A word's gates, if given, stand under it."""
    words = [shortened(token) for token in source.tokens]
    labels = [shortened(name) for name in source.labels]
    xs = word_centres(words, source.heads, labels)
    levels = arc_levels(source.heads)
    ground = 20 + 22 * max(levels.values(), default=0)  # where the arcs end
    arcs, texts = [], []
    for j, (word, head, x) in enumerate(zip(words, source.heads, xs, strict=True)):
        texts.append(label(x, ground + 16, word, more='font-size="13"'))
        if head == j:
            texts.append(label(x, ground + 38, "root", more='fill="#555"'))
            continue
        start = xs[head] + (5 if j > head else -5)  # beside the arrow that the head itself gets
        y = ground - 22 * levels[j] - 4
        arcs.append(f'<path d="M{start:.1f} {ground}V{y}H{x:.1f}V{ground}" fill="none" stroke="#555"/>')
        arcs.append(f'<path d="M{x:.1f} {ground + 1}l-3.5 -7h7z" fill="#555"/>')
        texts.append(label((start + x) / 2, y + 3, labels[j], more=ON_A_LINE))
        for row, gate in enumerate(gates[j] if gates else ()):
            top = ground + 24 + 20 * row
            arcs.append(shaded(x - GATE / 2, top, gate, width=GATE, height=18))
            texts.append(label(x, top + 13, f"{gate:.2f}", more='fill="white"' if gate > 0.7 else ""))
    if gates:
        texts += [label(10, ground + 37, "↓"), label(10, ground + 57, "↑")]
    return svg(round(xs[-1] + text_width(words[-1]) / 2 + GATE), ground + 68, arcs + texts)


def changes(old: Sequence[str], new: Sequence[str]) -> str:
    parts = []
    for kind, a, b, c, d in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        gone = escape(" ".join(old[a:b]))
        come = escape(" ".join(new[c:d]))
        if kind == "equal":
            parts.append(come)
        if kind in ("delete", "replace"):
            parts.append(f'<del style="background:#fdd">{gone}</del>')
        if kind in ("insert", "replace"):
            parts.append(f'<ins style="background:#cfc">{come}</ins>')
    return " ".join(parts)


def choices_table(trace: Trace, k: int) -> str:
    """A row for each word that decoder k wrote: its probability, as a number and a bar, and the runners-up."""
    cell = f'style="height:{CELL}px;padding:0 8px;text-align:left;white-space:nowrap"'
    rows = [f"<tr><th {cell}>word</th><th {cell}>probability</th><th {cell}>runners-up</th></tr>"]
    for p, chosen in zip(trace.probabilities[k], trace.chosen[k].tolist(), strict=True):
        likeliest = p.argsort(descending=True)[:RUNNERS_UP + 1].tolist()
        others = [word for word in likeliest if word != chosen][:RUNNERS_UP]
        shown = {word: escape(shortened(trace.words[word])) for word in [chosen, *others]}
        runners_up = " &ensp; ".join(f"{shown[word]} <small>{p[word]:.2f}</small>" for word in others)
        bar = f"display:inline-block;height:10px;width:{50 * p[chosen]:.0f}px;background:{COLOURS[0]}"
        rows.append(f'<tr><td {cell}>{shown[chosen]}</td><td {cell}>{p[chosen]:.2f} <span style="{bar}"></span></td>'
                    f"<td {cell}>{runners_up}</td></tr>")
    return f'<table style="border-collapse:collapse;font-size:12px;margin:0">{"".join(rows)}</table>'


def section(title: str, caption: str, *pictures: str) -> str:
    """Pictures stand side by side if they fit, with their last rows level. One that is too wide scrolls."""
    boxes = "".join(f'<div style="display:grid;overflow-x:auto">{picture}</div>' for picture in pictures if picture)
    return (f"<h3>{title}</h3><p>{caption}</p>"
            f'<div style="display:flex;flex-wrap:wrap;align-items:flex-end;gap:1em">{boxes}</div>')


def tree_sections(source: Sentence, gates: Sequence[Matrix]) -> list[str]:
    if source.heads and not gates:  # a layer or an encoder of one's own
        return [section("The input's tree", "An arrow goes from a head to its dependent.", tree(source, []))]
    caption = ("Under each word are the gates (Eq. 4) of the arc that points at it: ↓ from its head, ↑ to its head. "
               "0 is shut and 1 is open.")
    return [section(f"The tree that GCN layer {k} reads", caption, tree(source, layer))
            for k, layer in enumerate(gates, 1)]


def draws_section(written: Sequence[str], draws: Sequence[Sequence[str]]) -> str:
    counts = Counter(map(tuple, draws))
    different = len(draws) - counts[tuple(written)]
    items = [f"<li>{count} of {len(draws)}: {changes(written, draw)}</li>" for draw, count in counts.most_common()]
    return section("Other draws of z", f"The output above takes the mean of z. Of {len(draws)} draws, {different} "
                   "wrote something else. If none ever does, the decoder ignores z.", f'<ul>{"".join(items)}</ul>')


def without_end(draft: Sequence[str]) -> Sequence[str]:
    return draft[:-1] if draft[-1] == MARKS[EOS] else draft


def explanation(model: str, sentence: str, trace: Trace, draws: Sequence[Sequence[str]] = ()) -> Page:
    """The whole page. `draws` are what other draws of z wrote."""
    source = Sentence(trace.tokens, trace.heads.tolist(), trace.labels)
    parts = [f"<h2>{escape(model)}</h2><p><b>Input:</b> {escape(sentence)}<br><b>Output:</b> {escape(trace.text)}</p>",
             "<p>This output is unchecked: it is what the model writes by itself, and its meaning may differ.</p>"]
    parts += tree_sections(source, [layer.tolist() for layer in trace.gates])
    read = source.words
    for k, (draft, weights) in enumerate(zip(trace.drafts, trace.attention, strict=True)):
        title = f"Decoder {k + 1}" if len(trace.drafts) > 1 else "Decoder"
        what = f"decoder {k}'s draft" if k > 0 else "the source"
        caption = f"Changes to {what}: {changes(without_end(read), without_end(draft))}</p><p>"
        if weights.numel():
            caption += f"Each row shows a word's attention on {what}, which sums to 1."
            picture = heat_map(draft, read, weights.tolist())
        else:
            caption += "This model has no attention."
            picture = ""
        parts.append(section(title, caption, picture, choices_table(trace, k)))
        read = draft
    if draws:
        parts.append(draws_section(without_end(trace.drafts[-1]), draws))
    return document("Explanation", parts)


def document(title: str, parts: Sequence[str]) -> Page:
    """Its styles apply only inside it, since a notebook shows it inline."""
    return Page(f'<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
                f'<meta name="viewport" content="width=device-width"><style>{STYLE}</style>'
                f'<div class="paraphrase">{"".join(parts)}</div></html>\n')
