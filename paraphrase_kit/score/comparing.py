"""For `compare`: which runs are seeds of one experiment, what to call each such row, and which pairs all share."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from metrics import Tokens
from paraphrase_kit.messages import UserError
from paraphrase_kit.run import runfolder
from paraphrase_kit.score import finished_run
from paraphrase_kit.score.scorer import Scorer
from paraphrase_kit.score.tables import Scores
from paraphrase_kit.score.wordnet import find_wordnet
from paraphrase_kit.settings import GIVEN, Settings, flag_name, resolve
from paraphrase_kit.text.words import without_punctuation

LONGEST_NAME = 24  # characters


class FinishedRun(NamedTuple):
    folder: Path
    settings: Settings
    info: dict[str, Any]
    scores: Scores
    outputs: list[Tokens]


def read_runs(folders: Sequence[Path]) -> list[FinishedRun]:
    """Finished runs with one test set. The baseline comes first: an `rnn` without parts, if there is one."""
    runs = [FinishedRun(folder, *runfolder.read_run(folder), finished_run.read_scores(folder),
                        finished_run.saved_tokens(folder, "out")) for folder in folders]
    for run in runs:
        if run.info["fingerprints"]["test"] != runs[0].info["fingerprints"]["test"]:
            raise UserError(f"{runs[0].folder} and {run.folder} have different test sets, so their scores can't be "
                            "compared. Score each on one file: evaluate RUN --data FILE --paper-b-view")
    return sorted(runs, key=lambda run: (run.settings.model != "rnn", bool(run.info["parts"])))


def on_the_same_tokens(runs: list[FinishedRun]) -> tuple[Scorer, list[FinishedRun]]:
    """Runs may keep different parts of their test set. Then their outputs are scored again, on what all have kept."""
    scorers = [finished_run.saved_scorer(run.folder, None, run.scores["model"]["signature"]) for run in runs]
    if all(scorer == scorers[0] for scorer in scorers):
        return scorers[0], runs

    punctuation = all(run.settings.punctuation for run in runs)
    view = list if punctuation else without_punctuation
    answers = []  # for each run, its output for each (source, reference, image)
    for run, scorer in zip(runs, scorers, strict=True):
        rows = zip(scorer.sources, scorer.refs, scorer.images, run.outputs, strict=True)
        answers.append({(" ".join(view(source)), " ".join(view(ref)), image): view(output)
                        for source, [ref], image, output in rows})
    shared = [pair for pair in answers[0] if all(pair in others for others in answers)]
    if not shared:
        raise UserError("these runs have no test pair in the same tokens. Score each on one file with `evaluate`.")

    sources, refs, images = zip(*shared, strict=True)
    scorer = Scorer([source.split() for source in sources], [[ref.split()] for ref in refs], find_wordnet(),
                  finished_run.signature(runs[0].settings, paper_b_view=not punctuation), images)
    title = f"{runs[0].scores['data']}, as far as all runs kept it{'' if punctuation else ', without punctuation'}"
    common = dict(runs[0].scores, data=title, pairs=len(shared), copy=scorer.score(scorer.sources))
    scored = []
    for run, answer in zip(runs, answers, strict=True):
        outputs = [answer[pair] for pair in shared]
        scored.append(run._replace(scores=common | {"model": scorer.score(outputs)}, outputs=outputs))
    return scorer, scored


def baselines(rows: Mapping[str, list[FinishedRun]]) -> dict[str, str]:
    """Each row but the first is set against the first with its training pairs, or else against the first of all."""
    pairs = {name: (run.info["fingerprints"]["train"], run.settings.train_size) for name, (run, *_) in rows.items()}
    names = list(rows)
    return {name: next((other for other in names[:k] if pairs[other] == pairs[name]), names[0])
            for k, name in enumerate(names) if k}


def named_rows(runs: Sequence[FinishedRun]) -> tuple[dict[str, list[FinishedRun]], list[str]]:
    """The runs that differ only in their seed, by a short name, and a legend that says what the names leave out."""
    rows: dict[tuple[str, ...], list[FinishedRun]] = {}
    for run in runs:
        seeds = rows.setdefault((*describe(run.settings, run.info["parts"]), *origins(run, runs)), [])
        for twin in seeds:
            if twin.settings.seed == run.settings.seed:
                raise UserError(f"{twin.folder} and {run.folder} have the same settings and seed, so they are one "
                                "sample. Leave one out.")
        seeds.append(run)

    shared = [word for word in next(iter(rows))[1:] if all(word in words for words in rows)]
    legend = [f"All runs: {' '.join(shared)}."] if shared else []
    descriptions = [" ".join(word for word in words if word not in shared) for words in rows]
    folders = [folder_name(seeds) for seeds in rows.values()]
    named = {}
    for k, (description, folder, seeds) in enumerate(zip(descriptions, folders, rows.values(), strict=True), 1):
        name = description
        if len(description) > LONGEST_NAME:
            is_fit = 0 < len(folder) <= LONGEST_NAME and (descriptions + folders).count(folder) == 1
            name = folder if is_fit else f"{seeds[0].settings.model} ({k})"
            legend.append(f"{name}: {description}.")
        named[name] = seeds
    return named, legend


def folder_name(seeds: list[FinishedRun]) -> str:
    """The folders `own-1` and `own-2` give `own`."""
    name = seeds[0].folder.resolve().name
    return name if len(seeds) == 1 else re.sub(rf"[-_ ]*(seed)?[-_ ]?{seeds[0].settings.seed}$", "", name)


def origins(run: FinishedRun, runs: Sequence[FinishedRun]) -> list[str]:
    """Its corpus, which is known by its pairs whatever the file is called, and any fingerprint that sets it apart."""
    fingerprints = run.info["fingerprints"]
    namesake = next(other for other in runs if other.info["fingerprints"]["train"] == fingerprints["train"])
    words = [f"--data {Path(namesake.settings.data[0]).name}"]
    for part in "train", "dev":
        if any(other.info["fingerprints"][part] != fingerprints[part] for other in runs):
            words.append(f"[{part} pairs: {fingerprints[part][:8]}]")
    description = describe(run.settings, run.info["parts"])
    alike = [other for other in runs if describe(other.settings, other.info["parts"]) == description]
    if any(other.info.get("code") != run.info.get("code") for other in alike):
        words.append(f"[version of the code: {run.info.get('code', 'not recorded')}]")
    return words


def describe(settings: Settings, parts: Mapping[str, str]) -> list[str]:
    """A model's name, the classes of its parts, and the settings that set it apart from that model's defaults."""
    usual = resolve(model=settings.model, preset=settings.preset, data=settings.data, glove=settings.glove)
    words = [settings.model, *(f"[{role}: {name}]" for role, name in sorted(parts.items())), *settings.added_fields]
    if settings.preset:
        words.append(f"--preset {settings.preset}")
    if settings.glove:
        words.append(f"--glove {Path(settings.glove).name}")
    for setting in fields(settings):
        name = setting.name
        value = getattr(settings, name)
        if value in (getattr(usual, name), GIVEN) or name in ("seed", "dev", "test", "columns", "added_fields"):
            continue
        if not setting.metadata["help"]:  # it has no flag, and differs in the runs of earlier releases
            words.append(f"{name}={value}")
        elif isinstance(value, bool):
            words.append(flag_name(name if value else "no_" + name))
        else:
            words.append(f"{flag_name(name)} {value}")
    return words
