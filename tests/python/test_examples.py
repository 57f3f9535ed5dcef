"""The C examples reach their figures."""

import collections
import math
import os
import subprocess
from pathlib import Path

import pytest

from staged import BUILD


def run(name, *arguments, device):
    command = [BUILD / "examples" / name, *arguments]
    return subprocess.run(
        command, env=os.environ | {"TENON_DEVICE": device}, capture_output=True, text=True, check=False
    )


def figure(name, *arguments, device):
    done = run(name, *arguments, device=device)
    assert done.returncode == 0, done.stderr
    return float(done.stdout.split()[-1])


def test_mnist_linear(shared, device):
    assert figure("mnist_linear", shared / "mnist", device=device) >= 0.92


def test_q_grid():
    assert figure("q_grid", device="host") >= 0.95


@pytest.mark.parametrize("name", ["char_lstm", "char_gpt"])
def test_a_short_run_learns_from_context(name, device):
    """It beats the frequencies of single characters by half a bit; near 0, it would have seen its answers."""
    path = Path("/usr/share/common-licenses/GFDL-1.3")
    if not path.exists():
        pytest.skip(f"{path} is missing")
    text = path.read_bytes()
    tail = text[-len(text) // 10 :]
    entropy = -sum(count * math.log2(count / len(tail)) for count in collections.Counter(tail).values()) / len(tail)
    assert 1 < figure(name, path, "100", device=device) < entropy - 0.5


@pytest.mark.parametrize("name", ["mnist_linear", "char_lstm", "char_gpt"])
def test_a_missing_file_is_named(name, tmp_path):
    done = run(name, tmp_path / "absent", device="host")
    assert done.returncode == 1
    assert "absent" in done.stderr
