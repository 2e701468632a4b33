"""A test set in tokens, against which any system's outputs are scored. Nothing here loads torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import metrics
from metrics import Tokens
from paraphrase_kit.cleaning import digest, wording
from paraphrase_kit.linking import linked_groups
from paraphrase_kit.messages import progress


@dataclass
class Sheet:
    sources: list[Tokens]  # none where they aren't known
    refs: list[list[Tokens]]
    thesaurus: metrics.Thesaurus | None
    signature: str
    images: Sequence[str] = ()  # for MSCOCO, whose pairs are linked by them too
    known: dict[tuple[int, str], dict[str, Any]] = field(default_factory=dict, init=False)

    def sentence(self, row: int, output: Tokens) -> dict[str, Any]:
        """These scores are kept, since a sentence counts in several subsets."""
        key = row, " ".join(output)
        if key not in self.known:
            source = self.sources[row] if self.sources else None
            self.known[key] = metrics.sentence_scores(output, self.refs[row], source, self.thesaurus)
        return self.known[key]

    def score(self, outputs: list[Tokens], rows: Sequence[int] = ()) -> dict[str, Any]:
        """What `metrics.score` gives for these rows, or for all."""
        rows = rows or range(len(outputs))
        each = [self.sentence(i, outputs[i]) for i in progress(rows, "scoring", "sentences")]
        hyps = [outputs[i] for i in rows]
        refs = [self.refs[i] for i in rows]
        return metrics.corpus_scores(each, hyps, refs, self.thesaurus, self.signature)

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
