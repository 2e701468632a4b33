"""Each experiment's tables and figure, from the records of its runs. The papers' own figures stand beside ours.

`python -m paraphrase_kit.study.tables` rewrites the generated tables of docs/results.md and results/README.md.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import metrics
from paraphrase_kit import charts
from paraphrase_kit.files import write_text
from paraphrase_kit.score.reports import bootstrap, table_1
from paraphrase_kit.score.tables import COPY, TITLES, table
from paraphrase_kit.train import runfolder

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
ARM_TITLES = {"rnn": "1. RNN", "gcn": "2. GCN, as we read it", "nodrop": "3. GCN, no input dropout",
              "bastings": "4. GCN, as in Bastings", "shuffled": "5. GCN, shuffled trees"}
LEAKED = "LEAKED: the earlier decoders were fed the reference. These columns are a diagnostic, not a result."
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
    if not scores:
        return ["not run"] + [None] * (len(keys) - 1)
    return [scores[key] for key in keys]


def over_seeds(records: Records, name: str, seeds: Sequence[int], part: str = "test") -> list[Any]:
    found = [look(records, f"{name}-{seed}", part) for seed in seeds]
    return [scores for scores in found if scores]


# Paper A on a fixed schedule

def last_dev_loss(record: Mapping[str, Any]) -> float:
    return record["log"][-1]["dev"]["ce"]


def arm_values(records: Records, arm: str, seeds: Sequence[int]) -> dict[str, list[float]]:
    """Each measure of an arm, with a value for each seed that is finished."""
    names = [f"quora20k-{arm}-{seed}" for seed in seeds]
    runs = [records[name] for name in names if look(records, name, "test")]
    scores = [run["test"]["model"] for run in runs]
    return {"dev loss": [last_dev_loss(run) for run in runs],
            "BLEU": [row["bleu"] for row in scores],
            "iBLEU": [row["ibleu"] for row in scores],
            "brevity penalty": [row["brevity_penalty"] for row in scores]}


def difference(values: Sequence[float], baseline: Sequence[float], digits: int) -> str | None:
    """The test that was fixed before the runs: Welch's 95% interval over seeds."""
    if min(len(values), len(baseline)) < 2:
        return None
    low, high = metrics.welch_interval(values, baseline)
    gap = fmean(values) - fmean(baseline)
    return f"{gap:+.{digits}f} ({low:+.{digits}f} to {high:+.{digits}f})"


def arms_summary(records: Records, seeds: Sequence[int]) -> str:
    digits = {"dev loss": 3, "BLEU": 2, "iBLEU": 2, "brevity penalty": 3}
    tested = ["dev loss", "BLEU", "iBLEU"]
    values = {arm: arm_values(records, arm, seeds) for arm in ARM_TITLES}
    means = []
    for arm, title in ARM_TITLES.items():
        count = len(values[arm]["BLEU"])
        row = [f"{fmean(values[arm][name]):.{digits[name]}f}" for name in digits] if count else ["not run"]
        means.append([title, count, *row])

    pairs = [(arm, "rnn") for arm in ARM_TITLES if arm != "rnn"]
    shuffled = over_seeds(records, "quora20k-shuffled", seeds, "settings")
    if shuffled:  # the same layers on real trees
        pairs.append(("bastings" if shuffled[0]["residual"] else "nodrop", "shuffled"))
    gaps = []
    for arm, other in pairs:
        row = [difference(values[arm][name], values[other][name], digits[name]) or "-" for name in tested]
        gaps.append([f"arm {ARM_TITLES[arm][0]} minus arm {ARM_TITLES[other][0]}", *row])
    means_table = table(["mean over seeds", "seeds", *digits], means)
    return means_table + "\n\n" + table(["with its 95% interval", *tested], gaps)


def arms_runs(records: Records, seeds: Sequence[int]) -> str:
    rows = []
    for arm, seed in product(ARM_TITLES, seeds):
        name = f"quora20k-{arm}-{seed}"
        if scores := look(records, name, "test", "model"):
            loss = last_dev_loss(records[name])
            rows.append([name, f"{loss:.3f}", *cells(scores), f"{scores['brevity_penalty']:.3f}"])
    return table(["run", "dev loss", *BLEUS.values(), "brevity penalty"], rows or [["not run"]])


def arms_by_length(records: Records, seeds: Sequence[int]) -> str:
    """Section 6.3's question, with the arms' own test in each bucket of source lengths."""
    def bleus(arm: str, bucket: str) -> list[float]:
        rows = [run["by_length"][bucket] for run in over_seeds(records, f"quora20k-{arm}", seeds)]
        return [row["model"] for row in rows if row["pairs"]]

    compared = ["gcn", "nodrop", "bastings"]
    buckets = look(over_seeds(records, "quora20k-rnn", seeds), 0, "by_length") or {}
    rows = []
    for bucket, row in buckets.items():
        leads = [difference(bleus(arm, bucket), bleus("rnn", bucket), 2) for arm in compared]
        rows.append([bucket, row["pairs"], *leads])
    titles = [f"BLEU, arm {ARM_TITLES[arm][0]} minus arm 1" for arm in compared]
    return table(["source tokens", "test pairs", *titles], rows or [["not run"]])


def final_mark(records: Records, seeds: Sequence[int]) -> str:
    run = records.get(f"quora20k-gcn-{seeds[0]}")
    keys = ["bleu", "meteor", "rouge1", "rouge2", "rougeL"]
    rows = [["kept", *cells(look(run, "test", "model"), keys)],
            ["dropped from the references", *cells(look(run, "no_final_mark", "references"), keys)],
            ["dropped from both sides", *cells(look(run, "no_final_mark", "both"), keys)]]
    return table(["a sentence's last mark is", *(TITLES[key] for key in keys)], rows)


def arms(records: Records, seeds: Sequence[int]) -> str:
    return "\n\n".join(part(records, seeds) for part in (arms_summary, arms_runs, arms_by_length, final_mark))


# Paper A by its own recipe

def largest(records: Records, seeds: Sequence[int]) -> str:
    for size in "quora150k", "quora100k":
        if over_seeds(records, f"{size}-gcn", seeds):
            return size
    return "quora50k"


def runs_by_size(records: Records, seeds: Sequence[int]) -> dict[str, dict[str, list[Any]]]:
    runs = {}
    for size in SIZES:
        runs[size] = {model: over_seeds(records, f"{size}-{model}", seeds) for model in ("rnn", "gcn")}
    return runs


def gcn_summary(records: Records, seeds: Sequence[int]) -> str:
    """Table 1's BLEU, ours beside the paper's."""
    rows = []
    for size, groups in runs_by_size(records, seeds).items():
        ours = [fmean(run["model"]["bleu"] for run in runs) if runs else "not run" for runs in groups.values()]
        seed_count = min(len(runs) for runs in groups.values())
        rows.append([SIZES[size], seed_count, *ours, look(groups, "gcn", 0, "copy", "bleu"), *PAPER_A[size]])
    return table(["BLEU", "seeds", "rnn", "gcn", COPY, "the paper's rnn", "the paper's gcn"], rows)


def gcn_details(records: Records, seeds: Sequence[int]) -> str:
    runs = runs_by_size(records, seeds)
    ours = table_1({SIZES[size]: groups for size, groups in runs.items()})
    size = largest(records, seeds)
    rows: list[list[Any]] = []
    for model, scores in PAPER_A_SHORT.items():
        rows.append([f"{model}, the paper, Quora150K", *scores])
        rows.append([f"{model}, ours, {SIZES[size]}", *short_means(runs[size][model], "model")])
    rows.append([COPY, *short_means(runs[size]["gcn"], "copy")])
    table_2 = table(["at most 15 tokens", "METEOR", "BLEU", "1-gram", "2-gram", "3-gram", "4-gram"], rows)
    return "\n\n".join([ours, table_2, lead_by_length(runs), stops(records, seeds, ["rnn", "gcn"])])


def gcn(records: Records, seeds: Sequence[int]) -> str:
    return gcn_summary(records, seeds) + "\n\n" + gcn_details(records, seeds)


def short_means(runs: Sequence[Any], who: str) -> list[Any]:
    """A row of Table 2."""
    values = []
    for run in runs:
        if row := look(run, "short", who):
            values.append([row["meteor"], row["bleu"], *row["precisions"]])
    return [fmean(column) for column in zip(*values, strict=True)] or ["not run"]


def mean_in_bucket(runs: Sequence[Any], bucket: str) -> float | None:
    if not runs[0]["by_length"][bucket]["pairs"]:
        return None
    return fmean(run["by_length"][bucket]["model"] for run in runs)


def lead_by_length(runs: Mapping[str, Mapping[str, list[Any]]]) -> str:
    """What section 6.3 reads from Figure 2, here on the test set, which has five times the pairs."""
    rows: list[list[Any]] = []
    buckets = {}
    for size, groups in runs.items():
        if not all(groups.values()):
            continue
        buckets = groups["gcn"][0]["by_length"]
        leads = []
        for bucket in buckets:
            ours = mean_in_bucket(groups["gcn"], bucket)
            baseline = mean_in_bucket(groups["rnn"], bucket)
            leads.append(None if ours is None or baseline is None else f"{ours - baseline:+.2f}")
        rows.append([SIZES[size], *leads])
        rows.append(["test pairs", *(row["pairs"] for row in buckets.values())])
    return table(["gcn's BLEU minus rnn's, by source tokens", *buckets], rows or [["not run"]])


def stops(records: Records, seeds: Sequence[int], models: Sequence[str]) -> str:
    """Each run by itself. Early stopping reads a noisy score, so runs of one model can stop far apart."""
    rows = []
    for size, model, seed in product(SIZES, models, seeds):
        name = f"{size}-{model}-{seed}"
        if run := records.get(name):
            kept = kept_entry(run)
            halvings = round(math.log2(run["settings"]["learning_rate"] / kept["rate"]))
            rows.append([name, f"{run['sizes']['train']:,}", f"{kept['epoch']:g}", halvings,
                         f"{kept['dev']['ce']:.3f}", *cells(look(run, "test", "model"))])
    return table(["run", "pairs", "epoch kept", "rate halvings", "dev loss per word", *BLEUS.values()],
                 rows or [["not run"]])


def kept_entry(record: Mapping[str, Any]) -> Any:
    return max(record["log"], key=lambda entry: entry["bleu"])


def syntax(records: Records, seeds: Sequence[int]) -> str:
    titles = {"gcn": "gcn", "shuffled": "gcn --edges shuffled", "rnn": "rnn"}
    groups = {title: over_seeds(records, f"quora50k-{name}", seeds) for name, title in titles.items()}
    return table_1({"Quora50K": groups}) + "\n\n" + stops(records, seeds, ["shuffled"])


def memory(records: Records, seeds: Sequence[int]) -> str:
    rows = []
    for split, suffix in ("random", ""), ("disjoint", "-disjoint"):
        paper = records.get(f"quora50k-gcn{suffix}-{seeds[0]}")
        best = records.get(f"quora50k-best{suffix}-{seeds[0]}")
        systems = {"gcn": look(paper, "test", "model"),
                   "gcn --preset best, beam 5": look(best, "beam"),
                   "nearest training source": look(paper, "nearest"),
                   COPY: look(paper or best, "test", "copy")}
        rows += [[split, name, *cells(scores)] for name, scores in systems.items()]
        unseen = look(paper, "test", "unseen")
        if unseen and split == "random":
            share = unseen["pairs"] / look(paper, "test", "pairs")
            title = f"random, the {share:.0%} of sources not in training"
            rows.append([title, "gcn", *cells(unseen.get("model"))])
            rows.append([title, COPY, *cells(unseen.get("copy"))])
    return table(["split", "system", *BLEUS.values()], rows)


# Our own recipes

def best(records: Records, seeds: Sequence[int]) -> str:
    paper, copy, tied, full = (records.get(f"quora50k-{name}-{seeds[0]}") for name in ("gcn", "copy", "tied", "best"))

    def greedy(title: str, run: Any) -> list[Any]:
        return [title, *cells(look(run, "test", "model")), look(run, "dev", "model", "ibleu")]

    rows = [greedy("the paper's recipe", paper),
            ["the paper's recipe, beam 5", *cells(look(paper, "beam")), None],
            greedy("copying, and the rest of `best`", copy),
            greedy("+ one embedding, from GloVe", tied),
            greedy("+ `--both-ways`, which makes `best`", full),
            ["+ beam 5", *cells(look(full, "beam")), None],
            [COPY, *cells(look(paper, "test", "copy")), look(paper, "dev", "copy", "ibleu")]]
    parts = [table(["Quora50K", *BLEUS.values(), "dev iBLEU"], rows)]
    if ranks := look(full, "ranks"):
        rows = [[f"rank {k}", *cells(row)] for k, row in enumerate(ranks["ranks"], 1)]
        parts.append(table(["`-n 5 --novel`", *BLEUS.values()], rows))
        parts.append(f"{ranks['full']:.2f}% of test sources get five different sentences, none equal to the input.")
    if names := look(full, "names"):
        parts.append("Of {questions} test questions with a name outside the vocabulary, {kept} `--novel` outputs "
                     "keep every such name, and {with_unk} have `<unk>`.".format_map(names))
    return "\n\n".join(parts)


def quick_summary(records: Records, seeds: Sequence[int]) -> str:
    short = records.get(f"quora-quick-{seeds[0]}")
    long = records.get(f"quora-long-{seeds[0]}")
    rows = []
    for title, run, who in ("`--preset quick`", short, "model"), ("the long run", long, "model"), (COPY, short, "copy"):
        rows.append([title, *cells(look(run, "test", who)), *cells(look(run, "test", "unseen", who))])
    rows.insert(2, ["the long run, beam 5", *cells(look(long, "beam")), None, None, None])
    return table(["all of Quora", *BLEUS.values(), *(f"unseen: {title}" for title in BLEUS.values())], rows)


def further(records: Records, seeds: Sequence[int]) -> str:
    scratch = records.get(f"coco-scratch-{seeds[0]}")
    tuned = records.get(f"coco-further-{seeds[0]}")
    rows = [["`--from` the quick run", *cells(look(tuned, "test", "model"))],
            ["trained from nothing", *cells(look(scratch, "test", "model"))],
            ["the quick run, unchanged", *cells(look(tuned, "unchanged"))],
            [COPY, *cells(look(tuned, "test", "copy"))]]
    return table(["MSCOCO, 500 training pairs", *BLEUS.values()], rows)


def quick(records: Records, seeds: Sequence[int]) -> str:
    return quick_summary(records, seeds) + "\n\n" + further(records, seeds)


# Paper B

def redecode_summary(records: Records, seeds: Sequence[int]) -> str:
    """Table 2."""
    keys = ["bleu", "ter", "meteor", "ibleu"]
    rows = []
    for i, corpus in enumerate(PAPER_B_DRAFT):
        copy = None
        for model, published in PAPER_B.items():
            run = records.get(f"{corpus}-{model}-{seeds[0]}")
            copy = copy or look(run, "test", "copy")
            rows.append([corpus, NAMES.get(model, model), *cells(look(run, "test", "model"), keys),
                         look(run, "test", "decoders", 0, "bleu"), look(run, "leak", "bleu"), look(run, "leak", "ter"),
                         *published[2 * i:2 * i + 2]])
        rows.append([corpus, COPY, *cells(copy, keys)])
    header = ["corpus", "model", "BLEU", "TER", "METEOR", "iBLEU", "decoder 1's BLEU", "LEAKED BLEU", "LEAKED TER",
              "paper's BLEU", "paper's TER"]
    return f"{table(header, rows)}\n\n{LEAKED}"


def redecode_drafts(records: Records, seeds: Sequence[int]) -> str:
    """Table 5."""
    rows = []
    for (corpus, published), model in product(PAPER_B_DRAFT.items(), ["vae-iterdec2", "gradient"]):
        scores = look(records, f"{corpus}-{model}-{seeds[0]}", "test")
        first = cells(look(scores, "decoders", 0), ["bleu", "ter"])
        second = cells(look(scores, "against_previous", 0), ["bleu", "ter"])
        name = NAMES.get(model, model)
        rows.append([corpus, name, "decoder 1 against the reference", *first, *published[:2]])
        rows.append([corpus, name, "decoder 2 against decoder 1", *second, *published[2:]])
    return table(["corpus", "model", "scored", "BLEU", "TER", "paper's BLEU", "paper's TER"], rows)


def redecode(records: Records, seeds: Sequence[int]) -> str:
    return redecode_summary(records, seeds) + "\n\n" + redecode_drafts(records, seeds)


def converged(records: Records, seeds: Sequence[int]) -> str:
    rows: list[list[Any]] = []
    for name in "var", "iterdec2":
        run = records.get(f"quora-converged-{name}-{seeds[0]}")
        if not run:
            rows.append([f"vae-{name}", "not run"])
            continue
        epochs = f"{kept_entry(run)['epoch']:g} of {run['log'][-1]['epoch']:g}"
        rows.append([f"vae-{name}", epochs, *cells(look(run, "test", "model"), ["bleu", "ter", "ibleu"]),
                     look(run, "test", "decoders", 0, "bleu"), look(run, "leak", "bleu")])
    header = ["Quora", "epoch kept", "BLEU", "TER", "iBLEU", "decoder 1's BLEU", "LEAKED BLEU"]
    return f"{table(header, rows)}\n\n{LEAKED}"


def refine_summary(records: Records, seeds: Sequence[int]) -> str:
    rows = []
    for name in ATTEMPTS:
        run = records.get(f"quora40k-{name}-{seeds[0]}")
        if found := look(run, "refinement"):
            rows.append([name, bootstrap(found["over_first"]), bootstrap(found["over_single"]),
                         found["wrong_draft"]["bleu"], look(run, "leak", "bleu")])
    return table(["decoder 2 of", "BLEU over decoder 1", "BLEU over the single decoder", "BLEU from a wrong draft",
                  "LEAKED BLEU"], rows)


def refine_details(records: Records, seeds: Sequence[int]) -> str:
    rows = []
    for name in ATTEMPTS:
        run = records.get(f"quora40k-{name}-{seeds[0]}")
        for k in range(2 if run else 1):
            test = look(run, "test", "decoders", k)
            rows.append([name, k + 1, *cells(test), look(run, "dev", "decoders", k, "bleu")])
    single = records.get(f"quora40k-single-{seeds[0]}")
    for title, decoder, who in ("a single decoder, twice the epochs", 1, "model"), (COPY, None, "copy"):
        rows.append([title, decoder, *cells(look(single, "test", who)), look(single, "dev", who, "bleu")])
    return table(["Quora, 40,000 pairs", "decoder", *BLEUS.values(), "dev BLEU"], rows)


def multisample(records: Records, seeds: Sequence[int]) -> str:
    rows = []
    for name, title in ("plain", "vae-var --no-multisample"), ("multisample", "vae-var"):
        run = records.get(f"quora10k-{name}-{seeds[0]}")
        variety = cells(look(run, "diversity"), ["sentences", "distinct1", "distinct2", "bleu"])
        rows.append([title, *variety, look(run, "log", -1, "dev", "kl")])
    header = ["Quora, 10,000 pairs; 5 draws of z", "different sentences", "dist-1", "dist-2", "dev BLEU of a draw",
              "KL"]
    return table(header, rows)


def refine(records: Records, seeds: Sequence[int]) -> str:
    return "\n\n".join(part(records, seeds) for part in (refine_summary, refine_details, multisample))


Tables = Callable[[Records, Sequence[int]], str]
TABLES: dict[str, Tables] = {f.__name__: f for f in (
    arms, gcn, syntax, memory, best, quick, redecode, converged, refine)}
PIECES: dict[str, Tables] = {f.__name__: f for f in (
    arms_summary, arms_runs, arms_by_length, final_mark, gcn_summary, gcn_details, quick_summary, further,
    redecode_summary, redecode_drafts, refine_summary, refine_details, multisample)}


# Figures

def figure(experiment: str, records: Records, seeds: Sequence[int]) -> str:
    """BLEU by source length on the development set, and the lengths themselves: for `gcn`, Figure 2 of paper A."""
    if experiment == "arms":
        return arms_figure(records, seeds)
    groups = {"gcn": {size: ["rnn", "gcn"] for size in SIZES},
              "syntax": {"quora50k": ["rnn", "gcn", "shuffled"]},
              "memory": {"quora50k": ["gcn", "best", "gcn-disjoint", "best-disjoint"]},
              "best": {"quora50k": ["gcn", "copy", "tied", "best"]},
              "quick": {"quora": ["quick", "long"]},
              "redecode": {corpus: list(PAPER_B) for corpus in PAPER_B_DRAFT},
              "converged": {"quora": ["converged-var", "converged-iterdec2"]},
              "refine": {"quora40k": ["single", *ATTEMPTS]}}
    panels = []
    lengths = {}
    for corpus, names in groups[experiment].items():
        runs = {name: over_seeds(records, f"{corpus}-{name}", seeds, "dev") for name in names}
        finished = [run for found in runs.values() for run in found]
        if not finished:
            continue
        buckets = finished[0]["by_length"]
        lines = {}
        for name, found in runs.items():  # a missing run keeps its place, and so its colour
            lines[name] = {bucket: mean_in_bucket(found, bucket) if found else None for bucket in buckets}
        lines[COPY] = {bucket: row["copy"] for bucket, row in buckets.items()}
        panels.append(charts.by_length(f"Development BLEU, {corpus}", lines))
        lengths[corpus] = {bucket: row["pairs"] for bucket, row in buckets.items()}
    if not panels:
        return ""
    return charts.chart([*panels, charts.by_length("Development pairs", lengths)])


def arms_figure(records: Records, seeds: Sequence[int]) -> str:
    """A dot for each seed of each arm."""
    values = {title: arm_values(records, arm, seeds) for arm, title in ARM_TITLES.items()}
    panels = []
    for name, heading in ("dev loss", "Development loss per word"), ("BLEU", "Test BLEU"), ("iBLEU", "Test iBLEU"):
        panels.append(charts.dots(heading, {title: found[name] for title, found in values.items()}))
    return charts.chart(panels)


def fill(page: str, records: Records) -> str:
    """A page with what stands between <!-- NAME --> and <!-- end --> made anew."""
    def block(found: re.Match[str]) -> str:
        make = (TABLES | PIECES)[found[1]]
        return f"<!-- {found[1]} -->\n{make(records, range(42, 47))}\n<!-- end -->"

    return re.sub(r"<!-- (\w+) -->\n.*?<!-- end -->", block, page, flags=re.S)


if __name__ == "__main__":
    published = read_records(Path("results"))
    for page in Path("docs/results.md"), Path("results/README.md"):
        write_text(page, fill(page.read_text("utf-8"), published))
    for name in "arms", "gcn":
        write_text(Path(f"results/{name}.svg"), figure(name, published, range(42, 47)))
