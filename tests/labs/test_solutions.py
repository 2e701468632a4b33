"""The grader trusts the solutions, so here they face the five files, torch, and equations worked a word at a time."""

import itertools
import math

import pytest
import torch
from torch.testing import assert_close

import gcn
import metrics
import redecode
from data import BOS, EOS, PAD, Sentence, make_batch, make_source
from labs.experiments import leak
from labs.grader import random_inputs
from labs.grader.tasks.scoring_checks import translation
from labs.solutions import lab1, lab2, lab3, lab4, lab5, lab6, lab7

V = len(random_inputs.VOCABULARY)


@pytest.fixture(autouse=True)
def seeded():
    random_inputs.RANDOM.seed(0)
    torch.manual_seed(0)


@pytest.mark.parametrize("layer, energy", [
    (lab1.Additive, lambda layer, s, h: layer.v @ torch.tanh(layer.W @ s + layer.U @ h)),
    (lab1.Multiplicative, lambda layer, s, h: s @ layer.W @ h / math.sqrt(6)),
    (lab1.Average, lambda layer, s, h: torch.zeros(())),
])
def test_an_attention_is_its_equation_over_the_real_words(layer, energy):
    layer = layer(5, 6)
    s, h, is_word = torch.randn(3, 5), torch.randn(3, 4, 6), random_inputs.padding_mask(3, 4)
    context, alpha = layer(s, h, is_word)
    for b in range(3):
        words = h[b, is_word[b]]
        weights = torch.stack([energy(layer, s[b], word) for word in words]).softmax(0)
        assert_close(alpha[b, is_word[b]], weights)
        assert_close(context[b], weights @ words)
    assert_close(lab1.entropy(alpha), torch.distributions.Categorical(alpha).entropy() / math.log(2))


def test_the_gated_gcn_is_the_projects_layer_and_reaches_as_far():
    layer, stock = lab2.GatedGCN(32, 3), gcn.SyntacticGCN(32, 3)
    random_inputs.scramble(layer)
    for message, linears in (layer.loop, [stock.loop]), (layer.down, stock.down), (layer.up, stock.up):
        for label, linear in enumerate(linears):  # the project keeps a gate as the last row of its matrix
            linear.weight.data = torch.cat([message.W[label], message.gate_w[label, None]]).detach()
            linear.bias.data = torch.cat([message.bias[label], message.gate_bias[label, None]]).detach()
    tree = random_inputs.tree(7)
    A, labels = make_source([tree], random_inputs.VOCABULARY).adjacency, torch.randint(3, (1, 7))
    assert_close(lab2.adjacency(tree.heads), A[0])
    h = torch.randn(1, 7, 32)
    assert_close(layer(h, A, labels), stock(h, A, labels))

    fresh = gcn.SyntacticGCN(32, 3)
    slopes = torch.autograd.functional.jacobian(lambda h: fresh(fresh(h, A, labels), A, labels)[0].sum(1), h)
    assert torch.equal(lab2.reach(A[0], 2), slopes[:, 0].any(-1))


def test_the_metrics_are_the_projects():
    for _ in range(20):
        hyps, refs = map(list, zip(*(translation() for _ in range(5)), strict=True))
        assert lab3.bleu(hyps, refs) == pytest.approx(metrics.bleu(hyps, refs))
        assert lab3.rouge_l(hyps[0], refs[0][0]) == pytest.approx(metrics.rouge_l(hyps[0], refs[0][0]))
    assert lab3.rouge_l(["a"], []) == lab3.rouge_l([], []) == 0
    assert lab3.precision(list("aaab"), list("abc"), 1) == 50
    assert lab3.brevity_penalty([["a"] * 4], [[["a"] * 5, ["a"] * 3]]) == 1  # the shorter reference wins the tie
    assert lab3.break_even(20, 60, 30) == pytest.approx(0.8)  # 16 - 12 = 24 - 20


def test_the_vaes_terms_are_torchs_and_the_projects():
    mean, log_variance = torch.randn(2, 3), torch.randn(2, 3) / 2
    normal = torch.distributions.Normal
    exact = torch.distributions.kl_divergence(normal(mean, log_variance.exp().sqrt()), normal(0.0, 1.0))
    assert_close(lab4.kl_divergence(mean, log_variance), exact)
    assert_close(lab4.sampled_kl(mean[0], log_variance[0], 200_000), exact[0], atol=0.03, rtol=0)
    cells = torch.randn(3, 4, 5)
    assert_close(lab4.multisample_loss(cells), redecode.pairwise_similarity(cells))
    assert [lab4.kl_weight(step, 10, 50) for step in (0, 10, 20, 50, 99)] == [0, 0, 0.25, 1, 1]
    losses, is_word = torch.tensor([[1.0, 9.0], [2.0, 3.0]]), torch.tensor([[True, False], [True, True]])
    kl = torch.tensor([[0.0, 2.0], [1.0, 1.0]])
    assert lab4.vae_loss(losses, is_word, kl, 0.5, 0.5) == (1 + 0.5 * 2.5 + 5 + 0.5 * 2) / 2


def test_the_first_tainted_step_is_where_a_real_decoders_drafts_part():
    model = redecode.ReDecode(redecode.Config(8, 8, 4, decoders=2), V)
    references = [["the", "cat", "sat", "on"], ["the", "cat", "mat", "on"]]
    batch = make_batch([Sentence(["a"])] * 2, [Sentence(words) for words in references], random_inputs.VOCABULARY)
    a, b = leak.start_a(model, batch).memories[0].vectors
    assert lab5.first_tainted(*references) == (~torch.isclose(a, b)).any(1).tolist().index(True) == 3


def test_the_built_model_has_the_loss_of_the_projects_rnn():
    E, H = 5, 4
    built = lab6.Seq2Seq(V, E, H)
    stock = gcn.Seq2Seq(gcn.Config(embedding=E, hidden=H, gcn_layers=0), V, 2).eval()
    built.encoder.embed, built.encoder.gru = stock.encoder.embed, stock.encoder.bigru
    built.encoder.bridge = stock.decoder.bridge
    built.decoder.embed, built.decoder.cell = stock.decoder.embed, stock.decoder.cells[0]
    built.decoder.attention.load_state_dict(stock.decoder.attention.state_dict())
    built.decoder.output.weight.data = stock.output.linear.weight @ stock.output.narrow.weight
    built.decoder.output.bias = stock.output.linear.bias
    batch = random_inputs.batch(3, 6, 7)
    per_sentence, _ = stock(batch)
    per_word = lab6.masked_loss(built(batch.source.words, batch.target), batch.target)
    assert_close(per_word * (batch.target != PAD).sum(), per_sentence * 3)


def test_a_beam_that_drops_nothing_finds_the_best_of_all_sentences():
    follows = torch.randn(V, V).log_softmax(1)

    def score(words):
        return sum(follows[a, b].item() for a, b in itertools.pairwise([BOS, *words]))

    sentences = [[EOS], *(list(words) for words in itertools.product(range(V), repeat=2) if words[0] != EOS)]
    best = sorted(sentences, key=score, reverse=True)[:V]
    found = lab6.beam_search(lambda word, s: (follows[word], s), torch.zeros(1, 1), V, 2)
    assert [words for _, words in found] == [[word for word in words if word != EOS] for words in best]
    assert [total for total, _ in found] == pytest.approx([score(words) for words in best])


def as_torchs(ours, theirs):
    theirs.in_proj_weight.data = torch.cat([ours.query.weight, ours.key.weight, ours.value.weight]).detach()
    theirs.in_proj_bias.data = torch.cat([ours.query.bias, ours.key.bias, ours.value.bias]).detach()
    theirs.out_proj = ours.output


def test_the_transformers_blocks_are_torchs():
    x, h, is_word = torch.randn(3, 5, 8), torch.randn(3, 4, 8), random_inputs.padding_mask(3, 4)
    sizes = dict(d_model=8, nhead=2, dim_feedforward=16, dropout=0, batch_first=True, norm_first=True)

    ours, theirs = lab7.EncoderBlock(8, 2), torch.nn.TransformerEncoderLayer(**sizes)
    as_torchs(ours.attention, theirs.self_attn)
    theirs.linear1, _, theirs.linear2 = ours.feed_forward
    assert_close(ours(h, is_word[:, None])[0], theirs(h, src_key_padding_mask=~is_word))

    ours, theirs = lab7.DecoderBlock(8, 2), torch.nn.TransformerDecoderLayer(**sizes)
    as_torchs(ours.self_attention, theirs.self_attn)
    as_torchs(ours.source_attention, theirs.multihead_attn)
    theirs.linear1, _, theirs.linear2 = ours.feed_forward
    later = torch.nn.Transformer.generate_square_subsequent_mask(5) < 0
    assert_close(ours(x, h, lab7.causal_mask(5)[None], is_word[:, None])[0],
                 theirs(x, h, tgt_mask=later, memory_key_padding_mask=~is_word))


def test_attention_with_equal_energies_on_the_tree_is_the_mean_of_lab_2s_messages():
    A, v = random_inputs.forest(2, 6), torch.randn(2, 6, 4)
    heard, _ = lab7.attend(torch.zeros(2, 1, 6, 4), v[:, None], v[:, None], lab7.tree_mask(A)[:, None])
    senders = 1 + A.sum(1) + A.sum(2)
    assert_close(heard[:, 0] * senders[:, :, None], v + lab2.from_head(v, A) + lab2.from_dependents(v, A))


def test_the_transformer_decodes_word_by_word_what_it_computes_at_once_in_training():
    model = gcn.Seq2Seq(gcn.Config(embedding=4, hidden=4, encoder=lab7.Encoder, decoder=lab7.Decoder), V, 2)
    batch = random_inputs.batch(3, 5, 6)
    state, total = model.start(batch.source), 0
    for previous, target in zip(batch.previous.T, batch.target.T, strict=True):
        log_p, _, state = model.step(state, previous)
        total += torch.nn.functional.nll_loss(log_p, target, ignore_index=PAD, reduction="sum")
    assert_close(total / 3, model(batch)[0])
