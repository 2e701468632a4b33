"""Scores as tables. They are Markdown, padded so that they also read well in a terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import metrics
import runfolder
from hyperparameters import Settings, flag_name, resolve
from storage import UserError, read_lines

Scores = Mapping[str, Any]
TITLES = {"bleu": "BLEU", "meteor": "METEOR", "rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeL": "ROUGE-L",
          "ter": "TER", "self_bleu": "self-BLEU", "ibleu": "iBLEU", "distinct1": "dist-1", "distinct2": "dist-2"}
TABLE_1 = ["bleu", "meteor", "rouge1", "rouge2", "rougeL", "ibleu"]
COPY = "copy the input"


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    cells = [["-" if cell is None else f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row]
             + [""] * (len(header) - len(row)) for row in [header, *rows]]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)


def scores_table(rows: Mapping[str, Scores]) -> str:
    first = next(iter(rows.values()))
    titles = {key: title + " (no synonyms)" * (key == "meteor" and "nosynonyms" in first["signature"])
              for key, title in TITLES.items() if key in first}
    return table(["", *titles.values()], [[name, *(scores[key] for key in titles)] for name, scores in rows.items()])


def evaluation(result: Scores) -> str:
    """What `evaluate` prints, and `train` at its end."""
    how, unseen = result["decoding"], result["unseen"]
    search = "greedy" if how["beam"] == 1 else f"beam {how['beam']}, length penalty {how['length_penalty']:g}"
    search += f", no repeated {how['no_repeat']}-gram" * bool(how["no_repeat"])
    decoders = {f"decoder {k}": scores for k, scores in enumerate(result.get("decoders", []), 1)}
    rows = decoders or {"model": result["model"]}
    if "leaked" in result:
        rows[f"decoder {len(rows)}, LEAKED"] = result["leaked"]
    parts = [f"{result['data']}{' (synthetic)' * result['synthetic']}: {result['pairs']:,} pairs; {search}; "
             f"<unk> {'replaced' if how['replace_unk'] else 'not replaced'}\n{result['model']['signature']}",
             scores_table(rows | {COPY: result["copy"]})]
    if "leaked" in result:
        parts.append(result["leaked"]["warning"])
    if "against_previous" in result:
        parts.append(scores_table({f"decoder {k + 1} against {k}": row
                                   for k, row in enumerate(result["against_previous"], 1)}))
    buckets, titles = result["by_length"], {"pairs": "pairs", "model": "model's BLEU", "copy": "copy's BLEU"}
    parts.append(table(["source tokens", *buckets],
                       [[title, *(row[key] for row in buckets.values())] for key, title in titles.items()]))
    seen = result["pairs"] - unseen["pairs"]
    parts.append(f"{seen:,} of these sources ({seen / result['pairs']:.0%}) are also training sources.")
    if seen and unseen["pairs"]:
        parts[-1] += f" On the other {unseen['pairs']:,}:"
        parts.append(scores_table({"model": unseen["model"], COPY: unseen["copy"]}))
    return "\n\n".join(parts)


def seed_rows(groups: Mapping[str, Sequence[Scores]]) -> list[list[Any]]:
    """Table 1 of paper A: for each group of seeds, mean (±deviation), and Welch's test against the first group."""
    rows, baseline = [], next(iter(groups.values()))
    if len({run["model"]["signature"] for runs in groups.values() for run in runs}) > 1:
        raise UserError("these runs were scored in different ways (see their signatures). "
                        "Score each again: train --resume")
    for name, runs in groups.items():
        row: list[Any] = [name, len(runs)]
        ps = {}
        for key in TABLE_1 if runs else []:
            values = [run["model"][key] for run in runs]
            if runs is not baseline and min(len(runs), len(baseline)) > 1:
                ps[key] = metrics.welch(values, [run["model"][key] for run in baseline])
            daggers = "†" * ((ps.get(key, 1) < 0.05) + (ps.get(key, 1) < 0.01))
            row.append(f"{fmean(values):.2f}" + (f" (±{stdev(values):.2f}){daggers}" if len(values) > 1 else ""))
        rows.append([*row, f"{ps['bleu']:.2g}" if ps else None] if runs else [*row, "not run"])
    copies = [run["copy"] for runs in groups.values() for run in runs]
    return rows + [[COPY, None, *(copy[key] for key in TABLE_1), None] for copy in copies[:1]]


def table_1(datasets: Mapping[str, Mapping[str, Sequence[Scores]]]) -> str:
    rows = [[dataset, *row] for dataset, groups in datasets.items() for row in seed_rows(groups)]
    titles = [TITLES[key] for key in TABLE_1]
    if any("nosynonyms" in run["model"]["signature"] for groups in datasets.values() for runs in groups.values()
           for run in runs):
        titles[1] += " (no synonyms)"
    return (table(["dataset", "model", "seeds", *titles, "p (BLEU)"], rows)
            + "\n\nMean (±deviation) over seeds. "
              "† p < 0.05 and †† p < 0.01, by Welch's test against a dataset's first row.")


def describe(s: Settings) -> str:
    """A model's name, and the flags that set it apart from that model's defaults."""
    usual = vars(resolve(model=s.model, preset=s.preset, data=s.data, glove=s.glove))
    flags = [flag_name("no_" * (not value) + name) if isinstance(value, bool) else f"{flag_name(name)} {value}"
             for name, value in vars(s).items()
             if value != usual[name] and name not in ("seed", "train_size", "dev", "test", "columns")]
    return " ".join([s.model, *[f"--preset {s.preset}"] * bool(s.preset), *["--glove"] * bool(s.glove), *flags])


def compare(runs: Sequence[Path]) -> str:
    def lines(run: Path, suffix: str) -> list[list[str]]:
        return [line.split() for line in read_lines(run / f"test.{suffix}")]

    datasets: dict[str, dict[str, list[Scores]]] = {}
    taken: dict[tuple[str, str, int], Path] = {}
    for run in sorted(runs, key=lambda run: runfolder.read_run(run)[0].model != "rnn"):  # the baseline comes first
        s, info = runfolder.read_run(run)
        if not (run / "scores.json").exists():
            raise UserError(f"{run} isn't finished. Go on with it: train --resume --out {run}")
        if any(lines(run, suffix) != lines(runs[0], suffix) for suffix in ("src", "ref")):
            raise UserError(f"{runs[0]} and {run} have different test sets, so their scores can't be compared.\n"
                            "Score both on one file: "
                            "evaluate RUN --data FILE (with --paper-b-view across the two papers).")
        scores = runfolder.read_json(run / "scores.json")
        dataset = f"{Path(s.data[0]).name}{' (synthetic)' * scores['synthetic']}, {info['sizes']['train']:,} pairs"
        if (twin := taken.setdefault((dataset, describe(s), s.seed), run)) is not run:
            raise UserError(f"{twin} and {run} have the same settings and seed, so they are one sample. Leave one out.")
        datasets.setdefault(dataset, {}).setdefault(describe(s), []).append(scores)
    report = table_1(datasets)
    if len(runs) == 2:
        test = metrics.paired_bootstrap(lines(runs[1], "out"), lines(runs[0], "out"),
                                        [[ref] for ref in lines(runs[0], "ref")])
        report += f"\n\nPaired bootstrap, BLEU of {runs[1]} minus {runs[0]}: {bootstrap(test)}"
    return report


def bootstrap(test: Mapping[str, float]) -> str:
    return "{gain:+.2f} (95% from {low:+.2f} to {high:+.2f}, p = {p:.3f})".format_map(test)
