"""DeepCL's NetLearner, as callbacks of the library's training loop."""

from __future__ import annotations

import math
import time
from typing import Any

import numpy.typing as npt

from .._library import PathLike
from .._loop import run_loop
from ._net import NeuralNet
from ._support import leading
from ._trainers import Trainer

_Examples = tuple[npt.NDArray[Any], npt.NDArray[Any]]


class NetLearner:
    """Trains in order, and scores the test set after each epoch. `accuracy` is the latest score, from 0 to 1."""

    def __init__(
        self,
        trainer: Trainer,
        neuralnet: NeuralNet,
        Ntrain: int,
        trainData: npt.ArrayLike,
        trainLabels: npt.ArrayLike,
        Ntest: int,
        testData: npt.ArrayLike,
        testLabels: npt.ArrayLike,
        batchSize: int,
    ) -> None:
        if Ntrain < 1 or Ntest < 0 or batchSize < 1:
            raise ValueError("Ntrain and batchSize must be at least 1, and Ntest at least 0")
        self._trainer, self._net, self._batch = trainer, neuralnet, batchSize
        self._given = (Ntrain, trainData, trainLabels, "training"), (Ntest, testData, testLabels, "test")
        self._sets()
        self._epochs, self._timed = 12, False
        self.accuracy = 0.0

    def _sets(self) -> list[_Examples]:
        """Read at each run, since a script may refill its buffers."""
        size = self._net.getLayer(0).getOutputCubeSize()
        return [
            (
                leading(images, count * size, f"the {name} data").reshape(count, size),
                leading(labels, count, f"the {name} labels"),
            )
            for count, images, labels, name in self._given
        ]

    def _batch_of(self, examples: _Examples, index: int, training: bool) -> _Examples:
        images, labels = (part[index * self._batch : (index + 1) * self._batch] for part in examples)
        self._net.setTraining(training)
        self._net.setBatchSize(len(labels))
        return images, labels

    def _test(self, examples: _Examples) -> int:
        """Counts the right answers."""
        right = 0
        self._net.setTraining(False)
        for index in range(math.ceil(len(examples[1]) / self._batch)):
            images, labels = self._batch_of(examples, index, training=False)
            self._net.forward(images)
            right += self._net.calcNumRight(labels)
        return right

    def setSchedule(self, numEpochs: int) -> None:
        self._epochs = numEpochs

    def setDumpTimings(self, dumpTimings: bool) -> None:
        self._timed = dumpTimings
        self._net._cl.setProfiling(dumpTimings)

    def run(self, report: PathLike | None = None) -> None:
        """`report` names an HTML page of curves, which is updated as training goes."""
        train, test = self._sets()
        count, start, loss, right = len(train[1]), 0.0, 0.0, 0

        def start_epoch(_: Any) -> None:
            nonlocal start, loss, right
            start, loss, right = time.perf_counter(), 0.0, 0

        def run_step(now: Any) -> None:
            nonlocal loss, right
            images, labels = self._batch_of(train, now.step, training=True)
            loss += self._trainer._train(self._net, now.epoch - 1, images, labels, from_labels=True)
            right += self._net.calcNumRight(labels)
            seen = now.step * self._batch + len(labels)
            now.train_loss, now.train_accuracy = loss / seen, right / seen

        def end_epoch(now: Any) -> None:
            print(f"after epoch {now.epoch} {1e3 * (time.perf_counter() - start):.0f} ms")
            print(f" training loss: {loss:g}")
            print(f" train accuracy: {right}/{count} {100 * right / count:g}%")
            passed = self._test(test)
            self.accuracy = passed / max(len(test[1]), 1)
            now.accuracy = self.accuracy if len(test[1]) else math.nan
            print(f"test accuracy: {passed}/{len(test[1])} {100 * self.accuracy:g}%", flush=True)
            if self._timed:
                self._net._cl.dumpProfiling()

        run_loop(
            self._net._params,
            {"start_epoch": start_epoch, "run_step": run_step, "end_epoch": end_epoch},
            epochs=max(self._epochs, 0),
            steps=math.ceil(count / self._batch),
            batch=self._batch,
            examples=count,
            report=report,
            title=self._net.getNetdef(),
        )
