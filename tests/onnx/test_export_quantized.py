"""`tenon export --weights int8|int4`, against the ONNX checker, ONNX Runtime and the model before rounding."""

import subprocess

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
save_file = pytest.importorskip("safetensors.numpy").save_file

from onnx import TensorProto, helper, numpy_helper

from harness import DEVICE, SHARED, TENON, RefusedError, assert_same, make_model, normal, reference, run, save, tenon

node = helper.make_node
HOST = ("--device", "host")
# Of normal weights, the largest in a channel is under 4 deviations, and the largest in a group of 32 near 2.3. Rounding
# errs by a step over sqrt(12), which gives these shares of a weight's deviation, and so of a product's.
NOISE = {8: 4 / 127 / 12**0.5, 4: 2.5 / 8 / 12**0.5}
# A level, and a share of a scale, against f32; with room for what isn't rounded.
SHARE = {8: 0.31, 4: 0.21}


def export(model, folder, bits, *options):
    path = folder / "small.onnx"
    summary = tenon("export", model, path, "--weights", f"int{bits}", *options)
    onnx.checker.check_model(path, full_check=True)
    assert (summary["path"], summary["bits"], summary["bytes_after"]) == (str(path), bits, path.stat().st_size)
    return path, summary


def assert_near(path, inputs, exact, noise, folder, **tolerances):
    """Both runtimes compute the same, which differs from `exact` by at most this share of its size."""
    rounded = reference(path, inputs, optimise=False)
    assert_same(run(path, inputs, folder), rounded, **{"atol": 1e-4} | tolerances)
    for results in (rounded, reference(path, inputs)):
        for actual, expected in zip(results.values(), exact.values(), strict=True):
            error = actual.astype(np.float64) - expected
            assert 0 < np.linalg.norm(error) < noise * np.linalg.norm(expected.astype(np.float64))


def typed(model, rank, element=TensorProto.FLOAT):
    """The checker wants the output's type and rank."""
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", element, [None] * rank))
    return model


def free_batch(model):
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    return model


def weight(*shape, axis):
    """Channels of very different sizes, which a scale along the wrong axis would wipe out."""
    sizes = np.expand_dims(100.0 ** -(np.arange(shape[axis]) % 2), [i for i in range(len(shape)) if i != axis])
    return (normal(*shape) * sizes / 8).astype(np.float32)


def branch(name):
    output = helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
    return helper.make_graph([node("MatMul", ["x", "w"], [name])], name, [], [output])


IDS = np.arange(-40, 40).reshape(4, 20)
# The nodes, the input, the weight, the output's axis of channels, and whether opsets before 21 have 4 bits for it.
LAYERS = {
    "MatMul": ([node("MatMul", ["x", "w"], ["y"])], normal(2, 9, 250), weight(250, 67, axis=1), 2, True),
    "MatMul of a transposed weight": (
        [node("Transpose", ["w"], ["w_levels"]), node("MatMul", ["x", "w_levels"], ["y"])],
        normal(16, 256),
        weight(64, 256, axis=0),
        1,
        True,
    ),
    "MatMul from the left": ([node("MatMul", ["w", "x"], ["y"])], normal(2, 256, 9), weight(64, 256, axis=0), 1, True),
    "MatMul in a branch": (
        [
            node("Constant", [], ["yes"], value=numpy_helper.from_array(np.array(True))),
            node("If", ["yes"], ["y"], then_branch=branch("first"), else_branch=branch("second")),
        ],
        normal(16, 256),
        weight(256, 64, axis=1),
        1,
        False,
    ),
    "Gemm": ([node("Gemm", ["x", "w", "b"], ["y"], alpha=2.0)], normal(16, 256), weight(256, 64, axis=1), 1, False),
    "Gemm with transB": (
        [node("Gemm", ["x", "w", "b"], ["y"], transB=1)],
        normal(16, 256),
        weight(64, 256, axis=0),
        1,
        True,
    ),
    "Conv": ([node("Conv", ["x", "w"], ["y"], group=2)], normal(2, 64, 5, 5), weight(64, 32, 3, 3, axis=0), 1, True),
    "Conv of uneven groups": (
        [node("Conv", ["x", "w"], ["y"])],
        normal(2, 25, 5, 5),
        weight(65, 25, 3, 3, axis=0),
        1,
        False,
    ),
    "Gather": ([node("Gather", ["w", "x"], ["y"])], IDS, weight(80, 250, axis=0), 1, True),
}


@pytest.mark.parametrize(("bits", "opset"), [(8, 11), (8, 13), (4, 11), (4, 21)])
@pytest.mark.parametrize("name", LAYERS)
def test_each_channel_is_rounded_by_its_own_scale(name, bits, opset, tmp_path):
    nodes, x, w, channels, has_old_form = LAYERS[name]
    model = make_model(nodes, {"x": x}, ["y"], {"w": w, "b": np.zeros(1, np.float32)}, opset)
    source = save(free_batch(typed(model, 3 if name == "Gather" else x.ndim)), tmp_path / "net.onnx")
    path, summary = export(source, tmp_path, bits)
    bits = bits if opset == 21 or has_old_form else 8
    assert (summary["int8_weights"], summary["int4_weights"]) == (bits == 8, bits == 4)
    assert path.stat().st_size < SHARE[bits] * source.stat().st_size
    assert (bits, opset) == (4, 11) or [each.domain for each in onnx.load(path).opset_import] == [""]
    exact = reference(source, {"x": x})
    assert_near(path, {"x": x}, exact, 1.3 * NOISE[bits], tmp_path)
    small = np.arange(1, exact["y"].shape[channels], 2)
    expected, actual = (each["y"].take(small, channels) for each in (exact, reference(path, {"x": x}, optimise=False)))
    assert np.linalg.norm(actual - expected) < 1.3 * NOISE[bits] * np.linalg.norm(expected)


def language_model(opset, dtype=np.float32):
    """Its table is also its last layer, and a Constant node holds the one between."""
    nodes = [
        node("Constant", [], ["dense"], value=numpy_helper.from_array((normal(256, 256) / 16).astype(dtype))),
        node("Gather", ["table", "ids"], ["rows"]),
        node("MatMul", ["rows", "dense"], ["hidden"]),
        node("Transpose", ["table"], ["transposed"], perm=[1, 0]),
        node("MatMul", ["hidden", "transposed"], ["y"]),
    ]
    model = make_model(nodes, {"ids": IDS[:2, :3]}, ["y"], {"table": (normal(1024, 256) / 4).astype(dtype)}, opset)
    return free_batch(typed(model, 3, helper.np_dtype_to_tensor_dtype(np.dtype(dtype))))


@pytest.mark.parametrize(("bits", "opset"), [(8, 11), (4, 17), (4, 21)])
def test_tenon_reads_its_own_file_back_small(bits, opset, tmp_path):
    source, inputs = save(language_model(opset), tmp_path / "net.onnx"), {"ids": IDS[:2, :3]}
    path, summary = export(source, tmp_path, bits)
    assert summary[f"int{bits}_weights"] == 2
    assert path.stat().st_size < SHARE[bits] * source.stat().st_size
    assert_near(path, inputs, reference(source, inputs), 1.3 * 3**0.5 * NOISE[bits], tmp_path)
    if DEVICE == "cpu":  # a GPU unpacks the weights of all but thin products first
        peak = tenon("bench", path, "--infer", "--batch", 2, "--device", DEVICE)["peak_bytes"]
        assert peak < 1.5 * path.stat().st_size


@pytest.mark.parametrize("bits", [8, 4])
def test_weights_of_16_bits_keep_their_type(bits, tmp_path):
    source, inputs = save(language_model(21, np.float16), tmp_path / "net.onnx"), {"ids": IDS[:2, :3]}
    path, _ = export(source, tmp_path, bits)
    assert path.stat().st_size < 2 * SHARE[bits] * source.stat().st_size
    assert_near(path, inputs, reference(source, inputs), 1.3 * 3**0.5 * NOISE[bits], tmp_path, atol=1e-2)


def test_what_no_scale_suits_is_left_alone(tmp_path):
    weights: dict[str, np.ndarray] = {
        "mask": np.triu(np.full((40, 40), -np.inf, np.float32), 1),
        "zeros": np.zeros((40, 40), np.float32),
    }
    weights |= {"few": normal(40, 8), "offsets": normal(4, 20, 40)}
    nodes = [
        node("Gather", ["mask", "ids"], ["masked"]),
        node("Gather", ["zeros", "ids"], ["nothing"]),
        node("Sum", ["masked", "nothing", "offsets"], ["scores"]),
        node("Softmax", ["scores"], ["shares"]),
        node("MatMul", ["shares", "few"], ["y"]),
    ]
    source = save(free_batch(typed(make_model(nodes, {"ids": IDS}, ["y"], weights), 3)), tmp_path / "net.onnx")
    path, summary = export(source, tmp_path, 8)
    assert summary["int8_weights"] == 1
    assert_same(reference(path, {"ids": IDS}), reference(source, {"ids": IDS}), rtol=0, atol=1e-6)


@pytest.mark.parametrize("bits", [8, 4])
def test_a_net_of_fixed_batch_is_traced_and_rounded(bits, tmp_path):
    nodes = [node("MatMul", ["x", "w"], ["m"]), node("ReduceMax", ["m"], ["y"], axes=[1])]
    model = make_model(nodes, {"x": [1, 2, 256]}, ["y"], {"w": normal(256, 64) / 16})
    source, inputs = save(typed(model, 3), tmp_path / "net.onnx"), {"x": normal(1, 2, 256)}
    path, summary = export(source, tmp_path, bits)
    assert summary[f"int{bits}_weights"] == 1
    assert_near(path, inputs, reference(source, inputs), 2 * NOISE[bits], tmp_path)


def nearest_levels(w, bits):
    """The documented rounding, for a weight with its channels first."""
    rows = w.reshape(len(w), -1).astype(np.float64)
    size, top = 32 if bits == 4 else rows.shape[1], 2 ** (bits - 1)
    for start in range(0, rows.shape[1], size):
        group = rows[:, start : start + size]
        extreme = np.take_along_axis(group, np.abs(group).argmax(1, keepdims=True), 1)
        scale = (extreme / -8 if bits == 4 else np.abs(extreme) / 127).astype(np.float32)
        group[:] = np.clip(np.rint(group / scale), -top, top - 1) * scale
    return rows.astype(np.float32).reshape(w.shape)


@pytest.mark.parametrize("bits", [8, 4])
def test_a_caffe_net_takes_both_kinds_of_weights(bits, tmp_path):
    """How far a trained net's outputs move has no simple bound, so this checks its weights' rounding itself."""
    net = SHARED / "data/caffe/mtcnn/det2.prototxt"
    if not net.exists():
        pytest.skip(f"{net} is missing")
    weights, inputs = ("--weights", net.with_suffix(".caffemodel")), {"data": normal(8, 3, 24, 24)}
    path, summary = export(net, tmp_path, bits, *weights)
    assert summary["bytes_after"] < SHARE[bits] * summary["bytes_before"]
    tenon("export", net, tmp_path / "whole.onnx", *weights)
    model = onnx.load(tmp_path / "whole.onnx")
    for tensor in model.graph.initializer:
        w = numpy_helper.to_array(tensor)
        if w.size > 1024:
            tensor.CopyFrom(numpy_helper.from_array(nearest_levels(w, bits), tensor.name))
    expected = reference(save(model, tmp_path / "expected.onnx"), inputs)
    assert_same(reference(path, inputs, optimise=False), expected)
    assert_same(run(path, inputs, tmp_path), expected)


# ---- Scores ----


def trained(folder, regression):
    """A saved model and its data, which is too noisy to get all right."""
    generator = np.random.default_rng(0)
    labels: np.ndarray = np.arange(200) % 4
    images = generator.integers(0, 200, (200, 1, 8, 8)).astype(np.uint8)
    images[np.arange(200), 0, labels] += 40
    data, model = folder / "data.npz", folder / "model.safetensors"
    np.savez(data, x=images, y=labels * 10.5 if regression else labels)
    words = ["64n-relu-1n", "--regression"] if regression else ["4c3z-relu-64n-relu-4n"]
    tenon("train", "--net", *words, "--data", data, "--epochs", 2, "--batch", 20, "--out", model, *HOST)
    return model, data, images.astype(np.float32), labels


def test_accuracy_is_that_of_each_file(tmp_path):
    model, data, images, labels = trained(tmp_path, False)
    without_data = export(model, tmp_path, 4)[0].read_bytes()
    path, summary = export(model, tmp_path, 4, "--data", data, *HOST)
    assert path.read_bytes() == without_data
    assert summary["bytes_after"] < SHARE[4] * summary["bytes_before"]
    assert tenon("export", model, tmp_path / "whole.onnx") == {"path": str(tmp_path / "whole.onnx")}
    assert summary["bytes_before"] == (tmp_path / "whole.onnx").stat().st_size
    for when, file in (("before", tmp_path / "whole.onnx"), ("after", path)):
        (logits,) = reference(file, {onnx.load(file).graph.input[0].name: images}, optimise=False).values()
        loss = np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(200), labels])
        assert summary[f"accuracy_{when}"] == pytest.approx(np.mean(logits.argmax(1) == labels))
        assert summary[f"loss_{when}"] == pytest.approx(loss, rel=1e-5)
    assert summary["loss_after"] != pytest.approx(summary["loss_before"], rel=1e-4)
    assert summary["accuracy_lost"] == pytest.approx(summary["accuracy_before"] - summary["accuracy_after"])
    words = [TENON, "export", model, path, "--weights=int4", "--data", data, *HOST]
    text = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    assert f"{100 * summary['accuracy_after']:.2f}% after: {100 * summary['accuracy_lost']:.2f} points lost" in text
    assert "1 in 4 bits, 0 kept at 8" in text


def test_regression_reports_errors(tmp_path):
    model, data, _, _ = trained(tmp_path, True)
    path, summary = export(model, tmp_path, 4, "--data", data, *HOST)
    for when, file in (("before", model), ("after", path)):
        scores = tenon("eval", file, "--data", data, *HOST)
        assert [summary[f"{key}_{when}"] for key in ("mae", "rmse")] == pytest.approx([scores["mae"], scores["rmse"]])
    assert summary["mae_after"] != summary["mae_before"]
    assert summary["mae_after"] == pytest.approx(summary["mae_before"], rel=NOISE[4])
    assert "accuracy_lost" not in summary


def test_a_given_normalisation_is_applied_once(tmp_path):
    model, data, _, _ = trained(tmp_path, False)
    options = ("--data", data, "--mean", 90, "--std", 30, *HOST)
    _, summary = export(model, tmp_path, 8, *options)
    assert summary["loss_before"] == pytest.approx(tenon("eval", model, *options)["loss"])
    assert summary["loss_after"] == pytest.approx(summary["loss_before"], rel=NOISE[8])


# ---- The command line ----

NETDEF = ("64n", "--shape", "1x8x8")


def test_a_file_named_like_a_width_wins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = save(language_model(21), tmp_path / "net.onnx")
    save_file({"table": np.zeros((1024, 256), np.float32)}, "int8")
    assert "bits" not in tenon("export", source, "whole.onnx", "--weights", "int8")
    path, _ = export(source, tmp_path, 4, "--weights", "int8")
    for each in (tmp_path / "whole.onnx", path):
        assert not reference(each, {"ids": IDS[:2, :3]})["y"].any()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--weights", "int3"], "takes int8, int4 or a file"),
        (["--data", "mnist.npz"], "needs --weights int8 or int4"),
        (["--weights", "int8", "--data", "out.onnx"], "would overwrite the data"),
    ],
)
def test_wrong_usage_is_explained(options, words, tmp_path):
    command = [TENON, "export", *NETDEF, "out.onnx", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


def test_missing_data_leaves_the_old_file(tmp_path):
    (tmp_path / "old.onnx").write_bytes(b"old")
    with pytest.raises(RefusedError, match="missing.npz"):
        tenon("export", *NETDEF, tmp_path / "old.onnx", "--weights", "int8", "--data", tmp_path / "missing.npz", *HOST)
    assert (tmp_path / "old.onnx").read_bytes() == b"old"
