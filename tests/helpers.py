"""What several files of tests need."""

import json
import os
import socket
import subprocess
import sys

import torch
from conftest import ROOT

from paraphrase_kit.models.bundle import ModelBundle
from paraphrase_kit.run import runfolder
from paraphrase_kit.settings import resolve
from paraphrase_kit.train.trainer import Trainer
from test_all import PAIRS, VOCABULARY

CPU = torch.device("cpu")


def tiny(model="gcn", parts=None, **flags):
    """An untrained model over the tour's vocabulary, with dropout off."""
    torch.manual_seed(0)
    return ModelBundle(resolve(model=model, **dict(embedding=12, hidden=16) | flags), VOCABULARY, CPU, parts or {})


def trainer_of(bundle):
    """It trains on the tour's three pairs, and neither reviews nor saves."""
    trainer = Trainer(bundle, *zip(*PAIRS, strict=True), dev=[], folder=None)
    trainer.take_stock = lambda: None
    return trainer


def take_step(trainer, rows=(0, 1, 2)):
    trainer.batches = lambda after: [trainer.batch(list(rows), after + 1)]
    next(trainer.run())


def words(bundle, sources):
    return [outputs[0].drafts for outputs in bundle.decode(sources)]


def assert_same_weights(a, b):
    torch.testing.assert_close(*(runfolder.load_tensors(run / "latest.pt")["model"] for run in (a, b)), rtol=0, atol=0)
    torch.testing.assert_close(*(runfolder.load_tensors(run / "best.pt") for run in (a, b)), rtol=0, atol=0)
    log_a, log_b = ([entry | {"seconds": 0} for entry in runfolder.read_log(run)] for run in (a, b))
    assert log_a == log_b


def files_of(run):
    return {path.relative_to(run).as_posix(): path.read_bytes() for path in run.rglob("*")
            if path.is_file() and path.name != "train.lock"}


def coco(images, captions=5):
    return json.dumps({"annotations": [{"image_id": i, "caption": f"A photo {i},\n view {k}."} for i in images
                                       for k in range(captions)]})


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1",
               f"--master-port={port}"]
    folders = os.pathsep.join(str(ROOT / folder) for folder in (".", "tests", "tests/train"))
    environment = os.environ | dict(PYTHONPATH=folders, GLOO_SOCKET_IFNAME=socket.if_nameindex()[0][1])  # loopback
    result = subprocess.run([*command, *map(str, arguments)], env=environment, capture_output=True, text=True,
                            timeout=300)
    assert result.returncode == 0, result.stderr
    return result
