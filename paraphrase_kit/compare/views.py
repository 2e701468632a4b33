"""Where the rows of `compare` differ, as numbers. Only `inside` opens a model."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from heapq import nlargest
from itertools import combinations, product
from statistics import fmean
from typing import Any

import torch

from data import Sentence, make_source
from gcn import SyntacticGCN
from metrics import Tokens
from paraphrase_kit.compare.rows import FinishedRun, baselines
from paraphrase_kit.corpus.examples import parse_sources, shuffle_tree, view
from paraphrase_kit.generate.tracing import gates_of
from paraphrase_kit.messages import UserError
from paraphrase_kit.models.build import watching
from paraphrase_kit.models.bundle import ModelBundle
from paraphrase_kit.run import runfolder
from paraphrase_kit.score.evaluation import BUCKETS
from paraphrase_kit.score.faults import faults
from paraphrase_kit.score.finished_run import scored
from paraphrase_kit.score.reports import sentence_bleu
from paraphrase_kit.score.scorer import Scorer
from paraphrase_kit.score.tables import COPY

Rows = Mapping[str, list[FinishedRun]]  # each row's seeds
DEPTHS = {"0-2": (0, 2), "3": (3, 3), "4": (4, 4), "5": (5, 5), "6": (6, 6), "7+": (7, math.inf)}
SHOWN = 10  # sentences that a row wins, and that it loses


def views(scorer: Scorer, rows: Rows) -> dict[str, Any]:
    """Where a figure is a list, it has a value for each seed."""
    saved = ([pair.tree for pair in run.pairs()] for seeds in rows.values() for run in seeds)
    trees: Any = next((trees for trees in saved if all(trees)), None)
    left_out = [] if trees else ["BLEU by depth, and lost negations: no run has saved its sources' trees."]
    found: dict[str, Any] = dict(
        curves={name: [runfolder.read_curves(run.folder) for run in seeds] for name, seeds in rows.items()},
        by_length=by_bucket(scorer, rows, BUCKETS, [len(source) for source in scorer.sources]),
        by_depth=by_bucket(scorer, rows, DEPTHS, list(map(depth, trees))) if trees else None,
        faults={name: fault_rates(scorer, seeds, trees) for name, seeds in rows.items()},
        seeds_differ={name: differing(list(combinations(seeds, 2))) for name, seeds in rows.items()},
        against={name: against(scorer, rows[name], baseline, rows[baseline])
                 for name, baseline in baselines(rows).items()},
        inside={}, left_out=left_out)
    for name, seeds in rows.items():
        try:
            if seeds[0].settings.needs_trees or seeds[0].settings.decoders > 1:
                found["inside"][name] = [inside(scorer, run) for run in seeds]
        except UserError as error:
            left_out.append(f"The inside of {name}: {str(error).splitlines()[0]}")
    return found


def depth(tree: Sentence) -> int:
    """The most arcs from a root down to a word."""
    words = set(range(len(tree.heads)))
    arcs = 0
    while words := {tree.heads[j] for j in words if tree.heads[j] != j}:  # all go up one arc, and roots drop out
        arcs += 1
    return arcs


def by_bucket(scorer: Scorer, rows: Rows, buckets: Mapping[str, Sequence[float]], sizes: list[int]) -> dict[str, Any]:
    systems = {name: [run.outputs for run in seeds] for name, seeds in rows.items()} | {COPY: [scorer.sources]}
    found = {}
    for bucket, (least, most) in buckets.items():
        pairs = [i for i, size in enumerate(sizes) if least <= size <= most]
        bleu = {name: [scorer.metric("bleu", outputs, pairs) for outputs in seeds if pairs]
                for name, seeds in systems.items()}
        found[bucket] = dict(pairs=len(pairs), bleu=bleu)
    return found


def fault_rates(scorer: Scorer, seeds: list[FinishedRun], trees: list[Sentence] | None) -> dict[str, float]:
    """Of the outputs of all seeds, the percentage that have each fault."""
    each = [faults(run.outputs[i], source, run.cut_off[i], trees[i] if trees else None)
            for run in seeds for i, source in enumerate(scorer.sources)]
    return {fault: 100 * fmean(found[fault] for found in each) for fault in each[0]}


def differing(couples: Sequence[tuple[FinishedRun, FinishedRun]]) -> float | None:
    """The percentage of sources for which two runs write different things, as a mean over these couples."""
    differences = [a != b for one, other in couples for a, b in zip(one.outputs, other.outputs, strict=True)]
    return 100 * fmean(differences) if couples else None


def against(scorer: Scorer, ours: list[FinishedRun], baseline: str, theirs: list[FinishedRun]) -> dict[str, Any]:
    """The sentences are those of each row's first seed. A source that is in several pairs is shown once."""
    sentences: list[Any] = []
    for i, (source, refs) in enumerate(zip(scorer.sources, scorer.refs, strict=True)):
        output, other = ours[0].outputs[i], theirs[0].outputs[i]
        texts = dict(source=source, reference=refs[0], output=output, baseline=other)
        gain = sentence_bleu(output, refs) - sentence_bleu(other, refs)
        sentences.append({key: " ".join(tokens) for key, tokens in texts.items()} | dict(gain=gain))

    def greatest(sign: int) -> list[Any]:
        ranked = sorted(sentences, key=lambda sentence: sign * sentence["gain"])
        best_of_source = {sentence["source"]: sentence for sentence in ranked if sign * sentence["gain"] > 0}
        return nlargest(SHOWN, best_of_source.values(), key=lambda sentence: sign * sentence["gain"])

    return dict(baseline=baseline, differ=differing(list(product(ours, theirs))), wins=greatest(1), losses=greatest(-1))


def inside(scorer: Scorer, run: FinishedRun) -> dict[str, Any]:
    """Of a GCN, its gates and its BLEU on shuffled trees. Of a chain, what the last decoder does to its draft."""
    def tokens(written: list[Tokens]) -> list[Tokens]:
        return [scored(words, paper_b_view="nopunct" in scorer.signature) for words in written]

    bundle = runfolder.load(run.folder)
    trees = parse_sources(run.pairs(), run.settings)
    sources = [view(tree, run.settings) for tree in trees]
    if run.settings.needs_trees:
        shuffled = tokens(bundle.write(list(map(shuffle_tree, trees)))[-1])
        return dict(bleu={"as in training": scorer.metric("bleu", run.outputs),
                          "shuffled": scorer.metric("bleu", shuffled)}, gates=mean_gates(bundle, sources))
    *_, drafts, outputs = map(tokens, bundle.write(sources))
    gains = [sentence_bleu(outputs[i], refs) - sentence_bleu(drafts[i], refs) for i, refs in enumerate(scorer.refs)]
    signs = [(gain > 0) - (gain < 0) for gain in gains]
    return dict(drafts={verb: 100 * signs.count(sign) / len(signs)
                        for verb, sign in dict(improves=1, keeps=0, harms=-1).items()})


@torch.no_grad()
def mean_gates(bundle: ModelBundle, sources: list[Sentence]) -> dict[str, Any]:
    """For each label, commonest first: how many arcs have it, and for each layer their mean gates, down and up."""
    gates = defaultdict(list)
    for start in range(0, len(sources) if bundle.settings.gates else 0, 256):
        some = sources[start:start + 256]
        with watching(bundle.model) as calls:
            bundle.start(make_source(some, bundle.vocabulary).to(bundle.device))
        layers = [gates_of(module, *inputs) for module, inputs, _ in calls if isinstance(module, SyntacticGCN)]
        for sentence, row in zip(some, torch.stack(layers, 2).tolist() if layers else [], strict=False):
            for label, gate in zip(sentence.arcs, row, strict=False):
                gates[label].append(gate)
    labels = sorted(filter(None, gates), key=lambda label: -len(gates[label]))  # a root has no label, and no gate
    return {label: dict(arcs=len(gates[label]), mean=torch.tensor(gates[label]).mean(0).tolist()) for label in labels}
