"""Reads a NumPy-style index."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from .arrays import Array


class Lookup(NamedTuple):
    """An array of integers for one axis, or a mask for as many as it has."""

    axis: int
    array: Array
    is_apart: bool
    """Whether something stands between it and an integer of the key. NumPy then puts its axis first."""


def _is_integer(part: Any) -> bool:
    return isinstance(part, int | np.integer) and not isinstance(part, bool)


def _is_gap(part: Any) -> bool:
    return part is None or part is Ellipsis or isinstance(part, slice)


def _axes_taken(part: Any) -> int:
    if part is None or part is Ellipsis:
        return 0
    return 1 if isinstance(part, slice) or _is_integer(part) or part.dtype != "bool" else int(part.ndim)


def _fill_ellipsis(parts: list[Any], rank: int) -> list[Any]:
    gaps = [at for at, part in enumerate(parts) if part is Ellipsis]
    missing = rank - sum(map(_axes_taken, parts))
    if missing < 0 or len(gaps) > 1:
        raise IndexError(f"too many indices for an array with {rank} axes")
    at = gaps[0] if gaps else len(parts)
    return [*parts[:at], *[slice(None)] * missing, *parts[at + 1 :]]


def _bounds(picked: range, length: int) -> tuple[int, int, int]:
    """A slice that picks these positions. Backwards past 0, a stop of -1 would mean the last element."""
    if not picked:
        return 0, 0, 1
    return picked.start, picked.stop if picked.stop >= 0 else -length - 1, picked.step


def read_key(
    key: Any, lengths: tuple[int, ...], as_array: Callable[[Any], Array]
) -> tuple[list[tuple[int, int, int]], list[int], Lookup | None]:
    """An index as a slice for each axis, the shape to give their result, and any array to look up in that."""
    given = key if isinstance(key, tuple) else [key]
    parts = [part if _is_gap(part) or _is_integer(part) else as_array(part) for part in given]
    picks = [at for at, part in enumerate(parts) if not _is_gap(part)]
    slices: list[tuple[int, int, int]] = []
    shape: list[int] = []
    lookup = None
    for part in _fill_ellipsis(parts, len(lengths)):
        covered = lengths[len(slices) :][: _axes_taken(part)]
        if part is None:
            shape.append(1)
        elif isinstance(part, slice):
            picked = range(covered[0])[part]
            shape.append(len(picked))
            slices.append(_bounds(picked, covered[0]))
        elif _is_integer(part):
            if not -covered[0] <= part < covered[0]:
                raise IndexError(f"index {part} is out of range for an axis of length {covered[0]}")
            slices.append(_bounds(range(covered[0])[operator.index(part) :][:1], covered[0]))
        elif lookup is not None:
            raise IndexError("only one array can be an index")
        elif "f" in part.dtype:
            raise IndexError(f"an array of {part.dtype} can't be an index")
        elif part.dtype == "bool" and part.shape != covered:
            raise IndexError(f"a mask of shape {part.shape} doesn't fit axes of lengths {covered}")
        else:
            lookup = Lookup(len(shape), part, picks[-1] - picks[0] >= len(picks))
            shape.extend(covered)
            slices.extend((0, length, 1) for length in covered)
    return slices, shape, lookup
