"""From the table of marks to the sheet that a platform imports. The exports and the sheets are synthetic."""

import csv
import io
import sys
from pathlib import Path

import pytest
from hand_in_files import graded

from labs import fill_sheet

CANVAS_FILES = {"doejan_1001_50001_lab1.py": "7", "doejan_1001_50002_lab1.txt": "", "doejan_1001_50003_lab5.py": "6",
                "müllerzoë_1002_50004_lab1.py": "0", "goneal_1009_50005_lab1.py": "4"}
CANVAS = '''\
Student,ID,SIS User ID,SIS Login ID,Section,Lab 1: Attention (41),Lab 10 (42),lab5 (43),Lab 1 Current Score (2026)
,,,,,Manual Posting,,,
    Points Possible,,,,,10.00,20.00,9.00,(read only)
"Doe, Jan",1001,00123,jdoe,A,{},17.50,{},87.50
"Müller, Zoë",1002,00124,zoe,A,{},,,
"=""=Roe, Al""",1003,00125,al,A,3.00,EX,,30.00
'''
UPLOAD = '''\
Student,ID,SIS User ID,SIS Login ID,Section,Lab 1: Attention (41),lab5 (43)
,,,,,Manual Posting,
    Points Possible,,,,,10.00,9.00
"Doe, Jan",1001,00123,jdoe,A,{},{}
"Müller, Zoë",1002,00124,zoe,A,{},
"=""=Roe, Al""",1003,00125,al,A,3.00,
'''
MOODLE_FILES = {"Jan Doe_71_assignsubmission_file/lab1.py": "7", "Jan Doe_72_assignsubmission_file/lab1.py": "2",
                "Li Na_73_assignsubmission_file/lab1.zip": "", "Li Na_93_assignsubmission_file/lab2.py": "5"}
MOODLE = '''\
Identifier,Full name,Status,Grade,Maximum grade,Last modified (grade),Feedback comments
Participant 72,Jan Doe,Submitted,{},10.00,-,"- Good,\r
but ""late"""
Participant 71,Jan Doe,Submitted,{},10.00,"Monday, 5 January 2026, 9:00 AM",
Participant 73,Li Na,Submitted,,10.00,-,=)
'''
EMPTY_CANVAS = CANVAS.format("", "", "")
EMPTY_MOODLE = MOODLE.format("", "")


def rows_of(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def uploaded(lab, jan, zoë):
    """The upload to Canvas that has one lab."""
    rows = rows_of(UPLOAD.format(jan, jan, zoë))
    return [[*row[:5], row[{1: 5, 5: 6}[lab]]] for row in rows]


def saved(rows, delimiter=","):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows(rows)
    return out.getvalue()


def give_points(student, column, points, delimiter=",", encoding="utf-8-sig"):
    """As the teacher does, in a spreadsheet."""
    rows = rows_of(Path("marks.csv").read_text("utf-8-sig"))
    next(row for row in rows if row[0] == student)[rows[0].index(column)] = points
    Path("marks.csv").write_text(saved(rows, delimiter), encoding, newline="")


@pytest.fixture
def fill(tmp_path, monkeypatch):
    def fill(sheet, name="sheet.csv", encoding="utf-8-sig"):
        Path(name).write_text(sheet, encoding, newline="")
        monkeypatch.setattr(sys, "argv", ["fill_sheet.py", "marks.csv", name, "upload.csv"])
        fill_sheet.main()
        return rows_of(Path("upload.csv").read_bytes().decode())

    monkeypatch.chdir(tmp_path)
    return fill


def test_canvass_gradebook_gets_each_labs_total_and_question_and_no_other_assignments_column(fill, capsys):
    graded(CANVAS_FILES)
    give_points("doejan", "lab1 question", "2.5")
    assert fill(EMPTY_CANVAS) == rows_of(UPLOAD.format("9.5", "6", "0"))
    assert capsys.readouterr().out.splitlines()[:3] == [
        "Lab 1: filled in 2 of 3 rows.", "  goneal has a mark, but no row in the sheet.",
        '  ="=Roe, Al" (1003) is in the sheet, but has no mark.']


@pytest.mark.parametrize("delimiter, encoding", [(";", "cp1252"), ("\t", "utf-16")])
def test_files_that_a_spreadsheet_saved_again_give_the_same_upload(fill, delimiter, encoding):
    graded(CANVAS_FILES)
    give_points("doejan", "lab1 question", "2,5", delimiter, encoding)
    sheet = saved([["Spring term"], *rows_of(EMPTY_CANVAS), [""] * 9], delimiter)
    assert fill(sheet, encoding=encoding) == rows_of(UPLOAD.format("9.5", "6", "0"))


def test_an_excused_student_stays_excused_and_a_changed_mark_is_named(fill, capsys):
    graded(CANVAS_FILES)
    assert fill(CANVAS.format("5.00", "6.00", "EX")) == rows_of(UPLOAD.format("7", "6", "EX"))
    out = capsys.readouterr().out
    assert "Doe, Jan (1001) had 5.00, and now has 7." in out and "had 6.00" not in out
    assert "keeps the 'EX'" in out and "no points in the table yet, and so count 0: 1." in out


def test_a_canvas_groups_mark_goes_to_the_member_whose_id_it_has_and_a_lone_written_part_counts(fill, capsys):
    graded({"team_7_1001_50001_lab1.py": "5", "müllerzoë_1002_50004_lab1.txt": ""})
    give_points("müllerzoë", "lab1 question", "3")
    assert fill(EMPTY_CANVAS) == uploaded(1, "5", "3")
    assert "Doe, Jan (1001) gets the mark of team_7" in capsys.readouterr().out


@pytest.mark.parametrize("file", ["team_1002_1001_50001_lab1.py", "Zoë Müller_1002_assignsubmission_file/lab1.py",
                                  "1002/lab1.py"])
def test_a_number_that_may_not_be_a_students_id_in_canvas_gives_them_no_mark(fill, file):
    graded({"a/doejan_1001_50003_lab5.py": "6", f"b/{file}": "5"})
    assert fill(EMPTY_CANVAS) == uploaded(5, "6", "")


def test_a_total_that_the_teacher_typed_in_for_a_zip_is_uploaded(fill):
    graded({"doejan_1001_50001_lab1.py": "7", "müllerzoë_1002_50004_lab1.zip": ""})
    give_points("müllerzoë", "lab1 total", "5")
    assert fill(EMPTY_CANVAS) == uploaded(1, "7", "5")


def test_two_rows_with_one_id_fill_no_cell(fill, capsys):
    graded(CANVAS_FILES | {"team_1002_50009_lab1.py": "6"})
    assert fill(EMPTY_CANVAS) == rows_of(UPLOAD.format("7", "6", ""))
    assert "Müller, Zoë (1002) has several rows in the table" in capsys.readouterr().out


def test_canvas_gets_every_column_that_says_who_a_student_is_but_no_notes_and_no_override(fill):
    graded(CANVAS_FILES)
    who = "LastName,FirstName,ID,SIS User ID,SIS Login ID,Integration ID,Root Account,Section"
    sheet = f"{who},Notes,Lab 1 (41),Lab 2 (42),Override Score\nPoints Possible,,,,,,,,,10,10,\n"
    assert fill(sheet + "Doe,Jan,1001,1,jdoe,x,y,A,Ill in May,,4,90") == rows_of(
        f"{who},Lab 1 (41)\nPoints Possible,,,,,,,,10\nDoe,Jan,1001,1,jdoe,x,y,A,7")


def from_gradescope(*people, file="lab1.py"):
    """Grades one submission of 6 points, by people who each have a name, an id and an address."""
    lines = [f"  - :name: {name}\n    :sid: '{sid}'\n    :email: '{email}'\n" for name, sid, email in people]
    graded({"submission_metadata.yml": "submission_9:\n  :submitters:\n" + "".join(lines), f"submission_9/{file}": "6"})


WITH_ADDRESSES = EMPTY_CANVAS.replace("jdoe", "jan@example.edu")


@pytest.mark.parametrize("sid, email, file", [
    ("00123", "jan@home.example", "lab1.py"), ("123", "", "lab1.py"), ("", "Jan@Example.edu", "lab1.py"),
    ("1001", "jan@home.example", "lab1.py"), ("1002", "jan@example.edu", "roe_1003_5_lab1.py")],
    ids=["school's id", "without its zeros", "address", "Canvas's id", "a file that looks like Canvas's"])
def test_a_mark_from_gradescope_finds_its_row_in_canvas(fill, capsys, sid, email, file):
    from_gradescope(("Jan Doe", sid, email), file=file)
    assert [row[5] for row in fill(WITH_ADDRESSES)[3:]] == ["6", "", "3.00"]
    assert "gets the mark of" not in capsys.readouterr().out


@pytest.mark.parametrize("sid, email", [
    ("1002", "li@example.edu"), ("00124", "jan@example.edu"), ("", "zoe@home.example")],
    ids=["another's id in Canvas", "two students' rows", "a login like the address"])
def test_a_mark_from_gradescope_goes_to_no_row_that_may_be_anothers(fill, capsys, sid, email):
    from_gradescope(("Al Roe", "00125", ""), ("Li Na", sid, email))
    assert [row[5] for row in fill(WITH_ADDRESSES)[3:]] == ["", "", "6"]
    assert "Li Na has a mark, but no row in the sheet." in capsys.readouterr().out


def test_each_member_of_a_group_in_gradescope_finds_their_row_in_moodle(fill):
    from_gradescope(("Jan Doe", "73", "jan@example.edu"), ("Li Na", "A5", "li@home.example"))
    sheet = ("Identifier,Full name,ID number,Email address,Grade,Maximum Grade,Last modified (grade)\n"
             "Participant 71,Jan Doe,,jan@example.edu,{0},10,-\nParticipant 72,Jan Doe,,doe@example.edu,,10,-\n"
             "Participant 73,Li Na,a5,li@example.edu,{0},10,-\n")
    assert fill(sheet.format("")) == rows_of(sheet.format("6"))


def test_moodles_worksheet_gets_the_marks_of_its_own_lab_even_for_namesakes(fill, capsys):
    graded(MOODLE_FILES)
    assert fill(EMPTY_MOODLE) == rows_of(MOODLE.format("2", "7"))
    assert "Li Na (73) is in the sheet, but has no mark." in capsys.readouterr().out


GROUP_FILES = {"Team 1.1_72_assignsubmission_file/lab1.py": "6", "Team 1.1_72_assignsubmission_file/lab2.py": "1",
               "Default group_assignsubmission_file/lab1.py": "3"}
GROUPS = """\
Identifier,Full name,Group,Grade,Maximum Grade,Last modified (grade)
Participant 70,Al Roe,Team_1.1,{0},7.00,-
Participant 71,Jan Doe,Team_1.1,{0},7.00,-
Participant 72,Li Na,Default group,{1},7.00,-
Participant 73,Bo Ek,Team 11,,7.00,-
"""


def test_in_moodle_each_member_gets_the_groups_mark_and_not_the_student_whose_id_equals_the_groups(fill):
    graded(GROUP_FILES)
    assert fill(GROUPS.format("", ""), "Grades-NLP-Lab 1-55.csv") == rows_of(GROUPS.format("6", "3"))


@pytest.mark.parametrize("files, sheet, message", [
    (CANVAS_FILES, EMPTY_CANVAS.replace("10.00", "100.00"), "Give the assignment 10 points in Canvas"),
    (CANVAS_FILES, EMPTY_CANVAS.replace("Lab 10", "Lab 1 quiz"), "both 'Lab 1: Attention (41)' and 'Lab 1 quiz (42)'"),
    (CANVAS_FILES, EMPTY_CANVAS.replace("Lab", "Week").replace("lab", "week"), "Lab 1 has no column"),
    (CANVAS_FILES, EMPTY_CANVAS.replace('"Doe, Jan"', "Doe, Jan"), "has 10 cells, but the header has 9"),
    ({"anon_Ab3xZ_50001_lab1.py": "7"}, EMPTY_CANVAS, "while its grading is anonymous"),
    (CANVAS_FILES, EMPTY_MOODLE, "must come from Moodle's export"),
    (MOODLE_FILES, EMPTY_MOODLE.replace("Grade", "Bewertung"), "set your language to English"),
    (GROUP_FILES, GROUPS.format("", ""), "Put its lab, such as lab1, into the file's name"),
], ids=["maximum", "two columns", "no column", "ragged", "anonymous", "other platform", "language", "which lab"])
def test_a_sheet_that_doesnt_fit_is_refused_and_nothing_is_written(fill, capsys, files, sheet, message):
    graded(files)
    with pytest.raises(SystemExit, match="2"):
        fill(sheet)
    assert message in capsys.readouterr().err and not Path("upload.csv").exists()


@pytest.mark.parametrize("points, maximum, message", [("25", "10.00", "doejan has '25' under 'lab1 question'"),
                                                      ("2/3", "10.00", "Write a number from 0 to 3"),
                                                      ("1", "7.00", "its maximum is '7.00'")])
def test_points_that_cant_be_meant_are_refused(fill, capsys, points, maximum, message):
    graded(CANVAS_FILES)
    give_points("doejan", "lab1 question", points)
    with pytest.raises(SystemExit, match="2"):
        fill(EMPTY_CANVAS.replace("10.00", maximum))
    assert message in capsys.readouterr().err


def test_no_file_is_overwritten(fill, capsys):
    graded(CANVAS_FILES)
    with pytest.raises(SystemExit, match="2"):
        fill(EMPTY_CANVAS, name="upload.csv")
    assert "exists already" in capsys.readouterr().err and Path("upload.csv").read_text("utf-8-sig") == EMPTY_CANVAS
