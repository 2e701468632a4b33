"""`score RUN`: other systems answer a run's test sources, and are scored beside it in its own tokens."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from metrics import Tokens
from paraphrase_kit.corpus.alignment import warn_of_slip
from paraphrase_kit.corpus.readers import Pair
from paraphrase_kit.messages import note, quoted
from paraphrase_kit.score import saved, tokenising
from paraphrase_kit.score.evaluation import tokens_of
from paraphrase_kit.score.sheet import Sheet
from paraphrase_kit.score.wordnet import find_wordnet
from paraphrase_kit.train import runfolder
from paraphrase_kit.writing import write_output

WORD = re.compile(r"\w+(?:[.']\w+)*")


def export_sources(run: Path, path: Path) -> None:
    runfolder.read_run(run)
    pairs = runfolder.read_held_out(run, "test")
    write_output(path, "".join(pair.source + "\n" for pair in pairs))
    note(f"Wrote {len(pairs):,} sources to {path}. Score the answers to them: score {quoted(run)} --hyp FILE")


def read_beside(run: Path, hyp: Sequence[str], parser: str | None,
                wordnet: str | None) -> tuple[Sheet, dict[str, list[Tokens]]]:
    """The run's test set, and the outputs of the run and then of each other system."""
    settings, _ = runfolder.read_run(run)
    settings = replace(settings, parser=parser or settings.parser)
    saved.read_scores(run)  # it must be finished
    sheet = saved.saved_sheet(run, find_wordnet(wordnet), saved.signature(settings, paper_b_view=False))
    pairs = runfolder.read_held_out(run, "test")
    systems = {str(run): saved.saved_tokens(run, "out")}
    for name in hyp:
        lines = tokenising.read_side_by_side([str(run / "test.src"), name])[name]
        texts = tokenising.sentences(name, lines, straight_quotes=True)
        warn_of_slip(f"{name} and {run}'s sources", texts, [pair.source for pair in pairs])
        if not settings.given_trees:
            texts = list(map(for_spacy, texts, pairs))
        systems[name] = tokens_of(texts, settings, paper_b_view=False)
        tokenising.check_alike({f"{run}'s test set": sheet.sources, name: systems[name]}, ref=())
    return sheet, systems


def for_spacy(text: str, pair: Pair) -> str:
    """A system's answer, spelled so that spaCy cuts it as it cut the pair.

    spaCy goes by case: `U.S.` is one token, and `u.s.` two. It would also cut <unk> and the 'm of `i 'm` once more.
    """
    words = WORD.findall(f"{pair.source} {pair.target}")
    spelling = {word.lower(): word for word in words}
    if not text.islower():
        spelling |= {word: word for word in words}
    text = re.sub(f" ({tokenising.ENDING})", r"\1", text).replace("<unk>", "xunknownx")
    return WORD.sub(lambda word: spelling.get(word[0]) or spelling.get(word[0].lower(), word[0]), text)
