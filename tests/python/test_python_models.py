"""Fitting, scoring, saving and importing models."""

import json
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tenon


def bars(count, seed=0):
    """Noisy 6 x 6 images; the label is which of three rows is bright."""
    random = np.random.default_rng(seed)
    images, labels = random.integers(0, 100, (count, 6, 6)).astype(np.uint8), random.integers(0, 3, count)
    images[np.arange(count), 2 * labels] += 100
    return images, labels


@pytest.fixture(scope="module")
def model():
    fitted = tenon.Model("4c3z-relu-mp2-3n")
    history = fitted.fit(*bars(300), validation=bars(50, 1), epochs=6, batch=32, progress=False)
    assert [state.epoch for state in history] == [1, 2, 3, 4, 5, 6]
    assert history[-1].accuracy > 0.95
    return fitted


def test_scores_follow_from_predictions(model):
    images, labels = bars(70, 2)
    probabilities, metrics = model.predict(images, batch=32), model.evaluate(images, labels)
    assert metrics.examples == 70
    assert metrics.accuracy == pytest.approx((probabilities.argmax(1) == labels).mean())
    assert metrics.loss == pytest.approx(-np.log(probabilities[np.arange(70), labels]).mean(), rel=1e-3)
    assert_allclose(tenon.functional.softmax(model(images[:, None])), probabilities, atol=1e-5)


def test_forms_of_one_input_agree(model, tmp_path):
    images, labels = bars(20, 3)
    np.savez(tmp_path / "bars.npz", x=images, y=labels)
    forms = [images.astype(">f8"), np.asfortranarray(images), images.reshape(20, 36), images[:, None], images.tolist()]
    for form in [*forms, tmp_path / "bars.npz"]:
        assert_allclose(model.predict(form), model.predict(images), atol=1e-6)
    assert model.evaluate(images, labels.astype(float)[:, None]).loss == model.evaluate(tmp_path / "bars.npz").loss


def test_saved_model_serves_python_and_the_command(model, tmp_path):
    images, labels = bars(20, 4)
    np.savez(tmp_path / "bars.npz", x=images, y=labels)
    model.save(tmp_path / "modèle.safetensors")
    assert_allclose(tenon.load(tmp_path / "modèle.safetensors").predict(images), model.predict(images))
    command = [
        sys.executable,
        "-m",
        "tenon",
        "eval",
        "modèle.safetensors",
        "--data",
        "bars.npz",
        "--json",
        "--device",
        "host",
    ]
    summary = json.loads(subprocess.check_output(command, cwd=tmp_path).splitlines()[-1])
    assert summary["loss"] == pytest.approx(model.evaluate(images, labels).loss, rel=1e-3)


def test_wrong_input_is_refused(model, tmp_path):
    images, labels = bars(20)
    for wrong in (images.reshape(20, 4, 9), images[:, :5], images[..., None], images[:0], images[0, 0]):
        with pytest.raises(ValueError, match="shape"):
            model.predict(wrong)
    for wrong in (labels[:-1], labels - 1, labels + 0.5, labels + 3):
        with pytest.raises(ValueError, match="targets|label|class"):
            model.evaluate(images, wrong)
    with pytest.raises(TypeError, match="unknown option 'epoch'"):
        model.fit(images, labels, epoch=1)
    with pytest.raises(tenon.FormatError, match="column 5"):
        tenon.Model("4c3-rellu-3n")
    with pytest.raises(OSError, match="missing"):
        tenon.load(tmp_path / "missing")
    with pytest.raises(OSError, match="missing"):
        model.evaluate(tmp_path / "missing")


def test_regression_with_a_python_net(tmp_path):
    def net(params, x):
        return tenon.layers.dense(params, "line", x, 2)

    x = np.random.default_rng(0).standard_normal((200, 3))
    y = x @ [[1, 0], [2, -1], [0, 3]] + 0.5
    fitted = tenon.Model(net)
    fitted.fit(x, y, validation=0.2, epochs=40, batch=16, rate=0.1, weight_decay=0, progress=False)
    assert_allclose(fitted.predict(x), y, atol=0.02)
    fitted.save(tmp_path / "line.safetensors")
    assert_allclose(tenon.Model(net, weights=tmp_path / "line.safetensors").predict(x), y, atol=0.02)


def test_exceptions_pass_through_the_library():
    def fail(*_):
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        tenon.Model(fail).fit(*bars(20))
    with pytest.raises(TypeError, match="must return"):
        tenon.Model(lambda _params, _x: None).fit(*bars(20))
    with pytest.raises(ZeroDivisionError):
        tenon.Model("3n").fit(*bars(20), progress=fail)
    with pytest.raises(tenon.NumericError):
        tenon.Model("9n-9n-3n").fit(*bars(200), optimizer="sgd", rate=1e30, progress=False)


def test_progress_is_shown(capsys):
    tenon.Model("3n", members=2).fit(*bars(20), epochs=2, limit=10)
    assert "epoch 2/2: loss" in capsys.readouterr().err


@pytest.mark.parametrize("call", ["fit", "evaluate", "predict"])
def test_ctrl_c_from_another_thread(call):
    """The thread only gets to run if the GIL is released. Left alone, each call would take minutes."""
    images, labels = bars(200_000)
    slow = tenon.Model("12*(64c3z-relu)-3n")
    slow.build((1, 6, 6), 3)
    main = threading.get_ident()
    interrupter = threading.Thread(target=lambda: (time.sleep(0.5), signal.pthread_kill(main, signal.SIGINT)))
    interrupter.start()
    with pytest.raises(KeyboardInterrupt):
        getattr(slow, call)(*[images, labels][: 1 if call == "predict" else 2], batch=4)
    interrupter.join()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert slow.predict(images[:1]).shape == (1, 3)


def test_onnx_agrees_with_onnx_runtime(shared):
    runtime = pytest.importorskip("onnxruntime")
    path = shared / "onnx/ultraface/version-slim-320_simplified.onnx"
    image = np.random.default_rng(0).standard_normal((1, 3, 240, 320), np.float32)
    imported = tenon.load(path)
    outputs = imported.run(input=image)
    for name, expected in zip(
        outputs, runtime.InferenceSession(path).run(list(outputs), {"input": image}), strict=True
    ):
        assert_allclose(outputs[name], expected, atol=1e-3)


def test_caffe_lenet_reads_digits(shared):
    lenet = tenon.load(shared / "caffe/lenet/lenet.prototxt", shared / "caffe/lenet/lenet_iter_10000.caffemodel")
    images, labels = tenon.Data(shared / "mnist", "eval").read(range(100))
    assert lenet.evaluate(images / 256, labels).accuracy > 0.95
