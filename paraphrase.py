"""Neural paraphrase generation: a syntactic GCN (Chi and Xiang 2021) and ReDecode (Aggarwal et al. 2018).

    python paraphrase.py train --model gcn
    python paraphrase.py generate runs/gcn-toy "The teacher bought the piano after lunch."

From Python: paraphrase.load("runs/gcn-toy").generate(["The teacher bought the piano after lunch."], n=3)
"""

# Each command imports what it needs, so that --help, score and inspect start without torch and spaCy.
import argparse
import dataclasses
import importlib.util
import io
import json
import os
import sys
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from generation import Paraphraser

HERE = Path(__file__).resolve().parent
MODULES = ("corpora data delimited downloads evaluation experiments fast figures gcn generation hyperparameters "
           "launch lexicon measurements metrics parsing redecode reports results_tables runfolder search splits "
           "storage toy training wordvectors")
LINES = 512  # that `generate` reads before it answers


def load(run: str | os.PathLike[str], device: str = "auto") -> "Paraphraser":
    """Open a run. The result has `generate(sentences, n=1, ...)` and `explain(sentence)`."""
    for name in MODULES.split():
        spec = importlib.util.find_spec(name)
        if spec and Path(spec.origin or "").resolve().parent != HERE:
            raise ImportError(f"{spec.origin or name} hides paraphrase's own module `{name}`. Rename it, or use the "
                              "`paraphrase` command, which isn't affected.")
    from generation import Paraphraser
    return Paraphraser.load(Path(run), device)


def program() -> str:
    return f"python {sys.argv[0]}" if sys.argv[0].endswith(".py") else "paraphrase"


# The commands. Their parameters are their flags.

def train(out: Path | None, resume: bool, device: str, checkpoint_seconds: float, **flags: Any) -> None:
    """train a model, then score it on the test set"""
    import evaluation
    import launch
    import reports
    from storage import note
    run = launch.train(flags, out, resume, device, checkpoint_seconds)
    if launch.RANK == 0:
        result = evaluation.evaluate(run, device=device, save=True)
        print(reports.evaluation(result), flush=True)
        example = "The teacher bought the piano after lunch." if result["synthetic"] else "How can I learn to cook?"
        note(f'\nTry it: {program()} generate {run} "{example}"')
        if result["synthetic"]:
            note("This corpus is synthetic, so its scores say nothing about the papers. For real data, use --data FILE "
                 f"or:\n  {program()} train --model {flags.get('model', 'gcn')} --data quora --train-size 50000")


def generate(run: Path, sentences: list[str], input: str | None, drafts: bool, scores: bool, as_json: bool, device: str,
             seed: int | None, **options: Any) -> None:
    """paraphrase sentences: the arguments, a file, or standard input"""
    from fast import tune_process
    from storage import UserError, read_lines
    if sentences and input:
        raise UserError("give sentences or --input, not both.")
    paraphraser = load(run, device)
    tune_process()
    asking = not sentences and not input and sys.stdin.isatty()
    lines = iter(sentences or (iter(prompt, None) if asking else read_lines(input or "-", limit=10**9)))
    first = 1
    while texts := list(islice(lines, 1 if asking else LINES)):
        results = paraphraser.paraphrases(texts, seed=seed if first == 1 else None, first=first, **options)
        for text, found in zip(texts, results, strict=True):
            if as_json:
                print(json.dumps({"source": text, "paraphrases": [option._asdict() for option in found]},
                                 ensure_ascii=False))
                continue
            for option in found:
                chain = "\n".join(f"decoder {k}: {draft}" for k, draft in enumerate(option.drafts, 1))
                print(f"{option.score:.3f}\t" * scores + (chain if drafts else option.text))
            # Each input has as many lines, so that the output stays aligned.
            print(end="\n" * (options["n"] - len(found)) * (paraphraser.settings.decoders if drafts else 1), flush=True)
        first += len(texts)


def prompt() -> Any:
    print("> ", end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    return line.rstrip("\n") if line else None


def evaluate(as_json: bool, **options: Any) -> None:
    """score a run beside the baseline that copies its input"""
    import evaluation
    import reports
    from fast import tune_process
    tune_process()
    result = evaluation.evaluate(**options)
    print(json.dumps(result) if as_json else reports.evaluation(result))


def score(hyp: str, ref: list[str], src: str | None, tokenize: str, lowercase: bool, straight_quotes: bool,
          wordnet: str | None, as_json: bool) -> None:
    """score any system's output files"""
    import metrics
    import reports
    from lexicon import find_wordnet
    from storage import MAX_SENTENCE, UserError, clean, note, read_lines
    texts = {path: [clean(line, straight_quotes) for line in read_lines(path, MAX_SENTENCE)]
             for path in dict.fromkeys(filter(None, [hyp, *ref, src]))}
    shortest = min(texts, key=lambda path: len(texts[path]))
    count = len(texts[shortest])
    for path, lines in texts.items():
        if any(lines[count:]):
            raise UserError(f"{path} has {len(lines)} lines but {shortest} has {count}. They must match line for line.")
        if lines[count:]:
            note(f"{path}: skipped {len(lines) - count} blank lines at the end, which {shortest} doesn't have.")
            del lines[count:]
    if len({any(clean(line) != line for line in lines) for lines in texts.values()}) > 1:
        note("Only some of these files have curly quotes, which don't match straight ones. "
             "Add --straight-quotes to merge the two.")
    split = metrics.tokenize_13a if tokenize == "13a" else str.split
    tokens = {path: [split(line.lower() if lowercase else line) for line in lines] for path, lines in texts.items()}
    signature = f"tok:{tokenize}{'-straight' * straight_quotes}|case:{'lower' if lowercase else 'mixed'}"
    references = list(zip(*(tokens[path] for path in ref), strict=True))
    result = metrics.score(tokens[hyp], references, tokens[src] if src else None, find_wordnet(wordnet), signature)
    precisions = "/".join(f"{p:.2f}" for p in result["precisions"])
    details = f"BLEU's precisions {precisions}, brevity penalty {result['brevity_penalty']:.3f}\n{result['signature']}"
    print(json.dumps(result) if as_json else f"{reports.scores_table({hyp: result})}\n\n{details}")


def inspect(path: list[str], columns: list[str], pairs: bool, export: Path | None, split: str, as_json: bool) -> None:
    """show how a corpus is read, or export its splits"""
    import corpora
    import splits
    from hyperparameters import resolve
    from runfolder import is_taken
    from storage import UserError, write_text
    if export:
        if is_taken(export):
            raise UserError(f"{export} isn't empty. Export into a new folder.")
        for name, part in splits.read_splits(resolve(data=path, columns=columns, split=split)).items():
            write_text(export / f"{name}.src", "".join(pair.source + "\n" for pair in part))
            write_text(export / f"{name}.ref", "".join(pair.target + "\n" for pair in part))
            print(f"{export / name}.src and .ref: {len(part):,} pairs")
        return
    corpus = corpora.read(path, columns)
    found = corpus.pairs + corpus.test
    if pairs:
        sys.stdout.writelines(f"{pair.source}\t{pair.target}\n" for pair in found)
    elif as_json:
        print(json.dumps(dict(format=corpus.format, pairs=len(found), skipped=corpus.skipped,
                              first_lines=corpus.lines)))
    else:
        print(corpus.summary(), *(f"\n{pair.source}\n{pair.target}" for pair in found[:3]), sep="\n")


def explain(run: Path, sentence: str, out: Path, device: str) -> None:
    """draw the tree, gates, drafts and attention for a sentence, as one HTML page"""
    from storage import write_text
    write_text(out, load(run, device).explain(sentence))
    print(out)


def compare(runs: list[Path]) -> None:
    """set runs side by side, as in Table 1 of paper A"""
    import reports
    print(reports.compare(runs))


def reproduce(**options: Any) -> None:
    """train what an experiment lacks, then write its tables"""
    import experiments
    print(experiments.reproduce(**options))


def download(name: str) -> None:
    """fetch a corpus, word vectors, WordNet or the parser into the cache"""
    import downloads
    print(downloads.fetch_parser() if name == "parser" else downloads.fetch(name))


# The command line

class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}\nSee: {self.prog} --help\n")


def add_settings(parser: argparse.ArgumentParser) -> None:
    """A flag for each field of Settings. One that isn't given is left out, so that the model and preset can fill it."""
    from hyperparameters import Settings, flag_name
    titles = {"AB": "settings (a model or preset may change the defaults)", "A": "rnn and gcn only",
              "B": "vae-* and redecode only"}
    groups = {paper: parser.add_argument_group(title) for paper, title in titles.items()}
    for f in dataclasses.fields(Settings):
        kind: dict[str, Any] = (dict(action=argparse.BooleanOptionalAction) if f.type is bool
                                else dict(nargs="+", metavar="X") if isinstance(f.default, tuple)
                                else dict(type=f.type, choices=f.metadata["choices"]) if f.metadata["choices"]
                                else dict(type=f.type, metavar="X"))
        default = "" if f.default in ("", ()) else f" [{f.default[0] if isinstance(f.default, tuple) else f.default}]"
        groups[f.metadata["paper"]].add_argument(flag_name(f.name), default=argparse.SUPPRESS,
                                                 help=f.metadata["help"] + default, **kind)


def parse_arguments(argv: Sequence[str]) -> tuple[Callable[..., None], dict[str, Any]]:
    top = Parser(prog=program(), description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    subparsers = top.add_subparsers(required=True, metavar="COMMAND")
    commands: list[Callable[..., None]] = [train, generate, evaluate, score, inspect, explain, compare, reproduce,
                                           download]
    parsers = {f: subparsers.add_parser(f.__name__, help=f.__doc__, description=f.__doc__, allow_abbrev=False)
               for f in commands}

    def add(users: list[Callable[..., None]], name: str, help: str, **kind: Any) -> None:
        for command in users:
            parsers[command].add_argument(name, help=help + " [%(default)s]" * bool(kind.get("default")), **kind)

    def switch(users: list[Callable[..., None]], name: str, help: str, **kind: Any) -> None:
        add(users, name, help, action="store_true", **kind)

    add([train], "--out", "the run's folder [runs/MODEL-DATA]", type=Path, metavar="RUN")
    switch([train], "--resume", "go on from the run's last checkpoint")
    add([train], "--checkpoint-seconds", "save this often between evaluations", type=float, default=120, metavar="S")
    add_settings(parsers[train])

    add([generate, evaluate, explain], "run", "a folder that `train` made", type=Path)
    add([generate], "sentences", "what to paraphrase", nargs="*")
    add([generate], "--input", "a file with one sentence a line", metavar="FILE")
    add([generate], "-n", "different paraphrases of each sentence, one a line", type=int, default=1)
    add([generate, evaluate], "--beam", "width of the search; 1 is greedy", type=int, default=1, metavar="K")
    add([generate, evaluate], "--length-penalty", "rank by log p / length ** A", type=float, default=1.0, metavar="A")
    add([generate, evaluate], "--no-repeat", "let no n-gram of this size come twice", type=int, default=0, metavar="N")
    switch([generate], "--novel", "leave out paraphrases that only repeat the input")
    switch([generate], "--sample", "draw z (vae-*, redecode) or the words (rnn, gcn) at random")
    add([generate], "--temperature", "draw the words, more boldly above 1", type=float, metavar="T")
    add([generate], "--seed", "make the draws repeatable", type=int)
    switch([generate], "--drafts", "show each decoder's sentence")
    switch([generate], "--scores", "start each paraphrase with its score and a tab")

    add([evaluate], "--on", "which of the run's held-out sets", choices=["test", "dev"], default="test")
    add([evaluate], "--data", "score every pair of this corpus instead", nargs="+", default=[], metavar="PATH")
    switch([evaluate], "--replace-unk", "avoid <unk> as `generate` does")
    switch([evaluate], "--all-references", "MSCOCO: score against all of an image's other captions")
    switch([evaluate], "--paper-b-view", "score without punctuation, on pairs of at most 15 words")
    switch([evaluate], "--leak-reference", "diagnostic: also score with drafts that were fed the reference")

    add([score], "--hyp", "the system's output, one sentence a line", required=True, metavar="FILE")
    add([score], "--ref", "the references; repeat it for several", required=True, action="append", metavar="FILE")
    add([score], "--src", "the system's input, for self-BLEU and iBLEU", metavar="FILE")
    add([score], "--tokenize", "none splits at white space", choices=["13a", "none"], default="13a")
    switch([score], "--lowercase", "ignore case")
    switch([score], "--straight-quotes", "read curly quotes as straight ones, which sacreBLEU doesn't")
    add([score, evaluate], "--wordnet", "WordNet 3.0's folder or zip, for METEOR", metavar="PATH")

    add([inspect], "path", "toy, quora, coco, a file of pairs, or two aligned files", nargs="+")
    add([inspect, evaluate], "--columns", "SOURCE TARGET [LABEL]: names, or numbers from 1", nargs="+", default=[],
        metavar="X")
    switch([inspect], "--pairs", "print the pairs as read, and nothing else")
    add([inspect], "--export", "write train, dev and test there, as aligned .src and .ref files", type=Path,
        metavar="DIR")
    add([inspect], "--split", "for --export", choices=["random", "disjoint"], default="random")

    add([explain], "sentence", "what to paraphrase")
    add([explain], "--out", "the page to write", type=Path, default=Path("explain.html"), metavar="FILE")
    add([compare], "runs", "finished runs with one test set", nargs="+", type=Path)
    add([download], "name", "what to fetch", choices=["quora", "coco", "glove", "wordnet", "parser"])

    add([reproduce], "experiment", "see docs/results.md",
        choices=["gcn", "syntax", "memory", "best", "redecode", "refine"])
    add([reproduce], "--data", "Quora's pairs", default="quora", metavar="PATH")
    add([reproduce], "--coco", "MSCOCO's captions", default="coco", metavar="PATH")
    add([reproduce], "--paranmt", "ParaNMT's pairs; without them its rows aren't run", metavar="PATH")
    add([reproduce], "--glove", "word vectors", default="glove", metavar="FILE")
    add([reproduce], "--seeds", "for gcn and syntax [42 to 46]; the others use the first", nargs="+", type=int,
        metavar="N")
    add([reproduce], "--only", "train only the runs whose names match, such as '*50k*'", nargs="+", default=[],
        metavar="PATTERN")
    add([reproduce], "--epochs", "at most this many for each run, for a quick trial", type=int, metavar="N")
    add([reproduce], "--out", "the folder for the runs", type=Path, default=Path("runs"), metavar="DIR")
    add([reproduce], "--results", "the folder for records, tables and figures [OUT/results]", type=Path, metavar="DIR")
    switch([reproduce], "--dry-run", "list what is missing and the time it needs, and train nothing")

    switch([generate, evaluate, score, inspect], "--json", "print JSON", dest="as_json")
    add([train, generate, evaluate, explain, reproduce], "--device", "where to compute",
        choices=["auto", "cpu", "cuda"], default="auto")

    for command, parser in parsers.items():
        if list(argv[:1]) == [command.__name__]:
            return command, vars(parser.parse_intermixed_args(argv[1:]))  # so that flags may stand between sentences
    top.parse_args(argv)
    top.error("the command must come first")


def main(argv: Sequence[str] | None = None) -> int:
    if sys.path[0] != str(HERE):
        sys.path.insert(0, str(HERE))  # ahead of a user's own data.py or metrics.py
    from storage import UserError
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
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        cure = " The same command with --resume goes on from the last checkpoint." if command is train else ""
        print(f"\nInterrupted.{cure}", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
