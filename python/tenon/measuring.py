"""A model's layers and its speed, as `tenon summary`, `bench` and `tune` give them."""

from __future__ import annotations

import contextlib
import ctypes
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _library as c
from .arrays import keep

if TYPE_CHECKING:
    from .models import Model

Shapes: TypeAlias = "c.Dims | Mapping[str, c.Dims] | None"
"""As `--input`: one example's shape or its number of tokens; or shapes by the names of inputs and free lengths."""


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
    """It prints as a table. `input` is the first of `inputs`, the shapes of one example by name."""

    layers: tuple[Layer, ...]
    input: tuple[int, ...]
    outputs: int
    parameters: int
    operations: float
    inputs: Mapping[str, tuple[int, ...]]

    def __str__(self) -> str:
        rows = [("layer", "kind", "output", "parameters", "operations")]
        rows += [(x.name, x.kind, _text(x.shape), str(x.parameters), f"{x.operations:.0f}") for x in self.layers]
        totals = f"{self.outputs} outputs, {self.parameters} parameters, {self.operations:.0f} operations"
        lines = ["{:28} {:16} {:16} {:>11} {:>13}".format(*row) for row in rows]
        inputs = ", ".join(f"{name} {_text(shape)}" for name, shape in self.inputs.items())
        start = f"Inputs {inputs}" if len(self.inputs) > 1 else f"Input {_text(self.input)}"
        return "\n".join([*lines, f"{start}, {totals} for each example"])


@dataclass(frozen=True)
class Timing:
    batch: int
    ms_per_step: float
    examples_per_second: float
    launches: int


@dataclass(frozen=True)
class Tuning:
    """`improved` counts kernels."""

    batch: int
    improved: int
    ms_per_step_before: float
    ms_per_step: float


def _text(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) or "1"


@contextlib.contextmanager
def _workload(model: Model, kind: str, batch: int | None, shape: Shapes) -> Iterator[tuple[Any, int]]:
    """With its batch."""
    if batch is not None and batch < 1:
        raise ValueError(f"batch must be positive, not {batch}")
    named = shape.items() if isinstance(shape, Mapping) else [] if shape is None else [(None, shape)]
    given = [c.struct("tn_input_shape", name=name, shape=lengths) for name, lengths in named]
    options = c.struct(
        "tn_workload_options",
        kind=c.constant("TN_WORKLOAD_", kind, "workload"),
        batch=batch,
        shapes=(c.api.ctype("tn_input_shape") * len(given))(*given),
        shape_count=len(given),
    )
    with model.context._scope():
        workload = model._call("tn_workload_create", options)
        try:
            yield workload, model.context._call("tn_workload_batch", workload)
        finally:
            c.function("tn_workload_free")(workload)


def summarize(model: Model, shape: Shapes) -> Summary:
    context, layers = model.context, list[Layer]()

    def note(address: int) -> None:
        about = c.struct_at("tn_layer_info", address)
        output = keep(context, about.output).shape
        output = output[1:] if output[:1] == (batch,) else output
        layers.append(
            Layer(c.decode(about.name), c.decode(about.kind), output, about.parameters, about.operations / batch)
        )

    with _workload(model, "layers", None, shape) as (workload, batch):
        handler = context._callback("tn_layer_handler", note)
        size = keep(context, context._call("tn_workload_layers", workload, handler, None)).size
        shapes = [c.from_dims(context._call("tn_workload_shape", workload, i)) for i in range(len(model.input_names))]
    params = model.params
    parameters = sum(math.prod(params[name].shape) for name in params if params.learns(name))
    operations = sum(layer.operations for layer in layers)
    inputs = dict(zip(model.input_names, shapes, strict=True))
    return Summary(tuple(layers), shapes[0], size if size % batch else size // batch, parameters, operations, inputs)


def time_step(model: Model, batch: int | None, shape: Shapes, infer: bool) -> Timing:
    """This changes the model's weights, as `tune_step` does."""
    call = model.context._call
    with _workload(model, "infer" if infer else "train", batch, shape) as (workload, examples):
        seconds = call("tn_workload_seconds", workload)
        return Timing(
            examples, 1e3 * seconds, examples / seconds, call("tn_step_launches", call("tn_workload_step", workload))
        )


def tune_step(model: Model, batch: int | None, shape: Shapes, infer: bool, seconds: float) -> Tuning:
    call, improved = model.context._call, ctypes.c_int()
    with _workload(model, "infer" if infer else "train", batch, shape) as (workload, examples):
        before = call("tn_workload_seconds", workload)
        call("tn_step_tune", call("tn_workload_step", workload), seconds, ctypes.byref(improved))
        after = call("tn_workload_seconds", workload) if improved.value else before
        return Tuning(examples, improved.value, 1e3 * before, 1e3 * after)
