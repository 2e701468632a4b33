"""The table of `compare`. All rows are scored anew from their saved outputs, and so by one version of the metrics."""

import json
from collections.abc import Sequence
from pathlib import Path

from metrics import METRICS
from paraphrase_kit.compare import page
from paraphrase_kit.compare.rows import baselines, named_rows, on_the_same_tokens, other_code, read_runs
from paraphrase_kit.messages import UserError
from paraphrase_kit.score import reports, tables
from paraphrase_kit.score.seeds import seeds_rows
from paraphrase_kit.writing import write_output

ON_REQUEST = ("rouge1", "rouge2", "rougeL", "ter", "self_bleu", "distinct1", "distinct2")  # all others are columns
COLUMNS = sorted((name for name in METRICS if name not in ON_REQUEST), key=lambda name: name not in ("bleu", "ibleu"))
LEGEND = ("Means over seeds and their differences, with 95% intervals by Student's and Welch's t. These cover the luck "
          "of the seed, not of the test set. One seed gives no interval.")


def compare(runs: Sequence[Path], out: Sequence[Path] = (), metrics: Sequence[str] = COLUMNS,
            as_json: bool = False) -> str:
    """What the command prints."""
    if not set(metrics) <= set(METRICS):
        raise UserError(f"metrics must be a list of these names: {', '.join(METRICS)}.")
    tables.check_out(out, (".csv", ".tex", ".html"))
    finished = read_runs(runs)
    scorer, title = on_the_same_tokens(finished)
    rows, settings = named_rows(finished)
    figures = {name: [[scorer.metric(key, run.outputs) for run in seeds] for key in metrics]
               for name, seeds in rows.items()}
    copy = scorer.score(scorer.sources, names=metrics)

    test_set = reports.test_set(finished[0].scores | dict(data=title, pairs=len(scorer.refs)))
    notes = [f"Greedy decoding on the {test_set}.", *reports.overlap([run.scores for run in finished]), *settings]
    for name, baseline in baselines(rows).items():
        notes += other_code(name, rows[name][0], baseline, rows[baseline][0])
    notes.append(LEGEND)
    if len(finished) in (2, len(rows)):  # the seeds give no test, so the test set must
        alone = rows if len(finished) == len(rows) else {str(run.folder): [run] for run in finished}
        for name, baseline in baselines(alone).items():
            test = scorer.bootstrap(alone[name][0].outputs, alone[baseline][0].outputs)
            notes.append(tables.gain_text(name, baseline, test))
    table = tables.Table(["model", "seeds", *(tables.titles(copy)[key] for key in metrics)],
                         seeds_rows(figures, [copy[key] for key in metrics], baselines(rows).items()),
                         [*notes, copy["signature"]])

    pages = [path for path in out if path.suffix.lower() == ".html"]
    found = page.views(scorer, rows) if pages or as_json else {}
    for path in out:
        write_output(path, page.page(table, found)) if path in pages else tables.save(path, table)
    if not as_json:
        return str(table)
    numbers = {name: dict(seeds=seeds or None) | dict(zip(metrics, map(tables.as_numbers, cells), strict=True))
               for name, seeds, *cells in table.rows}
    return json.dumps(dict(table=numbers, notes=table.notes, **found))
