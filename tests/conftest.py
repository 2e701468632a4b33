import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from data import PARSER
from paraphrase_kit.cli import main
from paraphrase_kit.corpus import parsing, readers, toy
from paraphrase_kit.writing import cache_folder

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, str(ROOT / "paraphrase.py")]
FIXTURES = ROOT / "tests" / "fixtures"
TINY = ["--hidden", "16", "--embedding", "16", "--batch-size", "32", "--learning-rate", "0.01", "--epochs", "2"]
HAS_GPU = torch.cuda.is_available()
VISIBLE_GPUS = os.environ.get("CUDA_VISIBLE_DEVICES")


def pytest_runtest_setup(item):
    posix = item.get_closest_marker("posix")
    if posix and os.name != "posix":
        pytest.skip(f"needs POSIX for {posix.args[0]}")
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """One thread, no GPU, and a cache of the tests' own. It gets the parser, and any WordNet, from the user's."""
    cache = tmp_path_factory.mktemp("cache")
    parser = Path(parsing.locate(PARSER))
    if parser.is_dir():
        shutil.copytree(parser, cache / parser.name)
    if (cache_folder() / "wordnet.zip").exists():
        shutil.copy(cache_folder() / "wordnet.zip", cache)
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PARAPHRASE_CACHE", str(cache))
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("CUDA_VISIBLE_DEVICES", "-1")  # for new processes. A GPU's sums differ in their last digits
        patch.setattr(torch.cuda, "is_available", lambda: False)
        yield


@contextmanager
def own_products():
    """Training paper B may hand its process's products to oneDNN, whose last digits differ. That ends here."""
    matmul = getattr(torch.backends.mkldnn, "matmul", SimpleNamespace(fp32_precision=None))
    before = matmul.fp32_precision
    try:
        yield
    finally:
        matmul.fp32_precision = before


@pytest.fixture(autouse=True)
def products():
    with own_products():
        yield


@pytest.fixture(autouse=True)
def gpu(request, monkeypatch):
    """Only a test marked `gpu` sees the GPU."""
    if request.node.get_closest_marker("gpu"):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        if VISIBLE_GPUS is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", VISIBLE_GPUS)


@pytest.fixture(scope="session")
def corpora_folder():
    """Real corpora, which aren't part of the project. Each test names the files that it needs."""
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
            command = ["train", "--model", model, "--data", str(pairs_file), "--out", str(path), *TINY, *flags]
            with own_products():
                assert main(command) == 0
        return path
    return run


@pytest.fixture
def read(tmp_path):
    def read(content, columns=()):
        (tmp_path / "corpus").write_bytes(content if isinstance(content, bytes) else content.encode())
        return readers.read([str(tmp_path / "corpus")], columns)
    return read


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        try:
            with own_products():
                code = main(list(map(str, arguments)))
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
