"""One sentence with two trees, as `explain` draws them, and what a trained GCN writes for each.

    python paraphrase.py train --model gcn --data attachment
    python scripts/picture.py runs/gcn-attachment readings.html

docs/readings.png is a screenshot of that page.
"""

import sys
from html import escape
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from data import Sentence
from paraphrase_kit.api import load
from paraphrase_kit.corpus.toy import LABELS
from paraphrase_kit.generate import page

TOKENS = ["The", "cook", "said", "the", "pilot", "thanked", "the", "nurse", "near", "the", "bank", "."]
READINGS = 5, 7  # the head of "near", which is "thanked" or "nurse"


def main(run: str, out: str) -> None:
    model = load(run)
    parts = []
    for head in READINGS:
        sentence = Sentence(TOKENS, [1, 2, 2, 4, 5, 2, 7, 5, head, 10, 8, 2], LABELS)
        parts += [page.tree(sentence, []), f"<p><b>→ {escape(model.trace(sentence).text)}</b></p>"]
    Path(out).write_text(page.document("Two readings", parts), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
