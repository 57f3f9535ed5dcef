"""Writes seeds for fuzz_caffe.c into the given folder."""

import importlib.util
import sys
import tempfile
from pathlib import Path

import numpy as np

import cases
from protos import blob, caffemodel, datum, field, legacy_blob, write_lmdb

NET, WEIGHTS, SOLVER, STATE, MEAN, IMAGE_LIST, DATABASE = range(7)


def seeds():
    weight, bias = cases.draw("w", (2, 3)), cases.draw("b", 2)
    for name in cases.LAYERS:
        yield NET, cases.deploy_net(name).encode()
    yield NET, cases.SOLVER_NET.encode()
    dense = field(4, "fc") + field(5, 14) + field(2, "x") + field(3, "y") + field(17, field(1, 2))
    old = field(2, dense + field(6, legacy_blob(weight)) + field(6, legacy_blob(bias)))
    yield NET, field(3, "x") + field(8, field(1, 1) + field(1, 3)) + old
    yield WEIGHTS, old
    yield WEIGHTS, caffemodel({"fc": [weight, bias.astype(np.float64)]})
    for options in cases.SOLVERS.values():
        yield SOLVER, f'net: "net" max_iter: 4 test_iter: 1 test_interval: 2 display: 1 {options}'.encode()
    yield STATE, field(1, 1) + field(2, "weights") + field(3, blob(weight)) + field(3, blob(bias))
    yield MEAN, legacy_blob(weight[0].reshape(3, 1, 1))
    yield IMAGE_LIST, b"a.png 0\r\na.png 1\n"
    if importlib.util.find_spec("lmdb"):
        for count, side in ((3, 2), (120, 3), (2, 70)):
            with tempfile.TemporaryDirectory() as folder:
                write_lmdb(folder, [datum(np.ones((1, side, side), np.uint8), i % 2) for i in range(count)])
                yield DATABASE, Path(folder, "data.mdb").read_bytes()


if __name__ == "__main__":
    for number, (kind, data) in enumerate(seeds()):
        Path(sys.argv[1], f"seed{number}").write_bytes(bytes([kind]) + data)
