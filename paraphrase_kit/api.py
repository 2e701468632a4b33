"""The calls for Python programs."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from paraphrase_kit import machine
from paraphrase_kit.compare import command
from paraphrase_kit.corpus.examples import IN_RUN
from paraphrase_kit.generate.paraphraser import Paraphraser, load
from paraphrase_kit.messages import UserError
from paraphrase_kit.models.parts import Parts
from paraphrase_kit.score import evaluation
from paraphrase_kit.score.systems import items, measure
from paraphrase_kit.text.cleaning import clean
from paraphrase_kit.train.stages import train_and_score
from paraphrase_kit.writing import at_home, check_inputs_are_spared, with_home

__all__ = ["compare", "evaluate", "fit", "load", "measure"]


def fit(pairs: Any = None, model: str | None = None, out: str | os.PathLike[str] | None = None,
        parts: Parts | None = None, resume: bool = False, device: str | torch.device = "auto",
        checkpoint_seconds: float = 120, **flags: Any) -> Paraphraser:
    """Train and score a run, as the `train` command does, and open it.

    `pairs` are (source, target) strings, or what --data takes. `parts` are classes of your own, as docs/python.md
    lists them. Any other flag of `train` is written with underscores.
    """
    if pairs is not None and "data" in flags:
        raise UserError("give pairs or data, not both.")
    if model is not None:
        flags["model"] = model
    lists: dict[str, str] = {}
    if pairs is not None:
        flags["data"] = as_paths("pairs", pairs, lists)
    for name in "dev", "test":
        if name in flags and not (isinstance(flags[name], tuple) and flags[name] == ()):
            flags[name] = as_paths(name, flags[name], lists)
    where = machine.pick_device(device)
    with machine.as_guest(where):
        run = at_home(Path(out)) if out else None
        plan, _ = train_and_score(with_home(flags), run, resume, where, checkpoint_seconds, parts, lists,
                                  may_tune=False)
        return load(plan.run, where, parts)


def evaluate(run: str | os.PathLike[str], parts: Parts | None = None, **options: Any) -> dict[str, Any]:
    """What `evaluate --json` prints. The options are that command's flags."""
    options = with_home(options)
    check_inputs_are_spared(options)
    return evaluation.evaluate(at_home(Path(run)), parts=parts, **options)


def compare(runs: Iterable[str | os.PathLike[str]], metrics: Sequence[str] = command.COLUMNS,
            out: str | os.PathLike[str] | None = None) -> str:
    """What the command `compare` prints. `out` is as its --out."""
    return command.compare([at_home(Path(run)) for run in runs], [at_home(Path(out))] if out else [], metrics)


def as_paths(name: str, pairs: Any, lists: dict[str, str]) -> list[str]:
    """What --data would be given. Pairs from Python go into `lists` as two aligned files, for the run to keep."""
    if isinstance(pairs, str | os.PathLike):
        return [str(pairs)]
    rows = items(name, pairs)
    if not rows:
        raise UserError(f"{name} is empty. Give (source, target) strings, or a path.")
    if len(rows) <= 2 and all(isinstance(row, str | os.PathLike) and os.path.exists(at_home(row)) for row in rows):
        return [str(row) for row in rows]

    sources, targets = [], []
    for i, row in enumerate(rows):
        sides = list(row) if isinstance(row, tuple | list | np.ndarray) else []
        if len(sides) != 2 or not all(isinstance(side, str) for side in sides):
            raise UserError(f"{name}[{i}] must be two strings, (source, target), not {row!r:.60}.")
        sources.append(clean(sides[0]) + "\n")
        targets.append(clean(sides[1]) + "\n")
    files = {f"{name}.list.src": "".join(sources), f"{name}.list.ref": "".join(targets)}
    lists.update(files)
    return [IN_RUN + file for file in files]
