"""Settings to a model: the paper's class or the user's own, with their parts in its slots and our additions around."""

from dataclasses import fields, replace
from functools import partial
from typing import Any

from torch import nn

import gcn
import redecode
from data import Vocabulary
from paraphrase_kit.messages import UserError
from paraphrase_kit.models.fast import QuickCriterion
from paraphrase_kit.models.gcn_additions import Copying, Residual, SampledSoftmax, Smoothing, tie
from paraphrase_kit.models.luong import LuongDecoder
from paraphrase_kit.models.parts import OwnAttention, OwnLayer, Parts
from paraphrase_kit.models.redecode_additions import LighterKL, WiderLink, drop_words
from paraphrase_kit.settings import Settings, added_values, paper_config

Model = gcn.Seq2Seq | redecode.ReDecode


def build_model(settings: Settings, vocabulary: Vocabulary, parts: Parts) -> Model:
    if settings.paper == "A":
        return build_seq2seq(settings, vocabulary, parts)
    return build_redecode(settings, len(vocabulary), parts)


def config_of(settings: Settings, **more: Any) -> Any:
    """A paper's Config, with the run's values."""
    config = paper_config(settings.model)
    values = vars(settings) | added_values(settings) | more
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

    if isinstance(model.output, gcn.Output):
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
    more = dict(later_memories=2) if settings.see_source else {}
    model: Any = parts.get("model", redecode.ReDecode)(config_of(settings, **more), V)
    model.criterion = QuickCriterion(model.criterion)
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
