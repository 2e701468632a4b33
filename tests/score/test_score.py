"""The command `score`, and `measure`."""

import csv
import json
import shutil

import numpy as np
import pytest
import sacrebleu
from conftest import FIXTURES

import metrics
import paraphrase
from paraphrase_kit import messages
from paraphrase_kit.corpus import toy
from paraphrase_kit.corpus.readers import Pair
from paraphrase_kit.score import finished_run, tables
from paraphrase_kit.score.scorer import Scorer
from paraphrase_kit.settings import Settings

SOURCES, TARGETS = map(list, zip(*toy.pairs(40), strict=True))
ORDINARY = "I don't know why she can't come."


@pytest.fixture
def write(tmp_path):
    def each(**texts):
        for name, lines in texts.items():
            (tmp_path / name).write_text("".join(line + "\n" for line in lines), "utf-8")
    return each


def test_each_system_has_a_row_with_sacrebleus_scores_and_a_bootstrap_against_the_first(cli, write):
    systems = dict(a=SOURCES[:20] + TARGETS[20:], b=SOURCES[:5] + TARGETS[5:])
    write(**systems, ref=TARGETS, src=SOURCES)
    command = ["score", "--hyp", "a", "--hyp", "b", "--ref", "ref", "--src", "src"]
    result = json.loads(cli(*command, "--json").out)
    printed = [[cell.strip() for cell in line.split("|")[1:-1]] for line in cli(*command).out.splitlines()[:5]]
    table = {row[0]: dict(zip(printed[0], row, strict=True)) for row in printed[2:]}

    def tokens(lines):
        return [" ".join(metrics.tokenize_13a(line)) for line in lines]

    first = sacrebleu.corpus_bleu(systems["a"], [TARGETS]).score
    for name, lines in (systems | {tables.COPY: SOURCES}).items():
        bleu, self_bleu = (sacrebleu.corpus_bleu(lines, [refs]).score for refs in (TARGETS, SOURCES))
        ter = sacrebleu.TER(case_sensitive=True).corpus_score(tokens(lines), [tokens(TARGETS)]).score
        expected = [bleu, ter, self_bleu, 0.8 * bleu - 0.2 * self_bleu]
        scores = result["systems"].get(name, result["copy"])
        assert [scores[key] for key in ("bleu", "ter", "self_bleu", "ibleu")] == pytest.approx(expected)
        assert [table[name][key] for key in ("BLEU", "TER", "self-BLEU", "iBLEU")] == [f"{x:.2f}" for x in expected]
        assert table[name]["BLEU gain"] == ("-" if name == "a" else f"{bleu - first:.2f}")
    assert 0 < float(table["b"]["95% from"]) < float(table["b"]["BLEU gain"]) < float(table["b"]["95% to"])
    assert table["b"]["p"] == "0.002"


@pytest.mark.parametrize("name", ["format1-gcn", "format1-redecode", "format2-gcn", "today"])
def test_a_run_gives_out_its_sources_and_reads_ordinary_answers_in_its_own_tokens(name, trained, cli, write, tmp_path):
    run = trained("gcn") if name == "today" else FIXTURES / name
    pairs = json.loads((run / "test.json").read_text("utf-8"))
    assert not cli("score", run, "--export-sources", "sources.txt").out
    assert (tmp_path / "sources.txt").read_text("utf-8").splitlines() == [pair[0] for pair in pairs]
    write(perfect=[pair[1] for pair in pairs])
    result = json.loads(cli("score", run, "--hyp", "sources.txt", "--hyp", "perfect", "--json").out)
    stored = json.loads((run / "scores.json").read_text("utf-8"))
    bleus = [scores["bleu"] for scores in result["systems"].values()]
    assert bleus == pytest.approx([stored["model"]["bleu"], stored["copy"]["bleu"], 100])
    assert result["systems"]["sources.txt"] == result["copy"]
    write(short=["One line."])
    assert "must match line for line" in cli("score", run, "--hyp", "short", status=2).err


@pytest.mark.parametrize("hyp, ref, flags, cause", [
    ("The cook sold it.", "the cook sold it .", ["--tokenize", "none"], "r is in lower case, unlike h"),
    ("The cook sold it.", "the cook sold it .", ["--tokenize", "none", "--lowercase"], "r has a space before"),
    ("The cook sold it.", "the cook sold it", ["--lowercase"], "r has no punctuation, unlike h"),
    ("i do n't know why she ca n't come .", ORDINARY, [], "h is in lower case, unlike r"),
    ("i do n't know why she ca n't come .", ORDINARY, ["--lowercase"], "h has its contractions cut"),
    (ORDINARY.replace("'", "\u2019"), "I do n't know why she ca n't come .", [], "r has its contractions cut")])
def test_texts_that_were_prepared_differently_are_refused(cli, write, hyp, ref, flags, cause):
    write(h=[hyp] * 120, r=[ref] * 120)
    error = cli("score", "--hyp", "h", "--ref", "r", *flags, status=2).err
    assert cause in error and "score RUN --hyp FILE" in error


def test_a_difference_that_the_flags_undo_or_that_is_a_systems_own_fault_is_scored():
    assert paraphrase.measure(["the cook sold it ."] * 20, ["The cook sold it."] * 20,
                              lowercase=True)["bleu"] == pytest.approx(100)
    assert paraphrase.measure(["The cook sold it"] * 20, ["The cook sold it."] * 20)["ter"] == 20
    with pytest.raises(ValueError, match="contractions cut"):
        paraphrase.measure(["I do n't know."] * 20, ["I don't know."] * 20)


def test_a_blank_is_no_reference(cli, write):
    write(h=["a b c d"], r=["a b c d e f g h i"], blank=[" "])
    scores = json.loads(cli("score", "--hyp", "h", "--ref", "r", "--ref", "blank", "--json").out)
    assert scores == paraphrase.measure(["a b c d"], ["a b c d e f g h i"]) and scores["bleu"] < 30
    assert paraphrase.measure(["a b c d"], [["", "a b c d e f g h i"]]) == scores
    assert paraphrase.measure(["a b c d"], [["nan", "a b c d e f g h i"]]) == scores
    assert "line 1 of blank is blank" in cli("score", "--hyp", "h", "--ref", "blank", status=2).err


def test_a_line_that_is_blank_in_every_file_is_no_sentence():
    assert paraphrase.measure(["a b", "", "c d"], ["a b", " ", "c d"])["rouge1"] == 100
    assert paraphrase.measure(["a b", ""], ["a b", "c d"])["rouge1"] == 50


@pytest.mark.parametrize("name, line", [("r", "one\tanother"), ("h", "-0.25\tone reference"), ("s", "7\tone")])
def test_a_tab_inside_a_line_is_refused(cli, write, name, line):
    write(**{other: ["first\t", line if other == name else "one reference"] for other in "hrs"})
    assert f"line 2 of {name} has a tab" in cli("score", "--hyp", "h", "--ref", "r", "--src", "s", status=2).err


RECORDS = [{"image_id": i, "caption": text} for i, text in enumerate(SOURCES[:3])]


@pytest.mark.parametrize("name, lines, kind", [
    ("h", [json.dumps(RECORDS)], "JSON"), ("h", [json.dumps(RECORDS * 99)], "JSON"),
    ("h", json.dumps(RECORDS, indent=1).splitlines(), "JSON"), ("h", [*map(json.dumps, RECORDS)], "JSON Lines"),
    ("h", [*map(repr, RECORDS)], "JSON"), ("h", [json.dumps(SOURCES[:3])], "JSON"),
    ("h", [repr([text]) for text in SOURCES[:3]], "JSON"), ("h", [json.dumps([7, text]) for text in "abc"], "JSON"),
    ("h", ["id,caption", "1,A dog runs.", '2,"If so, why?"'], "a table"), ("h", ["| a |", "| - |", "| b |"], "a table"),
    ("h.csv", ["caption", *SOURCES[:2]], "a table"), ("h.csv", [*SOURCES[:2], '"If so, why?"'], "a table"),
    ("h", ["id | caption", "1 | A dog runs.", "2 | A cat sits."], "a number"),
    ("h", [*map(json.dumps, SOURCES[:3])], "quotes"), ("h", ["1. One.", "2. Two.", "3. Three."], "a number")])
def test_a_file_of_records_is_refused_by_its_format(cli, write, name, lines, kind):
    write(**{name: lines}, r=TARGETS[:3])
    run = FIXTURES / "format2-gcn"
    for files in ["--hyp", name, "--ref", "r"], ["--hyp", "r", "--ref", name], [run, "--hyp", name]:
        error = cli("score", *files, status=2).err
        assert f"{name} seems to hold" in error and kind in error


@pytest.mark.parametrize("lines", [
    ["{name} is here, at last.", "{{user}} said {a,b}.", "[MASK] is {0}"], ["[[Paris]] is big.", "[1] says so."],
    ['["Hi"] is a list.', '{"a"} is a set.'], ["Well, it costs $1,000, or so.", "None of them came.", "None."],
    ['"No," she said.', '"Why?" he asked, "and how?"', '"Go."'], ["2 dogs run.", "3 cats, 1 dog.", "1,200 people."],
    ["我 今天 很 累 。", "你 叫 什么 名字 ？"], ["我 今 天 很 累"], ["新しい コンピューター を 買い まし た 。"],
    ["How do I run ls | head?", "What is f(x,y)?"], ['"Where is the lamp?", Tom asked.'] * 20,
    ["วันนี้ ฉัน เหนื่อย มาก"], ["What does 我今天很累 mean in English?"]])
def test_sentences_with_commas_braces_or_other_scripts_are_scored(cli, write, lines):
    write(h=lines)
    assert json.loads(cli("score", "--hyp", "h", "--ref", "h", "--json").out)["rougeL"] == 100


@pytest.mark.parametrize("line", ["我今天很累。", "今日はとても疲れました。", "วันนี้ฉันเหนื่อยมาก",
                                  "我想买一个 iPhone 手机，可以吗？"])
def test_text_without_spaces_is_refused(line):
    with pytest.raises(ValueError, match="outputs has no spaces between its words.*Separate"):
        paraphrase.measure([line], [" ".join(line)])


def test_a_table_is_no_list_of_sentences_but_its_column_is():
    class Frame:  # as pandas' DataFrame, a loop over which gives the names of its columns
        columns = ["caption"]

        def __iter__(self):
            return iter(self.columns)

    for arguments in (Frame(), Frame()), (["caption"], Frame()), (["a"], ["a"], Frame()):
        with pytest.raises(ValueError, match="is a table"):
            paraphrase.measure(*arguments)
    with pytest.raises(ValueError, match="pairs is a table"):
        paraphrase.fit(Frame())
    assert paraphrase.measure(np.array(["a b"], object), np.array([["c d", "a b"]]))["rougeL"] == 100


def test_outputs_that_have_lost_a_line_get_a_warning(cli, write):
    write(h=SOURCES[:10] + SOURCES[11:] + ["The end."], good=SOURCES, r=TARGETS)
    error = cli("score", "--hyp", "good", "--hyp", "h", "--ref", "r").err
    assert "in h and r, the sides stop matching at about line 1" in error and "good" not in error


def test_colour_codes_are_refused(cli, write):
    write(h=["a \x1b[1mbold\x1b[0m word"], r=["a bold word"])
    assert "line 1 of h has a terminal's colour codes" in cli("score", "--hyp", "h", "--ref", "r", status=2).err


@pytest.mark.parametrize("unknown", ["<unk>", "[UNK]", "UNK", "<<unk>>", "\u2047"])
@pytest.mark.parametrize("flags", [[], ["--tokenize", "none", "--lowercase"]])
def test_unknown_words_are_refused_in_references_and_scored_in_outputs(cli, write, unknown, flags):
    write(cut=[f"The {unknown} sold the junk."] * 5, whole=["The cook sold the junk."] * 5)
    assert "cut has <unk>" in cli("score", "--hyp", "cut", "--ref", "whole", "--ref", "cut", *flags, status=2).err
    assert 0 < json.loads(cli("score", "--hyp", "cut", "--ref", "whole", "--json", *flags).out)["rouge1"] < 100


def test_a_list_from_python_is_never_a_table():
    lines = [f"Yes,I sold {i} lamps." for i in range(20)]
    assert paraphrase.measure(lines, lines)["bleu"] == pytest.approx(100)


def test_a_systems_unknown_word_is_one_wrong_word(cli, write):
    run = FIXTURES / "format2-gcn"
    references = [line.split() for line in (run / "test.ref").read_text("utf-8").splitlines()]
    write(h=[" ".join(["<unk>", *words[1:]]) for words in references])
    scores = json.loads(cli("score", run, "--hyp", "h", "--json").out)["systems"]["h"]
    assert scores["ter"] == pytest.approx(100 * len(references) / sum(map(len, references)))


@pytest.mark.parametrize("reference", [
    "I'm sure we've won, and she can't.", "Is the U.S. richer than the U.K.?", "Mr. Lee's ID has a Ph.D. in it.",
    "Does the u.s. have 5G?", "It ended.Then we left."])
def test_a_rival_gets_the_references_tokens_in_any_case_and_whether_or_not_it_has_cut_them(reference):
    def tokens(text):
        return finished_run.tokens_of([text], Settings(), paper_b_view=False)[0]

    pair = Pair("What of the U.S. and the u.k.?", reference)
    for answer in reference, reference.lower(), " ".join(tokens(reference)):
        assert tokens(finished_run.for_spacy(answer, pair)) == tokens(reference)


@pytest.mark.parametrize("line, marks", [
    ("reset my pass@@ word", "@@"), ("<pad> reset it</s> <pad>", "</s> <pad>"), ("<s>reset it</s>", "</s> <s>"),
    ("[CLS] reset my pass ##word [SEP] [PAD]", "## [CLS] [PAD] [SEP]"), ("▁reset ▁my ▁pass word", "▁"),
    ("reset Ġmy Ġpass word", "Ġ"), ("reset my password<|endoftext|>", "<|endoftext|>"), ("reset it <EOS>", "<EOS>")])
def test_a_tokenisers_marks_are_refused_by_name(cli, write, line, marks):
    write(h=["reset my password"] * 19 + [line], r=["reset my password"] * 20)
    for test_set in ["--ref", "r"], [FIXTURES / "format2-gcn"]:
        assert f"first in line 20: {marks}." in cli("score", *test_set, "--hyp", "h", status=2).err


def test_text_that_only_looks_like_a_tokenisers_marks_is_scored():
    lines = ["What do <s> and [CLS] mean in ## headings?", "Is @@count or C## a name?"] * 50 + ["Call 555@@@ now"]
    assert paraphrase.measure(lines, lines)["bleu"] == pytest.approx(100)


@pytest.mark.parametrize("sources, references", [
    (SOURCES[:1], TARGETS[:1]), (SOURCES, TARGETS[:1] * 40), (SOURCES, SOURCES[1:] + TARGETS[:1])])
def test_one_sentence_or_one_chain_of_linked_pairs_gives_no_test(cli, write, sources, references):
    write(src=sources, ref=references)
    command = ["score", "--hyp", "src", "--hyp", "ref", "--ref", "ref", "--src", "src"]
    test = json.loads(cli(*command, "--json").out)["systems"]["ref"]["against_first"]
    assert test["gain"] > 0 and [test[key] for key in ("low", "high", "p", "groups")] == [None, None, None, 1]
    assert "There is no test: a bootstrap needs 30 independent groups" in cli(*command).out


def test_without_sources_lines_are_linked_by_their_references_and_by_both_outputs(cli, write):
    def groups(**texts):
        write(**texts)
        printed = cli("score", "--hyp", "a", "--hyp", "b", "--ref", "r", "--json").out
        return json.loads(printed)["systems"]["b"]["against_first"]["groups"]

    assert groups(a=SOURCES, b=TARGETS, r=TARGETS[:20] * 2) == 20
    assert groups(a=SOURCES[:20] * 2, b=SOURCES[20:] * 2, r=TARGETS) == 20
    assert groups(a=["I don't know."] * 40, b=SOURCES, r=TARGETS) == 40
    legend = cli("score", "--hyp", "a", "--hyp", "b", "--ref", "r").out
    assert "independent unless they share a reference or both outputs" in legend


def test_an_images_pairs_are_one_group():
    refs = [[target.split()] for target in TARGETS]
    outputs = [source.split() for source in SOURCES]
    scorer = Scorer(outputs, refs, None, "", images=[str(i // 2) for i in range(40)])
    assert scorer.bootstrap(outputs, outputs)["groups"] == 20


def test_measure_is_the_score_command(cli, write):
    texts = dict(hyp=["The cat sat down.", "A dog ran."], ref=["The cat sat.", "The dog ran."],
                 other=["A cat sat down.", "A dog ran off."], src=["The cat sat down.", "Dogs ran."])
    write(**texts)
    printed = cli("score", "--hyp", "hyp", "--ref", "ref", "--ref", "other", "--src", "src", "--json").out
    references = [list(both) for both in zip(texts["ref"], texts["other"], strict=True)]
    assert paraphrase.measure(texts["hyp"], references, texts["src"]) == json.loads(printed)
    assert paraphrase.measure(["big"], [["large", "big"]])["rouge1"] == 100


@pytest.mark.parametrize("outputs, references, message", [
    ("a cat", "a cat", "outputs must be a list"), ([["a", "cat"]], ["a cat"], r"outputs\[0\] must be a string"),
    (["a"], ["a", "b"], "1 outputs but 2 references"), (["a"], [[]], r"references\[0\] is empty"),
    (["the dog sleeps"], [["the", "dog", "sleeps"]], r'lists of tokens.*\["the dog sleeps"\]'),
    (["the dog"], [[["the", "dog"]]], r"references\[0\]\[0\] must be a string"), ([], [], "no sentence")])
def test_measure_names_a_wrong_shape(outputs, references, message):
    with pytest.raises(ValueError, match=message):
        paraphrase.measure(outputs, references)


@pytest.mark.parametrize("command, message", [
    ("--hyp h.csv", "give --hyp FILE and --ref FILE"), ("--hyp h.csv r --ref r", "--hyp A --hyp B"),
    ("--hyp h.csv --ref r --out h.csv", "left alone"),
    ("--hyp r --ref r --out t.xlsx", "ends in .csv or .tex"), ("run --export-sources run/test.src", "left alone"),
    ("--hyp r --ref r --export-sources s.txt", "need a run"), ("r --hyp r", "is not a run")])
def test_flags_that_would_lose_something_are_refused(cli, write, tmp_path, command, message):
    write(**{"h.csv": ["a"], "r": ["a"]})
    shutil.copytree(FIXTURES / "format2-gcn", tmp_path / "run")
    assert message in cli("score", *command.split(), status=2).err
    assert (tmp_path / "h.csv").read_text() == "a\n"


def test_a_name_stays_text_in_each_kind_of_table():
    names = ["[a]_b & 50% --x {$#} ~^\\", "=1+1", "a|b\n\x1b[31m"]
    content = tables.Table(["system", "iBLEU"], [[name, -1.5] for name in names], ["one\n\\input{two}"])
    latex = tables.as_latex(content).replace(r"\raggedright ", "").splitlines()
    assert latex[5:8] == [
        r"[a]\_\allowbreak{}b \& 50\% -{}-x \{\$\#\} "
        r"\textasciitilde{}\textasciicircum{}\textbackslash{} & $-$1.50 \\",
        r"=1+1 & $-$1.50 \\", r"a\textbar\allowbreak{}b \textbackslash{}x1b[31m & $-$1.50 \\"]
    assert latex[-2] == r"one \textbackslash{}input\{two\}"
    rows = list(csv.reader(tables.as_csv(content).splitlines()))
    assert [row[:2] for row in rows[1:]] == [[names[0], "-1.50"], ["'=1+1", "-1.50"], [r"a|b \x1b[31m", "-1.50"]]
    assert tables.table(content.header, content.rows).splitlines()[-1].startswith(r"| a\|b \x1b[31m ")


def test_long_scoring_says_how_far_it_is(cli, write, monkeypatch):
    monkeypatch.setattr(messages, "SILENCE", -1)
    write(h=SOURCES, r=TARGETS)
    assert "scoring: 20 of 40 sentences" in cli("score", "--hyp", "h", "--ref", "r").err
