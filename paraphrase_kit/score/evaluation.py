"""Score a run, always beside the baseline that copies its input. All scores are on lower-case tokens."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch

import metrics
from data import Batch, make_batch
from metrics import Tokens
from paraphrase_kit import charts
from paraphrase_kit.corpus import readers
from paraphrase_kit.corpus.examples import Example, parse_all, tokenise, view, without_punctuation
from paraphrase_kit.corpus.readers import Pair
from paraphrase_kit.corpus.splits import digest
from paraphrase_kit.files import UserError, note, wording, write_text
from paraphrase_kit.models.parts import Parts
from paraphrase_kit.models.search import Search, search
from paraphrase_kit.models.system import MAX_TOKENS, System, search_batches
from paraphrase_kit.score.wordnet import find_wordnet
from paraphrase_kit.settings import Settings
from paraphrase_kit.train import runfolder
from redecode import ReDecode, State

BUCKETS = ["1-5", "6-10", "11-15", "16-20", "21-25", "26+"]  # Figure 2 of paper A
SHORT = 15                                                   # Table 2 of paper A, and all of paper B
VERSION = 2  # of the scores. Those without one have another `short` and another `against_previous`
LEAK_WARNING = "LEAKED: the earlier decoders were fed the reference. This is a diagnostic, not a result."

TokenView = Callable[[Sequence[str]], Tokens]  # which of a sentence's tokens are scored


class Sheet(NamedTuple):
    """What outputs are scored against, and how."""
    sources: list[Tokens]
    refs: list[list[Tokens]]
    thesaurus: Any
    signature: str

    def score(self, outputs: list[Tokens]) -> dict[str, Any]:
        return metrics.score(outputs, self.refs, self.sources, self.thesaurus, self.signature)

    def subset(self, outputs: list[Tokens], rows: list[int]) -> dict[str, Any]:
        """The scores of the model and of copying, on these rows alone."""
        if not rows:
            return dict(pairs=0)
        part = self._replace(sources=[self.sources[i] for i in rows], refs=[self.refs[i] for i in rows])
        return dict(pairs=len(rows), model=part.score([outputs[i] for i in rows]), copy=part.score(part.sources))


def evaluate(run: Path, on: str = "test", data: Sequence[str] = (), columns: Sequence[str] = (), beam: int = 1,
             length_penalty: float = 1.0, no_repeat: int = 0, replace_unk: bool = False, all_references: bool = False,
             paper_b_view: bool = False, leak_reference: bool = False, wordnet: str | None = None,
             device: str | torch.device = "auto", save: bool = False, parts: Parts | None = None,
             parser: str | None = None) -> dict[str, Any]:
    """The scores on the run's `test` or `dev` set, or on all pairs of `data`. With `save`, the run keeps them."""
    system = runfolder.load(run, device, parts, parser)
    s = system.settings
    how = Search(beam, length_penalty, 0, no_repeat)
    thesaurus = find_wordnet(wordnet)
    if leak_reference and s.decoders == 1:
        raise UserError(f"{run} has one decoder, so no draft can leak the reference. Leave out --leak-reference.")

    title, pairs = pairs_to_score(run, s, on, data, columns)
    examples = parse_all(pairs, s)
    if all_references and not any(pair.others for pair in pairs):
        raise UserError("these pairs have one reference each. --all-references is for MSCOCO's captions.")
    seen_as: TokenView = partial(scored_tokens, paper_b_view=paper_b_view)
    if paper_b_view:
        examples = [e for e in examples if is_short(seen_as(e.source.words), seen_as(e.target.words))]
    if too_long := sum(len(example.source.tokens) > MAX_TOKENS for example in examples):
        note(f"{too_long} sources are over the limit of {MAX_TOKENS} tokens, and are scored with an empty output.")

    # The outputs are written before a reference is looked at.
    found = system.decode([example.source for example in examples], how, replace_unk=replace_unk)
    drafts = []
    for k in range(s.decoders):
        drafts.append([seen_as(outputs[0].drafts[k]) if outputs else [] for outputs in found])
    hyps = drafts[-1]

    sources = [seen_as(example.source.words) for example in examples]
    refs = references(examples, s, seen_as, all_references)
    sheet = Sheet(sources, refs, thesaurus, signature(s, paper_b_view))
    seen = runfolder.read_seen(run)
    unseen = [i for i, example in enumerate(examples) if digest(wording(example.pair.source)) not in seen]
    short = [i for i, source in enumerate(sources) if len(source) <= SHORT]
    result: dict[str, Any] = dict(
        version=VERSION,
        data=title,
        synthetic=Settings(data=tuple(data) or s.data).synthetic,
        pairs=len(hyps),
        model=sheet.score(hyps),
        copy=sheet.score(sources),
        exact=100 * fmean(hyp in options for hyp, options in zip(hyps, refs, strict=True)),
        copies=sum(map(is_copy, hyps, sources)),
        doubled=sum(map(doubles_a_word, hyps, sources)),
        cut_off=sum(len(outputs[0].tokens) >= s.max_length for outputs in found if outputs),
        decoding=dict(beam=beam, length_penalty=length_penalty, no_repeat=no_repeat, replace_unk=replace_unk),
        unseen=sheet.subset(hyps, unseen),
        short=sheet.subset(hyps, short),
        by_length=bleu_by_length(hyps, refs, sources))

    if s.decoders > 1:  # Table 5 of paper B
        result["decoders"] = [sheet.score(draft) for draft in drafts[:-1]] + [result["model"]]
        result["against_previous"] = []
        for old, new in pairwise(drafts):
            against_new = sheet._replace(refs=[[tokens] for tokens in new])
            result["against_previous"].append(against_new.score(old))
    if leak_reference and isinstance(system.model, ReDecode):
        leaked = diagnose(system, examples, partial(leaked_start, system.model), how)
        result["leaked"] = sheet.score([seen_as(tokens) for tokens in leaked]) | {"warning": LEAK_WARNING}
    if save:
        keep_scores(run, on, sheet, hyps, result)
    return result


def pairs_to_score(run: Path, s: Settings, on: str, data: Sequence[str],
                   columns: Sequence[str]) -> tuple[str, list[Pair]]:
    """A title, and the pairs."""
    if not data:
        names = " and ".join(Path(path).name for path in s.data)
        return f"{on} set of {names}", runfolder.read_held_out(run, on)
    corpus = readers.read(data, columns)
    note(corpus.summary())
    return corpus.name, corpus.pairs + corpus.test


def scored_tokens(words: Sequence[str], paper_b_view: bool) -> Tokens:
    """A word with a space inside counts as two, as it does for any tool that reads the saved lines."""
    tokens = " ".join(words).split()
    return without_punctuation(tokens) if paper_b_view else tokens


def is_copy(output: Tokens, source: Tokens) -> bool:
    return bool(output) and wording("".join(output)) == wording("".join(source))


def doubles_a_word(output: Tokens, source: Tokens) -> bool:
    """It has a word twice in a row, and the source hasn't."""
    new_neighbours = set(pairwise(output)) - set(pairwise(source))
    return any(first == second and wording(first) for first, second in new_neighbours)


def is_short(source: Tokens, reference: Tokens) -> bool:
    return max(len(source), len(reference)) <= SHORT


def references(examples: list[Example], s: Settings, seen_as: TokenView, all_references: bool) -> list[list[Tokens]]:
    """Each example's target, and on request its image's other captions."""
    refs = [[seen_as(example.target.words)] for example in examples]
    if all_references:
        others = iter(tokenise([text for example in examples for text in example.pair.others], s))
        for ref, example in zip(refs, examples, strict=True):
            for _ in example.pair.others:
                ref.append(seen_as(view(next(others), s).words))
    return refs


def signature(s: Settings, paper_b_view: bool) -> str:
    tokens = "none" if s.given_trees else "spacy"
    if paper_b_view or not s.punctuation:
        tokens += "-nopunct"
    return f"tok:{tokens}|case:lower"


def keep_scores(run: Path, on: str, sheet: Sheet, hyps: list[Tokens], result: dict[str, Any]) -> None:
    texts = dict(src=sheet.sources, ref=[options[0] for options in sheet.refs], out=hyps)
    for suffix, lines in texts.items():
        write_text(run / f"{on}.{suffix}", "".join(" ".join(tokens) + "\n" for tokens in lines))
    curves = {}
    for name in "model", "copy":
        curves[name] = {bucket: row[name] for bucket, row in result["by_length"].items()}
    write_text(run / "length.svg", charts.chart([charts.by_length("BLEU by length", curves)]))
    runfolder.write_json(run / "scores.json", result)  # last, since it marks the run as finished


def bucket_of(source: Tokens) -> str:
    fives = max(len(source) - 1, 0) // 5
    return BUCKETS[min(fives, len(BUCKETS) - 1)]


def bleu_by_length(hyps: list[Tokens], refs: list[list[Tokens]], sources: list[Tokens]) -> dict[str, dict[str, Any]]:
    counts = {"model": metrics.bleu_counts(hyps, refs), "copy": metrics.bleu_counts(sources, refs)}
    result: dict[str, dict[str, Any]] = {}
    for bucket in BUCKETS:
        rows = [i for i, source in enumerate(sources) if bucket_of(source) == bucket]
        result[bucket] = {"pairs": len(rows)}
        for who, table in counts.items():
            result[bucket][who] = metrics.bleu_parts(table[rows].sum(0))[0] if rows else None
    return result


def leaked_start(model: ReDecode, batch: Batch) -> State:
    """A DIAGNOSTIC THAT READS THE REFERENCE: as `start`, but with the paper's teacher-forced drafts of training."""
    leak = partial(ReDecode.training_draft, model, model.embed(batch.previous), batch)
    states, _ = model.run_chain(batch.source, model.first_state(batch.source), leak)
    return states[-1]


@torch.no_grad()
def diagnose(system: System, examples: list[Example], start: Callable[[Batch], State], how: Search) -> list[Tokens]:
    """Not for generating: outputs from a first state that `start` makes from the whole batch, REFERENCE INCLUDED."""
    outputs: list[Tokens] = [[] for _ in examples]
    for rows in search_batches([example.source for example in examples], how):
        chosen = [examples[row] for row in rows]
        batch = make_batch([e.source for e in chosen], [e.target for e in chosen], system.vocabulary)
        state = start(batch.to(system.device))
        found = search(system.model.step, state, len(rows), system.device, system.settings.max_length, how)
        for row, hypotheses in zip(rows, found, strict=True):
            outputs[row] = system.vocabulary.decode(hypotheses[0].words)
    return outputs
