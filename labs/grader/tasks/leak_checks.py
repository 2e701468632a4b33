"""Lab 5: greedy decoding, and the leak."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from data import BOS, EOS, PAD, Batch, Sentence, make_batch
from labs.grader.checking import Answer, Replies, Reply, Task, call, need, same
from labs.grader.random_inputs import RANDOM, VOCABULARY, WORDS, integers, normal, tokens, uniform

Pair = tuple[list[str], list[str]]


class StubbornModel(nn.Module):
    """A model whose state moves every word's probability, but never changes its best word."""

    def __init__(self) -> None:
        super().__init__()
        self.vectors = normal(len(VOCABULARY), len(VOCABULARY)).detach()

    def honest_start(self, batch: Batch) -> list[Tensor]:
        return [self.vectors[batch.source.words].sum(1)]

    def leaked_start(self, batch: Batch) -> list[Tensor]:
        return [self.vectors[batch.target].sum(1)]

    def step(self, state: Sequence[Tensor], word: Tensor) -> tuple[Tensor, Tensor, Sequence[Tensor]]:
        logits = torch.tanh(state[0] + self.vectors[word])
        logits[:, -1] = 2
        return logits.log_softmax(-1), torch.ones(len(word), 1), state


def check_leaks(leaks: Answer) -> None:
    """Take one model.step from each batch's state, feeding BOS, and compare the log-probabilities themselves. The best
    word may well stay the same."""
    model, source = StubbornModel(), Sentence(tokens(3))
    batches = [make_batch([source], [Sentence([word] * 3)], VOCABULARY) for word in RANDOM.sample(WORDS, 2)]
    need(call(leaks, model, model.leaked_start, *batches), "It misses the leak in a start that reads the reference.")
    need(not call(leaks, model, model.honest_start, *batches), "It accuses an honest start.")


def check_first_tainted(first_tainted: Answer) -> Replies:
    """A decoder is fed the reference one step late: at position 0 it has seen only BOS."""
    start = tokens(RANDOM.randint(0, 4))
    a, b = (start + [word] + tokens(2) for word in RANDOM.sample(WORDS, 2))
    yield Reply(f"first_tainted({a}, {b})", call(first_tainted, a, b))


def check_best_word(best_word: Answer) -> None:
    """Set the columns PAD and BOS of a copy to minus infinity, and take the argmax over V. A log-probability of 0 is
    the best there is, not the worst."""
    B, V = 6, 12
    wanted = integers(EOS, V, B)
    wanted[0] = EOS
    log_p = uniform(-6, -5, B, V)
    log_p[torch.arange(B), wanted] = -3
    log_p[1, PAD] = log_p[2, BOS] = -1
    before = log_p.clone()
    got = call(best_word, log_p)
    same(got, wanted)
    need(isinstance(got, Tensor) and got.dtype == torch.long, "Word ids should be a tensor of integers.")
    need(torch.equal(log_p, before), "It changes its caller's log_p.")


def check_greedy(greedy: Answer) -> None:
    """Feed BOS first, then each step's own words with the state that it returned. A sentence ends at its first EOS,
    which is left out, but the batch goes on until all have ended or max_length is reached."""
    V, max_length = 20, RANDOM.randint(5, 8)
    lengths = RANDOM.sample([0, 1, 3, max_length, max_length + 2], 5)
    scripts = [[RANDOM.randrange(EOS + 1, V) for _ in range(length)] for length in lengths]
    B = len(scripts)

    def step(state: list[Tensor], word: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """A model that recites a script for each sentence, and babbles after its end."""
        time = int(state[0][0])
        need(time <= max_length + 1, "It goes on past max_length.")
        need(word.shape == (B,), f"It feeds words of shape {tuple(word.shape)}, not {(B,)}.")
        log_p = torch.full((B, V), -6.0)
        for b, script in enumerate(scripts):
            said = [BOS, *script, EOS]
            if time < len(said) - 1:
                need(word[b] == said[time], f"With the state of step {time}, sentence {b} should be fed word "
                                            f"{said[time]}, not {int(word[b])}.")
                log_p[b, said[time + 1]] = -1
            else:
                log_p[b, V - 1] = -1
        return log_p, torch.ones(B, 1), [state[0] + 1]

    got = call(greedy, step, [torch.zeros(B)], B, max_length)
    wanted = [script[:max_length] for script in scripts]
    need(isinstance(got, list) and got == wanted, f"With max_length {max_length} the result is {got}, not {wanted}.")


def numbered_pairs(count: int) -> list[Pair]:
    return [([f"source{n}"], [f"reference{n}"]) for n in RANDOM.sample(range(100), count)]


def check_swap_references(swap_references: Answer) -> None:
    """Leave the sources where they are, and move the references by one place. A shuffle may leave one in its place."""
    pairs = numbered_pairs(RANDOM.randint(3, 5))
    given = list(pairs)
    got = call(swap_references, given)
    need(given == pairs, "It changes its caller's list.")
    need([source for source, _ in got] == [source for source, _ in pairs], "The sources have moved, or some are lost.")
    for i, (_, reference) in enumerate(got):
        need(reference == pairs[(i + 1) % len(pairs)][1], f"Pair {i} doesn't have the next pair's reference.")


def check_dependence(dependence: Answer) -> None:
    """Run the system twice, the second time on swapped references. Compare its outputs with each other, not with the
    references, and return the share that differ, from 0 to 1."""
    pairs = numbered_pairs(10)
    for count in 0, RANDOM.randint(1, 4), 10:
        cheated = [source for source, _ in RANDOM.sample(pairs, count)]

        def system(given: list[Pair], cheated: list[list[str]] = cheated) -> list[list[str]]:
            return [["like", *reference] if source in cheated else source for source, reference in given]

        what = f"For a system that reads the reference in {count} of 10 pairs, the result"
        same(call(dependence, system, list(pairs)), count / 10, what)


WARM_UPS = {
    "leaks": Task(check_leaks),
    "first_tainted": Task(check_first_tainted),
}
TASKS = {
    "best_word": Task(check_best_word),
    "greedy": Task(check_greedy, uses=("best_word",)),
    "swap_references": Task(check_swap_references),
    "dependence": Task(check_dependence, uses=("swap_references",)),
}
