"""The page of --report, as a browser builds it."""

import base64
import io
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from train_support import NET, command_line, stripes, summary, write_folder

NAMES = ["<img src=x onerror=alert(1)>", "<script>document.title='run'", '猫 &amp; "q" \'><b>']


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


@pytest.fixture
def report(tmp_path):
    return tmp_path / "report.html"


def test_names_stay_text_in_chromium(tmp_path, report):
    browser = shutil.which("chromium") or pytest.skip("needs chromium")
    folder, shifted = write_folder(tmp_path / "a", NAMES), write_folder(tmp_path / "b", NAMES[1:] + NAMES[:1], count=9)
    summary("train", "--net", NET, "--data", folder, "--val", shifted, "--lr", 0.02, "--report", report)
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
    line = [browser, *flags, "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path}/profile"]
    shown = subprocess.run([*line, report.as_uri()], capture_output=True, text=True, timeout=120, check=True)
    page = Page(shown.stdout)
    assert set(NAMES) <= set(page.texts)
    assert f"Tenon: {NET}" in page.texts
    assert not page.all("script")
    assert len(page.all("svg")) == 2
    assert [image["src"][:22] for image in page.all("img")] == ["data:image/png;base64,"] * 9


def test_the_page_shows_the_runs_own_results(tmp_path, report):
    x, y = stripes(60)
    wrong = y.copy()
    wrong[7] = (y[7] + 1) % 3
    np.savez(tmp_path / "data.npz", x_train=x, y_train=y, x_test=x, y_test=wrong)
    end = summary("train", "--net", NET, "--data", tmp_path / "data.npz", "--lr", 0.02, "--report", report)
    assert end["accuracy"] == pytest.approx(59 / 60)
    text = report.read_text()
    assert "98.33%" in text
    assert "refresh" not in text
    matrix, by_class = text.split("Scores by class")
    assert re.findall(r"<td[^>]*>(\d*)</td>", matrix) == ["20", "", "", "", "19", "", "", "1", "20"]
    assert re.findall(r"<td>([\d.]+)%</td>", by_class)[3:] == ["95.0", "100.0", "97.4", "100.0", "95.2", "97.6"]
    assert len(Page(text).all("circle")) == 4 * 12
    (picture,) = Page(text).all("img")
    np.testing.assert_array_equal(Image.open(io.BytesIO(base64.b64decode(picture["src"].partition(",")[2]))), x[7, 0])


def test_the_page_is_there_while_training(data, report):
    line = command_line("train", "--net", NET, "--data", data, "--epochs", 100000, "--report", report, "--json")
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.readline()
        text = report.read_text()
        process.kill()
    assert "http-equiv='refresh'" in text
    assert "Confusion matrix" in text


def test_tables_and_many_classes(tmp_path, report):
    values = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
    np.savez(tmp_path / "many.npz", x=values, y=np.arange(200) % 50)
    summary("train", "--net", "50n", "--data", tmp_path / "many.npz", "--epochs", 1, "--report", report)
    assert "Classes missed most" in report.read_text()
    np.savez(tmp_path / "values.npz", x=values, y=values[:, :2] + 0.5)
    summary("train", "--net", "2n", "--data", tmp_path / "values.npz", "--epochs", 1, "--report", report)
    assert "mean absolute error" in report.read_text()
    assert "values.npz[" in report.read_text()
