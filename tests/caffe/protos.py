"""Writers and readers of Caffe's files that owe nothing to Tenon's, and a way to run the command."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

BUILD = Path(os.environ.get("TENON_BUILD", "build")).resolve()
SHARED = Path(os.environ.get("TENON_SHARED", "../shared")).resolve()
DEVICE = os.environ.get("TENON_TEST_DEVICE", "cpu")


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    """An int is a varint, a float takes four bytes, and text or bytes go with their length."""
    if isinstance(value, int):
        return varint(number * 8) + varint(value)
    if isinstance(value, float):
        return varint(number * 8 + 5) + np.float32(value).tobytes()
    value = value.encode() if isinstance(value, str) else value
    return varint(number * 8 + 2) + varint(len(value)) + value


def read_varint(data, at):
    number = shift = 0
    while data[at] >= 128:
        number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
    return number | data[at] << shift, at + 1


def fields(data, number):
    """The values of one field, as ints or bytes."""
    found, at = [], 0
    while at < len(data):
        tag, at = read_varint(data, at)
        if tag & 7 in (0, 2):
            value, at = read_varint(data, at)
        if tag & 7:
            size = value if tag & 7 == 2 else {1: 8, 5: 4}[tag & 7]
            value, at = data[at : at + size], at + size
        if tag >> 3 == number:
            found.append(value)
    return found


def blob(array):
    shape = field(7, field(1, b"".join(varint(length) for length in array.shape)))
    return shape + field(8 if array.dtype == np.float64 else 5, array.tobytes())


def legacy_blob(array):
    shape = (1,) * (4 - array.ndim) + array.shape
    return b"".join(field(i + 1, length) for i, length in enumerate(shape)) + field(5, array.tobytes())


def read_blob(data):
    shape = []
    for value in fields(b"".join(fields(data, 7)), 1):
        packed, at = varint(value) if isinstance(value, int) else value, 0
        while at < len(packed):
            length, at = read_varint(packed, at)
            shape.append(length)
    doubles = b"".join(fields(data, 8))
    values = np.frombuffer(doubles) if doubles else np.frombuffer(b"".join(fields(data, 5)), np.float32)
    return values.reshape(shape)


def caffemodel(layers):
    """`layers` maps names to lists of arrays."""
    return b"".join(
        field(100, field(1, name) + b"".join(field(7, blob(array)) for array in arrays))
        for name, arrays in layers.items()
    )


def read_caffemodel(path):
    data = Path(path).read_bytes()
    layers = [(fields(layer, 1)[0], fields(layer, 7)) for layer in fields(data, 100)]
    layers += [(fields(layer, 4)[0], fields(layer, 6)) for layer in fields(data, 2)]
    return {name.decode(): [read_blob(each) for each in blobs] for name, blobs in layers if blobs}


def read_history(path):
    return [read_blob(each) for each in fields(Path(path).read_bytes(), 3)]


def datum(image, label):
    shape = b"".join(field(i + 1, length) for i, length in enumerate(image.shape))
    if image.dtype == np.uint8:
        return shape + field(4, image.tobytes()) + field(5, int(label))
    return shape + field(5, int(label)) + b"".join(field(6, float(value)) for value in image.flat)


def write_lmdb(path, values):
    lmdb = pytest.importorskip("lmdb")
    with lmdb.open(str(path), map_size=1 << 28) as database, database.begin(write=True) as transaction:
        for i, value in enumerate(values):
            transaction.put(b"%08d" % i, value)


def layer(kind, bottoms="", tops="y", options="", name=None):
    ends = [f'bottom: "{each}"' for each in bottoms.split()] + [f'top: "{each}"' for each in tops.split()]
    return f'layer {{ name: "{name or tops.split()[0]}" type: "{kind}" {" ".join(ends)} {options} }}\n'


def dims(shape):
    return "shape { " + " ".join(f"dim: {length}" for length in shape) + " }"


def input_layer(name, shape):
    return layer("Input", "", name, f"input_param {{ {dims(shape)} }}")


def launch(folder, *arguments, device="host"):
    command = [BUILD / "tenon", *map(str, arguments), "--json", "--strict", *(["--device", device] if device else [])]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)


def tenon(folder, *arguments, device="host"):
    """The summary of a command that must succeed."""
    done = launch(folder, *arguments, device=device)
    if "lacks liblmdb" in done.stderr:
        pytest.skip("built without liblmdb")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def refusal(folder, *arguments, status=1):
    """The cause that a failing command gives."""
    done = launch(folder, *arguments)
    if "lacks liblmdb" in done.stderr:
        pytest.skip("built without liblmdb")
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout.splitlines()[-1])["error"]


def run(folder, model, inputs, *options, device="host"):
    """The outputs of `tenon run`, by name."""
    for i, (name, array) in enumerate(inputs.items()):
        np.save(folder / f"input{i}.npy", array)
        options += ("--input", f"{name}=input{i}.npy")
    summary = tenon(folder, "run", model, "--output-dir", "out", *options, device=device)
    return {name: np.load(folder / path) for name, path in summary["outputs"].items()}


def shared(name):
    if not (SHARED / "data" / name).exists():
        pytest.skip(f"../shared/data/{name} is missing")
    return SHARED / "data" / name
