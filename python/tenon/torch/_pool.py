"""Stored arrays that no tensor has any more. A loop needs the same ones again, and drivers are slow to allocate."""

from __future__ import annotations

import tenon
from tenon import Array

from ._layouts import Layout

_MOST_SHAPES = 1 << 14
_Kind = tuple[str, tuple[int, ...]]


class Pool:
    def __init__(self) -> None:
        self.returned: list[tuple[Layout, Array]] = []  # finalisers only append to this
        self._spares: dict[_Kind, list[Array]] = {}
        self._bytes: dict[_Kind, int] = {}  # of one array, for each kind that has been asked for

    def _sort_returned(self) -> None:
        while self.returned:
            layout, array = self.returned.pop()
            kind = (layout.type, layout.stored_shape)
            if kind in self._bytes:
                self._spares.setdefault(kind, []).append(array)

    def take(self, layout: Layout) -> Array:
        """With any contents."""
        self._sort_returned()
        kind = (layout.type, layout.stored_shape)
        if self._spares.get(kind):
            return self._spares[kind].pop()
        self._spares.pop(kind, None)
        if len(self._bytes) > _MOST_SHAPES:
            self.clear()
        is_new = kind not in self._bytes
        self._bytes[kind] = wanted = layout.bytes
        # Where shapes keep changing, the oldest make way.
        while is_new and wanted > 0 and self._spares:
            oldest = next(iter(self._spares))
            wanted -= self._bytes[oldest] * len(self._spares.pop(oldest))
        return tenon.zeros(layout.stored_shape, layout.type)

    def held_bytes(self) -> int:
        self._sort_returned()
        return sum(self._bytes[kind] * len(arrays) for kind, arrays in self._spares.items())

    def clear(self) -> None:
        self.returned.clear()
        self._spares.clear()
        self._bytes.clear()


pool = Pool()
