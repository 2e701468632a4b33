"""Speed and memory, as ratios measured side by side. Run it on an idle machine. It exits 1 if a check fails.

    python scripts/benchmark.py --data QUORA_FILE [PART ...]

The parts are quality, models, busy, metrics, scale, paper, release, first and commands.
Each model runs in a process of its own (bench_worker.py), so that it has its own peak memory, and they take turns.
Each part leaves a record of its figures in --out.
"""

import argparse
import json
import math
import os
import platform
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple
from unittest.mock import patch

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import bench_commands
import numpy as np
import torch
from peers import nltk_wordnet, standard_scores

import metrics
from data import PARSER, Sentence
from paraphrase_kit import charts
from paraphrase_kit.cli import THREADS
from paraphrase_kit.corpus import parsing, readers
from paraphrase_kit.corpus.examples import Example
from paraphrase_kit.corpus.splits import read_splits
from paraphrase_kit.score.scorer import Scorer
from paraphrase_kit.score.wordnet import find_wordnet
from paraphrase_kit.settings import resolve
from paraphrase_kit.study.reproduce import write_record
from paraphrase_kit.train import preparing
from paraphrase_kit.writing import write_text

TURNS, STEPS = 40, 2  # for a rate. The turns are short, so that a slow spell of the machine hits all contenders
LAPS = 6              # of the race for quality
FOREVER = 10**9
MODELS = "gcn", "rnn", "gcn-luong"

# JoeyNMT at paper A's sizes, for the rates, and with the best settings that we found for it, for the race.
JOEY_PAPER: dict[str, Any] = dict(embedding=256, hidden=128, vocab_size=0, dropout=0.2, input_feeding=False,
                                  tokens=1700, learning_rate=1e-3, both_ways=False, model={})
JOEY_BEST: dict[str, Any] = dict(embedding=128, hidden=128, vocab_size=5000, dropout=0.0, input_feeding=False,
                                 tokens=1300, learning_rate=8e-3, both_ways=True,
                                 model=dict(initializer="normal", init_weight=0.1, embed_initializer="normal",
                                            embed_init_weight=0.3, tied_embeddings=True, tied_softmax=True))


class Check(NamedTuple):
    name: str
    value: float
    least: float = -math.inf
    most: float = math.inf


Result = tuple[dict[str, Any], list[Check]]  # a part's figures, and what must hold of them


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Worker:
    def __init__(self, stack: ExitStack, task: dict[str, Any], python: str | Path = sys.executable, root: Path = ROOT,
                 **environment: str) -> None:
        """`task` is the flags of `train`, or for JoeyNMT's `python` what `joey` makes. `root` is a checkout."""
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "task.json")
        path.write_text(json.dumps(task))
        kind = "ours" if python == sys.executable else "joey"
        if kind == "ours":
            environment = THREADS | environment  # as the commands set them
        self.child: Any = stack.enter_context(subprocess.Popen(
            [python, next(root.glob("*/bench_worker.py")), kind, path], env=os.environ | environment,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        self.ask("megabytes")  # the answer waits until the worker is ready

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


def joey(stack: ExitStack, args: argparse.Namespace, recipe: dict[str, Any],
         train_size: int = 0) -> tuple[Worker, list[Example]]:
    """JoeyNMT, on our pairs and vocabulary, and the development pairs."""
    settings = resolve(model="rnn", data=[args.data], train_size=train_size, vocab_size=recipe["vocab_size"],
                       both_ways=recipe["both_ways"])
    prepared = preparing.prepare_splits(read_splits(settings), settings)
    vocabulary = prepared.vocabulary(settings)
    pairs = zip(prepared.sources, prepared.targets, strict=True)
    dev = prepared.held_out["dev"]
    task = dict(recipe=recipe, words=vocabulary.words, dev=[vocabulary.encode(example.source) for example in dev],
                train=[(vocabulary.encode(source), vocabulary.encode(target)) for source, target in pairs])
    return Worker(stack, task, joey_python(args)), dev


def dev_scores(worker: Worker, dev: list[Example]) -> dict[str, float]:
    outputs = worker.ask("decode", 1)["outputs"]
    bleu = metrics.bleu(outputs, [[example.target.words] for example in dev])
    self_bleu = metrics.bleu(outputs, [[example.source.words] for example in dev])
    different = len(set(map(tuple, outputs))) / len(outputs)
    return dict(bleu=bleu, self_bleu=self_bleu, ibleu=metrics.ibleu(bleu, self_bleu), different=different)


def quality_part(args: argparse.Namespace) -> Result:
    """A race on all the pairs. In each lap our `quick` takes a share of its steps, and JoeyNMT gets the same time."""
    with ExitStack() as stack:
        rival, dev = joey(stack, args, JOEY_BEST)
        ours = Worker(stack, dict(data=[args.data], model="gcn-luong", preset="quick"))
        laps: dict[str, list[dict[str, float]]] = {"gcn-luong": [], "JoeyNMT": []}
        spent = dict.fromkeys(laps, 0.0)
        for lap in range(LAPS):
            rival.ask("scale_rate", min(1, 2 * (LAPS - lap - 0.5) / LAPS))  # it falls as ours does, by laps
            spent["gcn-luong"] += ours.ask("train", math.ceil(ours.ask("epoch") / LAPS), FOREVER)["seconds"]
            spent["JoeyNMT"] += rival.ask("train", FOREVER, spent["gcn-luong"] - spent["JoeyNMT"])["seconds"]
            for name, worker in zip(laps, (ours, rival), strict=True):
                laps[name].append(dict(seconds=spent[name]) | dev_scores(worker, dev))
                print(f"{name:16}{spent[name]:5.0f} s   BLEU {laps[name][-1]['bleu']:5.2f}", flush=True)

    panels = []
    for key, title in ("bleu", "Development BLEU"), ("ibleu", "Development iBLEU"):
        curves = {name: [(lap["seconds"], lap[key]) for lap in found] for name, found in laps.items()}
        panels.append(charts.panel(title, "seconds of training", curves))
    write_text(args.plot or args.out / "quality.svg", charts.chart(panels))
    checks = [Check("our lead in BLEU over JoeyNMT", laps["gcn-luong"][-1]["bleu"] - laps["JoeyNMT"][-1]["bleu"], 0)]
    for name, found in laps.items():  # one that has failed to train is no comparison
        checks.append(Check(f"{name}: development BLEU", found[-1]["bleu"], least=10))
        checks.append(Check(f"{name}: share of its outputs that differ", found[-1]["different"], least=0.25))
    return dict(laps=laps, joey=JOEY_BEST), checks


def training_rates(workers: dict[str, Worker]) -> dict[str, float]:
    """Target words a second, after some steps to warm up."""
    for worker in workers.values():
        worker.ask("train", 8, FOREVER)
    words = dict.fromkeys(workers, 0)
    spent = dict.fromkeys(workers, 0.0)
    for _ in range(TURNS):
        for name, worker in workers.items():
            turn = worker.ask("train", STEPS, FOREVER)
            words[name] += turn["words"]
            spent[name] += turn["seconds"]
    return {name: words[name] / spent[name] for name in workers}


def models_part(args: argparse.Namespace) -> Result:
    """Rates at paper A's size, on Quora50K."""
    with ExitStack() as stack:
        workers = {model: Worker(stack, dict(data=[args.data], model=model, train_size=50_000))
                   for model in MODELS}
        workers["JoeyNMT"], dev = joey(stack, args, JOEY_PAPER, train_size=50_000)
        rates = {"training": training_rates(workers)}
        for worker in workers.values():
            worker.ask("fix_lengths")
        for job, beam in ("greedy", 1), ("beam 5", 5):
            turns = [{name: worker.ask("decode", beam)["seconds"] for name, worker in workers.items()}
                     for _ in range(5 // beam)]
            rates[job] = {name: len(dev) / fmean(turn[name] for turn in turns) for name in workers}
        megabytes = {name: worker.ask("megabytes") for name, worker in workers.items()}
    checks = [Check(f"{job}, {model} against JoeyNMT", found[model] / found["JoeyNMT"], least=1)
              for job, found in rates.items() for model in MODELS]
    checks += [Check(f"memory, {model} against JoeyNMT", megabytes[model] / megabytes["JoeyNMT"], most=1.2)
               for model in MODELS]
    return rates | dict(megabytes=megabytes), checks


def release_part(args: argparse.Namespace) -> Result:
    """Training rates against those of an earlier release's checkout. Both see the same batches."""
    figures = {}
    checks = []
    for model in "gcn", "vae-iterdec2":
        task = dict(data=[args.data], model=model, train_size=20_000)
        with ExitStack() as stack:
            rates = training_rates({"release": Worker(stack, task, root=args.release), "ours": Worker(stack, task)})
        figures[model] = rates
        checks.append(Check(f"{model}: time against the release", rates["release"] / rates["ours"], most=1.03))
    return figures, checks


def first_part(args: argparse.Namespace) -> Result:
    """What a newcomer runs first, from a cache that has only the parser. With --release, beside that release."""
    data = str(Path(args.data).resolve())
    ours = bench_commands.readme(ROOT, data)
    demo = bench_commands.demo()
    checks = [Check("Quora: BLEU, which shows that it has trained", ours["bleu"], least=10),
              Check("Quora: GB to train", ours["train"]["megabytes"] / 1000, most=1.0),
              Check("Quora: GB to generate", ours["generate"]["megabytes"] / 1000, most=0.7),
              Check("toy: time of train against fit", demo["train"]["seconds"] / demo["fit"]["seconds"], most=1.1)]
    if not args.release:
        return dict(quora=ours, toy=demo), checks
    release = bench_commands.readme(args.release.resolve(), data)
    checks += [Check(f"Quora: time to {job} against the release", ours[job]["seconds"] / release[job]["seconds"],
                     most=1.03) for job in ("train", "evaluate", "generate")]
    return dict(quora=ours, toy=demo, release=release), checks


def commands_part(args: argparse.Namespace) -> Result:
    return bench_commands.commands(args), []


def busy_part(args: argparse.Namespace) -> Result:
    """Our threads, against torch's own way on an idle machine, and against one thread beside a busy process."""
    figures = {}
    checks = []
    for name, flags in ("quick", dict(preset="quick")), ("paper's recipe", {}):
        task = dict(data=[args.data], train_size=20_000, **flags)
        with ExitStack() as stack:
            ours = Worker(stack, task)
            torchs = Worker(stack, task, OMP_WAIT_POLICY="active", GOMP_SPINCOUNT="300000")  # its default
            single = Worker(stack, task, OMP_NUM_THREADS="1")
            idle = training_rates({"ours": ours, "torch's threads": torchs})
            hog = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(hog.kill)
            busy = training_rates({"ours": ours, "torch's threads": torchs, "one thread": single})
        figures[name] = dict(idle=idle, busy=busy)
        checks += [Check(f"{name}, idle: time against torch's threads", idle["torch's threads"] / idle["ours"],
                         most=1.1),
                   Check(f"{name}, busy: time against one thread", busy["one thread"] / busy["ours"], most=1.3)]
    return figures, checks


def metrics_part(args: argparse.Namespace) -> Result:
    """BLEU, ROUGE, TER and METEOR on 10,000 pairs."""
    pairs = readers.read([args.data]).pairs[:10_000]
    hyps = [metrics.tokenize_13a(pair.source) for pair in pairs]
    refs = [[metrics.tokenize_13a(pair.target)] for pair in pairs]
    with tempfile.TemporaryDirectory() as scratch:
        our_wordnet = find_wordnet()
        their_wordnet = nltk_wordnet(Path(scratch))
        ours = seconds(lambda: Scorer([], refs, our_wordnet, "").score(hyps))
        theirs = seconds(lambda: standard_scores(hyps, refs, their_wordnet))
    check = Check("metrics against the standard tools", theirs / ours, least=1)
    return dict(seconds=dict(ours=ours, standard=theirs)), [check]


def synthetic_corpus(path: Path, pairs: int, parser: str, cached: bool) -> None:
    """Different sentences of 5 to 19 made-up words, from 60,000 with Zipf's frequencies.
    `cached` stores chains as their trees."""
    rng, numbers = random.Random(pairs), np.random.default_rng(pairs)
    words = np.array(["".join(rng.choices("bcdfghklmnprtaeiou", k=rng.randint(3, 7))) for _ in range(60_000)], object)

    def chains(texts: list[str], parser: str, trees: bool) -> list[Sentence]:
        return [Sentence(t, [0, *range(len(t) - 1)], ["dep"] * len(t)) if trees else Sentence(t)
                for t in map(str.split, texts)]

    with path.open("w") as file, patch.multiple(parsing, analyse=chains, CHUNK=20_000):
        for _ in range(pairs // 20_000):
            rows = words[(60_000 ** numbers.random((40_000, 19))).astype(int) - 1].tolist()
            texts = [" ".join(row[:rng.randint(5, 19)]) for row in rows]
            file.writelines(f"{a}\t{b}\n" for a, b in zip(texts[0::2], texts[1::2], strict=True))
            for side in (0, 1) if cached else ():
                parsing.parse(texts[side::2], parser, trees=side == 0)


def scale_part(args: argparse.Namespace) -> Result:
    """Reading, splitting and parsing new synthetic pairs, and the memory that 2.3 million cached ones need."""
    parser = parsing.locate(PARSER)
    spent = {}
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(patch.dict(os.environ, PARAPHRASE_CACHE=str(scratch)))
        flags = dict(data=[str(scratch / "pairs.tsv")], parser=parser)
        settings = resolve(**flags)
        for pairs in 20_000, 200_000:
            synthetic_corpus(scratch / "pairs.tsv", pairs, parser, cached=False)
            spent[pairs] = seconds(lambda: preparing.prepare_splits(read_splits(settings), settings))
        synthetic_corpus(scratch / "pairs.tsv", 2_300_000, parser, cached=True)
        worker = Worker(stack, flags | dict(preset="paranmt"))
        worker.ask("train", 1, FOREVER)
        megabytes = worker.ask("megabytes")
    checks = [Check("time per pair, 200,000 against 20,000", spent[200_000] / spent[20_000] / 10, most=1.25),
              Check("GB to the first step of 2.3 million pairs", megabytes / 1000, most=3)]
    return dict(seconds=spent, megabytes=megabytes), checks


def paper_part(args: argparse.Namespace) -> Result:
    """The first 50 steps of paper B at its own size."""
    with ExitStack() as stack:
        worker = Worker(stack, dict(data=[args.data], model="vae-iterdec2", preset="paper", glove=args.glove))
        run = worker.ask("train", 50, FOREVER)
        megabytes = worker.ask("megabytes")
    first = fmean(run["losses"][:10])
    last = fmean(run["losses"][-10:])
    figures = dict(rate=run["words"] / run["seconds"], megabytes=megabytes, first_losses=first, last_losses=last)
    return figures, [Check("paper B's size: last losses against first", last / first, most=1)]


def main() -> int:
    parts = dict(quality=quality_part, models=models_part, busy=busy_part, metrics=metrics_part, scale=scale_part,
                 paper=paper_part, release=release_part, first=first_part, commands=commands_part)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["quality", "models", "busy", "metrics"],
                        help="what to measure [quality models busy metrics]")
    parser.add_argument("--data", required=True, help="Quora's pairs")
    parser.add_argument("--glove", default="", help="word vectors, for `paper`")
    parser.add_argument("--release", type=Path, help="a checkout of an earlier release, for `release` and `first`")
    parser.add_argument("--small", help="a corpus of 2,000 pairs or more, for `commands`")
    parser.add_argument("--large", help="and one of 30,000 or more")
    parser.add_argument("--out", type=Path, default=Path("runs/speed"), help="for the records [%(default)s]")
    parser.add_argument("--plot", type=Path, help="where `quality` draws its curves [OUT/quality.svg]")
    parser.add_argument("--joey", default=ROOT / ".venv-joey",
                        help="JoeyNMT's environment, which is made if it is missing")
    args = parser.parse_args()
    asked = set(args.parts)
    needs = dict(paper=args.glove, release=args.release, commands=args.small and args.large)
    if asked - set(parts) or not all(needs.get(name, True) for name in asked):
        parser.error(f"the parts are {', '.join(parts)}. paper needs --glove, release needs --release, and commands "
                     "needs --small and --large")

    machine = dict(system=f"{platform.system()} {platform.machine()}", cores=os.cpu_count(), torch=torch.__version__,
                   instructions=torch.backends.cpu.get_cpu_capability())
    status = 0
    for name in args.parts:
        figures, checks = parts[name](args)
        ratios = {check.name: check.value for check in checks}
        write_record(args.out / f"{name}.json", dict(machine=machine, **figures, ratios=ratios))
        for check in checks:
            holds = check.least <= check.value <= check.most
            print(f"{check.name:60}{check.value:7.2f}{'' if holds else '   FAILED'}", flush=True)
            if not holds:
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
