"""DeepCL's chainable descriptions of layers, and its netdef reader."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from ..layers import net_layers
from ..params import Params
from . import _layers
from ._support import also_named

if TYPE_CHECKING:
    from typing_extensions import Self  # in typing only from Python 3.11; checkers have it built in

    from ._net import NeuralNet


class LayerMaker2:
    def __init__(self) -> None:
        self._chosen: dict[str, Any] = {}

    @classmethod
    def instance(cls) -> Self:
        return cls()

    def _with(self, **choices: Any) -> Self:
        self._chosen.update(choices)
        return self

    def _choices(self, **defaults: Any) -> dict[str, Any]:
        return defaults | self._chosen

    def _make(self) -> _layers.Layer:
        raise TypeError("LayerMaker2 is only the base of the makers")


class _CubeMaker(LayerMaker2):
    def numPlanes(self, planes: int) -> Self:
        return self._with(planes=planes)

    def imageSize(self, size: int) -> Self:
        return self._with(size=size)


class _BiasedMaker(LayerMaker2):
    def biased(self, biased: bool = True) -> Self:
        return self._with(biased=bool(biased))


class _PaddedMaker(LayerMaker2):
    def padZeros(self, padZeros: bool = True) -> Self:
        return self._with(pad_zeros=bool(padZeros))


class InputLayerMaker(_CubeMaker):
    def _make(self) -> _layers.Layer:
        return _layers.InputLayer(**self._choices(planes=0, size=0))


class NormalizationLayerMaker(LayerMaker2):
    def translate(self, translate: float) -> Self:
        return self._with(translate=float(translate))

    def scale(self, scale: float) -> Self:
        return self._with(scale=float(scale))

    def _make(self) -> _layers.Layer:
        return _layers.NormalizationLayer(**self._choices(translate=0.0, scale=1.0))


class ConvolutionalMaker(_BiasedMaker, _PaddedMaker):
    def numFilters(self, filters: int) -> Self:
        return self._with(filters=filters)

    def filterSize(self, size: int) -> Self:
        return self._with(size=size)

    def _make(self) -> _layers.Layer:
        return _layers.ConvolutionalLayer(**self._choices(filters=0, size=0, pad_zeros=False, biased=True))


class FullyConnectedMaker(_CubeMaker, _BiasedMaker):
    def _make(self) -> _layers.Layer:
        return _layers.FullyConnectedLayer(**self._choices(planes=0, size=1, biased=True))


class PoolingMaker(_PaddedMaker):
    def poolingSize(self, size: int) -> Self:
        return self._with(size=size)

    def _make(self) -> _layers.Layer:
        return _layers.PoolingLayer(**self._choices(size=2, pad_zeros=False))


class DropoutMaker(LayerMaker2):
    def dropRatio(self, ratio: float) -> Self:
        return self._with(ratio=float(ratio))

    def _make(self) -> _layers.Layer:
        return _layers.DropoutLayer(**self._choices(ratio=0.5))


class ActivationMaker(LayerMaker2):
    def relu(self) -> Self:
        return self._with(name="relu")

    def elu(self) -> Self:
        return self._with(name="elu")

    def sigmoid(self) -> Self:
        return self._with(name="sigmoid")

    def tanh(self) -> Self:
        return self._with(name="tanh")

    def scaledTanh(self) -> Self:
        return self._with(name="scaledtanh")

    def linear(self) -> Self:
        return self._with(name="linear")

    def _make(self) -> _layers.Layer:
        return _layers.ActivationLayer(**self._choices(name="relu"))


class RandomTranslationsMaker(LayerMaker2):
    def translateSize(self, size: int) -> Self:
        return self._with(size=size)

    def _make(self) -> _layers.Layer:
        return _layers.RandomTranslations(**self._choices(size=0))


class SoftMaxMaker(LayerMaker2):
    def _make(self) -> _layers.Layer:
        return _layers.SoftMax()


class SquareLossMaker(LayerMaker2):
    def _make(self) -> _layers.Layer:
        return _layers.SquareLossLayer()


class ForceBackpropMaker(LayerMaker2):
    def _make(self) -> _layers.Layer:
        return _layers.ForceBackprop()


def _layer_of(token: str) -> _layers.Layer:
    """From a token as the library's parser writes it back."""
    biased = not token.endswith("{nobias}")
    word = token.removesuffix("{nobias}")
    if conv := re.fullmatch(r"(\d+)c(\d+)(z?)", word):
        return _layers.ConvolutionalLayer(int(conv[1]), int(conv[2]), bool(conv[3]), biased)
    if re.fullmatch(r"\d+n", word):
        return _layers.FullyConnectedLayer(int(word[:-1]), 1, biased)
    if re.fullmatch(r"mp\d+", word):
        return _layers.PoolingLayer(int(word[2:]), pad_zeros=False)
    if re.fullmatch(r"r[pt]\d+", word):
        return (_layers.RandomPatches if word[1] == "p" else _layers.RandomTranslations)(int(word[2:]))
    if word == "drop":
        return _layers.DropoutLayer(0.5)
    if word in _layers.ACTIVATIONS:
        return _layers.ActivationLayer(word)
    raise ValueError(f"{word or 'res'} is not in DeepCL's netdef language; use tenon.Model for this net")


class NetdefToNet:
    @staticmethod
    @also_named(neuralnet="net")
    def createNetFromNetdef(net: NeuralNet, netdef: str | bytes) -> bool:
        """Appends the netdef's layers, and a softmax."""
        x = net._stand_in()
        text = netdef.decode() if isinstance(netdef, bytes) else netdef
        described = net_layers(Params(context=x.context), text, x) if text else []
        for layer in [*(_layer_of(layer.token) for layer in described), _layers.SoftMax()]:
            net._append(layer)
        return True
