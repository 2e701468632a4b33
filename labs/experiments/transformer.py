"""Lab 7's experiment: the student's Transformer trains on sentences whose meaning only the tree gives."""

import argparse
import json
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn

import paraphrase
from data import BOS, Sentence, make_source
from gcn import Config
from labs.experiments import race
from labs.experiments.trees import TOKENS, TREES
from paraphrase_kit.corpus import toy
from paraphrase_kit.generate import page
from paraphrase_kit.generate.paraphraser import Paraphraser

# D is 2 * hidden. The grader tries an answer on the CPU alone, so it trains there too.
SETTINGS: dict[str, Any] = dict(hidden=24, learning_rate=0.005, epochs=4, device="cpu")


def train(answers: ModuleType, tree: bool, out: Path, seed: int) -> Paraphraser:
    parts = {"encoder": partial(answers.Encoder, tree=tree), "decoder": answers.Decoder}
    model = "gcn" if tree else "rnn"  # with an encoder of one's own, this only says whether it is given the trees
    print(f"\nYour Transformer trains {'with' if tree else 'without'} the tree. It stands in the slots of the model "
          f"{model}, so the log has that name.", flush=True)
    return paraphrase.fit("attachment", model=model, parts=parts, out=out, seed=seed, **SETTINGS)


@torch.no_grad()
def graphs_of(model: Paraphraser, sentence: Sentence) -> list[torch.Tensor]:
    """The attention (J, J) in each of the encoder's blocks."""
    source = make_source([sentence], model.vocabulary)
    encoder: Any = model.bundle.model.encoder
    _, graphs = encoder.read(source.words, source.adjacency)
    return [alpha[0] for alpha in graphs]


def picture(models: dict[str, Paraphraser], reading: str, sentence: Sentence) -> str:
    """A page with the tree and its mask, and then each model's attention."""
    arcs = [[float(u in (v, sentence.heads[v]) or v == sentence.heads[u]) for v in range(len(TOKENS))]
            for u in range(len(TOKENS))]
    sections = [page.section("The tree", f"Here {reading}. On the right is the tree as a mask.",
                             page.tree(sentence, []), page.heat_map(TOKENS, TOKENS, arcs))]
    for name, model in models.items():
        maps = [f"<b>Block {k}</b>" + page.heat_map(TOKENS, TOKENS, graph.tolist())
                for k, graph in enumerate(graphs_of(model, sentence), 1)]
        caption = "A row shows where its word looks, as a mean over the attention heads."
        sections.append(page.section(f"The encoder's learnt attention, with the mask {name}", caption, *maps))
    return page.document("Attention is a graph", sections)


def try_the_parts(answers: ModuleType) -> None:
    """A part that isn't written yet stops here, and not after a training."""
    config, embed, words = Config(embedding=4, hidden=4), nn.Embedding(5, 4), torch.tensor([[BOS]])
    h, _ = answers.Encoder(config, embed, 2, tree=True).read(words, torch.zeros(1, 1, 1))
    answers.Decoder(config, embed).read(words, h, words)


def main(answers: ModuleType, arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description="Train your Transformer, with and without the tree.")
    parser.add_argument("--data", metavar="FILE", help="instead, race it against a GRU on these pairs, or on quora")
    parser.add_argument("--seconds", type=float, default=60, metavar="S", help="of CPU time for each racer [60]")
    parser.add_argument("--seed", type=int, default=1, help="for the weights and the batches [1]")
    options = parser.parse_args(arguments)
    if not 0 < options.seconds < 10**6:
        parser.error("--seconds must be above 0, and below a million.")
    try_the_parts(answers)
    torch.set_num_threads(1)
    if options.data:
        race.main(answers, options.data, options.seconds, options.seed)
        return

    folder = Path("runs", time.strftime("lab7-%m%d-%H%M%S"))
    models = {name: train(answers, name == "tree", folder / name, options.seed) for name in ("all-words", "tree")}
    print(f"\n{'mask':11}{'exactly right':>14}")
    for name in models:
        scores = json.loads((folder / name / "scores.json").read_text("utf-8"))
        print(f"{name:11}{scores['exact']:13.1f}%")

    print("\n" + " ".join(TOKENS))
    for number, (reading, heads) in enumerate(TREES.items(), 1):
        sentence = Sentence(TOKENS, heads, toy.LABELS)
        print(f"Tree {number}: {reading}")
        for name, model in models.items():
            print(f"  {name:11}{model.trace(sentence).text}")
        (folder / f"tree{number}.html").write_text(picture(models, reading, sentence), "utf-8")
    print(f"\nThe pairs are synthetic. The pictures are the .html files in {folder}")
