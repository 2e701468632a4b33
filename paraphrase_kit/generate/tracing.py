"""Looking inside a model as it decodes one sentence.

Shapes: J source words, I words written (the end mark included), V words in the vocabulary, Z size of z.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from data import BOS, EOS, MARKS, make_source
from gcn import SyntacticGCN, by_label
from paraphrase_kit.models.build import watching
from paraphrase_kit.models.bundle import ModelBundle
from paraphrase_kit.text.spelling import Speller
from redecode import ReDecode


class Trace(NamedTuple):
    """What a model computes as it decodes one sentence greedily. The tensors are on the CPU."""
    text: str                    # the paraphrase
    tokens: list[str]            # the J source tokens
    heads: Tensor                # (J,) each token's head, and a root's own position. Empty if no tree is read
    labels: list[str]            # the label of the arc from that head
    adjacency: Tensor            # (J, J) 1 at [u, v] if token u is the head of token v
    gates: list[Tensor]          # for each of our GCN layers (J, 2): each token's arc, down and up. NaN for a root
    drafts: list[list[str]]      # for each decoder its I tokens
    attention: list[Tensor]      # for each decoder (I, J). A later decoder's columns are the draft before
    probabilities: list[Tensor]  # for each decoder (I, len(words))
    words: list[str]             # the vocabulary, and after it the source's tokens if the model can copy
    z: Tensor | None             # (Z,) in paper B's models
    chosen: list[Tensor]         # for each decoder (I,): the column of `probabilities` that it took at each step


@torch.no_grad()
def trace(bundle: ModelBundle, speller: Speller) -> Trace:
    sentence = speller.source
    model = bundle.model
    source = make_source([sentence], bundle.vocabulary).to(bundle.device)
    with watching(model) as calls:
        state, _ = bundle.start(source)
    (output,), = bundle.decode([sentence], replace_unk=True)

    gates = [gates_of(module, *inputs)[0] for module, inputs, _ in calls if isinstance(module, SyntacticGCN)]
    probabilities = []
    z = None
    if isinstance(model, ReDecode):
        z = state.z[0].cpu()
        for decoder in model.decoders[:len(output.chain) - 1]:
            features = torch.cat([result[0][0] for module, _, result in calls if module is decoder])  # (I, H)
            probabilities.append(decoder.output(features).softmax(-1).cpu())
    previous = torch.tensor([[BOS, *output.chain[-1].words]], device=bundle.device)
    probabilities.append(torch.cat([log_p for log_p, _ in bundle.follow(state, previous)]).exp().cpu())

    words = [word.lower() for word in bundle.vocabulary.words]
    if bundle.settings.copy:
        words += sentence.words
    tokens, chosen = [], []
    for written, hypothesis, p in zip(output.drafts, output.chain, probabilities, strict=True):
        I = len(p)  # a draft that was cut off at the greatest length has no end mark
        tokens.append([*written, MARKS[EOS]][:I])
        chosen.append(torch.tensor([*hypothesis.words, EOS][:I]))
    return Trace(text=speller.write(output.tokens),
                 tokens=list(sentence.tokens),
                 heads=torch.tensor(list(sentence.heads), dtype=torch.long),
                 labels=list(sentence.labels),
                 adjacency=source.adjacency[0].cpu(),
                 gates=gates,
                 drafts=tokens,
                 attention=[hypothesis.attention for hypothesis in output.chain],
                 probabilities=probabilities,
                 words=words,
                 z=z,
                 chosen=chosen)


def gates_of(layer: SyntacticGCN, h: Tensor, A: Tensor, labels: Tensor) -> Tensor:
    """Eq. 4: how open the arc into each word is, downwards and upwards. A root has no arc, and gets NaN. (B, J, 2)"""
    mapped = torch.stack([by_label(layer.down, A.mT @ h, labels), by_label(layer.up, h, labels)], 2)
    mapped[..., :h.shape[-1]] = 1  # the message of a vector of ones is its gate
    has_arc = A.sum(1)[..., None] > 0
    return layer.message(mapped)[..., 0].where(has_arc, torch.nan).cpu()
