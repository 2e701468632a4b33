"""Greedy decoding, beams and sampling."""

import itertools
from dataclasses import replace

import pytest
import torch
from helpers import CPU, tiny

import metrics
from data import BOS, EOS, PAD, UNK
from paraphrase_kit.models.bundle import by_word
from paraphrase_kit.models.search import Limits, Search, search
from paraphrase_kit.settings import MODELS
from test_all import LONG, WHY


@pytest.mark.parametrize("model", MODELS)
def test_a_sentence_gets_the_same_output_alone_and_beside_a_long_one(model):
    bundle = tiny(model)
    (alone,), (beside, _) = bundle.decode([WHY]), bundle.decode([WHY, LONG])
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
    for found in search(step, [torch.ones(2, 1)], 2, CPU, 3, Search(len(everything), penalty, banned=(UNK,))):
        assert [hypothesis.words for hypothesis in found] == everything


def test_samples_follow_the_model_and_a_cold_sample_is_greedy():
    (table, step), state = bigram_model(0), [torch.ones(4000, 1)]
    torch.manual_seed(0)
    drawn = search(step, state, 4000, CPU, 1, Search(temperature=1, banned=(UNK,)))
    firsts = torch.tensor([found[0].words[0] for found in drawn])
    assert (firsts.bincount()[4:] / 4000).tolist() == pytest.approx(table[BOS, 4:].softmax(0).tolist(), abs=0.03)
    cold, greedy = (search(step, [torch.ones(1, 1)], 1, CPU, 5, Search(temperature=t))[0][0].words
                    for t in (1e-4, 0))
    assert cold == greedy


@pytest.mark.parametrize("n", [1, 2, 3])
def test_blocking_leaves_no_ngram_twice(n):
    (table, step), how = bigram_model(0), Search(beam=4)
    table[:, EOS] = -50  # so it runs on for as long as it may

    def most_repeats(how):
        return max(max(metrics.ngrams(found.words, n).values(), default=1)
                   for found in search(step, [torch.ones(1, 1)], 1, CPU, 12, how)[0])

    assert most_repeats(replace(how, no_repeat=n)) == 1 < most_repeats(how)


def limits(*sources, floor=-torch.inf):
    """For each source its words, each with how often it must and may come."""
    table = torch.tensor([[(EOS, 0, 1), *words] for words in sources])
    return Limits(*table.unbind(2), torch.full((len(sources),), floor))


def test_a_search_within_limits_finds_just_the_sentences_that_keep_them_for_each_source():
    _, step = bigram_model(0)
    within = limits([(4, 2, 2), (5, 0, 1)], [(6, 1, 2), (PAD, 0, 0)])
    found = search(step, [torch.ones(2, 1)], 2, CPU, 9, Search(8), limits=within)
    assert [sorted(hypothesis.words for hypothesis in each) for each in found] == [
        [[4, 4], [4, 4, 5], [4, 5, 4], [5, 4, 4]], [[6], [6, 6]]]


def test_a_floor_leaves_the_sentences_that_lie_above_it():
    _, step = bigram_model(0)

    def found(floor):
        within = limits([(4, 2, 2), (5, 0, 1)], floor=floor)
        hypotheses, = search(step, [torch.ones(1, 1)], 1, CPU, 9, Search(8, length_penalty=0), limits=within)
        return [(hypothesis.words, hypothesis.score) for hypothesis in hypotheses]

    first, second, third, _ = found(-torch.inf)
    assert found((second[1] + third[1]) / 2) == [first, second] and found(0.0) == []


def test_a_draw_that_cannot_keep_its_limits_ends():
    _, step = bigram_model(0)
    how = Search(temperature=1, no_repeat=1)
    assert search(step, [torch.ones(1, 1)], 1, CPU, 9, how, limits=limits([(4, 2, 2)]))[0][0].words == [4]


def test_a_word_gets_its_own_share_and_that_of_each_position_where_it_stands():
    """The vocabulary has two words. The source is word 1, an unknown word, word 1, and the same unknown word."""
    p = torch.tensor([[0.1, 0.2, 0.05, 0.15, 0.2, 0.3]])
    assert by_word(p.log(), torch.tensor([[1, 3, 1, 3]])).exp()[0].tolist() == pytest.approx([0.1, 0.45, 0, 0.45, 0, 0])
