"""How a command declares its flags, and the flags that several commands have. Nothing here loads torch."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from paraphrase_kit.files import printable


class Parser(argparse.ArgumentParser):
    def flag(self, name: str, help: str, **kind: Any) -> None:
        if kind.get("default"):
            help += " [%(default)s]"
        self.add_argument(name, help=help, **kind)

    def switch(self, name: str, help: str, **kind: Any) -> None:
        self.flag(name, help, action="store_true", **kind)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {printable(message)}\nSee: {self.prog} --help\n")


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
