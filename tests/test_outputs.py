"""No flag drops a value in silence, and no output takes the place of something that the user would miss."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import COMMAND, FIXTURES, ROOT

from paraphrase_kit import api
from paraphrase_kit.cli import parse_arguments
from paraphrase_kit.writing import write_output

RUN = FIXTURES / "format1-redecode"
TABLE = "source,paraphrase\nThe cook sold the lamp.,The lamp was sold by the cook.\n"


def words(command):
    return [RUN if word == "RUN" else word for word in command.split()]


@pytest.fixture
def forget(monkeypatch, tmp_path):
    """As after a fresh clone, a move or an emptied cache: there is no record of what we wrote."""
    return lambda: monkeypatch.setattr("paraphrase_kit.writing.receipt", lambda path: tmp_path / "new" / path.name)


@pytest.mark.parametrize("command", [
    "train --data a --data b", "train --test a --model rnn --test=b", "train --dev a --dev b", "train --out a --out b",
    "train --glove a --glove b", "evaluate run --data a --data b", "generate run --input a --input b",
    "score --hyp h --ref r --src a --src b", "compare run --metrics bleu --metrics ter",
    "reproduce gcn --seeds 1 --seeds 2", "inspect a --columns 1 2 --columns 3 4"])
def test_a_second_file_or_list_is_refused(cli, command):
    assert "is given twice, and the first would be dropped" in cli(*command.split(), status=2).err


def test_a_later_number_wins_and_says_so(capsys):
    _, options = parse_arguments(["train", "--epochs", "2", "--data", "a", "b", "--epochs", "3", "--data", "a", "b"])
    assert options["epochs"] == 3 and options["data"] == ["a", "b"]
    assert capsys.readouterr().err == "--epochs is given twice: 3 takes the place of 2.\n"


def test_flags_may_still_stand_between_sentences_or_be_made_to_repeat(capsys):
    _, options = parse_arguments(["generate", "run", "One.", "-n", "2", "Two.", "--keep", "a", "--keep", "b"])
    assert (options["sentences"], options["n"], options["keep"]) == (["One.", "Two."], 2, ["a", "b"])
    assert not capsys.readouterr().err


@pytest.mark.parametrize("command", [
    "generate RUN --input more.csv --column paraphrase --out more.csv", "explain RUN --input link.csv --out more.csv",
    "evaluate RUN --data more.csv --out other.csv --out ./more.csv", "score --hyp *.csv --ref r --out more.csv",
    "score RUN --export-sources more.csv --hyp more.csv"])
def test_no_command_writes_over_its_input_even_if_we_wrote_that(cli, command):
    write_output(Path("more.csv"), TABLE)
    os.link("more.csv", "link.csv")
    assert "more.csv is also an input" in cli(*words(command), status=2).err
    assert Path("more.csv").read_text() == TABLE


def test_nor_does_a_call_from_python_or_a_command_that_reads_standard_input(tmp_path):
    path = tmp_path / "more.csv"
    write_output(path, TABLE)
    with pytest.raises(ValueError, match="also an input"):
        api.evaluate(RUN, data=path, out=str(path))
    with path.open() as file:
        result = subprocess.run([*COMMAND, "generate", RUN, "--out", path], stdin=file, capture_output=True, text=True)
    assert "also an input" in result.stderr and path.read_text() == TABLE


@pytest.mark.parametrize("command", ["score RUN --out t.tex", "compare RUN --out t.csv", "evaluate RUN --out t.tsv",
                                     "generate RUN Hello. --no-faithful --no-novel --out t.txt"])
def test_a_file_that_equals_the_output_is_no_loss(cli, forget, command):
    path = Path(command.split()[-1])
    cli(*words(command))
    checked_out = path.read_bytes().replace(b"\n", b"\r\n")
    path.write_bytes(checked_out)
    forget()
    cli(*words(command))
    assert path.read_bytes() == checked_out and len(list(Path().glob("t*"))) == 1


def test_an_output_that_is_refused_is_kept_under_another_name(cli):
    Path("t.tex").write_text("my own words")
    error = cli("score", RUN, "--out", "t.tex", status=2).err
    spare, = Path().glob("t-*.tex")
    assert Path("t.tex").read_text() == "my own words" and "tabular" in spare.read_text() and spare.name in error


def test_nor_is_that_other_file_replaced_once_the_user_has_edited_it(cli):
    Path("t.tex").write_text("my own words")
    cli("score", RUN, "--out", "t.tex", status=2)
    Path("t-2.tex").write_text("my edits")
    for _ in range(2):
        assert "t-3.tex" in cli("score", RUN, "--out", "t.tex", status=2).err
    assert Path("t-2.tex").read_text() == "my edits"


def test_an_export_can_be_repeated_but_replaces_no_other(cli, pairs_file):
    cli("inspect", pairs_file, "--export", "out")
    cli("inspect", pairs_file, "--export", "out")
    Path("out/train.src").unlink()
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert "nothing is written" in cli("inspect", pairs_file, "--export", "out", "--split", "random", status=2).err
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


@pytest.mark.parametrize("is_trained", [False, True])
def test_reproduce_replaces_no_page_of_the_users(cli, forget, is_trained):
    name = "attachment.md"
    command = ["reproduce", "attachment", "--results", "."]
    if is_trained:
        for record in ROOT.glob("results/attachment-*.json"):
            shutil.copy(record, ".")
        cli(*command)
        forget()
        cli(*command)
    Path(name).write_text("my own words")
    assert "left alone" in cli(*command, status=2).err
    assert Path(name).read_text() == "my own words" and not Path("runs").exists()


@pytest.mark.posix("the modes of files")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_that_is_replaced_keeps_its_mode(tmp_path, mode):
    path = tmp_path / "out"
    write_output(path, "first")
    path.chmod(mode)
    write_output(path, "second")
    assert path.read_text() == "second" and path.stat().st_mode & 0o777 == mode
