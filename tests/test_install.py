"""Installing where students are: `make` with a Python that won't do, and the notebook's first cell on Colab."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from conftest import ROOT
from packaging.requirements import Requirement

TOO_OLD = "sys.version_info = 3, 9, 6"
NO_PIP = "import venv; venv.EnvBuilder._setup_pip = lambda *_: sys.exit(1)"  # as Debian's does without python3-venv
needs_make = pytest.mark.skipif(os.name != "posix" or not shutil.which("make"), reason="needs make")


def failing_make(folder, flaw):
    """What `make demo` says, if every Python first runs the line `flaw`."""
    for name in "Makefile", "requirements.txt":
        shutil.copy(ROOT / name, folder)
    (folder / "sitecustomize.py").write_text(f"import sys; {flaw}")
    environment = os.environ | {"PYTHONPATH": str(folder), "PIP_NO_INDEX": "1"}
    result = subprocess.run(["make", "demo", f"PYTHON={sys.executable}"], cwd=folder, env=environment,
                            capture_output=True, text=True)
    assert result.returncode != 0 and "No versions fit" not in result.stdout
    return result.stdout


@needs_make
@pytest.mark.parametrize("flaw, cure", [(TOO_OLD, "make demo PYTHON="), (NO_PIP, "install python3-venv")])
def test_make_says_what_python_lacks_and_leaves_no_environment(tmp_path, flaw, cure):
    assert cure in failing_make(tmp_path, flaw) and not (tmp_path / ".venv").exists()


@needs_make
def test_make_refuses_an_environment_without_pip_but_doesnt_delete_it(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    assert "with pip, and .venv lacks that" in failing_make(tmp_path, "") and (tmp_path / ".venv").exists()


def test_the_version_of_requests_that_colab_needs_is_allowed():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    allowed = {requirement.name: requirement.specifier for requirement in map(Requirement, dependencies)}
    assert "2.32.4" in allowed["requests"]


@pytest.mark.parametrize("on_colab", [True, False])
def test_on_colab_alone_the_notebook_installs_the_project_and_forgets_the_older_chardet(on_colab):
    cells = json.loads((ROOT / "labs/tour.ipynb").read_text("utf-8"))["cells"]
    first = next(cell for cell in cells if cell["cell_type"] == "code")
    magics = []
    shell = SimpleNamespace(run_line_magic=lambda *words: magics.append(" ".join(words)))
    loaded = ["chardet", "google.colab"] if on_colab else ["chardet"]
    with patch.dict(sys.modules, dict.fromkeys(loaded)), patch.dict(os.environ):
        exec("".join(first["source"]), {"get_ipython": lambda: shell})
        assert ("chardet" in sys.modules) != on_colab
    assert magics == ["pip install --quiet ./project"] * on_colab
