"""What `evaluate` and `compare` print."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import metrics
from paraphrase_kit.files import UserError, read_lines
from paraphrase_kit.score.tables import COPY, TABLE_1, TITLES, Scores, scores_table, table
from paraphrase_kit.settings import GIVEN, Settings, flag_name, resolve
from paraphrase_kit.train import runfolder


def heading(result: Scores) -> str:
    """Which pairs were scored, and how."""
    how = result["decoding"]
    data = result["data"] + (" (synthetic)" if result["synthetic"] else "")
    search = "greedy" if how["beam"] == 1 else f"beam {how['beam']}, length penalty {how['length_penalty']:g}"
    if how["no_repeat"]:
        search += f", no repeated {how['no_repeat']}-gram"
    unk = "replaced" if how["replace_unk"] else "not replaced"
    return f"{data}: {result['pairs']:,} pairs; {search}; <unk> {unk}\n{result['model']['signature']}"


def evaluation(result: Scores) -> str:
    """What `evaluate` prints, and `train` at its end."""
    rows = {"model": result["model"]}
    if "decoders" in result:
        rows = {f"decoder {k}": scores for k, scores in enumerate(result["decoders"], 1)}
    if "leaked" in result:
        rows[f"decoder {len(rows)}, LEAKED"] = result["leaked"]
    parts = [heading(result), scores_table(rows | {COPY: result["copy"]})]
    if "leaked" in result:
        parts.append(result["leaked"]["warning"])
    if "against_previous" in result:
        against = {f"decoder {k} against {k + 1}": row for k, row in enumerate(result["against_previous"], 1)}
        parts.append(scores_table(against))

    buckets = result["by_length"]
    by_length = []
    for key, title in {"pairs": "pairs", "model": "model's BLEU", "copy": "copy's BLEU"}.items():
        by_length.append([title, *(bucket[key] for bucket in buckets.values())])
    parts.append(table(["source tokens", *buckets], by_length))
    if "exact" in result:  # scores of format 1 lack it
        parts.append(f"{result['exact']:.1f}% of the outputs are exactly right: they equal a reference.")

    unseen = result["unseen"]
    seen = result["pairs"] - unseen["pairs"]
    parts.append(f"{seen:,} of these sources ({seen / result['pairs']:.0%}) are also training sources.")
    if seen and unseen["pairs"]:
        parts[-1] += f" On the other {unseen['pairs']:,}:"
        parts.append(scores_table({"model": unseen["model"], COPY: unseen["copy"]}))
    return "\n\n".join(parts)


def over_seeds(values: Sequence[float], p: float | None) -> str:
    """Mean (±deviation), and a dagger for each level at which Welch's test finds a difference."""
    text = f"{fmean(values):.2f}"
    if len(values) > 1:
        text += f" (±{stdev(values):.2f})"
    for level in 0.05, 0.01:
        if p is not None and p < level:
            text += "†"
    return text


def seed_rows(groups: Mapping[str, Sequence[Scores]]) -> list[list[Any]]:
    """Table 1 of paper A: for each group of seeds, mean (±deviation), and Welch's test against the first group."""
    every_run = [run for runs in groups.values() for run in runs]
    if len({run["model"]["signature"] for run in every_run}) > 1:
        raise UserError("these runs were scored in different ways (see their signatures). "
                        "Delete the scores.json of each, and score it again: train --resume --out RUN")
    baseline = next(iter(groups.values()))
    rows: list[list[Any]] = []
    for name, runs in groups.items():
        if not runs:
            rows.append([name, 0, "not run"])
            continue
        can_test = runs is not baseline and min(len(runs), len(baseline)) > 1
        cells = []
        ps = {}
        for key in TABLE_1:
            values = [run["model"][key] for run in runs]
            if can_test:
                ps[key] = metrics.welch(values, [run["model"][key] for run in baseline])
            cells.append(over_seeds(values, ps.get(key)))
        rows.append([name, len(runs), *cells, f"{ps['bleu']:.2g}" if can_test else None])
    if every_run:
        rows.append([COPY, None, *(every_run[0]["copy"][key] for key in TABLE_1), None])
    return rows


def table_1(datasets: Mapping[str, Mapping[str, Sequence[Scores]]]) -> str:
    rows = [[dataset, *row] for dataset, groups in datasets.items() for row in seed_rows(groups)]
    titles = [TITLES[key] for key in TABLE_1]
    if any("nosynonyms" in run["model"]["signature"] for groups in datasets.values() for runs in groups.values()
           for run in runs):
        titles[1] += " (no synonyms)"
    return (table(["dataset", "model", "seeds", *titles, "p (BLEU)"], rows)
            + "\n\nMean (±deviation) over seeds. "
              "† p < 0.05 and †† p < 0.01, by Welch's test against a dataset's first row.")


def describe(s: Settings, parts: Mapping[str, str] | None = None) -> str:
    """A model's name, the flags that set it apart from that model's defaults, and the classes of its parts."""
    usual = vars(resolve(model=s.model, preset=s.preset, data=s.data, glove=s.glove))
    words = [s.model]
    if s.preset:
        words.append(f"--preset {s.preset}")
    if s.glove:
        words.append("--glove")
    for name, value in vars(s).items():
        if value == usual[name] or value == GIVEN or name in ("seed", "train_size", "dev", "test", "columns",
                                                              "whole_words"):
            continue
        if isinstance(value, bool):
            words.append(flag_name(name if value else "no_" + name))
        else:
            words.append(f"{flag_name(name)} {value}")
    for role, class_name in (parts or {}).items():
        words.append(f"[{role}: {class_name}]")
    return " ".join(words)


def saved_tokens(run: Path, suffix: str) -> list[list[str]]:
    """A finished run's test sentences: its sources (src), references (ref) or outputs (out)."""
    return [line.split() for line in read_lines(run / f"test.{suffix}")]


def compare(runs: Sequence[Path]) -> str:
    def baseline_first(run: Path) -> tuple[bool, bool]:
        s, info = runfolder.read_run(run)
        return s.model != "rnn", bool(info.get("parts"))

    datasets: dict[str, dict[str, list[Scores]]] = {}
    taken: dict[tuple[str, str, int], Path] = {}
    for run in sorted(runs, key=baseline_first):
        s, info = runfolder.read_run(run)
        if not (run / "scores.json").exists():
            raise UserError(f"{run} isn't finished. Go on with it: train --resume --out {run}")
        if any(saved_tokens(run, suffix) != saved_tokens(runs[0], suffix) for suffix in ("src", "ref")):
            raise UserError(f"{runs[0]} and {run} have different test sets, so their scores can't be compared.\n"
                            "Score both on one file: "
                            "evaluate RUN --data FILE (with --paper-b-view across the two papers).")
        scores = runfolder.read_json(run / "scores.json")
        corpus = Path(s.data[0]).name + (" (synthetic)" if scores["synthetic"] else "")
        dataset = f"{corpus}, {info['sizes']['train']:,} pairs"
        model = describe(s, info.get("parts"))
        twin = taken.setdefault((dataset, model, s.seed), run)
        if twin is not run:
            raise UserError(f"{twin} and {run} have the same settings and seed, so they are one sample. Leave one out.")
        datasets.setdefault(dataset, {}).setdefault(model, []).append(scores)
    report = table_1(datasets)
    if len(runs) == 2:
        first, second = runs
        references = [[reference] for reference in saved_tokens(first, "ref")]
        test = metrics.paired_bootstrap(saved_tokens(second, "out"), saved_tokens(first, "out"), references)
        report += f"\n\nPaired bootstrap, BLEU of {second} minus {first}: {bootstrap(test)}"
    return report


def bootstrap(test: Mapping[str, float]) -> str:
    return "{gain:+.2f} (95% from {low:+.2f} to {high:+.2f}, p = {p:.3f})".format_map(test)
