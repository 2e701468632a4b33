"""Start a run or resume one: settle its settings, prepare its data, make its folder, and hand over to training.py."""

import hashlib
from collections import Counter
from dataclasses import asdict, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

import runfolder
from corpora import Pair
from data import MARKS, Dataset, Example, Examples, Vocabulary, prepare, prepare_training
from fast import tune_process
from generation import Paraphraser, pick_device
from hyperparameters import Settings, flag_name, resolve
from splits import digest, read_splits
from storage import UserError, note, wording
from training import RANK, WORLD, Trainer, on_first_process
from wordvectors import read_vectors


def train(flags: dict[str, Any], out: str | Path | None = None, resume: bool = False, device: str = "auto",
          checkpoint_seconds: float = 120) -> Path:
    """Train the run that `flags` (fields of Settings) describe, or go on with it. Returns its folder."""
    tune_process()
    where = pick_device(device)
    if WORLD > 1:
        backend = "nccl" if where.type == "cuda" else "gloo"
        dist.init_process_group(backend, timeout=timedelta(days=1))  # the others may wait for a long parse
    run, s, saved = on_first_process(lambda: plan(flags, out, resume))

    if RANK > 0:
        on_first_process(lambda: None)  # wait until process 0 has filled the cache
    parts = read_splits(s)
    fingerprints = {name: fingerprint(pairs) for name, pairs in parts.items()}
    if saved and (changed := [name for name in parts if fingerprints[name] != saved["fingerprints"][name]]):
        raise UserError(f"{run} was trained on other data: its {' and '.join(changed)} pairs differ. "
                        "Give it the same --data.")
    examples, seen, held_out = prepare_all(parts, s)
    del parts
    sizes = {"train": len(examples) // (1 + s.both_ways)} | {name: len(pairs) for name, pairs in held_out.items()}
    if sizes["train"] < s.train_size:
        note(f"Only {sizes['train']:,} training pairs are there, fewer than --train-size {s.train_size}.")
    if RANK == 0:
        on_first_process(lambda: None)

    if saved:
        paraphraser = Paraphraser(s, Paraphraser.read_vocabulary(run), where)
    else:
        paraphraser = first_weights(s, examples, where, flags)
    vocabulary = paraphraser.vocabulary
    trainer = Trainer(paraphraser, Dataset(examples, vocabulary))
    weights = sum(weight.numel() for weight in paraphraser.model.parameters() if weight.requires_grad)
    note(f"Training {s.model} on {where.type} into {run}: {len(vocabulary):,} words, {weights:,} weights, "
         + ", ".join(f"{count:,} {name}" for name, count in sizes.items()) + " pairs")
    info = dict(format=runfolder.FORMAT, settings=asdict(paraphraser.settings), fingerprints=fingerprints, sizes=sizes,
                weights=weights, device=where.type, threads=torch.get_num_threads(), processes=WORLD)
    if saved:
        trainer.restore(run)
    if saved and RANK == 0:
        for partial in run.glob(".*.partial"):  # what a killed process was writing
            partial.unlink()
        runfolder.write_json(run / "run.json", info)
        trainer.write_log(run)
    elif RANK == 0:
        with runfolder.creating(run) as folder:
            runfolder.write_json(folder / "run.json", info)
            runfolder.write_json(folder / "vocabulary.json", dict(words=vocabulary.words, labels=vocabulary.labels))
            runfolder.write_json(folder / "seen.json", sorted(seen), None)
            for name, pairs in held_out.items():
                runfolder.write_json(folder / f"{name}.json", [pair for pair, _, _ in pairs], None)
            trainer.save(folder)
    trainer.fit(run, held_out["dev"], checkpoint_seconds)
    if WORLD > 1:
        dist.destroy_process_group()
    return run


def plan(flags: dict[str, Any], out: str | Path | None, resume: bool) -> tuple[Path, Settings, dict[str, Any] | None]:
    """The run's folder, its settings, and its run.json if it is resumed."""
    run = Path(out) if out else runfolder.default_path(Settings(**flags), resume)
    if not runfolder.is_taken(run):
        if resume:
            note(f"{run} has no checkpoint yet, so it starts from the beginning.")
        return run, resolve(**flags), None
    if not resume:
        raise UserError(f"{run} exists, and a run is never overwritten. Add --resume, or choose another --out.")
    s, saved = runfolder.read_run(run)
    for name, value in flags.items():
        old, new = getattr(s, name), tuple(value) if isinstance(value, list) else value
        same_vectors = name == "glove" and Path(old).name == Path(value).name
        may_differ = name in ("epochs", "data", "dev", "test") or same_vectors
        if old != new and not may_differ:  # files may have moved, and their pairs are compared later
            raise UserError(f"{run} was trained with {flag_name(name)} {old!r}, not {new!r}. Only --epochs may change.")
    return run, resolve(**asdict(s) | flags), saved


def fingerprint(pairs: list[Pair]) -> str:
    checksum = hashlib.sha256()
    for pair in pairs:
        checksum.update(f"{pair.source}\t{pair.target}\n".encode())
    return checksum.hexdigest()[:16]


def prepare_all(parts: dict[str, list[Pair]], s: Settings) -> tuple[Examples, set[int], dict[str, list[Example]]]:
    """The training examples, a hash of each training source, and the held-out pairs. Says what was dropped."""
    dropped: Counter[str] = Counter()
    examples, seen = Examples([]), set()
    for pair, source, target in prepare_training(parts["train"], s, dropped):
        examples.append(source, target.tokens)
        seen.add(digest(wording(pair.source)))
    held_out = {name: list(prepare(parts[name], s, dropped)) for name in ("dev", "test")}
    for reason, count in dropped.items():
        note(f"  skipped {count:,}: {reason}")
    for name, pairs in ({"train": seen} | held_out).items():
        if not pairs:
            raise UserError(f"no {name} pair is left. Give more pairs, or raise --max-length from {s.max_length}.")
    return examples, seen, held_out


def first_weights(s: Settings, examples: Examples, device: torch.device, flags: dict[str, Any]) -> Paraphraser:
    vocabulary = Vocabulary.build(examples, s.min_count, s.vocab_size)
    if not vocabulary.index:
        raise UserError(f"no word is seen {s.min_count} times in training. Give more pairs, or lower --min-count.")
    vectors = read_vectors(s.glove, vocabulary.index, s.embedding) if s.glove else {}
    if vectors:
        s = replace(s, embedding=len(next(iter(vectors.values()))))
        if flags.get("embedding", s.embedding) != s.embedding:
            raise UserError(f"{s.glove} has vectors of size {s.embedding}. Leave out --embedding.")
        note(f"GloVe covers {len(vectors):,} of {len(vocabulary) - len(MARKS):,} words "
             f"({len(vectors) / len(vocabulary.index):.1%}). "
             f"The vectors are {'frozen' if s.paper == 'B' else 'trained on'}.")
    elif s.paper == "B" or s.preset == "best":
        note("No --glove is given, so the embeddings are trained from a random start.")
    torch.manual_seed(s.seed)
    paraphraser = Paraphraser(s, vocabulary, device)
    for name, weight in paraphraser.model.state_dict().items():
        if vectors and name.endswith("embed.weight"):
            weight[list(vectors)] = torch.from_numpy(np.stack(list(vectors.values()))).to(device)
    return paraphraser
