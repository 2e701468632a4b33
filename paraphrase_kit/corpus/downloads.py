"""Corpora, word vectors, WordNet and the parser, fetched into the cache. Only a whole and valid file gets in."""

import hashlib
import math
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import requests

from data import PARSER
from paraphrase_kit.messages import UserError, note, progress, quoted
from paraphrase_kit.writing import atomic, cache_folder, rename

CONDA_PARSER = f"spacy-model-{PARSER}=3.8"
MB = 2**20


class Download(NamedTuple):
    url: str
    terms: str
    sha256: str
    instead: str = ""  # what else to try if the address fails


DOWNLOADS = {
    "quora": Download("http://qim.fs.quoracdn.net/quora_duplicate_questions.tsv",
                      "Quora Question Pairs: non-commercial use, under Quora's terms of service",
                      "b3350dbb1d98db1f5abca85d736ba514bf4da253fae53939303d79fe921ec7c8",
                      instead="Or use GLUE's copy, which has nearly the same pairs: unpack "
                              "https://dl.fbaipublicfiles.com/glue/data/QQP-clean.zip and give --data QQP/train.tsv"),
    "coco": Download("http://images.cocodataset.org/annotations/annotations_trainval2014.zip",
                     "MSCOCO captions, by the COCO Consortium: CC BY 4.0",
                     "031296bbc80c45a1d1f76bf9a90ead27e94e99ec629208449507a4917a3bf009"),
    "glove": Download("https://huggingface.co/stanfordnlp/glove/resolve/1db2080b2d94def6e5b0386a523102f9d8849e9d/"
                      "glove.6B.zip",
                      "GloVe, by Pennington, Socher and Manning: PDDL 1.0",
                      "6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837"),
    "wordnet": Download("https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/wordnet.zip",
                        "WordNet 3.0, by Princeton University: the WordNet licence",
                        "cbda5ea6eef7f36a97a43d4a75f85e07fccbb4f23657d27b4ccbc93e2646ab59"),
    "parser": Download(f"https://github.com/explosion/spacy-models/releases/download/{PARSER}-3.8.0/"
                       f"{PARSER}-3.8.0-py3-none-any.whl",
                       f"spaCy's {PARSER}, by Explosion: MIT licence",
                       "1932429db727d4bff3deed6b34cfc05df17794f4a52eeb26cf8928f7c1a0fb85"),
}


def fetch(name: str) -> Path:
    """The named file's place in the cache, after downloading it if it isn't there."""
    download = DOWNLOADS[name]
    path = cache_folder() / download.url.rsplit("/", 1)[1]
    if path.exists():
        return path
    note(f"Fetching {download.url}\n{download.terms}")
    checksum = hashlib.sha256()
    with atomic(path) as file:
        try:
            with requests.get(download.url, stream=True, timeout=30) as response:
                response.raise_for_status()
                blocks = math.ceil(int(response.headers.get("Content-Length", 0)) / MB)
                for block in progress(response.iter_content(MB), f"fetching {name}", "MB", total=blocks):
                    file.write(block)
                    checksum.update(block)
            if checksum.hexdigest() != download.sha256:
                raise ValueError(f"the server sent another file, or a part: its SHA-256 isn't {download.sha256}")
        except (requests.RequestException, ValueError) as error:
            cure = f"Try again, or get {download.url} by hand and save it as {path}\n{download.instead}"
            raise UserError(f"can't fetch {name} ({error}).\n{cure.rstrip()}") from error
    return path


def fetch_parser() -> Path:
    """The folder of spaCy's English pipeline in the cache: from spaCy's release, or else from conda-forge."""
    path = cache_folder() / PARSER
    if path.exists():
        return path
    note(f"spaCy's {PARSER} isn't installed. Fetching it into {path}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        unpack_parser(Path(scratch))
        for config in Path(scratch).rglob(f"{PARSER}-*/config.cfg"):
            try:
                rename(config.parent, path)
            except OSError:
                if not path.exists():  # else another process was first
                    raise
            return path
    raise UserError(f"can't fetch {PARSER} from spaCy's release or from conda-forge.\n"
                    f"Install it with: {quoted(sys.executable)} -m spacy download {PARSER}")


def unpack_parser(folder: Path) -> None:
    try:
        shutil.unpack_archive(fetch("parser"), folder, "zip")
    except UserError as error:
        note(str(error).splitlines()[0])
        conda = os.environ.get("CONDA_EXE", "conda")
        if client := shutil.which("micromamba") or shutil.which("mamba") or shutil.which(conda):
            note(f"Trying conda-forge with {Path(client).name}")
            subprocess.run([client, "create", "--yes", "--no-deps", "--override-channels", "-c", "conda-forge",
                            "-p", str(folder / "conda"), CONDA_PARSER], capture_output=True)
