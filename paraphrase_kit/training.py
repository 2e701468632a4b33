"""Train a run and score it. This is the command `train`, and `fit` and `reproduce` do the same."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from paraphrase_kit.messages import note, program, quoted, say
from paraphrase_kit.models.parts import Parts
from paraphrase_kit.score import evaluation, reports, saved
from paraphrase_kit.train import machine, runfolder
from paraphrase_kit.train.launch import launch
from paraphrase_kit.train.plan import Plan, make_plan


def train(out: Path | None, resume: bool, device: str, checkpoint_seconds: float, **flags: Any) -> None:
    """The command."""
    machine.tune_process()
    run, settings, *_ = train_and_score(flags, out, resume, machine.pick_device(device), checkpoint_seconds, None)
    if machine.RANK > 0:
        return
    say(reports.evaluation(saved.read_scores(run)))

    sources = [pair.source for pair in runfolder.read_held_out(run, "test")]
    harmless = [f'"{source}"' for source in sources if re.fullmatch(r"\w[\w ,.?'-]*", source)]  # in any shell
    example = harmless[0] if harmless else f"--input {quoted(run / 'test.src')}"
    if settings.given_trees:
        example = f"--input {quoted(run / 'test.conllu')}"
    note(f"\nTry it: {program()} generate {quoted(run)} {example}")
    if settings.synthetic:
        note("This corpus is synthetic, so its scores say nothing about the papers. For real data, use --data FILE "
             f"or:\n  {program()} train --model gcn-luong --data quora --preset quick")


def train_and_score(flags: Mapping[str, Any], out: Path | None, resume: bool, device: torch.device,
                    checkpoint_seconds: float, parts: Parts | None, lists: dict[str, str] | None = None) -> Plan:
    with machine.process_group(device):
        plan = machine.on_first_process(lambda: make_plan(flags, out, resume, parts))
        launch(plan, device, checkpoint_seconds, parts or {}, lists or {})
    if machine.RANK == 0 and not runfolder.is_finished(plan.run):  # a finished run's scores are never replaced
        evaluation.evaluate(plan.run, device=device, save=True, parts=parts)
    return plan
