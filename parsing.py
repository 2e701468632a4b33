"""Sentences to tokens and dependency trees: by spaCy, which parses each distinct sentence once, or from CoNLL-U."""

import functools
import hashlib
import importlib.metadata
import importlib.util
import json
import multiprocessing
import os
import re
import shutil
import signal
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

import downloads
from storage import MAX_SENTENCE, UserError, cache_folder, clean, note, read_lines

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


# Trees of one's own, in CoNLL-U: https://universaldependencies.org/format.html

Block = list[tuple[int, str]]  # a sentence's lines, each with its number
CONLLU_COMMENT = re.compile(r"#\s*(text|sent_id)\s*=")
CONLLU_WORD = re.compile(r"(1|1-[0-9]+|0\.1)(\t[^\t]*){5}\t([0-9]+|_)(\t[^\t]*){3}")  # a sentence's first word line


class Word(NamedTuple):
    line: int
    form: str
    head: str  # as written: the head's ID, which counts from 1, or 0 for a root
    label: str


def is_conllu(path: str | Path) -> bool:
    """Does the file hold CoNLL-U? A pipe can be read only once, so it counts as not: use `peek_conllu` on its lines."""
    return Path(path).is_file() and peek_conllu(read_lines(path, limit=10**9))[0]


def peek_conllu(lines: Iterable[str]) -> tuple[bool, Iterator[str]]:
    """Whether the lines are CoNLL-U, and all of them again. It reads up to the first that isn't blank or a comment."""
    lines = iter(lines)
    seen = []
    found = False
    for line in lines:
        seen.append(line)
        found = bool(CONLLU_COMMENT.match(line) or CONLLU_WORD.fullmatch(line.strip()))
        if found or (line.strip() and not line.startswith("#")):
            break
    return found, chain(seen, lines)


def read_conllu(path: str | Path) -> Iterator[tuple[str, Sentence]]:
    """Stream each sentence's text and tree. `-` is standard input."""
    return conllu_sentences(read_lines(path), str(path))


def conllu_sentences(lines: Iterable[str], name: str) -> Iterator[tuple[str, Sentence]]:
    """Like `read_conllu`, from lines. Errors call them `name`."""
    for block in conllu_blocks(lines):
        yield conllu_sentence(block, name)


def conllu_blocks(lines: Iterable[str]) -> Iterator[Block]:
    """A blank line ends a sentence. Remarks that stand alone, like a title, are no sentence."""
    block: Block = []
    for number, line in enumerate(chain(lines, [""]), 1):
        if line.strip():
            block.append((number, line.strip()))
            continue
        if any(not text.startswith("#") or CONLLU_COMMENT.match(text) for _, text in block):
            yield block
        block = []


def conllu_sentence(block: Block, name: str) -> tuple[str, Sentence]:
    """The tree is over syntactic words: `do` and `n't`, but neither the multiword token `don't` nor an empty node."""
    stated = ""  # the text that a comment gives
    rebuilt = ""  # the text that the tokens spell
    spelled = 0  # the last word that `rebuilt` covers
    spelled_on = 0  # the line of the token that covers it
    words: list[Word] = []
    for number, line in block:
        if line.startswith("#"):
            key, _, value = line[1:].partition("=")
            if key.strip() == "text":
                stated = value
            continue
        cells = line.split("\t")
        if len(cells) != 10 or not all(map(clean, cells)):
            raise UserError(f"{name}, line {number}: a CoNLL-U word has 10 fields with tabs between them, "
                            "and _ in a field that is empty.")
        word_id, form, _, _, _, _, head, label, _, misc = cells
        if re.fullmatch(rf"{len(words)}\.[0-9]+", word_id):  # an empty node, which only the enhanced graph has
            continue
        expected = len(words) + 1
        multiword = re.fullmatch(rf"{expected}-([0-9]{{1,9}})", word_id)
        if word_id == str(expected):
            words.append(Word(number, clean(form), head, label))
            last = expected
        elif multiword and spelled < expected < int(multiword[1]):
            last = int(multiword[1])
        else:
            raise UserError(f"{name}, line {number}: expected the ID {expected}, not {word_id[:20]}. "
                            "IDs count from 1, and a blank line ends each sentence.")
        if last > spelled:
            rebuilt += form if "SpaceAfter=No" in misc.split("|") else form + " "
            spelled = last
            spelled_on = number
    if spelled > len(words):
        raise UserError(f"{name}, line {spelled_on}: this token runs to word {spelled}, "
                        f"but the sentence has {len(words)}.")
    first_line = block[0][0]
    if not words:
        raise UserError(f"{name}, line {first_line}: this sentence has no words. They follow with no blank line.")
    text = clean(stated) or clean(rebuilt)
    if max(len(text), len(rebuilt.strip())) > MAX_SENTENCE:
        raise UserError(f"{name}, line {first_line}: a sentence is over the limit of {MAX_SENTENCE:,} characters. "
                        "Split or remove it.")
    return text, Sentence([word.form for word in words], head_positions(words, name), [word.label for word in words])


def head_positions(words: list[Word], name: str) -> list[int]:
    """The heads as `Sentence` has them, once it is sure that each word's heads lead up to a root."""
    ids = {str(number): number for number in range(len(words) + 1)}
    for word in words:
        if word.head not in ids:
            raise UserError(f"{name}, line {word.line}: the head {word.head[:20]} is out of range. "
                            f"It must be a word from 1 to {len(words)}, or 0 for the root.")
    head_of = {number: ids[word.head] for number, word in enumerate(words, 1)}
    rooted = {0}
    for number in head_of:
        climbed = set()
        while number not in rooted:
            if number in climbed:
                raise UserError(f"{name}, line {words[number - 1].line}: the heads form a cycle through word {number}. "
                                "In a tree they lead up to the root, whose head is 0.")
            climbed.add(number)
            number = head_of[number]
        rooted |= climbed
    return [(head or number) - 1 for number, head in head_of.items()]
