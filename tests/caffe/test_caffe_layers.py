"""Each layer's values and gradients: against Caffe's recorded ones, and against formulas where Caffe 1.0 lacks it."""

import itertools
import os

import numpy as np
import pytest

import cases
from cases import draw
from protos import (
    DEVICE,
    blob,
    caffemodel,
    dims,
    field,
    input_layer,
    layer,
    read_caffemodel,
    run,
    tenon,
)

RECORDED = cases.recording()
ON_DEVICE = ["conv_grouped", "pool_average_padded", "scale_in_place_middle", "softmax_loss_ignore"]
if os.environ.get("TENON_TEST_EVERY_LAYER"):  # takes minutes of compiling on a CPU
    ON_DEVICE = list(cases.LAYERS)


def check_layer(folder, name, *options, device="host"):
    record = RECORDED[name]
    shapes = {each: output["shape"] for each, output in record["outputs"].items()}
    start = cases.write_layer_files(folder, name, record["blobs"], shapes)
    inputs = cases.inputs_of(name)
    outputs = run(folder, "deploy.prototxt", inputs, "--weights", "start.caffemodel", *options, device=device)
    assert outputs.keys() == shapes.keys()
    for each, array in outputs.items():
        assert array.dtype == (np.float64 if options else np.float32)
        cases.assert_matches(array, record["outputs"][each], each)
    if name in cases.FORWARD_ONLY:
        return
    arguments = ("caffe", "train", "-solver", "solver.prototxt", "-weights", "start.caffemodel", *options)
    tenon(folder, *arguments, device=device)
    for each, array in cases.changes(start, read_caffemodel(folder / "s_iter_1.caffemodel")).items():
        cases.assert_matches(array, record["gradients"][each], f"the gradient of {each}")


@pytest.mark.parametrize("precision", [(), ("--precision", "fp64")], ids=["float", "double"])
@pytest.mark.parametrize("name", cases.LAYERS)
def test_layer_matches_caffe(tmp_path, name, precision):
    check_layer(tmp_path, name, *precision)


@pytest.mark.parametrize("name", ON_DEVICE)
def test_layer_matches_caffe_on_the_device(tmp_path, name):
    check_layer(tmp_path, name, device=DEVICE)


def outputs_of(folder, inputs, layers, *options):
    (folder / "net.prototxt").write_text("".join(input_layer(each, x.shape) for each, x in inputs.items()) + layers)
    return run(folder, "net.prototxt", inputs, *options)


def gradients_of(folder, inputs, layers, factor):
    """Of sum(y * factor), for each input."""
    net = "".join(cases.parameter(each, x.shape, True) for each, x in inputs.items()) + layers
    net += layer("Scale", "y", "factor", "loss_weight: 1 scale_param { axis: 0 num_axes: -1 }")
    (folder / "train.prototxt").write_text(net)
    (folder / "solver.prototxt").write_text(cases.ONE_STEP)
    (folder / "start.caffemodel").write_bytes(
        caffemodel({each: [x] for each, x in {**inputs, "factor": factor}.items()})
    )
    tenon(folder, "caffe", "train", "-solver", "solver.prototxt", "-weights", "start.caffemodel")
    end = {each: blobs[0] for each, blobs in read_caffemodel(folder / "s_iter_1.caffemodel").items()}
    return {each: x - end[each] for each, x in {**inputs, "factor": factor}.items()}


def test_clip_and_swish(tmp_path):
    x = draw("x", (3, 5))
    layers = layer("Clip", "x", "y", "clip_param { min: -0.25 max: 0.5 }")
    found = outputs_of(tmp_path, {"x": x}, layers + layer("Swish", "x", "z", "swish_param { beta: 2 }"))
    np.testing.assert_array_equal(found["y"], x.clip(-0.25, 0.5))
    np.testing.assert_allclose(found["z"], x / (1 + np.exp(-2 * x)), rtol=1e-5)


def test_scale_gradient_in_place_over_middle_axes(tmp_path):
    x, scale, factor = draw("x", (2, 3, 4, 5)), draw("s", (3, 4)), draw("f", (2, 3, 4, 5))
    layers = layer("Power", "x", "y") + layer("Scale", "y s", "y", "scale_param { axis: 1 }", name="scale")
    found = gradients_of(tmp_path, {"x": x, "s": scale}, layers, factor)
    np.testing.assert_allclose(found["s"], (x * factor).sum((0, 3)), atol=1e-5)
    np.testing.assert_allclose(found["x"], factor * scale[:, :, None], atol=1e-5)


def pooled(x, reduce, kernel, stride, dilation, rounding=np.ceil):
    extents = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    sizes = [int(rounding((n - e) / s)) + 1 for n, e, s in zip(x.shape[2:], extents, stride, strict=True)]
    y = np.empty((*x.shape[:2], *sizes))
    for place in itertools.product(*map(range, sizes)):
        window = [slice(p * s, p * s + e, d) for p, s, e, d in zip(place, stride, extents, dilation, strict=True)]
        y[(..., *place)] = reduce(x[(..., *window)].reshape(*x.shape[:2], -1), axis=-1)
    return y


@pytest.mark.parametrize(("method", "reduce"), [("MAX", np.max), ("AVE", np.mean)])
def test_pooling_in_one_and_three_dimensions_and_rounded_down(tmp_path, method, reduce):
    inputs = {"line": draw("a", (2, 2, 10)), "volume": draw("b", (1, 2, 5, 8, 7)), "image": draw("c", (1, 2, 8, 6))}
    options = {
        "line": "kernel_size: 3 stride: 2",
        "volume": "kernel_size: [2, 3, 2] stride: [2, 2, 3] dilation: [1, 2, 1]",
        "image": "kernel_size: 3 stride: 2 round_mode: FLOOR",
    }
    layers = [layer("Pooling", x, f"{x}_y", f"pooling_param {{ pool: {method} {options[x]} }}") for x in inputs]
    found = outputs_of(tmp_path, inputs, "".join(layers))
    np.testing.assert_allclose(found["line_y"], pooled(inputs["line"], reduce, [3], [2], [1]), atol=1e-6)
    expected = pooled(inputs["volume"], reduce, [2, 3, 2], [2, 2, 3], [1, 2, 1])
    np.testing.assert_allclose(found["volume_y"], expected, atol=1e-6)
    expected = pooled(inputs["image"], reduce, [3, 3], [2, 2], [1, 1], np.floor)
    np.testing.assert_allclose(found["image_y"], expected, atol=1e-6)


def test_pooling_keeps_a_last_window_outside_the_image(tmp_path):
    x = draw("x", (1, 1, 4, 5))
    y = outputs_of(tmp_path, {"x": x}, layer("Pooling", "x", "y", "pooling_param { kernel_size: 1 stride: 2 }"))["y"]
    np.testing.assert_array_equal(y[0, 0], [*x[0, 0, ::2, ::2], [np.finfo(np.float32).min] * 3])


def test_stochastic_pooling(tmp_path):
    x = np.tile(np.float32([[1, 3], [0, 4]]), (4000, 1, 1, 1))
    layers = layer("Pooling", "x", "y", "pooling_param { pool: STOCHASTIC kernel_size: 2 }")
    np.testing.assert_allclose(outputs_of(tmp_path, {"x": x}, layers)["y"], 26 / 8)
    picks = gradients_of(tmp_path, {"x": x}, layers, np.ones((4000, 1, 1, 1), np.float32))["x"]
    np.testing.assert_array_equal(picks.sum((1, 2, 3)), 1)
    np.testing.assert_allclose(picks.mean(0), x[0] / 8, atol=0.032)  # four standard errors


def test_dropout(tmp_path):
    x = np.ones((100, 100), np.float32)
    layers = layer("Dropout", "x", "y", "dropout_param { dropout_ratio: 0.75 }")
    np.testing.assert_array_equal(outputs_of(tmp_path, {"x": x}, layers)["y"], x)
    found = gradients_of(tmp_path, {"x": x}, layers, x)
    np.testing.assert_array_equal(found["x"], found["factor"])
    assert set(found["x"].flat) == {0, 4}
    assert found["x"].mean() == pytest.approx(1, abs=0.07)


def test_merge_crop(tmp_path):
    inputs = {"a": draw("a", (2, 3, 2, 3, 4)), "b": draw("b", (2, 3, 5, 7, 4))}
    middle, factor = inputs["b"][:, :, 1:3, 2:5], draw("f", (2, 6, 2, 3, 4))
    stacks, adds = layer("MergeCrop", "a b"), layer("MergeCrop", "a b", "z", "mergecrop_param { operation: ADD }")
    found = outputs_of(tmp_path, inputs, stacks + adds)
    np.testing.assert_array_equal(found["y"], np.concatenate([inputs["a"], middle], 1))
    np.testing.assert_array_equal(found["z"], inputs["a"] + middle)
    found = gradients_of(tmp_path, inputs, stacks, factor)
    np.testing.assert_allclose(found["a"], factor[:, :3], atol=1e-6)
    assert not found["b"].any()
    found = gradients_of(
        tmp_path, inputs, layer("MergeCrop", "a b", "y", "mergecrop_param { backward: [0, 1] }"), factor
    )
    np.testing.assert_allclose(found["b"][:, :, 1:3, 2:5], factor[:, 3:], atol=1e-6)
    assert not found["a"].any()


def test_colliding_fields_of_binary_nets(tmp_path):
    def binary(kind, bottoms, top, options):
        return field(
            100, field(1, top) + field(2, kind) + b"".join(field(3, b) for b in bottoms) + field(4, top) + options
        )

    window = field(2, 2) + field(3, 2)
    (tmp_path / "net.bin").write_bytes(
        field(3, "x")
        + binary("Clip", "x", "clip", field(148, field(1, -0.5) + field(2, 0.25)))
        + binary("MergeCrop", "xx", "sum", field(148, field(3, 1)))
        + binary("Pooling", "x", "floor", field(121, window + field(13, 1)))
        + binary("Pooling", "x", "dilated", field(121, window + field(13, 2)))
    )
    x = draw("x", (1, 2, 5, 7))
    found = run(tmp_path, "net.bin", {"x": x})
    np.testing.assert_array_equal(found["clip"], x.clip(-0.5, 0.25))
    np.testing.assert_array_equal(found["sum"], 2 * x)
    np.testing.assert_array_equal(found["floor"], pooled(x, np.max, [2, 2], [2, 2], [1, 1], np.floor))
    np.testing.assert_array_equal(found["dilated"], pooled(x, np.max, [2, 2], [2, 2], [2, 2]))


def test_doubles_keep_their_digits(tmp_path):
    x, weight = np.random.RandomState(1).rand(2, 3, 5)
    (tmp_path / "w.caffemodel").write_bytes(caffemodel({"y": [weight]}))
    layers = layer("InnerProduct", "x", "y", "inner_product_param { num_output: 3 bias_term: false }")
    y = outputs_of(tmp_path, {"x": x}, layers, "--weights", "w.caffemodel", "--precision", "fp64")["y"]
    np.testing.assert_allclose(y, x @ weight.T, rtol=1e-14)


def test_infogain_from_a_file_and_dummy_data(tmp_path):
    (tmp_path / "h.binaryproto").write_bytes(blob(2 * np.eye(4, dtype=np.float32)))
    shapes = f"{dims((3, 4))} {dims((3,))}"
    fillers = 'data_filler { type: "gaussian" } data_filler { value: 2 }'
    layers = layer("DummyData", "", "x l", f"dummy_data_param {{ {shapes} {fillers} }}") + layer("Softmax", "x", "p")
    layers += layer("InfogainLoss", "x l", "y", 'infogain_loss_param { source: "h.binaryproto" }')
    found = outputs_of(tmp_path, {}, layers)
    assert found["p"].std() > 0
    assert found["y"] == pytest.approx(-2 * np.log(found["p"][:, 2]).mean(), rel=1e-5)
