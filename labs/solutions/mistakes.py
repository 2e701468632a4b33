"""Typical wrong answers, each as one edit of a solution. checks/labs shows that the grader refuses them all.

They quote the solutions, so they live here and aren't handed out.
"""

from typing import NamedTuple


class Mistake(NamedTuple):
    task: str
    right: str      # text that the solution has once
    wrong: str      # what the student writes in its place
    complaint: str  # part of the fault or the hint that the grader must then give


MISTAKES = {
    1: [
        Mistake("attend", "e.masked_fill(~is_word, -torch.inf).softmax(-1)", "e.softmax(-1) * is_word", "The sum"),
        Mistake("attend", "~is_word, -torch.inf", "~is_word, 0", "The weight on padding"),
        Mistake("attend", "(alpha[:, :, None] * h).sum(1)", "(alpha[:, :, None] * h).mean(1)", "The context is"),
        Mistake("entropy", ".log2()", ".log()", "should be"),
        Mistake("entropy", ".clamp(min=1e-30)", "", "is nan"),
        Mistake("additive_energies", "s @ W.T", "s @ W", "should be"),
        Mistake("additive_energies", "tanh(query[:, None] + keys)", "add(query[:, None].tanh(), keys.tanh())", "be"),
        Mistake("Additive", "self.W, self.U, self.v", "self.W.data, self.U, self.v", "the gradient for W"),
        Mistake("multiplicative_energies", " / h.shape[-1] ** 0.5", "", "should be"),
        Mistake("multiplicative_energies", "h.shape[-1] ** 0.5", "s.shape[-1] ** 0.5", "should be"),
        Mistake("Multiplicative", "nn.Parameter(torch.randn(H, D) / H**0.5)", "torch.randn(H, D)", "its parameters"),
        Mistake("Average", "attend(torch.zeros_like(h[:, :, 0]), h, is_word)",
                "h.mean(1), torch.ones_like(h[:, :, 0]) / h.shape[1]", "The weight on padding"),
    ],
    2: [
        Mistake("adjacency", "A[head, word]", "A[word, head]", "For the heads"),
        Mistake("adjacency", "if head != word", "if True", "is 1 at"),
        Mistake("reach", "A + A.T + torch.eye(len(A))", "A + A.T", "At depth 1"),
        Mistake("reach", "A + A.T +", "A +", "At depth 1"),
        Mistake("from_head", "A.mT @ x", "A @ x", "should be"),
        Mistake("from_dependents", "return A @ x", "return A @ x / A.sum(2, keepdim=True).clamp(min=1)", "should be"),
        Mistake("by_label", "W[labels] @", "W[labels].mT @", "should be"),
        Mistake("by_label", "mapped + bias[labels]", "mapped", "should be"),
        Mistake("gate", "torch.sigmoid((w[labels] * x).sum(-1) + bias[labels])",
                "torch.sigmoid((w[labels] * x).sum(-1)) + bias[labels]", "should be"),
        Mistake("GatedGCN", "has_head * self.down", "self.down", "With no arcs"),
        Mistake("GatedGCN", "torch.relu(own + above + below)", "own + above + below", "With no arcs"),
        Mistake("GatedGCN", "has_head * self.down(from_head(h, A), labels)", "from_head(self.down(h, labels), A)",
                "The result is"),
        Mistake("GatedGCN", "self.up(h, labels)", "self.down(h, labels)", "The result is"),
    ],
    3: [
        Mistake("precision", "(ours & ngrams(ref, n)).total()", "sum(ours[g] for g in ngrams(ref, n))", "should be"),
        Mistake("break_even", "(100 - self_bleu) / (100 - self_bleu +", "self_bleu / (self_bleu +", "should be"),
        Mistake("clipped_matches", "allowed |= ", "allowed += ", "should be"),
        Mistake("clipped_matches", "for ref in refs:", "for ref in refs[:1]:", "should be"),
        Mistake("clipped_matches", "(ngrams(hyp, n) & allowed).total()", "len(ngrams(hyp, n) & allowed)", "should be"),
        Mistake("brevity_penalty", "min(1.0, math.exp(1 - r / c))", "math.exp(1 - r / c)", "should be 1"),
        Mistake("brevity_penalty", "r += nearest", "r += min(map(len, choices))", "For the lengths"),
        Mistake("brevity_penalty", "r += nearest", "r += min(map(len, choices), key=lambda n: abs(n - len(hyp)))",
                "For the lengths"),
        Mistake("bleu", "100 * brevity_penalty(hyps, refs) *", "100 *", "should be"),
        Mistake("bleu", "ngrams(hyp, n).total() for", "len(hyp) - n + 1 for", "very short"),
        Mistake("lcs_length", "max(table[i][j + 1], table[i + 1][j])", "table[i][j]", "should be"),
        Mistake("rouge_l", "100 * 2 * p * r / (p + r)", "100 * r", "should be"),
        Mistake("rouge_l", "if common == 0", "if False", "ZeroDivisionError"),
    ],
    4: [
        Mistake("sampled_kl", "q.sample([draws])", "p.sample([draws, len(mean)])", "should be"),
        Mistake("sampled_kl", "q.sample([draws])", "q.sample([10_000])", "exactly `draws`"),
        Mistake("active_units", "means.var(0)", "means.std(0)", "should be"),
        Mistake("draw", "mean + (log_variance / 2).exp()", "mean + log_variance.exp()", "The variance"),
        Mistake("draw", "torch.randn_like", "torch.rand_like", "The mean"),
        Mistake("draw", "mean + (log_variance / 2).exp() * torch.randn_like(mean)",
                "torch.normal(mean, (log_variance / 2).exp())", "gradient"),
        Mistake("kl_divergence", "log_variance - 1) / 2", "log_variance - 1) / -2", "should be"),
        Mistake("kl_divergence", "log_variance - 1) / 2", "log_variance - 1).sum(1) / 2", "has shape"),
        Mistake("kl_weight", "(step - start) / (end - start)", "(step - start) / end", "should be 0.25"),
        Mistake("vae_loss", "(losses * is_word).sum(1)", "losses.sum(1)", "With weight 0.00"),
        Mistake("vae_loss", "(losses * is_word).sum(1)", "losses[is_word].mean()", "With weight 0.00"),
        Mistake("vae_loss", "kl.clamp(min=free_bits).sum(1)", "kl.sum(1).clamp(min=free_bits)", "free_bits 0."),
        Mistake("multisample_loss", " + F.cosine_similarity(a, c)", "", "should be"),
        Mistake("multisample_loss", "cosines.mean()", "-cosines.mean()", "should be"),
    ],
    5: [
        Mistake("leaks", "not torch.allclose(log_p_a, log_p_b)", "log_p_a.argmax() != log_p_b.argmax()", "It misses"),
        Mistake("first_tainted", "index(True) + 1", "index(True)", "should be"),
        Mistake("best_word", "[PAD, BOS]] = -torch.inf", "[PAD, BOS]] = 0", "should be"),
        Mistake("best_word", "log_p.clone()", "log_p", "changes its caller's"),
        Mistake("greedy", "ended.all()", "ended.any()", "the result is"),
        Mistake("greedy", "ended |= word", "ended = word", "the result is"),
        Mistake("greedy", "log_p, _, state = step(state, word)", "log_p, _, _ = step(state, word)", "should be fed"),
        Mistake("swap_references", "pairs[1:] + pairs[:1]", "pairs[::-1]", "the next pair's"),
        Mistake("dependence", "after = system(swap_references(pairs))", "after = [ref for _, ref in pairs]", "0 of 10"),
    ],
    6: [
        Mistake("shift", "[first, target[:, :-1]]", "[first, target[:, 1:]]", "should be"),
        Mistake("shift", "target[:, :1], BOS)", "target[:, :1], EOS)", "should be 2"),
        Mistake("Attention", "e.masked_fill(~is_word, -torch.inf)", "e", "Padding gets attention"),
        Mistake("Attention", "nn.Linear(H, 1, bias=False)", "nn.Linear(H, 1)", "exactly the layers"),
        Mistake("Encoder", "[forwards, backwards], 1", "[backwards, forwards], 1", "forwards, then backwards"),
        Mistake("Encoder", "[forwards, backwards], 1", "[h[:, -1]], 1", "Padding reaches the state"),
        Mistake("Encoder", ", enforce_sorted=False", "", "sorted"),
        Mistake("Decoder", "logits.log_softmax(1)", "logits", "End with a log_softmax"),
        Mistake("Decoder", "torch.cat([c, y], 1)", "torch.cat([y, c], 1)", "The new state"),
        Mistake("Seq2Seq", "log_p, s = self.decoder", "log_p, _ = self.decoder", "handing each step's state"),
        Mistake("Seq2Seq", "s, h, words != PAD", "s, h, words >= 0", "through the attention"),
        Mistake("Seq2Seq", "s, h, words != PAD", "s.detach(), h, words != PAD", "the gradient for"),
        Mistake("masked_loss", "losses[target != PAD]", "(losses * (target != PAD))", "Padding counts in the mean"),
        Mistake("masked_loss", "losses[target != PAD]", "losses[target > EOS]", "EOS is a word"),
        Mistake("train", "        optimiser.step()", "        optimiser.zero_grad(); optimiser.step()", "The order is"),
        Mistake("train", "parameters(), max_norm)", "parameters(), 1e9)", "clip_grad_norm_"),
        Mistake("train", "    model.train()\n", "", "training mode"),
        Mistake("train", "loss.item()", "loss", "list of floats"),
        Mistake("beam_search", "in beam if hypothesis.finished]", "in beam if False]", "A finished sentence is lost"),
        Mistake("beam_search", "states[k]", "states[0]", "the state of the hypothesis"),
        Mistake("beam_search", "words[1:-1] if", "words[1:] if", "Leave EOS out"),
    ],
}

NO_GRADIENTS = "torch.set_grad_enabled(False)"
# The commonest slips of all, by lab. The tests hand each in, and it must cost its own task alone, with this hint.
SLIPS = {
    "mask-after-softmax": (1, MISTAKES[1][0]._replace(complaint="before the softmax")),
    "gradients-off": (1, Mistake("entropy", "return -(alpha", f"{NO_GRADIENTS}; return -(alpha",
                                 "lasts for the whole program")),
    "gradients-off-in-a-helper": (1, Mistake("attend", "alpha = e.", f"{NO_GRADIENTS}; alpha = e.",
                                             "lasts for the whole program")),
    "calls-metrics": (3, Mistake("precision", "    ours = ngrams(hyp, n)\n",
                                 "    import metrics\n    counts = metrics.bleu_counts([hyp], [[ref]])[0]\n"
                                 "    return 100 * counts[n - 1] / counts[n + 3]\n", "Write this one yourself")),
    "empty-reference": (3, Mistake("rouge_l", "if common == 0:", "if not hyp or (ref and common == 0):",
                                   "Either sentence may be empty")),
    "closed-form": (4, Mistake("sampled_kl", "(q.log_prob(z) - p.log_prob(z)).mean(0)",
                               "torch.distributions.kl_divergence(q, p)", "not the closed form")),
    "padding-in-the-state": (6, Mistake("Encoder", "(words != PAD).sum(1)", "[words.shape[1]] * len(words)",
                                        "Padding reaches the state")),
    "padding-in-the-loss": (6, Mistake("masked_loss", "losses[target != PAD]", "losses", "Padding reaches the loss")),
    "shifted-left": (6, Mistake("shift", "[first, target[:, :-1]]", "[target[:, 1:], first]", "one step late")),
    "not-shifted": (6, Mistake("Seq2Seq", "shift(target).unbind", "target.unbind", "one step late")),
    "never-cleared": (6, Mistake("train", "        optimiser.zero_grad()\n", "", "Gradients are never cleared")),
    "finished-sentences-grow": (6, Mistake("beam_search", "return self.words[-1] == EOS", "return False",
                                           "A finished sentence grows")),
}
