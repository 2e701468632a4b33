"""What every reader gives: the pairs, and a count of what it left out."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from data import Sentence
from paraphrase_kit.messages import UserError, printable
from paraphrase_kit.text.cleaning import MAX_SENTENCE, bare, clean, is_missing


class Pair(NamedTuple):
    source: str
    target: str
    image: str = ""  # MSCOCO: pairs of one image stay on one side of a split
    others: tuple[str, ...] = ()  # MSCOCO: the image's other captions, as further references
    tree: Sentence | None = None  # the source's tokens and tree, where it comes with them and needs no parser


@dataclass
class Corpus:
    name: str
    format: str = ""
    pairs: list[Pair] = field(default_factory=list)
    test: list[Pair] = field(default_factory=list)  # only where the corpus has a test set of its own
    skipped: Counter[str] = field(default_factory=Counter)
    lines: dict[str, list[int]] = field(default_factory=dict)  # the first few lines skipped for each reason
    columns: str = ""  # which of a table's columns were taken

    def skip(self, reason: str, line: int | None = None) -> None:
        self.skipped[reason] += 1
        if line and self.skipped[reason] <= 3:
            self.lines.setdefault(reason, []).append(line)

    def add(self, line: int, source: str, target: str, tree: Sentence | None = None) -> None:
        source = self.sentence(source, f"line {line}")
        target = self.sentence(target, f"line {line}")
        if source and target:
            self.pairs.append(Pair(source, target, tree=tree))
        else:
            self.skip("empty sentence" if source or target else "blank row", line)

    def sentence(self, text: str, where: str) -> str:
        text = clean(text)
        if len(text) > MAX_SENTENCE:
            raise UserError(f"{self.name}, {where}: a sentence is over the limit of {MAX_SENTENCE:,} characters. "
                            "Split or remove it.")
        return "" if is_missing(text) else text

    def copies(self) -> int:
        """How many targets equal their source, but for case, spacing and punctuation."""
        return sum(bare(pair.source) == bare(pair.target) for pair in self.pairs + self.test)

    def summary(self) -> str:
        report = [f"{self.name}: {len(self.pairs) + len(self.test):,} pairs ({self.format})"]
        if self.columns:
            report.append(f"  columns: {self.columns}")
        if self.pairs:
            report.append(f"  first pair: {self.pairs[0].source} -> {self.pairs[0].target}")
        if copies := self.copies():
            report.append(f"  {copies:,} targets equal their source, and teach a model to copy")
        for reason, count in self.skipped.items():
            entry = f"  skipped {count:,}: {reason}"
            if reason in self.lines:
                lines = ", ".join(map(str, self.lines[reason]))
                entry += f" (line {lines}, ...)" if count > 3 else f" (line {lines})"
            report.append(entry)
        return printable("\n".join(report))
