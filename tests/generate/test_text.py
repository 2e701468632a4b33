"""Text as people write it is read in one way, and comes through `generate` unharmed."""

import random
from copy import copy
from dataclasses import replace

import pytest
import spacy

import paraphrase
from data import Sentence
from paraphrase_kit.corpus.examples import parse_all
from paraphrase_kit.corpus.readers import Pair
from paraphrase_kit.models.bundle import Decoded
from paraphrase_kit.text.words import split_sentences, tidy

RAW = dict(faithful=False, novel=False)
SENTENCE = "The teacher bought the piano after lunch."
FAMILY = "\U0001f468\u200d\U0001f469\u200d\U0001f467"
SPANS = ["{product}", "{{first_name}}", "${HOME}", "[MASK]", "[Paris](city)", "[[Main page]]", "<city>", "<first name>",
         "%s", "%(name)s", "%PATH%", "$USER", "@maria_g", "#help", "`ls -l`", "__init__", ":smile:", "/usr/bin/env",
         "C:\\Users\\Ann", "help@example.com", "https://example.com/A?b=1&c=D", "www.Example.org/x",
         "\U0001f1ee\U0001f1f3", "\U0001f44d\U0001f3fd", FAMILY, "\u2764\ufe0f", "1\ufe0f\u20e3",
         "&amp;", "&#39;", "**wool**", "*dry clean*", "_wool_", "~~wool~~"]
WORDS = ["how", "How", "it", "IT", "us", "US", "I", "i", "the", "The", "cook", "iPhone", "McDonald's", "can't", "CAN'T",
         "won\u2019t", "cannot", "gonna", "e-mail", "U.S.", "C++", "C#", "$900", "1,000", "7:45", "3.5", "15\"", "50%",
         "24/7", "5km", "caf\u00e9", "Stra\u00dfe", "\u0130zmir", "\u4e2d\u6587", "0x80070005", "dogs'", "&", "-",
         "\u2014", "...", ":)", "XQ1"]
AROUND = ["{}"] * 12 + ['"{}"', "'{}'", "\u201c{}\u201d", "({})", "{},", "{}.", "{}?", "{}!", "{}:", "{} ?", "{}?!"]


@pytest.fixture(scope="module")
def model(trained):
    return paraphrase.load(trained("rnn"))


def round_trips(model, texts):
    return [line.write(line.source.words) for line in model.read(texts)]


def rewritten(model, text, tokens, settings=None):
    reader = copy(model)
    reader.settings = settings or model.settings
    return reader.read([text])[0].write(tokens.split() if isinstance(tokens, str) else tokens)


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
    lines = [generated_line(rng) for _ in range(1000)]
    assert round_trips(model, lines) == list(map(tidy, lines))


def test_the_round_trip_holds_for_real_questions(model, corpora_folder):
    questions = (corpora_folder / "quora/duplicates.tsv").read_text("utf-8").replace("\t", "\n").split("\n")
    lines = random.Random(0).sample(questions, 3000)
    assert round_trips(model, lines) == list(map(tidy, lines))


# Words, spelling and spacing

@pytest.mark.parametrize("span", SPANS)
def test_a_placeholder_an_address_or_an_emoji_is_one_word(trained, span):
    model = paraphrase.load(trained("gcn"))
    line = f"Where can I buy {span}?"
    source = model.read([line])[0].source
    assert source.tokens == ["Where", "can", "I", "buy", span, "?"] and len(source.heads) == 6
    assert rewritten(model, line, [span.lower(), "is", "where", "?"]) == f"{span} is where?"


@pytest.mark.parametrize("whole_words, tokens", [(True, ["Tour", "{country}", "."]),
                                                 (False, ["Tour", "{", "country", "}", "."])])
def test_a_run_reads_in_generating_as_it_did_in_training(trained, whole_words, tokens):
    model = paraphrase.load(trained("gcn"))
    model.settings = settings = replace(model.settings, whole_words=whole_words)
    texts = ["Tour {country}.", "WHY CAN'T I SLEEP?", "It\u2019s **here**, at www.example.org"]
    examples = parse_all([Pair(text, text) for text in texts], settings)
    assert [line.source for line in model.read(texts)] == [example.source for example in examples]
    assert examples[0].source.tokens == examples[0].target.tokens == tokens


@pytest.mark.parametrize("mark", ["\xad", "\u200e", "\u200f", "\u2060", "\u200b", "\u202a"])
def test_an_invisible_mark_inside_a_word_is_no_part_of_it(model, mark):
    text = f"Please can{mark}cel"
    example, = parse_all([Pair(text, text)], model.settings)
    assert example.target.tokens == model.read([text])[0].source.tokens == ["Please", "cancel"]


@pytest.mark.parametrize("span", ["{country}", "%s", "$NAME", "@maria", "<first name>", "https://example.com/a"])
def test_a_placeholder_in_chinese_text_is_whole_and_gets_no_spaces(model, tmp_path, span):
    spacy.blank("zh").to_disk(tmp_path / "zh")  # it cuts text into characters
    settings = replace(model.settings, parser=str(tmp_path / "zh"))
    tokens = ["取", "消", span.lower(), "的", "行", "程", "吧", "。"]
    assert rewritten(model, f"请取消在{span}的行程。", tokens, settings) == f"取消{span}的行程吧。"


def test_french_keeps_its_spacing(model, tmp_path):
    spacy.blank("fr").to_disk(tmp_path / "fr")
    settings = replace(model.settings, parser=str(tmp_path / "fr"))
    assert rewritten(model, "Où est-il ?", "il est où ?", settings) == "Il est Où ?"
    assert rewritten(model, "Où est-il ?", "où se trouve -t -il , l' ami ?", settings) == "Où se trouve-t-il, l'ami ?"


@pytest.mark.parametrize("name", ["gcn", "vae-var"])
def test_a_model_writes_a_placeholder_whole(trained, name):
    model = paraphrase.load(trained(name))
    output = model.bundle.model.output.linear if name == "gcn" else model.bundle.model.decoders[-1].output
    output.bias.data[1] = 100  # it always says <unk>, which gives way to a source word
    (output,), = model.generate(["{Product_Name}"], **RAW)
    assert output.replace("{Product_Name}", "").strip() == ""


@pytest.mark.parametrize("line, tokens, expected", [
    ("Is it hard to get an IT job?", "is it easy to find an it job ?", "Is it easy to find an IT job?"),
    ("Is it hard to get an IT job?", "an it job : is it hard ?", "An IT job: is it hard?"),
    ("Why is help@example.com down?", "help@example.com is down", "help@example.com is down"),
    ('Is a 15" laptop "portable"?', 'how " portable " is a 15 " laptop ?', 'How "portable" is a 15" laptop?'),
    ("WHY CAN'T I SLEEP?", "why do i not sleep ?", "WHY DO I NOT SLEEP?"),
    ("The cook sold it.", "it was sold by the cook .", "It was sold by the cook."),
    ("the cook sold it", "it was sold", "it was sold"),
    ("Why can't I visit McDonald's in NYC?", "i ca n't visit nyc , mcdonald 's too .",
     "I can't visit NYC, McDonald's too."),
    ("The teacher uses C# (a lot).", 'is the " c # " ( tool ) $ 5 ? the e - mail', 'Is the "C#" (tool) $5? The e-mail'),
    ("Zork has an iPhone - why?", "iphone - why for zork ?", "iPhone - why for Zork?"),
    ("Why don't you accept cash?", "why do you n't accept cash ?", "Why do you not accept cash?"),
    ("Why can't you come?", "why ca you n't come ?", "Why can you not come?"),
    ("You will win.", "you do nt win , what s gon na happen , i d say", "You dont win, whats gonna happen, Id say"),
    ("We are gonna win.", "we are gon really na win .", "We are going really to win."),
    ("Where's the kettle shop in Cork?", "show me cork 's kettle shop .", "Show me Cork's kettle shop."),
    ("What\u2019s the price?", "tell me today 's price .", "Tell me today\u2019s price."),
    ("What's best in Cork?", "in cork , 's it best ? which 's best ?", "In Cork, is it best? Which is best?"),
    ("Is vitamin D sold in CA?", "in ca , is vitamin d sold ?", "In CA, is vitamin D sold?")])
def test_each_word_is_spelled_and_spaced_as_where_it_came_from(model, line, tokens, expected):
    assert rewritten(model, line, tokens) == expected


def test_capitals_get_the_answer_of_the_ordinary_spelling(trained):
    model = paraphrase.load(trained("gcn"))
    loud, plain = (line.source for line in model.read(["WHY CAN'T I SLEEP?", "Why can't I sleep?"]))
    assert (loud.words, loud.heads) == (plain.words, plain.heads)
    (loud,), (plain,) = model.generate([SENTENCE.upper(), SENTENCE], **RAW)
    assert loud == plain.upper()


@pytest.mark.parametrize("escape", ["\x1b[31m", "\x1b]0;title\x07", "\x9b2J", "\x1bc", "\x08", "\x1b", "\u202e"])
def test_a_terminal_escape_is_never_written(model, escape):
    line = f"The cook {escape} sold the lamp."
    assert round_trips(model, [line]) == ["The cook sold the lamp."]


def test_a_given_tree_is_used_as_it_is(trained):
    model = paraphrase.load(trained("gcn"))
    tree = Sentence(["Cooks", "ca", "n't", "fly"], [3, 3, 3, 3], ["nsubj", "aux", "neg", "ROOT"])
    assert [line.source for line in model.read([tree, ("Cooks can't fly", tree)])] == [tree, tree]
    with pytest.raises(ValueError, match="sentence 1 has no tree"):
        model.generate([Sentence(["Cooks"])])


def test_novel_leaves_out_the_input_where_the_text_has_other_tokens(trained):
    model = paraphrase.load(trained("rnn"))
    model.bundle.decode = lambda sources, *_, **options: [[Decoded([source.words], [], -1)] for source in sources]
    assert model.generate(["Buy {it}, Ann!", ("du pain", Sentence(["de", "le", "pain"]))], faithful=False) == [[], []]


def test_a_line_is_cut_only_where_a_sentence_ends():
    line = 'Is Dr. Who on? He said "Stop. Now." to Yahoo! Mail users. Why? :)'
    assert split_sentences(line, ["Yahoo! Mail"]) == ["Is Dr. Who on?", 'He said "Stop. Now." to Yahoo! Mail users.',
                                                      "Why? :)"]
