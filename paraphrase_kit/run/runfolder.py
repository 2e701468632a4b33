"""A run on the disk: one folder that can be moved. docs/runs.md lists its files. Every write is atomic.

A folder is planned, with only planned-run.json to go by, from the moment that training is asked for. It has begun once
it has its first checkpoint and run.json, and it is finished once it has scores.json.
"""

import io
import json
import shutil
import zipfile
from ast import literal_eval
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import filelock
import torch
from spacy.tokens import Doc
from spacy.vocab import Vocab
from torch import Tensor

from data import Sentence, Vocabulary
from paraphrase_kit.corpus.conllu import conllu_sentences
from paraphrase_kit.corpus.pairs import Pair
from paraphrase_kit.machine import pick_device
from paraphrase_kit.messages import UserError, is_out_of_memory, quoted
from paraphrase_kit.models import parts as own
from paraphrase_kit.models.bundle import ModelBundle
from paraphrase_kit.models.parts import Parts
from paraphrase_kit.reading import open_bytes
from paraphrase_kit.run import behaviour, source_code
from paraphrase_kit.settings import SETTINGS, Settings, model_values
from paraphrase_kit.writing import atomic, checksum, write_text

FORMAT = 6  # docs/runs.md says what each earlier format lacks
BEFORE = dict(gcn_dropout=True, whole_words=False, held_out_apart=False, schedule="plateau", rate_decay=1.0,
              draft_gradient=False, readout=0)  # in the formats that lack these settings
FIXED_FILES = ["vocabulary.json", "evidence.json", "seen.json", "inherited.json", "dev.json", "test.json",
               "dev.conllu", "test.conllu", "sample.json"]
LISTS = [f"{name}.list.{side}" for name in ("pairs", "dev", "test") for side in ("src", "ref")]  # given to `fit`
FILES = [*FIXED_FILES, *LISTS, "checksums.json", "run.json", "best.pt", "log.jsonl", "curve.json", "curves.svg",
         "scores.json", "planned-run.json"]  # what training may change besides the checkpoint
Seen = set[tuple[int, int]]  # a hash of each pair's source and of its target
ANY = 0  # in place of a target: up to format 3, a run recorded only its sources


# Beginning a run

def has_begun(run: Path) -> bool:
    return (run / "run.json").exists()


def is_planned(run: Path) -> bool:
    return (run / "planned-run.json").exists() and not has_begun(run)


def is_finished(run: Path) -> bool:
    return (run / "scores.json").exists()


def is_free(run: Path) -> bool:
    """Whether a new run may go there: it holds no more than a process leaves that is killed before its run begins."""
    if not run.is_dir():
        return not run.exists()
    return is_planned(run) or set(run.iterdir()) <= {run / "train.lock", *run.glob(".planned-run.json.*.partial")}


@contextmanager
def held(run: Path) -> Iterator[None]:
    """One process at a time trains a run."""
    try:
        lock = filelock.FileLock(run / "train.lock").acquire(timeout=0)
    except filelock.Timeout:
        raise UserError(f"another process is training {run}. Wait for it, or stop it first. If there is none, "
                        f"delete {run / 'train.lock'}.") from None
    except (OSError, NotImplementedError) as error:
        raise UserError(f"can't lock {run} ({error}). Training needs a disk that it can write to, and that has locks. "
                        f"To score a finished run: evaluate {quoted(run)}") from error
    try:
        with lock, undone_on_error(run):
            for partial in run.rglob(".*.partial"):  # what a killed process was writing
                partial.unlink()
            yield
    finally:
        if not has_begun(run) and not is_planned(run):
            (run / "train.lock").unlink(missing_ok=True)
            with suppress(OSError):
                run.rmdir()


@contextmanager
def undone_on_error(run: Path) -> Iterator[None]:
    """Work that fails before it has saved a checkpoint leaves the files as they were."""
    saved_at = [path.stat().st_mtime_ns for path in run.glob("latest.pt")]
    before = {name: (run / name).read_bytes() for name in FILES if (run / name).exists()}
    versions = set(run.glob("code/*"))
    try:
        yield
    except Exception:
        if saved_at == [path.stat().st_mtime_ns for path in run.glob("latest.pt")]:
            for version in set(run.glob("code/*")) - versions:
                shutil.rmtree(version)
            for name in FILES:
                if name not in before:
                    (run / name).unlink(missing_ok=True)
                elif not (run / name).exists() or (run / name).read_bytes() != before[name]:
                    with atomic(run / name) as file:
                        file.write(before[name])
        raise


def write_plan(run: Path, settings: Settings, parts: Parts, resumed: bool) -> None:
    """What an earlier attempt left is deleted first. A resumed run keeps its lists of pairs."""
    if has_begun(run):
        raise UserError(f"another process has just made the run {run}. Choose another --out.")
    for name in set(FILES) - {"planned-run.json", *(LISTS if resumed else [])}:
        (run / name).unlink(missing_ok=True)
    write_json(run / "planned-run.json", dict(format=FORMAT, settings=asdict(settings), parts=own.names(parts)))


def write_run(run: Path, info: dict[str, Any]) -> None:
    (run / "scores.json").unlink(missing_ok=True)  # a run that is given more epochs is unfinished again
    write_json(run / "run.json", info)
    (run / "planned-run.json").unlink(missing_ok=True)


def write_checksums(run: Path) -> None:
    write_json(run / "checksums.json", {name: checksum(run / name) for name in FIXED_FILES if (run / name).exists()})


def write_held_out(run: Path, part: str, pairs: Sequence[Pair], trees: Sequence[Sentence]) -> None:
    """The `dev` or `test` pairs, and as CoNLL-U their sources' trees, if there are any."""
    write_json(run / f"{part}.json", [[pair.source, pair.target, pair.image, pair.others] for pair in pairs], None)
    lines = []
    for i, tree in enumerate(trees):
        lines += [f"# sent_id = {i + 1}", f"# text = {pairs[i].source}"]
        for j, token in enumerate(tree.tokens):
            head = 0 if tree.heads[j] == j else tree.heads[j] + 1
            lines.append(f"{j + 1}\t{token}\t_\t_\t_\t_\t{head}\t{tree.labels[j]}\t_\t_")
        lines.append("")
    if trees:
        write_text(run / f"{part}.conllu", "\n".join(lines) + "\n")


# Opening one

def load(run: Path, device: str | torch.device = "auto", parts: Parts | None = None,
         parser: str | None = None, same_code: bool = True) -> ModelBundle:
    """`parts` are the classes that the run was trained with. `parser` is for a spaCy pipeline that has moved.

    Only --from, which wants nothing but the weights, does without `same_code`.
    """
    settings, info = read_run(run)
    if not (run / "best.pt").exists() and not read_log(run):
        raise UserError(f"{run} has no best weights before its first evaluation. "
                        f"Go on: train --resume --out {quoted(run)}")
    parts = own.checked(parts, settings)
    check_parts(run, info, parts)
    if parser:
        settings = replace(settings, parser=str(parser))
    vocabulary = read_vocabulary(run)
    where = pick_device(device)
    with torch.random.fork_rng(devices=[]):  # the first weights are random, and are not to move the caller's state
        bundle = ModelBundle(settings, vocabulary, where, parts)
    load_weights(bundle, load_tensors(run / "best.pt"), run, same_code)
    return bundle


def load_weights(bundle: ModelBundle, weights: Mapping[str, Tensor], run: Path, same_code: bool = True) -> None:
    """They must fit the model, and give the numbers that they gave in training."""
    shapes = {name: weight.shape for name, weight in bundle.model.state_dict().items()}
    weights = renamed(weights, list(shapes))
    if shapes != {name: weight.shape for name, weight in weights.items()}:
        raise UserError(f"the weights of {run} don't fit the model that its run.json, its vocabulary.json and the code "
                        f"now describe. {way_back(run, bundle)}\nOr train anew, with another --out.")
    bundle.model.load_state_dict(weights)
    if same_code and not (reads_alike(run) and behaviour.agrees(bundle, weights)):
        raise UserError(f"the code now computes something else with the weights of {run} than it did in training. "
                        f"{way_back(run, bundle)}\nOr train anew: choose another --out, or delete the run. "
                        f"To train its weights further with the new code: train --from {quoted(run)}")


def way_back(run: Path, bundle: ModelBundle) -> str:
    """Which files have changed since the run last trained, and where their old text is."""
    _, info = read_run(run)
    folder = source_code.last_copy(run, info)
    saved = f"\nThe sentences that it saved need no model: score {quoted(run)} --out FILE.tsv" * is_finished(run)
    if not folder.is_dir():
        return f"Make the code as it was in training.{saved}"
    today = source_code.our_files(bundle.settings) | source_code.own_classes(bundle.model)
    changed = " and ".join(source_code.changed_files(folder, today)) or "code of which the run has no copy"
    return (f"There is a change in {changed}.\nThe code that trained the run is in {folder}. To get it back, save your "
            f"edits elsewhere, and replace each file that you edited with its copy from there.{saved}")


def check_parts(run: Path, info: Mapping[str, Any], parts: Parts) -> None:
    """A run records only its parts' names. The classes come from the caller, so opening a run imports nothing."""
    given = own.names(parts)
    if given != info["parts"]:
        raise UserError(f"{run} was trained with the parts {info['parts']}, not {given}. From Python, give the classes "
                        "and options that it was trained with: paraphrase.load(run, parts=...)")


def read_run(run: Path) -> tuple[Settings, dict[str, Any]]:
    """A run's settings, and all else that its run.json says."""
    if is_planned(run):
        raise UserError(f"{run} was stopped before it began to train. Go on: train --resume --out {quoted(run)}")
    if not has_begun(run):
        raise UserError(f"{run} is not a run: it has no run.json. Name a folder that `train` made.")
    return read_settings(run / "run.json")


def read_settings(path: Path) -> tuple[Settings, dict[str, Any]]:
    """This is where a run of an earlier format is brought up to date. Its files stay as they are."""
    with opening(path):
        info = read_json(path)
        if info["format"] > FORMAT:
            raise UserError(f"{path.parent} was saved by a newer version (format {info['format']}; this one reads "
                            f"{FORMAT}). Update.")
        info["parts"] = dict(info.get("parts", {}))
        values = BEFORE | info["settings"]
        for text in values.pop("added_fields", ()):
            name, _, value = text.partition("=")
            values[name] = literal_eval(value)
        values = {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
        gone = tuple(f"{name}={values.pop(name)!r}" for name in list(values) if name not in SETTINGS)
        return Settings(**model_values(values["model"]) | values, added_fields=gone), info


def read_vocabulary(run: Path) -> Vocabulary:
    with opening(run / "vocabulary.json"):
        return Vocabulary(**read_json(run / "vocabulary.json"))


def read_log(run: Path) -> list[dict[str, Any]]:
    with opening(run / "log.jsonl"):
        return [json.loads(line) for line in (run / "log.jsonl").read_bytes().splitlines()]


def read_curves(run: Path) -> dict[str, list[dict[str, Any]]]:
    """Up to format 5 the log has the only training losses."""
    log = read_log(run)
    return dict(curve=read_json(run / "curve.json") if (run / "curve.json").exists() else log, log=log)


def read_hashes(path: Path) -> Seen:
    with opening(path):
        return {(row, ANY) if isinstance(row, int) else (row[0], row[1]) for row in read_json(path)}


def read_held_out(run: Path, part: str) -> list[Pair]:
    """The run's `dev` or `test` pairs, with the trees that it stored. One of format 1 has none, and parses again."""
    settings, _ = read_run(run)
    with opening(run / f"{part}.json"):
        pairs = [Pair(*row) for row in read_json(run / f"{part}.json")]
    path = run / f"{part}.conllu"
    if not settings.given_trees and not (settings.needs_trees and path.exists()):
        return pairs
    with opening(path):
        trees = conllu_sentences(path.read_text("utf-8").split("\n"), str(path))
        return [pair._replace(tree=tree) for pair, (_, tree) in zip(pairs, trees, strict=True)]


def reads_alike(run: Path) -> bool:
    """Up to format 5 a run has no sample. Its saved words stand in, since data.py must leave those as they are."""
    if (run / "sample.json").exists():
        kept = read_json(run / "sample.json")
        return behaviour.as_read(kept["docs"]) == kept["read"]
    words = (run / "test.src").read_text("utf-8").split()[:5000] if (run / "test.src").exists() else []
    return behaviour.as_read([Doc(Vocab(), words).to_json()]) == [[words, [], []]]


# Its files

@contextmanager
def opening(path: Path) -> Iterator[None]:
    """If a run's file can't be read and taken apart, and the machine isn't at fault, the user hears which file."""
    try:
        sums = path.with_name("checksums.json")
        if path.name in FIXED_FILES and sums.exists() and read_json(sums).get(path.name) != checksum(path):
            raise UserError(f"{path} is damaged: it has changed since the run began. "
                            "Restore the run from a copy, or train anew.")
        yield
    except Exception as error:
        is_machine = is_out_of_memory(error) or str(error).startswith(("CUDA", "cuDNN"))
        if is_machine or isinstance(error, UserError | ImportError | PermissionError):
            raise
        if path.is_file():
            with open_bytes(path):  # which names a file of another kind, such as a Git LFS pointer
                pass
        state = "damaged" if path.exists() else "missing"
        raise UserError(f"{path} is {state} ({type(error).__name__}). "
                        "Restore the run from a copy, or train anew.") from error


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    write_text(path, json.dumps(value, indent=indent, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    with opening(path):
        return json.loads(path.read_bytes())


def save_tensors(path: Path, value: Any) -> None:
    buffer = io.BytesIO()  # through memory, because torch reports a full disk obscurely
    torch.save(value, buffer)
    with atomic(path) as file:
        file.write(buffer.getbuffer())


def load_tensors(path: Path) -> Any:
    with opening(path):
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch doesn't check its own checksums
                raise zipfile.BadZipFile
        return torch.load(path, map_location="cpu", weights_only=True)


def renamed(weights: Mapping[str, Tensor], names: list[str]) -> Mapping[str, Tensor]:
    """Formats 1 to 3 have the same weights in the same order, under other names. Paper B always has `steps` there."""
    if list(weights) == names or not weights.keys() & {"decoder.output.weight", "steps"}:
        return weights
    values = [weight for name, weight in weights.items() if name != "steps"]
    if "weigh_kl.steps" in names:
        values.insert(names.index("weigh_kl.steps"), weights["steps"])
    return dict(zip(names, values, strict=True)) if len(names) == len(values) else weights
