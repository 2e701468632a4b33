"""The flags of `evaluate`, `score` and `compare`."""

from pathlib import Path

from paraphrase_kit.arguments import Parser, columns_flag, run_flags, search_flags, wordnet_flag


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
    out_flag(p, "write the table as .csv or .tex, or each sentence with its scores as .tsv")
    p.switch("--json", "print JSON", dest="as_json")


def score_flags(p: Parser) -> None:
    p.flag("run", "a finished run: score against its test set, in its tokens", nargs="?", type=Path)
    files_flag(p, "--hyp", "a system's output, one sentence a line; repeat it for several")
    files_flag(p, "--ref", "the references; repeat it for several")
    files_flag(p, "--src", "the systems' input, for copying, self-BLEU and iBLEU")
    p.flag("--export-sources", "write the run's test sources, for another system to answer", type=Path, metavar="TXT")
    p.flag("--tokenize", "none splits at white space", choices=["13a", "none"], default="13a")
    p.switch("--lowercase", "ignore case")
    p.switch("--straight-quotes", "read curly quotes as straight ones, which sacreBLEU doesn't")
    p.flag("--parser", "where the run's spaCy pipeline is, if it has moved", metavar="PATH")
    wordnet_flag(p)
    out_flag(p, "write the table as .csv or .tex")
    p.switch("--json", "print JSON", dest="as_json")


def compare_flags(p: Parser) -> None:
    p.flag("runs", "finished runs with one test set", nargs="+", type=Path)
    out_flag(p, "write the table as .csv or .tex")


def files_flag(p: Parser, name: str, help: str) -> None:
    p.flag(name, help, action="append", default=[], metavar="FILE")


def out_flag(p: Parser, help: str) -> None:
    p.flag("--out", f"{help}; repeat it for several", action="append", default=[], type=Path, metavar="FILE")
