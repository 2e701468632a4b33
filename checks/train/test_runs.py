"""No run is lost or changed: resuming, kills, full disks, damage, and the runs of earlier releases."""

import errno
import json
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import time

import filelock
import pytest
import spacy
import torch
from conftest import FIXTURES, ROOT, TINY, process
from helpers import assert_same_weights, coco

import gcn
import paraphrase
from paraphrase_kit.cli import main
from paraphrase_kit.corpus import parsing
from paraphrase_kit.train import launch, runfolder
from paraphrase_kit.train.plan import make_plan
from paraphrase_kit.train.trainer import Trainer


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained("gcn"), tmp_path / "run")


@pytest.mark.parametrize("model", ["gcn", "vae-itervar"])
def test_ctrl_c_in_mid_epoch_and_more_epochs_end_as_an_unbroken_run(trained, cli, pairs_file, tmp_path, monkeypatch,
                                                                    model):
    def interrupted(self, rows, step=Trainer.step):
        step(self, rows)
        if self.progress.step == 4:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", interrupted)
        cli("train", "--model", model, "--data", pairs_file, *TINY, "--epochs", 1, "--checkpoint-seconds", 0,
            status=130)
    run, = (tmp_path / "runs").iterdir()
    assert "from step 3" in cli("train", "--resume", "--out", run).err
    cli("train", "--model", model, "--data", pairs_file, "--resume", "--epochs", 2)
    assert_same_weights(run, trained(model))


def test_quick_resumes_exactly_and_refuses_other_epochs(trained, cli, pairs_file, tmp_path, monkeypatch):
    def interrupted(self, rows, step=Trainer.step):
        step(self, rows)
        if self.progress.step == 25:
            raise KeyboardInterrupt

    flags = ["--preset", "quick", "--sampled-softmax", "8"]
    whole = trained("gcn", *flags)
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", interrupted)
        cli("train", "--data", pairs_file, *TINY, *flags, "--out", "run", "--checkpoint-seconds", 0, status=130)
    assert "train --from run" in cli("train", "--resume", "--out", "run", "--epochs", 3, status=2).err
    assert "from step 24" in cli("train", "--resume", "--out", "run").err
    assert_same_weights(tmp_path / "run", whole)


def train_and_tell(flags, started):
    launch.note = lambda message: message.startswith("Training") and started.send(True)
    main(flags)


@pytest.mark.posix("a fork server")
def test_twenty_kills_at_random_moments_lose_nothing(pairs_file, tmp_path):
    """With a checkpoint at each step, many of the kills land in a write."""
    flags = ["train", "--model", "rnn", "--data", str(pairs_file), *TINY, "--epochs", "30", "--patience", "30"]
    assert main([*flags, "--out", str(tmp_path / "whole")]) == 0
    flags += ["--out", str(tmp_path / "killed"), "--resume", "--checkpoint-seconds", "0"]
    rng, steps, context = random.Random(0), [0], multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch._dynamo", "pytest", "spacy"])  # so that each process starts quickly
    for kill in range(20):
        listener, started = context.Pipe()
        child = context.Process(target=train_and_tell, args=[flags, started])
        child.start()
        assert listener.poll(120)
        time.sleep(rng.uniform(0, 0.3) if kill > 1 else 0.003 * kill)  # the first two land while the folder is made
        child.kill()
        child.join()
        if (tmp_path / "killed" / "run.json").exists():
            steps.append(runfolder.load_tensors(tmp_path / "killed" / "latest.pt")["progress"]["step"])
    process(*flags[:-2])
    assert steps == sorted(steps) and len(set(steps)) > 2 and not list((tmp_path / "killed").glob(".*"))
    assert_same_weights(tmp_path / "killed", tmp_path / "whole")


def test_a_run_is_never_overwritten_or_resumed_as_something_else(run, cli, pairs_file, tmp_path, trained):
    (tmp_path / "other").write_text(pairs_file.read_text().replace("piano", "organ"))
    assert "never overwritten" in cli("train", "--out", run, status=2).err
    assert "--hidden 16, not 8" in cli("train", "--resume", "--out", run, "--hidden", 8, status=2).err
    assert "other data" in cli("train", "--resume", "--out", run, "--data", "other", status=2).err
    assert_same_weights(run, trained("gcn"))


def test_resuming_with_fewer_epochs_than_were_trained_is_refused(run, cli):
    before = (run / "run.json").read_bytes()
    assert "has trained for 2 epochs" in cli("train", "--resume", "--out", run, "--epochs", 1, status=2).err
    assert (run / "run.json").read_bytes() == before


def test_a_run_that_another_process_trains_is_not_resumed(run, cli):
    code = "import filelock, sys\nwith filelock.FileLock(sys.argv[1] + '/train.lock'): input('locked\\n')"
    with subprocess.Popen([sys.executable, "-c", code, run], cwd=ROOT, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert "another process is training" in cli("train", "--resume", "--out", run, status=2).err
        other.kill()
    cli("train", "--resume", "--out", run)  # the lock ended with its process


def test_a_parsers_folder_is_found_from_elsewhere_or_named_anew(cli, pairs_file, tmp_path, monkeypatch):
    spacy.blank("en").to_disk(tmp_path / "mine")
    cli("train", "--model", "rnn", "--data", pairs_file, *TINY, "--parser", "./mine", "--out", "run")
    monkeypatch.chdir(tmp_path / "run")
    parsing.pipeline.cache_clear()
    answer = cli("generate", ".", "Who sold it?", "--no-faithful").out
    (tmp_path / "mine").rename(tmp_path / "moved")
    parsing.pipeline.cache_clear()
    message = cli("generate", ".", "Who sold it?", "--no-faithful", status=2).err
    assert "[E050]" in message and "name its new place" in message
    assert cli("generate", ".", "Who sold it?", "--no-faithful", "--parser", "../moved").out == answer != "\n"


def test_memory_that_runs_out_is_not_called_damage(run, cli, monkeypatch):
    def full(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB.")

    monkeypatch.setattr(torch.nn.Module, "to", full)
    message = cli("generate", run, "Hi.", status=2).err
    assert "memory ran out" in message and "damaged" not in message


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux for a cap on memory")
def test_a_model_too_large_for_the_memory_gets_one_line(pairs_file, tmp_path):
    code = ("import resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (8 * 10**9, 8 * 10**9)); "
            "from paraphrase_kit.cli import main; sys.exit(main(sys.argv[1:]))")
    command = ["train", "--model", "rnn", "--data", pairs_file, "--hidden", "100000", "--out", tmp_path / "run"]
    result = subprocess.run([sys.executable, "-c", code, *command], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 2 and result.stderr.splitlines()[-1].startswith("error: memory ran out")
    assert "Traceback" not in result.stderr and not list(tmp_path.iterdir())


def test_a_non_finite_loss_stops_with_the_weights_intact(run, cli, trained, monkeypatch):
    monkeypatch.setattr("gcn.Seq2Seq.word_losses", lambda self, steps, batch: steps.s.sum(1) * torch.nan)
    assert "no longer finite" in cli("train", "--resume", "--out", run, "--epochs", 3, "--checkpoint-seconds", 0,
                                     status=2).err
    assert_same_weights(run, trained("gcn"))


def test_a_full_disk_stops_with_the_weights_intact(run, cli, trained, monkeypatch):
    def fsync(descriptor):
        if os.fstat(descriptor).st_size > 20_000:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    assert "No space left" in cli("train", "--resume", "--out", run, "--epochs", 3, status=2).err
    assert not list(run.glob(".*"))
    assert_same_weights(run, trained("gcn"))


@pytest.mark.parametrize("name", ["run.json", "vocabulary.json", "best.pt", "test.json", "seen.json"])
def test_a_damaged_run_is_named(run, cli, name):
    content = (run / name).read_bytes()
    (run / name).write_bytes(content[:len(content) // 2] + b"\xff" * 200 + content[len(content) // 2 + 200:])
    assert f"{name} is damaged" in cli("evaluate", run, status=2).err


def test_a_newer_format_is_refused(run, cli):
    (run / "run.json").write_text(json.dumps(runfolder.read_json(run / "run.json") | {"format": runfolder.FORMAT + 1}))
    assert "newer version" in cli("generate", run, "hi", status=2).err


@pytest.mark.posix("named pipes")
def test_vectors_from_a_pipe_are_refused_since_a_first_look_would_use_some_up(cli, tmp_path):
    os.mkfifo(tmp_path / "vectors")
    assert "is a pipe" in cli("train", "--model", "vae-s", "--glove", "vectors", status=2).err


def test_captions_train_on_frozen_vectors_and_the_run_outlives_their_file(cli, tmp_path):
    (tmp_path / "captions").write_text(coco(range(40)))
    (tmp_path / "vectors").write_text("photo 1 2 3\nview 4 5 6\n")
    log = cli("train", "--model", "vae-s", "--data", "captions", "--glove", "vectors", "--hidden", 8, "--epochs", 1,
              "--out", "run").err
    (tmp_path / "vectors").unlink()
    model = runfolder.load(tmp_path / "run")
    assert "GloVe covers 2 of" in log and model.model.embed.weight[model.vocabulary.index["view"]].tolist() == [4, 5, 6]
    assert "nrefs:4" in cli("evaluate", "run", "--all-references").out
    cli("train", "--resume", "--out", "run", "--epochs", 2)


@pytest.mark.parametrize("run", sorted(FIXTURES.iterdir()), ids=lambda path: path.name)
def test_runs_of_earlier_releases_open_whole(run, cli, tmp_path):
    run = shutil.copytree(run, tmp_path / "run")
    saved = json.loads((run / "scores.json").read_text())
    assert json.loads(cli("evaluate", run, "--json").out)["model"]["bleu"] == pytest.approx(saved["model"]["bleu"]) != 0
    shutil.copy(run / "pairs.tsv", tmp_path)
    assert "Resuming" in cli("train", "--resume", "--out", run, "--epochs", 9).err


@pytest.mark.parametrize("name", [path.name for path in sorted(FIXTURES.glob("format[12]-*"))])
def test_a_run_of_an_earlier_format_keeps_the_defaults_of_its_time(name):
    settings, _ = runfolder.read_run(FIXTURES / name)
    assert settings.split == "random" and not settings.whole_words and not settings.held_out_apart
    assert settings.gcn_dropout == (settings.paper == "A")


def files_of(run):
    return {path.name: path.read_bytes() for path in run.iterdir() if path.name != "train.lock"}


def test_a_finished_run_is_left_as_it_is_whatever_has_become_of_the_code(run, cli, monkeypatch):
    before = files_of(run)
    scores = cli("evaluate", run).out
    monkeypatch.setattr(gcn.SyntacticGCN, "message", lambda self, mapped: -mapped[..., :-1])
    result = cli("train", "--resume", "--out", run)
    assert "is finished" in result.err and "another --out" in result.err and result.out == scores
    paraphrase.fit(out=run, resume=True)
    monkeypatch.setattr(gcn.Seq2Seq, "readout_size", lambda self, config: 3)
    assert "train anew" in cli("train", "--resume", "--out", run, status=2).err
    assert files_of(run) == before


def test_a_run_that_was_stopped_in_the_parse_goes_on_with_its_own_settings(trained, cli, pairs_file, tmp_path,
                                                                           monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    assert "whole command" in cli("train", "--resume", "--out", "run", status=2).err
    with monkeypatch.context() as patch:
        patch.setattr(launch, "prepare_splits", interrupt)
        cli("train", "--model", "rnn", "--data", pairs_file, *TINY, "--out", "run", status=130)
    assert "train --resume --out run" in cli("generate", "run", "Hi.", status=2).err
    cli("train", "--resume", "--out", "run")
    assert_same_weights(tmp_path / "run", trained("rnn"))


@pytest.mark.parametrize("scores", [{}, {8: 9, 30: 99}], ids=["real scores", "the closing review is the best"])
def test_more_epochs_end_as_one_longer_run_though_the_last_step_fell_between_evaluations(cli, pairs_file, tmp_path,
                                                                                         monkeypatch, scores):
    def evaluate(self, dev, real=Trainer.evaluate):
        return real(self, dev) | (dict(bleu=scores.get(self.progress.step, 0)) if scores else {})

    monkeypatch.setattr(Trainer, "evaluate", evaluate)
    command = ["train", "--model", "rnn", "--data", pairs_file, *TINY, "--evaluate-every", 4, "--rate-decay", 0.9,
               "--patience", 99]
    cli(*command, "--epochs", 6, "--out", "whole")
    cli(*command, "--epochs", 3, "--out", "halves")
    assert runfolder.read_log(tmp_path / "halves")[-1]["step"] == 30
    cli(*command, "--epochs", 6, "--out", "halves", "--resume")
    assert_same_weights(tmp_path / "halves", tmp_path / "whole")
    assert (tmp_path / "halves/test.out").read_text() == (tmp_path / "whole/test.out").read_text()


@pytest.mark.parametrize("name", ["vocabulary.json", "test.json", "test.conllu"])
def test_one_changed_letter_is_noticed_and_other_line_ends_are_not(run, cli, name):
    content = (run / name).read_bytes()
    (run / name).write_bytes(content.replace(b"\n", b"\r\n"))
    cli("evaluate", run)
    (run / name).write_bytes(content.replace(b"the", b"thy", 1))
    assert f"{name} is damaged" in cli("evaluate", run, status=2).err


def test_a_setting_that_a_student_added_is_named(run, cli):
    info = runfolder.read_json(run / "run.json")
    info["settings"]["heads"] = 4
    runfolder.write_json(run / "run.json", info)
    assert "has the setting heads" in cli("generate", run, "hi", status=2).err


def test_two_trainings_that_start_together_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [make_plan({}, None, False, None).run.name for _ in range(2)] == ["gcn-toy", "gcn-toy-2"]


@pytest.mark.posix("links")
def test_a_run_may_go_into_the_current_folder_or_through_a_link(cli, pairs_file, tmp_path, monkeypatch):
    for name in "here", "there":
        (tmp_path / name).mkdir()
    (tmp_path / "link").symlink_to("there")
    (tmp_path / "broken").symlink_to("nowhere")
    monkeypatch.chdir(tmp_path / "here")
    command = ["train", "--model", "rnn", "--data", pairs_file, *TINY, "--out"]
    for out in ".", "../link":
        cli(*command, out)
    assert all((tmp_path / name / "scores.json").exists() for name in ("here", "there"))
    assert cli(*command, "../broken", status=2).err.startswith("error: can't create the run")  # before the parse


def test_a_lock_that_outlived_its_process_is_named(run, cli, monkeypatch):
    monkeypatch.setattr(filelock, "FileLock", filelock.SoftFileLock)  # as on a file system without hard locks
    (run / "train.lock").touch()
    assert f"delete {run / 'train.lock'}" in cli("train", "--resume", "--out", run, status=2).err
