"""The runs behind each published table. A name starts with its corpus: quora50k is Quora with 50,000 training pairs."""

from collections.abc import Sequence
from typing import Any

from redecode import VARIANTS

Runs = dict[str, dict[str, Any]]  # each one's flags, by its name. "glove": True stands for the user's file
SEEDS = range(42, 47)
SIZES = {"quora50k": "Quora50K", "quora100k": "Quora100K", "quora150k": "Quora150K", "paranmt": "ParaNMT"}

ARMS: Runs = {"rnn": dict(model="rnn"), "gcn": dict(model="gcn")}
CONTROLS: Runs = ARMS | {"shuffled": dict(model="gcn", edges="shuffled")}
RESIDUAL = dict(model="gcn", gcn_weights="direction", residual=True)
RESIDUALS: Runs = {"residual": RESIDUAL, "residual-shuffled": dict(RESIDUAL, edges="shuffled")}
# On a fixed schedule all arms take the same steps and keep their last weights, so no run stops by chance.
FIXED = dict(schedule="linear", epochs=12, sampled_softmax=512)
QUICK: Runs = {
    "quick": dict(model="gcn"), "luong": dict(model="gcn-luong"), "control": dict(model="gcn-luong", gcn_layers=0),
    "long": dict(model="gcn-luong", embedding=192, hidden=192, dropout=0.1, learning_rate=4e-3, epochs=3)}
CHAINS: Runs = {model: dict(model=model) for model in [*VARIANTS, "redecode"]}
CHAINS["gradient"] = dict(model="vae-iterdec2", draft_gradient=True)


def named(start: str, runs: Runs, **flags: Any) -> Runs:
    return {f"{start}-{name}": own | flags for name, own in runs.items()}


EXPERIMENTS: dict[str, Runs] = {
    "syntax": named("quora50k-fixed", CONTROLS | RESIDUALS, **FIXED, evaluate_every=1173),
    "more-data": named("quora100k-fixed", ARMS, **FIXED, evaluate_every=2346),
    "gcn": (named("quora50k", ARMS) | named("quora100k", ARMS) | named("quora150k", ARMS)  # by paper A's own recipe
            | named("paranmt", ARMS, preset="paranmt")),
    "attachment": named("attachment", CONTROLS, split="disjoint"),
    "quick": named("quora", QUICK, split="disjoint", preset="quick"),
    "redecode": named("quora", CHAINS, glove=True) | named("coco", CHAINS, glove=True),
    "converged": named("quora-converged", {"var": CHAINS["vae-var"], "iterdec2": CHAINS["vae-iterdec2"]}, glove=True,
                       epochs=40),  # at most: they stop when development BLEU hasn't risen for three
    "paper-size": {f"{corpus}-paper-size": dict(model="vae-iterdec2", preset="paper", glove=True, epochs=4)
                   for corpus in ("quora", "coco")},
    "multisample": named("quora10k", {"plain": dict(multisample=False), "multisample": {}},
                         model="vae-var", glove=True),
}


def jobs(experiment: str, seeds: Sequence[int]) -> Runs:
    """The runs with their seeds. `data` is a corpus's name, and stands for the user's file too."""
    found = {}
    for seed in seeds[:{"syntax": len(seeds), "gcn": len(seeds), "more-data": 3}.get(experiment, 1)]:
        for name, own in EXPERIMENTS[experiment].items():
            corpus = name.split("-")[0]
            flags = dict(data=corpus, seed=seed, split="random") | own  # the papers split at random
            if corpus.startswith("quora") and corpus.endswith("k"):
                flags |= dict(data="quora", train_size=int(corpus.removeprefix("quora").removesuffix("k")) * 1000)
            found[f"{name}-{seed}"] = flags
    return found
