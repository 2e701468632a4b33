"""Sort the files to be graded: the hand-ins, their helper modules, the written parts, and the rest.

Two rules hold in any layout. Nobody is marked on another student's file, and every file that someone handed in leads
to a row. So where the paths leave it open whether two files are one student's, they count as two students'.
"""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from labs.grader import course, exports
from labs.grader.checking import ROOT
from labs.grader.exports import CODE, Student, Upload, is_hidden, lab_named
from labs.grader.loading import Modules, cells

DOCUMENTS = ".txt", ".md", ".pdf", ".doc", ".docx", ".odt", ".rtf", ".pages", ".tex", ".html"
ARCHIVES = ".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"


class HandIn(NamedTuple):
    path: Path
    lab: int
    student: Student
    late: bool
    modules: Modules


class SortedFile(NamedTuple):
    upload: Upload
    kind: Literal["answers", "helper", "written", "document", "hidden", "other"]  # a document may be a written part
    lab: int | None = None
    reason: str = ""  # why it isn't marked


class Code(NamedTuple):
    defines: set[str]
    imports: set[str]
    is_readable: bool


def expand(argument: str) -> list[Path]:
    """A file or a folder stands for itself. Anything else is a pattern, which a shell may have left as it is."""
    if Path(argument).exists():
        return [Path(argument)]
    matches = sorted(glob.glob(argument, recursive=True))
    if not matches:
        raise ValueError(f"there is no file {argument}.")
    return [Path(match) for match in matches]


def walk(path: Path) -> Iterator[Path]:
    """Every file under a folder. A hidden or linked folder in it is listed, but not opened."""
    if not path.is_dir():
        yield path
        return
    for entry in sorted(path.iterdir()):
        if is_hidden(entry) or entry.is_symlink():
            yield entry
        else:
            yield from walk(entry)


def is_code(path: Path) -> bool:
    return path.suffix.lower() in CODE and not is_hidden(path) and path.is_file()


def code_of(path: Path) -> Code:
    """Nothing if the file can't be read: grading it will say why."""
    try:
        text = "\n".join(cells(path).values())
    except (OSError, ValueError, SyntaxError, KeyError, TypeError):
        text = ""
    imports = set(re.findall(r"^[ \t]*from (\w+)", text, re.M))
    for listed in re.findall(r"^[ \t]*import (.+)", text, re.M):
        imports.update(re.findall(r"(?:^|,)\s*(\w+)", listed))
    return Code(set(re.findall(r"^(?:def|class) (\w+)", text, re.M)), imports, bool(text))


def share_defined(code: Code, lab: int) -> float:
    """How many of the lab's tasks the file defines, from 0 to 1."""
    return len(code.defines & set(course.tasks(lab))) / len(course.tasks(lab))


def module_names(upload: Upload) -> dict[str, str]:
    """The names under which it may be imported, each with what stands before it: kim_tools.py may be kim's tools.py."""
    stem = Path(upload.name).stem
    names = {stem: ""}
    if not upload.students[0].platform:
        names |= {stem[gap.end():]: stem[:gap.start()] for gap in re.finditer("[-_ ]", stem)}
    return names


def sort_code(upload: Upload, code: Code, imported: set[str]) -> SortedFile:
    """It answers the last lab that its path names. If that names none, the lab of which it defines most tasks."""
    named = lab_named(upload.path)
    lab = named or max(course.LABS, key=lambda lab: share_defined(code, lab))
    share = share_defined(code, lab)
    if share > 0.5:
        return SortedFile(upload, "answers", lab)
    if (imported - code.imports) & module_names(upload).keys():
        return SortedFile(upload, "helper", named, "it is a helper module, which a file beside it imports")
    if not named:
        reason = f"its path has none of lab1 to lab{len(course.LABS)}, and it doesn't define most of any lab's tasks"
        return SortedFile(upload, "other", None, reason)
    if code.is_readable and share == 0 and not lab_named(upload.path.name):
        return SortedFile(upload, "other", lab, f"it defines none of lab {lab}'s tasks")
    return SortedFile(upload, "answers", lab)


def sort_other(upload: Upload) -> SortedFile:
    path = upload.path
    lab = lab_named(path)
    if is_hidden(path):
        return SortedFile(upload, "hidden", lab, "it is hidden, or a program's own copy")
    if not path.is_file():
        return SortedFile(upload, "other", lab, "it is a link that leads to no file")
    if path.suffix.lower() in ARCHIVES:
        return SortedFile(upload, "other", lab, "it is an archive, so unpack it first")
    if path.suffix.lower() not in DOCUMENTS:
        return SortedFile(upload, "other", lab, "it is no .py file, no notebook and no document")
    if lab_named(upload.name):
        return SortedFile(upload, "written", lab)
    return SortedFile(upload, "document", lab, "it is a document whose name has no lab in it")


def uploader(upload: Upload) -> tuple[Path, str]:
    """Its folder. Where a platform has put a whole class there, its student too."""
    student = upload.students[0]
    return upload.path.absolute().parent, f"{student.key} {student.id}" if student.platform else ""


def sort_files(uploads: list[Upload]) -> list[SortedFile]:
    codes = {upload.path: code_of(upload.path) for upload in uploads if is_code(upload.path)}
    imported: dict[tuple[Path, str], set[str]] = defaultdict(set)
    for upload in uploads:
        if upload.path in codes:
            imported[uploader(upload)] |= codes[upload.path].imports
    return [sort_code(upload, codes[upload.path], imported[uploader(upload)]) if upload.path in codes
            else sort_other(upload) for upload in uploads]


def owner(file: SortedFile, students: set[str], in_folder: set[str]) -> str:
    """Whose a file is that no platform named, and that is no hand-in.

    `students` are the names of the hand-ins that no platform named, and `in_folder` those of them beside the file.
    """
    name = file.upload.students[0].name
    if name in students:
        return name
    if file.kind == "helper" and len(in_folder) == 1:
        return min(in_folder)

    def inside(folder: str) -> list[str]:
        return [student for student in students if student.startswith(f"{folder}/")]

    for gap in reversed(list(re.finditer("[-_ /]", name))):
        start = name[:gap.start()]
        # kim_tools.py is kim's, but kim_lee.zip may be all that Kim Lee handed in. kim/notes.pdf is kim's too.
        if start in students and (file.kind == "helper" or (gap[0] == "/" and not inside(start))):
            return start
    return inside(name)[0] if len(inside(name)) == 1 else name  # kim/lab1.txt goes with kim/answers.py


def with_owners(files: list[SortedFile]) -> list[SortedFile]:
    in_folder = defaultdict(set)
    for file in files:
        if file.kind == "answers" and not file.upload.students[0].platform:
            in_folder[uploader(file.upload)].add(file.upload.students[0].name)
    students = set().union(*in_folder.values())

    owned = []
    for file in files:
        if not file.upload.students[0].platform:
            name = owner(file, students, in_folder[uploader(file.upload)])
            file = file._replace(upload=file.upload._replace(students=[Student(name, name)]))
        owned.append(file)
    return owned


def with_namesakes_apart(files: list[SortedFile]) -> list[SortedFile]:
    """Two ids under one name in one lab are two students. Moodle doesn't say whose the other labs are, so under that
    name each id gets a row of its own. An id whose files name no lab may be a namesake's too."""
    labs: dict[str, dict[str, set[int]]] = defaultdict(dict)  # by name and id
    for file in files:
        student = file.upload.students[0]
        if student.platform == "Moodle":
            labs[student.name].setdefault(student.id, set()).update(filter(None, [file.lab]))

    apart = []
    for file in files:
        student = file.upload.students[0]
        if student.platform == "Moodle" and len(ids := labs[student.name]) > 1:
            handed_in = [lab for of_an_id in ids.values() for lab in of_an_id]
            if len(handed_in) > len(set(handed_in)) or not ids[student.id]:
                student = student._replace(key=f"{student.name}_{student.id}")
                file = file._replace(upload=file.upload._replace(students=[student]))
        apart.append(file)
    return apart


def modules_of(hand_in: Upload, modules: list[Upload], everyones: frozenset[str]) -> Modules:
    """The student's own modules are those of their row, and any in a folder that bears their name."""
    student = hand_in.students[0].name
    own = [module for module in modules
           if module.students == hand_in.students or module.students[0].name.startswith(f"{student}/")]
    by_name = {}
    for module in own:
        for name, before in module_names(module).items():
            is_theirs = not before or exports.without_lab(before) == student.rpartition("/")[2]
            if is_theirs and uploader(module) == uploader(hand_in):
                by_name[name] = module.path.absolute()
    return Modules(by_name, frozenset(os.path.realpath(module.path) for module in own), everyones)


def find(arguments: list[str]) -> tuple[list[HandIn], list[SortedFile]]:
    """A hand-in for each file of answers and each of its students, and all the other files."""
    exports.canvas_export.cache_clear()
    given = [path for argument in arguments for path in expand(argument)]
    top = Path(os.path.commonpath([os.path.abspath(path if path.is_dir() else path.parent) for path in given]))
    asked = {os.path.abspath(file): file for path in given for file in walk(path)}  # each once

    # A file gets the same marks if it is graded alone, so the code beside it is sorted too.
    folders = sorted({path.parent for path in asked.values()})
    beside = {os.path.abspath(path): path for folder in folders for path in sorted(folder.iterdir()) if is_code(path)}
    paths = [*asked.values(), *(beside[place] for place in beside if place not in asked)]
    uploads = [exports.identify(path, top) for path in paths if path.name != exports.METADATA]
    files = with_namesakes_apart(with_owners(sort_files(uploads)))

    modules = [file.upload for file in files if file.upload.path.suffix == ".py"]
    real_paths = [Path(os.path.realpath(module.path)) for module in modules]
    everyones = frozenset(str(path) for path in real_paths if path.parent not in (ROOT, ROOT / "labs"))

    hand_ins = []
    others = []
    for file in files:
        upload = file.upload
        if os.path.abspath(upload.path) not in asked:
            continue
        if file.kind == "answers" and file.lab:
            own = modules_of(upload, modules, everyones)
            hand_ins += [HandIn(upload.path, file.lab, student, upload.late, own) for student in upload.students]
        else:
            others.append(file)
    return hand_ins, others
