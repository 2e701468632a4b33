"""A tour of the five files, in reading order: data, paper A, paper B, the story, the metrics.

Each test's name states a fact. Each equation has one with tiny fixed weights, and its value is worked out in a comment.
A name that starts with test_paper_a or test_paper_b follows that paper's text.
The trees are written out, so nothing is downloaded.
"""

from dataclasses import replace
from math import atanh, log

import numpy as np
import pytest
import spacy
import torch
from spacy.tokens import Doc
from torch import nn

import data
import gcn
import metrics
import paraphrase
import redecode
from data import BOS, EOS, PAD, UNK, Sentence, Vocabulary, adjacency_matrix

torch.set_num_threads(1)  # models this small only lose by more


def tree(text, heads, labels):
    return Sentence(text.split(), heads, labels.split())


def plain(text):
    return Sentence(text.split())


WHY = tree("Why ?", [0, 0], "ROOT punct")
BUY = tree("I ca n't buy 256 G.", [3, 3, 3, 3, 5, 3], "nsubj aux neg ROOT nummod dobj")
TWO = tree("What now ? Is it safe ?", [0, 0, 0, 3, 3, 3, 3], "ROOT advmod punct ROOT nsubj acomp punct")
LONG = tree("it is safe " * 10, [0, *range(29)], "ROOT" + " conj" * 29)
CATS = tree("cats chase mice", [1, 1, 1], "nsubj ROOT dobj")
PAIRS = [(WHY, plain("why not ?")), (BUY, plain("buy it now")), (TWO, plain("it is safe now ?"))]
SENTENCES = [source for source, _ in PAIRS] + [target for _, target in PAIRS]
VOCABULARY = Vocabulary.build(SENTENCES, min_count=1)
V = 18  # its 14 words, and the four marks


def source_of(*sentences):
    return data.make_source(sentences, VOCABULARY)


def batch_of(pairs):
    return data.make_batch([source for source, _ in pairs], [target for _, target in pairs], VOCABULARY)


def tiny(model="gcn", **sizes):
    """An untrained model, with dropout off."""
    torch.manual_seed(0)
    sizes = dict(embedding=12, hidden=16) | sizes
    if model in redecode.VARIANTS:
        return redecode.ReDecode(replace(redecode.VARIANTS[model], **dict(latent=4) | sizes), V).eval()
    if model == "rnn":
        sizes["gcn_layers"] = 0
    return gcn.Seq2Seq(gcn.Config(**sizes), V, len(VOCABULARY.labels)).eval()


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

def test_spacys_tokens_and_tree_become_a_sentence():
    doc = Doc(spacy.blank("en").vocab, CATS.tokens, heads=CATS.heads, deps=CATS.labels)
    assert data.from_spacy(doc) == CATS and CATS.arcs == ["nsubj", "", "dobj"]
    assert data.parse(["I can't go."], "blank:en") == [plain("I ca n't go .")]


def test_trees_have_a_node_for_each_token_and_an_arc_into_each_but_the_root():
    A = source_of(BUY).adjacency[0]
    assert A.shape == (6, 6)
    assert A.nonzero().tolist() == [[3, 0], [3, 1], [3, 2], [3, 5], [5, 4]]  # [head, dependent]


def test_two_sentences_are_two_trees_in_one_matrix():
    A = source_of(TWO).adjacency[0]
    assert A.sum(0).tolist() == [0, 1, 1, 0, 1, 1, 1]  # a root has no incoming arc
    assert not A[:3, 3:].any() and not A[3:, :3].any()


def test_rare_words_are_unknown_and_a_users_pad_is_only_a_word():
    assert set(Vocabulary.build(SENTENCES, min_count=3).index) == {"?", "now", "it"}
    assert source_of(plain("<pad> </s>")).words.tolist() == [[UNK, UNK]]


def test_the_decoder_is_fed_the_reference_one_step_late():
    batch = batch_of([(WHY, plain("buy it")), (WHY, plain("it"))])
    buy, it = VOCABULARY.encode(plain("buy it"))
    assert batch.target.tolist() == [[buy, it, EOS], [it, EOS, PAD]]
    assert batch.previous.tolist() == [[BOS, buy, it], [BOS, it, EOS]]


def test_an_epoch_shows_each_pair_once_in_batches_of_similar_length():
    lengths = np.array([2, 30] * 20)
    batches = data.similar_batches(lengths, lengths, 4, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(40))
    assert all(len(set(lengths[rows])) == 1 for rows in batches)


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


def test_paper_a_eq_1_a_word_sums_its_neighbours_and_itself():
    layer = layer_with(gated=False, weight=2, bias=-3.5)
    # The words send 2 h - 3.5, which is -1.5, 0.5 and 2.5.
    # cats: relu(-1.5 + 0.5) = 0    chase: -1.5 + 0.5 + 2.5 = 1.5    mice: 0.5 + 2.5 = 3
    assert_equals(layer(*GRAPH), [0, 1.5, 3])


def counting_model(**flags):
    """Its BiGRU goes half of the way to 1 at each word: 0.5, 0.75 and 0.875 forwards, and the same backwards."""
    model = tiny(hidden=1, gates=False, gcn_weights="direction", **flags)
    fix(model.encoder.bigru, bias_ih_l0=[0, 0, 20], bias_ih_l0_reverse=[0, 0, 20])
    for k, layer in enumerate(model.encoder.gcn, 1):
        for linear in [layer.loop, *layer.down, *layer.up]:
            fix(linear, weight=[[k, 0], [0, k]])
    return model


def test_paper_a_eq_2_each_layer_reads_the_one_before():
    h, _ = counting_model(gcn_layers=2).encoder(source_of(CATS))
    # Layer 1 has W = 1:  0.5 + 0.75 = 1.25          0.5 + 0.75 + 0.875 = 2.125      0.75 + 0.875 = 1.625
    # Layer 2 has W = 2:  2 (1.25 + 2.125) = 6.75    2 (1.25 + 2.125 + 1.625) = 10   2 (2.125 + 1.625) = 7.5
    assert_equals(h[..., 0], [6.75, 10, 7.5])
    assert_equals(h[..., 1], [7.5, 10, 6.75])


def test_paper_a_eq_3_each_label_and_direction_has_its_own_weights():
    layer = layer_with(gated=False, weight=1)
    fix(layer.down[NSUBJ], weight=10, bias=0.1)
    fix(layer.down[DOBJ], weight=20, bias=0.2)
    fix(layer.up[NSUBJ], weight=100, bias=0.3)
    fix(layer.up[DOBJ], weight=200, bias=0.4)
    # cats: 1 + (10 * 2 + 0.1)    chase: 2 + (100 * 1 + 0.3) + (200 * 3 + 0.4)    mice: 3 + (20 * 2 + 0.2)
    assert_equals(layer(*GRAPH), [21.1, 702.7, 43.2])


def test_paper_a_eq_4_a_gate_is_a_sigmoid_of_the_word_that_sends():
    layer = layer_with(gated=True, weight=[[0], [log(3)]], bias=[1, 0])  # W h + b is 1, so a message is its gate
    # sigmoid(h log 3) = 3^h / (3^h + 1), which is 3/4 for cats, 9/10 for chase and 27/28 for mice.
    assert_equals(layer.message(layer.loop(GRAPH[0])), [3 / 4, 9 / 10, 27 / 28])


def literal(layer, h, A, labels):
    """Eq. 5 as it is written, label by label. The layer computes the same, faster."""
    total = layer.message(layer.loop(h))
    for label in range(len(layer.down)):
        arcs = A * (labels == label)[:, None, :]  # (B, J, J) only the arcs with this label
        total = total + arcs.mT @ layer.message(layer.down[label](h))
        total = total + arcs @ layer.message(layer.up[label](h))
    return torch.relu(total)


def test_paper_a_eq_5_each_message_is_scaled_by_its_gate():
    layer = layer_with(gated=True, weight=[[1], [log(3)]], bias=[-1.8, 0])
    # The words send gate (h - 1.8): 3/4 * -0.8 = -0.6, 9/10 * 0.2 = 0.18, and 27/28 * 1.2 = 1.157.
    # cats: relu(-0.6 + 0.18) = 0    chase: -0.6 + 0.18 + 1.157 = 0.737    mice: 0.18 + 1.157 = 1.337
    assert_equals(literal(layer, *GRAPH), [0, 0.737, 1.337])
    assert_equals(layer(*GRAPH), [0, 0.737, 1.337])


def fixed_attention(attention):
    """Give it e = 2 log 3 tanh(s + h[0]). Returns the keys, and a memory of two words and one place of padding."""
    fix(attention, query_weight=1, key_weight=[1, 0], energy_weight=2 * log(3))
    h = torch.tensor([[[-0.5, 10], [atanh(0.5) - 0.5, 20], [9, 9]]])
    return attention.key(h), gcn.Memory(torch.tensor([[5, 6, PAD]]), h)


def test_paper_a_attention_is_a_softmax_of_additive_scores():
    attention = gcn.AdditiveAttention(1)
    c, alpha = attention(torch.tensor([[0.5]]), *fixed_attention(attention))
    # With s = 0.5 the tanh gives 0 and 0.5, so e is 0 and log 3, and its softmax 1/4 and 3/4.
    assert_equals(alpha, [1 / 4, 3 / 4, 0])
    assert_equals(c[:, 1], [17.5])  # 1/4 * 10 + 3/4 * 20


def test_paper_a_decoder_step_attends_with_the_old_state_and_reads_out_the_new():
    model = tiny(hidden=1, embedding=1)
    decoder = model.decoder
    keys, memory = fixed_attention(decoder.attention)
    fix(decoder.cells[0], weight_ih=[[0, 0, 0], [0, 0, 0], [0, 0.02, 1]])  # the reset gate, update gate and candidate
    fix(decoder.embed, weight=0.65)
    fix(model.output, narrow_weight=[1, 0, 0.1, 2], linear_weight=1)
    features, alpha, state = decoder(torch.tensor([[BOS]]), gcn.State([torch.tensor([[0.5]])], keys), memory)
    # As above, c[1] = 17.5. The candidate is tanh(0.02 * 17.5 + 0.65) = 0.762, and the gates are half open.
    assert_equals(state.s[0], [0.631])  # (0.5 + 0.762) / 2
    logits = model.output.logits(gcn.Steps(features[0], alpha[0]))
    assert_equals(logits, [3.681] * V)  # 0.631 + 0.1 * 17.5 + 2 * 0.65


def test_paper_a_decoder_starts_from_both_of_the_bigrus_last_states():
    model = counting_model()
    fix(model.decoder.bridge, weight=1, bias=-0.75)
    state, _ = model.start(source_of(CATS))
    assert_equals(state.s[0], [0.762])  # tanh(0.875 + 0.875 - 0.75)


def test_paper_a_loss_is_the_cross_entropy_per_sentence():
    model = tiny().train()
    fix(model.output)
    loss, terms = model(batch_of(PAIRS))
    # Each word has p = 1/18, and the three references have 14 words with their end marks: 14 log 18 / 3.
    assert_equals(torch.stack([loss, terms["ce"]]), [13.488, 13.488])


# More on paper A

@pytest.mark.parametrize("gated", [True, False])
def test_sorting_the_words_by_label_changes_nothing(gated):
    source = batch_of(PAIRS).source
    layer = gcn.SyntacticGCN(8, len(VOCABULARY.labels), gated).double()
    for weight in layer.parameters():
        nn.init.normal_(weight)
    h = torch.randn(3, 7, 8, dtype=torch.float64, requires_grad=True)
    inputs = h, 1.25 * source.adjacency.double(), source.labels  # as edge dropout leaves an arc
    assert_same_function(layer(*inputs), literal(layer, *inputs), [h, *layer.parameters()])


@pytest.mark.parametrize("depth, heard", [(1, [4, 5]), (2, [3, 4, 5]), (3, [0, 1, 2, 3, 4, 5])])
def test_messages_travel_one_arc_for_each_layer(depth, heard):
    source, h = source_of(BUY), torch.randn(1, 6, 32, requires_grad=True)
    out = h
    for _ in range(depth):
        out = gcn.SyntacticGCN(32, len(VOCABULARY.labels))(out, source.adjacency, source.labels)
    out[0, 4].sum().backward()  # which words does "256" hear?
    assert h.grad[0].any(1).nonzero().flatten().tolist() == heard


def test_edge_dropout_never_drops_the_self_loop():
    h, _ = counting_model(dropout=0.0, edge_dropout=1.0).encoder.train()(source_of(CATS))
    assert_equals(h[..., 0], [0.5, 0.75, 0.875])  # all arcs are gone, and each word still hears itself


def test_only_the_gcn_reads_the_tree():
    for model, reads in ("rnn", False), ("gcn", True):
        encoder = tiny(model).encoder
        one, other = (encoder(source_of(sentence))[0] for sentence in (BUY, BUY._replace(heads=[3] * 6)))
        assert torch.equal(one, other) != reads


def test_each_label_has_its_own_weights_unless_only_the_direction_counts():
    relabelled = BUY._replace(labels=BUY.labels[::-1])
    for weights, counts in ("label", True), ("direction", False):
        encoder = tiny(gcn_weights=weights).encoder
        one, other = (encoder(source_of(sentence))[0] for sentence in (BUY, relabelled))
        assert torch.equal(one, other) != counts


def test_padding_gets_no_attention():
    model = tiny()
    _, alpha, _ = model.step(model.start(source_of(WHY, LONG)), torch.tensor([BOS, BOS]))
    assert alpha[0, :2].sum().item() == pytest.approx(1) and not alpha[0, 2:].any()


# Paper B's equations, with states of one number. An LSTM with zero weights has all its gates half open.

def test_paper_b_eq_1_z_is_the_mean_plus_noise_times_the_deviation():
    z = redecode.draw(torch.ones(3), torch.full([3], log(9)), noise=torch.tensor([-1.0, 0, 2]))
    assert_equals(z, [-2, 1, 7])  # a variance of 9 is a deviation of 3


def test_paper_b_eq_1_the_kl_is_the_price_of_leaving_the_prior():
    kl = redecode.kl_divergence(torch.tensor([0.0, 3.0, 0.0]), torch.tensor([0.0, 0.0, log(4)]))
    assert_equals(kl, [0, 4.5, 0.807])  # the prior itself; 3^2 / 2; (4 - log 4 - 1) / 2


def test_paper_b_attention_is_a_softmax_of_bilinear_scores():
    attention = redecode.LuongAttention(1)
    fix(attention, W_weight=2 * log(3))
    m = torch.tensor([[[1.0], [2.0], [9.0]]])
    context, alpha = attention(torch.tensor([[[0.5]]]), redecode.Memory(m, torch.tensor([[True, True, False]])))
    # s W m = m log 3, so the two words weigh 3 and 9. The third place is padding.
    assert_equals(alpha, [1 / 4, 3 / 4, 0])
    assert_equals(context, [1.75])


def test_paper_b_decoder_step_reads_the_word_z_and_the_context():
    decoder = tiny("vae-var", hidden=1, embedding=1, latent=1, layers=1).decoders[0]
    fix(decoder, lstm_weight_ih_l0=[[0, 0], [0, 0], [1, 2], [0, 0]], combine_weight=[1, 0.5])
    memory = redecode.Memory(torch.tensor([[[1.0], [2.0]]]), torch.tensor([[True, True]]))
    zero = torch.zeros(1, 1, 1)
    z = torch.tensor([[0.3]])
    features, alpha, state = decoder(torch.tensor([[[0.4]]]), redecode.State(z, [memory], zero, zero))
    s, cell = state.cells
    assert_equals(cell, [0.381])      # tanh(y + 2 z) / 2 = tanh(1) / 2
    assert_equals(s, [0.182])         # tanh(0.381) / 2
    assert_equals(alpha, [0.5, 0.5])  # W is 0, so the context is 1.5
    assert_equals(features, [0.731])  # tanh(0.182 + 0.5 * 1.5)


def test_paper_b_eq_2_decoder_1_attends_to_the_sentence_encoder():
    model = tiny("vae-var", hidden=1, layers=1)
    fix(model.encoder, bias_ih_l0=[0, 0, 20, 0])
    state = model.start(source_of(WHY))
    # The cell goes half of the way to 1 at each word, to 0.5 and 0.75, and h = tanh(cell) / 2.
    assert_equals(state.memories[0].vectors, [0.231, 0.318])
    assert_equals(state.cell, [0.75])


def test_paper_b_eq_3_a_later_decoder_attends_to_the_softmax_vectors_of_the_one_before():
    model = tiny("vae-iterdec2", hidden=1, layers=1)
    fix(model.decoders[0].output, bias=[-30, 0, -30, log(3)] + [-30] * (V - 4))
    fix(model.links[0].projection, weight=[[0], [4], [0], [8]] + [[0]] * (V - 4))
    batch = batch_of([(WHY, plain("why"))])
    # At each step decoder 1 gives <unk> 1/4 and the end mark 3/4. That vector is projected to 4/4 + 8 * 3/4 = 7.
    state = model.start(batch.source)
    assert_equals(state.memories[0].vectors, [7])  # it writes the end mark, and stops
    assert not state.hidden.any() and not state.cell.any()
    assert_equals(taught_draft(model, batch).vectors, [7, 7])  # in training it is as long as the reference


def taught_draft(model, batch):
    """The draft that a training step hands to decoder 2."""
    drafts = []
    model.links[0].register_forward_pre_hook(lambda _, inputs: drafts.append(inputs[0]))
    model(batch)
    return drafts[0]


def test_paper_b_eq_4_the_loss_is_the_decoders_mean_cross_entropy_plus_the_kl():
    model = tiny("vae-iterdec2", latent=2)
    fix(model.sampler, f1_bias=3)
    fix(model.decoders[0].output)
    fix(model.decoders[1].output, bias=[0, 0, 0, log(17)] + [0] * (V - 4))
    loss, terms = model(batch_of(PAIRS))
    # The three references have 11 words and 3 end marks. Decoder 1 gives each 1/18: 14 log 18 / 3 = 13.488.
    # Decoder 2 gives an end mark 1/2 and a word 1/34: (3 log 2 + 11 log 34) / 3 = 13.623. The KL is 2 * 3^2 / 2 = 9.
    assert_equals(torch.stack([terms["ce1"], terms["ce2"], terms["kl"]]), [13.488, 13.623, 9])
    assert_equals(loss, [(13.4884 + 13.6231) / 2 + 9])


def test_paper_b_eq_5_sums_the_cosines_of_three_final_states():
    # Sentence 1 has (1, 0), (0, 2) and (3, 3): 0 + 0.707 + 0.707. Sentence 2 has (1, 0), (5, 0) and (-1, 0): 1 - 1 - 1.
    cells = torch.tensor([[[1.0, 0], [1, 0]], [[0, 2], [5, 0]], [[3, 3], [-1, 0]]])
    assert_equals(redecode.pairwise_similarity(cells), [(1.414 - 1) / 2])


def test_paper_b_eq_5_is_highest_when_z_changes_nothing():
    model = tiny("vae-itervar")
    fix(model.sampler, f2_bias=-40)  # no variance, so the three draws are one
    assert_equals(model(batch_of(PAIRS))[1]["multisample"], [3])


# More on paper B

def test_z_is_drawn_in_training_and_is_the_mean_otherwise():
    model, batch = tiny("vae-s", dropout=0.0), batch_of(PAIRS)
    assert model(batch)[0] == model(batch)[0]
    assert model.train()(batch)[0] != model(batch)[0]


def test_only_vae_refs_z_reads_the_reference():
    for name, reads in ("vae-s", False), ("vae-ref", True):
        model = tiny(name)
        one, other = (model(batch_of([(WHY, plain(word))]))[1]["kl"] for word in ("buy", "safe"))
        assert (one != other) == reads


def test_drafts_are_padded_after_their_end_mark():
    model = tiny("vae-iterdec2")
    choices = iter([[5, EOS], [6, 7], [EOS, 8]])
    model.links[0].choose = lambda p: torch.tensor(next(choices))
    draft = model.free_draft(0, model.first_state(source_of(WHY, BUY)))
    assert draft.words.tolist() == [[5, 6, EOS], [EOS, PAD, PAD]]
    assert draft.memory.is_word.tolist() == [[True, True, True], [True, False, False]]


def test_drafts_that_never_end_are_cut_off():
    model = tiny("vae-iterdec2", max_length=5)
    fix(model.decoders[0].output, bias=[0, 1] + [0] * (V - 2))
    draft = model.free_draft(0, model.first_state(source_of(WHY)))
    assert draft.words.tolist() == [[UNK] * 6]  # five words, and one in the end mark's place


def test_teacher_forced_drafts_leak_the_reference():
    model = tiny("vae-iterdec2")
    one, other = (taught_draft(model, batch_of([(WHY, plain(word))])).vectors for word in ("buy", "safe"))
    assert torch.equal(one[:, 0], other[:, 0]) and not torch.allclose(one[:, 1], other[:, 1])


def test_the_kl_is_that_of_torch_distributions():
    mean, log_variance, Normal = torch.randn(5, 4), torch.randn(5, 4), torch.distributions.Normal
    expected = torch.distributions.kl_divergence(Normal(mean, (log_variance / 2).exp()), Normal(0, 1))
    torch.testing.assert_close(redecode.kl_divergence(mean, log_variance), expected)


def test_projecting_a_draft_is_attending_in_v_dimensions_with_two_maps_tied():
    """Attention in V dimensions has a map before the scores and one after the context. Ours share one factor, P."""
    model = tiny("vae-iterdec2").double()
    link, attention = model.links[0], model.decoders[1].attentions[0]
    p, s = torch.randn(2, 5, V).double().softmax(-1), torch.randn(2, 3, 16).double()
    is_word, P = torch.arange(5) < torch.tensor([[5], [2]]), link.projection.weight
    query = attention.W(s) @ P.T  # (B, I, V)
    alpha = (query @ p.mT).masked_fill(~is_word[:, None], -torch.inf).softmax(-1)
    context, _ = attention(s, redecode.Memory(link.project(p), is_word))
    assert_same_function(context, (alpha @ p) @ P, [P, attention.W.weight])


@pytest.mark.parametrize("through", [False, True])
def test_only_with_draft_gradient_does_decoder_2_train_decoder_1(through):
    model = tiny("vae-iterdec2", draft_gradient=through)
    model(batch_of(PAIRS))[1]["ce2"].backward()
    assert (model.decoders[0].output.weight.grad is not None) == through


def test_the_loss_is_equations_4_and_5():
    loss, parts = tiny("vae-itervar")(batch_of(PAIRS))
    torch.testing.assert_close(loss, (parts["ce1"] + parts["ce2"]) / 2 + parts["kl"] + parts["multisample"])
    assert -3 <= parts["multisample"] < 3  # three cosines, of states that differ


def test_an_lstms_inputs_start_with_weights_large_enough_to_count():
    decoder = tiny("vae-var", embedding=96, hidden=50).decoders[0]
    assert decoder.lstm.weight_ih_l0.std().item() == pytest.approx(0.2, rel=0.05)    # 2 / sqrt(96 + 4)
    assert decoder.combine.weight.std().item() == pytest.approx(0.1, rel=0.05)       # 1 / sqrt(50 + 50)


def test_vae_ref_draws_z_from_the_prior_when_it_generates():
    model, source = tiny("vae-ref"), batch_of(PAIRS * 100).source
    assert not model.first_state(source).z.any()
    source.noise = torch.randn(300, 4)
    torch.testing.assert_close(model.first_state(source).z, source.noise)


# Both papers, and the story

@pytest.mark.parametrize("model", [tiny(), tiny(layers=2, gcn_layers=2), tiny("vae-s"), tiny("vae-var")])
def test_the_loss_is_minus_the_log_probability_that_a_search_would_see(model):
    batch = batch_of([(BUY, plain("buy it now"))])
    state = model.start(batch.source)
    log_p = 0
    for previous, word in zip(batch.previous.T, batch.target[0], strict=True):
        next_log_p, _, state = model.step(state, previous)
        log_p += next_log_p[0, word]
    _, terms = model(batch)
    torch.testing.assert_close(terms.get("ce") or terms["ce1"], -log_p)


@pytest.mark.parametrize("name", paraphrase.MODELS)
def test_each_sentence_gets_the_same_probabilities_alone_and_beside_a_long_one(name):
    model = tiny(name)
    alone, _, _ = model.step(model.start(source_of(WHY)), torch.tensor([BOS]))
    beside, _, _ = model.step(model.start(source_of(WHY, LONG)), torch.tensor([BOS, BOS]))
    torch.testing.assert_close(alone[0], beside[0])


@pytest.mark.parametrize("model", paraphrase.MODELS)
def test_gradients_reach_every_weight_of_every_decoder(model):
    model = tiny(model).train()
    model(batch_of(PAIRS))[0].backward()
    assert all(weight.grad is not None for weight in model.parameters())
    assert all(weight.grad.any()
               for name, weight in model.named_parameters() if ".gcn." not in name)  # some labels are unused


@pytest.mark.parametrize("name", ["gcn", "vae-var"])
def test_each_model_can_learn_three_pairs_by_heart(name):
    model = tiny(name)
    list(paraphrase.train(model, paraphrase.make_optimizer(model.parameters(), 0.02), [batch_of(PAIRS)] * 80))
    assert paraphrase.write(model, VOCABULARY, [WHY, BUY, TWO], 30) == [target.words for _, target in PAIRS]


def test_paper_a_greedy_decoding_takes_the_likeliest_word_until_each_sentence_ends():
    # Each sentence's words at each step, likeliest first. No sentence may be empty, or have PAD or BOS.
    ranks = [[[EOS, 5], [EOS, 6], [7, 6]], [[PAD, 4], [BOS, 6], [7, EOS]]]

    def step(state, word):
        sentences, steps = state
        log_p = torch.full((len(word), V), -9.0)
        for row, (b, i) in enumerate(zip(sentences, steps, strict=True)):
            log_p[row, ranks[b][i]] = torch.tensor([-1.0, -2.0])
        return log_p, None, (sentences, steps + 1)

    first = torch.tensor([0, 1]), torch.tensor([0, 0])
    assert paraphrase.greedy(step, first, 2, 3, torch.device("cpu")) == [[5], [4, 6, 7]]


def test_the_log_has_cross_entropies_per_word_and_other_losses_per_sentence():
    sums = {}
    paraphrase.add_up(sums, batch_of(PAIRS[:2]), torch.tensor(5.0), {"ce": torch.tensor(4.0)})  # 4 + 4 words
    paraphrase.add_up(sums, batch_of(PAIRS[2:]), torch.tensor(8.0), {"ce": torch.tensor(6.0)})  # 6, with the end mark
    assert paraphrase.means(sums) == {"ce": (2 * 4 + 6) / 14, "loss": (2 * 5 + 8) / 3}


def test_each_epoch_has_every_pair_once_and_ends_with_a_review():
    model = tiny("rnn")
    recipe = paraphrase.Recipe(batch_size=2, epochs=2, rate_decay=0.5)
    training = paraphrase.Training(model, paraphrase.make_optimizer(model.parameters(), 0.001), recipe, VOCABULARY,
                                   *zip(*PAIRS, strict=True), PAIRS)
    batches = [batch for batch, _, _ in training.run()]
    assert [batch.number for batch in batches] == [1, 2, 3, 4] and rates(training) == [1, 0.5]
    assert sorted(batches[2].source.sentences + batches[3].source.sentences) == sorted([WHY, BUY, TWO])
    assert [(entry["step"], entry["epoch"]) for entry in training.progress.log] == [(2, 1), (4, 2)]
    assert [batch.number for batch in training.batches(after=3)] == [4]


def training_with(losses, bleus, pairs=50_000, **recipe):
    """A finished training, whose reviews found these development losses and BLEUs. Its epochs are one step each."""
    class Scripted(paraphrase.Training):
        def batches(self, after):
            return (self.batch([0], number) for number in range(1, self.last_step + 1))

        def evaluate(self):
            k = len(self.progress.log)
            return dict(dev=dict(loss=losses[k]), bleu=bleus[k], ibleu=0, sample=["", ""])

        def keep_weights(self):
            self.kept = len(self.progress.log)

    model = tiny("rnn")
    recipe = paraphrase.Recipe(batch_size=pairs, epochs=len(losses), **recipe)
    training = Scripted(model, paraphrase.make_optimizer(model.parameters(), 0.001), recipe, VOCABULARY,
                        [WHY] * pairs, [WHY] * pairs, PAIRS)
    list(training.run())
    return training


def rates(training):
    return [entry["rate"] / 0.001 for entry in training.progress.log]


def test_paper_a_halves_the_rate_when_the_loss_has_not_fallen_at_two_reviews_in_a_row():
    training = training_with(losses=[5, 4, 4, 3, 3.5, 3, 3.1, 3.2, 2], bleus=range(9))
    assert rates(training) == [1, 1, 1, 1, 1, 1, 0.5, 0.5, 0.25]


def test_paper_a_stops_after_five_reviews_without_a_better_bleu_and_keeps_the_best_weights():
    training = training_with(losses=range(9, 0, -1), bleus=[1, 7, 6, 7, 5, 4, 3, 9, 9])
    assert len(training.progress.log) == 7 and training.kept == 2


def test_on_few_pairs_a_falling_loss_counts_as_progress_too():
    training = training_with(losses=[9, 8, 7, 6, 5, 4, 3, 4, 4, 4, 4, 4, 4], bleus=[0.2] + [0] * 12, pairs=264)
    assert len(training.progress.log) == 12 and training.kept == 7


def test_the_linear_schedule_rises_holds_and_falls_and_keeps_the_last_weights():
    training = training_with(losses=range(50), bleus=range(50, 0, -1), schedule="linear")
    assert [rates(training)[step] for step in (0, 19, 25, 40, 49)] == pytest.approx([1 / 20, 1, 1, 10 / 25, 1 / 25])
    assert training.kept == 50


def test_the_story_takes_ones_own_pairs_and_tests_on_sources_that_it_has_not_seen(capsys):
    pairs = [(f"Who has sold lamp {i}?", "Who was it that sold it?") for i in range(40)]
    assert paraphrase.story("rnn", [*pairs, ("so long " * 16, "Bye.")], epochs=15) == pytest.approx(100)
    printed = capsys.readouterr().out
    assert "-> 'who was it that sold it ?'" in printed and "Dropped 1 with a side of over 30 tokens" in printed
    assert "BLEU on 4 unseen pairs: 100.0. Copying the source gets 3.2." in printed
    train_set, test_set = paraphrase.split(paraphrase.parse_pairs(pairs * 2, "blank:en"))
    assert len(test_set) == 8 and not any(pair in train_set for pair in test_set)


def test_the_story_trains_on_no_test_pair_that_is_turned_round():
    train_set, test_set = paraphrase.split(data.synthetic_pairs())
    trained_on = {tuple(sentence.words) for pair in train_set for sentence in pair}
    assert len(test_set) == 240 and not any(tuple(source.words) in trained_on for source, _ in test_set)


# Metrics

@pytest.mark.parametrize("metric, hyps, refs, expected", [
    (metrics.bleu, "a b c d|w x y z", "a b c d|e f g h", 50.00),
    (metrics.bleu, "good day", "good day", 0),  # it has no 4-gram
    (metrics.ter, "x y z", "a", 300),
    (metrics.ter, "c d a b", "a b c d", 25),  # one shift
])
def test_scores_of_a_corpus_that_can_be_worked_out_by_hand(metric, hyps, refs, expected):
    score = metric([hyp.split() for hyp in hyps.split("|")], [[ref.split()] for ref in refs.split("|")])
    assert score == pytest.approx(expected, abs=0.005)


def test_scores_of_a_sentence_that_can_be_worked_out_by_hand():
    dogs, dog = ["dogs", "walked", "home"], ["dog", "walks", "home"]
    assert metrics.meteor(dogs, dog, None) == pytest.approx(100 * (1 - 0.5 / 3**3))  # even one chunk costs a little
    assert metrics.rouge_n(dogs, dog, 1) == pytest.approx(100 / 3) and metrics.rouge_n([], dog, 1) == 0
    assert metrics.rouge_l(list("abcd"), list("acbd")) == 75  # a b d, or a c d
    assert metrics.distinct([["a", "a"], ["a", "b"]], 1) == 50


def test_copying_wins_on_bleu_and_loses_on_ibleu():
    source, reference, paraphrase = map(str.split, [
        "how can i learn to play the piano ?", "what is the best way to play the piano ?",
        "what is the way to master a piano ?"])
    copy, honest = (metrics.bleu([hyp], [[reference]]) for hyp in (source, paraphrase))
    assert copy > honest
    assert metrics.ibleu(copy, self_bleu=100) < metrics.ibleu(honest, metrics.bleu([paraphrase], [[source]]))


def test_unequal_counts_are_an_error_that_gives_both():
    with pytest.raises(ValueError, match="2 hypotheses but 1 references"):
        metrics.bleu([["a"], ["b"]], [[["a"]]])


@pytest.mark.parametrize("call", [
    lambda: metrics.bleu(["the cat sat"], [["the cat sat down"]]),
    lambda: metrics.bleu([["the", "cat"]], [["the", "cat"]]),  # the references aren't nested
    lambda: metrics.ter([["the", "cat"]], [["the cat"]]),
    lambda: metrics.paired_bootstrap(["the cat"], ["a cat"], [[["the", "cat"]]]),
    lambda: metrics.rouge_n("the cat", "a cat", 1),
    lambda: metrics.rouge_l(["the", "cat"], "a cat"),
    lambda: metrics.meteor("the cat", ["a", "cat"], None),
    lambda: metrics.distinct(["the cat"], 1),
])
def test_strings_are_never_scored_as_lists_of_letters(call):
    with pytest.raises(ValueError, match=r'\["the", "cat"\]'):
        call()


def test_the_command_hands_its_flags_and_pairs_to_the_story_and_refuses_what_needs_the_kit(monkeypatch, tmp_path):
    told = []
    monkeypatch.setattr(paraphrase, "story", lambda *arguments: told.append(arguments))
    (tmp_path / "pairs.tsv").write_text("a b\tb a\n\nc\td\n")
    for flags in [], ["--model", "rnn", "--epochs", "2", "--data", str(tmp_path / "pairs.tsv")]:
        monkeypatch.setattr("sys.argv", ["paraphrase.py", "train", *flags])
        paraphrase.main()
    assert told == [("gcn", None, None), ("rnn", [["a b", "b a"], ["c", "d"]], 2)]
    for command in ["generate"], ["train", "--beam", "2"], ["train", "--model", "other"]:
        monkeypatch.setattr("sys.argv", ["paraphrase.py", *command])
        with pytest.raises(SystemExit, match="needs the kit"):
            paraphrase.main()
