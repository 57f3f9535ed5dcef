"""deepcl_train, deepcl_predict and weights.dat, against DeepCL's formulas written out in NumPy."""

import io
import json
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

BUILD = Path(os.environ.get("TENON_BUILD", "build")).resolve()
DEVICE = os.environ.get("TENON_TEST_DEVICE", "cpu")
RANDOM = np.random.RandomState(1)
IMAGES, LABELS = RANDOM.randint(10, 200, (11, 1, 6, 6)).astype(np.uint8), np.arange(11) % 3
NETDEF, SIZES = "2C3{tanh}-mp2-3n", [18, 2, 24, 3]
START, TRANSLATE, SCALE = RANDOM.uniform(-0.5, 0.5, sum(SIZES)).astype(np.float32), -100, 1 / 64


def layers(weights, images):
    """The output of each layer of NETDEF, from the input to the softmax."""
    filters, filter_bias, dense, dense_bias = np.split(weights, np.cumsum(SIZES[:-1]))
    x = (images.astype(float) + TRANSLATE) * SCALE
    windows = np.lib.stride_tricks.sliding_window_view(x[:, 0], (3, 3), (1, 2))
    convolved = np.einsum("nyxij,fij->nfyx", windows, filters.reshape(2, 3, 3)) + filter_bias[:, None, None]
    pooled = np.tanh(convolved).reshape(-1, 2, 2, 2, 2, 2).max((3, 5))
    logits = pooled.reshape(-1, 8) @ dense.reshape(3, 8).T + dense_bias
    return [images, x, convolved, np.tanh(convolved), pooled, logits, np.exp(logits) / np.exp(logits).sum(1)[:, None]]


def summed_loss(weights, batch):
    return -np.log(layers(weights, IMAGES[batch])[-1][np.arange(len(LABELS[batch])), LABELS[batch]]).sum()


def gradient(weights, batch):
    steps = 1e-6 * np.eye(len(weights))
    return np.array([summed_loss(weights + h, batch) - summed_loss(weights - h, batch) for h in steps]) / 2e-6


def weights_file(weights=START, netdef=NETDEF, version=3, epoch=0, batch=0):
    header = struct.pack("<4s4i2f", b"ClCn", version, epoch, batch, 0, 0, 0) + f"netDef={netdef}\0".encode()
    normalization = [TRANSLATE, SCALE] if version == 3 else []
    return header.ljust(1024, b"\xa5") + np.float32([*normalization, *weights]).tobytes()


def stored(folder):
    """The normalisation, then the weights."""
    return np.frombuffer((folder / "weights.dat").read_bytes(), np.float32, offset=1024)


def launch(folder, program, *arguments, device="host", stdin=b"", launcher=()):
    command = [*launcher, BUILD / program, *arguments, *(["--device", device] if device else [])]
    return subprocess.run(command, cwd=folder, input=stdin, capture_output=True, check=False)


def output(folder, program, *arguments, **options):
    done = launch(folder, program, *arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def train(folder, arguments, **options):
    data = "datadir=. trainfile=a-images-idx3-ubyte validatefile=a-images-idx3-ubyte batchsize=4"
    return output(folder, "deepcl_train", *f"{data} netdef={NETDEF} {arguments}".split(), **options).decode()


def predict(folder, arguments="", **options):
    return output(folder, "deepcl_predict", "batchsize=4", *arguments.split(), **options)


def table(text):
    return np.loadtxt(io.BytesIO(text))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a-images-idx3-ubyte").write_bytes(struct.pack(">4i", 0x803, 11, 6, 6) + IMAGES.tobytes())
    (tmp_path / "a-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 0x801, 11) + LABELS.astype(np.uint8).tobytes())
    (tmp_path / "weights.dat").write_bytes(weights_file())
    return tmp_path


# ---- Training ----


def trained(trainer, rate=0.05, momentum=0.5, decay=0.01, anneal=0.5, rho=0.8):
    """The weights after two epochs, and the second's loss."""
    w, v, u = START.astype(float), 0, 1e-7
    s = 1e-6 if trainer == "adagrad" else 1e-7
    for epoch in range(2):
        loss = 0
        for batch in (slice(0, 4), slice(4, 8), slice(8, 11)):
            seen = w + momentum * v if trainer == "nesterov" else w
            g, loss = gradient(seen, batch), loss + summed_loss(seen, batch)
            if trainer in ("sgd", "nesterov"):
                v = momentum * v - rate * g
                w = (w + v) * (1 - decay * (trainer == "sgd"))
            elif trainer == "anneal":
                w = w - rate * anneal**epoch * g
            elif trainer == "adadelta":
                s = rho * s + (1 - rho) * g**2
                d = -g * np.sqrt(u / (s + 1e-7))
                w, u = w + d, rho * u + (1 - rho) * d**2
            else:
                s = s + g**2 if trainer == "adagrad" else 0.9 * s + 0.1 * g**2
                w = w - rate * g / np.sqrt(s)
    return w + momentum * v if trainer == "nesterov" else w, loss


@pytest.mark.parametrize(
    ("trainer", "device"),
    [*((name, "host") for name in ("sgd", "anneal", "nesterov", "adagrad", "rmsprop", "adadelta")), ("sgd", DEVICE)],
)
def test_trainers_follow_their_formulas_on_summed_gradients(folder, trainer, device):
    keys = f"trainer={trainer} learningrate=0.05 momentum=0.5 weightdecay=0.01 anneal=0.5 rho=0.8"
    summary = json.loads(train(folder, f"loadweights=1 numepochs=2 {keys} --json", device=device).splitlines()[-1])
    weights, loss = trained(trainer)
    np.testing.assert_allclose(stored(folder)[2:], weights, atol=1e-3 * np.abs(weights - START).max())
    assert summary["loss"] == pytest.approx(loss, rel=1e-4)
    assert summary["accuracy"] == (layers(weights, IMAGES)[-1].argmax(1) == LABELS).mean()


def test_ranks_take_the_same_steps_and_one_reports(folder, mpirun):
    """The last batch has three examples, and so leaves a rank without one."""
    keys = "loadweights=1 numepochs=2 learningrate=0.05 momentum=0.5 weightdecay=0.01 ranks=1 report=page.html --json"
    *epochs, summary = map(json.loads, train(folder, keys, launcher=[*mpirun, "4"]).splitlines())
    weights, loss = trained("sgd")
    np.testing.assert_allclose(stored(folder)[2:], weights, atol=1e-3 * np.abs(weights - START).max())
    assert [epoch["epoch"] for epoch in epochs] == [1, 2]
    assert summary["loss"] == pytest.approx(loss, rel=1e-4)
    assert summary["accuracy"] == (layers(weights, IMAGES)[-1].argmax(1) == LABELS).mean()
    assert f"<b>{summary['accuracy']:.2%}</b>validation accuracy" in (folder / "page.html").read_text()


def test_the_header_and_the_log(folder):
    log = train(folder, "numepochs=2 numtrain=8 numtest=5 learningrate=0")
    assert "after epoch 2 " in log
    assert [line.split()[2].split("/")[1] for line in log.splitlines() if "accuracy: " in line] == ["8", "5"] * 2
    header = struct.pack("<4s4i2f", b"ClCn", 3, 2, 0, 0, 0, 0) + f"netDef={NETDEF}\0".encode()
    assert (folder / "weights.dat").read_bytes().startswith(header)
    assert len(stored(folder)) == 2 + sum(SIZES)


def test_resuming_starts_at_the_stored_epoch_and_batch(folder):
    (folder / "weights.dat").write_bytes(weights_file(epoch=4, batch=2))
    train(folder, "loadweights=1 numepochs=5 learningrate=0.1")
    np.testing.assert_allclose(stored(folder)[2:], START - 0.1 * gradient(START, slice(8, 11)), atol=1e-5)


def test_a_run_that_diverges_puts_back_what_it_loaded(folder):
    train(folder, "netdef=9n-3n numepochs=1")
    before = (folder / "weights.dat").read_bytes()
    keys = "netdef=9n-3n loadweights=1 numepochs=99 learningrate=1e9 batchsize=11"
    done = launch(folder, "deepcl_train", "trainfile=a-images-idx3-ubyte", *keys.split())
    assert b"wrote weights" in done.stdout
    assert (done.returncode, (folder / "weights.dat").read_bytes()) == (1, before)


def test_predictions_do_not_replace_the_weights(folder):
    done = launch(folder, "deepcl_predict", "inputfile=a-images-idx3-ubyte", "outputfile=./weights.dat")
    assert (done.returncode, (folder / "weights.dat").read_bytes()) == (2, weights_file())


def test_saving_at_intervals_and_not_at_all(folder):
    assert train(folder, "numepochs=1 writeweightsinterval=1e-12").count("wrote weights") == 4
    (folder / "weights.dat").unlink()
    train(folder, "numepochs=1 weightsfile=")
    assert not (folder / "weights.dat").exists()


FIRST = IMAGES[:5].astype(float)


@pytest.mark.parametrize(
    ("keys", "translate", "scale"),
    [
        ("normalizationnumstds=3", -FIRST.mean(), 1 / (3 * FIRST.std(ddof=1))),
        ("normalization=maxmin", -FIRST.max() / 2, 2 / FIRST.max()),
        ("normalization=maxmin loadondemand=1 filereadbatches=2", -FIRST.max() / 2, 1 / FIRST.max()),
    ],
)
def test_normalisation(folder, keys, translate, scale):
    train(folder, f"numepochs=1 normalizationexamples=5 {keys}")
    np.testing.assert_allclose(stored(folder)[:2], [translate, scale], rtol=1e-6)


@pytest.mark.parametrize(
    ("keys", "bounds"),
    [("", np.sqrt([3 / 37, 3 / 400])), ("weightsinitializer=uniform initialweights=2", [2 / 37, 2 / 400])],
)
def test_initialisers(folder, keys, bounds):
    train(folder, f"numepochs=1 learningrate=0 netdef=400n-3n{{nobias}} {keys}")
    weight, bias, last = np.split(stored(folder)[2:], [36 * 400, 37 * 400])
    for values, bound in ((weight, bounds[0]), (bias, bounds[0]), (last, bounds[1])):
        assert 0.97 * bound < np.abs(values).max() <= bound * (1 + 1e-6)


def test_a_multinet_is_saved_trained_and_averaged(folder):
    train(folder, "numepochs=1 multinet=2 learningrate=0")
    before = stored(folder)[2:].reshape(2, -1)
    assert (before[0] != before[1]).all()
    data = (folder / "weights.dat").read_bytes()
    (folder / "weights.dat").write_bytes(data[:1024] + np.float32([TRANSLATE, SCALE]).tobytes() + data[1032:])
    train(folder, "numepochs=2 multinet=2 learningrate=0.1 batchsize=11 loadweights=1")
    after = stored(folder)[2:].reshape(2, -1)
    np.testing.assert_allclose(after, [w - 0.1 * gradient(w, slice(11)) for w in before], atol=1e-5)
    expected = np.mean([layers(w, IMAGES)[-1] for w in after], 0)
    np.testing.assert_allclose(table(predict(folder, "inputfile=a-images-idx3-ubyte")), expected, rtol=1e-4)


def write_norb(folder):
    (folder / "b-dat.mat").write_bytes(struct.pack("<6I", 0x1E3D4C55, 4, 11, 1, 6, 6) + IMAGES.tobytes())
    (folder / "b-cat.mat").write_bytes(struct.pack("<5I", 0x1E3D4C54, 1, 11, 1, 1) + np.int32(LABELS).tobytes())
    return "b-dat.mat", IMAGES


def write_kgsv2(folder):
    header = b"mlv2-n=11-numplanes=1-imagewidth=6-imageheight=6".ljust(1024, b"\0")
    records = [b"GO" + struct.pack("<i", i % 3) + np.packbits(IMAGES[i] > 99).tobytes() for i in range(11)]
    (folder / "b.dat").write_bytes(header + b"".join(records))
    return "b.dat", 255 * (IMAGES > 99)


def write_manifest(folder):
    pillow = pytest.importorskip("PIL.Image")
    for i, image in enumerate(IMAGES):
        pillow.fromarray(image[0]).save(folder / f"{i}.jpg")
    lines = "".join(f"{i}.jpg {label}\n" for i, label in enumerate(LABELS))
    (folder / "b.txt").write_text(f"# format=deepcl-jpeg-list-v1 planes=1 width=6 height=6\n{lines}")
    return "b.txt", np.array([[np.array(pillow.open(folder / f"{i}.jpg"))] for i in range(11)])


@pytest.mark.parametrize("write", [write_norb, write_kgsv2, write_manifest])
def test_data_formats(folder, write):
    name, images = write(folder)
    expected = layers(START, images)[-1]
    np.testing.assert_allclose(table(predict(folder, f"inputfile={name}")), expected, rtol=1e-4)
    log = train(folder, f"trainfile={name} validatefile={name} loadweights=1 numepochs=1 learningrate=0 --json")
    assert json.loads(log.splitlines()[-1])["loss"] == pytest.approx(-np.log(expected[range(11), LABELS]).sum(), 1e-5)


def test_named_sets_fill_in_the_paths(folder):
    (folder / "data/mnist").mkdir(parents=True)
    (folder / "work").mkdir()
    for split in ("train", "t10k"):
        for file in folder.glob("a-*"):
            (folder / "data/mnist" / file.name.replace("a-", f"{split}-", 1)).write_bytes(file.read_bytes())
    assert b"test accuracy: " in output(folder / "work", "deepcl_train", "dataset=mnist", "numepochs=1")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("speed=3", 2, "there is no key 'speed'"),
        ("numepochs", 2, "key=value"),
        ("batchsize=0", 2, "batchsize takes a whole number from 1"),
        ("trainer=adam", 2, "trainer is sgd, anneal"),
        ("netdef=3x", 1, "3x"),
        ("netdef=2n", 1, 'the label "2"'),
        ("weightsfile=absent/w numepochs=0", 1, "absent/w"),
        ("trainfile=absent", 1, "absent"),
        ("weightsfile=./a-images-idx3-ubyte", 1, "would overwrite the data"),
        ("netdef=3n loadweights=1", 1, f"its netdef is '{NETDEF}', not '3n'"),
        ("loadweights=1 multinet=2", 1, "a multinet of 1, not of 2"),
        ("netdef=9n-3n learningrate=1e9", 1, "no longer finite"),
    ],
)
def test_a_failed_training_leaves_the_weights_alone(folder, arguments, status, cause):
    done = launch(
        folder, "deepcl_train", "trainfile=a-images-idx3-ubyte", "batchsize=1", f"netdef={NETDEF}", *arguments.split()
    )
    assert (done.returncode, (folder / "weights.dat").read_bytes()) == (status, weights_file())
    assert cause in done.stderr.decode()


def test_a_missing_gpu_is_an_error(folder):
    done = launch(folder, "deepcl_predict", "gpuindex=99", device=None)
    assert (done.returncode, b"there is no GPU 99" in done.stderr) == (1, True)


# ---- Predicting ----

STREAM = struct.pack("<3i", 1, 6, 6) + IMAGES.astype(np.float32).tobytes()


@pytest.mark.parametrize("index", [-1, *range(7)])
def test_each_layer_as_text_and_binary_with_a_short_last_batch(folder, index):
    expected = layers(START, IMAGES)[index].reshape(11, -1)
    text = predict(folder, f"inputfile=a-images-idx3-ubyte outputlayer={index}")
    np.testing.assert_allclose(table(text), expected, rtol=1e-5, atol=1e-6)
    binary = predict(folder, f"outputlayer={index} outputformat=binary", stdin=STREAM)
    np.testing.assert_allclose(np.frombuffer(binary, np.float32), expected.ravel(), atol=1e-6)


def test_labels(folder):
    expected = layers(START, IMAGES)[-1].argmax(1)
    assert predict(folder, "writelabels=1", stdin=STREAM).split() == [b"%d" % label for label in expected]
    assert predict(folder, "writelabels=1 outputformat=binary outputfile=out", stdin=STREAM) == b""
    assert (folder / "out").read_bytes() == expected.astype(np.int32).tobytes()


def test_version_1_has_no_normalisation(folder):
    (folder / "weights.dat").write_bytes(weights_file(netdef=f"{NETDEF} trainFile=x", version=1))
    stream = STREAM[:12] + np.float32(layers(START, IMAGES)[1]).tobytes()
    np.testing.assert_allclose(table(predict(folder, stdin=stream)), layers(START, IMAGES)[-1], rtol=1e-5)


def test_weights_are_a_model_to_the_other_commands(folder):
    expected = layers(START, IMAGES)[-1]
    np.save(folder / "x.npy", IMAGES)
    data = ("--data", "a-images-idx3-ubyte")
    summary = json.loads(output(folder, "tenon", "eval", "weights.dat", *data, "--json").splitlines()[-1])
    assert summary["loss"] == pytest.approx(summed_loss(START, slice(11)) / 11, rel=1e-5)
    output(folder, "tenon", "train", "--net", "weights.dat", *data, "--epochs", "1", "--lr", "1e-12", "--out", "saved")
    for model in ("weights.dat", "saved"):
        output(folder, "tenon", "run", model, "--input", "input=x.npy", "--output-dir", ".")
        np.testing.assert_allclose(np.load(folder / "output.npy"), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("weights", "arguments", "stream", "cause"),
    [
        (weights_file()[:-4], "", STREAM, "has 46 weights, but its net needs 47"),
        (weights_file()[:900], "", STREAM, "cut short"),
        (weights_file(version=2), "", STREAM, "version 2"),
        (weights_file(netdef="9999999n-3n"), "", STREAM, "weights.dat"),
        (weights_file(), "", STREAM[:-5], "in the middle of image 11"),
        (weights_file(), "", b"", "three int32"),
        (weights_file(), "", b"\xff\xff\xff\x7f" * 3, "standard input gives the shape"),
        (weights_file(), "outputlayer=7", STREAM, "from 0 to 6"),
        (weights_file(), "outputlayer=5 writelabels=1", STREAM, "needs the softmax"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failed_prediction_leaves_the_output_alone(folder, weights, arguments, stream, cause):
    (folder / "weights.dat").write_bytes(weights)
    (folder / "out").write_text("earlier")
    done = launch(folder, "deepcl_predict", "outputfile=out", *arguments.split(), stdin=stream)
    assert done.returncode in (1, 2)
    assert cause in done.stderr.decode()
    assert [path.read_text() for path in folder.glob("out*")] == ["earlier"]
