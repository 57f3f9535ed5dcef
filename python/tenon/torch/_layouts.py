"""Where a tensor's elements lie in its storage, and formulas that read and write them there."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

import tenon
from tenon import Array
from tenon.arrays import formula

TYPE_NAMES = {
    torch.float32: "f32",
    torch.float64: "f64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint8: "u8",
    torch.bool: "bool",
}
MOST_AXES = 10
_MOST_KNOWN = 1 << 16


class Layout:
    """A tensor's type, shape, strides and offset. Equal ones are nearly always one object, so they hash quickly."""

    def __init__(self, dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int], offset: int) -> None:
        self.dtype, self.shape, self.strides, self.offset = dtype, tuple(shape), tuple(strides), offset
        self.type = TYPE_NAMES.get(dtype, "")  # empty for those that only the CPU computes with
        self.size = math.prod(shape)
        self.bytes = self.size * dtype.itemsize
        self.span = self.size and 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
        self.order = sorted(range(len(shape)), key=lambda axis: (-strides[axis], shape[axis] == 1))
        # The axes that move through memory, from the outermost.
        self.moving = [axis for axis in self.order if shape[axis] > 1 and strides[axis]]
        self.row = strides[self.moving[0]] if self.moving else 1
        self.is_dense, inner = not offset, 1
        for axis in reversed(self.order):
            self.is_dense &= shape[axis] == 1 or strides[axis] == inner or not self.size
            inner *= shape[axis]
        self.stored_shape = tuple(shape[axis] for axis in self.order)
        self.at_start = self if not offset else layout_for(dtype, self.shape, self.strides, 0)


_known: dict[tuple[torch.dtype, Sequence[int], Sequence[int], int], Layout] = {}


def layout_for(
    dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int] | None = None, offset: int = 0
) -> Layout:
    """Without strides, it is contiguous."""
    if strides is None:
        strides = tuple(math.prod(max(length, 1) for length in shape[axis + 1 :]) for axis in range(len(shape)))
    key = (dtype, tuple(shape), tuple(strides), offset)
    if key not in _known:
        if len(_known) > _MOST_KNOWN:
            _known.clear()
        _known[key] = Layout(*key)
    return _known[key]


def layout_of(tensor: torch.Tensor) -> Layout:
    key = (tensor.dtype, tensor.size(), tensor.stride(), tensor.storage_offset())  # a lazy one refuses `shape`
    return _known.get(key) or layout_for(*key)


def dense_layout_of(tensor: torch.Tensor) -> Layout:
    """For a new tensor like this one."""
    layout = layout_of(tensor).at_start
    return layout if layout.is_dense else layout_for(layout.dtype, layout.shape)


def covers(view: Layout, base: Layout) -> bool:
    return view.is_dense and view.size == base.size


def can_slide(view: Layout, base: Layout) -> bool:
    """Whether it is some rows out of more, as in x[i] or x[i:j]. Where they start is then a number like any other."""
    row = view.row
    return 0 < view.span <= base.size - row and not view.offset % row and not base.size % row


def to_stored(x: Array, layout: Layout) -> Array:
    return x.transpose(layout.order) if layout.order != sorted(layout.order) else x


def from_stored(x: Array, layout: Layout) -> Array:
    return x.transpose(_inverse(layout.order)) if layout.order != sorted(layout.order) else x


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


Grid = list[tuple[int, int, int]]
"""A shape for the base, in which a view is a slice: each axis's length, and the slice's start and length."""


def _grid_at(cuts: list[tuple[int, int]], size: int, offset: int) -> Grid | None:
    grid = []
    for stride, length in cuts:
        start = offset % size // stride
        if size % stride or start + length > size // stride:
            return None
        grid += [(size // stride, start, length)] * (size > stride)
        size = stride
    return grid if len(grid) <= MOST_AXES else None


def _grid(view: Layout, base: Layout) -> Grid | None:
    """Keeps the base's own axes apart if it can, as the planner may hold them in another order."""
    cuts = [(view.strides[axis], view.shape[axis]) for axis in view.moving] + [(1, 1)]
    own = [base.strides[axis] for axis in base.moving]
    more = [(cut, 1) for cut in own if not any(stride <= cut < stride * length for stride, length in cuts)]
    grid = _grid_at(sorted(cuts + more, reverse=True), base.size, view.offset)
    return _grid_at(cuts, base.size, view.offset) if grid is None else grid


def _positions(view: Layout) -> Array:
    """In the storage, of the elements along the moving axes."""
    positions = tenon.full((), view.offset, "i64")
    for axis in view.moving:
        positions = positions[..., None] + tenon.arange(view.shape[axis]) * view.strides[axis]
    return positions


def _rows(view: Layout) -> Layout:
    return layout_for(view.dtype, (-(-view.span // view.row), view.row))


def read_view(x: Array, base: Layout, view: Layout, start: int | Array = 0) -> Array:
    """A view of the tensor `x`, which fills its storage as `base` says. `start` slides it by that many rows."""
    if view is base:
        return x
    if not view.size:
        return tenon.full(view.shape, 0, view.type)
    x = to_stored(x, base)
    if isinstance(start, Array):
        base = _rows(view)
        x = tenon.slice_at(x.reshape(-1, view.row), 0, start, base.shape[0])
    elif start:
        view = layout_for(view.dtype, view.shape, view.strides, start * view.row)
    grid = [] if covers(view, base) else _grid(view, base)
    if grid is None:
        x = tenon.take(x.reshape(-1), _positions(view))
    elif grid:
        x = x.reshape([whole for whole, _, _ in grid])
        for axis, (whole, first, length) in enumerate(grid):
            x = formula("tn_slice", x, axis, first, first + length, 1) if length < whole else x
    if view.moving != sorted(view.moving):
        x = x.reshape([view.shape[axis] for axis in view.moving]).transpose(_inverse(view.moving))
    distinct = tuple(length if stride else 1 for length, stride in zip(view.shape, view.strides, strict=True))
    x = x.reshape(distinct)
    return x if distinct == view.shape else tenon.broadcast_to(x, view.shape)


def write_view(x: Array, base: Layout, view: Layout, value: Array, start: int | Array = 0) -> Array:
    """`x` with that view set to `value`."""
    stored = to_stored(x, base)
    if isinstance(start, Array):
        rows, stored = _rows(view), stored.reshape(-1, view.row)
        part = write_view(tenon.slice_at(stored, 0, start, rows.shape[0]), rows, view, value)
        return from_stored(tenon.replace_at(stored, 0, start, part).reshape(base.stored_shape), base)
    view = layout_for(view.dtype, view.shape, view.strides, view.offset + start * view.row)
    for axis, (length, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
        value = formula("tn_slice", value, axis, 0, 1, 1) if length > 1 and not stride else value
    value = to_stored(value, view)
    grid = _grid(view, base)
    if covers(view, base) or base.size == 1:
        stored = value
    elif grid is None:
        positions = _positions(view).reshape(-1)
        counts = tenon.scatter_add(tenon.full(1, 1, "i32"), positions, 0, base.size)
        sums = tenon.scatter_add(value.reshape(-1), positions, 0, base.size)
        # Where a view overlaps itself, all that is written there is normally the same.
        stored = tenon.where(counts, (sums / counts if "f" in view.type else sums // counts), stored.reshape(-1))
    else:
        wholes, starts, lengths = zip(*grid, strict=True)
        stops = [first + length for first, length in zip(starts, lengths, strict=True)]
        stored = formula("tn_replace_slice", stored.reshape(wholes), starts, stops, (), value.reshape(lengths))
    return from_stored(stored.astype(view.type).reshape(base.stored_shape), base)
