"""Reads a NumPy-style index."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np


def _fill_ellipsis(key: Any, rank: int) -> list[Any]:
    parts = list(key) if isinstance(key, tuple) else [key]
    gaps = [at for at, part in enumerate(parts) if part is Ellipsis]
    missing = rank - sum(part is not None and part is not Ellipsis for part in parts)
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
    key: Any, lengths: tuple[int, ...]
) -> tuple[list[tuple[int, int, int]], list[int], tuple[int, Any] | None]:
    """An index as a slice for each axis, the shape to give their result, and any (axis, array) to look up in that."""
    slices: list[tuple[int, int, int]] = []
    shape: list[int] = []
    lookup = None
    for part in _fill_ellipsis(key, len(lengths)):
        if part is None:
            shape.append(1)
            continue
        positions = range(lengths[len(slices)])
        if isinstance(part, slice):
            picked = positions[part]
            shape.append(len(picked))
        elif isinstance(part, int | np.integer) and not isinstance(part, bool):
            if not -len(positions) <= part < len(positions):
                raise IndexError(f"index {part} is out of range for an axis of length {len(positions)}")
            picked = positions[operator.index(part) :][:1]
        elif lookup is None:
            picked, lookup = positions, (len(shape), part)
            shape.append(len(picked))
        else:
            raise IndexError("only one array can be an index")
        slices.append(_bounds(picked, len(positions)))
    return slices, shape, lookup
