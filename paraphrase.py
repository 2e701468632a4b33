"""The experiment, for either paper's model. It follows sections 4.2 and 5.2 of paper A, from top to bottom:

    the recipe -> the step -> greedy decoding -> the review on the development set -> the rate, and when to stop

    python paraphrase.py train --model gcn

Every command trains and decodes with these, so an edit here takes effect. `story`, at the end, joins them with the
five files alone. The package paraphrase_kit adds saved runs, corpora and the other commands.

Shapes: B sentences, V words in the vocabulary.
"""

import importlib.util

if __name__ == "__main__" and importlib.util.find_spec("paraphrase_kit"):  # first, so --help doesn't wait for torch
    from paraphrase_kit.cli import main as with_the_kit
    raise SystemExit(with_the_kit())

import argparse
import copy
import math
import random
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

import data
import gcn
import metrics
import redecode
from data import BOS, EOS, PAD, Batch, Sentence, Vocabulary
from metrics import Tokens

Pairs = list[tuple[Sentence, Sentence]]                     # a source and its paraphrase
Terms = dict[str, Tensor]                                   # the parts of a loss, by name
Step = Callable[[Any, Tensor], tuple[Tensor, Tensor, Any]]  # a model's `step`


# The recipe

@dataclass(frozen=True)
class Recipe:
    """The defaults are sections 5.1 and 5.2's, for Quora. Each field is a flag of `train`, and its comment the help."""
    max_length: int = 30         # a pair with a side of more tokens is dropped
    min_count: int = 3           # a word seen fewer times in training is <unk>
    batch_size: int = 128        # pairs in a step, over all devices
    learning_rate: float = 1e-3  # Adam's first rate
    evaluate_every: int = 0      # steps between two reviews on the development set; 0 is an epoch
    patience: int = 5            # reviews without a better score, after which training stops
    # The paper doesn't have these.
    epochs: int = 100            # at most
    seed: int = 42               # for the weights, the batches and dropout; never for the split
    rate_decay: float = 1.0      # the rate is multiplied by this after each review
    stop_on: Literal["bleu", "ibleu"] = "bleu"          # the development score that picks the best weights
    schedule: Literal["plateau", "linear"] = "plateau"  # the paper halves the rate on a plateau; linear lowers it to 0


PARANMT = dict(min_count=10, evaluate_every=2000, patience=10, layers=2)  # what section 5.2 changes for ParaNMT
PAPER_B = dict(batch_size=32, learning_rate=5e-4)                         # paper B's "Implementation details"
# Ours, for paper B on a few thousand pairs. Each decoder learns only after the one before, so they need many steps.
SHORT_B: dict[str, Any] = dict(batch_size=32, learning_rate=1e-2, schedule="linear", epochs=16)
ATTENTION_RATE = 0.01  # a share of that rate. At all of it, attention hardens on a word before it finds the right one

FEW_PAIRS = 10_000  # to train on. The paper's smallest corpus has 50,000
WARM_UP = 20        # steps over which the linear schedule raises the rate


# The step

def make_optimizer(weights: Iterable[Any], learning_rate: float) -> torch.optim.Optimizer:
    return torch.optim.Adam(weights, learning_rate, fused=True)  # fused is the same update, in less time


def optimizer_for(model: nn.Module, learning_rate: float, parts: Sequence[nn.Module],
                  factor: float) -> torch.optim.Optimizer:
    """Ours: these parts of the model learn at a multiple of the rate. The papers have one rate for all."""
    apart = set(nn.ModuleList(parts).parameters()) if factor != 1 else set()
    groups = [[weight for weight in model.parameters() if (weight in apart) == is_apart] for is_apart in (False, True)]
    optimizer = make_optimizer([dict(params=group) for group in groups if group], learning_rate)
    for group in optimizer.param_groups[1:]:
        group["lr"] *= factor
    return optimizer


def train(model: nn.Module, optimizer: torch.optim.Optimizer,
          batches: Iterable[Batch]) -> Iterator[tuple[Batch, Tensor, Terms]]:
    """One step for each batch, through all the epochs. A scheduler, clipping or mixed precision goes in here."""
    for batch in batches:
        model.train()               # dropout on
        loss, terms = model(batch)  # how unlikely the model finds the references
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield batch, loss, terms    # `Training.run`, below, may now review the model, or stop


# Greedy decoding

@torch.no_grad()
def greedy(step: Step, state: Any, B: int, max_length: int, device: torch.device) -> list[list[int]]:
    """Section 4.2: write the likeliest word, again and again, for B sentences at once."""
    written = torch.full((B, max_length), PAD, device=device)
    rows = torch.arange(B, device=device)  # the R sentences that haven't ended
    word = torch.full((B,), BOS, device=device)
    for i in range(max_length):
        log_p, _, state = step(state, word)                    # (R, V)
        ruled_out = [PAD, BOS, EOS] if i == 0 else [PAD, BOS]  # no sentence is empty
        log_p[:, ruled_out] = -torch.inf
        word = log_p.argmax(-1)                                # (R,)
        going = (word != EOS).nonzero().squeeze(1)
        if len(going) == 0:
            break
        if len(going) < len(word):
            rows, word, state = take_rows([rows, word, state], going)
        written[rows, i] = word
    return [[word for word in row if word != PAD] for row in written.tolist()]


def take_rows(state: Any, rows: Tensor) -> Any:
    """These rows of each tensor in a state, which is made of lists, tuples and named tuples. A part may be None."""
    if state is None:
        return None
    if isinstance(state, Tensor):
        return state.index_select(0, rows)
    parts = [take_rows(part, rows) for part in state]
    is_named = hasattr(state, "_fields")
    return type(state)(*parts) if is_named else type(state)(parts)


@torch.no_grad()
def write(model: Any, vocabulary: Vocabulary, sources: Sequence[Sentence], max_length: int) -> list[Tokens]:
    """The model's paraphrase of each source. The kit, whose models may copy, makes its own batches for `greedy`."""
    model.eval()  # dropout off
    device = next(model.parameters()).device
    written = []
    for i in range(0, len(sources), 128):
        some = sources[i:i + 128]
        state = model.start(data.make_source(some, vocabulary).to(device))
        written += greedy(model.step, state, len(some), max_length, device)
    return [vocabulary.decode(words) for words in written]


# The review on the development set

@torch.no_grad()
def review(model: nn.Module, vocabulary: Vocabulary, dev_set: Pairs, outputs: list[Tokens],
           batch_size: int) -> dict[str, Any]:
    """The losses on the development pairs, and the scores of what the model wrote for their sources."""
    model.eval()
    device = next(model.parameters()).device
    sums: Terms = {}
    by_length = sorted(dev_set, key=lambda pair: len(pair[1].tokens))
    for i in range(0, len(by_length), batch_size):
        sources, references = zip(*by_length[i:i + batch_size], strict=True)
        batch = data.make_batch(sources, references, vocabulary).to(device)
        loss, terms = model(batch)
        add_up(sums, batch, loss, terms)

    bleu = metrics.bleu(outputs, [[reference.words] for _, reference in dev_set])
    self_bleu = metrics.bleu(outputs, [[source.words] for source, _ in dev_set])
    sample = [" ".join(dev_set[0][0].words), " ".join(outputs[0])]  # always the first, so one can watch it improve
    return dict(dev=means(sums), bleu=bleu, ibleu=metrics.ibleu(bleu, self_bleu), sample=sample)


def add_up(sums: Terms, batch: Batch, loss: Tensor, terms: Terms) -> None:
    """Add a batch's losses, which are per sentence, to the running sums."""
    B = len(batch.lengths)
    totals = {name: value.detach().float() * B for name, value in (terms | {"loss": loss}).items()}
    totals["sentences"] = torch.tensor(B)
    totals["words"] = batch.lengths.sum()
    for name, value in totals.items():
        sums[name] = value + sums.get(name, 0)


def means(sums: Terms) -> dict[str, float]:
    """Cross-entropies per word, and the rest per sentence."""
    result = {}
    for name, total in sums.items():
        if name.startswith("ce"):
            result[name] = float(total / sums["words"])
        elif name not in ("words", "sentences"):
            result[name] = float(total / sums["sentences"])
    return result


# The rate, which weights are kept, and when to stop

@dataclass
class Progress:
    """How far training has come."""
    step: int = 0
    seconds: float = 0.0
    log: list[dict[str, Any]] = field(default_factory=list)  # an entry for each review
    sums: Terms = field(default_factory=dict)                # of the training losses since the last one
    share: float = 1.0                                       # of the rate, that the linear schedule has left
    has_few_pairs: bool = False


class Training:
    """Section 5.2, from the first batch to the last review."""

    def __init__(self, model: nn.Module, optimizer: torch.optim.Optimizer, recipe: Recipe, vocabulary: Vocabulary,
                 sources: Sequence[Sentence], targets: Sequence[Sentence], dev_set: Pairs) -> None:
        self.model = model
        self.optimizer = optimizer
        self.recipe = recipe
        self.vocabulary = vocabulary
        self.sources = sources
        self.targets = targets
        self.dev_set = dev_set
        self.device = next(model.parameters()).device
        self.per_epoch = math.ceil(len(sources) / recipe.batch_size)
        self.last_step = recipe.epochs * self.per_epoch
        self.interval = recipe.evaluate_every or self.per_epoch
        self.progress = Progress(has_few_pairs=len(sources) < FEW_PAIRS)

    def run(self) -> Iterator[tuple[Batch, Tensor, Terms]]:
        """Train until the recipe says stop. It pauses after each step, so that its caller can save a checkpoint."""
        progress = self.progress
        began = time.monotonic() - progress.seconds
        if self.has_stalled():
            return
        self.follow_schedule()
        for batch, loss, terms in train(self.model, self.optimizer, self.batches(after=progress.step)):
            add_up(progress.sums, batch, loss, terms)
            is_due = batch.number // self.interval > progress.step // self.interval
            progress.step = batch.number
            progress.seconds = time.monotonic() - began
            if is_due:
                self.take_stock()
            yield batch, loss, terms
            if self.has_stalled():
                return
            self.follow_schedule()
        progress.step = self.last_step
        if progress.sums:  # the last step fell between two reviews
            self.take_stock()

    def batches(self, after: int) -> Iterator[Batch]:
        """Each epoch has its own random order. Sentences of similar length share a batch."""
        source_lengths = np.array([len(source.tokens) for source in self.sources])
        target_lengths = np.array([len(target.tokens) for target in self.targets])
        for epoch in range(after // self.per_epoch, self.recipe.epochs):
            rng = np.random.default_rng([self.recipe.seed, epoch])
            shuffled = data.similar_batches(source_lengths, target_lengths, self.recipe.batch_size, rng)
            for number, rows in enumerate(shuffled, epoch * self.per_epoch + 1):
                if number > after:
                    yield self.batch(rows.tolist(), number)

    def batch(self, rows: list[int], number: int) -> Batch:
        sources = [self.sources[row] for row in rows]
        targets = [self.targets[row] for row in rows]
        return replace(data.make_batch(sources, targets, self.vocabulary), number=number).to(self.device)

    def take_stock(self) -> None:
        """Review the model. Halve the rate on a plateau, and keep the weights if they are the best."""
        progress = self.progress
        entry = dict(step=progress.step, epoch=round(progress.step / self.per_epoch, 2),
                     seconds=round(progress.seconds), rate=self.optimizer.param_groups[0]["lr"],
                     train=means(progress.sums), **self.evaluate())
        progress.log.append(entry)
        progress.sums = {}
        self.tell(entry)

        if self.recipe.schedule == "plateau":
            stalled = since_best([-entry["dev"]["loss"] for entry in progress.log])
            if stalled > 0 and stalled % 2 == 0:  # the loss "did not decrease for two consecutive evaluations"
                self.multiply_rate(0.5)
            self.multiply_rate(self.recipe.rate_decay)
        if self.stale() == 0:
            self.keep_weights()

    def evaluate(self) -> dict[str, Any]:
        """To change what a review measures, edit `review`: the kit calls that with outputs of its own."""
        outputs = write(self.model, self.vocabulary, [source for source, _ in self.dev_set], self.recipe.max_length)
        return review(self.model, self.vocabulary, self.dev_set, outputs, self.recipe.batch_size)

    def stale(self) -> int:
        """How many reviews ago the weights to keep were: those with the highest development BLEU."""
        log = self.progress.log
        if self.recipe.schedule == "linear" or not log:  # a fixed schedule is meant to end at its best
            return 0
        by_score = since_best([entry[self.recipe.stop_on] for entry in log])
        by_loss = since_best([-entry["dev"]["loss"] for entry in log])
        # A departure: on few pairs an epoch is only a few steps, and BLEU is 0 or luck for many of them.
        # There a new lowest loss counts as the best too.
        return min(by_score, by_loss) if self.progress.has_few_pairs else by_score

    def has_stalled(self) -> bool:
        return self.stale() >= self.recipe.patience

    def keep_weights(self) -> None:
        self.kept = copy.deepcopy(self.model.state_dict())  # the kit saves them in the run's folder instead

    def follow_schedule(self) -> None:
        """Ours: the linear schedule rises for a moment, holds, and falls to zero over the second half."""
        progress = self.progress
        if self.recipe.schedule == "linear" and progress.step < self.last_step:
            rising = (progress.step + 1) / WARM_UP
            falling = (self.last_step - progress.step) / (self.last_step / 2)
            share = min(rising, 1.0, falling)
            self.multiply_rate(share / progress.share)
            progress.share = share

    def multiply_rate(self, factor: float) -> None:
        """No rule assigns the rate. So ours combine with any of torch's chainable schedulers in `train`."""
        for group in self.optimizer.param_groups:
            group["lr"] *= factor

    def tell(self, entry: dict[str, Any]) -> None:
        print(self.describe(entry), flush=True)

    def describe(self, entry: dict[str, Any]) -> str:
        losses = "  ".join(f"{name} {entry['train'].get(name, math.nan):.2f}/{value:.2f}"
                           for name, value in entry["dev"].items())
        mark = "  (best)" if self.recipe.schedule == "plateau" and self.stale() == 0 else ""
        source, output = entry["sample"]
        return (f"epoch {entry['epoch']:.3g}  {entry['seconds']} s  rate {entry['rate']:.2g}  train/dev {losses}  "
                f"dev BLEU {entry['bleu']:.2f}  iBLEU {entry['ibleu']:.2f}{mark}\n  {source!r}\n  -> {output!r}")


def since_best(scores: list[float]) -> int:
    """How many scores came after the first of the highest."""
    return len(scores) - 1 - scores.index(max(scores))


def cuda_or_cpu(cuda: str | torch.device = "cuda") -> torch.device:
    """The GPU, if there is one and it works. torch also finds those that are too old for it, or for its cuDNN."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    try:
        x = torch.ones(1, 1, 1, device=cuda)
        with torch.random.fork_rng(devices=[]):
            nn.GRU(1, 1).to(cuda)(x)[0].item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        print(f"torch {torch.__version__} can't compute on this GPU ({cause}), which leaves the CPU.", file=sys.stderr)
        return torch.device("cpu")
    return torch.device(cuda)


# The whole story, with the five files alone. The kit reads and splits a corpus in its own way, and saves the run.

MODELS = ["rnn", "gcn", *redecode.VARIANTS]
LEAST_SOURCES = 10


def story(model: str = "gcn", pairs: Iterable[tuple[str, str]] | None = None, epochs: int | None = None,
          parser: str = data.PARSER) -> float:
    """Train a model, print its scores beside those of copying, and return its BLEU on sources that it hasn't seen.

    `pairs` are (source, target) strings, for spaCy's `parser` to read. Without them the pairs are synthetic.
    """
    if model not in MODELS or (epochs is not None and epochs < 1):
        raise ValueError(f"give one epoch or more, and one of the models {', '.join(MODELS)}.")
    recipe = Recipe(**SHORT_B) if model in redecode.VARIANTS else Recipe(epochs=20)
    recipe = replace(recipe, epochs=epochs or recipe.epochs)
    parsed = data.synthetic_pairs() if pairs is None else parse_pairs(pairs, parser if model == "gcn" else "blank:en")
    fitting = [pair for pair in parsed if all(len(sentence.tokens) <= recipe.max_length for sentence in pair)]
    print(f"{len(parsed):,} {'synthetic ' if pairs is None else ''}pairs. "
          f"Dropped {len(parsed) - len(fitting):,} with a side of over {recipe.max_length} tokens.")
    if len({tuple(source.words) for source, _ in fitting}) < LEAST_SOURCES:
        raise ValueError(f"give {LEAST_SOURCES} different sources or more.")
    rest, test_set = split(fitting)
    train_set, dev_set = split(rest)

    sources, targets = zip(*train_set, strict=True)
    vocabulary = Vocabulary.build(sources + targets, recipe.min_count)
    torch.manual_seed(recipe.seed)
    network = build(model, vocabulary, recipe.max_length).to(cuda_or_cpu())
    attentions = [part for part in network.modules() if isinstance(part, redecode.LuongAttention)]
    optimizer = optimizer_for(network, recipe.learning_rate, attentions, ATTENTION_RATE)
    training = Training(network, optimizer, recipe, vocabulary, sources, targets, dev_set)
    for _ in training.run():
        pass
    network.load_state_dict(training.kept)

    outputs = write(network, vocabulary, [source for source, _ in test_set], recipe.max_length)
    lines = [metrics.Line(output, [target.words], source.words)
             for output, (source, target) in zip(outputs, test_set, strict=True)]
    copies = [line._replace(hyp=line.source) for line in lines]
    print(f"\n{'':10}{'model':>8}{'copying':>9}")
    for metric in metrics.METRICS.values():
        print(f"{metric.title:10}{metric.score(lines):8.2f}{metric.score(copies):9.2f}")
    bleu, copying = (metrics.METRICS["bleu"].score(each) for each in (lines, copies))
    print(f"BLEU on {len(test_set)} unseen pairs: {bleu:.1f}. Copying the source gets {copying:.1f}.")
    return bleu


def parse_pairs(pairs: Iterable[Sequence[str]], parser: str) -> Pairs:
    texts = []
    for pair in pairs:
        if isinstance(pair, str) or len(pair) != 2 or not all(isinstance(text, str) and text.strip() for text in pair):
            raise ValueError(f"a pair is two sentences, (source, target), not {pair!r:.60}.")
        texts += [" ".join(text.split()) for text in pair]
    sentences = data.parse(texts, parser)
    return list(zip(sentences[0::2], sentences[1::2], strict=True))


def split(pairs: Pairs) -> tuple[Pairs, Pairs]:
    """A tenth of the sources are held out. The other part has none of them, on either side of a pair."""
    sources = sorted({tuple(source.words) for source, _ in pairs})
    chosen = set(random.Random(0).sample(sources, max(len(sources) // 10, 1)))
    rest = [pair for pair in pairs if not any(tuple(sentence.words) in chosen for sentence in pair)]
    held_out = [(source, target) for source, target in pairs if tuple(source.words) in chosen]
    if not rest:
        raise ValueError("each pair has a sentence that is held out. Give more different sentences.")
    return rest, held_out


def build(model: str, vocabulary: Vocabulary, max_length: int = 30) -> gcn.Seq2Seq | redecode.ReDecode:
    """Paper A's models have the paper's sizes, and paper B's are smaller."""
    if model in redecode.VARIANTS:
        small = redecode.small(redecode.VARIANTS[model])
        return redecode.ReDecode(replace(small, max_length=max_length), len(vocabulary))
    config = gcn.Config(gcn_layers=0) if model == "rnn" else gcn.Config()
    return gcn.Seq2Seq(config, len(vocabulary), len(vocabulary.labels))


def main() -> None:
    """The command, where there is no kit."""
    flags = argparse.ArgumentParser(description="Train a model, and score it.", allow_abbrev=False)
    flags.add_argument("command", nargs="?", metavar="train")
    flags.add_argument("--model", default="gcn", help=", ".join(MODELS))
    flags.add_argument("--epochs", type=int, help="at most")
    flags.add_argument("--data", type=Path, help="a file in UTF-8, with a tab between the sentences of each pair")
    given, others = flags.parse_known_args()
    if given.command != "train" or others or given.model not in MODELS:
        sys.exit("That needs the kit, the folder paraphrase_kit. These files alone take: "
                 f"train [--model {'|'.join(MODELS)}] [--epochs N] [--data FILE.tsv]")
    try:
        lines = given.data.read_text("utf-8-sig").split("\n") if given.data else []
        pairs: Any = [line.split("\t") for line in lines if line.strip()]
        story(given.model, pairs if given.data else None, given.epochs)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


def __getattr__(name: str) -> Any:
    """The kit's Python calls, such as `paraphrase.fit`. It is imported only if one of them is asked for."""
    if name not in ("fit", "load", "measure", "evaluate", "compare"):
        raise AttributeError(f"module 'paraphrase' has no attribute {name!r}")
    return getattr(importlib.import_module("paraphrase_kit.api"), name)


if __name__ == "__main__":
    main()
