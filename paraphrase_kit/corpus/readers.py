"""Files to sentence pairs. The format is told from the content, and each row that is left out is counted."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from data import Sentence
from paraphrase_kit.corpus import conllu, delimited, downloads, json_records, mscoco, toy
from paraphrase_kit.corpus.alignment import warn_of_slip
from paraphrase_kit.corpus.columns import SOURCE, TARGET, filled, is_named
from paraphrase_kit.corpus.pairs import Corpus, Pair
from paraphrase_kit.corpus.rows import read_table
from paraphrase_kit.messages import UserError, progress
from paraphrase_kit.reading import read_lines, zip_members
from paraphrase_kit.text.cleaning import MAX_SENTENCE

FROM_PYTHON = ".list.src", ".list.ref"  # the files in which a run keeps the list of pairs that `fit` was given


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
    try:
        read_files(corpus, paths, columns)
    except RecursionError:
        raise UserError(f"{corpus.name}: its JSON is nested too deeply. Flatten it.") from None
    return corpus


def kind_of(path: str) -> str:
    """What a first look at the file shows: zip, conllu, json, table or text."""
    if zip_members(path):
        return "zip"
    lines = islice(read_lines(path, limit=10**9, quiet=True), delimited.SAMPLE)
    head = [line[:MAX_SENTENCE] for line in lines if line.strip()]
    if conllu.peek_conllu(head)[0]:
        return "conllu"
    if delimited.is_json(head):
        return "json"
    return "table" if delimited.looks_like_table(head) else "text"


def read_files(corpus: Corpus, paths: Sequence[str], columns: Sequence[str]) -> None:
    kinds = ["text" if path.endswith(FROM_PYTHON) else kind_of(path) for path in paths]
    documents = [json_records.json_values(path) for path in paths] if set(kinds) == {"json"} else []
    if kinds[-1] == "conllu":
        raise UserError(f"{paths[-1]} is CoNLL-U, which holds trees but no paraphrases. Give the trees first, and "
                        "then a text file with a target a line: SOURCES.conllu TARGETS.txt")
    if kinds == ["zip"]:
        mscoco.read_captions(corpus, mscoco.unzipped(paths[0]))
    elif any(map(mscoco.is_coco, documents)):
        mscoco.read_captions(corpus, zip(paths, documents, strict=True))
    elif kinds == ["json"]:
        corpus.format = "json" if len(documents[0]) == 1 else "jsonl"
        read_table(corpus, json_records.json_rows(documents[0], paths[0]), columns)
    elif len(paths) == 1:
        corpus.format, rows = delimited.read_rows(paths[0])
        read_table(corpus, rows, columns, is_prose=kinds == ["text"])
    elif kinds in (["text", "text"], ["conllu", "text"]):
        read_aligned(corpus, paths[0], paths[1], has_trees=kinds[0] == "conllu")
    else:
        raise UserError(f"{paths[0] if kinds[1] == 'text' else paths[1]} holds records or columns, but of two files "
                        "each must hold one sentence a line. Give one file of pairs: join them, or give the other as "
                        "--dev or --test.")


def read_aligned(corpus: Corpus, first: str, second: str, has_trees: bool) -> None:
    """The second file has a line for each source in the first."""
    corpus.format = "conllu" if has_trees else "aligned text"
    stream: Iterable[tuple[str, Sentence | None]]
    stream = conllu.read_conllu(first) if has_trees else ((line, None) for line in read_lines(first))
    sources = list(progress(stream, f"reading {first}", "sentences"))
    targets = list(read_lines(second))
    spare = [text for text, _ in sources[len(targets):]] + targets[len(sources):]
    if filled(spare):
        raise UserError(f"{first} has {len(sources):,} sources but {second} has {len(targets):,} lines. "
                        "Aligned files need as many.")
    warn_of_slip(corpus.name, [text for text, _ in sources], targets)
    for line, ((source, tree), target) in enumerate(zip(sources, targets, strict=False), 1):
        if line == 1 and all(is_named(side, SOURCE, TARGET) and side[-1] not in ".?!" for side in (source, target)):
            corpus.skip("header", line)
        else:
            corpus.add(line, source, target, tree)
