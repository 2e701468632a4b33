"""Lab 3's experiment: the metrics score a model, and some systems that have none."""

import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import torch

import gcn
import metrics
import paraphrase
from labs.experiments import toy_corpus

EPOCHS = 3

Tokens = list[str]


class DecodedPairs(NamedTuple):
    sources: list[Tokens]
    written: list[Tokens]  # by the model
    references: list[Tokens]


def read(path: Path) -> list[Tokens]:
    return [line.split() for line in path.read_text("utf-8").removesuffix("\n").split("\n")]


def of_a_run(run: Path) -> DecodedPairs:
    if not (run / "scores.json").exists():
        sys.exit(f"{run} is no finished run. The handout has the command that trains one.")
    return DecodedPairs(read(run / "test.src"), read(run / "test.out"), read(run / "test.ref"))


def of_a_small_model() -> DecodedPairs:
    print("Training a small model on synthetic pairs.\n", flush=True)
    train_set, test_set = paraphrase.split(toy_corpus.toy_pairs())
    vocabulary = toy_corpus.vocabulary_of(train_set)
    torch.manual_seed(0)
    model = gcn.Seq2Seq(gcn.Config(embedding=64, hidden=64, gcn_layers=0), len(vocabulary), len(vocabulary.labels))
    toy_corpus.train_epochs(model, vocabulary, train_set, EPOCHS, learning_rate=3e-3)
    sources = [source for source, _ in test_set]
    return DecodedPairs(sources=[source.words for source in sources],
                        written=paraphrase.write(model, vocabulary, sources, paraphrase.Recipe.max_length),
                        references=[reference.words for _, reference in test_set])


def main(answers: ModuleType, run: str = "") -> None:
    answers.bleu([["a"]], [[["a"]]])  # a task that isn't written yet stops here, and not after the training
    answers.rouge_l(["a"], ["a"])

    sources, written, references = of_a_run(Path(run)) if run else of_a_small_model()
    systems = {
        "the model": written,
        "its first halves": [tokens[:len(tokens) // 2] for tokens in written],
        "its halves swapped": [tokens[len(tokens) // 2:] + tokens[:len(tokens) // 2] for tokens in written],
        "copying": sources,
        "the references": references,
    }
    refs = [[tokens] for tokens in references]
    bleus, self_bleus = {}, {}
    print(f"{'system':20}{'BLEU':>8}{'brevity':>9}{'ROUGE-L':>9}{'self-BLEU':>11}{'iBLEU':>8}")
    for name, hyps in systems.items():
        bleus[name] = answers.bleu(hyps, refs)
        self_bleus[name] = answers.bleu(hyps, [[tokens] for tokens in sources])
        ibleu = 0.8 * bleus[name] - 0.2 * self_bleus[name]
        rouge = sum(map(answers.rouge_l, hyps, references)) / len(hyps)
        brevity = answers.brevity_penalty(hyps, refs)
        print(f"{name:20}{bleus[name]:8.2f}{brevity:9.2f}{rouge:9.2f}{self_bleus[name]:11.2f}{ibleu:8.2f}")

    rouge = sum(map(metrics.rouge_l, written, references)) / len(written)
    print(f"\nThe project gives the model BLEU {metrics.bleu(written, refs):.2f} and ROUGE-L {rouge:.2f}.")
    if bleus["copying"] > bleus["the model"]:
        weight = answers.break_even(bleus["the model"], self_bleus["the model"], bleus["copying"])
        print(f"With a weight above {weight:.2f} in place of 0.8, iBLEU would prefer copying too.")
