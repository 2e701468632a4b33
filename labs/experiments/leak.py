"""Lab 5's experiment: one model, and two ways to start its second decoder. One of them leaks the reference."""

from collections.abc import Callable
from functools import partial
from types import ModuleType

import torch

import metrics
import paraphrase
from data import EOS, PAD, Batch, Sentence, Vocabulary
from labs.experiments import toy_corpus
from paraphrase import Pairs
from redecode import Config, Memory, ReDecode, State

CONFIG = Config(decoders=2, draft_gradient=True, embedding=32, hidden=64, latent=8, layers=1, max_length=20)
EPOCHS = 8

Tokens = list[str]


def start_a(model: ReDecode, batch: Batch) -> State:
    first = model.first_state(batch.source)
    features, _, _ = model.decoders[0](model.embed(batch.previous), first)
    p = model.decoders[0].output(features).softmax(-1)
    draft = Memory(model.links[0].project(p), batch.target != PAD)
    return model.links[0](draft, batch.source, first)


def start_b(model: ReDecode, batch: Batch) -> State:
    first = model.first_state(batch.source)
    draft = model.free_draft(0, first).memory
    return model.links[0](draft, batch.source, first)


@torch.no_grad()
def write(answers: ModuleType, model: ReDecode, vocabulary: Vocabulary, start: Callable[[ReDecode, Batch], State],
          pairs: list[tuple[Tokens, Tokens]]) -> list[Tokens]:
    batch = toy_corpus.batch_of([(Sentence(source), Sentence(reference)) for source, reference in pairs], vocabulary)
    sentences = answers.greedy(model.step, start(model, batch), len(pairs), CONFIG.max_length)
    return [vocabulary.decode(words) for words in sentences]


def unrelated_pairs() -> Pairs:
    """Each source gets another sentence's paraphrase, so no honest system can score well."""
    sources, references = zip(*toy_corpus.toy_pairs(), strict=True)
    return list(zip(sources[1:], references[:-1], strict=True))


def main(answers: ModuleType) -> None:
    # A task that isn't written yet stops here, and not after the training.
    answers.greedy(lambda state, word: (torch.eye(5)[[EOS]], torch.ones(1, 1), state), [], 1, 1)
    answers.dependence(lambda pairs: [source for source, _ in pairs], [(["a"], ["b"]), (["c"], ["d"])])

    print("A DIAGNOSTIC, on synthetic pairs: one of these systems reads the reference, so its score is no result.")
    print("Training two chained decoders.", flush=True)
    train_set, test_set = paraphrase.split(unrelated_pairs())
    vocabulary = toy_corpus.vocabulary_of(train_set)
    torch.manual_seed(0)
    model = ReDecode(CONFIG, len(vocabulary))
    toy_corpus.train_epochs(model, vocabulary, train_set, EPOCHS, learning_rate=0.01)
    _, terms = model(toy_corpus.batch_of(test_set, vocabulary))
    print(f"Cross-entropy on new pairs, as in training: decoder 1 {terms['ce1']:.1f}, decoder 2 {terms['ce2']:.1f}\n")

    pairs = [(source.words, reference.words) for source, reference in test_set]
    references = [reference for _, reference in pairs]
    print(f"Source:          {' '.join(pairs[0][0])}")
    print(f"Reference:       {' '.join(references[0])}")
    print(f"Swapped, it is:  {' '.join(references[1])}")
    for start in start_a, start_b:
        system = partial(write, answers, model, vocabulary, start)
        outputs = system(pairs)
        bleu = metrics.bleu(outputs, [[reference] for reference in references])
        share = answers.dependence(system, pairs)
        print(f"\n{start.__name__}: BLEU {bleu:.1f}, dependence {share:.2f}" + (", LEAKED" if share > 0 else ""))
        print(f"  it writes:     {' '.join(outputs[0])}")
        print(f"  after a swap:  {' '.join(system(answers.swap_references(pairs))[0])}")
