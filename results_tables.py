"""Each experiment's tables and figure, from the records of its runs. The papers' own figures stand beside ours.

Run as a script, this rewrites the generated tables of docs/results.md from results/.
"""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import figures
import runfolder
from reports import COPY, bootstrap, table, table_1
from storage import write_text

Records = Mapping[str, Any]
SIZES = {"quora50k": "Quora50K", "quora100k": "Quora100K", "quora150k": "Quora150K", "paranmt": "ParaNMT"}
ATTEMPTS: dict[str, dict[str, Any]] = {  # at making a second decoder help. All add to vae-iterdec2 --see-source
    "free": dict(draft="free"),
    "sampled": dict(draft="sampled"),
    "reread": dict(draft="free", reread="both"),
    "shared": dict(draft="free", reread="draft", share_decoders=True),
}
PAPER_A = {"quora50k": (20.57, 21.09), "quora100k": (22.38, 22.74), "quora150k": (23.19, 23.40),
           "paranmt": (16.15, 17.09)}
PAPER_A_SHORT = {"rnn": (50.88, 23.14, 49.00, 27.78, 17.72, 11.89), "gcn": (51.39, 23.34, 49.04, 28.13, 17.95, 11.99)}
PAPER_B = {  # BLEU and TER on Quora, then on MSCOCO
    "vae-s": (16.55, 73.63, 4.44, 88.94), "vae-ref": (14.86, 67.12, 3.36, 84.20),
    "vae-var": (19.92, 70.01, 4.70, 88.73),
    "vae-iterdec2": (54.19, 32.50, 84.64, 7.20), "gradient": (54.19, 32.50, 84.64, 7.20),
    "vae-itervar": (54.95, 30.45, 87.71, 5.80), "vae-iterdec3": (61.23, 26.86, 77.84, 11.85), "redecode": (None,) * 4}
NAMES = {"gradient": "vae-iterdec2 --draft-gradient"}
PAPER_B_DRAFT = {"quora": (22.12, 67.12, 23.19, 68.52), "coco": (8.09, 79.52, 8.02, 79.65)}  # its Table 5
BLEUS = {"bleu": "BLEU", "self_bleu": "self-BLEU", "ibleu": "iBLEU"}


def read_records(folder: Path) -> dict[str, Any]:
    return {path.stem: runfolder.read_json(path) for path in sorted(folder.glob("*.json"))}


def look(value: Any, *keys: str | int) -> Any:
    """value[keys[0]][keys[1]]..., or None where a run or a measure is missing."""
    try:
        for key in keys:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


def cells(scores: Any, keys: Sequence[str] = tuple(BLEUS)) -> list[Any]:
    return [scores[key] for key in keys] if scores else ["not run", *[None] * (len(keys) - 1)]


def over_seeds(records: Records, name: str, seeds: Sequence[int], part: str = "test") -> list[Any]:
    return [scores for seed in seeds if (scores := look(records, f"{name}-{seed}", part))]


def largest(records: Records, seeds: Sequence[int]) -> str:
    return next((size for size in ("quora150k", "quora100k") if over_seeds(records, f"{size}-gcn", seeds)), "quora50k")


def gcn(records: Records, seeds: Sequence[int]) -> str:
    runs = {size: {model: over_seeds(records, f"{size}-{model}", seeds) for model in ("rnn", "gcn")} for size in SIZES}
    ours = table_1({SIZES[size]: groups for size, groups in runs.items()})
    theirs = table(["the paper's BLEU", "rnn", "gcn"], [[SIZES[size], *scores] for size, scores in PAPER_A.items()])
    size, rows = largest(records, seeds), []

    def short(scores: list[Any], who: str) -> list[Any]:
        values = [[row["meteor"], row["bleu"], *row["precisions"]]
                  for run in scores if (row := look(run, "short", who))]
        return [fmean(column) for column in zip(*values, strict=True)] or ["not run"]

    for model, scores in PAPER_A_SHORT.items():
        rows += [[f"{model}, the paper, Quora150K", *scores],
                 [f"{model}, ours, {SIZES[size]}", *short(runs[size][model], "model")]]
    rows.append([COPY, *short(runs[size]["gcn"], "copy")])
    table_2 = table(["at most 15 tokens", "METEOR", "BLEU", *(f"{n}-gram" for n in range(1, 5))], rows)
    return "\n\n".join([ours, theirs, table_2, lead_by_length(runs), stops(records, seeds, ["rnn", "gcn"])])


def lead_by_length(runs: Mapping[str, Mapping[str, list[Any]]]) -> str:
    """What section 6.3 reads from Figure 2, here on the test set, which has five times the pairs."""
    rows, buckets = [], {}
    for size, groups in runs.items():
        if all(groups.values()):
            buckets = {bucket: row["pairs"] for bucket, row in groups["gcn"][0]["by_length"].items()}
            gcn, rnn = ({b: fmean(run["by_length"][b]["model"] for run in groups[model]) for b in buckets if buckets[b]}
                        for model in ("gcn", "rnn"))
            rows += [[SIZES[size], *(f"{gcn[b] - rnn[b]:+.2f}" if b in gcn else None for b in buckets)],
                     ["test pairs", *buckets.values()]]
    return table(["gcn's BLEU minus rnn's, by source tokens", *buckets], rows or [["not run"]])


def stops(records: Records, seeds: Sequence[int], models: Sequence[str]) -> str:
    """Each run by itself. Early stopping reads a noisy score, so runs of one model can stop far apart."""
    rows = []
    for size, model, seed in product(SIZES, models, seeds):
        if run := records.get(name := f"{size}-{model}-{seed}"):
            kept = max(run["log"], key=lambda entry: entry["bleu"])
            halvings = round(math.log2(run["settings"]["learning_rate"] / kept["rate"]))
            rows.append([name, f"{run['sizes']['train']:,}", f"{kept['epoch']:g}", halvings,
                         f"{kept['dev']['ce']:.3f}", *cells(look(run, "test", "model"))])
    return table(["run", "pairs", "epoch kept", "rate halvings", "dev loss per word", *BLEUS.values()],
                 rows or [["not run"]])


def syntax(records: Records, seeds: Sequence[int]) -> str:
    groups = {title: over_seeds(records, f"quora50k-{name}", seeds)
              for name, title in [("gcn", "gcn"), ("shuffled", "gcn --edges shuffled"), ("rnn", "rnn")]}
    return table_1({"Quora50K": groups}) + "\n\n" + stops(records, seeds, ["shuffled"])


def memory(records: Records, seeds: Sequence[int]) -> str:
    rows = []
    for split, suffix in ("random", ""), ("disjoint", "-disjoint"):
        paper, best = (records.get(f"quora50k-{name}{suffix}-{seeds[0]}") for name in ("gcn", "best"))
        systems = {"gcn": look(paper, "test", "model"), "gcn --preset best, beam 5": look(best, "beam"),
                   "nearest training source": look(paper, "nearest"), COPY: look(paper or best, "test", "copy")}
        rows += [[split, name, *cells(scores)] for name, scores in systems.items()]
        if unseen := look(paper, "test", "unseen") if split == "random" else None:
            share = f"random, the {unseen['pairs'] / look(paper, 'test', 'pairs'):.0%} of sources not in training"
            rows += [[share, name, *cells(unseen.get(key))] for name, key in [("gcn", "model"), (COPY, "copy")]]
    return table(["split", "system", *BLEUS.values()], rows)


def best(records: Records, seeds: Sequence[int]) -> str:
    paper, copy, tied, full = (records.get(f"quora50k-{name}-{seeds[0]}") for name in ("gcn", "copy", "tied", "best"))

    def greedy(title: str, run: Any) -> list[Any]:
        return [title, *cells(look(run, "test", "model")), look(run, "dev", "model", "ibleu")]

    rows = [greedy("the paper's recipe", paper), ["the paper's recipe, beam 5", *cells(look(paper, "beam")), None],
            greedy("copying, and the rest of `best`", copy), greedy("+ one embedding, from GloVe", tied),
            greedy("+ `--both-ways`, which makes `best`", full),
            ["+ beam 5", *cells(look(full, "beam")), None],
            [COPY, *cells(look(paper, "test", "copy")), look(paper, "dev", "copy", "ibleu")]]
    parts = [table(["Quora50K", *BLEUS.values(), "dev iBLEU"], rows)]
    if ranks := look(full, "ranks"):
        parts += [table(["`-n 5 --novel`", *BLEUS.values()],
                        [[f"rank {k}", *cells(row)] for k, row in enumerate(ranks["ranks"], 1)]),
                  f"{ranks['full']:.2f}% of test sources get five different sentences, none equal to the input."]
    if names := look(full, "names"):
        parts.append("Of {questions} test questions with a name outside the vocabulary, {kept} `--novel` outputs "
                     "keep every such name, and {with_unk} have `<unk>`.".format_map(names))
    return "\n\n".join(parts)


def redecode(records: Records, seeds: Sequence[int]) -> str:
    table_2, table_5 = [], []
    for i, corpus in enumerate(PAPER_B_DRAFT):
        runs = {model: records.get(f"{corpus}-{model}-{seeds[0]}") for model in PAPER_B}
        keys = ["bleu", "ter", "meteor", "ibleu"]
        table_2 += [[corpus, NAMES.get(model, model), *cells(look(run, "test", "model"), keys),
                     look(run, "test", "decoders", 0, "bleu"), look(run, "leak", "bleu"), look(run, "leak", "ter"),
                     *PAPER_B[model][2 * i:2 * i + 2]] for model, run in runs.items()]
        copy = look(next(filter(None, runs.values()), None), "test", "copy")
        table_2.append([corpus, COPY, *cells(copy, keys)])
        table_5 += [[corpus, NAMES.get(model, model), title, *cells(look(runs[model], "test", key, 0), keys[:2]),
                     *PAPER_B_DRAFT[corpus][j:j + 2]] for model in ("vae-iterdec2", "gradient")
                    for title, key, j in [("decoder 1 against the reference", "decoders", 0),
                                          ("decoder 2 against decoder 1", "against_previous", 2)]]
    return (table(["corpus", "model", "BLEU", "TER", "METEOR", "iBLEU", "decoder 1's BLEU", "LEAKED BLEU", "LEAKED TER",
                   "paper's BLEU", "paper's TER"], table_2)
            + "\n\nLEAKED: the earlier decoders were fed the reference. "
              "These columns are a diagnostic, not a result.\n\n"
            + table(["corpus", "model", "scored", "BLEU", "TER", "paper's BLEU", "paper's TER"], table_5))


def refine(records: Records, seeds: Sequence[int]) -> str:
    single, rows, tests = records.get(f"quora40k-single-{seeds[0]}"), [], []
    for name in ATTEMPTS:
        run = records.get(f"quora40k-{name}-{seeds[0]}")
        rows += [[name, k + 1, *cells(look(run, "test", "decoders", k)), look(run, "dev", "decoders", k, "bleu")]
                 for k in range(2 if run else 1)]
        if found := look(run, "refinement"):
            tests.append([name, bootstrap(found["over_first"]), bootstrap(found["over_single"]),
                          found["wrong_draft"]["bleu"], look(run, "leak", "bleu")])
    rows += [["a single decoder, twice the epochs", 1, *cells(look(single, "test", "model")),
              look(single, "dev", "model", "bleu")],
             [COPY, None, *cells(look(single, "test", "copy")), look(single, "dev", "copy", "bleu")]]
    varied = [[title, *cells(look(records, f"quora10k-{name}-{seeds[0]}", "diversity"),
                             ["sentences", "distinct1", "distinct2", "bleu"]),
               look(records, f"quora10k-{name}-{seeds[0]}", "log", -1, "dev", "kl")]
              for name, title in [("plain", "vae-var --no-multisample"), ("multisample", "vae-var")]]
    return "\n\n".join([table(["Quora, 40,000 pairs", "decoder", *BLEUS.values(), "dev BLEU"], rows),
                        table(["decoder 2 of", "BLEU over decoder 1", "BLEU over the single decoder",
                               "BLEU from a wrong draft", "LEAKED BLEU"], tests),
                        table(["Quora, 10,000 pairs; 5 draws of z", "different sentences", "dist-1", "dist-2",
                               "dev BLEU of a draw", "KL"], varied)])


TABLES = {f.__name__: f for f in (gcn, syntax, memory, best, redecode, refine)}


def figure(experiment: str, records: Records, seeds: Sequence[int]) -> str:
    """BLEU by source length on the development set, and the lengths themselves: for `gcn`, Figure 2 of paper A."""
    groups = {"gcn": {size: ["rnn", "gcn"] for size in SIZES}, "syntax": {"quora50k": ["rnn", "gcn", "shuffled"]},
              "memory": {"quora50k": ["gcn", "best", "gcn-disjoint", "best-disjoint"]},
              "best": {"quora50k": ["gcn", "copy", "tied", "best"]},
              "redecode": {corpus: list(PAPER_B) for corpus in PAPER_B_DRAFT},
              "refine": {"quora40k": ["single", *ATTEMPTS]}}
    panels, lengths = [], {}
    for corpus, names in groups[experiment].items():
        runs = {name: [dev["by_length"] for dev in found]
                for name in names if (found := over_seeds(records, f"{corpus}-{name}", seeds, "dev"))}
        if runs:
            buckets = next(iter(runs.values()))[0]
            rows = {name: dict.fromkeys(buckets) for name in names}  # a missing run keeps its place, and so its colour
            rows |= {name: {b: fmean(run[b]["model"] for run in found) if found[0][b]["pairs"] else None
                            for b in buckets} for name, found in runs.items()}
            panels.append(figures.by_length(f"Development BLEU, {corpus}",
                                            rows | {"copy the input": {b: row["copy"] for b, row in buckets.items()}}))
            lengths[corpus] = {b: row["pairs"] for b, row in buckets.items()}
    return figures.chart([*panels, figures.by_length("Development pairs", lengths)]) if panels else ""


def fill(page: str, records: Records) -> str:
    """A page with what stands between <!-- EXPERIMENT --> and <!-- end --> made anew."""
    return re.sub(r"(<!-- (\w+) -->\n).*?(<!-- end -->)",
                  lambda m: m[1] + TABLES[m[2]](records, range(42, 47)) + "\n" + m[3], page, flags=re.S)


if __name__ == "__main__":
    path = Path("docs/results.md")
    write_text(path, fill(path.read_text("utf-8"), read_records(Path("results"))))
