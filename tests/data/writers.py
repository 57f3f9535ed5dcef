"""Writers for the binary data formats."""

import gzip
import struct

import numpy as np


def random_images(count, shape=(1, 5, 7), classes=3, seed=0):
    generator = np.random.default_rng(seed)
    return generator.integers(0, 256, (count, *shape), np.uint8), np.arange(count, dtype=np.uint8) % classes


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = data.encode() if isinstance(data, str) else data
    path.write_bytes(gzip.compress(data, 1) if path.suffix == ".gz" else data)
    return path


def idx_bytes(array):
    code = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}[array.dtype.str[1:]]
    header = struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def write_idx(folder, x, y, split="train", dash="-", suffix=""):
    write(folder / f"{split}-labels{dash}idx1-ubyte{suffix}", idx_bytes(y))
    return write(folder / f"{split}-images{dash}idx3-ubyte{suffix}", idx_bytes(x[:, 0]))


def norb_bytes(array):
    lengths = array.shape + (1,) * (3 - array.ndim)
    magic = 0x1E3D4C55 if array.dtype == np.uint8 else 0x1E3D4C54
    return struct.pack(f"<{2 + len(lengths)}I", magic, array.ndim, *lengths) + array.tobytes()


def write_norb(folder, x, y, split="training"):
    write(folder / f"{split}-cat.mat", norb_bytes(y.astype("<i4")))
    return write(folder / f"{split}-dat.mat", norb_bytes(x))


def cifar_bytes(x, *labels):
    return np.column_stack([*labels, x.reshape(len(x), -1)]).astype(np.uint8).tobytes()


def kgs_bytes(x, y):
    count, planes, height, width = x.shape
    header = f"mlv2-n={count}-numplanes={planes}-imagewidth={width}-imageheight={height}-datatype=int-bpp=1\n"
    records = (b"GO" + struct.pack("<i", label) + np.packbits(one > 0).tobytes() for one, label in zip(x, y))
    return header.encode().ljust(1024, b"\0") + b"".join(records) + b"END"
