"""The stages of a run, in order: plan it, prepare the pairs, make or restore the weights, train, and score."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from data import MARKS, Vocabulary
from paraphrase_kit import __version__, machine
from paraphrase_kit.corpus.examples import IN_RUN, parse_sources
from paraphrase_kit.corpus.wordvectors import read_vectors
from paraphrase_kit.generate.evidence import save_evidence
from paraphrase_kit.machine import RANK, WORLD
from paraphrase_kit.messages import UserError, note
from paraphrase_kit.models.build import embeddings, probe
from paraphrase_kit.models.bundle import ModelBundle
from paraphrase_kit.models.parts import Parts, names
from paraphrase_kit.run import behaviour, runfolder, source_code
from paraphrase_kit.run.runfolder import Seen
from paraphrase_kit.score import evaluation
from paraphrase_kit.score.tables import Scores
from paraphrase_kit.settings import Settings
from paraphrase_kit.train.plan import Plan, make_plan
from paraphrase_kit.train.preparing import PreparedCorpus, prepare_corpus
from paraphrase_kit.train.trainer import Trainer
from paraphrase_kit.writing import write_text


def train_and_score(flags: Mapping[str, Any], out: Path | None, resume: bool, device: torch.device,
                    checkpoint_seconds: float, parts: Parts | None = None, lists: dict[str, str] | None = None,
                    may_tune: bool = True) -> tuple[Plan, Scores | None]:
    """The scores are there if the run has just got them. A caller's own process may not be tuned."""
    with machine.process_group(device):
        plan = machine.on_first_process(lambda: make_plan(flags, out, resume, parts))
        if may_tune:
            machine.tune_process(trains_paper_b=plan.settings.paper == "B")
        carry_out(plan, device, checkpoint_seconds, parts or {}, lists or {})
    if RANK == 0 and not runfolder.is_finished(plan.run):  # a finished run's scores are never replaced
        return plan, evaluation.evaluate(plan.run, device=device, save=True, parts=parts)
    return plan, None


def carry_out(plan: Plan, device: torch.device, checkpoint_seconds: float, parts: Parts, lists: dict[str, str]) -> None:
    """Train the run, or what is left of it. `lists` has the text of the files for any pairs that `fit` was given."""
    run, settings, saved, _ = plan
    code = source_code.our_files(settings)  # at once, since a student may go on editing while the corpus is parsed
    with runfolder.held(run) if RANK == 0 else nullcontext():  # the other processes write nothing
        if RANK == 0:
            write_inputs(plan, parts, lists)
        earlier = None
        if settings.start_from and not saved:
            earlier = runfolder.load(Path(settings.start_from), "cpu", parts, same_code=False)
        record = Path(settings.start_from, "seen.json") if earlier else run / "inherited.json"
        inherited = runfolder.read_hashes(record) if earlier or record.exists() else set()
        prepared = machine.on_first_process(lambda: prepare_corpus(plan, inherited))
        if saved:
            bundle = ModelBundle(settings, runfolder.read_vocabulary(run), device, parts)
        elif earlier:
            bundle = grown(earlier, settings, prepared.vocabulary(settings), device, parts)
        else:
            bundle = first_weights(settings, prepared.vocabulary(settings), device, parts)

        trainer = Trainer(bundle, prepared.sources, prepared.targets, prepared.held_out["dev"], run)
        if saved:
            trainer.restore()
            if trainer.is_over() and runfolder.is_finished(run):
                note(f"{run} is finished, and is left as it is. To train anew, as after a change to the model's code, "
                     "choose another --out or delete that folder.")
                return
            note(f"Resuming {run} from step {trainer.progress.step}.")
            trainer.write_log()
        elif RANK == 0:
            trial = trainer.batch(list(range(min(3, len(prepared.sources)))), 0)
            probe(bundle.model, trial, len(bundle.vocabulary), settings, parts)  # a part that doesn't fit leaves no run
            fill_folder(run, bundle, prepared, inherited)
            trainer.save()
        info = announce(run, bundle, prepared, parts)
        if RANK == 0:
            info["code"] = source_code.keep(run, code | source_code.own_classes(bundle.model), saved)
            runfolder.write_run(run, info)
        trainer.fit(checkpoint_seconds)


# The folder

def write_inputs(plan: Plan, parts: Parts, lists: dict[str, str]) -> None:
    """All that the run needs in order to start again: its settings, and any list of pairs."""
    run, settings, saved, resumed = plan
    if not saved:
        runfolder.write_plan(run, settings, parts, resumed)
    inputs = settings.data + settings.dev + settings.test
    for name in runfolder.LISTS:
        path = run / name
        if name in lists:
            if path.exists() and sorted(path.read_text("utf-8").splitlines()) != sorted(lists[name].splitlines()):
                raise UserError(f"{run} was trained on other data. Give it the same pairs, or none.")
            write_text(path, lists[name])
        elif settings.start_from and IN_RUN + name in inputs and not path.exists():
            write_text(path, Path(settings.start_from, name).read_text("utf-8"))


def fill_folder(run: Path, bundle: ModelBundle, prepared: PreparedCorpus, inherited: Seen) -> None:
    """The files that never change."""
    settings = bundle.settings
    vocabulary = bundle.vocabulary
    runfolder.write_json(run / "vocabulary.json", dict(words=vocabulary.words, labels=vocabulary.labels))
    runfolder.write_json(run / "seen.json", prepared.seen.tolist() + sorted(inherited), None)
    if inherited:
        runfolder.write_json(run / "inherited.json", sorted(inherited), None)
    for name, examples in prepared.held_out.items():
        pairs = [example.pair for example in examples]
        has_trees = settings.needs_trees or settings.given_trees
        runfolder.write_held_out(run, name, pairs, parse_sources(pairs, settings) if has_trees else [])
    held_out = [example.pair.source for examples in prepared.held_out.values() for example in examples]
    runfolder.write_json(run / "sample.json", behaviour.sample(held_out, settings), None)
    both_sides = zip(prepared.sources, prepared.targets, strict=True)
    as_given = islice(both_sides, prepared.sizes["train"])  # those that --both-ways turned round come after them
    save_evidence(run, as_given, Path(settings.start_from) if settings.start_from else None)
    runfolder.write_checksums(run)


def announce(run: Path, bundle: ModelBundle, prepared: PreparedCorpus, parts: Parts) -> dict[str, Any]:
    """Say what is about to train. Returns the same for run.json."""
    device = bundle.device.type
    weights = sum(weight.numel() for weight in bundle.model.parameters() if weight.requires_grad)
    sizes = ", ".join(f"{count:,} {name}" for name, count in prepared.sizes.items())
    note(f"Training {bundle.settings.model} on {device} into {run}: {len(bundle.vocabulary):,} words, "
         f"{weights:,} weights, {sizes} pairs")
    return dict(format=runfolder.FORMAT, version=__version__, settings=asdict(bundle.settings),
                fingerprints=prepared.fingerprints, sizes=prepared.sizes, parts=names(parts),
                weights=weights, device=device, threads=torch.get_num_threads(), processes=WORLD)


# The first weights: from a seed, from word vectors, or from an earlier run

def first_weights(settings: Settings, vocabulary: Vocabulary, device: torch.device, parts: Parts) -> ModelBundle:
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
    bundle = ModelBundle(settings, vocabulary, device, parts)
    if vectors:
        for embed in embeddings(bundle.model):
            embed.weight.data[list(vectors)] = torch.from_numpy(np.stack(list(vectors.values()))).to(embed.weight)
    return bundle


def grown(earlier: ModelBundle, settings: Settings, found: Vocabulary, device: torch.device,
          parts: Parts) -> ModelBundle:
    """For --from: the earlier model, with fresh weights for the words and labels that are new to it."""
    old = earlier.vocabulary
    new_words = [found.words[i] for word, i in found.index.items() if word not in old.index]
    new_labels = [label for label in found.labels if label not in old.labels]
    if "gcn" in parts:  # we can't know where a layer of one's own keeps its labels
        new_labels = []
    note(f"Starting from {settings.start_from}, with {len(new_words):,} new words.")
    machine.seed(settings.seed, device)
    bundle = ModelBundle(settings, Vocabulary(old.words + new_words, old.labels + new_labels), device, parts)
    weights = unwrapped(bundle.model)
    for name, weight in unwrapped(earlier.model).items():
        corner = tuple(slice(size) for size in weight.shape)  # new words come last, so the old ones fill a corner
        if name in weights:  # all but the count of annealing's steps, in a run without annealing
            if weights[name][corner].shape != weight.shape:
                raise UserError(f"the weights of {settings.start_from} are too large for this model's {name}.")
            weights[name][corner] = weight.to(device)
    return bundle


def unwrapped(model: nn.Module) -> dict[str, Tensor]:
    """The weights, by names that don't depend on which additions are around them."""
    return {name.replace(".inner", ""): weight for name, weight in model.state_dict().items()}
