"""The one diagnostic that READS THE REFERENCE while it decodes. It is never used to generate."""

import torch

from data import Batch, make_batch
from metrics import Tokens
from paraphrase_kit.corpus.examples import Example
from paraphrase_kit.messages import progress
from paraphrase_kit.models.bundle import ModelBundle, search_batches
from paraphrase_kit.models.redecode_additions import WiderLink
from paraphrase_kit.models.search import Search
from redecode import ReDecode, State

WARNING = "LEAKED: the earlier decoders were fed the reference. This is a diagnostic, not a result."


def leaked_start(model: ReDecode, batch: Batch) -> State:
    """A DIAGNOSTIC THAT READS THE REFERENCE: as `start`, but with the paper's teacher-forced drafts of training."""
    first = model.first_state(batch.source)
    state = first
    for decoder, link in zip(model.decoders, model.links, strict=False):
        features, _, _ = decoder(model.embed(batch.previous), state)
        papers_link = link.inner if isinstance(link, WiderLink) else link
        draft = papers_link.training_draft(decoder.output(batch.unpad(features)), batch, state)
        state = link(draft, batch.source, first)
    return state


@torch.no_grad()
def diagnose(bundle: ModelBundle, examples: list[Example], how: Search) -> list[Tokens]:
    """The last decoder's outputs, after drafts that were fed the reference."""
    assert isinstance(bundle.model, ReDecode)
    outputs: list[Tokens] = [[] for _ in examples]
    for rows in progress(search_batches([example.source for example in examples], how), "diagnosing", "batches"):
        chosen = [examples[row] for row in rows]
        batch = make_batch([e.source for e in chosen], [e.target for e in chosen], bundle.vocabulary)
        state = leaked_start(bundle.model, batch.to(bundle.device))
        found = bundle.search(state, len(rows), how)
        for row, hypotheses in zip(rows, found, strict=True):
            outputs[row] = bundle.vocabulary.decode(hypotheses[0].words)
    return outputs
