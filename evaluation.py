"""Score a run, always beside the baseline that copies its input. All scores are on lower-case spaCy tokens."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import corpora
import figures
import metrics
import runfolder
from corpora import Pair
from data import Batch, Dataset, Example, Examples, view, without_punctuation
from generation import MAX_TOKENS, Paraphraser, search_batches
from hyperparameters import Settings
from lexicon import find_wordnet
from metrics import Tokens
from parsing import parse
from redecode import ReDecode
from search import Search, search
from splits import digest
from storage import UserError, note, wording, write_text

BUCKETS = ["1-5", "6-10", "11-15", "16-20", "21-25", "26+"]  # Figure 2 of paper A
SHORT = 15                                                   # Table 2 of paper A, and all of paper B
LEAK_WARNING = "LEAKED: the earlier decoders were fed the reference. This is a diagnostic, not a result."


def held_out(run: Path, part: str) -> list[Pair]:
    with runfolder.opening(run / f"{part}.json"):
        return [Pair(*row) for row in runfolder.read_json(run / f"{part}.json")]


def parse_all(pairs: Sequence[Pair], s: Settings) -> list[Example]:
    sources = parse([pair.source for pair in pairs], s.parser, s.needs_trees)
    targets = parse([pair.target for pair in pairs], s.parser, trees=False)
    return [Example(pair, view(source, s), view(target, s))
            for pair, source, target in zip(pairs, sources, targets, strict=True)]


def evaluate(run: Path, on: str = "test", data: Sequence[str] = (), columns: Sequence[str] = (), beam: int = 1,
             length_penalty: float = 1.0, no_repeat: int = 0, replace_unk: bool = False, all_references: bool = False,
             paper_b_view: bool = False, leak_reference: bool = False, wordnet: str | None = None, device: str = "auto",
             save: bool = False) -> dict[str, Any]:
    """The scores on the run's `test` or `dev` set, or on all pairs of `data`. With `save`, the run keeps them."""
    paraphraser = Paraphraser.load(run, device)
    s, how, thesaurus = paraphraser.settings, Search(beam, length_penalty, 0, no_repeat), find_wordnet(wordnet)
    if leak_reference and s.decoders == 1:
        raise UserError(f"{run} has one decoder, so no draft can leak the reference. Leave out --leak-reference.")
    if data:
        corpus = corpora.read(data, columns)
        note(corpus.summary())
    examples = parse_all(corpus.pairs + corpus.test if data else held_out(run, on), s)
    if all_references and not any(example.pair.others for example in examples):
        raise UserError("these pairs have one reference each. --all-references is for MSCOCO's captions.")
    seen_as: Callable[[Sequence[str]], Tokens] = without_punctuation if paper_b_view else list
    if paper_b_view:
        examples = [e for e in examples if max(len(seen_as(e.source.words)), len(seen_as(e.target.words))) <= SHORT]
    if too_long := sum(len(example.source.tokens) > MAX_TOKENS for example in examples):
        note(f"{too_long} sources are over the limit of {MAX_TOKENS} tokens, and are scored with an empty output.")

    # The outputs are written before a reference is looked at.
    found = paraphraser.decode([example.source for example in examples], how, replace_unk=replace_unk)
    drafts = [[seen_as(outputs[0].drafts[k]) if outputs else [] for outputs in found] for k in range(s.decoders)]
    hyps, sources = drafts[-1], [seen_as(example.source.words) for example in examples]
    refs = [[seen_as(example.target.words)] for example in examples]
    if all_references:
        others = iter(parse([text for example in examples for text in example.pair.others], s.parser, trees=False))
        refs = [ref + [seen_as(view(next(others), s).words) for _ in e.pair.others]
                for ref, e in zip(refs, examples, strict=True)]

    def score(outputs: list[Tokens], against: list[list[Tokens]] = refs,
              rows: Sequence[int] = range(len(refs))) -> dict[str, Any]:
        tokens = "tok:spacy" + "-nopunct" * (paper_b_view or not s.punctuation) + "|case:lower"
        return metrics.score([outputs[i] for i in rows], [against[i] for i in rows], [sources[i] for i in rows],
                             thesaurus, tokens)

    def subset(rows: list[int]) -> dict[str, Any]:
        scores = dict(model=score(hyps, rows=rows), copy=score(sources, rows=rows)) if rows else {}
        return {"pairs": len(rows), **scores}

    with runfolder.opening(run / "seen.json"):
        seen = set(runfolder.read_json(run / "seen.json"))
    title = corpus.name if data else f"{on} set of {' and '.join(Path(path).name for path in s.data)}"
    result: dict[str, Any] = dict(
        data=title, synthetic=list(data or s.data) == ["toy"], pairs=len(hyps), model=score(hyps), copy=score(sources),
        decoding=dict(beam=beam, length_penalty=length_penalty, no_repeat=no_repeat, replace_unk=replace_unk),
        unseen=subset([i for i, e in enumerate(examples) if digest(wording(e.pair.source)) not in seen]),
        short=subset([i for i, source in enumerate(sources) if max(len(source), len(refs[i][0])) <= SHORT]),
        by_length=bleu_by_length(hyps, refs, sources))
    if s.decoders > 1:  # Table 5 of paper B
        result["decoders"] = [*map(score, drafts[:-1]), result["model"]]
        result["against_previous"] = [score(new, [[tokens] for tokens in old])
                                      for old, new in zip(drafts, drafts[1:], strict=False)]
    if leak_reference and isinstance(paraphraser.model, ReDecode):
        leaked = diagnose(paraphraser, examples, paraphraser.model.leaked_start, how)
        result["leaked"] = score([seen_as(tokens) for tokens in leaked]) | {"warning": LEAK_WARNING}
    if save:
        for suffix, lines in ("src", sources), ("ref", [ref[0] for ref in refs]), ("out", hyps):
            write_text(run / f"{on}.{suffix}", "".join(" ".join(tokens) + "\n" for tokens in lines))
        rows = {name: {bucket: row[name] for bucket, row in result["by_length"].items()} for name in ("model", "copy")}
        write_text(run / "length.svg", figures.chart([figures.by_length("BLEU by length", rows)]))
        runfolder.write_json(run / "scores.json", result)
    return result


def bleu_by_length(hyps: list[Tokens], refs: list[list[Tokens]], sources: list[Tokens]) -> dict[str, dict[str, Any]]:
    counts = {"model": metrics.bleu_counts(hyps, refs), "copy": metrics.bleu_counts(sources, refs)}
    buckets = [BUCKETS[min(max(len(source) - 1, 0) // 5, len(BUCKETS) - 1)] for source in sources]
    result = {}
    for name in BUCKETS:
        rows = [i for i, bucket in enumerate(buckets) if bucket == name]
        result[name] = {"pairs": len(rows)} | {who: metrics.bleu_parts(table[rows].sum(0))[0] if rows else None
                                               for who, table in counts.items()}
    return result


@torch.no_grad()
def diagnose(paraphraser: Paraphraser, examples: list[Example], start: Callable[[Batch], list[Tensor]],
             how: Search) -> list[Tokens]:
    """Not for generating: outputs from a first state that `start` makes from the whole batch, REFERENCE INCLUDED."""
    dataset = Dataset(Examples((example.source, example.target.tokens) for example in examples), paraphraser.vocabulary)
    outputs: list[Tokens] = [[] for _ in examples]
    for rows in search_batches(dataset, how):
        state = start(dataset.batch(rows).to(paraphraser.device))
        found = search(paraphraser.model.step, state, paraphraser.settings.max_length, how)
        for row, (best, *_) in zip(rows, found, strict=True):
            outputs[row] = paraphraser.vocabulary.decode(best.words, [])
    return outputs
