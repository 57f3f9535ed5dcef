"""Bags of embeddings, sampling on a grid, and distances between rows."""

from __future__ import annotations

import itertools
import math
from typing import Any

import tenon
from tenon import Array, where

from .._layouts import Layout
from .table import apart, as_type, linear_backward, lowers, pulled_back, wide

_SUM, _MEAN = 0, 1


def _bag_sums(rows: Array, bags: Array, sizes: Array, mode: int) -> Array:
    sums = tenon.scatter_add(rows, bags[:, None], 0, sizes.size)
    return sums / tenon.maximum(sizes, 1)[:, None] if mode == _MEAN else sums


def _bag_rows(table: Array, index: Array, factors: Array | None, padding: int) -> Array:
    rows = wide(tenon.take(table, index))
    return where((index != padding)[:, None], rows if factors is None else rows * factors[:, None], 0)


@lowers("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(out: Layout, table: Array, index: Array, starts: Array, *options: Any) -> Any:
    _, mode, _, factors, _, padding = options
    count = out.shape[0]
    bags = tenon.cumsum(tenon.scatter_add(tenon.full(1, 1, "i32"), starts, 0, index.size + 1), 0)[:-1] - 1
    counts = (index != padding) & (bags < count)
    bags = tenon.minimum(bags, count - 1)
    sizes, rows = tenon.scatter_add(counts.astype("i64"), bags, 0, count), _bag_rows(table, index, factors, padding)
    if mode in (_SUM, _MEAN):
        return (
            _bag_sums(where(counts[:, None], rows, 0), bags, sizes, mode),
            bags,
            tenon.pad(sizes, 0, 0, starts.size - count),
        )
    members = where(((bags == tenon.arange(count)[:, None]) & counts)[..., None], rows, -math.inf)
    winners = tenon.take(index, members.argmax(1))
    return where(sizes[:, None], members.max(1), 0), bags, tenon.pad(sizes, 0, 0, starts.size - count), winners


@lowers("_embedding_bag_backward")
def _embedding_bag_backward(
    out: Layout, slope: Array, index: Array, _starts: Array, bags: Array, sizes: Array, *rest: Any
) -> Array:
    winners, count, by_frequency, mode, _, factors, padding = rest
    if by_frequency:
        raise NotImplementedError
    sizes = sizes[: slope.shape[0]]
    if mode not in (_SUM, _MEAN):
        return tenon.scatter_add(where(sizes[:, None], slope, 0), winners, 0, count)
    return linear_backward(
        lambda x: _bag_sums(_bag_rows(x, index, factors, padding), bags, sizes, mode), slope, out.shape
    )


@lowers("_embedding_bag_per_sample_weights_backward")
def _bag_factors_backward(
    _out: Layout, slope: Array, table: Array, index: Array, _starts: Array, bags: Array, _mode: int, padding: int
) -> Array:
    return (_bag_rows(table, index, None, padding) * tenon.take(slope, bags)).sum(1)


# ---- grid_sample ----

_LINEAR, _NEAREST = 0, 1
_ZEROS, _REFLECTION = 0, 2


def _within(place: Array, length: int, padding: int, corners: bool) -> Array:
    if padding == _REFLECTION:
        low, span = (0, length - 1) if corners else (-0.5, length)
        place = low + span - abs(abs(place - low) % (2 * span) - span) if span else place * 0
    return place if padding == _ZEROS else where(place <= 0, 0, where(place >= length - 1, length - 1, place))


def _neighbours(coordinate: Array, length: int, mode: int, padding: int, corners: bool) -> list[tuple[Array, Array]]:
    place = (coordinate + 1) * ((length - corners) / 2) - (0 if corners else 0.5)
    place = _within(place, length, padding, corners) if mode in (_LINEAR, _NEAREST) else place
    low = tenon.floor(place)
    if mode == _NEAREST:
        return [(tenon.round(place), tenon.full((), 1, place.dtype))]
    if mode == _LINEAR:
        return [(low, 1 - (place - low)), (low + 1, place - low)]
    distances = {i: (place - low - i) * (1 if i <= 0 else -1) for i in (-1, 0, 1, 2)}
    return [(_within(low + i, length, padding, corners), cubic_weight(d, i in (0, 1))) for i, d in distances.items()]


def cubic_weight(d: Array, is_inner: bool) -> Array:
    """Keys's kernel, with PyTorch's -0.75."""
    return (1.25 * d - 2.25) * d * d + 1 if is_inner else -0.75 * (((d - 5) * d + 8) * d - 4)


def _sampled(x: Array, grid: Array, *options: Any) -> Array:
    batch, planes, *lengths = x.shape
    grid = wide(grid).reshape(batch, 1, -1, len(lengths))
    neighbours = [_neighbours(grid[..., -1 - axis], length, *options) for axis, length in enumerate(lengths)]
    total = tenon.full((), 0, grid.dtype)
    for corner in itertools.product(*neighbours):
        position, weight = tenon.full((), 0, "i64"), tenon.full((), 1, grid.dtype)
        for (place, share), length in zip(corner, lengths, strict=True):
            weight = where((place >= 0) & (place < length), weight * share, 0)
            position = position * length + tenon.clamp(as_type(place, "i64"), 0, length - 1)
        total = total + weight * tenon.take_along_axis(x.reshape(batch, planes, -1), position, 2)
    return total


lowers("grid_sampler_2d grid_sampler_3d")(lambda _, x, grid, *options: _sampled(*apart(x, grid), *options))


@lowers("grid_sampler_2d_backward grid_sampler_3d_backward")
def _grid_backward(_out: Layout, slope: Array, x: Array, grid: Array, *options: Any) -> list[Array]:
    inputs = apart(x, grid)
    return pulled_back(_sampled(*inputs, *options[:3]), slope, inputs)


# ---- Distances ----


def _differences(a: Array, b: Array) -> Array:
    return wide(a)[..., None, :] - wide(b)[..., None, :, :]


def _distances(d: Array, p: float) -> Array:
    if p in (0, 1, math.inf):
        return (d != 0).sum(-1) if not p else abs(d).sum(-1) if p == 1 else abs(d).max(-1)
    return tenon.sqrt((d * d).sum(-1)) if p == 2 else (abs(d) ** p).sum(-1) ** (1 / p)


@lowers("_cdist_forward")
def _cdist(_out: Layout, a: Array, b: Array, p: float, _mode: Any) -> Any:
    return _distances(_differences(a, b), p) if a.size else 0


@lowers("_cdist_backward")
def _cdist_backward(out: Layout, slope: Array, a: Array, b: Array, p: float, distances: Array) -> Any:
    if not slope.size:
        return 0
    pairs = (*out.shape[:-1], b.shape[-2])
    d, slope, distances = _differences(a, b), slope.reshape(pairs), distances.reshape(*pairs, 1)
    shares = (abs(d) == distances) if p == math.inf else (abs(d) / distances) ** (p - 1)
    return (where(d, tenon.sign(d) * shares, 0) * slope[..., None]).sum(-2) if p else 0


def _upper_pairs(count: int) -> tuple[Array, Array]:
    """Which cells of a square lie above its diagonal, and their numbers among those."""
    rows, columns = tenon.arange(count)[:, None], tenon.arange(count)
    return rows < columns, where(rows < columns, rows * (2 * count - rows - 3) // 2 + columns - 1, 0)


@lowers("_pdist_forward")
def _pdist(out: Layout, x: Array, p: float) -> Array:
    is_upper, numbers = _upper_pairs(len(x))
    return tenon.scatter_add(
        where(is_upper, _cdist(out, x, x, p, None), 0).reshape(-1), numbers.reshape(-1), 0, out.size
    )


@lowers("_pdist_backward")
def _pdist_backward(out: Layout, slope: Array, x: Array, p: float, distances: Array) -> Any:
    is_upper, numbers = _upper_pairs(len(x))
    if not slope.size:
        return 0
    slope, distances = (where(is_upper, tenon.take(each, numbers), 0) for each in (slope, distances))
    return _cdist_backward(out, slope + slope.T, x, x, p, distances + distances.T)
