"""Writes seeds for fuzz_data.c into the folder given, in a folder for each reader."""

import gzip
import io
import struct
import sys
import tarfile
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from writers import cifar_bytes, idx_bytes, kgs_bytes, norb_bytes, random_images, write

X, Y = random_images(3, (1, 2, 3))
PREDICT, RESIZE, COLUMNS, LAST_COLUMN = 2, 32, 64, 128


def saved(save, *arguments, **options):
    stream = io.BytesIO()
    save(stream, *arguments, **options)
    return stream.getvalue()


def cifar_archive():
    stream, data = io.BytesIO(), cifar_bytes(*random_images(1, (3, 32, 32)))
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, contents in ("batches.meta.txt", b"a\nb\n"), ("data_batch_1.bin", data):
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    return stream.getvalue()


def exif(endian):
    tags = Image.Exif()
    tags.endian = endian
    tags.update({0x10F: "maker", 0x112: 6})
    return tags.tobytes()


def images():
    for form, mode in ("JPEG", "L"), ("JPEG", "RGB"), ("JPEG", "CMYK"), ("PNG", "P"), ("PNG", "RGBA"):
        image = Image.radial_gradient("L").resize((20, 24)).convert(mode)
        yield saved(image.save, form, exif=exif(">"), progressive=mode == "RGB")
    for form, mode in (
        ("WEBP", "RGBA"),
        ("TIFF", "P"),
        ("TIFF", "RGBA"),
        ("TIFF", "F"),
        ("BMP", "P"),
        ("BMP", "RGB"),
        ("GIF", "P"),
    ):
        yield saved(Image.radial_gradient("L").resize((6, 5)).convert(mode).save, form, exif=exif(">"))


def zip64():
    stream = io.BytesIO()
    with mock.patch("zipfile.ZIP64_LIMIT", 1):
        np.savez(stream, x=X, y=Y)
    return stream.getvalue()


MANIFEST = "# format=deepcl-jpeg-list-v1 planes=1 width=2 height=2\na b.png 1\r\n\na b.png\t0\n"
PICTURE = saved(Image.new("L", (3, 2)).save, "PNG")
TABLE = 'Title\na;b;label\n1.234,5;x;"p ""q"""\n(2 €);y;é\n# note\n3e-2%;;1\nTotal;1;2\n'
MESSY = "a;b;date;label\n1,5 kg;~2;Mon, 1st Jan 2024 9:30 PM EST;x\n2 kg;inf;45322;X\nTBD;3;2024年1月2日;y\n"
RUNS = (
    struct.pack("<2sI4x2I2i2HI20x", b"BM", 130, 118, 40, 4, 2, 1, 4, 2) + bytes(64) + b"\4\x7a\0\0\0\4\x12\x34\0\0\0\1"
)
SEEDS = {
    "idx": [idx_bytes(X) + b"@@@@" + idx_bytes(Y), gzip.compress(idx_bytes(X / 2)) + b"@@@@" + idx_bytes(Y)],
    "norb": [norb_bytes(X) + b"@@@@" + norb_bytes(Y.astype("<i4"))],
    "kgs": [kgs_bytes(X, Y)],
    "npy": [
        saved(np.save, np.asfortranarray(X, ">f2")) + b"@@@@" + saved(np.save, labels)
        for labels in (Y, Y.astype("U2"), np.eye(3))
    ],
    "npz": [saved(np.savez, x=X, y=Y), saved(np.savez_compressed, x_train=X, y_train=Y, x_test=X, y_test=Y), zip64()],
    "cifar": [cifar_archive(), gzip.compress(cifar_archive()), bytes(3073) + b"@@@@a\nb\n", bytes(3074)],
    "table": [TABLE.encode(), MESSY.encode(), TABLE.encode("utf-16"), TABLE.encode("cp1252"), b"1,2,3\r\n4,5.5,6\r\n"],
    "manifest": [MANIFEST.encode(encoding) + b"@@@@" + PICTURE for encoding in ("utf-8", "utf-16")],
    "image": [*images(), RUNS],
    "exif": [exif(endian).removeprefix(b"Exif\0\0") for endian in "<>"],
}

if __name__ == "__main__":
    for form, seeds in SEEDS.items():
        for index, seed in enumerate(seeds):
            for options in 0, PREDICT | RESIZE, COLUMNS | LAST_COLUMN:
                write(Path(sys.argv[1]) / form / f"{index}-{options}", bytes([options]) + seed)
