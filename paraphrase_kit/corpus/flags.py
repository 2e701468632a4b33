"""The flags of `inspect` and `download`."""

from pathlib import Path

from paraphrase_kit.arguments import Parser, columns_flag


def inspect_flags(p: Parser) -> None:
    p.flag("path", "toy, attachment, quora, coco, a file of pairs, or two aligned files", nargs="+")
    columns_flag(p)
    p.switch("--pairs", "print the pairs as read, and nothing else")
    p.flag("--export", "write train, dev and test there, as aligned .src and .ref files", type=Path, metavar="DIR")
    p.flag("--split", "for --export", choices=["random", "disjoint"], default="disjoint")
    p.switch("--json", "print JSON", dest="as_json")


def download_flags(p: Parser) -> None:
    p.flag("name", "what to fetch", choices=["quora", "coco", "glove", "wordnet", "parser"])
