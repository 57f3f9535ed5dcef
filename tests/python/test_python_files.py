"""No call destroys a file that it reads, or a good model."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenon
from onnx_nets import linear

X = np.float32(np.arange(64).reshape(32, 2) % 7)
Y = X @ [1.5, -2] + 0.25
DIVERGING = {"optimizer": "sgd", "rate": 3, "epochs": 200, "progress": False}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("option", ["out", "report"])
@pytest.mark.parametrize("victim", ["x.npy", "y.npy", "sub/../y.npy", "link", "net.onnx", "net.data", "other.onnx"])
def test_fit_refuses_to_overwrite(tmp_path, monkeypatch, option, victim):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.save("y.npy", Y)
    (tmp_path / "sub").mkdir()
    (tmp_path / "link").symlink_to("x.npy")
    linear("net.onnx", np.ones((2, 1)), save_as_external_data=True, location="net.data", size_threshold=0)
    linear("other.onnx", np.ones((2, 1)))
    before, model = contents(tmp_path), tenon.load("net.onnx")
    with pytest.raises(tenon.ArgumentError, match="would overwrite"):
        model.fit("x.npy", **{option: victim})
    if victim.startswith(("net", "other")):
        with pytest.raises(tenon.ArgumentError, match="would overwrite"):
            model.save(victim)
    assert contents(tmp_path) == before


def test_a_diverged_fit_leaves_the_model_as_it_was(tmp_path):
    model = tenon.Model("8n-relu-1n")
    model.fit(X, Y, epochs=2, out=tmp_path / "saved", progress=False)
    before, predictions = contents(tmp_path), model.predict(X)
    with pytest.raises(tenon.NumericError):
        model.fit(X, Y, out=tmp_path / "saved", **DIVERGING)
    assert contents(tmp_path) == before
    assert_array_equal(model.predict(X), predictions)


def test_another_failure_keeps_both_the_model_and_the_checkpoint(tmp_path):
    def fail(state):
        if state.event == "epoch":
            raise ZeroDivisionError

    out = tmp_path / "saved"
    tenon.Model("1n").fit(X, Y, epochs=2, out=out, progress=False)
    good = out.read_bytes()
    for seed in (1, 0):
        with pytest.raises(ZeroDivisionError):
            tenon.Model("1n").fit(X, Y, epochs=3, out=out, seed=seed, progress=fail)
    assert (tmp_path / "saved.previous").read_bytes() == good
    history = tenon.Model("1n").fit(X, Y, epochs=3, out=out, resume=True, progress=False)
    assert [state.epoch for state in history] == [2, 3]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["saved", "saved.previous", "saved.previous-2"]


def test_a_run_that_blows_up_but_stays_finite_keeps_the_model(tmp_path, caplog):
    out = tmp_path / "saved"
    tenon.Model("1n").fit(X, Y, epochs=2, out=out, progress=False)
    good = out.read_bytes()
    tenon.load(out).fit(X, Y, out=out, schedule="constant", **DIVERGING | {"epochs": 2})
    assert (tmp_path / "saved.previous").read_bytes() == good
    assert "saved.previous" in caplog.text
