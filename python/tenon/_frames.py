"""Hands a data frame, such as pandas', to the library as a tn_table."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _library as c


def is_frame(data: Any) -> bool:
    """Numbers in columns that only count from 0 are a plain array."""
    if not hasattr(data, "columns"):
        return False
    names = list(data.columns)
    return names != list(range(len(names))) or np.asarray(data).dtype.kind not in "biuf"


def _text(cell: object) -> bytes:
    text = str(cell).strip()
    return b"" if cell is None or text in ("nan", "<NA>", "NaT") else c.encode(text)


def _column(name: object, cells: npt.NDArray[Any]) -> Any:
    if cells.dtype.kind in "biuf":
        numbers = np.ascontiguousarray(cells, np.float64)
        return c.struct("tn_column", name=str(name).strip(), numbers=numbers.ctypes.data_as(ctypes.c_void_p))
    return c.struct("tn_column", name=str(name).strip(), texts=(ctypes.c_char_p * len(cells))(*map(_text, cells)))


def table_of(frame: Any, targets: npt.NDArray[Any] | None) -> Any:
    """The result keeps alive all that it points to."""
    columns = [
        _column(name, np.asarray(frame.iloc[:, index] if hasattr(frame, "iloc") else frame[name]))
        for index, name in enumerate(frame.columns)
    ]
    answers = None if targets is None else np.ascontiguousarray(targets, np.float64)
    table = c.struct(
        "tn_table",
        rows=len(frame),
        column_count=len(columns),
        columns=(c.api.ctype("tn_column") * len(columns))(*columns),
        targets=None if answers is None else answers.ctypes.data_as(ctypes.c_void_p),
        target_size=0 if answers is None else answers.size // len(answers),
    )
    table.parts = columns
    return table
