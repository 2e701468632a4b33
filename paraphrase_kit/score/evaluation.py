"""Score a run, always beside the baseline that copies its input. All scores are on lower-case tokens."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from metrics import Tokens
from paraphrase_kit.corpus import readers
from paraphrase_kit.corpus.examples import Example, parse_all, parse_sources
from paraphrase_kit.corpus.splits import apart_from
from paraphrase_kit.messages import UserError, note
from paraphrase_kit.models.bundle import MAX_TOKENS, ModelBundle
from paraphrase_kit.models.parts import Parts
from paraphrase_kit.models.search import Search
from paraphrase_kit.run import runfolder
from paraphrase_kit.score import finished_run, leak, reports, tables
from paraphrase_kit.score.finished_run import scored, tokens_of
from paraphrase_kit.score.scorer import Scorer
from paraphrase_kit.score.wordnet import find_wordnet
from paraphrase_kit.settings import Settings
from paraphrase_kit.text.cleaning import bare, digest, wording
from paraphrase_kit.writing import write_output

SHORT = 15  # tokens: in a source for Table 2 of paper A, and on each side in all of paper B
BUCKETS = {"1-5": (0, 5), "6-10": (6, 10), "11-15": (11, 15), "16-20": (16, 20), "21-25": (21, 25),
           "26+": (26, math.inf)}  # Figure 2 of paper A


def evaluate(run: Path, on: str = "test", data: Sequence[str] = (), columns: Sequence[str] = (), beam: int = 1,
             length_penalty: float = 1.0, no_repeat: int = 0, replace_unk: bool = False, all_references: bool = False,
             paper_b_view: bool = False, leak_reference: bool = False, wordnet: str | None = None,
             device: str | torch.device = "auto", save: bool = False, parts: Parts | None = None,
             parser: str | None = None, out: str | Path | Sequence[str | Path] = ()) -> dict[str, Any]:
    """The scores on the run's `test` or `dev` set, or on all pairs of `data`. With `save`, the run keeps them."""
    files = [Path(path) for path in ([out] if isinstance(out, str | Path) else out)]
    tables.check_out(files, (".csv", ".tex", ".tsv"))
    bundle = runfolder.load(run, device, parts, parser)
    settings = bundle.settings
    how = Search(beam, length_penalty, 0, no_repeat)
    if leak_reference and settings.decoders == 1:
        raise UserError(f"{run} has one decoder, so no draft can leak the reference. Leave out --leak-reference.")
    data = [str(data)] if isinstance(data, str | Path) else [str(path) for path in data]

    title, examples = examples_to_score(run, settings, on, data, columns, paper_b_view)
    given_trees = bool(data and examples[0].pair.tree)
    if settings.needs_trees and (given_trees or parser):  # the run's own parser has the right labels, however rare
        check_labels(run, bundle, examples, given_trees)
    scorer = scorer_of(examples, settings, all_references, paper_b_view, wordnet)
    written = bundle.write([example.source for example in examples], how, replace_unk)  # it sees no reference
    drafts = [[scored(words, paper_b_view) for words in draft] for draft in written]
    cut_off = [len(words) >= settings.max_length for words in written[-1]]

    seen = {source for source, _ in runfolder.read_hashes(run / "seen.json")}  # up to format 3, of `bare` sources
    unseen = [i for i, example in enumerate(examples)
              if not {digest(form(example.pair.source)) for form in (wording, bare)} & seen]
    is_synthetic = Settings(data=tuple(data) or settings.data).synthetic
    result = dict(version=finished_run.VERSION, data=title, synthetic=is_synthetic,
                  decoding=dict(beam=beam, length_penalty=length_penalty, no_repeat=no_repeat, replace_unk=replace_unk),
                  **scores_of(drafts, scorer, cut_off, unseen))
    pairs = [example.pair for example in examples]
    if data or on == "test":
        result["in_dev"] = len(pairs) - len(apart_from(pairs, runfolder.read_held_out(run, "dev"), disjoint=False))
    if not save and not runfolder.is_finished(run):
        epochs = max((entry["epoch"] for entry in runfolder.read_log(run)), default=0)
        result["unfinished"] = f"UNFINISHED run, after {epochs:g} of at most {settings.epochs} epochs"
    if leak_reference:
        leaked = leak.diagnose(bundle, examples, how)
        result["leaked"] = scorer.score([scored(words, paper_b_view) for words in leaked]) | {"warning": leak.WARNING}
    if save and settings.start_from:
        result |= earlier_scores(bundle, parts, examples, scorer, drafts[-1])
    if save:
        finished_run.keep_scores(run, on, scorer, drafts[-1], result)
    for path in files:
        if path.suffix.lower() == ".tsv":
            if settings.needs_trees:  # the real ones, whatever --edges makes of them
                pairs = [pair._replace(tree=tree) for pair, tree in zip(pairs, parse_sources(pairs, settings),
                                                                       strict=True)]
            write_output(path, reports.sentences(pairs, scorer, drafts, cut_off))
        else:
            tables.save(path, reports.evaluation_table(result))
    return result


# The test set

def examples_to_score(run: Path, settings: Settings, on: str, data: Sequence[str], columns: Sequence[str],
                      paper_b_view: bool) -> tuple[str, list[Example]]:
    """A title, and the examples."""
    if data:
        corpus = readers.read(data, columns)
        note(corpus.summary())
        title = corpus.name
        pairs = corpus.pairs + corpus.test
    else:
        title = f"{on} set of " + " and ".join(Path(path).name for path in settings.data)
        pairs = runfolder.read_held_out(run, on)
    examples = parse_all(pairs, settings)
    if paper_b_view:
        examples = [example for example in examples
                    if all(len(scored(side.words, True)) <= SHORT for side in (example.source, example.target))]
    if not examples:
        raise UserError(f"{title} has no pair of at most {SHORT} words a side. Leave out --paper-b-view.")
    if too_long := sum(len(example.source.tokens) > MAX_TOKENS for example in examples):
        note(f"{too_long} sources are over the limit of {MAX_TOKENS} tokens, and are scored with an empty output.")
    return title, examples


def check_labels(run: Path, bundle: ModelBundle, examples: list[Example], given_trees: bool) -> None:
    """Refuse trees of another scheme. The GCN would read every label that it doesn't know as one and the same."""
    new = [bundle.vocabulary.unknown_labels(example.source) for example in examples]
    in_most_arcs = sum(map(len, new)) > sum(len(example.source.arcs) for example in examples) / 2
    in_most_trees = sum(map(any, new)) > len(new) / 2  # as where two schemes differ only in `obj` and `dobj`
    if in_most_arcs or (in_most_trees and given_trees):
        names = sorted({label for labels in new for label in labels})
        raise UserError(f"most of these trees have labels that {run} never saw in training: {', '.join(names[:8])}. "
                        "Label them as its training trees were, or train on trees like these.")


def scorer_of(examples: list[Example], settings: Settings, all_references: bool, paper_b_view: bool,
              wordnet: str | None) -> Scorer:
    """The references are each example's target, and on request its image's other captions."""
    sources = [scored(example.source.words, paper_b_view) for example in examples]
    refs = [[scored(example.target.words, paper_b_view)] for example in examples]
    if all_references:
        captions = [(i, text) for i, example in enumerate(examples) for text in example.pair.others]
        if not captions:
            raise UserError("these pairs have one reference each. --all-references is for MSCOCO's captions.")
        others = tokens_of([text for _, text in captions], settings, paper_b_view)
        for (i, _), tokens in zip(captions, others, strict=True):
            if tokens:
                refs[i].append(tokens)
    images = [example.pair.image for example in examples]
    return Scorer(sources, refs, find_wordnet(wordnet), finished_run.signature(settings, paper_b_view), images)


# The scores

def scores_of(drafts: list[list[Tokens]], scorer: Scorer, cut_off: list[bool], unseen: list[int]) -> dict[str, Any]:
    """`drafts` has each decoder's sentences, and `unseen` the rows whose source training never saw."""
    def on_rows(rows: Sequence[int]) -> dict[str, Any]:
        if not rows:
            return dict(pairs=0)
        return dict(pairs=len(rows), model=scorer.score(outputs, rows), copy=scorer.score(scorer.sources, rows))

    def of_length(least: int, most: float) -> list[int]:
        return [i for i, source in enumerate(scorer.sources) if least <= len(source) <= most]

    outputs = drafts[-1]
    found = list(map(reports.faults, outputs, scorer.sources, cut_off))
    result: dict[str, Any] = on_rows(range(len(outputs))) | dict(
        exact=100 * fmean(output in refs for output, refs in zip(outputs, scorer.refs, strict=True)),
        copies=sum(each["copy"] for each in found), doubled=sum(each["doubled"] for each in found),
        unseen=on_rows(unseen), short=on_rows(of_length(0, SHORT)), by_length={}, cut_off=sum(cut_off))
    for bucket, (least, most) in BUCKETS.items():
        rows = of_length(least, most)
        model, copy = (scorer.metric("bleu", each, rows) if rows else None for each in (outputs, scorer.sources))
        result["by_length"][bucket] = dict(pairs=len(rows), model=model, copy=copy)
    if len(drafts) > 1:  # Table 5 of paper B: a draft against the reference, and against what the next decoder wrote
        result["decoders"] = [scorer.score(draft) for draft in drafts]
        result["against_previous"] = []
        for draft, following in pairwise(drafts):
            result["against_previous"].append(replace(scorer, refs=[[tokens] for tokens in following]).score(draft))
    return result


def earlier_scores(bundle: ModelBundle, parts: Parts | None, examples: list[Example], scorer: Scorer,
                   outputs: list[Tokens]) -> dict[str, Any]:
    """For --from: the earlier run on the same test set, and what training on has gained. Nothing if it is gone."""
    run = Path(bundle.settings.start_from)
    try:
        earlier = runfolder.load(run, bundle.device, parts, bundle.settings.parser)
        if earlier.vocabulary.words != bundle.vocabulary.words[:len(earlier.vocabulary)]:
            raise UserError(f"{run} is now another run.")
        sources = [example.source for example in parse_all([example.pair for example in examples], earlier.settings)]
    except UserError as error:
        note(f"The earlier run gets no row: {error}")
        return {}
    before = [scored(words, paper_b_view=False) for words in earlier.write(sources)[-1]]
    return dict(earlier=dict(run=str(run), model=scorer.score(before), difference=scorer.bootstrap(outputs, before)))
