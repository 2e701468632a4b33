"""Corpora, word vectors, WordNet and the parser, fetched into the cache. Only a whole and valid file gets in."""

import hashlib
import http.client
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from storage import UserError, cache_folder, note, temporary_name

PARSER = "en_core_web_sm"
CONDA_PARSER = "spacy-model-en_core_web_sm=3.8"


class Download(NamedTuple):
    url: str
    terms: str
    sha256: str = ""
    least_bytes: int = 0  # for a file with no checksum of its own, from a server that may not state the length


DOWNLOADS = {
    "quora": Download("http://qim.fs.quoracdn.net/quora_duplicate_questions.tsv",
                      "Quora Question Pairs: non-commercial use, under Quora's terms of service",
                      least_bytes=55_000_000),
    "coco": Download("http://images.cocodataset.org/annotations/annotations_trainval2014.zip",
                     "MSCOCO captions, by the COCO Consortium: CC BY 4.0"),
    "glove": Download("https://huggingface.co/stanfordnlp/glove/resolve/main/glove.6B.zip",
                      "GloVe, by Pennington, Socher and Manning: PDDL 1.0"),
    "wordnet": Download("https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/wordnet.zip",
                        "WordNet 3.0, by Princeton University: the WordNet licence",
                        "cbda5ea6eef7f36a97a43d4a75f85e07fccbb4f23657d27b4ccbc93e2646ab59"),
    "parser": Download("https://github.com/explosion/spacy-models/releases/download/en_core_web_sm-3.8.0/"
                       "en_core_web_sm-3.8.0-py3-none-any.whl", "spaCy's en_core_web_sm, by Explosion: MIT licence"),
}


def fetch(name: str) -> Path:
    """The named file's place in the cache, after downloading it if it isn't there."""
    download = DOWNLOADS[name]
    path = cache_folder() / download.url.rsplit("/", 1)[1]
    if path.exists() and (path.suffix == ".tsv" or zipfile.is_zipfile(path)):
        return path
    note(f"Fetching {download.url}\n{download.terms}")
    partial = temporary_name(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with urllib.request.urlopen(download.url, timeout=30) as response, partial.open("wb") as file:
            size = int(response.headers.get("Content-Length", 0))
            with tqdm.wrapattr(response, "read", total=size or None, desc=name, leave=False) as progress:
                shutil.copyfileobj(progress, file)
        verify(partial, download, size)
        partial.replace(path)
    except (OSError, ValueError, http.client.HTTPException, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"can't fetch {name} ({error}).\nGet {download.url} by hand and save it as {path}") from error
    finally:
        partial.unlink(missing_ok=True)
    return path


def verify(path: Path, download: Download, size: int) -> None:
    if path.stat().st_size < (size or download.least_bytes):
        raise ValueError("the transfer was cut short")
    with path.open("rb") as file:
        if download.sha256 and hashlib.file_digest(file, "sha256").hexdigest() != download.sha256:
            raise ValueError("the checksum is wrong")
    if download.url.endswith(".tsv"):
        text = path.read_bytes().decode()
        if "\0" in text or "is_duplicate" not in text.partition("\n")[0].split():
            raise ValueError("the server sent something other than the table")
    else:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                raise ValueError("the archive is corrupt")


def fetch_parser() -> Path:
    """The folder of spaCy's English pipeline in the cache: from spaCy's release, or else from conda-forge."""
    path = cache_folder() / PARSER
    if path.exists():
        return path
    note(f"spaCy's {PARSER} isn't installed. Fetching it into {path}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        for prefix in parser_sources(Path(scratch)):
            for config in prefix.rglob(f"{PARSER}-*/config.cfg"):
                try:
                    config.parent.rename(path)
                except OSError:
                    if not path.exists():  # else another process was first
                        raise
                return path
    raise UserError(f"can't fetch {PARSER} from spaCy's release or from conda-forge.\n"
                    f"Install it with: {sys.executable} -m spacy download {PARSER}")


def parser_sources(scratch: Path) -> Iterator[Path]:
    """Unpack the parser from one source after another, for as long as the caller asks."""
    try:
        with zipfile.ZipFile(fetch("parser")) as wheel:
            wheel.extractall(scratch / "wheel")
        yield scratch / "wheel"
    except UserError as error:
        note(str(error).splitlines()[0])
    clients = map(shutil.which, ["micromamba", "mamba", os.environ.get("CONDA_EXE", "conda")])
    for i, client in enumerate(filter(None, clients)):
        note(f"Trying conda-forge with {Path(client).name}")
        command = [client, "create", "--yes", "--no-deps", "--override-channels", "-c", "conda-forge", "-p"]
        if subprocess.run([*command, scratch / str(i), CONDA_PARSER], capture_output=True).returncode == 0:
            yield scratch / str(i)
