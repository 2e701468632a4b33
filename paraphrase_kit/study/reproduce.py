"""The command `reproduce`, which trains the runs that an experiment lacks.

A finished run leaves a record: one small JSON file of settings, log and scores, with no text and no weights. The tables
are made from records alone.
"""

import json
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

import metrics
from paraphrase_kit import machine
from paraphrase_kit.corpus import downloads
from paraphrase_kit.corpus.examples import parse_all
from paraphrase_kit.declared import Settings, flag_name
from paraphrase_kit.messages import UserError, note, say
from paraphrase_kit.run import runfolder
from paraphrase_kit.score.evaluation import evaluate
from paraphrase_kit.score.finished_run import read_scores
from paraphrase_kit.settings import lacking, resolve
from paraphrase_kit.study import experiments, findings
from paraphrase_kit.study.experiments import SEEDS, Job
from paraphrase_kit.study.findings import Records
from paraphrase_kit.train.stages import train_and_score
from paraphrase_kit.writing import LEFT_ALONE, is_users, write_output, write_text

PUBLISHED = {  # the file behind the published records, and how it differs from the one that `download` fetches
    "quora": ("duplicates.tsv", "127,437 of Quora's duplicate pairs, about 85% of the release"),
    "coco": ("captions_val2014.json", "MSCOCO's val2014 alone"),
    "glove": ("glove.840B.300d", "glove.840B.300d, where `download glove` fetches glove.6B"),
}

# For the estimate of time
PAIRS = {"quora": 110_000, "coco": 70_000, "paranmt": 2_300_000, "attachment": 4_000}  # a corpus's training pairs
EPOCHS = 24    # until paper A's recipe stops
RATE = 28_000  # pairs a minute on two cores


def reproduce(experiment: str, data: str, coco: str, paranmt: str | None, glove: str, seeds: Sequence[int] | None,
              only: Sequence[str], epochs: int | None, out: Path, results: Path | None, dry_run: bool,
              device: str) -> None:
    results = results or out / "results"
    seeds = seeds or SEEDS
    files = dict(quora=data, coco=coco, paranmt=paranmt or "", attachment="attachment", glove=glove)
    jobs = experiments.jobs(experiment, seeds)
    chosen = [job for job in jobs if files[job.corpus] and any(fnmatch(job.name, pattern) for pattern in only or "*")]
    if not chosen:
        raise UserError(f"--only matches none of: {' '.join(job.name for job in jobs)}")
    say_what_differs(chosen, files)

    records: Records = findings.read_records(results)
    todo = []
    total = 0.0
    for job in chosen:
        flags = flags_of(job, files, epochs)
        record = records.get(job.name, {})
        if record:
            check_settings(results / f"{job.name}.json", flags)
        if not record:
            check_seeds(job, flags, records, results)
            todo.append((job, flags))
            minutes = 1 if runfolder.is_finished(out / job.name) else estimate(job, flags["epochs"])
            note(f"{job.name}: about {minutes:.0f} minutes")
            total += minutes
        elif record["settings"]["data"] != file_names(flags["data"]):
            note(f"{job.name}: its record is from {record['settings']['data'][0]}, and is shown as it is.")
    note(f"{len(chosen) - len(todo)} of {len(chosen)} runs are finished. The rest need about {total / 60:.1f} hours on "
         "two CPU cores, with corpora of the usual size.")
    if dry_run:
        say(findings.report(experiment, of_seeds(records, seeds)))
        return

    page = results / f"{experiment}.md"
    for path in page, page.with_suffix(".svg"):
        if todo and is_users(path):  # a new run changes both
            raise UserError(f"{path} {LEFT_ALONE} Choose another --results, or delete it first.")
    machine.tune_process()
    for job, flags in todo:
        finish(job, flags, out / job.name, results / f"{job.name}.json", machine.pick_device(device))
    records = of_seeds(findings.read_records(results), seeds)
    report = findings.report(experiment, records)
    write_output(page, report + "\n")
    write_output(page.with_suffix(".svg"), findings.figure(experiment, records))
    say(report)


def of_seeds(records: Records, seeds: Sequence[int]) -> Records:
    return {name: record for name, record in records.items() if record["settings"]["seed"] in seeds}


def say_what_differs(jobs: Sequence[Job], files: dict[str, str]) -> None:
    used = {job.corpus for job in jobs} | {"glove" for job in jobs if "glove" in job.flags}
    for kind, (name, description) in PUBLISHED.items():
        if kind in used and not Path(files[kind]).name.startswith(name):
            note(f"The published figures are from {description}. Those from {files[kind]} will differ.")


def file_names(paths: Sequence[str]) -> list[str]:
    return [Path(path).name for path in paths]


def flags_of(job: Job, files: dict[str, str], most_epochs: int | None) -> dict[str, Any]:
    """A job's flags, with the user's files in them."""
    flags: dict[str, Any] = job.flags | {"data": [files[job.corpus]]}
    if "glove" in flags:
        flags["glove"] = files["glove"]
    epochs = settings_of(job).epochs
    flags["epochs"] = min(epochs, most_epochs or epochs)
    return flags


def settings_of(job: Job) -> Settings:
    """Enough for planning. It needs none of the job's files."""
    return resolve(**job.flags | dict(data=[job.corpus], glove="glove" if "glove" in job.flags else ""))


def check_settings(path: Path, flags: dict[str, Any]) -> None:
    """A record of another recipe, such as an earlier release's, must not stand in this run's row."""
    saved, _ = runfolder.read_settings(path)
    free = ["data", "glove", "whole_words", "held_out_apart"]  # its files, and how its format read them
    if saved.glove:
        free.append("embedding")  # which is the width of the file's vectors
    wanted = resolve(**flags | {name: getattr(saved, name) for name in free})
    different = [flag_name(name) for name, value in vars(wanted).items()
                 if value != getattr(saved, name) and name not in lacking(wanted)]
    if different:
        raise UserError(f"{path} is from other {', '.join(different)}. Choose another --out or --results.")


def check_seeds(job: Job, flags: dict[str, Any], records: Records, results: Path) -> None:
    """A table takes the mean over a run's seeds, so they must all be from one corpus."""
    for name, record in records.items():
        is_sibling = name.rpartition("-")[0] == job.name.rpartition("-")[0]
        if is_sibling and record["settings"]["data"] != file_names(flags["data"]):
            raise UserError(f"{results / name}.json is from {record['settings']['data'][0]}, so {job.name} on "
                            f"{flags['data'][0]} can't join it. Leave it out with --only, or choose another --results.")


def estimate(job: Job, epochs: int) -> float:
    """Minutes of training on two cores."""
    settings = settings_of(job)
    pairs = min(settings.train_size or PAIRS[job.corpus], PAIRS[job.corpus])
    if settings.both_ways:
        pairs *= 2
    work = (settings.decoders + 1) / 2  # each further decoder adds half
    work *= max(settings.hidden / 128, 1) ** 1.3  # at paper B's size a step takes 7 times as long
    return pairs * min(epochs, EPOCHS) * work / RATE


def finish(job: Job, flags: dict[str, Any], run: Path, path: Path, device: torch.device) -> None:
    """Train a job's run, or the rest of it, and write its record."""
    if flags.get("glove") == "glove":
        flags["glove"] = str(downloads.fetch("glove"))
    train_and_score(dict(model="gcn") | flags, run, resume=True, device=device, checkpoint_seconds=120, parts=None)

    record = describe(run)
    record["test"] = read_scores(run)
    dev = evaluate(run, "dev", device=device)
    record["dev"] = {key: value for key, value in dev.items() if key not in ("unseen", "short")}
    if "decoders" in record["test"]:
        record["leak"] = evaluate(run, leak_reference=True, device=device)["leaked"]
    if job.name.rpartition("-")[0] in experiments.EXPERIMENTS["multisample"]:
        record["diversity"] = diversity(run, device)
    write_record(path, record)


def diversity(run: Path, device: torch.device, draws: int = 5) -> dict[str, float]:
    """What MultiSample is for: how much greedy outputs vary over draws of z, as a mean over development sources."""
    bundle = runfolder.load(run, device)
    examples = parse_all(runfolder.read_held_out(run, "dev"), bundle.settings)
    generator = torch.Generator(device).manual_seed(0)
    rounds = []
    for _ in range(draws):
        decoded = bundle.decode([example.source for example in examples], sample_z=True, generator=generator)
        rounds.append([found[0].tokens for found in decoded])
    samples = list(zip(*rounds, strict=True))  # for each source, its outputs
    return dict(sentences=fmean(len(set(map(tuple, hyps))) for hyps in samples),
                bleu=metrics.bleu(rounds[0], [[example.target.words] for example in examples]),
                distinct1=fmean(metrics.distinct(hyps, 1) for hyps in samples),
                distinct2=fmean(metrics.distinct(hyps, 2) for hyps in samples))


def describe(run: Path) -> dict[str, Any]:
    """What a record says of its run: no folder of this machine, and no sentence of the corpus."""
    _, info = runfolder.read_run(run)
    settings = info["settings"]
    settings["data"] = file_names(settings["data"])
    for name in "glove", "parser":
        settings[name] = Path(settings[name]).name
    info["log"] = runfolder.read_log(run)
    for entry in info["log"]:
        del entry["sample"]
    return info


def write_record(path: Path, record: dict[str, Any]) -> None:
    """One line for each key, with numbers to seven digits."""
    rounded = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.7g}"))
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in rounded.items()]
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")
