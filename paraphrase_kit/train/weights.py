"""Where a model's weights come from: a seed, word vectors, an earlier run, or a checkpoint."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from data import MARKS, Vocabulary
from paraphrase_kit.corpus.wordvectors import read_vectors
from paraphrase_kit.messages import UserError, note
from paraphrase_kit.models.build import embeddings
from paraphrase_kit.models.parts import Parts
from paraphrase_kit.models.system import System
from paraphrase_kit.settings import Settings
from paraphrase_kit.train import behaviour, machine


def first_weights(settings: Settings, vocabulary: Vocabulary, device: torch.device, parts: Parts) -> System:
    if not vocabulary.index:
        raise UserError(f"no word is seen {settings.min_count} times in training. "
                        "Give more pairs, or lower --min-count.")
    vectors = read_vectors(settings.glove, vocabulary.index, settings.embedding) if settings.glove else {}
    if vectors:
        note(f"GloVe covers {len(vectors):,} of {len(vocabulary) - len(MARKS):,} words "
             f"({len(vectors) / len(vocabulary.index):.1%}). "
             f"The vectors are {'frozen' if settings.paper == 'B' else 'trained on'}.")
    elif settings.paper == "B" or settings.preset == "best":
        note("No --glove is given, so the embeddings are trained from a random start.")
    machine.seed(settings.seed, device)
    system = System(settings, vocabulary, device, parts)
    if vectors:
        for embed in embeddings(system.model):
            embed.weight.data[list(vectors)] = torch.from_numpy(np.stack(list(vectors.values()))).to(device)
    return system


def grown(earlier: System, settings: Settings, found: Vocabulary, device: torch.device, parts: Parts) -> System:
    """For --from: the earlier model, with fresh weights for the words and labels that are new to it."""
    old = earlier.vocabulary
    new_words = [found.words[i] for word, i in found.index.items() if word not in old.index]
    new_labels = [label for label in found.labels if label not in old.labels]
    if "gcn" in parts:  # we can't know where a layer of one's own keeps its labels
        new_labels = []
    note(f"Starting from {settings.start_from}, with {len(new_words):,} new words.")
    machine.seed(settings.seed, device)
    system = System(settings, Vocabulary(old.words + new_words, old.labels + new_labels), device, parts)
    weights = unwrapped(system.model)
    for name, weight in unwrapped(earlier.model).items():
        corner = tuple(slice(size) for size in weight.shape)  # new words come last, so the old ones fill a corner
        if name in weights:  # all but the count of annealing's steps, in a run without annealing
            weights[name][corner] = weight.to(device)
    return system


def unwrapped(model: nn.Module) -> dict[str, Tensor]:
    """The weights, by names that don't depend on which additions are around them."""
    return {name.replace(".inner", ""): weight for name, weight in model.state_dict().items()}


def renamed(weights: Mapping[str, Tensor], names: list[str]) -> Mapping[str, Tensor]:
    """Formats 1 to 3 have the same weights in the same order, under other names. Paper B always has `steps` there."""
    if list(weights) == names or not weights.keys() & {"decoder.output.weight", "steps"}:
        return weights
    values = [weight for name, weight in weights.items() if name != "steps"]
    if "weigh_kl.steps" in names:
        values.insert(names.index("weigh_kl.steps"), weights["steps"])
    return dict(zip(names, values, strict=True)) if len(names) == len(values) else weights


def weights_to_save(system: System) -> dict[str, Tensor]:
    """The state dict, with what these weights compute in its metadata. In one file the two can't get out of step."""
    weights: Any = system.model.state_dict()
    weights._metadata["behaviour"] = behaviour.record(system)
    return weights


def recorded_behaviour(weights: Mapping[str, Tensor]) -> behaviour.Numbers:
    """Formats 1 to 4 have none."""
    return getattr(weights, "_metadata", {}).get("behaviour", {})
