"""The page of `explain`, as self-contained HTML. All text that comes from a user passes through `escape`."""

import difflib
from collections.abc import Sequence
from html import escape

from data import EOS, MARKS, Sentence
from paraphrase_kit.charts import COLOURS, svg
from paraphrase_kit.generate.tracing import Trace

RUNNERS_UP = 3  # beside each word that was written
STYLE = """
.paraphrase { font-family: sans-serif; background: white; color: black; padding: 1em; overflow-wrap: anywhere;
  .pictures { display: flex; flex-wrap: wrap; align-items: flex-end; gap: 1em; & > div { overflow-x: auto } }
  table { border-collapse: collapse; white-space: nowrap; margin: 0; color: inherit }
  .grid :is(th, td) { padding: 0.3em 0.7em; border-bottom: 1px solid #ddd; text-align: right }
  .grid :first-child:is(th, td) { text-align: left }
  .words :is(th, td) { font-size: 12px; height: 24px; padding: 0 8px; text-align: left }
  .heat th { writing-mode: vertical-rl; rotate: 180deg; font-weight: normal; padding: 4px 0; height: auto }
  .shaded { outline: 1px solid #ddd; outline-offset: -1px; padding: 0 5px; box-sizing: border-box; min-width: 24px }
  .tree { display: grid; grid-auto-columns: max-content max-content 1fr; grid-auto-rows: minmax(22px, auto) }
  .tree { width: max-content; padding-top: 1em; text-align: center; font-size: 13px; line-height: 20px }
  .tree > div { padding: 0 4px }
  .arc { border: 1px solid #555; border-bottom: none; margin-bottom: -9px }
  .arc span { position: relative; top: -12px; background: white; color: #d55e00; font-size: 11px } }"""
Matrix = Sequence[Sequence[float]]


class Page(str):
    """HTML that a notebook shows inline."""

    def _repr_html_(self) -> str:
        return str(self)


def shaded(tag: str, weight: float, text: str = "") -> str:
    """A box that is white for 0 and blue for 1. Pointing at it shows the number."""
    colour = f"color-mix(in srgb, {COLOURS[0]} {weight:.0%}, white)"
    ink = "white" if weight > 0.7 else "black"
    return f'<{tag} class="shaded" style="background:{colour}; color:{ink}" title="{weight:.2f}">{text}</{tag}>'


def heat_map(rows: Sequence[str], columns: Sequence[str], weights: Matrix) -> str:
    """A row for each word written, and a column for each word read. The scale stands above them."""
    scale = [f'<rect x="{10 * k}" width="10" height="10" fill="{COLOURS[0]}" opacity="{k / 10}"/>' for k in range(11)]
    lines = ["<td></td>" + "".join(f"<th>{escape(word)}</th>" for word in columns)]
    for word, row in zip(rows, weights, strict=False):
        lines.append(f"<td>{escape(word)}</td>" + "".join(shaded("td", weight) for weight in row[:len(columns)]))
    return (f'<p>0 {svg(110, 10, scale, "outline: 1px solid #ddd")} 1</p>'
            f'<table class="words heat"><tr>{"</tr><tr>".join(lines)}</tr></table>')


def arc_levels(heads: Sequence[int]) -> dict[int, int]:
    """How high the arc into each word runs: above every shorter arc that it would touch."""
    covers = {j: set(range(min(j, head), max(j, head))) for j, head in enumerate(heads) if head != j}  # gaps
    levels: dict[int, int] = {}
    for j in sorted(covers, key=lambda j: len(covers[j])):
        levels[j] = 1 + max((level for other, level in levels.items() if covers[other] & covers[j]), default=0)
    return levels


def tree(source: Sentence, gates: Sequence[Matrix]) -> str:
    """An arrow from each head to its dependent, with its label on it. Each layer's gates stand under the words.

    The browser lays it out on a grid. A word has three columns: its left half, its right half, and a gap.
    """
    levels = arc_levels(source.heads)
    ground = max(levels.values(), default=0) + 1  # the words' row
    boxes = []
    for j, (word, head) in enumerate(zip(source.tokens, source.heads, strict=True)):
        lines = [f"<div>{escape(word)}</div>"]
        if head == j:
            lines = ["<br/>", *lines, "<i>root</i>"]
        else:
            place = f"grid-area: {ground - levels[j]} / {3 * j + 2} / {ground} / {3 * head + 2}"
            beside = f"margin-{'left' if head < j else 'right'}: 6px"  # the arrow that the head itself gets
            boxes.append(f'<div class="arc" style="{place}; {beside}"><span>{escape(source.labels[j])}</span></div>')
            lines = ["▾", *lines, *(shaded("div", gate, f"{gate:.2f}") for layer in gates for gate in layer[j])]
        boxes.append(f'<div style="grid-area: {ground} / {3 * j + 1} / auto / span 2">{"".join(lines)}</div>')
    return f'<div class="tree">{"".join(boxes)}</div>'


def changes(old: Sequence[str], new: Sequence[str]) -> str:
    old, new = ([word for word in words if word != MARKS[EOS]] for words in (old, new))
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
    rows = ["<tr><th>word</th><th>probability</th><th>runners-up</th></tr>"]
    for p, chosen in zip(trace.probabilities[k], trace.chosen[k].tolist(), strict=True):
        likeliest = p.argsort(descending=True)[:RUNNERS_UP + 1].tolist()
        others = [word for word in likeliest if word != chosen][:RUNNERS_UP]
        runners_up = " &ensp; ".join(f"{escape(trace.words[word])} <small>{p[word]:.2f}</small>" for word in others)
        bar = svg(50, 10, [f'<rect width="{p[chosen]:.0%}" height="10" fill="{COLOURS[0]}"/>'])
        cells = [escape(trace.words[chosen]), f"{p[chosen]:.2f} {bar}", runners_up]
        rows.append(f"<tr><td>{'</td><td>'.join(cells)}</td></tr>")
    return f'<table class="words">{"".join(rows)}</table>'


def section(title: str, caption: str, *pictures: str) -> str:
    """Pictures stand side by side if they fit, with their last rows level. One that is too wide scrolls."""
    boxes = "".join(f"<div>{picture}</div>" for picture in pictures if picture)
    return f'<h3>{title}</h3><p>{caption}</p><div class="pictures">{boxes}</div>'


def explanation(model: str, sentence: str, trace: Trace) -> Page:
    source = Sentence(trace.tokens, trace.heads.tolist(), trace.labels)
    parts = [f"<h2>{escape(model)}</h2><p><b>Input:</b> {escape(sentence)}<br><b>Output:</b> {escape(trace.text)}</p>",
             "<p>This output is unchecked: it is what the model writes by itself, and its meaning may differ.</p>"]
    if source.heads:
        caption = "An arrow goes from a head to its dependent."
        if trace.gates:  # a layer or an encoder of one's own has none
            caption += (" Under a word are the two gates (Eq. 4) of that arc in each GCN layer: from the head, and "
                        "then to the head. 0 is shut and 1 is open.")
        parts.append(section("The input's tree", caption, tree(source, [layer.tolist() for layer in trace.gates])))
    read = source.words
    for k, (draft, weights) in enumerate(zip(trace.drafts, trace.attention, strict=True)):
        title = f"Decoder {k + 1}" if len(trace.drafts) > 1 else "Decoder"
        what = f"decoder {k}'s draft" if k > 0 else "the source"
        caption = f"Changes to {what}: {changes(read, draft)}</p><p>"
        if weights.numel():
            caption += f"Each row shows a word's attention on {what}, which sums to 1."
            picture = heat_map(draft, read, weights.tolist())
        else:
            caption += "This model has no attention."
            picture = ""
        parts.append(section(title, caption, picture, choices_table(trace, k)))
        read = draft
    return document("Explanation", parts)


def document(title: str, parts: Sequence[str]) -> Page:
    """Its styles apply only inside it, since a notebook shows it inline."""
    return Page(f'<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
                f'<meta name="viewport" content="width=device-width"><style>{STYLE}</style>'
                f'<div class="paraphrase">{"".join(parts)}</div></html>\n')
