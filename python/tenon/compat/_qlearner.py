"""DeepCL's Q-learner, on the library's."""

from __future__ import annotations

import itertools

import numpy.typing as npt

from .. import qlearning
from ._net import NeuralNet
from ._support import leading
from ._trainers import Trainer

_REPLAY_VALUES = 2**27  # of perceptions; DeepCL's history has no bound


class Scenario:
    """A world for QLearner, which sets `net`; subclasses define all of these."""

    net: NeuralNet

    def getPerceptionSize(self) -> int:
        raise NotImplementedError

    def getPerceptionPlanes(self) -> int:
        raise NotImplementedError

    def getPerception(self) -> npt.ArrayLike:
        raise NotImplementedError

    def getNumActions(self) -> int:
        raise NotImplementedError

    def act(self, index: int) -> float:
        """Gives the reward."""
        raise NotImplementedError

    def hasFinished(self) -> bool:
        raise NotImplementedError

    def reset(self) -> None:
        raise NotImplementedError


class QLearner:
    def __init__(self, sgd: Trainer, scenario: Scenario, net: NeuralNet) -> None:
        self._trainer, self._scenario, self._net = sgd, scenario, net
        scenario.net = net
        size = scenario.getPerceptionSize()
        shape, self._samples = (scenario.getPerceptionPlanes(), size, size), 32
        if shape != net.getLayer(0)._shape:
            raise ValueError(
                f"the scenario's perceptions have shape {shape}, but the net takes {net.getLayer(0)._shape}"
            )
        self._size = net.getLayer(0).getOutputCubeSize()
        self._learner = qlearning.QLearner(
            sgd._training(net, 0).optimizer,
            lambda _params, x: net._formulas(x)[-1],
            shape,
            scenario.getNumActions(),
            memory=min(max(_REPLAY_VALUES // self._size, 1), 1_000_000),
            target_period=0,
        )
        self._reward, self._was_reset = 0.0, False

    def setLambda(self, thislambda: float) -> None:
        self._learner.set(discount=thislambda)

    def setMaxSamples(self, maxSamples: int) -> None:
        self._learner.set(batch=maxSamples)
        self._samples = maxSamples

    def setEpsilon(self, epsilon: float) -> None:
        self._learner.set(exploration=epsilon)

    def run(self, numSteps: int | None = None) -> None:
        """Acts and learns: for ever, unless `numSteps` is given or the scenario raises an exception."""
        self._net.setBatchSize(self._net._batch or 1)  # as in DeepCL, the scenario can run the net on a perception
        for _ in itertools.count() if numSteps is None else range(numSteps):
            # The learner's loss is a mean, where DeepCL's is a sum.
            self._trainer._training(self._net, 0, rate_factor=self._samples)
            perception = leading(self._scenario.getPerception(), self._size, "the perception")
            self._reward = self._scenario.act(self._learner.step(self._reward, self._was_reset, perception))
            self._was_reset = bool(self._scenario.hasFinished())
            if self._was_reset:
                self._scenario.reset()
