"""Flags to settings. A value comes from the first of these that has one: a flag, the preset, the model, the default."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gcn
import paraphrase
import redecode
from paraphrase_kit.declared import CLASHES, GIVEN, SETTINGS, Settings, check_names, flag_name, typed
from paraphrase_kit.messages import UserError, note

MORE: dict[str, dict[str, Any]] = {"rnn": dict(gcn_layers=0), "redecode": dict(draft="sampled", see_source=True)}
BY_PAPER: dict[str, dict[str, Any]] = {  # beside the Config. Paper B's is our recipe for a laptop
    "A": dict(decoders=1, attention=True),
    "B": dict(punctuation=False, vocab_size=5000, batch_size=64, learning_rate=3e-3, epochs=4, patience=3)}
PRESETS_A: dict[str, dict[str, Any]] = {
    "quora": {},  # the defaults are this recipe
    "paranmt": paraphrase.PARANMT,
    "best": dict(copy=True, tie=True, embedding=300, embedding_std=0.3, vocab_size=5000, residual=True,
                 dropout=0.1, both_ways=True, learning_rate=3e-3, rate_decay=0.85, epochs=10, stop_on="ibleu"),
    "quick": dict(copy=True, tie=True, embedding=128, embedding_std=0.3, hidden=112, vocab_size=5000, residual=True,
                  gcn_weights="direction", dropout=0.0, edge_dropout=0.0, both_ways=True, sampled_softmax=512,
                  batch_size=128, learning_rate=6e-3, embedding_rate=3.0, schedule="linear", epochs=1),
}
PRESETS_B: dict[str, dict[str, Any]] = {"paper": dict(paraphrase.PAPER_B, vocab_size=0, epochs=100)}
# For the built-in corpora: about two minutes at most.
TOY: dict[str, dict[str, Any]] = {"A": dict(epochs=12), "B": dict(epochs=8)}
# At the full rate, a later decoder's attention hardens on some word before it has found the right one, and stays there.
CHAINED = dict(paraphrase.SHORT_B, learning_rate=1e-2, attention_rate=0.01, dropout=0.0, epochs=16)
ATTACHMENT: dict[str, Any] = dict(parser=GIVEN, embedding=32, hidden=48, dropout=0.0, batch_size=32, learning_rate=1e-2,
                                  schedule="linear", epochs=8, edge_dropout=0.0)  # one lost arc changes the meaning
# For --from. A few hundred pairs need small batches, and their development set is too small to stop by.
FURTHER: dict[str, Any] = dict(batch_size=32, learning_rate=2e-3, rate_decay=1.0, schedule="linear", epochs=6,
                               evaluate_every=0, preset="", held_out_apart=True, added_fields=())
# What a run's weights were learnt for. --from can't change these.
FIXED = ("model", "punctuation", "embedding", "hidden", "layers", "gcn_layers", "gates", "gcn_weights", "copy", "tie",
         "readout", "residual", "latent", "decoders", "attention", "posterior_reference", "see_source", "reread",
         "share_decoders")
CORPUS = ("data", "dev", "test", "columns", "split", "train_size")


def resolve(**given: Any) -> Settings:
    """The settings that these flags ask for, checked."""
    given = typed(given)
    return settled(model_values(Settings(**given).model), recipe_values(Settings(**given)), given)


def resolve_from(earlier: Settings, **given: Any) -> Settings:
    """The settings for --from: those of the earlier run, but with a recipe for training on, and then the flags."""
    given = typed(given)
    values = vars(earlier) | FURTHER
    if "data" in given:  # another corpus has its own columns and sizes
        values |= {name: SETTINGS[name].default for name in CORPUS}
    preset = preset_values(replace(earlier, preset=given.get("preset", "")))
    for name in FIXED:
        if given.get(name, values[name]) != values[name] and name not in lacking(earlier):
            raise UserError(f"{flag_name(name)} {given[name]!r} doesn't fit the weights of {given['start_from']}, "
                            f"which have {values[name]!r}. Leave it out.")
    if unfit := [flag_name(name) for name in FIXED if preset.pop(name, values[name]) != values[name]]:
        note(f"The weights of {given['start_from']} keep their own {', '.join(unfit)}, in place of the preset's.")
    if given.pop("glove", ""):  # vectors that were frozen stay so
        raise UserError(f"--glove doesn't fit --from: {given['start_from']} has its own word vectors. Leave it out.")
    return settled(values, preset, given)


def settled(values: dict[str, Any], preset: dict[str, Any], given: dict[str, Any]) -> Settings:
    """What the model lacks is left out of a preset. As a flag it is refused, unless it only turns something off."""
    lacks = lacking(Settings(**values | preset | given))
    for name in given.keys() & lacks.keys():
        is_off = given[name] in (0, "none") and name != "attention"  # which paper A's models can't do without
        if not is_off and given[name] != SETTINGS[name].default:
            raise UserError(f"{flag_name(name)} {lacks[name]}. Leave it out.")
    settings = Settings(**values | {name: value for name, value in preset.items() if name not in lacks} | given)
    check(settings)
    return settings


def lacking(s: Settings) -> dict[str, str]:
    """The settings that can have no effect beside the others, each with the reason."""
    found: dict[str, str] = {}
    for is_lacking, names, reason in [
        (s.gcn_layers == 0, "gates gcn_weights edges edge_dropout gcn_dropout residual", "needs a GCN layer"),
        (s.draft != "teacher", "draft_gradient", "needs --draft teacher"),
        (s.decoders == 1, "draft draft_gradient see_source reread share_decoders", "needs two decoders"),
        (not s.attention, "attention_rate", "needs attention"),
        (s.tie, "readout", "is as large as --embedding, under --tie"),
        (s.schedule == "linear", "rate_decay", "needs --schedule plateau"),
        (s.given_trees, "both_ways", "needs the targets' trees too, and only the sources come with trees"),
    ]:
        if is_lacking:
            found |= dict.fromkeys(names.split(), reason)
    others = [name for name, setting in SETTINGS.items() if s.paper not in setting.paper]
    return found | dict.fromkeys(others, f"is for the other paper's models, not for {s.model}")


def paper_config(model: str, is_small: bool = False) -> gcn.Config | redecode.Config:
    if Settings(model=model).paper == "A":
        return gcn.Config()
    variant = "vae-iterdec2" if model == "redecode" else model
    config = redecode.VARIANTS.get(variant, redecode.Config())  # a run may be of a variant that has since been deleted
    return redecode.small(config) if is_small else config


def model_values(model: str) -> dict[str, Any]:
    """What a model's name stands for."""
    declared = vars(paper_config(model, is_small=True))
    config = {name: value for name, value in declared.items() if name in SETTINGS and name not in CLASHES}
    return BY_PAPER[Settings(model=model).paper] | config | MORE.get(model, {})


def recipe_values(asked: Settings) -> dict[str, Any]:
    """The preset's, and those of a built-in corpus."""
    if asked.data == ("attachment",):
        return ATTACHMENT | preset_values(asked) | dict(edge_dropout=0.0)
    if asked.data == ("toy",):
        is_chained = model_values(asked.model)["decoders"] > 1 and not asked.preset
        return preset_values(asked) | (CHAINED if is_chained else TOY[asked.paper])
    return preset_values(asked)


def preset_values(asked: Settings) -> dict[str, Any]:
    presets = PRESETS_A if asked.paper == "A" else PRESETS_B
    if asked.preset and asked.preset not in presets:
        raise UserError(f"{asked.model} has no preset {asked.preset}. Choose from: {' '.join(presets)}")
    values = dict(presets.get(asked.preset, {}))
    if asked.preset == "paper":
        values |= {name: getattr(paper_config(asked.model), name) for name in redecode.SMALL}
    return values


def unusual(settings: Settings) -> Mapping[str, Any]:
    """The settings that have an effect, and that set a run apart from today's defaults for its model and preset."""
    usual = Settings(**model_values(settings.model) | recipe_values(settings))
    lacks = lacking(settings)
    values = {name: getattr(settings, name) for name in SETTINGS if name not in lacks}
    return {name: value for name, value in values.items() if value != getattr(usual, name)}


def check(s: Settings) -> None:
    check_names()
    for name, value in vars(s).items():
        least = SETTINGS[name].least
        below = SETTINGS[name].below
        if isinstance(value, int | float) and not least <= value < below:
            limit = f" and below {below}" if below < math.inf else ""
            raise UserError(f"{flag_name(name)} must be at least {least}{limit}, not {value}.")
    for wrong, message in [
        (not s.data, "--data is empty. Name a corpus."),
        (not 0 < s.rate_decay <= 1, "--rate-decay must be above 0 and at most 1."),
        (s.model == "rnn" and s.gcn_layers > 0, "rnn has no GCN. Use --model gcn with --gcn-layers."),
        (s.model == "gcn" and s.gcn_layers == 0, "gcn needs a GCN layer. Use --model rnn for none."),
        (s.needs_trees and not s.punctuation, "a tree needs all its tokens. Leave out --no-punctuation."),
        (s.preset == "paper" and not s.glove, "--preset paper needs --glove FILE. `download glove` fetches one."),
        (s.decoders > 1 and not s.attention, "later decoders read the draft through attention. Add --attention."),
        (s.reread == "both" and not s.see_source, "--reread both needs --see-source. Add it, or use --reread draft."),
    ]:
        if wrong:
            raise UserError(message)
