"""One training loop for every model: sections 5.1 and 5.2 of paper A.

It is `paraphrase.plain_training` with one more idea: now and then the model is tried on the development set, which
decides on the rate, on the weights to keep, and on when to stop. Checkpoints, processes and the log come after that.

A step's batch and its random numbers follow from the seed and the step's number alone. So a checkpoint needs no random
state, and a resumed run goes exactly as an unbroken one.
"""

import json
import math
import os
import time
from collections.abc import Callable, Iterator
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
from data import Batch, Dataset, Example, Examples, pieces
from generation import Paraphraser
from hyperparameters import Settings
from splits import digest
from storage import UserError, note, write_text

T = TypeVar("T")
RANK = int(os.environ.get("RANK", 0))         # torchrun sets these: this process's number,
WORLD = int(os.environ.get("WORLD_SIZE", 1))  # and how many there are
LOOK_EVERY = 20  # steps between looks at the loss. Each look makes the CPU wait for a GPU
WARM_UP = 20     # steps over which --schedule linear raises the rate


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
        if not scores:
            return 0
        best = scores.index(max(scores))
        return len(scores) - 1 - best


class Trainer:
    def __init__(self, paraphraser: Paraphraser, train_set: Dataset) -> None:
        self.paraphraser = paraphraser
        self.train_set = train_set
        self.s = paraphraser.settings
        self.model = paraphraser.model
        self.loss = shared_among_processes(self.model)
        self.optimizer = torch.optim.Adam(weight_groups(self.model, self.s), self.s.learning_rate, fused=True)
        self.full_rates = [group["lr"] for group in self.optimizer.param_groups]
        self.plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(self.optimizer, factor=0.5, patience=1, threshold=0)
        self.per_epoch = math.ceil(len(train_set) / self.s.batch_size)
        self.last_step = self.s.epochs * self.per_epoch
        self.progress = Progress()

    # The idea

    def fit(self, run: Path, dev: list[Example], checkpoint_seconds: float) -> None:
        for rows in self.watched(self.batches(), run, checkpoint_seconds):
            self.step(rows)
            if self.evaluation_is_due():
                self.review(run, dev, self.progress.step / self.per_epoch)
        self.say_why_it_stopped()

    def batches(self) -> Iterator[np.ndarray]:
        """The rows of each batch that is still to come."""
        while not self.is_over():
            epoch, done = divmod(self.progress.step, self.per_epoch)
            for rows in self.train_set.epoch(self.s.batch_size, seed=[self.s.seed, epoch])[done:]:
                yield rows
                if self.is_over():
                    return

    def step(self, rows: np.ndarray) -> None:
        """Learn from one batch."""
        batch, share = self.begin_step(rows)  # with one process: the whole batch, and 1
        self.optimizer.zero_grad()
        loss, terms = self.loss(batch)
        (loss * share).backward()
        self.optimizer.step()
        self.progress.step += 1
        add_up(self.progress.sums, terms | {"loss": loss}, batch.lengths)

    def evaluation_is_due(self) -> bool:
        interval = self.s.evaluate_every or self.per_epoch
        return self.progress.step % interval == 0 or self.progress.step == self.last_step

    def review(self, run: Path, dev: list[Example], epoch: float) -> None:
        """Evaluate on the development set, halve the rate on a plateau, and keep the weights if they are the best."""
        self.finite(means(self.progress.sums)["loss"])
        scores = on_first_process(lambda: self.evaluate(dev))
        self.record(epoch, scores)
        if self.s.schedule == "plateau":
            self.plateau.step(scores["dev"]["loss"])
            for group in self.optimizer.param_groups:
                group["lr"] *= self.s.rate_decay
        if self.stale() == 0:
            self.keep_weights(run)
        self.model.train()

    @torch.no_grad()
    def evaluate(self, dev: list[Example]) -> dict[str, Any]:
        """The losses under teacher forcing, and the scores of greedy decoding."""
        self.model.eval()
        examples = Examples((example.source, example.target.tokens) for example in dev)
        dev_set = Dataset(examples, self.paraphraser.vocabulary)
        sums: dict[str, Tensor] = {}
        for rows in pieces(dev_set.target_lengths.argsort(kind="stable"), self.s.batch_size):
            batch = dev_set.batch(rows).to(self.paraphraser.device)
            loss, terms = self.model(batch)
            add_up(sums, terms | {"loss": loss}, batch.lengths)
        self.finite(means(sums)["loss"])

        found = self.paraphraser.decode([example.source for example in dev])
        outputs = [options[0].tokens for options in found]
        bleu = metrics.bleu(outputs, [[example.target.words] for example in dev])
        self_bleu = metrics.bleu(outputs, [[example.source.words] for example in dev])
        shown = len(self.progress.log) % len(dev)
        sample = [" ".join(dev[shown].source.words), " ".join(outputs[shown])]
        return dict(dev=means(sums), bleu=bleu, ibleu=metrics.ibleu(bleu, self_bleu), sample=sample)

    def stale(self) -> int:
        """How many evaluations ago the weights to keep were. On a fixed schedule they are always the latest."""
        if self.s.schedule == "linear":
            return 0
        return self.progress.stale(self.s.stop_on)

    def is_over(self) -> bool:
        return self.progress.step >= self.last_step or self.stale() >= self.s.patience

    # The machinery: seeds and processes, the progress bar, the log, checkpoints

    def begin_step(self, rows: np.ndarray) -> tuple[Batch, float]:
        """Set the step's seed and rate. Returns this process's part of the batch, and the weight of its loss."""
        torch.manual_seed(digest(f"{self.s.seed} {self.progress.step} {RANK}"))
        if self.s.schedule == "linear":
            for group, full_rate in zip(self.optimizer.param_groups, self.full_rates, strict=True):
                group["lr"] = full_rate * linear_schedule(self.progress.step, self.last_step)
        mine = rows[RANK::WORLD]
        share = len(mine) * WORLD / len(rows)
        if not len(mine):  # each process must take part, if only with a weight of 0
            mine = rows[:1]
        return self.train_set.batch(mine).to(self.paraphraser.device), share

    def watched(self, batches: Iterator[np.ndarray], run: Path, checkpoint_seconds: float) -> Iterator[np.ndarray]:
        """The same batches. After each, this moves the progress bar and saves a checkpoint if one is due."""
        self.model.train()
        saved = time.monotonic()
        self.began = time.monotonic() - self.progress.seconds
        with tqdm(total=self.per_epoch, leave=False, unit=" steps", disable=RANK > 0 or None) as bar:
            for rows in batches:
                self.show(bar)
                yield rows
                self.progress.seconds = time.monotonic() - self.began
                if self.evaluation_is_due() or time.monotonic() - saved > checkpoint_seconds:
                    self.save(run)
                    saved = time.monotonic()

    def show(self, bar: tqdm) -> None:
        epoch, done = divmod(self.progress.step, self.per_epoch)
        bar.set_description(f"epoch {epoch + 1} of at most {self.s.epochs}", refresh=False)
        if self.progress.sums and self.progress.step % LOOK_EVERY == 0:
            bar.set_postfix(loss=self.finite(means(self.progress.sums)["loss"]), refresh=False)
        if done == 0:
            bar.reset()
        bar.update(done - bar.n)

    def finite(self, value: float) -> float:
        if not math.isfinite(value):
            raise UserError(f"the loss is no longer finite at step {self.progress.step}. The best weights and the last "
                            "checkpoint are intact. Train anew with a lower --learning-rate.")
        return value

    def record(self, epoch: float, scores: dict[str, Any]) -> None:
        """Add an evaluation to the log, and print it."""
        progress = self.progress
        rate = self.optimizer.param_groups[0]["lr"]
        entry = dict(step=progress.step, epoch=round(epoch, 2), seconds=round(progress.seconds), rate=rate,
                     train=means(progress.sums), **scores)
        progress.log.append(entry)
        progress.sums = {}
        losses = "  ".join(f"{name} {entry['train'][name]:.2f}/{value:.2f}" for name, value in entry["dev"].items())
        mark = "  (best)" if self.s.schedule == "plateau" and self.stale() == 0 else ""
        source, output = entry["sample"]
        with tqdm.external_write_mode():
            note(f"epoch {epoch:.3g}  {entry['seconds']} s  rate {rate:.2g}  train/dev {losses}  "
                 f"dev BLEU {entry['bleu']:.2f}  iBLEU {entry['ibleu']:.2f}{mark}\n  {source}\n  -> {output}")

    def say_why_it_stopped(self) -> None:
        kept = self.progress.log[-1 - self.stale()]
        reason = "Stopped early" if self.stale() >= self.s.patience else "Reached --epochs"
        note(f"{reason}. The weights kept are those of epoch {kept['epoch']:g}.")

    def keep_weights(self, run: Path) -> None:
        if RANK == 0:
            runfolder.save_tensors(run / "best.pt", self.model.state_dict())
            (run / "scores.json").unlink(missing_ok=True)  # a run given more epochs is unfinished again

    def save(self, run: Path) -> None:
        if RANK == 0:
            self.finite(sum(float(weight.detach().sum()) for weight in self.model.parameters()))
            state = dict(model=self.model.state_dict(), optimizer=self.optimizer.state_dict(),
                         plateau=self.plateau.state_dict(), progress=vars(self.progress))
            runfolder.save_tensors(run / "latest.pt", state)
            self.write_log(run)

    def write_log(self, run: Path) -> None:
        write_text(run / "log.jsonl", "".join(json.dumps(entry) + "\n" for entry in self.progress.log))
        if self.progress.log:
            write_text(run / "curves.svg", figures.learning_curves(self.progress.log))

    def restore(self, run: Path) -> None:
        with runfolder.opening(run / "latest.pt"):
            state = runfolder.load_tensors(run / "latest.pt")
            self.model.load_state_dict(state["model"])
            self.optimizer.load_state_dict(state["optimizer"])
            self.plateau.load_state_dict(state["plateau"])
            self.progress = Progress(**state["progress"])
        if self.progress.step > self.last_step:
            epochs = math.ceil(self.progress.step / self.per_epoch)
            raise UserError(f"{run} has trained for {epochs} epochs, so --epochs can't be {self.s.epochs}. "
                            f"Give {epochs} or more.")
        note(f"Resuming {run} from step {self.progress.step}.")


def weight_groups(model: nn.Module, settings: Settings) -> list[dict[str, Any]]:
    """All the weights, for the optimiser. With --embedding-rate the word vectors are a group with a rate of its own."""
    if settings.embedding_rate == 1:
        return [dict(params=list(model.parameters()))]
    vectors = []
    others = []
    for name, weight in model.named_parameters():
        if name.endswith("embed.weight"):
            vectors.append(weight)
        else:
            others.append(weight)
    return [dict(params=others), dict(params=vectors, lr=settings.learning_rate * settings.embedding_rate)]


def linear_schedule(step: int, steps: int) -> float:
    """The share of the full rate at a step: it rises for a moment, holds, and falls to zero over the second half."""
    rising = (step + 1) / WARM_UP
    falling = (steps - step) / (steps / 2)
    return min(rising, 1.0, falling)


def add_up(sums: dict[str, Tensor], parts: dict[str, Tensor], lengths: Tensor) -> None:
    """Add a batch's per-sentence losses to the running sums, on their own device."""
    totals = {name: value.detach() * len(lengths) for name, value in parts.items()}
    totals["sentences"] = torch.tensor(len(lengths))
    totals["words"] = lengths.sum()
    for name, value in totals.items():
        sums[name] = value + sums.get(name, 0)


def means(sums: dict[str, Tensor]) -> dict[str, float]:
    """Cross-entropies per word, and the rest per sentence."""
    result = {}
    for name, total in sums.items():
        if name.startswith("ce"):
            result[name] = float(total / sums["words"])
        elif name not in ("words", "sentences"):
            result[name] = float(total / sums["sentences"])
    return result


def shared_among_processes(model: nn.Module) -> nn.Module:
    """Under torchrun, a wrapper that averages the processes' gradients during `backward`. Else the model itself."""
    return nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model


def on_first_process(work: Callable[[], T]) -> T:
    """Under torchrun, process 0 does the work while the others wait for its result."""
    box: list[Any] = [work() if RANK == 0 else None]
    if dist.is_initialized():
        dist.broadcast_object_list(box)
    return box[0]


def wait_for_all_processes() -> None:
    if dist.is_initialized():
        dist.barrier()
