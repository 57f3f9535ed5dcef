"""Operators that make tensors, or copy elements to other places."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import tenon
from tenon import Array, where

from .._layouts import Layout
from .table import Scalar, as_type, counting, linear_backward, lowers, moved, part, working_type

lowers("clone _to_copy lift_fresh_copy")(lambda _, x: x)
lowers("copy_ copy")(lambda out, _target, x: tenon.broadcast_to(as_type(x, out.type), out.shape))
lowers("zeros zeros_like new_zeros zero _efficientzerotensor")(lambda *_: 0)
lowers("ones ones_like new_ones")(lambda *_: 1)
lowers("fill full full_like new_full scalar_tensor")(lambda out, *given: as_type(given[-1], out.type))
lowers("eye")(lambda out, *_: tenon.arange(out.shape[0])[:, None] == tenon.arange(out.shape[1]))


@lowers("arange", fixed=["start", "end", "step"])
def _arange(out: Layout, *limits: float) -> Array:
    start, step = limits[0] if len(limits) > 1 else 0, limits[2] if len(limits) > 2 else 1
    start, step = (start, step) if "f" in out.type else (int(start), int(step))
    is_whole = isinstance(start, int) and isinstance(step, int)
    return tenon.arange(out.size, "i64" if is_whole else "f64" if out.type == "f64" else "f32") * step + start


@lowers("linspace", fixed=["start", "end"])
def _linspace(out: Layout, start: Scalar, end: Scalar, steps: int) -> Array:
    if "f" not in out.type:
        raise NotImplementedError
    place = tenon.arange(steps, working_type(out.type))
    step = (end - start) / max(steps - 1, 1)
    return where(2 * place < steps, start + place * step, end - (steps - 1 - place) * step)


lowers("logspace", fixed=["start", "end"])(
    lambda out, start, end, steps, base: base ** _linspace(out, start, end, steps)
)


@lowers("cat")
def _concatenate(out: Layout, parts: list[Array], dim: int) -> Array:
    return tenon.concat([as_type(x, out.type) for x in parts if x.size], dim)


@lowers("repeat")
def _repeat(_out: Layout, x: Array, repeats: Sequence[int]) -> Array:
    x = x.reshape((1,) * (len(repeats) - x.ndim) + x.shape)
    for axis, count in enumerate(repeats):
        before, after = x.shape[:axis], x.shape[axis:]
        if count > 1:
            x = tenon.broadcast_to(x.reshape(*before, 1, *after), (*before, count, *after))
            x = x.reshape(*before, count * after[0], *after[1:])
    return x


@lowers("flip")
def _flip(_out: Layout, x: Array, dims: Sequence[int]) -> Array:
    for axis in dims:
        x = part(x, axis, -1, -(1 << 62), -1)
    return x


@lowers("roll")
def _roll(_out: Layout, x: Array, shifts: Sequence[int], dims: Sequence[int] | None) -> Array:
    x = x if dims else x.reshape(-1)
    for shift, axis in zip(shifts, dims or [0], strict=True):
        cut = -shift % x.shape[axis]
        x = tenon.concat([part(x, axis, cut, x.shape[axis]), part(x, axis, 0, cut)], axis)
    return x


lowers("tril")(lambda out, x, k: where(counting(x, -1, "i32") <= counting(x, -2, "i32") + k, x, as_type(0, out.type)))
lowers("triu")(lambda out, x, k: where(counting(x, -2, "i32") + k <= counting(x, -1, "i32"), x, as_type(0, out.type)))


def _ends(padding: Sequence[int]) -> list[tuple[int, int, int]]:
    return list(zip(itertools.count(-1, -1), padding[::2], padding[1::2]))


@lowers("constant_pad_nd", fixed=["value"])
def _pad(_out: Layout, x: Array, padding: Sequence[int], value: float) -> Array:
    for axis, before, after in _ends(padding):
        x = tenon.pad(x, axis, before, after, value)
    return x


def _pad_from_within(x: Array, padding: Sequence[int], reflects: bool) -> Array:
    for axis, before, after in _ends(padding):
        last = x.shape[axis] - 1
        place = tenon.arange(before + last + 1 + after, "i32") - before
        x = tenon.take(x, last - abs(last - abs(place)) if reflects else tenon.clamp(place, 0, last), axis)
    return x


def _enter_padding(kind: str) -> None:
    names, reflects = [f"{kind}_pad{rank}d" for rank in (1, 2, 3)], kind == "reflection"
    lowers(" ".join(names))(lambda _, x, padding: _pad_from_within(x, padding, reflects))

    @lowers(" ".join(name + "_backward" for name in names))
    def backward(out: Layout, slope: Array, _x: Array, padding: Sequence[int]) -> Array:
        return linear_backward(lambda x: _pad_from_within(x, padding, reflects), slope, out.shape)


_enter_padding("reflection")
_enter_padding("replication")


@lowers("unfold_backward")
def _unfold_backward(out: Layout, slope: Array, _sizes: Any, dim: int, size: int, step: int) -> Array:
    return linear_backward(lambda x: tenon.unfold(x, dim, size, step), slope, out.shape or (1,))


def _columns(
    x: Array, size: Sequence[int], dilation: Sequence[int], padding: Sequence[int], stride: Sequence[int]
) -> Array:
    x = x.reshape(-1, *x.shape[-2:])
    for axis in (0, 1):
        x = tenon.pad(x, axis + 1, padding[axis], padding[axis])
        x = tenon.unfold(x, axis + 1, size[axis], stride[axis], dilation[axis])
    return moved(moved(x, 3, 1), 4, 2)


lowers("im2col")(lambda _, x, *geometry: _columns(x, *geometry))
lowers("col2im")(lambda out, y, _size, *geometry: linear_backward(lambda x: _columns(x, *geometry), y, out.shape))


@lowers("select_backward")
def _select_backward(out: Layout, slope: Array, _sizes: Any, dim: int, index: int) -> Array:
    axis, length = dim % len(out.shape), out.shape[dim]
    row = slope.reshape(*out.shape[:axis], 1, *out.shape[axis + 1 :])
    return tenon.pad(row, axis, index % length, length - 1 - index % length, 0)
