"""People's files, read as they are. All the rows are synthetic, but for those of the real corpora."""

import csv
import gzip
import io
import json
import random
import re
import unicodedata
from unittest.mock import Mock

import pytest
from helpers import coco
from samples import QUORA, texts, zipped

from paraphrase_kit.api import as_paths
from paraphrase_kit.corpus import readers, toy
from paraphrase_kit.corpus.delimited import looks_like_table
from paraphrase_kit.corpus.splits import read_splits
from paraphrase_kit.messages import UserError
from paraphrase_kit.reading import MAX_LINE
from paraphrase_kit.settings import resolve
from paraphrase_kit.train import preparing
from paraphrase_kit.train.plan import Plan

WORDS = ["How", "can", "I", "caf\u00e9", "it's", '"quoted"', "a,b", "x;y", "n/a", "null", "123", "<pad>", "5\u20ac",
         "why?"]


@pytest.mark.parametrize("seed", range(100))
def test_pairs_survive_however_they_are_saved(read, seed):
    rng = random.Random(seed)
    pairs = [tuple(" ".join(rng.choices(WORDS, k=rng.randint(2, 8))) for _ in "ab") for _ in range(rng.randint(5, 20))]
    curly = rng.choice([{}, str.maketrans("'\"", "\u2019\u201d")])
    header = rng.choice([["source", "target"], ["Sentence 1", "Sentence 2"]])
    rows = [[text.translate(curly) for text in pair] for pair in pairs]
    if rng.random() < 0.5:
        yes, no = rng.choice([("1", "0"), ("1.0", "0.0"), ("TRUE", "FALSE")])
        header = ["ID", *header, "Label"]
        rows = [[i + 7, *row, yes] for i, row in enumerate(rows)] + [[99, "not the", "same thing", no]]
    out, end, layout = io.StringIO(), rng.choice(["\n", "\r\n", "\r"]), rng.choice(["jsonl", "raw", "\t", ",", ";"])
    if layout == "jsonl":
        out.write("".join(json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False) + end for row in rows))
    else:
        rows = rng.choice([[], [header], [["My pairs"], [], header]]) + rows[:2] + [[]] + rows[2:]
        if layout == "raw":
            out.write("".join("\t".join(map(str, row)) + end for row in rows))
        else:
            csv.writer(out, delimiter=layout, lineterminator=end,
                       quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])).writerows(rows)
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
    content = unicodedata.normalize(rng.choice(["NFC", "NFD"]), out.getvalue()).encode(encoding)
    assert texts(read(rng.choice([bytes, gzip.compress])(content))) == pairs


@pytest.mark.parametrize("content, pairs", [
    (QUORA + '1\t2\t3\t"Two\nlines?"\tOne line?\t1\n', [("Two lines?", "One line?")]),
    ('"Never closed\tfirst\nsecond a\tsecond b\nthird is 5"\tthird b\n',
     [('"Never closed', "first"), ("second a", "second b"), ('third is 5"', "third b")]),
    ('"Whole quote"\tHe said "hi" twice\n', [('"Whole quote"', 'He said "hi" twice')]),
    ("Why?\tHow so?\n123\tnone\n", [("Why?", "How so?"), ("123", "none")]),
    ('{"source": 123, "target": "nil"}\n{"source": "a b", "target": "c d"}', [("123", "nil"), ("a b", "c d")]),
    ('["a b", "c d"]\n["e", "f"]\n', [("a b", "c d"), ("e", "f")]),
    ('[\n {"text": "a", "paraphrase": "b"}\n]', [("a", "b")]),
    ("[Serious] why?\tWhy\u2028not?\n", [("[Serious] why?", "Why not?")]),
    ("target,note,source\nb,x,a\n", [("a", "b")]),
])
def test_awkward_rows(read, content, pairs):
    assert texts(read(content)) == pairs


def test_each_skipped_row_is_counted_with_its_line(read):
    corpus = read(QUORA + "1\t1\t2\t\tb\t1\n2\t1\t2\ta\n\n3\t1\t2\ta\tb\t0\n4\t1\t2\ta\tb\tmaybe\n"
                  "5\t1\t2\ta\tb\t1\tx\n6\t1\t2\ta\tb\t1\n")
    assert corpus.lines == {"empty sentence": [2], "too few columns": [3], "blank row": [4], "not a paraphrase": [5],
                            "unreadable label": [6], "too many columns": [7]}
    assert len(corpus.pairs) == 1 and corpus.skipped.total() == 6
    assert "skipped 1: too few columns (line 3)" in corpus.summary()


@pytest.mark.parametrize("content, message", [
    ('"test_id","question1","question2"\n0,"a b","c d"\n', "aren't known to be paraphrases"),
    ("One two.\tThree four.\tFive six.\n" * 3, "can't tell which.*--columns"),
    ('a b,c d\n"e f,g h\ni j,k l\n', "line 2: a quoted cell"),
    ("just one\nsentence a line\n", "no row with two columns"),
    ("", "no row with two columns"),
    ('{"source": "a", "target": "b"}\n{"source": \n', "line 2: not valid JSON"),
    ('// pairs\n{"source": "a", "target": "b"}\n', "line 1: not valid JSON"),
    pytest.param('{"source": ' + "[" * 100_000, "nested too deeply", id="nesting"),
    pytest.param("a\t" + "b" * MAX_LINE, "line 1: longer than the limit", id="line"),
    pytest.param("A b.\tC d.\nE f.\t" + "d " * 3000, "line 2: a sentence is over the limit", id="sentence"),
    ('a b\t"c d\ne f\tg 5"\n', "line 1: a quoted cell"),
    pytest.param(zipped({"captions_val2014.json": coco([1])})[:-30], "damaged", id="zip"),
    (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR and so on", "binary data"),
    pytest.param(gzip.compress(b"a\tb\n" * 100)[:-9], "cut short", id="gzip"),
    pytest.param(zipped({"notes.txt": ""}), "is a zip, but not MSCOCO's", id="another zip"),
    ("<!DOCTYPE html><p>404, not found", "web page"),
    ('{"annotations": [{"image_id": 1, "bbox": []}]}', "captions_"),
])
def test_what_cannot_be_read_is_refused_with_its_cause(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


@pytest.mark.parametrize("value", ["nan", "NaN", "#N/A", "NULL", "#NAME?", " #DIV/0! ", "None", "<NA>", "\\N"])
def test_a_missing_value_is_an_empty_cell(read, tmp_path, value):
    rows = [("How so?", "But why?"), (value, "Who?"), *[("Where is it?", value)] * 9]
    (tmp_path / "a").write_text("".join(source + "\n" for source, _ in rows))
    (tmp_path / "b").write_text("".join(target + "\n" for _, target in rows))
    table = "source,target\n" + "".join(f"{source},{target}\n" for source, target in rows)
    for corpus in read(table), read(json.dumps(rows)), readers.read([str(tmp_path / name) for name in "ab"]):
        assert texts(corpus) == rows[:1] and corpus.skipped == {"empty sentence": 10}


def test_words_that_only_look_like_missing_values_are_kept(read):
    pairs = [("None of them came.", "None."), ("Is NULL a value?", "Ask my nan"), ("#1 is best!", "#winning!")]
    assert texts(read("".join(f"{source}\t{target}\n" for source, target in pairs))) == pairs


@pytest.mark.parametrize("content, kind", [
    (zipped({"[Content_Types].xml": "", "xl/workbook.xml": ""}), "a workbook"),
    (zipped({"mimetype": "application/vnd.oasis.opendocument.spreadsheet"}), "a workbook"),
    (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", "an Excel workbook"),
    (b"version https://git-lfs.github.com/spec/v1\r\noid sha256:4d7a\r\nsize 12345\r\n", "a Git LFS pointer")],
    ids=["xlsx", "ods", "xls", "LFS"])
def test_a_file_of_another_kind_is_called_what_it_is(cli, tmp_path, content, kind):
    (tmp_path / "file").write_bytes(content)
    for command in "inspect file", "inspect file file", "score --hyp file --ref file":
        assert f"file is {kind}" in cli(*command.split(), status=2).err


@pytest.mark.parametrize("lost", [0, 1], ids=["sources", "targets"])
@pytest.mark.parametrize("slip", [1, 11, 200])
def test_sides_that_stop_matching_are_reported_with_their_line(cli, tmp_path, lost, slip):
    sides = [list(side) for side in zip(*toy.pairs(400), strict=True)]
    sides[lost] = sides[lost][:20] + sides[lost][20 + slip:] + sides[lost][20:20 + slip]
    for name, lines in zip("ab", sides, strict=True):
        (tmp_path / name).write_text("\n".join(lines))
    (tmp_path / "table").write_text("\n".join(map("\t".join, zip(*sides, strict=True))))
    for files in ["a", "b"], ["table"]:
        assert 18 <= int(re.search(r"stop matching at about \w+ (\d+)", cli("inspect", *files).err)[1]) <= 30


def test_a_side_that_was_sorted_alone_has_slipped_but_sorted_pairs_and_synonyms_have_not(read, capsys):
    pairs = toy.pairs(400)
    for rows in pairs, sorted(pairs), [(f"Buy{i} it.", f"Get{i} that.") for i in range(400)]:
        read("\n".join(map("\t".join, rows)))
    assert not capsys.readouterr().err
    sources, targets = zip(*pairs, strict=True)
    read("\n".join(map("\t".join, zip(sources, sorted(targets), strict=True))))
    assert "stop matching" in capsys.readouterr().err


def test_mscocos_pairs_as_a_table_have_not_slipped(corpora_folder, read, capsys):
    pairs = texts(readers.read([str(corpora_folder / "coco/captions_val2014.json")]))
    assert len(read("\n".join(map("\t".join, pairs))).pairs) == len(pairs)
    assert "stop matching" not in capsys.readouterr().err


@pytest.mark.parametrize("source", ['"Where is lamp {}?", Tom asked.', "lamp,{},now", '{{"lamp": {}}}', "# text = {}"])
def test_a_list_from_python_is_never_a_table(tmp_path, source):
    pairs = [(source.format(i), f"Tom asked for lamp {i}.") for i in range(30)]
    files = {}
    as_paths("pairs", pairs, files)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert texts(readers.read([str(tmp_path / name) for name in files])) == pairs


@pytest.mark.parametrize("keys", ["filepath sentids filename split sentences", "filepath filename", "filename split"])
def test_no_advice_names_columns_without_sentences(read, keys):
    images = [dict(filepath="val2014", sentids=[i, i + 9], filename=f"COCO_{i}.jpg", split="test",
                   sentences=[{"raw": "A dog runs."}, {"raw": "A dog is running."}]) for i in range(4)]
    with pytest.raises(UserError, match="can't tell which") as refusal:
        read(json.dumps({"images": [{key: image[key] for key in keys.split()} for image in images]}))
    assert not re.search("--columns (?!SOURCE TARGET)", str(refusal.value))


def test_a_corpus_without_spaces_is_not_trained_on(cli, tmp_path):
    (tmp_path / "pairs").write_text("".join(f"我今天买了{i}本书。\t今天我买了{i}本书。\n" for i in range(40)), "utf-8")
    assert "Separate the words" in cli("train", "--model", "rnn", "--data", "pairs", status=2).err


@pytest.mark.parametrize("frame, marks", [("<s> {} </s>", "<s> and </s>"), ("[CLS]{}[SEP]", "[CLS] and [SEP]"),
                                          ("{} <EOS>", "<EOS>")])
def test_framed_sentences_are_not_trained_on(cli, tmp_path, frame, marks):
    (tmp_path / "pairs").write_text("".join(f"{source}\t{frame.format(target)}\n" for source, target in toy.pairs(60)))
    assert f"framed by {marks}," in cli("train", "--model", "rnn", "--data", "pairs", status=2).err


def test_a_saved_run_keeps_its_framed_sentences_and_a_new_one_may_mention_a_mark(tmp_path):
    def plan(frame, saved=None):
        rows = [f"{frame.format(source)}\t{target}\n" for source, target in toy.pairs(60)]
        (tmp_path / "pairs").write_text("".join(rows) + "<s> is which tag?\tWhich tag is <s>?\n")
        return Plan(tmp_path, resolve(data=[str(tmp_path / "pairs")]), saved, resumed=bool(saved))

    assert sum(map(len, preparing.read_pairs(plan("{}"), set()).values())) == 61
    splits = read_splits(plan("<s> {} </s>").settings)
    saved = dict(fingerprints={name: preparing.fingerprint(pairs) for name, pairs in splits.items()})
    assert preparing.read_pairs(plan("<s> {} </s>", saved), set()) == splits


def test_flags_name_or_number_the_columns(read):
    content = "first one,second one,third one,ok\na b,c d,e f,1\ng h,i j,k l,0\n"
    assert texts(read(content,
                      ["Third One", "first one", "ok"])) == texts(read(content, ["3", "1", "4"])) == [("e f", "a b")]


def test_two_aligned_files(tmp_path):
    paths = [str(tmp_path / name) for name in "ab"]
    (tmp_path / "a").write_text("one, two\n\nthree\n")
    (tmp_path / "b").write_text("1\t2\nlost\n3\n\n")
    corpus = readers.read(paths)
    assert texts(corpus) == [("one, two", "1 2"), ("three", "3")] and corpus.lines["empty sentence"] == [2]
    (tmp_path / "b").write_text("1\n")
    with pytest.raises(UserError, match="has 3 sources but .* has 1"):
        readers.read(paths)


@pytest.mark.parametrize("error", [IsADirectoryError, PermissionError], ids=["POSIX", "Windows"])
def test_a_folder_is_called_a_folder(tmp_path, monkeypatch, error):
    monkeypatch.setattr("paraphrase_kit.reading.open", Mock(side_effect=error), raising=False)
    with pytest.raises(UserError, match="it is a folder. Name a file"):
        readers.read([str(tmp_path)])


def test_an_image_gives_two_pairs(read):
    pairs = read(coco(range(100))).pairs
    assert len(pairs) == 200 and len({text for pair in pairs for text in pair[:2]}) == 400
    assert all(len({pair.source, pair.target, *pair.others}) == 5 for pair in pairs)


@pytest.mark.parametrize("content", [
    '{"source": "How do I cook?", "target": "How can I cook?"}\n' * 2,
    '[{"source": "How do I cook?", "target": "How can I cook?"}]',
    "How do I cook?\tHow can I cook?\n", "How do I cook?,How can I cook?\n", "source,target\nhow so,but why\n"])
def test_two_files_of_pairs_are_not_aligned_files(cli, tmp_path, content):
    for name in "ab":
        (tmp_path / name).write_text(content)
    assert "each must hold one sentence a line" in cli("inspect", "a", "b", status=2).err


def test_mscocos_official_files_train_and_test(read, tmp_path):
    files = {"captions_val2014.json": coco([1]), "captions_train2014.json": coco([2, 3])}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    archive = zipped({f"annotations/{n}": t for n, t in files.items()})
    for corpus in read(archive), readers.read([str(tmp_path / n) for n in files]):
        assert {pair.image for pair in corpus.pairs} == {"2", "3"} and {pair.image for pair in corpus.test} == {"1"}


@pytest.mark.parametrize("name, pairs, rows", [
    ("quora/duplicates.tsv", 127_437, 127_437), ("quora/quora_duplicate_questions.head.tsv", 3710, 9998),
    ("quora/kaggle_train.head.csv", 380, 999), ("quora/glue_qqp_dev.head.tsv", 4, 9),
    ("paranmt/para-nmt-5m.sample.tsv", 9999, 9999),
    ("coco/captions_val2014.json", 81_008, 202_654 - 81_008), ("coco/captions_val2017.head.json", 158, 395 - 158)])
def test_real_corpora_give_their_known_counts(corpora_folder, cli, name, pairs, rows):
    result = cli("inspect", corpora_folder / name, "--json")
    found = json.loads(result.out)
    assert "stop matching" not in result.err
    assert (found["pairs"], found["pairs"] + sum(found["skipped"].values())) == (pairs, rows)


@pytest.mark.parametrize("lines", [
    ["id\ttext", "1\tHow do I cook?"], ["id,text", '1,"If it rains, what then?"'], ['{"text": "Why?"}'], ["[", "{"],
    ["a;b", "Why?;How?"], ["| a | b |", "| - | - |"], ["Why so?, But why?"], ["1,200,How so", "2,300,But why"],
    ["Why so? | But why?"], ['"why so", "but why"'], ["source, target", "how so, but why"], ["1,a b", "2,c d,e f"]])
def test_a_table_looks_like_one(lines):
    assert looks_like_table(lines)


@pytest.mark.parametrize("lines", [
    ["If it rains, what then?", "Well, why not?"], ["Send $1,000 to Ann.", "Is 2,500 a lot?"], [], [""], ["Dear Ann,"],
    ["{name} is here", "[MASK]"], ["Book {a|b} now."], ['"No," she said.'], ["In the U.S., people drive."],
    ["Tom &amp;Jerry"], ["One.\t", "Two.\t"], ["Il a 3,5 ans.", "Ça coûte 2,50 euros."],
    ["How do I run ls | head?", "What is f(x,y)?"], ["Is f(x,y) even?", "Is g(a,b) odd?"], ["ls | head", "cat x | wc"],
    ['"Where is the lamp?", Tom asked.'] * 20, ["Is a,b a list?", "Is a;b one?", "Is a|b one?"]])
def test_sentences_do_not_look_like_a_table(lines):
    assert not looks_like_table(lines)


@pytest.mark.parametrize("paths", [["long"], ["long", "short"], ["short", "long"]])
def test_a_line_of_5_mb_is_refused(tmp_path, paths):
    (tmp_path / "long").write_text("How can I cook? " * 320_000)
    (tmp_path / "short").write_text("How do I cook?\n")
    with pytest.raises(UserError, match="long, line 1: longer than the limit"):
        readers.read([str(tmp_path / name) for name in paths])


@pytest.mark.parametrize("row, reason", [("Why so?\t", "empty sentence"), ("Why so?", "too few columns")])
def test_printing_the_pairs_counts_the_dropped_rows_on_standard_error(cli, tmp_path, row, reason):
    (tmp_path / "pairs").write_text(f"How so?\tBut why?\n{row}\nWho?\tWhich one?\n")
    result = cli("inspect", "pairs", "--pairs")
    assert result.out == "How so?\tBut why?\nWho?\tWhich one?\n" and f"skipped 1: {reason} (line 2)" in result.err


def test_a_tsv_is_quoted_or_not_by_a_quote_far_down(read):
    top = "How so?\tBut why?\n" * 1200
    assert texts(read(top + '"Say ""hi"" now."\t"Greet them."\n'))[-1] == ('Say "hi" now.', "Greet them.")
    assert texts(read(top + '"Hi" is a word.\t"Hi"\n'))[-1] == ('"Hi" is a word.', '"Hi"')
