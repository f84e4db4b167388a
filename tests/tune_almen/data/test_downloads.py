import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import pytest

from almen_runtime.errors import WorkError
from tune_almen.data.builtin import downloads, releases

CONTENT = b"id,text\n1,hello\n"
RELEASE = downloads.Release("owner/name", "c0ffee", {"Two  spaces/a.csv": hashlib.sha256(CONTENT).hexdigest()})
URL_PATH = "/owner/name/c0ffee/Two  spaces/a.csv"


@pytest.fixture
def server(monkeypatch, tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(unquote(self.path))
            content = server.files.get(unquote(self.path))
            self.send_response(404 if content is None else 200)
            self.end_headers()
            self.wfile.write(content or b"")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked = {}, []
        monkeypatch.setattr(downloads, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("TUNE_ALMEN_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_file_is_downloaded_once_and_again_if_it_is_damaged(server, said, tmp_path):
    server.files[URL_PATH] = CONTENT
    path = downloads.download(RELEASE, said.append) / "Two  spaces/a.csv"
    downloads.download(RELEASE, said.append)
    assert path.is_relative_to(tmp_path / "cache")
    assert (path.read_bytes(), len(server.asked), len(said)) == (CONTENT, 1, 1)
    path.write_bytes(b"damaged")
    downloads.download(RELEASE, said.append)
    assert path.read_bytes() == CONTENT


@pytest.mark.parametrize(("files", "cause"), [({}, "answered 404"), ({URL_PATH: b"other"}, "SHA-256")])
def test_a_failed_download_leaves_nothing_and_says_how_to_get_the_files(server, said, tmp_path, files, cause):
    server.files = files
    with pytest.raises(WorkError, match=f"{cause}.*by hand from https://github.com/owner/name/tree/c0ffee.*--data"):
        downloads.download(RELEASE, said.append)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("task", "release", "folder", "rows"),
    [
        ("comve-a", releases.COMVE_A, "comve", 1_000),
        ("comve-b", releases.COMVE_B, "comve", 1_000),
        ("counterfactual", releases.COUNTERFACTUAL, "counterfactual", 7_000),
    ],
    ids=["comve-a", "comve-b", "counterfactual"],
)
def test_the_pinned_digests_are_those_of_the_official_files(server, load, official_data, task, release, folder, rows):
    for path in release.files:
        server.files[f"/{release.repository}/{release.commit}/{path}"] = (official_data / folder / path).read_bytes()
    assert len(load(task).test.labels) == rows
