"""`summary`, `bench` and `kernels` on models with several inputs, for which they make up data."""

import subprocess

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

from onnx import TensorProto, helper

from harness import DEVICE, TENON, RefusedError, make_model, normal, reference, save, tenon

node = helper.make_node
WORDS, WIDTH = 11, 8
HOST = ("--device", "host")


def with_ports(path, nodes, ports, outputs, weights=None):
    """`ports` maps the inputs' names to a type and a shape."""
    model = make_model(nodes, {}, outputs, weights)
    model.graph.input.extend(helper.make_tensor_value_info(name, *port) for name, port in ports.items())
    return save(model, path / "model.onnx")


def decoder(path, total="past_sequence_length + 1", places=200):
    """One layer of attention, with the inputs of Hugging Face's exports. Its table of types has one row."""
    text = (TensorProto.INT64, ["batch_size", "sequence_length"])
    ports = {
        "input_ids": text,
        "attention_mask": (TensorProto.INT64, ["batch_size", total]),
        "token_type_ids": text,
        "position_ids": text,
        "past_key_values.0.key": (TensorProto.FLOAT, ["batch_size", "past_sequence_length", WIDTH]),
    }
    nodes = [
        node("Gather", ["words", "input_ids"], ["word"]),
        node("Gather", ["types", "token_type_ids"], ["type"]),
        node("Gather", ["places", "position_ids"], ["place"]),
        node("Sum", ["word", "type", "place"], ["x"]),
        node("Concat", ["past_key_values.0.key", "x"], ["present"], axis=1),
        node("Transpose", ["present"], ["keys"], perm=[0, 2, 1]),
        node("MatMul", ["x", "keys"], ["scores"]),
        # Only a mask of ones stays inside this table.
        node("Sub", ["one", "attention_mask"], ["hidden"]),
        node("Gather", ["bias", "hidden"], ["biases"]),
        node("Unsqueeze", ["biases", "one"], ["row"]),
        node("Add", ["scores", "row"], ["masked"]),
        node("Softmax", ["masked"], ["shares"]),
        node("MatMul", ["shares", "present"], ["mixed"]),
        node("MatMul", ["mixed", "head"], ["logits"]),
    ]
    tables = {"words": normal(WORDS, WIDTH), "types": normal(1, WIDTH), "places": normal(places, WIDTH)}
    weights = {**tables, "head": normal(WIDTH, WORDS), "bias": normal(1), "one": np.array([1])}
    return with_ports(path, nodes, ports, ["logits", "present"], weights)


def inputs(*shapes):
    return [word for shape in shapes for word in ("--input", shape)]


@pytest.mark.parametrize("total", ["past_sequence_length + 1", "total_sequence_length", None])
@pytest.mark.parametrize(
    ("given", "tokens", "past"),
    [
        ([], 128, 0),
        (["5"], 5, 0),
        (["past_sequence_length=6", "1"], 1, 6),
        (["past_key_values.0.key=6x8", "position_ids=3"], 3, 6),
    ],
)
def test_a_summary_has_shapes_that_onnx_runtime_takes(tmp_path, total, given, tokens, past):
    path = decoder(tmp_path, total)
    summary = tenon("summary", path, *inputs(*given))
    assert list(summary["inputs"].values()) == [[tokens], [past + tokens], [tokens], [tokens], [past, WIDTH]]
    assert summary["input"] == [tokens]
    feed = {
        name: np.full([1, *shape], "mask" in name, np.float32 if "past" in name else np.int64)
        for name, shape in summary["inputs"].items()
    }
    assert summary["outputs"] == reference(path, feed)["logits"].size
    assert summary["operations"] == 2 * tokens * WIDTH * (2 * (past + tokens) + WORDS)
    assert summary["parameters"] == (2 * WORDS + 1 + 200) * WIDTH + 1


@pytest.mark.parametrize("options", [["--infer"], []])
def test_a_decoder_is_timed_on_the_device(tmp_path, options):
    result = tenon("bench", decoder(tmp_path), "--batch", 2, "--input", 4, "--device", DEVICE, "--strict", *options)
    assert (result["batch"], result["mode"]) == (2, "infer" if options else "train")


def test_positions_follow_the_past(tmp_path):
    options = ["--infer", "--batch", 2, *inputs("2", "past_sequence_length=3"), *HOST]
    tenon("bench", decoder(tmp_path, places=5), *options)
    with pytest.raises(RefusedError, match="index"):
        tenon("bench", decoder(tmp_path, places=4), *options)


def test_the_usual_batch_has_8192_tokens(tmp_path):
    assert tenon("kernels", decoder(tmp_path), "--infer", "--for", "gfx1100")["batch"] == 64


def test_a_fixed_batch(tmp_path):
    nodes = [node("Add", ["a", "b"], ["y"])]
    path = save(make_model(nodes, {"a": [2, 3], "b": [2, 3]}, ["y"]), tmp_path / "alike.onnx")
    assert tenon("kernels", path, "--infer", "--for", "gfx1100")["batch"] == 2
    assert tenon("kernels", path, "--infer", "--for", "gfx1100", "--batch", 5)["batch"] == 5
    path = save(make_model(nodes, {"a": [2, 3], "b": []}, ["y"]), tmp_path / "scalar.onnx")
    assert tenon("summary", path)["inputs"] == {"a": [3], "b": []}
    with pytest.raises(RefusedError, match=r"scalar\.onnx only takes batches of 2"):
        tenon("bench", path, "--infer", "--batch", 5, *HOST)
    with pytest.raises(RefusedError, match=r"scalar\.onnx can't be trained.*--infer"):
        tenon("bench", path, *HOST)


def test_lengths_that_have_no_default_are_asked_for(tmp_path):
    picture = ["n", 3, "height", "width"]
    model = make_model([node("Sum", ["a", "b", "c"], ["y"])], {"a": picture, "b": picture, "c": None}, ["y"])
    path = save(model, tmp_path / "pair.onnx")
    for given, message in [
        ([], r"pair\.onnx doesn't say .* give --input a=3x<height>x<width>"),
        (["3x4x5"], "give --input c=SHAPE"),
        (["a=4x4x5"], "one example of 'a' is 3x<height>x<width>"),
        (["height=4", "b=3x6x5"], "one example of 'b' is 3x4x<width>"),
        (["height=4x4"], "takes one length"),
        (["n=4"], "its batch"),
        (["depth=4"], "no input or free length"),
    ]:
        with pytest.raises(RefusedError, match=message):
            tenon("summary", path, *inputs(*given))
    assert tenon("summary", path, *inputs("height=4", "width=5", "c=1x1x5"))["outputs"] == 60
    assert subprocess.run([TENON, "summary", path, "--input", "a="], capture_output=True, check=False).returncode == 2


def test_a_sole_input_may_be_named(tmp_path):
    path = save(make_model([node("Relu", ["x"], ["y"])], {"x": ["n", "m"]}, ["y"]), tmp_path / "one.onnx")
    assert tenon("summary", path, "--input", "x=7")["input"] == [7]
    with pytest.raises(RefusedError, match="only input"):
        tenon("summary", path, "--input", "z=7")
    with pytest.raises(RefusedError, match="give --input"):
        tenon("bench", path, "--infer", *HOST)
