"""Lab 4: the VAE's loss."""

import torch

from labs.grader.checking import Answer, Replies, Reply, Task, call, need, same, shaped, with_gradients
from labs.grader.random_inputs import RANDOM, normal, padding_mask, sizes, uniform


def check_sampled_kl(sampled_kl: Answer) -> Replies:
    """Draw z from the posterior, not from the prior, and average log q(z) - log p(z) over the draws."""
    mean, log_variance = uniform(0.5, 1, 3), uniform(-2, -1, 3)
    estimates = [shaped(call(sampled_kl, mean, log_variance, 2), (3,)) for _ in range(20)]
    need(torch.stack(estimates).std(0).min() > 0.1, "With 2 draws it gives nearly the same result every time.",
         "An estimate from two draws is noisy. Use exactly `draws` fresh values of z, and not the closed form.")
    yield Reply("With 2,000 draws, the result", call(sampled_kl, mean, log_variance, 2000), tolerance=0.15)


def check_long_sampled_kl(sampled_kl: Answer) -> Replies:
    """A million draws are too many for a loop in Python. Draw them all at once, as a tensor (draws, Z)."""
    mean, log_variance = uniform(-1, 1, 3), uniform(-2, 0.5, 3)
    yield Reply("With a million draws, the result", call(sampled_kl, mean, log_variance, 1_000_000), tolerance=0.015)


def check_active_units(active_units: Answer) -> None:
    """Take each dimension's variance over the sentences: not its standard deviation, and not its mean square."""
    active, idle = sizes(2)
    spreads = torch.cat([uniform(0.15, 1, active), torch.full((idle,), 0.05)])
    same(call(active_units, normal(300, active + idle).detach() * spreads + 3), active)


def check_draw(draw: Answer) -> None:
    """Scale fresh N(0, 1) noise by the standard deviation, exp(log_variance / 2), and add the mean. torch.normal and
    a distribution's sample() let no gradient through."""
    B, Z = 5000, 3
    mean = uniform(-2, 2, Z).repeat(B, 1).requires_grad_()
    log_variance = uniform(-2, -1, Z).repeat(B, 1).requires_grad_()
    z = shaped(call(draw, mean, log_variance), (B, Z))
    same(z.mean(0), mean[0], "The mean of many draws", tolerance=0.06)
    same(z.var(0), log_variance[0].exp(), "The variance of many draws", tolerance=0.05)
    same(z.T.corrcoef(), torch.eye(Z), "The correlation between dimensions", tolerance=0.1)
    need(not torch.equal(z, call(draw, mean, log_variance)), "Two calls give the same z.")
    need(z.requires_grad, "The result has no gradient, so nothing could learn through it.")
    for_mean, for_log_variance = torch.autograd.grad(z.sum(), [mean, log_variance], materialize_grads=True)
    same(for_mean, torch.ones(B, Z), "The gradient for mean")
    same(for_log_variance, (z - mean) / 2, "The gradient for log_variance")


def check_kl_divergence(kl_divergence: Answer) -> Replies:
    """It is 0 at mean 0 and log_variance 0, and never negative. Keep one number for each dimension: sum nothing."""
    B, Z = sizes(2)
    sources = dict(mean=normal(B, Z), log_variance=normal(B, Z))
    yield from with_gradients(call(kl_divergence, *sources.values()), sources)


def check_kl_weight(kl_weight: Answer) -> Replies:
    """Measure the step from `start`, as a share of end - start, and keep the result between 0 and 1."""
    start, quarter = RANDOM.randint(10, 99), RANDOM.randint(10, 99)
    end = start + 4 * quarter
    for step in 0, start, start + quarter, end - quarter, end, 2 * end:
        yield Reply(f"kl_weight({step}, {start}, {end})", call(kl_weight, step, start, end))


def check_vae_loss(vae_loss: Answer) -> Replies:
    """Sum over a sentence's real words and over z's dimensions, and average over sentences only. The floor of free_bits
    is for each dimension, and the weight is for the KL alone."""
    B, I, Z = sizes(3)
    losses, is_word = uniform(0, 3, B, I).requires_grad_(), padding_mask(B, I)
    kl = uniform(0, 1, B, Z).requires_grad_()
    for weight, free_bits in (0.0, 0.0), (1.0, 0.0), (RANDOM.uniform(0.2, 0.8), RANDOM.uniform(0.3, 0.7)):
        got = call(vae_loss, losses, is_word, kl, weight, free_bits)
        what = f"With weight {weight:.2f} and free_bits {free_bits:.2f}, the result"
        yield from with_gradients(got, dict(losses=losses, kl=kl), what)


def check_multisample_loss(multisample_loss: Answer) -> Replies:
    """Three draws make three pairs, each counted once. Take the cosine over H, sum the pairs, average the sentences."""
    B, H = sizes(2)
    cells = normal(3, B, H)
    yield from with_gradients(call(multisample_loss, cells), dict(cells=cells))


WARM_UPS = {
    "sampled_kl": Task(check_sampled_kl, large=check_long_sampled_kl),
    "active_units": Task(check_active_units),
}
TASKS = {
    "draw": Task(check_draw),
    "kl_divergence": Task(check_kl_divergence),
    "kl_weight": Task(check_kl_weight),
    "vae_loss": Task(check_vae_loss),
    "multisample_loss": Task(check_multisample_loss),
}
