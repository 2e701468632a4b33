"""The README's picture: one sentence with two trees, as `explain` draws them, and what a trained GCN writes for each.

    python paraphrase.py train --model gcn --data attachment
    python scripts/picture.py runs/gcn-attachment docs/readings.svg
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from data import Sentence
from paraphrase_kit import charts
from paraphrase_kit.api import load
from paraphrase_kit.corpus.toy import LABELS
from paraphrase_kit.generate import page

TOKENS = ["The", "cook", "said", "the", "pilot", "thanked", "the", "nurse", "near", "the", "bank", "."]
READINGS = [(5, 176), (7, 330)]  # the head of "near", which is "thanked" or "nurse", and where its tree ends


def main(run: str, out: str) -> None:
    model = load(run)
    parts = []
    top = 0
    for head, bottom in READINGS:
        sentence = Sentence(TOKENS, [1, 2, 2, 4, 5, 2, 7, 5, head, 10, 8, 2], LABELS)
        parts.append(f'<g transform="translate(0 {top})">{page.tree(sentence, [])}</g>')
        written = f"→ {model.trace(sentence).text}"
        parts.append(charts.label(28, bottom - 8, written, "start", 'font-size="15" font-weight="bold"'))
        top = bottom
    Path(out).write_text(charts.svg(720, top + 10, parts), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
