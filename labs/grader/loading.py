"""Read a student's file or notebook, run its statements, and say where an error in it came from."""

import __future__

import ast
import builtins
import copy
import json
import os
import re
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from paraphrase_kit.messages import is_out_of_memory

# A line for Jupyter or the shell: `! pip list`, `%time f()`, `files = !ls`, `pip install torch` or `torch.cat?`
MAGIC = re.compile(r"([ \t]*)((\w+\s*=\s*)?[%!?]|(pip|conda|cd|ls) |[\w.]+\?)")
NOT_THEIRS = "lies among several students' files, and its name doesn't say that it is this student's"
Import = ast.Import | ast.ImportFrom


class Statement(NamedTuple):
    """One at the top level of a file or a cell."""
    node: ast.stmt
    cell: str

    def is_definition(self) -> bool:
        """A def, a class or an import, even inside a `try`."""
        return any(isinstance(part, ast.FunctionDef | ast.ClassDef | Import) for part in ast.walk(self.node))


class Modules(NamedTuple):
    """The .py files that were handed in, as one student sees them."""
    by_name: dict[str, Path]   # their own beside the hand-in, so that `import tools` finds doejan_1001_50002_tools.py
    own: frozenset[str]        # the real paths of all of theirs
    everyones: frozenset[str]  # and of the whole class's


class HelperLoader(SourceFileLoader):
    """Runs a student's helper module, and goes on after an error, as in their hand-in."""

    def __init__(self, name: str, path: str, notes: list[str]) -> None:
        super().__init__(name, path)
        self.notes = notes

    def exec_module(self, module: ModuleType) -> None:
        path = Path(self.path)
        statements, _ = read(path)
        for statement in statements:
            if fault := execute(statement, module, path):
                self.notes.append(f"In {path.name}: {fault}")


class OwnModulesOnly(NamedTuple):
    """Finds modules as Python does, but never a classmate's, whatever the student's code puts on sys.path."""
    modules: Modules
    notes: list[str]

    def is_anothers(self, spec: ModuleSpec | None) -> bool:
        file = os.path.realpath(spec.origin) if spec and spec.origin else ""
        return file in self.modules.everyones and file not in self.modules.own

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        folders = [folder for folder in (sys.path if path is None else path)
                   if not self.is_anothers(PathFinder.find_spec(name, [folder]))]
        spec = PathFinder.find_spec(name, folders)
        if spec is None and name in self.modules.by_name:
            spec = spec_from_file_location(name, self.modules.by_name[name])
        if spec is None and PathFinder.find_spec(name, path):
            raise ModuleNotFoundError(f"{name}.py {NOT_THEIRS}.")
        if spec and spec.origin and os.path.realpath(spec.origin) in self.modules.own:
            spec.loader = HelperLoader(name, spec.origin, self.notes)
        return spec


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def cells(path: Path) -> dict[str, str]:
    """The code in a file, by a name for each piece: the whole of a .py file, or each of a notebook's code cells."""
    if not is_notebook(path):
        return {str(path): decode_source(path.read_bytes())}
    found = {}
    for number, cell in enumerate(json.loads(path.read_bytes())["cells"], 1):
        if cell["cell_type"] == "code":
            found[f"{path}, cell {number}"] = "".join(cell["source"])
    return found


def place(path: Path, cell: str, line: int | None) -> str:
    """As in "line 2, cell 3"."""
    return f"line {line}{cell.removeprefix(str(path))}"


def parse(code: str, cell: str) -> tuple[ast.Module, list[int]]:
    """The code without its lines for Jupyter or the shell, and the numbers of those lines."""
    lines = code.split("\n")
    left_out: list[int] = []
    while True:
        try:
            return ast.parse("\n".join(lines), cell), left_out
        except SyntaxError as error:
            number = min(error.lineno or 1, len(lines))
            magic = MAGIC.match(lines[number - 1])
            if not magic:
                raise
            lines[number - 1] = magic[1] + "pass"
            left_out.append(number)


def one_import_each(node: ast.stmt) -> list[ast.stmt]:
    """`import pandas, math` as two statements, so that one can run without the other."""
    if not isinstance(node, Import):
        return [node]
    parts: list[ast.stmt] = []
    for alias in node.names:
        part = copy.copy(node)
        part.names = [alias]
        parts.append(part)
    return parts


class UnusedImportRemover(ast.NodeTransformer):
    """Takes out of one function the imports that it doesn't use."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self.used = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
        self.used |= {name for node in ast.walk(function) if isinstance(node, ast.Global) for name in node.names}

    def visit_Import(self, node: Import) -> ast.stmt:
        node.names = [alias for alias in node.names if (alias.asname or alias.name).split(".")[0] in self.used]
        return node if node.names else ast.copy_location(ast.Pass(), node)

    visit_ImportFrom = visit_Import


def top_level(module: ast.Module) -> list[ast.stmt]:
    """Its statements, in a form in which no unused import can make one of them fail."""
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef):
            UnusedImportRemover(node).visit(node)
    return [part for node in module.body for part in one_import_each(node)]


def read(path: Path) -> tuple[list[Statement], list[str]]:
    """The file's statements, and a note on each part of it that isn't Python."""
    statements = []
    notes = []
    for cell, code in cells(path).items():
        try:
            module, left_out = parse(code, cell)
        except SyntaxError as error:
            if not is_notebook(path):
                raise
            notes.append(f"Left out a cell with a syntax error, at {place(path, cell, error.lineno)}: {error.msg}.")
            continue
        statements += [Statement(node, cell) for node in top_level(module)]
        notes += [f"Left out {place(path, cell, line)}, which is for Jupyter or the shell." for line in left_out]
    return statements, notes


def new_module(path: Path, modules: Modules, notes: list[str]) -> ModuleType:
    """For the file to run in. It may import its student's other files, whose errors are added to the notes."""
    sys.path.insert(0, str(path.parent.resolve()))
    sys.meta_path.insert(sys.meta_path.index(PathFinder), OwnModulesOnly(modules, notes))
    module = sys.modules["hand_in"] = ModuleType("hand_in")
    module.__file__ = str(path)
    vars(module).update({name: value for name, value in vars(builtins).items() if not name.startswith("_")})
    return module


def execute(statement: Statement, module: ModuleType, path: Path) -> str:
    """Run it in the module, and return a note if it fails."""
    try:
        code = compile(ast.Module([statement.node], []), statement.cell, "exec", __future__.annotations.compiler_flag)
        exec(code, vars(module))
    except (Exception, SystemExit) as error:
        if is_out_of_memory(error):  # what it has filled would leave no room for the tasks
            raise
        return f"Went on after an error. {describe(error, path)}"
    return ""


def describe(error: BaseException, path: Path) -> str:
    """An exception in one line, with the last place in the student's file that it came through."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(str(path))]
    message = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    if not frames:
        return message
    where = place(path, frames[-1].filename, frames[-1].lineno)
    if isinstance(error, NotImplementedError):
        return f"It isn't written yet: {where} raises NotImplementedError."
    return f"{where.capitalize()}: {message}"
