"""The commands `inspect` and `download`."""

import json
import sys
from pathlib import Path

from paraphrase_kit.corpus import downloads, readers
from paraphrase_kit.corpus.splits import read_splits
from paraphrase_kit.messages import UserError, note, printable, say
from paraphrase_kit.settings import resolve
from paraphrase_kit.writing import holds, write_text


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
        say(json.dumps(dict(format=corpus.format, pairs=len(found), skipped=corpus.skipped, first_lines=corpus.lines)))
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
        if not path.exists():
            write_text(path, text)
    for name, pairs in splits.items():
        say(f"{folder / name}.src and .ref: {len(pairs):,} pairs")


def download(name: str) -> None:
    say(str(downloads.fetch_parser() if name == "parser" else downloads.fetch(name)))
