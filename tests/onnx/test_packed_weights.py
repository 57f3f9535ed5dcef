"""Quantised weights stay packed: products of them are exact and keep no copy, and all else still sees their values."""

from pathlib import Path

import numpy as np
import pytest

onnx = pytest.importorskip("onnx", minversion="1.20")
pytest.importorskip("onnxruntime")
pytest.importorskip("safetensors")

from onnx import TensorProto, helper
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from harness import DEVICE, RefusedError, assert_same, make_model, normal, reference, run, save, tenon

node = helper.make_node
WIDENED = Path(__file__).parent / "files/widened-weights.safetensors"
RANGES = {"INT8": (-128, 128), "UINT8": (0, 256), "INT4": (-8, 8), "UINT4": (0, 16), "INT2": (-2, 2), "UINT2": (0, 4)}


def levels(name, *shape, within=None):
    low, high = within or RANGES[name]
    values = np.random.default_rng(shape).integers(low, high, shape)
    return values.astype(helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name)))


def bright(*shape):
    """Sums of 300 products of these are beyond the integers that f32 holds."""
    return levels("UINT8", *shape, within=(240, 256))


# ---- Integer products ----


def one_node(folder, operator, x, *weights, **attributes):
    named = {f"w{index}": value for index, value in enumerate(weights)}
    model = make_model([node(operator, ["x", *named], ["y"], **attributes)], {"x": x}, ["y"], named)
    return save(model, folder / "model.onnx")


@pytest.mark.parametrize(
    ("left", "right", "device", "precision"),
    [
        ((6, 1536), (1536, 32), DEVICE, "fp32"),
        ((2, 1031), (1031, 5), DEVICE, "fp32"),  # no equal parts
        ((256, 600), (600, 256), DEVICE, "fp16"),  # enough sums to be held in 16 bits
        ((2, 1, 3, 1200), (4, 1200, 5), "host", "fp32"),
        ((1200,), (1200,), "host", "fp32"),
        ((3, 0), (0, 4), "host", "fp32"),
    ],
)
def test_deep_products_are_exact(left, right, device, precision, tmp_path):
    x, w = bright(*left), levels("INT8", *right, within=(-128, -120))
    zero = levels("INT8", right[-1] if len(right) > 1 else 1, within=(110, 128))
    path = one_node(tmp_path, "MatMulInteger", x, w, np.uint8(1), zero)
    expected = np.asarray((x.astype(np.int32) - 1) @ (w.astype(np.int32) - zero))
    assert not w.size or np.any(expected.astype(np.float32).astype(np.int32) != expected)
    assert_same(run(path, {"x": x}, tmp_path, device, ("--precision", precision)), {"y": expected})


def test_zero_points_that_are_inputs_may_be_anywhere(tmp_path):
    inputs = {"x": bright(2, 500), "zero": np.array([127], np.int8)}
    w = levels("INT8", 500, 8, within=(-128, -120))
    model = make_model([node("MatMulInteger", ["x", "w", "", "zero"], ["y"])], inputs, ["y"], {"w": w})
    expected = inputs["x"].astype(np.int32) @ (w.astype(np.int32) - 127)
    assert_same(run(save(model, tmp_path / "model.onnx"), inputs, tmp_path), {"y": expected})


STRIDED = {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2]}


@pytest.mark.parametrize(
    ("images", "filters", "attributes", "device", "precision"),
    [
        ((1, 16, 8, 8), (16, 16, 3, 3), {"pads": [1] * 4}, DEVICE, "fp32"),  # Winograd's algorithm would round
        ((2, 64, 5, 5), (8, 64, 3, 3), {"pads": [1] * 4}, DEVICE, "fp32"),
        ((2, 74, 6, 7), (6, 37, 3, 3), STRIDED, "host", "fp32"),
        ((2, 74, 6, 7), (6, 37, 3, 3), STRIDED, "host", "bf16"),
        ((2, 4, 21, 40), (6, 2, 19, 18), STRIDED, "host", "fp32"),  # one plane has too many terms
        ((1, 100, 9), (3, 100, 5), {}, "host", "fp32"),
    ],
)
def test_convolutions_are_exact(images, filters, attributes, device, precision, tmp_path, monkeypatch):
    monkeypatch.setenv("TENON_WINOGRAD", "1")
    x = bright(*images)
    path = one_node(tmp_path, "ConvInteger", x, bright(*filters), np.uint8(1), np.uint8(2), **attributes)
    assert_same(run(path, {"x": x}, tmp_path, device, ("--precision", precision)), reference(path, {"x": x}))


def test_wide_integers_are_refused(tmp_path):
    x = bright(2, 3)
    with pytest.raises(RefusedError, match="MatMulInteger.*input 1 is int32, but must hold integers of 8 bits"):
        run(one_node(tmp_path, "MatMulInteger", x, np.ones((3, 2), np.int32)), {"x": x}, tmp_path)


# ---- Memory ----

SIDE = 512
ONE, MIDDLE = np.float32(0.02), np.uint8(128)
QUANTIZE = node("QuantizeLinear", ["x", "one", "middle"], ["q"])
DEQUANTIZE = node("DequantizeLinear", ["p", "large", "middle"], ["y"])
TRIPLES = ["q", "one", "middle", "w", "one", "middle"]
PRODUCTS = {
    "MatMulInteger": (
        [
            node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"]),
            node("MatMulInteger", ["q", "w", "zero", "middle"], ["p"]),
            node("Cast", ["p"], ["reals"], to=TensorProto.FLOAT),
            node("Mul", ["reals", "scale"], ["y"]),
        ],
        {"w": levels("UINT8", SIDE, SIDE)},
    ),
    "QLinearMatMul": (
        [QUANTIZE, node("QLinearMatMul", [*TRIPLES, "large", "middle"], ["p"]), DEQUANTIZE],
        {"w": levels("UINT8", SIDE, SIDE)},
    ),
    "QGemm": (
        [QUANTIZE, node("QGemm", TRIPLES, ["y"], transB=1, domain="com.microsoft")],
        {"w": levels("UINT8", SIDE, SIDE)},
    ),
    "DequantizeLinear": (
        [
            node("Transpose", ["w"], ["transposed"]),
            node("DequantizeLinear", ["transposed", "scales"], ["real"]),
            node("MatMul", ["x", "real"], ["y"]),
        ],
        {"w": levels("INT8", SIDE, SIDE), "scales": normal(SIDE) / 64},
    ),
    "DequantizeLinear in uneven blocks": (
        [
            node("DequantizeLinear", ["w", "scales", "zeros"], ["real"], axis=0, block_size=96),
            node("MatMul", ["x", "real"], ["y"]),
        ],
        {"w": levels("UINT4", SIDE, SIDE), "scales": normal(6, SIDE) / 8, "zeros": levels("UINT4", 6, SIDE)},
    ),
    "MatMulNBits": (
        [
            node(
                "MatMulNBits",
                ["x", "w", "scales", "zeros"],
                ["y"],
                K=SIDE,
                N=SIDE,
                block_size=64,
                domain="com.microsoft",
            )
        ],
        {"w": levels("UINT8", SIDE, 8, 32), "scales": normal(SIDE, 8) / 8, "zeros": levels("UINT8", SIDE, 4)},
    ),
    "GatherBlockQuantized": (
        [
            node("ArgMax", ["x"], ["ids"], axis=1),
            node("GatherBlockQuantized", ["w", "ids", "scales"], ["y"], block_size=64, domain="com.microsoft"),
        ],
        {"w": levels("INT4", SIDE, SIDE), "scales": normal(SIDE, 8)},
    ),
    "Gather": (
        [
            node("ArgMax", ["x"], ["ids"], axis=1),
            node("Gather", ["w", "ids"], ["rows"]),
            node("DequantizeLinear", ["rows", "one"], ["y"]),
        ],
        {"w": levels("INT8", SIDE, SIDE)},
    ),
}


@pytest.mark.skipif(DEVICE != "cpu", reason="a GPU unpacks the weights of all but thin products first")
@pytest.mark.parametrize("name", PRODUCTS)
def test_no_weight_is_widened(name, tmp_path):
    nodes, weights = PRODUCTS[name]
    settings = {"one": ONE, "middle": MIDDLE, "large": np.float32(1)}
    model = make_model(nodes, {"x": [5, SIDE]}, ["y"], weights | settings, opset=21)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    path, inputs = save(model, tmp_path / "model.onnx"), {"x": normal(5, SIDE)}
    assert_same(run(path, inputs, tmp_path, DEVICE), reference(path, inputs, optimise=False), atol=1e-4)
    # The activations take less than half of the file's size; a copy in f32 would take 4 or 8 times as much as it.
    assert tenon("bench", path, "--infer", "--device", DEVICE)["peak_bytes"] < 1.5 * path.stat().st_size


@pytest.mark.skipif(DEVICE != "cpu", reason="other devices have other plans")
def test_dynamic_quantisation_takes_one_launch_beside_its_product(tmp_path):
    nodes = [
        *PRODUCTS["MatMulInteger"][0][:-1],
        node("Mul", ["scale", "scales"], ["both"]),
        node("Mul", ["reals", "both"], ["y"]),
    ]
    inputs, weights = {"x": normal(16, 64)}, {"w": levels("UINT8", 64, 48), "middle": MIDDLE, "scales": normal(48)}
    path = save(make_model(nodes, inputs, ["y"], weights), tmp_path / "model.onnx")
    assert_same(run(path, inputs, tmp_path), reference(path, inputs, optimise=False))
    assert tenon("kernels", path, "--infer", "--device", DEVICE)["launches"] == 2


# ---- Other operators, and other files ----


@pytest.mark.parametrize("name", RANGES)
def test_any_operator_sees_the_values(name, tmp_path):
    w, ids = levels(name, 37, 41), np.array([36, 0, -2])
    nodes = [
        node("Cast", ["w"], ["wide"], to=TensorProto.INT64),
        node("Transpose", ["w"], ["transposed"]),
        node("Gather", ["w", "ids"], ["rows"]),
        node("Concat", ["rows", "w"], ["joined"], axis=0),
        node("Add", ["w", "w"], ["wrapped"]),
    ]
    outputs = ["w", "wide", "transposed", "rows", "joined", "wrapped"]
    path = save(make_model(nodes, {"ids": ids}, outputs, {"w": w}, opset=25), tmp_path / "model.onnx")
    (low, high), w = RANGES[name], w.astype(np.int64)
    expected = [w, w, w.T, w[ids], np.concatenate([w[ids], w]), (2 * w - low) % (high - low) + low]
    for actual, wanted in zip(run(path, {"ids": ids}, tmp_path).values(), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


def test_integer_products_are_exact_once_traced(tmp_path):
    """A fixed batch has the export written from primitives."""
    nodes = [node("ConvInteger", ["x", "filters"], ["c"]), node("MatMulInteger", ["x", "w"], ["m"])]
    inputs, weights = {"x": bright(1, 12, 3, 700)}, {"filters": bright(10, 12, 3, 3), "w": bright(700, 3)}
    path = save(make_model(nodes, inputs, ["c", "m"], weights), tmp_path / "model.onnx")
    tenon("export", path, tmp_path / "exported.onnx")
    assert_same(reference(tmp_path / "exported.onnx", inputs), reference(path, inputs))


def classifier():
    """Weights of 8 and 4 bits, a long list of zero points, and a bias that can be trained."""
    nodes = [
        node("Flatten", ["x"], ["rows"]),
        node("DynamicQuantizeLinear", ["rows"], ["q", "scale", "zero"]),
        node("MatMulInteger", ["q", "w8", "zero", "zeros"], ["sums"]),
        node("Cast", ["sums"], ["reals"], to=TensorProto.FLOAT),
        node("Mul", ["reals", "scale"], ["hidden"]),
        node("DequantizeLinear", ["w4", "small"], ["w"]),
        node("Gemm", ["hidden", "w", "bias"], ["y"]),
    ]
    weights = {
        "w8": (np.arange(2 * 1025).reshape(2, 1025) * 37 % 251 - 128).astype(np.int8),
        "zeros": np.full(1025, -3, np.int8),
        "w4": (np.arange(1025 * 3).reshape(1025, 3) * 7 % 16 - 8).astype(levels("INT4").dtype),
        "small": np.float32(1e-3),
        "bias": np.zeros(3, np.float32),
    }
    model = make_model(nodes, {"x": ["batch", 1, 1, 2]}, [], weights, opset=21)
    model.graph.output.append(helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", 3]))
    return model


def assert_is_classifier(saved, folder):
    """The saved model and its export compute what the ONNX file does, but for the bias that training gave it."""
    inputs, exported = {"x": normal(6, 1, 1, 2)}, folder / "exported.onnx"
    expected = reference(save(classifier(), folder / "original.onnx"), inputs, optimise=False)
    expected["y"] += load_file(saved)["bias"]
    assert_same(run(saved, inputs, folder), expected)
    tenon("export", saved, exported)
    assert_same(reference(exported, inputs, optimise=False), expected)
    assert_same(run(exported, inputs, folder), expected)


def test_a_saved_model_holds_the_packed_bytes(tmp_path):
    np.savez(tmp_path / "data.npz", x=normal(12, 1, 1, 2), y=np.arange(12) % 3)
    net, saved = save(classifier(), tmp_path / "net.onnx"), tmp_path / "saved.safetensors"
    tenon("train", "--net", net, "--data", tmp_path / "data.npz", "--epochs", 1, "--out", saved, "--device", "host")
    tensors = load_file(saved)
    assert [(tensors[name].dtype, tensors[name].shape) for name in ("w8", "w4")] == [
        (np.uint8, (2, 1025)),
        (np.uint8, (1538,)),
    ]
    assert_is_classifier(saved, tmp_path)


def test_a_model_saved_with_widened_weights_still_opens(tmp_path):
    """The first release saved this file, after an epoch of training the classifier."""
    assert all(load_file(WIDENED)[name].dtype == np.int32 for name in ("w8", "zeros", "w4"))
    assert_is_classifier(WIDENED, tmp_path)


def test_a_checkpoint_with_widened_weights_resumes(tmp_path):
    np.savez(tmp_path / "data.npz", x=normal(12, 1, 1, 2), y=np.arange(12) % 3)
    net, saved = save(classifier(), tmp_path / "net.onnx"), tmp_path / "saved.safetensors"
    command = ["train", "--net", net, "--data", tmp_path / "data.npz", "--out", saved, "--device", "host"]
    tenon(*command, "--epochs", 1)
    with safe_open(saved, "np") as file:
        metadata = file.metadata()
    widened, first = load_file(WIDENED), load_file(saved)
    save_file(first | {name: widened[name] for name in ("w8", "zeros", "w4")}, saved, metadata)
    tenon(*command, "--epochs", 2, "--resume")
    assert not np.array_equal(load_file(saved)["bias"], first["bias"])
    assert_is_classifier(saved, tmp_path)


@pytest.mark.parametrize("packed_net", [False, True])
def test_weights_fill_a_net_that_holds_them_in_the_other_form(packed_net, tmp_path):
    np.savez(tmp_path / "data.npz", x=normal(12, 1, 1, 2), y=np.arange(12) % 3)
    packed, filled = tmp_path / "packed.safetensors", tmp_path / "filled.safetensors"
    options = ["--data", tmp_path / "data.npz", "--epochs", 1, "--device", "host"]
    tenon("train", "--net", save(classifier(), tmp_path / "net.onnx"), "--out", packed, *options)
    net, weights = (packed, WIDENED) if packed_net else (WIDENED, packed)
    with safe_open(net, "np") as file:
        metadata = file.metadata()
    tensors, blank = load_file(net), tmp_path / "blank.safetensors"
    save_file(tensors | {name: np.zeros_like(tensors[name]) for name in ("w8", "w4")}, blank, metadata)
    tenon("train", "--net", blank, "--weights", weights, "--out", filled, *options)
    assert_is_classifier(filled, tmp_path)
