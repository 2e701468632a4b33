"""What a finished run keeps of its test, and how `score RUN` sets other systems beside it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from metrics import Tokens
from paraphrase_kit import charts
from paraphrase_kit.corpus.alignment import warn_of_slip
from paraphrase_kit.corpus.examples import read_texts, view
from paraphrase_kit.corpus.readers import Pair
from paraphrase_kit.messages import UserError, note, quoted
from paraphrase_kit.reading import read_lines
from paraphrase_kit.run import runfolder
from paraphrase_kit.score import guards
from paraphrase_kit.score.scorer import Scorer
from paraphrase_kit.score.wordnet import find_wordnet
from paraphrase_kit.settings import Settings
from paraphrase_kit.text.words import without_punctuation
from paraphrase_kit.writing import write_output, write_text

VERSION = 2  # of the scores. Those without one have another `short` and another `against_previous`
WORD = re.compile(r"\w+(?:[.']\w+)*")


def keep_scores(run: Path, on: str, scorer: Scorer, outputs: list[Tokens], result: dict[str, Any]) -> None:
    texts = dict(src=scorer.sources, ref=[refs[0] for refs in scorer.refs], out=outputs)
    for suffix, text in texts.items():
        write_text(run / f"{on}.{suffix}", "".join(" ".join(tokens) + "\n" for tokens in text))
    buckets = result["by_length"]
    lines = {name: [(k, row[name]) for k, row in enumerate(buckets.values()) if row["pairs"]]
             for name in ("model", "copy")}
    figure_2 = charts.panel("BLEU by length", "tokens in the source", lines, list(buckets))
    write_text(run / "length.svg", charts.chart([figure_2]))
    runfolder.write_json(run / "scores.json", result)  # last, since it marks the run as finished


def read_scores(run: Path) -> dict[str, Any]:
    if not runfolder.is_finished(run):
        raise UserError(f"{run} isn't finished. Go on with it: train --resume --out {quoted(run)}")
    return up_to_date(runfolder.read_json(run / "scores.json"))


def up_to_date(scores: dict[str, Any]) -> dict[str, Any]:
    """The scores of an earlier version lose the keys whose meaning has changed. Their file stays as it is."""
    changed = () if "version" in scores else ("short", "against_previous")  # `evaluate` gives today's
    return {key: value for key, value in scores.items() if key not in changed}


class FinishedRun:
    """What a run has saved of its test, in tokens. None of it needs the model."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.settings, self.info = runfolder.read_run(folder)
        self.scores = read_scores(folder)
        self.sources = self.tokens("test.src")
        self.refs = self.tokens("test.ref")
        self.outputs = self.tokens("test.out")
        self.images = [image for _, _, image, _ in runfolder.read_json(folder / "test.json")]
        self.cut_off = [len(output) >= self.settings.max_length for output in self.outputs]
        self.rows: Sequence[int] = range(len(self.outputs))  # which of its test pairs `outputs` are for

    def tokens(self, name: str) -> list[Tokens]:
        lines = [line.split() for line in read_lines(self.folder / name)]
        if len(lines) != self.scores["pairs"]:
            raise UserError(f"{self.folder / name} has {len(lines):,} lines, not {self.scores['pairs']:,}. Delete the "
                            f"run's scores.json, and score it again: train --resume --out {quoted(self.folder)}")
        return lines

    def pairs(self) -> list[Pair]:
        saved = runfolder.read_held_out(self.folder, "test")
        return [saved[row] for row in self.rows]


def signature(settings: Settings, paper_b_view: bool) -> str:
    tokens = "none" if settings.given_trees else "spacy"
    if paper_b_view or not settings.punctuation:
        tokens += "-nopunct"
    return f"tok:{tokens}|case:lower"


def tokens_of(texts: Sequence[str], settings: Settings, paper_b_view: bool) -> list[Tokens]:
    return [scored(view(sentence, settings).words, paper_b_view) for sentence in read_texts(texts, settings)]


def scored(words: Sequence[str], paper_b_view: bool) -> Tokens:
    """A word with a space inside counts as two, as it does for any tool that reads the saved lines."""
    tokens = " ".join(words).split()
    return without_punctuation(tokens) if paper_b_view else tokens


# Other systems answer the run's test sources, and are scored in its own tokens

def export_sources(run: Path, path: Path) -> None:
    pairs = runfolder.read_held_out(run, "test")
    write_output(path, "".join(pair.source + "\n" for pair in pairs))
    note(f"Wrote {len(pairs):,} sources to {path}. Score the answers to them: score {quoted(run)} --hyp FILE")


def read_beside(run: FinishedRun, hyp: Sequence[str], parser: str | None,
                wordnet: str | None) -> tuple[Scorer, dict[str, list[Tokens]]]:
    """The run's test set, and the outputs of the run and then of each other system."""
    settings = replace(run.settings, parser=parser or run.settings.parser)
    scorer = Scorer(run.sources, [[ref] for ref in run.refs], find_wordnet(wordnet),
                    signature(settings, paper_b_view=False), run.images)
    pairs = run.pairs()
    systems = {str(run.folder): run.outputs}
    for name in hyp:
        lines = guards.read_side_by_side([str(run.folder / "test.src"), name])[name]
        texts = guards.sentences(name, lines, straight_quotes=True)
        warn_of_slip(f"{name} and {run.folder}'s sources", texts, [pair.source for pair in pairs])
        if not settings.given_trees:
            texts = list(map(for_spacy, texts, pairs))
        systems[name] = tokens_of(texts, settings, paper_b_view=False)
        guards.check_alike({f"{run.folder}'s test set": scorer.sources, name: systems[name]}, ref=())
    return scorer, systems


def for_spacy(text: str, pair: Pair) -> str:
    """A system's answer, spelled so that spaCy cuts it as it cut the pair.

    spaCy goes by case: `U.S.` is one token, and `u.s.` two. It would also cut <unk> and the 'm of `i 'm` once more.
    """
    words = WORD.findall(f"{pair.source} {pair.target}")
    spelling = {word.lower(): word for word in words}
    if not text.islower():
        spelling |= {word: word for word in words}
    text = re.sub(f" ({guards.ENDING})", r"\1", text).replace("<unk>", "xunknownx")
    return WORD.sub(lambda word: spelling.get(word[0]) or spelling.get(word[0].lower(), word[0]), text)
