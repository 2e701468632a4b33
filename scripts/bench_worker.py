"""One contender of benchmark.py, in a process of its own. Each line of JSON on standard input names one of its methods,
and gets one line in answer.

JoeyNMT has an environment of its own, without our packages, so each contender imports what it needs.
"""

import json
import re
import sys
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
PAD, UNK, BOS, EOS = range(4)
JOEY_UNK, JOEY_PAD = 0, 1
CPU = torch.device("cpu")


class Contender:
    batches: Iterator[Any]
    model: Any

    def learn(self, batch: Any) -> tuple[int, float]:
        """One step. Returns its target words, and its loss per word."""
        raise NotImplementedError

    def outputs(self, beam: int) -> list[list[str]]:
        """For the development sources."""
        raise NotImplementedError

    def train(self, steps: int, seconds: float) -> dict[str, Any]:
        """Go on until this many steps or seconds have passed."""
        self.model.train()
        start = time.perf_counter()
        words = 0
        losses = []
        for batch in islice(self.batches, steps):
            size, loss = self.learn(batch)
            words += size
            losses.append(loss)
            if time.perf_counter() - start > seconds:
                break
        return dict(seconds=time.perf_counter() - start, words=words, losses=losses)

    @torch.no_grad()
    def decode(self, beam: int) -> dict[str, Any]:
        self.model.eval()
        start = time.perf_counter()
        outputs = self.outputs(beam)
        return dict(seconds=time.perf_counter() - start, outputs=outputs)

    def megabytes(self) -> int:
        """At the peak."""
        if Path("/proc/self/status").exists():  # on Linux, getrusage also counts the process that started this one
            return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 // 10**6
        import resource  # which Windows lacks
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 10**6


def end_on_time(scores: Tensor, due: Tensor) -> None:
    """To time an untrained model's search, we make it end each sentence at its source's length."""
    scores[..., EOS] = torch.where(due, 1e3, -1e3)


class Ours(Contender):
    """One of our recipes, stepped by the real trainer. The task is the flags of `train`."""

    def __init__(self, flags: dict[str, Any]) -> None:
        from paraphrase_kit import machine
        from paraphrase_kit.corpus.splits import read_splits
        from paraphrase_kit.settings import resolve
        from paraphrase_kit.train import preparing, stages
        from paraphrase_kit.train.trainer import Trainer
        settings = resolve(**flags)
        machine.tune_process(trains_paper_b=settings.paper == "B")
        prepared = preparing.prepare_splits(read_splits(settings), settings)
        self.dev = [example.source for example in prepared.held_out["dev"]]
        self.bundle = stages.first_weights(settings, prepared.vocabulary(settings), CPU, {})
        self.trainer = Trainer(self.bundle, prepared.sources, prepared.targets, [], Path())
        self.trainer.take_stock = lambda: None  # type: ignore[method-assign]
        self.model = self.bundle.model
        self.batches = self.trainer.run()

    def epoch(self) -> int:
        """Its steps."""
        return self.trainer.per_epoch

    def learn(self, batch: Any) -> tuple[int, float]:
        """Our trainer takes the step as it is asked for the batch."""
        taken, loss, _ = batch
        return int(taken.lengths.sum()), loss.item() / taken.lengths.float().mean().item()

    def outputs(self, beam: int) -> list[list[str]]:
        from paraphrase_kit.models.search import Search
        return self.bundle.write(self.dev, Search(beam))[-1]

    def fix_lengths(self) -> None:
        kind = type(self.model)

        def start(source: Any) -> list[Any]:
            return [kind.start(self.model, source), source.lengths]

        def step(state: list[Any], word: Tensor) -> tuple[Tensor, Tensor, list[Any]]:
            inner, left = state
            log_p, alpha, inner = kind.step(self.model, inner, word)
            end_on_time(log_p, left == 0)
            return log_p, alpha, [inner, left - 1]

        self.bundle.model = SimpleNamespace(start=start, step=step)  # type: ignore[assignment]


class Joey(Contender):
    """JoeyNMT's recurrent model, through its own Batch, loss and search. We sort its batches by length for it."""

    def __init__(self, task: dict[str, Any]) -> None:
        from joeynmt.model import build_model
        from joeynmt.vocabulary import Vocabulary
        self.task = task
        self.recipe = recipe = task["recipe"]
        marks = SimpleNamespace(unk_token="<unk>", pad_token="<pad>", bos_token="<s>", eos_token="</s>", sep_token=None,
                                unk_id=JOEY_UNK, pad_id=JOEY_PAD, bos_id=BOS, eos_id=EOS, sep_id=None, lang_tags=[])
        vocabulary = Vocabulary(task["words"][4:], marks)
        side = dict(type="recurrent", rnn_type="gru", embeddings={"embedding_dim": recipe["embedding"]},
                    hidden_size=recipe["hidden"], num_layers=1, dropout=recipe["dropout"])
        decoder = side | dict(attention="bahdanau", init_hidden="bridge", input_feeding=recipe["input_feeding"],
                              hidden_dropout=recipe["dropout"])
        torch.manual_seed(42)
        self.model = build_model(recipe["model"] | dict(encoder=side | {"bidirectional": True}, decoder=decoder),
                                 vocabulary, vocabulary)
        self.model.loss_function = ("crossentropy", 0.0)
        self.optimizer = torch.optim.Adam(self.model.parameters(), recipe["learning_rate"])
        self.batches = self.by_tokens()
        self.steps = 0
        self.rate = recipe["learning_rate"]

    def by_tokens(self) -> Iterator[list[int]]:
        """Batches of pairs of similar length, each with at most the recipe's tokens on a side, padding included."""
        lengths = np.array([max(len(source), len(target) + 1) for source, target in self.task["train"]])
        for epoch in count():
            rng = np.random.default_rng(epoch)
            shuffled = rng.permutation(len(lengths))
            batches: list[list[int]] = [[]]
            for row in shuffled[lengths[shuffled].argsort(kind="stable")]:
                if (len(batches[-1]) + 1) * lengths[row] > self.recipe["tokens"]:
                    batches.append([])
                batches[-1].append(row)
            yield from (batches[i] for i in rng.permutation(len(batches)))

    def batch(self, sources: list[list[int]], targets: list[list[int]] | None) -> Any:
        from joeynmt.batch import Batch

        def padded(rows: list[list[int]]) -> Tensor:
            ids = [torch.tensor([JOEY_UNK if word == UNK else word for word in row]) for row in rows]
            return pad_sequence(ids, batch_first=True, padding_value=JOEY_PAD)

        target = padded([[BOS, *row, EOS] for row in targets]) if targets else None
        batch = Batch(padded(sources), torch.tensor([len(row) for row in sources]), None, target, None,
                      torch.arange(len(sources)), CPU, JOEY_PAD, EOS, target is not None)
        batch.sort_by_src_length()
        return batch

    def scale_rate(self, share: float) -> None:
        self.rate = share * self.recipe["learning_rate"]

    def learn(self, batch: Any) -> tuple[int, float]:
        pairs = [self.task["train"][row] for row in batch]
        tensors = self.batch([source for source, _ in pairs], [target for _, target in pairs])
        self.steps += 1
        self.optimizer.param_groups[0]["lr"] = self.rate * min(self.steps / 20, 1)  # the warm-up that `quick` has
        self.optimizer.zero_grad()
        loss = self.model(return_type="loss", **vars(tensors))[0] / tensors.ntokens
        loss.backward()
        self.optimizer.step()
        return tensors.ntokens, loss.item()

    def outputs(self, beam: int) -> list[list[str]]:
        from joeynmt.search import search
        words = ["<unk>", "<pad>", *self.task["words"][2:]]
        sources = self.task["dev"]
        found: list[list[str]] = [[] for _ in sources]
        order = sorted(range(len(sources)), key=lambda row: len(sources[row]))
        for start in range(0, len(order), 128):
            rows = order[start:start + 128]
            batch = self.batch([sources[row] for row in rows], None)
            self.written = 0
            ids, _, _ = search(self.model, batch, 31, beam, 1.0)
            for place, written in zip(batch.indices.tolist(), ids.tolist(), strict=True):
                end = written.index(EOS) if EOS in written else len(written)
                found[rows[place]] = [words[i].lower() for i in written[:end]]
        return found

    def fix_lengths(self) -> None:
        def hook(module: Any, args: Any, kwargs: dict[str, Any], output: Any) -> None:
            if kwargs["return_type"] == "decode":
                end_on_time(output[0], kwargs["src_mask"].sum(-1) <= self.written)
                self.written += 1

        self.model.register_forward_hook(hook, with_kwargs=True)


def main(kind: str, path: str) -> None:
    contender = {"ours": Ours, "joey": Joey}[kind](json.loads(Path(path).read_bytes()))
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(contender, method)(*arguments)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
