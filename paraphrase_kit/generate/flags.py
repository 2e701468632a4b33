"""The flags of `generate` and `explain`."""

from argparse import BooleanOptionalAction
from pathlib import Path

from paraphrase_kit.arguments import Parser, run_flags, search_flags


def generate_flags(p: Parser) -> None:
    run_flags(p)
    p.flag("sentences", "what to paraphrase", nargs="*")
    p.flag("--input", "a file with one sentence a line, or trees in CoNLL-U", metavar="FILE")
    p.flag("--column", "--input is a table with the sentences in this column. The output is CSV", metavar="NAME")
    p.flag("-n", "different paraphrases of each sentence, one a line", type=int, default=1)
    search_flags(p)
    p.flag("--faithful", "give an answer that passes the checks of its meaning, or none [on, but not with --drafts, "
           "--sample or --temperature]", action=BooleanOptionalAction)
    p.flag("--novel", "leave out paraphrases that only repeat the input [likewise]", action=BooleanOptionalAction)
    p.flag("--keep", "a phrase that must come through as it is; repeat it for several", action="append", default=[],
           metavar="TEXT")
    p.switch("--sample", "draw z (vae-*, redecode) or the words (rnn, gcn) at random")
    p.flag("--temperature", "draw the words, more boldly above 1", type=float, metavar="T")
    p.flag("--seed", "make the draws repeatable", type=int)
    p.switch("--drafts", "show each decoder's sentence")
    p.switch("--scores", "start each paraphrase with its score and a tab")
    p.switch("--json", "print JSON", dest="as_json")


def explain_flags(p: Parser) -> None:
    run_flags(p)
    p.flag("sentence", "what to paraphrase", nargs="?")
    p.flag("--input", "take this file's first sentence instead; it may be a tree in CoNLL-U", metavar="FILE")
    p.flag("--out", "the page to write", type=Path, default=Path("explain.html"), metavar="FILE")
