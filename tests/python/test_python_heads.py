"""Predictions, scores and training follow what a net's last layer does; weights load when they are given."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file, save_file

import tenon
from onnx_nets import linear, reference

X = np.float32(np.arange(48).reshape(16, 3) * 7 % 11 / 4 - 1.2)
W = np.float32([[1, -0.5, 0.3], [-1, 0.8, 0.1], [0.4, 0.2, -0.9]])
VERSION_1 = Path(__file__).parents[1] / "train/files"
# One step of plain gradient descent over all examples.
STEP = {"epochs": 1, "batch": 16, "optimizer": "sgd", "rate": 0.5, "schedule": "constant", "progress": False}


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def softmax(z):
    return np.exp(z) / np.exp(z).sum(1, keepdims=True)


def command(*words):
    line = [sys.executable, "-m", "tenon", *map(str, words), "--device", "host", "--json"]
    return [json.loads(row) for row in subprocess.check_output(line).splitlines()]


def caffe_net(folder, w, ending):
    dense = f"inner_product_param {{ num_output: {w.shape[1]} bias_term: false }}"
    (folder / "net.prototxt").write_text(
        "layer { name: 'x' type: 'Input' top: 'x' input_param { shape { dim: 1 dim: 3 } } }\n"
        f"layer {{ name: 'fc' type: 'InnerProduct' bottom: 'x' top: 'z' {dense} }}\n"
        + (f"layer {{ name: 'end' type: '{ending}' bottom: 'z' top: 'y' }}" if ending else "")
    )
    return tenon.load(folder / "net.prototxt")


def make_net(kind, folder, w, ending):
    """The model x @ w with this ending, and a function that reads w back."""
    if kind.startswith("onnx"):
        model = tenon.load(linear(folder / "net.onnx", w, ending or "Identity", 4 if "fixed" in kind else "batch"))
        return model, lambda: model.params["w"].numpy()
    if kind == "caffe":
        model = caffe_net(folder, w, ending)
    else:
        finish = {"": lambda z: z, "Sigmoid": tenon.sigmoid, "Softmax": tenon.functional.softmax}[ending]
        netdef = f"{w.shape[1]}n{{nobias}}" + ("-sigmoid" if ending else "")
        net = netdef if kind == "netdef" else lambda params, x: finish(x @ params.param("w", w.shape[::-1]).T)
        model = tenon.Model(net)
        model.build(3)
        model._call("tn_model_set_normalization", None, None, 0)
    (name,) = model.params
    model.params[name].write(w.T)
    return model, lambda: model.params[name].numpy().T


KINDS = ["onnx", "onnx with a fixed batch", "caffe", "netdef", "function"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("ending", ["Sigmoid", ""])
def test_one_output_tells_two_classes(tmp_path, kind, ending):
    w, y = W[:, :1], np.arange(16) % 3 // 2
    model, weights = make_net(kind, tmp_path, w, ending)
    p = sigmoid(X @ w)
    assert_allclose(model.predict(X), np.c_[1 - p, p], atol=1e-6)
    assert model.class_names == ["0", "1"]
    scores = model.evaluate(X, y)
    assert scores.accuracy == np.mean((p[:, 0] > 0.5) == y)
    assert scores.loss == pytest.approx(-np.log(np.where(y, p[:, 0], 1 - p[:, 0])).mean(), rel=1e-5)
    model.fit(X, y, **STEP)
    assert_allclose(weights(), w - 0.5 * X.T @ (p - y[:, None]) / 16, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("tags", [False, True])
def test_several_sigmoids_stay_independent(tmp_path, kind, tags):
    model, weights = make_net(kind, tmp_path, W, "Sigmoid")
    p, labels = sigmoid(X @ W), np.arange(16) % 3
    wanted = (X > 0).astype(int) if tags else np.eye(3)[labels]
    assert_allclose(model.predict(X), p, atol=1e-6)
    if not tags:
        entropy = -np.log(np.where(wanted, p, 1 - p)).mean()
        assert model.evaluate(X, labels).loss == pytest.approx(entropy, rel=1e-5)
    elif kind not in ("netdef", "function"):
        assert model.evaluate(X, wanted).absolute_error == pytest.approx(abs(p - wanted).mean(), rel=1e-5)
    model.fit(X, wanted if tags else labels, **STEP)
    assert_allclose(weights(), W - 0.5 * X.T @ (p - wanted) / 48, atol=1e-6)
    assert_allclose(model.predict(X), sigmoid(X @ weights()), atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "ending"), [("onnx", "Softmax"), ("onnx", "LogSoftmax"), ("caffe", "Softmax"), ("function", "Softmax")]
)
@pytest.mark.parametrize("soft", [False, True])
def test_a_softmax_is_not_repeated(tmp_path, kind, ending, soft):
    model, weights = make_net(kind, tmp_path, W, ending)
    wanted = softmax(X) if soft else np.eye(3)[np.arange(16) % 3]
    assert_allclose(model.predict(X), softmax(X @ W), atol=1e-6)
    model.fit(X, wanted, **STEP)
    assert model.is_regression == soft
    assert_allclose(weights(), W - 0.5 * X.T @ (softmax(X @ W) - wanted) / 16, atol=1e-6)
    assert_allclose(model.predict(X), softmax(X @ weights()), atol=1e-6)


def test_an_imported_regression_keeps_its_units(tmp_path, caplog):
    path, y = linear(tmp_path / "net.onnx", 100 * W[:, :1]), 100 * X @ W[:, :1] + 0.5
    assert_allclose(tenon.load(path, regression=True).predict(X), reference(path, X), rtol=1e-5)
    assert tenon.load(path).evaluate(X, y).absolute_error == pytest.approx(0.5, abs=1e-4)
    model = tenon.load(path)
    model.fit(X, y, epochs=1, rate=1e-6, progress=False)
    assert_allclose(model.predict(X), y - 0.5, atol=1e-3)
    tenon.load(path).predict(X)
    assert "taken as the logit" in caplog.text


def test_an_untrained_import_learns_large_targets(tmp_path):
    for ending in ("Identity", "Sigmoid"):
        model, y = tenon.load(linear(tmp_path / "net.onnx", W[:, :1] / 10, ending)), 1e5 + 1e4 * (X - X.mean(0))[:, :1]
        model.fit(X - X.mean(0), y + 0.5, rate=0.1, weight_decay=0, progress=False)
        assert_allclose(model.predict(X - X.mean(0)), y, rtol=1e-2)
        assert_allclose(model.run(X - X.mean(0))["y"], y, rtol=1e-2)


def test_the_command_scores_both_classes_of_one_output(tmp_path):
    path, y = linear(tmp_path / "net.onnx", W[:, :1], "Sigmoid"), np.arange(16) % 3 // 2
    np.savez(tmp_path / "set.npz", x=X, y=y)
    p = reference(path, X)[:, 0]
    rows = command("predict", path, tmp_path / "set.npz")[:-1]
    assert_allclose([row["probability"] for row in rows], np.maximum(p, 1 - p), atol=1e-6)
    for label, entry in enumerate(command("eval", path, "--data", tmp_path / "set.npz")[-1]["classes"]):
        assert entry["recall"] == pytest.approx(np.mean((p > 0.5)[y == label] == label))
        assert entry["precision"] == pytest.approx(np.mean(y[(p > 0.5) == label] == label))
    values = [row["values"][0] for row in command("predict", path, tmp_path / "set.npz", "--regression")[:-1]]
    assert_allclose(values, p, atol=1e-6)


def test_a_sigmoid_trained_under_a_softmax_predicts_and_resumes_so(tmp_path):
    """The file is the first release's, after one of two epochs. That gave the one sigmoid a second output."""
    saved = shutil.copy(VERSION_1 / "version-1-sigmoid.safetensors", tmp_path / "saved")
    expected = softmax(sigmoid(X @ load_file(saved)["w"]))
    tenon.load(saved).save(tmp_path / "again")
    for path in (saved, tmp_path / "again"):
        assert_allclose(tenon.load(path).predict(X), expected, atol=1e-6)
    model = tenon.load(linear(tmp_path / "net.onnx", W[:, :1], "Sigmoid"))
    (state,) = model.fit(X, np.arange(16) % 2, out=saved, resume=True, **STEP | {"epochs": 2})
    assert state.train_loss == pytest.approx(-np.log(expected[np.arange(16), np.arange(16) % 2]).mean(), rel=1e-5)


@pytest.mark.parametrize("kind", ["onnx", "saved", "caffe"])
def test_weights_load_at_once_and_a_write_lasts(tmp_path, kind):
    model, _ = make_net("caffe" if kind == "caffe" else "onnx", tmp_path, W, "")
    model.save(tmp_path / "saved")
    (name,) = model.params
    save_file({name: np.full((3, 3), 2, np.float32)}, tmp_path / "weights")
    path = tmp_path / {"onnx": "net.onnx", "saved": "saved", "caffe": "net.prototxt"}[kind]
    model = tenon.load(path, weights=tmp_path / "weights")
    assert_array_equal(model.params[name].numpy(), 2)
    model.params[name].write(np.eye(3))
    assert_array_equal(*model.run(X).values(), X)


def test_weights_fill_a_new_last_layer(tmp_path):
    save_file({"w": np.ascontiguousarray(W[:, :2])}, tmp_path / "weights")
    model = tenon.load(linear(tmp_path / "net.onnx", W), weights=tmp_path / "weights")
    model.build(3, 2)
    assert_array_equal(model.params["w"].numpy(), W[:, :2])


def test_a_new_last_layer_thaws_nothing():
    model = tenon.Model("4n-relu-3n")
    model.build(3)
    model.params.freeze("fc1")
    before = model.params["fc1.weight"].numpy()
    model.fit(X, np.arange(16) % 4, **STEP)
    assert_array_equal(model.params["fc1.weight"].numpy(), before)
