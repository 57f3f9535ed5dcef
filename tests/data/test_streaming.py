"""Memory stays flat as a streamed set grows."""

import gzip
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from writers import idx_bytes, write

SIDE = 512
MEASURE = """
import re, sys, readers
count = readers.stream(sys.argv[1], batch=4, threads=2, shape=(1, 512, 512))
print(count, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def write_images(folder, count):
    Image.new("L", (SIDE, SIDE)).save(write(folder / "a/0.jpg", b""))
    for index in range(1, count):
        os.link(folder / "a/0.jpg", folder / f"a/{index}.jpg")


def write_npy(folder, count):
    np.save(write(folder / "y.npy", b""), np.zeros(count, int))
    np.lib.format.open_memmap(folder / "x.npy", "w+", np.uint8, (count, SIDE, SIDE))


def write_gzip_idx(folder, count):
    write(folder / "labels-idx1-ubyte", idx_bytes(np.zeros(count, np.uint8)))
    members = gzip.compress(struct.pack(">4I", 0x803, count, SIDE, SIDE)) + gzip.compress(bytes(SIDE * SIDE)) * count
    write(folder / "images-idx3-ubyte", members)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize("writer", [write_images, write_npy, write_gzip_idx])
def test_memory_stays_flat(tmp_path, writer):
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parent), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    peaks = []
    for count in 100, 1000:
        writer(tmp_path / str(count), count)
        command = [sys.executable, "-B", "-c", MEASURE, tmp_path / str(count)]
        streamed, kilobytes = map(int, subprocess.check_output(command, env=environment).split())
        assert streamed == count
        peaks.append(kilobytes)
    assert peaks[1] - peaks[0] < 8000  # the set grows by 230,000
    assert not any(path.is_file() for path in (tmp_path / "cache").rglob("*"))
