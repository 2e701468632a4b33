"""The project as a whole: its command line, its layout, and its wheel."""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import COMMAND, ROOT, TINY

from paraphrase_kit import __version__
from paraphrase_kit.messages import quoted

FIVE = ["paraphrase", "data", "gcn", "redecode", "metrics"]


@pytest.mark.parametrize("command, message", [
    ("train --hidden 0", "--hidden must be at least 1"), ("train --dropout nan", "--dropout"),
    ("train --model bert", "invalid choice"),
    ("train --decoders 2", "other paper"), ("train --model vae-s --preset paper", "needs --glove"),
    ("train --data nothing", "nothing"),
    ("train --parser blank:en", "no dependency trees"),
    ("train --parser xx_no_such_sm", "spacy download xx_no_such_sm"),
    ("train --model rnn --max-length 2", "raise --max-length"), ("generate nowhere hi", "not a run"),
    ("train --gcn-layers 100000", "below 33"), ("train --model redecode --decoders 100000", "below 33"),
    ("inspect .", "is a folder")])
def test_a_mistake_gets_a_short_message_and_leaves_nothing(cli, tmp_path, command, message):
    assert message in cli(*command.split(), status=2).err and not list(tmp_path.glob("runs/*"))


def test_a_closed_pipe_is_quiet():
    with subprocess.Popen([*COMMAND, "inspect", "toy", "--pairs"], stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        child.stdout.close()
        assert child.stderr.read() == b"" and child.wait() == 0


def test_a_pattern_that_the_shell_left_is_expanded(cli, trained, tmp_path):
    for model in "gcn", "rnn":
        shutil.copytree(trained(model), tmp_path / "my [runs]" / model)
    folder = Path("my [runs]")
    assert cli("compare", folder / "*").out == cli("compare", folder / "gcn", folder / "rnn").out
    assert "none*" in cli("compare", "none*", status=2).err


def test_a_suggested_command_can_be_pasted(tmp_path):
    path = str(Path("my runs", "é & 1;2", "it's"))
    command = f"{quoted(sys.executable)} -c \"import sys; print(ascii(sys.argv[1:]))\" {quoted(path)}"
    assert subprocess.run(command, shell=True, capture_output=True, text=True).stdout.strip() == ascii([path])
    assert quoted(Path("runs", "gcn-toy")) == str(Path("runs", "gcn-toy"))


def test_a_run_records_the_version(cli, trained):
    assert cli("--version").out == f"paraphrase {__version__}\n"
    assert json.loads((trained("gcn") / "run.json").read_bytes())["version"] == __version__


def test_help_starts_without_torch_or_spacy():
    result = subprocess.run([sys.executable, "-X", "importtime", COMMAND[1], "generate", "--help"], capture_output=True,
                            text=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--beam" in result.stdout and "paraphrase_kit.cli" in imported and not {"torch", "spacy"} & imported


def imports_of(path):
    """The dotted names that a file imports at its top, and those that it imports anywhere else."""
    module = ast.parse(path.read_text("utf-8"))
    at_top, inside = set(), set()
    for node in ast.walk(module):
        found = at_top if node in module.body else inside
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            found.update(f"{node.module}.{alias.name}" for alias in node.names)
    return at_top, inside


def test_the_five_files_need_no_other_of_ours():
    assert {path.stem for path in ROOT.glob("*.py")} == {*FIVE, "test_all"}
    allowed = dict(paraphrase={"data", "gcn", "redecode", "metrics"}, gcn={"data"}, redecode={"data"})
    for name in FIVE:
        at_top, inside = imports_of(ROOT / f"{name}.py")
        ours = {module.split(".")[0] for module in at_top} & {*FIVE, "paraphrase_kit"}
        assert ours == allowed.get(name, set())
        assert inside == ({"paraphrase_kit.cli.main"} if name == "paraphrase" else set())


def test_no_import_in_the_kit_runs_against_the_flow():
    flow = ["__version__", "messages", "reading", "writing", "charts", "machine", "settings", "text",
            "corpus", "models", "run", "generate", "score", "compare", "train", "study", "commands", "api",
            "flags", "cli"]
    for path in (ROOT / "paraphrase_kit").rglob("[!_]*.py"):
        place = flow.index(path.relative_to(ROOT).parts[1].removesuffix(".py"))
        for module in set.union(*imports_of(path)):
            if module.startswith("paraphrase_kit."):
                assert flow.index(module.split(".")[1]) <= place, f"{path} imports {module}"


def test_a_wheel_adds_only_the_five_and_the_kit_and_works_beside_a_users_own_modules(tmp_path, pairs_file):
    source, site, home = (tmp_path / name for name in ("source", "site", "home"))
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "runs", "build", "tests", "results"))
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--no-index",
                    "--target", site, source], check=True)
    added = {path.stem for path in site.iterdir() if path.suffix != ".dist-info"} - {"bin", "__pycache__"}
    assert added == {*FIVE, "paraphrase_kit"} and (site / f"paraphrase-{__version__}.dist-info").exists()
    (home / "data").mkdir(parents=True)
    for name in "metrics", "training":
        (home / f"{name}.py").write_text("raise SystemExit('the wrong module')")

    def python(*arguments):
        return subprocess.run([sys.executable, *arguments], cwd=home, env=os.environ | {"PYTHONPATH": str(site)},
                              capture_output=True, text=True)

    script = [[site / "bin" / "paraphrase"]] if os.name == "posix" else []  # on Windows it is an .exe
    for command in [*script, ["-m", "paraphrase"]]:
        assert "BLEU" in python(*command, "score", "--hyp", "metrics.py", "--ref", "metrics.py").stdout
    assert "BLEU" in python("-m", "paraphrase", "train", "--model", "rnn", "--data", pairs_file, *TINY).stdout
