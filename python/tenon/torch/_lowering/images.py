"""Convolution, pooling and resizing."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import tenon
from tenon import Array, where
from tenon import functional as fn

from .._layouts import Layout
from .sampling import cubic_weight
from .table import along, apart, as_type, counting, is_real, linear_backward, lowers, pulled_back, wide

Ints = Sequence[int]


def _convolve(x: Array, weight: Array, *geometry: Any) -> Array:
    stride, padding, dilation, transposed, output_padding, groups = geometry
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if not is_real(x):
        raise NotImplementedError
    if transposed:
        return fn.conv_transpose(x, weight, output_padding=output_padding, **options)
    return fn.conv(x, weight, **options)


@lowers("convolution", has_one_type=True)
def _convolution(_out: Layout, x: Array, weight: Array, bias: Array | None, *geometry: Any) -> Array:
    y = _convolve(*apart(x, weight), *geometry)
    return y if bias is None else wide(y) + along(bias, 1, y.ndim)


@lowers("convolution_backward")
def _convolution_backward(_out: Layout, slope: Array, x: Array, weight: Array, _sizes: Any, *rest: Any) -> list[Array]:
    inputs = apart(x, weight)
    gradients = pulled_back(_convolve(*inputs, *rest[:-1]), slope, inputs)
    return [*gradients, wide(slope).sum([0, *range(2, slope.ndim)])]


# ---- Pooling. An input may lack the batch axis ----


def _batched(x: Array, rank: int) -> Array:
    return x if x.ndim == rank + 2 else x.reshape(1, *x.shape)


def _each(values: Ints, rank: int) -> list[int]:
    return list(values) * (rank if len(values) == 1 else 1)


def _max_pool(x: Array, window: Ints, stride: Ints, padding: Ints, dilation: Ints, round_up: bool) -> Array:
    return fn.max_pool(x, window, stride=stride or window, padding=padding, dilation=dilation, round_up=round_up)


def _winners(x: Array, shape: Ints, window: Ints, stride: Ints, padding: Ints, dilation: Ints) -> Array:
    """Where in its plane each window's largest element is."""
    rank, lengths = x.ndim - 2, x.shape[2:]
    places = tenon.arange(math.prod(lengths), "i32").reshape(1, 1, *lengths)
    for axis, (size, step, before, gap) in enumerate(
        zip(*(_each(each, rank) for each in (window, stride or window, padding, dilation)), strict=True), 2
    ):
        after = (shape[axis] - 1) * step + (size - 1) * gap + 1 - before - lengths[axis - 2]
        x = tenon.unfold(tenon.pad(x, axis, before, after, -math.inf), axis, size, step, gap)
        places = tenon.unfold(tenon.pad(places, axis, before, after, -1), axis, size, step, gap)
    axes = range(rank + 2, x.ndim)
    wins = ((x == x.max(axes, True)) | (x != x)) & (places >= 0)  # noqa: PLR0124
    return where(wins, places, 2**31 - 1).min(axes)


def _adaptive_winners(x: Array, y: Array) -> Array:
    planes, lengths = x.shape[:2], x.shape[2:]
    places = tenon.arange(math.prod(lengths), "i32").reshape(1, 1, *lengths)
    for axis in reversed(range(2, x.ndim)):
        length, count = lengths[axis - 2], y.shape[axis]
        windows = tenon.arange(count)[:, None]
        within = windows * length // count + tenon.arange(min(length // count + 2, length))
        within = tenon.minimum(within, ((windows + 1) * length - 1) // count)
        x, places = tenon.take(x, within, axis), tenon.take(places, within, axis)
    largest = y.reshape(*planes, *(size for count in y.shape[2:] for size in (count, 1)))
    return where((x == largest) | (x != x), places, 2**31 - 1).min(range(3, x.ndim, 2))  # noqa: PLR0124


def _average_pool(
    x: Array, window: Ints, stride: Ints, padding: Ints, round_up: bool, counts_padding: bool, divisor: int | None
) -> Array:
    options: dict[str, Any] = {"stride": stride or window, "padding": padding, "round_up": round_up}
    y = fn.avg_pool(wide(x), window, exclude_padding=not counts_padding and not divisor, **options)
    if not divisor:
        return y
    for axis, (size, step, before) in enumerate(
        zip(*(_each(each, x.ndim - 2) for each in (window, stride or window, padding)), strict=True), 2
    ):
        y = y * tenon.minimum(x.shape[axis] + 2 * before - counting(y, axis) * step, size)
    return y / divisor


def _scattered(out: Layout, y: Array, places: Array, rank: int) -> Array:
    planes = math.prod(out.shape[:-rank])
    return tenon.scatter_add(y.reshape(planes, -1), places.reshape(planes, -1), 1, math.prod(out.shape[-rank:]))


def _enter_pools(rank: int) -> None:
    @lowers(f"max_pool{rank}d_with_indices")
    def max_pool(_out: Layout, x: Array, *options: Any) -> tuple[Array, Array]:
        (x,) = apart(_batched(x, rank))
        y = _max_pool(x, *options)
        return y, _winners(x, y.shape, *options[:-1])

    @lowers(f"max_pool{rank}d_with_indices_backward")
    def max_pool_backward(_out: Layout, slope: Array, x: Array, *options: Any) -> Array:
        (x,) = apart(_batched(x, rank))
        return pulled_back(_max_pool(x, *options[:-1]), slope, [x])[0]

    @lowers(f"adaptive_max_pool{rank}d")
    def adaptive_max_pool(out: Layout, x: Array, _size: Ints) -> tuple[Array, Array]:
        y = fn.adaptive_max_pool(_batched(x, rank), out.shape[-rank:])
        return y, _adaptive_winners(_batched(x, rank), y)

    lowers(f"adaptive_max_pool{rank}d_backward")(lambda out, slope, _x, places: _scattered(out, slope, places, rank))
    lowers(f"avg_pool{rank}d")(lambda _, x, *options: _average_pool(_batched(x, rank), *options))
    lowers(f"_adaptive_avg_pool{rank}d")(lambda _, x, size: fn.adaptive_avg_pool(wide(_batched(x, rank)), size))

    @lowers(f"avg_pool{rank}d_backward")
    def average_backward(out: Layout, slope: Array, _x: Array, *options: Any) -> Array:
        return linear_backward(lambda x: _average_pool(_batched(x, rank), *options), slope, out.shape)

    @lowers(f"_adaptive_avg_pool{rank}d_backward")
    def adaptive_backward(out: Layout, slope: Array, _x: Array) -> Array:
        size = slope.shape[-rank:]
        return linear_backward(lambda x: fn.adaptive_avg_pool(_batched(x, rank), size), wide(slope), out.shape)


_enter_pools(2)
_enter_pools(3)

# ---- Resizing, one axis at a time ----

Neighbours = list[tuple[Array, Array | None]]
"""For each output along an axis: positions in the input, with their weights."""


def _source(length: int, count: int, corners: bool, factor: float | None, name: str) -> Array:
    place = tenon.arange(count, name)
    if corners:
        return place * ((length - 1) / max(count - 1, 1))
    return (place + 0.5) * (1 / factor if factor else length / count) - 0.5


def _nearest(offset: float) -> Callable[..., Neighbours]:
    def neighbours(length: int, count: int, _corners: bool, factor: float | None, _name: str) -> Neighbours:
        return [(tenon.floor((tenon.arange(count, "f32") + offset) * (1 / factor if factor else length / count)), None)]

    return neighbours


def _linear(length: int, count: int, *options: Any) -> Neighbours:
    source = tenon.maximum(_source(length, count, *options), 0) if length != count else tenon.arange(count, options[-1])
    low = tenon.floor(source)
    return [(low, 1 - (source - low)), (low + 1, source - low)]


def _cubic(*options: Any) -> Neighbours:
    source = _source(*options)
    places = {offset: tenon.floor(source) + offset for offset in (-1, 0, 1, 2)}
    return [(place, cubic_weight(abs(place - source), offset in (0, 1))) for offset, place in places.items()]


def _resized(x: Array, neighbours_for: Callable[..., Neighbours], size: Ints, *options: Any) -> Array:
    corners, factors = (options[0], options[1:]) if len(options) > len(size) else (False, options)
    for axis, (count, factor) in enumerate(zip(size, factors, strict=True), 2):
        length = x.shape[axis]
        neighbours = neighbours_for(length, count, corners, factor, "f64" if x.dtype == "f64" else "f32")
        if len(neighbours) == 1 and count % length == 0 and factor in (None, count // length):
            before, after = x.shape[: axis + 1], x.shape[axis + 1 :]
            x = tenon.broadcast_to(x.reshape(*before, 1, *after), (*before, count // length, *after))
            x = x.reshape(*before[:-1], count, *after)
            continue
        terms = []
        for places, weights in neighbours:
            term = tenon.take(x, as_type(tenon.clamp(places, 0, length - 1), "i32"), axis)
            terms.append(term if weights is None else wide(term) * along(weights, axis, x.ndim))
        x = sum(terms[1:], terms[0])
    return x


def _enter_resizing(names: str, neighbours_for: Callable[..., Neighbours]) -> None:
    @lowers(names)
    def forward(_out: Layout, x: Array, *options: Any) -> Array:
        if not is_real(x) and neighbours_for in (_linear, _cubic):
            raise NotImplementedError
        return _resized(x, neighbours_for, *options)

    @lowers(" ".join(name + "_backward" for name in names.split()))
    def backward(out: Layout, slope: Array, size: Ints, _shape: Ints, *options: Any) -> Array:
        return linear_backward(lambda x: _resized(x, neighbours_for, size, *options), wide(slope), out.shape)


_enter_resizing("upsample_nearest1d upsample_nearest2d upsample_nearest3d", _nearest(0))
_enter_resizing("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d", _nearest(0.5))
_enter_resizing("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", _linear)
_enter_resizing("upsample_bicubic2d", _cubic)


def _smoothed(x: Array, is_cubic: bool, size: Ints, corners: bool, *factors: float | None) -> Array:
    """Antialiased: in shrinking, the filter widens. Each axis is a product with a matrix of its weights."""
    for axis, count, factor in reversed(list(zip((2, 3), size, factors, strict=True))):
        length, name = x.shape[axis], wide(x).dtype
        scale = (length - 1) / max(count - 1, 1) * (count > 1) if corners else 1 / factor if factor else length / count
        d = abs(tenon.arange(length, name)[:, None] + 0.5 - scale * (tenon.arange(count, name) + 0.5)) / max(scale, 1)
        cubic = where(d < 1, (1.5 * d - 2.5) * d * d + 1, where(d < 2, -0.5 * (((d - 5) * d + 8) * d - 4), 0))
        weights = cubic if is_cubic else tenon.maximum(1 - d, 0)
        x = (wide(x).swapaxes(axis, 3) @ (weights / weights.sum(0, True))).swapaxes(axis, 3)
    return x


def _enter_smoothing(name: str, is_cubic: bool) -> None:
    @lowers(name)
    def forward(_out: Layout, x: Array, *options: Any) -> Array:
        if not is_real(x):
            raise NotImplementedError
        return _smoothed(x, is_cubic, *options)

    @lowers(name + "_backward")
    def backward(out: Layout, slope: Array, size: Ints, _shape: Ints, *options: Any) -> Array:
        return linear_backward(lambda x: _smoothed(x, is_cubic, size, *options), wide(slope), out.shape)


_enter_smoothing("_upsample_bilinear2d_aa", False)
_enter_smoothing("_upsample_bicubic2d_aa", True)
