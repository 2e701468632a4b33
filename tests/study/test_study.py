"""`reproduce`, the records, and the tables that are made from them."""

import re
from collections import ChainMap
from functools import partial

import publish
import pytest
from conftest import ROOT

from paraphrase_kit.run import runfolder
from paraphrase_kit.settings import resolve, unusual
from paraphrase_kit.study import experiments, findings
from paraphrase_kit.study.reproduce import write_record


def test_the_published_tables_are_those_of_the_records():
    page = (ROOT / "docs/results.md").read_text("utf-8") + (ROOT / "results/README.md").read_text("utf-8")
    assert publish.fill(page, findings.read_records(ROOT / "results")) == page
    assert set(re.findall(r"<!-- (\w+) -->", page)) >= set(findings.TABLES) - {"gcn_in_full"}


def test_an_arm_differs_from_the_rnn_by_welchs_interval_in_each_column_that_has_figures():
    def record(bleu):
        return dict(test=dict(by_length={"1-5": dict(model=bleu, copy=30.0), "26+": dict(model=None, copy=None)}))

    bleus = {"rnn-0": 20, "rnn-1": 22, "gcn-0": 25, "gcn-1": 27}
    records = {f"quora50k-fixed-{name}": record(bleu) for name, bleu in bleus.items()}
    lines = findings.tables("syntax_by_length", records).splitlines()[2:]
    rows = {cells[0]: cells[1:] for cells in ([cell.strip() for cell in line[1:-1].split("|")] for line in lines)}
    # The standard error is sqrt(2 / 2 + 2 / 2), and Student's t is 4.303 at two degrees of freedom: 5 ± 6.08.
    assert rows["GCN minus RNN"] == ["", "5.00 ± 6.08", *"-----"]
    assert rows["RNN"][:2] == ["2", "21.00 ± 12.71"] and rows["copy the input"][1] == "30.00"
    assert rows["shuffled GCN"][0] == "not run"


def test_each_record_is_of_the_run_that_reproduce_would_train():
    jobs = ChainMap(*(experiments.jobs(name, experiments.SEEDS) for name in experiments.EXPERIMENTS))
    for path in (ROOT / "results").glob("*.json"):
        saved, _ = runfolder.read_settings(path)
        own = dict(data=saved.data, glove=saved.glove, whole_words=saved.whole_words,
                   held_out_apart=saved.held_out_apart)
        wanted = resolve(**jobs[path.stem] | own)
        assert (unusual(wanted), wanted.model) == (unusual(saved), saved.model), path.name


def test_a_record_of_another_recipe_is_refused(cli, tmp_path):
    record = runfolder.read_json(ROOT / "results/quora-quick-42.json")
    record["settings"] |= dict(split="random", hidden=7)
    write_record(tmp_path / "runs/results/quora-quick-42.json", record)
    assert "other --split, --hidden," in cli("reproduce", "quick", "--dry-run", status=2).err


@pytest.fixture
def reproduce(cli, pairs_file, tmp_path):
    (tmp_path / "pairs").write_text("".join(pairs_file.read_text().splitlines(keepends=True)[:60]))
    (tmp_path / "vectors").write_text("the 1 2 3 4\n")
    return partial(cli, "reproduce", "--data", "pairs", "--coco", "pairs", "--glove", "vectors", "--seeds", 7,
                   "--device", "cpu")


@pytest.mark.parametrize("experiment, only", [
    ("gcn", "quora50k-gcn*"), ("syntax", "*fixed-shuffled*"), ("redecode", "quora-vae-iterdec2*"),
    ("multisample", "*plain*"), ("converged", "*var*"), ("quick", "quora-control-7"), ("more-data", "*rnn*")])
def test_reproduce_trains_what_is_missing_and_skips_what_is_finished(reproduce, tmp_path, experiment, only):
    command = [experiment, "--only", only]
    assert "0 of 1 runs are finished" in reproduce(*command, "--dry-run").err and not (tmp_path / "runs").exists()
    first, again = (reproduce(*command, "--epochs", 1) for _ in range(2))
    assert "Training" in first.err and "Training" not in again.err
    assert "not run" in first.out
    assert first.out == again.out == (tmp_path / f"runs/results/{experiment}.md").read_text("utf-8")
    record, = map(runfolder.read_json, tmp_path.glob("runs/results/*.json"))
    assert record["log"] and record["settings"]["split"] == ("disjoint" if experiment == "quick" else "random")
    if experiment != "quick":  # which has only one epoch
        assert "other --epochs" in reproduce(*command, "--epochs", 2, status=2).err


def test_a_user_with_other_files_is_told_so_and_no_row_mixes_two_corpora(cli):
    published = ["--results", ROOT / "results", "--dry-run"]
    result = cli("reproduce", "redecode", *published)
    assert "glove.840B.300d" in result.err and "85% of the release" in result.err and "val2014" in result.err
    assert "16 of 16 runs are finished" in result.err and "not run" not in result.out
    cli("reproduce", "gcn", "--data", "duplicates.tsv", *published)
    assert "Missing: quora-paper-size-42 coco-paper-size-42" in cli("reproduce", "paper-size", "--dry-run").err
    assert "can't join it" in cli("reproduce", "syntax", "--seeds", 47, *published, status=2).err


def test_a_record_with_another_subset_gives_no_figure_of_table_2(tmp_path):
    record = runfolder.read_json(ROOT / "results/quora50k-fixed-rnn-42.json")
    for has_figures in True, False:
        write_record(tmp_path / "quora50k-fixed-rnn-42.json", record)
        table = findings.tables("syntax_short", findings.read_records(tmp_path))
        assert bool(re.search(r"RNN +\| 1 +\| \d", table)) == has_figures
        record["test"].pop("version", None)
