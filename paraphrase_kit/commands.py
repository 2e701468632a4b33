"""The commands that only call the kit and print. `cli.COMMANDS` says where the others are."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from paraphrase_kit import machine
from paraphrase_kit.corpus import downloads, readers
from paraphrase_kit.corpus.splits import read_splits
from paraphrase_kit.messages import UserError, note, printable, program, quoted, say
from paraphrase_kit.run import runfolder
from paraphrase_kit.score import evaluation, reports
from paraphrase_kit.settings import resolve
from paraphrase_kit.train.stages import train_and_score
from paraphrase_kit.writing import holds, write_output


def train(out: Path | None, resume: bool, device: str, checkpoint_seconds: float, **flags: Any) -> None:
    where = machine.pick_device(device)
    (run, settings, *_), scores = train_and_score(flags, out, resume, where, checkpoint_seconds)
    if machine.RANK > 0:
        return
    say(reports.evaluation(scores or evaluation.evaluate(run, device=where)))  # by today's metrics

    sources = [pair.source for pair in runfolder.read_held_out(run, "test")]
    harmless = [f'"{source}"' for source in sources if re.fullmatch(r"\w[\w ,.?'-]*", source)]  # in any shell
    example = harmless[0] if harmless else f"--input {quoted(run / 'test.src')}"
    if settings.given_trees:
        example = f"--input {quoted(run / 'test.conllu')}"
    note(f"\nTry it: {program()} generate {quoted(run)} {example}")
    if settings.synthetic:
        note("This corpus is synthetic, so its scores say nothing about the papers. For real data, use --data FILE "
             f"or:\n  {program()} train --model gcn-luong --data quora --preset quick")


def evaluate(as_json: bool, **options: Any) -> str:
    machine.tune_process()
    result = evaluation.evaluate(**options)
    return json.dumps(result) if as_json else reports.evaluation(result)


def inspect(path: list[str], columns: list[str], pairs: bool, export: Path | None, split: str, as_json: bool) -> None:
    if export:
        export_splits(path, columns, split, export)
        return
    corpus = readers.read(path, columns)
    found = corpus.pairs + corpus.test
    if pairs:
        if corpus.skipped:
            note(corpus.summary())
        rows = (f"{pair.source}\t{pair.target}\n" for pair in found)
        sys.stdout.writelines(map(printable, rows) if sys.stdout.isatty() else rows)
    elif as_json:
        say(json.dumps(dict(format=corpus.format, pairs=len(found), skipped=corpus.skipped, first_lines=corpus.lines,
                            copies=corpus.copies())))
    else:
        say(corpus.summary())
        for pair in found[:3]:
            say(f"\n{pair.source}\n{pair.target}")


def export_splits(paths: list[str], columns: list[str], split: str, folder: Path) -> None:
    splits = read_splits(resolve(data=paths, columns=columns, split=split))
    texts = {}
    for name, pairs in splits.items():
        texts[folder / f"{name}.src"] = "".join(pair.source + "\n" for pair in pairs)
        texts[folder / f"{name}.ref"] = "".join(pair.target + "\n" for pair in pairs)
    for path, text in texts.items():
        if path.exists() and not holds(path, text):
            raise UserError(f"{path} exists with other contents, so nothing is written. Export into a new folder.")
    for path, text in texts.items():
        write_output(path, text)
        say(f"{path}: {len(splits[path.stem]):,} lines")


def download(name: str) -> str:
    return str(downloads.fetch_parser() if name == "parser" else downloads.fetch(name))
