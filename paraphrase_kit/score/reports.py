"""What `evaluate` prints, and what it writes for --out."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from data import MARKS, UNK, Sentence
from metrics import METRICS, Tokens, bleu_counts, bleu_parts
from paraphrase_kit.corpus.pairs import Pair
from paraphrase_kit.messages import printable
from paraphrase_kit.score import tables
from paraphrase_kit.score.scorer import Scorer
from paraphrase_kit.score.tables import COPY, Scores, Table, scores_rows, table
from paraphrase_kit.text.cleaning import wording
from paraphrase_kit.text.spelling import full_form
from paraphrase_kit.writing import csv_text


def test_set(result: Scores) -> str:
    return f"{result['data']}{' (synthetic)' if result['synthetic'] else ''}: {result['pairs']:,} pairs"


def overlap(results: Sequence[Scores]) -> list[str]:
    """A line for the legend, if there is need of one."""
    shared = max(result.get("in_dev", 0) for result in results)
    if not shared:
        return []
    return [f"{shared:,} of these pairs are also development pairs, by which training chooses its weights."]


def evaluation_table(result: Scores) -> Table:
    how = result["decoding"]
    search = "greedy" if how["beam"] == 1 else f"beam {how['beam']}, length penalty {how['length_penalty']:g}"
    if how["no_repeat"]:
        search += f", no repeated {how['no_repeat']}-gram"
    heading = f"{test_set(result)}; {search}; <unk> {'replaced' if how['replace_unk'] else 'not replaced'}"
    if "unfinished" in result:
        heading = f"{result['unfinished']}; {heading}"

    systems = [("model", result["model"])]
    if "decoders" in result:
        systems = [(f"decoder {k}", scores) for k, scores in enumerate(result["decoders"], 1)]
    if "leaked" in result:
        systems.append((f"decoder {len(systems)}, LEAKED (saw the reference)", result["leaked"]))
    if "earlier" in result:
        systems.append(("the earlier run", result["earlier"]["model"]))
    notes = [heading, *overlap([result]), result["model"]["signature"]]
    return Table(*scores_rows([*systems, (COPY, result["copy"])]), notes)


def evaluation(result: Scores) -> str:
    """What `evaluate` prints, and `train` at its end."""
    header, rows, notes = evaluation_table(result)
    parts = ["\n".join(notes), table(header, rows)]
    first, *later = result.get("decoders", [result["model"]])
    if any(decoder["bleu"] < first["bleu"] for decoder in later):
        parts.append("A later decoder is expected to score less: it starts to learn only once the draft is good, and "
                     "can seldom mend one. See Paper B in docs/results.md.")
    if "leaked" in result:
        parts.append(result["leaked"]["warning"])
    if earlier := result.get("earlier"):
        parts.append(tables.gain_text("this run", earlier["run"], earlier["difference"]))
    if "against_previous" in result:
        against = [(f"decoder {k} against {k + 1}", row) for k, row in enumerate(result["against_previous"], 1)]
        parts.append(table(*scores_rows(against)))

    buckets = result["by_length"]
    by_length = []
    for key, title in {"pairs": "pairs", "model": "model's BLEU", "copy": "copy's BLEU"}.items():
        by_length.append([title, *(bucket[key] for bucket in buckets.values())])
    parts.append(table(["source tokens", *buckets], by_length))
    parts.append("{exact:.1f}% of the outputs are exactly right: they equal a reference.\nCopies of the source: "
                 "{copies:,}. With a doubled word: {doubled:,}. Cut off at the length limit: {cut_off:,}."
                 .format_map(result))

    unseen = result["unseen"]
    seen = result["pairs"] - unseen["pairs"]
    parts.append(f"{seen:,} of these sources ({seen / result['pairs']:.0%}) are also training sources.")
    if seen and unseen["pairs"]:
        parts[-1] += f" On the other {unseen['pairs']:,}:"
        parts.append(table(*scores_rows([("model", unseen["model"]), (COPY, unseen["copy"])])))
    return "\n\n".join(parts)


def sentences(pairs: Sequence[Pair], scorer: Scorer, drafts: list[list[Tokens]], cut_off: list[bool]) -> str:
    """A line of TSV for each pair: its text as it was written, the output's tokens, their scores and their faults."""
    *earlier, outputs = drafts
    names = [name for name in METRICS if name not in ("ibleu", "distinct1", "distinct2")]
    rows = []
    for i, (pair, source, output) in enumerate(zip(pairs, scorer.sources, outputs, strict=True)):
        scores = {name: METRICS[name].of_all([scorer.of_line(name, i, output)]) for name in names}
        scores |= dict(bleu=sentence_bleu(output, scorer.refs[i]), self_bleu=sentence_bleu(output, [source]))
        references = [pair.target, *pair.others] if len(scorer.refs[i]) > 1 else [pair.target]
        row = dict(source=pair.source, reference=" ||| ".join(references), output=" ".join(output))
        row |= {METRICS[name].title: f"{score:.2f}" for name, score in scores.items()}
        row["source tokens"] = str(len(source))
        row |= {fault: str(int(is_so)) for fault, is_so in faults(output, source, cut_off[i], pair.tree).items()}
        rows.append(row | {f"decoder {k}": " ".join(draft[i]) for k, draft in enumerate(earlier, 1)})
    return csv_text([rows[0], *(map(printable, row.values()) for row in rows)], "\t")


def sentence_bleu(hyp: Tokens, choices: Sequence[Tokens]) -> float:
    """Quirk: a sentence of under four words is scored on the orders that it has."""
    _, precisions, brevity = bleu_parts(bleu_counts([hyp], [choices])[0])
    used = precisions[:len(hyp)]
    return brevity * math.prod(used) ** (1 / len(used)) if hyp else 0.0


def faults(output: Tokens, source: Tokens, is_cut_off: bool, tree: Sentence | None = None) -> dict[str, bool]:
    """Without the source's tree, nothing says which words are negations."""
    new_neighbours = set(pairwise(output)) - set(pairwise(source))
    found = {"copy": bool(output) and wording("".join(output)) == wording("".join(source)),
             "doubled": any(first == second and wording(first) for first, second in new_neighbours),
             "cut off": is_cut_off,
             "has <unk>": MARKS[UNK] in output,
             "lost a number": any(any(map(str.isdigit, word)) for word in set(source) - set(output))}
    if tree:
        negations = [word for word, label in zip(tree.words, tree.labels, strict=True) if label == "neg"]
        found["lost a negation"] = bool(Counter(map(full_form, negations)) - Counter(map(full_form, output)))
    return found
