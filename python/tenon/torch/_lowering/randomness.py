"""Random numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import tenon
from tenon import Array, where
from tenon.arrays import formula

from .._layouts import Layout
from .table import Key, Scalar, as_type, lowers, wide

_MANTISSA_BITS = {"f16": 11, "bf16": 8, "f32": 24, "f64": 53, "u8": 8, "bool": 1, "i32": 31, "i64": 63}


def _unit(out: Layout, key: Key) -> Array:
    """Below 1, even after it is rounded to the result's type."""
    steps = 2 ** min(_MANTISSA_BITS[out.type], 24) if "f" in out.type else 2**24
    return key.uniform(out.shape) if steps == 2**24 else tenon.floor(key.uniform(out.shape) * steps) / steps


def _exponential(shape: tuple[int, ...], key: Key) -> Array:
    """Never 0."""
    return -tenon.log1p(-tenon.maximum(key.uniform(shape), 2.0**-25))


def _integers(out: Layout, limits: Sequence[Any], key: Key) -> Array:
    low, high = (0, *(limits or [None]))[-2:]
    count = min(2 ** _MANTISSA_BITS[out.type] if high is None else high - low, 2**63 - 1)
    parts = [(key.other(i).uniform(out.shape) * 2**21).astype("i64") for i in range(3 if count > 2**20 else 2)]
    bits = parts[0] + parts[1] * 2**21 + (parts[2] * 2**42 if count > 2**20 else 0)
    return bits % as_type(count, "i64") + as_type(low, "i64")


def _normal(out: Layout, mean: Scalar, deviation: Scalar, key: Key) -> Scalar:
    return key.normal(out.shape) * deviation + mean


_RANDOM: dict[str, Any] = {
    "rand rand_like": lambda out, _, key: _unit(out, key),
    "uniform": lambda out, _, low, high, key: _unit(out, key) * (high - low) + low,
    "randn randn_like": lambda out, _, key: key.normal(out.shape),
    "normal_ normal_functional": lambda out, _, mean, deviation, key: _normal(out, mean, deviation, key),
    "normal": lambda out, mean, deviation, *_, key: _normal(out, mean, deviation, key),
    "log_normal": lambda out, _, mean, deviation, key: tenon.exp(_normal(out, mean, deviation, key)),
    "exponential": lambda out, _, rate, key: _exponential(out.shape, key) / rate,
    "cauchy": lambda out, _, median, width, key: (
        key.normal(out.shape) / key.other(1).normal(out.shape) * width + median
    ),
    "geometric": lambda out, _, p, key: tenon.floor(_exponential(out.shape, key) / -math.log1p(-p)) + 1,
    "bernoulli": lambda out, x, p=None, *, key: key.uniform(out.shape) < (x if p is None else p),
    "random": lambda out, _, *limits, key: _integers(out, limits, key),
    "randint": lambda out, *given, key: _integers(out, given[:-1], key),
    "randperm": lambda out, _, key: tenon.argsort(key.other(tenon.arange(out.size, "i32")).number),
}
for _names, _function in _RANDOM.items():
    lowers(_names, is_random=True)(_function)


@lowers("native_dropout", is_random=True)
def _dropout(out: Layout, x: Array, rate: float, training: bool | None, key: Key) -> tuple[Array, Scalar]:
    if training is False:
        return x, True
    keeps = key.uniform(out.shape) >= rate
    return where(keeps, wide(x) * (1 / (1 - rate) if rate < 1 else 0), 0), keeps


lowers("native_dropout_backward")(lambda _, slope, keeps, scale: where(keeps, wide(slope) * scale, 0))


def _drawn_classes(out: Layout, weights: Array, count: int, replaces: bool, key: Key) -> Array:
    """Each class waits for an exponential time at its own rate, and the first ones win."""
    if replaces and count > 1:
        limits = tenon.cumsum(weights, -1)
        draws = key.uniform(out.shape) * limits[..., -1:]
        return tenon.minimum((limits[..., None, :] <= draws[..., None]).sum(-1), weights.shape[-1] - 1)
    speeds = weights / _exponential(weights.shape, key)
    return speeds.argmax(-1) if count == 1 else formula("tn_argsort", speeds, -1, True, count)


@lowers("multinomial", is_random=True)
def _multinomial(out: Layout, weights: Array, count: int, replaces: bool, key: Key) -> Array:
    """Bad weights give a class that doesn't exist. The device checks indices, so the host need not wait to refuse them."""
    weights, classes = wide(weights), weights.shape[-1]
    if count > classes and not replaces:
        raise RuntimeError(f"multinomial can't draw {count} of {classes} classes without replacement")
    largest = where(weights >= 0, weights, math.inf).max(-1, True)
    drawn = _drawn_classes(out, weights, count, replaces, key).reshape(out.shape)
    return tenon.take(tenon.arange(classes, "i64"), where((largest > 0) & (largest < math.inf), drawn, classes))
