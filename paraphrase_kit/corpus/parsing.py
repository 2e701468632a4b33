"""Sentences to tokens and dependency trees by spaCy, which parses each distinct sentence once."""

import functools
import hashlib
import importlib.metadata
import importlib.util
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from tqdm import tqdm

from data import Sentence, from_spacy
from paraphrase_kit.corpus import downloads
from paraphrase_kit.files import UserError, cache_folder, note

CHUNK = 500  # sentences that are parsed, and then saved, together
MANY = 8000  # from here on, more processes repay their start-up
MAX_WORKERS = 4  # each holds spaCy and the pipeline: about 370 MB
UNUSED = ["tagger", "attribute_ruler", "lemmatizer", "ner", "senter"]


def locate(parser: str) -> str:
    """What spacy.load needs to find this pipeline."""
    missing = parser == downloads.PARSER and importlib.util.find_spec(parser) is None
    return str(downloads.fetch_parser()) if missing else parser


@functools.cache
def pipeline(parser: str) -> Any:
    import spacy
    location = locate(parser)
    try:
        return spacy.load(location, exclude=UNUSED)
    except (OSError, ValueError, KeyError, ImportError) as error:
        if location == parser or isinstance(error, ImportError):
            raise UserError(f"spaCy can't load --parser {parser}: {str(error).strip()}\n{cure(parser)}") from error
    note(f"The parser in {location} is damaged, so it is fetched again.")
    shutil.rmtree(location)
    return spacy.load(locate(parser), exclude=UNUSED)


def cure(parser: str) -> str:
    if re.fullmatch(r"[a-z]{2,3}(_[a-z]+){3}", parser):  # the name of a published pipeline
        return f"Install it: python -m spacy download {parser}"
    return "--parser takes an installed pipeline, or a pipeline's folder. If the folder has moved, name its new place."


def analyse(texts: Sequence[str], parser: str, trees: bool) -> list[Sentence]:
    """Run spaCy, without the cache."""
    nlp = pipeline(parser)
    if not trees:
        return [Sentence([token.text for token in doc]) for doc in nlp.tokenizer.pipe(texts)]
    docs = list(nlp.pipe(texts))
    if not all(doc.has_annotation("DEP") for doc in docs):
        raise UserError(f"--parser {parser} gives no dependency trees. "
                        "Name a pipeline with a parser, or use --model rnn.")
    return [from_spacy(doc) for doc in docs]


def cache_path(parser: str, trees: bool) -> Path:
    """One database for each version of spaCy and of the pipeline."""
    try:
        version = importlib.metadata.version(parser)
    except (importlib.metadata.PackageNotFoundError, ValueError):
        meta = Path(parser) / "meta.json"
        version = f"{meta.resolve()} {meta.stat().st_mtime}" if meta.exists() else ""
    key = hashlib.sha256(f"{parser} {version} {importlib.metadata.version('spacy')}".encode()).hexdigest()[:12]
    return cache_folder() / f"{'trees' if trees else 'tokens'}-{key}.sqlite"


def parse(texts: Sequence[str], parser: str, trees: bool) -> list[Sentence]:
    """Like `analyse`, through the cache. SQLite lets processes share it, and keeps what a killed one had finished."""
    path = cache_path(parser, trees)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        return parse_through(path, texts, parser, trees)
    except sqlite3.DatabaseError as error:
        if any(cause in error.sqlite_errorname for cause in ("FULL", "IOERR", "BUSY", "CANTOPEN", "READONLY")):
            raise UserError(f"can't use the cache {path}: {error}. Free space, or set PARAPHRASE_CACHE.") from error
        note(f"The cache {path} is damaged, so it is rebuilt.")
        path.unlink(missing_ok=True)
        return parse_through(path, texts, parser, trees)


def parse_through(path: Path, texts: Sequence[str], parser: str, trees: bool) -> list[Sentence]:
    with closing(sqlite3.connect(path, timeout=600)) as db:
        db.execute("CREATE TABLE IF NOT EXISTS parses (text TEXT PRIMARY KEY, parse BLOB, "
                   "checksum INTEGER) WITHOUT ROWID")
        distinct = list(dict.fromkeys(texts))
        found = look_up(db, distinct)
        missing = [text for text in distinct if text not in found]
        chunks = [missing[i:i + CHUNK] for i in range(0, len(missing), CHUNK)]
        job = "parsing" if trees else "tokenising"
        with tqdm(total=len(missing), desc=job, unit=" sentences", leave=False, delay=1, disable=None) as bar:
            for chunk, sentences in zip(chunks, analyse_chunks(chunks, parser, trees), strict=True):
                for text, sentence in zip(chunk, sentences, strict=True):
                    found[text] = sentence
                    blob = json.dumps(sentence, separators=(",", ":")).encode()
                    db.execute("REPLACE INTO parses VALUES (?, ?, ?)", (text, blob, zlib.crc32(blob)))
                db.commit()
                bar.update(len(chunk))
    return [found[text] for text in texts]


def look_up(db: sqlite3.Connection, texts: list[str]) -> dict[str, Sentence]:
    """The parses that the cache has, and has intact."""
    found = {}
    db.execute("BEGIN")  # one lock for all the look-ups
    for text in texts:
        query = db.execute("SELECT CAST(parse AS BLOB), checksum FROM parses WHERE text = ?", (text,))
        for blob, checksum in query:
            if blob and zlib.crc32(blob) == checksum:
                found[text] = Sentence(*json.loads(blob))
    db.commit()
    return found


# Parsing on several cores. A worker is this file, run as a program: it answers each line of JSON with one.
# The workers of `multiprocessing` would run the caller's script again, unless it had a `__main__` guard.

def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # Linux, where a scheduler or `taskset` may allow only some
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def analyse_chunks(chunks: list[list[str]], parser: str, trees: bool) -> Iterator[list[Sentence]]:
    done = 0
    workers = min(usable_cores(), MAX_WORKERS, len(chunks) // 4)
    if trees and len(chunks) * CHUNK >= MANY and workers > 1:
        pipeline(parser)  # fetched or refused once, here
        try:
            for sentences in analyse_in_workers(chunks, locate(parser), workers):
                yield sentences
                done += 1
        except (OSError, ValueError):  # if the fault is the parser's, it shows again below
            note("A parsing worker stopped, so this process parses the rest.")
    for chunk in chunks[done:]:
        yield analyse(chunk, parser=parser, trees=trees)


def analyse_in_workers(chunks: list[list[str]], parser: str, count: int) -> Iterator[list[Sentence]]:
    """Deal the chunks out in turn. A worker gets its next as soon as it has answered."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    workers: list[Any] = []

    def send(i: int) -> None:
        if i < len(chunks):
            print(json.dumps(chunks[i]), file=workers[i % count].stdin, flush=True)

    with ExitStack() as stack:
        for _ in range(count):
            worker = subprocess.Popen([sys.executable, __file__, parser], env=environment, text=True,
                                      stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            stack.callback(dismiss, worker)
            workers.append(worker)
        for i in range(count):
            send(i)
        for i in range(len(chunks)):
            answer = json.loads(workers[i % count].stdout.readline())
            send(i + count)
            yield [Sentence(*fields) for fields in answer]


def dismiss(worker: subprocess.Popen[str]) -> None:
    with suppress(OSError), worker:  # closes its pipes, and waits for it
        worker.kill()


def follow_parent() -> None:
    """A worker leaves Ctrl-C to its parent. It ends when its input does, so with the parent, even after kill -9."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def work(parser: str) -> None:
    follow_parent()
    for line in sys.stdin:
        with redirect_stdout(sys.stderr):  # whatever a pipeline prints is no answer
            sentences = analyse(json.loads(line), parser, trees=True)
        print(json.dumps(sentences), flush=True)


if __name__ == "__main__":
    work(sys.argv[1])
