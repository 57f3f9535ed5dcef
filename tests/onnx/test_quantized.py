"""Models from ONNX Runtime's quantisers, and its quantised operators, give what ONNX Runtime gives."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
quantization = pytest.importorskip("onnxruntime.quantization")

from onnx import TensorProto, helper
from onnxruntime.quantization import QuantFormat, QuantType

from harness import DEVICE, RefusedError, assert_same, make_model, normal, reference, run, save

node = helper.make_node


def weight(*shape, inputs, seed=0):
    return normal(*shape, seed=seed) / np.float32(np.sqrt(inputs))


def operators(path):
    return {each.op_type for each in onnx.load(path).graph.node}


def saved(model, folder):
    return save(onnx.shape_inference.infer_shapes(model), folder / "real.onnx")


# ---- Nets of reals, and inputs for them ----


def images(seed=0):
    return {"x": normal(8, 3, 12, 12, seed=seed)}


def image_net():
    """Its averages are of an odd number of levels, so that none lies half way between two."""
    nodes = [
        node("Conv", ["x", "w1", "b1"], ["c1"], pads=[1] * 4),
        node("Relu", ["c1"], ["r1"]),
        node("MaxPool", ["r1"], ["small"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Pad", ["small", "pads"], ["padded"]),
        node("Conv", ["padded", "w2"], ["c2"], group=8),
        node("LeakyRelu", ["c2"], ["leaky"], alpha=0.2),
        node("Sigmoid", ["c2"], ["gate"]),
        node("Mul", ["leaky", "gate"], ["gated"]),
        node("Add", ["gated", "small"], ["sum"]),
        node("Where", ["checks", "sum", "leaky"], ["chosen"]),
        node("Concat", ["chosen", "gate"], ["both"], axis=1),
        node("Resize", ["both", "", "scales"], ["large"]),
        node("AveragePool", ["large"], ["mean"], kernel_shape=[3, 3], strides=[4, 4]),
        node("GlobalAveragePool", ["mean"], ["pooled"]),
        node("Flatten", ["pooled"], ["rows"]),
        node("Gemm", ["rows", "w3", "b3"], ["hidden"], transB=1),
        node("MatMul", ["hidden", "w4"], ["logits"]),
        node("Softmax", ["logits"], ["y"]),
    ]
    weights = {
        "w1": weight(8, 3, 3, 3, inputs=27),
        "b1": normal(8),
        "pads": np.array([0, 0, 1, 1] * 2),
        "w2": weight(8, 1, 3, 3, inputs=9),
        "checks": normal(6, 6) > 0,
        "scales": np.array([1, 1, 2, 2], np.float32),
        "w3": weight(24, 16, inputs=16),
        "b3": normal(24),
        "w4": weight(24, 10, inputs=24),
    }
    return make_model(nodes, images(), ["mean", "logits", "y"], weights)


def tokens():
    return {"ids": np.random.default_rng(0).integers(-50, 50, (5, 3))}


def text_net(opset=17):
    """Neither width is a multiple of the blocks' size, and the first takes an odd number of blocks."""
    nodes = [
        node("Gather", ["table", "ids"], ["embedded"]),
        node("MatMul", ["embedded", "w1"], ["product"]),
        node("Tanh", ["product"], ["hidden"]),
        node("MatMul", ["hidden", "w2"], ["y"]),
    ]
    weights = {"table": normal(50, 72), "w1": weight(72, 40, inputs=72), "w2": weight(40, 9, inputs=40)}
    return make_model(nodes, tokens(), ["y"], weights, opset)


# ---- Quantised by ONNX Runtime ----


def assert_quantized_alike(folder, inputs, device="host"):
    """A value near the middle of two levels may go to either, and later layers spread that. This is rare, while
    quantising moves every value: so the runtimes must be far nearer to each other than to the net of reals."""
    exact = reference(folder / "real.onnx", inputs)
    expected = reference(folder / "quantized.onnx", inputs, optimise=False)
    actual = run(folder / "quantized.onnx", inputs, folder, device)
    for name, value in expected.items():
        noise = np.abs(value - exact[name])
        assert_same({name: actual[name]}, {name: value}, rtol=0, atol=noise.max())
        assert np.abs(actual[name] - value).mean() < noise.mean() / 5, name


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = map(images, range(3))

    def get_next(self):
        return next(self.batches, None)


def quantize_statically(folder, form, activations, weights, per_channel):
    # With weights of full range, ONNX Runtime's sums saturate on processors without VNNI.
    quantization.quantize_static(
        saved(image_net(), folder),
        folder / "quantized.onnx",
        Samples(),
        quant_format=form,
        activation_type=activations,
        weight_type=weights,
        per_channel=per_channel,
        reduce_range=form == QuantFormat.QOperator and weights == QuantType.QInt8,
        extra_options={"ForceQuantizeNoInputCheck": True},
    )


@pytest.mark.parametrize(
    ("activations", "weights", "per_channel"),
    [
        (QuantType.QInt8, QuantType.QInt8, True),
        (QuantType.QUInt8, QuantType.QUInt8, False),
        (QuantType.QUInt16, QuantType.QInt4, True),
    ],
)
def test_qdq(activations, weights, per_channel, tmp_path):
    quantize_statically(tmp_path, QuantFormat.QDQ, activations, weights, per_channel)
    assert {"QuantizeLinear", "DequantizeLinear", "Conv"} <= operators(tmp_path / "quantized.onnx")
    assert_quantized_alike(tmp_path, images())


@pytest.mark.parametrize(
    ("activations", "weights", "per_channel", "device"),
    [
        (QuantType.QUInt8, QuantType.QUInt8, False, "host"),
        (QuantType.QInt8, QuantType.QInt8, True, "host"),
        (QuantType.QUInt8, QuantType.QInt8, True, DEVICE),
    ],
)
def test_qoperator(activations, weights, per_channel, device, tmp_path):
    quantize_statically(tmp_path, QuantFormat.QOperator, activations, weights, per_channel)
    names = ["Add", "AveragePool", "Concat", "Conv", "GlobalAveragePool", "LeakyRelu", "MatMul", "Mul", "Sigmoid"]
    wanted = {"QGemm", "QLinearSoftmax", "QLinearWhere", *(f"QLinear{name}" for name in names)}
    assert wanted <= operators(tmp_path / "quantized.onnx")
    assert_quantized_alike(tmp_path, images(), device)


@pytest.mark.parametrize(
    ("net", "inputs", "weights", "operator"),
    [(image_net, images, QuantType.QUInt8, "ConvInteger"), (text_net, tokens, QuantType.QInt8, "MatMulInteger")],
)
def test_dynamic(net, inputs, weights, operator, tmp_path):
    path, signed = tmp_path / "quantized.onnx", weights == QuantType.QInt8
    quantization.quantize_dynamic(
        saved(net(), tmp_path), path, weight_type=weights, per_channel=signed, reduce_range=signed
    )
    assert {"DynamicQuantizeLinear", operator} <= operators(path)
    assert_quantized_alike(tmp_path, inputs())


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_lstm(per_channel, tmp_path):
    """Only ONNX Runtime rounds inputs and states. These inputs are whole levels; a state moves by up to 1 / 255."""
    inputs = {"x": np.random.default_rng(0).integers(-128, 128, (4, 3, 6)).astype(np.float32) / 64}
    inputs["x"][0, 0, :2] = -128 / 64, 127 / 64
    weights = {"w": weight(2, 20, 6, inputs=6), "r": weight(2, 20, 5, inputs=5), "b": normal(2, 40)}
    lstm = node("LSTM", ["x", "w", "r", "b"], ["y", "last"], hidden_size=5, direction="bidirectional")
    path, real = tmp_path / "quantized.onnx", saved(make_model([lstm], inputs, ["y", "last"], weights), tmp_path)
    quantization.quantize_dynamic(real, path, per_channel=per_channel, reduce_range=True)
    assert operators(path) == {"DynamicQuantizeLSTM"}
    assert_same(run(path, inputs, tmp_path), reference(path, inputs), rtol=0, atol=1 / 255)


@pytest.mark.parametrize(
    ("bits", "symmetric", "form", "wanted"),
    [
        (4, True, QuantFormat.QOperator, {"MatMulNBits", "GatherBlockQuantized"}),
        (4, False, QuantFormat.QOperator, {"MatMulNBits", "GatherBlockQuantized"}),
        (8, True, QuantFormat.QOperator, {"MatMulNBits"}),
        (8, False, QuantFormat.QOperator, {"MatMulNBits"}),
        (4, False, QuantFormat.QDQ, {"DequantizeLinear"}),
    ],
)
def test_weights_in_blocks(bits, symmetric, form, wanted, tmp_path):
    """No activation is rounded, so the results agree as those of reals do."""
    pytest.importorskip("onnx_ir")
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    targets = ("MatMul", "Gather") if "GatherBlockQuantized" in wanted else ("MatMul",)
    quantizer = MatMulNBitsQuantizer(
        onnx.load(saved(text_net(21), tmp_path)),
        bits=bits,
        block_size=32,
        is_symmetric=symmetric,
        quant_format=form,
        op_types_to_quantize=targets,
    )
    quantizer.process()
    path = save(quantizer.model.model, tmp_path / "quantized.onnx")
    assert wanted <= operators(path)
    assert_same(run(path, tokens(), tmp_path), reference(path, tokens(), optimise=False))


# ---- Single operators, also in forms that other tools write ----


def levels(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape).astype(np.uint8)


def scales(*shape):
    return normal(*shape) / 64


def single(folder, operator, values, **attributes):
    """A model of one node, and its input, which is the first value that isn't a table."""
    names = ["" if value is None else f"in{index}" for index, value in enumerate(values)]
    weights = {name: value for name, value in zip(names, values, strict=True) if name}
    given = "in1" if operator == "GatherBlockQuantized" else "in0"
    inputs = {given: weights.pop(given)}
    model = make_model([node(operator, names, ["y"], domain="com.microsoft", **attributes)], inputs, ["y"], weights)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    output = TensorProto.UINT8 if operator.startswith("QLinear") else TensorProto.FLOAT
    model.graph.output[0].type.tensor_type.elem_type = output
    return save(model, folder / "model.onnx"), inputs


ROWS, IDS = normal(2, 3, 40), np.array([[4, 0], [-1, 2]])
PRODUCT = {"K": 40, "N": 5, "block_size": 16}
IN_AND_OUT = [np.float32(0.1), np.uint8(100), np.float32(0.0731), np.uint8(90)]
CASES = [
    ("MatMulNBits", [ROWS, levels(5, 3, 8), scales(5, 3), levels(5, 2), None, normal(5)], PRODUCT, DEVICE),
    ("MatMulNBits", [ROWS, levels(5, 3, 8), scales(15)], PRODUCT, "host"),
    ("MatMulNBits", [ROWS, levels(5, 3, 8), scales(5, 3), normal(5, 3) + 8], PRODUCT, "host"),
    (  # Beside g_idx, ONNX Runtime 1.32 passes over zero points that are packed.
        "MatMulNBits",
        [normal(2, 48), levels(5, 3, 8), scales(5, 3), normal(5, 3) + 8, np.arange(48, dtype=np.int32) % 3],
        PRODUCT | {"K": 48},
        "host",
    ),
    ("MatMulNBits", [ROWS, levels(5, 3, 16), scales(5, 3), levels(5, 3)], PRODUCT | {"bits": 8}, "host"),
    ("MatMulNBits", [ROWS, levels(5, 3, 16), scales(5, 3)], PRODUCT | {"bits": 8}, "host"),
    ("MatMulNBits", [ROWS, levels(5, 3, 4), scales(5, 3), levels(5, 1)], PRODUCT | {"bits": 2}, "host"),
    ("GatherBlockQuantized", [levels(5, 24), IDS, scales(5, 3), levels(5, 2)], {"block_size": 16}, "host"),
    ("GatherBlockQuantized", [levels(5, 256), IDS, scales(5, 2)], {"bits": 8}, "host"),
    ("QLinearGlobalAveragePool", [levels(2, 3, 5, 4), *IN_AND_OUT], {"channels_last": 1}, "host"),
    (
        "QLinearAveragePool",
        [levels(2, 6, 5, 4), *IN_AND_OUT],
        {"channels_last": 1, "kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]},
        "host",
    ),
    (
        "QGemm",
        [levels(7, 3), *IN_AND_OUT[:2], levels(7, 4), scales(4), levels(4), np.arange(4, dtype=np.int32) * 900],
        {"transA": 1, "alpha": 0.5},
        "host",
    ),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_operator_matches_onnx_runtime(case, tmp_path):
    operator, values, attributes, device = case
    path, inputs = single(tmp_path, operator, values, **attributes)
    assert_same(run(path, inputs, tmp_path, device), reference(path, inputs))


WEIGHTS = [ROWS, levels(5, 3, 8), scales(5, 3)]
BAD_CASES = {
    "weights of 3 bits are not supported": ("MatMulNBits", WEIGHTS, PRODUCT | {"bits": 3}),
    "'block_size' is missing or out of range": ("MatMulNBits", WEIGHTS, PRODUCT | {"block_size": 0}),
    "input 2 has the shape .5, 3., but N, K": ("MatMulNBits", WEIGHTS, {"K": 2**31 - 1, "N": 2**30, "block_size": 1}),
    "input 1 must be uint8": ("MatMulNBits", [ROWS, normal(5, 3, 8), scales(5, 3)], PRODUCT),
    "but blocks of 128 need .5, 1.": ("GatherBlockQuantized", [levels(5, 24), IDS, scales(5, 3)], {}),
    "input 1 must be one number": ("QLinearSigmoid", [levels(2, 3), scales(3), *IN_AND_OUT[1:]], {}),
    "input 1 has 3 numbers, but needs 1": ("DequantizeLinear", [levels(2, 1), scales(3)], {}),
    "input 9 has the shape .1, 3., which doesn't fit": (
        "DynamicQuantizeLSTM",
        [ROWS, levels(1, 40, 8), levels(1, 2, 8), *[None] * 5, scales(1), levels(1, 3), scales(1), levels(1)],
        {},
    ),
}


@pytest.mark.parametrize("words", BAD_CASES)
def test_a_bad_node_is_refused_with_its_cause(words, tmp_path):
    operator, values, attributes = BAD_CASES[words]
    path, inputs = single(tmp_path, operator, values, **attributes)
    with pytest.raises(RefusedError, match=f"operator {operator}.*{words}"):
        run(path, inputs, tmp_path)
