"""The commands `generate` and `explain`."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from paraphrase_kit.corpus.conllu import conllu_sentences, peek_conllu
from paraphrase_kit.corpus.delimited import MAX_TITLE_ROWS, looks_like_table, read_rows
from paraphrase_kit.generate.choosing import Answer
from paraphrase_kit.generate.paraphraser import Paraphraser, load
from paraphrase_kit.machine import tune_process
from paraphrase_kit.messages import CONTROL, UserError, note, program, progress, say
from paraphrase_kit.reading import read_lines
from paraphrase_kit.text.cleaning import clean
from paraphrase_kit.writing import FORMULA, check_output, csv_text, is_stream, write_output

LINES = 128  # of a file, that `generate` takes at a time
ADVICE = dict(  # given once for each cause
    evidence="To get such sentences without the checks, add --no-faithful. Read them, since many are wrong.",
    doubt="A larger --doubt admits less likely wordings.",
    unknown=f"For real text, train on real data: {program()} train --model gcn-luong --data quora --preset quick")
SAME_DRAWS = "The other draws gave nothing new, as when a model ignores its z. --temperature 1.5 varies the words."


# A table with a column of sentences, for --column

class InputTable:
    def __init__(self, path: str, name: str) -> None:
        """The header is the first row that has this name, in any case. A title may stand above it."""
        rows = [(line, cells) for line, cells in read_rows(path)[1] if any(map(clean, cells))]
        wanted = clean(name).casefold()
        for top, header in rows[:MAX_TITLE_ROWS]:
            names = [clean(cell).casefold() for cell in header]
            if names.count(wanted) > 1:
                raise UserError(f"{path}, line {top}: several columns are named {name}. Rename all but one.")
            if wanted in names:
                break
        else:
            widest = max((cells for _, cells in rows[:MAX_TITLE_ROWS]), key=len, default=[])
            raise UserError(f"{path} has no column named {name}. --column takes a name from the header of a CSV or "
                            f"TSV file, and this one starts with: {', '.join(widest):.200}")
        self.header = header
        self.column = names.index(wanted)
        self.rows: list[list[str]] = []
        self.lines: list[int] = []  # where each row starts in the file
        width = len(header)
        for line, cells in rows:
            if line <= top or cells == header:
                continue
            if any(map(clean, cells[width:])):
                raise UserError(f"{path}, line {line}: {len(cells)} cells, but the header has {width}. "
                                "Put quotes around a cell that has a comma.")
            self.rows.append(cells[:width] + [""] * (width - len(cells)))
            self.lines.append(line)


@torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)  # it compiles for each shape, and a search has many
def generate(run: Path, sentences: list[str], input: str | None, column: str | None, out: Path | None, drafts: bool,
             scores: bool, as_json: bool, device: str, parser: str | None, **options: Any) -> None:
    as_csv = column is not None or (out is not None and out.suffix.lower() == ".csv")
    if sentences and (input or column):
        raise UserError("give either sentences, or a file with --input.")
    if files := [sentence for sentence in sentences if os.path.isfile(sentence)]:
        raise UserError(f"{files[0]} is a file. To paraphrase its lines, put --input before its name.")
    if as_csv and (drafts or scores or as_json):
        raise UserError("--column and --out FILE.csv write CSV, so they can't go with --drafts, --scores or --json.")
    if drafts and not options["faithful"]:  # drafts are for studying the model as it is
        options |= dict(faithful=False, novel=bool(options["novel"]))
    if out:
        check_output(out)
    table = None if column is None else InputTable(input or "-", column)
    paraphraser = load(run, device, parser=parser)
    tune_process()
    items = [row[table.column] for row in table.rows] if table else sentences or read_input(input or "-")
    results = answers(paraphraser, items, table, options)
    if as_csv:
        write_csv(results, table, out)
        return
    count = options["n"] * (paraphraser.settings.decoders if drafts else 1)
    texts = (json_line(source, answer) if as_json else text_lines(answer, drafts, scores, count)
             for source, answer in results)
    if out:
        write_output(out, "".join(text + "\n" for text in texts))
    else:
        for text in texts:
            say(text)


def answers(paraphraser: Paraphraser, items: Iterable[Any], table: InputTable | None,
            options: dict[str, Any]) -> Iterator[tuple[str, Answer]]:
    """Each input's text with its answer. Standard error is told how far we are, and why an input has none."""
    total = len(items) if isinstance(items, list) else 0  # in a stream, each line is answered as it comes
    items = progress(items, "paraphrasing", "sentences") if total else iter(items)
    causes: Counter[str] = Counter()
    done = 0
    is_told = False  # why an input has fewer paraphrases than were asked for
    while group := list(islice(items, LINES if total else 1)):
        if not done and not table and isinstance(group[0], str) and looks_like_table(group):
            note("The input looks like a table, but each whole line is taken as one sentence. "
                 "To paraphrase one column of CSV or TSV, add --column with its name in the header.")
        for item, answer in zip(group, paraphraser.answers(group, first=done + 1, **options), strict=True):
            yield (item if isinstance(item, str) else item[0]), answer
            done += 1
            if 0 < len(answer.paraphrases) < options["n"] and not is_told:
                why = SAME_DRAWS if options["sample"] else "The other candidates were repeats, or failed a check."
                note(f"Sentence {done} has only {len(answer.paraphrases)} of {options['n']} paraphrases. {why}")
                is_told = True
            if answer.paraphrases:
                continue
            why = f"it {answer.reason or 'has no words'}."
            if answer.candidate:
                why = f"the model's own sentence {answer.reason}.\n    Unchecked: {answer.candidate}"
            if answer.refused or table:  # among lines, an empty one needs no word
                note(f"No answer for {f'line {table.lines[done - 1]}' if table else f'sentence {done}'}: {why}")
            cause = answer.refused or "empty"
            if cause in ADVICE and not causes[cause] and (cause != "unknown" or paraphraser.settings.synthetic):
                note(ADVICE[cause])
            causes[cause] += 1
    if done > 1:
        commonest = ", ".join(f"{cause} ({count:,})" for cause, count in causes.most_common(3))
        because = f" The commonest causes of no answer: {commonest}." if causes else ""
        note(f"Answered {done - causes.total():,} of {done:,}.{because}")


def write_csv(results: Iterable[tuple[str, Answer]], table: InputTable | None, out: Path | None) -> None:
    rows = [table.header if table else ["source", "paraphrase"]]
    for i, (source, answer) in enumerate(results):
        cells, column = (table.rows[i], table.column) if table else ([source], 1)
        rows += [[*cells[:column], found.text, *cells[column + 1:]] for found in answer.paraphrases]
    if guarded := sum(bool(FORMULA.match(cell)) for row in rows for cell in row):
        note(f"Cells that could run as formulas, and so got an apostrophe in front: {guarded:,}.")
    if out:
        delimiter = "\t" if out.suffix.lower() == ".tsv" else ","
        write_output(out, "\ufeff" + csv_text(rows, delimiter))  # the mark tells Excel that it is UTF-8
    else:
        say(csv_text(rows).removesuffix("\n"))


def read_input(path: str) -> Iterable[Any]:
    """Lines, or texts with their trees: a list of a file's, or a stream of what a pipe or the keyboard brings."""
    if path == "-" and sys.stdin.isatty():
        return iter(prompt, None)
    has_trees, lines = peek_conllu(read_lines(path, limit=10**9))
    items: Iterable[Any] = conllu_sentences(lines, path) if has_trees else lines
    return list(items) if os.path.isfile(sys.stdin.fileno() if path == "-" else path) else items


def prompt() -> Any:
    print("> ", end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    return line.rstrip("\n") if line else None


def text_lines(answer: Answer, drafts: bool, scores: bool, count: int) -> str:
    """Each input gets the same `count` of lines, so that the output stays aligned."""
    lines = []
    for option in answer.paraphrases:
        shown = [f"decoder {k}: {draft}" for k, draft in enumerate(option.drafts, 1)] if drafts else [option.text]
        if scores:
            shown[0] = f"{option.score:.3f}\t{shown[0]}"
        lines += shown
    return "\n".join(lines + [""] * (count - len(lines)))


def json_line(source: str, answer: Answer) -> str:
    record = dict(source=source, **answer._asdict())
    record["paraphrases"] = [option._asdict() for option in answer.paraphrases]
    line = json.dumps(record, ensure_ascii=False)
    return CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", line)  # the ones that JSON would leave as they are


def explain(run: Path, sentence: str | None, out: Path, device: str, input: str | None, parser: str | None) -> None:
    if (sentence is None) == (input is None) or (sentence or "").endswith(".conllu"):
        raise UserError("give either a sentence, or a file with --input.")
    check_output(out)
    items: list[Any] = [sentence] if input is None else list(islice(read_input(input), 2)) or [""]
    if len(items) > 1:
        note(f"{input} has several sentences. The page shows the first.")
    write_output(out, load(run, device, parser=parser).explain(items[0]))
    if not is_stream(out):
        say(str(out))
