"""DeepCL's NetLearner, as callbacks of the library's training loop."""

from __future__ import annotations

import math
import os
import time
from typing import Any

import numpy.typing as npt

from .._library import PathLike
from .._loop import run_loop
from ..arrays import Array
from . import _checkpoint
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

    def _state(self, train: _Examples) -> dict[str, Array]:
        """All that training changes. Some of it only exists once a step is built."""
        net = self._net
        self._batch_of(train, 0, training=True)
        training = self._trainer._training(net, 0)
        training.step(net._pass(), from_labels=True)
        return {**net._params, **{f"trainer.{name}": x for name, x in training.optimizer.state.items()}}

    def setSchedule(self, numEpochs: int) -> None:
        self._epochs = numEpochs

    def setDumpTimings(self, dumpTimings: bool) -> None:
        self._timed = dumpTimings
        self._net._cl.setProfiling(dumpTimings)

    def run(
        self,
        report: PathLike | None = None,
        *,
        out: PathLike | None = None,
        resume: bool = False,
        checkpoint_seconds: float = 0,
    ) -> None:
        """`report` names an HTML page of curves, which is updated as training goes.

        `out` names a checkpoint, which is written after each epoch, on Ctrl-C and every `checkpoint_seconds`. With
        `resume`, the run goes on from that file if it exists.
        """
        if out is None and (resume or checkpoint_seconds):
            raise ValueError("resume and checkpoint_seconds need `out`")
        train, test = self._sets()
        count, start = len(train[1]), 0.0
        at, state = _checkpoint.Position(count, self._batch), {} if out is None else self._state(train)
        if out is not None and resume and os.path.exists(out):
            at = _checkpoint.restore(out, state, at)
            self.accuracy = at.accuracy

        def start_epoch(_: Any) -> None:
            nonlocal start
            start = time.perf_counter()

        def run_step(now: Any) -> None:
            images, labels = self._batch_of(train, now.step, training=True)
            at.loss += self._trainer._train(self._net, at.epoch, images, labels, from_labels=True)
            at.right += self._net.calcNumRight(labels)
            at.step += 1
            seen = now.step * self._batch + len(labels)
            now.train_loss, now.train_accuracy = at.loss / seen, at.right / seen

        def save(_: Any) -> None:
            if out is not None:
                _checkpoint.save(out, state, at)

        def end_epoch(now: Any) -> None:
            nonlocal at
            print(f"after epoch {now.epoch} {1e3 * (time.perf_counter() - start):.0f} ms")
            print(f" training loss: {at.loss:g}")
            print(f" train accuracy: {at.right}/{count} {100 * at.right / count:g}%")
            passed = self._test(test)
            self.accuracy = passed / max(len(test[1]), 1)
            now.accuracy = self.accuracy if len(test[1]) else math.nan
            print(f"test accuracy: {passed}/{len(test[1])} {100 * self.accuracy:g}%", flush=True)
            at = _checkpoint.Position(count, self._batch, at.epoch + 1, accuracy=self.accuracy)
            if self._timed:
                self._net._cl.dumpProfiling()

        run_loop(
            self._net._params,
            {"start_epoch": start_epoch, "run_step": run_step, "end_epoch": end_epoch, "save": save},
            epochs=max(self._epochs, 0),
            steps=math.ceil(count / self._batch),
            batch=self._batch,
            examples=count,
            epoch=at.epoch,
            step=at.step,
            checkpoint_seconds=checkpoint_seconds,
            report=report,
            title=self._net.getNetdef(),
        )
