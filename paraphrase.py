"""Neural paraphrase generation: a syntactic GCN (Chi and Xiang 2021) and ReDecode (Aggarwal et al. 2018).

    python paraphrase.py train --model gcn
    python paraphrase.py generate runs/gcn-toy "The teacher bought the piano after lunch."

From Python: paraphrase.fit(pairs, model="gcn").generate(["The teacher bought the piano after lunch."], n=3)
"""

# This file has three parts: the plain story, the Python interface, and the commands. Each function imports what it
# needs, so that --help, score and inspect start without torch and spaCy.
from __future__ import annotations

import argparse
import dataclasses
import importlib.util
import io
import json
import os
import queue
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    import torch

    from data import Dataset, Vocabulary
    from gcn import Seq2Seq
    from generation import Answer, Paraphraser, Parts
    from hyperparameters import Settings
    from parsing import Sentence
    from redecode import ReDecode


# The plain story, from pairs to a score. Run it: python -c "import paraphrase; print(paraphrase.story())"

def story(count: int = 3000, epochs: int = 8) -> float:
    """Train paper A's model on synthetic pairs, and return its BLEU on pairs that it hasn't seen."""
    import corpora
    import data
    import gcn
    import hyperparameters
    import metrics

    settings = hyperparameters.resolve(model="gcn", epochs=epochs)
    pairs = corpora.read(["toy"]).pairs[:count]  # a sentence and its paraphrase, as text
    examples = data.parse_all(pairs, settings)   # their tokens, and the source's tree
    test_set = examples[:count // 10]
    train_set = data.Examples((example.source, example.target.tokens) for example in examples[count // 10:])

    vocabulary = data.Vocabulary.build(train_set, settings.min_count)
    model = gcn.Seq2Seq(settings, len(vocabulary), len(vocabulary.labels))
    plain_training(model, data.Dataset(train_set, vocabulary), settings)

    outputs = [plain_greedy(model, vocabulary, example.source, settings.max_length) for example in test_set]
    references = [[example.target.words] for example in test_set]
    return metrics.bleu(outputs, references)


def plain_training(model: Seq2Seq | ReDecode, dataset: Dataset, settings: Settings) -> None:
    """`training.Trainer` is this loop, with a development set and checkpoints."""
    import torch
    optimizer = torch.optim.Adam(model.parameters(), settings.learning_rate)
    model.train()  # dropout on
    for epoch in range(settings.epochs):
        for rows in dataset.epoch(settings.batch_size, seed=[settings.seed, epoch]):
            loss, _ = model(dataset.batch(rows))  # how unlikely the model finds the references
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    model.eval()  # dropout off


def plain_greedy(model: Seq2Seq | ReDecode, vocabulary: Vocabulary, source: Sentence, max_length: int) -> list[str]:
    """Write the likeliest word, again and again. `search.search` does it for many sentences at once, or with a beam."""
    import numpy as np
    import torch

    from data import BOS, EOS, PAD, Dataset, Examples
    batch = Dataset(Examples([(source, [])]), vocabulary).batch(np.array([0]))  # one source, and no reference
    state, _ = model.start(batch.source)
    words = [BOS]
    for i in range(max_length):
        log_p, _, state = model.step(state, torch.tensor([words[-1]]))
        ruled_out = [PAD, BOS, EOS] if i == 0 else [PAD, BOS]  # no sentence is empty
        word = int(log_p[0].index_fill(0, torch.tensor(ruled_out), -torch.inf).argmax())
        if word == EOS:
            break
        words.append(word)
    return vocabulary.decode(words[1:], source.tokens)


# ----------------------------------------------------------------------------------------------------------------------
# The story ends here. The Python interface:
# ----------------------------------------------------------------------------------------------------------------------

HERE = Path(__file__).resolve().parent
MODULES = ("corpora data delimited downloads evaluation experiments fast figures gcn generation hyperparameters "
           "launch lexicon measurements metrics parsing redecode reports results_tables runfolder search splits "
           "storage text toy training wordvectors")
LINES = 512      # that `generate` reads before it answers,
PATIENCE = 0.05  # unless a pipe brings no further line for this many seconds


def fit(pairs: Any = None, model: str | None = None, out: str | os.PathLike[str] | None = None,
        parts: Parts | None = None, resume: bool = False, device: str | torch.device = "auto",
        checkpoint_seconds: float = 120, **flags: Any) -> Paraphraser:
    """Train and score a run, as the `train` command does, and open it.

    `pairs` are (source, target) strings, or what --data takes. `parts` may name classes of your own for "gcn" and
    "attention". Any other flag of `train` goes by its field's name in hyperparameters.Settings.
    """
    check_modules()
    from storage import UserError
    if pairs is not None and "data" in flags:
        raise UserError("give pairs or data, not both.")
    for name, value, kind in [("out", out or "", str | os.PathLike), ("resume", resume, bool),
                              ("checkpoint_seconds", checkpoint_seconds, int | float)]:
        if not isinstance(value, kind):
            raise UserError(f"{name} can't be {value!r}.")

    import evaluation
    import launch
    if model is not None:
        flags["model"] = model
    if pairs is not None:
        flags["data"] = launch.as_paths("pairs", pairs)
    for name in "dev", "test":
        if name in flags and not (isinstance(flags[name], tuple) and flags[name] == ()):
            flags[name] = launch.as_paths(name, flags[name])
    try:
        with launch.as_guest():
            run = launch.train(flags, Path(out) if out else None, resume, device, checkpoint_seconds, parts)
            if launch.RANK == 0:
                evaluation.evaluate(run, device=device, save=True, parts=parts)
            return load(run, device, parts)
    except UserError as error:
        raise UserError(with_argument_names(str(error))) from error.__cause__


def with_argument_names(message: str) -> str:
    """A message that names flags, for a caller of `fit`: --batch-size becomes batch_size."""
    from hyperparameters import Settings, flag_name
    arguments = {"--out": "out", "--resume": "resume=True", "--device": "device"}
    for setting in dataclasses.fields(Settings):
        arguments[flag_name(setting.name)] = setting.name
        arguments[flag_name("no_" + setting.name)] = f"{setting.name}=False"
    return re.sub(r"(?<!\S)--[a-z-]+", lambda flag: arguments.get(flag[0], flag[0]), message)


def load(run: str | os.PathLike[str], device: str | torch.device = "auto", parts: Parts | None = None,
         parser: str | None = None) -> Paraphraser:
    """Open a run. The result has `generate(sentences, n=1, ...)`, `trace(sentence)` and `explain(sentence)`.

    `parts` are the classes that the run was trained with, if any. `parser` is for a spaCy pipeline that has moved.
    """
    check_modules()
    from generation import Paraphraser
    return Paraphraser.load(Path(run), device, parts, parser)


def measure(outputs: Iterable[str], references: Iterable[str | Sequence[str]], sources: Iterable[str] | None = None,
            tokenize: str = "13a", lowercase: bool = False, straight_quotes: bool = False,
            wordnet: str | None = None) -> dict[str, Any]:
    """What `score --json` prints, from strings. Each output has one reference, or a list of them."""
    check_modules()
    import metrics
    from lexicon import find_wordnet
    from storage import MAX_SENTENCE, UserError, clean
    if tokenize not in ("13a", "none"):
        raise UserError(f'tokenize must be "13a" or "none", not {tokenize!r}.')

    def items(name: str, value: Any) -> list[Any]:
        if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
            raise UserError(f"{name} must be a list of sentences, not {value!r:.40}.")
        return list(value)

    def tokens(name: str, text: Any) -> list[str]:
        if not isinstance(text, str) or len(text) > MAX_SENTENCE:
            raise UserError(f"{name} must be a string of at most {MAX_SENTENCE:,} characters, not {text!r:.40}.")
        text = clean(text, straight_quotes)
        if lowercase:
            text = text.lower()
        return list(metrics.tokenize_13a(text)) if tokenize == "13a" else text.split()

    hyps = [tokens(f"outputs[{i}]", text) for i, text in enumerate(items("outputs", outputs))]
    refs = []
    for i, reference in enumerate(items("references", references)):
        name = f"references[{i}]"
        texts = [reference] if isinstance(reference, str) else items(name, reference)
        if not texts:
            raise UserError(f"{name} is empty. Each output needs a reference.")
        refs.append([tokens(name, text) for text in texts])
    srcs = None
    if sources is not None:
        srcs = [tokens(f"sources[{i}]", text) for i, text in enumerate(items("sources", sources))]
    for name, others in ("references", refs), ("sources", srcs):
        if others is not None and len(others) != len(hyps):
            raise UserError(f"there are {len(hyps)} outputs but {len(others)} {name}. Give one for each output.")

    quotes = "-straight" if straight_quotes else ""
    case = "lower" if lowercase else "mixed"
    return metrics.score(hyps, refs, srcs, find_wordnet(wordnet), f"tok:{tokenize}{quotes}|case:{case}")


def check_modules() -> None:
    for name in MODULES.split():
        spec = importlib.util.find_spec(name)
        if spec and Path(spec.origin or "").resolve().parent != HERE:
            raise ImportError(f"{spec.origin or name} hides paraphrase's own module `{name}`. Rename it, or use the "
                              "`paraphrase` command, which isn't affected.")


# ----------------------------------------------------------------------------------------------------------------------
# The commands. Each is a function whose parameters are its flags, and under it a function that declares them.
# ----------------------------------------------------------------------------------------------------------------------

def train(out: Path | None, resume: bool, device: str, checkpoint_seconds: float, **flags: Any) -> None:
    """train a model, then score it on the test set"""
    import evaluation
    import launch
    import reports
    import runfolder
    from storage import note
    run = launch.train(flags, out, resume, device, checkpoint_seconds)
    if launch.RANK > 0:
        return
    say(reports.evaluation(evaluation.evaluate(run, device=device, save=True)))

    settings, _ = runfolder.read_run(run)
    if settings.given_trees:
        example = f"--input {run / 'test.conllu'}"
    elif settings.synthetic:
        example = '"The teacher bought the piano after lunch."'
    else:
        example = '"How can I learn to cook?"'
    note(f"\nTry it: {program()} generate {run} {example}")
    if settings.synthetic:
        note("This corpus is synthetic, so its scores say nothing about the papers. For real data, use --data FILE "
             f"or:\n  {program()} train --model gcn --data quora --preset quick")


def train_flags(p: Parser) -> None:
    p.flag("--out", "the run's folder [runs/MODEL-DATA]", type=Path, metavar="RUN")
    p.switch("--resume", "go on from the run's last checkpoint")
    p.flag("--checkpoint-seconds", "save this often between evaluations", type=float, default=120, metavar="S")
    device_flag(p)
    add_settings(p)


def add_settings(parser: argparse.ArgumentParser) -> None:
    """A flag for each field of Settings. One that isn't given is left out, so that the model and preset can fill it."""
    from hyperparameters import Settings, flag_name
    groups = {"AB": parser.add_argument_group("settings (a model or preset may change the defaults)"),
              "A": parser.add_argument_group("rnn and gcn only"),
              "B": parser.add_argument_group("vae-* and redecode only")}
    for setting in dataclasses.fields(Settings):
        default = setting.default
        kind: dict[str, Any]
        if isinstance(default, bool):
            kind = dict(action=argparse.BooleanOptionalAction)
        elif isinstance(default, tuple):
            kind = dict(nargs="+", metavar="X")
            default = " ".join(default)
        elif setting.metadata["choices"]:
            kind = dict(type=setting.type, choices=setting.metadata["choices"])
        else:
            kind = dict(type=setting.type, metavar="X")
        help = setting.metadata["help"]
        if default != "":
            help += f" [{default}]"
        group = groups[setting.metadata["paper"]]
        group.add_argument(flag_name(setting.name), dest=setting.name, default=argparse.SUPPRESS, help=help, **kind)


def generate(run: Path, sentences: list[str], input: str | None, drafts: bool, scores: bool, as_json: bool, device: str,
             seed: int | None, parser: str | None = None, **options: Any) -> None:
    """paraphrase sentences: the arguments, a file, or standard input"""
    from fast import tune_process
    from storage import UserError, note
    if sentences and input:
        raise UserError("give sentences or --input, not both.")
    paraphraser = load(run, device, parser=parser)
    tune_process()
    checked = bool(options.get("faithful") or options.get("keep"))
    lines_each = options["n"] * (paraphraser.settings.decoders if drafts else 1)
    done = 0
    refused = 0
    for items in [sentences] if sentences else read_input(input):
        answers = paraphraser.answers(items, seed=seed, first=done + 1, **options)
        for item, answer in zip(items, answers, strict=True):
            if as_json:
                say(json_line(item, answer, checked))
            else:
                lines = text_lines(answer, drafts, scores)
                blanks = [""] * (lines_each - len(lines))  # each input has as many lines, so the output stays aligned
                say("\n".join(lines + blanks))
            if answer.refused:
                refused += 1
        done += len(items)
    if checked:
        note(f"{refused:,} of {done:,} inputs got no answer that passes the checks.")


def generate_flags(p: Parser) -> None:
    run_flags(p)
    p.flag("sentences", "what to paraphrase", nargs="*")
    p.flag("--input", "a file with one sentence a line, or trees in CoNLL-U", metavar="FILE")
    p.flag("-n", "different paraphrases of each sentence, one a line", type=int, default=1)
    search_flags(p)
    p.switch("--novel", "leave out paraphrases that only repeat the input")
    p.switch("--faithful", "give an answer that passes the checks of its meaning, or none")
    p.flag("--keep", "a phrase that must come through as it is; repeat it for several", action="append", default=[],
           metavar="TEXT")
    p.switch("--sample", "draw z (vae-*, redecode) or the words (rnn, gcn) at random")
    p.flag("--temperature", "draw the words, more boldly above 1", type=float, metavar="T")
    p.flag("--seed", "make the draws repeatable", type=int)
    p.switch("--drafts", "show each decoder's sentence")
    p.switch("--scores", "start each paraphrase with its score and a tab")
    p.switch("--json", "print JSON", dest="as_json")


def read_input(path: str | None) -> Iterator[list[Any]]:
    """The sentences of a file or of standard input, some hundreds at a time: lines, or texts with their trees."""
    from parsing import conllu_sentences, peek_conllu
    from storage import note, read_lines
    from text import looks_like_table
    if not path and sys.stdin.isatty():
        for line in iter(prompt, None):
            yield [line]
        return
    name = path or "standard input"
    has_trees, lines = peek_conllu(read_lines(path or "-", limit=10**9))
    items: Iterator[Any] = conllu_sentences(lines, name) if has_trees else lines
    is_file = path and Path(path).is_file()
    groups = iter(lambda: list(islice(items, LINES)), []) if is_file else as_they_come(items)
    for number, group in enumerate(groups):
        if number == 0 and not has_trees and looks_like_table(group):
            note(f"{name} looks like a table, but each whole line is taken as one sentence. To give one column: "
                 f"{program()} inspect FILE --pairs | cut -f 1 | {program()} generate RUN")
        yield group


def as_they_come(items: Iterator[Any]) -> Iterator[list[Any]]:
    """Groups of the items, where no item waits for one that a pipe has yet to bring."""
    arrived: queue.Queue[Any] = queue.Queue(LINES)

    def read() -> None:
        try:
            for item in items:
                arrived.put(item)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    group: list[Any] = []
    while True:
        try:
            item = arrived.get(timeout=PATIENCE)
        except queue.Empty:
            is_due = True
        else:
            if item is None or isinstance(item, Exception):
                break
            group.append(item)
            is_due = len(group) == LINES
        if group and is_due:
            yield group
            group = []
    if group:
        yield group
    if item is not None:
        raise item


def prompt() -> Any:
    print("> ", end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    return line.rstrip("\n") if line else None


def text_lines(answer: Answer, drafts: bool, scores: bool) -> list[str]:
    lines = []
    for option in answer.paraphrases:
        shown = [f"decoder {k}: {draft}" for k, draft in enumerate(option.drafts, 1)] if drafts else [option.text]
        if scores:
            shown[0] = f"{option.score:.3f}\t{shown[0]}"
        lines += shown
    return lines


def json_line(item: str | tuple[str, Sentence], answer: Answer, checked: bool) -> str:
    from storage import CONTROL
    record: dict[str, Any] = dict(source=item if isinstance(item, str) else item[0],
                                  paraphrases=[option._asdict() for option in answer.paraphrases])
    if checked:
        record["refused"] = answer.refused
    line = json.dumps(record, ensure_ascii=False)
    return CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", line)  # the ones that JSON would leave as they are


def evaluate(as_json: bool, **options: Any) -> None:
    """score a run beside the baseline that copies its input"""
    import evaluation
    import reports
    from fast import tune_process
    tune_process()
    result = evaluation.evaluate(**options)
    say(json.dumps(result) if as_json else reports.evaluation(result))


def evaluate_flags(p: Parser) -> None:
    run_flags(p)
    p.flag("--on", "which of the run's held-out sets", choices=["test", "dev"], default="test")
    p.flag("--data", "score every pair of this corpus instead", nargs="+", default=[], metavar="PATH")
    columns_flag(p)
    search_flags(p)
    p.switch("--replace-unk", "avoid <unk> as `generate` does")
    p.switch("--all-references", "MSCOCO: score against all of an image's other captions")
    p.switch("--paper-b-view", "score without punctuation, on pairs of at most 15 words")
    p.switch("--leak-reference", "diagnostic: also score with drafts that were fed the reference")
    wordnet_flag(p)
    p.switch("--json", "print JSON", dest="as_json")


def score(hyp: str, ref: list[str], src: str | None, tokenize: str, lowercase: bool, straight_quotes: bool,
          wordnet: str | None, as_json: bool) -> None:
    """score any system's output files"""
    import reports
    from storage import clean, note
    texts = read_side_by_side([hyp, *ref, src] if src else [hyp, *ref])
    with_curly_quotes = []
    for path, lines in texts.items():
        if any(clean(line) != clean(line, straight_quotes) for line in lines):
            with_curly_quotes.append(path)
    if 0 < len(with_curly_quotes) < len(texts):
        note("Only some of these files have curly quotes, which don't match straight ones. "
             "Add --straight-quotes to merge the two.")

    references = list(zip(*(texts[path] for path in ref), strict=True))
    result = measure(texts[hyp], references, texts[src] if src else None, tokenize, lowercase, straight_quotes, wordnet)
    if as_json:
        say(json.dumps(result))
        return
    precisions = "/".join(f"{precision:.2f}" for precision in result["precisions"])
    say(reports.scores_table({hyp: result}))
    say(f"\nBLEU's precisions {precisions}, brevity penalty {result['brevity_penalty']:.3f}\n{result['signature']}")


def score_flags(p: Parser) -> None:
    p.flag("--hyp", "the system's output, one sentence a line", required=True, metavar="FILE")
    p.flag("--ref", "the references; repeat it for several", required=True, action="append", metavar="FILE")
    p.flag("--src", "the system's input, for self-BLEU and iBLEU", metavar="FILE")
    p.flag("--tokenize", "none splits at white space", choices=["13a", "none"], default="13a")
    p.switch("--lowercase", "ignore case")
    p.switch("--straight-quotes", "read curly quotes as straight ones, which sacreBLEU doesn't")
    wordnet_flag(p)
    p.switch("--json", "print JSON", dest="as_json")


def read_side_by_side(paths: list[str]) -> dict[str, list[str]]:
    """Each file's lines. They must be as many, but for blank lines at the end."""
    from storage import MAX_SENTENCE, UserError, clean, note, read_lines
    texts = {path: list(read_lines(path, MAX_SENTENCE)) for path in dict.fromkeys(paths)}
    shortest = min(texts, key=lambda path: len(texts[path]))
    count = len(texts[shortest])
    for path, lines in texts.items():
        extra = lines[count:]
        if any(clean(line) for line in extra):
            raise UserError(f"{path} has {len(lines)} lines but {shortest} has {count}. They must match line for line.")
        if extra:
            note(f"{path}: skipped {len(extra)} blank lines at the end, which {shortest} doesn't have.")
            del lines[count:]
    return texts


def inspect(path: list[str], columns: list[str], pairs: bool, export: Path | None, split: str, as_json: bool) -> None:
    """show how a corpus is read, or export its splits"""
    import corpora
    from storage import printable
    if export:
        export_splits(path, columns, split, export)
        return
    corpus = corpora.read(path, columns)
    found = corpus.pairs + corpus.test
    if pairs:
        rows = (f"{pair.source}\t{pair.target}\n" for pair in found)
        sys.stdout.writelines(map(printable, rows) if sys.stdout.isatty() else rows)
    elif as_json:
        say(json.dumps(dict(format=corpus.format, pairs=len(found), skipped=corpus.skipped, first_lines=corpus.lines)))
    else:
        say(corpus.summary())
        for pair in found[:3]:
            say(f"\n{pair.source}\n{pair.target}")


def inspect_flags(p: Parser) -> None:
    p.flag("path", "toy, attachment, quora, coco, a file of pairs, or two aligned files", nargs="+")
    columns_flag(p)
    p.switch("--pairs", "print the pairs as read, and nothing else")
    p.flag("--export", "write train, dev and test there, as aligned .src and .ref files", type=Path, metavar="DIR")
    p.flag("--split", "for --export", choices=["random", "disjoint"], default="random")
    p.switch("--json", "print JSON", dest="as_json")


def export_splits(paths: list[str], columns: list[str], split: str, folder: Path) -> None:
    from hyperparameters import resolve
    from runfolder import is_taken
    from splits import read_splits
    from storage import UserError, write_text
    if is_taken(folder):
        raise UserError(f"{folder} isn't empty. Export into a new folder.")
    for name, pairs in read_splits(resolve(data=paths, columns=columns, split=split)).items():
        write_text(folder / f"{name}.src", "".join(pair.source + "\n" for pair in pairs))
        write_text(folder / f"{name}.ref", "".join(pair.target + "\n" for pair in pairs))
        say(f"{folder / name}.src and .ref: {len(pairs):,} pairs")


def explain(run: Path, sentence: str | None, out: Path, device: str, input: str | None = None,
            parser: str | None = None) -> None:
    """draw the tree, gates, drafts and attention for a sentence, as one HTML page"""
    from storage import UserError, note, write_text
    if sentence and not input and sentence.lower().endswith((".conllu", ".conllu.gz")):
        sentence, input = None, sentence
    if (sentence is None) == (input is None):
        raise UserError("give either a sentence or --input.")
    out = Path(out)
    check_page(out)
    items: list[Any] = [sentence] if input is None else next(read_input(input), [""])
    if len(items) > 1:
        note(f"{input} has several sentences. The page shows the first.")
    page = load(run, device, parser=parser).explain(items[0])
    if out.is_symlink() or (out.exists() and not out.is_file()):  # a link, a pipe or a device is written through
        out.write_bytes(page.encode())
        note(str(out))
    else:
        write_text(out, page)
        say(str(out))


def explain_flags(p: Parser) -> None:
    run_flags(p)
    p.flag("sentence", "what to paraphrase", nargs="?")
    p.flag("--input", "take this file's first sentence instead; it may be a tree in CoNLL-U", metavar="FILE")
    p.flag("--out", "the page to write", type=Path, default=Path("explain.html"), metavar="FILE")


def check_page(out: Path) -> None:
    """Nothing but an HTML page is written over."""
    from storage import UserError
    if out.is_dir():
        raise UserError(f"--out {out} is a folder. Name a file, such as {out / 'explain.html'}")
    if out.is_file():
        with out.open("rb") as file:
            start = file.read(200).decode("utf-8-sig", "replace").lstrip().lower()
        if out.stat().st_size and not start.startswith(("<!doctype html", "<html")):
            raise UserError(f"{out} exists and is no HTML page, so it isn't written over. Choose another --out.")


def compare(runs: list[Path]) -> None:
    """set runs side by side, as in Table 1 of paper A"""
    import reports
    say(reports.compare(runs))


def compare_flags(p: Parser) -> None:
    p.flag("runs", "finished runs with one test set", nargs="+", type=Path)


def reproduce(**options: Any) -> None:
    """train what an experiment lacks, then write its tables"""
    import experiments
    say(experiments.reproduce(**options))


def reproduce_flags(p: Parser) -> None:
    p.flag("experiment", "see docs/results.md",
           choices=["arms", "gcn", "syntax", "memory", "best", "quick", "redecode", "converged", "refine"])
    p.flag("--data", "Quora's pairs", default="quora", metavar="PATH")
    p.flag("--coco", "MSCOCO's captions", default="coco", metavar="PATH")
    p.flag("--paranmt", "ParaNMT's pairs; without them its rows aren't run", metavar="PATH")
    p.flag("--glove", "word vectors", default="glove", metavar="FILE")
    p.flag("--seeds", "for arms, gcn and syntax [42 to 46]; the others use the first", nargs="+", type=int, metavar="N")
    p.flag("--only", "train only the runs whose names match, such as '*50k*'", nargs="+", default=[], metavar="PATTERN")
    p.flag("--epochs", "at most this many for each run, for a quick trial", type=int, metavar="N")
    p.flag("--out", "the folder for the runs", type=Path, default=Path("runs"), metavar="DIR")
    p.flag("--results", "the folder for records, tables and figures [OUT/results]", type=Path, metavar="DIR")
    p.switch("--dry-run", "list what is missing and the time it needs, and train nothing")
    device_flag(p)


def download(name: str) -> None:
    """fetch a corpus, word vectors, WordNet or the parser into the cache"""
    import downloads
    say(str(downloads.fetch_parser() if name == "parser" else downloads.fetch(name)))


def download_flags(p: Parser) -> None:
    p.flag("name", "what to fetch", choices=["quora", "coco", "glove", "wordnet", "parser"])


# Flags that several commands have

def run_flags(p: Parser) -> None:
    p.flag("run", "a folder that `train` made", type=Path)
    p.flag("--parser", "where the run's spaCy pipeline is, if it has moved", metavar="PATH")
    device_flag(p)


def search_flags(p: Parser) -> None:
    p.flag("--beam", "width of the search; 1 is greedy", type=int, default=1, metavar="K")
    p.flag("--length-penalty", "rank by log p / length ** A", type=float, default=1.0, metavar="A")
    p.flag("--no-repeat", "let no n-gram of this size come twice", type=int, default=0, metavar="N")


def device_flag(p: Parser) -> None:
    p.flag("--device", "where to compute: auto, cpu, cuda, or one GPU as in cuda:1", default="auto", metavar="NAME")


def columns_flag(p: Parser) -> None:
    p.flag("--columns", "SOURCE TARGET [LABEL]: names, or numbers from 1", nargs="+", default=[], metavar="X")


def wordnet_flag(p: Parser) -> None:
    p.flag("--wordnet", "WordNet 3.0's folder or zip, for METEOR", metavar="PATH")


# The command line

COMMANDS: dict[Callable[..., None], Callable[[Parser], None]] = {
    train: train_flags, generate: generate_flags, evaluate: evaluate_flags, score: score_flags, inspect: inspect_flags,
    explain: explain_flags, compare: compare_flags, reproduce: reproduce_flags, download: download_flags}


class Parser(argparse.ArgumentParser):
    def flag(self, name: str, help: str, **kind: Any) -> None:
        if kind.get("default"):
            help += " [%(default)s]"
        self.add_argument(name, help=help, **kind)

    def switch(self, name: str, help: str, **kind: Any) -> None:
        self.flag(name, help, action="store_true", **kind)

    def error(self, message: str) -> NoReturn:
        from storage import printable
        self.exit(2, f"error: {printable(message)}\nSee: {self.prog} --help\n")


def program() -> str:
    return f"python {sys.argv[0]}" if sys.argv[0].endswith(".py") else "paraphrase"


def say(text: str) -> None:
    """A result, on standard output. It may hold a user's text, which must not steer the terminal."""
    from storage import printable
    print(printable(text), flush=True)


def parse_arguments(argv: Sequence[str]) -> tuple[Callable[..., None], dict[str, Any]]:
    top = Parser(prog=program(), description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    subparsers = top.add_subparsers(required=True, metavar="COMMAND")
    for command, add_flags in COMMANDS.items():
        name = command.__name__
        parser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__, allow_abbrev=False)
        add_flags(parser)
        if argv and argv[0] == name:
            return command, vars(parser.parse_intermixed_args(argv[1:]))  # so that flags may stand between sentences
    top.parse_args(argv)
    top.error("the command must come first")


def main(argv: Sequence[str] | None = None) -> int:
    if sys.path[0] != str(HERE):
        sys.path.insert(0, str(HERE))  # ahead of a user's own data.py or metrics.py
    from runfolder import is_out_of_memory
    from storage import UserError, printable
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    command, options = parse_arguments(sys.argv[1:] if argv is None else argv)
    try:
        command(**options)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`. Python flushes once more on its way out, so give it somewhere to write
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 2
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        cure = "lower --hidden, --embedding or --batch-size" if command is train else "ask for less at a time"
        print(f"error: memory ran out. Free some, or {cure}.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        cure = " The same command with --resume goes on from the last checkpoint." if command is train else ""
        print(f"\nInterrupted.{cure}", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
