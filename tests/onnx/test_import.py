"""`tenon run` on models that the conformance cases don't cover, and on bad files."""

import subprocess
import sys

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from harness import SHARED, TENON, RefusedError, assert_same, make_model, normal, reference, run, save

node = helper.make_node
IMAGES = normal(2, 4, 7, 6)


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def recurrent(gates, directions):
    """X, W, R, B, the lengths and the first state, for 5 steps of 3 examples."""
    weights = [normal(directions, gates * 4, 2), normal(directions, gates * 4, 4), normal(directions, gates * 8)]
    return [normal(5, 3, 2), *weights, np.array([5, 2, 4], np.int32), normal(directions, 3, 4)]


# The operator, its inputs (the first is the model's), its attributes, its number of outputs, and the opset.
CASES = [
    ("Conv", [IMAGES, normal(6, 2, 3, 2), normal(6)], {"group": 2, "auto_pad": "SAME_LOWER", "strides": [2, 2]}, 1, 11),
    ("Conv", [normal(1, 2, 9), normal(3, 2, 3)], {"dilations": [2], "pads": [3, 0]}, 1, 7),
    ("ConvTranspose", [IMAGES, normal(4, 3, 3, 3), normal(6)], {"group": 2, "strides": [2, 3]}, 1, 11),
    ("ConvTranspose", [IMAGES, normal(4, 1, 3, 4)], {"auto_pad": "SAME_LOWER", "strides": [2, 2]}, 1, 11),
    ("MaxPool", [IMAGES], {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 0, 1], "ceil_mode": 1}, 2, 12),
    ("AveragePool", [IMAGES], {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}, 1, 19),
    ("LpPool", [IMAGES], {"kernel_shape": [2, 3], "p": 3, "pads": [1, 0, 0, 2]}, 1, 18),
    ("GlobalLpPool", [IMAGES], {"p": 3}, 1, 11),
    ("Softmax", [IMAGES], {"axis": 2}, 1, 11),
    ("Upsample", [IMAGES], {"scales": [1.0, 1.0, 2.0, 1.5], "mode": "linear"}, 1, 7),
    ("Resize", [IMAGES, floats(1, 1, 3, 2)], {}, 1, 10),
    ("Resize", [IMAGES, None, None, ints(2, 4, 3, 4)], {"mode": "linear", "antialias": 1}, 1, 18),
    ("Pad", [IMAGES], {"pads": [0, 0, 2, 1, 0, 0, 3, 0], "mode": "reflect"}, 1, 7),
    ("Pad", [IMAGES, ints(-1, 2, 1, -3), np.float32(7), ints(-1, 1)], {}, 1, 18),
    ("Slice", [IMAGES, ints(-99, 99), ints(-(2**63), 1), ints(3, 2), ints(-1, -2)], {}, 1, 13),
    ("Split", [IMAGES], {"axis": 2, "num_outputs": 3}, 3, 18),
    ("GroupNormalization", [IMAGES, normal(4), normal(4, seed=1)], {"num_groups": 2}, 1, 21),
    ("RMSNormalization", [IMAGES, normal(6)], {}, 1, 23),
    ("Gelu", [IMAGES], {"approximate": "tanh"}, 1, 20),
    ("Einsum", [normal(2, 3, 4), normal(4, 5), normal(2, 5, 5)], {"equation": "...ij,jk,...kk->...ki"}, 1, 12),
    ("Attention", [normal(2, 4, 3, 8), normal(2, 2, 3, 8), normal(2, 2, 3, 8, seed=1)], {"is_causal": 1}, 1, 23),
    ("GridSample", [normal(1, 2, 3, 4, 5), normal(1, 2, 2, 3, 3)], {"padding_mode": "reflection"}, 1, 20),
    ("ScatterND", [normal(4, 3), ints([1], [-1], [1]), normal(3, 3)], {"reduction": "max"}, 1, 18),
    ("LSTM", recurrent(4, 2), {"hidden_size": 4, "direction": "bidirectional"}, 3, 14),
    ("GRU", recurrent(3, 1), {"hidden_size": 4, "direction": "reverse", "linear_before_reset": 1}, 2, 7),
    ("RNN", recurrent(1, 1), {"hidden_size": 4, "activations": ["Relu"], "clip": 1.0}, 2, 7),
    ("Cast", [np.array([300, -129, 127], np.int32)], {"to": TensorProto.INT8}, 1, 13),
    ("Sub", [np.array([1, 2**32 - 1], np.uint32), np.array([2, 1], np.uint32)], {}, 1, 14),
    ("ConvInteger", [np.full((1, 301, 1, 1), 255, np.uint8), np.full((1, 301, 1, 1), 255, np.uint8)], {}, 1, 10),
    ("Det", [np.round(normal(6, 5, 5) * 0.7)], {}, 1, 11),
    ("DFT", [normal(2, 7, 3, 2), np.int64(10)], {"axis": 1, "inverse": 1}, 1, 17),
    ("DFT", [normal(2, 3, 9, 1), np.int64(6)], {"onesided": 1}, 1, 20),
    ("STFT", [normal(2, 50, 1), np.int64(7), normal(12)], {}, 1, 17),
    ("Unique", [np.round(normal(4, 5) * 2)], {"sorted": 0}, 4, 11),
    ("Unique", [(normal(2, 12) > 0).astype(np.int64)], {"axis": 1}, 4, 11),
]


def lone_operator(operator, values, attributes, output_count, opset):
    names = ["" if value is None else f"in{index}" for index, value in enumerate(values)]
    outputs = [f"out{index}" for index in range(output_count)]
    inputs = {"in0": values[0]}
    weights = {name: value for name, value in zip(names[1:], values[1:], strict=True) if name}
    model = make_model([node(operator, names, outputs, **attributes)], inputs, outputs, weights, opset)
    return onnx.shape_inference.infer_shapes(model), inputs


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_operator_matches_onnx_runtime(case, tmp_path):
    model, inputs = lone_operator(*case)
    path = save(model, tmp_path / "model.onnx")
    assert_same(run(path, inputs, tmp_path), reference(path, inputs))


# Likewise, for operators too new for ONNX Runtime.
STEPS = [normal(2, 3, 8), normal(2, 3, 4), normal(2, 3, 6), normal(2, 2, 2, 3), -abs(normal(2, 3, 2)), normal(2, 3, 1)]
NEW_CASES = [
    ("BitCast", [normal(5)], {"to": TensorProto.INT32}, 1, 26),
    ("CausalConvWithState", [normal(2, 3, 2), normal(3, 1, 3), normal(3), normal(2, 3, 4)], {"dilation": 2}, 2, 29),
    ("GeGLU", [normal(2, 3), normal(2, 3, seed=1)], {}, 1, 29),
    ("GroupedMatMul", [normal(1, 4), normal(3, 4, 5), ints([2, 0]), normal(3, 5)], {}, 1, 29),
    ("GroupedMatMul", [normal(3, 4), normal(3, 5, 4), ints([2, 0], [1, 1], [0, 2])], {"transB": 1}, 1, 29),
    ("LinearAttention", STEPS, {"q_num_heads": 4, "kv_num_heads": 2}, 3, 29),
    ("LogCumSumExp", [normal(2, 7) * 100], {"axis": 1}, 1, 29),
    ("TensorScatter", [normal(2, 2, 5, 3), normal(2, 2, 3, 3), ints(4, 1)], {"mode": "circular"}, 1, 24),
]


@pytest.mark.parametrize("case", NEW_CASES, ids=lambda case: case[0])
def test_operator_matches_onnxs_reference(case, tmp_path):
    if case[-1] > onnx.defs.onnx_opset_version():
        pytest.skip(f"the onnx package lacks opset {case[-1]}")
    model, inputs = lone_operator(*case)
    evaluator = ReferenceEvaluator(model)
    expected = dict(zip(evaluator.output_names, evaluator.run(None, inputs), strict=True))
    assert_same(run(save(model, tmp_path / "model.onnx"), inputs, tmp_path), expected)


def test_an_optional_value_gives_back_what_it_holds(tmp_path):
    nodes = [
        node("Optional", ["x"], ["held"]),
        node("OptionalHasElement", ["held"], ["has"]),
        node("OptionalGetElement", ["held"], ["y"]),
    ]
    path = save(make_model(nodes, {"x": [2]}, ["has", "y"]), tmp_path / "model.onnx")
    assert_same(run(path, {"x": floats(1, 2)}, tmp_path), {"has": np.array(True), "y": floats(1, 2)})


def test_shape_arithmetic_follows_free_lengths(tmp_path):
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Gather", ["shape", "one"], ["length"]),
        node("Div", ["length", "two"], ["half"]),
        node("Concat", ["half", "rest"], ["target"], axis=0),
        node("Reshape", ["x", "target"], ["y"]),
    ]
    weights = {"one": ints(1), "two": ints(2), "rest": ints(-1)}
    path = save(make_model(nodes, {"x": ["batch", "time"]}, ["y"], weights), tmp_path / "model.onnx")
    for x in (normal(1, 4), normal(3, 10)):
        assert_same(run(path, {"x": x}, tmp_path), {"y": x.reshape(x.shape[1] // 2, -1)})


def test_functions_are_inlined_with_their_attributes(tmp_path):
    leaky = node("LeakyRelu", ["a"], ["b"])
    leaky.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT, ref_attr_name="slope"))
    function = helper.make_function("own", "Leak", ["a"], ["b"], [leaky], [helper.make_opsetid("", 17)], ["slope"])
    nodes = [node("Leak", ["x"], ["t"], domain="own", slope=0.5), node("Leak", ["t"], ["y"], domain="own")]
    path = save(make_model(nodes, {"x": [2]}, ["y"], functions=[function]), tmp_path / "model.onnx")
    assert_same(run(path, {"x": floats(-200, 3)}, tmp_path), {"y": floats(-1, 3)})


def test_a_loop_runs_until_its_data_stops_it(tmp_path):
    ports = [[onnx.ValueInfoProto(name=name) for name in side] for side in (["i", "go", "a"], ["again", "b"])]
    body = helper.make_graph([node("Add", ["a", "x"], ["b"]), node("Less", ["b", "end"], ["again"])], "body", *ports)
    weights = {"end": np.float32(5000), "yes": np.True_}
    model = make_model([node("Loop", ["", "yes", "x"], ["y"], body=body)], {"x": []}, ["y"], weights)
    assert run(save(model, tmp_path / "model.onnx"), {"x": np.float32(3)}, tmp_path) == {"y": 5001}


def test_a_face_detector_matches_onnx_runtime(tmp_path):
    path = SHARED / "data/onnx/ultraface/version-slim-320_simplified.onnx"
    if not path.exists():
        pytest.skip(f"{path} is missing")
    inputs = {"input": normal(1, 3, 240, 320)}
    assert_same(run(path, inputs, tmp_path), reference(path, inputs), atol=1e-4)


def test_any_output_name_gets_its_own_file_in_the_folder(tmp_path):
    names = ["../up", "a/b", "a:b", "A_b", 'é "\n', "x" * 400]
    nodes = [node("Add", ["in=put", f"c{i}"], [name]) for i, name in enumerate(names)]
    model = make_model(nodes, {"in=put": []}, names, {f"c{i}": np.float32(i) for i in range(len(names))})
    outputs = run(save(model, tmp_path / "model.onnx"), {"in=put": np.float32(1)}, tmp_path)
    assert outputs == {name: 1 + i for i, name in enumerate(names)}
    assert len(list((tmp_path / "out").iterdir())) == len(names)


# ---- External data ----


def with_external_weight(folder, location, **settings):
    model = make_model([node("Add", ["x", "w"], ["y"])], {"x": [3]}, ["y"], {"w": floats(0, 0, 0)})
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **settings}.items():
        weight.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    return save(model, folder / "model.onnx")


def test_external_data_is_read_from_the_models_folder(tmp_path):
    path = with_external_weight(tmp_path / "model", "parts/w.bin", offset=5, length=12)
    (path.parent / "parts").mkdir()
    (path.parent / "parts/w.bin").write_bytes(b"12345" + floats(1, 2, 3).tobytes() + b"6")
    assert_same(run(path, {"x": floats(1, 1, 1)}, tmp_path), {"y": floats(2, 3, 4)})


def test_a_download_caches_links_are_followed(tmp_path):
    blob = with_external_weight(tmp_path / "blobs", "w.bin")
    (tmp_path / "blobs/1f").write_bytes(floats(1, 2, 3).tobytes())
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.onnx").symlink_to(blob)
    (tmp_path / "snapshot/w.bin").symlink_to("../blobs/1f")
    assert_same(run(tmp_path / "snapshot/model.onnx", {"x": floats(0, 0, 0)}, tmp_path), {"y": floats(1, 2, 3)})


@pytest.mark.parametrize(
    ("location", "settings", "words"),
    [
        ("../model2/w.bin", {}, "inside the model's folder"),
        ("{outside}", {}, "inside the model's folder"),
        ("link", {}, "leads out of the model's folder"),
        ("absent.bin", {}, "'absent.bin' is missing"),
        ("w.bin", {"offset": 4, "length": 12}, "past the end of 'w.bin'"),
        ("w.bin", {"offset": -1}, "bad offset"),
    ],
)
def test_bad_external_data_is_refused(location, settings, words, tmp_path):
    outside = tmp_path / "model2/w.bin"
    path = with_external_weight(tmp_path / "model", location.format(outside=outside), **settings)
    outside.parent.mkdir()
    for file in (outside, path.parent / "w.bin"):
        file.write_bytes(bytes(12))
    (path.parent / "link").symlink_to(outside)
    with pytest.raises(RefusedError, match=words):
        run(path, {"x": floats(0, 0, 0)}, tmp_path)


# ---- Refusals ----


def simple(*nodes, **settings):
    return make_model(list(nodes), {"x": [3]}, ["y"], **settings)


def absurd_weight():
    model = simple(node("Add", ["x", "w"], ["y"]), weights={"w": floats(1)})
    model.graph.initializer[0].dims[:] = [2**20, 2**19]
    return model


def endless_loop():
    ports = [[onnx.ValueInfoProto(name=name) for name in side] for side in (["i", "go", "a"], ["go", "b"])]
    body = helper.make_graph([node("Neg", ["a"], ["b"])], "body", *ports)
    return simple(node("Loop", ["", "", "x"], ["y"], body=body))


def on_ones(operator, shape, *settings):
    """The operator on an array of any size, from a small file."""
    weights = {"shape": ints(*shape), "one": floats(1)} | {f"c{i}": value for i, value in enumerate(settings)}
    nodes = [node("Expand", ["one", "shape"], ["t"]), node(operator, ["t", *list(weights)[2:]], ["y"])]
    return simple(*nodes, weights=weights)


def self_calling_function():
    call = node("Again", ["x"], ["y"], domain="own")
    return simple(call, functions=[helper.make_function("own", "Again", ["x"], ["y"], [call], [])])


def deep_branches():
    """As bytes, since the protobuf package would not write it either."""

    def field(number, payload):
        return bytes([number << 3 | 2, len(payload) & 127 | 128, len(payload) >> 7]) + payload

    graph = b""
    for _ in range(1000):
        graph = field(1, field(5, field(6, graph)))
    return b"\x08\x08" + field(7, graph)


BAD_MODELS = {
    "operators are not supported: StringSplit, com.x.Foo": lambda: simple(
        node("StringSplit", ["x"], ["t"]), node("Foo", ["t"], ["y"], domain="com.x")
    ),
    "operator Relu .node 'r'.: attribute 'leak' is not": lambda: simple(node("Relu", ["x"], ["y"], "r", leak=1)),
    "operator MatMul.*do not multiply": lambda: simple(node("MatMul", ["x", "w"], ["y"]), weights={"w": normal(2, 2)}),
    "form a cycle": lambda: simple(node("Add", ["x", "y"], ["t"]), node("Relu", ["t"], ["y"])),
    "defined twice": lambda: simple(node("Relu", ["x"], ["y"]), node("Neg", ["x"], ["y"])),
    "index": lambda: simple(node("Gather", ["x", "i"], ["y"]), weights={"i": ints(0, 3)}),
    "operator Gather.*outside an axis of length 1": lambda: simple(
        node("Shape", ["x"], ["s"]), node("Gather", ["s", "i"], ["y"]), weights={"i": ints(0, 1)}
    ),
    "but it has 4": absurd_weight,
    "memory": lambda: simple(node("ConstantOfShape", ["s"], ["y"]), weights={"s": ints(2**20, 2**20)}),
    "more than 100000 steps": endless_loop,
    "operator Det.*square matrices": lambda: on_ones("Det", [2, 3]),
    "operator Det.*more than 300000 primitives": lambda: on_ones("Det", [2**17, 2**17]),
    "operator DFT.*more than 8192": lambda: on_ones("DFT", [1, 4, 1], np.int64(2**40)),
    "operator STFT.*frame_step must be given, and positive": lambda: on_ones("STFT", [1, 4, 1], np.int64(0)),
    "operator Unique.*more than 16777216": lambda: on_ones("Unique", [2**30]),
    "operator HannWindow.*size is 1099511627776": lambda: simple(
        node("HannWindow", ["n"], ["y"]), weights={"n": np.int64(2**40)}
    ),
    "operator BitCast.*number of bits": lambda: simple(node("BitCast", ["x"], ["y"], to=TensorProto.INT8)),
    "call themselves": self_calling_function,
    "nested more than 64": deep_branches,
    "byte 2: .*cut short": lambda: simple(node("Relu", ["x"], ["y"])).SerializeToString()[:30],
    "opset": lambda: simple(node("Relu", ["x"], ["y"])).SerializeToString()[:-6],
}


@pytest.mark.parametrize("words", BAD_MODELS)
def test_a_bad_model_is_refused_with_its_cause(words, tmp_path):
    model = BAD_MODELS[words]()
    (tmp_path / "bad.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    with pytest.raises(RefusedError, match=f"bad.onnx: .*{words}"):
        run(tmp_path / "bad.onnx", {"x": floats(1, 2, 3)}, tmp_path)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"x": normal(2, 3)}, "input 'i' is missing"),
        ({"z": normal(2, 3)}, "inputs are: 'x', 'i'"),
        ({"x": normal(2, 4), "i": ints(0)}, r"'x' has the shape \[2, 4\], but the model takes \[-1, 3\]"),
        ({"x": normal(2, 3), "i": floats(0.5)}, "holds real numbers, but input 'i' takes i64"),
    ],
)
def test_bad_inputs_are_refused(inputs, words, tmp_path):
    model = make_model([node("Gather", ["x", "i"], ["y"])], {"x": ["n", 3], "i": ints(0)}, ["y"])
    with pytest.raises(RefusedError, match=words):
        run(save(model, tmp_path / "model.onnx"), inputs, tmp_path)


def test_loading_holds_the_weights_once_beside_the_devices_copy(tmp_path):
    model = make_model([node("Gather", ["table", "i"], ["y"])], {"i": ints(0)}, ["y"])
    model.graph.initializer.append(numpy_helper.from_array(np.ones((1 << 14, 1 << 10), np.float32), "table"))
    path = save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "i.npy", ints(5))
    command = [TENON, "run", path, "--input", tmp_path / "i.npy", "--output-dir", tmp_path, "--device", "host"]
    # A child starts with its parent's peak, so a small Python stands between.
    measure = "import resource as r, subprocess as s, sys; s.check_call(sys.argv[1:]); print(r.getrusage(-1).ru_maxrss)"
    peak = int(subprocess.check_output([sys.executable, "-c", measure, *command]).split()[-1]) * 1024
    size = path.stat().st_size
    assert peak - size < 2 * size
