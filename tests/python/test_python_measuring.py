"""Pickles, summaries and timings of models."""

import copy
import json
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenon
from onnx_nets import linear

X = np.random.default_rng(0).normal(50, 9, (32, 2)).astype(np.float32)
NAMES = np.where(X[:, 0] > 50, "high", "low")


def function(params, x):
    return tenon.layers.dense(params, "head", x, 2)


def command(*words):
    program = Path(tenon.__file__).parent / "bin/tenon"
    output = subprocess.run([program, *words, "--json"], capture_output=True, text=True, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("net", ["4n-bn-relu-2n", "auto", function, "net.onnx"])
def test_pickles_predict_the_same(tmp_path, monkeypatch, net):
    monkeypatch.chdir(tmp_path)
    linear("net.onnx", np.eye(2))
    model = tenon.Model(net, seed=3)
    unfitted = pickle.loads(pickle.dumps(model))
    for each in model, unfitted:
        each.fit(X, NAMES, epochs=1, progress=False)
    Path("net.onnx").unlink()
    for twin in unfitted, pickle.loads(pickle.dumps(model)), copy.deepcopy(copy.deepcopy(model)):
        assert twin.class_names == ["high", "low"]
        assert_array_equal(twin.predict(X), model.predict(X))


def test_a_pickle_opens_in_another_process(tmp_path, script):
    model = tenon.Model("1n")
    model.fit(X, X[:, 0] / 3, epochs=1, progress=False)
    (tmp_path / "a.pickle").write_bytes(pickle.dumps((model, X)))
    printed = script("import pickle; model, x = pickle.load(open('a.pickle', 'rb')); print(model.predict(x).tolist())")
    assert json.loads(printed) == model.predict(X).tolist()


def test_summary():
    summary = tenon.Model("4c3z-relu-mp2-5n").summary((3, 8, 8))
    assert summary.parameters == 4 * 27 + 4 + 64 * 5 + 5
    assert summary.operations == 2 * (64 * 4 * 27 + 64 * 5)
    assert str(summary).endswith("Input 3x8x8, 5 outputs, 437 parameters, 14464 operations for each example")
    *rows, _ = command("summary", "resnet18")
    layers = tenon.Model("resnet18").summary().layers
    assert [[x.name, x.kind, list(x.shape), x.parameters, x.operations] for x in layers] == [
        [*r.values()] for r in rows
    ]


@pytest.mark.parametrize("infer", [False, True])
def test_bench_runs_the_command_s_step_on_a_copy(device, infer):
    model = tenon.Model("2n", context=tenon.Context(device))
    model.build(2, 2)
    before = {name: value.numpy() for name, value in model.params.items()}
    timing = model.bench(infer=infer)
    expected = command("bench", "2n", "--input", "2", "--device", device, *["--infer"] * infer)[-1]
    assert (timing.batch, timing.launches) == (expected["batch"], expected["launches"])
    assert timing.examples_per_second == pytest.approx(1e3 * timing.batch / timing.ms_per_step)
    for name, value in before.items():
        assert_array_equal(model.params[name].numpy(), value)


def test_tune_writes_its_timings_and_keeps_the_weights(tmp_path):
    model = tenon.Model("16n", context=tenon.Context("cpu"))
    model.build(32, 16)
    before = model.predict(np.eye(32))
    tuning = model.tune(32, infer=True, seconds=1, out=tmp_path / "times.txt")
    assert tuning.batch == 32
    assert min(tuning.ms_per_step, tuning.ms_per_step_before) > 0
    assert model.context.name in (tmp_path / "times.txt").read_text()
    assert_array_equal(model.predict(np.eye(32)), before)
