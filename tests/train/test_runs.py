"""No run is lost or changed: resuming, kills, full disks, damage, and the runs of earlier releases."""

import errno
import json
import os
import re
import shutil
import subprocess
import sys
from itertools import islice

import filelock
import pytest
import spacy
import torch
from conftest import FIXTURES, ROOT, TINY
from helpers import assert_same_weights, coco, files_of

import gcn
import paraphrase
from paraphrase_kit import __version__, machine, writing
from paraphrase_kit.corpus import parsing, toy
from paraphrase_kit.run import runfolder
from paraphrase_kit.train import preparing
from paraphrase_kit.train.plan import make_plan
from paraphrase_kit.train.trainer import Trainer


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained("gcn"), tmp_path / "run")


def interrupted_in(last, train=paraphrase.train):
    def loop(*arguments):
        yield from islice(train(*arguments), last - 1)
        raise KeyboardInterrupt
    return loop


@pytest.mark.parametrize("model", ["gcn", "vae-itervar"])
def test_ctrl_c_in_mid_epoch_and_more_epochs_end_as_an_unbroken_run(trained, cli, pairs_file, tmp_path, monkeypatch,
                                                                    model):
    with monkeypatch.context() as patch:
        patch.setattr(paraphrase, "train", interrupted_in(4))
        cli("train", "--model", model, "--data", pairs_file, *TINY, "--epochs", 1, "--checkpoint-seconds", 0,
            status=130)
    run, = (tmp_path / "runs").iterdir()
    assert "from step 3" in cli("train", "--resume", "--out", run).err
    cli("train", "--model", model, "--data", pairs_file, "--resume", "--epochs", 2)
    assert_same_weights(run, trained(model))


def test_quick_resumes_exactly_and_refuses_other_epochs(trained, cli, pairs_file, tmp_path, monkeypatch):
    flags = ["--preset", "quick", "--sampled-softmax", "8"]
    whole = trained("gcn", *flags)
    with monkeypatch.context() as patch:
        patch.setattr(paraphrase, "train", interrupted_in(25))
        cli("train", "--data", pairs_file, *TINY, *flags, "--out", "run", "--checkpoint-seconds", 0, status=130)
    assert "train --from run" in cli("train", "--resume", "--out", "run", "--epochs", 3, status=2).err
    assert "from step 24" in cli("train", "--resume", "--out", "run").err
    assert_same_weights(tmp_path / "run", whole)


def test_a_run_that_is_killed_at_any_write_goes_on_with_the_same_command(tmp_path, monkeypatch):
    """A kill leaves the folder as it is at that moment. So each moment is a copy, made as a file is half written."""
    def rename(old, new, real=writing.rename):
        moments.append(shutil.copytree(tmp_path / "whole", tmp_path / f"{len(moments)}-{new.name}",
                                       ignore=shutil.ignore_patterns("train.lock")))
        (moments[-1] / "train.lock").touch()
        real(old, new)

    def fit(out):
        paraphrase.fit(toy.pairs(24), model="rnn", parser="blank:en", hidden=4, embedding=4, batch_size=8, epochs=1,
                       min_count=1, evaluate_every=2, out=out, resume=True)

    moments = []
    with monkeypatch.context() as patch:
        patch.setattr(writing, "rename", rename)
        fit(tmp_path / "whole")
    assert moments[0].name == "0-planned-run.json" and moments[-1].name.endswith("scores.json")
    alike = ".py", ".svg", "seen.json", "dev.json", "test.json", "test.ref", "test.out"  # like the moment before
    for run in [run for run in moments if not run.name.endswith(alike) or run.name.endswith("gcn.py")]:
        fit(run)
        assert_same_weights(run, tmp_path / "whole")
        assert files_of(run).keys() == files_of(tmp_path / "whole").keys()
        assert (run / "scores.json").read_bytes() == (tmp_path / "whole/scores.json").read_bytes()


def test_a_process_that_is_killed_as_it_trains_holds_its_run_until_then(trained, cli, pairs_file, tmp_path):
    command = ["train", "--model", "rnn", "--data", pairs_file, *TINY, "--out", tmp_path / "run", "--resume"]
    code = ("import sys; from paraphrase_kit.cli import main; from paraphrase_kit.train.trainer import Trainer\n"
            "Trainer.take_stock = lambda *arguments: input('training\\n')\nmain(sys.argv[1:])")
    with subprocess.Popen([sys.executable, "-c", code, *command, "--checkpoint-seconds", "-1"], cwd=ROOT,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        try:
            other.stdout.readline()
            assert "another process is training" in cli(*command, status=2).err
        finally:
            other.kill()
    assert "from step 9" in cli(*command).err  # the lock ended with its process
    assert_same_weights(tmp_path / "run", trained("rnn"))


@pytest.fixture
def planned(cli, pairs_file, tmp_path, monkeypatch):
    """A run of `gcn` on a file in the current folder, stopped just before its first checkpoint."""
    def interrupt(*arguments):
        raise KeyboardInterrupt

    (tmp_path / "first.tsv").write_text(pairs_file.read_text().replace("the", "thy"))
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "save", interrupt)
        cli("train", "--data", "first.tsv", *TINY, "--train-size", 20, "--out", "run", status=130)
    assert (tmp_path / "run/test.conllu").exists()
    return tmp_path / "run"


def test_a_run_with_no_checkpoint_outlives_commands_that_fail(planned, cli, tmp_path, monkeypatch):
    before = files_of(planned)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    for flags in ["--resume"], ["--resume", "--data", "typo", "--epochs", 7], ["--model", "rnn", "--data", "typo"]:
        assert "can't read" in cli("train", "--out", planned, *flags, status=2).err
        assert files_of(planned) == before
    cli("train", "--resume", "--out", planned, "--data", "../first.tsv")


def test_a_run_never_scores_what_another_left_in_its_folder(planned, trained, cli, pairs_file):
    trees = (planned / "test.conllu").read_bytes()
    cli("train", "--model", "rnn", "--data", pairs_file, *TINY, "--out", planned)
    assert files_of(planned).keys() == files_of(trained("rnn")).keys()
    scores = runfolder.read_json(trained("rnn") / "scores.json")
    assert runfolder.read_json(planned / "scores.json") == scores
    (planned / "test.conllu").write_bytes(trees)  # as an earlier release would have left it
    assert json.loads(cli("evaluate", planned, "--json").out) == scores


def test_a_folder_with_a_file_of_the_users_is_no_place_for_a_run(cli, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/test.json").write_text("mine")
    assert "never overwritten" in cli("train", "--model", "rnn", "--out", "mine", "--resume", status=2).err
    assert files_of(tmp_path / "mine") == {"test.json": b"mine"}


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


def test_a_parsers_folder_is_found_from_elsewhere_or_named_anew(cli, pairs_file, tmp_path, monkeypatch):
    spacy.blank("en").to_disk(tmp_path / "mine")
    cli("train", "--model", "rnn", "--data", pairs_file, *TINY, "--epochs", 1, "--parser", "./mine", "--out", "run")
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


def test_a_non_finite_loss_leaves_a_resumed_run_as_it_was(run, cli, monkeypatch):
    def train(model, *arguments, real=paraphrase.train):
        next(model.parameters()).data.fill_(torch.nan)
        return real(model, *arguments)

    before = files_of(run)
    monkeypatch.setattr(paraphrase, "train", train)
    assert "no longer finite" in cli("train", "--resume", "--out", run, "--epochs", 3, "--checkpoint-seconds", 0,
                                     status=2).err
    assert files_of(run) == before


@pytest.mark.parametrize("name", ["run.json", "best.pt", "latest.pt"])
def test_a_full_disk_leaves_a_resumed_run_as_it_was(run, cli, monkeypatch, name):
    def rename(old, new, real=writing.rename):
        if new.name == name:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(old, new)

    before = files_of(run)
    monkeypatch.setattr(writing, "rename", rename)
    monkeypatch.setattr(Trainer, "stale", lambda self: 0)  # so that there are new best weights
    assert "No space left" in cli("train", "--resume", "--out", run, "--epochs", 3, status=2).err
    assert files_of(run) == before


@pytest.mark.parametrize("name", ["run.json", "vocabulary.json", "best.pt", "test.json", "seen.json"])
def test_a_damaged_run_is_named(run, cli, name):
    content = (run / name).read_bytes()
    (run / name).write_bytes(content[:len(content) // 2] + b"\xff" * 200 + content[len(content) // 2 + 200:])
    assert f"{name} is damaged" in cli("evaluate", run, status=2).err


def test_weights_that_git_lfs_has_not_fetched_are_named(run, cli):
    (run / "best.pt").write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n")
    assert "best.pt is a Git LFS pointer" in cli("evaluate", run, status=2).err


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
def test_a_run_of_each_format_writes_the_same_sentences_and_resumes(run, cli, tmp_path):
    """The checkpoint of a `quick` run is from an epoch before its end, so it must reach the loss that it had then."""
    run = shutil.copytree(run, tmp_path / "run")
    shutil.copy(run / "pairs.tsv", tmp_path)
    outputs = (run / "test.out").read_text()
    scores = runfolder.read_json(run / "scores.json")
    last = runfolder.read_log(run)[-1]
    (run / "scores.json").unlink()
    assert paraphrase.evaluate(run, save=True)["model"]["bleu"] == pytest.approx(scores["model"]["bleu"]) != 0
    assert (run / "test.out").read_text() == outputs

    is_quick = runfolder.read_run(run)[0].preset == "quick"
    assert "Resuming" in cli("train", "--resume", "--out", run, "--epochs", 8 if is_quick else 9).err
    if is_quick:
        assert runfolder.read_log(run)[-1]["dev"]["loss"] == pytest.approx(last["dev"]["loss"], rel=1e-3)
    assert runfolder.read_run(run)[1]["version"] == __version__
    cli("evaluate", run)


@pytest.mark.parametrize("change", [("piano", "organ"), ("\t", " ")], ids=["other pairs", "refused"])
def test_an_earlier_releases_run_whose_file_is_read_differently_is_told_to_use_from(cli, tmp_path, change):
    run = shutil.copytree(FIXTURES / "format2-gcn", tmp_path / "old run")
    (tmp_path / "pairs.tsv").write_text((run / "pairs.tsv").read_text().replace(*change))
    before = files_of(run)
    message = cli("train", "--resume", "--out", "old run", "--epochs", 9, status=2).err
    assert re.search("train --from ['\"]old run['\"]$", message) and files_of(run) == before
    if "other data" in message:
        cli("train", "--from", "old run", "--epochs", 1)


@pytest.mark.parametrize("name", [path.name for path in sorted(FIXTURES.glob("format[12]-*"))])
def test_a_run_of_an_earlier_format_keeps_the_defaults_of_its_time(name):
    settings, _ = runfolder.read_run(FIXTURES / name)
    assert settings.split == "random" and not settings.whole_words and not settings.held_out_apart
    assert settings.gcn_dropout


def test_a_finished_run_is_left_as_it_is(run, cli, monkeypatch):
    def wider(self, *arguments, real=gcn.Seq2Seq.__init__, **options):
        real(self, *arguments, **options)
        self.extra = torch.nn.Linear(1, 1)

    before = files_of(run)
    scores = cli("evaluate", run).out
    result = cli("train", "--resume", "--out", run)
    assert "is finished" in result.err and "another --out" in result.err and result.out == scores
    paraphrase.fit(out=run, resume=True)
    monkeypatch.setattr(gcn.Seq2Seq, "__init__", wider)
    assert "train anew" in cli("train", "--resume", "--out", run, status=2).err
    assert files_of(run) == before


def test_a_run_that_was_stopped_in_the_parse_goes_on_with_its_own_settings(trained, cli, pairs_file, tmp_path,
                                                                           monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    assert "whole command" in cli("train", "--resume", "--out", "run", status=2).err
    with monkeypatch.context() as patch:
        patch.setattr(preparing, "prepare_splits", interrupt)
        cli("train", "--model", "rnn", "--data", pairs_file, *TINY, "--out", "run", status=130)
    assert "train --resume --out run" in cli("generate", "run", "Hi.", status=2).err
    cli("train", "--resume", "--out", "run")
    assert_same_weights(tmp_path / "run", trained("rnn"))


@pytest.mark.parametrize("scores", [{}, {4: 9, 10: 99}], ids=["real scores", "the closing review is the best"])
def test_more_epochs_end_as_one_longer_run_though_the_last_step_fell_between_evaluations(cli, pairs_file, tmp_path,
                                                                                         monkeypatch, scores):
    def evaluate(self, real=Trainer.evaluate):
        return real(self) | (dict(bleu=scores.get(self.progress.step, 0)) if scores else {})

    monkeypatch.setattr(Trainer, "evaluate", evaluate)
    command = ["train", "--model", "rnn", "--data", pairs_file, *TINY, "--evaluate-every", 4, "--rate-decay", 0.9,
               "--patience", 99, "--train-size", 160]
    cli(*command, "--epochs", 3, "--out", "whole")
    cli(*command, "--epochs", 2, "--out", "halves")
    assert runfolder.read_log(tmp_path / "halves")[-1]["step"] == 10
    cli(*command, "--epochs", 3, "--out", "halves", "--resume")
    assert_same_weights(tmp_path / "halves", tmp_path / "whole")
    assert (tmp_path / "halves/test.out").read_text() == (tmp_path / "whole/test.out").read_text()


@pytest.mark.parametrize("name", ["vocabulary.json", "test.json", "test.conllu"])
def test_one_changed_letter_is_noticed_and_other_line_ends_are_not(run, cli, name):
    content = (run / name).read_bytes()
    (run / name).write_bytes(content.replace(b"\n", b"\r\n"))
    cli("evaluate", run)
    (run / name).write_bytes(content.replace(b"the", b"thy", 1))
    assert f"{name} is damaged" in cli("evaluate", run, status=2).err


def test_a_run_with_a_setting_that_the_code_has_lost_opens_and_is_named_by_it(run, cli, trained):
    info = runfolder.read_json(run / "run.json")
    info["settings"] |= dict(heads=4, added_fields=["kernels=(3, 5)"])  # the second as format 5 saved it
    runfolder.write_json(run / "run.json", info)
    cli("train", "--resume", "--out", run, "--epochs", 3)
    assert "heads=4 kernels=(3, 5)" in cli("compare", run, trained("rnn")).out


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
    command = ["train", "--model", "rnn", "--data", pairs_file, *TINY, "--train-size", 20, "--out"]
    for out in ".", "../link":
        cli(*command, out)
    assert all((tmp_path / name / "scores.json").exists() for name in ("here", "there"))
    assert cli(*command, "../broken", status=2).err.startswith("error: can't create the run")  # before the parse


def test_a_lock_that_outlived_its_process_is_named(run, cli, monkeypatch):
    monkeypatch.setattr(filelock, "FileLock", filelock.SoftFileLock)  # as on a file system without hard locks
    (run / "train.lock").touch()
    assert f"delete {run / 'train.lock'}" in cli("train", "--resume", "--out", run, status=2).err


@pytest.mark.parametrize("rank", ["0", "1"])
def test_torchrun_needs_a_gpu_for_each_process(cli, monkeypatch, rank):
    monkeypatch.setattr(machine, "WORLD", 2)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", rank)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert "this machine has 1. Lower torchrun's --nproc-per-node" in cli("train", status=2).err
    assert machine.pick_device("cpu").type == "cpu"
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(paraphrase, "cuda_or_cpu", torch.device)
    assert machine.pick_device("auto") == torch.device(f"cuda:{rank}")
    assert "can't all use" in cli("train", "--device", f"cuda:{1 - int(rank)}", status=2).err


def test_resume_without_out_takes_the_highest_number_though_a_lower_one_is_gone(trained, cli, pairs_file, tmp_path):
    for name in "rnn-pairs-2", "rnn-pairs-10", "rnn-pairs-11-copy":
        shutil.copytree(trained("rnn"), tmp_path / "runs" / name)
    message = cli("train", "--model", "rnn", "--data", pairs_file, "--resume", "--epochs", 3).err
    assert re.search(r"Resuming runs.rnn-pairs-10 from step 20", message)


def test_the_scores_of_an_unfinished_run_say_how_far_it_trained(trained, cli, pairs_file, tmp_path, monkeypatch):
    monkeypatch.setattr(paraphrase, "train", interrupted_in(15))
    cli("train", "--model", "rnn", "--data", pairs_file, *TINY, "--epochs", 8, "--out", "run", status=130)
    assert cli("evaluate", "run", "--out", "t.tex").out.startswith("UNFINISHED run, after 1 of at most 8 epochs")
    assert "UNFINISHED" in (tmp_path / "t.tex").read_text()
    monkeypatch.undo()
    assert "UNFINISHED" not in cli("evaluate", trained("rnn")).out


def test_test_pairs_that_are_also_development_pairs_are_counted_beside_the_scores(trained, cli, pairs_file, tmp_path):
    pairs = toy.pairs(430)[400:]
    (tmp_path / "dev.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in pairs[:20]))
    (tmp_path / "test.tsv").write_text("".join(f"{b.upper()}\t{a}\n" for a, b in pairs[8:]))
    said = "12 of these pairs are also development pairs"
    assert said in cli("train", "--model", "rnn", "--data", pairs_file, "--dev", "dev.tsv", "--test", "test.tsv", *TINY,
                       "--out", "run").out
    assert said in cli("compare", "run").out
    assert "development pairs" not in cli("evaluate", trained("rnn")).out + cli("evaluate", "run", "--on", "dev").out


def test_the_command_to_try_has_a_held_out_sentence_that_no_shell_would_run(cli, tmp_path):
    pairs = toy.pairs(60)
    lines = [f"{a}\t{b}\n" if i % 2 else f"$(touch x) {a}\t{b}\n" for i, (a, b) in enumerate(pairs)]
    (tmp_path / "own.tsv").write_text("".join(lines))
    log = cli("train", "--model", "rnn", "--data", "own.tsv", *TINY, "--out", "run").err
    sentence = re.search(r'Try it: .* generate run "(.*)"', log)[1]
    held_out = [pair.source for pair in runfolder.read_held_out(tmp_path / "run", "test")]
    assert "$" not in sentence and sentence in held_out
