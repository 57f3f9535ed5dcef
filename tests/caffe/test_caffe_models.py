"""Caffe nets as models: published files, the old forms, the other commands, and bad files."""

import gzip
import json
import resource
import subprocess

import numpy as np
import pytest

from cases import draw
from protos import (
    BUILD,
    DEVICE,
    blob,
    caffemodel,
    datum,
    field,
    input_layer,
    launch,
    layer,
    legacy_blob,
    read_caffemodel,
    refusal,
    run,
    shared,
    tenon,
    write_lmdb,
)

OPENCV_CASES = "convolution deconvolution inner_product lrn_channels lrn_spatial mvn pooling_ave pooling_max softmax"


@pytest.mark.parametrize("name", OPENCV_CASES.split())
def test_published_layer_outputs(tmp_path, name):
    folder = shared("caffe/opencv-layers")
    weights, own_input = folder / f"layer_{name}.caffemodel", folder / f"layer_{name}.input.npy"
    x = np.load(own_input if own_input.exists() else folder / "blob.npy")
    options = ("--weights", weights) if weights.exists() else ()
    y = run(tmp_path, folder / f"layer_{name}.prototxt", {"input": x}, *options)["output"]
    expected = np.load(folder / f"layer_{name}.npy")
    np.testing.assert_allclose(y.reshape(expected.shape), expected, atol=1e-5 * np.abs(expected).max())


def test_published_reshapes_give_their_input_back(tmp_path):
    x = draw("x", (6, 12))
    y = run(tmp_path, shared("caffe/opencv-layers/reshape_and_slice_routines.prototxt"), {"input": x})["output"]
    np.testing.assert_array_equal(y, x)


def opencv(net, weights, x, names):
    model = pytest.importorskip("cv2").dnn.readNetFromCaffe(str(net), str(weights))
    model.setInput(x)
    return model.forward(list(names))


@pytest.mark.parametrize(
    ("stage", "shape", "device"),
    [
        (1, (1, 3, 12, 12), "host"),
        (1, (2, 3, 57, 40), DEVICE),
        (2, (3, 3, 24, 24), "host"),
        (3, (2, 3, 48, 48), "host"),
    ],
)
def test_mtcnn_matches_opencv(tmp_path, stage, shape, device):
    net, weights, x = (
        shared(f"caffe/mtcnn/det{stage}.prototxt"),
        shared(f"caffe/mtcnn/det{stage}.caffemodel"),
        draw("x", shape),
    )
    found = run(tmp_path, net, {"data": x}, "--weights", weights, device=device)
    assert len(found) == (3 if stage == 3 else 2)
    for y, expected in zip(found.values(), opencv(net, weights, x, found), strict=True):
        np.testing.assert_allclose(y, expected, atol=2e-5)


def test_lenet_scores_as_in_opencv_with_or_without_its_prototxt(tmp_path):
    net, weights = shared("caffe/lenet/lenet.prototxt"), shared("caffe/lenet/lenet_iter_10000.caffemodel")
    pixels = np.frombuffer(gzip.decompress(shared("mnist/t10k-images-idx3-ubyte.gz").read_bytes()), np.uint8)
    labels = np.frombuffer(gzip.decompress(shared("mnist/t10k-labels-idx1-ubyte.gz").read_bytes()), np.uint8)
    pixels, labels = pixels[16:].reshape(-1, 1, 28, 28)[:128], labels[8:136]
    (expected,) = opencv(net, weights, pixels / np.float32(256), ["prob"])
    found = run(tmp_path, net, {"data": pixels[:4] / np.float32(256)}, "--weights", weights)
    np.testing.assert_allclose(found["prob"], expected[:4], atol=1e-5)
    np.savez(tmp_path / "digits.npz", x=pixels, y=labels)
    summary = tenon(tmp_path, "eval", weights, "--data", "digits.npz")
    assert summary["accuracy"] == (expected.argmax(1) == labels).mean()
    assert summary["loss"] == pytest.approx(-np.log(expected[np.arange(128), labels]).mean(), rel=1e-3)


# ---- A small classifier in each form ----

X, WEIGHT, BIAS = draw("x", (2, 1, 3, 3)), draw("w", (4, 9)), draw("b", 4)
V1_NET = """input: "x" input_dim: 2 input_dim: 1 input_dim: 3 input_dim: 3
layers { name: "fc" type: INNER_PRODUCT bottom: "x" top: "fc" blobs_lr: 0 blobs_lr: 2 inner_product_param { num_output: 4 } }
layers { name: "prob" type: SOFTMAX bottom: "fc" top: "prob" }
"""
DENSE = layer("InnerProduct", "x", "fc", "inner_product_param { num_output: 4 }")
NET = input_layer("x", X.shape) + DENSE + layer("Softmax", "fc", "prob")


def probabilities(x):
    scores = np.exp(x.reshape(len(x), -1) @ WEIGHT.T + BIAS)
    return scores / scores.sum(1, keepdims=True)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "net.prototxt").write_text(NET)
    (tmp_path / "w.caffemodel").write_bytes(caffemodel({"fc": [WEIGHT, BIAS], "unused": [BIAS]}))
    return tmp_path


@pytest.mark.parametrize(
    "text",
    [
        V1_NET,
        "\ufeff" + NET.replace("\n", "\r\n"),
        "# é { layer\n\n" + NET.replace("}", "} # note\n").replace('"', "'"),
    ],
    ids=["v1", "windows", "comments"],
)
def test_forms_of_text(folder, text):
    (folder / "net.prototxt").write_bytes(text.encode())
    found = run(folder, "net.prototxt", {"x": X}, "--weights", "w.caffemodel")
    np.testing.assert_allclose(found["prob"], probabilities(X), rtol=1e-5)


def test_a_v1_training_net_becomes_a_model_that_keeps_its_transform(folder):
    def v1(name, number, bottoms, tops, rest=b""):
        ends = [field(2, each) for each in bottoms] + [field(3, each) for each in tops]
        return field(2, field(4, name) + field(5, number) + b"".join(ends) + rest)

    mean, raw = draw("mean:256", (1, 1, 5, 5)), draw("raw:256", (2, 1, 5, 5))
    (folder / "mean").write_bytes(legacy_blob(mean))
    data = field(32, field(1, 0)) + field(11, field(2, 0.01) + field(3, "mean") + field(5, 3))
    dense = field(17, field(1, 4)) + field(6, legacy_blob(WEIGHT)) + field(6, legacy_blob(BIAS))
    (folder / "old.caffemodel").write_bytes(
        v1("data", 5, [], ["x", "label"], data)
        + v1("fc", 14, ["x"], ["fc"], dense)
        + v1("loss", 21, ["fc", "label"], [])
    )
    expected = probabilities((raw - mean)[..., 1:4, 1:4] * 0.01)
    np.testing.assert_allclose(run(folder, "old.caffemodel", {"x": raw})["prob"], expected, rtol=1e-4)
    found = run(folder, "net.prototxt", {"x": X}, "--weights", "old.caffemodel")
    np.testing.assert_allclose(found["prob"], probabilities(X), rtol=1e-5)

    np.savez(folder / "set.npz", x=np.tile(raw[..., 1:4, 1:4], (10, 1, 1, 1)), y=np.arange(20) % 4)
    tenon(
        folder,
        "train",
        "--net",
        "old.caffemodel",
        "--data",
        "set.npz",
        "--epochs",
        1,
        "--lr",
        1e-12,
        "--out",
        "m.safetensors",
    )
    (folder / "mean").unlink()
    np.testing.assert_allclose(run(folder, "m.safetensors", {"x": raw})["prob"], expected, rtol=1e-4)


def test_an_image_data_model_takes_rgb(folder):
    options = 'image_data_param { source: "unused" } transform_param { mean_value: [1, 2, 3] }'
    (folder / "net.prototxt").write_text(layer("ImageData", "", "x label", options) + layer("Flatten", "x"))
    found = run(folder, "net.prototxt", {"x": np.float32([10, 20, 30]).reshape(1, 3, 1, 1)})
    np.testing.assert_array_equal(found["y"], [[29, 18, 7]])


def test_v1_multipliers_in_a_solver(folder):
    loss = 'layers { name: "loss" type: POWER bottom: "fc" top: "loss" loss_weight: 1 }'
    (folder / "solver").write_text(f'net_param {{ {V1_NET} {loss} }} base_lr: 0.5 lr_policy: "fixed" max_iter: 1')
    summary = tenon(folder, "caffe", "train", "-solver", "solver", "-weights", "w.caffemodel")
    weight, bias = read_caffemodel(folder / summary["weights"])["fc"]
    np.testing.assert_array_equal(weight, WEIGHT)
    np.testing.assert_allclose(bias, BIAS - 2, atol=1e-6)


def test_snapshots_open_in_opencv_and_on_their_own(folder):
    images = draw("images:256", (4, 1, 3, 3)).astype(np.uint8)
    write_lmdb(folder / "db", map(datum, images, range(4)))
    data = layer("Data", "", "x label", 'data_param { source: "db" backend: LMDB batch_size: 4 scale: 0.01 }')
    net = data + DENSE + layer("SoftmaxWithLoss", "fc label", "loss")
    (folder / "solver").write_text(f'net_param {{ {net} }} base_lr: 0.5 lr_policy: "fixed" max_iter: 5')
    weights = folder / tenon(folder, "caffe", "train", "-solver", "solver")["weights"]
    (expected,) = opencv(folder / "net.prototxt", weights, images * np.float32(0.01), ["prob"])
    assert expected.std() > 0.1
    np.testing.assert_allclose(run(folder, weights, {"x": images})["prob"], expected, rtol=1e-4)


def test_export_bench_and_summary(folder):
    tenon(folder, "export", "net.prototxt", "net.onnx", "--weights", "w.caffemodel")
    session = pytest.importorskip("onnxruntime").InferenceSession(folder / "net.onnx")
    x = draw("more", (5, 1, 3, 3))
    np.testing.assert_allclose(session.run(None, {"x": x})[0], probabilities(x), rtol=1e-5)
    assert tenon(folder, "bench", "net.prototxt", "--batch", 2)["ms_per_step"] > 0
    assert tenon(folder, "summary", "net.prototxt")["parameters"] == 40


def test_fine_tuning_gives_a_new_last_layer(folder):
    hidden = layer("InnerProduct", "x", "fc", "param { lr_mult: 0 } inner_product_param { num_output: 4 }")
    head = layer("InnerProduct", "fc", "head", "inner_product_param { num_output: 4 }") + layer(
        "Softmax", "head", "prob"
    )
    (folder / "net.prototxt").write_text(input_layer("x", X.shape) + hidden + head)
    (folder / "w.caffemodel").write_bytes(caffemodel({"fc": [WEIGHT, BIAS], "head": [draw("h", (4, 4)), BIAS]}))
    x = draw("set", (300, 1, 3, 3))
    np.savez(folder / "set.npz", x=x, y=(x.reshape(-1, 9) @ WEIGHT[0] > 0).astype(int))
    options = ("--data", "set.npz", "--epochs", 20, "--batch", 30, "--lr", 0.05, "--out", "m.safetensors")
    tenon(folder, "train", "--net", "net.prototxt", "--weights", "w.caffemodel", *options)
    assert tenon(folder, "eval", "m.safetensors", "--data", "set.npz")["accuracy"] > 0.9
    saved = pytest.importorskip("safetensors.numpy").load_file(folder / "m.safetensors")
    assert saved["head.0"].shape == (2, 4)
    np.testing.assert_array_equal(saved["fc.0"], WEIGHT)


def test_missing_weights_are_reported(folder):
    np.save(folder / "x.npy", X)
    done = launch(folder, "run", "net.prototxt", "--input", "x=x.npy", "--output-dir", "out")
    assert "no weights were given for the layer 'fc'" in done.stderr


# ---- Bad files ----


def refusal_of(folder, *options):
    np.save(folder / "x.npy", X)
    return refusal(folder, "run", "net.prototxt", "--input", "x=x.npy", "--output-dir", "out", *options)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (caffemodel({"fc": [WEIGHT.T.copy(), BIAS]}), "blob 0 in w.caffemodel: the saved blob has the shape [9, 4]"),
        (caffemodel({"fc": [WEIGHT]}), "has 1 blobs for it, and it takes more"),
        (caffemodel({"fc": [WEIGHT, BIAS, BIAS]}), "has 3 blobs for it, and it takes fewer"),
        (caffemodel({"fc": [WEIGHT, BIAS]})[:-9], "cut short"),
        (field(100, field(1, "fc") + field(7, blob(WEIGHT) + field(5, 1.0))), "holds 37 values"),
        (field(100, field(1, "fc") + field(7, field(11, b"ab"))), "half and quantized"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (field(2, field(1, field(1, "fc"))), "V0"),
        (NET.encode(), "no weights"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_weights(folder, weights, cause):
    (folder / "w.caffemodel").write_bytes(weights)
    assert cause in refusal_of(folder, "--weights", "w.caffemodel")


BAD_LAYERS = [
    (layer("Python", "x", "y", 'python_param { module: "m" layer: "L" }'), "Python layers are not supported"),
    (layer("HDF5Output", "x"), "HDF5Output layers are not supported"),
    (layer("ROIPooling", "x"), "line 2: layer 'y' (ROIPooling): ROIPooling layers are not supported"),
    (layer("ReLU", "x", "y", "relu_parm {}"), "no field 'relu_parm'"),
    (layer("ReLU", "z", "y") + layer("ReLU", "y", "z"), "its bottom 'z' is not an input"),
    (layer("ReLU", "x") + layer("TanH", "x"), "the blob 'y' is made twice"),
    (layer("ReLU", "x x"), "it has 2 bottoms, and takes 1"),
    (layer("ReLU", "x", "y", "include {} exclude {}"), "not both"),
    ('layers { type: RELU bottom: "x" top: "y" }', "mixes"),
    (layer("Softmax", "x", "y", "softmax_param { axis: 4 }"), "axis 4 is out of range"),
    (layer("Convolution", "x", "y", "convolution_param { num_output: 1 }"), "needs a kernel_size"),
    (layer("Convolution", "x", "y", "convolution_param { num_output: 1 kernel_size: 4 }"), "too small for its kernel"),
    (layer("Pooling", "x", "y", "pooling_param { kernel_size: 2 stride: 0 }"), "needs a stride"),
    (layer("InnerProduct", "x", "y", "inner_product_param { num_output: 4000000000 }"), "too large"),
    (layer("InnerProduct", "x", "y", "inner_product_param { num_output: 100000000 }"), "limit of 536870912 weights"),
    (layer("Tile", "x", "y", "tile_param { tiles: 2000000000 }"), "too large"),
    (input_layer("y", [2**40, 2**40, 0]), "too large"),
    (input_layer("y", [1] * 11), "11 axes"),
    ("layer { " * 100000, "LayerParameter has no field 'layer'"),
    (layer("ReLU", "x", "x") * 60000, "the limit is 50000"),
]


@pytest.mark.parametrize(("layers", "cause"), BAD_LAYERS, ids=[cause for _, cause in BAD_LAYERS])
def test_bad_nets_are_refused_in_200_megabytes(folder, layers, cause):
    (folder / "net.prototxt").write_text(input_layer("x", X.shape) + layers)
    np.save(folder / "x.npy", X)
    done = subprocess.run(
        [BUILD / "tenon", "run", "net.prototxt", "--input", "x=x.npy", "--output-dir", "out", "--device", "host"],
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20)),
    )
    assert done.returncode == 1
    assert "net.prototxt: " in done.stderr
    assert cause in done.stderr


def test_a_sigmoid_loss_gives_each_output_a_probability_of_its_own(tmp_path):
    net = layer("Data", "", "data label") + layer("InnerProduct", "data", "fc", "inner_product_param { num_output: 3 }")
    (tmp_path / "net.prototxt").write_text(net + layer("SigmoidCrossEntropyLoss", "fc label", "loss"))
    x, w, b = draw("x", (4, 5)), draw("w", (3, 5)), draw("b", (3,))
    (tmp_path / "weights").write_bytes(caffemodel({"fc": [w, b]}))
    np.save(tmp_path / "x.npy", x)
    done = launch(tmp_path, "predict", "net.prototxt", "x.npy", "--weights", "weights", "--top", 3)
    rows = [json.loads(line)["top"] for line in done.stdout.splitlines()[:-1]]
    found = [[entry["probability"] for entry in sorted(row, key=lambda entry: entry["index"])] for row in rows]
    np.testing.assert_allclose(found, 1 / (1 + np.exp(-(x @ w.T + b))), rtol=1e-5)
