"""What happens between two steps of `paraphrase.train`, which is the only loop: sections 5.1 and 5.2 of paper A.

Now and then the model is tried on the development set, which decides on the rate, on the weights to keep, and on when
to stop. Checkpoints, processes and the log come after that.

A step's batch and its random numbers follow from the seed and the step's number alone. So a checkpoint needs no random
state, and on a CPU a resumed run goes exactly as an unbroken one. A GPU may add numbers up in another order each time.
"""

import json
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import metrics
import paraphrase
from data import Batch, make_batch, pieces, similar_batches
from paraphrase_kit import charts, machine
from paraphrase_kit.corpus.examples import Example, PackedSentences
from paraphrase_kit.machine import RANK, WORLD
from paraphrase_kit.messages import UserError, note, progress
from paraphrase_kit.models.build import Model, embeddings, probe
from paraphrase_kit.models.bundle import ModelBundle
from paraphrase_kit.run import runfolder
from paraphrase_kit.run.behaviour import weights_to_save
from paraphrase_kit.settings import Settings
from paraphrase_kit.text.cleaning import digest
from paraphrase_kit.writing import write_text

LOOK_EVERY = 20  # steps between looks at the loss, for the progress bar and to see that it is finite
WARM_UP = 20     # steps over which --schedule linear raises the rate


@dataclass
class Progress:
    """All that a checkpoint holds besides the weights and the optimiser."""
    step: int = 0
    seconds: float = 0.0
    log: list[dict[str, Any]] = field(default_factory=list)  # an entry for each evaluation
    sums: dict[str, Tensor] = field(default_factory=dict)    # of the training losses since the last one


class Trainer:
    def __init__(self, bundle: ModelBundle, sources: PackedSentences, targets: PackedSentences) -> None:
        self.bundle = bundle
        self.sources = sources
        self.targets = targets
        self.settings = settings = bundle.settings
        self.model = bundle.model
        self.optimizer = paraphrase.make_optimizer(weight_groups(self.model, settings), settings.learning_rate)
        for word_vectors in self.optimizer.param_groups[1:]:
            word_vectors["lr"] *= settings.embedding_rate
        self.full_rates = [group["lr"] for group in self.optimizer.param_groups]
        self.plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(self.optimizer, factor=0.5, patience=1, threshold=0)
        self.per_epoch = math.ceil(len(sources) / settings.batch_size)
        self.last_step = settings.epochs * self.per_epoch
        self.interval = settings.evaluate_every or self.per_epoch
        self.progress = Progress()
        self.status = ""  # for the progress bar
        self.lengths = torch.zeros(0)  # of the references in this process's part of the step's batch
        self.share = 1.0               # how much that part counts

    # The idea

    def fit(self, run: Path, dev: list[Example], checkpoint_seconds: float) -> None:
        began = time.monotonic() - self.progress.seconds
        saved = time.monotonic()
        for _ in self.steps(self.batches()):
            self.progress.seconds = time.monotonic() - began
            is_due = self.progress.step % self.interval == 0
            if is_due:
                self.review(run, dev)
            if is_due or time.monotonic() - saved > checkpoint_seconds:
                self.save(run)
                saved = time.monotonic()
        if self.progress.sums:
            self.closing_review(run, dev)
        kept = self.progress.log[-1 - self.stale()]
        reason = "Stopped early" if self.progress.step < self.last_step else "Reached --epochs"
        note(f"{reason}. The weights kept are those of epoch {kept['epoch']:g}.")

    def batches(self) -> Iterator[np.ndarray]:
        """The rows of each batch that is still to come."""
        while not self.is_over():
            epoch, done = divmod(self.progress.step, self.per_epoch)
            rng = np.random.default_rng([self.settings.seed, epoch])
            batches = similar_batches(self.sources.lengths(), self.targets.lengths(), self.settings.batch_size, rng)
            job = f"epoch {epoch + 1} of at most {self.settings.epochs}"
            for rows in progress(batches, job, "steps", done, lambda: self.status):
                yield rows
                if self.is_over():
                    return

    def steps(self, batches: Iterable[np.ndarray]) -> Iterator[None]:
        """Hand these batches to the loop, and keep count of what it yields."""
        model: nn.Module = self.model
        if WORLD > 1:
            model = nn.parallel.DistributedDataParallel(model)  # it averages the processes' gradients in `backward`
            model.register_forward_hook(self.weigh_gradient)
        for loss, terms in paraphrase.train(model, self.optimizer, map(self.begin_step, batches)):
            add_up(self.progress.sums, terms | {"loss": loss}, self.lengths)
            if self.progress.step % LOOK_EVERY == 0:
                self.status = f"loss {self.finite(means(self.progress.sums)['loss']):.2f}"
            yield

    def review(self, run: Path, dev: list[Example]) -> None:
        """Evaluate on the development set, halve the rate on a plateau, and keep the weights if they are the best."""
        self.finite(means(self.progress.sums)["loss"])
        scores = machine.on_first_process(lambda: self.evaluate(dev))
        self.record(scores)
        if self.settings.schedule == "plateau":
            self.plateau.step(scores["dev"]["loss"])
            for group in self.optimizer.param_groups:
                group["lr"] *= self.settings.rate_decay
        if self.stale() == 0:
            keep_weights(run, weights_to_save(self.bundle))

    @torch.no_grad()
    def evaluate(self, dev: list[Example]) -> dict[str, Any]:
        """The losses under teacher forcing, and the scores of greedy decoding."""
        self.model.eval()
        sums: dict[str, Tensor] = {}
        by_length = np.argsort([len(example.target.tokens) for example in dev], kind="stable")
        for rows in pieces(by_length, self.settings.batch_size):
            batch = make_batch([dev[row].source for row in rows], [dev[row].target for row in rows],
                               self.bundle.vocabulary)
            loss, terms = self.model(batch.to(self.bundle.device))
            add_up(sums, terms | {"loss": loss}, batch.lengths)
        self.finite(means(sums)["loss"])

        outputs = [found[0].tokens for found in self.bundle.decode([example.source for example in dev])]
        sources = [example.source.words for example in dev]
        bleu = metrics.bleu(outputs, [[example.target.words] for example in dev])
        self_bleu = metrics.bleu(outputs, [[source] for source in sources])
        shown = len(self.progress.log) % len(dev)
        sample = [" ".join(sources[shown]), " ".join(outputs[shown])]
        return dict(dev=means(sums), bleu=bleu, ibleu=metrics.ibleu(bleu, self_bleu), sample=sample)

    def stale(self) -> int:
        """How many evaluations ago the weights to keep were. On a fixed schedule they are always the latest."""
        scores = [entry[self.settings.stop_on] for entry in self.progress.log]
        if self.settings.schedule == "linear" or not scores:
            return 0
        best = scores.index(max(scores))
        return len(scores) - 1 - best

    def is_over(self) -> bool:
        return self.progress.step >= self.last_step or self.stale() >= self.settings.patience

    # The machinery: seeds and processes, the log, checkpoints

    def probe(self) -> None:
        batch = self.batch(range(min(3, len(self.sources))))
        probe(self.model, batch, len(self.bundle.vocabulary), self.settings, self.bundle.parts)

    def begin_step(self, rows: np.ndarray) -> Batch:
        """Set the step's seed and rate, and count it. Returns this process's part of the batch."""
        machine.seed(digest(f"{self.settings.seed} {self.progress.step} {RANK}"), self.bundle.device)
        if self.settings.schedule == "linear":
            for group, full_rate in zip(self.optimizer.param_groups, self.full_rates, strict=True):
                group["lr"] = full_rate * linear_schedule(self.progress.step, self.last_step)
        self.progress.step += 1
        mine = rows[RANK::WORLD].tolist()
        self.share = len(mine) * WORLD / len(rows)
        batch = self.batch(mine or [rows[0]])  # each process must take part, if only with a share of 0
        self.lengths = batch.lengths
        return batch

    def weigh_gradient(self, model: nn.Module, inputs: Any, outputs: tuple[Tensor, Any]) -> None:
        """The processes' parts of a batch may differ in size, and each gradient counts by the size of its part."""
        loss, _ = outputs
        loss.register_hook(lambda gradient: gradient * self.share)

    def batch(self, rows: Sequence[int]) -> Batch:
        sources = [self.sources[row] for row in rows]
        targets = [self.targets[row] for row in rows]
        return make_batch(sources, targets, self.bundle.vocabulary).to(self.bundle.device)

    def finite(self, value: float) -> float:
        if not math.isfinite(value):
            raise UserError(f"the loss is no longer finite at step {self.progress.step}. The best weights and the last "
                            "checkpoint are intact. Train anew with a lower --learning-rate.")
        return value

    def record(self, scores: dict[str, Any]) -> None:
        """Add an evaluation to the log, and print it."""
        epoch = self.progress.step / self.per_epoch
        rate = self.optimizer.param_groups[0]["lr"]
        entry = dict(step=self.progress.step, epoch=round(epoch, 2), seconds=round(self.progress.seconds), rate=rate,
                     train=means(self.progress.sums), **scores)
        self.progress.log.append(entry)
        self.progress.sums = {}
        losses = "  ".join(f"{name} {entry['train'][name]:.2f}/{value:.2f}" for name, value in entry["dev"].items())
        mark = "  (best)" if self.settings.schedule == "plateau" and self.stale() == 0 else ""
        source, output = entry["sample"]
        note(f"epoch {epoch:.3g}  {entry['seconds']} s  rate {rate:.2g}  train/dev {losses}  "
             f"dev BLEU {entry['bleu']:.2f}  iBLEU {entry['ibleu']:.2f}{mark}\n  {source}\n  -> {output}")

    def closing_review(self, run: Path, dev: list[Example]) -> None:
        """The last step fell between two evaluations. A longer run would have none here, so the checkpoint is from
        before this one, and has the weights that were the best until now."""
        has_best = RANK == 0 and self.progress.log
        self.save(run, runfolder.load_tensors(run / "best.pt") if has_best else None)
        self.review(run, dev)
        self.write_log(run)

    def save(self, run: Path, best: dict[str, Tensor] | None = None) -> None:
        if RANK == 0:
            self.finite(sum(float(weight.detach().sum()) for weight in self.model.parameters()))
            state = dict(model=weights_to_save(self.bundle), optimizer=self.optimizer.state_dict(),
                         optimizer_kind=kind_of(self.optimizer), plateau=self.plateau.state_dict(),
                         progress=vars(self.progress), best=best)
            runfolder.save_tensors(run / "latest.pt", state)
            self.write_log(run)

    def write_log(self, run: Path) -> None:
        if RANK == 0:
            write_text(run / "log.jsonl", "".join(json.dumps(entry) + "\n" for entry in self.progress.log))
            if self.progress.log:
                write_text(run / "curves.svg", charts.learning_curves(self.progress.log))

    def restore(self, run: Path) -> None:
        state = runfolder.load_tensors(run / "latest.pt")
        runfolder.load_weights(self.bundle, state["model"], run)
        adam = kind_of(torch.optim.Adam(self.model.parameters(), self.settings.learning_rate))  # up to format 4
        with runfolder.opening(run / "latest.pt"):
            if state.get("optimizer_kind", adam) == kind_of(self.optimizer):
                self.optimizer.load_state_dict(state["optimizer"])
            else:  # the saved state would put the old options back
                note("make_optimizer now makes another optimiser than this run had, so its state starts afresh.")
            self.plateau.load_state_dict(state["plateau"])
            self.progress = Progress(**state["progress"])
        if self.progress.step > self.last_step:
            epochs = math.ceil(self.progress.step / self.per_epoch)
            raise UserError(f"{run} has trained for {epochs} epochs, so --epochs can't be {self.settings.epochs}. "
                            f"Give {epochs} or more.")
        if state.get("best") and not self.is_over():  # undo a closing review
            keep_weights(run, state["best"])


def keep_weights(run: Path, weights: dict[str, Tensor]) -> None:
    if RANK == 0:
        (run / "scores.json").unlink(missing_ok=True)  # a run given more epochs is unfinished again
        runfolder.save_tensors(run / "best.pt", weights)


def weight_groups(model: Model, settings: Settings) -> list[dict[str, Any]]:
    """All the weights, for the optimiser. With --embedding-rate the word vectors are a group with a rate of its own."""
    if settings.embedding_rate == 1:
        return [dict(params=list(model.parameters()))]
    word_vectors = {embed.weight for embed in embeddings(model)}
    vectors = [weight for weight in model.parameters() if weight in word_vectors]
    others = [weight for weight in model.parameters() if weight not in word_vectors]
    return [dict(params=others), dict(params=vectors)]


def kind_of(optimizer: torch.optim.Optimizer) -> str:
    """Its class, and the options that are on and bear on its result."""
    options = {name: value for name, value in optimizer.defaults.items() if value and name not in ("fused", "foreach")}
    return f"{type(optimizer).__name__} {sorted(options.items())}"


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
