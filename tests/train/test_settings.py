"""What a flag may ask of a model, and where a path leads."""

import shutil

import filelock
import pytest
from conftest import FIXTURES, TINY

import paraphrase
from paraphrase_kit.corpus import toy
from paraphrase_kit.run import runfolder
from paraphrase_kit.settings import resolve


@pytest.mark.parametrize("flags", [
    "vae-var --see-source", "vae-s --draft free", "vae-var --reread draft", "vae-var --share-decoders",
    "vae-var --draft-gradient", "redecode --draft-gradient", "rnn --residual", "rnn --edges shuffled",
    "gcn-luong --gcn-layers 0 --gcn-weights direction", "gcn --no-attention", "gcn --preset quick --rate-decay 0.5",
    "vae-s --copy", "gcn --data attachment --both-ways"])
def test_a_flag_for_something_that_the_model_lacks_is_refused(cli, flags):
    flag = [word for word in flags.split() if word.startswith("--")][-1].replace("no-", "")
    assert cli("train", "--model", *flags.split(), status=2).err.startswith(f"error: {flag} ")


@pytest.mark.parametrize("flags", [
    dict(model="rnn", edge_dropout=0, residual=False, gates=False, edges="none"), dict(model="rnn", preset="quick"),
    dict(model="vae-var", draft="teacher", see_source=False, copy=False), dict(model="redecode", decoders=1),
    dict(model="vae-var", decoders=2, see_source=True), dict(preset="best", schedule="linear"),
    dict(preset="best", data="attachment")])
def test_a_presets_value_is_never_refused_nor_one_that_turns_something_off(flags):
    settings = resolve(**flags)
    assert all(getattr(settings, name) == value for name, value in flags.items() if name != "data")


@pytest.mark.parametrize("flags", [[], ["--preset", "best"]])
def test_a_preset_can_train_any_run_further(cli, trained, tmp_path, flags):
    log = cli("train", "--from", trained("gcn", *flags), "--preset", "best", "--epochs", 1, "--out", "run").err
    assert "keep their own --embedding" in log and runfolder.read_run(tmp_path / "run")[0].both_ways


def test_a_run_resumes_with_the_flags_that_an_earlier_release_let_it_have(cli, trained, tmp_path):
    run = shutil.copytree(trained("rnn"), tmp_path / "run")
    info = runfolder.read_json(run / "run.json")
    info["settings"]["residual"] = True
    runfolder.write_json(run / "run.json", info)
    assert "Resuming" in cli("train", "--resume", "--out", run, "--residual", "--columns", 1, 2, "--epochs", 3).err


def test_an_earlier_releases_run_that_has_stopped_stays_stopped(cli, tmp_path):
    """Its loss was still falling, which on so few pairs would now count as progress."""
    run = shutil.copytree(FIXTURES / "format2-gcn", tmp_path / "run")
    shutil.copy(run / "pairs.tsv", tmp_path)
    info = runfolder.read_json(run / "run.json")
    info["settings"]["patience"] = 5
    runfolder.write_json(run / "run.json", info)
    state = runfolder.load_tensors(run / "latest.pt")
    for k, entry in enumerate(state["progress"]["log"]):
        entry["bleu"], entry["dev"]["loss"] = 0.0, 100 - k
    runfolder.save_tensors(run / "latest.pt", state)
    assert "is finished" in cli("train", "--resume", "--out", run, "--epochs", 50).err


def test_an_old_chardet_is_named(monkeypatch, pairs_file):
    monkeypatch.setattr("chardet.__version__", "5.2.0")
    with pytest.raises(ValueError, match="needs chardet 7.2"):
        paraphrase.fit(pairs_file)


def test_a_tilde_is_the_home_folder(cli, tmp_path, monkeypatch, pairs_file):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path / "home"))
    paraphrase.fit(toy.pairs(30), "rnn", "~/runs/a", epochs=1, hidden=4, embedding=4)
    shutil.copy(pairs_file, tmp_path / "home/pairs.tsv")
    cli("train", "--model", "rnn", "--data=~/pairs.tsv", *TINY, "--out=~/runs/b")
    paraphrase.evaluate("~/runs/a", out="~/a.csv")
    paraphrase.compare(["~/runs/b"], out="~/b.csv")
    assert paraphrase.load("~/runs/b") and [path.name for path in tmp_path.iterdir()] == ["home"]
    assert {path.name for path in (tmp_path / "home").iterdir()} == {"runs", "pairs.tsv", "a.csv", "b.csv"}


@pytest.mark.parametrize("error", [OSError(37, "No locks available"), OSError(30, "Read-only file system")])
def test_a_disk_that_cannot_be_locked_is_named(cli, trained, monkeypatch, error):
    def acquire(*arguments, **options):
        raise error

    run = trained("rnn")
    monkeypatch.setattr(filelock.FileLock, "acquire", acquire)
    message = cli("train", "--resume", "--out", run, status=2).err
    assert error.strerror in message and "Training needs a disk" in message
