"""Random inputs for the checks.

All come from one generator of Python's. An answer can't disturb it, and its numbers don't depend on the machine or on
torch's version, so replies that were recorded on a teacher's machine hold on a student's.
"""

import math
import random

import torch
from torch import Tensor, nn

from data import MARKS, Batch, Sentence, Vocabulary, make_batch, make_source

RANDOM = random.Random()
WORDS = ["the", "cat", "sat", "on", "a", "mat"]
VOCABULARY = Vocabulary(MARKS + WORDS, ["", "dep"])


def sizes(count: int) -> list[int]:
    """Sizes that all differ, so that no axis can stand in for another."""
    return RANDOM.sample(range(3, 10), count)


def normal(*shape: int) -> Tensor:
    numbers = [RANDOM.gauss(0, 1) for _ in range(math.prod(shape))]
    return torch.tensor(numbers).reshape(shape).requires_grad_()


def uniform(low: float, high: float, *shape: int) -> Tensor:
    numbers = [RANDOM.uniform(low, high) for _ in range(math.prod(shape))]
    return torch.tensor(numbers).reshape(shape)


def integers(low: int, high: int, *shape: int) -> Tensor:
    """From `low`, and below `high`."""
    numbers = [RANDOM.randrange(low, high) for _ in range(math.prod(shape))]
    return torch.tensor(numbers).reshape(shape)


def padding_mask(B: int, J: int) -> Tensor:
    """(B, J), True at words. The first sentence is always padded, and the second never."""
    lengths = integers(2, J + 1, B)
    lengths[0] = J - 1
    lengths[1] = J
    return torch.arange(J) < lengths[:, None]


def scramble(module: nn.Module) -> None:
    """Give every weight and bias a value that matters. It depends on the weight's name, and not on their order."""
    salt = RANDOM.random()
    for name, weight in module.named_parameters():
        RANDOM.seed(f"{salt} {name}")
        weight.data = normal(*weight.shape).detach() / 2
    RANDOM.seed(salt)


def tokens(length: int) -> list[str]:
    return RANDOM.choices(WORDS, k=length)


def tree(length: int) -> Sentence:
    order = RANDOM.sample(range(length), length)
    heads = [order[0]] * length
    for i in range(1, length):
        heads[order[i]] = RANDOM.choice(order[:i])
    return Sentence(tokens(length), heads, ["dep"] * length)


def forest(B: int, J: int) -> Tensor:
    """The adjacency matrices (B, J, J) of B trees. The first has two words, and padding."""
    trees = [tree(2)] + [tree(J) for _ in range(B - 1)]
    return make_source(trees, VOCABULARY).adjacency


def batch(B: int, J: int, I: int) -> Batch:
    """Sources of up to J words and targets of up to I, with the end mark. The first of each is padded."""
    sources = [Sentence(tokens(length)) for length in padding_mask(B, J).sum(1).tolist()]
    references = [Sentence(tokens(length - 1)) for length in padding_mask(B, I).sum(1).tolist()]
    return make_batch(sources, references, VOCABULARY)
