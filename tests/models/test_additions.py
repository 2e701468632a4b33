"""What we add to each paper."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from helpers import tiny, words
from torch import nn

import gcn
import redecode
from data import BOS, EOS, UNK, Sentence
from paraphrase_kit.corpus.examples import shuffle_tree
from paraphrase_kit.models import build, fast, gcn_additions
from paraphrase_kit.score.leak import leaked_start
from paraphrase_kit.settings import resolve
from test_all import (
    BUY,
    CATS,
    LONG,
    PAIRS,
    VOCABULARY,
    WHY,
    V,
    assert_equals,
    assert_same_function,
    batch_of,
    fix,
    plain,
    source_of,
    tree,
)


@pytest.mark.parametrize("flags", [
    dict(copy=True, tie=True), dict(model="gcn-luong"), dict(model="gcn-luong", layers=2, gcn_layers=0, copy=True),
    dict(model="vae-iterdec2", draft="free"), dict(model="redecode"), dict(model="redecode", reread="both")])
def test_the_loss_is_minus_the_log_probability_that_the_search_would_see(flags):
    bundle = tiny(**flags)
    model = bundle.model
    batch = batch_of([(tree("buy Zork", [0, 0], "ROOT dobj"), plain("zork is new"))])
    target = [V + 1, *batch.target[0, 1:]] if flags.get("copy") else batch.target[0]
    state, _ = bundle.start(batch.source)
    log_p = 0
    for previous, word in zip([BOS, *target], target, strict=False):
        next_log_p, _, state = bundle.step(state, torch.tensor([previous]))
        assert next_log_p.exp().sum().item() == pytest.approx(1)
        log_p += next_log_p[0, word]
    torch.testing.assert_close([part for name, part in model(batch)[1].items() if "ce" in name][-1], -log_p)


def test_each_variant_that_train_builds_is_the_papers():
    for name, config in redecode.VARIANTS.items():
        settings = resolve(model=name, preset="paper", glove="vectors")
        assert build.config_of(settings) == config
    assert build.config_of(resolve()) == gcn.Config()
    for name in "gcn", *redecode.VARIANTS:
        ours = {type(module) for module in tiny(name).model.modules() if "paraphrase_kit" in type(module).__module__}
        assert ours == ({fast.QuickCriterion} if name == "gcn" else set())


# gcn-luong

def test_the_luong_decoder_attends_with_its_new_state():
    decoder = tiny("gcn-luong", hidden=1, embedding=1).model.decoder
    fix(decoder, lstm_bias_ih_l0=[0, 0, 20, 0], query_weight=1, key_weight=[1, 0], embed_weight=7)
    h = torch.tensor([[[0, 10], [1.585, 20], [9, 9]]])
    memory = gcn.Memory(torch.tensor([[5, 6, 0]]), h)
    features, alpha, _ = decoder(torch.tensor([[BOS]]), decoder.start(h, torch.zeros(1, 1, 2)), memory)
    # s = tanh(0.5) / 2 = 0.231, so the scores are 0 and 3 * 0.231 * 1.585 = log 3. The third place is padding.
    assert_equals(alpha, [1 / 4, 3 / 4, 0])
    assert_equals(features, [0.231, 1.189, 17.5, 7])


def test_padding_changes_nothing_for_the_luong_decoder():
    model = tiny("gcn-luong", layers=2).model
    pairs = [(WHY, plain("why")), (LONG, plain("it is safe now ?"))]
    alone = [model(batch_of([pair]))[0] for pair in pairs]
    torch.testing.assert_close(model(batch_of(pairs))[0], sum(alone) / 2)


# Paper A

def test_the_residual_adds_a_layers_input_to_its_output():
    h, _ = tiny(residual=True).model.encoder(source_of(CATS))
    encoder = tiny().model.encoder
    words, _ = encoder.bigru(encoder.embed(source_of(CATS).words))
    torch.testing.assert_close(h, words + encoder(source_of(CATS))[0])


def test_tied_embeddings_are_one_matrix():
    for tie in True, False:
        model = tiny(tie=tie).model
        assert (model.encoder.embed.weight is model.decoder.embed.weight is model.output.linear.weight) == tie


def test_label_smoothing_is_torchs():
    model, batch = tiny(label_smoothing=0.2).model, batch_of(PAIRS)
    features, alpha, _ = model.decoder(batch.previous, *model.start(batch.source))
    logits = model.output.logits(gcn.Steps(batch.unpad(features), batch.unpad(alpha)))
    expected = F.cross_entropy(logits, batch.unpad(batch.target), reduction="sum", label_smoothing=0.2)
    torch.testing.assert_close(model(batch)[0], expected / 3)


def sampled_losses(output, x, target, common):
    batch = replace(batch_of(PAIRS), target=target[None], places=torch.arange(len(target)))
    return gcn_additions.SampledSoftmax(output, common)(gcn.Steps(x, None), batch)


def test_the_sampled_softmax_estimates_the_full_one():
    torch.manual_seed(0)
    output = gcn.Output(4, 4, 40).double()
    x = torch.randn(5, 4, dtype=torch.float64, requires_grad=True)
    target = torch.tensor([0, 30, 7, 30, 39])
    exact = F.cross_entropy(output.logits(gcn.Steps(x, None)), target, reduction="none")
    assert_same_function(sampled_losses(output, x, target, 26), exact, [x, *output.parameters()])  # none left out
    estimates = torch.stack([sampled_losses(output, x, target, 8) for _ in range(300)])
    assert estimates.std(0).min() > 0
    torch.testing.assert_close(estimates.exp().mean(0), exact.exp(), rtol=0.05, atol=0)  # the sum is unbiased


def test_the_sampled_softmax_scores_the_batchs_words_the_commonest_and_half_as_many_others():
    output = gcn.Output(4, 4, 40)
    sampled_losses(output, torch.randn(2, 4), torch.tensor([3, 30]), 8).sum().backward()
    scored = output.linear.bias.grad.nonzero().flatten().tolist()
    assert len(scored) == 8 + 1 + 4 and {*range(8), 30} < set(scored)


def test_only_training_samples_the_softmax():
    batch = batch_of(PAIRS)
    exact, sampled = (tiny(dropout=0.0, edge_dropout=0.0, sampled_softmax=size).model for size in (0, 2))
    assert sampled(batch)[0] == exact(batch)[0] != sampled.train()(batch)[0]


def test_a_pointer_can_say_a_word_that_the_vocabulary_lacks():
    bundle = tiny(copy=True)
    nn.init.constant_(bundle.model.output.gate.bias, -20)  # always copy
    assert set(words(bundle, [Sentence(["Zork"])])[0][0]) == {"zork"}


def test_a_pointer_names_an_unknown_word_by_its_first_place_in_the_source():
    batch = batch_of([(plain("buy Grue Zork zork"), plain("zork buy frotz"))])
    found = gcn_additions.pointers(batch.target, batch.references, batch.source.sentences, V)
    assert found.tolist() == [[V + 2, VOCABULARY.index["buy"], UNK, EOS]]


def test_a_word_that_is_ruled_out_costs_much_but_not_infinitely_much():
    model = tiny("vae-iterdec2").model
    fix(model.decoders[0].output, bias=[200] + [0] * (V - 1))
    assert model(batch_of(PAIRS))[0].isfinite()
    model = tiny(copy=True).model
    nn.init.constant_(model.output.gate.bias, -200)  # always copy, though the source lacks some words
    assert model(batch_of(PAIRS))[0].isfinite()


def test_a_shuffled_tree_keeps_its_shape_and_labels_but_not_its_words():
    def arcs(sentence):
        return sorted((sentence.labels[head], sentence.labels[j]) for j, head in enumerate(sentence.heads))

    shuffled = shuffle_tree(BUY)
    assert shuffled.tokens == BUY.tokens and shuffled.heads != BUY.heads
    assert arcs(shuffled) == arcs(BUY) and shuffled == shuffle_tree(BUY)


# Paper B

def test_a_teacher_forced_decoder_1_has_the_loss_of_any_other():
    taught, free = (tiny("vae-iterdec2", draft=draft).model for draft in ("teacher", "free"))
    torch.testing.assert_close(taught(batch_of(PAIRS))[1]["ce1"], free(batch_of(PAIRS))[1]["ce1"])


def test_annealing_and_free_bits_lighten_the_kl():
    loss, parts = tiny("vae-s", kl_anneal=4).model.train()(batch_of(PAIRS))
    torch.testing.assert_close(loss, parts["ce1"] + parts["kl"] / 4)
    loss, parts = tiny("vae-s", free_bits=1.0, latent=5).model(batch_of(PAIRS))
    torch.testing.assert_close(loss, parts["ce1"] + 5)  # no dimension is above its allowance, so none is pushed down


def test_annealing_stops_at_the_full_weight():
    model = tiny("vae-s", kl_anneal=2).model.train()
    assert [model.weigh_kl(torch.tensor([6.0])).item() for _ in range(3)] == [3, 6, 6]


def test_decoders_share_their_weights_only_on_request():
    for shared in True, False:
        first, second = tiny("vae-iterdec2", share_decoders=shared).model.decoders
        assert (first.lstm is second.lstm) == (first.output is second.output) == shared


def test_word_dropout_hides_words_in_training_but_never_the_start_mark():
    model = tiny("vae-s", word_dropout=0.25).model
    batch = batch_of([(WHY, plain("why"))] * 2000)
    read = []
    model.embed.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0]))
    model(batch)
    assert torch.equal(read[-1], batch.previous)
    model.train()(batch)
    assert (read[-1] == UNK).float().mean(0).tolist() == pytest.approx([0, 0.25], abs=0.03)


def test_only_in_training_is_a_sampled_draft_drawn():
    link = tiny("redecode").model.links[0]
    p = torch.tensor([[0.75, 0, 0.25]] * 2000)
    assert not link.choose(p).any()
    assert (link.train().choose(p).bincount() / 2000).tolist() == pytest.approx([0.75, 0, 0.25], abs=0.03)


def test_rereading_adds_both_directions_to_a_drafts_vectors():
    link = tiny("vae-iterdec2", reread="draft", hidden=1).model.links[0]
    fix(link.bilstm, bias_ih_l0=[0, 0, 20, 0], bias_ih_l0_reverse=[0, 0, 20, 0])  # each gives 0.231 and 0.318
    memory = redecode.Memory(torch.tensor([[[1.0], [2.0]]]), torch.tensor([[True, True]]))
    assert_equals(link.reread(memory).vectors, [1.549, 2.549])


def test_a_later_decoder_sees_the_source_through_the_encoder_or_as_one_more_draft():
    source = source_of(WHY)
    for reread, through_encoder in ("draft", True), ("both", False):
        model = tiny("redecode", reread=reread).model
        encoded, = model.first_state(source).memories
        assert torch.equal(model.start(source).memories[1].vectors, encoded.vectors) == through_encoder


def test_only_the_diagnostic_leaks_the_reference():
    model = tiny("redecode").model
    batches = [batch_of([(WHY, plain(word))]) for word in ("buy", "safe")]
    torch.testing.assert_close(*(model.start(batch.source) for batch in batches))
    assert not torch.allclose(*(leaked_start(model, batch).memories[0].vectors for batch in batches))


# The speed-up changes nothing, and hides nothing

@pytest.mark.parametrize("options", [{}, dict(label_smoothing=0.2), dict(ignore_index=3), dict(reduction="sum")])
def test_the_quick_criterion_is_the_one_that_it_holds(options):
    logits = torch.randn(7, 9, dtype=torch.float64, requires_grad=True)
    target = torch.arange(7)
    criterion = nn.CrossEntropyLoss(**dict(reduction="none") | options)
    quick = fast.QuickCriterion(criterion)(logits, target)
    assert ("WordLosses" in quick.grad_fn.name()) == (not options)
    for _ in range(2):  # a second pass over the same graph
        assert_same_function(quick, criterion(logits, target), [logits])


def test_the_quick_criterion_has_a_second_derivative():
    logits = torch.randn(3, 5, dtype=torch.float64, requires_grad=True)
    quick = fast.QuickCriterion(nn.CrossEntropyLoss(reduction="none"))
    assert torch.autograd.gradgradcheck(lambda x: quick(x, torch.arange(3)), [logits])
