"""Machines that we don't have, by stand-ins."""

import json

import pytest
import torch
from conftest import TINY

import paraphrase
from paraphrase_kit import machine
from paraphrase_kit.corpus import toy


@pytest.fixture
def old_gpu(monkeypatch):
    """torch finds it, and its first operation fails."""
    def ones(*size, real=torch.ones, **options):
        if str(options.get("device")).startswith("cuda"):
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nFor debugging")
        return real(*size, **options)

    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)


def test_a_gpu_that_is_too_old_gives_way_to_the_cpu_unless_it_was_asked_for(old_gpu, cli, pairs_file, tmp_path):
    log = cli("train", "--model", "rnn", "--data", pairs_file, *TINY, "--out", "run").err
    assert log.count("no kernel image") == 1 and json.loads((tmp_path / "run/run.json").read_bytes())["device"] == "cpu"
    assert "no kernel image" in cli("evaluate", "run").err
    message = cli("evaluate", "run", "--device", "cuda", status=2).err
    assert "no kernel image" in message and "--device cpu" in message


def test_so_does_a_gpu_that_torch_can_use_and_cudnn_cannot(old_gpu, monkeypatch, capsys):
    def forward(*arguments):
        raise RuntimeError("cuDNN error: CUDNN_STATUS_ARCH_MISMATCH")

    monkeypatch.setattr(torch, "ones", lambda *size, device: torch.zeros(size))
    monkeypatch.setattr(torch.nn.GRU, "to", lambda self, device: self)
    monkeypatch.setattr(torch.nn.GRU, "forward", forward)
    assert machine.pick_device("auto").type == "cpu" and "CUDNN_STATUS_ARCH_MISMATCH" in capsys.readouterr().err


def test_the_story_also_leaves_such_a_gpu_alone(old_gpu, capsys):
    paraphrase.story("rnn", toy.pairs(30), epochs=1)
    out, err = capsys.readouterr()
    assert "BLEU on" in out and "no kernel image" in err


@pytest.mark.parametrize("has_nccl, backend", [(True, "nccl"), (False, "gloo")])
def test_a_build_of_torch_without_nccl_uses_gloo(monkeypatch, has_nccl, backend):
    asked = []
    monkeypatch.setattr(machine, "WORLD", 2)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr(machine.dist, "is_nccl_available", lambda: has_nccl)
    monkeypatch.setattr(machine.dist, "init_process_group", lambda name, **options: asked.append(name))
    monkeypatch.setattr(machine.dist, "destroy_process_group", lambda: None)
    with machine.process_group(torch.device("cuda:0")):
        assert asked == [backend]
