"""Which runs are seeds of one experiment, what to call each such row, and which pairs all share."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from paraphrase_kit.messages import UserError
from paraphrase_kit.run import source_code
from paraphrase_kit.score.finished_run import FinishedRun, signature
from paraphrase_kit.score.scorer import Scorer
from paraphrase_kit.score.wordnet import find_wordnet
from paraphrase_kit.settings import GIVEN, SETTINGS, Settings, flag_name, unusual
from paraphrase_kit.text.words import without_punctuation

LONGEST_NAME = 24  # characters


def read_runs(folders: Sequence[Path]) -> list[FinishedRun]:
    """Finished runs with one test set. The baseline comes first: an `rnn` without parts, if there is one."""
    runs = [FinishedRun(folder) for folder in folders]
    for run in runs:
        if run.info["fingerprints"]["test"] != runs[0].info["fingerprints"]["test"]:
            raise UserError(f"{runs[0].folder} and {run.folder} have different test sets, so their scores can't be "
                            "compared. Score each on one file: evaluate RUN --data FILE --paper-b-view")
    return sorted(runs, key=lambda run: (run.settings.model != "rnn", bool(run.info["parts"])))


def on_the_same_tokens(runs: list[FinishedRun]) -> tuple[Scorer, str]:
    """Runs may keep different parts of their test set. Narrow each to what all kept, and return that with a title."""
    punctuation = all(run.settings.punctuation for run in runs)
    view = list if punctuation else without_punctuation
    places = []  # for each run, the row of each (source, reference, image), and of each repeat of it
    for run in runs:
        found: dict[tuple[str, str, str], list[int]] = {}
        for row, (source, ref, image) in enumerate(zip(run.sources, run.refs, run.images, strict=True)):
            found.setdefault((" ".join(view(source)), " ".join(view(ref)), image), []).append(row)
        places.append({(*pair, k): row for pair, rows in found.items() for k, row in enumerate(rows)})
    shared = sorted((pair for pair in places[0] if all(pair in others for others in places)), key=places[0].__getitem__)
    if not shared:
        raise UserError("these runs have no test pair in the same tokens. Score each on one file with `evaluate`.")

    sources, refs, images, _ = zip(*shared, strict=True)
    scorer = Scorer([source.split() for source in sources], [[ref.split()] for ref in refs], find_wordnet(),
                    signature(runs[0].settings, paper_b_view=not punctuation), images)
    title = runs[0].scores["data"]
    if any(len(shared) < len(run.outputs) or run.settings.punctuation != punctuation for run in runs):
        title += f", as far as all runs kept it{'' if punctuation else ', without punctuation'}"
    for run, place in zip(runs, places, strict=True):
        run.rows = [place[pair] for pair in shared]
        run.outputs = [view(run.outputs[row]) for row in run.rows]
        run.cut_off = [run.cut_off[row] for row in run.rows]
    return scorer, title


def other_code(name: str, run: FinishedRun, baseline_name: str, baseline: FinishedRun) -> list[str]:
    """A line for the legend, unless the files that trained both rows are known to be the same."""
    if run.info.get("code") == baseline.info.get("code"):
        return []
    ours, theirs = (source_code.last_copy(each.folder, each.info) for each in (run, baseline))
    if not (ours.is_dir() and theirs.is_dir()) or "+" in run.info["code"] + baseline.info["code"]:
        return [f"{name} and {baseline_name} may have been trained by different code."]
    if changed := source_code.changed_files(theirs, source_code.kept_files(ours)):
        return [f"{name} and {baseline_name} were trained by different code, in {' and '.join(changed)}."]
    return []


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
    words = [settings.model, *(f"[{role}: {name}]" for role, name in sorted(parts.items())), *settings.added_fields]
    for name, value in unusual(settings).items():
        if value == GIVEN or name in ("model", "seed", "data", "dev", "test", "columns", "added_fields"):
            continue
        if not SETTINGS[name].help:  # it has no flag
            words.append(f"{name}={value}")
        elif isinstance(value, bool):
            words.append(flag_name(name if value else "no_" + name))
        else:
            words.append(f"{flag_name(name)} {Path(value).name if name == 'glove' else value}")
    return words
