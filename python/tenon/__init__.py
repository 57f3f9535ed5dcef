"""Tenon: deep learning on any OpenCL device."""

from . import functional, layers, losses
from ._version import __version__
from .arrays import Array, array
from .contexts import Context, Device, default_context, devices, use
from .data import Data
from .errors import ArgumentError, DeviceError, FileError, ForkError, FormatError, NumericError, OutOfMemoryError, TenonError, UnsupportedError
from .models import Metrics, Model, load
from .ops import arange, atan2, broadcast_to, ceil, clamp, concat, cos, erf, exp, expm1, floor, from_dlpack, full, gradient, gradients, log, log1p, maximum, minimum, pad, random_key, random_normal, random_uniform, round, rsqrt, scatter_add, sigmoid, sign, sin, sqrt, square, stop_gradient, take, take_along_axis, tanh, unfold, where, zeros
from .optimizers import Optimizer
from .params import Params
from .progress import Progress
from .qlearning import QLearner
from .steps import Step

__all__ = ['ArgumentError', 'Array', 'Context', 'Data', 'Device', 'DeviceError', 'FileError', 'ForkError', 'FormatError', 'Metrics', 'Model', 'NumericError', 'Optimizer', 'OutOfMemoryError', 'Params', 'Progress', 'QLearner', 'Step', 'TenonError', 'UnsupportedError', '__version__', 'arange', 'array', 'atan2', 'broadcast_to', 'ceil', 'clamp', 'concat', 'cos', 'default_context', 'devices', 'erf', 'exp', 'expm1', 'floor', 'from_dlpack', 'full', 'functional', 'gradient', 'gradients', 'layers', 'load', 'log', 'log1p', 'losses', 'maximum', 'minimum', 'pad', 'random_key', 'random_normal', 'random_uniform', 'round', 'rsqrt', 'scatter_add', 'sigmoid', 'sign', 'sin', 'sqrt', 'square', 'stop_gradient', 'take', 'take_along_axis', 'tanh', 'unfold', 'use', 'where', 'zeros']
