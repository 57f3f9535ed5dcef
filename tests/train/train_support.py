"""Runs the tenon command, and makes small data sets for it."""

import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors import safe_open

BUILD = Path(os.environ.get("TENON_BUILD", "build")).resolve()
SHARED = Path(os.environ.get("TENON_SHARED", "../shared")).resolve()
TENON = str(BUILD / "tenon")
DEVICE = os.environ.get("TENON_TEST_DEVICE", "cpu")
RESERVED = "__tenon__."
NET = "4c3z-relu-mp2-3n"


def command_line(*words, device="host", launcher=()):
    return [*launcher, TENON, *map(str, words), *(["--device", device] if device else [])]


def run(*words, status=0, device="host", launcher=(), **options):
    line = command_line(*words, device=device, launcher=launcher)
    result = subprocess.run(line, capture_output=True, text=True, timeout=600, check=False, **options)
    assert result.returncode == status, result.stderr
    return result


def lines(*words, **options):
    return [json.loads(line) for line in run(*words, "--json", **options).stdout.splitlines()]


def summary(*words, **options):
    return lines(*words, **options)[-1]


def failure(*words, status=1, **options):
    return run(*words, status=status, **options).stderr


def tensors(path):
    with safe_open(path, "np") as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def weights(path):
    return {name: value for name, value in tensors(path).items() if not name.startswith(RESERVED)}


def metadata(path, key):
    with safe_open(path, "np") as file:
        return json.loads(file.metadata()[key])


def assert_same_weights(first, second, tolerance):
    ours, theirs = weights(first), weights(second)
    assert ours.keys() == theirs.keys()
    for name, value in ours.items():
        np.testing.assert_allclose(value, theirs[name], rtol=0, atol=tolerance, err_msg=name)


def stripes(count, seed=0, size=8):
    """Noisy images of three classes: bright at the top, at the left, or along the diagonal."""
    rows, columns = np.indices((size, size))
    patterns = np.stack([rows < size // 3, columns < size // 3, abs(rows - columns) < size // 4])
    labels = np.arange(count) % 3
    noise = np.random.default_rng(seed).integers(0, 160, (count, 1, size, size))
    return (noise + 90 * patterns[labels, None]).astype(np.uint8), labels


def write_npz(path, count=96, validation=30, seed=0, size=8):
    (x, y), (x_test, y_test) = stripes(count, seed, size), stripes(validation, seed + 1000, size)
    np.savez(path, x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    return path


def write_folder(path, names, count=60, seed=0, size=8):
    for index, (image, label) in enumerate(zip(*stripes(count, seed, size), strict=True)):
        (path / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[0]).save(path / names[label] / f"{index:04}.png")
    return path


def wait_for_checkpoint(process, path):
    """Waits until the running process has replaced or created the file."""
    before = path.read_bytes() if path.exists() else None
    while process.poll() is None and (not path.exists() or path.read_bytes() == before):
        time.sleep(0.002)
