"""No command destroys a file that it reads, or a good model."""

import numpy as np
import pytest
from safetensors.numpy import save_file

from train_support import NET, failure, metadata, run, summary, weights, write_folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    for split in ("train", "val", "test"):
        write_folder(folder / "photos" / split, "abc", count=6)
    run("train", "--net", NET, "--data", "photos", "--epochs", 1, "--out", "saved", cwd=folder)
    run("export", "saved", "net.onnx", cwd=folder)
    save_file(weights(folder / "saved"), folder / "plain")
    np.save(folder / "output.npy", np.zeros((1, 1, 8, 8), np.float32))
    (folder / "link").symlink_to("photos/train/a/0000.png")
    return folder


@pytest.mark.parametrize(
    "words",
    [
        "train --net 3n --data photos --out photos/train/a/0000.png",
        "train --net 3n --data photos --out link",
        "train --net 3n --data photos --report photos/test/b/0001.png",
        "train --net 3n --data photos/train --val photos/val --out photos/val/b/0001.png",
        "train --net net.onnx --data photos --out ./net.onnx",
        "train --net 3n --data photos --out net.onnx",
        "train --net 3n --data photos --report saved",
        "train --net 3n --data photos --out new --report photos/../new",
        f"train --net {NET} --weights plain --data photos --out plain",
        "export net.onnx saved",
        "run net.onnx --input output.npy",
    ],
)
def test_refusals(folder, words):
    before = contents(folder)
    assert "would overwrite" in failure(*words.split(), cwd=folder)
    assert contents(folder) == before


def test_training_again_replaces_its_own_files_and_leaves_no_other(tmp_path):
    write_folder(tmp_path, "abc", count=9)
    pictures = contents(tmp_path).keys()
    for epochs, net in enumerate([(NET,), (NET,), ("saved",), (NET, "--weights", "saved")], 1):
        words = ("--data", ".", "--out", "saved", "--report", "report.html", "--epochs", epochs)
        run("train", "--net", *net, *words, cwd=tmp_path)
        assert metadata(tmp_path / "saved", "training")["epoch"] == epochs
        assert contents(tmp_path).keys() - pictures == {tmp_path / "saved", tmp_path / "report.html"}


@pytest.mark.parametrize("resumes", [False, True])
def test_divergence_puts_the_model_back(tmp_path, out, resumes):
    np.savez(tmp_path / "set.npz", x=np.arange(40.0)[:, None], y=np.arange(40) * 1.5)
    words = ("--data", tmp_path / "set.npz", "--out", out, "--optimizer", "sgd")
    run("train", "--net", "8n-relu-1n", *words, "--epochs", 2)
    before = contents(tmp_path)
    start = ("8n-relu-1n", "--resume") if resumes else (out,)
    notes = failure("train", "--net", *start, *words, "--lr", 3, "--epochs", 60)
    assert "as it was before this run" in notes
    assert contents(tmp_path) == before


def test_a_limit_on_a_folder_takes_every_class(tmp_path, out):
    folder = write_folder(tmp_path / "photos", "abc")
    run("train", "--net", "3n", "--data", folder, "--limit", 12, "--lr", 0.05, "--out", out)
    assert min(entry["recall"] for entry in summary("eval", out, "--data", folder)["classes"]) > 0.5


def test_a_run_on_the_first_of_sorted_examples_resumes_with_those(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(60, 4)), np.arange(60) // 20
    np.savez(tmp_path / "all.npz", x=x, y=y)
    np.savez(tmp_path / "first.npz", x=x[:45], y=y[:45])
    words = ("train", "--net", "3n", "--val-split", 0, "--batch", 9, "--resume")
    for out, data in (("a", ("first.npz",)), ("b", ("all.npz", "--limit", 45))):
        run(*words, "--out", out, "--data", "first.npz", "--epochs", 1, cwd=tmp_path)
        for epochs in (2, 3):
            run(*words, "--out", out, "--data", *data, "--epochs", epochs, cwd=tmp_path)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
