"""A tour of the ideas, in reading order: data, paper A, the search, paper B, the metrics.

Each test's name states a fact. The models are tiny and the trees are written out, so nothing is downloaded.
"""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import fast
import gcn
import metrics
import redecode
from corpora import Pair
from data import BOS, EOS, PAD, UNK, Dataset, Examples, Vocabulary, shuffle_tree
from generation import Paraphraser
from hyperparameters import MODELS, resolve
from parsing import Sentence
from search import Search, search
from splits import split


def tree(text, heads, labels):
    return Sentence(text.split(), heads, labels.split())


WHY = tree("Why ?", [0, 0], "ROOT punct")
BUY = tree("I ca n't buy 256 G.", [3, 3, 3, 3, 5, 3], "nsubj aux neg ROOT nummod dobj")
TWO = tree("What now ? Is it safe ?", [0, 0, 0, 3, 3, 3, 3], "ROOT advmod punct ROOT nsubj acomp punct")
LONG = tree("it is safe " * 10, [0, *range(29)], "ROOT" + " conj" * 29)
PAIRS = [(WHY, ["why", "not", "?"]), (BUY, ["buy", "it", "now"]), (TWO, ["it", "is", "safe", "now", "?"])]
VOCABULARY = Vocabulary.build(Examples(PAIRS), min_count=1)


def batch_of(pairs):
    return Dataset(Examples(pairs), VOCABULARY).batch(np.arange(len(pairs)))


def tiny(model="gcn", **flags):
    """An untrained model, with dropout off."""
    torch.manual_seed(0)
    return Paraphraser(resolve(model=model, **dict(embedding=12, hidden=16) | flags), VOCABULARY, torch.device("cpu"))


def words(paraphraser, sources):
    return [outputs[0].drafts for outputs in paraphraser.decode(sources)]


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


# Paper A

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


# Paper B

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
    assert not model.start(source)[0][0].any()
    assert model.start(source, sample=True)[0][0].std().item() == pytest.approx(1, abs=0.05)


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
