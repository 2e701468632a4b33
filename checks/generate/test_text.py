"""Text as people write it comes through `generate` unharmed, and the Python calls are safe to build on."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import paraphrase
from paraphrase_kit.train import runfolder
import text
from generation import Output, Paraphraser, pick_device
from data import Sentence

SENTENCE = "The teacher bought the piano after lunch."
FAMILY = "\U0001f468\u200d\U0001f469\u200d\U0001f467"
SPANS = ["{product}", "{{first_name}}", "${HOME}", "[MASK]", "[Paris](city)", "[[Main page]]", "<city>", "<first name>",
         "%s", "%(name)s", "%PATH%", "$USER", "@maria_g", "#help", "`ls -l`", "__init__", ":smile:", "/usr/bin/env",
         "C:\\Users\\Ann", "help@example.com", "https://example.com/A?b=1&c=D", "www.Example.org/x",
         "\U0001f1ee\U0001f1f3", "\U0001f44d\U0001f3fd", FAMILY, "\u2764\ufe0f", "1\ufe0f\u20e3"]
WORDS = ["how", "How", "it", "IT", "us", "US", "I", "i", "the", "The", "cook", "iPhone", "McDonald's", "can't", "CAN'T",
         "won\u2019t", "cannot", "gonna", "e-mail", "U.S.", "C++", "C#", "$900", "1,000", "7:45", "3.5", "15\"", "50%",
         "24/7", "5km", "caf\u00e9", "Stra\u00dfe", "\u0130zmir", "\u4e2d\u6587", "0x80070005", "dogs'", "&", "-",
         "\u2014", "...", ":)", "XQ1"]
AROUND = ["{}"] * 12 + ['"{}"', "'{}'", "\u201c{}\u201d", "({})", "{},", "{}.", "{}?", "{}!", "{}:", "{} ?", "{}?!"]


@pytest.fixture(scope="module")
def model(trained):
    return paraphrase.load(trained("rnn"))


def round_trips(model, lines):
    sources = model.read(lines)
    return [model.detokenise(source.words, source, line) for source, line in zip(sources, lines, strict=True)]


def rewritten(model, line, tokens):
    source, = model.read([line])
    return model.detokenise(tokens.split(), source, line)


def generated_line(rng):
    line = ""
    for _ in range(rng.randint(1, 12)):
        word = rng.choice(SPANS if rng.random() < 0.2 else WORDS)
        line += rng.choice(AROUND).format(word) + rng.choice([" "] * 9 + [""])
    return rng.choice([str] * 6 + [str.upper, str.lower, str.title])(line.strip())


# The round trip

@pytest.mark.parametrize("line", ["help@example.com is down, why?", 'Is a 15" laptop "portable"?', "WHY CAN'T I SLEEP?",
                                  "Is it hard to get an IT job?", "why is my {item}'s price $5-$10 ?",
                                  "What\u2019s \u201cnew\u201d?", "How To Get A Job In The US"])
def test_a_lines_own_tokens_give_it_back(model, line):
    assert round_trips(model, [line]) == [line]


def test_the_round_trip_holds_for_generated_text(model):
    rng = random.Random(0)
    lines = [generated_line(rng) for _ in range(2000)]
    assert round_trips(model, lines) == list(map(text.tidy, lines))


def test_the_round_trip_holds_for_real_questions(model, corpora_folder):
    questions = (corpora_folder / "quora/duplicates.tsv").read_text("utf-8").replace("\t", "\n").split("\n")
    lines = random.Random(0).sample(questions, 10_000)
    assert round_trips(model, lines) == list(map(text.tidy, lines))


# Words, spelling and spacing

@pytest.mark.parametrize("span", SPANS)
def test_a_placeholder_an_address_or_an_emoji_is_one_word(trained, span):
    model = paraphrase.load(trained("gcn"))
    line = f"Where can I buy {span}?"
    source, = model.read([line])
    assert source.tokens == ["Where", "can", "I", "buy", span, "?"] and len(source.heads) == 6
    assert model.detokenise([span.lower(), "is", "where", "?"], source, line) == f"{span} is where?"


@pytest.mark.parametrize("name", ["gcn", "vae-var"])
def test_a_model_writes_a_placeholder_whole(trained, name):
    model = paraphrase.load(trained(name))
    decoder = model.model.decoder if name == "gcn" else model.model.decoders[-1]
    decoder.output.bias.data[1] = 100  # it always says <unk>, which gives way to a source word
    (output,), = model.generate(["{Product_Name}"])
    assert output.replace("{Product_Name}", "").strip() == ""


@pytest.mark.parametrize("line, tokens, expected", [
    ("Is it hard to get an IT job?", "is it easy to find an it job ?", "Is it easy to find an IT job?"),
    ("Is it hard to get an IT job?", "an it job : is it hard ?", "An IT job: is it hard?"),
    ("Why is help@example.com down?", "help@example.com is down", "help@example.com is down"),
    ('Is a 15" laptop "portable"?', 'how " portable " is a 15 " laptop ?', 'How "portable" is a 15" laptop?'),
    ("WHY CAN'T I SLEEP?", "why do i not sleep ?", "WHY DO I NOT SLEEP?"),
    ("The cook sold it.", "it was sold by the cook .", "It was sold by the cook."),
    ("the cook sold it", "it was sold", "it was sold")])
def test_each_word_is_spelled_and_spaced_as_where_it_came_from(model, line, tokens, expected):
    assert rewritten(model, line, tokens) == expected


def test_capitals_get_the_answer_of_the_ordinary_spelling(trained):
    model = paraphrase.load(trained("gcn"))
    loud, plain = model.read(["WHY CAN'T I SLEEP?", "Why can't I sleep?"])
    assert (loud.words, loud.heads) == (plain.words, plain.heads)
    (loud,), (plain,) = model.generate([SENTENCE.upper(), SENTENCE])
    assert loud == plain.upper()


@pytest.mark.parametrize("escape", ["\x1b[31m", "\x1b]0;title\x07", "\x9b2J", "\x1bc", "\x08", "\x1b", "\u202e"])
def test_a_terminal_escape_is_never_written(model, escape):
    line = f"The cook {escape} sold the lamp."
    assert round_trips(model, [line]) == ["The cook sold the lamp."]


def test_a_given_tree_is_used_as_it_is(trained):
    model = paraphrase.load(trained("gcn"))
    tree = Sentence(["Cooks", "ca", "n't", "fly"], [3, 3, 3, 3], ["nsubj", "aux", "neg", "ROOT"])
    assert model.read([tree, ("Cooks can't fly", tree)]) == [tree, tree]
    with pytest.raises(ValueError, match="sentence 1 has no tree"):
        model.generate([Sentence(["Cooks"])])


@pytest.mark.parametrize("lines, expected", [
    (["id\ttext", "1\tHow do I cook?"], True), (["id,text", '1,"If it rains, what then?"'], True),
    (['{"text": "Why?"}'], True), (["a;b", "Why?;How?"], True), (["| a | b |", "| - | - |"], True),
    (["If it rains, what then?", "Well, why not?"], False), (["Send $1,000 to Ann.", "Is 2,500 a lot?"], False),
    (["{name} is here", "[MASK]"], False), ([], False), ([""], False)])
def test_a_table_is_told_from_sentences(lines, expected):
    assert text.looks_like_table(lines) == expected


def test_novel_leaves_out_the_input_where_the_text_has_other_tokens(trained):
    model = paraphrase.load(trained("rnn"))
    model.decode = lambda sources, *_, **options: [[Output([source.words], [], -1)] for source in sources]
    assert model.generate(["Buy {it}, Ann!", ("du pain", Sentence(["de", "le", "pain"]))], novel=True) == [[], []]


# From Python

@pytest.mark.parametrize("name", ["rnn", "vae-var"])
def test_a_seed_is_the_calls_own(trained, name):
    def sample(seed):
        return model.generate([SENTENCE] * 8, n=2, sample=True, temperature=1, seed=seed)

    run = trained(name)
    before = torch.get_rng_state()
    model = paraphrase.load(run)
    alone = sample(7)
    assert torch.equal(torch.get_rng_state(), before)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(sample, [7, 7, np.int64(7), 7])) == [alone] * 4
    assert sample(8) != alone


def test_the_parts_of_a_long_input_get_different_draws(model):
    early, late = (model.generate([SENTENCE] * 8, sample=True, seed=1, first=first) for first in (1, 9))
    assert early != late


@pytest.mark.parametrize("wrong", [None, float("nan"), 3, b"bytes", ["a list"]])
def test_what_is_not_text_is_refused_with_its_position(model, wrong):
    with pytest.raises(ValueError, match="sentence 2 "):
        model.generate([SENTENCE, wrong])


@pytest.mark.parametrize("options, name", [(dict(n=1.5), "-n"), (dict(beam="5"), "--beam"), (dict(seed=0.5), "--seed"),
                                           (dict(keep="Acme"), "keep"), (dict(keep=[" "]), "--keep")])
def test_a_wrong_option_is_named(model, options, name):
    with pytest.raises(ValueError, match=name):
        model.generate([SENTENCE], **options)


def test_a_run_opens_on_the_device_that_is_named_or_not_at_all(trained, monkeypatch):
    assert paraphrase.load(trained("rnn"), torch.device("cpu")).device == torch.device("cpu")
    for name in "cuda:99", "tpu":
        with pytest.raises(ValueError, match=name):
            paraphrase.load(trained("rnn"), name)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert pick_device("cuda:1") == torch.device("cuda", 1)


def test_a_run_with_parts_opens_only_with_them(trained, tmp_path):
    run = shutil.copytree(trained("gcn"), tmp_path / "run")
    with pytest.raises(ValueError, match="without parts"):
        Paraphraser.load(run, parts={"gcn": torch.nn.Identity})
    runfolder.write_json(run / "run.json", runfolder.read_json(run / "run.json") | {"parts": {"gcn": "MyLayer"}})
    with pytest.raises(ValueError, match="MyLayer"):
        Paraphraser.load(run)
