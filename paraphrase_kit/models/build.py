"""Settings to a model that works: the paper's class or the user's own, with their parts and our additions."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import gcn
import redecode
from data import Batch, Vocabulary
from paraphrase_kit.messages import UserError
from paraphrase_kit.models.fast import QuickCriterion
from paraphrase_kit.models.gcn_additions import Copying, Residual, SampledSoftmax, Smoothing, tie
from paraphrase_kit.models.luong import LuongDecoder
from paraphrase_kit.models.parts import OwnAttention, OwnLayer, Parts, check_shapes, class_of, names
from paraphrase_kit.models.redecode_additions import LighterKL, WiderLink, drop_words
from paraphrase_kit.settings import Settings, check_names, paper_config

Model = gcn.Seq2Seq | redecode.ReDecode
ASKED_BY = {Residual: "--residual", Copying: "--copy", SampledSoftmax: "--sampled-softmax",
            Smoothing: "--label-smoothing", LighterKL: "--kl-anneal or --free-bits",
            WiderLink: "--draft, --see-source or --reread", OwnLayer: 'parts["gcn"]',
            OwnAttention: 'parts["attention"]'}


def build_model(settings: Settings, vocabulary: Vocabulary, parts: Parts) -> Model:
    check_names()
    if settings.paper == "A":
        return build_seq2seq(settings, vocabulary, parts)
    return build_redecode(settings, len(vocabulary), parts)


def config_of(settings: Settings, **more: Any) -> Any:
    """A paper's Config, with the run's values."""
    config = paper_config(settings.model)
    values = vars(settings) | more
    return replace(config, **{field.name: values[field.name] for field in fields(config) if field.name in values})


def embeddings(model: Model) -> list[nn.Embedding]:
    """The word vectors, for --glove and --embedding-rate."""
    return [model.embed] if isinstance(model, redecode.ReDecode) else list(model.embeddings)


def build_seq2seq(settings: Settings, vocabulary: Vocabulary, parts: Parts) -> gcn.Seq2Seq:
    V = len(vocabulary)
    H = settings.hidden
    slots: dict[str, Any] = {role: parts[role] for role in ("encoder", "decoder") if role in parts}
    if settings.model == "gcn-luong":
        slots["decoder"] = LuongDecoder
    if settings.tie:
        slots["readout"] = settings.embedding
    model: Any = parts.get("model", gcn.Seq2Seq)(config_of(settings, **slots), V, len(vocabulary.labels))

    if isinstance(model.output, gcn.Output) and not settings.sampled_softmax:  # it pays only on many words
        model.output.criterion = QuickCriterion(model.output.criterion)
    if settings.tie:
        require(model.output, gcn.Output, "--tie")
        tie(model)
    if settings.sampled_softmax:
        require(model.output, gcn.Output, "--sampled-softmax")
        model.output = SampledSoftmax(model.output, settings.sampled_softmax)
    if settings.copy:
        model.output = Copying(model.output, model.decoder.size, V)
    if settings.label_smoothing:
        model.output = Smoothing(model.output, settings.label_smoothing)

    # These parts are made last, so that with the same seed all other weights start as in the stock model.
    if "gcn" in parts:
        require(model.encoder, gcn.Encoder, 'parts["gcn"]')
        n_labels = model.encoder.n_labels
        model.encoder.gcn = nn.ModuleList(OwnLayer(parts["gcn"](2 * H, n_labels)) for _ in model.encoder.gcn)
    if "attention" in parts:
        require(model.decoder, gcn.Decoder, 'parts["attention"]')
        model.decoder.attention = OwnAttention(parts["attention"](H, 2 * H))
    if settings.residual:
        require(model.encoder, gcn.Encoder, "--residual")
        model.encoder.gcn = nn.ModuleList(Residual(layer) for layer in model.encoder.gcn)
    return model


def require(module: nn.Module, kind: type, asked: str) -> None:
    if not isinstance(module, kind):
        raise conflict(asked, type(module).__name__, f"which is not a gcn.{kind.__name__}")


def conflict(asked: str, part: str, reason: str) -> UserError:
    cure = "Turn that setting off: a preset may have set it." if asked.startswith("--") else "Leave one of them out."
    return UserError(f"{asked} can't work with {part}, {reason}. {cure}")


def build_redecode(settings: Settings, V: int, parts: Parts) -> redecode.ReDecode:
    model: Any = parts.get("model", redecode.ReDecode)(config_of(settings), V)
    if settings.glove:
        model.embed.requires_grad_(False)  # the paper's GloVe vectors are frozen
    if settings.word_dropout:
        model.register_forward_pre_hook(partial(drop_words, settings.word_dropout))
    if settings.kl_anneal or settings.free_bits:
        model.weigh_kl = LighterKL(model.weigh_kl, settings)
    if settings.draft != "teacher" or settings.see_source or settings.reread != "none":
        model.links = nn.ModuleList(WiderLink(model, k, settings) for k in range(len(model.links)))
    if settings.share_decoders:
        for decoder in model.decoders[1:]:
            decoder.lstm = model.decoders[0].lstm
            decoder.output = model.decoders[0].output
    return model


# One trial step before training, so that a change to a model either takes effect or is refused by name

def probe(model: Model, batch: Batch, V: int, settings: Settings, parts: Parts) -> None:
    """It leaves the model's weights and buffers as they were."""
    if isinstance(model, gcn.Seq2Seq) and parts:
        check_contracts(model.eval(), batch, V, settings)

    buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}
    with watching(model) as calls:
        loss, _ = torch.func.functional_call(model.train(), buffers, (batch,))
    ran = {module for module, _, _ in calls}

    for weight in set(leaves(loss)) - set(model.parameters()):
        raise UserError(f"a weight of shape {tuple(weight.shape)} gets a gradient, but isn't among the model's "
                        "parameters, so it would be neither trained nor saved. Make it in __init__, as an attribute: "
                        "a tensor in nn.Parameter, and a list or a dict of modules in nn.ModuleList or nn.ModuleDict.")

    own = " and ".join(names(parts).values()) or "this model"
    for module in model.modules():
        if type(module) in ASKED_BY and module not in ran:
            raise conflict(ASKED_BY[type(module)], own, "whose training step never calls it")
    for role in parts.keys() & {"encoder", "decoder"}:
        if not any(isinstance(module, class_of(parts[role])) for module in ran):
            raise conflict(f'parts["{role}"]', type(model).__name__, "whose training step never calls it")
    need_it = {"--tie": settings.tie, "--glove": settings.glove, "--embedding-rate": settings.embedding_rate != 1}
    for asked, is_on in need_it.items():
        if is_on and not ran.issuperset(embeddings(model)):
            raise conflict(asked, own, "which never calls the embedding that it was handed")


@contextmanager
def watching(model: nn.Module) -> Iterator[list[Any]]:
    """A list that is filled with each call of one of the model's modules: the module, its inputs and its result."""
    calls: list[Any] = []
    with ExitStack() as hooks:
        for module in model.modules():
            hooks.enter_context(module.register_forward_hook(lambda *call: calls.append(call)))
        yield calls


def leaves(loss: Tensor) -> Iterator[Tensor]:
    """Each tensor that `loss.backward()` would give a gradient."""
    waiting = [loss.grad_fn]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        waiting += [before for before, _ in node.next_functions]
        if hasattr(node, "variable"):
            yield node.variable


@torch.no_grad()
def check_contracts(model: gcn.Seq2Seq, batch: Batch, V: int, settings: Settings) -> None:
    """The shapes that docs/python.md asks of an encoder and a decoder."""
    B, J = batch.source.words.shape
    I = batch.target.shape[1]
    D = 2 * settings.hidden
    h, last = model.encoder(batch.source)
    check_shapes(model.encoder, [h, last], [(B, J, D), (settings.layers, B, D)], "h (B, J, D) and last (layers, B, D)")
    features, alpha, _ = model.decoder(batch.previous, *model.start(batch.source))
    check_shapes(model.decoder, [features, alpha], [(B, I, model.decoder.size), (B, I, J)],
                 "the features (B, I, size) and the attention (B, I, J)")
    log_p, _, _ = model.step(model.start(batch.source), batch.previous[:, 0])
    if settings.copy and log_p.shape != (B, V + J):
        raise conflict("--copy", type(model).__name__, "whose `step` doesn't call self.output.log_p")
