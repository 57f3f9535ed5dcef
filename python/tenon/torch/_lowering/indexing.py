"""Reading and writing at the positions that tensors hold."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

import tenon
from tenon import Array, where
from tenon.arrays import formula

from .._layouts import Layout
from .table import Scalar, along, as_type, counting, is_real, lowers, moved, part, wide

_COMPARED_IN_PAIRS = 64
_MOST_PAIRS = 1 << 34


def _checked(index: Array, length: int) -> Array:
    return formula("tn_check_indices", index, length)


def _from_either_end(index: Array, length: int) -> Array:
    return _checked(where(index < 0, index + length, index), length)


def _cropped(x: Array, shape: Sequence[int], but: int | None = None) -> Array:
    for axis, length in enumerate(shape):
        x = x if but is not None and axis == but % x.ndim else part(x, axis, 0, length)
    return x


lowers("index_select")(lambda _, x, dim, index: tenon.take(x, index, dim))
lowers("embedding")(lambda _, table, index, *_options: tenon.take(table, index, 0))
lowers("gather")(lambda _, x, dim, index, sparse_grad: tenon.take_along_axis(_cropped(x, index.shape, dim), index, dim))
lowers("take")(lambda _, x, index: tenon.take(x.reshape(-1), _from_either_end(index, x.size)))


@lowers("embedding_dense_backward")
def _embedding_backward(out: Layout, slope: Array, index: Array, count: int, padding: int, by_frequency: bool) -> Array:
    index, slope = index.reshape(index.size, 1), wide(slope).reshape(index.size, out.shape[1])
    sums = tenon.scatter_add(slope if padding < 0 else where(index == padding, 0, slope), index, 0, count)
    return sums / tenon.maximum(tenon.scatter_add(tenon.full((1, 1), 1), index, 0, count), 1) if by_frequency else sums


@lowers("embedding_renorm_")
def _limit_rows(_out: Layout, table: Array, index: Array, most: float, order: float) -> Array:
    if not 0 < order < math.inf:
        raise NotImplementedError
    uses = tenon.scatter_add(tenon.full((1, 1), 1), index.reshape(index.size, 1), 0, table.shape[0])
    norms = (abs(wide(table)) ** order).sum(1, True) ** (1 / order)
    return wide(table) * where((uses > 0) & (norms > most), most / (norms + 1e-7), 1)


# ---- Scatters. `index` has the rank of x, and may repeat along other axes ----


def _last_of_equals(index: Array, values: Array, axis: int) -> tuple[Array, Array, Array]:
    """Also gives which of them count, as the last write to a position wins."""
    length = index.shape[axis]
    if length <= _COMPARED_IN_PAIRS:
        line = moved(index, axis, -1)[..., None]
        later = tenon.arange(length, "i32")[:, None] < tenon.arange(length, "i32")
        return index, values, moved(~((line == line.swapaxes(-1, -2)) & later).max(-1), -1, axis)
    order = tenon.argsort(index, axis)
    index = tenon.take_along_axis(index, order, axis)
    return index, tenon.take_along_axis(values, order, axis), index != tenon.pad(index, axis, -1, 1, -1)


def _hits(index: Array, axis: int, length: int) -> Array:
    return tenon.scatter_add(tenon.full((1,) * index.ndim, 1, "i32"), index, axis, length)


def _replaced(x: Array, axis: int, index: Array, values: Array) -> Array:
    length, values = x.shape[axis], as_type(values, x.dtype)
    if index.size == 1 and values.shape[axis:][:1] == (1,) and values.ndim == x.ndim:
        return tenon.replace_at(x, axis, index, values)
    if values.size > 1:
        values = tenon.broadcast_to(values, np.broadcast_shapes(values.shape, index.shape))
        places, values, counts = _last_of_equals(index, values, axis)
        values = tenon.scatter_add(where(counts, values, as_type(0, x.dtype)), places, axis, length)
    return where(_hits(index, axis, length), values, x)


def _reduced(x: Array, axis: int, index: Array, values: Array, how: str, with_self: bool) -> Array:
    length, axis = x.shape[axis], axis % x.ndim
    hits = _hits(index, axis, length)
    if how in ("sum", "add", "mean"):
        total = tenon.scatter_add(wide(values), index, axis, length)
        total = total + x if with_self else where(hits, total, x)
        count = tenon.maximum(hits + with_self, 1)
        return total if how != "mean" else total / count if is_real(x) else total // count
    if values.size * length > _MOST_PAIRS:
        raise NotImplementedError
    name, identity = {"amax": ("max", -math.inf), "amin": ("min", math.inf)}.get(how, ("prod", 1))
    meets = moved(index, axis, -1)[..., None] == tenon.arange(length)
    terms = where(
        meets,
        moved(values, axis, -1)[..., None],
        tenon.full((), identity, values.dtype if values.dtype != "bool" else "u8"),
    )
    total = moved(getattr(terms, name)(-2), -1, axis)
    combine = {"max": tenon.maximum, "min": tenon.minimum}.get(name, lambda a, b: a * b)
    return combine(total, x) if with_self else where(hits, total, x)


@lowers("scatter_reduce scatter")
def _scatter(
    _out: Layout, x: Array, dim: int, index: Array, source: Scalar, reduce: str | None = None, include_self: bool = True
) -> Array:
    if not index.size:
        return x
    source = as_type(source, x.dtype)
    source = _cropped(source, index.shape) if source.size > 1 else source.reshape((1,) * x.ndim)
    corner = _cropped(x, index.shape, dim)
    made = (
        _reduced(corner, dim, index, source, reduce, include_self) if reduce else _replaced(corner, dim, index, source)
    )
    return made if corner.shape == x.shape else formula("tn_replace_slice", x, (0,) * x.ndim, corner.shape, (), made)


lowers("scatter_add")(lambda out, x, dim, index, source: _scatter(out, x, dim, index, source, "sum"))


@lowers("index_reduce")
def _index_reduce(_out: Layout, x: Array, dim: int, index: Array, source: Array, how: str, include_self: bool) -> Array:
    return _reduced(x, dim, along(index, dim, x.ndim), source, how, include_self) if index.size else x


@lowers("index_add")
def _index_add(out: Layout, x: Array, dim: int, index: Array, source: Array, alpha: Scalar) -> Array:
    return _index_reduce(out, x, dim, index, source * as_type(alpha, source.dtype), "sum", True)


@lowers("index_copy")
def _index_copy(_out: Layout, x: Array, dim: int, index: Array, source: Array) -> Array:
    return _replaced(x, dim, along(index, dim, x.ndim), source) if index.size else x


@lowers("index_fill")
def _index_fill(out: Layout, x: Array, dim: int, index: Array, value: Scalar) -> Array:
    return _index_copy(
        out, x, dim, _from_either_end(index, x.shape[dim]), as_type(value, x.dtype).reshape((1,) * x.ndim)
    )


# ---- Indexing by several tensors, as in x[i, :, j] ----


class _Indexed:
    """x as [before, indexed, after], with the indexed axes merged, and their positions there."""

    def __init__(self, x: Array, indices: Sequence[Array | None]) -> None:
        axes = [axis for axis, index in enumerate(indices) if index is not None]
        first = axes[0] if axes[-1] - axes[0] + 1 == len(axes) else 0
        others = [axis for axis in range(x.ndim) if axis not in axes]
        self.order = others[:first] + axes + others[first:]
        self.axis, self.moved_shape = first, [x.shape[axis] for axis in self.order]
        self.before, self.after = self.moved_shape[:first], self.moved_shape[first + len(axes) :]
        self.x = x.transpose(self.order).reshape(*self.before, math.prod(x.shape[axis] for axis in axes), *self.after)
        self.index = tenon.full((), 0, "i64")
        for axis, index in enumerate(indices):
            if index is not None:
                self.index = self.index * x.shape[axis] + _from_either_end(as_type(index, "i64"), x.shape[axis])


@lowers("index.Tensor")
def _index(_out: Layout, x: Array, indices: Sequence[Array | None]) -> Array:
    indexed = _Indexed(x, indices)
    return tenon.take(indexed.x, indexed.index, indexed.axis)


@lowers("index_put _index_put_impl_")
def _index_put(
    _out: Layout, x: Array, indices: Sequence[Array | None], values: Array, adds: bool, _unsafe: bool = False
) -> Array:
    at = _Indexed(x, indices)
    if not at.index.size:
        return x
    values, shape = as_type(values, x.dtype), (*at.before, *at.index.shape, *at.after)
    if values.size > 1 or adds:
        values = tenon.broadcast_to(values.reshape(values.shape[-len(shape) :] if shape else ()), shape)
    values = values.reshape((*at.before, -1, *at.after) if values.size > 1 else (1,) * at.x.ndim)
    index = along(at.index, at.axis, at.x.ndim)
    made = _reduced(at.x, at.axis, index, values, "sum", True) if adds else _replaced(at.x, at.axis, index, values)
    return made.reshape(at.moved_shape).transpose(sorted(range(x.ndim), key=at.order.__getitem__))


@lowers("put")
def _put(out: Layout, x: Array, index: Array, source: Array, adds: bool) -> Array:
    return _index_put(out, x.reshape(-1), [index.reshape(index.size)], source.reshape(source.size), adds)


@lowers("masked_scatter")
def _masked_scatter(out: Layout, x: Array, mask: Array, source: Array) -> Array:
    mask = tenon.broadcast_to(mask, out.shape).reshape(-1)
    taken = tenon.take(source.reshape(source.size), where(mask, tenon.cumsum(mask, 0) - 1, 0)) if source.size else 0
    return where(mask, taken, tenon.broadcast_to(x, out.shape).reshape(-1))


# ---- Losses that index by their labels ----


def _label_weights(x: Array, labels: Array, weights: Array | None, ignored: int) -> tuple[Array, Array, Array]:
    """The labels with an axis for the classes, which of them count, and by how much."""
    labels = labels.reshape(x.shape[:1] + (1,) + x.shape[2:] if x.ndim > 1 else (1,))
    counts = labels != ignored
    labels = where(counts, labels, 0)
    return (
        labels,
        counts,
        where(counts, 1.0 if weights is None else tenon.take(wide(weights), labels), tenon.full((), 0, wide(x).dtype)),
    )


@lowers("nll_loss_forward nll_loss2d_forward")
def _nll_loss(
    _out: Layout, x: Array, labels: Array, weights: Array | None, reduction: int, ignored: int
) -> tuple[Array, Scalar]:
    labels, counts, factors = _label_weights(x, labels, weights, ignored)
    losses = where(counts, -wide(tenon.take_along_axis(x, labels, min(x.ndim - 1, 1))) * factors, 0)
    if not reduction:
        return losses, 0 if x.ndim > 1 else factors.sum()
    return losses.sum() / factors.sum() if reduction == 1 else losses.sum(), factors.sum()


@lowers("nll_loss_backward nll_loss2d_backward")
def _nll_loss_backward(
    _out: Layout,
    slope: Array,
    x: Array,
    labels: Array,
    weights: Array | None,
    reduction: int,
    ignored: int,
    total: Array,
) -> Array:
    labels, counts, factors = _label_weights(x, labels, weights, ignored)
    slope = wide(slope).reshape(labels.shape) if not reduction else wide(slope) / total if reduction == 1 else slope
    return where(counts & (labels.astype("i32") == counting(x, min(x.ndim - 1, 1), "i32")), -slope * factors, 0)
