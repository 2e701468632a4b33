"""From a platform's export to a row for each student. The exports are synthetic: a file starts with its points."""

import pytest
from hand_in_files import as_its_file_says, graded, solution, write

from labs.grader import course, hand_ins
from labs.grader.attempt import Verdict
from labs.grader.loading import NOT_THEIRS


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cells(rows, *columns):
    return [tuple(row[column].replace("\\", "/") for column in columns) for row in rows]


def test_canvas_gives_one_row_for_each_student_with_the_id():
    result = graded({"doejan_1001_50001_lab3.py": "7", "doejan_1001_50377_lab4.py": "5",
                     "doejan_LATE_1001_50412_lab1-2.py": "6", "doejan_1001_50002_lab3.txt": "An answer.",
                     "doejan_1002_50003_lab3.py": "2", "van_der_zoë_1003_50004_Lab 3/code/answers.py": "3\ndef bleu"})
    assert cells(result.rows, "student", "id", "lab1 total", "lab3 total", "lab4 total", "note") == [
        ("doejan", "1001", "6", "7", "5", ""), ("doejan", "1002", "", "2", "", ""),
        ("van_der_zoë", "1003", "", "3", "", "")]
    assert cells(result.rows[:1], "lab1 file", "lab1 late", "lab3 late", "lab1 question", "lab3 question") == [
        ("export/doejan_LATE_1001_50412_lab1-2.py", "late", "", "", "")]
    assert result.texts == ["doejan_1001.txt", "doejan_1002.txt", "van_der_zoë_1003.txt"]


def test_moodle_joins_a_students_labs_by_name_since_each_assignment_has_its_own_ids():
    result = graded({"Lab 1/Jan Doe_7001_assignsubmission_file/lab1.py": "7",
                     "Lab 2/Jan Doe_7042_assignsubmission_file_/answers.py": "4\ndef gate",
                     "Jan Doe_7090_assignsubmission_file_lab3.py": "3",
                     "Lab 4/Jan Doe_7133_assignsubmission_file/lab4.zip": ""})
    assert cells(result.rows, "student", "id", "lab1 total", "lab2 total", "lab3 total") == [
        ("Jan Doe", "7001 7042 7090 7133", "7", "4", "3")]
    assert "lab4.zip: it is an archive" in result.rows[0]["note"]
    assert result.texts == ["Jan Doe.txt"]


def test_two_moodle_students_of_one_name_never_share_a_row():
    result = graded({"Jan Doe_7001_assignsubmission_file/lab1.py": "7", "Jan Doe_7001_assignsubmission_file/a.txt": "",
                     "Jan Doe_7002_assignsubmission_file/lab1.py": "1",
                     "Jan Doe_7050_assignsubmission_file/lab2.py": "4"})
    assert cells(result.rows, "id", "lab1 total", "lab2 total") == [("7001", "7", ""), ("7002", "1", ""),
                                                                    ("7050", "", "4")]
    assert all("Several students have this name" in row["note"] for row in result.rows)


FIRST = """---
submission_123456:
  :submitters:
  - :name: Jan Doe
    :sid: 00123
    :email: jan@example.edu
  - :name: "=Zoë/Roe"
    :sid:
  :created_at: !ruby/object:ActiveSupport::TimeWithZone
    utc: 2026-01-05 09:00:00.000000000 Z
...
submission_123457:
  :submitters:
  - :name: No
    :email: no@example.edu
"""
SECOND = "submission_200001:\n  :submitters:\n  - :name: Jan Doe\n    :sid: '00123'\n    :email: jan@example.edu\n"


def test_gradescope_gives_each_member_of_a_group_the_marks_with_their_name_id_and_address():
    result = graded({"a/submission_metadata.yml": FIRST, "a/submission_123456/lab1.py": "6",
                     "a/submission_123457/notes.pdf": "",
                     "b/submission_metadata.yml": SECOND, "b/submission_200001/code/lab2.py": "7"})
    assert cells(result.rows, "student", "id", "email", "lab1 total", "lab2 total") == [
        ("'=Zoë/Roe", "", "", "6", ""), ("Jan Doe", "00123", "jan@example.edu", "6", "7"),
        ("No", "", "no@example.edu", "", "")]
    assert "notes.pdf: it is a document" in result.rows[2]["note"]
    assert result.texts == ["_Zoë_Roe_submission_123456.txt", "jan@example.edu.txt", "no@example.edu.txt"]
    assert result.reports[0]["id"] == "00123" and "metadata" not in result.messages


@pytest.mark.parametrize("metadata, message", [(SECOND, "doesn't say who handed in submission_1"),
                                               ("a: [", "Export it again"), ("- a", "Export it again")])
def test_gradescope_metadata_that_doesnt_fit_is_refused(tmp_path, metadata, message):
    write(tmp_path, {"submission_metadata.yml": metadata, "submission_1/lab1.py": ""})
    with pytest.raises(ValueError, match=message):
        hand_ins.find([str(tmp_path)])


def test_the_best_of_a_students_files_counts_and_at_a_tie_the_one_that_was_on_time():
    result = graded({"ann_1_10_lab1.py": "3", "ann_LATE_1_20_lab1-1.py": "5",
                     "bo_LATE_2_21_lab1-1.py": "4", "bo_2_11_lab1.py": "4",
                     "kim/lab1.py": "2", "kim/Copy of lab1 v2.py": "6", "kim_lab1_final.py": "1"})
    assert cells(result.rows, "student", "lab1 total", "lab1 file", "lab1 late") == [
        ("ann", "5", "export/ann_LATE_1_20_lab1-1.py", "late"), ("bo", "4", "export/bo_2_11_lab1.py", ""),
        ("kim", "6", "export/kim/Copy of lab1 v2.py", "")]
    assert "ann_1_10_lab1.py was also handed in and got 3." in result.rows[0]["note"]


@pytest.mark.parametrize("path, student, lab", [
    ("kim/lab3_colab2.py", "kim", 3), ("KimLab3.py", "Kim", 3), ("lab3/kim/colab2.py", "kim", 3),
    ("group a/lab3_kim.py", "group a/kim", 3), ("lab_03-17.py", "17", 3), ("kim/Untitled.py", "kim/Untitled", 3)])
def test_any_other_path_names_the_student_and_the_lab(tmp_path, monkeypatch, path, student, lab):
    write(tmp_path / "lab2", {path: solution(3)})
    monkeypatch.chdir(tmp_path / "lab2")  # the working folder's name doesn't count
    (found,), _ = hand_ins.find(["."])
    assert (found.student.name, found.lab) == (student, lab)


def test_a_pattern_reaches_every_depth(tmp_path):
    write(tmp_path, dict.fromkeys(["a_lab1.py", "b/lab1.py", "c/d/lab1.py", "c/d/e/f_lab1.py"], ""))
    found, skipped = hand_ins.find([f"{tmp_path}/**/*.py"])
    assert [hand_in.student.name for hand_in in found] == ["a", "b", "c/d/e/f", "c/d"]
    assert skipped == []


def test_each_skipped_file_is_named_with_its_reason():
    result = graded({"kim/lab1.py": "1", "kim/.ipynb_checkpoints/lab3-checkpoint.ipynb": "", "late_lab3.zip": "",
                     "plot.png": "", "answers.py": "print(1)", "lab3/scratch.py": "print(1)"})
    assert result.messages.replace("\\", "/").splitlines()[:-1] == [
        "Skipped export/answers.py: its path has none of lab1 to lab7, and it doesn't define most of any lab's tasks.",
        "Skipped export/kim/.ipynb_checkpoints: it is hidden, or a program's own copy.",
        "Skipped export/lab3/scratch.py: it defines none of lab 3's tasks.",
        "Skipped export/late_lab3.zip: it is an archive, so unpack it first.",
        "Skipped export/plot.png: it is no .py file, no notebook and no document."]
    assert [result.rows[1][f"lab1 {name}"] for name in course.tasks(1)] == list("1000000")


def test_a_file_whose_process_never_starts_gets_no_marks_and_no_zero_and_the_others_are_marked():
    failures = {"ann_lab1.py": 2, "bo_lab1.py": 1}

    def unreliable(attempt, timeout):
        failures[attempt.path.name] -= 1
        return (Verdict("unstarted"), []) if failures[attempt.path.name] >= 0 else as_its_file_says(attempt, timeout)

    rows = graded({"ann_lab1.py": "7", "bo_lab1.py": "7"}, unreliable).rows
    assert cells(rows, "student", "lab1 total") == [("ann", ""), ("bo", "7")]
    assert "grade it again" in rows[0]["note"]


@pytest.mark.parametrize("prefix, student, id, late", [
    ("anon_Ab3xZ", "anon_Ab3xZ", "Ab3xZ", ""), ("LATE_anon_23456", "anon_23456", "23456", "late"),
    ("शर्माप्रिया_1001", "शर्माप्रिया", "1001", ""), ("mu\u0308llerjo_1001", "müllerjo", "1001", ""),
    ("team_7_1001", "team_7", "1001", ""), ("team_7_LATE_1001", "team_7", "1001", "late"),
    ("7_1001", "7", "1001", "")])
def test_every_kind_of_canvas_name_gives_one_row(prefix, student, id, late):
    rows = graded({f"{prefix}_50001_lab1.py": "7", f"{prefix}_50002_lab2.py": "5", f"{prefix}_text.html": ""}).rows
    assert cells(rows, "student", "id", "lab1 total", "lab2 total", "lab1 late") == [(student, id, "7", "5", late)]


def test_the_numbers_of_the_classs_files_tell_a_number_in_a_name_from_one_in_a_files_name():
    rows = graded({"ann_12_50001_20231234_lab1.py": "1", "bo_1002_50002_1_lab1.py": "2", "cy_1003_50003_lab1.py": "3",
                   "cs_2024_1004_50004_lab1.py": "4", "di_1005_50005_lab1.py": "5"}).rows
    assert cells(rows, "student", "id") == [("ann", "12"), ("bo", "1002"), ("cs_2024", "1004"), ("cy", "1003"),
                                            ("di", "1005")]


@pytest.mark.parametrize("first, second", [
    ("lab1.py", "lab1 (1).py"), ("lab1.py", "lab1_final.py"), ("drive/Copy of lab1.py", "drive/Copy of lab1 (1).py"),
    ("wu_v00123_lab1.py", "wu_v00456_lab1.py"),
    ("upload_20260115_103000_kim_lab1.py", "upload_20260115_114500_lee_lab1.py"),
    ("spring_2026_10_all/kim/lab1.py", "spring_2026_10_all/lee/lab1.py"),
    ("Participant_71_assignsubmission_file/lab1.py", "Participant_72_assignsubmission_file/lab1.py"),
    ("anon_Ab3xZ_50001_lab1.py", "anon_aB3xZ_50002_lab1.py")])
def test_files_that_may_be_two_students_keep_their_own_marks_and_feedback(first, second):
    result = graded({first: "7", second: "2"})
    assert set(cells(result.rows, "lab1 file", "lab1 total")) == {(f"export/{first}", "7"), (f"export/{second}", "2")}
    assert len(result.texts) == 2


@pytest.mark.parametrize("marked, other", [
    ("Jan Doe_71_assignsubmission_file/lab1.py", "Jan Doe_72_assignsubmission_file/lab1.zip"),
    ("Jan Doe_71_assignsubmission_file/lab1.py", "Jan Doe_72_assignsubmission_file/work.zip"),
    ("Team 1_5_assignsubmission_file/lab1.py", "Default group_assignsubmission_file/lab1.zip"),
    ("Jan Doe_71_assignsubmission_file/lab1.py", "Li Na_72_assignsubmission_onlinetext/onlinetext.html"),
    ("doejan_1001_50001_lab1.py", "lina_1002_link.html"), ("kim_lab1.py", "kim_lee_lab1.zip"),
    ("kim/lab1.py", "lee/work.rar"), ("a/kim_lab1.py", "a/lee.py")])
def test_whoever_handed_in_nothing_that_can_be_marked_has_a_row_that_names_their_file(marked, other):
    rows = graded({marked: "7", other: "", ".DS_Store": ""}).rows
    (none, note), (seven, _) = sorted(cells(rows, "lab1 total", "note"))
    assert (none, seven) == ("", "7") and f"Skipped export/{other}" in note


def test_the_teacher_is_told_of_an_import_that_was_refused():
    def refused(attempt, timeout):
        return Verdict("wrong", "It is wrong."), [f"tools.py {NOT_THEIRS}."] * (attempt.path.name == "kim_lab1.py")

    kim, lee = graded({"kim_lab1.py": "", "lee_lab1.py": ""}, refused).rows
    assert "move both into one folder" in kim["note"] and lee["note"] == ""


def test_a_stray_starter_in_a_classs_folder_takes_nobodys_row():
    rows = graded({"a/lab1.py": "0", "a/kim_lab1.py": "7", "a/lee_lab1.zip": ""}).rows
    assert cells(rows, "student", "lab1 total") == [("a", "0"), ("a/kim", "7"), ("a/lee", "")]


def test_an_export_of_archives_alone_still_gives_the_rows():
    result = graded({"ann_1_10_lab1.zip": "", "bo_2_11_lab1.zip": ""})
    assert cells(result.rows, "student", "id") == [("ann", "1"), ("bo", "2")] and result.status == 2


def test_a_students_other_files_make_no_rows_of_their_own():
    rows = graded({"kim/lab1.py": "7\nimport os, tools as t", "kim/tools.py": "", "kim/out/plot.png": "",
                   "lee_lab1.py": "3\nfrom tools import f", "lee_tools.py": "", "lee_lab1.txt": ""}).rows
    assert cells(rows, "student", "lab1 total", "note") == [("kim", "7", ""), ("lee", "3", "")]


def test_moodles_default_group_has_a_row_like_any_group():
    rows = graded({"Default group_assignsubmission_file/lab1.py": "7", "Team 7_12_assignsubmission_file_lab1.py": "3",
                   "Default group_assignsubmission_file_lab2.py": "5"}).rows
    assert cells(rows, "student", "id", "lab1 total", "lab2 total") == [("Default group", "", "7", "5"),
                                                                        ("Team 7", "12", "3", "")]


def test_the_table_says_whether_the_written_part_came_and_where_it_is():
    result = graded({"ann_1_10_lab7.py": "7", "ann_1_11_lab7.txt": "", "ann_1_12_requirements.txt": "",
                     "bo_2_13_lab7.py": "7", "cy_3_14_Lab 7 answer.docx": "", "cy_3_15_lab1.py": "7",
                     "di_4_16_lab7.py": "7", "di_4_17_report.pdf": "", "kim/Lab 7/answers.py": "1\ndef positions",
                     "kim/lab7.txt": ""})
    assert cells(result.rows, "student", "lab1 written", "lab7 written") == [
        ("ann", "", "export/ann_1_11_lab7.txt"), ("bo", "", "missing"),
        ("cy", "missing", "export/cy_3_14_Lab 7 answer.docx"), ("di", "", "perhaps export/di_4_17_report.pdf"),
        ("kim/answers", "", "export/kim/lab7.txt")]
    assert "lab7.txt" not in result.messages


def test_the_columns_that_the_table_always_had_keep_their_places():
    (row,) = graded({"kim_lab1.py": "7"}).rows
    of_the_lab = [f"lab1 {name}" for name in [*course.tasks(1), "total", "question", "file", "late"]]
    assert list(row) == ["student", "id", "email", *of_the_lab, "seed", "note", "lab1 written"]
