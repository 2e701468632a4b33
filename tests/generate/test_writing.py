"""An output replaces only a file that we wrote, and a cell stays text."""

import csv
import io

import pytest

from paraphrase_kit.messages import UserError
from paraphrase_kit.writing import check_output, csv_text, write_output


def test_our_own_file_and_an_empty_one_are_replaced(tmp_path):
    (tmp_path / "empty").touch()
    for path in tmp_path / "empty", tmp_path / "new folder" / "table.tex":
        for text in "first\n", "zweite Größe\r\n":
            write_output(path, text)
            assert path.read_bytes() == text.encode()


@pytest.mark.parametrize("was_ours", [False, True])
def test_a_file_that_the_user_wrote_or_edited_is_left_alone(tmp_path, was_ours):
    path = tmp_path / "paper.tex"
    if was_ours:
        write_output(path, "a table")
    check_output(path)
    path.write_text("a table, and my notes")  # even while the work goes on
    with pytest.raises(UserError, match="Choose another name, or delete it first"):
        write_output(path, "another table")
    assert path.read_text() == "a table, and my notes"


def test_a_place_that_cannot_be_written_is_refused_before_the_work(tmp_path):
    (tmp_path / "file").touch()
    for path in tmp_path, tmp_path / "file" / "inside" / "out.txt":
        with pytest.raises(UserError, match="can't write"):
            check_output(path)


def test_an_output_is_written_even_where_the_cache_cannot_be(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PARAPHRASE_CACHE", str(tmp_path / "file"))
    write_output(tmp_path / "out", "text")
    assert (tmp_path / "out").read_text() == "text"


def test_only_a_cell_that_could_run_as_a_formula_is_guarded():
    text = ["+", "-", "--", "=", "-3,400.25", "-$20", "-5 %", "-20 EUR", "-1e-5", "+1 (555) 010-0199",
            "+33 1 23 ext. 4", "@lee", "@lee.k thanks!", "@lee@example.org", "a=b", "two\nlines"]
    formulas = ["=B2", " =1+1", "\t=1", "\n=1", "+B2", "-B2", "-2+3", "-1-SUM(B2)", "+1*cmd|'x'!A0", "-(B2)",
                "@MAX(B2)", "@MAX (B2)", "@cmd|'x'!A0", "-1\n+B2"]
    row, = csv.reader(io.StringIO(csv_text([[*text, *formulas, -1.5]])))
    assert row == [*text, *(f"'{cell}" for cell in formulas), "-1.5"]
