"""The text of the code that trains a run. The run keeps a copy, which is for people to read and is never imported.

Its fingerprint keeps apart, in `compare`, runs that were trained in different ways.
"""

import ast
import hashlib
import inspect
import sys
import textwrap
from collections.abc import Callable, Mapping
from pathlib import Path
from types import CodeType
from typing import Any

from torch import nn

from paraphrase_kit.messages import note
from paraphrase_kit.settings import Settings
from paraphrase_kit.writing import write_text

Files = dict[str, str]  # each text by its path in the project
SHARED = ["paraphrase", "data", "metrics", "paraphrase_kit.models.build"]
BY_PAPER = {"A": ["gcn", "paraphrase_kit.models.gcn_additions", "paraphrase_kit.models.luong"],
            "B": ["redecode", "paraphrase_kit.models.redecode_additions"]}
NOT_OWN = ("builtins", "torch", "gcn", "redecode", "paraphrase_kit")


def our_files(settings: Settings) -> Files:
    files = {}
    for module in SHARED + BY_PAPER[settings.paper]:
        files[module.replace(".", "/") + ".py"] = inspect.getsource(sys.modules[module])
    return files


def own_classes(model: nn.Module) -> Files:
    """Of a user's own files we take only the model's methods, and the functions and numbers that those use."""
    kinds = {kind for module in model.modules() for kind in type(module).__mro__}
    waiting = [value for kind in kinds if kind.__module__.split(".")[0] not in NOT_OWN for value in vars(kind).values()]
    found = {}
    while waiting:
        function = inspect.unwrap(waiting.pop())
        if not inspect.isfunction(function) or function in found:
            continue
        found[function] = f"# {function.__qualname__}\n{text_of(function)}"
        for name in sorted(names_in(function.__code__)):
            value = function.__globals__.get(name)
            if isinstance(value, int | float):
                found[function] += f"{name} = {value}\n"
            elif getattr(value, "__module__", "") == function.__module__:
                waiting.append(value)
    return {"your_classes.txt": "\n".join(sorted(found.values()))} if found else {}


def names_in(code: CodeType) -> set[str]:
    inner = [names_in(value) for value in code.co_consts if isinstance(value, CodeType)]
    return set(code.co_names).union(*inner)


def text_of(function: Callable[..., Any]) -> str:
    """Python keeps no text of what was typed at its prompt. Then the bytecode stands in."""
    try:
        text = textwrap.dedent(inspect.getsource(function))
        ast.parse(text)
        return text
    except (OSError, SyntaxError):
        code = function.__code__
        constants = [value for value in code.co_consts if isinstance(value, int | float | str)]
        return f"bytecode = {code.co_code, code.co_names, constants}\n"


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


def changed_files(folder: Path, files: Files) -> list[str]:
    """Those that differ from their copies in a run's folder, by more than comments."""
    kept = [name for name in files if (folder / name).exists()]
    return [name for name in kept if fingerprint(files[name]) != fingerprint((folder / name).read_text("utf-8"))]
