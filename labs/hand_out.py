"""Write the folder that students get: the project and the labs, with no solutions.

    python labs/hand_out.py ../paraphrase-course

Its grader checks their work against the numbers that the solutions gave for one seed.
"""

import argparse
import ast
import json
import random
import re
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from labs.grader import answer_key, course
from labs.grader.checking import ROOT

# Only what is named here is copied, so hand-ins, marks and runs that lie in the project's folder stay behind.
CONTENTS = [
    "paraphrase.py", "data.py", "gcn.py", "redecode.py", "metrics.py", "test_all.py", "paraphrase_kit/**/*.py",
    "README.md", "CHANGELOG.md", "CITATION.cff", "LICENSE", "Makefile", "pyproject.toml", "requirements*.txt",
    "docs/*.*", "results/**/*.*",
    "labs/__init__.py", "labs/grade.py", "labs/grader/**/*.py", "labs/lab[1-7].md", "labs/lab[1-7].py",
    "labs/experiments/*.py", "labs/pictures/*.svg", "labs/project/*.py", "labs/tour.ipynb",
]
FOR_TEACHERS = ROOT / "docs" / "teaching.md"  # it says that the project's own code shows answers
LINK = re.compile(r"\[([^][]+)\]\((?!\w+:|#)([^)#\s]+)[^)\s]*\)")  # in Markdown, to another file


def without_dead_links(page: Path) -> str:
    """The page's text. Of a link to a file that the students don't get, only the words are left."""
    return LINK.sub(lambda link: link[0] if (page.parent / link[2]).exists() else link[1], page.read_text("utf-8"))


def filled_in(lab: int) -> list[str]:
    """The tasks whose stub is gone from a starter, as it is after a teacher has tried the lab in place."""
    code = (ROOT / "labs" / f"lab{lab}.py").read_text("utf-8")
    stubs = set()
    for node in ast.parse(code).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and "raise NotImplementedError" in ast.unparse(node):
            stubs.add(node.name)
    return [name for name in course.tasks(lab) if name not in stubs]


def hand_out(folder: Path) -> None:
    if folder.exists():
        raise ValueError(f"{folder} exists already, and nothing is overwritten. Give a new name.")
    if not answer_key.has_solutions():
        raise ValueError("labs/solutions is missing, and the students' grader needs their results.")
    for lab in course.LABS:
        if names := filled_in(lab):
            raise ValueError(f"labs/lab{lab}.py has answers in it ({', '.join(names)}). Restore its stubs first.")

    practice = answer_key.practice_key(seed=random.randrange(10**6))
    for path in [path for pattern in CONTENTS for path in ROOT.glob(pattern) if path != FOR_TEACHERS]:
        copy = folder / path.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    for page in folder.rglob("*.md"):
        page.write_text(without_dead_links(page), "utf-8")
    (folder / answer_key.PRACTICE.relative_to(ROOT)).write_text(json.dumps(practice), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a folder that doesn't exist yet")
    folder = parser.parse_args().folder
    try:
        hand_out(folder)
    except (ValueError, OSError) as error:
        parser.error(str(error))
    print(f"The students' folder is {folder}. They start at docs/labs.md.")


if __name__ == "__main__":
    main()
