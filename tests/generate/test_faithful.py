"""`generate` gives a paraphrase that passes the checks, or none and the reason. All the sentences are synthetic."""

import csv
import io
import json
import re
import shutil
from contextlib import nullcontext
from dataclasses import replace

import pytest
from domains import ONE_WAY, TRAVEL
from measure_generate import held_out, measure, toy_meaning

import paraphrase
from data import Sentence
from paraphrase_kit.corpus import toy
from paraphrase_kit.generate import generate_command
from paraphrase_kit.generate.choosing import GLUE, glued
from paraphrase_kit.generate.evidence import Evidence, Scope, edit_between, framed, read_evidence, save_evidence
from paraphrase_kit.generate.paraphraser import Paraphraser
from paraphrase_kit.models.bundle import Decoded

THINGS = [a + b for a in "bcdfghklmnprst" for b in ("ax", "ex", "ix", "ox", "ux", "az", "ez", "iz")]
SELDOM = ", and too few training pairs show that this keeps the meaning"
SAME = "only repeats the input, apart from any articles or punctuation"
SMALL = dict(hidden=24, embedding=24, batch_size=16, learning_rate=0.02, epochs=5, schedule="linear", dropout=0.0)


@pytest.fixture
def offering(trained, tmp_path):
    """A model with no file of evidence, whose search finds these candidates whatever it is asked. It knows any word."""
    def load(*candidates):
        bundle = paraphrase.load(trained("rnn")).bundle
        found = [Decoded([tokens.split()], [], -rank / 10) for rank, tokens in enumerate(candidates)]

        def decode(sources, *_, **options):
            for source in sources:
                learn(bundle.vocabulary, *source.words)
            return [found for _ in sources]
        bundle.decode = decode
        return Paraphraser(bundle, read_evidence(tmp_path))
    return load


def learn(vocabulary, *words):
    for word in words:
        if word.lower() not in vocabulary.index:
            vocabulary.index[word.lower()] = len(vocabulary)
            vocabulary.words.append(word)


def trusting(model, source, *outputs, **scope):
    line, = model.read([source])
    source = framed(line.source.words)
    changed = [framed(output.split()) for output in outputs if framed(output.split()) != source]
    made = {edit_between(source, output, frozenset()): Scope(**scope) for output in changed}
    model.evidence = Evidence(frozenset(), [], made)
    return model


# The guards

@pytest.mark.parametrize("source, output, check, reason", [
    ("What's a cat?", "what is the cat ?", "same", SAME),
    ("when's lunch", "when is lunch ?", "same", SAME),
    ("Track order {order_id}", "track {order_id} {order_id}", "placeholder", 'added "{order_id}"'),
    ("Is Tom &amp; Jerry good?", "is tom & jerry fun ?", "placeholder", 'lost "&amp;"'),
    ("Wash a **wool** coat.", "wash a * coat .", "placeholder", 'lost "**wool**"'),
    ("Is it under $900?", "is it under $ 60k ?", "number", 'changed "900" to "60k"'),
    ('Who sang "a day"?', 'who sang " the night " ?', "quotation", "changed quoted text"),
    ("Qui chante «la mer»?", "qui chante « une mer » ?", "quotation", "changed quoted text"),
    ("What comes after 2?", "what comes after 2" + " , 2" * 13, "length", "was cut off at 30 tokens")])
def test_a_guard_holds_even_against_the_evidence(offering, source, output, check, reason):
    answer, = trusting(offering(output), source, output).answers([source])
    assert (answer.paraphrases, answer.refused, answer.reason) == ([], check, reason)


@pytest.mark.parametrize("source, output", [
    ("I want to cancel order 12.", "i would like to cancel order 12 ."),
    ("My {x} is not working.", "my {x} is broken ."),
    ("Tell me about 'a day'.", "describe ' a day ' ."),
    ("Ich möchte den Wagen.", "ich will den pkw ."),
    ("Mix sand and lime.", "mix lime and sand .")])
def test_any_other_change_passes_with_evidence_and_not_without(offering, source, output):
    assert offering(output).answers([source])[0].refused == "evidence"
    (found,), = trusting(offering(output), source, output).paraphrases([source])
    assert found.tokens == output.split()


@pytest.mark.parametrize("turns, expected", [(True, ["Could you send it?"]), (False, [])])
def test_a_statement_becomes_a_question_only_as_the_pairs_show(offering, turns, expected):
    model = trusting(offering("could you send it ?"), "Please send it.", "could you send it ?", turns=turns)
    assert model.generate(["Please send it.", "Please send it"]) == [expected, ["Could you send it"]]


@pytest.mark.parametrize("output, is_doubtful, refused", [
    ("as far as exams go , it is easy .", True, None),
    ("as exams go , it is easy as far .", True, "phrase"),
    ("is easy as far as exams go , it .", True, "phrase"),
    ("as exams go , it is easy as far .", False, None)])
def test_a_move_that_few_pairs_make_must_take_a_whole_adverbial(offering, output, is_doubtful, refused):
    text = "It is easy as far as exams go ."
    labels = ["nsubj", "ROOT", "acomp", "advmod", "advmod", "mark", "nsubj", "advcl", "punct"]
    tree = Sentence(text.split(), [1, 1, 1, 4, 1, 7, 7, 4, 1], labels)
    model = trusting(offering(output), text, output, is_doubtful=is_doubtful)
    model.settings = replace(model.settings, model="gcn", gcn_layers=1)  # so that the tree is kept
    assert model.answers([(text, tree)])[0].refused == refused


@pytest.mark.parametrize("text, heads, labels, output, refused", [
    ("How many seats are in 301 ?", [1, 2, 3, 3, 3, 4, 3], "advmod amod nsubj ROOT prep pobj punct",
     "in 301 , how many seats are ?", "phrase"),
    ("Will it be on Friday ?", [2, 2, 2, 2, 3, 2], "aux nsubj ROOT prep pobj punct",
     "on friday , will it be ?", "phrase"),
    ("Any labs for 301 ?", [1, 1, 1, 2, 1], "det ROOT prep pobj punct", "for 301 , any labs ?", "phrase"),
    ("Easy labs ?", [1, 1, 1], "amod ROOT punct", "labs , easy ?", "phrase"),
    ("Are there seats in 301 ?", [0, 0, 0, 0, 3, 0], "ROOT expl attr prep pobj punct",
     "in 301 , are there seats ?", None),
    ("In 301 , who teaches ?", [4, 0, 4, 4, 4, 4], "prep pobj punct nsubj ROOT punct", "who teaches in 301 ?", None)])
def test_a_move_that_few_pairs_make_must_leave_a_clause(offering, text, heads, labels, output, refused):
    model = trusting(offering(output), text, output, is_doubtful=True)
    assert model.answers([text])[0].refused == "phrase"  # this model reads no tree, so it can't tell
    model.settings = replace(model.settings, model="gcn", gcn_layers=1)
    assert model.answers([(text, Sentence(text.split(), heads, labels.split()))])[0].refused == refused


WHEELCHAIR = "{} needs a wheelchair in Rome.", "book special assistance in rome for {} ."
LOST = "I lost my camera in {}.", "please report my camera as lost at {} ."
MOVE = "Move booking QX104 to {}.", "is it possible to shift qx104 into {} ?"
WEATHER = "What is the weather like in {} in {}?", "tell me about the {1} climate of {0} ."


@pytest.fixture(scope="module")
def travel(tmp_path_factory, trained):
    """The evidence of eight pairs for each of the four rewrites."""
    known = TRAVEL.known
    fillings = [(WHEELCHAIR, [known["name"]]), (LOST, [known["start"]]), (MOVE, [known["month"]]),
                (WEATHER, [known["end"], known["month"]])]
    texts = [side.format(*(listed[k] for listed in lists)) for sides, lists in fillings for k in range(8)
             for side in sides]
    sentences = [line.source for line in paraphrase.load(trained("rnn")).read(texts)]
    folder = tmp_path_factory.mktemp("travel")
    save_evidence(folder, zip(sentences[::2], sentences[1::2], strict=True), None)
    return read_evidence(folder)


@pytest.mark.parametrize("sides, values, refused", [
    *((WHEELCHAIR, [name], "value") for name in ("Nobody", "He", "Who", "Everybody", "Neither guest", "Kwame never")),
    *((LOST, [date], "value") for date in ("March", "2019", "early August", "winter")),
    (MOVE, ["Paris"], "value"), (WEATHER, ["March", "Tokyo"], "value"),
    *((WHEELCHAIR, [name], None) for name in ("Anna", "Ingrid Holm", "{name}")),
    *((LOST, [place], None) for place in ("La Paz", "Terminal 5")),
    (MOVE, ["August"], None), (MOVE, ["{month}"], None), (WEATHER, ["Hanoi", "November"], None)])
def test_a_slot_takes_a_new_value_unless_it_is_of_another_kind(offering, travel, sides, values, refused):
    source, output = (side.format(*values) for side in sides)
    model = offering(output.lower())
    model.evidence = travel
    answer, = model.answers([source])
    assert answer.refused == refused and bool(answer.paraphrases) == (refused is None)


@pytest.mark.parametrize("source, output, reason", [
    ("How do I pay $900?", "how can i pay $ 900 ?", None),
    ("Can I swim?", "do i swim ?", 'changed "Can" to "Do"' + SELDOM),
    ("Why do dogs chase cats?", "why do cats chase dogs ?",
     'changed "dogs chase cats?" to "cats chase dogs?"' + SELDOM),
    ("What are the best ways to nap?", "what is the best way to nap ?",
     'changed "are the best ways" to "is the best way"' + SELDOM),
    ("Why do dogs bark?", "why do big dogs bark ?", 'added "big"' + SELDOM)])
def test_a_run_without_evidence_has_one_edit(offering, source, output, reason):
    answer, = offering(output).answers([source])
    assert answer.reason == reason and bool(answer.paraphrases) == (reason is None)


# Choosing

def test_each_answer_lies_within_the_doubt(offering):
    outputs = ["how could i pay ?", "how can i pay ?", "what is the best way to pay ?"]  # log p is -0.6, -1.2 and -2.7
    model = trusting(offering("how do i pay ?", *outputs), "How do I pay?", *outputs)
    assert model.generate(["How do I pay?"], n=3) == [["How could I pay?", "How can I pay?"]]
    assert model.generate(["How do I pay?"], n=3, doubt=3)[0][2] == "What is the best way to pay?"
    assert model.generate(["How do I pay?"], novel=False) == [["How do I pay?"]]
    assert model.answers(["How do I pay?"], doubt=0.5)[0][1:] == (
        "doubt", "is 0.6 nats less likely than the input itself", "How could I pay?")


def test_the_doubt_is_the_same_for_an_input_without_its_final_mark(offering):
    model = offering("how do i pay ?", "how can i pay ?")
    for line in "How do I pay?", "How do I pay":
        assert model.answers([line], doubt=0.55)[0].reason == "is 0.6 nats less likely than the input itself"


def test_a_likelier_candidate_that_loses_the_meaning_casts_no_doubt(offering):
    assert offering("how do i ?", "how can i pay ?").generate(["How do I pay?"], doubt=0) == [["How can I pay?"]]


def test_the_candidate_that_is_shown_is_the_models_own_first_new_sentence(offering):
    model = offering("how do i purr ?", "why do not cats ?", "how do i purr loudly ?")
    decode = model.bundle.decode
    forced = [[Decoded([["i", "do", "purr", "how"]], [], 0)]]
    model.bundle.decode = lambda sources, *_, bounds: forced if bounds else decode(sources)
    assert model.answers(["How do I purr?"])[0].candidate == "Why do not cats?"


@pytest.mark.parametrize("n", [1, 3])
def test_the_unchecked_sentence_is_the_first_answer_without_the_checks(trained, n):
    model = paraphrase.load(trained("gcn", "--preset", "best"))
    lines = ["Why did Zork not sell a lamp?", "Who hid it? The cook did not", "The nurse did not see a boat. " * 4]
    unchecked = [first for first, *_ in model.generate(lines, n, faithful=False)]
    assert [answer.candidate for answer in model.answers(lines, n)] == unchecked


def test_a_line_says_once_why_there_are_fewer_paraphrases_than_were_asked_for(offering, cli, monkeypatch):
    model = offering("how can i pay ?")
    monkeypatch.setattr(generate_command, "load", lambda *_, **options: model)
    result = cli("generate", "run", "How do I pay?", "How do I pay?", "--sample", "-n", 5)
    assert result.out == "How can I pay?\n\n\n\n\n" * 2
    assert result.err.count("only 1 of 5") == 1 and "ignores its z. --temperature" in result.err
    assert "only 1 of 2 paraphrases" in cli("generate", "run", "How do I pay?", "-n", 2).err
    assert cli("generate", "run", "How do I pay?", "--sample").err == ""


def test_a_run_of_unknown_words_is_searched_for_as_one():
    source = Sentence(["buy", "yoga", "mat", "now"], [0, 2, 0, 0], ["ROOT", "compound", "dobj", "advmod"])
    assert glued(source, {"buy", "now"}) == (["buy", f"yoga{GLUE}mat", "now"], [0, 0, 0], ["ROOT", "dobj", "advmod"])


def test_unknown_words_are_named_as_the_cause_with_the_command_for_real_data(trained, cli, monkeypatch):
    model = paraphrase.load(trained("rnn"))
    model.settings = replace(model.settings, data=("toy",))
    monkeypatch.setattr(generate_command, "load", lambda *_, **options: model)
    told = cli("generate", "run", "I adore noodles.").err
    assert ": adore, noodles." in told and "train --model gcn-luong --data quora" in told and "Unchecked: " in told


def test_a_sentence_without_an_answer_stays_if_another_on_its_line_has_one(offering):
    model = offering("why do cats eat ?", "how can i pay ?")
    lines = ["How do I pay? Why do cats sleep?", "What is it? Why do cats sleep?"]
    assert model.generate(lines) == [["How can I pay? Why do cats sleep?"], []]


@pytest.mark.parametrize("faithful", [True, False])
def test_a_phrase_to_keep_comes_through_as_it_is(offering, faithful):
    model = offering("how can i buy acme pro ?", "how do i buy acme pro ?")
    line = "How do I buy Acme Pro?"
    assert model.generate([line], faithful=faithful, keep=["Acme Pro"]) == [["How can I buy Acme Pro?"]]
    assert model.generate([line], faithful=faithful, keep=["do I"]) == [[]]


def test_no_answer_is_an_empty_line_with_the_candidate_and_its_fault(offering, cli, monkeypatch):
    model = offering("i lost my debit card .", "i lost my card .")
    monkeypatch.setattr(generate_command, "load", lambda *_, **options: model)
    result = cli("generate", "run", "I lost my debit card.", "")
    assert result.out == "\n\n"
    assert f"""1: the model's own sentence lost "debit"{SELDOM}.\n    Unchecked: I lost my card.""" in result.err
    assert result.err.endswith("Answered 0 of 2. The commonest causes of no answer: evidence (1), empty (1).\n")
    assert json.loads(cli("generate", "run", "I lost my debit card.", "--json").out) == dict(
        source="I lost my debit card.", paraphrases=[], refused="evidence", reason='lost "debit"' + SELDOM,
        candidate="I lost my card.")


@pytest.mark.parametrize("flags, expected", [
    ([], "How can I pay?"), (["--no-faithful"], "How do I?"), (["--no-faithful", "--no-novel"], "How do I pay?"),
    (["--sample"], "How do I pay?"), (["--temperature", 2], "How do I pay?"), (["--sample", "--novel"], "How do I?"),
    (["--sample", "--faithful"], "How can I pay?"), (["--drafts"], "decoder 1: How do I pay?"),
    (["--drafts", "--faithful"], "decoder 1: How can I pay?")])
def test_the_ways_of_studying_a_model_are_unchecked_unless_asked(offering, cli, monkeypatch, flags, expected):
    model = offering("how do i pay ?", "how do i ?", "how can i pay ?")
    monkeypatch.setattr(generate_command, "load", lambda *_, **options: model)
    assert cli("generate", "run", "How do I pay?", *flags).out == expected + "\n"


# Trained models

@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    run = tmp_path_factory.mktemp("shop") / "run"
    pairs = [(f"How do I buy {thing}?", f"How can I buy {thing}?") for thing in THINGS]
    paraphrase.fit(pairs, "rnn", run, copy=True, **SMALL)
    return run


def test_a_word_that_training_never_saw_comes_through(shop):
    assert paraphrase.load(shop).generate(["How do I buy {product}?"]) == [["How can I buy {product}?"]]


def test_the_name_of_a_file_is_not_paraphrased(shop, cli, tmp_path):
    assert cli("generate", shop, "questions.txt").out == "\n"
    (tmp_path / "questions.txt").write_text("How do I buy bax?")
    assert "--input" in cli("generate", shop, "questions.txt", status=2).err


def test_a_corpus_of_one_direction_is_answered_and_a_strange_input_is_not(tmp_path):
    model = paraphrase.fit(ONE_WAY.pairs(400), "rnn", tmp_path / "run", copy=True, **SMALL)
    filling = dict(kind="old", x="smoke detector")
    sources, targets = zip(*([text.format(**filling) for text in pair] for pair in ONE_WAY.intents), strict=True)
    assert model.generate(sources) == [[target] for target in targets]
    assert model.generate(["I do not want to cancel my old plan.", "Where is my old plan?"]) == [[], []]


@pytest.mark.parametrize("source, target, label", [
    ("paraphrase: Where is {}?", "Track {}.", "paraphrase:"), ("Say it again - where is {}?", "Track {}.", "again - "),
    ("[para] Where is {}?", "Track {}.", "[para] "), ("Alexa, where is {}?", "Track {}.", ""),
    ("Note: where is {}?", "Note: track {}.", ""), ("{}: where is it?", "Track {}.", "")])
def test_a_label_that_all_sources_start_with_is_refused_and_a_word_of_theirs_is_not(tmp_path, source, target, label):
    pairs = [(source.format(thing), target.format(thing)) for thing in THINGS]
    with pytest.raises(ValueError, match=re.escape(label)) if label else nullcontext():
        paraphrase.fit(pairs, "rnn", tmp_path / "run", hidden=4, embedding=4, epochs=1)
    assert (tmp_path / "run").exists() != bool(label)


def test_a_run_of_format_2_has_no_evidence_and_still_answers(shop, tmp_path):
    run = shutil.copytree(shop, tmp_path / "run")
    (run / "evidence.json").unlink()
    with pytest.raises(ValueError, match=r"evidence\.json is missing"):
        paraphrase.load(run)
    (run / "checksums.json").unlink()
    assert paraphrase.load(run).generate(["How do I buy zork?"]) == [["How can I buy zork?"]]


def test_a_model_that_cannot_copy_knows_its_placeholders_in_another_language(tmp_path):
    slots = ["{pays}", "{ville}", "[lieu]"]
    things = THINGS[:30]
    pairs = [(f"Je veux annuler mon {thing} à {slot}.", f"À {slot}, je souhaite annuler mon {thing}.")
             for thing in things for slot in slots]
    pairs += [(f"Je veux changer mon {thing} à {slot}.", f"À {slot}, je souhaite changer mon {thing}.")
              for thing in things for slot in slots]
    model = paraphrase.fit(pairs, "rnn", tmp_path / "run", **SMALL | dict(epochs=12))
    sources, targets = zip(*pairs[::9], strict=True)
    assert model.generate(sources) == [[target] for target in targets]
    found, = model.generate(["Je veux annuler mon bax à Tromso."])
    assert found in ([], ["À Tromso, je souhaite annuler mon bax."])


def test_the_answers_on_toy_are_right_by_its_grammar(tmp_path):
    paraphrase.fit("toy", "rnn", tmp_path / "run", copy=True, train_size=1500, **SMALL | dict(epochs=3, batch_size=32))
    record = measure(tmp_path / "run", *held_out(tmp_path / "run", "dev", 12), tmp_path)
    assert record["right"] == record["answered"] >= 10


def test_each_reading_of_an_attachment_passes_the_checks(offering, tmp_path):
    rows = toy.attachment(330)
    save_evidence(tmp_path, [(Sentence(row[2]), Sentence(row[1].split())) for row in rows[:300]], None)
    model = offering()
    model.evidence = read_evidence(tmp_path)
    for source, target, *_ in rows[300:]:
        model.bundle.decode = lambda given, *_, t=target, **__: [[Decoded([t.lower().split()], [], 0)]] * len(given)
        assert model.generate([source]) == [[target.replace(" ,", ",").replace(" .", ".")]]


def test_the_grammar_of_toy_tells_a_paraphrase_from_a_slip():
    meaning = toy_meaning("The teacher chose the big car after lunch.")
    assert meaning == toy_meaning("The large automobile was selected by the tutor after lunch.")
    assert meaning != toy_meaning("The car was chosen by the teacher after lunch.") is not None
    assert toy_meaning("The big car was chose by the teacher after lunch.") is None


@pytest.mark.parametrize("name", ["rnn", "vae-s", "vae-iterdec3"])
@pytest.mark.parametrize("options", [{}, dict(sample=True, seed=0, faithful=True)])
def test_every_kind_of_model_answers_with_the_name_or_says_why_not(trained, name, options):
    answer, = paraphrase.load(trained(name)).answers(["How can I fix the Zork after lunch?"], **options)
    assert bool(answer.paraphrases) != bool(answer.reason)
    assert all("Zork" in found.text for found in answer.paraphrases)


# A table in, a table out

@pytest.mark.parametrize("content", [
    'id,text,intent\n1,How do I buy bax?,"=SUM(1,2)"\n2,,x\n3,Hello.,y\n4,How do I buy cox?,\n',
    'Export of May\r\n\r\nid;text;intent\r\n1;How do I buy bax?;=SUM(1,2)\r\n;;\r\n4;"How do I buy cox?"\r\n',
    "\ufeffid\ttext\tintent\n1\tHow do I buy bax?\t=SUM(1,2)\nid\ttext\tintent\n4\tHow do I buy cox?\t\t\n"])
def test_a_table_gets_a_row_for_each_paraphrase_with_its_other_cells_as_text(shop, cli, tmp_path, content):
    (tmp_path / "in.csv").write_bytes(content.encode())
    out = cli("generate", shop, "--input", "in.csv", "--column", "Text").out
    assert list(csv.reader(io.StringIO(out))) == [["id", "text", "intent"], ["1", "How can I buy bax?", "'=SUM(1,2)"],
                                                  ["4", "How can I buy cox?", ""]]


def test_the_other_cells_come_out_unchanged_and_only_formulas_are_guarded(shop, cli, tmp_path):
    cells = ["+", "-12,000.75", "+49 30 1234 567", "@ana", "Grüße", "=B2", "@MAX(B2)"]
    with (tmp_path / "in.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["text", *"abcdefg"], ["", *cells], ["How do I buy bax?", *cells]])
    result = cli("generate", shop, "--input", "in.csv", "--column", "text", "--out", "out.csv")
    assert (tmp_path / "out.csv").read_text("utf-8").splitlines() == [
        "\ufefftext,a,b,c,d,e,f,g", """How can I buy bax?,+,"-12,000.75",+49 30 1234 567,@ana,Grüße,'=B2,'@MAX(B2)"""]
    assert "line 2: it has no words" in result.err and "apostrophe in front: 2." in result.err and not result.out


@pytest.mark.parametrize("name, expected", [
    ("out.txt", "\nHow can I buy bax?\n"),
    ("out.csv", "\ufeffsource,paraphrase\nHow do I buy bax?,How can I buy bax?\n")])
def test_out_writes_lines_or_a_table_and_leaves_the_users_file_alone(shop, cli, tmp_path, name, expected):
    for _ in range(2):
        cli("generate", shop, "", "How do I buy bax?", "--out", name)
    assert (tmp_path / name).read_bytes().decode() == expected
    (tmp_path / name).write_text("mine")
    assert "left alone" in cli("generate", "no run", "Hi.", "--out", name, status=2).err


def test_n_paraphrases_are_n_rows(shop, cli, tmp_path):
    (tmp_path / "in.csv").write_text('text,note\nHow do I buy bax?,"two\nlines"\n')
    out = cli("generate", shop, "--input", "in.csv", "--column", "text", "-n", 3, "--no-faithful").out
    _, *rows = csv.reader(io.StringIO(out))
    assert len({text for text, _ in rows}) == 3 and [note for _, note in rows] == ["two\nlines"] * 3


@pytest.mark.parametrize("content, flags, message", [
    ("id,utterance\n1,Hi\n", [], "no column named text"), ("", [], "no column named text"),
    ("text,text\na,b\n", [], "several columns"), ("id,text\n1,Well, hi\n2,Hi\n", [], "line 2: 3 cells"),
    ("id,text\n1,Hi\n", ["--json"], "can't go with")])
def test_a_table_that_cannot_be_read_is_refused(shop, cli, tmp_path, content, flags, message):
    (tmp_path / "in.csv").write_text(content)
    assert message in cli("generate", shop, "--input", "in.csv", "--column", "text", *flags, status=2).err
