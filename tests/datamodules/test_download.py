import hashlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from datamodules.download import download
from datamodules.readers import read_corpus
from datamodules.releases import RELEASES, Release
from graphs.errors import TurngraphError

NAME = "datatestJoint.txt"
POSTS = b"0 +_H good morning\n1 *_Q is it ?\n"
SHA256 = hashlib.sha256(POSTS).hexdigest()


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", len(self.server.body) + self.server.bytes_withheld)
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def publish(monkeypatch, tmp_path):
    """Points Mastodon's release at a loopback port, with an empty cache."""
    monkeypatch.setenv("TURNGRAPH_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def point_at(port, sha256):
        release = Release(f"http://127.0.0.1:{port}", {NAME: sha256})
        monkeypatch.setitem(RELEASES, "mastodon", {"original": release})

    return point_at


@pytest.fixture
def server(publish):
    with ThreadingHTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.requests, server.status, server.body, server.bytes_withheld = 0, 200, POSTS, 0
        publish(server.server_port, SHA256)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_without_a_path_the_corpus_is_fetched_once_and_its_licence_stated(server, capsys):
    first, second = read_corpus("mastodon"), read_corpus("mastodon")
    assert first == second
    assert [turn.text for turn in first.splits["test"][0].turns] == ["good morning", "is it ?"]
    assert server.requests == 1
    assert capsys.readouterr().err.count("Licence: GPL-3.0") == 1


def test_jobs_that_start_together_share_one_download(server):
    with ThreadPoolExecutor(6) as jobs:
        copies = jobs.map(lambda _: (download("mastodon") / NAME).read_bytes(), range(6))
    assert set(copies) == {POSTS}
    assert server.requests == 1


def test_a_damaged_copy_is_fetched_again(server):
    (download("mastodon") / NAME).write_bytes(POSTS[:5])
    assert (download("mastodon") / NAME).read_bytes() == POSTS


@pytest.mark.parametrize(
    ("sha256", "fault", "message"),
    [
        (SHA256, {"body": b"0 +_H changed\n"}, "SHA-256"),
        (SHA256, {"status": 404}, "answered 404"),
        (None, {"bytes_withheld": 9}, "connection failed"),
        (None, {"body": b"<!doctype html>Sign in"}, "web page"),
    ],
)
def test_a_bad_download_leaves_nothing_behind(server, publish, tmp_path, sha256, fault, message):
    publish(server.server_port, sha256)
    vars(server).update(fault)
    with pytest.raises(TurngraphError, match=message):
        download("mastodon")
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} <= {".lock"}


def test_offline_it_says_which_file_to_put_where(publish, tmp_path):
    folder = tmp_path / "corpora/mastodon/original"
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        publish(silent.getsockname()[1], SHA256)
        with pytest.raises(TurngraphError, match=f"Put http.*{NAME} in {folder}"):
            download("mastodon")
        (folder / NAME).write_bytes(POSTS)
        assert download("mastodon") == folder


def test_iemocap_is_never_downloaded():
    assert "iemocap" not in RELEASES
    with pytest.raises(TurngraphError, match="on request"):
        read_corpus("iemocap")


def test_an_unknown_edition_names_the_nearest(server):
    with pytest.raises(TurngraphError, match="Did you mean 'original'"):
        download("mastodon", "orignal")
