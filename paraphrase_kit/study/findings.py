"""Each experiment's tables, from the records of its runs. The papers' own figures stand beside ours."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

from metrics import METRICS
from paraphrase_kit.run import runfolder
from paraphrase_kit.score import finished_run, leak
from paraphrase_kit.score.evaluation import BUCKETS
from paraphrase_kit.score.seeds import seeds_rows
from paraphrase_kit.score.tables import table
from paraphrase_kit.study.experiments import CONTROLS, EXPERIMENTS, SIZES

Records = Mapping[str, Any]  # by a run's name, such as quora50k-rnn-42
Columns = Mapping[str, str]  # by a column's title, the keys that lead to its figure in a record

PAPER_A = {"quora50k": (20.57, 21.09), "quora100k": (22.38, 22.74), "quora150k": (23.19, 23.40),
           "paranmt": (16.15, 17.09)}  # its Table 1: BLEU of the RNN and of the GCN
PAPER_B = {  # its Table 2: BLEU and TER
    "quora": {"vae-s": (16.55, 73.63), "vae-ref": (14.86, 67.12), "vae-var": (19.92, 70.01),
              "vae-iterdec2": (54.19, 32.50), "vae-itervar": (54.95, 30.45), "vae-iterdec3": (61.23, 26.86)},
    "coco": {"vae-s": (4.44, 88.94), "vae-ref": (3.36, 84.20), "vae-var": (4.70, 88.73),
             "vae-iterdec2": (84.64, 7.20), "vae-itervar": (87.71, 5.80), "vae-iterdec3": (77.84, 11.85)}}
ARMS = {"RNN": "rnn", "GCN": "gcn", "shuffled GCN": "shuffled", "residual GCN": "residual",
        "shuffled residual": "residual-shuffled"}
COMPARED = [("GCN", "RNN"), ("GCN", "shuffled GCN"), ("shuffled GCN", "RNN"), ("residual GCN", "RNN"),
            ("residual GCN", "shuffled residual"), ("fixed GCN", "fixed RNN")]
DEV_LOSS = {"dev loss": "log -1 dev ce"}
UNPENALISED = {"BLEU, no brevity penalty": "test model unpenalised"}
AGAINST_NEXT = {f"{name.upper()} against decoder 2": f"test against_previous 0 {name}" for name in ("bleu", "ter")}


def read_records(folder: Path) -> dict[str, Any]:
    records = {}
    for path in sorted(folder.glob("*-[0-9]*.json")):
        with runfolder.opening(path):
            record = runfolder.read_json(path)
            for row in record["test"]["model"], record["test"]["copy"]:
                row["unpenalised"] = geometric_mean(row["precisions"]) if all(row["precisions"]) else 0.0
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


class Layout(NamedTuple):
    heading: str
    runs: Mapping[str, str]  # each run's name, by its row's title
    columns: Columns
    papers: Mapping[str, Sequence[float]] = {}  # the paper's BLEU and any TER, likewise

    def fill(self, records: Records) -> str:
        """A row for each run's mean over its seeds, one for copying, and one for each difference between two arms."""
        heading, runs, columns, papers = self
        figures = {title: [values(records, name, keys) for keys in columns.values()] for title, name in runs.items()}
        copying = []
        for keys in columns.values():
            of_copying = keys.replace(" model", " copy")
            found = [value for name in runs.values() for value in values(records, name, of_copying)]
            copying.append(found[0] if found and " model" in keys else None)
        rows = seeds_rows(figures, copying, [(arm, other) for arm, other in COMPARED if arm in runs and other in runs])
        for row in rows:
            row += papers.get(row[0], ())
        published = ["paper's BLEU", "paper's TER"][:max(map(len, papers.values()), default=0)]
        return table([heading, "seeds", *columns, *published], rows)


def arms(start: str, count: int) -> dict[str, str]:
    return {title: f"{start}-{arm}" for title, arm in list(ARMS.items())[:count]}


def table_1(size: str, runs: Mapping[str, str], columns: Columns) -> Layout:
    """Of paper A."""
    rnn, gcn = PAPER_A[size]
    return Layout(SIZES[size], runs, columns, {"RNN": [rnn], "GCN": [gcn]})


def table_2(size: str, runs: Mapping[str, str]) -> Layout:
    """Of paper A."""
    precisions = {f"{n + 1}-gram": f"test short model precisions {n}" for n in range(4)}
    columns = scores("meteor", "bleu", of="test short model") | precisions
    return Layout(f"{SIZES[size]}, sources of at most 15 tokens", runs, columns)


def variants(experiment: str) -> list[Layout]:
    """Table 2 of paper B, for each corpus of an experiment."""
    runs: dict[str, dict[str, str]] = defaultdict(dict)
    for name, flags in EXPERIMENTS[experiment].items():
        runs[name.split("-")[0]][flags["model"] + " --draft-gradient" * ("draft_gradient" in flags)] = name
    columns = scores("bleu", "ter", "meteor", "ibleu") | {
        "decoder 1's BLEU": "test decoders 0 bleu", "LEAKED BLEU": "leak bleu", "LEAKED TER": "leak ter"}
    return [Layout(corpus, runs[corpus], columns, PAPER_B[corpus]) for corpus in runs]


TABLES = {  # `reproduce` prints all whose names start with its experiment's
    "syntax": [table_1("quora50k", arms("quora50k-fixed", 5),
                       DEV_LOSS | scores("bleu", "ibleu") | {"iBLEU, unseen sources": "test unseen model ibleu"})],
    "syntax_by_length": [Layout("BLEU, by the source's tokens", arms("quora50k-fixed", 3),
                                {bucket: f"test by_length {bucket} model" for bucket in BUCKETS})],
    "syntax_metrics": [Layout("Quora50K", arms("quora50k-fixed", 3), scores("meteor", "rouge1", "rouge2", "rougeL"))],
    "syntax_short": [table_2("quora50k", arms("quora50k-fixed", 2))],
    "more_data": [table_1("quora100k", arms("quora100k-fixed", 2), DEV_LOSS | scores("bleu", "ibleu"))],
    "gcn": [table_1("quora50k", arms("quora50k", 2) | {"fixed RNN": "quora50k-fixed-rnn",
                                                       "fixed GCN": "quora50k-fixed-gcn"},
                    scores("bleu") | UNPENALISED | scores("ibleu"))],
    "gcn_in_full": [*(table_1(size, arms(size, 2), scores("bleu", "meteor", "rouge1", "rouge2", "rougeL", "ibleu"))
                      for size in SIZES), *(table_2(size, arms(size, 2)) for size in SIZES)],
    "attachment": [Layout("`attachment` (synthetic)", {f"`{arm}`": f"attachment-{arm}" for arm in CONTROLS},
                          {"exactly right, %": "test exact"} | scores("bleu"))],
    "quick": [Layout("`--preset quick`", {"`gcn`": "quora-quick", "`gcn-luong`": "quora-luong",
                                          "`gcn-luong --gcn-layers 0`": "quora-control", "the long run": "quora-long"},
                     DEV_LOSS | scores("bleu", "self_bleu", "ibleu"))],
    "redecode": variants("redecode"),
    "redecode_drafts": [Layout("decoder 1", {f"{corpus}, {name}": f"{corpus}-{name}" for corpus in PAPER_B
                                             for name in ("vae-iterdec2", "gradient")},  # Table 5 of paper B
                               scores("bleu", "ter", of="test decoders 0") | AGAINST_NEXT)],
    "converged": variants("converged"),
    "paper_size": variants("paper-size"),
    "multisample": [Layout("Quora, 10,000 pairs; 5 draws of z",
                           {"vae-var --no-multisample": "quora10k-plain", "vae-var": "quora10k-multisample"},
                           {"different sentences": "diversity sentences",
                            **scores("distinct1", "distinct2", of="diversity"),
                            "dev BLEU of a draw": "diversity bleu", "KL": "log -1 dev kl"})],
}


def tables(name: str, records: Records) -> str:
    text = "\n\n".join(layout.fill(records) for layout in TABLES[name])
    return f"{text}\n\n{leak.WARNING}" if "LEAKED" in text else text


def report(experiment: str, records: Records) -> str:
    return "\n\n".join(tables(name, records) for name in TABLES if name.startswith(experiment.replace("-", "_")))
