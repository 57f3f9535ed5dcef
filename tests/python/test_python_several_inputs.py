"""Training, scoring and predicting with a model of several inputs, from Python and from the command."""

import json
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper

import tenon
from staged import BUILD

WORDS, WIDTH = 6, 8
NAMES = ["input_ids", "attention_mask", "token_type_ids"]
QUIET = {"progress": False}
node = helper.make_node


def save(path, nodes, ports, weights):
    graph = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info(name, *port) for name, port in ports.items()],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


def normal(*shape):
    return np.random.default_rng(shape).normal(0, 0.5, shape).astype("f")


def classifier(path, classes=3, batch="batch"):
    """The mean of the embeddings that the mask lets through, and a dense layer."""
    nodes = [
        node("Gather", ["words", "input_ids"], ["word"]),
        node("Gather", ["types", "token_type_ids"], ["type"]),
        node("Add", ["word", "type"], ["x"]),
        node("Cast", ["attention_mask"], ["mask"], to=TensorProto.FLOAT),
        node("Einsum", ["x", "mask"], ["total"], equation="btc,bt->bc"),
        node("ReduceSum", ["mask", "one"], ["count"]),
        node("Div", ["total", "count"], ["mean"]),
        node("Gemm", ["mean", "head", "bias"], ["logits"]),
    ]
    weights = {"words": normal(WORDS, WIDTH), "types": normal(2, WIDTH), "head": normal(WIDTH, classes)}
    ports = dict.fromkeys(NAMES, (TensorProto.INT64, [batch, "length"]))
    return save(path / "text.onnx", nodes, ports, {**weights, "bias": normal(classes), "one": np.array([1])})


def texts(count=45, length=7, seed=0):
    """Each text's words tell its class. Those of a random class follow, which only the mask tells apart."""
    random = np.random.default_rng(seed)
    labels, decoys = np.arange(count) % 3, random.integers(3, size=count)
    mask = np.arange(length) < random.integers(1, 4, (count, 1))
    ids = 2 * np.where(mask, labels[:, None], decoys[:, None]) + random.integers(2, size=mask.shape)
    return dict(zip(NAMES, (ids, mask.astype(np.int64), random.integers(2, size=mask.shape)), strict=True)), labels


def probabilities(path, inputs):
    scores = np.exp(onnxruntime.InferenceSession(path).run(None, inputs)[0].astype(float))
    return scores / scores.sum(1, keepdims=True)


def loss(path, inputs, labels):
    return -np.log(probabilities(path, inputs)[range(len(labels)), labels]).mean()


def npz(path, inputs, **others):
    np.savez(path, **inputs, **others)
    return path


def in_split(split, inputs, labels):
    return {f"{name}_{split}": values for name, values in {**inputs, "labels": labels}.items()}


def command(*words, status=0):
    """The lines of JSON, or after a failure the message."""
    done = subprocess.run([BUILD / "tenon", *map(str, words), "--json"], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stderr if status else [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture
def net(tmp_path):
    return classifier(tmp_path)


def test_every_form_of_data_gives_what_onnx_runtime_does(tmp_path, net):
    model, (inputs, labels) = tenon.load(net), texts()
    ids, mask, types = inputs.values()
    expected = probabilities(net, inputs)
    odd = dict(zip(NAMES, (np.asfortranarray(ids, ">i2"), mask > 0, types.astype("f2")), strict=True))
    np.savez_compressed(tmp_path / "odd.npz", y=labels, **odd)
    backwards = dict(reversed(inputs.items()))
    for arrays in (backwards, odd, (ids, mask, types), [ids.tolist(), tenon.array(mask), types]):
        assert_allclose(model.predict(arrays, batch=8, **QUIET), expected, atol=1e-6)
        assert model.evaluate(arrays, labels, **QUIET).loss == pytest.approx(loss(net, inputs, labels), 1e-5)
    path = npz(tmp_path / "plain.npz", inputs, labels=labels)
    for data in (path, tmp_path / "odd.npz", tenon.Data(path, inputs=NAMES), tenon.Data.from_arrays(backwards, labels)):
        assert_allclose(model.predict(data, **QUIET), expected, atol=1e-6)
        assert model.evaluate(data, **QUIET).loss == pytest.approx(loss(net, inputs, labels), 1e-5)
    parts, targets = tenon.Data.from_arrays(inputs, labels).read([4, 2])
    assert_array_equal(targets, labels[[4, 2]])
    for name in NAMES:
        assert_array_equal(parts[name], inputs[name][[4, 2]], strict=True)


@pytest.mark.parametrize(("batch", "stream"), [("batch", False), ("batch", True), (1, False)])
def test_the_first_loss_counts_the_last_short_batch(tmp_path, batch, stream):
    inputs, labels = texts()
    expected = loss(classifier(tmp_path), inputs, labels)
    model = tenon.load(classifier(tmp_path, batch=batch))
    (epoch,) = model.fit(inputs, labels, epochs=1, batch=8, rate=1e-12, stream=stream, **QUIET)
    assert epoch.train_loss == pytest.approx(expected, 1e-5)


def test_fit_learns_what_only_the_mask_shows(tmp_path, device):
    model = tenon.load(classifier(tmp_path, classes=5), context=tenon.Context(device, strict=True))
    longer, answers = texts(60, 11, seed=1)
    history = model.fit(*texts(), validation=(tuple(longer.values()), answers), epochs=10, rate=0.1, **QUIET)
    assert history[-1].train_loss < 0.1 * history[0].train_loss
    assert history[-1].accuracy == 1
    unmasked = {**longer, "attention_mask": np.ones((60, 11), int)}
    assert model.evaluate(unmasked, answers, **QUIET).accuracy < 0.7

    model.save(tmp_path / "tuned.safetensors")
    again = tenon.load(tmp_path / "tuned.safetensors")
    assert again.class_names == ["0", "1", "2"]
    assert_allclose(again.predict(longer, **QUIET), model.predict(longer, **QUIET), atol=1e-5)


def test_validation_from_a_share_a_split_or_a_file(tmp_path, net):
    (inputs, labels), second = texts(), texts(12, 5, seed=1)
    both = npz(tmp_path / "both.npz", in_split("train", inputs, labels), **in_split("test", *second))
    other = npz(tmp_path / "other.npz", second[0], y=second[1])
    options = {"epochs": 1, "rate": 1e-12, **QUIET}
    for data, validation in [((both,), None), ((inputs, labels), other), ((inputs, labels), second)]:
        (epoch,) = tenon.load(net).fit(*data, validation=validation, **options)
        assert (epoch.train_loss, epoch.loss) == pytest.approx((loss(net, inputs, labels), loss(net, *second)), 1e-5)
    (epoch,) = tenon.load(net).fit(inputs, labels, validation=0.2, **options)
    assert 0.8 * epoch.train_loss + 0.2 * epoch.loss == pytest.approx(loss(net, inputs, labels), 1e-5)


def test_a_stopped_run_resumes_to_the_same_file(tmp_path, net):
    def stop(state):
        if state.event == "progress" and state.epoch == 2:
            raise KeyboardInterrupt

    (inputs, labels), options = texts(), {"epochs": 3, "validation": texts(9, 5), "resume": True}
    whole, stopped = tmp_path / "whole.safetensors", tmp_path / "stopped.safetensors"
    tenon.load(net).fit(inputs, labels, out=whole, **options, **QUIET)
    with pytest.raises(KeyboardInterrupt):
        tenon.load(net).fit(inputs, labels, out=stopped, progress=stop, **options)
    assert stopped.read_bytes() != whole.read_bytes()
    with pytest.raises(ValueError, match="other data"):
        other = {**inputs, "token_type_ids": 1 - inputs["token_type_ids"]}
        tenon.load(net).fit(other, labels, out=stopped, **options, **QUIET)
    tenon.load(net).fit(dict(reversed(inputs.items())), labels, out=stopped, **options, **QUIET)
    assert stopped.read_bytes() == whole.read_bytes()


def test_the_command_trains_resumes_scores_and_predicts(tmp_path, net):
    (inputs, labels), (longer, answers) = texts(), texts(60, 11, seed=1)
    data, out = npz(tmp_path / "data.npz", inputs, labels=labels), tmp_path / "tuned.safetensors"
    train = ["train", "--net", net, "--data", data]
    first = command(*train, "--epochs", 1, "--lr", 1e-12, "--val-split", 0)[-1]
    assert first["train_loss"] == pytest.approx(loss(net, inputs, labels), 1e-5)
    assert command("eval", net, "--data", data)[-1]["loss"] == pytest.approx(first["train_loss"], 1e-5)

    train += ["--lr", 0.1, "--out", out, "--resume", "--report", tmp_path / "report.html"]
    assert command(*train, "--epochs", 2)[-1]["validation_examples"] == 5
    assert [line["epoch"] for line in command(*train, "--epochs", 12)[:-1]] == list(range(3, 13))
    predictions = command("predict", out, npz(tmp_path / "new.npz", longer))[:-1]
    assert [line["index"] for line in predictions] == answers.tolist()
    unmasked = npz(tmp_path / "unmasked.npz", {**longer, "attention_mask": np.ones((60, 11), int)}, y=answers)
    assert command("eval", out, "--data", unmasked)[-1]["accuracy"] < 0.7

    command("export", out, tmp_path / "tuned.onnx")
    best = probabilities(tmp_path / "tuned.onnx", longer).max(1)
    assert_allclose([line["probability"] for line in predictions], best, atol=1e-5)


def test_values_are_predicted(tmp_path):
    model, (inputs, labels) = tenon.load(classifier(tmp_path)), texts()
    path = npz(tmp_path / "data.npz", inputs, stars=100.5 + 10 * labels)
    model.fit(path, target="stars", epochs=30, rate=0.05, **QUIET)
    assert_allclose(model.predict(path, **QUIET)[:, 0], 100.5 + 10 * labels, atol=1)


@pytest.mark.parametrize("real", [TensorProto.FLOAT, TensorProto.BFLOAT16])
def test_huge_ids_arrive_exactly_beside_reals(tmp_path, device, real):
    """No real type holds these ids. The inputs have the usual names of inputs and targets."""
    nodes = [
        node("Mod", ["x", "modulus"], ["rows"]),
        node("Gather", ["table", "rows"], ["word"]),
        node("Cast", ["y"], ["wide"], to=TensorProto.FLOAT),
        node("Add", ["word", "wide"], ["logits"]),
    ]
    ports = {"x": (TensorProto.INT64, ["batch"]), "y": (real, ["batch", 3])}
    net = save(tmp_path / "mixed.onnx", nodes, ports, {"table": normal(7, 3), "modulus": np.array(7)})
    inputs, labels = {"x": 2**62 + np.arange(21), "y": normal(21, 3).astype(float)}, np.arange(21) % 3
    rounded = inputs["y"].astype(helper.tensor_dtype_to_np_dtype(real))
    scores = np.exp(normal(7, 3)[inputs["x"] % 7] + rounded.astype("f"))
    expected = scores / scores.sum(1, keepdims=True)
    model, path = tenon.load(net, context=tenon.Context(device)), npz(tmp_path / "mixed.npz", inputs, labels=labels)
    for data in (inputs, {**inputs, "y": rounded}, path, tenon.Data(path, context=model.context)):
        assert_allclose(model.predict(data, **QUIET), expected, atol=1e-6)
    (epoch,) = model.fit(path, epochs=1, rate=1e-12, **QUIET)
    assert epoch.train_loss == pytest.approx(-np.log(expected[range(21), labels]).mean(), 1e-5)


def test_a_sole_input_by_name_and_nested_lists(tmp_path):
    nodes = [node("Gather", ["words", "input_ids"], ["x"]), node("Einsum", ["x"], ["logits"], equation="btc->bc")]
    ports = {"input_ids": (TensorProto.INT64, ["batch", "length"])}
    net = save(tmp_path / "sole.onnx", nodes, ports, {"words": normal(WORDS, 3)})
    model = tenon.load(net)
    for length in (7, 4):
        inputs = {"input_ids": texts(length=length)[0]["input_ids"]}
        for data in (npz(tmp_path / "sole.npz", inputs, labels=texts()[1]), inputs, inputs["input_ids"].tolist()):
            assert_allclose(model.predict(data, **QUIET), probabilities(net, inputs), atol=1e-6)
    netdef, rows = tenon.Model("2n"), ([0, 1], [1, 0])
    netdef.fit(rows, [0, 1], validation=(list(rows), [0, 1]), epochs=1, **QUIET)
    assert_array_equal(netdef.predict({"input": rows}, **QUIET), netdef.predict(np.array(rows), **QUIET))
    with pytest.raises(ValueError, match="2n takes one plain array"):
        netdef.predict({"a": rows, "b": rows}, **QUIET)


IDS, MASK, _ = texts()[0].values()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"attention_mask": None}, "has no array called 'attention_mask'"),
        ({"position_ids": IDS}, "'position_ids' is .* an input of"),
        ({"attention_mask": MASK[1:]}, "'attention_mask' has 44 examples, but 'input_ids' has 45"),
        ({"attention_mask": MASK[:, 0]}, r"'attention_mask' has the shape \[45\], but text.onnx takes \[-1, -1\]"),
        ({"attention_mask": MASK[:, :3]}, r"'input_ids' \[45, 7\], 'attention_mask' \[45, 3\].*Einsum"),
        ({"input_ids": IDS[:0]}, r"'input_ids' has the shape \[0, 7\]"),
        ({"input_ids": np.full((45, 7), 2.5)}, "'input_ids' holds 2.5, but text.onnx takes it as i64"),
        ({"input_ids": np.full((45, 7), np.nan)}, "(?i:input_ids.* nan)"),
    ],
)
def test_errors_name_the_file_the_array_and_the_cause(tmp_path, net, change, cause):
    inputs, labels = texts()
    wrong = {name: values for name, values in (inputs | change).items() if values is not None}
    model, path = tenon.load(net), npz(tmp_path / "wrong.npz", wrong, labels=labels)
    with pytest.raises(tenon.TenonError, match=r"wrong\.npz.*" + cause):
        model.fit(path, **QUIET)
    with pytest.raises(ValueError, match="the data.*" + cause):
        model.evaluate(wrong, labels, **QUIET)
    assert_allclose(model.predict(inputs, **QUIET), probabilities(net, inputs), atol=1e-6)


def test_other_mistakes(tmp_path, net):
    model, (inputs, labels) = tenon.load(net), texts()
    for data, cause in [
        (IDS, "has one input for each example, but text.onnx takes 3"),
        ((IDS, MASK), "no array called 'token_type_ids'"),
        ([IDS] * 4, "has 4 arrays"),
        ({}, "no arrays"),
        ({**inputs, "input_ids": [[1, 2], [3]]}, "'input_ids' is not an array"),
        ({**inputs, "input_ids": IDS + WORDS}, "out of range"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.predict(data, **QUIET)
    train = ["train", "--net", net, "--data", npz(tmp_path / "data.npz", inputs, labels=labels)]
    assert "'input_ids' of text.onnx holds whole numbers" in command(*train, "--std", 2, status=1)
    assert "flipping are for images" in command(*train, "--flip", status=1)
    assert "data.npz can't be resized" in command(*train, "--image-size", 4, status=1)
    short = npz(tmp_path / "short.npz", inputs, labels=labels[1:])
    assert "44 labels" in command("eval", net, "--data", short, status=1)


def test_scores_for_each_token_are_refused(tmp_path):
    nodes = [node("Mul", ["input_ids", "attention_mask"], ["ids"]), node("Gather", ["words", "ids"], ["logits"])]
    ports = dict.fromkeys(NAMES[:2], (TensorProto.INT64, ["batch", "length"]))
    model = tenon.load(save(tmp_path / "tagger.onnx", nodes, ports, {"words": normal(WORDS, 3)}))
    with pytest.raises(tenon.UnsupportedError, match=r"\[1, 7, 3\], not a row for each example"):
        model.fit((IDS, MASK), texts()[1], **QUIET)


def test_summary_and_bench_make_up_each_input(net):
    model = tenon.Model(net)
    summary = model.summary({"length": 9})
    assert summary.inputs == dict.fromkeys(NAMES, (9,))
    assert (summary.outputs, summary.parameters) == (3, (WORDS + 2 + 3) * WIDTH + 3)
    assert summary.operations == command("summary", net, "--input", "9")[-1]["operations"] == 2 * WIDTH * 3
    assert model.bench(shape=256, infer=True).batch == 8192 // 256
    with pytest.raises(tenon.ArgumentError, match=r"width=4: .*text\.onnx has no input or free length of that name"):
        model.summary({"width": 4})
