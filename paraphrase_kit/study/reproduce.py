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
from paraphrase_kit.messages import UserError, note, say
from paraphrase_kit.run import runfolder
from paraphrase_kit.score.evaluation import evaluate
from paraphrase_kit.score.finished_run import read_scores
from paraphrase_kit.settings import flag_name, lacking, resolve
from paraphrase_kit.study import experiments, findings
from paraphrase_kit.study.findings import Records
from paraphrase_kit.train.stages import train_and_score
from paraphrase_kit.writing import LEFT_ALONE, is_users, write_output, write_text

PUBLISHED = ("The published figures are from about 85% of the release of Quora, from MSCOCO's val2014 alone, and from "
             "glove.840B.300d. Those from other files will differ.")


def reproduce(experiment: str, data: str, coco: str, paranmt: str | None, glove: str, seeds: Sequence[int] | None,
              only: Sequence[str], epochs: int | None, out: Path, results: Path | None, dry_run: bool,
              device: str) -> None:
    results = results or out / "results"
    seeds = seeds or experiments.SEEDS
    files = dict(quora=data, coco=coco, paranmt=paranmt or "", attachment="attachment", glove=glove)
    jobs = experiments.jobs(experiment, seeds)
    chosen = {name: with_files(flags, files, epochs) for name, flags in jobs.items()
              if files[flags["data"]] and any(fnmatch(name, pattern) for pattern in only or "*")}
    if not chosen:
        raise UserError(f"--only matches none of: {' '.join(jobs)}")
    note(PUBLISHED)

    records = findings.read_records(results)
    for name, flags in chosen.items():
        check_records(name, flags, records, results)
    todo = [name for name in chosen if name not in records]
    note(f"{len(chosen) - len(todo)} of {len(chosen)} runs are finished. Missing: {' '.join(todo) or 'none'}")
    page = results / f"{experiment}.md"
    if not dry_run:
        if todo and is_users(page):  # a new run changes it
            raise UserError(f"{page} {LEFT_ALONE} Choose another --results, or delete it first.")
        for name in todo:
            finish(chosen[name], out / name, results / f"{name}.json", machine.pick_device(device))
    records = {name: record for name, record in findings.read_records(results).items()
               if record["settings"]["seed"] in seeds}
    say(findings.report(experiment, records))
    if not dry_run:
        write_output(page, findings.report(experiment, records) + "\n")


def with_files(flags: dict[str, Any], files: dict[str, str], most_epochs: int | None) -> dict[str, Any]:
    """A job's flags, with the user's files in them."""
    flags = flags | {"data": [files[flags["data"]]]}
    if "glove" in flags:
        flags["glove"] = files["glove"]
    epochs = resolve(**flags).epochs
    return flags | {"epochs": min(epochs, most_epochs or epochs)}


def check_records(job: str, flags: dict[str, Any], records: Records, results: Path) -> None:
    """A table takes the mean over a run's seeds, so they must all be of one recipe, and from one corpus."""
    for name in [name for name in records if name.rpartition("-")[0] == job.rpartition("-")[0]]:
        saved, _ = runfolder.read_settings(results / f"{name}.json")
        free = ["seed", "glove", "whole_words", "held_out_apart"]  # the last two are how its format read the files
        if saved.glove:
            free.append("embedding")  # which is the width of the file's vectors
        if job in records:  # it is only shown
            free.append("data")
        wanted = resolve(**flags | {"data": Path(flags["data"][0]).name} | {key: getattr(saved, key) for key in free})
        different = [flag_name(key) for key, value in vars(wanted).items()
                     if value != getattr(saved, key) and key not in lacking(wanted)]
        if different:
            raise UserError(f"{results / name}.json is from other {', '.join(different)}, so {job} can't join it. "
                            "Leave it out with --only, or choose another --out or --results.")


def finish(flags: dict[str, Any], run: Path, path: Path, device: torch.device) -> None:
    """Train a job's run, or the rest of it. Its record has no folder of this machine, and no sentence of the corpus."""
    if flags.get("glove") == "glove":
        flags["glove"] = str(downloads.fetch("glove"))
    train_and_score(flags, run, resume=True, device=device, checkpoint_seconds=120)

    settings, record = runfolder.read_run(run)
    record["settings"] |= dict(data=[Path(settings.data[0]).name], glove=Path(settings.glove).name,
                               parser=Path(settings.parser).name)
    record["log"] = [{key: entry[key] for key in entry if key != "sample"} for entry in runfolder.read_log(run)]
    record["test"] = read_scores(run)
    if settings.decoders > 1:
        record["leak"] = evaluate(run, leak_reference=True, device=device)["leaked"]
    if run.name.rpartition("-")[0] in experiments.EXPERIMENTS["multisample"]:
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


def write_record(path: Path, record: dict[str, Any]) -> None:
    """One line for each key, with numbers to seven digits."""
    rounded = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.7g}"))
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in rounded.items()]
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")
