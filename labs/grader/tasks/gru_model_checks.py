"""Lab 6: the whole model."""

import torch
from torch import Tensor, nn

from data import BOS, EOS, PAD, UNK
from labs.grader.checking import (
    Answer,
    Replies,
    Reply,
    Task,
    WrongAnswer,
    call,
    hinting,
    layers,
    need,
    same,
    shaped,
    two,
    with_gradients,
)
from labs.grader.random_inputs import RANDOM, VOCABULARY, batch, integers, normal, padding_mask, scramble, sizes

V = len(VOCABULARY)
WRONG_WAY = "The decoder must be fed the word before the one that it predicts: BOS first, and the target one step late."
AXIS_OF_ONE = ("It fails on a batch of one sentence, or on a sentence of one word. A bare .squeeze() removes every "
               "axis of size 1, so name the axis that you mean.")
UNKNOWN_WORD = "It takes an unknown word for padding. UNK, whose id is 1, is a real word: compare with PAD alone."


def other_word(words: Tensor) -> Tensor:
    """For each word, a different one that is no mark."""
    return torch.where(words == V - 1, V - 2, V - 1)


def with_unknown_word(words: Tensor) -> Tensor:
    """The same rows, each with UNK as its first word."""
    return torch.cat([torch.full_like(words[:, :1], UNK), words[:, 1:]], 1)


def check_shift(shift: Answer) -> None:
    """Put a column of BOS before the target, and drop its last column."""
    pairs = batch(*sizes(3))
    target = pairs.target.clone()
    got = shaped(call(shift, target), target.shape)
    need(got.dtype == torch.long, "Word ids should be a tensor of integers.")
    need(torch.equal(target, pairs.target), "It changes its caller's target.")
    need(not torch.equal(got[:, 1:-1], target[:, 2:]), "It moves the target to the left, and not to the right.",
         WRONG_WAY)
    is_word = target != PAD
    same(got * is_word, pairs.previous * is_word, f"For the target {target.tolist()}, the result")


def check_attention(Attention: Answer) -> Replies:
    """As in lab 1: add the query to each word's key, take the tanh, and map that to one energy. Then come the mask,
    the softmax over J, and the weighted sum of h."""
    B, J, H = sizes(3)
    attention = call(Attention, H).eval()
    yield layers(attention, H=H)
    scramble(attention)
    s, h, is_word = normal(B, H), normal(B, J, 2 * H), padding_mask(B, J)
    c = shaped(call(attention, s, h, is_word), (B, 2 * H))
    same(call(attention, s, h + 5 * ~is_word[:, :, None], is_word), c, "With other vectors at padding, the context",
         "Padding gets attention. Set its energies to minus infinity before the softmax.")
    yield from with_gradients(c, dict(s=s, h=h, **dict(attention.named_parameters())), "The context")
    with hinting(AXIS_OF_ONE):
        same(call(attention, s[:1], h[:1], is_word[:1]), c[:1], "For a batch of one, the context")
        same(call(attention, s, h[:, :1], is_word[:, :1]), h[:, 0], "For sentences of one word, the context")


def check_encoder(Encoder: Answer) -> Replies:
    """The GRU's last states are (2, B, H): forwards, then backwards. Join them in that order, to (B, 2H), before the
    bridge and its tanh."""
    B, J, E, H = sizes(4)
    encoder = call(Encoder, V, E, H).eval()
    yield layers(encoder, V=V, E=E, H=H)
    scramble(encoder)
    words = batch(B, J, 3).source.words
    h, s = two(call(encoder, words), "the words' vectors h and the first state s")
    shaped(h, (B, J, 2 * H), "h")
    shaped(s, (B, H), "s")

    with hinting(AXIS_OF_ONE):
        alone_h, alone_s = call(encoder, words[:1, :J - 1])  # the first sentence has one PAD
        shaped(alone_s, (1, H), "For a batch of one, s")
    hint = ("Padding reaches the state: a GRU reads PAD like any word. Pack its input with pack_padded_sequence, "
            "and take the last states that it returns.")
    same(s[0], alone_s[0], "A sentence's s changes when it is padded. There s", hint)
    same(h[0, :J - 1], alone_h[0], "A sentence's h changes when it is padded. There h", hint)
    embeddings = {"embed.weight": encoder.embed.weight}
    yield from with_gradients(h * (words != PAD)[:, :, None], embeddings, "h")
    yield from with_gradients(s, embeddings, "s")
    with hinting(UNKNOWN_WORD):
        _, s = call(encoder, with_unknown_word(words))
    yield Reply("With an unknown word in each sentence, s", s, UNKNOWN_WORD)


def check_decoder(Decoder: Answer) -> Replies:
    """Attend with the old state. The cell reads c ⊕ y, and the output layer the new state ⊕ c ⊕ y, in that order."""
    B, J, E, H = sizes(4)
    decoder = call(Decoder, V, E, H).eval()
    yield layers(decoder, V=V, E=E, H=H)
    scramble(decoder)
    word, s, h, is_word = integers(BOS, V, B), normal(B, H), normal(B, J, 2 * H), padding_mask(B, J)
    log_p, new_s = two(call(decoder, word, s, h, is_word), "the log-probabilities and the new state")
    shaped(log_p, (B, V), "log_p")
    same(log_p.exp().sum(1), torch.ones(B), "The sum of exp(log_p)", "End with a log_softmax over V.")
    yield from with_gradients(new_s, dict(s=s, h=h), "The new state")
    yield from with_gradients(log_p, {"s": s, "h": h, "embed.weight": decoder.embed.weight}, "log_p")
    with hinting(AXIS_OF_ONE):
        same(call(decoder, word[:1], s[:1], h[:1], is_word[:1])[0], log_p[:1], "For a batch of one, log_p")


def check_seq2seq(Seq2Seq: Answer) -> Replies:
    """Encode once. Then take a step for each column of shift(target), handing each step's state to the next, and stack
    the log-probabilities along axis 1."""
    B, J, I, E, H = sizes(5)
    model = call(Seq2Seq, V, E, H).eval()
    scramble(model)
    pairs = batch(B, J, I)
    words, target = pairs.source.words, pairs.target
    log_p = shaped(call(model, words, target), (B, I, V))

    changed = torch.cat([target[:, :1], other_word(target[:, 1:])], 1)
    same(call(model, words, changed)[:, :2], log_p[:, :2],
         "A step sees the word that it should predict, or a later one. With those changed, log_p", WRONG_WAY)
    same(log_p[0], call(model, words[:1, :J - 1], target[:1])[0],
         "A sentence's result changes when its source is padded. There log_p",
         "Padding reaches the state through the attention. is_word must be False where the source has PAD.")
    embeddings = {f"{part}.embed.weight": getattr(model, part).embed.weight for part in ("encoder", "decoder")}
    yield from with_gradients(log_p * (target != PAD)[:, :, None], embeddings)
    first_step = call(model, with_unknown_word(words), target)[:, 0]
    yield Reply("With an unknown word in each source, the first step's log_p", first_step, UNKNOWN_WORD)


def check_masked_loss(masked_loss: Answer) -> Replies:
    """Pick each target word's log-probability with gather, and negate it. EOS is a word to be learnt like any other.
    Take one mean over all the batch's words, and not a mean of sentences' means."""
    B, I = sizes(2)
    target = batch(B, 3, I).target
    logits = normal(B, I, V)
    log_p = logits.log_softmax(-1)
    loss = shaped(call(masked_loss, log_p, target), ())

    rubbish = torch.where((target == PAD)[:, :, None], normal(B, I, V).log_softmax(-1), log_p)
    same(call(masked_loss, rubbish, target), loss, "With other predictions at padding, the loss",
         "Padding reaches the loss. Leave out every place where the target is PAD.")
    wider = call(masked_loss, torch.cat([log_p, log_p], 1), torch.cat([target, torch.full((B, I), PAD)], 1))
    same(wider, loss, "With more padding, the loss",
         "Padding counts in the mean. Divide by the number of real words, and not by B * I.")
    # Training follows the gradient for the logits. It is the same for F.cross_entropy, though that for log_p isn't.
    yield from with_gradients(loss, {"the logits": logits}, "The loss")
    yield Reply("With an unknown word in each target, the loss", call(masked_loss, log_p, with_unknown_word(target)),
                UNKNOWN_WORD)


class OneWeightModel(nn.Module):
    """A stand-in for Seq2Seq that has only one weight, and notes its mode."""

    def __init__(self) -> None:
        super().__init__()
        self.logits = nn.Parameter(normal(V, V).detach())
        self.modes: list[bool] = []

    def forward(self, words: Tensor, target: Tensor) -> Tensor:
        self.modes.append(self.training)
        return self.logits[words[:, :1].expand_as(target)].log_softmax(-1)


class WatchedOptimiser:
    """Plain gradient descent, which notes the gradient that each step follows. torch's own takes a second to load."""

    def __init__(self, model: OneWeightModel, rate: float) -> None:
        self.logits = model.logits
        self.rate = rate
        self.zero_grad = model.zero_grad
        self.param_groups = [dict(params=[model.logits], lr=rate)]
        self.gradients: list[Tensor] = []

    def step(self) -> None:
        gradient = self.logits.grad
        if gradient is None or not gradient.any():
            raise WrongAnswer("The optimiser steps with no gradient.",
                              "The order is: clear the gradients, backward, clip, and only then step.")
        self.gradients.append(gradient.clone())
        self.logits.data -= self.rate * gradient


def check_train(train: Answer) -> Replies:
    """For each batch: the loss of model(batch.source.words, batch.target), then clear, backward, clip and step."""
    model = OneWeightModel().eval()
    pairs = batch(*sizes(3))
    still = WatchedOptimiser(model, 0.0)  # the weights stay, so the same batch must give the same gradient
    losses = call(train, model, still, [pairs, pairs], 100.0)
    need(len(still.gradients) == 2, f"For 2 batches the optimiser takes {len(still.gradients)} steps.")
    first, second = still.gradients
    same(second, first, "Given the same batch and weights again, the gradient",
         "Gradients are never cleared, so each backward adds to the ones before. Call optimiser.zero_grad().")
    need(all(model.modes), "The model isn't in training mode.", "Start with model.train().")
    need(isinstance(losses, list) and all(isinstance(loss, float) for loss in losses),
         "It should return a list of floats.", "loss.item() is a float. A tensor would keep its whole graph in memory.")

    model.zero_grad()
    clipped = WatchedOptimiser(model, 0.0)
    call(train, model, clipped, [pairs], 0.01)
    same(clipped.gradients[0].norm(), 0.01, "With max_norm 0.01, the gradient's norm",
         "Call nn.utils.clip_grad_norm_ between backward and step.")

    model.zero_grad()
    batches = [batch(*sizes(3)) for _ in range(3)]
    yield Reply("The list of losses", call(train, model, WatchedOptimiser(model, 1.0), batches, 100.0))
    yield Reply("After three steps, the weight", model.logits)


def found(result: object) -> tuple[list[float], list[list[int]]]:
    """A search's scores and sentences."""
    form = "It should return a list of (score, words)."
    if not isinstance(result, list) or not all(isinstance(entry, tuple | list) and len(entry) == 2 for entry in result):
        raise WrongAnswer(form)
    return [float(score) for score, _ in result], [[int(word) for word in words] for _, words in result]


def check_unfinished_sentences(beam_search: Answer) -> None:
    """On a model that says one word over and over, at a cost of 1 each time."""
    word, max_length = RANDOM.randrange(EOS + 1, V), RANDOM.randint(3, 6)
    follows = -20 - torch.arange(V * V).view(V, V) / 10  # the log-probability of a column's word after a row's
    follows[:, word] = -1

    scores, sentences = found(call(beam_search, lambda last, s: (follows[last], s), torch.zeros(1, 2), 1, max_length))
    fault = (f"With max_length {max_length}, an endless sentence should be {(-max_length, [word] * max_length)}. "
             f"The result is {list(zip(scores, sentences, strict=True))}.")
    need(scores != [-max_length - 1], fault, "It takes one round too many. Each round adds one word.")
    need(scores != [-max_length + 1], fault, "It takes one round too few. BOS doesn't count towards max_length.")
    need(sentences != [[word] * (max_length - 1)], fault,
         "An unfinished sentence loses its last word. Cut the last word off only if it is EOS.")
    need(sentences != [[BOS] + [word] * max_length], fault, "Leave BOS out of the words that you return.")


def check_finished_sentences(beam_search: Answer) -> None:
    """On a model that likes one sentence of one word best, and after any other word goes on and on."""
    short, long = RANDOM.sample(range(EOS + 1, V), 2)
    follows = -20 - torch.arange(V * V).view(V, V) / 10  # the log-probability of a column's word after a row's
    follows[BOS, short] = -0.5
    follows[short, EOS] = -0.25
    follows[BOS, long] = -1
    follows[long, long] = -0.5
    follows[EOS, long] = follows[EOS, EOS] = -0.125

    scores, sentences = found(call(beam_search, lambda word, s: (follows[word], s), torch.zeros(1, 2), 2, 4))
    best = f"The best sentence, {[short]}, ends in round 2 with a score of -0.75. "
    got = f"After 4 rounds the result is {list(zip(scores, sentences, strict=True))}."
    need([short, EOS] not in sentences, best + got, "Leave EOS out of the words that you return.")
    starts = [score for score, words in zip(scores, sentences, strict=True) if short in words[:2]]
    need(starts, best + got, "A finished sentence is lost. It keeps its place in the beam until better ones take it.")
    has_grown = any(EOS in words for words in sentences) or max(starts) < -0.8
    need(not has_grown, best + got,
         "A finished sentence grows. Once it has EOS, carry it into the next round as it is, with the same score.")
    need([long] * 2 not in sentences, best + got,
         "It stops as soon as the best sentence ends. Go on until all are finished, or for max_length rounds.")


def check_beam_search(beam_search: Answer) -> Replies:
    """A score is the sum of its words' log-probabilities, with EOS's. Choose the best among the extensions of all the
    hypotheses together, and give each one the state of the hypothesis that it came from."""
    check_unfinished_sentences(beam_search)
    check_finished_sentences(beam_search)
    H = 4
    reads, mixes, writes = normal(V, H).detach(), normal(H, H).detach(), normal(H, V).detach()

    def step(word: Tensor, s: Tensor) -> tuple[Tensor, Tensor]:
        """A small RNN, so that a word's probability depends on all the words before it."""
        need(word.dim() == 1 and s.shape == (len(word), H), f"It calls step with words of shape {tuple(word.shape)} "
             f"and states of shape {tuple(s.shape)}, but they should be (K,) and (K, {H}).")
        s = torch.tanh(reads[word] + s @ mixes)
        logits = s @ writes
        logits[:, [PAD, BOS]] = -30
        return logits.log_softmax(-1), s

    for width, max_length in (1, 5), (3, 2), (4, 6):
        scores, sentences = found(call(beam_search, step, normal(1, H).detach(), width, max_length))
        yield Reply(f"With width {width} and max_length {max_length}, the list of sentences", str(sentences))
        yield Reply("The sentences are right, but the score", scores, tolerance=1e-3)


WARM_UPS = {
    "shift": Task(check_shift),
    "Attention": Task(check_attention),
}
TASKS = {
    "Encoder": Task(check_encoder),
    "Decoder": Task(check_decoder, uses=("Attention",)),
    "Seq2Seq": Task(check_seq2seq, uses=("shift", "Attention", "Encoder", "Decoder")),
    "masked_loss": Task(check_masked_loss),
    "train": Task(check_train, uses=("masked_loss",)),
    "beam_search": Task(check_beam_search),
}
