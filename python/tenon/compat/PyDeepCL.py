"""DeepCL's Python classes, so that an old script changes only its import."""

# ruff: noqa: N999

from ._layers import ActivationLayer, ConvolutionalLayer, Layer, PoolingLayer, RandomTranslations, SoftMax
from ._makers import (
    ActivationMaker,
    ConvolutionalMaker,
    DropoutMaker,
    ForceBackpropMaker,
    FullyConnectedMaker,
    InputLayerMaker,
    LayerMaker2,
    NetdefToNet,
    NormalizationLayerMaker,
    PoolingMaker,
    RandomTranslationsMaker,
    SoftMaxMaker,
    SquareLossMaker,
)
from ._net import NeuralNet
from ._net_learner import NetLearner
from ._qlearner import QLearner, Scenario
from ._support import DeepCL, GenericLoader, RandomSingleton
from ._trainers import SGD, Adadelta, Adagrad, Annealer, Nesterov, Rmsprop, Trainer, TrainingContext

__all__ = [
    "SGD",
    "ActivationLayer",
    "ActivationMaker",
    "Adadelta",
    "Adagrad",
    "Annealer",
    "ConvolutionalLayer",
    "ConvolutionalMaker",
    "DeepCL",
    "DropoutMaker",
    "ForceBackpropMaker",
    "FullyConnectedMaker",
    "GenericLoader",
    "InputLayerMaker",
    "Layer",
    "LayerMaker2",
    "Nesterov",
    "NetLearner",
    "NetdefToNet",
    "NeuralNet",
    "NormalizationLayerMaker",
    "PoolingLayer",
    "PoolingMaker",
    "QLearner",
    "RandomSingleton",
    "RandomTranslations",
    "RandomTranslationsMaker",
    "Rmsprop",
    "Scenario",
    "SoftMax",
    "SoftMaxMaker",
    "SquareLossMaker",
    "Trainer",
    "TrainingContext",
    "floatArrayType",
    "intArrayType",
]

# Type codes for array.array.
floatArrayType, intArrayType = "f", "i"
