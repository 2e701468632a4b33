"""Every setting of a run, declared once. Each field is also a flag of `train`.

A value comes from the first of these that has one: a flag, the preset, the model, the field's own default.
"""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from storage import UserError

VAE = dict(max_length=15, punctuation=False, vocab_size=5000, embedding=300, embedding_std=0.4, layers=2, dropout=0.1,
           batch_size=64, learning_rate=3e-3, epochs=4, patience=3)  # paper B, sized for a laptop
MODELS: dict[str, dict[str, Any]] = {
    "rnn": dict(gcn_layers=0),
    "gcn": {},
    "vae-s": VAE | dict(attention=False),
    "vae-ref": VAE | dict(attention=False, posterior_reference=True),
    "vae-var": VAE | dict(multisample=True),
    "vae-iterdec2": VAE | dict(decoders=2),
    "vae-itervar": VAE | dict(decoders=2, multisample=True),
    "vae-iterdec3": VAE | dict(decoders=3),
    "redecode": VAE | dict(decoders=2, draft="sampled", see_source=True),
}
PRESETS_A: dict[str, dict[str, Any]] = {
    "quora": {},  # the defaults below are this recipe
    "paranmt": dict(min_count=10, layers=2, evaluate_every=2000, patience=10),
    "best": dict(copy=True, tie=True, embedding=300, embedding_std=0.3, vocab_size=5000, residual=True,
                 dropout=0.1, both_ways=True, learning_rate=3e-3, rate_decay=0.85, epochs=10, stop_on="ibleu"),
}
PRESETS_B: dict[str, dict[str, Any]] = {
    "paper": dict(hidden=600, latent=1100, batch_size=32, learning_rate=5e-4, vocab_size=0, dropout=0.0, epochs=100),
}
# For the built-in corpus, by model or paper: about two minutes at most. A decoder learns only after the one before it.
TOY: dict[str, dict[str, Any]] = {"A": dict(epochs=12), "B": dict(epochs=8),
                                  "vae-iterdec3": dict(epochs=18, patience=18)}


def flag(default: Any, help: str, *, paper: str = "AB", choices: Any = None, least: float = 0,
         below: float = math.inf) -> Any:
    return field(default=default, metadata=dict(help=help, paper=paper, choices=choices, least=least, below=below))


@dataclass(frozen=True)
class Settings:
    model: str = flag("gcn", "which model to train", choices=[*MODELS])
    preset: str = flag("", "a named recipe", choices=[*PRESETS_A, *PRESETS_B])
    seed: int = flag(42, "for the weights, the batches and dropout; never for the split", below=2**32)

    data: tuple[str, ...] = flag(("toy",), "toy (synthetic), quora, coco, a file of pairs, or two aligned files")
    dev: tuple[str, ...] = flag((), "your own development pairs")
    test: tuple[str, ...] = flag((), "your own test pairs")
    columns: tuple[str, ...] = flag((), "SOURCE TARGET [LABEL]: column names, or numbers from 1")
    split: str = flag("random", "disjoint keeps pairs that share a sentence on one side",
                      choices=["random", "disjoint"])
    train_size: int = flag(0, "training pairs; 0 takes all")
    both_ways: bool = flag(False, "also train on each of those pairs from target to source")
    parser: str = flag("en_core_web_sm", "the spaCy pipeline that tokenises and parses")
    max_length: int = flag(30, "drop pairs with a side of more tokens", least=1, below=201)
    punctuation: bool = flag(True, "keep punctuation tokens")
    min_count: int = flag(3, "a word seen fewer times in training is <unk>", least=1)
    vocab_size: int = flag(0, "keep at most this many words; 0 keeps all")
    glove: str = flag("", "word vectors (text, gz or zip): frozen in paper B's models, trained on in paper A's")

    embedding: int = flag(256, "size of a word vector", least=1)
    embedding_std: float = flag(1.0, "standard deviation of the first word vectors")
    hidden: int = flag(128, "size of a recurrent state", least=1)
    layers: int = flag(1, "recurrent layers in the encoder and the decoder", choices=[1, 2])
    dropout: float = flag(0.2, "dropout between layers", below=1)

    gcn_layers: int = flag(1, "depth of the GCN", paper="A")
    gates: bool = flag(True, "gate each arc (Eq. 4)", paper="A")
    gcn_weights: str = flag("label", "a matrix per label and direction, or per direction", paper="A",
                            choices=["label", "direction"])
    edges: str = flag("parse", "the GCN's graph; shuffled and none are controls", paper="A",
                      choices=["parse", "shuffled", "none"])
    edge_dropout: float = flag(0.2, "share of arcs dropped in training", paper="A", below=1)
    copy: bool = flag(False, "add a pointer-generator", paper="A")
    tie: bool = flag(False, "one embedding for source, target and output", paper="A")
    residual: bool = flag(False, "add the GCN's input to its output", paper="A")
    label_smoothing: float = flag(0.0, "share of each target spread over the vocabulary", paper="A", below=1)

    latent: int = flag(32, "size of z", paper="B", least=1)
    decoders: int = flag(1, "decoders in the chain", paper="B", least=1)
    attention: bool = flag(True, "Luong attention", paper="B")
    posterior_reference: bool = flag(False, "in training, z also reads the reference", paper="B")
    multisample: bool = flag(False, "add the loss of Eq. 5", paper="B")
    draft: str = flag("teacher", "what a decoder is fed while it drafts for the next one in training: the reference, "
                      "its best word, or a sampled one", paper="B", choices=["teacher", "free", "sampled"])
    draft_gradient: bool = flag(False, "a decoder's loss also trains the one before (--draft teacher)", paper="B")
    see_source: bool = flag(False, "later decoders attend to the source too", paper="B")
    reread: str = flag("none", "a BiLSTM reads the draft, or both draft and source, for each later decoder", paper="B",
                       choices=["none", "draft", "both"])
    share_decoders: bool = flag(False, "all decoders use one LSTM and one output layer", paper="B")
    kl_anneal: int = flag(0, "steps over which the KL's weight rises from 0 to 1", paper="B")
    word_dropout: float = flag(0.0, "share of a decoder's input words replaced by <unk>", paper="B", below=1)
    free_bits: float = flag(0.0, "nats of KL per dimension of z that cost nothing", paper="B")

    batch_size: int = flag(128, "pairs in a step, over all devices", least=1)
    learning_rate: float = flag(1e-3, "Adam's first rate")
    rate_decay: float = flag(1.0, "multiply the rate by this after each evaluation")
    epochs: int = flag(100, "stop after this many at the latest", least=1)
    evaluate_every: int = flag(0, "steps between evaluations; 0 evaluates after each epoch")
    patience: int = flag(5, "stop after this many evaluations without a better score", least=1)
    stop_on: str = flag("bleu", "the development score that picks the best weights", choices=["bleu", "ibleu"])

    @property
    def paper(self) -> str:
        return "A" if self.model in ("rnn", "gcn") else "B"

    @property
    def needs_trees(self) -> bool:
        return self.paper == "A" and self.gcn_layers > 0 and self.edges != "none"


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def resolve(**given: Any) -> Settings:
    """The settings that these flags ask for, checked."""
    given = {name: tuple(value) if isinstance(value, list) else value for name, value in given.items()}
    asked = Settings(**given)
    presets = PRESETS_A if asked.paper == "A" else PRESETS_B
    if asked.preset and asked.preset not in presets:
        raise UserError(f"{asked.model} has no preset {asked.preset}. Choose from: {' '.join(presets)}")
    toy = TOY.get(asked.model, TOY[asked.paper]) if asked.data == ("toy",) else {}
    s = Settings(**MODELS[asked.model] | presets.get(asked.preset, {}) | toy | given)
    for f in fields(s):
        value, least, below = getattr(s, f.name), f.metadata["least"], f.metadata["below"]
        if s.paper not in f.metadata["paper"] and value != f.default:
            raise UserError(f"{flag_name(f.name)} is for the other paper's models, not for {s.model}. Leave it out.")
        if isinstance(value, int | float) and not least <= value < below:
            limit = f" and below {below}" if below < math.inf else ""
            raise UserError(f"{flag_name(f.name)} must be at least {least}{limit}, not {value}.")
    for wrong, message in [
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
    return s
