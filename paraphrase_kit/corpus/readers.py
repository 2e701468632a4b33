"""Files to sentence pairs. The format is told from the content, and each row that is left out is counted."""

import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, islice, product, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from data import Sentence
from paraphrase_kit.corpus import conllu, delimited, downloads, toy
from paraphrase_kit.files import (
    MAX_SENTENCE,
    UserError,
    clean,
    decode_lines,
    is_zip,
    open_zip,
    printable,
    read_lines,
    zip_members,
)

MAX_JSON = 500_000_000  # characters in a file that is one JSON value
MAX_NESTING = 100
JSON_START = re.compile(r'\s*(\{\s*("|$)|\[\s*([\[{]|"[^"]*"\s*,|$))')
JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')
STRAY_SYMBOL = re.compile(r"[<>{}\[\]|\\@#*^_=~]|&\w+ ?;|https?:|www\.")


class Pair(NamedTuple):
    source: str
    target: str
    image: str = ""  # MSCOCO: pairs of one image stay on one side of a split
    others: tuple[str, ...] = ()  # MSCOCO: the image's other captions, as further references
    tree: Sentence | None = None  # the source's tokens and tree, where it comes with them and needs no parser


@dataclass
class Corpus:
    name: str
    format: str = ""
    pairs: list[Pair] = field(default_factory=list)
    test: list[Pair] = field(default_factory=list)  # only where the corpus has a test set of its own
    skipped: Counter[str] = field(default_factory=Counter)
    lines: dict[str, list[int]] = field(default_factory=dict)  # the first few lines skipped for each reason
    columns: str = ""  # which of a table's columns were taken

    def skip(self, reason: str, line: int | None = None) -> None:
        self.skipped[reason] += 1
        if line and self.skipped[reason] <= 3:
            self.lines.setdefault(reason, []).append(line)

    def add(self, line: int, source: str, target: str) -> None:
        source = self.sentence(source, f"line {line}")
        target = self.sentence(target, f"line {line}")
        if source and target:
            self.pairs.append(Pair(source, target))
        elif source or target:
            self.skip("empty sentence", line)
        else:
            self.skip("blank row", line)

    def sentence(self, text: str, where: str) -> str:
        text = clean(text)
        if len(text) > MAX_SENTENCE:
            raise UserError(f"{self.name}, {where}: a sentence is over the limit of {MAX_SENTENCE:,} characters. "
                            "Split or remove it.")
        return text

    def summary(self) -> str:
        report = [f"{self.name}: {len(self.pairs) + len(self.test):,} pairs ({self.format})"]
        if self.columns:
            report.append(f"  columns: {self.columns}")
        if self.pairs:
            report.append(f"  first pair: {self.pairs[0].source} -> {self.pairs[0].target}")
        for reason, count in self.skipped.items():
            entry = f"  skipped {count:,}: {reason}"
            if reason in self.lines:
                lines = ", ".join(map(str, self.lines[reason]))
                entry += f" (line {lines}, ...)" if count > 3 else f" (line {lines})"
            report.append(entry)
        return printable("\n".join(report))


def read(paths: Sequence[str], columns: Sequence[str] = ()) -> Corpus:
    """The pairs of a named corpus, of one file, or of two files."""
    corpus = Corpus(" and ".join(paths))
    if list(paths) == ["toy"]:
        return Corpus("toy", "built-in, synthetic", [Pair(*pair) for pair in toy.pairs()])
    if list(paths) == ["attachment"]:
        pairs = [Pair(source, target, tree=Sentence(tokens, heads, labels))
                 for source, target, tokens, heads, labels in toy.attachment()]
        return Corpus("attachment", "built-in, synthetic", pairs)
    if list(paths) in (["quora"], ["coco"]) and not Path(paths[0]).is_file():
        paths = [str(downloads.fetch(paths[0]))]
    if len(paths) not in (1, 2):
        raise UserError(f"{len(paths)} files given. Give one file of pairs, or two aligned files.")
    for path in paths:
        if path == "-" or Path(path).is_fifo() or Path(path).is_char_device():
            raise UserError(f"{path} is a pipe or a device, and a corpus is read more than once. "
                            "Save it to a file first.")
    try:
        if len(paths) == 1:
            read_file(corpus, paths[0], columns)
        else:
            read_two_files(corpus, *paths)
    except MemoryError:
        corpus.pairs.clear()  # to have room for the message
        raise UserError(f"memory ran out while reading {corpus.name}. Give a part of it.") from None
    return corpus


def read_file(corpus: Corpus, path: str, columns: Sequence[str]) -> None:
    if is_zip(path):
        read_zip(corpus, path)
    elif conllu.is_conllu(path):
        raise trees_alone(path)
    elif is_json(path):
        read_json(corpus, path, columns)
    else:
        corpus.format, rows = delimited.read_rows(path)
        read_table(corpus, rows, columns)


def read_two_files(corpus: Corpus, first: str, second: str) -> None:
    if conllu.is_conllu(second):
        raise trees_alone(second)
    if is_json(first) and is_json(second) and not is_json_lines(first) and not is_json_lines(second):
        if "train" in Path(second).name and "train" not in Path(first).name:
            first, second = second, first
        document = load_json(first)
        if is_coco(document):  # MSCOCO's two official files
            corpus.pairs = coco_pairs(corpus, document)
            corpus.test = coco_pairs(corpus, load_json(second))
            return
    if conllu.is_conllu(first):
        refuse_table(second)
        read_trees(corpus, first, second)
    else:
        refuse_table(first)
        refuse_table(second)
        read_aligned(corpus, first, second)


def trees_alone(path: str) -> UserError:
    return UserError(f"{path} is CoNLL-U, which holds trees but no paraphrases. Give the trees first, and then "
                     "a text file with a target a line: SOURCES.conllu TARGETS.txt")


def first_lines(path: str) -> Iterator[str]:
    """A first look at a file, without its blank lines."""
    lines = read_lines(path, MAX_JSON, quiet=True)
    return (line.strip() for line in islice(lines, delimited.SAMPLE) if line.strip())


def refuse_table(path: str) -> None:
    """Of two files, each has a sentence a line. Two files of pairs would give pairs of whole rows."""
    lines = list(first_lines(path))
    if not lines:
        return
    cells = re.split("[,;|]", lines[0])
    has_header = len(cells) > 1 and delimited.named(cells, delimited.SOURCE + delimited.TARGET) is not None
    has_columns = delimited.share(re.search(r'\t|[.?!"][,;|]["A-Z]', line) for line in lines) > 0.5
    if is_json(path) or has_columns or (has_header and all(map(delimited.is_short, cells))):
        raise UserError(f"{path} holds records or columns, but of two files each must hold one sentence a line. "
                        "Give one file of pairs: join them, or give the other as --dev or --test.")


# Lines of text

def read_aligned(corpus: Corpus, sources: str, targets: str) -> None:
    corpus.format = "aligned text"
    for line, (source, target) in enumerate(zip_longest(read_lines(sources), read_lines(targets)), 1):
        if (source is None and target.strip()) or (target is None and source.strip()):
            raise UserError(f"{sources} has {count_lines(sources):,} lines but {targets} has "
                            f"{count_lines(targets):,}. Aligned files need as many.")
        if line == 1 and is_heading(source or "") and is_heading(target or ""):
            corpus.skip("header", line)
        else:
            corpus.add(line, source or "", target or "")


def count_lines(path: str) -> int:
    return sum(1 for _ in read_lines(path, quiet=True))


def is_heading(text: str) -> bool:
    return delimited.is_short(text) and delimited.named([text], delimited.SOURCE + delimited.TARGET) is not None


def read_trees(corpus: Corpus, sources: str, targets: str) -> None:
    """Sources in CoNLL-U, and a line of text for each."""
    corpus.format = "conllu"
    blocks = conllu.conllu_blocks(read_lines(sources))
    for line, (block, target) in enumerate(zip_longest(blocks, read_lines(targets)), 1):
        if block is None:
            if target.strip():
                raise UserError(f"{targets}, line {line}: this target has no source, "
                                f"since {sources} has fewer sentences. They must be as many.")
            continue
        source, tree = conllu.conllu_sentence(block, sources)
        if target is None:
            raise UserError(f"{sources}, line {block[0][0]}: sentence {line:,} has no target, "
                            f"since {targets} has {line - 1:,} lines. They must be as many.")
        target = corpus.sentence(target, f"line {line}")
        if target:
            corpus.pairs.append(Pair(source, target, tree=tree))
        else:
            corpus.skip("empty sentence", line)


# Tables

def read_table(corpus: Corpus, rows: Iterable[delimited.Row], columns: Sequence[str]) -> None:
    layout, rows = delimited.find_layout(iter(rows), corpus.name, columns)
    corpus.format = layout.format or corpus.format
    corpus.columns = layout.description
    for line, cells in rows:
        if line == layout.header_line:
            continue
        if fault := row_fault(layout, line, cells):
            corpus.skip(fault, line)
            continue
        sources = delimited.members(cells[layout.source]) or [""]
        targets = delimited.members(cells[layout.target]) or [""]
        for source, target in product(sources, targets):
            corpus.add(line, source, target)


def row_fault(layout: delimited.Layout, line: int, cells: list[str]) -> str | None:
    """Why the row is left out, if it is."""
    if not "".join(cells).strip():
        return "blank row"
    if line < layout.header_line:
        return "above the header"
    if cells == layout.header:
        return "repeated header"
    if delimited.is_rule(cells):
        return "ruled line"
    if len(cells) <= max(layout.source, layout.target, layout.label or 0, layout.score or 0):
        return "too few columns"
    if delimited.filled(cells[layout.width:]):
        return "too many columns"
    if layout.label is not None:
        keeps = layout.keeps(cells[layout.label])
        if keeps is None:
            return "unreadable label"
        if not keeps:
            return "not a paraphrase"
    if layout.score is not None:
        return paranmt_fault(cells[layout.source], cells[layout.target], cells[layout.score])
    return None


def paranmt_fault(source: str, target: str, score: str) -> str | None:
    """Paper A, section 5.1: why a scored pair is too noisy or too alike to train on, if it is."""
    value = delimited.number(score)
    if value is None or not 0.6 <= value <= 0.8:
        return "score outside 0.6 to 0.8"
    shorter, longer = sorted((source.lower().split(), target.lower().split()), key=len)
    if len(shorter) < 5 or len(longer) > 30:
        return "not 5 to 30 tokens"
    if len(longer) > 1.5 * len(shorter):
        return "length ratio over 1.5"
    if STRAY_SYMBOL.search(source + " " + target):
        return "markup or stray symbols"
    shared = set(shorter) & set(longer)
    if len(shared) >= 0.9 * len(set(shorter + longer)):
        return "near-copy"
    return None


# JSON

def is_json(path: str) -> bool:
    """Is it meant to be JSON? A comment on top makes it invalid, but the user should hear that, not of tables."""
    lines = (line for line in first_lines(path) if not line.startswith(("#", "//", "```")))
    return bool(JSON_START.match(next(lines, "")))


def is_json_lines(path: str) -> bool:
    """Does a value end with the first line, and another start on the second?"""
    lines = first_lines(path)
    first = next(lines, "")
    second = next(lines, "")
    return first.endswith(("]", "}")) and second != "" and not second.startswith((",", "]", "}"))


def load_json(path: str) -> Any:
    return parse_json("\n".join(read_lines(path, MAX_JSON)), path)


def parse_json(text: str, name: str, line: int = 1) -> Any:
    if text.count("[") + text.count("{") > MAX_NESTING:
        brackets = re.findall(r"[\[\]{}]", JSON_STRING.sub("", text))
        depths = accumulate(1 if bracket in "[{" else -1 for bracket in brackets)
        if max(depths, default=0) > MAX_NESTING:
            raise UserError(f"{name}, line {line}: JSON nested deeper than the limit of {MAX_NESTING}. Flatten it.")
    try:
        return json.loads(text, parse_int=str, parse_float=str, strict=False)  # a number stays as it was written
    except json.JSONDecodeError as error:
        raise UserError(f"{name}, line {line + error.lineno - 1}: not valid JSON ({error.msg}). "
                        "Mend that line.") from None


def read_json(corpus: Corpus, path: str, columns: Sequence[str]) -> None:
    if is_json_lines(path):
        corpus.format = "jsonl"
        lines = enumerate(read_lines(path), 1)
        values = ((line, parse_json(text.strip() or "[]", path, line)) for line, text in lines)
        read_table(corpus, json_rows(values), columns)
        return
    document = load_json(path)
    if is_coco(document):
        corpus.pairs = coco_pairs(corpus, document)
        return
    records = json_records(document, path)
    corpus.format = "jsonl" if records == [document] else "json"
    read_table(corpus, json_rows(enumerate(records, 1)), columns)


def json_records(document: Any, name: str) -> list[Any]:
    """The records of a file that is one JSON value, in any of the ways that pandas and people arrange them."""
    if is_records(document):
        return document
    if not isinstance(document, dict) or not document:
        return [document]
    keys = list(document)
    values = list(document.values())
    if not any(map(delimited.is_short, keys)):  # {sentence: its paraphrases}
        return [[key, value] for key, value in document.items()]
    tables = [key for key in keys if is_records(document[key])]
    if len(tables) > 1:
        raise UserError(f"{name} holds several lists of records: {', '.join(tables[:10])}. Save one in a file alone.")
    if tables:  # {"version": 1, "data": [record, ...]}
        records = document[tables[0]]
        if isinstance(document.get("columns"), list) and all(isinstance(record, list) for record in records):
            return [dict(zip(map(str, document["columns"]), record, strict=False)) for record in records]
        return records
    if all(isinstance(value, list) for value in values):  # {column: [cell, ...]}
        if not any(" " in str(cell) for cells in values for cell in cells):  # one record, with lists of tokens
            return [document]
        if len(set(map(len, values))) > 1:
            raise UserError(f"{name}: the lists {', '.join(keys[:10])} differ in length, so they aren't columns.")
        return [dict(zip(keys, cells, strict=True)) for cells in zip(*values, strict=True)]
    if all(isinstance(value, dict) for value in values):
        rows = list(dict.fromkeys(chain.from_iterable(values)))
        if all(map(str.isdigit, rows)) or delimited.named(keys, delimited.SOURCE) is not None:  # {column: {row: cell}}
            return [{key: document[key].get(row) for key in keys} for row in rows]
        return values  # {row: record}
    return [document]


def is_records(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(member, dict | list) for member in value)


def json_rows(values: Iterable[tuple[int, Any]]) -> Iterator[delimited.Row]:
    """JSON records as the rows of a table. The keys of the first objects are its header, as line 0."""
    values = iter(values)
    head = list(islice(values, delimited.SAMPLE))
    objects = [flatten(value) for _, value in head if isinstance(value, dict)]
    keys = list(dict.fromkeys(chain.from_iterable(objects)))
    if keys:
        yield 0, keys
    for line, value in chain(head, values):
        if isinstance(value, dict):
            fields = flatten(value)
            yield line, [json_cell(fields.get(key)) for key in keys]
        elif isinstance(value, list):
            yield line, [json_cell(member) for member in value]
        else:
            yield line, [json_cell(value)]


def flatten(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"Meta": {"label": 1}} as {"meta.label": 1}."""
    fields = {}
    for key, value in record.items():
        if isinstance(value, dict):
            fields.update(flatten(value, f"{prefix}{key.lower()}."))
        else:
            fields[prefix + key.lower()] = value
    return fields


def json_cell(value: Any) -> str:
    if isinstance(value, list):
        return json.dumps([member for member in value if isinstance(member, str)], ensure_ascii=False)
    return str(value) if isinstance(value, str | bool) else ""


# MSCOCO

def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("annotations"), list)


def read_zip(corpus: Corpus, path: str) -> None:
    """MSCOCO's official archive: train2014 trains and val2014 tests."""
    with open_zip(path) as archive:
        names = [name for name in zip_members(archive) if re.search(r"(^|/)captions_\w+\.json$", name)]
        if not 1 <= len(names) <= 2:
            raise UserError(f"{path} isn't MSCOCO's archive of captions. Unpack it, or save a workbook as CSV.")
        for name, pairs in zip(names, (corpus.pairs, corpus.test), strict=False):
            with archive.open(name) as file:
                text = "\n".join(decode_lines(file, name, MAX_JSON))
            pairs.extend(coco_pairs(corpus, parse_json(text, name)))


def coco_pairs(corpus: Corpus, document: Any) -> list[Pair]:
    """Paper B: four of an image's captions, drawn at random, make two pairs."""
    corpus.format = "coco"
    captions = defaultdict(list)
    try:
        for annotation in document["annotations"]:
            image = str(annotation["image_id"]).removesuffix(".0")
            if caption := corpus.sentence(annotation["caption"] or "", f"image {image}"):
                captions[image].append(caption)
            else:
                corpus.skip("empty caption")
    except (KeyError, TypeError, AttributeError):
        raise UserError(f"{corpus.name}: expected MSCOCO's annotations, each with an image_id and a caption. "
                        "Use a captions_*.json file.") from None
    pairs = []
    for image, texts in captions.items():
        texts.sort()
        random.Random(image).shuffle(texts)
        starts = range(0, min(len(texts) - 1, 4), 2)
        for i in starts:
            others = texts[:i] + texts[i + 2:]
            pairs.append(Pair(texts[i], texts[i + 1], image, tuple(others)))
        for _ in texts[2 * len(starts):]:
            corpus.skip("spare caption")
    return pairs
