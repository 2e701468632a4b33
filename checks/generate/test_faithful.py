"""`generate --faithful` gives a paraphrase that passes the checks, or none. All the sentences are synthetic."""

import json

import pytest
import torch

import paraphrase
import text
from data import UNK
from generation import Output
from paraphrase_kit.settings import MODELS
from paraphrase_kit.models.search import Search, search
from test_all import bigram_model


@pytest.mark.parametrize("source, output", [
    ("how do i reset my password ?", "how can i reset my password ?"),
    ("how does one learn chess", "how can one learn chess"),
    ("can i fly from oslo to rome ?", "could i fly from oslo to rome ?"),
    ("which laptop is best for students ?", "what is the best laptop for students ?"),
    ("what are the best films ?", "what are some of the best films ?"),
    ("what does error 0x80070005 mean ?", "what is the meaning of error 0x80070005 ?"),
    ("what 's the difference between tea and green tea ?", "what is the difference between green tea and tea ?"),
    ("if it rains , what do i do ?", "what should i do if it rains ?"),
    ("why has n't my parcel come ?", "why has my parcel not come ?"),
    ("is there a fee ?", "is there any fee ?"),
    ("i think that the shop is shut .", "i think the shop is shut ."),
])
def test_another_wording_of_the_same_passes_either_way(source, output):
    assert text.fault(source.split(), output.split()) is None
    assert text.fault(output.split(), source.split()) is None


@pytest.mark.parametrize("source, output, check", [
    ("what 's a cat ?", "what is the cat ?", "same"),
    ("i lost my debit card .", "how do i lost my debit card ?", "question"),
    ("i lost my card", "did i lost my card", "question"),
    ("how can i not gain weight ?", "how can i gain weight ?", "negation"),
    ("why do n't cats like dogs who bark ?", "why do cats like dogs who do n't bark ?", "negation"),
    ("how do i reset my password ?", "how can i reset your password ?", "person"),
    ("how do i cook ?", "how do you cook ?", "person"),
    ("how do i fly from oslo to rome ?", "how can i fly from rome to oslo ?", "direction"),
    ("what is the best laptop under $ 900 ?", "which is the best laptop under 60k inr ?", "words"),
    ("what does error 0x80070005 mean ?", "what does error error 0x80070005 mean ?", "words"),
    ("how do i install windows ?", "how can i install window ?", "words"),
    ("why do cats sleep ?", "how do cats sleep ?", "words"),
    ("why was it shut ?", "why is it shut ?", "words"),
    ("what is the meaning of life ?", "what is the mean of life ?", "words"),
    ("why do dogs chase cats ?", "why do cats chase dogs ?", "order"),
    ("how will it end exactly ?", "how exactly will it end exactly ?", "grammar"),
    ("can i swim ?", "should i swim ?", "grammar"),
    ("what are the best films ?", "what is the best films ?", "grammar"),
    ("how do i get vitamin a ?", "how can i get vitamin ?", "grammar"),
    ("what is rome famous for ?", "what is rome famous ?", "grammar"),
    ("why wo n't it start ?", "why exactly will n't it start ?", "negation"),
])
def test_each_check_refuses_its_kind_of_slip(source, output, check):
    assert text.fault(source.split(), output.split()) == check


def test_a_search_writes_each_group_of_words_as_often_as_its_quota():
    _, step = bigram_model(0)
    found, = search(step, [torch.ones(1, 1)], 9, Search(8, banned=(UNK,), quotas=(((4,), 2), ((5, 6), 1))))
    assert len(found) == 6  # three places for one of two words
    assert all(sorted(hypothesis.words) in ([4, 4, 5], [4, 4, 6]) for hypothesis in found)


@pytest.fixture
def offering(trained):
    """A model whose search finds these candidates, whatever it is asked."""
    def load(*candidates):
        model = paraphrase.load(trained("rnn"))
        found = [Output([tokens.split()], [], -rank) for rank, tokens in enumerate(candidates)]
        model.decode = lambda sources, *_, **options: [found for _ in sources]
        return model
    return load


def test_the_best_candidate_that_passes_is_the_answer(offering):
    model = offering("how do i pay $ 900 ?", "how can i pay 60k inr ?", "how can i pay $ 900 ?")
    assert model.generate(["How do I pay $900?", "I paid $900."], faithful=True) == [["How can I pay $900?"], []]


def test_several_sentences_are_all_kept_or_there_is_no_answer(offering):
    model = offering("why do cats eat ?", "what exactly is love ?")
    lines = ["What is love? Why do cats sleep?", "What is it? Why do cats sleep?"]
    assert model.generate(lines, faithful=True) == [["What exactly is love? Why do cats sleep?"], []]


@pytest.mark.parametrize("faithful", [True, False])
def test_a_phrase_to_keep_comes_through_as_it_is(offering, faithful):
    model = offering("how can i buy acme pro ?", "how do i buy acme pro ?", "how should i buy acme pro ?")
    line = "How should I buy Acme Pro?"
    assert model.generate([line], faithful=faithful, keep=["Acme Pro"]) == [["How can I buy Acme Pro?"]]
    assert model.generate([line], faithful=faithful, novel=True, keep=["should I"]) == [[]]


def test_no_answer_is_an_empty_line_a_count_and_a_reason(offering, cli, monkeypatch):
    model = offering("how can i not gain weight ?", "how can i gain weight ?", "how do i gain weight ?")
    monkeypatch.setattr(paraphrase, "load", lambda *_, **options: model)
    lines = ["How can I not gain weight?", "How can I gain weight?"]
    result = cli("generate", "run", "--faithful", *lines)
    assert result.out == "\nHow do I gain weight?\n" and "1 of 2 inputs got no answer" in result.err
    first, second = map(json.loads, cli("generate", "run", "--faithful", "--json", *lines).out.splitlines())
    assert (first["paraphrases"], first["refused"], second["refused"]) == ([], "negation", None)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_answers_faithfully_or_not_at_all(trained, name):
    model = paraphrase.load(trained(name))
    lines = ["How can I fix the Zork?", "word " * 40]
    for options in {}, dict(sample=True, seed=0):
        short, long = model.answers(lines, faithful=True, **options)
        assert long.refused == "length" and bool(short.paraphrases) != bool(short.refused)
        assert all("fix the Zork" in option.text for option in short.paraphrases)


def test_a_trained_model_finds_a_faithful_paraphrase_with_a_word_that_it_never_saw(tmp_path):
    things = [f"{a}{b}" for a in "bcdfghklmnprst" for b in ("ax", "ex", "ix", "ox", "ux", "az", "ez", "iz")]
    pairs = [(f"How do I buy {thing}?", f"How can I buy {thing}?") for thing in things]
    model = paraphrase.fit(pairs, "rnn", tmp_path / "run", copy=True, hidden=16, embedding=16, batch_size=16,
                           learning_rate=0.02, epochs=6, schedule="linear")
    assert model.generate(["How do I buy {product}?"], faithful=True) == [["How can I buy {product}?"]]
