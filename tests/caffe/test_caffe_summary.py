"""tenon summary of training nets, whose data may or may not be at hand."""

import math

import numpy as np
import pytest
from PIL import Image

from protos import blob, datum, launch, layer, refusal, tenon, write_lmdb

HEAD = layer("InnerProduct", "data", "fc", "inner_product_param { num_output: 4 }")
HEAD += layer("SoftmaxWithLoss", "fc label", "loss") + layer("Accuracy", "fc label", "top1", "include { phase: TEST }")
DATABASE = 'data_param { source: "db" backend: LMDB }'


def write_net(folder, kind, options, phases=("TRAIN", "TEST")):
    layers = [layer(kind, "", "data label", f"{options} include {{ phase: {phase} }}") for phase in phases]
    (folder / "net.prototxt").write_text("".join(layers) + HEAD)


@pytest.mark.parametrize(
    ("kind", "options", "shape", "assumed"),
    [
        ("Data", DATABASE, [2, 6, 7], False),
        ("Data", DATABASE + "transform_param { crop_size: 5 }", [2, 5, 5], False),
        ("Data", DATABASE + 'transform_param { mean_file: "missing" }', [2, 6, 7], False),
        ("Data", 'transform_param { mean_file: "mean" }', [4, 8, 9], False),
        ("Data", 'transform_param { mean_file: "mean" crop_size: 5 }', [4, 5, 5], False),
        ("Data", "transform_param { mean_value: [1, 2] crop_size: 5 }", [2, 5, 5], False),
        ("Data", 'transform_param { mean_file: "missing" crop_size: 5 }', [3, 5, 5], True),
        ("Data", "", [1, 28, 28], True),
        ("ImageData", 'image_data_param { source: "list" }', [3, 3, 2], False),
        ("ImageData", 'image_data_param { new_height: 6 new_width: 7 mean_file: "missing" }', [3, 6, 7], False),
        ("WindowData", 'window_data_param { source: "windows" } transform_param { crop_size: 5 }', [3, 5, 5], True),
        ("HDF5Data", 'hdf5_data_param { source: "files" }', [1, 28, 28], True),
    ],
)
def test_the_shape_comes_from_what_is_at_hand(tmp_path, kind, options, shape, assumed):
    write_lmdb(tmp_path / "db", [datum(np.ones((2, 6, 7), np.uint8), 0)])
    (tmp_path / "mean").write_bytes(blob(np.ones((1, 4, 8, 9), np.float32)))
    Image.new("L", (2, 3)).save(tmp_path / "a.png")
    (tmp_path / "list").write_text("a.png 0")
    write_net(tmp_path, kind, options)
    summary = tenon(tmp_path, "summary", "net.prototxt")
    assert (summary["input"], summary["outputs"], summary["parameters"]) == (shape, 4, 4 * math.prod(shape) + 4)
    assert ("assuming" in launch(tmp_path, "summary", "net.prototxt").stderr) == assumed


def test_a_net_with_data_for_training_only(tmp_path):
    write_net(tmp_path, "Data", "", phases=["TRAIN"])
    assert tenon(tmp_path, "summary", "net.prototxt", "--input", "2x3x5")["parameters"] == 124


def test_an_autoencoder(tmp_path):
    net = layer("Data", "", "x") + layer("InnerProduct", "x", "fc", "inner_product_param { num_output: 6 }")
    (tmp_path / "net.prototxt").write_text(net + layer("EuclideanLoss", "fc x", "loss"))
    summary = tenon(tmp_path, "summary", "net.prototxt", "--input", "6")
    assert (summary["outputs"], summary["parameters"]) == (6, 42)


def test_a_missing_mean_still_stops_the_net_from_running(tmp_path):
    write_net(tmp_path, "Data", 'transform_param { mean_file: "absent" }')
    assert "absent is missing" in launch(tmp_path, "summary", "net.prototxt").stderr
    np.save(tmp_path / "x.npy", np.ones((1, 1, 2, 2), np.float32))
    assert "can't read absent" in refusal(tmp_path, "run", "net.prototxt", "--input=data=x.npy", "--output-dir=out")
