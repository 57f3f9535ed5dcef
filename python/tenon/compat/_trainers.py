"""DeepCL's trainers. Their gradients are summed over the batch."""

from __future__ import annotations

from collections.abc import Iterator

import numpy.typing as npt

from .. import ops
from ..arrays import Array
from ..optimizers import Optimizer
from ..steps import Step
from ._net import NeuralNet, Pass
from ._support import DeepCL

# Where DeepCL has no epsilon, this one only keeps 0 / 0 from a gradient that has long been zero.
_TINY = 1e-20


class TrainingContext:
    def __init__(self, epoch: int, batch: int) -> None:
        self.epoch, self.batch = epoch, batch


class BatchResult(float):
    """A batch's loss, which also unpacks and indexes as DeepCL's `(loss, numRight)`.

    It has no length, since NumPy would then take a list of losses for a table.
    """

    numRight = 0

    def __iter__(self) -> Iterator[float]:
        return iter((float(self), self.numRight))

    def __getitem__(self, index: int) -> float:
        return (float(self), self.numRight)[index]


class Training:
    """A trainer's state for one net."""

    def __init__(self, net: NeuralNet, rule: str) -> None:
        self._rate, self._rate_now = ops.zeros((), context=net._cl.context), 0.0
        self.optimizer = Optimizer(net._params, rule, self._rate)
        self._settings: dict[str, float] = {}
        self._steps: dict[tuple[Pass, bool], tuple[Step, Array]] = {}

    def configure(self, rate: float, settings: dict[str, float]) -> None:
        if rate != self._rate_now:
            self._rate.write(rate)
            self._rate_now = rate
        if settings != self._settings:
            self.optimizer.set(**settings)
            self._settings, self._steps = dict(settings), {}

    def step(self, current: Pass, from_labels: bool) -> tuple[Step, Array]:
        """The step, and where it leaves its loss."""
        if (current, from_labels) not in self._steps:
            step, loss = current.new_step(), current.loss(from_labels)
            self.optimizer.minimize(step, loss)
            self._steps[current, from_labels] = step, step.output(loss)
        return self._steps[current, from_labels]


class Trainer:
    def __init__(self, rule: str, rate: float, **settings: float) -> None:
        self._rule, self._rate, self._settings = rule, rate, settings

    def _rate_in(self, epoch: int) -> float:
        return self._rate

    def _training(self, net: NeuralNet, epoch: int, rate_factor: float = 1) -> Training:
        if self not in net._trainings:
            net._trainings[self] = Training(net, self._rule)
        training: Training = net._trainings[self]
        training.configure(self._rate_in(epoch) * rate_factor, self._settings)
        return training

    def _train(
        self, net: NeuralNet, epoch: int, images: npt.ArrayLike, targets: npt.ArrayLike, from_labels: bool
    ) -> float:
        current = net._start(images)
        current.feed_targets(targets, from_labels)
        step, loss = self._training(net, epoch).step(current, from_labels)
        net._cl._run("train", step)
        return float(loss)

    def train(
        self, net: NeuralNet, context: TrainingContext, inputdata: npt.ArrayLike, expectedOutput: npt.ArrayLike
    ) -> float:
        """Learns from one batch, and gives its summed loss."""
        return self._train(net, context.epoch, inputdata, expectedOutput, from_labels=False)

    def trainFromLabels(
        self, net: NeuralNet, context: TrainingContext, inputdata: npt.ArrayLike, labels: npt.ArrayLike
    ) -> BatchResult:
        """Likewise, and also counts the examples that the net had right before it learnt."""
        result = BatchResult(self._train(net, context.epoch, inputdata, labels, from_labels=True))
        result.numRight = net.calcNumRight(labels)
        return result


class _RateTrainer(Trainer):
    def setLearningRate(self, learningRate: float) -> None:
        self._rate = learningRate


class _MomentumTrainer(_RateTrainer):
    def setMomentum(self, momentum: float) -> None:
        self._settings["momentum"] = momentum


class SGD(_MomentumTrainer):
    def __init__(self, cl: DeepCL, learningRate: float, momentum: float = 0) -> None:
        super().__init__("sgd", learningRate, momentum=momentum, rate_in_momentum=1)

    def setWeightDecay(self, weightDecay: float) -> None:
        self._settings["shrink"] = weightDecay


class Nesterov(_MomentumTrainer):
    def __init__(self, cl: DeepCL, learningRate: float, momentum: float = 0) -> None:
        super().__init__("nesterov", learningRate, momentum=momentum, rate_in_momentum=1)


class Adagrad(_RateTrainer):
    def __init__(self, cl: DeepCL, learningRate: float, momentum: float = 0) -> None:
        super().__init__("adagrad", learningRate, initial_squares=1e-6, epsilon=0)


class Rmsprop(_RateTrainer):
    def __init__(self, cl: DeepCL, learningRate: float, momentum: float = 0) -> None:
        super().__init__("rmsprop", learningRate, square_decay=0.9, initial_squares=1e-7, epsilon=_TINY)


class Annealer(_RateTrainer):
    def __init__(self, cl: DeepCL, learningRate: float, anneal: float = 1) -> None:
        super().__init__("sgd", learningRate)
        self._anneal = anneal

    def _rate_in(self, epoch: int) -> float:
        return self._rate * self._anneal**epoch

    def setAnneal(self, anneal: float) -> None:
        self._anneal = anneal


class Adadelta(Trainer):
    def __init__(self, cl: DeepCL, rho: float = 0.9) -> None:
        super().__init__("adadelta", 1, square_decay=rho, initial_squares=1e-7, epsilon=1e-7, legacy_epsilon=1)
