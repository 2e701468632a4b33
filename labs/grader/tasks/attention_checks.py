"""Lab 1: attention."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from labs.grader.checking import Answer, Replies, Reply, Task, call, need, same, shaped, two, with_gradients
from labs.grader.random_inputs import normal, padding_mask, scramble, sizes, uniform


def attention_replies(got: Any, is_word: Tensor, sources: Mapping[str, Tensor]) -> Replies:
    context, alpha = two(got, "the context and the weights")
    shaped(alpha, is_word.shape, "The second tensor, the weights,")
    same(alpha * ~is_word, torch.zeros_like(alpha), "The weight on padding", tolerance=1e-6)
    same(alpha.sum(1), torch.ones(len(alpha)), "The sum of a sentence's weights")
    yield Reply("The weight", alpha)
    yield from with_gradients(context, sources, "The context")


def check_attend(attend: Answer) -> Replies:
    """Set the padding's energies to minus infinity before the softmax over J. Then weigh h and sum over J."""
    B, J, D = sizes(3)
    e, h, is_word = normal(B, J), normal(B, J, D), padding_mask(B, J)
    yield from attention_replies(call(attend, e.clone(), h, is_word), is_word, dict(e=e, h=h))


def check_entropy(entropy: Answer) -> Replies:
    """Bits need log2. A weight of 0 adds nothing, but 0 * log2(0) is nan: clamp what goes into the logarithm."""
    B, J = sizes(2)
    weights = uniform(0.1, 1, B, J) ** 2 * padding_mask(B, J)
    yield Reply("The result", call(entropy, weights / weights.sum(1, keepdim=True)))


def check_additive_energies(additive_energies: Answer) -> Replies:
    """For a batch, W s is s @ W.T. It is (B, H) and U h is (B, J, H), so give the first a J axis with [:, None].
    The tanh goes round their sum."""
    B, J, H, D = sizes(4)
    sources = dict(s=normal(B, H), h=normal(B, J, D), W=normal(H, H), U=normal(H, D), v=normal(H))
    yield from with_gradients(call(additive_energies, *sources.values()), sources)


def check_additive(Additive: Answer) -> Replies:
    """Hand self.W, self.U and self.v themselves to additive_energies, not copies, and its result to attend."""
    B, J, H, D = sizes(4)
    layer = call(Additive, H, D)
    scramble(layer)
    s, h, is_word = normal(B, H), normal(B, J, D), padding_mask(B, J)
    sources = dict(s=s, h=h, W=layer.W, U=layer.U, v=layer.v)
    yield from attention_replies(call(layer, s, h, is_word), is_word, sources)


def check_multiplicative_energies(multiplicative_energies: Answer) -> Replies:
    """s @ W is (B, D). Take its dot product with each word's h, and divide by the square root of D."""
    B, J, H, D = sizes(4)
    sources = dict(s=normal(B, H), h=normal(B, J, D), W=normal(H, D))
    yield from with_gradients(call(multiplicative_energies, *sources.values()), sources)


def check_multiplicative(Multiplicative: Answer) -> Replies:
    """Make W once, in __init__, as an nn.Parameter of shape (H, D). The optimiser never sees a plain tensor."""
    B, J, H, D = sizes(4)
    layer = call(Multiplicative, H, D)
    shapes = [tuple(weight.shape) for weight in layer.parameters()]
    need(shapes == [(H, D)], f"With H = {H} and D = {D} its parameters have the shapes {shapes}, not {[(H, D)]}.")
    W = next(layer.parameters())
    W.data = normal(H, D).detach()
    s, h, is_word = normal(B, H), normal(B, J, D), padding_mask(B, J)
    yield from attention_replies(call(layer, s, h, is_word), is_word, dict(s=s, h=h, W=W))


def check_average(Average: Answer) -> Replies:
    """Each word gets 1 / (its own sentence's length), and padding gets 0. Which energies make attend do that?"""
    B, J, H, D = sizes(4)
    s, h, is_word = normal(B, H), normal(B, J, D), padding_mask(B, J)
    layer = call(Average, H, D)
    yield from attention_replies(call(layer, s, h, is_word), is_word, dict(h=h))


WARM_UPS = {
    "attend": Task(check_attend),
    "entropy": Task(check_entropy),
}
TASKS = {
    "additive_energies": Task(check_additive_energies),
    "Additive": Task(check_additive, uses=("attend", "additive_energies")),
    "multiplicative_energies": Task(check_multiplicative_energies),
    "Multiplicative": Task(check_multiplicative, uses=("attend", "multiplicative_energies")),
    "Average": Task(check_average, uses=("attend",)),
}
