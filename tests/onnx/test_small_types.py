"""Reals of 8 and 4 bits and integers of 4 and 2 bits, against the NumPy types that the onnx package uses for them."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx", minversion="1.20")

from onnx import TensorProto, helper, numpy_helper

from harness import DEVICE, assert_same, make_model, run, save, tenon

node = helper.make_node
REALS = ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ", "FLOAT4E2M1"]
INTEGERS = ["INT4", "UINT4", "INT2", "UINT2"]


def every_value(name):
    bits = 8 if "8E" in name else 2 if name.endswith("2") else 4
    return np.arange(2**bits, dtype=np.uint8).view(helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name)))


def cast(x, name, folder, device="host", **attributes):
    model = make_model([node("Cast", ["x"], ["y"], to=getattr(TensorProto, name), **attributes)], {"x": x}, ["y"])
    model.graph.output[0].type.tensor_type.elem_type = getattr(TensorProto, name)
    return run(save(model, folder / "model.onnx"), {"x": x}, folder, device)["y"]


def around(points):
    points = points.astype(np.float32)
    return np.concatenate([np.nextafter(points, np.float32(-np.inf)), points, np.nextafter(points, np.float32(np.inf))])


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("name", REALS)
def test_reals_round_to_the_nearest_at_every_tie(name, saturate, tmp_path):
    values = every_value(name)
    finite = np.unique([value for value in values.astype(np.float32) if np.isfinite(value)])
    beyond = 2 * finite[-1] - finite[-2]
    steps = np.concatenate([[-beyond], finite, [beyond]])
    x = around(np.concatenate([steps, (steps[1:] + steps[:-1]) / 2, [np.inf, -np.inf]]))
    expected = (np.clip(x, finite[0], finite[-1]) if saturate else x).astype(values.dtype).astype(np.float32)
    device = DEVICE if name == "FLOAT8E5M2" and not saturate else "host"
    np.testing.assert_array_equal(cast(x, name, tmp_path, device, saturate=saturate), expected, strict=True)


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_powers_of_two_round_as_asked(mode, tmp_path):
    x = around(np.outer(2.0 ** np.arange(-125, 127), [1, 1.5]).ravel())
    expected = numpy_helper.to_float8e8m0(x, round_mode=mode).astype(np.float32)
    np.testing.assert_array_equal(cast(x, "FLOAT8E8M0", tmp_path, round_mode=mode), expected, strict=True)


def test_reals_round_to_integers_and_wide_integers_wrap_around(tmp_path):
    reals = np.array([-8.4, -2.5, -0.6, 0.5, 1.5, 2.7, 7.4, 8, -9, np.inf, np.nan], np.float32)
    assert cast(reals, "INT4", tmp_path).tolist() == [-8, -2, -1, 0, 2, 3, 7, 0, 0, 0, 0]
    assert cast(np.array([-9, 7, 8, 17], np.int32), "INT4", tmp_path).tolist() == [7, 7, -8, 1]


@pytest.mark.parametrize("name", [*REALS, "FLOAT8E8M0", *INTEGERS])
def test_weights_are_read_and_written_back(name, tmp_path):
    weight = np.resize(every_value(name), 1501)  # long enough to be uploaded, and its last byte is not full
    nodes = [node("Cast", ["w"], ["reals"], to=TensorProto.FLOAT), node("Mul", ["x", "reals"], ["y"])]
    path = save(make_model(nodes, {"x": ["batch", 1]}, ["y"], {"w": weight}, opset=25), tmp_path / "model.onnx")
    expected = weight.astype(np.float32)
    assert_same(run(path, {"x": np.ones((1, 1), np.float32)}, tmp_path), {"y": expected[None]}, rtol=0, atol=0)
    tenon("export", path, tmp_path / "exported.onnx")
    (written,) = map(numpy_helper.to_array, onnx.load(tmp_path / "exported.onnx").graph.initializer)
    assert written.dtype == weight.dtype
    np.testing.assert_array_equal(written.astype(np.float32), expected)
