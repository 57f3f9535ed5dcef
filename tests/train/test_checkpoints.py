"""A run that is stopped in any way goes on to the same bits."""

import json
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from train_support import DEVICE, command_line, failure, lines, metadata, run, tensors, wait_for_checkpoint, write_npz

NET = "rt1-4c3z-bn-relu-mp2-drop0.2-3n"


@pytest.fixture
def words(tmp_path):
    data = write_npz(tmp_path / "long.npz", count=1003)
    return ("train", "--net", NET, "--data", data, "--batch", 8, "--epochs", 4, "--flip", "--keep-best")


def start(words, out, device="host"):
    line = command_line(*words, "--out", out, "--resume", "--save-every", 0.01, "--json", device=device)
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def uninterrupted(words, tmp_path, device="host"):
    run(*words, "--out", tmp_path / "whole.safetensors", device=device)
    return (tmp_path / "whole.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("device", "extra"), [("host", ("--accumulate", 3)), ("host", ("--stream", "--augment", "strong")), (DEVICE, ())]
)
def test_killed_runs_end_with_the_same_bits(words, out, tmp_path, device, extra):
    expected = uninterrupted((*words, *extra), tmp_path, device)
    positions = []
    for delay in (0, 0.003, 0.01, 0.03, 0.05):
        with start((*words, *extra), out, device) as process:
            wait_for_checkpoint(process, out)
            time.sleep(delay)
            process.kill()
        positions.append(metadata(out, "training")["step"])
    assert any(positions), "no kill came in the middle of an epoch"
    run(*words, *extra, "--out", out, "--resume", device=device)
    assert out.read_bytes() == expected


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_stops(words, out, tmp_path, number):
    with start(words, out) as process:
        wait_for_checkpoint(process, out)
        process.send_signal(number)
        while number == signal.SIGTERM and process.poll() is None:  # `timeout` sends it twice
            process.send_signal(number)
            time.sleep(0.0001)
        output, notes = process.communicate()
    assert process.returncode == 1
    assert json.loads(output.splitlines()[-1])["interrupted"]
    assert "--resume" in notes
    assert metadata(out, "training")["epoch"] < 4
    run(*words, "--out", out, "--resume")
    assert out.read_bytes() == uninterrupted(words, tmp_path)


def test_streaming_changes_no_bit(words, out, tmp_path):
    run(*words, "--stream", "--out", out)
    assert out.read_bytes() == uninterrupted(words, tmp_path)


def test_a_full_disk_keeps_the_last_checkpoint(data, out):
    words = ("train", "--net", NET, "--data", data, "--out", out, "--resume")
    run(*words, "--epochs", 1)
    before = out.read_bytes()
    limit = (len(before) // 2,) * 2
    cause = failure(*words, "--epochs", 2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    assert f"can't write {out}" in cause
    assert out.read_bytes() == before
    assert sorted(path.name for path in out.parent.iterdir()) == [data.name, out.name]
    assert [line["epoch"] for line in lines(*words, "--epochs", 3)] == [2, 3, 3]


def test_another_run_is_not_resumed(data, out, tmp_path):
    words = ("train", "--net", NET, "--data", data, "--epochs", 1, "--out", out, "--resume")
    run(*words)
    before = out.read_bytes()
    for change, cause in [
        (("--net", "3n"), "trained with net"),
        (("--data", write_npz(tmp_path / "other.npz", seed=1)), "other data"),
        (("--batch", 5), "with batch 8, and this run has 5"),
        (("--optimizer", "sgd"), "optimizer adamw"),
        (("--seed", 1), "seed 0"),
    ]:
        assert cause in failure(*words, *change)
        assert out.read_bytes() == before
    out.write_bytes(before[:-1])
    assert "truncated" in failure(*words)


def test_a_checkpoint_of_format_version_1_resumes(out, tmp_path):
    """The file is the first of two epochs of this very command."""
    x, y = (np.arange(12 * 64) * 37 % 251).astype(np.uint8).reshape(12, 1, 8, 8), np.arange(12) % 3
    np.savez(tmp_path / "data.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    words = ("train", "--net", "2c3-bn-relu-mp2-drop0.1-3n", "--data", tmp_path / "data.npz", "--batch", 4)
    out.write_bytes((Path(__file__).parent / "files/version-1.safetensors").read_bytes())
    resumed = lines(*words, "--schedule", "constant", "--epochs", 2, "--out", out, "--resume")
    assert [line["epoch"] for line in resumed] == [2, 2]
    assert tensors(out)["__tenon__.optimizer.updates"] == 6
