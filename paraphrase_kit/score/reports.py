"""What `evaluate` and `compare` print, and what they write for --out."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import metrics
from metrics import METRICS, Tokens
from paraphrase_kit.corpus.readers import Pair
from paraphrase_kit.messages import UserError, printable
from paraphrase_kit.score import comparing, tables
from paraphrase_kit.score.scorer import Scorer, doubles_a_word, is_copy
from paraphrase_kit.score.seeds import seeds_rows
from paraphrase_kit.score.tables import COPY, Scores, Table, scores_rows, table
from paraphrase_kit.writing import csv_text

ON_REQUEST = ("rouge1", "rouge2", "rougeL", "ter", "self_bleu", "distinct1", "distinct2")  # `compare` shows all others
COLUMNS = sorted((name for name in METRICS if name not in ON_REQUEST), key=lambda name: name not in ("bleu", "ibleu"))
LEGEND = ("Means over seeds and their differences, with 95% intervals by Student's and Welch's t. These cover the luck "
          "of the seed, not of the test set. One seed gives no interval.")


# evaluate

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
    if "version" in result:  # earlier scores lack these counts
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


def sentences(pairs: Sequence[Pair], scorer: Scorer, outputs: list[Tokens], cut_off: list[bool]) -> str:
    """A line of TSV for each pair: its text as it was written, the output's tokens, their scores and their faults."""
    keys = [name for name in METRICS if name not in ("ibleu", "distinct1", "distinct2")]
    rows: list[list[Any]] = [["source", "reference", "output", *(METRICS[key].title for key in keys),
                              "source tokens", "copy", "doubled", "cut off"]]
    for i, (pair, source, output) in enumerate(zip(pairs, scorer.sources, outputs, strict=True)):
        scores = {key: scorer.metric(key, outputs, [i]) for key in keys}
        scores |= dict(bleu=sentence_bleu(output, scorer.refs[i]), self_bleu=sentence_bleu(output, [source]))
        references = [pair.target, *pair.others] if len(scorer.refs[i]) > 1 else [pair.target]
        texts = [pair.source, " ||| ".join(references), " ".join(output)]
        faults = [is_copy(output, source), doubles_a_word(output, source), cut_off[i]]
        rows.append([*map(printable, texts), *(f"{scores[key]:.2f}" for key in keys), len(source), *map(int, faults)])
    return csv_text(rows, "\t")


def sentence_bleu(hyp: Tokens, choices: Sequence[Tokens]) -> float:
    """For one sentence. Quirk: one of under four words is scored on the orders that it has."""
    if not hyp:
        return 0.0
    _, precisions, brevity = metrics.bleu_parts(metrics.bleu_counts([hyp], [choices])[0])
    used = precisions[:len(hyp)]
    return brevity * math.prod(used) ** (1 / len(used))


# compare

def compare(folders: Sequence[Path], out: Sequence[Path] = (), keys: Sequence[str] = COLUMNS) -> str:
    """What `compare` prints."""
    if not set(keys) <= set(METRICS):
        raise UserError(f"metrics must be a list of these names: {', '.join(METRICS)}.")
    tables.check_out(out)
    scorer, runs, title = comparing.on_the_same_tokens(comparing.read_runs(folders))
    models, settings = comparing.named_rows(runs)
    figures = {name: [[scorer.metric(key, run.outputs) for run in seeds] for key in keys]
               for name, seeds in models.items()}
    copy = scorer.score(scorer.sources, names=keys)
    header = ["model", "seeds", *(tables.titles(copy)[key] for key in keys)]
    rows = seeds_rows(figures, [copy[key] for key in keys], comparing.baselines(models).items())
    notes = [f"Greedy decoding on the {test_set(runs[0].scores | dict(data=title, pairs=len(scorer.refs)))}.",
             *overlap([run.scores for run in runs]), *settings]
    for name, baseline in comparing.baselines(models).items():
        notes += comparing.other_code(name, models[name][0], baseline, models[baseline][0])
    notes.append(LEGEND)
    if len(runs) in (2, len(models)):  # the seeds give no test, so the test set must
        alone = models if len(runs) == len(models) else {str(run.folder): [run] for run in runs}
        for name, baseline in comparing.baselines(alone).items():
            test = scorer.bootstrap(alone[name][0].outputs, alone[baseline][0].outputs)
            notes.append(tables.gain_text(name, baseline, test))
    content = Table(header, rows, [*notes, copy["signature"]])
    for path in out:
        tables.save(path, content)
    return str(content)
