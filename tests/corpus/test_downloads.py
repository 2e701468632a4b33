"""Downloads, against a server on loopback."""

import hashlib
import http.server
import re
import threading
from types import SimpleNamespace

import pytest
from helpers import coco
from samples import QUORA, zipped

from paraphrase_kit import messages
from paraphrase_kit.corpus import downloads


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Every download comes from here, into an empty cache. `publish` sets the file that the checksums are of."""
    state = SimpleNamespace(statuses=[], body=b"", missing=0, requests=0, cache=tmp_path / "cache")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests += 1
            status = state.statuses.pop(0) if state.statuses else 200
            if status is None:  # the connection is cut before any answer
                return
            self.send_response(status)
            self.send_header("Content-Length", str(len(state.body) + state.missing))
            self.end_headers()
            self.wfile.write(state.body)

        def log_message(self, *arguments):
            pass

    def publish(body):
        state.body = body
        for name, download in downloads.DOWNLOADS.items():
            url = f"http://127.0.0.1:{httpd.server_port}/{download.url.rsplit('/', 1)[1]}"
            local = download._replace(url=url, sha256=hashlib.sha256(body).hexdigest())
            monkeypatch.setitem(downloads.DOWNLOADS, name, local)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("PARAPHRASE_CACHE", str(state.cache))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        state.publish = publish
        publish(TABLE)
        yield state
        httpd.shutdown()


TABLE = (QUORA + "1\t1\t2\ta b\tc d\t1\n").encode()
ARCHIVE = zipped({"annotations/captions_val2014.json": coco([1])})


def test_every_download_has_a_checksum():
    assert {len(download.sha256) for download in downloads.DOWNLOADS.values()} == {64}


@pytest.mark.parametrize("name, body, terms", [("quora", TABLE, "non-commercial"), ("coco", ARCHIVE, "CC BY")],
                         ids=["quora", "coco"])
def test_first_use_downloads_once_and_gives_the_terms(server, cli, name, body, terms):
    server.publish(body)
    first = cli("inspect", name, "--pairs")
    assert terms in first.err and cli("inspect", name, "--pairs").out == first.out != ""
    assert server.requests == 1


@pytest.mark.parametrize("reply, cause", [
    (dict(body=TABLE[:-5], missing=5), "IncompleteRead|cut short"),
    (dict(body=TABLE[:-5]), "SHA-256"),  # with the length that the server states
    (dict(body=TABLE.replace(b"a b", b"a c")), "SHA-256"),
    (dict(body=b"<html>Moved</html>"), "SHA-256"),
    (dict(statuses=[404]), "404"),
    (dict(statuses=[503]), "503"),
    (dict(statuses=[None]), "Connection aborted"),
])
def test_a_bad_transfer_never_enters_the_cache(server, cli, reply, cause):
    vars(server).update(reply)
    message = cli("download", "quora", status=2).err
    assert re.search(cause, message)
    assert f"by hand and save it as {server.cache}" in message and "--data QQP/train.tsv" in message
    assert not list(server.cache.iterdir())
    vars(server).update(body=TABLE, missing=0)
    assert downloads.fetch("quora").read_bytes() == TABLE


def test_the_parser_comes_from_its_release_or_the_cure_is_named(server, cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CONDA_EXE", raising=False)
    server.statuses = [404]
    assert "-m spacy download en_core_web_sm" in cli("download", "parser", status=2).err
    server.publish(zipped({"en_core_web_sm/en_core_web_sm-3.8.0/config.cfg": "[nlp]"}))
    cli("download", "parser")
    assert (server.cache / "en_core_web_sm" / "config.cfg").read_text() == "[nlp]"


@pytest.mark.posix("a shell script")
def test_the_parser_comes_from_conda_where_its_release_fails(server, tmp_path, monkeypatch):
    client = tmp_path / "micromamba"
    client.write_text('#!/bin/sh\nmodel="$8/en_core_web_sm-3.8.0"; mkdir -p "$model"; echo "$9" > "$model/config.cfg"')
    client.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    server.statuses = [404]
    assert (downloads.fetch_parser() / "config.cfg").read_text() == downloads.CONDA_PARSER + "\n"


def test_a_long_download_says_how_far_it_is(server, cli, monkeypatch):
    monkeypatch.setattr(messages, "SILENCE", -1)
    assert "fetching quora: 1 of 1 MB" in cli("download", "quora").err
