"""No run is lost: resuming, kills, full disks, damage, the shared cache, and other devices."""

import errno
import json
import multiprocessing
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import spacy
import torch
from bench_worker import Literal
from conftest import COMMAND, ROOT, TINY, process

import fast
import launch
import paraphrase
import parsing
import runfolder
import training
from data import Dataset, Examples
from generation import Paraphraser
from hyperparameters import resolve
from test_all import PAIRS, VOCABULARY, assert_same_function, batch_of, tiny


def assert_same_weights(a, b):
    torch.testing.assert_close(*(runfolder.load_tensors(run / "latest.pt")["model"] for run in (a, b)), rtol=0, atol=0)
    torch.testing.assert_close(*(runfolder.load_tensors(run / "best.pt") for run in (a, b)), rtol=0, atol=0)
    log_a, log_b = ([entry | {"seconds": 0} for entry in runfolder.read_log(run)] for run in (a, b))
    assert log_a == log_b


@pytest.mark.parametrize("model", ["gcn", "vae-itervar"])
def test_ctrl_c_in_mid_epoch_and_more_epochs_end_as_an_unbroken_run(trained, cli, pairs_file, tmp_path, monkeypatch,
                                                                    model):
    def interrupted(self, rows, step=training.Trainer.step):
        step(self, rows)
        if self.progress.step == 4:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(training.Trainer, "step", interrupted)
        cli("train", "--model", model, "--data", pairs_file, *TINY, "--epochs", 1, "--checkpoint-seconds", 0,
            status=130)
    run, = (tmp_path / "runs").iterdir()
    assert "from step 3" in cli("train", "--resume", "--out", run).err
    cli("train", "--model", model, "--data", pairs_file, "--resume", "--epochs", 2)
    assert_same_weights(run, trained(model))


def train_and_tell(flags, started):
    launch.note = lambda message: message.startswith("Training") and started.send(True)
    paraphrase.main(flags)


@pytest.mark.posix("a fork server")
def test_twenty_kills_at_random_moments_lose_nothing(pairs_file, tmp_path):
    """With a checkpoint at each step, many of the kills land in a write."""
    flags = ["train", "--model", "rnn", "--data", str(pairs_file), *TINY, "--epochs", "30", "--patience", "30"]
    assert paraphrase.main([*flags, "--out", str(tmp_path / "whole")]) == 0
    flags += ["--out", str(tmp_path / "killed"), "--resume", "--checkpoint-seconds", "0"]
    rng, steps, context = random.Random(0), [0], multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch._dynamo", "pytest"])  # so that each of the processes starts quickly
    for kill in range(20):
        listener, started = context.Pipe()
        child = context.Process(target=train_and_tell, args=[flags, started])
        child.start()
        assert listener.poll(120)
        time.sleep(rng.uniform(0, 0.3) if kill > 1 else 0.003 * kill)  # the first two land while the folder is made
        child.kill()
        child.join()
        if (tmp_path / "killed").exists():
            steps.append(runfolder.load_tensors(tmp_path / "killed" / "latest.pt")["progress"]["step"])
    process(*flags[:-2])
    assert steps == sorted(steps) and len(set(steps)) > 2 and not list((tmp_path / "killed").glob(".*"))
    assert_same_weights(tmp_path / "killed", tmp_path / "whole")


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained("gcn"), tmp_path / "run")


def test_a_run_is_never_overwritten_or_resumed_as_something_else(run, cli, pairs_file, tmp_path, trained):
    (tmp_path / "other").write_text(pairs_file.read_text().replace("piano", "organ"))
    assert "never overwritten" in cli("train", "--out", run, status=2).err
    assert "--hidden 16, not 8" in cli("train", "--resume", "--out", run, "--hidden", 8, status=2).err
    assert "other data" in cli("train", "--resume", "--out", run, "--data", "other", status=2).err
    assert_same_weights(run, trained("gcn"))
    shutil.copytree(run, tmp_path / "runs" / "gcn-toy")
    assert runfolder.default_path(resolve(), resume=False).name == "gcn-toy-2"


def test_resuming_with_fewer_epochs_than_were_trained_is_refused(run, cli):
    before = (run / "run.json").read_bytes()
    assert "has trained for 2 epochs" in cli("train", "--resume", "--out", run, "--epochs", 1, status=2).err
    assert (run / "run.json").read_bytes() == before


def test_a_run_that_another_process_trains_is_not_resumed(run, cli):
    code = "import pathlib, runfolder, sys\nwith runfolder.locked(pathlib.Path(sys.argv[1])): input('locked\\n')"
    with subprocess.Popen([sys.executable, "-c", code, run], cwd=ROOT, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert "another process is training" in cli("train", "--resume", "--out", run, status=2).err
        other.kill()
    cli("train", "--resume", "--out", run)  # the lock ended with its process


def test_explain_writes_over_nothing_but_a_page(run, cli, tmp_path):
    weights = (run / "best.pt").read_bytes()
    assert "no HTML page" in cli("explain", run, "Hi.", "--out", run / "best.pt", status=2).err
    assert (run / "best.pt").read_bytes() == weights
    assert "is a folder" in cli("explain", run, "Hi.", "--out", ".", status=2).err
    for sentence in "First.", "Second.":
        cli("explain", run, sentence)
    assert "Second." in (tmp_path / "explain.html").read_text("utf-8")


@pytest.mark.posix("links and named pipes")
def test_explain_writes_through_a_link_and_a_pipe(run, cli, tmp_path):
    (tmp_path / "link").symlink_to("page.html")
    cli("explain", run, "Hi.", "--out", "link")
    assert (tmp_path / "link").is_symlink() and "Hi." in (tmp_path / "page.html").read_text("utf-8")
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit((tmp_path / "pipe").read_bytes)
        cli("explain", run, "Hi.", "--out", "pipe")
    assert (tmp_path / "pipe").is_fifo() and received.result() == (tmp_path / "page.html").read_bytes()


def test_a_parsers_folder_is_found_from_elsewhere_or_named_anew(cli, pairs_file, tmp_path, monkeypatch):
    spacy.blank("en").to_disk(tmp_path / "mine")
    cli("train", "--model", "rnn", "--data", pairs_file, *TINY, "--parser", "./mine", "--out", "run")
    monkeypatch.chdir(tmp_path / "run")
    parsing.pipeline.cache_clear()
    answer = cli("generate", ".", "Who sold it?").out
    (tmp_path / "mine").rename(tmp_path / "moved")
    parsing.pipeline.cache_clear()
    message = cli("generate", ".", "Who sold it?", status=2).err
    assert "[E050]" in message and "name its new place" in message
    assert cli("generate", ".", "Who sold it?", "--parser", "../moved").out == answer


def test_memory_that_runs_out_is_not_called_damage(run, cli, monkeypatch):
    def full(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB.")

    monkeypatch.setattr(torch.nn.Module, "to", full)
    message = cli("generate", run, "Hi.", status=2).err
    assert "memory ran out" in message and "damaged" not in message


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux for a cap on memory")
def test_a_model_too_large_for_the_memory_gets_one_line(pairs_file, tmp_path):
    code = ("import resource, sys, paraphrase; resource.setrlimit(resource.RLIMIT_DATA, (8 * 10**9, 8 * 10**9)); "
            "sys.exit(paraphrase.main(sys.argv[1:]))")
    command = ["train", "--model", "rnn", "--data", pairs_file, "--hidden", "100000", "--out", tmp_path / "run"]
    result = subprocess.run([sys.executable, "-c", code, *command], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 2 and result.stderr.splitlines()[-1].startswith("error: memory ran out")
    assert "Traceback" not in result.stderr and not list(tmp_path.iterdir())


@pytest.mark.parametrize("accepted, calls", [(1, [fast.M_MMAP_THRESHOLD, fast.M_TRIM_THRESHOLD]),
                                             (0, [fast.M_MMAP_THRESHOLD])])
def test_an_old_glibc_that_refuses_one_threshold_is_not_given_the_other(monkeypatch, accepted, calls):
    made = []
    libc = SimpleNamespace(mallopt=lambda option, value: made.append(option) or accepted)
    monkeypatch.setattr(fast.platform, "libc_ver", lambda: ("glibc", "2.31"))
    monkeypatch.setattr(fast.ctypes, "CDLL", lambda name: libc)
    fast.keep_freed_memory()
    assert made == calls


@pytest.mark.parametrize("exact, precision", [(True, "bf16"), (False, "none")])
def test_bfloat16_is_allowed_only_where_it_changes_no_result(monkeypatch, exact, precision):
    matmul = SimpleNamespace(fp32_precision="none")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict(avx512_bf16=True), raising=False)
    monkeypatch.setattr(torch, "backends", SimpleNamespace(mkldnn=SimpleNamespace(matmul=matmul)))
    with torch.autocast("cpu", enabled=not exact):  # as on a CPU that does round its products
        fast.use_onednn()
    assert matmul.fp32_precision == precision


def test_the_rate_halves_on_a_plateau_and_patience_runs_out(cli, pairs_file, tmp_path, monkeypatch):
    scores = iter([1, 5, 4, 5, 3, 2, 9])
    monkeypatch.setattr(training.Trainer, "evaluate",
                        lambda *_: dict(dev=dict(loss=1, ce=1), bleu=next(scores), ibleu=0, sample="ab"))
    log = cli("train", "--model", "rnn", "--data", pairs_file, *TINY, "--epochs", 9, "--patience", 4, "--out",
              "run").err
    assert [entry["rate"] for entry in runfolder.read_log(tmp_path / "run")] == [0.01, 0.01, 0.01, 0.005, 0.005, 0.0025]
    assert "Stopped early. The weights kept are those of epoch 2" in log


def test_a_non_finite_loss_stops_with_the_weights_intact(run, cli, trained, monkeypatch):
    monkeypatch.setattr("gcn.word_losses", lambda output, x, target: x.sum(1) * torch.nan)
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


def test_the_cache_parses_once_resumes_and_heals(tmp_path, monkeypatch):
    parsed, texts = [], [f"Sentence number {i} is here." for i in range(6)]

    def counting(chunk, **options):
        if len(parsed) == 2 and counting.breaks:
            raise KeyboardInterrupt
        parsed.extend(chunk)
        return [parsing.Sentence(text.split(), [], []) for text in chunk]

    monkeypatch.setenv("PARAPHRASE_CACHE", str(tmp_path))
    monkeypatch.setattr(parsing, "analyse", counting)
    monkeypatch.setattr(parsing, "CHUNK", 2)
    counting.breaks = True
    with pytest.raises(KeyboardInterrupt):
        parsing.parse(texts, "any", True)
    counting.breaks = False
    expected = parsing.parse(texts * 2, "any", True)
    assert parsing.parse(texts * 2, "any", True) == expected and parsed == texts
    path = parsing.cache_path("any", True)
    for damaged in path.read_bytes().replace(b'"here."', b'"gone."'), b"not a database" * 99:
        path.write_bytes(damaged)
        assert parsing.parse(texts * 2, "any", True) == expected


def test_two_processes_share_a_cache_and_workers_parse_as_one_does(tmp_path, monkeypatch):
    texts, parser = [f"The {i} dogs ran." for i in range(80)], parsing.locate("en_core_web_sm")
    monkeypatch.setenv("PARAPHRASE_CACHE", str(tmp_path))
    code = "import json, parsing as p; p.CHUNK, p.MANY = 10, {}; print(json.dumps(p.parse({!r}, {!r}, True)))"
    children = [subprocess.Popen([sys.executable, "-c", code.format(many, texts, parser)], cwd=ROOT,
                                 stdout=subprocess.PIPE) for many in (1, 999)]
    a, b = (json.loads(child.communicate()[0]) for child in children)
    assert a == b and len(a) == 80


WORKER = """
import sys, torch, training
from test_runs import gradients
torch.distributed.init_process_group("gloo")
torch.save(gradients(), f"{sys.argv[1]}/{training.RANK}.pt")
torch.distributed.destroy_process_group()
"""


def gradients():
    """Of one step on three pairs, which two processes share unevenly, and of a step on a single pair."""
    found = []
    for rows in [0, 1, 2], [1]:
        paraphraser = tiny(dropout=0, edge_dropout=0)
        paraphraser.model.train()
        training.Trainer(paraphraser, Dataset(Examples(PAIRS), VOCABULARY)).step(np.array(rows))
        found.append([weight.grad for weight in paraphraser.model.parameters()])
    return found


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1",
               f"--master-port={port}"]
    environment = os.environ | dict(PYTHONPATH=os.pathsep.join([str(ROOT), str(ROOT / "checks")]),
                                    GLOO_SOCKET_IFNAME=socket.if_nameindex()[0][1])  # loopback
    result = subprocess.run([*command, *map(str, arguments)], env=environment, capture_output=True, text=True,
                            timeout=300)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.posix("the name of the loopback interface")
def test_two_processes_get_the_gradients_of_one(tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    torchrun(tmp_path / "worker.py", tmp_path)
    for rank in "01":
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), gradients())


@pytest.mark.posix("the name of the loopback interface")
def test_torchrun_trains_with_one_writer(tmp_path, pairs_file):
    result = torchrun("--", COMMAND[1], "train", "--model", "vae-itervar", "--data", pairs_file, *TINY, "--device",
                      "cpu", "--out", tmp_path / "run")
    assert result.stdout.count("test set of") == result.stderr.count("Training") == 1
    assert [entry["step"] for entry in runfolder.read_log(tmp_path / "run")] == [10, 20]


def test_the_tuned_model_equals_the_benchmarks_literal_one():
    model, batch = tiny().model, batch_of(PAIRS)
    assert_same_function(model(batch)[0], Literal(model).eval()(batch)[0], list(model.parameters()))


@pytest.mark.parametrize("flags",
                         [{}, dict(preset="best", label_smoothing=0.1), dict(model="vae-itervar", kl_anneal=9)])
def test_a_training_step_with_one_recurrent_layer_reads_nothing_back_from_its_device(flags):
    """Tensors on the meta device have no values, so any step that would wait for a GPU fails there."""
    model = tiny(**flags).model.to("meta").train()
    loss, _ = model(batch_of(PAIRS).to(torch.device("meta")))
    loss.backward()
    assert loss.is_meta


@pytest.mark.gpu
@pytest.mark.parametrize("model", ["gcn", "vae-itervar", "redecode"])
def test_cuda_agrees_with_the_cpu_and_its_runs_open_there(trained, model):
    run = trained(model, "--device", "cuda")
    cpu, cuda = (Paraphraser.load(run, device) for device in ("cpu", "cuda"))
    batch = Dataset(Examples(PAIRS), cpu.vocabulary).batch(np.arange(3))
    ours, theirs = cuda.model(batch.to(cuda.device))[1], cpu.model(batch)[1]
    for name in ours.keys() - {"multisample"}:  # which draws z
        torch.testing.assert_close(ours[name].cpu(), theirs[name], rtol=1e-2, atol=1e-2)
    assert cuda.generate(["The cook sold the lamp."], beam=3) == cpu.generate(["The cook sold the lamp."], beam=3)
