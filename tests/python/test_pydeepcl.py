"""Scripts written for PyDeepCL."""

import array
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tenon.compat import PyDeepCL

IMAGES = np.random.default_rng(0).standard_normal((4, 9)).astype(np.float32)
LABELS = np.array([0, 1, 1, 0], np.int32)


@pytest.fixture
def cl():
    PyDeepCL.RandomSingleton.seed(1)
    return PyDeepCL.DeepCL()


def net_of(cl, *makers, size=3):
    net = PyDeepCL.NeuralNet(cl, 1, size)
    for maker in makers:
        net.addLayer(maker)
    net.setBatchSize(4)
    return net


def dense(outputs):
    return PyDeepCL.FullyConnectedMaker().numPlanes(outputs).imageSize(1).biased()


def test_net_learner_learns_mnist(script, shared, device):
    source = f"""
        import array
        from tenon.compat import PyDeepCL

        PyDeepCL.RandomSingleton.seed(0)
        cl = PyDeepCL.DeepCL()
        net = PyDeepCL.NeuralNet(cl, 1, 28)
        net.addLayer(PyDeepCL.NormalizationLayerMaker().translate(-0.5).scale(1 / 255.0))
        PyDeepCL.NetdefToNet.createNetFromNetdef(net, "rt2-8c5z-relu-mp2-16c5z-relu-mp3-150n-tanh-10n")
        print(net.asString())
        path = "{shared}/mnist/t10k-images-idx3-ubyte.gz"
        assert PyDeepCL.GenericLoader.getDimensions(path) == (10000, 1, 28)
        N = 1280
        images, labels = array.array("f", [0] * (N * 28 * 28)), array.array("i", [0] * N)
        PyDeepCL.GenericLoader.load(path, images, labels, 0, N)
        assert labels[:3].tolist() == [7, 2, 1] and max(images) == 255
        learner = PyDeepCL.NetLearner(PyDeepCL.SGD(cl, 0.002, 0), net, N, images, labels, N, images, labels, 128)
        learner.setSchedule(12)
        learner.run()
    """
    printed = script(source, TENON_DEVICE=device)
    assert "layer 12:SoftMaxLayer" in printed
    assert float(printed.split()[-1].rstrip("%")) > 90


def test_net_learner_takes_the_steps_of_a_hand_written_loop(tmp_path, monkeypatch):
    def start():
        PyDeepCL.RandomSingleton.seed(1)
        cl = PyDeepCL.DeepCL()
        return PyDeepCL.Annealer(cl, 0.1, 0.5), net_of(cl, dense(2), PyDeepCL.SoftMaxMaker())

    trainer, expected = start()
    for epoch in range(2):
        for batch in slice(0, 3), slice(3, 4):
            expected.setBatchSize(len(LABELS[batch]))
            trainer.trainFromLabels(expected, PyDeepCL.TrainingContext(epoch, 0), IMAGES[batch], LABELS[batch])
    trainer, net = start()
    learner = PyDeepCL.NetLearner(trainer, net, 4, IMAGES, LABELS, 4, IMAGES, LABELS, 3)
    learner.setSchedule(2)
    learner.run(report=tmp_path / "report.html")
    assert_array_equal(net.getLayer(1).getWeights(), expected.getLayer(1).getWeights())
    assert f"<b>{learner.accuracy:.2%}</b>validation accuracy" in (tmp_path / "report.html").read_text()
    monkeypatch.setattr(net, "forward", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        learner.run()


def test_net_learner_resumes_exactly_after_ctrl_c(tmp_path, monkeypatch, capsys):
    def start(seed, batch=1):
        PyDeepCL.RandomSingleton.seed(seed)
        cl = PyDeepCL.DeepCL()
        net = net_of(cl, dense(2), PyDeepCL.SoftMaxMaker())
        learner = PyDeepCL.NetLearner(PyDeepCL.SGD(cl, 0.1, 0.9), net, 4, IMAGES, LABELS, 4, IMAGES, LABELS, batch)
        learner.setSchedule(2)
        return net, learner

    def losses():
        return [line for line in capsys.readouterr().out.splitlines() if "loss" in line]

    expected, learner = start(1)
    learner.run()
    expected_losses, out = losses(), tmp_path / "run.safetensors"
    net, learner = start(1)
    monkeypatch.setattr(net, "calcNumRight", lambda _: signal.raise_signal(signal.SIGINT) or 0)
    with pytest.raises(KeyboardInterrupt):
        learner.run(out=out, resume=True)
    assert not losses()
    net, learner = start(2)
    learner.run(out=out, resume=True)
    assert losses() == expected_losses
    assert_array_equal(net.getLayer(1).getWeights(), expected.getLayer(1).getWeights())
    with pytest.raises(ValueError, match=r"run\.safetensors: it was trained on 4 examples in batches of 1"):
        start(1, batch=3)[1].run(out=out, resume=True)


def test_forward_and_backward_match_numpy(cl):
    net = net_of(cl, PyDeepCL.NormalizationLayerMaker().translate(1).scale(0.5), dense(2), PyDeepCL.SoftMaxMaker())
    layer, weights = net.getLayer(2), np.linspace(-1, 1, 20) ** 3
    layer.setWeights(array.array("d", weights))
    net.forward(array.array("f", [*IMAGES.flat, 99]))
    inputs = (IMAGES + 1) * 0.5
    scores = inputs @ weights[:18].reshape(2, 9).T + weights[18:]
    probabilities = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
    assert_allclose(layer.getOutput()[..., 0, 0], scores, rtol=1e-5)
    assert_allclose(net.getOutput()[..., 0, 0], probabilities, rtol=1e-5)
    assert_array_equal(net.getLastLayer().getLabels(), scores.argmax(1))
    assert net.calcNumRight(LABELS) == (scores.argmax(1) == LABELS).sum()

    errors = probabilities - np.eye(2)[LABELS]
    for backward, targets in ((net.backwardFromLabels, LABELS), (net.backward, np.eye(2)[LABELS])):
        backward(targets)
        assert_allclose(layer.getGradWeights(), [*(errors.T @ inputs).flat, *errors.sum(0)], atol=1e-5)
    assert_allclose(layer.getWeights(), weights, rtol=1e-6)


def momentum(w, g, state, _epoch):
    state["v"] = 0.5 * state.get("v", 0) - 0.01 * g(w)
    return (w + state["v"]) * (1 - 0.1)


def nesterov(w, g, state, _epoch):
    """`w` is the point that is looked ahead to."""
    before = state.get("v", 0)
    state["v"] = 0.5 * before - 0.01 * g(w)
    return w - 0.5 * before + 1.5 * state["v"]


def adagrad(w, g, state, _epoch):
    state["s"] = state.get("s", 1e-6) + g(w) ** 2
    return w - 0.01 * g(w) / np.sqrt(state["s"])


def rmsprop(w, g, state, _epoch):
    state["s"] = 0.9 * state.get("s", 1e-7) + 0.1 * g(w) ** 2
    return w - 0.01 * g(w) / np.sqrt(state["s"])


def adadelta(w, g, state, _epoch):
    state["s"] = 0.8 * state.get("s", 1e-7) + 0.2 * g(w) ** 2
    delta = -g(w) * np.sqrt(state.get("u", 1e-7) / (state["s"] + 1e-7))
    state["u"] = 0.8 * state.get("u", 1e-7) + 0.2 * delta**2
    return w + delta


def decaying_sgd(cl):
    sgd = PyDeepCL.SGD(cl, 1)
    sgd.setLearningRate(0.01)
    sgd.setMomentum(0.5)
    sgd.setWeightDecay(0.1)
    return sgd


TRAINERS = {
    "sgd": (decaying_sgd, momentum),
    "nesterov": (lambda cl: PyDeepCL.Nesterov(cl, 0.01, 0.5), nesterov),
    "annealer": (lambda cl: PyDeepCL.Annealer(cl, 0.01, 0.5), lambda w, g, _, epoch: w - 0.01 * 0.5**epoch * g(w)),
    "adagrad": (lambda cl: PyDeepCL.Adagrad(cl, 0.01), adagrad),
    "rmsprop": (lambda cl: PyDeepCL.Rmsprop(cl, 0.01), rmsprop),
    "adadelta": (lambda cl: PyDeepCL.Adadelta(cl, 0.8), adadelta),
}


@pytest.mark.parametrize("name", TRAINERS)
def test_trainers_follow_deepcl_with_summed_gradients(cl, name):
    net = net_of(cl, dense(1).biased(False), PyDeepCL.SquareLossMaker())
    trainer, rule, state = TRAINERS[name][0](cl), TRAINERS[name][1], {}
    weights = net.getLayer(1).getWeights().astype(float)
    for epoch in range(5):
        loss = trainer.train(net, PyDeepCL.TrainingContext(epoch, 0), IMAGES, LABELS)
        assert loss == pytest.approx(((IMAGES @ weights - LABELS) ** 2).sum() / 2, rel=1e-5)
        weights = rule(weights, lambda w: IMAGES.T @ (IMAGES @ w - LABELS), state, epoch)
    assert_allclose(net.getLayer(1).getWeights(), weights, atol=1e-6)


def test_layers_describe_themselves(cl):
    conv = PyDeepCL.ConvolutionalMaker.instance().numFilters(2).filterSize(3).padZeros()
    net = net_of(
        cl,
        PyDeepCL.RandomTranslationsMaker().translateSize(1),
        conv,
        PyDeepCL.ActivationMaker().scaledTanh(),
        PyDeepCL.PoolingMaker().poolingSize(2).padZeros(),
        size=5,
    )
    assert PyDeepCL.NetdefToNet.createNetFromNetdef(net, "2*(3c2{elu})-drop-4n{nobias}")
    assert net.getNetdef() == "rt1-2c3z-scaledtanh-mp2-3c2-elu-3c2-elu-drop-4n{nobias}"
    layers = [net.getLayer(index) for index in range(net.getNumLayers())]
    assert [layer.getOutputSize() for layer in layers] == [5, 5, 5, 5, 3, 2, 2, 1, 1, 1, 1, 1]
    assert [layer.needsBackProp() for layer in layers[:4]] == [False, False, True, True]
    assert (layers[1].getTranslationSize(), layers[2].getFilterSize(), layers[4].getPoolingSize()) == (1, 3, 2)
    assert (layers[3].getActivation(), layers[4].getClassName()) == ("scaledtanh", "PoolingLayer")
    assert (layers[2].getWeights().size, layers[3].getWeights(), layers[10].getBiased()) == (20, None, False)
    assert cl.getComputeUnits() >= 1


def test_printing_a_net_gives_deepcls_words(cl):
    net = net_of(cl, PyDeepCL.NormalizationLayerMaker().translate(-2).scale(1 / 255), size=8)
    net.addLayer(layerMaker=PyDeepCL.ActivationMaker())
    PyDeepCL.NetdefToNet.createNetFromNetdef(neuralnet=net, netdef=b"RT1-rp6-2c3z-mp2-drop-4n")
    net.addLayer(PyDeepCL.SquareLossMaker())
    details = [
        "InputLayer{ outputPlanes=1 outputSize=8 }",
        "NormalizationLayer{ outputPlanes=1 outputSize=8 translate=-2 scale=0.00392157 }",
        "ActivationLayer{ RELU }",
        "RandomTranslations{ inputPlanes=1 inputSize=8 translateSize=1 }",
        "RandomPatches{ inputPlanes=1 inputSize=8 patchSize=6 }",
        (
            "ConvolutionalLayer{ LayerDimensions{ inputPlanes=1 inputSize=6 numFilters=2 filterSize=3 outputSize=6 "
            "padZeros=1 biased=1 skip=0} }"
        ),
        "PoolingLayer{ inputPlanes=2 inputSize=6 poolingSize=2 }",
        "DropoutLayer{ dropRatio=0.5 }",
        "FullyConnectedLayer{ numPlanes=4 imageSize=1 }",
        "SoftMaxLayer{ perPlane=0 numPlanes=4 imageSize=1 }",
        "SquareLossLayer{}",
    ]
    assert str(net).splitlines() == [f"layer {index}:{text}" for index, text in enumerate(details)]
    assert [net.getLayer(index).getOutputCubeSize() for index in (2, 3, 5)] == [64, 4 * 64, 72]


@pytest.mark.parametrize("netdef", ["", b""])
def test_an_empty_netdef_is_a_softmax(cl, netdef):
    net = net_of(cl, dense(2))
    assert PyDeepCL.NetdefToNet.createNetFromNetdef(net, netdef)
    assert (net.getNumLayers(), net.getLastLayer().getClassName()) == (3, "SoftMaxLayer")


def test_train_from_labels_gives_the_loss_and_the_number_right(cl):
    net, labels = net_of(cl, dense(2), PyDeepCL.SoftMaxMaker()), array.array(PyDeepCL.intArrayType, LABELS)
    images = array.array(PyDeepCL.floatArrayType, IMAGES.flat)
    net.forward(images)
    before = net.getOutput().reshape(4, 2)
    result = PyDeepCL.SGD(cl, 1).trainFromLabels(net, PyDeepCL.TrainingContext(0, 0), images, labels)
    loss, right = result
    assert loss == pytest.approx(-np.log(before[range(4), LABELS]).sum(), rel=1e-5)
    assert right == result[1] == (before.argmax(1) == LABELS).sum() < 4
    assert result[0] == result == 0 + result == np.mean([result, result]) == loss
    assert (f"{result:.3f}", np.array([result]).dtype) == (f"{loss:.3f}", np.float64)


def test_dropout_keeps_its_draws_until_the_next_forward(cl):
    net, ones = net_of(cl, PyDeepCL.DropoutMaker().dropRatio(0.25), PyDeepCL.ForceBackpropMaker(), size=9), np.ones(324)
    net.forward(ones)
    assert_allclose(net.getOutput(), 0.75)
    net.setTraining(True)
    net.forward(ones)
    first = net.getOutput()
    assert_allclose(np.unique(first), [0, 1], atol=1e-6)
    assert_array_equal(net.getLayer(1).getOutput(), first)
    net.forward(ones)
    assert (net.getOutput() != first).any()


def test_lengths_are_checked(cl, fashion):
    net, sgd = net_of(cl, dense(2), PyDeepCL.SoftMaxMaker()), PyDeepCL.SGD(cl, 0.1)
    net.forward(IMAGES)
    path = str(fashion / "t10k-images-idx3-ubyte.gz")
    mistakes = [
        (lambda: net.forward(IMAGES[:3]), "27 values, but 36"),
        (lambda: net.calcNumRight(LABELS[:3]), "3 values, but 4"),
        (lambda: net.backward(np.zeros(7)), "7 values, but 8"),
        (lambda: net.backwardFromLabels(LABELS + 1), "from 0 to 1"),
        (lambda: net.getLayer(1).setWeights(np.zeros(21)), "20 weights, but 21"),
        (lambda: PyDeepCL.NetLearner(sgd, net, 5, IMAGES, LABELS, 4, IMAGES, LABELS, 2), "36 values, but 45"),
        (lambda: PyDeepCL.GenericLoader.load(path, np.zeros(784), np.zeros(2), 0, 2), "784 values, but 1568"),
        (lambda: PyDeepCL.GenericLoader.load(path, np.zeros(1568), None, 9999, 2), "has 10000 examples"),
        (lambda: PyDeepCL.NetdefToNet.createNetFromNetdef(net_of(cl), "2c4-2n"), "larger than its input"),
    ]
    for mistake, message in mistakes:
        with pytest.raises(ValueError, match=message):
            mistake()


class Corridor(PyDeepCL.Scenario):
    """Nine places in a row, with the goal in the middle."""

    def __init__(self):
        super().__init__()
        self.place, self.games = 0, 0

    def getPerceptionSize(self):
        return 3

    def getPerceptionPlanes(self):
        return 1

    def getNumActions(self):
        return 2

    def getPerception(self):
        return array.array("f", [place == self.place for place in range(9)])

    def act(self, index):
        self.place = min(max(self.place + 2 * index - 1, 0), 8)
        return 1 if self.hasFinished() else -0.1

    def hasFinished(self):
        return self.place == 4

    def reset(self):
        self.net.forward(self.getPerception())  # as DeepCL's example does, to show the values
        self.games += 1
        self.place = 8 * (self.games % 2)
        if self.games == 150:
            raise SystemExit


def test_q_learning(cl):
    net = PyDeepCL.NeuralNet(cl, 1, 3)
    net.addLayer(dense(2).biased(False))
    net.addLayer(PyDeepCL.SquareLossMaker())
    learner = PyDeepCL.QLearner(PyDeepCL.SGD(cl, 0.05), Corridor(), net)
    learner.setLambda(0.8)
    learner.setMaxSamples(16)
    learner.setEpsilon(0.3)
    with pytest.raises(SystemExit):
        learner.run()
    net.setBatchSize(8)
    net.forward(np.delete(np.eye(9), 4, 0))
    values = net.getOutput().reshape(8, 2)
    assert_array_equal(values.argmax(1), [1, 1, 1, 1, 0, 0, 0, 0])
    assert_allclose(values[2:6].max(1), [0.7, 1, 1, 0.7], atol=0.02)
