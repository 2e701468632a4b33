"""The runs behind each of the papers' tables, and `reproduce`, which trains those that are missing.

A finished run leaves a record: one small JSON file of settings, log and scores, with no text and no weights.
tables.py makes the tables from records alone.
"""

import json
from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from paraphrase_kit.corpus import downloads
from paraphrase_kit.files import UserError, note, say, write_text
from paraphrase_kit.score import evaluation
from paraphrase_kit.settings import FURTHER, MODELS, Settings, resolve
from paraphrase_kit.study import measurements, tables
from paraphrase_kit.study.tables import ATTEMPTS, SIZES, Records
from paraphrase_kit.train import runfolder
from paraphrase_kit.train.launch import launch
from paraphrase_kit.train.machine import pick_device, tune_process
from paraphrase_kit.train.plan import make_plan

SEEDS = range(42, 47)

# Does the GCN help? All arms train for the same steps and keep their last weights, so no run stops by chance.
EVERY_ARM: dict[str, Any] = dict(epochs=8, sampled_softmax=512, schedule="linear", evaluate_every=628)
ARMS: dict[str, dict[str, Any]] = {
    "rnn": dict(model="rnn"),
    "gcn": dict(model="gcn"),
    "nodrop": dict(model="gcn", gcn_dropout=False),
    "bastings": dict(model="gcn", gcn_dropout=False, residual=True, gcn_weights="direction", gcn_layers=2),
    "shuffled": dict(model="gcn", edges="shuffled"),  # and more: see `decided_flags`
}
LONG: dict[str, Any] = dict(preset="quick", embedding=192, hidden=192, dropout=0.1, batch_size=128,
                            learning_rate=3e-3, embedding_rate=1.0, epochs=8)

# For the estimate of time
PAIRS = {"quora": 110_000, "coco": 70_000, "paranmt": 2_300_000}  # a corpus's training pairs
EPOCHS = 24                                                       # until paper A's recipe stops
RATE = 28_000                                                     # pairs a minute on two cores


class Job(NamedTuple):
    name: str
    corpus: str
    flags: dict[str, Any]  # "glove": True stands for the user's file, and "start_from" names another job
    measures: tuple[str, ...] = ()


def make_job(name: str, seed: int, *measures: str, **flags: Any) -> Job:
    """A name starts with its corpus. quora50k is Quora with 50,000 training pairs."""
    corpus = name.split("-")[0]
    if corpus.startswith("quora") and corpus.endswith("k"):
        thousands = corpus.removeprefix("quora").removesuffix("k")
        flags["train_size"] = int(thousands) * 1000
        corpus = "quora"
    return Job(f"{name}-{seed}", corpus, flags | {"seed": seed}, measures)


def arms_jobs(seeds: Sequence[int]) -> list[Job]:
    found = []
    for arms in ["rnn", "gcn", "nodrop", "bastings"], ["shuffled"]:  # the last arm waits for the others' losses
        for seed in seeds:
            for arm in arms:
                measures = ["no_final_mark"] if (arm, seed) == ("gcn", seeds[0]) else []
                found.append(make_job(f"quora20k-{arm}", seed, *measures, **EVERY_ARM, **ARMS[arm]))
    return found


def better_arm(records: Records, seeds: Sequence[int]) -> str:
    """Of the two arms without the GCN's dropout, the one with the lower mean development loss."""
    losses = {}
    for arm in "nodrop", "bastings":
        names = [f"quora20k-{arm}-{seed}" for seed in seeds]
        if missing := [name for name in names if name not in records]:
            raise UserError(f"the shuffled arm copies the better of two others. Train {' '.join(missing)} first.")
        losses[arm] = fmean(tables.last_dev_loss(records[name]) for name in names)
    return min(losses, key=lambda arm: losses[arm])


def decided_flags(job: Job, records: Records, seeds: Sequence[int]) -> dict[str, Any]:
    """The flags that earlier results decide. Only arm 5 has any."""
    if job.name.startswith("quora20k-shuffled"):
        return ARMS[better_arm(records, seeds)]
    return {}


def gcn_jobs(seeds: Sequence[int]) -> list[Job]:
    found = []
    for size in SIZES:
        recipe = {"preset": "paranmt"} if size == "paranmt" else {}
        for seed in seeds:
            found += [make_job(f"{size}-{model}", seed, model=model, **recipe) for model in ("rnn", "gcn")]
    return found


def syntax_jobs(seeds: Sequence[int]) -> list[Job]:
    found = []
    for seed in seeds:
        found += [make_job("quora50k-rnn", seed, model="rnn"),
                  make_job("quora50k-gcn", seed, model="gcn"),
                  make_job("quora50k-shuffled", seed, edges="shuffled")]
    return found


def memory_jobs(seeds: Sequence[int]) -> list[Job]:
    seed = seeds[0]
    return [make_job("quora50k-gcn", seed, "nearest", model="gcn"),
            make_job("quora50k-best", seed, "beam", preset="best", glove=True),
            make_job("quora50k-gcn-disjoint", seed, "nearest", split="disjoint"),
            make_job("quora50k-best-disjoint", seed, "beam", split="disjoint", preset="best", glove=True)]


def best_jobs(seeds: Sequence[int]) -> list[Job]:
    seed = seeds[0]
    return [make_job("quora50k-gcn", seed, "beam", model="gcn"),
            make_job("quora50k-copy", seed, preset="best", both_ways=False, tie=False, embedding=256,
                     embedding_std=1.0),
            make_job("quora50k-tied", seed, preset="best", glove=True, both_ways=False),
            make_job("quora50k-best", seed, "beam", "names", "ranks", preset="best", glove=True)]


def quick_jobs(seeds: Sequence[int]) -> list[Job]:
    seed = seeds[0]
    return [make_job("quora-quick", seed, preset="quick"),
            make_job("quora-long", seed, "beam", **LONG),
            make_job("coco-scratch", seed, preset="quick", train_size=500, min_count=2, batch_size=32,
                     schedule="plateau", epochs=30),
            make_job("coco-further", seed, "unchanged", start_from=f"quora-quick-{seed}", train_size=500)]


def redecode_jobs(seeds: Sequence[int]) -> list[Job]:
    variants: dict[str, Any] = {model: dict(model=model) for model in MODELS if model not in ("rnn", "gcn")}
    variants["gradient"] = dict(model="vae-iterdec2", draft_gradient=True)
    found = []
    for corpus in "quora", "coco":
        for name, flags in variants.items():
            measures = ["leak"] if "decoders" in MODELS[flags["model"]] else []
            found.append(make_job(f"{corpus}-{name}", seeds[0], *measures, glove=True, **flags))
    return found


def converged_jobs(seeds: Sequence[int]) -> list[Job]:
    """The number of epochs is only a limit: these stop when development BLEU hasn't risen for three."""
    return [make_job("quora-converged-var", seeds[0], model="vae-var", glove=True, epochs=40),
            make_job("quora-converged-iterdec2", seeds[0], "leak", model="vae-iterdec2", glove=True, epochs=40)]


def refine_jobs(seeds: Sequence[int]) -> list[Job]:
    seed = seeds[0]
    found = [make_job("quora40k-single", seed, model="vae-iterdec2", decoders=1, epochs=8, glove=True)]
    for name, flags in ATTEMPTS.items():
        found.append(make_job(f"quora40k-{name}", seed, "refinement", "leak", model="vae-iterdec2", see_source=True,
                              glove=True, **flags))
    found.append(make_job("quora10k-plain", seed, "diversity", model="vae-var", glove=True, multisample=False))
    found.append(make_job("quora10k-multisample", seed, "diversity", model="vae-var", glove=True, multisample=True))
    return found


def jobs(experiment: str, seeds: Sequence[int] = SEEDS) -> list[Job]:
    experiments = dict(arms=arms_jobs, gcn=gcn_jobs, syntax=syntax_jobs, memory=memory_jobs, best=best_jobs,
                       quick=quick_jobs, redecode=redecode_jobs, converged=converged_jobs, refine=refine_jobs)
    return experiments[experiment](seeds)


def measures(run: Path, seed: int, device: str = "auto") -> dict[str, Callable[[], Any]]:
    evaluate = partial(evaluation.evaluate, run, device=device)
    return {"test": lambda: evaluate(save=True),
            "dev": lambda: {key: value for key, value in evaluate("dev").items() if key not in ("unseen", "short")},
            "beam": lambda: evaluate(beam=measurements.BEAM)["model"],
            "leak": lambda: evaluate(leak_reference=True)["leaked"],
            "nearest": lambda: measurements.nearest_source(run),
            "no_final_mark": lambda: measurements.no_final_mark(run),
            "unchanged": lambda: measurements.unchanged(run, device),
            "names": lambda: measurements.names(run, device=device),
            "ranks": lambda: measurements.ranks(run, device),
            "diversity": lambda: measurements.diversity(run, device=device),
            "refinement": lambda: measurements.refinement(run, run.with_name(f"quora40k-single-{seed}"), device)}


def reproduce(experiment: str, data: str, coco: str, paranmt: str | None, glove: str, seeds: Sequence[int] | None,
              only: Sequence[str], epochs: int | None, out: Path, results: Path | None, dry_run: bool,
              device: str) -> None:
    results = results or out / "results"
    seeds = seeds or SEEDS
    paths = dict(quora=data, coco=coco, paranmt=paranmt)
    chosen = [job for job in jobs(experiment, seeds) if paths[job.corpus]]
    if only:
        chosen = [job for job in chosen if any(fnmatch(job.name, pattern) for pattern in only)]
    if not chosen:
        raise UserError(f"--only matches none of: {' '.join(job.name for job in jobs(experiment, seeds))}")

    records = tables.read_records(results)
    todo = []
    total = 0.0
    for job in chosen:
        flags = flags_of(job, str(paths[job.corpus]), glove, epochs, out)
        record = records.get(job.name, {})
        check_record(record, flags, results / f"{job.name}.json")
        if any(name not in record for name in ("test", "dev", *job.measures)):
            todo.append((job, flags))
            minutes = 1 if (out / job.name / "scores.json").exists() else estimate(job, flags["epochs"])
            note(f"{job.name}: about {minutes:.0f} minutes")
            total += minutes
    note(f"{len(chosen) - len(todo)} of {len(chosen)} runs are finished. The rest need about {total / 60:.1f} hours on "
         "two CPU cores, with corpora of the usual size.")
    if dry_run:
        say(tables.TABLES[experiment](records, seeds))
        return

    tune_process()
    for job, flags in todo:
        finish(job, flags, out / job.name, results, seeds, device)
    records = tables.read_records(results)
    report = tables.TABLES[experiment](records, seeds)
    write_text(results / f"{experiment}.md", report + "\n")
    if figure := tables.figure(experiment, records, seeds):
        write_text(results / f"{experiment}.svg", figure)
    say(report)


def flags_of(job: Job, corpus: str, glove: str, most_epochs: int | None, out: Path) -> dict[str, Any]:
    """A job's flags, with the user's files in them."""
    flags: dict[str, Any] = job.flags | {"data": [corpus]}
    if "glove" in flags:
        flags["glove"] = glove
    if "start_from" in flags:
        flags["start_from"] = str(out / flags["start_from"])
    epochs = settings_of(job).epochs
    flags["epochs"] = min(epochs, most_epochs or epochs)
    return flags


def settings_of(job: Job) -> Settings:
    """Enough for planning. It needs neither the job's files nor the run that it starts from."""
    flags = {name: value for name, value in job.flags.items() if name != "glove"}
    if "start_from" in flags:
        flags = FURTHER | flags
    return resolve(**flags, data=[job.corpus])


def check_record(record: dict[str, Any], flags: dict[str, Any], path: Path) -> None:
    if not record:
        return
    recorded = record["settings"]
    if recorded["data"] != [Path(flags["data"][0]).name] or recorded["epochs"] != flags["epochs"]:
        raise UserError(f"{path} is from other data or other --epochs. Choose another --out.")


def estimate(job: Job, epochs: int) -> float:
    """Minutes of training on two cores."""
    s = settings_of(job)
    pairs = min(s.train_size or PAIRS[job.corpus], PAIRS[job.corpus])
    if s.both_ways:
        pairs *= 2
    work = (s.decoders + 1) / 2  # each further decoder adds half
    return pairs * min(epochs, EPOCHS) * work / RATE


def finish(job: Job, flags: dict[str, Any], run: Path, results: Path, seeds: Sequence[int], device: str) -> None:
    """Train a job's run, or the rest of it, and add to its record each measure that is missing."""
    records = tables.read_records(results)
    flags = decided_flags(job, records, seeds) | flags
    if flags.get("glove") == "glove":
        flags["glove"] = str(downloads.fetch("glove"))
    launch(make_plan(flags, run, resume=True, parts=None), pick_device(device), checkpoint_seconds=120, parts={})
    record = records.get(job.name, {}) | describe(run)
    for name, measure in measures(run, seeds[0], device).items():
        if name in ("test", "dev", *job.measures) and name not in record:
            record[name] = measure()
            write_record(results / f"{job.name}.json", record)


def describe(run: Path) -> dict[str, Any]:
    """What a record says of its run: no folder of this machine, and no sentence of the corpus."""
    _, info = runfolder.read_run(run)
    settings = info["settings"]
    settings["data"] = [Path(path).name for path in settings["data"]]
    for name in "glove", "parser", "start_from":
        settings[name] = Path(settings.get(name, "")).name
    info["log"] = runfolder.read_log(run)
    for entry in info["log"]:
        del entry["sample"]
    return info


def write_record(path: Path, record: dict[str, Any]) -> None:
    """One line for each key, with numbers to seven digits."""
    rounded = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.7g}"))
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in rounded.items()]
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")
