"""Sets by name. Downloads come from a loopback server only."""

import functools
import gzip
import http.server
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

from readers import Refused, assert_holds, load
from writers import random_images, write, write_idx

FASHION = Path("/usr/share/datasets/fashion-mnist")
LABELS = "train-labels-idx1-ubyte.gz"


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path.startswith("/moved/"):
            self.send_response(302)
            self.send_header("Location", self.path.removeprefix("/moved"))
            self.end_headers()
        elif self.path.startswith("/cut/"):
            self.send_response(200)
            self.send_header("Content-Length", "1000")
            self.end_headers()
            self.wfile.write(bytes(10))
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path / "served"))
    server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TENON_MIRROR", server.url)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_DATA_DIRS", f"{tmp_path}/nothing:{tmp_path}/system")
    yield server
    server.shutdown()
    server.server_close()


def cached_files(folder):
    return [path for path in (folder / "cache").rglob("*") if path.is_file()]


def test_local_path_then_system_copy_then_cache(tmp_path, mirror):
    for seed, folder in enumerate(["cache/tenon/data/mnist", "system/datasets/mnist", "mnist"]):
        x, y = random_images(4, seed=seed)
        for split in "train", "t10k":
            write_idx(tmp_path / folder, x, y, split, suffix=".gz")
        assert_holds(load("mnist"), x, y)
    with pytest.raises(Refused, match="mnst is no file or folder, and not one of mnist"):
        load("mnst")
    assert mirror.requests == []


@pytest.mark.skipif(not FASHION.exists(), reason="the package dataset-fashion-mnist is missing")
def test_download_is_checked_and_cached(tmp_path, mirror):
    shutil.copytree(FASHION, tmp_path / "served/fashion-mnist")
    sizes = {}

    def on_download(name, done, *_):
        sizes[name.decode()] = done
        return True

    loaded = load("fashion-mnist", mirror=f"{mirror.url}/moved/", on_download=on_download)
    np.testing.assert_array_equal(loaded.y, np.frombuffer(gzip.decompress((FASHION / LABELS).read_bytes())[8:], "u1"))
    assert sizes == {path.name: path.stat().st_size for path in FASHION.glob("*.gz")}
    assert len(mirror.requests) == 8
    (tmp_path / "cache/tenon/data/fashion-mnist" / LABELS).unlink()
    assert_holds(load("fashion-mnist"), loaded.x, loaded.y)
    assert mirror.requests[8:] == [f"/fashion-mnist/{LABELS}"]


@pytest.mark.parametrize(
    ("name", "file", "data", "message"),
    [
        ("mnist", "other", b"", "404"),
        ("mnist", LABELS, gzip.compress(bytes(60008)), "checksum is wrong"),
        ("mnist", LABELS, b"<html>Sign in</html>", "corrupt"),
        ("mnist", LABELS, bytes(1 << 20), "more than it should be"),
        ("cifar10", "cifar-10-binary.tar.gz", b"other", "checksum is wrong"),
    ],
    ids=["missing", "other contents", "login page", "too long", "cifar"],
)
def test_bad_download_leaves_nothing(tmp_path, mirror, name, file, data, message):
    write(tmp_path / "served" / name / "new", data).rename(tmp_path / "served" / name / file)
    with pytest.raises(Refused, match=f"can't download {mirror.url}/{name}/.*{message}.*Put the file in"):
        load(name)
    assert cached_files(tmp_path) == []


def test_cut_or_stopped_download_leaves_nothing(tmp_path, mirror):
    with pytest.raises(Refused, match="990 bytes"):
        load("mnist", mirror=f"{mirror.url}/cut")
    with pytest.raises(Refused, match="stopped"):
        load("mnist", on_download=lambda *_: False)
    assert cached_files(tmp_path) == []
