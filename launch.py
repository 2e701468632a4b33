"""Start a run or resume one: settle its settings, prepare its data, make its folder, and hand over to training.py."""

import hashlib
import os
import random
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, replace
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist

import runfolder
from corpora import Pair, TreePair
from data import MARKS, Dataset, Example, Examples, Vocabulary, parse_sources, prepare, prepare_training
from fast import tune_process, tuned
from generation import Paraphraser, Parts, check_parts, pick_device
from hyperparameters import GIVEN, Settings, flag_name, resolve, resolve_from, typed
from parsing import is_conllu
from splits import digest, read_splits
from storage import UserError, cache_folder, clean, note, wording, write_text
from training import RANK, WORLD, Trainer, on_first_process, wait_for_all_processes
from wordvectors import read_vectors


class Prepared(NamedTuple):
    """A corpus, split and parsed."""
    examples: Examples                  # to train on
    seen: set[int]                      # a hash of each training source
    held_out: dict[str, list[Example]]  # "dev" and "test"
    sizes: dict[str, int]
    fingerprints: dict[str, str]


def train(flags: dict[str, Any], out: str | Path | None = None, resume: bool = False,
          device: str | torch.device = "auto", checkpoint_seconds: float = 120, parts: Parts | None = None) -> Path:
    """Train the run that `flags` (fields of Settings) describe, or go on with it. Returns its folder."""
    tune_process()
    where = pick_device(device)
    if WORLD > 1:
        backend = "nccl" if where.type == "cuda" else "gloo"
        dist.init_process_group(backend, timeout=timedelta(days=1))  # the others may wait for a long parse
    run, s, saved = on_first_process(lambda: plan(flags, out, resume))
    parts = fitting_parts(parts, s, flags)

    if saved:
        check_parts(run, saved.get("parts", {}), parts)
        with only_writer(run):
            prepared = prepare_corpus(s, run, saved)
            trainer = resumed(run, s, prepared, where, parts)
            trainer.fit(run, prepared.held_out["dev"], checkpoint_seconds)
    else:
        earlier = Paraphraser.load(Path(s.start_from), "cpu", parts) if s.start_from else None
        prepared = prepare_corpus(s, run, None)
        if earlier:
            paraphraser = grown(earlier, s, prepared.examples, where, parts)
            prepared.seen.update(runfolder.read_seen(Path(s.start_from)))
        else:
            paraphraser = first_weights(s, prepared.examples, where, flags, parts)
        trainer = begun(run, paraphraser, prepared, parts)
        with only_writer(run):
            trainer.fit(run, prepared.held_out["dev"], checkpoint_seconds)

    if WORLD > 1:
        dist.destroy_process_group()
    return run


def only_writer(run: Path) -> AbstractContextManager[None]:
    return runfolder.locked(run) if RANK == 0 else nullcontext()  # the other processes write nothing


# The settings

def plan(flags: dict[str, Any], out: str | Path | None, resume: bool) -> tuple[Path, Settings, dict[str, Any] | None]:
    """The run's folder, its settings, and its run.json if it is resumed."""
    flags = with_parser(typed(flags))
    if out:
        run = Path(out)
    else:
        run = runfolder.default_path(new_settings(flags) if flags.get("start_from") else Settings(**flags), resume)

    if not runfolder.is_taken(run):
        if resume:
            note(f"{run} has no checkpoint yet, so it starts from the beginning.")
        s = new_settings(flags)
        if s.start_from and run.resolve().is_relative_to(Path(s.start_from).resolve()):
            raise UserError(f"{run} is inside {s.start_from}, which --from never changes. Choose another --out.")
        return run, s, None
    if not resume:
        raise UserError(f"{run} exists, and a run is never overwritten. Add --resume, or choose another --out.")
    s, saved = runfolder.read_run(run)
    check_same_run(run, s, flags)
    return run, resolve(**asdict(s) | flags), saved


def with_parser(flags: dict[str, Any]) -> dict[str, Any]:
    """Sources in CoNLL-U need no parser. A parser that is a folder gets a name that holds from anywhere."""
    sources = flags.get("data", ())[:1]
    parser = flags.get("parser", "")
    if sources and (sources == ("attachment",) or is_conllu(sources[0])):
        if parser not in ("", GIVEN):
            raise UserError(f"{sources[0]} brings its own trees. Leave out --parser.")
        return flags | {"parser": GIVEN}
    if parser and Path(parser, "config.cfg").is_file():
        return flags | {"parser": str(Path(parser).resolve())}
    return flags


def new_settings(flags: dict[str, Any]) -> Settings:
    if not flags.get("start_from"):
        return resolve(**flags)
    earlier, _ = runfolder.read_run(Path(flags["start_from"]))
    return resolve_from(earlier, **flags)


def check_same_run(run: Path, s: Settings, flags: dict[str, Any]) -> None:
    for name, new in flags.items():
        old = getattr(s, name)
        if old == new or name in ("data", "dev", "test"):  # files may have moved, and their pairs are compared later
            continue
        if name in ("glove", "parser", "start_from") and Path(old).name == Path(new).name:  # so may these
            continue
        if name != "epochs":
            raise UserError(f"{run} was trained with {flag_name(name)} {old!r}, not {new!r}. Only --epochs may change.")
        if s.schedule == "linear":
            raise UserError(f"{run} has a fixed schedule, whose rate is zero after --epochs {old}. To train its "
                            f"weights further, start a new run: train --from {run} --epochs {new}")


def fitting_parts(parts: Parts | None, s: Settings, flags: dict[str, Any]) -> Parts:
    """The user's own classes, once it is clear that this model has a place for each."""
    if parts is None:
        return {}
    if not isinstance(parts, Mapping) or not set(parts) <= {"gcn", "attention"}:
        raise UserError(f'parts must be like {{"gcn": MyLayer, "attention": MyAttention}}, not {parts!r}.')
    for role, part in parts.items():
        if not (isinstance(part, type) and issubclass(part, torch.nn.Module)):
            raise UserError(f'parts["{role}"] must be a subclass of nn.Module: the class itself, not an instance.')
    if parts and s.paper != "A":
        raise UserError(f"parts are for paper A's models, rnn and gcn, not for {s.model}.")
    if "gcn" in parts and s.gcn_layers == 0:
        raise UserError('parts["gcn"] has no place in rnn, which has no GCN. Use the model gcn.')
    if "gcn" in parts and (flags.get("gates") is False or flags.get("edge_dropout")):
        raise UserError('--gates and --edge-dropout belong to the layer that parts["gcn"] replaces. Leave them out.')
    return parts


# The data

def prepare_corpus(s: Settings, run: Path, saved: dict[str, Any] | None) -> Prepared:
    if RANK > 0:
        wait_for_all_processes()  # until process 0 has filled the cache
    splits = read_splits(s)
    fingerprints = {name: fingerprint(pairs) for name, pairs in splits.items()}
    if saved:
        changed = [name for name in splits if fingerprints[name] != saved["fingerprints"][name]]
        if changed:
            raise UserError(f"{run} was trained on other data: its {' and '.join(changed)} pairs differ. "
                            "Give it the same --data.")
    examples, seen, held_out = prepare_all(splits, s)
    if RANK == 0:
        wait_for_all_processes()

    directions = 2 if s.both_ways else 1
    sizes = dict(train=len(examples) // directions, dev=len(held_out["dev"]), test=len(held_out["test"]))
    if sizes["train"] < s.train_size:
        note(f"Only {sizes['train']:,} training pairs are there, fewer than --train-size {s.train_size}.")
    return Prepared(examples, seen, held_out, sizes, fingerprints)


def fingerprint(pairs: list[Pair]) -> str:
    checksum = hashlib.sha256()
    for pair in pairs:
        checksum.update(f"{pair.source}\t{pair.target}\n".encode())
        if isinstance(pair, TreePair):
            checksum.update(repr(tuple(pair.tree)).encode())
    return checksum.hexdigest()[:16]


def prepare_all(parts: dict[str, list[Pair]], s: Settings) -> tuple[Examples, set[int], dict[str, list[Example]]]:
    """The training examples, a hash of each training source, and the held-out pairs. Says what was dropped."""
    dropped: Counter[str] = Counter()
    examples = Examples([])
    seen = set()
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


# The first weights

def first_weights(s: Settings, examples: Examples, device: torch.device, flags: dict[str, Any],
                  parts: Parts | None = None) -> Paraphraser:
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
    paraphraser = Paraphraser(s, vocabulary, device, parts)
    for name, weight in paraphraser.model.state_dict().items():
        if vectors and name.endswith("embed.weight"):
            weight[list(vectors)] = torch.from_numpy(np.stack(list(vectors.values()))).to(device)
    return paraphraser


def grown(earlier: Paraphraser, s: Settings, examples: Examples, device: torch.device, parts: Parts) -> Paraphraser:
    """For --from: the earlier model, with fresh weights for the words and labels that are new to it."""
    vocabulary = earlier.vocabulary.extended(Vocabulary.build(examples, s.min_count, s.vocab_size))
    if "gcn" in parts:  # we can't know where a layer of one's own keeps its labels
        vocabulary.labels = earlier.vocabulary.labels
    note(f"Starting from {s.start_from}, with {len(vocabulary) - len(earlier.vocabulary):,} new words.")
    torch.manual_seed(s.seed)
    paraphraser = Paraphraser(s, vocabulary, device, parts)
    weights = paraphraser.model.state_dict()
    for name, old in earlier.model.state_dict().items():
        corner = tuple(slice(size) for size in old.shape)  # new words come last, so the old ones fill a corner
        weights[name][corner] = old.to(device)
    return paraphraser


# The folder

def begun(run: Path, paraphraser: Paraphraser, prepared: Prepared, parts: Parts) -> Trainer:
    """A trainer at step 0, and the run's new folder."""
    s = paraphraser.settings
    vocabulary = paraphraser.vocabulary
    trainer = Trainer(paraphraser, Dataset(prepared.examples, vocabulary))
    if parts:  # a part that doesn't fit fails here, and leaves no folder behind
        with torch.no_grad():
            paraphraser.model(trainer.train_set.batch(np.arange(min(3, len(prepared.examples)))).to(paraphraser.device))
    info = announce(run, paraphraser, prepared, parts)
    if RANK > 0:
        return trainer
    with runfolder.creating(run) as folder:
        runfolder.write_json(folder / "run.json", info)
        runfolder.write_json(folder / "vocabulary.json", dict(words=vocabulary.words, labels=vocabulary.labels))
        runfolder.write_json(folder / "seen.json", sorted(prepared.seen), None)
        for name, examples in prepared.held_out.items():
            pairs = [example.pair for example in examples]
            runfolder.write_json(folder / f"{name}.json", pairs, None)
            if s.needs_trees or s.given_trees:
                texts = [pair.source for pair in pairs]
                runfolder.write_trees(folder / f"{name}.conllu", zip(texts, parse_sources(pairs, s), strict=True))
        trainer.save(folder)
    return trainer


def resumed(run: Path, s: Settings, prepared: Prepared, device: torch.device, parts: Parts) -> Trainer:
    """A trainer at the run's last checkpoint."""
    paraphraser = Paraphraser(s, Paraphraser.read_vocabulary(run), device, parts)
    trainer = Trainer(paraphraser, Dataset(prepared.examples, paraphraser.vocabulary))
    info = announce(run, paraphraser, prepared, parts)
    trainer.restore(run)
    if RANK == 0:
        for partial in run.glob(".*.partial"):  # what a killed process was writing
            partial.unlink()
        runfolder.write_json(run / "run.json", info)
        trainer.write_log(run)
    return trainer


def announce(run: Path, paraphraser: Paraphraser, prepared: Prepared, parts: Parts) -> dict[str, Any]:
    """Say what is about to train. Returns the same for run.json."""
    s = paraphraser.settings
    device = paraphraser.device.type
    weights = sum(weight.numel() for weight in paraphraser.model.parameters() if weight.requires_grad)
    sizes = ", ".join(f"{count:,} {name}" for name, count in prepared.sizes.items())
    note(f"Training {s.model} on {device} into {run}: {len(paraphraser.vocabulary):,} words, {weights:,} weights, "
         f"{sizes} pairs")
    return dict(format=runfolder.FORMAT, settings=asdict(s), fingerprints=prepared.fingerprints, sizes=prepared.sizes,
                parts={role: parts[role].__name__ for role in sorted(parts)},
                weights=weights, device=device, threads=torch.get_num_threads(), processes=WORLD)


# For `paraphrase.fit`

def as_paths(name: str, pairs: Any) -> list[str]:
    """What --data would be given. Pairs from Python go into the cache as two aligned files, so the run can resume."""
    if isinstance(pairs, str | os.PathLike):
        return [str(pairs)]
    if isinstance(pairs, Mapping) or not hasattr(pairs, "__iter__"):
        raise UserError(f"{name} must be (source, target) strings or a path, not {pairs!r:.60}.")
    rows = list(pairs)
    if not rows:
        raise UserError(f"{name} is empty. Give (source, target) strings, or a path.")
    if len(rows) <= 2 and all(isinstance(row, str | os.PathLike) and os.path.exists(row) for row in rows):
        return [str(row) for row in rows]

    sources, targets = [], []
    for i, row in enumerate(rows):
        sides = list(row) if isinstance(row, tuple | list | np.ndarray) else []
        if isinstance(row, Pair):
            sides = [row.source, row.target]
        if len(sides) != 2 or not all(isinstance(side, str) for side in sides):
            raise UserError(f"{name}[{i}] must be two strings, (source, target), not {row!r:.60}.")
        sources.append(clean(sides[0]) + "\n")
        targets.append(clean(sides[1]) + "\n")
    folder = cache_folder() / "pairs" / f"{digest(''.join(sources + targets)):x}"
    write_text(folder / "pairs.src", "".join(sources))
    write_text(folder / "pairs.ref", "".join(targets))
    return [str(folder / "pairs.src"), str(folder / "pairs.ref")]


@contextmanager
def as_guest() -> Iterator[None]:
    """Afterwards the caller's random state, arithmetic and environment are as they were."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    environment = dict(os.environ)
    try:
        with tuned(), torch.random.fork_rng(devices=range(torch.cuda.device_count())), torch.enable_grad():
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        for name in set(os.environ) - set(environment):  # torch sets some as it first needs them
            del os.environ[name]
        os.environ.update(environment)
