"""What the kit adds to `paraphrase.Training`: checkpoints, the log's files, and several processes.

A step's batch and its random numbers follow from the seed and the step's number alone. So a checkpoint needs no random
state, and on a CPU a resumed run goes exactly as an unbroken one. A GPU may add numbers up in another order each time.
"""

import json
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import paraphrase
from data import Batch
from paraphrase import Progress, Terms, add_up, means
from paraphrase_kit import charts, machine
from paraphrase_kit.corpus.examples import Example
from paraphrase_kit.machine import RANK, WORLD
from paraphrase_kit.messages import UserError, note, progress
from paraphrase_kit.models.build import Model, embeddings
from paraphrase_kit.models.bundle import ModelBundle
from paraphrase_kit.run import runfolder
from paraphrase_kit.run.behaviour import weights_to_save
from paraphrase_kit.settings import Settings
from paraphrase_kit.text.cleaning import digest
from paraphrase_kit.writing import write_text
from redecode import LuongAttention, ReDecode

GAP = 12     # the curve's next point comes after a twelfth of the steps so far, so the first 23 each have one
REDRAW = 10  # seconds


@dataclass
class PartOfBatch(Batch):
    """Under torchrun, each process has some of a batch's pairs. Its gradient counts by how many."""
    share: float = 1.0


class Trainer(paraphrase.Training):
    def __init__(self, bundle: ModelBundle, sources: Any, targets: Any, dev: list[Example], folder: Path) -> None:
        settings: Any = bundle.settings
        optimizer = paraphrase.optimizer_for(bundle.model, settings.learning_rate, *own_rate(bundle.model, settings))
        dev_set = [(example.source, example.target) for example in dev]
        super().__init__(bundle.model, optimizer, settings, bundle.vocabulary, sources, targets, dev_set)
        self.bundle = bundle
        self.folder = folder
        self.first_rate = optimizer.param_groups[0]["lr"]
        self.curve: list[dict[str, Any]] = []  # the training losses, more often than the log has them

    def fit(self, checkpoint_seconds: float) -> None:
        saved = drawn = time.monotonic()
        recent: Terms = {}
        for epoch, steps in groupby(self.run(), lambda step: (step[0].number - 1) // self.per_epoch):
            job = f"epoch {epoch + 1} of at most {self.recipe.epochs}"
            done = (self.progress.step - 1) % self.per_epoch
            for batch, loss, terms in progress(steps, job, "steps", done, self.status, self.per_epoch):
                add_up(recent, batch, loss, terms)
                if not self.curve or batch.number - self.curve[-1]["step"] >= batch.number // GAP:
                    self.finite(means(recent)["loss"])
                    self.curve.append(dict(step=batch.number, epoch=batch.number / self.per_epoch, train=means(recent)))
                    recent = {}
                if time.monotonic() - saved > checkpoint_seconds:
                    self.save()
                    saved = time.monotonic()
                if time.monotonic() - drawn > REDRAW:
                    self.draw()
                    drawn = time.monotonic()
        self.draw()
        kept = self.progress.log[-1 - self.stale()]
        reason = "Stopped early" if self.progress.step < self.last_step else "Reached --epochs"
        note(f"{reason}. The weights kept are those of epoch {kept['epoch']:g}.")

    def status(self) -> str:
        return f"loss {self.curve[-1]['train']['loss']:.2f}"

    def finite(self, value: float) -> None:
        if not math.isfinite(value):
            raise UserError(f"the loss is no longer finite at step {self.progress.step}. The best weights and the last "
                            "checkpoint are intact. Train anew with a lower --learning-rate.")

    def is_over(self) -> bool:
        return self.progress.step >= self.last_step or self.has_stalled()

    # Seeds and processes

    def run(self) -> Iterator[tuple[Batch, Tensor, Terms]]:
        if WORLD > 1:
            self.model = nn.parallel.DistributedDataParallel(self.model)  # it averages the gradients in `backward`
            self.model.register_forward_hook(weigh_gradient)
        self.seed()
        for step in super().run():
            yield step
            self.seed()

    def seed(self) -> None:
        machine.seed(digest(f"{self.recipe.seed} {self.progress.step} {RANK}"), self.device)

    def batch(self, rows: list[int], number: int) -> Batch:
        mine = rows[RANK::WORLD]
        batch = super().batch(mine or rows[:1], number)  # each process must take part, if only with a share of 0
        return PartOfBatch(**vars(batch), share=len(mine) * WORLD / len(rows))

    def evaluate(self) -> dict[str, Any]:
        """On one process, and with a `step` that can copy."""
        def review() -> dict[str, Any]:
            self.bundle.model.eval()
            outputs = self.bundle.write([source for source, _ in self.dev_set])[-1]
            return paraphrase.review(self.bundle.model, self.vocabulary, self.dev_set, outputs, self.recipe.batch_size)

        self.finite(means(self.progress.sums)["loss"])
        scores = machine.on_first_process(review)
        self.finite(scores["dev"]["loss"])
        return scores

    # The run's files

    def tell(self, entry: dict[str, Any]) -> None:
        note(self.describe(entry))

    def take_stock(self) -> None:
        if self.progress.step < self.last_step or self.last_step % self.interval == 0:
            super().take_stock()
            self.save()
            return
        # The last step fell between two reviews. A longer run would have none here, so the checkpoint is from before
        # this one, and has the weights that were the best until now.
        has_best = RANK == 0 and self.progress.log
        self.save(runfolder.load_tensors(self.folder / "best.pt") if has_best else None)
        super().take_stock()
        self.write_log()

    def keep_weights(self, weights: dict[str, Tensor] | None = None) -> None:
        if RANK == 0:
            (self.folder / "scores.json").unlink(missing_ok=True)  # a run given more epochs is unfinished again
            runfolder.save_tensors(self.folder / "best.pt", weights or weights_to_save(self.bundle))

    def save(self, best: dict[str, Tensor] | None = None) -> None:
        if RANK == 0:
            self.finite(sum(float(weight.detach().sum()) for weight in self.model.parameters()))
            state = dict(model=weights_to_save(self.bundle), optimizer=self.optimizer.state_dict(),
                         optimizer_kind=kind_of(self.optimizer), first_rate=self.first_rate,
                         progress=vars(self.progress), curve=self.curve, best=best)
            runfolder.save_tensors(self.folder / "latest.pt", state)
            self.write_log()

    def write_log(self) -> None:
        if RANK == 0:
            write_text(self.folder / "log.jsonl", "".join(json.dumps(entry) + "\n" for entry in self.progress.log))
            self.draw()

    def draw(self) -> None:
        if RANK == 0 and self.curve:
            runfolder.write_json(self.folder / "curve.json", self.curve, None)
            write_text(self.folder / "curves.svg", charts.learning_curves(self.curve, self.progress.log))

    def restore(self) -> None:
        settings = self.bundle.settings
        state = runfolder.load_tensors(self.folder / "latest.pt")
        runfolder.load_weights(self.bundle, state["model"], self.folder)
        adam = kind_of(torch.optim.Adam(self.model.parameters(), settings.learning_rate))  # up to format 4
        with runfolder.opening(self.folder / "latest.pt"):
            first_rate = state.get("first_rate", settings.learning_rate)
            fallen_to = state["optimizer"]["param_groups"][0]["lr"] / first_rate if first_rate else 1.0
            if state.get("optimizer_kind", adam) == kind_of(self.optimizer):
                self.optimizer.load_state_dict(state["optimizer"])
            else:  # the saved state would put the old options back
                note("make_optimizer now makes another optimiser than this run had, so its state starts afresh.")
                self.multiply_rate(fallen_to)
            # Up to format 5 the linear schedule assigned the rate, and the log had the only curve.
            self.progress = Progress(**dict(share=fallen_to) | state["progress"])
            self.curve = state.get("curve", list(self.progress.log))
        if self.progress.step > self.last_step:
            epochs = math.ceil(self.progress.step / self.per_epoch)
            raise UserError(f"{self.folder} has trained for {epochs} epochs, so --epochs can't be {settings.epochs}. "
                            f"Give {epochs} or more.")
        if state.get("best") and not self.is_over():  # undo a closing review
            self.keep_weights(state["best"])


def weigh_gradient(model: nn.Module, inputs: tuple[PartOfBatch], outputs: tuple[Tensor, Terms]) -> None:
    loss, _ = outputs
    loss.register_hook(lambda gradient: gradient * inputs[0].share)


def own_rate(model: Model, settings: Settings) -> tuple[Sequence[nn.Module], float]:
    """The parts that --attention-rate or --embedding-rate is for, and its value."""
    if isinstance(model, ReDecode):
        return [part for part in model.modules() if isinstance(part, LuongAttention)], settings.attention_rate
    return embeddings(model), settings.embedding_rate


def kind_of(optimizer: torch.optim.Optimizer) -> str:
    """Its class, and the options that are on and bear on its result."""
    options = {name: value for name, value in optimizer.defaults.items() if value and name not in ("fused", "foreach")}
    return f"{type(optimizer).__name__} {sorted(options.items())}"
