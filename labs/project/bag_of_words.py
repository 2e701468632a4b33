"""A worked term project for paper B: a new term in its loss. The guide is docs/project.md.

    python labs/project/bag_of_words.py

Paper B's z collapses, because the decoder can do without it. Here z must also predict the reference's words, in no
order and with no other help:

    loss = Eq. 4 + weight * (sum over the reference's words w of -log softmax(W z + b)[w])

Shapes: B sentences, I target words, V vocabulary, Z size of z.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor, nn

sys.path.insert(0, os.getcwd())  # the project's folder, wherever this file is

from data import PAD, Batch
from paraphrase_kit.api import compare, evaluate, fit, load
from redecode import Config, ReDecode, draw


class BagOfWords(ReDecode):
    def __init__(self, config: Config, V: int, weight: float = 1.0) -> None:
        super().__init__(config, V)
        self.weight = weight
        self.bag = nn.Linear(config.latent, V)  # made last, so that the other weights start as in the stock model

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        loss, terms = super().forward(batch)
        # With the dropout of the pass above. Else the encoder tells the two apart, and pays the KL in only one of them.
        x = self.dropout(self.embed(batch.source.words))
        mean, log_variance = self.posterior(x, batch)
        z = draw(mean, log_variance) if self.training else mean      # (B, Z)
        log_p = self.bag(z).log_softmax(-1).gather(1, batch.target)  # (B, I)
        terms["bag"] = -log_p[batch.target != PAD].sum() / len(z)    # per sentence. The log shows every term
        return loss + self.weight * terms["bag"], terms


PARTS = {"model": partial(BagOfWords, weight=2.0)}
RECIPE: dict[str, Any] = dict(data="toy", model="vae-var", multisample=False, hidden=48, embedding=32, latent=16,
                              layers=1, batch_size=32, learning_rate=0.01, schedule="linear", epochs=4)
SEEDS = [1, 2, 3]
FOLDER = Path("runs", time.strftime("bag-of-words-%m%d-%H%M%S"))


def main() -> None:
    runs = []
    for seed in SEEDS:
        for name, parts in ("stock", None), ("own", PARTS):
            runs.append(FOLDER / f"{name}-{seed}")
            fit(out=runs[-1], parts=parts, seed=seed, **RECIPE)
    print(compare(runs))

    scores = evaluate(runs[-1], parts=PARTS, beam=5)
    print(f"\nWith a beam of 5, {runs[-1].name} has BLEU {scores['model']['bleu']:.1f}.")
    page = load(runs[-1], parts=PARTS).explain("The teacher bought the big piano after lunch.")
    (FOLDER / "explain.html").write_text(page, "utf-8")
    print(f"Its pictures are in {FOLDER / 'explain.html'}")


if __name__ == "__main__":
    main()
