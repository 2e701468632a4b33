"""A change to a model takes effect, or is refused by name."""

import inspect
import json
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest
import torch
from conftest import ROOT
from helpers import take_step, tiny, trainer_of, words
from torch import nn

import gcn
import paraphrase
import redecode
from data import PAD
from paraphrase_kit.models.build import probe
from paraphrase_kit.settings import PRESETS_A, resolve
from test_all import BUY, CATS, PAIRS, WHY, batch_of, source_of

SIZES = dict(hidden=16, embedding=16, epochs=1)


def trial_step(bundle):
    trial = trainer_of(bundle).batch([0, 1, 2], 0)
    probe(bundle.model, trial, len(bundle.vocabulary), bundle.settings, bundle.parts)


def first_loss(bundle):
    trial_step(bundle)
    trainer = trainer_of(bundle)
    take_step(trainer)
    return trainer.progress.sums["loss"]


# A Transformer in the two slots

class SelfAttention(nn.Module):
    def __init__(self, config, embed, n_labels):
        super().__init__()
        self.embed = embed
        self.widen = nn.Linear(config.embedding, 2 * config.hidden)
        self.block = nn.TransformerEncoderLayer(2 * config.hidden, 2, 16, batch_first=True)

    def forward(self, source):
        h = self.block(self.widen(self.embed(source.words)), src_key_padding_mask=source.words == PAD)
        return h, h[None, :, 0]


class CausalAttention(nn.Module):
    def __init__(self, config, embed, heads=1):
        super().__init__()
        self.size = 2 * config.hidden
        self.embed = embed
        self.widen = nn.Linear(config.embedding, self.size)
        self.own = nn.MultiheadAttention(self.size, heads, batch_first=True)
        self.cross = nn.MultiheadAttention(self.size, heads, batch_first=True)

    def start(self, h, last):
        return (h.new_zeros(len(h), 0, self.size),)

    def forward(self, previous, state, memory):
        I = previous.shape[1]
        so_far = torch.cat([state[0], self.widen(self.embed(previous))], 1)
        is_later = torch.ones(so_far.shape[1], so_far.shape[1], dtype=torch.bool).triu(1)[-I:]
        s = so_far[:, -I:] + self.own(so_far[:, -I:], so_far, so_far, attn_mask=is_later)[0]
        c, alpha = self.cross(s, memory.h, memory.h, key_padding_mask=memory.words == PAD)
        return s + c, alpha, (so_far,)


TRANSFORMER = {"encoder": SelfAttention, "decoder": partial(CausalAttention, heads=2)}


def test_a_transformer_works_with_every_call_under_quick(pairs_file, trained, tmp_path):
    run = tmp_path / "own"
    paraphrase.fit(pairs_file, model="rnn", preset="quick", out=run, parts=TRANSFORMER, **SIZES)
    model = paraphrase.load(run, parts=TRANSFORMER)
    assert not model.settings.residual  # there is no layer for one, so none is recorded
    assert model.generate(["The cook sold the Zork."], faithful=False, beam=3)[0]
    assert "<svg" in model.explain("The cook sold the lamp.")._repr_html_()
    assert paraphrase.evaluate(run, parts=TRANSFORMER) == json.loads((run / "scores.json").read_bytes())
    assert "CausalAttention(heads=2)" in paraphrase.compare([run, trained("rnn")])
    copy = pickle.loads(pickle.dumps(model))
    assert copy.generate(["The cook sold it."], faithful=False) == model.generate(["The cook sold it."], faithful=False)


# An addition wraps a part, or the two are refused

class Flat(gcn.Encoder):
    """Its layers are its own, and give zeros."""

    def __init__(self, config, embed, n_labels):
        super().__init__(config, embed, n_labels)
        self.gcn = nn.ModuleList([Zeros()])


class Zeros(nn.Module):
    def forward(self, h, A, labels):
        return 0 * h


def test_the_residual_goes_around_the_layers_of_an_encoder_of_ones_own():
    for residual in True, False:
        h, _ = tiny(parts={"encoder": Flat}, residual=residual).model.encoder(source_of(CATS))
        assert h.any() == residual


class SkipsItsLayers(gcn.Encoder):
    def forward(self, source):
        h, last = self.bigru(self.embed(source.words))
        return h, torch.cat([last[0::2], last[1::2]], -1)


class OwnVectors(gcn.Encoder):
    def __init__(self, config, embed, n_labels):
        super().__init__(config, nn.Embedding(*embed.weight.shape), n_labels)


class Narrow(gcn.Encoder):
    def forward(self, source):
        h, last = super().forward(source)
        return h[..., :3], last


class OwnLoss(gcn.Seq2Seq):
    def word_losses(self, steps, batch):
        return nn.functional.cross_entropy(self.output.logits(steps), batch.unpad(batch.target), reduction="none")


class OwnStep(gcn.Seq2Seq):
    def step(self, so_far, word):
        features, alpha, state = self.decoder(word[:, None], *so_far)
        return self.output.logits(gcn.Steps(features[:, 0], alpha[:, 0])), alpha[:, 0], (state, so_far[1])


class ItsOwnEncoder(gcn.Seq2Seq):
    def __init__(self, config, V, n_labels):
        super().__init__(replace(config, encoder=None), V, n_labels)


class OwnKL(redecode.ReDecode):
    def forward(self, batch):
        mean, _ = self.posterior(self.embed(batch.source.words), batch)
        return mean.sum(), {}


@pytest.mark.parametrize("parts, flags, message", [
    ({"encoder": SelfAttention}, dict(preset="quick"), "--residual can't work with SelfAttention"),
    ({"encoder": SelfAttention, "gcn": Zeros}, {}, r'parts\["gcn"\] can.t work with SelfAttention'),
    ({"encoder": SkipsItsLayers}, dict(residual=True), "--residual can't work with SkipsItsLayers"),
    ({"encoder": OwnVectors}, dict(tie=True), "--tie can't work with OwnVectors"),
    ({"encoder": OwnVectors}, dict(embedding_rate=3), "--embedding-rate can't work with OwnVectors"),
    ({"encoder": Narrow}, {}, "Narrow.forward returns the wrong shape"),
    ({"encoder": Flat, "model": ItsOwnEncoder}, {}, r'parts\["encoder"\] can.t work with ItsOwnEncoder'),
    ({"attention": Zeros}, dict(model="gcn-luong"), r'parts\["attention"\] can.t work with LuongDecoder'),
    ({"model": OwnLoss}, dict(copy=True), "--copy can't work with OwnLoss"),
    ({"model": OwnLoss}, dict(sampled_softmax=4), "--sampled-softmax can't work with OwnLoss"),
    ({"model": OwnStep}, dict(copy=True), "--copy can't work with OwnStep"),
    ({"model": OwnKL}, dict(model="vae-s", kl_anneal=9), "--kl-anneal or --free-bits can't work with OwnKL")])
def test_an_addition_that_would_do_nothing_is_refused_with_the_part(parts, flags, message):
    with pytest.raises(ValueError, match=message):
        first_loss(tiny(parts=parts, **flags))


def test_fit_refuses_what_it_would_pass_over_and_leaves_no_run(pairs_file, tmp_path):
    for parts, model, message in [({"decoder": CausalAttention}, "gcn-luong", "Use the model gcn"),
                                  ({"encoder": OwnVectors}, "rnn", "tie can't work with OwnVectors")]:
        with pytest.raises(ValueError, match=message):
            paraphrase.fit(pairs_file, model=model, preset="quick", out=tmp_path / "run", parts=parts, **SIZES)
        assert not (tmp_path / "run").exists()


# Every weight is trained and saved

def test_a_decoder_that_is_put_in_another_ones_place_is_trained_and_saved():
    class Swapped(redecode.ReDecode):
        def __init__(self, config, V):
            super().__init__(config, V)
            self.decoders[0] = redecode.Decoder(config, V, memories=1)

    bundle = tiny("vae-iterdec2", {"model": Swapped})
    before = bundle.model.decoders[0].combine.weight.clone()
    first_loss(bundle)
    assert not torch.equal(bundle.model.state_dict()["decoders.0.combine.weight"], before)


@pytest.mark.parametrize("make", [lambda D: [nn.Linear(D, D)], lambda D: [torch.ones(D, requires_grad=True).mul]])
def test_a_weight_that_is_not_registered_stops_the_run(make):
    class Listed(nn.Module):
        def __init__(self, D, n_labels):
            super().__init__()
            self.maps = make(D)

        def forward(self, h, A, labels):
            return self.maps[0](h)

    with pytest.raises(ValueError, match=r"isn't among the model's parameters.*nn\.ModuleList"):
        first_loss(tiny(parts={"gcn": Listed}))


def test_the_trial_step_leaves_no_trace():
    bundle = tiny("vae-s", kl_anneal=5)
    trial_step(bundle)
    assert bundle.model.weigh_kl.steps == 0 and all(weight.grad is None for weight in bundle.model.parameters())


# Nothing goes by a name

class Named(nn.Module):
    def __init__(self, D, n_labels):
        super().__init__()
        self.label_embed = nn.Embedding(n_labels, D)
        self.output = nn.Linear(D, D + 1)

    def forward(self, h, A, labels):
        return self.output(h + self.label_embed(labels)).view(-1)[:h.numel()].view(h.shape)


def test_the_names_in_a_part_mean_nothing_to_us():
    bundle = tiny(parts={"gcn": Named}, preset="quick")
    assert first_loss(bundle).isfinite()
    part, = (module for module in bundle.model.modules() if isinstance(module, Named))
    assert type(part.output) is nn.Linear
    _, faster = trainer_of(bundle).optimizer.param_groups
    assert [id(weight) for weight in faster["params"]] == [id(bundle.model.encoder.embed.weight)]


# An edit to the five files

def functions_called(bundle):
    """The functions of gcn.py and redecode.py that a training step calls, and those that decoding calls."""
    found = []
    for work in lambda: bundle.model.train()(batch_of(PAIRS)), lambda: bundle.model.eval() and words(bundle, [BUY]):
        called = set()
        sys.setprofile(lambda frame, *_, called=called: called.add(frame.f_code))
        try:
            work()
        finally:
            sys.setprofile(None)
        ours = [code for code in called if code.co_filename in (gcn.__file__, redecode.__file__)]
        found.append({code.co_qualname.split(".<")[0] for code in ours})  # a comprehension counts as its function
    return found


@pytest.mark.parametrize("model, preset", [*(("gcn", preset) for preset in PRESETS_A), ("gcn-luong", "quick"),
                                           ("vae-itervar", ""), ("vae-itervar", "paper")])
def test_every_method_that_a_user_may_override_is_called(model, preset):
    module = redecode if model.startswith("vae") else gcn
    classes = [kind for kind in vars(module).values() if inspect.isclass(kind) and issubclass(kind, nn.Module)]
    if model == "gcn-luong":
        classes = [kind for kind in classes if kind not in (gcn.Decoder, gcn.AdditiveAttention)]
    methods = {f"{kind.__name__}.{name}" for kind in classes for name in vars(kind) if not name.startswith("_")}
    flags = dict(glove="vectors", latent=4) if preset == "paper" else {}
    training, decoding = functions_called(tiny(model, preset=preset, **flags))
    assert len(methods) > 8 and methods <= training | decoding
    by_the_paper = functions_called(tiny(model))
    assert by_the_paper[0] <= training and by_the_paper[1] <= decoding


@pytest.mark.parametrize("flags, owner, name", [
    (dict(preset="quick"), gcn.Seq2Seq, "word_losses"), (dict(preset="quick"), gcn.Output, "logits"),
    (dict(preset="quick"), gcn.SyntacticGCN, "message"), (dict(model="redecode"), redecode, "kl_divergence"),
    (dict(model="redecode"), redecode.Link, "project"), (dict(model="vae-s"), redecode.ReDecode, "cross_entropy")])
def test_an_edit_changes_what_train_trains(monkeypatch, flags, owner, name):
    before = first_loss(tiny(**flags))
    assert first_loss(tiny(**flags)) == before
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: 2 * original(*arguments))
    assert first_loss(tiny(**flags)) != before


@pytest.mark.parametrize("sample_z", [False, True])
def test_an_edit_to_start_changes_what_is_decoded(monkeypatch, sample_z):
    def score():
        return tiny("redecode").decode([WHY], sample_z=sample_z)[0][0].score

    before = score()
    start = redecode.ReDecode.start
    monkeypatch.setattr(redecode.ReDecode, "start", lambda *given: start(*given)._replace(z=torch.ones(1, 32)))
    assert score() != before


def test_an_edit_to_a_variant_reaches_train(monkeypatch):
    monkeypatch.setitem(redecode.VARIANTS, "vae-var", redecode.Config(decoders=4, hidden=50))
    for preset, latent in ("", 32), ("paper", 1100):
        settings = resolve(model="vae-var", preset=preset, glove="vectors")
        assert (settings.decoders, settings.multisample, settings.hidden, settings.latent) == (4, False, 50, latent)


def test_another_default_in_a_config_reaches_train(tmp_path):
    shutil.copy(ROOT / "data.py", tmp_path)
    (tmp_path / "gcn.py").write_text((ROOT / "gcn.py").read_text("utf-8").replace("int = 128", "int = 7"), "utf-8")
    (tmp_path / "redecode.py").write_text((ROOT / "redecode.py").read_text("utf-8").replace("= 15", "= 9"), "utf-8")
    program = (f"import sys; sys.path.append({str(ROOT)!r}); from paraphrase_kit.settings import resolve; "
               "print(resolve().hidden, resolve(model='redecode').max_length)")
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).split() == ["7", "9"]


@pytest.mark.parametrize("flags", [dict(preset="quick", label_smoothing=0.1), dict(model="redecode", word_dropout=0.1)])
def test_a_model_can_be_pickled(flags):
    bundle = tiny(**flags)
    copy = pickle.loads(pickle.dumps(bundle))
    assert words(copy, [BUY]) == words(bundle, [BUY]) and first_loss(copy) == first_loss(bundle)
