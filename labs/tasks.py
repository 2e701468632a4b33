"""The checks behind grade.py: one function for each task, whose docstring is the hint that a student gets.

A check draws its inputs at random. It takes what it expects from the project's own code, from an equation worked one
number at a time, or from the way the input was built. It never reads the solutions.
"""

import inspect
import math
import random
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import metrics  # noqa: E402
from data import BOS, EOS, MARKS, PAD, Batch, Dataset, Examples, Vocabulary  # noqa: E402
from gcn import SyntacticGCN  # noqa: E402
from hyperparameters import resolve  # noqa: E402
from parsing import Sentence  # noqa: E402
from redecode import ReDecode  # noqa: E402

TRIALS = 6  # each check runs this often, on new inputs
SCORERS = {"sacrebleu", "rouge_score", "nltk"}  # installed for the project's tests, and no answer to lab 3
WORDS = ["the", "cat", "sat", "on", "a", "mat"]
VOCABULARY = Vocabulary(MARKS + WORDS, ["", "dep"])

Answer = Callable[..., Any]  # a student's function or class
Check = Callable[[Answer], None]


class Wrong(Exception):
    """What is wrong with an answer, in words for the student."""


# Calling an answer and judging its result

def is_borrowed(frame: FrameType) -> bool:
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    return package in SCORERS or frame.f_code.co_filename == str(ROOT / f"{package}.py")


def call(answer: Answer, *arguments: Any) -> Any:
    """The answer's result, unless it had the project or a standard scorer do the work. Warm-ups are spared this."""
    borrowed = []

    def watch(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and is_borrowed(frame):
            borrowed.append(f"{frame.f_globals['__name__']}.{frame.f_code.co_qualname}")

    before = sys.getprofile()
    sys.setprofile(watch)
    try:
        result = answer(*arguments)
    finally:
        sys.setprofile(before)
    if borrowed:
        raise Wrong(f"It calls {borrowed[0]}. Write this one yourself.")
    need(result is not None, "It returns nothing.")
    return result


def need(condition: Any, complaint: str) -> None:
    if not condition:
        raise Wrong(complaint)


def same(got: Any, wanted: Any, what: str = "The result", tolerance: float = 1e-4) -> None:
    """Two tensors, or two numbers, agree."""
    need(got is not None, "It returns nothing.")
    need(isinstance(got, Tensor | np.ndarray | np.generic | int | float | list),
         f"{what} is a {type(got).__name__}, but should be a {'tensor' if isinstance(wanted, Tensor) else 'number'}.")
    got = torch.as_tensor(got).detach().double()
    wanted = torch.as_tensor(wanted).detach().double()
    need(got.shape == wanted.shape, f"{what} has shape {tuple(got.shape)}, but should have {tuple(wanted.shape)}.")
    close = torch.isclose(got, wanted, rtol=1e-4, atol=tolerance)
    if not close.all():
        place = tuple((~close).nonzero()[0].tolist())
        where = f" at {list(place)}" if place else ""
        raise Wrong(f"{what} is {got[place]:.5g}{where}, but should be {wanted[place]:.5g}.")


def same_function(got: Any, wanted: Tensor, inputs: Mapping[str, Tensor], what: str = "The result") -> None:
    """The values agree, and so do the gradients that training would follow."""
    same(got, wanted, what)
    need(isinstance(got, Tensor) and got.requires_grad, f"{what} has no gradient, so nothing could learn through it.")
    probe = torch.randn_like(wanted)
    for name, x in inputs.items():
        gradients = [torch.autograd.grad(y, x, probe, retain_graph=True, materialize_grads=True) for y in (got, wanted)]
        same(gradients[0][0], gradients[1][0], f"The values are right, but the gradient for {name}", 1e-3)


def table(cell: Callable[[int, int], Tensor], B: int, J: int) -> Tensor:
    """A (B, J, ...) tensor, worked one word at a time."""
    return torch.stack([torch.stack([cell(b, j) for j in range(J)]) for b in range(B)])


# Random inputs

def sizes(count: int) -> list[int]:
    """Sizes that all differ, so that no axis can stand in for another."""
    return random.sample(range(3, 10), count)


def normal(*shape: int) -> Tensor:
    return torch.randn(shape, requires_grad=True)


def padding_mask(B: int, J: int) -> Tensor:
    """(B, J), True at words. The first sentence is always padded."""
    lengths = torch.randint(2, J + 1, (B,))
    lengths[0] = J - 1
    return torch.arange(J) < lengths[:, None]


def scramble(module: nn.Module) -> None:
    """Give every weight and bias a value that matters."""
    for weight in module.parameters():
        nn.init.normal_(weight, std=0.5)


def sentence(length: int) -> list[str]:
    return random.choices(WORDS, k=length)


def tree(length: int) -> Sentence:
    order = random.sample(range(length), length)
    heads = [order[0]] * length
    for i in range(1, length):
        heads[order[i]] = random.choice(order[:i])
    return Sentence(sentence(length), heads, ["dep"] * length)


def batch_of(pairs: list[tuple[Sentence, list[str]]]) -> Batch:
    return Dataset(Examples(pairs), VOCABULARY).batch(np.arange(len(pairs)))


def forest(B: int, J: int) -> Tensor:
    """The adjacency matrices (B, J, J) of B trees. The first has two words, and padding."""
    trees = [tree(2)] + [tree(J) for _ in range(B - 1)]
    return batch_of([(source, []) for source in trees]).source.adjacency


# Lab 1: attention

def same_attention(got: Any, e: Tensor, h: Tensor, is_word: Tensor, inputs: Mapping[str, Tensor]) -> None:
    """`got` is the context and the weights that the energies e should give."""
    need(isinstance(got, tuple | list) and len(got) == 2, "It should return two tensors: the context and the weights.")
    context, alpha = got
    need(alpha.shape == e.shape, f"The weights, which come second, have shape {tuple(alpha.shape)}, "
                                 f"but should have {tuple(e.shape)}.")
    same(alpha * ~is_word, torch.zeros_like(e), "The weight on padding", 1e-6)
    same(alpha.sum(1), torch.ones(len(e)), "The sum of a sentence's weights")
    contexts = []
    for b, length in enumerate(is_word.sum(1)):
        weights = e[b, :length].softmax(0)
        same(alpha[b, :length], weights, f"Sentence {b}'s weight")
        contexts.append(weights @ h[b, :length])
    same_function(context, torch.stack(contexts), inputs, "The context")


def check_attend(attend: Answer) -> None:
    """Set the padding's energies to minus infinity before the softmax over J. Then weigh h and sum over J."""
    B, J, D = sizes(3)
    e, h, is_word = normal(B, J), normal(B, J, D), padding_mask(B, J)
    same_attention(attend(e.clone(), h, is_word), e, h, is_word, dict(e=e, h=h))


def check_entropy(entropy: Answer) -> None:
    """Bits need log2. A weight of 0 adds nothing, but 0 * log2(0) is nan: clamp what goes into the logarithm."""
    B, J = sizes(2)
    alpha = torch.randn(B, J).masked_fill(~padding_mask(B, J), -torch.inf).softmax(1)
    nats = torch.distributions.Categorical(alpha).entropy()
    same(entropy(alpha), nats / math.log(2))


def additive(s: Tensor, h: Tensor, W: Tensor, U: Tensor, v: Tensor) -> Tensor:
    return table(lambda b, j: v @ torch.tanh(W @ s[b] + U @ h[b, j]), *h.shape[:2])


def check_additive_energies(additive_energies: Answer) -> None:
    """For a batch, W s is s @ W.T. It is (B, H) and U h is (B, J, H), so give the first a J axis with [:, None].
    The tanh goes round their sum."""
    B, J, H, D = sizes(4)
    inputs = dict(s=normal(B, H), h=normal(B, J, D), W=normal(H, H), U=normal(H, D), v=normal(H))
    same_function(call(additive_energies, *inputs.values()), additive(**inputs), inputs)


def check_additive(Additive: Answer) -> None:
    """Hand self.W, self.U and self.v themselves to additive_energies, not copies, and its result to attend."""
    B, J, H, D = sizes(4)
    layer = call(Additive, H, D)
    scramble(layer)
    s, h, is_word = normal(B, H), normal(B, J, D), padding_mask(B, J)
    inputs = dict(s=s, h=h, W=layer.W, U=layer.U, v=layer.v)
    same_attention(call(layer, s, h, is_word), additive(**inputs), h, is_word, inputs)


def multiplicative(s: Tensor, h: Tensor, W: Tensor) -> Tensor:
    B, J, D = h.shape
    return table(lambda b, j: s[b] @ W @ h[b, j] / math.sqrt(D), B, J)


def check_multiplicative_energies(multiplicative_energies: Answer) -> None:
    """s @ W is (B, D). Take its dot product with each word's h, and divide by the square root of D."""
    B, J, H, D = sizes(4)
    inputs = dict(s=normal(B, H), h=normal(B, J, D), W=normal(H, D))
    same_function(call(multiplicative_energies, *inputs.values()), multiplicative(**inputs), inputs)


def check_multiplicative(Multiplicative: Answer) -> None:
    """Make W once, in __init__, as an nn.Parameter of shape (H, D). The optimiser never sees a plain tensor."""
    B, J, H, D = sizes(4)
    layer = call(Multiplicative, H, D)
    shapes = [tuple(weight.shape) for weight in layer.parameters()]
    need(shapes == [(H, D)], f"With H = {H} and D = {D} its parameters have the shapes {shapes}, not {[(H, D)]}.")
    scramble(layer)
    s, h, is_word = normal(B, H), normal(B, J, D), padding_mask(B, J)
    inputs = dict(s=s, h=h, W=next(layer.parameters()))
    same_attention(call(layer, s, h, is_word), multiplicative(**inputs), h, is_word, inputs)


def check_average(Average: Answer) -> None:
    """Each word gets 1 / (its own sentence's length), and padding gets 0. Which energies make attend do that?"""
    B, J, H, D = sizes(4)
    s, h, is_word = normal(B, H), normal(B, J, D), padding_mask(B, J)
    same_attention(call(call(Average, H, D), s, h, is_word), torch.zeros(B, J), h, is_word, dict(h=h))


# Lab 2: the gated GCN

def check_adjacency(adjacency: Answer) -> None:
    """The row is the head and the column is the dependent. A root is its own head, and gets no arc."""
    source = tree(random.randint(3, 7))
    wanted = batch_of([(source, [])]).source.adjacency[0]
    same(adjacency(list(source.heads)), wanted, f"For the heads {source.heads}, the result")


def check_reach(reach: Answer) -> None:
    """One layer carries a message along an arc in either direction, and from a word to itself. Take that matrix's
    power, and say where it is above 0."""
    J, D = 7, 32
    A, labels = forest(2, J)[1:], torch.zeros(1, J, dtype=torch.long)
    layer = SyntacticGCN(D, 1)
    h = first = normal(1, J, D)
    for depth in 1, 2, 3:
        h = layer(h, A, labels)
        gradients = [torch.autograd.grad(h[0, j].sum(), first, retain_graph=True)[0][0] for j in range(J)]
        same(reach(A[0].clone(), depth), torch.stack(gradients).any(-1), f"At depth {depth}, the result")


def check_from_head(from_head: Answer) -> None:
    """Word v's head is in column v of A, and a matrix product sums along rows. A.mT transposes each matrix."""
    B, J, D = sizes(3)
    x, A = normal(B, J, D), forest(B, J)
    wanted = table(lambda b, v: x[b, A[b, :, v] == 1].sum(0), B, J)
    same_function(call(from_head, x, A), wanted, dict(x=x))


def check_from_dependents(from_dependents: Answer) -> None:
    """Word u's dependents are in row u of A. Sum their vectors, and don't average them."""
    B, J, D = sizes(3)
    x, A = normal(B, J, D), forest(B, J)
    wanted = table(lambda b, u: x[b, A[b, u] == 1].sum(0), B, J)
    same_function(call(from_dependents, x, A), wanted, dict(x=x))


def check_by_label(by_label: Answer) -> None:
    """W[labels] is each word's own matrix, (B, J, D, D), and bias[labels] its bias. Multiply W x, not x W."""
    B, J, D, L = sizes(4)
    x, labels, W, bias = normal(B, J, D), torch.randint(L, (B, J)), normal(L, D, D), normal(L, D)
    wanted = table(lambda b, j: W[labels[b, j]] @ x[b, j] + bias[labels[b, j]], B, J)
    same_function(call(by_label, x, labels, W, bias), wanted, dict(x=x, W=W, bias=bias))


def check_gate(gate: Answer) -> None:
    """One number for each word: the dot product of x and w[labels] over D, plus the bias, and only then the sigmoid."""
    B, J, D, L = sizes(4)
    x, labels, w, bias = normal(B, J, D), torch.randint(L, (B, J)), normal(L, D), normal(L)
    wanted = table(lambda b, j: torch.sigmoid(w[labels[b, j]] @ x[b, j] + bias[labels[b, j]]), B, J)
    same_function(call(gate, x, labels, w, bias), wanted, dict(x=x, w=w, bias=bias))


def check_gated_gcn(GatedGCN: Answer) -> None:
    """An arc's label is stored at its dependent. So going up, make the message and then move it; going down, move the
    head's vector and then make the message. A root has no head, so it gets nothing from above, not even a bias."""
    B, J, D, L = sizes(4)
    layer, oracle = call(GatedGCN, D, L), SyntacticGCN(D, L).eval()
    scramble(layer)
    for message, linears in (layer.loop, [oracle.loop]), (layer.down, oracle.down), (layer.up, oracle.up):
        for label, linear in enumerate(linears):  # the project keeps a gate as the last row of its matrix
            linear.weight.data = torch.cat([message.W[label], message.gate_w[label, None]]).detach()
            linear.bias.data = torch.cat([message.bias[label], message.gate_bias[label, None]]).detach()
    h, A, labels = normal(B, J, D), forest(B, J), torch.randint(L, (B, J))
    no_arcs = torch.zeros_like(A)
    same(call(layer, h, no_arcs, labels), oracle.literal(h, no_arcs, labels),
         "With no arcs, where only the self-loop and the ReLU count, the result")
    same_function(call(layer, h, A, labels), oracle.literal(h, A, labels), dict(h=h))


# Lab 3: metrics

def translation() -> tuple[list[str], list[list[str]]]:
    """A short hypothesis that repeats itself, and two references that share a start with it."""
    start = sentence(4)
    hyp = start + start[:2] + sentence(random.randint(0, 2))
    return hyp, [start + sentence(random.randint(1, 9)) for _ in range(2)]


def corpus() -> tuple[list[list[str]], list[list[list[str]]]]:
    rows = [translation() for _ in range(5)]
    return [hyp for hyp, _ in rows], [refs for _, refs in rows]


def check_precision(precision: Answer) -> None:
    """An n-gram counts at most as often as the reference has it. Divide by the number of the hypothesis's n-grams."""
    hyp, (ref, _) = translation()
    hyp += hyp[:4]
    for n in 1, 2:
        counts = metrics.bleu_counts([hyp], [[ref]])[0]
        wanted = 100 * counts[n - 1] / counts[n + 3]
        same(precision(hyp, ref, n), wanted, f"precision({hyp}, {ref}, {n})")


def check_break_even(break_even: Answer) -> None:
    """Copying has a self-BLEU of 100. Write w * BLEU - (1 - w) * self-BLEU for both systems, and solve for w."""
    weight, bleu, self_bleu = random.uniform(0.7, 0.95), random.uniform(10, 25), random.uniform(20, 60)
    tie = weight * bleu - (1 - weight) * self_bleu
    copy_bleu = (tie + (1 - weight) * 100) / weight
    got = break_even(bleu=bleu, self_bleu=self_bleu, copy_bleu=copy_bleu)
    same(got, weight, f"break_even({bleu:.2f}, {self_bleu:.2f}, {copy_bleu:.2f})")


def check_clipped_matches(clipped_matches: Answer) -> None:
    """An n-gram's limit is its highest count in any one reference, not the sum. Counter has | and & for this."""
    hyp, refs = translation()
    hyp += hyp[:4]
    for n in 1, 2, 3, 4:
        wanted = metrics.bleu_counts([hyp], [refs])[0, n - 1]
        same(call(clipped_matches, hyp, refs, n), wanted, f"clipped_matches({hyp}, {refs}, {n})")


def check_brevity_penalty(brevity_penalty: Answer) -> None:
    """Sum the lengths over the corpus first. Each hypothesis takes the reference nearest in length, and the shorter of
    two that are as near. Writing too much earns no bonus."""
    corpora = [[[5, 2, 7], [8, 9, 4]], [[9, 4, 6]], [[4, 5, 3], [3, 9, 12]], [sizes(3) for _ in range(4)], [[0, 3]]]
    for lengths in corpora:
        hyps = [sentence(row[0]) for row in lengths]
        refs = [[sentence(length) for length in row[1:]] for row in lengths]
        wanted = metrics.bleu_parts(metrics.bleu_counts(hyps, refs).sum(0))[2]
        what = f"For the lengths {lengths}, each [hypothesis, references...], the result"
        same(call(brevity_penalty, hyps, refs), wanted, what)


def check_bleu(bleu: Answer) -> None:
    """Sum the matches and the totals over the corpus before you divide: it is no mean of sentences' scores. Take the
    geometric mean of the four precisions. A sentence of two words has no 4-grams, not -1."""
    hyps, refs = corpus()
    wanted = metrics.bleu(hyps, refs)
    same(call(bleu, hyps, refs), wanted)
    hyps.append(sentence(2))
    refs.append([sentence(30)])
    wanted = metrics.bleu(hyps, refs)
    same(call(bleu, hyps, refs), wanted, "With one very short hypothesis, the result")
    same(call(bleu, [WORDS], [[WORDS[::-1]]]), 0, "With no matching 2-gram, the result")


def check_lcs_length(lcs_length: Answer) -> None:
    """The common words keep their order, but need not be neighbours. Fill a table for each pair of prefixes: equal last
    words add 1 to the diagonal cell, and otherwise take the larger of the cells above and to the left."""
    for a, b in (sentence(6), sentence(9)), (sentence(30), sentence(25)), ([], sentence(3)):
        wanted = round(metrics.rouge_l(a, b) * (len(a) + len(b)) / 200)
        same(call(lcs_length, a, b), wanted, f"lcs_length({a}, {b})")


def check_rouge_l(rouge_l: Answer) -> None:
    """Precision divides the common length by the hypothesis's, and recall by the reference's. Return their harmonic
    mean, from 0 to 100, and 0 where nothing is common."""
    for hyp, ref in (sentence(5), sentence(8)), (["dog"], sentence(3)), ([], sentence(3)):
        wanted = metrics.rouge_l(hyp, ref)
        same(call(rouge_l, hyp, ref), wanted, f"rouge_l({hyp}, {ref})")


# Lab 4: the VAE

def exact_kl(mean: Tensor, log_variance: Tensor) -> Tensor:
    posterior = torch.distributions.Normal(mean, log_variance.exp().sqrt())
    return torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0.0, 1.0))


def check_sampled_kl(sampled_kl: Answer) -> None:
    """Draw z from the posterior, not from the prior, and average log q(z) - log p(z) over the draws."""
    mean, log_variance = 2 * torch.rand(3) - 1, 2.5 * torch.rand(3) - 2
    wanted = exact_kl(mean, log_variance)
    same(sampled_kl(mean, log_variance, 200_000), wanted, tolerance=0.03)


def check_active_units(active_units: Answer) -> None:
    """Take each dimension's variance over the sentences: not its standard deviation, and not its mean square."""
    active, idle = sizes(2)
    spreads = torch.tensor([random.uniform(0.15, 1) for _ in range(active)] + [0.05] * idle)
    same(active_units(torch.randn(2000, active + idle) * spreads + 3), active)


def check_draw(draw: Answer) -> None:
    """Scale fresh N(0, 1) noise by the standard deviation, exp(log_variance / 2), and add the mean. torch.normal and
    a distribution's sample() let no gradient through."""
    B, Z = 20_000, 3
    mean = torch.randn(Z).repeat(B, 1).requires_grad_()
    log_variance = (torch.rand(Z) - 2).repeat(B, 1).requires_grad_()
    z = call(draw, mean, log_variance)
    need(z.shape == (B, Z), f"The result has shape {tuple(z.shape)}, but should have {(B, Z)}.")
    same(z.mean(0), mean[0], "The mean of many draws", 0.05)
    same(z.var(0), log_variance[0].exp(), "The variance of many draws", 0.03)
    same(z.T.corrcoef(), torch.eye(Z), "The correlation between dimensions", 0.06)
    need(not torch.equal(z, call(draw, mean, log_variance)), "Two calls give the same z.")
    need(z.requires_grad, "The result has no gradient, so nothing could learn through it.")
    gradients = torch.autograd.grad(z.sum(), [mean, log_variance], materialize_grads=True)
    same(gradients[0], torch.ones(B, Z), "The gradient for mean")
    same(gradients[1], (z - mean) / 2, "The gradient for log_variance")


def check_kl_divergence(kl_divergence: Answer) -> None:
    """It is 0 at mean 0 and log_variance 0, and never negative. Keep one number for each dimension: sum nothing."""
    B, Z = sizes(2)
    inputs = dict(mean=normal(B, Z), log_variance=normal(B, Z))
    same_function(call(kl_divergence, *inputs.values()), exact_kl(**inputs), inputs)


def check_kl_weight(kl_weight: Answer) -> None:
    """Measure the step from `start`, as a share of end - start, and keep the result between 0 and 1."""
    start, quarter = random.randint(10, 99), random.randint(10, 99)
    end = start + 4 * quarter
    for step, wanted in (0, 0), (start, 0), (start + quarter, 0.25), (end - quarter, 0.75), (end, 1), (2 * end, 1):
        same(call(kl_weight, step, start, end), wanted, f"kl_weight({step}, {start}, {end})")


def check_vae_loss(vae_loss: Answer) -> None:
    """Sum over a sentence's real words and over z's dimensions, and average over sentences only. The floor of free_bits
    is for each dimension, and the weight is for the KL alone."""
    B, I, Z = sizes(3)
    losses, is_word = (3 * torch.rand(B, I)).requires_grad_(), padding_mask(B, I)
    kl = torch.rand(B, Z, requires_grad=True)
    for weight, free_bits in (0.0, 0.0), (1.0, 0.0), (random.uniform(0.2, 0.8), random.uniform(0.3, 0.7)):
        wanted = torch.zeros(())
        for b in range(B):
            wanted = wanted + losses[b, is_word[b]].sum() / B
            for nats in kl[b]:
                wanted = wanted + weight * max(nats, torch.tensor(free_bits)) / B
        got = call(vae_loss, losses, is_word, kl, weight, free_bits)
        what = f"With weight {weight:.2f} and free_bits {free_bits:.2f}, the result"
        same(got, wanted, what)
    same_function(got, wanted, dict(losses=losses, kl=kl))


def check_multisample_loss(multisample_loss: Answer) -> None:
    """Three draws make three pairs, each counted once. Take the cosine over H, sum the pairs, average the sentences."""
    B, H = sizes(2)
    cells = normal(3, B, H)
    wanted = torch.zeros(())
    for b in range(B):
        for i, j in (0, 1), (0, 2), (1, 2):
            wanted = wanted + cells[i, b] @ cells[j, b] / (cells[i, b].norm() * cells[j, b].norm()) / B
    same_function(call(multisample_loss, cells), wanted, dict(cells=cells))


# Lab 5: decoding, and the leak

def two_decoders() -> ReDecode:
    return ReDecode(resolve(model="vae-iterdec2", embedding=12, hidden=16), len(VOCABULARY)).eval()


def check_leaks(leaks: Answer) -> None:
    """Take one model.step from each batch's state, feeding BOS, and compare the log-probabilities themselves. The best
    word may well stay the same."""
    model, source = two_decoders(), Sentence(sentence(3))
    batches = [batch_of([(source, [word] * 3)]) for word in random.sample(WORDS, 2)]
    need(leaks(model, model.leaked_start, *batches), "It misses the leak in a start that reads the reference.")
    need(not leaks(model, lambda batch: model.start(batch.source)[0], *batches), "It accuses an honest start.")


def check_first_tainted(first_tainted: Answer) -> None:
    """A decoder is fed the reference one step late: at position 0 it has seen only BOS."""
    model, source = two_decoders(), Sentence(sentence(3))
    start = sentence(random.randint(0, 4))
    references = [start + [word] + sentence(2) for word in random.sample(WORDS, 2)]
    a, b = (model.leaked_start(batch_of([(source, reference)]))[3][0] for reference in references)  # the drafts
    wanted = (a != b).any(1).tolist().index(True)
    same(first_tainted(*references), wanted, f"first_tainted({references[0]}, {references[1]})")


def check_best_word(best_word: Answer) -> None:
    """Set the columns PAD and BOS of a copy to minus infinity, and take the argmax over V. A log-probability of 0 is
    the best there is, not the worst."""
    B, V = 6, 12
    wanted = torch.randint(EOS, V, (B,))
    wanted[0] = EOS
    log_p = -5 - torch.rand(B, V)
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
    V, max_length = 20, random.randint(5, 8)
    lengths = random.sample([0, 1, 3, max_length, max_length + 2], 5)
    scripts = [[random.randrange(EOS + 1, V) for _ in range(length)] for length in lengths]

    def step(state: list[Tensor], word: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """A model that recites a script for each sentence, and babbles after its end."""
        time = int(state[0][0])
        need(time <= max_length + 1, "It goes on past max_length.")
        need(word.shape == (len(scripts),), f"It feeds words of shape {tuple(word.shape)}, not {(len(scripts),)}.")
        log_p = -5 - torch.rand(len(scripts), V)
        for b, script in enumerate(scripts):
            said = [BOS, *script, EOS]
            if time < len(said) - 1:
                need(word[b] == said[time], f"With the state of step {time}, sentence {b} should be fed word "
                                            f"{said[time]}, not {int(word[b])}.")
                log_p[b, said[time + 1]] = -1
            else:
                log_p[b, V - 1] = -1
        return log_p, torch.ones(len(scripts), 1), [state[0] + 1]

    got = call(greedy, step, [torch.zeros(len(scripts))], len(scripts), max_length)
    wanted = [script[:max_length] for script in scripts]
    need(isinstance(got, list) and got == wanted, f"With max_length {max_length} the result is {got}, not {wanted}.")


def numbered_pairs(count: int) -> list[tuple[list[str], list[str]]]:
    return [([f"source{n}"], [f"reference{n}"]) for n in random.sample(range(100), count)]


def check_swap_references(swap_references: Answer) -> None:
    """Leave the sources where they are, and move the references by one place. A shuffle may leave one in its place."""
    pairs = numbered_pairs(random.randint(3, 5))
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
    for count in 0, random.randint(1, 4), 10:
        cheated = [source for source, _ in random.sample(pairs, count)]

        def system(given: list[tuple[list[str], list[str]]], cheated: list[list[str]] = cheated) -> list[list[str]]:
            return [["like", *reference] if source in cheated else source for source, reference in given]

        what = f"For a system that reads the reference in {count} of 10 pairs, the result"
        same(call(dependence, system, list(pairs)), count / 10, what)


# The course

WARM_UPS: dict[int, dict[str, Check]] = {
    1: dict(attend=check_attend, entropy=check_entropy),
    2: dict(adjacency=check_adjacency, reach=check_reach),
    3: dict(precision=check_precision, break_even=check_break_even),
    4: dict(sampled_kl=check_sampled_kl, active_units=check_active_units),
    5: dict(leaks=check_leaks, first_tainted=check_first_tainted),
}
TASKS: dict[int, dict[str, Check]] = {
    1: dict(additive_energies=check_additive_energies, Additive=check_additive,
            multiplicative_energies=check_multiplicative_energies, Multiplicative=check_multiplicative,
            Average=check_average),
    2: dict(from_head=check_from_head, from_dependents=check_from_dependents, by_label=check_by_label, gate=check_gate,
            GatedGCN=check_gated_gcn),
    3: dict(clipped_matches=check_clipped_matches, brevity_penalty=check_brevity_penalty, bleu=check_bleu,
            lcs_length=check_lcs_length, rouge_l=check_rouge_l),
    4: dict(draw=check_draw, kl_divergence=check_kl_divergence, kl_weight=check_kl_weight, vae_loss=check_vae_loss,
            multisample_loss=check_multisample_loss),
    5: dict(best_word=check_best_word, greedy=check_greedy, swap_references=check_swap_references,
            dependence=check_dependence),
}


def checks(lab: int) -> dict[str, Check]:
    return WARM_UPS[lab] | TASKS[lab]


def hint(lab: int, name: str) -> str:
    return " ".join((inspect.getdoc(checks(lab)[name]) or "").split())


def describe(error: BaseException, path: str) -> str:
    """An exception in one line, with the place in the student's file that it came from."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    if isinstance(error, NotImplementedError) and frames:
        return f"{frames[-1].name} (line {frames[-1].lineno}) isn't written yet."
    where = f"Line {frames[-1].lineno}: " if frames else ""
    return f"{where}{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def fault(answers: Mapping[str, Any], lab: int, name: str, seed: int = 0) -> str:
    """What is wrong with one task in a file's globals, or "" if it is right."""
    if name not in answers:
        return f"The file doesn't define {name}."
    random.seed(f"{seed} {name}")
    torch.manual_seed(random.getrandbits(63))
    try:
        for _ in range(TRIALS):
            checks(lab)[name](answers[name])
    except Wrong as error:
        return str(error)
    except (Exception, SystemExit) as error:
        return describe(error, answers.get("__file__", ""))
    return ""
