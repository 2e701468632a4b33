"""The training loop, on one process, on two and on a GPU."""

import re
from types import SimpleNamespace

import pytest
import torch
from conftest import TINY
from helpers import take_step, tiny, torchrun, trainer_of, words

import paraphrase
from data import make_batch, make_source
from paraphrase_kit import machine
from paraphrase_kit.corpus.readers import Pair
from paraphrase_kit.models.search import GREEDY, search
from paraphrase_kit.run import runfolder
from paraphrase_kit.settings import resolve
from paraphrase_kit.train.preparing import prepare_splits
from paraphrase_kit.train.trainer import Trainer
from test_all import BUY, CATS, PAIRS, VOCABULARY, WHY


@pytest.mark.parametrize("schedule", ["plateau", "linear"])
def test_the_commands_and_the_story_train_alike(schedule):
    flags = dict(dropout=0.0, edge_dropout=0.0, batch_size=2, epochs=3, learning_rate=0.01, schedule=schedule)
    alone, in_the_kit = tiny(**flags), tiny(**flags)
    optimizer = paraphrase.make_optimizer(alone.model.parameters(), 0.01)
    training = paraphrase.Training(alone.model, optimizer, alone.settings, VOCABULARY, *zip(*PAIRS, strict=True), PAIRS)
    assert len(list(training.run())) == len(list(trainer_of(in_the_kit).run())) == 6
    torch.testing.assert_close(in_the_kit.model.state_dict(), alone.model.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("model, flags", [("gcn", {}), ("gcn", dict(copy=True)), ("vae-iterdec2", {})])
def test_a_beam_of_one_is_the_papers_greedy_decoding(model, flags):
    bundle = tiny(model, max_length=6, **flags)
    with torch.no_grad():
        state, _ = bundle.start(make_source([WHY, BUY, CATS], VOCABULARY))
        greedy = bundle.search(state, 3, GREEDY)
    for (ours,), (beams,) in zip(greedy, search(bundle.step, state, 3, bundle.device, 6, GREEDY), strict=True):
        assert ours.words == beams.words and ours.score == pytest.approx(beams.score, abs=1e-5)
        torch.testing.assert_close(ours.attention, beams.attention)


@pytest.mark.parametrize("schedule", ["plateau", "linear"])
@pytest.mark.parametrize("model, flag, part", [("gcn", "embedding_rate", ".embed."),
                                               ("vae-iterdec2", "attention_rate", ".attentions.")])
def test_a_rate_of_its_own_multiplies_that_parts_step_and_no_other(schedule, model, flag, part):
    def change(rate):
        bundle = tiny(model, schedule=schedule, learning_rate=0.1, **{flag: rate})
        take_step(trainer_of(bundle))
        start = tiny(model).model.state_dict()
        return {name: weight - start[name] for name, weight in bundle.model.state_dict().items()}

    expected = {name: 3 * step if part in name else step for name, step in change(1.0).items()}
    torch.testing.assert_close(change(3.0), expected)


def test_the_rate_halves_on_a_plateau_and_patience_runs_out(cli, pairs_file, tmp_path, monkeypatch):
    scores = iter([1, 5, 4, 5, 3, 2, 9])
    monkeypatch.setattr(Trainer, "evaluate",
                        lambda *_: dict(dev=dict(loss=1, ce=1), bleu=next(scores), ibleu=0, sample="ab"))
    log = cli("train", "--model", "rnn", "--data", pairs_file, *TINY, "--epochs", 9, "--patience", 4, "--out",
              "run").err
    assert [entry["rate"] for entry in runfolder.read_log(tmp_path / "run")] == [0.01, 0.01, 0.01, 0.005, 0.005, 0.0025]
    assert "Stopped early. The weights kept are those of epoch 2" in log


def test_both_ways_turns_round_the_chosen_training_pairs_and_no_others():
    pairs = [Pair("a b", "c"), Pair("too many words", "d"), Pair("e", "f"), Pair("not", "chosen")]
    splits = dict(train=pairs, dev=pairs[3:], test=pairs[3:])
    sources, targets, seen, *_ = prepare_splits(splits, resolve(both_ways=True, train_size=2, max_length=2))
    assert seen[2:].tolist() == seen[:2, ::-1].tolist()
    assert [(source.words, target.words) for source, target in zip(sources, targets, strict=True)] == [
        (["a", "b"], ["c"]), (["e"], ["f"]), (["c"], ["a", "b"]), (["f"], ["e"])]
    assert all(len(source.heads) == len(source.words) for source in sources)


def test_the_best_preset_decays_its_rate_and_counts_the_pairs_it_was_given(trained):
    best, plain = trained("gcn", "--preset", "best"), trained("gcn")
    assert [entry["rate"] for entry in runfolder.read_log(best)] == pytest.approx([0.01, 0.0085])
    assert runfolder.read_run(best)[1]["sizes"] == runfolder.read_run(plain)[1]["sizes"]


@pytest.mark.parametrize("flags", [
    "--edges shuffled --no-gates", "--edges none --layers 2", "--preset paranmt --split disjoint",
    "--gcn-weights direction --label-smoothing 0.1 --evaluate-every 3",
    "--model redecode --draft free --reread both --word-dropout 0.3 --kl-anneal 5 --free-bits 0.1"])
def test_the_other_flags_train(cli, pairs_file, flags):
    assert "copy the input" in cli("train", "--data", pairs_file, *TINY, "--epochs", 1, *flags.split()).out


@pytest.mark.parametrize("flags, least, most", [("--model gcn", 95, 100), ("--model gcn --edges shuffled", 0, 60)])
def test_only_the_tree_settles_an_attachment(cli, tmp_path, flags, least, most):
    cli("train", "--data", "attachment", "--epochs", 3, *flags.split(), "--out", "run")
    assert least <= runfolder.read_json(tmp_path / "run/scores.json")["exact"] <= most


@pytest.mark.parametrize("exact, precision", [(True, "bf16"), (False, "none")])
def test_bfloat16_is_allowed_only_where_it_changes_no_result(monkeypatch, exact, precision):
    matmul = SimpleNamespace(fp32_precision="none")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict(avx512_bf16=True), raising=False)
    monkeypatch.setattr(torch, "backends", SimpleNamespace(mkldnn=SimpleNamespace(matmul=matmul)))
    with torch.autocast("cpu", enabled=not exact):  # as on a CPU that does round its products
        machine.use_onednn()
    assert matmul.fp32_precision == precision


WORKER = """
import os, sys, torch
from test_trainer import gradients
torch.distributed.init_process_group("gloo")
torch.save(gradients(), f"{sys.argv[1]}/{os.environ['RANK']}.pt")
torch.distributed.destroy_process_group()
"""


def gradients():
    """Of one step on three pairs, which two processes share unevenly, and of a step on a single pair."""
    found = []
    for rows in [0, 1, 2], [1]:
        bundle = tiny(dropout=0, edge_dropout=0)
        bundle.model.train()
        take_step(trainer_of(bundle), rows)
        found.append([weight.grad for weight in bundle.model.parameters()])
    return found


@pytest.mark.posix("the name of the loopback interface")
def test_two_processes_get_the_gradients_of_one(tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    torchrun(tmp_path / "worker.py", tmp_path)
    for rank in "01":
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), gradients())


def test_long_work_says_how_far_it_is_where_there_is_no_terminal(cli, pairs_file, monkeypatch):
    command = ["train", "--model", "rnn", "--data", pairs_file, *TINY]
    assert "steps" not in cli(*command).err
    monkeypatch.setattr("paraphrase_kit.messages.SILENCE", 0)
    assert re.search(r"epoch 2 of at most 2: \d+ of \d+ steps", cli(*command).err)


@pytest.mark.gpu
@pytest.mark.parametrize("model", ["gcn", "vae-itervar", "redecode"])
def test_cuda_agrees_with_the_cpu_and_its_runs_open_there(trained, model):
    run = trained(model, "--device", "cuda")
    cpu, cuda = (runfolder.load(run, device) for device in ("cpu", "cuda"))
    batch = make_batch([source for source, _ in PAIRS], [target for _, target in PAIRS], cpu.vocabulary)
    ours, theirs = cuda.model(batch.to(cuda.device))[1], cpu.model(batch)[1]
    for name in ours.keys() - {"multisample"}:  # which draws z
        torch.testing.assert_close(ours[name].cpu(), theirs[name], rtol=1e-2, atol=1e-2)
    assert words(cuda, [CATS]) == words(cpu, [CATS])
