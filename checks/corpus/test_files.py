"""People's files, read as they are; and downloads, against a server on loopback."""

import csv
import gzip
import hashlib
import http.server
import io
import json
import random
import re
import threading
import unicodedata
import zipfile
from types import SimpleNamespace

import pytest

from paraphrase_kit.corpus import readers
from paraphrase_kit.corpus import downloads
from paraphrase_kit.corpus import splits
from paraphrase_kit.corpus.readers import Pair
from paraphrase_kit.settings import resolve
from paraphrase_kit.files import MAX_LINE, UserError
from paraphrase_kit.corpus.wordvectors import read_vectors

QUORA = "id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate\n"
WORDS = ["How", "can", "I", "caf\u00e9", "it's", '"quoted"', "a,b", "x;y", "n/a", "null", "123", "<pad>", "5\u20ac",
         "why?"]


def texts(corpus):
    return [pair[:2] for pair in corpus.pairs]


def coco(images, captions=5):
    return json.dumps({"annotations": [{"image_id": i, "caption": f"A photo {i},\n view {k}."} for i in images
                                       for k in range(captions)]})


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


@pytest.mark.parametrize("seed", range(200))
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
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
    content = unicodedata.normalize("NFC" if encoding == "cp1252" else rng.choice(["NFC", "NFD"]),
                                    out.getvalue()).encode(encoding)
    assert texts(read(rng.choice([bytes, gzip.compress])(content))) == pairs


@pytest.mark.parametrize("content, pairs", [
    (QUORA + '1\t2\t3\t"Two\nlines?"\tOne line?\t1\n', [("Two lines?", "One line?")]),
    ('"Never closed\tfirst\nsecond a\tsecond b\nthird is 5"\tthird b\n',
     [('"Never closed', "first"), ("second a", "second b"), ('third is 5"', "third b")]),
    ('"Whole quote"\tHe said "hi" twice\n', [('"Whole quote"', 'He said "hi" twice')]),
    ("Why?\tHow so?\nn/a\tnull\n123\tNaN\n", [("Why?", "How so?"), ("n/a", "null"), ("123", "NaN")]),
    ('{"source": 123, "target": "null"}\n{"source": "a b", "target": "c d"}', [("123", "null"), ("a b", "c d")]),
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
    ("one two\tthree four\tfive six\n" * 3, "line 1: can't tell which.*--columns"),
    ('a b,c d\n"e f,g h\ni j,k l\n', "line 2: a quoted cell"),
    ("just one\nsentence a line\n", "no row with two columns"),
    ("", "no row with two columns"),
    ('{"source": "a", "target": "b"}\n{"source": \n', "line 2: not valid JSON"),
    ('// pairs\n{"source": "a", "target": "b"}\n', "line 1: not valid JSON"),
    pytest.param('{"source": ' + "[" * 100_000, "nested deeper than the limit", id="nesting"),
    pytest.param("a\t" + "b" * MAX_LINE, "line 1: longer than the limit", id="line"),
    pytest.param("A b.\tC d.\nE f.\t" + "d " * 3000, "line 2: a sentence is over the limit", id="sentence"),
    (b"caf\xc3\xa9\tx\ncaf\xe9\ty\n", "line 1: this line is UTF-8, but others aren't"),
    (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR and so on", "binary data"),
    pytest.param(gzip.compress(b"a\tb\n" * 100)[:-9], "cut short", id="gzip"),
    pytest.param(zipped({"xl/workbook.xml": ""}), "save a workbook as CSV", id="xlsx"),
    ("<!DOCTYPE html><p>404, not found", "web page"),
    ('{"annotations": [{"image_id": 1, "bbox": []}]}', "captions_"),
])
def test_what_cannot_be_read_is_refused_with_its_cause(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_flags_name_or_number_the_columns(read):
    content = "first one,second one,third one,ok\na b,c d,e f,1\ng h,i j,k l,0\n"
    assert texts(read(content,
                      ["Third One", "first one", "ok"])) == texts(read(content, ["3", "1", "4"])) == [("e f", "a b")]


def test_paranmt_is_filtered_by_its_score_and_for_noise(read):
    a, b = "we have to leave this town tonight .", "tonight we must get out of town ."
    rows = [(a, b, 0.7), (a, b, 0.9), ("go away .", b, 0.7), (a, b + " " + b, 0.7), (a, "<i> " + b, 0.6), (a, a, 0.8)]
    corpus = read("".join("\t".join(map(str, row)) + "\n" for row in rows))
    assert corpus.format == "paranmt" and texts(corpus) == [(a, b)] and list(corpus.skipped.values()) == [1] * 5


def test_two_aligned_files(tmp_path):
    paths = [str(tmp_path / name) for name in "ab"]
    (tmp_path / "a").write_text("one, two\n\nthree\n")
    (tmp_path / "b").write_text("1\t2\nlost\n3\n\n")
    corpus = readers.read(paths)
    assert texts(corpus) == [("one, two", "1 2"), ("three", "3")] and corpus.lines["empty sentence"] == [2]
    (tmp_path / "b").write_text("1\n")
    with pytest.raises(UserError, match="has 3 lines but .* has 1"):
        readers.read(paths)


def test_an_image_gives_two_pairs_and_stays_on_one_side(read):
    pairs = read(coco(range(100))).pairs
    assert len(pairs) == 200 and len({text for pair in pairs for text in pair[:2]}) == 400
    assert all(len({pair.source, pair.target, *pair.others}) == 5 for pair in pairs)
    images = [{pair.image for pair in part} for part in splits.split(pairs, {"test": 31, "dev": 9}, False).values()]
    assert sum(map(len, images)) == 100 and all(images)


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


def test_the_split_ignores_row_order_and_disjoint_shares_no_sentence():
    rng = random.Random(0)
    pairs = [Pair(f"s{rng.randrange(3000)}", f"s{rng.randrange(3000)}") for _ in range(1500)]
    for disjoint in False, True:
        parts = splits.split(pairs, {"test": 200, "dev": 50}, disjoint)
        assert parts == splits.split(pairs[::-1], {"test": 200, "dev": 50}, disjoint) and len(parts["test"]) == 200
        train, test = ({text for pair in parts[name] for text in pair[:2]} for name in ("train", "test"))
        assert train.isdisjoint(test) == disjoint


def test_small_corpora_get_proportional_splits_and_own_files_are_respected(pairs_file, tmp_path, cli):
    (tmp_path / "own").write_text("a b\tc d\n")
    assert [len(part) for part in splits.read_splits(resolve(data=[str(pairs_file)])).values()] == [320, 67, 13]
    parts = splits.read_splits(resolve(data=[str(pairs_file)], dev=["own"], test=["own"]))
    assert len(parts["train"]) == 400 and parts["dev"] == parts["test"] == [Pair("a b", "c d")]
    assert "too few to train on" in cli("train", "--data", "own", status=2).err
    cli("inspect", pairs_file, "--export", "out")
    exported = "".join(cli("inspect", f"out/{x}.src", f"out/{x}.ref", "--pairs").out for x in ("train", "dev", "test"))
    assert sorted(exported.splitlines()) == sorted(pairs_file.read_text().splitlines())


@pytest.mark.parametrize("pack", [str.encode, lambda text: gzip.compress(text.encode()),
                                  lambda text: zipped({"glove.6B.12d.txt": "cat 9\n", "glove.6B.2d.txt": text}),
                                  lambda text: zipped({"wiki.vec": "5 2\n" + text, "README.txt": "Vectors"}),
                                  lambda text: zipped({"v/a.txt": text, "__MACOSX/v/._a.txt": "\0\5", ".DS_Store": ""}),
                                  lambda text: re.sub(r" (?=\d)", "\t", text).encode()])
def test_glove_words_may_hold_spaces(tmp_path, pack):
    (tmp_path / "v").write_bytes(pack("Cat 7 7\ncat 1 2\n. . . 3 4\nIndia 5 6\nunused 0 0\n"))
    vectors = read_vectors(str(tmp_path / "v"), {"cat": 4, ". . .": 5, "india": 6, ".": 7}, 2)
    assert {i: vector.tolist() for i, vector in vectors.items()} == {4: [1, 2], 5: [3, 4], 6: [5, 6]}


@pytest.mark.parametrize("name, pairs, rows", [
    ("quora/duplicates.tsv", 127_437, 127_437), ("quora/quora_duplicate_questions.head.tsv", 3710, 9998),
    ("quora/kaggle_train.head.csv", 380, 999), ("quora/glue_qqp_dev.head.tsv", 4, 9),
    ("paranmt/para-nmt-5m.sample.tsv", 9999, 9999),
    ("coco/captions_val2014.json", 81_008, 202_654 - 81_008), ("coco/captions_val2017.head.json", 158, 395 - 158)])
def test_real_corpora_give_their_known_counts(corpora_folder, cli, name, pairs, rows):
    found = json.loads(cli("inspect", corpora_folder / name, "--json").out)
    assert (found["pairs"], found["pairs"] + sum(found["skipped"].values())) == (pairs, rows)


@pytest.mark.parametrize("name, count", [("glove.840B.300d.head.txt", 100), ("glove.840B.300d.subset.txt.gz", 20_217)])
def test_real_vectors_give_their_known_counts(corpora_folder, name, count):
    path = str(corpora_folder / "glove" / name)
    words = [line.rsplit(" ", 300)[0].lower() for line in readers.read_lines(path)]
    vectors = read_vectors(path, {word: i for i, word in enumerate(words)}, 300)
    assert len(words) == count and len(vectors) == len(set(words)) and {len(v) for v in vectors.values()} == {300}


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Every download comes from here, into an empty cache. `publish` sets the file that the checksums are of."""
    state = SimpleNamespace(statuses=[], body=b"", missing=0, requests=0, cache=tmp_path / "cache")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests += 1
            status = state.statuses.pop(0) if state.statuses else 200
            if status is None:  # the connection is cut before any answer
                return
            self.send_response(status)
            self.send_header("Content-Length", str(len(state.body) + state.missing))
            self.end_headers()
            self.wfile.write(state.body)

        def log_message(self, *arguments):
            pass

    def publish(body):
        state.body = body
        for name, download in downloads.DOWNLOADS.items():
            url = f"http://127.0.0.1:{httpd.server_port}/{download.url.rsplit('/', 1)[1]}"
            local = download._replace(url=url, sha256=hashlib.sha256(body).hexdigest())
            monkeypatch.setitem(downloads.DOWNLOADS, name, local)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("PARAPHRASE_CACHE", str(state.cache))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(downloads, "BACKOFF", 0)
        state.publish = publish
        publish(TABLE)
        yield state
        httpd.shutdown()


TABLE = (QUORA + "1\t1\t2\ta b\tc d\t1\n").encode()
ARCHIVE = zipped({"annotations/captions_val2014.json": coco([1])})


def test_every_download_has_a_checksum():
    assert {len(download.sha256) for download in downloads.DOWNLOADS.values()} == {64}


@pytest.mark.parametrize("name, body, terms", [("quora", TABLE, "non-commercial"), ("coco", ARCHIVE, "CC BY")],
                         ids=["quora", "coco"])
def test_first_use_downloads_once_and_gives_the_terms(server, cli, name, body, terms):
    server.publish(body)
    first = cli("inspect", name, "--pairs")
    assert terms in first.err and cli("inspect", name, "--pairs").out == first.out != ""
    assert server.requests == 1


def test_a_busy_server_or_a_dropped_connection_is_tried_again(server):
    server.statuses = [503, None, 503]
    assert downloads.fetch("quora").read_bytes() == TABLE


@pytest.mark.parametrize("reply, cause", [
    (dict(body=TABLE[:-5], missing=5), "IncompleteRead|cut short"),
    (dict(body=TABLE[:-5]), "SHA-256"),  # with the length that the server states
    (dict(body=TABLE.replace(b"a b", b"a c")), "SHA-256"),
    (dict(body=b"<html>Moved</html>"), "SHA-256"),
    (dict(statuses=[404]), "404"),
    (dict(statuses=[503] * 4), "503"),
])
def test_a_bad_transfer_never_enters_the_cache(server, cli, reply, cause):
    vars(server).update(reply)
    message = cli("download", "quora", status=2).err
    assert re.search(cause, message)
    assert f"by hand and save it as {server.cache}" in message and "--data QQP/train.tsv" in message
    assert not list(server.cache.iterdir())


def test_the_parser_comes_from_its_release_or_the_cure_is_named(server, cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CONDA_EXE", raising=False)
    server.statuses = [404]
    assert "-m spacy download en_core_web_sm" in cli("download", "parser", status=2).err
    server.publish(zipped({"en_core_web_sm/en_core_web_sm-3.8.0/config.cfg": "[nlp]"}))
    cli("download", "parser")
    assert (server.cache / "en_core_web_sm" / "config.cfg").read_text() == "[nlp]"
