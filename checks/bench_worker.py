"""One contender of benchmark.py. It answers each JSON request on standard input with one line of JSON.

For the rates, the models are untrained, so each is made to end a sentence at its source's length. All then write as
much. In the race, they train for real.
"""

import json
import re
import sys
import time
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
PAD, UNK, BOS, EOS = range(4)
CPU = torch.device("cpu")


def end_on_time(scores: Tensor, due: Tensor) -> None:
    scores[..., EOS] = torch.where(due, 1e3, -1e3)


def peak_megabytes() -> int:
    if Path("/proc/self/status").exists():  # on Linux, getrusage also counts the process that started this one
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 // 10**6
    import resource  # which Windows lacks
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 10**6


class Literal(nn.Module):
    """Paper A as its authors' code computes it, on the weights of our model: Eq. 5 over an (L, B, J, J) adjacency,
    nn.GRU called once a step, and logits for padding too."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.encoder, self.decoder, self.dropout = model.encoder, model.decoder, nn.Dropout(model.decoder.dropout.p)
        cell = self.decoder.cells[0]
        self.gru = nn.GRU(cell.input_size, cell.hidden_size, batch_first=True)
        for name, weight in cell.named_parameters():
            setattr(self.gru, f"{name}_l0", weight)

    def encode(self, source: Any) -> tuple[Tensor, tuple[Tensor, ...]]:
        x, layer = self.dropout(self.encoder.embed(source.words)), self.encoder.gcn[0]
        h, last = self.encoder.bigru(nn.utils.rnn.pack_padded_sequence(x, source.lengths, True, enforce_sorted=False))
        h = self.dropout(nn.utils.rnn.pad_packed_sequence(h, batch_first=True)[0])
        A = source.adjacency * (source.labels == torch.arange(len(layer.up))[:, None, None])[:, :, None]  # (L, B, J, J)
        total = layer.message(layer.loop(h))
        for arcs, down, up in zip(layer.edge_dropout(A), layer.down, layer.up, strict=True):
            total = total + arcs.mT @ layer.message(down(h)) + arcs @ layer.message(up(h))
        h = total.relu()
        return self.decoder.bridge(torch.cat([*last], -1)).tanh()[None], (self.decoder.attention.key(h), h,
                                                                          source.words != PAD)

    def step(self, word: Tensor, s: Tensor, memory: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        y, (c, _) = self.dropout(self.decoder.embed(word)), self.decoder.attention(s[0], *memory)
        _, s = self.gru(torch.cat([c, y], -1)[:, None], s)
        return self.decoder.narrow(torch.cat([self.dropout(torch.cat([s[0], c], -1)), y], -1)), s

    def forward(self, batch: Any) -> tuple[Tensor]:
        (s, memory), readouts = self.encode(batch.source), []
        for word in batch.previous.T:
            x, s = self.step(word, s, memory)
            readouts.append(x)
        logits = self.decoder.output(torch.stack(readouts, 1)).flatten(0, 1)
        return (F.cross_entropy(logits, batch.target.flatten(), ignore_index=PAD, reduction="sum") / len(batch.target),)


class Ours:
    def __init__(self, task: dict[str, Any], literal: bool = False) -> None:
        from fast import tune_process
        from generation import Paraphraser
        if not literal:
            tune_process()
        self.task, self.paraphraser = task, Paraphraser(task["settings"], task["vocabulary"], CPU)
        self.model: Any = Literal(self.paraphraser.model) if literal else self.paraphraser.model
        self.optimizer = torch.optim.Adam(self.model.parameters(), fused=not literal)

    def learn(self, batch: Any) -> int:
        self.optimizer.zero_grad()
        self.model(batch)[0].backward()
        self.optimizer.step()
        return len(batch.places)

    def write(self, name: str, beam: int) -> None:
        from search import Search
        model, kind = self.model, type(self.model)
        if kind is Literal:
            for source in (batch.source for batch in self.task[name]):
                (s, memory), word = model.encode(source), torch.full_like(source.lengths, BOS)
                for _ in range(source.lengths.max() + 1):
                    x, s = model.step(word, s, memory)
                    word = model.decoder.output(x).log_softmax(-1).argmax(-1)
            return

        def step(state: list[Tensor], word: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
            log_p, alpha, new = kind.step(model, state[:-1], word)
            end_on_time(log_p, state[-1] == 0)
            return log_p, alpha, [*new, state[-1] - 1]

        model.start, model.step = lambda source, *_: ([*kind.start(model, source)[0], source.lengths], []), step
        found = self.paraphraser.decode(self.task["sources"], Search(beam))
        assert [len(outputs[0].tokens) for outputs in found] == [len(source.tokens) for source in self.task["sources"]]


class Racer:
    """One of our recipes, stepped by the real Trainer."""

    def __init__(self, flags: dict[str, Any]) -> None:
        import launch
        from data import Dataset
        from fast import tune_process
        from hyperparameters import resolve
        from splits import read_splits
        from training import Trainer
        tune_process()
        settings = resolve(**flags)
        examples, _, held_out = launch.prepare_all(read_splits(settings), settings)
        self.dev = held_out["dev"]
        self.paraphraser = launch.first_weights(settings, examples, CPU, flags)
        self.trainer = Trainer(self.paraphraser, Dataset(examples, self.paraphraser.vocabulary))
        self.model = self.paraphraser.model
        self.batches = self.trainer.batches()
        self.learn = self.trainer.step

    def outputs(self) -> list[list[str]]:
        self.model.eval()
        return [found[0].tokens for found in self.paraphraser.decode([example.source for example in self.dev])]


class Joey:
    """JoeyNMT's recurrent model at the same sizes, through its own Batch, loss and search."""

    def __init__(self, task: dict[str, Any]) -> None:
        from joeynmt.model import build_model
        from joeynmt.vocabulary import Vocabulary
        s, self.task, self.steps = task["settings"], task, 0
        marks = SimpleNamespace(unk_token="<unk>", pad_token="<pad>", bos_token="<s>", eos_token="</s>", sep_token=None,
                                unk_id=0, pad_id=1, bos_id=BOS, eos_id=EOS, sep_id=None, lang_tags=[])
        vocabulary = Vocabulary(task["words"][4:], marks)
        side = dict(type="recurrent", rnn_type="gru", embeddings={"embedding_dim": s["embedding"]},
                    hidden_size=s["hidden"], num_layers=1, dropout=s["dropout"])
        decoder = side | dict(attention="bahdanau", init_hidden="bridge", input_feeding=True,
                              hidden_dropout=s["dropout"])
        self.model = build_model(dict(encoder=side | {"bidirectional": True}, decoder=decoder), vocabulary, vocabulary)
        self.model.loss_function = ("crossentropy", 0.0)
        self.optimizer = torch.optim.Adam(self.model.parameters())
        self.batches = cycle(task["shuffled"])

    def outputs(self) -> list[list[str]]:
        from joeynmt.search import search
        self.model.eval()
        words = ["<unk>", "<pad>", *self.task["words"][2:]]
        found = []
        for source, lengths, _ in self.task["dev"]:
            batch = self.batch(source, lengths, None)
            ids, _, _ = search(self.model, batch, 31, 1, 1.0)
            for row in ids[batch.indices.argsort().numpy()].tolist():  # back in the order given
                end = row.index(EOS) if EOS in row else len(row)
                found.append([words[i].lower() for i in row[:end]])
        return found

    def batch(self, source: Tensor, lengths: Tensor, target: Tensor | None) -> Any:
        from joeynmt.batch import Batch
        source = torch.where(source < 2, 1 - source, source)  # its <pad> has the number of our <unk>
        if target is not None:
            target = F.pad(torch.where(target < 2, 1 - target, target), (1, 0), value=BOS)
        batch = Batch(source, lengths, None, target, None, torch.arange(len(lengths)), CPU, 1, EOS, target is not None)
        batch.sort_by_src_length()
        return batch

    def learn(self, tensors: tuple[Tensor, Tensor, Tensor]) -> int:
        batch = self.batch(*tensors)
        self.optimizer.zero_grad()
        (self.model(return_type="loss", **vars(batch))[0] / batch.nseqs).backward()
        self.optimizer.step()
        return batch.ntokens

    def write(self, name: str, beam: int) -> None:
        from joeynmt.search import search

        def hook(module: Any, args: Any, kwargs: dict[str, Any], output: Any) -> None:
            if kwargs["return_type"] == "decode":
                end_on_time(output[0], kwargs["src_mask"].sum(-1) <= self.steps)
                self.steps += 1

        with self.model.register_forward_hook(hook, with_kwargs=True):
            for source, lengths, _ in self.task[name]:
                self.steps = 0
                search(self.model, self.batch(source, lengths, None), 31, beam, 1.0)
                assert self.steps <= lengths.max() + 2


def first_steps(flags: dict[str, Any], folder: Path, count: int) -> dict[str, Any]:
    """The real `train`, stopped after some steps."""
    import launch
    import training
    started, step, losses, times = time.perf_counter(), training.Trainer.step, [], []

    def counted(self: Any, rows: Any) -> None:
        self.progress.sums, before = {}, time.perf_counter()
        step(self, rows)
        times.append((int(self.progress.sums["words"]), time.perf_counter() - before))
        losses.append(float(self.progress.sums["loss"]) / times[-1][0])
        if len(losses) == count:
            raise KeyboardInterrupt

    training.Trainer.step = counted  # type: ignore[method-assign]
    with suppress(KeyboardInterrupt):
        launch.train(flags, folder / "run", device="cpu")
    return dict(losses=losses, rate=sum(n for n, _ in times) / sum(t for _, t in times),
                total=time.perf_counter() - started, memory=peak_megabytes())


def advance(contender: Any, steps: int, seconds: float) -> None:
    """Train on until this many steps or seconds have passed."""
    contender.model.train()
    end = time.perf_counter() + seconds
    for batch in islice(contender.batches, steps):
        contender.learn(batch)
        if time.perf_counter() > end:
            break


def answer(contender: Any, task: dict[str, Any], request: str, *arguments: Any) -> Any:
    start = time.perf_counter()
    if request == "train":
        name, first, count = arguments
        contender.model.train()
        words = sum(contender.learn(batch) for batch in task[name][first:first + count])
        return words / (time.perf_counter() - start)
    if request == "decode":
        contender.model.eval()
        with torch.no_grad():
            contender.write(*arguments)
        return task["count"] / (time.perf_counter() - start)
    if request == "advance":
        advance(contender, *arguments)
        return time.perf_counter() - start
    if request == "outputs":
        with torch.no_grad():
            return contender.outputs()
    if request == "epoch":
        return contender.trainer.per_epoch
    return peak_megabytes()


def main(kind: str, path: str) -> None:
    task = torch.load(path, weights_only=False)  # benchmark.py has just written it
    kinds: dict[str, Any] = dict(ours=Ours, literal=partial(Ours, literal=True), joey=Joey, racer=Racer)
    contender = kinds[kind](task) if kind != "run" else None
    for line in sys.stdin:
        request, *arguments = json.loads(line)
        if request == "steps":
            result = first_steps(task, Path(path).parent, *arguments)
        else:
            result = answer(contender, task, request, *arguments)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
