"""A plan's corpus: read, split, parsed, and held to what the run has trained on before."""

import hashlib
import re
from array import array
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from os.path import commonprefix
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from data import Vocabulary
from paraphrase_kit.corpus.examples import IN_RUN, Example, PackedSentences, prepare, prepare_training
from paraphrase_kit.corpus.pairs import Pair
from paraphrase_kit.corpus.splits import apart_from, read_splits, split
from paraphrase_kit.messages import UserError, note, quoted
from paraphrase_kit.run import runfolder
from paraphrase_kit.run.runfolder import ANY, Seen
from paraphrase_kit.settings import Settings
from paraphrase_kit.text.cleaning import bare, digest, wording
from paraphrase_kit.train.plan import Plan

FRAME = re.compile(r"(?i)^[<[](?:s|[bs]os|start|cls|go)[]>]|[<[](?:/s|eos|end|sep|pad)[]>]$")  # around a sentence
LABEL = re.compile(r".*?(:|[]>|=-] )")  # before one, as in `paraphrase:` or `[task]`


class PreparedCorpus(NamedTuple):
    """A corpus, split and parsed."""
    sources: PackedSentences            # to train on
    targets: PackedSentences
    seen: np.ndarray                    # a row for each training pair: a hash of its source and of its target
    held_out: dict[str, list[Example]]  # "dev" and "test"
    sizes: dict[str, int]
    fingerprints: dict[str, str]

    def vocabulary(self, settings: Settings) -> Vocabulary:
        return Vocabulary.build(chain(self.sources, self.targets), settings.min_count, settings.vocab_size)


def prepare_corpus(plan: Plan, inherited: Seen) -> PreparedCorpus:
    try:
        splits = read_pairs(plan, inherited)
    except UserError as error:
        if not plan.saved or plan.saved["format"] == runfolder.FORMAT:
            raise
        raise UserError(f"{error}\nAn earlier release saved {plan.run}. If the files are the same, this one reads them "
                        f"differently. To train its weights further: train --from {quoted(plan.run)}") from error
    return prepare_splits(splits, plan.settings)


def read_pairs(plan: Plan, inherited: Seen) -> dict[str, list[Pair]]:
    """The three sets. Those of a resumed run must be the ones that it began with."""
    files: dict[str, Any] = {}
    for name in "data", "dev", "test":
        files[name] = tuple(path.replace(IN_RUN, f"{plan.run}/") for path in getattr(plan.settings, name))
    splits = read_splits(replace(plan.settings, **files))
    if inherited:
        splits = hold_out_untrained(splits, inherited, plan.settings)
    if plan.saved:
        changed = [name for name in splits if fingerprint(splits[name]) != plan.saved["fingerprints"][name]]
        if changed:
            raise UserError(f"{plan.run} was trained on other data: its {' and '.join(changed)} pairs differ. "
                            "Give it the same --data.")
        return splits
    for name, pairs in splits.items():  # only a new run is refused
        frames = [marks for pair in pairs if (marks := FRAME.findall(pair.source) + FRAME.findall(pair.target))]
        if len(frames) > max(1, len(pairs) / 10):
            raise UserError(f"the {name} sentences are framed by {' and '.join(dict.fromkeys(frames[0]))}, which would "
                            "count as words. Take these marks out: the model adds its own.")
    label = LABEL.match(commonprefix([pair.source for pair in splits["train"]]))
    if label and fmean(label[0].strip() in pair.target for pair in splits["train"]) < 0.5:
        raise UserError(f"every source starts with {label[0]!r}, which answers would then have too. Take it out.")
    return splits


def fingerprint(pairs: list[Pair]) -> str:
    checksum = hashlib.sha256()
    for pair in pairs:
        checksum.update(f"{pair.source}\t{pair.target}\n".encode())
        if pair.tree:
            checksum.update(repr(tuple(pair.tree)).encode())
    return checksum.hexdigest()[:16]


def prepare_splits(splits: dict[str, list[Pair]], settings: Settings) -> PreparedCorpus:
    """Parse the pairs, and say what was dropped."""
    dropped: Counter[str] = Counter()
    sources = PackedSentences()
    targets = PackedSentences()
    seen = array("q")  # far smaller than a list
    for example in prepare_training(splits["train"], settings, dropped):
        sources.append(example.source)
        targets.append(example.target)
        seen.extend(hashes(example.pair))
    held_out = {name: list(prepare(splits[name], settings, dropped)) for name in ("dev", "test")}
    for reason, count in dropped.items():
        note(f"  skipped {count:,}: {reason}")
    for name, pairs in ({"train": seen} | held_out).items():
        if not pairs:
            raise UserError(f"no {name} pair is left. Give more pairs, or raise --max-length from "
                            f"{settings.max_length}.")

    sizes = dict(train=len(sources), dev=len(held_out["dev"]), test=len(held_out["test"]))
    if sizes["train"] < settings.train_size:
        note(f"Only {sizes['train']:,} training pairs are there, fewer than --train-size {settings.train_size}.")
    fingerprints = {name: fingerprint(pairs) for name, pairs in splits.items()}
    trained = np.reshape(seen, (-1, 2))
    if settings.both_ways:  # a paraphrase holds in both directions
        sources.data, targets.data = sources.data + targets.data, targets.data + sources.data
        trained = np.concatenate([trained, trained[:, ::-1]])
    return PreparedCorpus(sources, targets, trained, held_out, sizes, fingerprints)


# With --from, nothing that the earlier weights were trained on is held out

def hashes(pair: Pair, spelling: Callable[[str], str] = wording) -> tuple[int, int]:
    return digest(spelling(pair.source)), digest(spelling(pair.target))


def untrained(pairs: list[Pair], seen: Seen, disjoint: bool) -> list[Pair]:
    """The pairs that weren't trained on, in either direction. For a disjoint split, nor was either sentence."""
    if disjoint:
        seen = {(sentence, ANY) for both in seen for sentence in both}
    trained = []
    for pair in pairs:
        for a, b in hashes(pair), hashes(pair, bare):  # up to format 3, a run hashed `bare`
            if not seen.isdisjoint([(a, b), (b, a), (a, ANY), (b, ANY)]):
                trained.append(pair)
    return apart_from(pairs, trained, disjoint)


def hold_out_untrained(splits: dict[str, list[Pair]], seen: Seen, settings: Settings) -> dict[str, list[Pair]]:
    """Take the trained pairs out of the development and test sets. Up to half of the untrained training pairs fill
    their places, but not in a set that the user gave."""
    disjoint = settings.split == "disjoint"
    kept = {name: untrained(splits[name], seen, disjoint) for name in ("dev", "test")}
    lost = {name: len(splits[name]) - len(kept[name]) for name in kept}
    if not any(lost.values()):
        return splits
    spare = untrained(splits["train"], seen, disjoint)
    sizes = {name: min(lost[name], len(spare) // 4) for name in kept if not getattr(settings, name)}
    taken = split(spare, sizes, disjoint)
    for name in kept:
        kept[name] += taken.get(name, [])
        if not kept[name]:
            raise UserError(f"no {name} pair is left that is new to {settings.start_from}. Give others with --{name}.")
        note(f"  left out of the {name} set {lost[name]:,}: pairs that aren't new to {settings.start_from}")
    return {"train": apart_from(splits["train"], kept["dev"] + kept["test"], disjoint)} | kept
