"""Carry out a plan: prepare the data, make the first weights or restore the last, and hand over to the trainer."""

import hashlib
from array import array
from collections import Counter
from contextlib import nullcontext
from dataclasses import asdict, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from data import Vocabulary
from paraphrase_kit import __version__
from paraphrase_kit.corpus.compact import Sentences
from paraphrase_kit.corpus.evidence import save_evidence
from paraphrase_kit.corpus.examples import IN_RUN, Example, parse_sources, prepare, prepare_training
from paraphrase_kit.corpus.pairs import Pair
from paraphrase_kit.corpus.splits import read_splits
from paraphrase_kit.messages import UserError, note, quoted
from paraphrase_kit.models.parts import Parts, names
from paraphrase_kit.models.system import System
from paraphrase_kit.settings import Settings
from paraphrase_kit.train import machine, runfolder, source_code
from paraphrase_kit.train.machine import RANK, WORLD
from paraphrase_kit.train.plan import Plan
from paraphrase_kit.train.seen import Seen, hashes, hold_out_untrained
from paraphrase_kit.train.trainer import Trainer
from paraphrase_kit.train.weights import first_weights, grown
from paraphrase_kit.writing import write_text


class Prepared(NamedTuple):
    """A corpus, split and parsed."""
    sources: Sentences                  # to train on
    targets: Sentences
    seen: np.ndarray                    # a row for each training pair: a hash of its source and of its target
    held_out: dict[str, list[Example]]  # "dev" and "test"
    sizes: dict[str, int]
    fingerprints: dict[str, str]

    def vocabulary(self, settings: Settings) -> Vocabulary:
        return Vocabulary.build(chain(self.sources, self.targets), settings.min_count, settings.vocab_size)


def launch(plan: Plan, device: torch.device, checkpoint_seconds: float, parts: Parts, lists: dict[str, str]) -> None:
    """Train the run, or what is left of it. `lists` has the text of the files for any pairs that `fit` was given."""
    run, settings, saved, _ = plan
    code = source_code.our_files(settings)  # at once, since a student may go on editing while the corpus is parsed
    with runfolder.held(run) if RANK == 0 else nullcontext():  # the other processes write nothing
        if RANK == 0:
            write_inputs(plan, parts, lists)
        earlier = None
        if settings.start_from and not saved:
            earlier = runfolder.load(Path(settings.start_from), "cpu", parts, same_code=False)
        record = Path(settings.start_from, "seen.json") if earlier else run / "inherited.json"
        inherited = runfolder.read_hashes(record) if earlier or record.exists() else set()
        prepared = prepare_corpus(plan, inherited)
        if saved:
            system = System(settings, runfolder.read_vocabulary(run), device, parts)
        elif earlier:
            system = grown(earlier, settings, prepared.vocabulary(settings), device, parts)
        else:
            system = first_weights(settings, prepared.vocabulary(settings), device, parts)

        trainer = Trainer(system, prepared.sources, prepared.targets)
        if saved:
            trainer.restore(run)
            if trainer.is_over() and runfolder.is_finished(run):
                note(f"{run} is finished, and is left as it is. To train anew, as after a change to the model's code, "
                     "choose another --out or delete that folder.")
                return
            note(f"Resuming {run} from step {trainer.progress.step}.")
            trainer.write_log(run)
        elif RANK == 0:
            trainer.probe()  # a part that doesn't fit fails here, and leaves no run behind
            fill_folder(run, system, prepared, inherited)
            trainer.save(run)
        info = announce(run, system, prepared, parts)
        if RANK == 0:
            info["code"] = source_code.keep(run, code | source_code.own_classes(system.model), saved)
            runfolder.write_run(run, info)
        trainer.fit(run, prepared.held_out["dev"], checkpoint_seconds)


# The data

def write_inputs(plan: Plan, parts: Parts, lists: dict[str, str]) -> None:
    """All that the run needs in order to start again: its settings, and any list of pairs."""
    run, settings, saved, resumed = plan
    if not saved:
        runfolder.write_plan(run, settings, parts, resumed)
    inputs = settings.data + settings.dev + settings.test
    for name in runfolder.LISTS:
        path = run / name
        if name in lists:
            if path.exists() and sorted(path.read_text("utf-8").splitlines()) != sorted(lists[name].splitlines()):
                raise UserError(f"{run} was trained on other data. Give it the same pairs, or none.")
            write_text(path, lists[name])
        elif settings.start_from and IN_RUN + name in inputs and not path.exists():
            write_text(path, Path(settings.start_from, name).read_text("utf-8"))


def prepare_corpus(plan: Plan, inherited: Seen) -> Prepared:
    if RANK > 0:
        machine.wait_for_all_processes()  # until process 0 has filled the cache
    try:
        splits = read_pairs(plan, inherited)
    except UserError as error:
        if not plan.saved or plan.saved["format"] == runfolder.FORMAT:
            raise
        raise UserError(f"{error}\nAn earlier release saved {plan.run}. If the files are the same, this one reads them "
                        f"differently. To train its weights further: train --from {quoted(plan.run)}") from error
    prepared = prepare_splits(splits, plan.settings)
    if RANK == 0:
        machine.wait_for_all_processes()
    return prepared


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


def fingerprint(pairs: list[Pair]) -> str:
    checksum = hashlib.sha256()
    for pair in pairs:
        checksum.update(f"{pair.source}\t{pair.target}\n".encode())
        if pair.tree:
            checksum.update(repr(tuple(pair.tree)).encode())
    return checksum.hexdigest()[:16]


def prepare_splits(splits: dict[str, list[Pair]], settings: Settings) -> Prepared:
    """Parse the pairs, and say what was dropped."""
    dropped: Counter[str] = Counter()
    sources = Sentences()
    targets = Sentences()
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

    directions = 2 if settings.both_ways else 1
    sizes = dict(train=len(sources) // directions, dev=len(held_out["dev"]), test=len(held_out["test"]))
    if sizes["train"] < settings.train_size:
        note(f"Only {sizes['train']:,} training pairs are there, fewer than --train-size {settings.train_size}.")
    fingerprints = {name: fingerprint(pairs) for name, pairs in splits.items()}
    return Prepared(sources, targets, np.reshape(seen, (-1, 2)), held_out, sizes, fingerprints)


# The folder

def fill_folder(run: Path, system: System, prepared: Prepared, inherited: Seen) -> None:
    """The files that never change."""
    settings = system.settings
    vocabulary = system.vocabulary
    runfolder.write_json(run / "vocabulary.json", dict(words=vocabulary.words, labels=vocabulary.labels))
    runfolder.write_json(run / "seen.json", prepared.seen.tolist() + sorted(inherited), None)
    if inherited:
        runfolder.write_json(run / "inherited.json", sorted(inherited), None)
    for name, examples in prepared.held_out.items():
        pairs = [example.pair for example in examples]
        has_trees = settings.needs_trees or settings.given_trees
        runfolder.write_held_out(run, name, pairs, parse_sources(pairs, settings) if has_trees else [])
    both_sides = zip(prepared.sources, prepared.targets, strict=True)
    as_given = islice(both_sides, prepared.sizes["train"])  # those that --both-ways turned round come after them
    save_evidence(run, as_given, Path(settings.start_from) if settings.start_from else None)
    runfolder.write_checksums(run)


def announce(run: Path, system: System, prepared: Prepared, parts: Parts) -> dict[str, Any]:
    """Say what is about to train. Returns the same for run.json."""
    device = system.device.type
    weights = sum(weight.numel() for weight in system.model.parameters() if weight.requires_grad)
    sizes = ", ".join(f"{count:,} {name}" for name, count in prepared.sizes.items())
    note(f"Training {system.settings.model} on {device} into {run}: {len(system.vocabulary):,} words, "
         f"{weights:,} weights, {sizes} pairs")
    return dict(format=runfolder.FORMAT, version=__version__, settings=asdict(system.settings),
                fingerprints=prepared.fingerprints, sizes=prepared.sizes, parts=names(parts),
                weights=weights, device=device, threads=torch.get_num_threads(), processes=WORLD)
