"""Grade lab files, task by task.

    python labs/grade.py labs/lab1.py
    python labs/grade.py handed-in --csv marks.csv --feedback feedback

The last of lab1 to lab7 in a file's path says which lab it answers. The exit status is 0 if everything is right, 1 if
anything is wrong, and 2 if nothing could be graded. Grading runs the files, with your rights.
"""

import argparse
import json
import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from labs.grader import answer_key, feedback, hand_ins, marks_table
from labs.grader.marking import mark_all, results
from paraphrase_kit.writing import csv_text


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a file or notebook, a folder of them, or a pattern")
    parser.add_argument("--seed", type=int, help="where the inputs come from [a fresh one, which is printed]")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write a row for each student to this new file")
    parser.add_argument("--feedback", type=Path, metavar="FOLDER", help="write each student's text to this new folder")
    parser.add_argument("--json", action="store_true", help="print one JSON list, with a report for each file")
    parser.add_argument("--timeout", type=float, default=30, metavar="S", help="seconds of CPU time for each task [30]")
    return parser


def check_options(options: argparse.Namespace) -> None:
    if not 0 < options.timeout <= 3600:
        raise ValueError("--timeout must be above 0 and at most 3600.")
    if options.csv and options.csv == options.feedback:
        raise ValueError("--csv and --feedback need different names.")
    for output in filter(None, [options.csv, options.feedback]):
        if output.exists():
            raise ValueError(f"{output} exists already, and nothing is overwritten. Give a new name.")
        if not output.parent.is_dir():
            raise ValueError(f"there is no folder {output.parent} to write {output.name} in.")


def choose_seed(asked: int | None) -> int:
    if answer_key.has_solutions():
        return random.randrange(10**6) if asked is None else asked
    if not answer_key.PRACTICE.exists():
        raise ValueError("labs/solutions is missing. Restore it, and make the students' folder with labs/hand_out.py.")
    if asked not in (None, answer_key.practice()["seed"]):
        raise ValueError("the students' folder knows the right results for its own seed only. Leave out --seed.")
    return answer_key.practice()["seed"]


def main() -> int:
    feedback.print_in_utf8()
    parser = make_parser()
    options = parser.parse_args()
    try:
        check_options(options)
        seed = choose_seed(options.seed)
        found, others = hand_ins.find(options.paths)
    except (ValueError, OSError) as error:
        parser.error(feedback.printable(str(error)))
    skipped = [file for file in others if file.kind != "written"]
    for file in skipped:
        print(feedback.printable(marks_table.skipping(file)), file=sys.stderr)
    if not found and not (others and options.csv):  # those who handed in only an archive still get their rows
        parser.error("there is nothing to grade.")

    marked = []
    for hand_in, report in zip(found, mark_all(found, seed, options.timeout), strict=True):
        marked.append((hand_in.student, report))
        if not options.json:
            is_brief = options.csv or options.feedback
            print(feedback.summary(report) if is_brief else feedback.full_text(report), flush=True)

    students = marks_table.collect(marked, others)
    if options.json:
        print(json.dumps([report for _, report in marked], indent=1))
    if options.csv:
        text = csv_text(marks_table.table(students, seed))
        options.csv.write_text(text, "utf-8-sig", newline="")  # the byte-order mark tells Excel that it is UTF-8
    if options.feedback:
        marks_table.write_feedback(students, options.feedback)
    if len(found) > 1 or options.csv or options.feedback:
        print(f"Graded {len(found)} and skipped {len(skipped)}, with --seed {seed}.", file=sys.stderr)
    if not found:
        return 2
    return 0 if all(result["passed"] for _, report in marked for result in results(report)) else 1


if __name__ == "__main__":
    sys.exit(main())
