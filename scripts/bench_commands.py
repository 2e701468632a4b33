"""The parts of benchmark.py that time whole processes, as a user starts them."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from data import PARSER
from paraphrase_kit.corpus import parsing, readers

ROOT = Path(__file__).resolve().parent.parent
# A process starts with its parent's peak memory, so a small one stands in between.
STOPWATCH = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps(dict(seconds=time.perf_counter() - start, megabytes=peak // 10**6)))
"""
SIZES = dict(small=(2_000, 10, 1), large=(20_000, 1_000, 20))  # training pairs, sentences to answer, and hand-ins
Figures = dict[str, Any]


def timed(root: Path, folder: Path, words: list[Any], is_first: bool = False) -> Figures:
    """Python's arguments, run in `folder` with the project in `root`. `is_first` empties the cache of parses."""
    cache = folder / "cache"
    if is_first:
        shutil.rmtree(cache, ignore_errors=True)
        shutil.copytree(parsing.locate(PARSER), cache / PARSER)
    environment = os.environ | dict(PARAPHRASE_CACHE=str(cache), PYTHONPATH=str(root))
    command = [sys.executable, "-c", STOPWATCH, sys.executable, *map(str, words)]
    return json.loads(subprocess.check_output(command, cwd=folder, env=environment))


def call(program: str) -> list[str]:
    lines = "def lines(name): return open(name, encoding='utf-8').read().splitlines()"
    return ["-c", f"import paraphrase\n{lines}\n{program}"]


def write_sources(folder: Path, run: str, count: int) -> None:
    pairs = json.loads((folder / run / "test.json").read_bytes())
    (folder / "in.txt").write_text("".join(source + "\n" for source, *_ in pairs[:count]), "utf-8")


def each_command(data: str, size: str, folder: Path) -> Figures:
    pairs, sentences, hand_ins = SIZES[size]
    corpus = readers.read([data]).pairs
    (folder / "pairs.tsv").write_text("".join(f"{a}\t{b}\n" for a, b, *_ in corpus[:pairs]), "utf-8")
    for k in range(hand_ins):
        shutil.copytree(ROOT / "labs/solutions", folder / f"class/student{k}",
                        ignore=lambda _, names: [name for name in names if name != "lab2.py"])
    program = ROOT / "paraphrase.py"
    train = [program, "train", "--data", data, "--train-size", pairs]
    training: dict[str, list[Any]] = {
        "`train --model gcn --preset quick`": [*train, "--model", "gcn", "--preset", "quick", "--out", "a"],
        "`fit`, the same": call(f"paraphrase.fit({data!r}, 'gcn', 'fit', preset='quick', train_size={pairs}, seed=1)"),
        "`train --model vae-iterdec2 --epochs 1`": [*train, "--model", "vae-iterdec2", "--epochs", 1, "--out", "b"],
        "`story`, one epoch": call("paraphrase.story('gcn', [line.split('\\t') for line in lines('pairs.tsv')], 1, "
                                   f"{parsing.locate(PARSER)!r})")}
    figures = {name: timed(ROOT, folder, words, is_first=True) for name, words in training.items()}
    write_sources(folder, "a", sentences)
    using: dict[str, list[Any]] = {
        "`generate`": [program, "generate", "a", "--input", "in.txt"],
        "`model.generate`": call("paraphrase.load('a').generate(lines('in.txt'))"),
        "`generate --no-faithful`": [program, "generate", "a", "--input", "in.txt", "--no-faithful"],
        "`model.generate(faithful=False)`": call("paraphrase.load('a').generate(lines('in.txt'), faithful=False)"),
        "`explain`": [program, "explain", "a", "--input", "in.txt"],
        "`model.explain`": call("paraphrase.load('a').explain(lines('in.txt')[0])"),
        "`evaluate`": [program, "evaluate", "a"],
        "`paraphrase.evaluate`": call("paraphrase.evaluate('a')"),
        "`score`": [program, "score", "--hyp", "a/test.out", "--ref", "a/test.ref", "--tokenize", "none"],
        "`paraphrase.measure`": call("paraphrase.measure(lines('a/test.out'), lines('a/test.ref'), tokenize='none')"),
        "`compare`, two runs": [program, "compare", "a", "fit"],
        "`paraphrase.compare`": call("paraphrase.compare(['a', 'fit'])"),
        "`compare --out report.html`": [program, "compare", "a", "fit", "--out", "report.html"],
        "`inspect`": [program, "inspect", data],
        "The grader, on lab 2": [ROOT / "labs/grade.py", "class"]}
    return figures | {name: timed(ROOT, folder, words) for name, words in using.items()}


def commands(args: argparse.Namespace) -> Figures:
    """Each command and each Python call, on a small corpus and on a large one."""
    figures: Figures = {}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            figures[size] = each_command(str(Path(getattr(args, size)).resolve()), size, Path(folder))
    for name in figures["small"]:
        cells = [f"{found[name]['seconds']:.1f} | {found[name]['megabytes']:,}" for found in figures.values()]
        print(f"| {name} | {' | '.join(cells)} |")
    return figures


def readme(root: Path, data: str) -> Figures:
    """The README's command for Quora, and then `evaluate`, and `generate` on 1,000 questions."""
    program = root / "paraphrase.py"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train = [program, "train", "--model", "gcn-luong", "--preset", "quick", "--data", data, "--out", "run"]
        figures = {"train": timed(root, folder, train, is_first=True)}
        write_sources(folder, "run", 1_000)
        figures["evaluate"] = timed(root, folder, [program, "evaluate", "run"])
        figures["generate"] = timed(root, folder, [program, "generate", "run", "--input", "in.txt"])
        figures["bleu"] = json.loads((folder / "run/scores.json").read_bytes())["model"]["bleu"]
    return figures


def demo() -> Figures:
    """The owner's command, and the same from Python."""
    with tempfile.TemporaryDirectory() as name:
        return {"train": timed(ROOT, Path(name), [ROOT / "paraphrase.py", "train", "--model", "gcn"], is_first=True),
                "fit": timed(ROOT, Path(name), call("paraphrase.fit('toy', 'gcn')"), is_first=True)}
