"""A test set in tokens, against which any system's outputs are scored. Nothing here loads torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np

import metrics
from metrics import Tokens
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

    def sentence(self, row: int, output: Tokens) -> dict[str, Any]:
        """The slow part of `score`. It is kept, since a sentence counts in several subsets.

        ROUGE and METEOR are for one reference, so each takes the sentence's best.
        """
        key = row, " ".join(output)
        choices = self.refs[row]
        if key not in self.known:
            self.known[key] = metrics.ter_counts(output, choices) | dict(
                counts=metrics.bleu_counts([output], [choices])[0],
                self_counts=metrics.bleu_counts([output], [[self.sources[row]]])[0] if self.sources else None,
                rouge1=max(metrics.rouge_n(output, ref, 1) for ref in choices),
                rouge2=max(metrics.rouge_n(output, ref, 2) for ref in choices),
                rougeL=max(metrics.rouge_l(output, ref) for ref in choices),
                meteor=max(metrics.meteor(output, ref, self.thesaurus) for ref in choices))
        return self.known[key]

    def score(self, outputs: list[Tokens], rows: Sequence[int] = ()) -> dict[str, Any]:
        """Every metric on these rows, or on all, with a signature."""
        rows = rows or range(len(outputs))
        each = [self.sentence(i, outputs[i]) for i in progress(rows, "scoring", "sentences")]
        hyps = [outputs[i] for i in rows]
        bleu, precisions, brevity = metrics.bleu_parts(np.sum([sentence["counts"] for sentence in each], 0))
        result: dict[str, Any] = dict(bleu=bleu, precisions=precisions, brevity_penalty=brevity)
        for name in "rouge1", "rouge2", "rougeL", "meteor":
            result[name] = fmean(sentence[name] for sentence in each)
        result["ter"] = metrics.ter_rate(each)
        result |= dict(distinct1=metrics.distinct(hyps, 1), distinct2=metrics.distinct(hyps, 2))
        if self.sources:
            self_bleu, _, _ = metrics.bleu_parts(np.sum([sentence["self_counts"] for sentence in each], 0))
            result |= dict(self_bleu=self_bleu, ibleu=metrics.ibleu(bleu, self_bleu))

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


def is_copy(output: Tokens, source: Tokens) -> bool:
    return bool(output) and wording("".join(output)) == wording("".join(source))


def doubles_a_word(output: Tokens, source: Tokens) -> bool:
    """It has a word twice in a row, and the source hasn't."""
    new_neighbours = set(pairwise(output)) - set(pairwise(source))
    return any(first == second and wording(first) for first, second in new_neighbours)
