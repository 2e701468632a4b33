"""Lab 2: the gated GCN."""

import torch

from labs.grader.checking import Answer, Replies, Reply, Task, call, with_gradients
from labs.grader.random_inputs import RANDOM, forest, integers, normal, scramble, sizes, tree


def check_adjacency(adjacency: Answer) -> Replies:
    """The row is the head and the column is the dependent. A root is its own head, and gets no arc."""
    heads = tree(RANDOM.randint(3, 7)).heads
    yield Reply(f"For the heads {heads}, the result", call(adjacency, list(heads)))


def check_reach(reach: Answer) -> Replies:
    """One layer carries a message along an arc in either direction, and from a word to itself. Take that matrix's
    power, and say where it is above 0."""
    A = forest(2, 7)[1]
    for depth in 1, 2, 3:
        yield Reply(f"At depth {depth}, the result", call(reach, A.clone(), depth))


def check_from_head(from_head: Answer) -> Replies:
    """Word v's head is in column v of A, and a matrix product sums along rows. A.mT transposes each matrix."""
    B, J, D = sizes(3)
    x = normal(B, J, D)
    yield from with_gradients(call(from_head, x, forest(B, J)), dict(x=x))


def check_from_dependents(from_dependents: Answer) -> Replies:
    """Word u's dependents are in row u of A. Sum their vectors, and don't average them."""
    B, J, D = sizes(3)
    x = normal(B, J, D)
    yield from with_gradients(call(from_dependents, x, forest(B, J)), dict(x=x))


def check_by_label(by_label: Answer) -> Replies:
    """W[labels] is each word's own matrix, (B, J, D, D), and bias[labels] its bias. Multiply W x, not x W."""
    B, J, D, L = sizes(4)
    x, labels, W, bias = normal(B, J, D), integers(0, L, B, J), normal(L, D, D), normal(L, D)
    yield from with_gradients(call(by_label, x, labels, W, bias), dict(x=x, W=W, bias=bias))


def check_gate(gate: Answer) -> Replies:
    """One number for each word: the dot product of x and w[labels] over D, plus the bias, and only then the sigmoid."""
    B, J, D, L = sizes(4)
    x, labels, w, bias = normal(B, J, D), integers(0, L, B, J), normal(L, D), normal(L)
    yield from with_gradients(call(gate, x, labels, w, bias), dict(x=x, w=w, bias=bias))


def check_gated_gcn(GatedGCN: Answer) -> Replies:
    """An arc's label is stored at its dependent. So going up, make the message and then move it; going down, move the
    head's vector and then make the message. A root has no head, so it gets nothing from above, not even a bias."""
    B, J, D, L = sizes(4)
    layer = call(GatedGCN, D, L)
    scramble(layer)
    h, A, labels = normal(B, J, D), forest(B, J), integers(0, L, B, J)
    alone = call(layer, h, torch.zeros_like(A), labels)
    yield Reply("With no arcs, where only the self-loop and the ReLU count, the result", alone)
    yield from with_gradients(call(layer, h, A, labels), dict(h=h))


WARM_UPS = {
    "adjacency": Task(check_adjacency),
    "reach": Task(check_reach),
}
TASKS = {
    "from_head": Task(check_from_head),
    "from_dependents": Task(check_from_dependents),
    "by_label": Task(check_by_label),
    "gate": Task(check_gate),
    "GatedGCN": Task(check_gated_gcn, uses=("from_head", "from_dependents", "by_label", "gate")),
}
