"""DeepCL's NeuralNet: a list of layers, compiled for each batch size and mode that it is run in."""

from __future__ import annotations

import functools
import math
import weakref
from typing import Any

import numpy as np
import numpy.typing as npt

from .. import ops
from ..arrays import Array
from ..params import Params
from ..steps import Step
from ._layers import InputLayer, Layer, SoftMax, SquareLossLayer
from ._makers import InputLayerMaker, LayerMaker2
from ._support import DeepCL, RandomSingleton, also_named, leading


class Pass:
    """The net's formulas at one batch size and in one mode, with the arrays that feed them."""

    def __init__(self, net: NeuralNet, batch: int, training: bool) -> None:
        context = net._params.context
        self._last = net.getLastLayer()
        self.input = ops.zeros((batch, *net._layers[0]._shape), context=context)
        net._params.begin(training)
        self.outputs = net._formulas(self.input)
        # Random layers draw anew only when this runs, so a backward pass sees the draws of its forward pass.
        self.redraw = Step(context)
        net._params.commit(self.redraw)
        self.is_random = training and "random.step" in net._params
        self.result = ops.zeros(self.outputs[-1].shape, context=context)
        self._labels = ops.zeros(batch, "i32", context)
        self._expected = ops.zeros((batch, math.prod(self._last._shape)), context=context)
        self.backward: dict[bool, tuple[Step, list[Array]]] = {}

    def new_step(self) -> Step:
        """A step that leaves the net's output in `result`."""
        step = Step(self.input.context)
        step.assign(self.result, self.outputs[-1])
        return step

    @functools.cached_property
    def forward(self) -> Step:
        return self.new_step()

    def feed(self, images: npt.ArrayLike) -> None:
        self.input.write(leading(images, self.input.size, "the input").reshape(self.input.shape))
        if self.is_random:
            self.redraw.run()

    def feed_targets(self, targets: npt.ArrayLike, are_labels: bool) -> None:
        stored = self._labels if are_labels else self._expected
        values = leading(targets, stored.size, "labels" if are_labels else "the expected output")
        classes = self._expected.shape[1]
        if are_labels and not np.all((values >= 0) & (values < classes)):
            raise ValueError(f"labels must be from 0 to {classes - 1}")
        stored.write(values.reshape(stored.shape))

    def loss(self, from_labels: bool) -> Array:
        if not isinstance(self._last, SoftMax | SquareLossLayer):
            raise TypeError("the last layer must be a softmax or a square loss")
        return self._last._loss(self.outputs[-2], self._labels if from_labels else self._expected)


class NeuralNet:
    def __init__(self, cl: DeepCL, planes: int | None = None, size: int | None = None) -> None:
        self._cl = cl
        self._params = Params(math.floor(RandomSingleton.uniform() * 2**53), cl.context)
        self._layers: list[Layer] = []
        self._batch, self._training = 0, False
        self._passes: dict[tuple[int, bool], Pass] = {}
        self._last_pass: Pass | None = None
        self._from_labels: bool | None = None
        self._gradients: dict[int, Array] = {}
        self._trainings: weakref.WeakKeyDictionary[object, Any] = weakref.WeakKeyDictionary()
        if planes is not None or size is not None:
            self.addLayer(InputLayerMaker().numPlanes(planes or 0).imageSize(size or 0))

    def _stand_in(self) -> Array:
        """An array in the shape of the next layer's input."""
        return ops.full((1, *self.getLastLayer()._shape), 0, context=self._cl.context)

    def _append(self, layer: Layer) -> None:
        if isinstance(layer, InputLayer) == bool(self._layers):
            raise ValueError("the first layer, and no other, must be an input layer")
        x = self._stand_in() if self._layers else ops.full((1, *layer._shape), 0, context=self._cl.context)
        self._params.begin(training=False)
        layer._join(self, len(self._layers), x)
        self._layers.append(layer)
        self._passes, self._last_pass = {}, None

    def _formulas(self, x: Array) -> list[Array]:
        outputs = []
        for layer in self._layers:
            x = layer._apply(self._params, x)
            outputs.append(x)
        return outputs

    def _pass(self) -> Pass:
        """For the current batch size and mode."""
        if self._batch < 1:
            raise ValueError("call setBatchSize first")
        key = self._batch, self._training
        if key not in self._passes:
            self._passes[key] = Pass(self, *key)
        return self._passes[key]

    def _start(self, images: npt.ArrayLike) -> Pass:
        """That pass, fed with these images."""
        current = self._pass()
        current.feed(images)
        self._last_pass = current
        return current

    def _current(self) -> Pass:
        if self._last_pass is None:
            raise ValueError("call forward first")
        return self._last_pass

    def _output_of(self, index: int) -> Array:
        """Only the last layer's is kept; the others are computed when they are asked for."""
        current = self._current()
        return current.result if index == len(self._layers) - 1 else current.outputs[index]

    def _forward_again(self) -> None:
        self._cl._run("forward", self._current().forward)

    def _backward_again(self) -> None:
        current, weights = self._current(), [part for layer in self._layers for part in layer._weights]
        if self._from_labels is None:
            raise ValueError("call backward or backwardFromLabels on the net first")
        if self._from_labels not in current.backward:
            step, slopes = Step(self._cl.context), ops.gradients(current.loss(self._from_labels), weights)
            current.backward[self._from_labels] = step, [step.output(slope) for slope in slopes]
        step, slopes = current.backward[self._from_labels]
        self._cl._run("backward", step)
        self._gradients = dict(zip(map(id, weights), slopes, strict=True))

    def _gradients_of(self, weights: list[Array]) -> list[Array]:
        if any(id(part) not in self._gradients for part in weights):
            raise ValueError("call backward or backwardFromLabels on the net first")
        return [self._gradients[id(part)] for part in weights]

    def _backward(self, targets: npt.ArrayLike, from_labels: bool) -> None:
        self._current().feed_targets(targets, from_labels)
        self._from_labels = from_labels
        self._backward_again()

    @also_named(layerMaker="maker")
    def addLayer(self, maker: LayerMaker2) -> None:
        self._append(maker._make())

    def setBatchSize(self, batchSize: int) -> None:
        if batchSize < 1:
            raise ValueError("the batch size must be at least 1")
        self._batch = batchSize

    def setTraining(self, training: bool) -> None:
        self._training = bool(training)

    def forward(self, images: npt.ArrayLike) -> None:
        self._start(images)
        self._forward_again()

    def backward(self, expectedOutput: npt.ArrayLike) -> None:
        """Finds the gradients of the last forward pass. Only trainers change weights."""
        self._backward(expectedOutput, from_labels=False)

    def backwardFromLabels(self, labels: npt.ArrayLike) -> None:
        self._backward(labels, from_labels=True)

    def calcNumRight(self, labels: npt.ArrayLike) -> int:
        output = self.getOutput()
        return int(np.sum(output.reshape(len(output), -1).argmax(1) == leading(labels, len(output), "labels")))

    def getOutput(self) -> npt.NDArray[Any]:
        return self.getLastLayer().getOutput()

    def getLayer(self, index: int) -> Layer:
        if not -len(self._layers) <= index < len(self._layers):
            raise IndexError(f"layer {index} not found")
        return self._layers[index]

    def getLastLayer(self) -> Layer:
        if not self._layers:
            raise ValueError("the net has no layers; add an input layer first")
        return self._layers[-1]

    def getNumLayers(self) -> int:
        return len(self._layers)

    def getNetdef(self) -> str:
        return "-".join(filter(None, (layer.getNetdefString() for layer in self._layers)))

    def asString(self) -> str:
        return "".join(f"layer {index}:{layer.asString()}\n" for index, layer in enumerate(self._layers))

    def __str__(self) -> str:
        return self.asString()
