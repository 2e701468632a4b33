"""Sentences to tokens and dependency trees by spaCy, which parses each distinct sentence once."""

import ast
import functools
import hashlib
import importlib.metadata
import importlib.util
import inspect
import json
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import spacy
from spacy.language import Language
from spacy.tokens import Doc
from spacy.training.batchers import minibatch_by_words
from spacy.util import minibatch
from thinc.api import use_ops

import data
from data import PARSER, Sentence, from_spacy
from paraphrase_kit.corpus import downloads
from paraphrase_kit.messages import UserError, progress
from paraphrase_kit.writing import cache_folder

BATCH = 8000  # words that are parsed together
CHUNK = 500   # sentences that are saved together
UNUSED = ["tagger", "attribute_ruler", "lemmatizer", "ner", "senter"]
LOOK_UP = "SELECT text, parse FROM parses WHERE text IN (SELECT value FROM json_each(?))"  # takes a JSON list
DATA_CODE = ast.dump(ast.parse(inspect.getsource(data)))  # as it was imported, and without its comments


def locate(parser: str) -> str:
    """What spacy.load needs to find this pipeline."""
    missing = parser == PARSER and importlib.util.find_spec(parser) is None
    return str(downloads.fetch_parser()) if missing else parser


@functools.cache
def pipeline(parser: str) -> Language:
    location = locate(parser)
    try:
        with use_ops("numpy", use_blis=False):  # NumPy multiplies matrices faster than spaCy's own library does
            return spacy.load(location, exclude=UNUSED)
    except (OSError, ValueError, KeyError, ImportError) as error:
        cure = "--parser takes an installed pipeline or a pipeline's folder. If that has moved, name its new place."
        if location != parser:
            cure = f"Delete {location}, and it is fetched again."
        elif re.fullmatch(r"[a-z]{2,3}(_[a-z]+){3}", parser):  # the name of a published pipeline
            cure = f"Install it: python -m spacy download {parser}"
        raise UserError(f"spaCy can't load --parser {parser}: {str(error).strip()}\n{cure}") from error


def analyse(texts: Sequence[str], parser: str, trees: bool) -> list[Sentence]:
    """Run spaCy, without the cache."""
    return [from_spacy(doc) for doc in spacy_docs(texts, parser, trees)]


def spacy_docs(texts: Sequence[str], parser: str, trees: bool) -> list[Doc]:
    nlp = pipeline(parser)
    docs = [nlp.make_doc(text) for text in texts]
    if not trees:
        return docs
    if nlp.pipe_names == ["tok2vec", "parser"] and nlp.get_pipe_meta("parser").factory == "parser":
        for batch in minibatch_by_words(docs, BATCH):
            add_trees(batch, nlp.get_pipe("tok2vec"), nlp.get_pipe("parser"))
    else:
        docs = list(nlp.pipe(docs))
    if not all(doc.has_annotation("DEP") for doc in docs):
        raise UserError(f"--parser {parser} gives no dependency trees. "
                        "Name a pipeline with a parser, or use --model rnn.")
    return docs


def add_trees(docs: list[Doc], encoder: Any, parser: Any) -> None:
    """What `nlp.pipe` does. There the parser spends nearly half of its time in taking Python's global lock."""
    encoder.set_annotations(docs, encoder.predict(docs))
    states = parser.moves.init_batch(docs)
    if unfinished := [state for state in states if not state.is_final()]:
        scorer = parser.model.predict(docs)
        while unfinished:
            unfinished = parser.transition_states(unfinished, scorer.predict(unfinished))
    parser.set_annotations(docs, states)


def cache_path(parser: str, trees: bool) -> Path:
    """One database for each version of spaCy, of the pipeline, and of the code of data.py, which a student may edit."""
    try:
        version = importlib.metadata.version(parser)
    except (importlib.metadata.PackageNotFoundError, ValueError):
        meta = Path(parser) / "meta.json"
        version = f"{meta.resolve()} {meta.stat().st_mtime}" if meta.exists() else ""
    versions = [parser, version, importlib.metadata.version("spacy"), DATA_CODE]
    key = hashlib.sha256(repr(versions).encode()).hexdigest()[:12]
    cache_folder().mkdir(parents=True, exist_ok=True)
    return cache_folder() / f"{'trees' if trees else 'tokens'}-{key}.sqlite"


def parse(texts: Sequence[str], parser: str, trees: bool, keep: bool = True) -> list[Sentence]:
    """Like `analyse`, through the cache. SQLite lets processes share it, and keeps what a killed one had finished.

    Without `keep`, no text reaches the disk.
    """
    path = cache_path(parser, trees) if keep else ":memory:"
    try:
        with closing(sqlite3.connect(path, timeout=600)) as db:
            db.execute("CREATE TABLE IF NOT EXISTS parses (text TEXT PRIMARY KEY, parse BLOB) WITHOUT ROWID")
            known = db.execute(LOOK_UP, [json.dumps(list(texts))])
            found = {text: Sentence(*json.loads(blob)) for text, blob in known}
            missing = sorted(set(texts) - found.keys())  # in the table's order, so a chunk touches few of its pages
            for chunk in minibatch(progress(missing, "parsing" if trees else "tokenising", "sentences"), CHUNK):
                found.update(zip(chunk, analyse(chunk, parser, trees), strict=True))
                rows = [(text, json.dumps(found[text], separators=(",", ":")).encode()) for text in chunk]
                db.executemany("REPLACE INTO parses (text, parse) VALUES (?, ?)", rows)
                db.commit()
    except (sqlite3.DatabaseError, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"can't use the cache {path}: {error}. If it is damaged, delete it. If its disk is full, "
                        "read-only or without locks, set PARAPHRASE_CACHE to a folder on another.") from error
    return [found[text] for text in texts]
