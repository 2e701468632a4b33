"""Scores of any system's text: `measure`, and the command `score`. Without a run, neither needs torch or spaCy."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import metrics
from metrics import Tokens
from paraphrase_kit.corpus.alignment import warn_of_slip
from paraphrase_kit.messages import UserError, note, say
from paraphrase_kit.score import tables
from paraphrase_kit.score.guards import check_alike, read_side_by_side, sentences
from paraphrase_kit.score.scorer import Scorer
from paraphrase_kit.score.wordnet import find_wordnet
from paraphrase_kit.text.cleaning import clean, is_missing, lacks_spaces
from paraphrase_kit.writing import write_output


def measure(outputs: Iterable[str], references: Iterable[str | Sequence[str]], sources: Iterable[str] | None = None,
            tokenize: str = "13a", lowercase: bool = False, straight_quotes: bool = False,
            wordnet: str | None = None) -> dict[str, Any]:
    """What `score --json` prints, from strings. Each output has one reference, or a list of them."""
    if tokenize not in ("13a", "none"):
        raise UserError(f'tokenize must be "13a" or "none", not {tokenize!r}.')
    texts = {"outputs": strings("outputs", outputs)}
    if sources is not None:
        texts["sources"] = strings("sources", sources)
    choices = []
    for i, reference in enumerate(items("references", references)):
        choices.append(strings(f"references[{i}]", [reference] if isinstance(reference, str) else reference))
        if not choices[-1]:
            raise UserError(f"references[{i}] is empty. Each output needs a reference.")
    for name, others in (texts | {"references": choices}).items():
        if len(others) != len(texts["outputs"]):
            raise UserError(f"there are {len(texts['outputs'])} outputs but {len(others)} {name}. "
                            "Give one for each output.")
    lone_words = all(len(text.split()) <= 1 for choice in choices for text in choice)
    if lone_words and any(len(choice) > 1 for choice in choices) and any(" " in text for text in texts["outputs"]):
        raise UserError('the references look like lists of tokens. Give sentences: ["the dog sleeps"] for one output, '
                        'or [["the dog sleeps", "a dog is asleep"]] if it has two references.')

    refs = {f"reference {k}": list(column) for k, column in enumerate(zip_longest(*choices, fillvalue=""), 1)}
    src = "sources" if sources is not None else None
    scorer, tokens = read_scorer(texts | refs, list(refs), src, tokenize, lowercase, straight_quotes, wordnet)
    return scorer.score(tokens["outputs"])


def items(name: str, value: Any) -> list[Any]:
    """A loop over a string gives its letters, and one over a table the names of its columns."""
    if hasattr(value, "columns"):
        raise UserError(f"{name} is a table, and must be a list. Give one column of it, or a list of its rows.")
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        raise UserError(f"{name} must be a list, not {value!r:.40}.")
    return list(value)


def strings(name: str, value: Any) -> list[str]:
    texts = items(name, value)
    for i, text in enumerate(texts):
        if not isinstance(text, str):
            raise UserError(f"{name}[{i}] must be a string, not {text!r:.40}.")
    return texts


def score(run: Path | None, hyp: list[str], ref: list[str], src: str | None, export_sources: Path | None,
          tokenize: str, lowercase: bool, straight_quotes: bool, parser: str | None, wordnet: str | None,
          out: list[Path], as_json: bool) -> None:
    """The command."""
    if not run and not (hyp and ref):
        raise UserError("give --hyp FILE and --ref FILE, or a run and --hyp FILE.")
    if not run and (export_sources or parser):
        raise UserError("--export-sources and --parser need a run: score RUN ...")
    if run and (ref or src or tokenize != "13a"):
        raise UserError(f"{run} is taken for a run, which has its own --ref, --src and --tokenize. "
                        "For several systems, give --hyp A --hyp B")
    tables.check_out(out, (".csv", ".tex", ".tsv") if run and not hyp else (".csv", ".tex"))

    if run:
        from paraphrase_kit.score import finished_run, reports  # only now, as they load torch
        if export_sources:
            finished_run.export_sources(run, export_sources)
            if not (hyp or out or as_json):
                return
        saved = finished_run.FinishedRun(run)
        scorer, systems = finished_run.read_beside(saved, hyp, parser, wordnet)
    else:
        texts = read_side_by_side([*hyp, *ref, src] if src else hyp + ref)
        scorer, tokens = read_scorer(texts, ref, src, tokenize, lowercase, straight_quotes, wordnet)
        systems = {path: tokens[path] for path in hyp}

    result = score_systems(scorer, systems)
    content = systems_table(result)
    if as_json:
        say(json.dumps(result if run or len(hyp) > 1 else result["systems"][hyp[0]]))
    else:
        say(str(content))
    for path in out:
        if run and path.suffix.lower() == ".tsv":
            write_output(path, reports.sentences(saved.pairs(), scorer, [saved.outputs], saved.cut_off))
        else:
            tables.save(path, content)


def score_systems(scorer: Scorer, systems: Mapping[str, list[Tokens]]) -> dict[str, Any]:
    """The scores of each system and of copying. All but the first have a paired bootstrap against the first."""
    first = next(iter(systems.values()))

    def scored(outputs: list[Tokens]) -> dict[str, Any]:
        if outputs is first or len(systems) == 1:
            return scorer.score(outputs)
        return scorer.score(outputs) | {"against_first": scorer.bootstrap(outputs, first)}

    result = dict(sentences=len(first), systems={name: scored(outputs) for name, outputs in systems.items()})
    return result | {"copy": scored(scorer.sources) if scorer.sources else None}


def systems_table(result: tables.Scores) -> tables.Table:
    systems = list(result["systems"].items())
    if result["copy"]:
        systems.append((tables.COPY, result["copy"]))
    header, rows = tables.scores_rows(systems)
    name, first = systems[0]
    if len(result["systems"]) == 1:
        precisions = "/".join(f"{precision:.2f}" for precision in first["precisions"])
        remark = f"BLEU's precisions {precisions}, brevity penalty {first['brevity_penalty']:.3f}"
        return tables.Table(header, rows, [remark, first["signature"]])

    tests = [scores.get("against_first") for _, scores in systems]
    for row, test in zip(rows, tests, strict=True):
        row += [test["gain"], test["low"], test["high"], test["p"] and f"{test['p']:.3f}"] if test else [None] * 4
    shared = "a source or a reference" if result["copy"] else "a reference or both outputs (--src shows more links)"
    how = f"The intervals and p are by a paired bootstrap. It takes lines as independent unless they share {shared}."
    if not tests[1]["p"]:
        how = tables.no_test(tests[1])
    remark = f"{result['sentences']:,} sentences. Gains are over {name}. {how}"
    return tables.Table([*header, "BLEU gain", "95% from", "95% to", "p"], rows, [remark, first["signature"]])


def read_scorer(texts: Mapping[str, list[str]], ref: Sequence[str], src: str | None, tokenize: str, lowercase: bool,
               straight_quotes: bool, wordnet: str | None) -> tuple[Scorer, dict[str, list[Tokens]]]:
    """The test set, and the tokens of each text. `ref` and `src` are names of texts, which are equally long."""
    cleaned = {name: sentences(name, lines, straight_quotes) for name, lines in texts.items()}
    curly = [any(line != clean(line) for line in lines) for lines in cleaned.values()]
    if any(curly) and not all(curly):
        note("Only some of these texts have curly quotes, which don't match straight ones. "
             "Add --straight-quotes to merge the two.")

    rows = [i for i, across in enumerate(zip(*cleaned.values(), strict=True)) if any(across)]  # the others are gaps
    if not rows:
        raise UserError("there is no sentence to score.")
    split = metrics.tokenize_13a if tokenize == "13a" else str.split
    tokens = {}
    for name, lines in cleaned.items():
        tokens[name] = [split(lines[i].lower() if lowercase else lines[i]) for i in rows]
        if lacks_spaces(" ".join(lines).split()):
            raise UserError(f"{name} has no spaces between its words, so a whole sentence would count as one. Separate "
                            "the words, or the characters, with spaces, in the same way in all texts.")
    check_alike(tokens, ref)
    for name in texts:
        if name != ref[0]:
            warn_of_slip(f"{name} and {ref[0]}", cleaned[name], cleaned[ref[0]])

    refs = []
    for k, i in enumerate(rows):
        refs.append([tokens[name][k] for name in ref if tokens[name][k] and not is_missing(cleaned[name][i])])
        if not refs[-1]:
            raise UserError(f"line {i + 1} of {' and '.join(ref)} is blank or has no value, and each output needs a "
                            "reference. Fill it in, or take that line out of every file.")
    quotes = "-straight" if straight_quotes else ""
    case = "lower" if lowercase else "mixed"
    signature = f"tok:{tokenize}{quotes}|case:{case}"
    return Scorer(tokens[src] if src else [], refs, find_wordnet(wordnet), signature), tokens
