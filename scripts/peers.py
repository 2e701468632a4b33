"""The standard tools, called on the tokens that metrics.py sees. The tests and the benchmark share these."""

import shutil
import warnings
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from typing import Any

import nltk
import sacrebleu
from nltk.corpus.reader import WordNetCorpusReader
from nltk.translate.meteor_score import meteor_score
from rouge_score.rouge_scorer import RougeScorer

from metrics import References, Tokens
from paraphrase_kit.score.wordnet import wordnet_places

ROUGES = ["rouge1", "rouge2", "rougeL"]


class PlainWordNet(WordNetCorpusReader):
    def map_wn(self, version: str = "") -> None:
        """NLTK would load a second WordNet here, to map other languages onto."""


def nltk_wordnet(scratch: Path) -> Any:
    """NLTK's reader over a copy of this machine's WordNet, or None without one."""
    place = next((place for place in wordnet_places() if place.exists()), None)
    if not place:
        return None
    folder = scratch / "corpora" / "wordnet"
    shutil.copytree(place, folder) if place.is_dir() else shutil.unpack_archive(place, folder.parent)
    (folder / "lexnames").write_text("".join(f"{i:02}\tfile{i}\t0\n" for i in range(45)))  # Debian leaves this out
    nltk.data.path.append(str(scratch))
    with warnings.catch_warnings(action="ignore"):
        return PlainWordNet(str(folder), None)


def standard_scores(hyps: Sequence[Tokens], refs: References, wordnet: Any) -> dict[str, Any]:
    lines = [" ".join(hyp) for hyp in hyps]
    streams = [[" ".join(ref) for ref in stream] for stream in zip(*refs, strict=True)]
    bleu = sacrebleu.BLEU(tokenize="none", force=True).corpus_score(lines, streams)
    scorer = RougeScorer(ROUGES, tokenizer=SimpleNamespace(tokenize=str.split))
    rouges = [scorer.score_multi(choices, line) for line, *choices in zip(lines, *streams, strict=True)]
    wordnet = wordnet or SimpleNamespace(synsets=lambda word: [])
    return dict(bleu=bleu.score, precisions=bleu.precisions, brevity_penalty=bleu.bp,
                ter=sacrebleu.TER(case_sensitive=True).corpus_score(lines, streams).score,
                meteor=100 * fmean(meteor_score(choices, hyp, wordnet=wordnet)
                                   for hyp, choices in zip(hyps, refs, strict=True)),
                **{name: 100 * fmean(row[name].fmeasure for row in rouges) for name in ROUGES})
