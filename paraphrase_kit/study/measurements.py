"""What the experiments measure on a finished run, beyond `evaluate`. Each function returns plain JSON values."""

import math
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

import metrics
from data import MARKS, UNK, Batch
from metrics import Tokens
from paraphrase_kit.corpus.examples import Example, parse_all, prepare_training
from paraphrase_kit.corpus.splits import read_splits
from paraphrase_kit.generate.paraphraser import Paraphraser
from paraphrase_kit.models.search import Search
from paraphrase_kit.score.evaluation import diagnose
from paraphrase_kit.score.reports import saved_tokens
from paraphrase_kit.score.wordnet import find_wordnet
from paraphrase_kit.train import runfolder
from redecode import Memory, ReDecode, State

BEAM = 5
NAMED_QUESTIONS = 200


def opened(run: Path, part: str = "test", device: str = "auto") -> tuple[Paraphraser, list[Example]]:
    paraphraser = Paraphraser.load(run, device)
    return paraphraser, parse_all(runfolder.read_held_out(run, part), paraphraser.settings)


def bleus(hyps: list[Tokens], examples: list[Example]) -> dict[str, float]:
    return metrics.bleus(hyps, [[e.target.words] for e in examples], [e.source.words for e in examples])


def no_final_mark(run: Path) -> dict[str, Any]:
    """The saved test outputs, scored again as a scorer that loses a sentence's last punctuation mark would."""
    def without_mark(tokens: Tokens) -> Tokens:
        return tokens[:-1] if tokens and tokens[-1] in ("?", ".", "!") else tokens

    outputs = saved_tokens(run, "out")
    bare_outputs = [without_mark(tokens) for tokens in outputs]
    bare_references = [[without_mark(tokens)] for tokens in saved_tokens(run, "ref")]
    wordnet = find_wordnet(None)
    return dict(references=metrics.score(outputs, bare_references, None, wordnet),
                both=metrics.score(bare_outputs, bare_references, None, wordnet))


def unchanged(run: Path, device: str = "auto") -> dict[str, float]:
    """For a run made with --from: the scores of the run that it started from, on this run's test set."""
    s, _ = runfolder.read_run(run)
    earlier = runfolder.load(Path(s.start_from), device)
    examples = parse_all(runfolder.read_held_out(run, "test"), earlier.settings)
    found = earlier.decode([example.source for example in examples])
    return bleus([options[0].tokens for options in found], examples)


def ranks(run: Path, device: str = "auto") -> dict[str, Any]:
    """`generate -n 5 --novel` on the test sources: how many get five sentences, and the scores at each rank."""
    paraphraser, examples = opened(run, "test", device)
    found = paraphraser.paraphrases([example.pair.source for example in examples], n=BEAM, novel=True)
    by_rank = []
    for k in range(BEAM):
        outputs = [options[k].tokens if k < len(options) else [] for options in found]
        by_rank.append(bleus(outputs, examples))
    return dict(full=100 * fmean(len(options) == BEAM for options in found), ranks=by_rank)


def names(run: Path, part: str = "test", device: str = "auto") -> dict[str, Any]:
    """`generate --novel` on the first questions with a name that the vocabulary lacks."""
    paraphraser, examples = opened(run, part, device)
    named = [example for example in examples if paraphraser.unknown_names(example.source)][:NAMED_QUESTIONS]
    found = paraphraser.paraphrases([example.pair.source for example in named], novel=True)
    with_unk = 0
    kept = 0
    for example, options in zip(named, found, strict=True):
        output = set(options[0].tokens if options else [])
        if MARKS[UNK] in output:
            with_unk += 1
        if paraphraser.unknown_names(example.source) <= output:
            kept += 1
    return dict(questions=len(named), with_unk=with_unk, kept=kept)


def nearest_source(run: Path) -> dict[str, float]:
    """Memory alone: answer with the target of the training source that is nearest by TF-IDF cosine."""
    s, _ = runfolder.read_run(run)
    train = list(prepare_training(read_splits(s)["train"], s, Counter()))
    test = parse_all(runfolder.read_held_out(run, "test"), s)
    rows_with = defaultdict(list)
    for row, example in enumerate(train):
        for word in dict.fromkeys(example.source.words):
            rows_with[word].append(row)
    index = {word: np.array(rows) for word, rows in rows_with.items()}

    def overlap(words: Tokens) -> np.ndarray:
        """The dot product of these words' vector with each training source's."""
        total = np.zeros(len(train))
        for word in dict.fromkeys(words):
            if word in index:
                rarity = math.log(1 + len(train) / len(index[word]))
                total[index[word]] += rarity**2
        return total

    norms = np.sqrt(overlap(list(index)))
    outputs: list[Tokens] = []
    for example in test:
        nearest = (overlap(example.source.words) / norms).argmax()
        outputs.append(train[nearest].target.words)
    return bleus(outputs, test)


def diversity(run: Path, draws: int = 5, device: str = "auto") -> dict[str, float]:
    """What MultiSample is for: how much greedy outputs vary over draws of z, as a mean over development sources."""
    paraphraser, examples = opened(run, "dev", device)
    sources = [example.source for example in examples]
    torch.manual_seed(0)
    rounds = []
    for _ in range(draws):
        rounds.append([found[0].tokens for found in paraphraser.system.decode(sources, sample_z=True)])
    samples = list(zip(*rounds, strict=True))  # for each source, its outputs
    return dict(sentences=fmean(len(set(map(tuple, hyps))) for hyps in samples),
                bleu=bleus(rounds[0], examples)["bleu"],
                distinct1=fmean(metrics.distinct(hyps, 1) for hyps in samples),
                distinct2=fmean(metrics.distinct(hyps, 2) for hyps in samples))


def refinement(run: Path, single: Path, device: str = "auto") -> dict[str, Any]:
    """Does the last decoder beat the first, and a single decoder? And does it need the draft, or will any other do?"""
    paraphraser, examples = opened(run, "test", device)
    found = paraphraser.system.decode([example.source for example in examples])
    first = [options[0].drafts[0] for options in found]
    last = [options[0].drafts[-1] for options in found]
    refs = [[example.target.words] for example in examples]

    def with_neighbours_draft(batch: Batch) -> State:
        assert isinstance(paraphraser.system.model, ReDecode)
        state = paraphraser.system.model.start(batch.source)
        draft, *others = state.memories
        return state._replace(memories=[Memory(draft.vectors.roll(1, 0), draft.is_word.roll(1, 0)), *others])

    return dict(over_first=metrics.paired_bootstrap(last, first, refs),
                over_single=metrics.paired_bootstrap(last, saved_tokens(single, "out"), refs),
                wrong_draft=bleus(diagnose(paraphraser.system, examples, with_neighbours_draft, Search()), examples))
