"""Run a student's file or notebook, and say where an error in it came from."""

import json
import re
import sys
import traceback
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

MAGIC = re.compile(r"^([ \t]*)[%!]+[a-zA-Z].*", re.M)  # a notebook's line for Jupyter or the shell, as in `!pip list`


def cells(path: Path) -> dict[str, str]:
    """The code in a file, by a name for each piece: the whole of a .py file, or each of a notebook's code cells."""
    if path.suffix.lower() != ".ipynb":
        return {str(path): decode_source(path.read_bytes())}
    found = {}
    for number, cell in enumerate(json.loads(path.read_bytes())["cells"], 1):
        if cell["cell_type"] == "code":
            found[f"{path}, cell {number}"] = MAGIC.sub(r"\1pass", "".join(cell["source"]))
    return found


def load(path: Path) -> dict[str, Any]:
    """The file's globals. It may import the modules beside it."""
    sys.path.insert(0, str(path.parent.resolve()))
    module = sys.modules["hand_in"] = ModuleType("hand_in")
    module.__file__ = str(path)
    for name, code in cells(path).items():
        exec(compile(code, name, "exec"), vars(module))
    return vars(module)


def describe(error: BaseException, path: Path) -> str:
    """An exception in one line, with the last place in the student's file that it came through."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(str(path))]
    message = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    if not frames:
        return message
    cell = frames[-1].filename.removeprefix(str(path))
    place = f"{frames[-1].lineno}{cell}"
    if isinstance(error, NotImplementedError):
        return f"It isn't written yet: line {place} raises NotImplementedError."
    return f"Line {place}: {message}"
