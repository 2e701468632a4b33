"""Each command's flags. Only those of `train` load torch, since their defaults are the models' own."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from metrics import METRICS
from paraphrase_kit.messages import note, printable


class Once(argparse.Action):
    """No flag drops an earlier value in silence. A later number or choice wins, since scripts override them so."""
    earlier: Any = None

    def __call__(self, parser: argparse.ArgumentParser, options: Any, value: Any, flag: str | None = None) -> None:
        if flag and self.earlier not in (None, value):
            if self.nargs or not (self.choices or self.type in (int, float)):
                parser.error(f"{flag} is given twice, and the first would be dropped. Give it once.")
            note(f"{flag} is given twice: {value} takes the place of {self.earlier}.")
        self.earlier = value
        setattr(options, self.dest, value)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, Once)  # for each flag that names no action

    def flag(self, name: str, help: str, **kind: Any) -> None:
        if kind.get("default") not in (None, argparse.SUPPRESS, 0, []):
            help += " [%(default)s]"
        self.add_argument(name, help=help, **kind)

    def switch(self, name: str, help: str, **kind: Any) -> None:
        self.flag(name, help, action="store_true", **kind)

    def several(self, name: str, help: str, metavar: str = "FILE", **kind: Any) -> None:
        self.flag(name, f"{help}; repeat it for several", action="append", default=[], metavar=metavar, **kind)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {printable(message)}\nSee: {self.prog} --help\n")


def train_flags(p: Parser) -> None:
    """A flag for each setting. One that isn't given is left out, so that the model and preset can fill it."""
    from paraphrase_kit.settings import SETTINGS, flag_name

    p.flag("--out", "the run's folder [runs/MODEL-DATA]", type=Path, metavar="RUN")
    p.switch("--resume", "go on from the run's last checkpoint")
    p.flag("--checkpoint-seconds", "save this often between evaluations", type=float, default=120, metavar="S")
    device_flag(p)
    groups = {"AB": p.add_argument_group("settings (a model or preset may change the defaults)"),
              "A": p.add_argument_group("rnn, gcn and gcn-luong only"),
              "B": p.add_argument_group("vae-* and redecode only")}
    for name, setting in SETTINGS.items():
        if not setting.help:
            continue
        default = setting.default
        kind: dict[str, Any]
        if setting.kind is bool:
            kind = dict(action=argparse.BooleanOptionalAction)
        elif setting.kind is tuple:
            kind = dict(nargs="+", metavar="X")
            default = " ".join(default)
        elif setting.choices:
            kind = dict(type=setting.kind, choices=setting.choices)
        else:
            kind = dict(type=setting.kind, metavar="X")
        help = (setting.help + (f" [{default}]" if default != "" else "")).replace("%", "%%")
        groups[setting.paper].add_argument(flag_name(name), dest=name, default=argparse.SUPPRESS, help=help, **kind)


def generate_flags(p: Parser) -> None:
    run_flags(p)
    p.flag("sentences", "what to paraphrase", nargs="*")
    p.flag("--input", "a file with one sentence a line, or trees in CoNLL-U", metavar="FILE")
    p.flag("--column", "--input is a table with the sentences in this column. The output is CSV", metavar="NAME")
    p.flag("--out", "write to this file: lines, or a table if its name ends in .csv", type=Path, metavar="FILE")
    p.flag("-n", "different paraphrases of each sentence, one a line", type=int, default=1)
    search_flags(p)
    p.flag("--faithful", "give an answer that passes the checks of its meaning, or none [on, but not with --drafts, "
           "--sample or --temperature]", action=argparse.BooleanOptionalAction)
    p.flag("--novel", "leave out paraphrases that only repeat the input [likewise]",
           action=argparse.BooleanOptionalAction)
    p.flag("--doubt", "how far a checked answer's log p may lie below that of the input or of a better answer. More "
           "admits less likely wordings", type=float, default=2.0, metavar="NATS")
    p.several("--keep", "a phrase that must come through as it is", metavar="TEXT")
    p.switch("--sample", "draw z (paper B's models) or the words (paper A's) at random")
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
    report_flags(p, "write the table as .csv or .tex, or each sentence with its scores as .tsv")


def score_flags(p: Parser) -> None:
    p.flag("run", "a finished run: score against its test set, in its tokens", nargs="?", type=Path)
    p.several("--hyp", "a system's output, one sentence a line")
    p.several("--ref", "the references")
    p.flag("--src", "the systems' input, for copying, self-BLEU and iBLEU", metavar="FILE")
    p.flag("--export-sources", "write the run's test sources, for another system to answer", type=Path, metavar="FILE")
    p.flag("--tokenize", "none splits at white space", choices=["13a", "none"], default="13a")
    p.switch("--lowercase", "ignore case")
    p.switch("--straight-quotes", "read curly quotes as straight ones, which sacreBLEU doesn't")
    p.flag("--parser", "where the run's spaCy pipeline is, if it has moved", metavar="PATH")
    report_flags(p, "write the table as .csv or .tex, or a run's sentences with their scores as .tsv")


def compare_flags(p: Parser) -> None:
    p.flag("runs", "finished runs with one test set", nargs="+", type=Path)
    p.flag("--metrics", "the table's columns, of: %(choices)s [bleu ibleu meteor, and any of your own]", nargs="+",
           choices=[*METRICS], default=argparse.SUPPRESS, metavar="NAME")
    p.several("--out", "write the table as .csv or .tex, or a page on where the rows differ as .html", type=Path)
    p.switch("--json", "print the numbers of the table and of that page", dest="as_json")


def inspect_flags(p: Parser) -> None:
    p.flag("path", "toy, attachment, quora, coco, a file of pairs, or two aligned files", nargs="+")
    columns_flag(p)
    p.switch("--pairs", "print the pairs as read, and nothing else")
    p.flag("--export", "write train, dev and test there, as aligned .src and .ref files", type=Path, metavar="DIR")
    p.flag("--split", "for --export", choices=["random", "disjoint"], default="disjoint")
    p.switch("--json", "print JSON", dest="as_json")


def download_flags(p: Parser) -> None:
    p.flag("name", "what to fetch", choices=["quora", "coco", "glove", "wordnet", "parser"])


def reproduce_flags(p: Parser) -> None:
    p.flag("experiment", "see docs/results.md",
           choices=["syntax", "gcn", "attachment", "quick", "redecode", "converged", "multisample", "paper-size",
                    "more-data"])
    p.flag("--data", "Quora's pairs", default="quora", metavar="PATH")
    p.flag("--coco", "MSCOCO's captions", default="coco", metavar="PATH")
    p.flag("--paranmt", "ParaNMT's pairs; without them its rows aren't run", metavar="PATH")
    p.flag("--glove", "word vectors", default="glove", metavar="FILE")
    p.flag("--seeds", "syntax and gcn use all, more-data three, and the others the first [42 to 46]", nargs="+",
           type=int, metavar="N")
    p.flag("--only", "train only the runs whose names match, such as '*50k*'", nargs="+", default=[], metavar="PATTERN")
    p.flag("--epochs", "at most this many for each run, for a quick trial", type=int, metavar="N")
    p.flag("--out", "the folder for the runs", type=Path, default=Path("runs"), metavar="DIR")
    p.flag("--results", "the folder for records and tables [OUT/results]", type=Path, metavar="DIR")
    p.switch("--dry-run", "list the runs that are missing, and train nothing")
    device_flag(p)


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


def report_flags(p: Parser, out_help: str) -> None:
    p.flag("--wordnet", "WordNet 3.0's folder or zip, for METEOR", metavar="PATH")
    p.several("--out", out_help, type=Path)
    p.switch("--json", "print JSON", dest="as_json")
