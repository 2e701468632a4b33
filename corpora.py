"""Files to sentence pairs. The format is told from the content, and each row that is left out is counted."""

import json
import random
import re
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import delimited
import parsing
import toy
from storage import MAX_SENTENCE, UserError, clean, decode_lines, read_lines

BUILT_IN = ("toy", "attachment")  # synthetic corpora, made by toy.py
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


class TreePair(Pair):
    """A pair whose source comes with its tokens and tree, so that it needs no parser."""
    tree: parsing.Sentence

    def __new__(cls, source: str, target: str, tree: parsing.Sentence) -> "TreePair":
        pair = super().__new__(cls, source, target)
        pair.tree = tree
        return pair

    def __reduce__(self) -> tuple[Any, ...]:
        return TreePair, (self.source, self.target, self.tree)


@dataclass
class Corpus:
    name: str
    format: str = ""
    pairs: list[Pair] = field(default_factory=list)
    test: list[Pair] = field(default_factory=list)  # only where the corpus has a test set of its own
    skipped: Counter[str] = field(default_factory=Counter)
    lines: dict[str, list[int]] = field(default_factory=dict)  # the first few lines skipped for each reason

    def skip(self, reason: str, line: int | None = None) -> None:
        self.skipped[reason] += 1
        if line and self.skipped[reason] <= 3:
            self.lines.setdefault(reason, []).append(line)

    def add(self, line: int, source: str, target: str) -> None:
        source, target = self.sentence(source, f"line {line}"), self.sentence(target, f"line {line}")
        if not (source and target):
            self.skip("empty sentence" if source or target else "blank row", line)
        else:
            self.pairs.append(Pair(source, target))

    def sentence(self, text: str, where: str) -> str:
        if len(text := clean(text)) > MAX_SENTENCE:
            raise UserError(f"{self.name}, {where}: a sentence is over the limit of {MAX_SENTENCE:,} characters. "
                            "Split or remove it.")
        return text

    def summary(self) -> str:
        report = [f"{self.name}: {len(self.pairs) + len(self.test):,} pairs ({self.format})"]
        for reason, count in self.skipped.items():
            lines = ", ".join(map(str, self.lines.get(reason, []))) + (", ..." if count > 3 else "")
            report.append(f"  skipped {count:,}: {reason}" + (f" (line {lines})" if reason in self.lines else ""))
        return "\n".join(report)


def read(paths: Sequence[str], columns: Sequence[str] = ()) -> Corpus:
    """The pairs of a named corpus, of one file, or of two files."""
    corpus = Corpus(" and ".join(paths))
    if list(paths) == ["toy"]:
        return Corpus("toy", "built-in, synthetic", [Pair(*pair) for pair in toy.pairs()])
    if list(paths) == ["attachment"]:
        pairs: list[Pair] = [TreePair(source, target, parsing.Sentence(tokens, heads, labels))
                             for source, target, tokens, heads, labels in toy.attachment()]
        return Corpus("attachment", "built-in, synthetic", pairs)
    if list(paths) in (["quora"], ["coco"]) and not Path(paths[0]).is_file():
        import downloads
        paths = [str(downloads.fetch(paths[0]))]
    if len(paths) > 2:
        raise UserError(f"{len(paths)} files given. Give one file of pairs, or two aligned files.")
    if len(paths) == 1 and Path(paths[0]).is_file() and zipfile.is_zipfile(paths[0]):
        read_zip(corpus, paths[0])
    elif parsing.is_conllu(paths[-1]):
        raise UserError(f"{paths[-1]} is CoNLL-U, which holds trees but no paraphrases. Give the trees first, and then "
                        "a text file with a target a line: SOURCES.conllu TARGETS.txt")
    elif parsing.is_conllu(paths[0]):
        read_trees(corpus, *paths)
    elif len(paths) == 1:
        read_file(corpus, paths[0], columns)
    elif all(is_json(path) for path in paths):  # MSCOCO's two official files, in either order
        train, test = sorted(paths, key=lambda path: "train" not in Path(path).name)
        corpus.pairs, corpus.test = (coco_pairs(corpus, parse_json("\n".join(read_lines(path, MAX_JSON)), path))
                                     for path in (train, test))
    else:
        read_aligned(corpus, *paths)
    return corpus


def is_json(path: str) -> bool:
    """Is it meant to be JSON? A comment on top makes it invalid, but the user should hear that, not of tables."""
    lines = (line for line in read_lines(path, MAX_JSON) if line.strip() and not line.startswith(("#", "//", "```")))
    return bool(JSON_START.match(next(lines, "")))


def read_file(corpus: Corpus, path: str, columns: Sequence[str]) -> None:
    if path == "-" or (Path(path).exists() and not Path(path).is_file() and not Path(path).is_dir()):
        raise UserError(f"{path} is a pipe, and a corpus is read more than once. Save it to a file first.")
    if is_json(path):
        return read_json(corpus, path, columns)
    corpus.format, rows = delimited.read_rows(path)
    read_table(corpus, rows, columns)


def read_aligned(corpus: Corpus, sources: str, targets: str) -> None:
    corpus.format = "aligned text"
    for line, (source, target) in enumerate(zip_longest(read_lines(sources), read_lines(targets)), 1):
        if (source is None and target.strip()) or (target is None and source.strip()):
            a, b = (sum(1 for _ in read_lines(path)) for path in (sources, targets))
            raise UserError(f"{sources} has {a:,} lines but {targets} has {b:,}. Aligned files need as many.")
        corpus.add(line, source or "", target or "")


def read_trees(corpus: Corpus, sources: str, targets: str) -> None:
    """Sources in CoNLL-U, and a line of text for each."""
    corpus.format = "conllu"
    blocks = parsing.conllu_blocks(read_lines(sources))
    for line, (block, target) in enumerate(zip_longest(blocks, read_lines(targets)), 1):
        if block is None:
            if target.strip():
                raise UserError(f"{targets}, line {line}: this target has no source, "
                                f"since {sources} has fewer sentences. They must be as many.")
            continue
        source, tree = parsing.conllu_sentence(block, sources)
        if target is None:
            raise UserError(f"{sources}, line {block[0][0]}: sentence {line:,} has no target, "
                            f"since {targets} has {line - 1:,} lines. They must be as many.")
        target = corpus.sentence(target, f"line {line}")
        if target:
            corpus.pairs.append(TreePair(source, target, tree))
        else:
            corpus.skip("empty sentence", line)


def read_table(corpus: Corpus, rows: Iterable[delimited.Row], columns: Sequence[str]) -> None:
    layout, rows = delimited.find_layout(iter(rows), corpus.name, columns)
    corpus.format = layout.format or corpus.format
    for line, cells in rows:
        if not any(cell.strip() for cell in cells):
            corpus.skip("blank row", line)
        elif line < layout.header_line:
            corpus.skip("above the header", line)
        elif cells == layout.header:
            if line > layout.header_line:
                corpus.skip("repeated header", line)
        elif len(cells) <= max(layout.source, layout.target, layout.label or 0, layout.score or 0):
            corpus.skip("too few columns", line)
        elif any(cell.strip() for cell in cells[layout.width:]):
            corpus.skip("too many columns", line)
        elif layout.label is not None and not (label := delimited.truth(cells[layout.label])):
            corpus.skip("unreadable label" if label is None else "not a paraphrase", line)
        elif layout.score is not None and (
                fault := paranmt_fault(cells[layout.source], cells[layout.target], cells[layout.score])):
            corpus.skip(fault, line)
        else:
            corpus.add(line, cells[layout.source], cells[layout.target])


def paranmt_fault(source: str, target: str, score: str) -> str | None:
    """Paper A, section 5.1: why a scored pair is too noisy or too alike to train on, if it is."""
    value = delimited.number(score)
    if value is None or not 0.6 <= value <= 0.8:
        return "score outside 0.6 to 0.8"
    a, b = sorted((source.lower().split(), target.lower().split()), key=len)
    if len(a) < 5 or len(b) > 30:
        return "not 5 to 30 tokens"
    if len(b) > 1.5 * len(a):
        return "length ratio over 1.5"
    if STRAY_SYMBOL.search(source + " " + target):
        return "markup or stray symbols"
    return "near-copy" if len(set(a) & set(b)) >= 0.9 * len(set(a) | set(b)) else None


def parse_json(text: str, name: str, line: int = 1) -> Any:
    if text.count("[") + text.count("{") > MAX_NESTING:
        brackets = re.findall(r"[\[\]{}]", JSON_STRING.sub("", text))
        if max(accumulate(1 if bracket in "[{" else -1 for bracket in brackets), default=0) > MAX_NESTING:
            raise UserError(f"{name}, line {line}: JSON nested deeper than the limit of {MAX_NESTING}. Flatten it.")
    try:
        return json.loads(text, parse_int=str, parse_float=str, strict=False)  # a number stays as it was written
    except json.JSONDecodeError as error:
        raise UserError(f"{name}, line {line + error.lineno - 1}: not valid JSON ({error.msg}). "
                        "Mend that line.") from None


def read_json(corpus: Corpus, path: str, columns: Sequence[str]) -> None:
    lines = ((number, line) for number, line in enumerate(read_lines(path, MAX_JSON), 1) if line.strip())
    (_, first), second = next(lines), next(lines, None)
    values: Iterable[tuple[int, Any]]
    if second and first.rstrip()[-1] in "]}" and second[1].lstrip()[0] not in ",]}":
        corpus.format = "jsonl"
        values = ((n, parse_json(line, path, n) if line.strip() else []) for n, line in enumerate(read_lines(path), 1))
    else:
        whole = parse_json("\n".join(read_lines(path, MAX_JSON)), path)
        if isinstance(whole, dict) and isinstance(whole.get("annotations"), list):
            corpus.pairs = coco_pairs(corpus, whole)
            return
        many = isinstance(whole, list) and not any(isinstance(value, str) for value in whole)
        corpus.format, values = "json" if many else "jsonl", enumerate(whole if many else [whole], 1)
    read_table(corpus, json_rows(values), columns)


def json_rows(values: Iterable[tuple[int, Any]]) -> Iterator[delimited.Row]:
    """JSON records as the rows of a table. The keys of the first objects are its header."""
    values = iter(values)
    head = [value for _, value in zip(range(delimited.SAMPLE), values, strict=False)]
    keys = list(dict.fromkeys(key.lower() for _, value in head if isinstance(value, dict) for key in value))
    if keys:
        yield 0, keys
    for line, value in chain(head, values):
        if isinstance(value, dict):
            value = list(map({key.lower(): cell for key, cell in value.items()}.get, keys))
        cells = value if isinstance(value, list) else [value]
        yield line, [str(cell) if isinstance(cell, str | bool) else "" for cell in cells]


def read_zip(corpus: Corpus, path: str) -> None:
    """MSCOCO's official archive: train2014 trains and val2014 tests."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = sorted(name for name in archive.namelist() if re.search(r"(^|/)captions_\w+\.json$", name))
            if not 1 <= len(names) <= 2:
                raise UserError(f"{path} isn't MSCOCO's archive of captions. Unpack it, or save a workbook as CSV.")
            for name, pairs in zip(names, (corpus.pairs, corpus.test), strict=False):
                with archive.open(name) as file:
                    pairs += coco_pairs(corpus, parse_json("\n".join(decode_lines(file, name, MAX_JSON)), name))
    except (zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path} is damaged ({error}). Fetch it again.") from error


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
        pairs += [Pair(texts[i], texts[i + 1], image, (*texts[:i], *texts[i + 2:])) for i in starts]
        for _ in texts[2 * len(starts):]:
            corpus.skip("spare caption")
    return pairs
