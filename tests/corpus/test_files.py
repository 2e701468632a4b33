"""Bytes to lines, writing, and progress. All the text is synthetic."""

import gzip
import random
import subprocess
import sys
import threading
import unicodedata
from pathlib import Path

import pytest
from conftest import ROOT

from paraphrase_kit import messages, reading, writing
from paraphrase_kit.corpus import readers
from paraphrase_kit.messages import UserError
from paraphrase_kit.reading import read_lines
from paraphrase_kit.text import cleaning

POLISH = ["Jak mogę nauczyć się gotować?\tW jaki sposób nauczę się gotowania?",
          "Gdzie jest najbliższy dworzec?\tKtórędy dojść na dworzec?", "Książka leży na stole.\tNa stole leży książka."]
FRENCH = ["Où est la gare ?\tOù se trouve la gare ?", "Le café est fermé.\tLe café n'est pas ouvert.",
          "Je suis très fatigué.\tJe suis épuisé.", "Ça coûte combien ?\tQuel est le prix ?"]
JAPANESE = ["駅はどこですか。\t駅の場所を教えてください。", "今日はとても疲れました。\t今日はくたくたです。"]
CHINESE = ["我今天很累。\t今天我累了。", "你叫什么名字？\t你的名字是什么？"]
ENGLISH = ["It’s a “good” café.\tThe café is good.", "I don’t know – why?\tIt costs 5€."]
MALAYALAM = ["നിങ്ങൾക്ക് സുഖമാണോ?\tസുഖം തന്നെയല്ലേ?", "എനിക്ക് വിശക്കുന്നു.\tഎനിക്ക് വിശപ്പുണ്ട്."]  # in UTF-16 each letter has a CR's byte
GURMUKHI = ["ਤੁਸੀਂ ਕਿਵੇਂ ਹੋ?\tਕੀ ਹਾਲ ਹੈ?", "ਮੈਂ ਠੀਕ ਹਾਂ।\tਮੈਂ ਵਧੀਆ ਹਾਂ।"]  # and here a line feed's
BITS = ["Hi.", "ok", "?!", "How do I cook", "caf\u00e9", "\u201cso\u201d", "5\u20ac", "{x}", "\t", "1,0", "\x1b[31m",
        "==", "1+AOk-", "~{ab~}", "GIF89a", "\U0001f600", "e\u0301", "\u732b", "\u043a\u043e\u0442", "\ufffd"]


@pytest.fixture
def lines_of(tmp_path):
    def read(content):
        (tmp_path / "text").write_bytes(content)
        return list(read_lines(tmp_path / "text"))
    return read


@pytest.mark.parametrize("lines, encoding", [
    (POLISH, "cp1250"), (POLISH, "iso8859-2"), (FRENCH, "cp1252"), (FRENCH, "mac-roman"), (JAPANESE, "shift-jis"),
    (JAPANESE, "euc-jp"), (CHINESE, "gbk"), (ENGLISH, "cp1252"), (ENGLISH, "mac-roman"),
    *((lines, encoding) for lines in (POLISH, FRENCH, JAPANESE) for encoding in ("utf-16", "utf-16-le"))])
def test_text_in_another_encoding_is_read_as_written_and_the_encoding_is_named(lines_of, capsys, lines, encoding):
    assert lines_of("\r\n".join(lines).encode(encoding)) == lines
    assert capsys.readouterr().err.count("is read as") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_short_and_odd_texts_in_unicode_are_read_as_written(lines_of, capsys, encoding):
    rng = random.Random(0)
    for _ in range(100):
        lines = [" ".join(rng.choices(BITS, k=rng.randint(1, 4))) for _ in range(rng.choice([1, 1, 2, 30]))]
        assert lines_of("".join(line + "\n" for line in lines).encode(encoding)) == lines
        assert ("is read as" in capsys.readouterr().err) != encoding.startswith("utf-8")


@pytest.mark.parametrize("lines", [POLISH, FRENCH, JAPANESE, CHINESE, ENGLISH])
@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_utf_8_with_a_stray_byte_is_refused_with_its_line(lines_of, lines, start):
    text = "\n".join(lines[:2]) + "\n"
    with pytest.raises(UserError, match="line 3: .*save it as UTF-8"):
        lines_of((start + text).encode() + b"A caf\xe9?\tA bar?\n" + text.encode())


@pytest.mark.parametrize("content", ["One.\nTwo.".encode("utf-16")[:-1], b"One.\nTw\xc3\nThr\xc3\xa9e"])
def test_a_cut_character_is_refused_with_its_line(lines_of, content):
    with pytest.raises(UserError, match="line 2: .*save it as UTF-8"):
        lines_of(content)


@pytest.mark.parametrize("lines", [MALAYALAM, GURMUKHI])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_letter_with_the_byte_of_a_line_end_ends_no_line(lines_of, lines, end):
    assert lines_of("".join(line + end for line in lines).encode("utf-16")) == lines


def test_an_excel_file_whose_only_accent_is_in_its_last_row(tmp_path, capsys):
    (tmp_path / "table").write_bytes(b"How so?,But why?\r\n" * 20_000 + b"A caf\xe9?,A bar?\r\n")
    assert readers.read([str(tmp_path / "table")]).pairs[-1].source == "A caf\u00e9?"
    assert capsys.readouterr().err.count("is read as") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_sample_may_end_inside_a_character(tmp_path, monkeypatch, encoding):
    line = "a \u00e9\u732b\U0001f600 b"
    (tmp_path / "text").write_bytes(f"{line}\n".encode() * 40 if encoding == "utf-8" else
                                    (f"{line}\n" * 40).encode(encoding))
    for size in range(64, 160, 4):
        monkeypatch.setattr(reading, "SAMPLE_BYTES", size)
        assert list(read_lines(tmp_path / "text")) == [line] * 40


def test_each_line_of_an_open_pipe_comes_at_once():
    code = "from paraphrase_kit import reading\nfor line in reading.read_lines('-'): print(ascii(line), flush=True)"
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as child:
        watchdog = threading.Timer(60, child.kill)
        watchdog.start()
        for line, end in ("Hi.", "\n"), ("caf\u00e9", "\r\n"), ("", "\n"):
            child.stdin.write((line + end).encode())
            child.stdin.flush()
            assert child.stdout.readline().decode().strip() == ascii(line)
        watchdog.cancel()


def test_a_small_gzip_of_a_gigabyte_is_refused_before_its_first_line(tmp_path):
    (tmp_path / "big.gz").write_bytes(gzip.compress(b"How do I cook?\tHow can I cook?\n" * 320_000) * 100)
    with pytest.raises(UserError, match="unpacks to over 100 times its size"):
        next(read_lines(tmp_path / "big.gz"))


def test_a_rename_waits_for_a_virus_scanner(tmp_path, monkeypatch):
    refusals = [PermissionError(), PermissionError()]
    replace = Path.replace

    def held(old, new):
        if refusals:
            raise refusals.pop()
        return replace(old, new)

    monkeypatch.setattr(Path, "replace", held)
    writing.write_text(tmp_path / "file", "whole")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_long_reading_breaks_its_silence(read, monkeypatch, capsys):
    read("How so?\tBut why?\n" * 2)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(messages, "SILENCE", -1)
    read("How so?\tBut why?\n" * 2)
    assert capsys.readouterr().err.endswith("corpus: 2 rows\n")
    assert list(messages.progress("c", "spelling", "letters", done=2, total=3)) == ["c"]
    assert capsys.readouterr().err == "spelling: 3 of 3 letters\n"


def test_the_wording_of_ascii_follows_the_rule_for_all_text():
    text = "".join(map(chr, range(128)))
    expected = "".join(c for c in text.lower() if unicodedata.category(c)[0] in "LNS" and c != "`")
    assert cleaning.wording(text) == cleaning.wording(text + "\u2019") == expected
