"""The runs behind each published table."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from paraphrase_kit.settings import resolve
from redecode import VARIANTS

SEEDS = range(42, 47)
SIZES = {"quora50k": "Quora50K", "quora100k": "Quora100K", "quora150k": "Quora150K", "paranmt": "ParaNMT"}

CONTROLS: dict[str, dict[str, Any]] = {
    "rnn": dict(model="rnn"), "gcn": dict(model="gcn"), "shuffled": dict(model="gcn", edges="shuffled")}
# On a fixed schedule all arms take the same steps and keep their last weights, so no run stops by chance.
FIXED: dict[str, Any] = dict(schedule="linear", epochs=12, sampled_softmax=512)
QUICK: dict[str, dict[str, Any]] = {  # each with --preset quick
    "quick": dict(model="gcn"), "luong": dict(model="gcn-luong"), "control": dict(model="gcn-luong", gcn_layers=0),
    "long": dict(model="gcn-luong", embedding=192, hidden=192, dropout=0.1, learning_rate=4e-3, epochs=3)}


class Job(NamedTuple):
    name: str
    corpus: str
    flags: dict[str, Any]  # "glove": True stands for the user's file
    measures: tuple[str, ...] = ()  # beside the scores on the test and development sets


def make_job(name: str, seed: int, *measures: str, split: str = "random", **flags: Any) -> Job:
    """A name starts with its corpus: quora50k is Quora with 50,000 training pairs. The papers split at random."""
    corpus = name.split("-")[0]
    if corpus.startswith("quora") and corpus.endswith("k"):
        thousands = corpus.removeprefix("quora").removesuffix("k")
        flags["train_size"] = int(thousands) * 1000
        corpus = "quora"
    return Job(f"{name}-{seed}", corpus, flags | dict(seed=seed, split=split), measures)


def syntax(seeds: Sequence[int]) -> list[Job]:
    return [make_job(f"quora50k-fixed-{arm}", seed, **FIXED, evaluate_every=1173, **flags)
            for seed in seeds for arm, flags in CONTROLS.items()]


def more_data(seeds: Sequence[int]) -> list[Job]:
    """The same recipe on twice as many pairs."""
    return [make_job(f"quora100k-fixed-{arm}", seed, **FIXED, evaluate_every=2346, model=arm)
            for seed in seeds[:3] for arm in ("rnn", "gcn")]


def gcn(seeds: Sequence[int]) -> list[Job]:
    """Paper A's Table 1, by its own recipe."""
    found = []
    for size in SIZES:
        recipe: dict[str, Any] = {"preset": "paranmt"} if size == "paranmt" else {}
        for seed in seeds:
            found.append(make_job(f"{size}-rnn", seed, model="rnn", **recipe))
            found.append(make_job(f"{size}-gcn", seed, model="gcn", **recipe))
    return found


def attachment(seeds: Sequence[int]) -> list[Job]:
    return [make_job(f"attachment-{arm}", seeds[0], split="disjoint", **flags) for arm, flags in CONTROLS.items()]


def quick(seeds: Sequence[int]) -> list[Job]:
    return [make_job(f"quora-{name}", seeds[0], split="disjoint", preset="quick", **flags)
            for name, flags in QUICK.items()]


def redecode(seeds: Sequence[int]) -> list[Job]:
    variants: dict[str, Any] = {model: dict(model=model) for model in [*VARIANTS, "redecode"]}
    variants["gradient"] = dict(model="vae-iterdec2", draft_gradient=True)
    found = []
    for corpus in "quora", "coco":
        for name, flags in variants.items():
            measures = ["leak"] if resolve(**flags).decoders > 1 else []
            found.append(make_job(f"{corpus}-{name}", seeds[0], *measures, glove=True, **flags))
    return found


def converged(seeds: Sequence[int]) -> list[Job]:
    """The number of epochs is only a limit: these stop when development BLEU hasn't risen for three."""
    return [make_job("quora-converged-var", seeds[0], model="vae-var", glove=True, epochs=40),
            make_job("quora-converged-iterdec2", seeds[0], "leak", model="vae-iterdec2", glove=True, epochs=40)]


def paper_size(seeds: Sequence[int]) -> list[Job]:
    flags: dict[str, Any] = dict(model="vae-iterdec2", preset="paper", glove=True, epochs=4)
    return [make_job(f"{corpus}-paper-size", seeds[0], "leak", **flags) for corpus in ("quora", "coco")]


def multisample(seeds: Sequence[int]) -> list[Job]:
    return [make_job("quora10k-plain", seeds[0], "diversity", model="vae-var", glove=True, multisample=False),
            make_job("quora10k-multisample", seeds[0], "diversity", model="vae-var", glove=True)]


EXPERIMENTS: dict[str, Callable[[Sequence[int]], list[Job]]] = {
    jobs.__name__.replace("_", "-"): jobs
    for jobs in (syntax, more_data, gcn, attachment, quick, redecode, converged, paper_size, multisample)}
