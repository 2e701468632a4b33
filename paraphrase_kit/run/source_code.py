"""The text of the code that trains a run. The run keeps a copy, which is for people to read and is never imported.

Its fingerprint keeps apart, in `compare`, runs that were trained in different ways.
"""

import ast
import hashlib
import inspect
import sys
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import nn

from paraphrase_kit.messages import note
from paraphrase_kit.settings import Settings
from paraphrase_kit.writing import write_text

Files = dict[str, str]  # each text by its path in the project
SHARED = ["paraphrase", "data", "paraphrase_kit.models.build"]
BY_PAPER = {"A": ["gcn", "paraphrase_kit.models.gcn_additions", "paraphrase_kit.models.luong"],
            "B": ["redecode", "paraphrase_kit.models.redecode_additions"]}
NOT_OWN = ("builtins", "torch", "gcn", "redecode", "paraphrase_kit")


def our_files(settings: Settings) -> Files:
    files = {}
    for module in SHARED + BY_PAPER[settings.paper]:
        files[module.replace(".", "/") + ".py"] = inspect.getsource(sys.modules[module])
    return files


def own_classes(model: nn.Module) -> Files:
    """Of a user's own files we take only the model's classes."""
    kinds = {kind for module in model.modules() for kind in type(module).__mro__}
    texts = sorted(text_of(kind) for kind in kinds if kind.__module__.split(".")[0] not in NOT_OWN)
    return {"your_classes.txt": "\n".join(texts)} if texts else {}


def text_of(thing: Any) -> str:
    """A notebook keeps the text of a class's methods, but not of the class. Python's prompt keeps neither."""
    with suppress(OSError, TypeError, SyntaxError):
        text = textwrap.dedent(inspect.getsource(thing))
        ast.parse(text)
        return text
    return "".join(map(text_of, filter(inspect.isfunction, vars(thing).values())))


def syntax(node: Any) -> Any:
    """A syntax tree as plain values, without its docstrings. Unlike `ast.dump`, it is the same in each Python."""
    if isinstance(node, list):
        return [syntax(item) for item in node if not (type(item) is ast.Expr and type(item.value) is ast.Constant)]
    if isinstance(node, ast.AST):
        return type(node).__name__, {name: syntax(value) for name, value in ast.iter_fields(node)
                                     if value not in (None, [])}
    return node


def fingerprint(*texts: str) -> str:
    """Comments and layout don't count."""
    return hashlib.sha256(ascii([syntax(ast.parse(text)) for text in texts]).encode()).hexdigest()[:12]


def keep(run: Path, files: Files, saved: Mapping[str, Any] | None) -> str:
    """Copy the files into the run. Returns the fingerprint of each version that has trained it, joined by +."""
    version = fingerprint(*files.values())
    versions = saved.get("code", "unrecorded").split("+") if saved else []
    if version in versions[-1:]:
        return "+".join(versions)
    for name, text in files.items():
        write_text(run / "code" / version / name, text)
    if versions:
        note(f"The code has changed since {run} began, so `compare` will keep it apart from runs of one version.")
    return "+".join([*versions, version])


def last_copy(run: Path, info: Mapping[str, Any]) -> Path:
    """The folder of the code that last trained a run. Up to format 4 there is none."""
    return run / "code" / info.get("code", "unrecorded").split("+")[-1]


def kept_files(folder: Path) -> Files:
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in sorted(folder.rglob("*.py"))}


def changed_files(folder: Path, files: Files) -> list[str]:
    """Those that differ from their copies in a run's folder, by more than comments."""
    kept = [name for name in files if (folder / name).exists()]
    return [name for name in kept if fingerprint(files[name]) != fingerprint((folder / name).read_text("utf-8"))]
