"""Writes recorded.json from Caffe itself. Usage: record.py CAFFE, the path of its command (conda-forge has one)."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import cases
from protos import layer, read_caffemodel, read_history


def caffe(folder, *arguments):
    done = subprocess.run([sys.argv[1], *arguments], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stderr


def find_blob_shapes(folder, name):
    (folder / "train.prototxt").write_text(cases.deploy_net(name))
    (folder / "solver.prototxt").write_text(cases.ONE_STEP.replace("max_iter: 1", "max_iter: 0"))
    caffe(folder, "train", "-solver", "solver.prototxt")
    layers = read_caffemodel(folder / "s_iter_0.caffemodel")
    return {each: [list(blob.shape) for blob in blobs] for each, blobs in layers.items()}


def find_outputs(folder, name):
    """The inputs are parameters here, since the command has no other way to take them."""
    inputs, layers, outputs = cases.LAYERS[name]
    net = "".join(cases.parameter(each, shape, False) for each, shape in inputs.items()) + layers
    net += "".join(layer("Split", output, f"{output}_seen") for output in outputs)
    (folder / "seen.prototxt").write_text(net)
    log = caffe(folder, "test", "-model", "seen.prototxt", "-weights", "start.caffemodel", "-iterations", "1")
    found = {}
    for output in outputs:
        shape = [int(each) for each in re.search(rf"up {output}_seen\n.*Top shape: ([\d ]*)\(", log)[1].split()]
        values = np.array(re.findall(rf"Batch 0, {output}_seen = (\S+)", log), float)
        found[output] = values.reshape([-1, *shape[1:]] if name == "filter" else shape)
    return found


def record_layer(folder, name):
    blobs = find_blob_shapes(folder, name)
    cases.write_layer_files(folder, name, blobs, {})
    outputs = find_outputs(folder, name)
    record = {"blobs": blobs, "outputs": {each: cases.digest(array) for each, array in outputs.items()}}
    if name not in cases.FORWARD_ONLY:
        start = cases.write_layer_files(folder, name, blobs, {each: array.shape for each, array in outputs.items()})
        caffe(folder, "train", "-solver", "solver.prototxt", "-weights", "start.caffemodel")
        changes = cases.changes(start, read_caffemodel(folder / "s_iter_1.caffemodel"))
        record["gradients"] = {each: cases.digest(array) for each, array in changes.items()}
    return record


def record_solver(folder, name):
    cases.write_solver_files(folder, name)
    log = caffe(folder, "train", "-solver", "solver.prototxt", "-weights", "start.caffemodel")
    layers = read_caffemodel(folder / "s_iter_6.caffemodel")
    return {
        "weights": {each: [cases.digest(blob) for blob in blobs] for each, blobs in layers.items()},
        "history": [cases.digest(blob) for blob in read_history(folder / "s_iter_6.solverstate")],
        "log": cases.logged_numbers(log),
    }


def main():
    lines = []
    for names, record in ((cases.LAYERS, record_layer), (cases.SOLVERS, record_solver)):
        for name in names:
            with tempfile.TemporaryDirectory() as folder:
                lines.append(f'"{name}": {json.dumps(record(Path(folder), name))}')
    cases.RECORDING.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
