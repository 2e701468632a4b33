"""What the experiments measure on a finished run, beyond `evaluate`. Each function returns plain JSON values."""

import math
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

import metrics
import runfolder
from data import MARKS, UNK, Batch, Example, prepare_training
from evaluation import diagnose, held_out, parse_all
from generation import Paraphraser
from metrics import Tokens
from search import Search
from splits import read_splits
from storage import read_lines

BEAM = 5
NAMED_QUESTIONS = 200


def opened(run: Path, part: str = "test", device: str = "auto") -> tuple[Paraphraser, list[Example]]:
    paraphraser = Paraphraser.load(run, device)
    return paraphraser, parse_all(held_out(run, part), paraphraser.settings)


def bleus(hyps: list[Tokens], examples: list[Example]) -> dict[str, float]:
    bleu, self_bleu = (metrics.bleu(hyps, [[sentence.words] for sentence in side])
                       for side in ([e.target for e in examples], [e.source for e in examples]))
    return dict(bleu=bleu, self_bleu=self_bleu, ibleu=metrics.ibleu(bleu, self_bleu))


def ranks(run: Path, device: str = "auto") -> dict[str, Any]:
    """`generate -n 5 --novel` on the test sources: how many get five sentences, and the scores at each rank."""
    paraphraser, examples = opened(run, "test", device)
    found = paraphraser.paraphrases([example.pair.source for example in examples], n=BEAM, novel=True)
    return dict(full=100 * fmean(len(options) == BEAM for options in found),
                ranks=[bleus([options[k].tokens if k < len(options) else [] for options in found], examples)
                       for k in range(BEAM)])


def names(run: Path, part: str = "test", device: str = "auto") -> dict[str, Any]:
    """`generate --novel` on the first questions with a name that the vocabulary lacks."""
    paraphraser, examples = opened(run, part, device)
    questions = [(example.pair.source, unknown) for example in examples
                 if (unknown := paraphraser.unknown_names(example.source))][:NAMED_QUESTIONS]
    found = paraphraser.paraphrases([text for text, _ in questions], novel=True)
    outputs = [set(options[0].tokens if options else []) for options in found]
    return dict(questions=len(questions), with_unk=sum(MARKS[UNK] in output for output in outputs),
                kept=sum(unknown <= output for (_, unknown), output in zip(questions, outputs, strict=True)))


def nearest_source(run: Path) -> dict[str, float]:
    """Memory alone: answer with the target of the training source that is nearest by TF-IDF cosine."""
    s, _ = runfolder.read_run(run)
    train, test = list(prepare_training(read_splits(s)["train"], s, Counter())), parse_all(held_out(run, "test"), s)
    rows_with = defaultdict(list)
    for row, example in enumerate(train):
        for word in dict.fromkeys(example.source.words):
            rows_with[word].append(row)
    index = {word: (np.array(rows), math.log(1 + len(train) / len(rows)) ** 2) for word, rows in rows_with.items()}

    def overlap(words: Tokens) -> np.ndarray:
        total = np.zeros(len(train))
        for rows, weight in filter(None, map(index.get, dict.fromkeys(words))):
            total[rows] += weight
        return total

    norms = np.sqrt(overlap(list(index)))
    return bleus([train[(overlap(example.source.words) / norms).argmax()].target.words for example in test], test)


def diversity(run: Path, draws: int = 5, device: str = "auto") -> dict[str, float]:
    """What MultiSample is for: how much greedy outputs vary over draws of z, as a mean over development sources."""
    paraphraser, examples = opened(run, "dev", device)
    torch.manual_seed(0)
    rounds = [[found[0].tokens for found in paraphraser.decode([e.source for e in examples], sample_z=True)]
              for _ in range(draws)]
    samples = list(zip(*rounds, strict=True))
    return dict(sentences=fmean(len(set(map(tuple, hyps))) for hyps in samples),
                bleu=bleus(rounds[0], examples)["bleu"],
                **{f"distinct{n}": fmean(metrics.distinct(hyps, n) for hyps in samples) for n in (1, 2)})


def refinement(run: Path, single: Path, device: str = "auto") -> dict[str, Any]:
    """Does the last decoder beat the first, and a single decoder? And does it need the draft, or will any other do?"""
    paraphraser, examples = opened(run, "test", device)
    drafts = [found[0].drafts for found in paraphraser.decode([example.source for example in examples])]
    first, last = [d[0] for d in drafts], [d[-1] for d in drafts]
    refs = [[example.target.words] for example in examples]
    alone = [line.split() for line in read_lines(single / "test.out")]

    def with_neighbours_draft(batch: Batch) -> list[Tensor]:
        z, h, c, draft, is_word, *source = paraphraser.model.start(batch.source)[0]
        return [z, h, c, draft.roll(1, 0), is_word.roll(1, 0), *source]

    return dict(over_first=metrics.paired_bootstrap(last, first, refs),
                over_single=metrics.paired_bootstrap(last, alone, refs),
                wrong_draft=bleus(diagnose(paraphraser, examples, with_neighbours_draft, Search()), examples))
