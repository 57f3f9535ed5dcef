"""Batch, layer, group and weight norm. Their gradients take the saved statistics, as PyTorch's own do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tenon
from tenon import Array
from tenon import functional as fn

from .._layouts import Layout
from .table import along, lowers, wide


def _standardised_backward(slope: Array, normal: Array, factor: Array, axes: Sequence[int]) -> Array:
    return factor * (slope - slope.mean(axes, True) - normal * (slope * normal).mean(axes, True))


def _affine(x: Array, weight: Array | None, bias: Array | None) -> Array:
    x = x if weight is None else x * wide(weight)
    return x if bias is None else x + wide(bias)


def _channels(x: Array | None, rank: int) -> Any:
    return None if x is None else along(wide(x), 1, rank)


@lowers("native_batch_norm _native_batch_norm_legit", writes=["running_mean", "running_var"])
def _batch_norm(_out: Layout, x: Array, weight: Array | None, bias: Array | None, *rest: Any) -> list[Any]:
    *running, training, momentum, epsilon = rest
    running = [wide(each) for each in running if each is not None]
    mean, variance = fn.moments(wide(x), [0, *range(2, x.ndim)]) if training else running
    y = fn.batch_norm(wide(x), mean, variance, weight, bias, epsilon)
    count = x.size // x.shape[1]
    moved = zip(running if training else [], (mean, variance * (count / max(count - 1, 1))), strict=False)
    return [y, mean, tenon.rsqrt(variance + epsilon), *(old + momentum * (new - old) for old, new in moved)]


@lowers("_native_batch_norm_legit_functional")
def _functional_batch_norm(out: Layout, *arguments: Any) -> list[Any]:
    return [*_batch_norm(out, *arguments), *arguments[3:5]][:5]


lowers("_native_batch_norm_legit_no_training")(lambda out, *given: _batch_norm(out, *given[:5], False, *given[5:]))


@lowers("native_batch_norm_backward")
def _batch_norm_backward(_out: Layout, slope: Array, x: Array, weight: Array | None, *rest: Any) -> list[Array]:
    running_mean, running_variance, mean, factor, training, epsilon, _ = rest
    if not training:
        mean, factor = running_mean, tenon.rsqrt(wide(running_variance) + epsilon)
    axes, slope, factor = [0, *range(2, x.ndim)], wide(slope), _channels(factor, x.ndim)
    centred = wide(x) - _channels(mean, x.ndim)
    total, weighted = slope.sum(axes, True), (slope * centred).sum(axes, True) * factor
    share = x.shape[1] / max(x.size, 1)
    inner = slope - total * share - centred * (factor * weighted * share) if training else slope
    return [inner * _affine(factor, _channels(weight, x.ndim), None), weighted, total]


def _standardised(x: Array, axes: Sequence[int], epsilon: float) -> tuple[Array, Array, Array]:
    mean = x.mean(axes, True)
    factor = tenon.rsqrt(tenon.square(x - mean).mean(axes, True) + epsilon)
    return (x - mean) * factor, mean, factor


@lowers("native_layer_norm")
def _layer_norm(
    _out: Layout, x: Array, shape: Sequence[int], weight: Array | None, bias: Array | None, epsilon: float
) -> Any:
    normal, mean, factor = _standardised(wide(x), range(-len(shape), 0), epsilon)
    return _affine(normal, weight, bias), mean, factor


@lowers("native_layer_norm_backward")
def _layer_norm_backward(
    _out: Layout,
    slope: Array,
    x: Array,
    shape: Sequence[int],
    mean: Array,
    factor: Array,
    weight: Array | None,
    *_: Any,
) -> list[Array]:
    slope, normal, outer = wide(slope), (wide(x) - mean) * factor, range(x.ndim - len(shape))
    own = _standardised_backward(_affine(slope, weight, None), normal, factor, range(-len(shape), 0))
    return [own, (slope * normal).sum(outer), slope.sum(outer)]


def _grouped(x: Array, groups: int) -> Array:
    """Splitting only the channels leaves the planner free to hold them last."""
    return wide(x).reshape(x.shape[0], groups, -1, *x.shape[2:])


def _per_channel(x: Array | None, groups: int, rank: int) -> Any:
    return None if x is None else wide(x).reshape(groups, -1, *(1,) * (rank - 2))


@lowers("native_group_norm")
def _group_norm(_out: Layout, x: Array, weight: Array | None, bias: Array | None, *rest: Any) -> Any:
    groups, epsilon = rest[-2:]
    normal, mean, factor = _standardised(_grouped(x, groups), range(2, x.ndim + 1), epsilon)
    return _affine(normal, _per_channel(weight, groups, x.ndim), _per_channel(bias, groups, x.ndim)), mean, factor


@lowers("native_group_norm_backward")
def _group_norm_backward(
    _out: Layout, slope: Array, x: Array, mean: Array, factor: Array, weight: Array | None, *rest: Any
) -> Any:
    groups, rank = rest[-2], x.ndim
    mean, factor = (wide(each).reshape(*each.shape, *(1,) * (rank - 1)) for each in (mean, factor))
    slope, normal, outer = _grouped(slope, groups), (_grouped(x, groups) - mean) * factor, [0, *range(3, rank + 1)]
    own = _standardised_backward(
        _affine(slope, _per_channel(weight, groups, rank), None), normal, factor, range(2, rank + 1)
    )
    return own, (slope * normal).sum(outer), slope.sum(outer)


@lowers("_weight_norm_interface_backward")
def _weight_norm_backward(_out: Layout, slope: Array, direction: Array, length: Array, norm: Array, dim: int) -> Any:
    slope, unit = wide(slope), wide(direction) / wide(norm)
    along_unit = (slope * unit).sum([axis for axis in range(unit.ndim) if axis != dim % unit.ndim], True)
    return wide(length) / wide(norm) * (slope - unit * along_unit), along_unit
