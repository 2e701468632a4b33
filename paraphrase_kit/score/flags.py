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
    p.switch("--json", "print JSON", dest="as_json")


def score_flags(p: Parser) -> None:
    p.flag("--hyp", "the system's output, one sentence a line", required=True, metavar="FILE")
    p.flag("--ref", "the references; repeat it for several", required=True, action="append", metavar="FILE")
    p.flag("--src", "the system's input, for self-BLEU and iBLEU", metavar="FILE")
    p.flag("--tokenize", "none splits at white space", choices=["13a", "none"], default="13a")
    p.switch("--lowercase", "ignore case")
    p.switch("--straight-quotes", "read curly quotes as straight ones, which sacreBLEU doesn't")
    wordnet_flag(p)
    p.switch("--json", "print JSON", dest="as_json")


def compare_flags(p: Parser) -> None:
    p.flag("runs", "finished runs with one test set", nargs="+", type=Path)
