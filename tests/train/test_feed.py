"""Pictures reach the step unchanged, whichever way they come, and are decoded only as often as the cache requires."""

import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from train_support import DEVICE, failure, lines, run, weights

torch = pytest.importorskip("torch")
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
importlib.import_module("staged").stage()
tenon = importlib.import_module("tenon")

COUNT, SIZE, BATCH = 52, 128, 24  # a batch is just over a megabyte, and the last is short
PICTURE_GB = 3 * SIZE * SIZE / 1e9


@pytest.fixture
def photos(tmp_path):
    generator = np.random.default_rng(0)
    for index in range(COUNT):
        folder = tmp_path / "photos" / "ab"[index % 2]
        folder.mkdir(parents=True, exist_ok=True)
        coarse = generator.integers(0, 256, (4, 4, 3), np.uint8)
        Image.fromarray(coarse).resize((SIZE, SIZE)).save(folder / f"{index:02}.png")
    return tmp_path / "photos"


def words(photos, *more):
    return "train", "--net", "mp32-2n", "--data", photos, "--batch", BATCH, "--epochs", 3, "--val-split", 0, *more


def test_every_way_gives_the_same_bits(photos, tmp_path):
    ways = {
        "resident": (),
        "decoded each time": ("--stream",),
        "memory": ("--stream", "--cache", 1),
        "disk": ("--stream", "--cache", 0, "--disk-cache", 1),
        "some of each": ("--stream", "--cache", 10.5 * PICTURE_GB, "--disk-cache", 20.5 * PICTURE_GB),
    }
    notices = {way: run(*words(photos, *ways[way]), "--out", tmp_path / way, device=DEVICE).stderr for way in ways}
    assert len({(tmp_path / way).read_bytes() for way in ways}) == 1
    assert [way for way in ways if f"the cache holds 30 of {COUNT} pictures" in notices[way]] == ["some of each"]


def test_the_disk_cache_leaves_room_for_checkpoints(photos, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    script = 'mount -t tmpfs -o size=1m none "$0" && XDG_CACHE_HOME="$0" "$@" && cp -r "$0" "$0.copy"'
    on_small_disk = "unshare", "--map-root-user", "--mount", "sh", "-c", script, str(disk)
    if not shutil.which("unshare") or subprocess.run([*on_small_disk, "true"], check=False).returncode:
        pytest.skip("needs to mount a small disk in a namespace of its own")
    shutil.rmtree(tmp_path / "disk.copy")
    result = run(*words(photos, "--stream", "--disk-cache", 1), "--out", disk / "model", launcher=on_small_disk)
    assert f"the cache holds {int(2**19 / 1e9 / PICTURE_GB)} of {COUNT} pictures" in result.stderr
    run(*words(photos), "--out", tmp_path / "model")
    assert (tmp_path / "disk.copy/model").read_bytes() == (tmp_path / "model").read_bytes()


def test_streamed_training_matches_pytorch(photos, out):
    options = "--stream", "--cache", 1, "--no-shuffle", "--optimizer", "sgd", "--schedule", "constant"
    options += "--mean", 128, "--std", 64
    run(*words(photos, *options), "--lr", 1e-30, "--out", out, device=DEVICE)
    weight, bias = sorted((torch.tensor(x, requires_grad=True) for x in weights(out).values()), key=lambda x: -x.ndim)
    epochs = lines(*words(photos, *options), "--lr", 0.01, device=DEVICE)[:-1]
    paths = sorted(photos.glob("*/*.png"))
    x = torch.tensor(np.stack([Image.open(path) for path in paths])).permute(0, 3, 1, 2)
    x = torch.nn.functional.max_pool2d((x - 128.0) / 64, 32).flatten(1)
    y = torch.tensor([int(path.parent.name == "b") for path in paths])
    optimizer = torch.optim.SGD([weight, bias], 0.01, momentum=0.9)
    assert len(epochs) == 3
    for epoch in epochs:
        total = 0.0
        for inputs, labels in zip(x.split(BATCH), y.split(BATCH), strict=True):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(inputs @ weight.T + bias, labels)
            loss.backward()
            optimizer.step()
            total += loss.item() * len(labels)
        assert epoch["train_loss"] == pytest.approx(total / COUNT, rel=1e-4)  # nine updates in f32
        assert 0 <= epoch["data_wait"] <= 1


@pytest.mark.parametrize(
    ("budget", "suffices"),
    [({"cache": 1}, True), ({"disk_cache": 1}, True), ({}, False), ({"cache": (COUNT - 1) * PICTURE_GB}, False)],
)
def test_cached_pictures_are_not_read_again(photos, budget, suffices):
    def remove_files(state):
        if state.event == "epoch":
            shutil.rmtree(photos, ignore_errors=True)

    def fit():
        model = tenon.Model("mp32-2n", context=tenon.Context(DEVICE))
        return model.fit(photos, validation=0.25, epochs=2, batch=BATCH, stream=True, progress=remove_files, **budget)

    if suffices:
        assert len(fit()) == 2
    else:
        with pytest.raises(OSError, match=r"photos/[ab]/\d+\.png"):
            fit()


@pytest.mark.parametrize("damaged", ["train", "held"])
def test_a_damaged_picture_loses_no_steps(tmp_path, damaged):
    """There are more than a run reads before its first step."""
    for name, count in (("train", 1200), ("held", 8)):
        for index in range(count):
            (tmp_path / name / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
            Image.new("L", (4, 4), index % 251).save(tmp_path / name / "ab"[index % 2] / f"{index:04}.png")
    line = "train", "--net", "2n", "--data", tmp_path / "train", "--val", tmp_path / "held", "--epochs", 2, "--stream"
    line += "--batch", 16, "--mean", 0, "--std", 255, "--out"
    run(*line, tmp_path / "whole", device="host")
    path = tmp_path / damaged / "b" / "0005.png"
    content = path.read_bytes()
    path.write_bytes(content[:45])
    assert "0005.png" in failure(*line, tmp_path / "broken", device="host")
    assert (tmp_path / "broken").exists()
    path.write_bytes(content)
    run(*line, tmp_path / "broken", "--resume", device="host")
    assert (tmp_path / "broken").read_bytes() == (tmp_path / "whole").read_bytes()


def test_a_damaged_picture_is_named(photos):
    path = photos / "b" / "51.png"
    path.write_bytes(path.read_bytes()[:200])
    assert "51.png" in failure(*words(photos, "--stream", "--cache", 1, "--mean", 0, "--std", 255), device=DEVICE)
