"""A tour of the ideas, in reading order: data, paper A, the search, paper B, the metrics.

Each test's name states a fact. Each equation has one with tiny fixed weights, and its value is worked out in a comment.
The trees are written out, so nothing is downloaded.
"""

import itertools
from dataclasses import replace
from math import atanh, log

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import fast
import gcn
import metrics
import paraphrase
import redecode
from corpora import Pair
from data import BOS, EOS, PAD, UNK, Dataset, Examples, Vocabulary, adjacency_matrix, copy_pointers, shuffle_tree
from generation import Paraphraser
from hyperparameters import MODELS, resolve
from parsing import Sentence
from search import Search, search
from splits import split
from training import Trainer, linear_schedule


def tree(text, heads, labels):
    return Sentence(text.split(), heads, labels.split())


WHY = tree("Why ?", [0, 0], "ROOT punct")
BUY = tree("I ca n't buy 256 G.", [3, 3, 3, 3, 5, 3], "nsubj aux neg ROOT nummod dobj")
TWO = tree("What now ? Is it safe ?", [0, 0, 0, 3, 3, 3, 3], "ROOT advmod punct ROOT nsubj acomp punct")
LONG = tree("it is safe " * 10, [0, *range(29)], "ROOT" + " conj" * 29)
PAIRS = [(WHY, ["why", "not", "?"]), (BUY, ["buy", "it", "now"]), (TWO, ["it", "is", "safe", "now", "?"])]
CATS = tree("cats chase mice", [1, 1, 1], "nsubj ROOT dobj")
VOCABULARY = Vocabulary.build(Examples(PAIRS), min_count=1)
V = 18  # its 14 words, and the four marks


def batch_of(pairs):
    return Dataset(Examples(pairs), VOCABULARY).batch(np.arange(len(pairs)))


def tiny(model="gcn", **flags):
    """An untrained model, with dropout off."""
    torch.manual_seed(0)
    return Paraphraser(resolve(model=model, **dict(embedding=12, hidden=16) | flags), VOCABULARY, torch.device("cpu"))


def words(paraphraser, sources):
    return [outputs[0].drafts for outputs in paraphraser.decode(sources)]


def fix(module, **values):
    """Set all of a module's weights to zero, but for those named."""
    for name, weight in module.named_parameters():
        value = torch.tensor(values.pop(name.replace(".", "_"), 0.0), dtype=weight.dtype)
        weight.data = value.expand_as(weight).clone()
    assert not values


def assert_equals(tensor, expected):
    assert tensor.flatten().tolist() == pytest.approx(expected, abs=1e-3)


def assert_same_function(a, b, inputs):
    """Two results are equal, and so are their gradients."""
    torch.testing.assert_close(a, b)
    probe = torch.randn_like(a)
    torch.testing.assert_close(*(torch.autograd.grad(x, inputs, probe, retain_graph=True) for x in (a, b)))


# Data

def test_a_tree_has_a_node_for_each_token_and_an_arc_into_each_but_the_root():
    A = batch_of([(BUY, [])]).source.adjacency[0]
    assert A.shape == (6, 6)
    assert A.nonzero().tolist() == [[3, 0], [3, 1], [3, 2], [3, 5], [5, 4]]  # [head, dependent]


def test_a_pointer_names_an_unknown_word_by_its_first_place_in_the_source():
    source = torch.tensor([[5, 21, 20, 20]])  # 20, 21 and 22 are beyond the vocabulary
    assert copy_pointers(torch.tensor([[20, 5, 22]]), source, V).tolist() == [[V + 2, 5, UNK]]


def test_two_sentences_are_two_trees_in_one_matrix():
    A = batch_of([(TWO, [])]).source.adjacency[0]
    assert A.sum(0).tolist() == [0, 1, 1, 0, 1, 1, 1]  # a root has no incoming arc
    assert not A[:3, 3:].any() and not A[3:, :3].any()


def test_a_shuffled_tree_keeps_its_shape_and_labels_but_not_its_words():
    def arcs(sentence):
        return sorted((sentence.labels[head], sentence.labels[j]) for j, head in enumerate(sentence.heads))

    shuffled = shuffle_tree(BUY)
    assert shuffled.tokens == BUY.tokens and shuffled.heads != BUY.heads
    assert arcs(shuffled) == arcs(BUY) and shuffled == shuffle_tree(BUY)


def test_rare_words_are_unknown_and_a_users_pad_is_only_a_word():
    assert set(Vocabulary.build(Examples(PAIRS), min_count=3).index) == {"?", "now", "it"}
    assert batch_of([(Sentence(["<pad>", "</s>"]), [])]).source.words.tolist() == [[UNK, UNK]]


def test_the_decoder_is_fed_the_reference_one_step_late():
    batch, (buy, it) = batch_of([(WHY, ["buy", "it"]), (WHY, ["it"])]), map(VOCABULARY.index.get, ["buy", "it"])
    assert batch.target.tolist() == [[buy, it, EOS], [it, EOS, PAD]]
    assert batch.previous.tolist() == [[BOS, buy, it], [BOS, it, EOS]]


def test_an_epoch_shows_each_pair_once_in_batches_of_similar_length():
    dataset = Dataset(Examples([(WHY, ["why"]), (LONG, ["it"] * 30)] * 20), VOCABULARY)
    batches = dataset.epoch(batch_size=4, seed=[0])
    assert sorted(np.concatenate(batches)) == list(range(40))
    assert all(len(set(dataset.source_lengths[rows])) == 1 for rows in batches)


def test_a_disjoint_split_keeps_pairs_that_share_a_sentence_together():
    ab, bc, de = Pair("A", "B"), Pair("b?", "C"), Pair("D", "E")
    parts = split([ab, bc, de], {"test": 1}, disjoint=True)
    assert sorted(parts["train"]) == [ab, bc] and parts["test"] == [de]


# Paper A's equations, on "cats chase mice". Each word's vector is one number: 1, 2 and 3.

NSUBJ, DOBJ = 1, 2
LABELS = torch.tensor([[NSUBJ, 0, DOBJ]])
GRAPH = torch.tensor([[[1.0], [2.0], [3.0]]]), adjacency_matrix(torch.tensor([[1, 1, 1]]), LABELS), LABELS


def layer_with(gated, **values):
    """A GCN layer with the same weights on every edge."""
    layer = gcn.SyntacticGCN(1, 3, gated)
    for linear in [layer.loop, *layer.down, *layer.up]:
        fix(linear, **values)
    return layer


def test_a_eq_1_a_word_sums_its_neighbours_and_itself():
    layer = layer_with(gated=False, weight=2, bias=-3.5)
    # The words send 2 h - 3.5, which is -1.5, 0.5 and 2.5.
    # cats: relu(-1.5 + 0.5) = 0    chase: -1.5 + 0.5 + 2.5 = 1.5    mice: 0.5 + 2.5 = 3
    assert_equals(layer(*GRAPH), [0, 1.5, 3])


def counting_model(**flags):
    """Its BiGRU goes half of the way to 1 at each word: 0.5, 0.75 and 0.875 forwards, and the same backwards."""
    model = tiny(hidden=1, gates=False, gcn_weights="direction", **flags).model
    fix(model.encoder.bigru, bias_ih_l0=[0, 0, 20], bias_ih_l0_reverse=[0, 0, 20])
    for k, layer in enumerate(model.encoder.gcn, 1):
        for linear in [layer.loop, *layer.down, *layer.up]:
            fix(linear, weight=[[k, 0], [0, k]])
    return model


def test_a_eq_2_each_layer_reads_the_one_before():
    h, _ = counting_model(gcn_layers=2).encoder(batch_of([(CATS, [])]).source)
    # Layer 1 has W = 1:  0.5 + 0.75 = 1.25          0.5 + 0.75 + 0.875 = 2.125      0.75 + 0.875 = 1.625
    # Layer 2 has W = 2:  2 (1.25 + 2.125) = 6.75    2 (1.25 + 2.125 + 1.625) = 10   2 (2.125 + 1.625) = 7.5
    assert_equals(h[..., 0], [6.75, 10, 7.5])
    assert_equals(h[..., 1], [7.5, 10, 6.75])


def test_a_eq_3_each_label_and_direction_has_its_own_weights():
    layer = layer_with(gated=False, weight=1)
    fix(layer.down[NSUBJ], weight=10, bias=0.1)
    fix(layer.down[DOBJ], weight=20, bias=0.2)
    fix(layer.up[NSUBJ], weight=100, bias=0.3)
    fix(layer.up[DOBJ], weight=200, bias=0.4)
    # cats: 1 + (10 * 2 + 0.1)    chase: 2 + (100 * 1 + 0.3) + (200 * 3 + 0.4)    mice: 3 + (20 * 2 + 0.2)
    assert_equals(layer(*GRAPH), [21.1, 702.7, 43.2])


def test_a_eq_4_a_gate_is_a_sigmoid_of_the_word_that_sends():
    gates = layer_with(gated=True, weight=[[0], [log(3)]]).gates(*GRAPH)[0]
    # sigmoid(h log 3) = 3^h / (3^h + 1), which is 3/4 for cats, 9/10 for chase and 27/28 for mice.
    assert_equals(gates[0], [9 / 10, 3 / 4])  # down to cats, and up from it
    assert_equals(gates[2], [9 / 10, 27 / 28])
    assert layer_with(gated=False).gates(*GRAPH).eq(1).all()


def test_a_eq_5_each_message_is_scaled_by_its_gate():
    layer = layer_with(gated=True, weight=[[1], [log(3)]], bias=[-1.8, 0])
    # The words send gate (h - 1.8): 3/4 * -0.8 = -0.6, 9/10 * 0.2 = 0.18, and 27/28 * 1.2 = 1.157.
    # cats: relu(-0.6 + 0.18) = 0    chase: -0.6 + 0.18 + 1.157 = 0.737    mice: 0.18 + 1.157 = 1.337
    assert_equals(layer.literal(*GRAPH), [0, 0.737, 1.337])
    assert_equals(layer(*GRAPH), [0, 0.737, 1.337])


def fixed_attention(attention):
    """Give it e = 2 log 3 tanh(s + h[0]). Returns a memory of two words and one place of padding."""
    fix(attention, query_weight=1, key_weight=[1, 0], energy_weight=2 * log(3))
    h = torch.tensor([[[-0.5, 10], [atanh(0.5) - 0.5, 20], [9, 9]]])
    return attention.key(h), h, torch.tensor([[True, True, False]])


def test_a_attention_is_a_softmax_of_additive_scores():
    attention = gcn.AdditiveAttention(1)
    c, alpha = attention(torch.tensor([[0.5]]), *fixed_attention(attention))
    # With s = 0.5 the tanh gives 0 and 0.5, so e is 0 and log 3, and its softmax 1/4 and 3/4.
    assert_equals(alpha, [1 / 4, 3 / 4, 0])
    assert_equals(c[:, 1], [17.5])  # 1/4 * 10 + 3/4 * 20


def test_a_decoder_step_attends_with_the_old_state_and_reads_out_the_new():
    decoder = tiny(hidden=1, embedding=1).model.decoder
    memory = fixed_attention(decoder.attention)
    fix(decoder.cells[0], weight_ih=[[0, 0, 0], [0, 0, 0], [0, 0.02, 1]])  # the reset gate, update gate and candidate
    fix(decoder.narrow, weight=[1, 0, 0.1, 2])
    y = torch.tensor([[0.65]])
    (s,), c, _ = decoder(y, [torch.tensor([[0.5]])], memory)
    # As above, c[1] = 17.5. The candidate is tanh(0.02 * 17.5 + 0.65) = 0.762, and the gates are half open.
    assert_equals(s, [0.631])                         # (0.5 + 0.762) / 2
    assert_equals(decoder.readout(s, c, y), [3.681])  # 0.631 + 0.1 * 17.5 + 2 * 0.65


def test_a_decoder_starts_from_both_of_the_bigrus_last_states():
    model = counting_model()
    fix(model.decoder.bridge, weight=1, bias=-0.75)
    state, _ = model.start(batch_of([(CATS, [])]).source)
    assert_equals(state.s, [0.762])  # tanh(0.875 + 0.875 - 0.75)


@pytest.mark.parametrize("flags", [{}, dict(label_smoothing=0.1), dict(sampled_softmax=4)])
def test_a_loss_is_the_cross_entropy_per_sentence(flags):
    model = tiny(**flags).model.train()
    fix(model.decoder.output)
    loss, terms = model(batch_of(PAIRS))
    # Each word has p = 1/18, and the three references have 14 words with their end marks: 14 log 18 / 3.
    assert_equals(torch.stack([loss, terms["ce"]]), [13.488, 13.488])


# More on paper A

@pytest.mark.parametrize("gated", [True, False])
def test_the_fast_gcn_layer_is_equation_5(gated):
    source = batch_of(PAIRS).source
    layer = gcn.SyntacticGCN(8, len(VOCABULARY.labels), gated).double()
    for weight in layer.parameters():
        nn.init.normal_(weight)
    h = torch.randn(3, 7, 8, dtype=torch.float64, requires_grad=True)
    inputs = h, source.adjacency.double(), source.labels
    assert_same_function(layer(*inputs), layer.literal(*inputs), [h, *layer.parameters()])


@pytest.mark.parametrize("depth, heard", [(1, [4, 5]), (2, [3, 4, 5]), (3, [0, 1, 2, 3, 4, 5])])
def test_a_message_travels_one_arc_for_each_layer(depth, heard):
    source, h = batch_of([(BUY, [])]).source, torch.randn(1, 6, 32, requires_grad=True)
    out = h
    for _ in range(depth):
        out = gcn.SyntacticGCN(32, len(VOCABULARY.labels))(out, source.adjacency, source.labels)
    out[0, 4].sum().backward()  # which words does "256" hear?
    assert h.grad[0].any(1).nonzero().flatten().tolist() == heard


def test_edge_dropout_never_drops_the_self_loop():
    source, h = batch_of(PAIRS).source, torch.randn(3, 7, 8)
    layer = gcn.SyntacticGCN(8, len(VOCABULARY.labels), edge_dropout=1.0)
    torch.testing.assert_close(layer(h, source.adjacency, source.labels), layer.message(layer.loop(h)).relu())


def test_only_the_gcn_reads_the_tree():
    for model, reads in ("rnn", False), ("gcn", True):
        encoder = tiny(model).model.encoder
        real, shuffled = (encoder(batch_of([(sentence, [])]).source)[0] for sentence in (BUY, shuffle_tree(BUY)))
        assert torch.equal(real, shuffled) != reads


def test_each_label_has_its_own_weights_unless_only_the_direction_counts():
    relabelled = BUY._replace(labels=BUY.labels[::-1])
    for weights, counts in ("label", True), ("direction", False):
        encoder = tiny(gcn_weights=weights).model.encoder
        one, other = (encoder(batch_of([(sentence, [])]).source)[0] for sentence in (BUY, relabelled))
        assert torch.equal(one, other) != counts


def test_the_encoder_shows_each_layers_gates():
    gates = []
    tiny(gcn_layers=2).model.encoder(batch_of([(BUY, [])]).source, gates)
    assert [layer.shape for layer in gates] == [(1, 6, 2)] * 2


def test_padding_gets_no_attention():
    model = tiny().model
    state, _ = model.start(batch_of([(WHY, []), (LONG, [])]).source)
    _, alpha, _ = model.step(state, torch.tensor([BOS, BOS]))
    assert alpha[0, :2].sum().item() == pytest.approx(1) and not alpha[0, 2:].any()


@pytest.mark.parametrize("flags", [
    {}, dict(layers=2, gcn_layers=2), dict(gcn_weights="direction"), dict(copy=True, tie=True), dict(model="vae-s"),
    dict(model="vae-iterdec2", draft="free"), dict(model="redecode"), dict(model="redecode", reread="both")])
def test_the_loss_is_minus_the_log_probability_that_the_search_would_see(flags):
    model, batch = tiny(**flags).model, batch_of([(tree("buy Zork", [0, 0], "ROOT dobj"), ["zork", "is", "new"])])
    target = batch.pointers if flags.get("copy") else batch.target
    (state, _), log_p = model.start(batch.source), 0
    for previous, word in zip(batch.previous.T, target[0], strict=True):
        next_log_p, _, state = model.step(state, previous)
        assert next_log_p.exp().sum().item() == pytest.approx(1)
        log_p += next_log_p[0, word]
    torch.testing.assert_close([part for name, part in model(batch)[1].items() if "ce" in name][-1], -log_p)


# What we added to paper A

def test_the_residual_adds_a_layers_input_to_its_output():
    h, _ = counting_model(residual=True).encoder(batch_of([(CATS, [])]).source)
    assert_equals(h[..., 0], [0.5 + 1.25, 0.75 + 2.125, 0.875 + 1.625])  # see Eq. 2's test


def test_tied_embeddings_are_one_matrix():
    for tie in True, False:
        model = tiny(tie=tie).model
        assert (model.encoder.embed.weight is model.decoder.embed.weight is model.decoder.output.weight) == tie


def test_label_smoothing_is_torchs():
    model, batch = tiny(label_smoothing=0.2).model, batch_of(PAIRS)
    steps = model.teacher_force(batch)
    logits = model.decoder.output(model.decoder.readout(steps.s, steps.c, steps.y))
    expected = F.cross_entropy(logits, batch.unpad(batch.target), reduction="sum", label_smoothing=0.2)
    torch.testing.assert_close(model(batch)[0], expected / 3)


def test_the_sampled_softmax_estimates_the_full_one():
    torch.manual_seed(0)
    output = nn.Linear(4, 40).double()
    x = torch.randn(5, 4, dtype=torch.float64, requires_grad=True)
    target = torch.tensor([0, 30, 7, 30, 39])
    exact = F.cross_entropy(output(x), target, reduction="none")
    assert_same_function(gcn.sampled_losses(output, x, target, 26), exact, [x, *output.parameters()])  # none left out
    estimates = torch.stack([gcn.sampled_losses(output, x, target, 8) for _ in range(300)])
    assert estimates.std(0).min() > 0
    torch.testing.assert_close(estimates.exp().mean(0), exact.exp(), rtol=0.05, atol=0)  # the sum is unbiased


def test_the_sampled_softmax_scores_the_batchs_words_the_commonest_and_half_as_many_others():
    output = nn.Linear(4, 40)
    gcn.sampled_losses(output, torch.randn(2, 4), torch.tensor([3, 30]), 8).sum().backward()
    scored = output.bias.grad.nonzero().flatten().tolist()
    assert len(scored) == 8 + 1 + 4 and {*range(8), 30} < set(scored)


def test_only_training_samples_the_softmax():
    batch = batch_of(PAIRS)
    exact, sampled = (tiny(dropout=0.0, edge_dropout=0.0, sampled_softmax=size).model for size in (0, 2))
    assert sampled(batch)[0] == exact(batch)[0] != sampled.train()(batch)[0]


def test_the_linear_schedule_rises_holds_and_falls():
    assert [linear_schedule(step, 200) for step in (0, 19, 100, 150, 199)] == [0.05, 1, 1, 0.5, 0.01]


@pytest.mark.parametrize("schedule", ["plateau", "linear"])
def test_the_embedding_rate_multiplies_the_word_vectors_step_and_no_other(schedule):
    def change(rate):
        paraphraser = tiny(embedding_rate=rate, schedule=schedule, learning_rate=0.1)
        Trainer(paraphraser, Dataset(Examples(PAIRS), VOCABULARY)).step(np.arange(3))
        start = tiny().model.state_dict()
        return {name: weight - start[name] for name, weight in paraphraser.model.state_dict().items()}

    expected = {name: 3 * step if ".embed." in name else step for name, step in change(1.0).items()}
    torch.testing.assert_close(change(3.0), expected)


def test_parts_of_ones_own_take_the_place_of_ours():
    class Doubling(nn.Module):
        def __init__(self, D, n_labels):
            super().__init__()
            self.factor = torch.full([D], 2.0)

        def forward(self, h, A, labels):
            return h * self.factor

    class FirstWord(nn.Module):
        def __init__(self, H, D):
            super().__init__()

        def forward(self, s, h, is_word):
            return h[:, 0], torch.eye(h.shape[1])[:1]

    settings = resolve(hidden=3, embedding=4)
    model = gcn.Seq2Seq(settings, V, len(VOCABULARY.labels), {"gcn": Doubling, "attention": FirstWord}).eval()
    source = batch_of([(CATS, [])]).source
    state, _ = model.start(source)
    torch.testing.assert_close(state.h, 2 * model.encoder.bigru(model.encoder.embed(source.words))[0])
    assert model.step(state, torch.tensor([BOS]))[1].tolist() == [[1, 0, 0]]
    with pytest.raises(ValueError, match=r"FirstWord.forward returns the wrong shape: \[\(3, 6\), \(1, 7\)\]"):
        model(batch_of(PAIRS))


def test_a_pointer_can_say_a_word_that_the_vocabulary_lacks():
    paraphraser = tiny(copy=True)
    nn.init.constant_(paraphraser.model.pointer.gate.bias, -20)  # always copy
    assert set(words(paraphraser, [Sentence(["Zork"])])[0][0]) == {"zork"}


@pytest.mark.parametrize("model", ["rnn", "gcn", "vae-var", "redecode"])
def test_a_model_can_learn_three_pairs_by_heart(model):
    paraphraser = tiny(model)
    optimizer = torch.optim.Adam(paraphraser.model.parameters(), 0.03)
    for _ in range(50):
        optimizer.zero_grad()
        paraphraser.model(batch_of(PAIRS))[0].backward()
        optimizer.step()
    assert [drafts[-1] for drafts in words(paraphraser, [WHY, BUY, TWO])] == [target for _, target in PAIRS]


# The plain story in paraphrase.py is what the machinery computes

@pytest.mark.parametrize("flags", [dict(model="gcn", edge_dropout=0.0), dict(model="rnn", copy=True)])
def test_the_trainer_is_the_plain_loop(flags):
    plain, trained = (tiny(dropout=0.0, batch_size=2, epochs=3, learning_rate=0.01, **flags) for _ in range(2))
    dataset = Dataset(Examples(PAIRS), VOCABULARY)
    paraphrase.plain_training(plain.model, dataset, plain.settings)
    trainer = Trainer(trained, dataset)
    for rows in trainer.batches():
        trainer.step(rows)
    assert trainer.progress.step == 6
    torch.testing.assert_close(trained.model.state_dict(), plain.model.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("flags", [dict(model="gcn"), dict(copy=True), dict(model="vae-iterdec2")])
def test_a_beam_of_one_is_the_plain_greedy_loop(flags):
    paraphraser = tiny(max_length=6, **flags)
    sources = [WHY, BUY, CATS]
    plain = [paraphrase.plain_greedy(paraphraser.model, VOCABULARY, source, 6) for source in sources]
    assert plain == [drafts[-1] for drafts in words(paraphraser, sources)]


# The speed-ups change nothing

def test_word_losses_are_cross_entropy():
    output, n = nn.Linear(4, 9).double(), 2 * fast.CHUNK + 3
    x, target = torch.randn(n, 4, dtype=torch.float64, requires_grad=True), torch.randint(9, [n])
    losses = fast.word_losses(output, x, target)
    assert_same_function(losses, F.cross_entropy(output(x), target, reduction="none"), [x, *output.parameters()])
    torch.testing.assert_close(losses + 0.1 * gcn.logit_above_mean(output, x, target),
                               F.cross_entropy(output(x), target, reduction="none", label_smoothing=0.1))


def test_an_rnn_reads_each_sentence_as_if_it_were_alone():
    gru, x = nn.GRU(3, 4, bidirectional=True, batch_first=True), torch.randn(3, 5, 3, requires_grad=True)
    h, last = fast.read(gru, x, torch.tensor([2, 5, 3]))
    alone, alone_last = gru(x[2, :3])
    assert_same_function(h[2, :3], alone, [x, *gru.parameters()])
    assert torch.allclose(last[:, 2], alone_last, atol=1e-6) and not h[2, 3:].any()


@pytest.mark.parametrize("k", [1, 5])
def test_the_blockwise_top_k_is_top_k(k):
    x = torch.randn(200, 1000)
    torch.testing.assert_close(fast.top_k(x, k), tuple(x.topk(k)))


def test_the_cheap_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    out = fast.Dropout(0.2)(torch.ones(100_000, 4))
    assert out.unique().tolist() == [0, 1.25]
    assert (out == 0).float().mean(0).tolist() == pytest.approx([0.2] * 4, abs=0.005)


# The search

@pytest.mark.parametrize("model", MODELS)
def test_a_sentence_gets_the_same_output_alone_and_beside_a_long_one(model):
    paraphraser = tiny(model)
    (alone,), (beside, _) = paraphraser.decode([WHY]), paraphraser.decode([WHY, LONG])
    assert alone[0].drafts == beside[0].drafts and alone[0].score == pytest.approx(beside[0].score, abs=1e-5)


def bigram_model(seed):
    """A step function over three words, 4 to 6, where each depends on the one before."""
    table = torch.randn(7, 7, generator=torch.Generator().manual_seed(seed)).log_softmax(-1)
    return table, lambda state, word: (table[word], state[0], state)


@pytest.mark.parametrize("penalty", [0, 1])
@pytest.mark.parametrize("seed", range(3))
def test_a_beam_as_wide_as_the_search_space_is_brute_force(seed, penalty):
    table, step = bigram_model(seed)
    everything = [list(sentence) for n in (1, 2, 3) for sentence in itertools.product([4, 5, 6], repeat=n)]
    everything.sort(key=lambda s: -table[[BOS, *s], [*s, EOS]].sum() / (len(s) + 1) ** penalty)
    for found in search(step, [torch.ones(2, 1)], 3, Search(len(everything), penalty, banned=(UNK,))):
        assert [hypothesis.words for hypothesis in found] == everything


def test_samples_follow_the_model_and_a_cold_sample_is_greedy():
    (table, step), state = bigram_model(0), [torch.ones(4000, 1)]
    torch.manual_seed(0)
    firsts = torch.tensor([found[0].words[0] for found in search(step, state, 1, Search(temperature=1, banned=(UNK,)))])
    assert (firsts.bincount()[4:] / 4000).tolist() == pytest.approx(table[BOS, 4:].softmax(0).tolist(), abs=0.03)
    cold, greedy = (search(step, [torch.ones(1, 1)], 5, Search(temperature=t))[0][0].words for t in (1e-4, 0))
    assert cold == greedy


@pytest.mark.parametrize("n", [1, 2, 3])
def test_blocking_leaves_no_ngram_twice(n):
    (table, step), how = bigram_model(0), Search(beam=4)
    table[:, EOS] = -50  # so it runs on for as long as it may

    def most_repeats(how):
        return max(max(metrics.ngrams(found.words, n).values(), default=1)
                   for found in search(step, [torch.ones(1, 1)], 12, how)[0])

    assert most_repeats(replace(how, no_repeat=n)) == 1 < most_repeats(how)


# Paper B's equations, with states of one number. An LSTM with zero weights has all its gates half open.

def test_b_eq_1_z_is_the_mean_plus_noise_times_the_deviation():
    noise = torch.randn(4, generator=torch.Generator().manual_seed(0))
    z = redecode.draw(torch.ones(4), torch.full([4], log(9)), torch.Generator().manual_seed(0))
    torch.testing.assert_close(z, 1 + 3 * noise)  # a variance of 9 is a deviation of 3


def test_b_eq_1_the_kl_is_the_price_of_leaving_the_prior():
    kl = redecode.kl_divergence(torch.tensor([0.0, 3.0, 0.0]), torch.tensor([0.0, 0.0, log(4)]))
    assert_equals(kl, [0, 4.5, 0.807])  # the prior itself; 3^2 / 2; (4 - log 4 - 1) / 2


def test_b_attention_is_a_softmax_of_bilinear_scores():
    attention = redecode.LuongAttention(1)
    fix(attention, W_weight=2 * log(3))
    m = torch.tensor([[[1.0], [2.0], [9.0]]])
    context, alpha = attention(torch.tensor([[[0.5]]]), m, torch.tensor([[True, True, False]]))
    # s W m = m log 3, so the two words weigh 3 and 9. The third place is padding.
    assert_equals(alpha, [1 / 4, 3 / 4, 0])
    assert_equals(context, [1.75])


def test_b_decoder_step_reads_the_word_z_and_the_context():
    decoder = tiny("vae-var", hidden=1, embedding=1, latent=1, layers=1).model.decoders[0]
    fix(decoder, lstm_weight_ih_l0=[[0, 0], [0, 0], [1, 2], [0, 0]], combine_weight=[1, 0.5])
    memory = torch.tensor([[[1.0], [2.0]]]), torch.tensor([[True, True]])
    zero = torch.zeros(1, 1, 1)
    features, alpha, (s, cell) = decoder(torch.tensor([[[0.4]]]), torch.tensor([[0.3]]), [memory], (zero, zero))
    assert_equals(cell, [0.381])      # tanh(y + 2 z) / 2 = tanh(1) / 2
    assert_equals(s, [0.182])         # tanh(0.381) / 2
    assert_equals(alpha, [0.5, 0.5])  # W is 0, so the context is 1.5
    assert_equals(features, [0.731])  # tanh(0.182 + 0.5 * 1.5)


def test_b_eq_2_decoder_1_attends_to_the_sentence_encoder():
    model = tiny("vae-var", hidden=1, layers=1).model
    fix(model.encoder, bias_ih_l0=[0, 0, 20, 0])
    state, _ = model.start(batch_of([(WHY, [])]).source)
    # The cell goes half of the way to 1 at each word, to 0.5 and 0.75, and h = tanh(cell) / 2.
    assert_equals(state.memory, [0.231, 0.318])
    assert_equals(state.cell, [0.75])


def test_b_eq_3_a_later_decoder_attends_to_the_softmax_vectors_of_the_one_before():
    model = tiny("vae-iterdec2", hidden=1, layers=1).model
    fix(model.decoders[0].output, bias=[-30, 0, -30, log(3)] + [-30] * (V - 4))
    fix(model.readers[0].projection, weight=[[0], [4], [0], [8]] + [[0]] * (V - 4))
    batch = batch_of([(WHY, ["why"])])
    # At each step decoder 1 gives <unk> 1/4 and the end mark 3/4. That vector is projected to 4/4 + 8 * 3/4 = 7.
    state, _ = model.start(batch.source)
    assert_equals(state.memory, [7])                        # it writes the end mark, and stops
    assert_equals(model.leaked_start(batch).memory, [7, 7])  # in training it takes as many steps as the reference
    assert not state.hidden.any() and not state.cell.any()


@pytest.mark.parametrize("draft", ["teacher", "free"])
def test_b_eq_4_the_loss_is_the_decoders_mean_cross_entropy_plus_the_kl(draft):
    model = tiny("vae-iterdec2", latent=2, draft=draft).model
    fix(model.sampler, f1_bias=3)
    fix(model.decoders[0].output)
    fix(model.decoders[1].output, bias=[0, 0, 0, log(17)] + [0] * (V - 4))
    loss, terms = model(batch_of(PAIRS))
    # The three references have 11 words and 3 end marks. Decoder 1 gives each 1/18: 14 log 18 / 3 = 13.488.
    # Decoder 2 gives an end mark 1/2 and a word 1/34: (3 log 2 + 11 log 34) / 3 = 13.623. The KL is 2 * 3^2 / 2 = 9.
    assert_equals(torch.stack([terms["ce1"], terms["ce2"], terms["kl"]]), [13.488, 13.623, 9])
    assert_equals(loss, [(13.4884 + 13.6231) / 2 + 9])


def test_b_eq_5_sums_the_cosines_of_three_final_states():
    # Sentence 1 has (1, 0), (0, 2) and (3, 3): 0 + 0.707 + 0.707. Sentence 2 has (1, 0), (5, 0) and (-1, 0): 1 - 1 - 1.
    cells = torch.tensor([[[1.0, 0], [1, 0]], [[0, 2], [5, 0]], [[3, 3], [-1, 0]]])
    assert_equals(redecode.pairwise_similarity(cells), [(1.414 - 1) / 2])


def test_b_eq_5_is_highest_when_z_changes_nothing():
    model = tiny("vae-itervar").model
    fix(model.sampler, f2_bias=-40)  # no variance, so the three draws are one
    assert_equals(model(batch_of(PAIRS))[1]["multisample"], [3])


# More on paper B

def test_z_is_drawn_in_training_and_is_the_mean_otherwise():
    model, batch = tiny("vae-s", dropout=0.0).model, batch_of(PAIRS)
    assert model(batch)[0] == model(batch)[0]
    assert model.train()(batch)[0] != model(batch)[0]


def test_only_vae_refs_z_reads_the_reference():
    for name, reads in ("vae-s", False), ("vae-ref", True):
        model = tiny(name).model
        one, other = (model(batch_of([(WHY, [word])]))[1]["kl"] for word in ("buy", "safe"))
        assert (one != other) == reads


def test_a_draft_is_padded_after_its_end_mark():
    model = tiny("vae-iterdec2", draft="sampled", max_length=30).model
    fix(model.decoders[0].output, bias=[-30, 0, -30, 0] + [-30] * (V - 4))  # <unk> or the end mark, by chance
    source = batch_of(PAIRS * 10).source
    x = model.embed(source.words)
    _, (draft, _) = model.free_draft(0, model.latent(source, x, False), *model.encode(source, x), sample=True)
    for row in draft.tolist():
        end = row.index(EOS)
        assert set(row[:end]) <= {UNK} and set(row[end + 1:]) <= {PAD}
    assert PAD in draft and EOS in draft[:, -1]


def test_a_draft_that_never_ends_is_cut_off():
    model = tiny("vae-iterdec2", max_length=5).model
    fix(model.decoders[0].output, bias=[0, 1] + [0] * (V - 2))
    _, ((draft, _),) = model.start(batch_of([(WHY, [])]).source)
    assert draft.tolist() == [[UNK] * 6]  # five words, and one in the end mark's place


def test_a_teacher_forced_decoder_1_has_the_loss_of_any_other():
    taught, free = (tiny("vae-iterdec2", draft=draft).model for draft in ("teacher", "free"))
    torch.testing.assert_close(taught(batch_of(PAIRS))[1]["ce1"], free(batch_of(PAIRS))[1]["ce1"])


def test_a_word_that_is_ruled_out_costs_much_but_not_infinitely_much():
    model = tiny("vae-iterdec2").model
    fix(model.decoders[0].output, bias=[200] + [0] * (V - 1))
    assert model(batch_of(PAIRS))[0].isfinite()
    model = tiny(copy=True).model
    nn.init.constant_(model.pointer.gate.bias, -200)  # always copy, though the source lacks some words
    assert model(batch_of(PAIRS))[0].isfinite()


def test_the_kl_is_that_of_torch_distributions():
    mean, log_variance, Normal = torch.randn(5, 4), torch.randn(5, 4), torch.distributions.Normal
    expected = torch.distributions.kl_divergence(Normal(mean, (log_variance / 2).exp()), Normal(0, 1))
    torch.testing.assert_close(redecode.kl_divergence(mean, log_variance), expected)


def test_attending_to_the_projected_draft_is_attending_in_v_dimensions():
    model = tiny("vae-iterdec2").model.double()
    reader, attention = model.readers[0], model.decoders[1].attentions[0]
    p, s = torch.randn(2, 5, len(VOCABULARY)).double().softmax(-1), torch.randn(2, 3, 16).double()
    is_word, P = torch.arange(5) < torch.tensor([[5], [2]]), reader.projection.weight
    query = attention.W(s) @ P.T                                                        # (B, I, V)
    alpha = (query @ p.mT).masked_fill(~is_word[:, None], -torch.inf).softmax(-1)
    assert_same_function(attention(s, reader.project(p), is_word)[0], (alpha @ p) @ P, [P, attention.W.weight])


@pytest.mark.parametrize("model", MODELS)
def test_gradients_reach_every_weight_of_every_decoder(model):
    model = tiny(model).model.train()
    model(batch_of(PAIRS))[0].backward()
    assert all(weight.grad is not None for weight in model.parameters())
    assert all(weight.grad.any()
               for name, weight in model.named_parameters() if ".gcn." not in name)  # some labels are unused


@pytest.mark.parametrize("through", [False, True])
def test_only_with_draft_gradient_does_decoder_2_train_decoder_1(through):
    model = tiny("vae-iterdec2", draft_gradient=through).model
    model(batch_of(PAIRS))[1]["ce2"].backward()
    assert (model.decoders[0].output.weight.grad is not None) == through


def test_the_loss_is_equations_4_and_5():
    loss, parts = tiny("vae-itervar").model(batch_of(PAIRS))
    torch.testing.assert_close(loss, (parts["ce1"] + parts["ce2"]) / 2 + parts["kl"] + parts["multisample"])
    assert -3 <= parts["multisample"] < 3  # three cosines, of states that differ


def test_annealing_and_free_bits_lighten_the_kl():
    loss, parts = tiny("vae-s", kl_anneal=4).model.train()(batch_of(PAIRS))
    torch.testing.assert_close(loss, parts["ce1"] + parts["kl"] / 4)
    loss, parts = tiny("vae-s", free_bits=1.0, latent=5).model(batch_of(PAIRS))
    torch.testing.assert_close(loss, parts["ce1"] + 5)  # no dimension is above its allowance, so none is pushed down


def test_word_dropout_hides_words_in_training_but_never_the_start_mark():
    model, previous = tiny("vae-s", word_dropout=0.25).model, torch.tensor([[BOS, 5]] * 2000)
    assert torch.equal(model.drop_words(previous), previous)
    dropped = model.train().drop_words(previous) == UNK
    assert dropped.float().mean(0).tolist() == pytest.approx([0, 0.25], abs=0.03)


def test_annealing_stops_at_the_full_weight():
    model = tiny("vae-s", kl_anneal=2).model.train()
    assert [model.lighten(torch.tensor([6.0])).item() for _ in range(3)] == [3, 6, 6]


def test_decoders_share_their_weights_only_on_request():
    for shared in True, False:
        first, second = tiny("vae-iterdec2", share_decoders=shared).model.decoders
        assert (first.lstm is second.lstm) == (first.output is second.output) == shared


def test_a_draft_is_reread_only_on_request():
    m, is_word = torch.randn(1, 3, 16), torch.ones(1, 3, dtype=torch.bool)
    for reread in "none", "draft":
        memory, _ = tiny("vae-iterdec2", reread=reread).model.readers[0](m, is_word)
        assert torch.equal(memory, m) == (reread == "none")


def test_rereading_adds_both_directions_to_a_drafts_vectors():
    bilstm = nn.LSTM(1, 1, batch_first=True, bidirectional=True)
    fix(bilstm, bias_ih_l0=[0, 0, 20, 0], bias_ih_l0_reverse=[0, 0, 20, 0])  # each gives 0.231 and 0.318, as in Eq. 2
    assert_equals(redecode.reread(bilstm, torch.tensor([[[1.0], [2.0]]]), torch.tensor([[True, True]])), [1.549, 2.549])


def test_a_later_decoder_sees_the_source_through_the_encoder_or_as_one_more_draft():
    source = batch_of([(WHY, [])]).source
    for reread, through_encoder in ("draft", True), ("both", False):
        model = tiny("redecode", reread=reread).model
        ((h, _),), _ = model.encode(source, model.embed(source.words))
        assert torch.equal(model.start(source)[0].source, h) == through_encoder


@pytest.mark.parametrize("model", MODELS)
def test_replacing_every_reference_changes_no_honest_output(model):
    model, zzz = tiny(model).model, [(source, ["zzz"]) for source, _ in PAIRS]
    (state, drafts), (zzz_state, zzz_drafts) = (model.start(batch_of(pairs).source) for pairs in (PAIRS, zzz))
    torch.testing.assert_close(drafts, zzz_drafts)
    torch.testing.assert_close(*([found[0] for found in search(model.step, s, 8, Search())]
                                 for s in (state, zzz_state)))


def test_a_teacher_forced_draft_leaks_the_reference():
    model = tiny("vae-iterdec2").model
    a, b = (model.leaked_start(batch_of([(WHY, [word])])) for word in ("buy", "safe"))
    assert not torch.allclose(*(model.step(state, torch.tensor([BOS]))[0] for state in (a, b)))


def test_vae_ref_draws_z_from_the_prior_when_it_generates():
    model, source = tiny("vae-ref").model, batch_of(PAIRS * 100).source
    assert not model.start(source)[0].z.any()
    assert model.start(source, sample=True)[0].z.std().item() == pytest.approx(1, abs=0.05)


# Metrics

@pytest.mark.parametrize("metric, hyps, refs, expected", [
    ("bleu", "a b c d|w x y z", "a b c d|e f g h", 50.00),
    ("bleu", "good day", "good day", 0),  # it has no 4-gram
    ("ter", "x y z", "a", 300),
    ("ter", "c d a b", "a b c d", 25),  # one shift
    ("meteor", "dogs walked home", "dog walks home", 98.15),
    ("meteor", "a b c d", "a b c d", 99.22),  # even one chunk costs a little
    ("rouge1", "", "a", 0),
    ("rougeL", "|a", "a|a", 50),  # an empty output still counts in the mean
    ("distinct1", "a a|a b", "a|a", 50),
])
def test_scores_that_can_be_worked_out_by_hand(metric, hyps, refs, expected):
    scores = metrics.score([hyp.split() for hyp in hyps.split("|")], [[ref.split()] for ref in refs.split("|")])
    assert scores[metric] == pytest.approx(expected, abs=0.005)


def test_copying_wins_on_bleu_and_loses_on_ibleu():
    source, reference, paraphrase = map(str.split, [
        "how can i learn to play the piano ?", "what is the best way to play the piano ?",
        "what is the way to master a piano ?"])
    copy, honest = (metrics.score([hyp], [[reference]], [source]) for hyp in (source, paraphrase))
    assert copy["bleu"] > honest["bleu"] and copy["self_bleu"] == pytest.approx(100)
    assert copy["ibleu"] < honest["ibleu"]


def test_unequal_counts_are_an_error_that_gives_both():
    with pytest.raises(ValueError, match="2 hypotheses but 1 references"):
        metrics.score([["a"], ["b"]], [[["a"]]])


@pytest.mark.parametrize("call", [
    lambda: metrics.bleu(["the cat sat"], [["the cat sat down"]]),
    lambda: metrics.bleu([["the", "cat"]], [["the", "cat"]]),  # the references aren't nested
    lambda: metrics.ter([["the", "cat"]], [["the cat"]]),
    lambda: metrics.score([["the", "cat"]], [[["the", "cat"]]], sources=["the cat"]),
    lambda: metrics.paired_bootstrap(["the cat"], ["a cat"], [[["the", "cat"]]]),
    lambda: metrics.rouge_n("the cat", "a cat", 1),
    lambda: metrics.rouge_l(["the", "cat"], "a cat"),
    lambda: metrics.meteor("the cat", ["a", "cat"], None),
    lambda: metrics.distinct(["the cat"], 1),
])
def test_a_string_is_never_scored_as_a_list_of_letters(call):
    with pytest.raises(ValueError, match=r'\["the", "cat"\]'):
        call()
