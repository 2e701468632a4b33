"""The manual says what is so: its commands run, and its names and links exist."""

import importlib
import json
import re
import shlex
from contextlib import suppress
from functools import reduce
from statistics import fmean

import pytest
from conftest import ROOT, TINY

from paraphrase_kit import __version__
from paraphrase_kit import cli as command_line
from paraphrase_kit.score.seeds import difference
from paraphrase_kit.study import findings

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "results/README.md", *sorted(ROOT.glob("docs/*.md"))]
FILE_ENDINGS = r"py|json|jsonl|pt|svg|(list\.)?(src|ref)|out|conllu|lock|toml|txt|csv|tsv|tex|md|yml|[0-9].*"
NO_MODULES = "model", "config", "memory", "nn", "functools", "paraphrase_kit"
MODULES = [*ROOT.glob("*.py"), *ROOT.glob("paraphrase_kit/**/*.py")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


def commands(*pages):
    texts = [block.replace("\\\n", "") for page in pages for block in blocks(page, "(?:sh|console)")]
    lines = [line.removeprefix("$ ") for text in texts for line in text.splitlines()]
    return [shlex.split(line, comments=True)[2:] for line in lines if line.startswith("python paraphrase.py")]


def exists(module, name):
    """Does one of our modules of that name have it?"""
    for path in MODULES:
        if path.stem == module:
            dotted = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            with suppress(AttributeError):
                reduce(getattr, name.split("."), importlib.import_module(dotted))
                return True
    return False


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_names_links_and_flags_exist(page):
    text = page.read_text("utf-8")
    for module, name in re.findall(r"`([a-z_]+)\.([\w.]+)`", text):
        is_file = re.fullmatch(FILE_ENDINGS, name)
        if not is_file and module not in NO_MODULES and page.name != "CHANGELOG.md":
            assert exists(module, name), f"{module}.{name}"
    assert all((page.parent / target).exists() for target in re.findall(r"\]\((?!http)([^)#]+)", text))
    assert all(command_line.parse_arguments(command) for command in commands(page))
    tour = (ROOT / "test_all.py").read_text("utf-8")
    assert all(f"def {name}" in tour for name in re.findall(r"`(test_\w+)`", text))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", text):
        headings = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text("utf-8"), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("pages", [["docs/commands.md", "docs/generate.md", "docs/data.md", "docs/metrics.md"]])
def test_the_commands_run_at_a_tiny_size(cli, pairs_file, tmp_path, pages):
    (tmp_path / "quora").write_bytes(pairs_file.read_bytes())  # a file of that name stands in for the download
    for command in commands(*pages):
        smaller = [*TINY, "--epochs", "1", "--train-size", "200"] if command[0] == "train" else []
        assert cli(*command, *smaller).out or "--export-sources" in command, command
    for block in blocks("docs/python.md", "python"):
        exec(block, {})


def test_the_readmes_figures_are_those_of_the_records():
    readme = " ".join((ROOT / "README.md").read_text("utf-8").split())
    records = findings.read_records(ROOT / "results")

    def seeds(run, keys="test model bleu"):
        return findings.values(records, run, keys)

    def figure(run, keys="test model bleu"):
        return f"{fmean(seeds(run, keys)):.2f}"

    rnn, gcn = "quora50k-rnn", "quora50k-gcn"
    fixed = difference(seeds("quora50k-fixed-gcn"), seeds("quora50k-fixed-rnn"))
    exact = [fmean(seeds(f"attachment-{arm}", "test exact")) for arm in ("gcn", "rnn")]
    questions = json.loads((ROOT / "results/generate/defaults.json").read_bytes())["runs"]["gcn-luong"]["measured"][0]
    for said in [
        *(f"{len(seeds(run))} | {figure(run)} | {figure(run, 'test model ibleu')} | {papers}"
          for run, papers in zip((rnn, gcn), findings.PAPER_A["quora50k"], strict=True)),
        f"{figure(rnn, 'test copy bleu')} | {figure(rnn, 'test copy ibleu')}",
        str(difference(seeds(gcn), seeds(rnn))), str(fixed), *(f"{share:.0f}%" for share in exact),
        str(findings.PAPER_B["quora"]["vae-iterdec2"][0]), figure("quora-vae-iterdec2"),
        f"{questions['answered']} of {questions['inputs']}",
    ]:
        assert said in readme


def test_the_readme_has_the_sizes_of_the_five_files():
    sizes = re.findall(r"^\| \[(\w+\.py)].* \| (\d+) \|$", (ROOT / "README.md").read_text("utf-8"), re.M)
    assert len(sizes) == 5
    for name, lines in sizes:
        assert len((ROOT / name).read_text("utf-8").splitlines()) == pytest.approx(int(lines), rel=0.1)


def test_the_changelog_starts_with_todays_version():
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)[1] == __version__
