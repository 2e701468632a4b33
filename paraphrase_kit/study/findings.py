"""Each experiment's tables and figure, from the records of its runs. The papers' own figures stand beside ours."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from metrics import METRICS
from paraphrase_kit import charts
from paraphrase_kit.run import runfolder
from paraphrase_kit.score import finished_run, leak
from paraphrase_kit.score.evaluation import BUCKETS
from paraphrase_kit.score.seeds import seeds_rows
from paraphrase_kit.score.tables import COPY, table
from paraphrase_kit.study.experiments import EXPERIMENTS, SEEDS, SIZES

Records = Mapping[str, Any]  # by a run's name, such as quora50k-rnn-42
Columns = Mapping[str, str]  # by a column's title, the keys that lead to its figure in a record

PAPER_A = {"quora50k": (20.57, 21.09), "quora100k": (22.38, 22.74), "quora150k": (23.19, 23.40),
           "paranmt": (16.15, 17.09)}  # its Table 1: BLEU of the RNN and of the GCN
PAPER_B = {  # its Table 2: BLEU and TER
    "quora": {"vae-s": (16.55, 73.63), "vae-ref": (14.86, 67.12), "vae-var": (19.92, 70.01),
              "vae-iterdec2": (54.19, 32.50), "vae-itervar": (54.95, 30.45), "vae-iterdec3": (61.23, 26.86)},
    "coco": {"vae-s": (4.44, 88.94), "vae-ref": (3.36, 84.20), "vae-var": (4.70, 88.73),
             "vae-iterdec2": (84.64, 7.20), "vae-itervar": (87.71, 5.80), "vae-iterdec3": (77.84, 11.85)}}
ARMS = {"RNN": "rnn", "GCN": "gcn", "shuffled GCN": "shuffled"}
COMPARED = [("GCN", "RNN"), ("GCN", "shuffled GCN"), ("shuffled GCN", "RNN")]
DEV_LOSS = {"dev loss": "log -1 dev ce"}


def read_records(folder: Path) -> dict[str, Any]:
    records = {}
    for path in sorted(folder.glob("*-[0-9]*.json")):
        with runfolder.opening(path):
            record = runfolder.read_json(path)
            records[path.stem] = record | {"test": finished_run.up_to_date(record["test"])}
    return records


def values(records: Records, name: str, keys: str) -> list[Any]:
    """A figure from each seed of a run. A record that lacks it is left out."""
    found = [record for key, record in records.items() if key.rpartition("-")[0] == name]
    for key in keys.split():
        place: Any = int(key) if re.fullmatch(r"-?\d", key) else key
        found = [value[place] for value in found if isinstance(place, int) or value.get(place) is not None]
    return found


def scores(*metrics: str, of: str = "test model") -> dict[str, str]:
    return {METRICS[metric].title: f"{of} {metric}" for metric in metrics}


def runs_table(records: Records, heading: str, runs: Mapping[str, str], columns: Columns,
               papers: Mapping[str, Sequence[float]] | None = None) -> str:
    """A row for each run's mean over its seeds, one for copying, and one for each difference between two arms.

    `runs` has each run's name by its row's title, and `papers` the paper's BLEU and any TER likewise.
    """
    papers = papers or {}
    figures = {title: [values(records, name, keys) for keys in columns.values()] for title, name in runs.items()}
    copying = []
    for keys in columns.values():
        found = [value for name in runs.values() for value in values(records, name, keys.replace(" model", " copy"))]
        copying.append(found[0] if found and " model" in keys else None)
    rows = seeds_rows(figures, copying, [(arm, other) for arm, other in COMPARED if arm in runs and other in runs])
    for row in rows:
        row += papers.get(row[0], ())
    published = ["paper's BLEU", "paper's TER"][:max(map(len, papers.values()), default=0)]
    return table([heading, "seeds", *columns, *published], rows)


# Paper A

def arms(start: str, count: int = 3) -> dict[str, str]:
    return {title: f"{start}-{arm}" for title, arm in list(ARMS.items())[:count]}


def table_1(records: Records, size: str, runs: Mapping[str, str], columns: Columns) -> str:
    rnn, gcn = PAPER_A[size]
    return runs_table(records, SIZES[size], runs, columns, {"RNN": [rnn], "GCN": [gcn]})


def table_2(records: Records, size: str, runs: Mapping[str, str]) -> str:
    precisions = {f"{n + 1}-gram": f"test short model precisions {n}" for n in range(4)}
    columns = scores("meteor", "bleu", of="test short model") | precisions
    return runs_table(records, f"{SIZES[size]}, sources of at most 15 tokens", runs, columns)


def syntax(records: Records) -> str:
    columns = DEV_LOSS | scores("bleu", "ibleu") | {"iBLEU, unseen sources": "test unseen model ibleu"}
    return table_1(records, "quora50k", arms("quora50k-fixed"), columns)


def syntax_by_length(records: Records) -> str:
    columns = {bucket: f"test by_length {bucket} model" for bucket in BUCKETS}
    return runs_table(records, "BLEU, by the source's tokens", arms("quora50k-fixed"), columns)


def syntax_metrics(records: Records) -> str:
    return runs_table(records, "Quora50K", arms("quora50k-fixed"), scores("meteor", "rouge1", "rouge2", "rougeL"))


def syntax_short(records: Records) -> str:
    return table_2(records, "quora50k", arms("quora50k-fixed", 2))


def more_data(records: Records) -> str:
    return table_1(records, "quora100k", arms("quora100k-fixed", 2), DEV_LOSS | scores("bleu", "ibleu"))


def gcn(records: Records) -> str:
    columns = scores("bleu", "meteor", "rouge1", "rouge2", "rougeL", "ibleu")
    return "\n\n".join([*(table_1(records, size, arms(size, 2), columns) for size in SIZES),
                        *(table_2(records, size, arms(size, 2)) for size in SIZES)])


def attachment(records: Records) -> str:
    runs = {f"`{arm}`": f"attachment-{arm}" for arm in ARMS.values()}
    return runs_table(records, "`attachment` (synthetic)", runs, {"exactly right, %": "test exact"} | scores("bleu"))


def quick(records: Records) -> str:
    runs = {"`gcn`": "quora-quick", "`gcn-luong`": "quora-luong", "`gcn-luong --gcn-layers 0`": "quora-control",
            "the long run": "quora-long"}
    return runs_table(records, "`--preset quick`", runs, DEV_LOSS | scores("bleu", "self_bleu", "ibleu"))


# Paper B

def redecode(records: Records, experiment: str = "redecode") -> str:
    """Table 2, for each corpus of an experiment."""
    runs: dict[str, dict[str, str]] = defaultdict(dict)
    for job in EXPERIMENTS[experiment](SEEDS):
        title = job.flags["model"] + (" --draft-gradient" if "draft_gradient" in job.flags else "")
        runs[job.corpus][title] = job.name.rpartition("-")[0]
    columns = scores("bleu", "ter", "meteor", "ibleu") | {
        "decoder 1's BLEU": "test decoders 0 bleu", "LEAKED BLEU": "leak bleu", "LEAKED TER": "leak ter"}
    tables = [runs_table(records, corpus, runs[corpus], columns, PAPER_B[corpus]) for corpus in runs]
    return "\n\n".join([*tables, leak.WARNING])


def redecode_drafts(records: Records) -> str:
    """Table 5."""
    runs = {f"{corpus}, {name}": f"{corpus}-{name}" for corpus in PAPER_B for name in ("vae-iterdec2", "gradient")}
    columns = scores("bleu", "ter", of="test decoders 0") | {
        "BLEU against decoder 2": "test against_previous 0 bleu",
        "TER against decoder 2": "test against_previous 0 ter"}
    return runs_table(records, "decoder 1", runs, columns)


def multisample(records: Records) -> str:
    runs = {"vae-var --no-multisample": "quora10k-plain", "vae-var": "quora10k-multisample"}
    columns = {"different sentences": "diversity sentences", **scores("distinct1", "distinct2", of="diversity"),
               "dev BLEU of a draw": "diversity bleu", "KL": "log -1 dev kl"}
    return runs_table(records, "Quora, 10,000 pairs; 5 draws of z", runs, columns)


TABLES: dict[str, Callable[[Records], str]] = {make.__name__: make for make in (
    syntax, syntax_by_length, syntax_metrics, syntax_short, more_data, gcn, attachment, quick, redecode,
    redecode_drafts, multisample)}
TABLES["converged"] = partial(redecode, experiment="converged")
TABLES["paper_size"] = partial(redecode, experiment="paper-size")


def report(experiment: str, records: Records) -> str:
    """All the tables whose names start with the experiment's."""
    return "\n\n".join(make(records) for name, make in TABLES.items() if name.startswith(experiment.replace("-", "_")))


def figure(experiment: str, records: Records) -> str:
    """BLEU by source length on the development set, and the lengths themselves: for `gcn`, Figure 2 of paper A."""
    groups: dict[str, dict[str, list[Any]]] = defaultdict(dict)  # for each corpus and size, each model's scores
    for job in EXPERIMENTS[experiment](SEEDS[:1]):
        name = job.name.rpartition("-")[0]
        corpus, _, model = name.partition("-")
        groups[corpus][model] = values(records, name, "dev by_length")

    panels = []
    lengths = {}
    for corpus, models in groups.items():
        if not any(models.values()):
            continue
        buckets = next(runs[0] for runs in models.values() if runs)
        lines = {}
        for model, runs in models.items():  # a missing run keeps its place, and so its colour
            lines[model] = {bucket: fmean(run[bucket]["model"] for run in runs) if runs and row["pairs"] else None
                            for bucket, row in buckets.items()}
        lines[COPY] = {bucket: row["copy"] for bucket, row in buckets.items()}
        panels.append(charts.by_length(f"Development BLEU, {corpus}", lines))
        lengths[corpus] = {bucket: row["pairs"] for bucket, row in buckets.items()}
    return charts.chart([*panels, charts.by_length("Development pairs", lengths)])
