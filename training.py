"""One training loop for every model: sections 5.1 and 5.2 of paper A.

A step's batch and its random numbers follow from the seed and the step's number alone. So a checkpoint needs no random
state, and a resumed run goes exactly as an unbroken one.
"""

import json
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from tqdm import tqdm

import figures
import metrics
import runfolder
from data import Dataset, Example, Examples, pieces
from generation import Paraphraser
from splits import digest
from storage import UserError, note, write_text

T = TypeVar("T")
RANK, WORLD = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))  # torchrun sets these
LOOK_EVERY = 20  # steps between looks at the loss. Each look makes the CPU wait for a GPU


@dataclass
class Progress:
    """All that a checkpoint holds besides the weights and the optimiser."""
    step: int = 0
    seconds: float = 0.0
    log: list[dict[str, Any]] = field(default_factory=list)  # an entry for each evaluation
    sums: dict[str, Tensor] = field(default_factory=dict)    # of the training losses since the last one

    def stale(self, score: str) -> int:
        """How many evaluations ago the best one was."""
        scores = [entry[score] for entry in self.log]
        return len(scores) - 1 - scores.index(max(scores)) if scores else 0


class Trainer:
    def __init__(self, paraphraser: Paraphraser, train_set: Dataset) -> None:
        self.paraphraser, self.train_set = paraphraser, train_set
        self.s, self.model = paraphraser.settings, paraphraser.model
        # With several processes, this wrapper averages their gradients during `backward`.
        self.loss: nn.Module = nn.parallel.DistributedDataParallel(self.model) if dist.is_initialized() else self.model
        self.optimizer = torch.optim.Adam(self.model.parameters(), self.s.learning_rate, fused=True)
        self.plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(self.optimizer, factor=0.5, patience=1, threshold=0)
        self.progress = Progress()

    def step(self, rows: np.ndarray) -> None:
        """Learn from one batch. Each process takes a share of it, and weighs its loss by that share."""
        torch.manual_seed(digest(f"{self.s.seed} {self.progress.step} {RANK}"))
        mine = rows[RANK::WORLD]
        batch = self.train_set.batch(mine if len(mine) else rows[:1]).to(self.paraphraser.device)
        self.optimizer.zero_grad()
        loss, parts = self.loss(batch)
        (loss * (len(mine) * WORLD / len(rows))).backward()
        self.optimizer.step()
        self.progress.step += 1
        add_up(self.progress.sums, parts | {"loss": loss}, batch.lengths)

    def fit(self, run: Path, dev: list[Example], checkpoint_seconds: float) -> None:
        s, progress = self.s, self.progress
        per_epoch = math.ceil(len(self.train_set) / s.batch_size)
        last = s.epochs * per_epoch
        saved = began = time.monotonic()
        before = progress.seconds
        while progress.step < last and progress.stale(s.stop_on) < s.patience:
            epoch, done = divmod(progress.step, per_epoch)
            batches = self.train_set.epoch(s.batch_size, seed=[s.seed, epoch])
            self.model.train()
            with tqdm(batches[done:], f"epoch {epoch + 1} of at most {s.epochs}", per_epoch, initial=done, leave=False,
                      unit=" steps", disable=RANK > 0 or None) as bar:
                for rows in bar:
                    self.step(rows)
                    progress.seconds = before + time.monotonic() - began
                    due = progress.step % (s.evaluate_every or per_epoch) == 0 or progress.step == last
                    if due or progress.step % LOOK_EVERY == 0:
                        bar.set_postfix(loss=self.finite(means(progress.sums)["loss"]), refresh=False)
                    if due:
                        bar.clear()
                        self.review(run, dev, progress.step / per_epoch)
                    if due or time.monotonic() - saved > checkpoint_seconds:
                        self.save(run)
                        saved = time.monotonic()
                    if progress.stale(s.stop_on) >= s.patience:
                        break
        best = progress.log[-1 - progress.stale(s.stop_on)]
        reason = "Stopped early" if progress.stale(s.stop_on) >= s.patience else "Reached --epochs"
        note(f"{reason}. The weights kept are those of epoch {best['epoch']:g}.")

    def finite(self, value: float) -> float:
        if not math.isfinite(value):
            raise UserError(f"the loss is no longer finite at step {self.progress.step}. The best weights and the last "
                            "checkpoint are intact. Train anew with a lower --learning-rate.")
        return value

    def review(self, run: Path, dev: list[Example], epoch: float) -> None:
        """Evaluate on the development set, keep the weights if they are the best, and halve the rate on a plateau."""
        progress = self.progress
        entry = dict(step=progress.step, epoch=round(epoch, 2), seconds=round(progress.seconds),
                     rate=self.optimizer.param_groups[0]["lr"], train=means(progress.sums))
        entry |= on_first_process(lambda: self.evaluate(dev))
        progress.log.append(entry)
        progress.sums = {}
        self.plateau.step(entry["dev"]["loss"])
        self.optimizer.param_groups[0]["lr"] *= self.s.rate_decay
        is_best = progress.stale(self.s.stop_on) == 0
        if is_best and RANK == 0:
            runfolder.save_tensors(run / "best.pt", self.model.state_dict())
            (run / "scores.json").unlink(missing_ok=True)  # a run given more epochs is unfinished again
        losses = "  ".join(f"{name} {entry['train'][name]:.2f}/{value:.2f}" for name, value in entry["dev"].items())
        note(f"epoch {epoch:.3g}  {entry['seconds']} s  rate {entry['rate']:.2g}  train/dev {losses}  "
             f"dev BLEU {entry['bleu']:.2f}  iBLEU {entry['ibleu']:.2f}{'  (best)' * is_best}\n"
             f"  {entry['sample'][0]}\n  -> {entry['sample'][1]}")
        self.model.train()

    @torch.no_grad()
    def evaluate(self, dev: list[Example]) -> dict[str, Any]:
        self.model.eval()
        dev_set = Dataset(Examples((source, target.tokens) for _, source, target in dev), self.paraphraser.vocabulary)
        sums: dict[str, Tensor] = {}
        for rows in pieces(dev_set.target_lengths.argsort(kind="stable"), self.s.batch_size):
            batch = dev_set.batch(rows).to(self.paraphraser.device)
            loss, parts = self.model(batch)
            add_up(sums, parts | {"loss": loss}, batch.lengths)
        self.finite(means(sums)["loss"])
        outputs = [best.tokens for best, in self.paraphraser.decode([source for _, source, _ in dev])]
        sources, references = [[example.source.words] for example in dev], [[example.target.words] for example in dev]
        bleu, shown = metrics.bleu(outputs, references), len(self.progress.log) % len(dev)
        return dict(dev=means(sums), bleu=bleu, ibleu=metrics.ibleu(bleu, metrics.bleu(outputs, sources)),
                    sample=[" ".join(sources[shown][0]), " ".join(outputs[shown])])

    def save(self, run: Path) -> None:
        if RANK == 0:
            self.finite(sum(float(weight.detach().sum()) for weight in self.model.parameters()))
            state = {name: getattr(self, name).state_dict() for name in ("model", "optimizer", "plateau")}
            runfolder.save_tensors(run / "latest.pt", state | {"progress": vars(self.progress)})
            self.write_log(run)

    def write_log(self, run: Path) -> None:
        write_text(run / "log.jsonl", "".join(json.dumps(entry) + "\n" for entry in self.progress.log))
        if self.progress.log:
            write_text(run / "curves.svg", figures.learning_curves(self.progress.log))

    def restore(self, run: Path) -> None:
        with runfolder.opening(run / "latest.pt"):
            state = runfolder.load_tensors(run / "latest.pt")
            for name in ("model", "optimizer", "plateau"):
                getattr(self, name).load_state_dict(state[name])
            self.progress = Progress(**state["progress"])
        note(f"Resuming {run} from step {self.progress.step}.")


def add_up(sums: dict[str, Tensor], parts: dict[str, Tensor], lengths: Tensor) -> None:
    """Add a batch's per-sentence losses to the running sums, on their own device."""
    totals = {name: value.detach() * len(lengths) for name, value in parts.items()}
    for name, value in (totals | {"sentences": torch.tensor(len(lengths)), "words": lengths.sum()}).items():
        sums[name] = value + sums.get(name, 0)


def means(sums: dict[str, Tensor]) -> dict[str, float]:
    """Cross-entropies per word, and the rest per sentence."""
    return {name: float(total / sums["words" if name.startswith("ce") else "sentences"])
            for name, total in sums.items() if name not in ("words", "sentences")}


def on_first_process(work: Callable[[], T]) -> T:
    """Under torchrun, process 0 does the work while the others wait for its result."""
    box: list[Any] = [work() if RANK == 0 else None]
    if dist.is_initialized():
        dist.broadcast_object_list(box)
    return box[0]
