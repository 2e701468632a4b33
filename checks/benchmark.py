"""Speed and memory, as ratios measured side by side. Run it on an idle machine. It exits 1 if a target is missed.

    python checks/benchmark.py --data QUORA_FILE [quality] [metrics] [models] [scale] [paper]

Each model runs in a process of its own (bench_worker.py), so that it has its own peak memory, and they take turns.
"""

import argparse
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import numpy as np
import torch
from peers import nltk_wordnet, standard_scores

import corpora
import figures
import launch
import lexicon
import measurements
import metrics
import parsing
from data import Dataset, Example, Examples, Vocabulary, pieces, prepare
from fast import tune_process
from hyperparameters import resolve
from splits import read_splits
from storage import write_text

ROUNDS, BATCHES, SENTENCES = 3, 6, 1024  # each turn trains on this many batches, or decodes this many sentences
LAPS = 6                                 # of the race for quality
Row = tuple[str, float, str, float]      # a name, a figure, and its target as a comparison and a number


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def metrics_part(args: argparse.Namespace, scratch: Path) -> list[Row]:
    pairs = corpora.read([args.data]).pairs[:10_000]
    hyps, refs = [metrics.tokenize_13a(p.source) for p in pairs], [[metrics.tokenize_13a(p.target)] for p in pairs]
    ours, theirs = lexicon.find_wordnet(), nltk_wordnet(scratch)
    a = seconds(lambda: metrics.score(hyps, refs, wordnet=ours))
    b = seconds(lambda: standard_scores(hyps, refs, theirs))
    print(f"BLEU, ROUGE, TER and METEOR on {len(pairs):,} pairs: ours {a:.1f} s, the standard tools {b:.1f} s")
    return [("metrics against the standard tools", b / a, ">=", 1)]


class Worker:
    def __init__(self, stack: ExitStack, python: str | Path, kind: str, task: Path) -> None:
        command = [str(python), str(ROOT / "checks" / "bench_worker.py"), kind, str(task)]
        self.child: Any = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                                               text=True))

    def ask(self, *request: Any) -> Any:
        print(json.dumps(request), file=self.child.stdin, flush=True)
        return json.loads(self.child.stdout.readline())


def joey_python(args: argparse.Namespace) -> Path:
    folder = Path(args.joey)
    if not list(folder.glob("lib/*/site-packages/joeynmt")):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "python", "-m", "pip", "install", "-q", "joeynmt==2.3.0", "importlib_metadata",
                        f"torch=={torch.__version__.split('+')[0]}"], check=True)
    return folder / "bin" / "python"


def joey_race(data: str, path: Path) -> list[Example]:
    """Save all the training pairs and the development sources as JoeyNMT's task. Returns the development pairs."""
    s = resolve(data=[data])
    examples, _, held_out = launch.prepare_all(read_splits(s), s)
    vocabulary = Vocabulary.build(examples, s.min_count)
    train = Dataset(examples, vocabulary)
    dev = Dataset(Examples((example.source, []) for example in held_out["dev"]), vocabulary)
    task: dict[str, Any] = dict(words=vocabulary.words, settings=vars(s))
    for name, dataset, rows in [("shuffled", train, np.random.default_rng(0).permutation(len(train))),
                                ("dev", dev, np.arange(len(dev)))]:
        batches = [dataset.batch(piece) for piece in pieces(rows, s.batch_size)]
        task[name] = [(batch.source.words, batch.source.lengths, batch.target) for batch in batches]
    torch.save(task, path)
    return held_out["dev"]


def quality_part(args: argparse.Namespace, scratch: Path) -> list[Row]:
    """A race on all the pairs. In each lap `quick` takes a share of its steps, and the others get as much time."""
    dev = joey_race(args.data, scratch / "joey.pt")
    recipes: dict[str, dict[str, Any]] = {
        "quick": dict(preset="quick"), "paper's recipe": {}, "Quora50K": dict(train_size=50_000)}
    with ExitStack() as stack:
        workers = {}
        epochs = {}
        for i, (name, flags) in enumerate(recipes.items()):
            torch.save(flags | dict(data=[args.data]), scratch / f"{i}.pt")
            workers[name] = Worker(stack, sys.executable, "racer", scratch / f"{i}.pt")
            epochs[name] = workers[name].ask("epoch")  # its steps. The answer also waits until the worker is ready
        yardstick = workers.pop("Quora50K")
        workers["JoeyNMT"] = Worker(stack, joey_python(args), "joey", scratch / "joey.pt")
        workers["JoeyNMT"].ask("memory")

        spent = dict.fromkeys(workers, 0.0)
        curves: dict[str, dict[str, list[tuple[float, float]]]] = {"bleu": {}, "ibleu": {}}
        step_times = []
        for _ in range(LAPS):
            for name, worker in workers.items():
                if name == "quick":
                    spent[name] += worker.ask("advance", math.ceil(epochs[name] / LAPS), math.inf)
                else:
                    spent[name] += worker.ask("advance", 10**9, spent["quick"] - spent[name])
                scores = measurements.bleus(worker.ask("outputs"), dev)
                for key, lines in curves.items():
                    lines.setdefault(name, []).append((spent[name], scores[key]))
                print(f"{name:16}{spent[name]:5.0f} s   BLEU {scores['bleu']:5.2f}   iBLEU {scores['ibleu']:5.2f}",
                      flush=True)
            step_times.append(yardstick.ask("advance", 15, math.inf) / 15)

    panels = [figures.panel("Development BLEU", "seconds of training", curves["bleu"]),
              figures.panel("Development iBLEU", "seconds of training", curves["ibleu"])]
    write_text(Path(args.plot), figures.chart(panels))
    epoch = median(step_times) * epochs["Quora50K"]
    print(f"An epoch of the paper's recipe on Quora50K takes {epoch:.0f} s. The plot is {args.plot}")
    rows: list[Row] = [("quick's time, in such epochs", spent["quick"] / epoch, "<=", 3)]
    for other in "paper's recipe", "JoeyNMT":
        for key, title, target in ("bleu", "BLEU", 8), ("ibleu", "iBLEU", 0):
            _, ours = curves[key]["quick"][-1]
            _, theirs = curves[key][other][-1]
            rows.append((f"quick's lead in {title} over {other}", ours - theirs, ">=", target))
    return rows


def best_rate() -> float:
    """Multiply-adds a second in a large matrix product, by the library that our own training uses."""
    tune_process()
    a, out = torch.randn(2048, 2048), torch.empty(2048, 2048)
    return 2048**3 / min(seconds(lambda: torch.mm(a, a, out=out)) for _ in range(5))


def arithmetic(dataset: Dataset, E: int, H: int) -> float:
    """The multiply-adds of the model's matrix products per target word. The backward pass doubles the forward's."""
    J, I, D = dataset.source_lengths, dataset.target_lengths + 1, 2 * H
    source = 2 * 3 * H * (E + H) + 3 * D * (D + 1) + D * H             # BiGRU, GCN, keys
    target = H * H + 3 * H * (D + E + H) + (H + D + E) * H + H * dataset.V  # query, GRU, readout, output
    return 3 * float((J * source + I * target + I * J * (H + D)).sum() / I.sum())


def models_part(args: argparse.Namespace, scratch: Path) -> list[Row]:
    s = resolve(data=[args.data], train_size=50_000)
    parts = read_splits(s)
    examples = Examples((e.source, e.target.tokens) for e in prepare(parts["train"], s, Counter(), s.train_size))
    vocabulary = Vocabulary.build(examples, s.min_count)
    sources = [e.source for e in prepare(parts["test"], s, Counter(), SENTENCES)]
    dataset, test = Dataset(examples, vocabulary), Dataset(Examples((x, []) for x in sources), vocabulary)
    n = (ROUNDS + 1) * BATCHES
    shuffled = pieces(np.random.default_rng(0).permutation(len(dataset)), s.batch_size)
    task = dict(settings=s, vocabulary=vocabulary, sources=sources, count=len(sources))
    batches = dict(bucketed=[dataset.batch(rows) for rows in dataset.epoch(s.batch_size, [0])[:n]],
                   shuffled=[dataset.batch(rows) for rows in shuffled[:n]],
                   test=[test.batch(rows) for rows in pieces(np.arange(len(test)), s.batch_size)],
                   sorted_test=[test.batch(rows) for rows in pieces(test.source_lengths.argsort(), s.batch_size)])
    torch.save(task | batches, scratch / "ours.pt")
    plain = {name: [(b.source.words, b.source.lengths, b.target) for b in found] for name, found in batches.items()}
    torch.save(plain | dict(words=vocabulary.words, settings=vars(s), count=len(sources)), scratch / "joey.pt")

    rates: dict[tuple[str, str], list[float]] = {}
    with ExitStack() as stack:
        ours, literal = (Worker(stack, sys.executable, kind, scratch / "ours.pt") for kind in ("ours", "literal"))
        joey = Worker(stack, joey_python(args), "joey", scratch / "joey.pt")
        # JoeyNMT doesn't sort sentences by length. It is timed as it comes, and again on batches sorted for it.
        turns = [("ours", ours, "bucketed", "test"), ("literal", literal, "bucketed", "test"),
                 ("JoeyNMT", joey, "shuffled", "test"), ("JoeyNMT, sorted for it", joey, "bucketed", "sorted_test")]
        for _, worker, train, _ in turns:
            worker.ask("train", train, 0, BATCHES)  # to warm up
        for i in range(1, ROUNDS + 1):
            for name, worker, train, test_set in turns:
                rates.setdefault((name, "train"), []).append(worker.ask("train", train, i * BATCHES, BATCHES))
                for beam in [1] if worker is literal else [1, 5]:
                    rates.setdefault((name, f"beam {beam}"), []).append(worker.ask("decode", test_set, beam))
            limit = best_rate() / arithmetic(dataset, s.embedding, s.hidden)
            rates.setdefault(("the limit", "train"), []).append(limit)
        memory = {name: worker.ask("memory") for name, worker, _, _ in turns[:3]}

    print(f"{len(vocabulary):,} words, {torch.get_num_threads()} threads, medians of {ROUNDS} turns")
    print(f"{'':24}{'train tokens/s':>16}{'greedy sent./s':>16}{'beam 5 sent./s':>16}{'peak MB':>10}")
    for name in dict.fromkeys(name for name, _ in rates):
        figures = [f"{median(rates[name, job]):,.0f}" if (name, job) in rates else "-"
                   for job in ("train", "beam 1", "beam 5")]
        print(f"{name:24}" + "".join(f"{figure:>16}" for figure in figures) + f"{memory.get(name, '-'):>10}")
    return [(f"{title} against {other}", median(rates["ours", job]) / median(rates[other, job]), ">=", target)
            for title, job, other, target in [("training", "train", "literal", 5), ("training", "train", "JoeyNMT", 4),
                                              ("training", "train", "the limit", 0.5),
                                              ("greedy decoding", "beam 1", "JoeyNMT", 2),
                                              ("beam 5", "beam 5", "JoeyNMT", 2)]]


def synthetic_corpus(path: Path, pairs: int, cached: bool) -> None:
    """Different sentences of 5 to 19 made-up words, from 60,000 with Zipf's frequencies.
    `cached` stores chains as their trees."""
    rng, numbers = random.Random(pairs), np.random.default_rng(pairs)
    words = np.array(["".join(rng.choices("bcdfghklmnprtaeiou", k=rng.randint(3, 7))) for _ in range(60_000)], object)

    def chains(texts: list[str], parser: str, trees: bool) -> list[parsing.Sentence]:
        return [parsing.Sentence(t, [0, *range(len(t) - 1)], ["dep"] * len(t)) if trees else parsing.Sentence(t)
                for t in map(str.split, texts)]

    with path.open("w") as file, patch.multiple(parsing, analyse=chains, MANY=10**9, CHUNK=20_000):
        for _ in range(pairs // 20_000):
            rows = words[(60_000 ** numbers.random((40_000, 19))).astype(int) - 1].tolist()
            texts = [" ".join(row[:rng.randint(5, 19)]) for row in rows]
            file.writelines(f"{a}\t{b}\n" for a, b in zip(texts[0::2], texts[1::2], strict=True))
            for side in (0, 1) if cached else ():
                parsing.parse(texts[side::2], "en_core_web_sm", trees=side == 0)


def scale_part(args: argparse.Namespace, scratch: Path) -> list[Row]:
    parser, spent = parsing.locate("en_core_web_sm"), {}
    s = resolve(data=[str(scratch / "pairs.tsv")], parser=parser)
    with patch.dict(os.environ, PARAPHRASE_CACHE=str(scratch)), ExitStack() as stack:
        for pairs in 20_000, 200_000:
            synthetic_corpus(scratch / "pairs.tsv", pairs, cached=False)
            spent[pairs] = seconds(lambda: launch.prepare_all(read_splits(s), s))
            print(f"{pairs:,} new synthetic pairs, read, split and parsed: {spent[pairs]:.0f} s", flush=True)
        synthetic_corpus(scratch / "pairs.tsv", 2_300_000, cached=True)
        torch.save(dict(data=s.data, preset="paranmt"), scratch / "flags.pt")
        run = Worker(stack, sys.executable, "run", scratch / "flags.pt").ask("steps", 1)
    print(f"2,300,000 cached synthetic pairs, to the end of the first step: {run['total']:.0f} s, {run['memory']:,} MB")
    return [("preparation time per pair, 200,000 against 20,000", spent[200_000] / spent[20_000] / 10, "<=", 1.25),
            ("GB to the first step of 2.3 million pairs", run["memory"] / 1000, "<=", 3)]


def paper_part(args: argparse.Namespace, scratch: Path) -> list[Row]:
    torch.save(dict(data=[args.data], model="vae-iterdec2", preset="paper", glove=args.glove), scratch / "flags.pt")
    with ExitStack() as stack:
        run = Worker(stack, sys.executable, "run", scratch / "flags.pt").ask("steps", 50)
    first, last = np.mean(run["losses"][:10]), np.mean(run["losses"][-10:])
    print(f"vae-iterdec2 --preset paper, 50 steps: {run['rate']:,.0f} tokens/s, {run['memory']:,} MB; "
          f"loss per word {first:.2f} in the first ten, {last:.2f} in the last ten")
    return [("paper B's size: last losses against first", float(last / first), "<=", 1)]


def main() -> int:
    parts = dict(quality=quality_part, metrics=metrics_part, models=models_part, scale=scale_part, paper=paper_part)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["quality", "metrics", "models"],
                        help="what to measure [quality metrics models]")
    parser.add_argument("--data", required=True, help="Quora's pairs")
    parser.add_argument("--glove", default="", help="word vectors, for `paper`")
    parser.add_argument("--plot", default="runs/quality.svg", help="where `quality` draws its curves [%(default)s]")
    parser.add_argument("--joey", default=ROOT / ".venv-joey",
                        help="JoeyNMT's environment, which is made if it is missing")
    args, rows = parser.parse_args(), []
    if set(args.parts) - set(parts) or ("paper" in args.parts and not args.glove):
        parser.error(f"the parts are {', '.join(parts)}; paper needs --glove")
    for name in args.parts:
        with tempfile.TemporaryDirectory() as scratch:
            rows += parts[name](args, Path(scratch))
    met = [value >= target if sign == ">=" else value <= target for _, value, sign, target in rows]
    for (name, value, sign, target), ok in zip(rows, met, strict=True):
        print(f"{name:52}{value:6.2f}   target {sign} {target:<5}{'met' if ok else 'MISSED'}")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
