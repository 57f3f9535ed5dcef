"""A NetLearner's run as a safetensors file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import astuple, dataclass

import numpy as np

from .._library import PathLike
from ..arrays import Array, array
from ..errors import ArgumentError
from ..params import Params

_POSITION = "learner.position"


@dataclass
class Position:
    """`epoch` and `step` count those that are done. `loss` and `right` are sums over this epoch so far."""

    examples: int
    batch: int
    epoch: int = 0
    step: int = 0
    right: int = 0
    loss: float = 0
    accuracy: float = 0


def _copy(arrays: Mapping[str, Array], position: Position) -> Params:
    context = next(iter(arrays.values())).context
    params = Params(context=context)
    # As bytes, since a device may lack f64.
    numbers = np.array(astuple(position), "<f8").view(np.uint8)
    for name, values in {**{name: x.numpy() for name, x in arrays.items()}, _POSITION: numbers}.items():
        params.add(name, array(values, context=context), "buffer")
    return params


def save(path: PathLike, arrays: Mapping[str, Array], position: Position) -> None:
    _copy(arrays, position).save(path)


def restore(path: PathLike, arrays: Mapping[str, Array], start: Position) -> Position:
    """Fills the arrays only if the file is of the same run."""
    saved, refusal = _copy(arrays, start), f"can't resume from {os.fspath(path)}"
    if saved.load(path) != len(saved):
        raise ArgumentError(f"{refusal}: it is not a checkpoint of this net and trainer")
    *counts, loss, accuracy = saved[_POSITION].numpy().view("<f8").tolist()
    examples, batch, epoch, step, right = map(int, counts)
    if (examples, batch) != (start.examples, start.batch):
        raise ArgumentError(f"{refusal}: it was trained on {examples} examples in batches of {batch}")
    for name, stored in arrays.items():
        stored.write(saved[name].numpy())
    return Position(examples, batch, epoch, step, right, loss, accuracy)
