"""Scores of any system's text: `measure`, and the command `score`. Neither needs torch or spaCy."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import metrics
from paraphrase_kit.files import MAX_SENTENCE, UserError, clean, note, read_lines, say
from paraphrase_kit.score import tables
from paraphrase_kit.score.wordnet import find_wordnet


def measure(outputs: Iterable[str], references: Iterable[str | Sequence[str]], sources: Iterable[str] | None = None,
            tokenize: str = "13a", lowercase: bool = False, straight_quotes: bool = False,
            wordnet: str | None = None) -> dict[str, Any]:
    """What `score --json` prints, from strings. Each output has one reference, or a list of them."""
    if tokenize not in ("13a", "none"):
        raise UserError(f'tokenize must be "13a" or "none", not {tokenize!r}.')

    def items(name: str, value: Any) -> list[Any]:
        if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
            raise UserError(f"{name} must be a list of sentences, not {value!r:.40}.")
        return list(value)

    def tokens(name: str, text: Any) -> list[str]:
        if not isinstance(text, str) or len(text) > MAX_SENTENCE:
            raise UserError(f"{name} must be a string of at most {MAX_SENTENCE:,} characters, not {text!r:.40}.")
        text = clean(text, straight_quotes)
        if lowercase:
            text = text.lower()
        return list(metrics.tokenize_13a(text)) if tokenize == "13a" else text.split()

    hyps = [tokens(f"outputs[{i}]", text) for i, text in enumerate(items("outputs", outputs))]
    refs = []
    for i, reference in enumerate(items("references", references)):
        name = f"references[{i}]"
        texts = [reference] if isinstance(reference, str) else items(name, reference)
        if not texts:
            raise UserError(f"{name} is empty. Each output needs a reference.")
        refs.append([tokens(name, text) for text in texts])
    srcs = None
    if sources is not None:
        srcs = [tokens(f"sources[{i}]", text) for i, text in enumerate(items("sources", sources))]
    for name, others in ("references", refs), ("sources", srcs):
        if others is not None and len(others) != len(hyps):
            raise UserError(f"there are {len(hyps)} outputs but {len(others)} {name}. Give one for each output.")

    if not hyps:
        raise UserError("there is no sentence to score.")
    quotes = "-straight" if straight_quotes else ""
    case = "lower" if lowercase else "mixed"
    return metrics.score(hyps, refs, srcs, find_wordnet(wordnet), f"tok:{tokenize}{quotes}|case:{case}")


def score(hyp: str, ref: list[str], src: str | None, tokenize: str, lowercase: bool, straight_quotes: bool,
          wordnet: str | None, as_json: bool) -> None:
    """score any system's output files"""
    texts = read_side_by_side([hyp, *ref, src] if src else [hyp, *ref])
    with_curly_quotes = []
    for path, lines in texts.items():
        if any(clean(line) != clean(line, straight_quotes) for line in lines):
            with_curly_quotes.append(path)
    if 0 < len(with_curly_quotes) < len(texts):
        note("Only some of these files have curly quotes, which don't match straight ones. "
             "Add --straight-quotes to merge the two.")

    references = list(zip(*(texts[path] for path in ref), strict=True))
    result = measure(texts[hyp], references, texts[src] if src else None, tokenize, lowercase, straight_quotes, wordnet)
    if as_json:
        say(json.dumps(result))
        return
    precisions = "/".join(f"{precision:.2f}" for precision in result["precisions"])
    say(tables.scores_table({hyp: result}))
    say(f"\nBLEU's precisions {precisions}, brevity penalty {result['brevity_penalty']:.3f}\n{result['signature']}")


def read_side_by_side(paths: list[str]) -> dict[str, list[str]]:
    """Each file's lines. They must be as many, but for blank lines at the end."""
    texts = {path: list(read_lines(path, MAX_SENTENCE)) for path in dict.fromkeys(paths)}
    shortest = min(texts, key=lambda path: len(texts[path]))
    count = len(texts[shortest])
    for path, lines in texts.items():
        extra = lines[count:]
        if any(clean(line) for line in extra):
            raise UserError(f"{path} has {len(lines)} lines but {shortest} has {count}. They must match line for line.")
        if extra:
            note(f"{path}: skipped {len(extra)} blank lines at the end, which {shortest} doesn't have.")
            del lines[count:]
    return texts
