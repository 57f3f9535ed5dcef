"""The same data in each form gives the same score, through the command."""

import json
import subprocess

import numpy as np
import pytest
from PIL import Image

from readers import BUILD
from writers import cifar_bytes, idx_bytes, kgs_bytes, write, write_norb

NET = "4c5-relu-mp7-3n"


def examples(count, seed):
    """Black and white noise, which every format can hold, brighter in the plane of its class."""
    y = np.arange(count, dtype=np.uint8) * 3 // count
    share = 0.4 + 0.1 * (np.arange(3) == y[:, None])
    x = np.random.default_rng(seed).random((count, 3, 32, 32)) < share[:, :, None, None]
    return x.astype(np.uint8) * 255, y


def as_idx(folder, split, x, y):
    write(folder / f"{split}-images-idx4-ubyte.gz", idx_bytes(x))
    write(folder / f"{split}-labels-idx1-ubyte.gz", idx_bytes(y))


def as_images(folder, split, x, y):
    paths = [write(folder / split / str(label) / f"{index:03}.png", b"") for index, label in enumerate(y)]
    for path, pixels in zip(paths, x, strict=True):
        Image.fromarray(pixels.transpose(1, 2, 0)).save(path)
    return paths


def as_manifest(folder, split, x, y):
    lines = (f"{path} {label}\n" for path, label in zip(as_images(folder / "pictures", split, x, y), y, strict=True))
    write(folder / f"{split}.txt", "# format=deepcl-jpeg-list-v1 planes=3 width=32 height=32\n" + "".join(lines))


def as_table(folder, split, x, y):
    header = ";".join([*(f"p{i}" for i in range(x[0].size)), "label"])
    rows = (";".join([*(f"{value},0" for value in one.flat), str(label)]) for one, label in zip(x, y, strict=True))
    write(folder / f"{split}.csv", "\r\n".join([header, *rows]).encode("utf-16"))


def as_npy(folder, split, x, y):
    np.save(folder / f"x_{split}", np.asfortranarray(x, ">f8"))
    np.save(folder / f"y_{split}", np.eye(3)[y])


FORMS = {
    "idx": as_idx,
    "images": as_images,
    "manifest": as_manifest,
    "table": as_table,
    "npy": as_npy,
    "npz": lambda folder, split, x, y: np.savez_compressed(folder / split, x=x.transpose(0, 2, 3, 1), y=y),
    "cifar": lambda folder, split, x, y: write(folder / f"{split}.bin", cifar_bytes(x, y)),
    "norb": lambda folder, split, x, y: write_norb(folder, x, y, split),
    "kgsv2": lambda folder, split, x, y: write(folder / f"{split}.dat", kgs_bytes(x, y)),
}


def tenon(*words):
    command = [BUILD / "tenon", *words, "--device", "host", "--json"]
    return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


def write_form(folder, form):
    FORMS[form](folder, "train", *examples(18, 0))
    FORMS[form](folder, "test", *examples(9, 1))
    return folder


def train(data, model):
    return tenon("train", "--net", NET, "--data", data, "--epochs", "2", "--batch", "4", "--out", model)[-1]


def score(summary):
    return summary["accuracy"], summary["loss"]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    return folder, score(train(write_form(folder, "idx"), folder / "model.safetensors"))


@pytest.mark.parametrize("form", FORMS)
def test_training_and_scoring(tmp_path, reference, form):
    folder, expected = reference
    model = tmp_path / "model.safetensors"
    assert score(train(write_form(tmp_path, form), model)) == expected
    assert score(tenon("eval", folder / "model.safetensors", "--data", tmp_path)[-1]) == pytest.approx(expected)
    assert score(tenon("eval", model, "--data", folder)[-1]) == pytest.approx(expected)


def test_a_table_s_model_is_scored_on_arrays(tmp_path):
    write(tmp_path / "a.csv", "a,b,price\n" + "".join(f"{n},{n % 3},{n / 2}\n" for n in range(20)))
    rows = np.arange(20)
    np.savez(tmp_path / "a.npz", x=np.column_stack([rows, rows % 3]), y=rows / 2)
    model = tmp_path / "model.safetensors"
    tenon("train", "--net", "1n", "--data", tmp_path / "a.csv", "--target", "price", "--epochs", "1", "--out", model)
    table, arrays = (tenon("eval", model, "--data", tmp_path / name)[-1]["loss"] for name in ("a.csv", "a.npz"))
    assert table == arrays
