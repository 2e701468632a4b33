"""A worked term project for paper A: graph attention in place of the gated GCN. The guide is docs/project.md.

    python labs/project/graph_attention.py

Paper A's gate judges each arc alone. Here a word's neighbours in the tree compete for its attention:

    e_uv = LeakyReLU(a . W h_u + b . W h_v)
    alpha_u = softmax of e_u, over u's neighbours and u itself
    h'_u = ReLU(sum over v of alpha_uv W h_v)

Shapes: B sentences, J words, D size of a word's vector, K attention heads, each of size D / K.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

sys.path.insert(0, os.getcwd())  # the project's folder, wherever this file is

from paraphrase_kit.api import compare, evaluate, fit, load


class GraphAttention(nn.Module):
    def __init__(self, D: int, n_labels: int, heads: int = 1) -> None:
        super().__init__()
        if D % heads:
            raise ValueError(f"{heads} heads can't share a vector of size {D}.")
        self.heads = heads
        self.W = nn.Linear(D, D, bias=False)
        self.a = nn.Parameter(torch.randn(heads, D // heads, 1) / D**0.5)  # scores the word that listens
        self.b = nn.Parameter(torch.randn(heads, D // heads, 1) / D**0.5)  # and the word that it hears

    def forward(self, h: Tensor, A: Tensor, labels: Tensor) -> Tensor:
        B, J, D = h.shape
        values = self.W(h).view(B, J, self.heads, -1).transpose(1, 2)      # (B, K, J, D / K)
        e = F.leaky_relu(values @ self.a + (values @ self.b).mT, 0.2)      # (B, K, J, J)
        is_neighbour = (A + A.mT + torch.eye(J, device=h.device)) > 0      # (B, J, J) a dropped arc is 0 in A
        alpha = e.masked_fill(~is_neighbour[:, None], -torch.inf).softmax(-1)
        heard = alpha @ values                                             # (B, K, J, D / K)
        return torch.relu(heard.transpose(1, 2).reshape(B, J, D))


PARTS = {"gcn": partial(GraphAttention, heads=4)}
RECIPE: dict[str, Any] = dict(data="toy", model="gcn", hidden=32, embedding=32, residual=True, batch_size=32,
                              learning_rate=0.01, schedule="linear", epochs=3)
SEEDS = [1, 2, 3]
FOLDER = Path("runs", time.strftime("graph-attention-%m%d-%H%M%S"))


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
