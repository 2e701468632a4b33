"""Flags to a plan. This is the door: what comes after it sees settled settings, and never a flag."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from paraphrase_kit.corpus.readers import kind_of
from paraphrase_kit.corpus.wordvectors import vector_size
from paraphrase_kit.messages import UserError, note, quoted
from paraphrase_kit.models import parts as own
from paraphrase_kit.models.parts import Parts
from paraphrase_kit.run import runfolder
from paraphrase_kit.settings import GIVEN, Settings, check, flag_name, resolve, resolve_from, typed


class Plan(NamedTuple):
    run: Path
    settings: Settings
    saved: dict[str, Any] | None  # the run.json of a run that has a checkpoint
    resumed: bool                 # or else whatever the folder holds is left from another attempt


def make_plan(flags: Mapping[str, Any], out: Path | None, resume: bool, parts: Parts | None) -> Plan:
    """`flags` are fields of Settings. The run's folder exists afterwards."""
    flags = with_parser(typed(flags))
    run = out or (last_default_folder(flags) if resume else None)
    if run and resume and (runfolder.has_begun(run) or runfolder.is_planned(run)):
        settings, info = runfolder.read_settings(run / ("run.json" if runfolder.has_begun(run) else "planned-run.json"))
        check_same_run(run, settings, flags)
        runfolder.check_parts(run, info, own.checked(parts, settings))
        settings = replace(settings, **flags)
        check(settings)
        return Plan(run, settings, info if runfolder.has_begun(run) else None, resumed=True)

    if run and not runfolder.is_free(run):
        cure = "Add --resume, or choose" if runfolder.has_begun(run) else "Choose"
        raise UserError(f"{run} exists, and a run is never overwritten. {cure} another --out.")
    if resume and not flags.keys() & {"model", "data", "start_from"}:
        raise UserError(f"{run or 'runs'} has nothing to resume. Give the whole command, with its --model and --data.")
    settings = new_settings(flags)
    own.checked(parts, settings)
    if run and settings.start_from and run.resolve().is_relative_to(Path(settings.start_from).resolve()):
        raise UserError(f"{run} is inside {settings.start_from}, which --from never changes. Choose another --out.")
    run = make_folder(run, settings)
    if resume:
        note(f"{run} has no checkpoint yet, so it starts from the beginning.")
    return Plan(run, settings, None, resumed=False)


def default_folder(settings: Settings, number: int) -> Path:
    name = f"{settings.model}-{Path(settings.data[0]).name.split('.')[0]}"
    return Path("runs", name if number == 1 else f"{name}-{number}")


def last_default_folder(flags: dict[str, Any]) -> Path | None:
    settings = new_settings(flags) if flags.get("start_from") else Settings(**flags)
    first = default_folder(settings, 1)
    numbers = []
    for path in first.parent.glob("*"):
        if suffix := re.fullmatch(re.escape(first.name) + r"(?:-([1-9]\d*))?", path.name):
            numbers.append(int(suffix[1] or 1))
    return default_folder(settings, max(numbers)) if numbers else None


def make_folder(run: Path | None, settings: Settings) -> Path:
    """The folder that was named, or else runs/MODEL-DATA with the first number that no other process has taken."""
    number = 1
    while True:
        folder = run or default_folder(settings, number)
        try:
            folder.mkdir(parents=True, exist_ok=run is not None)
            return folder
        except OSError as error:
            if run or not folder.exists():
                raise UserError(f"can't create the run {folder}: {error.strerror}. Choose another --out.") from error
        number += 1


def with_parser(flags: dict[str, Any]) -> dict[str, Any]:
    """Sources in CoNLL-U need no parser. A parser that is a folder gets a name that holds from anywhere."""
    sources = flags.get("data", ())[:1]
    parser = flags.get("parser", "")
    if sources and (sources == ("attachment",) or (Path(sources[0]).is_file() and kind_of(sources[0]) == "conllu")):
        if parser not in ("", GIVEN):
            raise UserError(f"{sources[0]} brings its own trees. Leave out --parser.")
        return flags | {"parser": GIVEN}
    if parser and Path(parser, "config.cfg").is_file():
        return flags | {"parser": str(Path(parser).resolve())}
    return flags


def new_settings(flags: dict[str, Any]) -> Settings:
    if flags.get("start_from"):
        earlier, _ = runfolder.read_run(Path(flags["start_from"]))
        return resolve_from(earlier, **flags)
    settings = resolve(**flags)
    if not settings.glove:
        return settings
    size = vector_size(settings.glove, settings.embedding)
    if flags.get("embedding", size) != size:
        raise UserError(f"{settings.glove} has vectors of size {size}. Leave out --embedding.")
    return resolve(**flags | dict(embedding=size))


def check_same_run(run: Path, settings: Settings, flags: dict[str, Any]) -> None:
    for name, new in flags.items():
        old = getattr(settings, name)
        if old == new or name in ("data", "dev", "test", "columns"):  # the pairs that these give are compared later
            continue
        if name in ("glove", "parser", "start_from") and Path(old).name == Path(new).name:  # so may these
            continue
        if name != "epochs":
            raise UserError(f"{run} was trained with {flag_name(name)} {old!r}, not {new!r}. Only --epochs may change.")
        if settings.schedule == "linear":
            raise UserError(f"{run} has a fixed schedule, whose rate is zero after --epochs {old}. To train its "
                            f"weights further, start a new run: train --from {quoted(run)} --epochs {new}")
