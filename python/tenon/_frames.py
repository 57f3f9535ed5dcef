"""Hands a data frame, such as pandas', to the library as a tn_table."""

from __future__ import annotations

import ctypes
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from . import _library as c

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B")


class Pictures:
    """Paths and PIL images, as a frame of one column. Images become files, so that both are read by the same rules."""

    columns = ("file",)

    def __init__(self, items: Iterable[Any]) -> None:
        self.folder = tempfile.mkdtemp()
        weakref.finalize(self, shutil.rmtree, self.folder, True)
        self.paths = [self._path(index, item) for index, item in enumerate(items)]

    def _path(self, index: int, item: Any) -> str:
        if not _is_pil_image(item):
            return os.fsdecode(item)
        path = os.path.join(self.folder, f"{index}.png")
        image = item if item.mode in _PNG_MODES else item.convert("RGBA")
        image.save(path, compress_level=0, exif=item.getexif())
        return path

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, _name: str) -> list[str]:
        return self.paths


def _is_pil_image(item: object) -> bool:
    return hasattr(item, "getexif")


def with_pictures_as_frame(data: Any) -> Any:
    """Anything but a PIL image, or a sequence of those or of paths, stays as it is."""
    if _is_pil_image(data):
        return Pictures([data])
    is_sequence = isinstance(data, list | tuple) or getattr(data, "ndim", 0) == 1
    first = next(iter(data), None) if is_sequence else None
    return Pictures(data) if isinstance(first, str | os.PathLike) or _is_pil_image(first) else data


def is_frame(data: Any) -> bool:
    """Numbers in columns that only count from 0 are a plain array, unless some are blank."""
    if not hasattr(data, "columns"):
        return False
    names = list(data.columns)
    if names != list(range(len(names))):
        return True
    values = np.asarray(data)
    return values.dtype.kind not in "biuf" or bool(np.isnan(values).any())


class Column(NamedTuple):
    name: str
    cells: npt.NDArray[Any]
    is_categorical: bool = False


def frame_columns(frame: Any) -> list[Column]:
    columns = []
    for index, name in enumerate(frame.columns):
        cells = frame.iloc[:, index] if hasattr(frame, "iloc") else frame[name]
        columns.append(Column(str(name).strip(), np.asarray(cells), str(getattr(cells, "dtype", "")) == "category"))
    return columns


def _text(cell: object) -> bytes:
    text = str(cell).strip()
    return b"" if cell is None or text in ("nan", "<NA>", "NaT") else c.encode(text)


def _column(name: str, cells: npt.NDArray[Any], is_categorical: bool) -> Any:
    if cells.dtype.kind == "m":
        cells = cells / np.timedelta64(1, "s")
    # Long IDs that differ must not round to one real.
    is_exact = cells.dtype.kind not in "iu" or not (np.abs(cells.astype(np.float64)) >= 2**53).any()
    contents: dict[str, Any]
    if cells.dtype.kind in "biuf" and is_exact:
        contents = {"numbers": np.ascontiguousarray(cells, np.float64).ctypes.data_as(ctypes.c_void_p)}
    else:
        contents = {"texts": (ctypes.c_char_p * len(cells))(*map(_text, cells))}
    return c.struct("tn_column", name=name, is_categorical=is_categorical, **contents)


def table_of(named: list[Column], targets: npt.NDArray[Any] | None) -> Any:
    """The result keeps alive all that it points to."""
    columns = [_column(*column) for column in named]
    answers = None if targets is None else np.ascontiguousarray(targets, np.float64)
    table = c.struct(
        "tn_table",
        rows=len(named[0].cells) if named else 0,
        column_count=len(columns),
        columns=(c.api.ctype("tn_column") * len(columns))(*columns),
        targets=None if answers is None else answers.ctypes.data_as(ctypes.c_void_p),
        target_size=0 if answers is None else answers.size // len(answers),
    )
    table.parts = columns
    return table
