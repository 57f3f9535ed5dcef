"""Hands a data frame, such as pandas', to the library as a tn_table."""

from __future__ import annotations

import ctypes
import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from . import _library as c

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B")


class Pictures:
    """Paths and pictures in memory, as a frame of one column. These become files, so that all are read alike."""

    columns = ("file",)

    def __init__(self, items: Iterable[Any]) -> None:
        self.folder = tempfile.mkdtemp()
        weakref.finalize(self, shutil.rmtree, self.folder, True)
        self.paths = [self._path(index, item) for index, item in enumerate(items)]

    def _path(self, index: int, item: Any) -> str:
        if not _is_picture(item):
            return os.fsdecode(item)
        path = Path(self.folder, f"{index}.png")  # the format is told by the content
        if isinstance(item, bytes):
            path.write_bytes(item)
        elif not hasattr(item, "getexif"):
            path.write_bytes(item.read())
        elif item.mode in ("F", "I"):  # converting would clip them
            item.convert("F").save(path, "TIFF")
        else:
            (item if item.mode in _PNG_MODES else item.convert("RGBA")).save(
                path, compress_level=0, exif=item.getexif()
            )
        return str(path)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, _name: str) -> list[str]:
        return self.paths


def _is_picture(item: object) -> bool:
    """A PIL image, or an image file's bytes, or an open file."""
    return hasattr(item, "getexif") or isinstance(item, bytes | io.BufferedIOBase)


def with_pictures_as_frame(data: Any) -> Any:
    """Anything but a picture, or a sequence or iterator of pictures or paths, stays as it is."""
    if _is_picture(data):
        return Pictures([data])
    data = list(data) if isinstance(data, Iterator) else data
    is_sequence = isinstance(data, list | tuple) or getattr(data, "ndim", 0) == 1
    first = next(iter(data), None) if is_sequence else None
    return Pictures(data) if isinstance(first, str | os.PathLike) or _is_picture(first) else data


class Records(dict[str, npt.NDArray[Any]]):
    """A dict of columns or of one row's cells, or a list of such rows, as a frame."""

    def __init__(self, data: Any) -> None:
        if not isinstance(data, Mapping):
            data = {name: [row.get(name) for row in data] for name in dict.fromkeys(key for row in data for key in row)}
        super().__init__({name: np.atleast_1d(cells) for name, cells in data.items()})
        self.columns = list(self)
        if len(shapes := {cells.shape for cells in self.values()}) != 1 or len(shapes.pop()) != 1:
            raise ValueError("a table's columns must be lists of one length")


def are_records(data: Any) -> bool:
    """Named arrays are no table if they have several values for an example."""
    if isinstance(data, Mapping):
        return all(np.ndim(cells) < 2 for cells in data.values())
    return isinstance(data, list | tuple) and bool(data) and all(isinstance(row, Mapping) for row in data)


def is_frame(data: Any) -> bool:
    """Numbers in columns that only count from 0 are a plain array, unless some are blank."""
    if not hasattr(data, "columns"):
        return False
    names = list(data.columns)
    if isinstance(data, Records) or names != list(range(len(names))):
        return True
    values = np.asarray(data)
    return values.dtype.kind not in "biuf" or bool(np.isnan(values).any())


class Column(NamedTuple):
    name: str
    cells: npt.NDArray[Any]
    is_categorical: bool = False
    pictures: Pictures | None = None  # owns the files that the cells name


def frame_columns(frame: Any) -> list[Column]:
    columns = []
    for index, name in enumerate(frame.columns):
        cells = frame.iloc[:, index] if hasattr(frame, "iloc") else frame[name]
        if hasattr(next(iter(cells), None), "getexif"):
            pictures = Pictures(cells)
            columns.append(Column(str(name).strip(), np.asarray(pictures.paths), pictures=pictures))
        else:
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
    columns = [_column(column.name, column.cells, column.is_categorical) for column in named]
    answers = None if targets is None else np.ascontiguousarray(targets, np.float64)
    table = c.struct(
        "tn_table",
        rows=len(named[0].cells) if named else 0,
        column_count=len(columns),
        columns=(c.api.ctype("tn_column") * len(columns))(*columns),
        targets=None if answers is None else answers.ctypes.data_as(ctypes.c_void_p),
        target_size=0 if answers is None else answers.size // len(answers),
    )
    table.parts = columns, [column.pictures for column in named]
    return table
