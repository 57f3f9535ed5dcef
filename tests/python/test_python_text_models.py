"""Imported models with several inputs, or with inputs and outputs in bf16."""

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper

import tenon
from onnx_nets import linear, reference

TABLE = np.random.default_rng(0).normal(size=(5, 3)).astype("f")
IDS, MASK = np.array([[0, 4, 2, 2], [1, 3, 0, 0]]), np.array([[1, 1, 1, 1], [1, 1, 0, 0]])


def save(path, nodes, inputs, outputs, weights=()):
    graph = helper.make_graph(nodes, "net", inputs, outputs, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


def encoder(path, ending):
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["rows"]),
        helper.make_node("Cast", ["mask"], ["shares"], to=TensorProto.FLOAT),
        helper.make_node("Einsum", ["rows", "shares"], ["scores"], equation="btc,bt->btc"),
        helper.make_node(ending, ["scores"], ["y"]),
    ]
    inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "tokens"]) for name in ("ids", "mask")]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("y", "scores")]
    return save(path / "encoder.onnx", nodes, inputs, outputs, [numpy_helper.from_array(TABLE, "table")])


@pytest.mark.parametrize(("ending", "output"), [("Tanh", "y"), ("Softmax", "scores")])
def test_a_call_takes_inputs_in_order_or_by_name(tmp_path, ending, output):
    path = encoder(tmp_path, ending)
    expected = onnxruntime.InferenceSession(path).run([output], {"ids": IDS, "mask": MASK})[0]
    model = tenon.load(path)
    for y in model(IDS, MASK), model(IDS, mask=MASK), model(mask=MASK.tolist(), ids=tenon.array(IDS)):
        assert_allclose(y.numpy(), expected, atol=1e-6, strict=True)
    for inputs, named in [((IDS,), {}), ((IDS, MASK, MASK), {}), ((IDS,), {"ids": IDS}), ((), {"x": IDS})]:
        with pytest.raises(TypeError, match="'ids', 'mask'"):
            model(*inputs, **named)


def test_a_call_gives_a_formula(tmp_path):
    model, mask = tenon.load(encoder(tmp_path, "Identity")), tenon.zeros(MASK.shape, "i64")
    slopes = tenon.gradient(model(IDS, mask).sum(), model.params["table"])
    mask.write(MASK)
    assert_array_equal(slopes.numpy()[:, 0], np.bincount(IDS.ravel(), MASK.ravel()))


def test_a_sole_input_may_be_called_x(tmp_path):
    netdef, x = tenon.Model("3n"), np.ones((2, 5), "f")
    assert_array_equal(netdef(x=x).numpy(), netdef(x).numpy())
    assert_array_equal(netdef(input=x).numpy(), netdef(x).numpy())
    path = linear(tmp_path / "linear.onnx", TABLE)
    assert_allclose(tenon.load(path)(x=x).numpy(), reference(path, x), atol=1e-6)


def test_bf16_comes_and_goes_as_float32(tmp_path):
    ports = [[helper.make_tensor_value_info(name, TensorProto.BFLOAT16, ["batch", 3])] for name in "xy"]
    model = tenon.load(save(tmp_path / "half.onnx", [helper.make_node("Neg", ["x"], ["y"])], *ports))
    rounded = TABLE.astype(helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)).astype("f")
    assert_array_equal(model.run(TABLE)["y"], -rounded, strict=True)


def test_outputs_stay_on_the_device_and_are_fed_back(tmp_path):
    nodes = [helper.make_node("Add", ["total", "x"], ["sum"]), helper.make_node("Neg", ["sum"], ["negated"])]
    ports = [helper.make_tensor_value_info(n, TensorProto.FLOAT, [5, 3]) for n in ("total", "x", "sum", "negated")]
    model, total = tenon.load(save(tmp_path / "m.onnx", nodes, ports[:2], ports[2:])), np.zeros_like(TABLE)
    for _ in range(4):
        total, negated = model.compute(total, x=TABLE).values()
    doubled, same = tenon.store(2 * total, negated)
    total.write(TABLE)
    assert_allclose(doubled.numpy(), 8 * TABLE, rtol=1e-6)
    assert_allclose(same.numpy(), -4 * TABLE, rtol=1e-6)
