"""Writes seeds for fuzz_deepcl.c into the given folder: files without their first four bytes."""

import struct
import sys
from pathlib import Path

from test_deepcl import START, weights_file

if __name__ == "__main__":
    pair = weights_file([*START, *START])
    multinet = pair[:992] + b"TenonExtension1\0" + struct.pack("<4i", 2, 1, 6, 6) + pair[1024:]
    for number, data in enumerate([weights_file(), weights_file(version=1), multinet]):
        Path(sys.argv[1], f"seed{number}").write_bytes(data[4:])
