"""Reductions, scans and sorting."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import tenon
from tenon import Array, where
from tenon import functional as fn
from tenon.arrays import formula

from .._layouts import Layout
from .elementwise import log_add_exp
from .table import Scalar, as_type, counting, is_real, lowers, part, reduction_axes, wide, working_type

Dims = int | Sequence[int] | None
_MOST_PAIRS = 1 << 32


def _working(out: Layout, x: Array) -> Array:
    return as_type(x, working_type(out.type))


def _count(x: Array, dim: Dims) -> int:
    return math.prod(x.shape[axis] for axis in reduction_axes(x, dim) or range(x.ndim))


@lowers("sum")
def _sum(out: Layout, x: Array, dim: Dims = None, _keep: bool = False) -> Array:
    return _working(out, x).sum(reduction_axes(x, dim))


@lowers("nansum")
def _nansum(out: Layout, x: Array, dim: Dims, _keep: bool) -> Array:
    return _sum(out, where(x == x, x, 0), dim)  # noqa: PLR0124


@lowers("mean")
def _mean(out: Layout, x: Array, dim: Dims = None, _keep: bool = False) -> Scalar:
    return _working(out, x).mean(reduction_axes(x, dim)) if x.size else math.nan


@lowers("prod")
def _product(out: Layout, x: Array, dim: Dims = None, _keep: bool = False) -> Array:
    return _working(out, x).prod(reduction_axes(x, dim))


def _extreme(name: str) -> Callable[..., Any]:
    def lower(_out: Layout, x: Array, dim: Dims = None, _keep: bool = False) -> Any:
        axes = reduction_axes(x, dim)
        values = getattr(x, name)(axes)
        return (values, getattr(x, "arg" + name)(axes)) if isinstance(dim, int) else values

    return lower


lowers("amax max.default max max.dim")(_extreme("max"))
lowers("amin min.default min min.dim")(_extreme("min"))
lowers("argmax")(lambda _, x, dim, _keep: x.argmax(dim))
lowers("argmin")(lambda _, x, dim, _keep: x.argmin(dim))
lowers("aminmax")(lambda _, x, dim, keepdim: (x.min(dim), x.max(dim)))


def _truth(out: Layout, x: Array, dim: Dims, wants_all: bool) -> Scalar:
    x = as_type(x, "bool")
    if not x.size or dim == []:
        return x if x.size else wants_all
    return (x.min if wants_all else x.max)(reduction_axes(x, dim))


lowers("any")(lambda out, x, dim=None, _keep=False: _truth(out, x, dim, False))
lowers("all")(lambda out, x, dim=None, _keep=False: _truth(out, x, dim, True))
lowers("count_nonzero")(lambda _, x, dim: as_type(x, "bool").sum(reduction_axes(x, dim)))


@lowers("var_mean.correction", fixed=["correction"])
def _variance(_out: Layout, x: Array, dim: Dims, correction: float | None, keepdim: bool) -> tuple[Array, Scalar]:
    axes, x = reduction_axes(x, dim), wide(x)
    mean, freedom = x.mean(axes, True), max(_count(x, dim) - (1 if correction is None else correction), 0)
    return tenon.square(x - mean).sum(axes) / freedom, mean if x.size else math.nan


@lowers("std_mean.correction", fixed=["correction"])
def _deviation(out: Layout, x: Array, dim: Dims, **options: Any) -> tuple[Array, Scalar]:
    variance, mean = _variance(out, x, dim, **options)
    return tenon.sqrt(variance), mean


lowers("var.correction", fixed=["correction"])(lambda *given, **options: _variance(*given, **options)[0])
lowers("std.correction", fixed=["correction"])(lambda *given, **options: _deviation(*given, **options)[0])


@lowers("linalg_vector_norm norm.Scalar norm", fixed=["ord", "p"])
def _norm(out: Layout, x: Array, order: float | None = 2, dim: Dims = None, _keep: bool = False) -> Scalar:
    axes, x = reduction_axes(x, dim), abs(_working(out, x))
    if order in (2, None):
        return tenon.sqrt((x * x).sum(axes))
    if order in (0, 1):
        return (x if order else x != 0).sum(axes)
    if order in (math.inf, -math.inf):
        return (x.max if order > 0 else x.min)(axes) if x.size else 0
    return (x**order).sum(axes) ** (1 / order)


@lowers("logsumexp")
def _log_sum_exp(out: Layout, x: Array, dim: Dims, _keep: bool) -> Scalar:
    axes, x = reduction_axes(x, dim), _working(out, x)
    if not x.size:
        return -math.inf
    top = x.max(axes, True)
    top = where(abs(top) == math.inf, 0, top)
    return tenon.log(tenon.exp(x - top).sum(axes, True)) + top


def softmax_or_zeros(x: Array, axis: int) -> Array:
    """In the form in which the library recognises attention."""
    blind = tenon.stop_gradient(x).max(axis, True) == -math.inf
    return where(blind, 0, fn.softmax(where(blind, 0, x), axis))


lowers("_softmax")(lambda out, x, dim, _: fn.softmax(_working(out, x), dim))
lowers("_safe_softmax")(lambda out, x, dim: softmax_or_zeros(_working(out, x), dim))
lowers("_log_softmax")(lambda out, x, dim, _: fn.log_softmax(_working(out, x), dim))


@lowers("_softmax_backward_data")
def _softmax_backward(_out: Layout, slope: Array, y: Array, dim: int, _type: object) -> Array:
    return wide(y) * (wide(slope) - (wide(slope) * wide(y)).sum(dim, True))


@lowers("_log_softmax_backward_data")
def _log_softmax_backward(_out: Layout, slope: Array, y: Array, dim: int, _type: object) -> Array:
    return wide(slope) - tenon.exp(wide(y)) * wide(slope).sum(dim, True)


# ---- Scans ----


def _scan(x: Array, axis: int, combine: Callable[[Array, Array], Array], identity: float) -> Array:
    for round_number in range((x.shape[axis] - 1).bit_length()):
        x = combine(x, tenon.pad(x, axis, 1 << round_number, -(1 << round_number), identity))
    return x


def _running_extreme(x: Array, axis: int, is_max: bool) -> tuple[Array, Array]:
    """Of equals, the last counts."""
    values = (
        _scan(x, axis, tenon.maximum if is_max else tenon.minimum, -math.inf if is_max else math.inf)
        if x.dtype != "bool"
        else _running_extreme(x.astype("u8"), axis, is_max)[0]
    )
    return values, _scan(where((x == values) | (x != x), counting(x, axis), 0), axis, tenon.maximum, 0)  # noqa: PLR0124


lowers("cumsum")(lambda out, x, dim: tenon.cumsum(_working(out, x), dim))
lowers("cumprod")(lambda out, x, dim: _scan(_working(out, x), dim, lambda a, b: a * b, 1))
lowers("logcumsumexp")(lambda out, x, dim: _scan(_working(out, x), dim, log_add_exp, -math.inf))
lowers("cummax")(lambda _, x, dim: _running_extreme(x, dim, True))
lowers("cummin")(lambda _, x, dim: _running_extreme(x, dim, False))

# ---- Order ----


def _first_in_order(x: Array, axis: int, descending: bool, count: int) -> tuple[Array, Array]:
    positions = formula("tn_argsort", x, axis, descending, count)
    return tenon.take_along_axis(x, positions, axis), positions


@lowers("sort.default sort.stable sort")
def _sort(_out: Layout, x: Array, dim: int, descending: bool, stable: bool | None = None) -> tuple[Array, Array]:
    return _first_in_order(x, dim, descending, x.shape[dim])


lowers("topk")(lambda _, x, k, dim, largest, _sorted: _first_in_order(x, dim, largest, k))
lowers("kthvalue")(
    lambda _, x, k, dim, _keep: [part(each, dim, k - 1, k) for each in _first_in_order(x, dim, False, k)]
)


def _median(x: Array, dim: int | None, skips_nan: bool) -> Any:
    """The lower of two. NaN sorts last."""
    axis, x = (0, x.reshape(-1)) if dim is None else (dim, x)
    if not x.size:
        return math.nan
    count = (x == x).sum(axis, True)  # noqa: PLR0124
    place = tenon.maximum(count - 1, 0) // 2 if skips_nan else where(count < x.shape[axis], count, (count - 1) // 2)
    found = [tenon.take_along_axis(each, place, axis) for each in _first_in_order(x, axis, False, x.shape[axis])]
    return found[0] if dim is None else found


lowers("median")(lambda _, x, dim=None, _keep=False: _median(x, dim, False))
lowers("nanmedian")(lambda _, x, dim=None, _keep=False: _median(x, dim, True))


@lowers("searchsorted")
def _search(
    _out: Layout,
    ordered: Array,
    x: Scalar,
    right: bool,
    side: str | None = None,
    sorter: Array | None = None,
    out_int32: bool = False,
) -> Scalar:
    length = ordered.shape[-1]
    x = (
        x
        if isinstance(x, Array)
        else as_type(x, "i64" if isinstance(x, int) else ordered.dtype if is_real(ordered) else "f32")
    )
    x = x.reshape(-1) if ordered.ndim == 1 else x
    ordered = ordered if sorter is None else tenon.take_along_axis(ordered, sorter, -1)
    before = tenon.full(x.shape, 0, "i64")
    for bit in reversed(range(length.bit_length())):
        tried = tenon.minimum(before + (1 << bit), length)
        found = tenon.take_along_axis(ordered, tried - 1, -1)
        before = where(found > x if right or side == "right" else found >= x, before, tried)
    return before


lowers("bucketize")(lambda out, x, ordered, **options: _search(out, ordered, x, **options))


@lowers("isin.Tensor_Tensor")
def _is_in(_out: Layout, x: Array, tests: Array, assume_unique: bool, invert: bool) -> Scalar:
    if x.size * tests.size > _MOST_PAIRS:
        raise NotImplementedError
    return (x.reshape(-1, 1) == tests.reshape(-1)).max(1) ^ invert if tests.size else invert


@lowers("mode")
def _mode(_out: Layout, x: Array, dim: int, _keep: bool) -> tuple[Array, Array]:
    """The least of the commonest, and its last position."""
    values, positions = _first_in_order(x, dim, False, x.shape[dim])
    place = counting(x, dim)
    starts = _scan(where(values != tenon.pad(values, dim, 1, -1), place, 0), dim, tenon.maximum, 0)
    best = (place - starts).argmax(dim, True)
    return tenon.take_along_axis(values, best, dim), tenon.take_along_axis(positions, best, dim)


@lowers("histc", fixed=["min", "max"])
def _histogram(_out: Layout, x: Array, bins: int, low: Scalar, high: Scalar) -> Scalar:
    x = as_type(x, "f64" if x.dtype == "f64" else "f32").reshape(x.size)
    if low == high and x.size:
        is_flat = x.min() == x.max()
        low, high = x.min() - is_flat, x.max() + is_flat
    places = tenon.clamp(((x - low) * bins / (high - low)).astype("i32"), 0, bins - 1)
    return tenon.scatter_add(((x >= low) & (x <= high)).astype("i32"), places, 0, bins)
