"""A model's layers and its speed, as `tenon summary` and `tenon bench` give them."""

from __future__ import annotations

import math
import statistics
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _library as c
from .arrays import Array, array, formula, keep, numpy_type
from .losses import cross_entropy
from .optimizers import Optimizer
from .steps import Step

if TYPE_CHECKING:
    from .models import Model

_USUAL_SHAPE = (1, 28, 28)
_LARGE_IMAGE = 3 * 128 * 128
_STEP_TOKENS = 8192
_ROUNDS, _ROUND_SECONDS = 5, 0.1


@dataclass(frozen=True)
class Layer:
    """`shape` and `operations` are for one example. A multiply-add of a convolution or matrix product counts as two."""

    name: str
    kind: str
    shape: tuple[int, ...]
    parameters: int
    operations: float


@dataclass(frozen=True)
class Summary:
    """It prints as a table."""

    layers: tuple[Layer, ...]
    input: tuple[int, ...]
    outputs: int
    parameters: int
    operations: float

    def __str__(self) -> str:
        rows = [("layer", "kind", "output", "parameters", "operations")]
        rows += [(x.name, x.kind, _text(x.shape), str(x.parameters), f"{x.operations:.0f}") for x in self.layers]
        totals = f"{self.outputs} outputs, {self.parameters} parameters, {self.operations:.0f} operations"
        lines = ["{:28} {:16} {:16} {:>11} {:>13}".format(*row) for row in rows]
        return "\n".join([*lines, f"Input {_text(self.input)}, {totals} for each example"])


@dataclass(frozen=True)
class Timing:
    batch: int
    ms_per_step: float
    examples_per_second: float
    launches: int


def _text(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) or "1"


def _sole_input(model: Model, shape: c.Dims | None) -> tuple[Any, tuple[int, ...], int]:
    """The input's port, one example's shape, and the batch that the model's file fixes, or 0."""
    if len(model.input_names) > 1:
        raise TypeError("the model has several inputs; use `tenon summary` or `tenon bench`, with --input")
    if shape is not None or not model.shape:
        model._call("tn_model_set_shape", _USUAL_SHAPE if shape is None else shape)
    if not all(model.shape):
        raise ValueError(f"the model's examples have free lengths, {model.shape}; give their `shape`")
    port = c.struct_at("tn_port", model._call("tn_model_input", 0))
    return port, model.shape, max((*c.from_dims(port.shape), 0)[0], 0)


def summarize(model: Model, shape: c.Dims | None) -> Summary:
    _, example, batch = _sole_input(model, shape)
    batch, layers = batch or 1, []

    def note(address: int) -> None:
        about = c.struct_at("tn_layer_info", address)
        output = keep(model.context, about.output).shape
        output = output[1:] if output[:1] == (batch,) else output
        layers.append(
            Layer(c.decode(about.name), c.decode(about.kind), output, about.parameters, about.operations / batch)
        )

    model.params.begin(False)
    x = formula("tn_zeros", model.context, c.api.constants["TN_F32"], (batch, *example))
    scores = formula("tn_model_layers", model, x, model.context._callback("tn_layer_handler", note), None)
    params = model.params
    parameters = sum(math.prod(params[name].shape) for name in params if params.learns(name))
    operations = sum(layer.operations for layer in layers)
    return Summary(tuple(layers), example, math.prod(scores.shape) // batch, parameters, operations)


def _seconds(step: Step, runs: int) -> float:
    start = time.perf_counter()
    for _ in range(runs):
        step.run()
    step.context.finish()
    return (time.perf_counter() - start) / runs


def time_step(model: Model, batch: int | None, shape: c.Dims | None, infer: bool) -> Timing:
    """This changes the model's weights."""
    if batch is not None and batch < 1:
        raise ValueError(f"batch must be positive, not {batch}")
    port, example, fixed = _sole_input(model, shape)
    builtin = c.function("tn_builtin_find")(model._call("tn_model_net")) if model.format == "netdef" else None
    net = c.struct_at("tn_builtin_net", builtin) if builtin else None
    words, size = net.words if net else 0, math.prod(example)
    batch = batch or fixed or (max(_STEP_TOKENS // size, 1) if words else 64 if size >= _LARGE_IMAGE else 128)
    random, step = np.random.default_rng(0), Step(model.context)

    def draw(dtype: str, limit: int, *lengths: int) -> Array:
        is_real = np.issubdtype(dtype, np.floating)
        values = random.standard_normal(lengths) if is_real else random.integers(0, limit, lengths)
        return array(values.astype(dtype), context=model.context)

    x = draw(numpy_type(port.dtype), words or 2, batch, *example)
    model._call("tn_model_build")
    if infer:
        model._call("tn_model_fold")
    model.params.begin(not infer)
    logits = model(x).reshape(-1, net.classes) if net and net.per_token else model(x)
    if infer:
        step.output(logits)
    else:
        optimizer = Optimizer(model.params, *(("adamw", 1e-4) if words else ("sgd", 1e-3)), momentum=0.9)
        optimizer.minimize(step, cross_entropy(logits, draw("int32", logits.shape[1], logits.shape[0])))
    _seconds(step, 1)  # compiles
    runs = math.ceil(_ROUND_SECONDS / _seconds(step, 2))
    seconds = statistics.median(_seconds(step, runs) for _ in range(_ROUNDS))
    return Timing(batch, 1e3 * seconds, batch / seconds, step.launches)
