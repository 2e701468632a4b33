"""Which columns of a table are the pair: each file gives the right pairs, or a refusal. All the rows are synthetic."""

import csv
import io
import json
import random
import re
import shlex
from itertools import permutations

import pytest
from samples import texts

from paraphrase_kit.corpus import toy
from paraphrase_kit.messages import UserError

A, B = "How do I cook?", "How can I cook?"  # paraphrases
C, D = "Why is it blue?", "Where is Rome?"  # unrelated
E, F = "I am tired.", "I feel tired."  # paraphrases
ONE, TWO = [(A, B)], [(A, B), (E, F)]
RECORDS = [{"source": a, "target": b} for a, b in TWO]
HUB_QUORA = [dict(questions=dict(id=[2 * i + 1, 2 * i + 2], text=pair), is_duplicate=i != 1)
             for i, pair in enumerate([[A, B], [C, D], [E, F]])]
CITATION = "Smith and Lee (2019). A book of cooking."


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


READ = {
    "a source that is a site": (f"text,paraphrase,source\n{A},{B},quora\n", ONE),
    "a source that is a site of two words": (f"text,paraphrase,source\n{A},{B},Yahoo Answers\n", ONE),
    "a paraphrase that is a label": (f"original,candidate,paraphrase\n{A},{B},1\n{C},{D},0\n", ONE),
    "a target that is a label": (f"text_a,text_b,target\n{A},{B},1\n{C},{D},0\n", ONE),
    **{name: (f"id\tsentence1\tsentence2\t{name}\n1\t{A}\t{B}\t1\n2\t{C}\t{D}\t0\n", ONE)
       for name in ("label", "noisy_label", "labels", "is_correct")},
    "MRPC": (f"\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String\n1\t702876\t702977\t{A}\t{B}\n"
             f"0\t2108705\t2108831\t{C}\t{D}\n", ONE),
    "GLUE as JSON Lines": (jsonl(dict(sentence1=C, sentence2=D, label=0, idx=0),
                                 dict(sentence1=A, sentence2=B, label=1, idx=1)), ONE),
    "a label first, and no header": (f"1\t{A}\t{B}\n0\t{C}\t{D}\n", ONE),
    "row numbers, and no header": (f"1\t{A}\t{B}\n2\t{E}\t{F}\n", TWO),
    "pandas' index": (",0,1\n" + "".join(f"{i},{A},{B}\n" for i in range(8)), ONE * 8),
    "pandas without an index": (f"0,1\n{A},{B}\n", ONE),
    "pandas twice": (",Unnamed: 0,source,target\n" + "".join(f"{i},{i % 2},{A},{B}\n" for i in range(8)), ONE * 8),
    "Hugging Face's Quora": (jsonl(*HUB_QUORA), TWO),
    "Hugging Face's Quora, in one line": (jsonl(HUB_QUORA[0]), ONE),
    "Hugging Face's Quora, as a list": (json.dumps(HUB_QUORA, indent=1), TWO),
    "a list that is the pair": (jsonl(dict(pair=[A, B]), dict(pair=[E, F])), TWO),
    "a list that is the pair, in CSV": (f"pair,label\n\"{[A, B]}\",1\n\"{[C, D]}\",0\n", ONE),
    "citations beside names that leave no doubt": (f"text,paraphrase,source\n{A},{B},{CITATION}\n", ONE),
    "a label without a name, under a header": (f"source,target,\n{A},{B},yes\n{C},{D},no\n", ONE),
    "a title with a date": (f"Exported,2024-05-01\nWhat was said,What we would say\n{A},{B}\n{E},{F}\n", TWO),
    "a first pair without final marks": ("old,new\nhow so,but why\n" + f"{A},{B}\n" * 20,
                                         [("how so", "but why")] + ONE * 20),
    "records under a key": (json.dumps(dict(version="1", data=RECORDS), indent=1), TWO),
    "a list of paraphrases": (jsonl(dict(text=A, paraphrases=[B, F])), [(A, B), (A, F)]),
    "ChatGPT paraphrases": (f'text,paraphrases,category,source\n{A},"[\'{B}\', ""I\'m out.""]",question,quora\n',
                            [(A, B), (A, "I'm out.")]),
    "a NumPy array": (f"text,paraphrases\n{A},\"['{B}'\n '{F}']\"\n", [(A, B), (A, F)]),
    "Markdown": (f"# Pairs\n\n| What was said | What we would say |\n|:--|--:|\n| {A} | {B} |\n| a \\| b c | \"d\" e |",
                 [(A, B), ("a | b c", '"d" e')]),
    "Markdown without edges": (f"source | target\n--- | ---\n{A} | {B}\n", ONE),
    "a header of unknown names": (f"before,after\n{A},{B}\n", ONE),
    "a header of phrases": (f"First sentence;Second sentence\n{A};{B}\n", ONE),
    "a short first pair": (f"Hello!\tHi!\n{A}\t{B}\n", [("Hello!", "Hi!"), (A, B)]),
    "the target first": (f"paraphrase,before\n{B},{A}\n", ONE),
    "Excel": (f"sep=;\r\nMy pairs;;\r\nExported;2024-05-01;\r\n;;\r\nOld;New;\r\n{A};{B};\r\n{E};{F};\r\n;;\r\n", TWO),
    "a form's answers": (f"Timestamp,Name,Your sentence,Said another way\n5/1/2024 10:00:01,Ada Lovelace,{A},{B}\n",
                         ONE),
    "notes": (f"source,target,notes\n{A},{B},Check this one again.\n{E},{F},\n", TWO),
    "a space after the comma": (f"{A}, {B}\n{E}, {F}\n", TWO),
    **{f"{inner} inside cells between {mark}, under {names[0]}":
       (f"{mark.join(names)}\n{A}{mark}{B}{inner}{F}\n{E}{mark}{F}{inner}{B}\n" + ragged,
        [(A, B + inner + F), (E, F + inner + B)])
       for mark, inner in permutations(",;|", 2)
       for names, ragged in [(("text", "paraphrases"), f"{A}{mark}a{mark}b{inner}c\n"), (("before", "after"), "")]},
    **{name: (f"source,target,{name}\n{A},{B},1\n{E},{F},0\n", TWO)
       for name in ("user_id", "UserID", "userId", "qid2", "#1 ID")},
    "synonyms under a header": ("source\ttarget\nbig\tlarge\n", [("big", "large")]),
    "Chinese": ("1\t我今天很累\t今天我累了\n2\t你叫什么名字\t你的名字是什么\n",
                [("我今天很累", "今天我累了"), ("你叫什么名字", "你的名字是什么")]),
}

REFUSED = {
    "TaPaCo": (f"paraphrase_set_id,sentence_id,paraphrase,language\n1,101,{E},en\n1,102,{F},en\n",
               r"can't tell which.* paraphrase \(I am tired"),
    "TaPaCo without a header": (f"1\t101\t{E}\t907\t\n1\t102\t{F}\t907;4000\tSVC\n", "can't tell which"),
    "intents": ("text,intent\nbook me a flight,book flight\nwhat is the time,ask time\n", "can't tell which"),
    "classes in phrases": ("text,kind\n" + f"{A},ask how to cook\n{E},say how one feels\n" * 3, "can't tell which"),
    "a sentence and a note": (f"text,notes\n{A},Check this one again.\n", "can't tell which"),
    "synonyms": ("big\tlarge\nsmall\tlittle\n", r"1 \(big\), 2 \(large\)"),
    **{f"citations under {names}": (f"{names}\n{A},{B},{citation}\n", ".*".join(names.split(",")) + ".*--columns")
       for names, citation in [("sentence,reworded,reference", CITATION), ("sentence,reworded,ref", "doi:10.1/x"),
                               ("before,paraphrase,source", CITATION), ("text,variant,output", CITATION)]},
    "short targets beside sentences": (f"source,target,context\n{A},Cooking Tips,{E}\n", "--columns source target"),
    "a few kinds of value": ("source,target,by\n" + "".join(f"{A},{B},{name}\n" for name in "PQRSPQRS"), r"by \(P"),
    "SICK": (f"sentence_A\tsentence_B\trelatedness_score\n{A}\t{B}\t4.8\n{C}\t{D}\t1\n",
             "relatedness_score.*\n.*--columns sentence_A sentence_B .relatedness_score>=3.8"),
    "STS-B": (jsonl(dict(sentence1=A, sentence2=B, label=5.0), dict(sentence1=C, sentence2=D, label=1.0)),
              "label or a score: label"),
    "STS-B without a header": (f"main\tMSRvid\t2012\t0001\t5.000\t{A}\t{B}\nmain\tMSRvid\t2012\t0004\t0.5\t{C}\t{D}\n",
                               r"5 \(5.000\)"),
    "whole scores, and no header": (f"{A}\t{B}\t5\n{C}\t{D}\t1\n", "label or a score: 3"),
    "percentages": (f"a,b,agreement\n{A},{B},90%\n{C},{D},5%\n", "label or a score: agreement"),
    "votes": (f"{A}\t{B}\t(5,6)\n{C}\t{D}\t(0,6)\n", "label or a score: 3"),
    "entailment": (f"premise,hypothesis,label\n{A},{B},0\n{C},{D},2\n{E},{F},1\n", "label or a score: label"),
    "labels in words": (f"{A}\t{B}\tparaphrase\n{C}\t{D}\tnot_paraphrase\n", "write it as 1 and 0"),
    "labels in phrases": (f"source,target,verdict\n{A},{B},they mean the same\n{C},{D},they differ a lot\n", "verdict"),
    "a nested label": (jsonl(dict(source=A, target=B, meta=dict(gold_label=True)),
                             dict(source=C, target=D, meta=dict(gold_label=False))), "source target meta.gold_label"),
    "ticks": (f"source,target,keep\n{A},{B},x\n{C},{D},\n", "label or a score: keep"),
    "a label that may mean no": (f"source,target,is_negative\n{A},{B},0\n{C},{D},1\n", "is_negative"),
    **{name: (f"source,target,{name}\n{A},{B},0\n{C},{D},1\n", f"label or a score: {name}")
       for name in ("invalid", "Invalid", "INVALID", "is_invalid", "avoid", "stolen", "swearwords")},
    "two delimiters, and no header": (f"{A},{B}|{F}\n{E},{F}|{B}\n", "more than one of , ; and . could separate"),
    "a label or row numbers": (f"0\t{C}\t{D}\n1\t{A}\t{B}\n", "--columns 2 3 1"),
    "two labels": (f"a,b,label,is_duplicate\n{A},{B},1,0\n{C},{D},0,1\n", "label .*is_duplicate"),
    "three sentences": (f"text,paraphrase1,paraphrase2\n{A},{B},{F}\n", "--columns text paraphrase1"),
    "a sentence a line": (f"{A}\nIf it rains, what do I do?\n{C}\n", "one sentence a line"),
    "a comma in each line": ("If it rains, what do I do?\nwhen it is hot , i swim .\n", "one sentence a line"),
    **{name: (json.dumps(document), "isn't one list of records.*to_json") for name, document in {
        "several sets": dict(train=RECORDS, test=RECORDS), "lists as columns": dict(source=[A, E], target=[B, F]),
        "pandas' JSON": {"source": {"0": A, "1": E}, "target": {"0": B, "1": F}}, "sentences as keys": {A: B, E: F},
        "pandas' JSON, split": dict(columns=["target", "source"], data=[[B, A]]),
        "labels beside records": dict(questions=[row["questions"] for row in HUB_QUORA], label=[1, 0, 1])}.items()},
    "tokens": (jsonl(*[dict(source=text.split(), target=text.split()) for text in (A, E)]), "source holds lists"),
    "numbers": ("source,target\n1,2\n3,4\n", "can't tell which"),
}


@pytest.mark.parametrize("name", READ)
def test_the_pair_is_found(read, name):
    content, pairs = READ[name]
    assert texts(read(content)) == pairs


@pytest.mark.parametrize("name", REFUSED)
def test_a_doubt_is_refused_and_the_flag_that_it_shows_works(read, name):
    content, message = REFUSED[name]
    with pytest.raises(UserError, match=message) as refusal:
        read(content)
    for words in re.findall("--columns (?!SOURCE)(.*)", str(refusal.value))[-1:]:
        assert read(content, shlex.split(words)).pairs


def test_a_score_is_a_label_only_with_a_least_value(read):
    content = REFUSED["STS-B"][0]
    assert texts(read(content, ["sentence1", "sentence2", "label>=4"])) == ONE
    with pytest.raises(UserError, match="label>=4"):
        read(content, ["sentence1", "sentence2", "label"])
    with pytest.raises(UserError, match="no column grade. There are: sentence1"):
        read(content, ["sentence1", "sentence2", "grade"])


@pytest.mark.parametrize("target", ["Cooking Tips", "cook", "7"])
@pytest.mark.parametrize("told", [["source", "target"], ["1", "2"]])
def test_the_columns_that_are_given_are_obeyed(read, target, told):
    assert texts(read("source,target,label\n" + f"{A},{target},0\n" * 6, told)) == [(A, target)] * 6


def test_a_column_of_lists_that_is_given_twice_pairs_no_sentence_with_itself(read):
    assert texts(read(jsonl(*HUB_QUORA), ["questions.text", "questions.text", "is_duplicate"])) == TWO


def test_targets_that_equal_their_source_are_counted(read):
    assert "2 targets equal their source" in read(f"{A}\t{A}\n{E}\t{F}\n{E}\t{E.lower()}\n").summary()
    assert "targets equal" not in read(f"{A}\t{B}\n").summary()


def test_short_sources_with_several_paraphrases_each_can_be_named(read):
    assert len(read(f"thank you,{A}\nthank you,{B}\nthank you,{F}\n", ["1", "2"]).pairs) == 3


def rows(count, *extra):
    return "".join("\t".join([f"Where is room {i}?", f"How do I find room {i}?", *extra]) + "\n"
                   for i in range(count))


@pytest.mark.parametrize("content", [
    "source\ttarget\tlabel\n" + rows(1000, "") + rows(300, "0"),
    "source\ttarget\tchecked\n" + rows(1000, "") + rows(300, "0"),
    rows(1000, "") + rows(300, "0"),
    rows(1000, "alike") + rows(300, "unlike"),
    jsonl(*[dict(source=A, target=B)] * 1000, dict(source=C, target=D, label=0)),
], ids=["named", "unknown name", "no header", "words", "JSON"])
def test_a_label_that_shows_only_far_down_is_not_passed_over(read, content):
    with pytest.raises(UserError, match="could be a label or a score"):
        read(content)


@pytest.mark.parametrize("top, kept", [("", 5), ("1", 1005)])
def test_rows_labelled_0_are_not_kept_wherever_they_are(read, top, kept):
    corpus = read("source\ttarget\tlabel\n" + rows(1000, top) + rows(300, "0") + rows(5, "1"), ["1", "2", "label"])
    assert len(corpus.pairs) == kept and corpus.skipped["not a paraphrase"] == 300


@pytest.mark.parametrize("header", ["Original sentence\tRewritten by our annotator", "before\tafter",
                                    "Phrase de départ\tCe que nous dirions à la place", "原文\t言い換え"])
def test_a_header_in_ones_own_words_is_no_pair(read, header):
    corpus = read(f"{header}\n{A}\t{B}\n{E}\t{F}\n")
    assert texts(corpus) == TWO and corpus.lines == {"taken for a header": [1]}


@pytest.mark.parametrize("content", ["before,after\n", f"before,after\n,{B}\n,{F}\n"])
def test_a_header_alone_is_no_pair(read, content):
    with pytest.raises(UserError, match="can't tell which.*before.*after"):
        read(content)


@pytest.mark.parametrize("header", ["Original sentence\tRewritten by our annotator", "before\tafter"])
def test_a_header_is_no_pair_among_sentences_without_final_marks(read, header):
    assert texts(read(f"{header}\nbook a flight\tget me a flight\n")) == [("book a flight", "get me a flight")]


@pytest.mark.parametrize("first, second", [("source\ttarget", "target\tsource"), ("before\tafter", "After\tBefore"),
                                           ("source\ttarget", "paraphrase\ttext"), ("", "target\tsource")])
def test_another_header_further_down_is_refused(read, first, second):
    with pytest.raises(UserError, match="line 32: another header"):
        read(f"{first}\n{rows(30)}{second}\n{rows(30)}")


def test_the_same_header_further_down_is_skipped(read):
    corpus = read(f"before\tafter\n{rows(30)}Before \tAFTER\n{rows(30)}")
    assert len(corpus.pairs) == 60 and corpus.lines["repeated header"] == [32]


def test_the_summary_shows_the_columns_and_a_first_pair_safely(read):
    summary = read(f"id,text,paraphrase,label\n7,\x1b[2J{A},{B},1\n").summary()
    assert "columns: source = text, target = paraphrase, label = label; not used: id" in summary
    assert f"first pair: \\x1b[2J{A} -> {B}" in summary


# For each kind of column, some names, and its cell in row i, which is a paraphrase or isn't.
ASIDES = [
    (["id", "", "pair_id", "Nr."], lambda rng, i: i),
    (["qid1", "ref_no"], lambda rng, i: rng.randrange(10**6)),
    (["source", "origin", "site"], lambda rng, i: rng.choice(["quora", "Yahoo Answers"])),
    (["language", "target"], lambda rng, i: "en"),
    (["created", "date"], lambda rng, i: f"{rng.randint(1, 28)} May 2024"),
    (["author", "by"], lambda rng, i: rng.choice(["Ada Lovelace", "Alan Turing", "Grace Hopper", "Kurt G\u00f6del"])),
    (["topic", "about"], lambda rng, i: rng.choice(["home cooking", "travel", "cars and bikes"])),
    (["notes", "comment"], lambda rng, i: rng.choice(["", "", "Look at this again."])),
]
JUDGES = [
    (["label", "labels", "noisy_label", "is_duplicate", "paraphrase", "Quality", "keep", "x"], marks)
    for marks in [("1", "0"), ("1.0", "0.0"), ("TRUE", "FALSE"), ("yes", "no"), ("1", "-1"), ("same", "different")]
] + [(["label", "score", "relatedness", "x"], marks) for marks in [("5.0", "1.0"), ("4", "0"), ("95%", "10%")]]
NAMES = [("source", "target"), ("Sentence 1", "Sentence 2"), ("text", "paraphrase"), ("before", "after")]


def random_table(rng):
    """A file's bytes, and the pairs that it holds."""
    pairs = [(a.replace("the", "the caf\u00e9,", 1), b) for a, b in rng.sample(toy.pairs(60), rng.randint(3, 30))]
    good = [True] * len(pairs)
    extras = [(rng.choice(names), [cell(rng, i) for i in range(len(pairs))])
              for names, cell in rng.sample(ASIDES, rng.randint(0, 3))]
    if rng.random() < 0.5:
        good = [True, False, *(rng.random() < 0.6 for _ in pairs[2:])]
        names, (yes, no) = rng.choice(JUDGES)
        extras.append((rng.choice(names), [yes if is_good else no for is_good in good]))
    names = rng.choice(NAMES)
    columns = list(zip(names, zip(*pairs, strict=True), strict=True))
    form = rng.choice(["jsonl", "json", "markdown", "\t", ",", ";", "|"])
    has_header = form in ("jsonl", "json", "markdown") or rng.random() < 0.7
    if has_header and names != ("before", "after"):
        rng.shuffle(columns)
    for name, cells in extras:
        if name not in dict(columns):
            columns.insert(rng.randint(0, len(columns)), (name, cells))
        elif (name, cells) == extras[-1]:
            good = [True] * len(pairs)
    header = [name for name, _ in columns]
    rows = list(zip(*(cells for _, cells in columns), strict=True))
    records = [dict(zip(header, row, strict=True)) for row in rows]
    out = io.StringIO()
    if form == "jsonl":
        out.write(jsonl(*records))
    elif form == "json":
        out.write(json.dumps(rng.choice([records, {"data": records}]), ensure_ascii=False, indent=1))
    elif form == "markdown":
        out.writelines(f"| {' | '.join(map(str, row))} |\n" for row in [header, ["---"] * len(header), *rows])
    else:
        csv.writer(out, delimiter=form).writerows([header, *rows] if has_header else rows)
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
    return out.getvalue().encode(encoding), [pair for pair, is_good in zip(pairs, good, strict=True) if is_good]


def test_a_random_table_gives_its_pairs_or_a_refusal(read):
    refusals = 0
    for seed in range(150):
        content, pairs = random_table(random.Random(seed))
        try:
            assert texts(read(content)) == pairs, seed
        except UserError as error:
            assert "--columns" in str(error), seed
            refusals += 1
    assert refusals < 75  # most tables leave no doubt
