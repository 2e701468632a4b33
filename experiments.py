"""The runs behind each of the papers' tables, and `reproduce`, which trains those that are missing.

A finished run leaves a record: one small JSON file of settings, log and scores, with no text and no weights.
results_tables.py makes the tables from records alone.
"""

import json
from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import downloads
import evaluation
import launch
import measurements
import results_tables
import runfolder
from hyperparameters import MODELS, resolve
from results_tables import ATTEMPTS, SIZES
from storage import UserError, note, write_text

SEEDS = range(42, 47)
# For the estimate: a corpus's training pairs, the epochs until paper A's recipe stops, and pairs a minute on two cores.
PAIRS, EPOCHS, RATE = {"quora": 110_000, "coco": 70_000, "paranmt": 2_300_000}, 24, 28_000


class Job(NamedTuple):
    name: str
    corpus: str
    flags: dict[str, Any]  # "glove": True stands for the user's file
    measures: tuple[str, ...] = ()


def jobs(experiment: str, seeds: Sequence[int] = SEEDS) -> list[Job]:
    def job(name: str, *measures: str, seed: int = seeds[0], **flags: Any) -> Job:
        corpus = name.split("-")[0]
        size = {"train_size": int(corpus[5:-1]) * 1000} if corpus.endswith("k") else {}
        return Job(f"{name}-{seed}", "quora" if size else corpus, size | flags | {"seed": seed}, measures)

    best: dict[str, Any] = dict(preset="best", glove=True)
    variants: dict[str, Any] = {model: dict(model=model) for model in MODELS if model not in ("rnn", "gcn")}
    variants["gradient"] = dict(model="vae-iterdec2", draft_gradient=True)
    return {
        "gcn": [job(f"{size}-{model}", model=model, seed=seed, **{"preset": "paranmt"} if size == "paranmt" else {})
                for size in SIZES for seed in seeds for model in ("rnn", "gcn")],
        "syntax": [job(f"quora50k-{name}", seed=seed, **flags) for seed in seeds
                   for name, flags in [("rnn", {"model": "rnn"}), ("gcn", {"model": "gcn"}),
                                       ("shuffled", {"edges": "shuffled"})]],
        "memory": [job("quora50k-gcn", "nearest", model="gcn"), job("quora50k-best", "beam", **best),
                   job("quora50k-gcn-disjoint", "nearest", split="disjoint"),
                   job("quora50k-best-disjoint", "beam", split="disjoint", **best)],
        "best": [job("quora50k-gcn", "beam", model="gcn"),
                 job("quora50k-copy", preset="best", both_ways=False, tie=False, embedding=256, embedding_std=1.0),
                 job("quora50k-tied", both_ways=False, **best),
                 job("quora50k-best", "beam", "names", "ranks", **best)],
        "redecode": [job(f"{corpus}-{name}", *["leak"] * ("decoders" in MODELS[flags["model"]]), glove=True, **flags)
                     for corpus in ("quora", "coco") for name, flags in variants.items()],
        "refine": [job("quora40k-single", model="vae-iterdec2", decoders=1, epochs=8, glove=True),
                   *(job(f"quora40k-{name}", "refinement", "leak", model="vae-iterdec2", see_source=True, glove=True,
                         **flags) for name, flags in ATTEMPTS.items()),
                   *(job(f"quora10k-{name}", "diversity", model="vae-var", glove=True,
                         multisample=name == "multisample") for name in ("plain", "multisample"))],
    }[experiment]


def measures(run: Path, seed: int, device: str = "auto") -> dict[str, Callable[[], Any]]:
    evaluate = partial(evaluation.evaluate, run, device=device)
    return {"test": lambda: evaluate(save=True),
            "dev": lambda: {key: value for key, value in evaluate("dev").items() if key not in ("unseen", "short")},
            "beam": lambda: evaluate(beam=measurements.BEAM)["model"],
            "leak": lambda: evaluate(leak_reference=True)["leaked"],
            "nearest": lambda: measurements.nearest_source(run),
            "names": lambda: measurements.names(run, device=device),
            "ranks": lambda: measurements.ranks(run, device),
            "diversity": lambda: measurements.diversity(run, device=device),
            "refinement": lambda: measurements.refinement(run, run.with_name(f"quora40k-single-{seed}"), device)}


def reproduce(experiment: str, data: str, coco: str, paranmt: str | None, glove: str, seeds: Sequence[int] | None,
              only: Sequence[str], epochs: int | None, out: Path, results: Path | None, dry_run: bool,
              device: str) -> str:
    results, seeds, paths = results or out / "results", seeds or SEEDS, dict(quora=data, coco=coco, paranmt=paranmt)
    chosen = [job for job in jobs(experiment, seeds)
              if paths[job.corpus] and any(fnmatch(job.name, p) for p in only or ["*"])]
    if not chosen:
        raise UserError(f"--only matches none of: {' '.join(job.name for job in jobs(experiment, seeds))}")
    records, todo = results_tables.read_records(results), []
    for job in chosen:
        flags: dict[str, Any] = job.flags | {"data": [paths[job.corpus]]}
        if "glove" in flags:
            flags["glove"] = glove
        s = resolve(**flags)
        flags["epochs"] = min(s.epochs, epochs or s.epochs)
        record = records.get(job.name, {})
        wanted = dict(data=[Path(s.data[0]).name], epochs=flags["epochs"])
        if record and any(record["settings"][name] != value for name, value in wanted.items()):
            raise UserError(f"{results / job.name}.json is from other data or other --epochs. Choose another --out.")
        if any(name not in record for name in ("test", "dev", *job.measures)):
            pairs = min(s.train_size or 10**9, PAIRS[job.corpus]) * (1 + s.both_ways) * min(flags["epochs"], EPOCHS)
            minutes = 1 if (out / job.name / "scores.json").exists() else pairs / RATE * (s.decoders + 1) / 2
            todo.append((job, flags, record, minutes))
    note("".join(f"{job.name}: about {minutes:.0f} minutes\n" for job, _, _, minutes in todo)
         + f"{len(chosen) - len(todo)} of {len(chosen)} runs are finished. The rest need about "
         f"{sum(minutes for *_, minutes in todo) / 60:.1f} hours on two CPU cores, with corpora of the usual size.")

    for job, flags, record, _ in [] if dry_run else todo:
        if flags.get("glove") == "glove":
            flags["glove"] = str(downloads.fetch("glove"))
        run = launch.train(flags, out / job.name, resume=True, device=device)
        record |= describe(run)
        for name, measure in measures(run, seeds[0], device).items():
            if name in ("test", "dev", *job.measures) and name not in record:
                record[name] = measure()
                write_record(results / f"{job.name}.json", record)

    records = results_tables.read_records(results)
    report = results_tables.TABLES[experiment](records, seeds)
    if not dry_run:
        write_text(results / f"{experiment}.md", report + "\n")
        if figure := results_tables.figure(experiment, records, seeds):
            write_text(results / f"{experiment}.svg", figure)
    return report


def describe(run: Path) -> dict[str, Any]:
    """What a record says of its run: no folder of this machine, and no sentence of the corpus."""
    _, info = runfolder.read_run(run)
    info["settings"] |= dict(data=[Path(path).name for path in info["settings"]["data"]],
                             glove=Path(info["settings"]["glove"]).name)
    return info | {"log": [{key: value for key, value in entry.items() if key != "sample"}
                           for entry in runfolder.read_log(run)]}


def write_record(path: Path, record: dict[str, Any]) -> None:
    rounded = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.7g}"))
    write_text(path, "{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in rounded.items())
               + "\n}\n")
