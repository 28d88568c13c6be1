import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from boundfor.cli.download import download
from boundfor.messages.errors import BoundforError
from tests.replay.helpers import PORTO_HEADER, START, porto_row, read, zipped

ARCHIVE = zipped({"train.csv.zip": zipped({"train.csv": PORTO_HEADER + porto_row("1", "2", START, 3)})})


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            body = b"<html>Sign in</html>" if self.path == "/page" else ARCHIVE
            self.send_response(404 if self.path == "/gone" else 200)
            if self.path != "/unsized":
                self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:50] if self.path == "/cut" else body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


@pytest.mark.parametrize("path", ["/porto.zip", "/unsized"])
def test_the_archive_is_fetched_once_and_reads_as_it_is(mirror, tmp_path, capsys, path):
    address, asked = mirror
    for sha256 in (hashlib.sha256(ARCHIVE).hexdigest(), None):
        download("porto", to=tmp_path / "new", url=address + path, sha256=sha256)
        assert len(read(Path(capsys.readouterr().out.strip()))[0]) == 3
    assert asked == [path]


@pytest.mark.parametrize(
    ("path", "sha256", "message"),
    [
        ("/gone", None, "404"),
        ("/cut", None, "try again"),
        ("/page", None, "whole zip"),
        ("/porto.zip", "0" * 64, "SHA-256"),
    ],
)
def test_a_failed_download_says_why_and_leaves_nothing(mirror, tmp_path, path, sha256, message):
    with pytest.raises(BoundforError, match=message):
        download("porto", to=tmp_path, url=mirror[0] + path, sha256=sha256)
    assert not list(tmp_path.iterdir())
