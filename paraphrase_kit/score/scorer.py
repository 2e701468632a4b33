"""A test set in tokens, against which any system's outputs are scored. Nothing here loads torch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import metrics
from metrics import METRICS, Line, Tokens
from paraphrase_kit.messages import progress
from paraphrase_kit.text.cleaning import digest, linked_groups, wording


@dataclass
class Scorer:
    sources: list[Tokens]  # none where they aren't known
    refs: list[list[Tokens]]
    thesaurus: metrics.Thesaurus | None
    signature: str
    images: Sequence[str] = ()  # for MSCOCO, whose pairs are linked by them too
    known: dict[tuple[int, str], dict[str, Any]] = field(default_factory=dict, init=False)

    def of_line(self, name: str, row: int, output: Tokens) -> Any:
        """The slow part of a metric. It is kept, since a sentence counts in several subsets."""
        known = self.known.setdefault((row, " ".join(output)), {})
        if name not in known:
            source = self.sources[row] if self.sources else []
            known[name] = METRICS[name].of_line(Line(output, self.refs[row], source, self.thesaurus))
        return known[name]

    def metric(self, name: str, outputs: list[Tokens], rows: Sequence[int] = ()) -> float:
        """On these rows, or on all."""
        counted = progress(rows or range(len(outputs)), "scoring", "sentences")
        return float(METRICS[name].of_all([self.of_line(name, i, outputs[i]) for i in counted]))

    def score(self, outputs: list[Tokens], rows: Sequence[int] = (), names: Iterable[str] = METRICS) -> dict[str, Any]:
        """The metrics on these rows, or on all, with BLEU's parts and a signature."""
        rows = rows or range(len(outputs))
        result: dict[str, Any] = {name: self.metric(name, outputs, rows) for name in names
                                  if self.sources or not METRICS[name].needs_source}
        _, precisions, brevity = metrics.bleu_parts(np.sum([self.of_line("bleu", i, outputs[i]) for i in rows], 0))
        result |= dict(precisions=precisions, brevity_penalty=brevity)

        reference_counts = {len(self.refs[i]) for i in rows}
        count = reference_counts.pop() if len(reference_counts) == 1 else "var"
        variant = "nltk-wordnet3.0" if self.thesaurus else "nltk-nosynonyms"
        result["signature"] = f"{self.signature}|smooth:exp|nrefs:{count}|meteor:{variant}|ibleu:{metrics.IBLEU_WEIGHT}"
        return result

    def bootstrap(self, outputs: list[Tokens], baseline: list[Tokens]) -> dict[str, Any]:
        """The gain in BLEU. Pairs that share a sentence or an image, even through other pairs, are one group."""
        links = []
        for i, refs in enumerate(self.refs):
            source = self.sources[i] if self.sources else outputs[i] + baseline[i]  # equal sources get equal answers
            texts = ["".join(tokens) for tokens in [*refs, source]]
            shared = set(map(wording, [*texts, *self.images[i:i + 1]])) - {""}
            links.append([i, *map(digest, shared)])
        return metrics.paired_bootstrap(outputs, baseline, self.refs, groups=linked_groups(links))
