"""DeepCL's layers, as formulas on square images."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from .. import functional, layers, losses, ops
from ..arrays import Array
from ..params import Params

if TYPE_CHECKING:
    from ._net import NeuralNet

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": functional.relu,
    "elu": functional.elu,
    "sigmoid": ops.sigmoid,
    "tanh": ops.tanh,
    "scaledtanh": functional.scaled_tanh,
    "linear": lambda x: x,
}


def _pairs(**settings: float) -> str:
    return " ".join(f"{key}={value:{'g' if isinstance(value, float) else 'd'}}" for key, value in settings.items())


class Layer:
    """Passes its input on; the other layers change that."""

    _class_name = ""
    _token = ""

    def __init__(self) -> None:
        self._weights: list[Array] = []
        self._biased = False

    def _join(self, net: NeuralNet, index: int, x: Array) -> None:
        """Takes its place in a net, where its input has the shape of x."""
        self._net, self._index, self._input_shape = net, index, x.shape[1:]
        self._create_weights(net._params, x.shape[1:])
        self._shape = self._apply(net._params, x).shape[1:]

    def _create_weights(self, params: Params, shape: tuple[int, ...]) -> None:
        """Most layers have none."""

    def _add_weights(self, params: Params, shape: tuple[int, ...]) -> None:
        bound = math.sqrt(3 / (math.prod(shape[1:]) + self._biased))
        parts = {"weight": shape, "bias": shape[:1]} if self._biased else {"weight": shape}
        self._weights = [
            params.param(f"{self._index}.{name}", size, ("uniform", -bound, bound)) for name, size in parts.items()
        ]

    def _apply(self, params: Params, x: Array) -> Array:
        return x

    def forward(self) -> None:
        """Computes the net again from its last input, since its layers are fused."""
        self._net._forward_again()

    def backward(self) -> None:
        """Likewise for the gradients, from the last targets."""
        self._net._backward_again()

    def needsBackProp(self) -> bool:
        return any(layer._weights or isinstance(layer, ForceBackprop) for layer in self._net._layers[: self._index + 1])

    def getBiased(self) -> bool:
        return self._biased

    def getOutput(self) -> npt.NDArray[Any]:
        return self._net._output_of(self._index).numpy().reshape(-1, *self._shape)

    def getOutputCubeSize(self) -> int:
        return math.prod(self._shape)

    def getOutputPlanes(self) -> int:
        return self._shape[0]

    def getOutputSize(self) -> int:
        return self._shape[1]

    def getWeights(self) -> npt.NDArray[Any] | None:
        """Flat, with the biases last; None if the layer has none."""
        return np.concatenate([part.numpy().reshape(-1) for part in self._weights]) if self._weights else None

    def getGradWeights(self) -> npt.NDArray[Any] | None:
        """The gradients that the last backward pass found, laid out as the weights are."""
        parts = self._net._gradients_of(self._weights)
        return np.concatenate([part.numpy().reshape(-1) for part in parts]) if parts else None

    def setWeights(self, weights: npt.ArrayLike) -> None:
        values, count = np.asarray(weights).reshape(-1), sum(part.size for part in self._weights)
        if values.size != count:
            raise ValueError(f"the layer has {count} weights, but {values.size} were given")
        for part in self._weights:
            part.write(values[: part.size].reshape(part.shape))
            values = values[part.size :]

    def getClassName(self) -> str:
        return self._class_name or type(self).__name__

    def getNetdefString(self) -> str:
        return self._token

    def _details(self) -> str:
        return _pairs(outputPlanes=self._shape[0], outputSize=self._shape[1])

    def _input_and(self, **settings: float) -> str:
        return _pairs(inputPlanes=self._input_shape[0], inputSize=self._input_shape[1], **settings)

    def asString(self) -> str:
        return self.getClassName() + (f"{{ {self._details()} }}" if self._details() else "{}")


class InputLayer(Layer):
    def __init__(self, planes: int, size: int) -> None:
        super().__init__()
        if planes < 1 or size < 1:
            raise ValueError("an input layer needs numPlanes and imageSize")
        self._shape = (planes, size, size)


class ForceBackprop(Layer):
    _class_name = "ForceBackpropLayer"


class NormalizationLayer(Layer):
    def __init__(self, translate: float, scale: float) -> None:
        super().__init__()
        self._translate, self._scale = translate, scale

    def _details(self) -> str:
        return f"{super()._details()} {_pairs(translate=self._translate, scale=self._scale)}"

    def _apply(self, params: Params, x: Array) -> Array:
        return (x + self._translate) * self._scale


class ConvolutionalLayer(Layer):
    def __init__(self, filters: int, size: int, pad_zeros: bool, biased: bool) -> None:
        super().__init__()
        if filters < 1 or size < 1 or (pad_zeros and size % 2 == 0):
            raise ValueError("a convolution needs numFilters and filterSize, which must be odd with padZeros")
        self._filters, self._size, self._pad_zeros, self._biased = filters, size, pad_zeros, biased
        self._token = f"{filters}c{size}{'z' * pad_zeros}"

    def _create_weights(self, params: Params, shape: tuple[int, ...]) -> None:
        if self._size > shape[1] and not self._pad_zeros:
            raise ValueError(f"a filter of size {self._size} is larger than its input, of size {shape[1]}")
        self._add_weights(params, (self._filters, shape[0], self._size, self._size))

    def _apply(self, params: Params, x: Array) -> Array:
        return functional.conv(x, *self._weights, padding=self._size // 2 * self._pad_zeros)

    def _details(self) -> str:
        sizes = self._input_and(numFilters=self._filters, filterSize=self._size, outputSize=self._shape[1])
        return f"LayerDimensions{{ {sizes} {_pairs(padZeros=self._pad_zeros, biased=self._biased, skip=0)}}}"

    def getFilterSize(self) -> int:
        return self._size

    def getPadZeros(self) -> bool:
        return self._pad_zeros


class FullyConnectedLayer(Layer):
    def __init__(self, planes: int, size: int, biased: bool) -> None:
        super().__init__()
        if planes < 1 or size < 1:
            raise ValueError("a fully connected layer needs numPlanes and imageSize")
        self._shape, self._biased = (planes, size, size), biased
        self._token = f"{planes * size * size}n{'' if biased else '{nobias}'}"

    def _create_weights(self, params: Params, shape: tuple[int, ...]) -> None:
        self._add_weights(params, (math.prod(self._shape), math.prod(shape)))

    def _apply(self, params: Params, x: Array) -> Array:
        return functional.dense(functional.flatten(x), *self._weights).reshape(-1, self._shape)

    def _details(self) -> str:
        return _pairs(numPlanes=self._shape[0], imageSize=self._shape[1])


class PoolingLayer(Layer):
    def __init__(self, size: int, pad_zeros: bool) -> None:
        super().__init__()
        self._size, self._pad_zeros, self._token = size, pad_zeros, f"mp{size}"

    def _details(self) -> str:
        return self._input_and(poolingSize=self._size)

    def _apply(self, params: Params, x: Array) -> Array:
        return functional.max_pool(x, self._size, round_up=self._pad_zeros)

    def getPoolingSize(self) -> int:
        return self._size

    def getPadZeros(self) -> bool:
        return self._pad_zeros


class ActivationLayer(Layer):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._token = name

    def _details(self) -> str:
        return self._token.upper()

    def _apply(self, params: Params, x: Array) -> Array:
        return ACTIVATIONS[self._token](x)

    def getActivation(self) -> str:
        return self._token


class DropoutLayer(Layer):
    def __init__(self, ratio: float) -> None:
        super().__init__()
        self._ratio, self._token = ratio, "drop"

    def _details(self) -> str:
        return _pairs(dropRatio=self._ratio)

    def _apply(self, params: Params, x: Array) -> Array:
        """Training keeps values as they are, and testing scales them by the share that is kept."""
        return layers.dropout(params, x, self._ratio) * (1 - self._ratio)


class RandomTranslations(Layer):
    def __init__(self, size: int) -> None:
        super().__init__()
        self._size, self._token = size, f"rt{size}"

    def _details(self) -> str:
        return self._input_and(translateSize=self._size)

    def _apply(self, params: Params, x: Array) -> Array:
        return layers.random_shift(params, x, self._size)

    def getOutputCubeSize(self) -> int:
        """Of the whole batch, once it has a size: DeepCL counts so in this layer alone, and its tests expect it."""
        return super().getOutputCubeSize() * max(self._net._batch, 1)

    def getTranslationSize(self) -> int:
        return self._size


class RandomPatches(Layer):
    def __init__(self, size: int) -> None:
        super().__init__()
        self._size, self._token = size, f"rp{size}"

    def _details(self) -> str:
        return self._input_and(patchSize=self._size)

    def _apply(self, params: Params, x: Array) -> Array:
        return layers.random_crop(params, x, self._size)


class SquareLossLayer(Layer):
    def _details(self) -> str:
        return ""

    def _loss(self, x: Array, targets: Array) -> Array:
        """Summed over the batch. x is the layer's input."""
        if targets.dtype == "i32":
            raise TypeError("a net that ends in a square loss needs expected outputs, not labels")
        return losses.squared(functional.flatten(x), targets, reduction="sum") * 0.5


class SoftMax(Layer):
    _class_name = "SoftMaxLayer"

    def _apply(self, params: Params, x: Array) -> Array:
        if x.shape[2] != 1:
            raise ValueError(
                f"a softmax needs images of size 1, not {x.shape[2]}; put a fully connected layer before it"
            )
        return functional.softmax(x, 1)

    def _loss(self, x: Array, targets: Array) -> Array:
        return losses.cross_entropy(functional.flatten(x), targets, reduction="sum")

    def _details(self) -> str:
        return _pairs(perPlane=0, numPlanes=self._shape[0], imageSize=self._shape[1])

    def getBatchSize(self) -> int:
        return self._net._batch

    def getLabels(self) -> npt.NDArray[np.int32]:
        output = self.getOutput()
        return np.asarray(output.reshape(len(output), -1).argmax(1), np.int32)
