import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import paraphrase
import parsing
import toy
from storage import cache_folder

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, str(ROOT / "paraphrase.py")]
FIXTURES = ROOT / "checks" / "fixtures"
TINY = ["--hidden", "16", "--embedding", "16", "--batch-size", "32", "--learning-rate", "0.01", "--epochs", "2"]


def pytest_addoption(parser):
    parser.addoption("--answers", help="a student's answers to the labs, to check in place of the solutions")


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """One thread, and a cache of the tests' own. It gets the parser, and WordNet if it is there, from the user's."""
    cache = tmp_path_factory.mktemp("cache")
    for path in Path(parsing.locate("en_core_web_sm")), cache_folder() / "wordnet.zip":
        if path.exists():
            (cache / path.name).symlink_to(path.resolve())
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PARAPHRASE_CACHE", str(cache))
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


@pytest.fixture(scope="session")
def corpora_folder():
    """Real corpora, which aren't part of the project. docs/development.md gives the layout."""
    folder = Path(os.environ.get("PARAPHRASE_CORPORA", ROOT.parent / "shared" / "corpora"))
    if not folder.is_dir():
        pytest.skip("set PARAPHRASE_CORPORA to test on real corpora")
    return folder


@pytest.fixture(scope="session")
def pairs_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "pairs.tsv"
    path.write_text("".join(f"{a}\t{b}\n" for a, b in toy.pairs(400)))
    return path


@pytest.fixture(scope="session")
def trained(tmp_path_factory, pairs_file):
    """trained("gcn") is a tiny finished run of that model, shared by the tests that only read it."""
    folder = tmp_path_factory.mktemp("runs")

    def run(model, *flags):
        path = folder / "".join([model, *flags])
        if not path.exists():
            assert paraphrase.main(["train", "--model", model, "--data", str(pairs_file), "--out", str(path), *TINY,
                                    *flags]) == 0
        return path
    return run


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        try:
            code = paraphrase.main(list(map(str, arguments)))
        except SystemExit as exit:
            code = exit.code
        out, err = capsys.readouterr()
        assert code == status, err
        return SimpleNamespace(out=out, err=err)
    return run


def process(*arguments, **options):
    """Run a command in a new process."""
    result = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", **options)
    assert result.returncode == 0, result.stderr
    return result
