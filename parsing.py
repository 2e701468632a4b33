"""Sentences to tokens and dependency trees, by spaCy. Each distinct sentence is parsed once and then cached."""

import functools
import hashlib
import importlib.metadata
import importlib.util
import json
import multiprocessing
import os
import shutil
import signal
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

import downloads
from storage import UserError, cache_folder, note

CHUNK = 500  # sentences that are parsed, and then saved, together
MANY = 8000  # from here on, more processes repay their start-up
UNUSED = ["tagger", "attribute_ruler", "lemmatizer", "ner", "senter"]


class Sentence(NamedTuple):
    tokens: Sequence[str]  # cased
    heads: Sequence[int] = ()  # the position of each token's head; a root has its own
    labels: Sequence[str] = ()  # the label of the arc from that head

    @property
    def words(self) -> list[str]:
        """The tokens as models and metrics see them."""
        return [token.lower() for token in self.tokens]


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
    except (OSError, ValueError, ImportError) as error:
        if location == parser:
            raise UserError(f"spaCy can't load --parser {parser}. "
                            f"Install it: python -m spacy download {parser}") from error
    note(f"The parser in {location} is damaged, so it is fetched again.")
    shutil.rmtree(location)
    return spacy.load(locate(parser), exclude=UNUSED)


def analyse(texts: Sequence[str], parser: str, trees: bool) -> list[Sentence]:
    """Run spaCy, without the cache."""
    nlp = pipeline(parser)
    if not trees:
        return [Sentence([token.text for token in doc]) for doc in nlp.tokenizer.pipe(texts)]
    docs = list(nlp.pipe(texts))
    if not all(doc.has_annotation("DEP") for doc in docs):
        raise UserError(f"--parser {parser} gives no dependency trees. "
                        "Name a pipeline with a parser, or use --model rnn.")
    return [Sentence([t.text for t in doc], [t.head.i for t in doc], [t.dep_ for t in doc]) for doc in docs]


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
        found, missing = {}, []
        db.execute("BEGIN")  # one lock for all the look-ups
        for text in dict.fromkeys(texts):
            row = db.execute("SELECT CAST(parse AS BLOB), checksum FROM parses WHERE text = ?", (text,)).fetchone()
            if row and zlib.crc32(row[0] or b"") == row[1]:
                found[text] = Sentence(*json.loads(row[0]))
            else:
                missing.append(text)
        db.commit()
        chunks = [missing[i:i + CHUNK] for i in range(0, len(missing), CHUNK)]
        with tqdm(total=len(missing), desc="parsing"
                  if trees else "tokenising", unit=" sentences", leave=False, delay=1,
                  disable=None) as bar:
            for chunk, sentences in zip(chunks, analyse_chunks(chunks, parser, trees), strict=True):
                found.update(zip(chunk, sentences, strict=True))
                blobs = {text: json.dumps(found[text], separators=(",", ":")).encode() for text in chunk}
                db.executemany("REPLACE INTO parses VALUES (?, ?, ?)",
                               [(t, b, zlib.crc32(b)) for t, b in blobs.items()])
                db.commit()
                bar.update(len(chunk))
    return [found[text] for text in texts]


def analyse_chunks(chunks: list[list[str]], parser: str, trees: bool) -> Iterator[list[Sentence]]:
    work = functools.partial(analyse, parser=parser, trees=trees)
    with ExitStack() as stack:
        results: Iterable[list[Sentence]] = map(work, chunks)
        if trees and len(chunks) * CHUNK >= MANY and (os.cpu_count() or 1) > 1:
            pipeline(parser)  # fetched or refused once, here
            workers = min(os.cpu_count() or 1, len(chunks) // 4)
            pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), initializer=follow_parent)
            stack.callback(pool.shutdown, cancel_futures=True)
            results = pool.map(work, chunks)
        yield from results


def follow_parent() -> None:
    """A worker leaves Ctrl-C to its parent, and ends when the parent does, even after kill -9."""
    def watch(parent: Any) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, args=[multiprocessing.parent_process()], daemon=True).start()
