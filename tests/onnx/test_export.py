"""`tenon export`, and `eval` and `train` on ONNX files, against the ONNX checker and ONNX Runtime."""

import json

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

from onnx import helper, numpy_helper

from harness import SHARED, RefusedError, assert_same, make_model, normal, reference, run, save, tenon

node = helper.make_node
HOST = ("--device", "host")


def stripes(folder, classes, count=96):
    """A data set whose class is the bright row of an image: its path, images and labels."""
    generator = np.random.default_rng(classes)
    labels = np.arange(count) % classes
    images = generator.integers(0, 120, (count, 1, 8, 8)).astype(np.uint8)
    images[np.arange(count), 0, labels] += 100
    np.savez(folder / f"stripes{classes}.npz", x=images, y=labels)
    return folder / f"stripes{classes}.npz", images.astype(np.float32), labels


def export(model, folder, *options):
    path = folder / "exported.onnx"
    tenon("export", model, path, *options)
    onnx.checker.check_model(path, full_check=True)
    return path


def operators(path):
    return [each.op_type for each in onnx.load(path).graph.node]


def scores(path, images):
    return next(iter(reference(path, {onnx.load(path).graph.input[0].name: images}).values()))


def assert_exports_alike(model, folder, shape, *options):
    path = export(model, folder, *options)
    name = onnx.load(path).graph.input[0].name
    for batch in (1, 3):
        inputs = {name: normal(batch, *shape)}
        expected = reference(path, inputs)
        assert_same(run(model, inputs, folder), expected, atol=1e-4)
        assert_same(run(path, inputs, folder), expected, atol=1e-4)
    return path


def test_a_trained_model_scores_the_same_in_onnx_runtime(tmp_path):
    data, images, labels = stripes(tmp_path, 4)
    model = tmp_path / "model.safetensors"
    tenon("train", "--net", "4c3z-bn-relu-mp2-drop-4n", "--data", data, "--epochs", 2, "--out", model, *HOST)
    path = assert_exports_alike(model, tmp_path, (1, 8, 8))
    assert tenon("summary", path, *HOST)["parameters"] == 4 * 9 + 4 + 2 * 4 + 64 * 4 + 4  # not the normalisation
    logits = scores(path, images).astype(np.float64)
    loss = np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(labels)), labels])
    for each in (model, path):
        summary = tenon("eval", each, "--data", data, "--batch", 40, *HOST)
        assert summary["accuracy"] == pytest.approx(np.mean(logits.argmax(1) == labels))
        assert summary["loss"] == pytest.approx(loss, rel=1e-4)


@pytest.mark.parametrize(
    ("net", "shape", "layers"),
    [
        ("4c3z-mp2-relu-3n", (2, 7, 9), ["Conv", "MaxPool", "Relu", "Reshape", "Gemm"]),
        (
            "4c3-tanh-ap2-5n-sigmoid-3n",
            (1, 4, 4),
            ["Conv", "Tanh", "AveragePool", "Reshape", "Gemm", "Sigmoid", "Gemm"],
        ),
        ("rp6-4c3-elu-3n", (1, 8, 8), None),
        ("mobilenet_v2", (3, 32, 32), None),
        ("resnet18", (3, 32, 32), None),
        ("efficientnet_b0", (3, 32, 32), None),
    ],
)
def test_nets_are_written_as_plain_layers(net, shape, layers, tmp_path):
    path = assert_exports_alike(net, tmp_path, shape, "--shape", "x".join(map(str, shape)))
    assert layers is None or operators(path) == layers
    assert not {"Expand", "Gather", "Transpose", "Pad"} & set(operators(path))


def test_convnext_is_exported(tmp_path):
    assert_exports_alike("convnext_tiny", tmp_path, (3, 32, 32), "--shape", "3x32x32")


def test_a_caffe_net_is_exported_with_its_weights(tmp_path):
    net = SHARED / "data/caffe/mtcnn/det2.prototxt"
    if not net.exists():
        pytest.skip(f"{net} is missing")
    weights, inputs = ("--weights", net.with_suffix(".caffemodel")), {"data": normal(3, 3, 24, 24)}
    assert_same(reference(export(net, tmp_path, *weights), inputs), run(net, inputs, tmp_path, options=weights))


def test_class_names_travel_with_the_file(tmp_path):
    rows = [f"{i % 2 + i / 100},{['cat', 'café'][i % 2]}" for i in range(20)]
    (tmp_path / "pets.csv").write_text("\n".join(["size,label", *rows]), encoding="utf-8")
    tenon("train", "--net", "2n", "--data", tmp_path / "pets.csv", "--out", tmp_path / "pets.safetensors", *HOST)
    first = export(tmp_path / "pets.safetensors", tmp_path).rename(tmp_path / "first.onnx")
    path = export(first, tmp_path)
    (entry,) = (entry for entry in onnx.load(path).metadata_props if entry.key == "tenon.classes")
    assert sorted(json.loads(entry.value)) == ["café", "cat"]


def classifier(batch, head="Gemm", mixes_axes=False):
    """A net for 8x8 images and 6 classes that ends in a softmax, with its batch size spelt out if that is a number."""
    rows = batch if isinstance(batch, int) else -1
    weights = {"conv": normal(4, 1, 3, 3) / 300, "flat": np.array([rows, 144]), "bias": normal(6), "shift": normal(4)}
    weights |= {"gain": np.ones(4, np.float32), "mean": normal(4, seed=1), "dense": normal(144, 6) / 12}
    nodes = [
        node("Identity", ["gain"], ["variance"]),
        node("Conv", ["x", "conv"], ["c"]),
        node("BatchNormalization", ["c", "gain", "shift", "mean", "variance"], ["n"]),
        node("Relu", ["n"], ["r"]),
        node("Transpose", ["r"], ["t"], perm=[1, 0, 2, 3] if mixes_axes else [0, 1, 3, 2]),
        node("Reshape", ["t", "flat"], ["f"]),
    ]
    if head == "Gemm":
        nodes += [node("Gemm", ["f", "dense", "bias"], ["logits"])]
    elif head == "MatMul":
        nodes += [node("MatMul", ["f", "dense"], ["m"]), node("Add", ["bias", "m"], ["logits"])]
    else:
        weights |= {"dense": normal(6, 4, 6, 6) / 12, "flat": np.array([rows, 6])}
        nodes[-1:] = [node("Conv", ["t", "dense", "bias"], ["m"]), node("Reshape", ["m", "flat"], ["logits"])]
    model = make_model([*nodes, node("Softmax", ["logits"], ["y"])], {"x": [batch, 1, 8, 8]}, [], weights)
    model.graph.output.append(helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [batch, 6]))
    return model


@pytest.mark.parametrize("mixes_axes", [False, True])
def test_a_fixed_batch_size_does_not_bind_eval(mixes_axes, tmp_path):
    data, images, labels = stripes(tmp_path, 6, count=12)
    path = save(classifier(1, mixes_axes=mixes_axes), tmp_path / "net.onnx")
    probabilities = np.concatenate([scores(path, image[None]) for image in images])
    summary = tenon("eval", path, "--data", data, "--batch", 5, *HOST)
    assert summary["loss"] == pytest.approx(-np.log(probabilities[np.arange(12), labels]).mean(), rel=1e-4)
    if not mixes_axes:
        np.testing.assert_allclose(scores(export(path, tmp_path), images), probabilities, atol=1e-5)


@pytest.mark.parametrize(("batch", "head", "classes"), [("n", "Gemm", 6), (1, "MatMul", 3), ("n", "Conv", 4)])
def test_fine_tuning_learns_and_replaces_the_last_layer(batch, head, classes, tmp_path):
    from safetensors.numpy import load_file

    data, images, labels = stripes(tmp_path, classes)
    original = classifier(batch, head)
    net, tuned = save(original, tmp_path / "net.onnx"), tmp_path / "tuned.safetensors"
    tenon("train", "--net", net, "--data", data, "--epochs", 8, "--batch", 8, "--lr", 0.01, "--out", tuned, *HOST)
    net.unlink()
    assert tenon("eval", tuned, "--data", data, *HOST)["accuracy"] > 0.9
    after = load_file(tuned)
    for tensor in original.graph.initializer:
        assert tensor.name == "flat" or not np.array_equal(after[tensor.name], numpy_helper.to_array(tensor))
    probabilities = scores(export(tuned, tmp_path), images)
    assert probabilities.shape == (len(labels), classes)
    assert np.mean(probabilities.argmax(1) == labels) > 0.9


def test_an_imported_net_keeps_its_free_lengths_and_takes_in_external_data(tmp_path):
    weights = {"w": normal(40, 40), "levels": np.arange(-20, 20, dtype=np.int8)}
    nodes = [
        node("MatMul", ["x", "w"], ["m"]),
        node("CastLike", ["levels", "m"], ["c"]),
        node("Add", ["m", "c"], ["y"]),
    ]
    model = make_model(nodes, {"x": ["batch", "time", 40]}, [], weights)
    model.graph.output.append(helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["batch", "time", 40]))
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, location="net.data", size_threshold=0)
    path = export(tmp_path / "net.onnx", tmp_path)
    (tmp_path / "net.data").unlink()
    x = normal(2, 5, 40)
    assert_same(reference(path, {"x": x}), {"y": x @ weights["w"] + weights["levels"]})


def test_a_failed_export_leaves_the_old_file(tmp_path):
    (tmp_path / "old.onnx").write_bytes(b"old")
    with pytest.raises(RefusedError, match="--shape"):
        tenon("export", "4c3-10n", tmp_path / "old.onnx")
    assert (tmp_path / "old.onnx").read_bytes() == b"old"
