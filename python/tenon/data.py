"""Data sets: files and folders in any format that the command reads, or NumPy arrays."""

from __future__ import annotations

import ctypes
import itertools
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _library as c
from ._frames import Column, Pictures, frame_columns, is_frame, table_of
from .arrays import dtype_code, dtype_name, host_copy, numpy_type
from .contexts import Context, Handle, default_context

_NO_TARGET, _CLASS, _VALUES = (c.api.constants["TN_TARGET_" + kind] for kind in ("NONE", "CLASS", "VALUES"))
_F32, _U8 = c.api.constants["TN_F32"], c.api.constants["TN_U8"]
DATA_OPTIONS = frozenset(
    {
        "shape",
        "resize",
        "crop",
        "skip_corrupt",
        "target",
        "ignore",
        "decimal_mark",
        "date_order",
        "encoding",
        "keep",
        "mirror",
        "inputs",
    }
)
FRAME_NAME = "the data frame"


def target_kind(regression: bool | None) -> int:
    return _NO_TARGET if regression is None else _VALUES if regression else _CLASS


def _numbers(data: npt.ArrayLike, what: str) -> npt.NDArray[Any]:
    values = np.asarray(data)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"the {what} must be real numbers, not {values.dtype}")
    return values


def _are_names(targets: npt.ArrayLike | None) -> bool:
    values = np.asarray(targets)
    return values.ndim > 0 and values.size == len(values) > 0 and values.dtype.kind in "OSU"


def _are_negative(targets: npt.ArrayLike) -> bool:
    """Such as -1 and 1, which name classes but can't number them."""
    values = np.asarray(targets)
    return values.dtype.kind == "i" and values.ndim == 1 and bool((values < 0).any())


def _class_names(targets: npt.ArrayLike) -> list[str]:
    names = [c.decode(name) if isinstance(name, bytes) else name for name in np.asarray(targets).ravel().tolist()]
    for index, name in enumerate(names):
        if not isinstance(name, str):
            raise TypeError(f"the targets must be all real numbers or all strings, but target {index} is {name!r}")
    return names


def _targets(data: npt.ArrayLike, count: int, regression: bool | None) -> tuple[int, npt.NDArray[Any], int]:
    """Their kind, their values as C wants them, and the size of one. The library tells the kind of rows."""
    values = _numbers(data, "targets")
    if values.shape[:1] != (count,) or not values.size:
        raise ValueError(f"there are {count} inputs, but the targets have shape {values.shape}")
    if regression or values.size > count:
        return _VALUES if regression else _NO_TARGET, np.ascontiguousarray(values, np.float32), values.size // count
    if np.all((values >= 0) & (values < 2**31) & (values == np.floor(values))):
        return _CLASS, np.ascontiguousarray(values, np.int32), 0
    if regression is None and values.dtype.kind == "f":
        return _VALUES, np.ascontiguousarray(values, np.float32), 1
    raise ValueError(f"labels must be one whole number from 0 for each input; these have shape {values.shape}")


def _named_array(name: str, data: npt.ArrayLike) -> Any:
    """A tn_named_array, which keeps its values alive. They keep their type, so that token ids stay exact."""
    if not isinstance(name, str):
        raise TypeError(f"arrays are named by strings, not by {name!r}")
    try:
        values = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"the data: '{name}' is not an array; pad its examples to one length") from error
    values = _numbers(values.astype(np.float32) if values.dtype.name == "bfloat16" else values, f"values of '{name}'")
    dtype = dtype_name(values.dtype)
    address = host_copy(values, dtype).ctypes.data_as(ctypes.c_void_p)
    return c.struct("tn_named_array", name=name, dtype=dtype_code(dtype), shape=values.shape, values=address)


def _show_download(name: bytes, done: int, total: int) -> bool:
    if sys.stderr.isatty():
        end = "\n" if done == total else ""
        print(f"\rdownloading {c.decode(name)}: {done / 1e6:.1f} MB", end=end, file=sys.stderr, flush=True)
    return True


def data_options(context: Context, use: str, regression: bool | None, **options: Any) -> Any:
    if unknown := options.keys() - DATA_OPTIONS:
        raise TypeError(f"unknown data option {unknown.pop()!r}; there are {', '.join(sorted(DATA_OPTIONS))}")
    handler = context._callback("tn_download_handler", _show_download)
    kind, purpose = target_kind(regression), c.constant("TN_DATA_", use, "use")
    stretch = options.get("crop") is not None and not options["crop"]
    for key in ("target", "ignore", "keep"):
        if isinstance(options.get(key), list | tuple):
            options[key] = ",".join(options[key])
    if options.get("inputs") is not None:
        names = [c.encode(name) for name in options["inputs"]]
        options |= {"inputs": (ctypes.c_char_p * len(names))(*names), "input_count": len(names)}
    return c.struct("tn_data_options", use=purpose, target_kind=kind, on_download=handler, stretch=stretch, **options)


def _target_cells(frame: Any, targets: Any, as_in_file: bool) -> npt.NDArray[Any] | None:
    """The targets as a column, which is read by the rules for a file; None for numbers that are taken as they are."""
    if isinstance(frame, Pictures) and (tags := _tag_lists(targets)) is not None:
        return tags
    values = np.asarray(targets)
    if values.ndim == 0 or values.size != len(values):
        return None
    is_odd = (
        values.dtype.kind in "OSU" or _are_negative(values) or (values.dtype.kind == "f" and np.isnan(values).any())
    )
    if values.dtype.kind == "S":
        values = np.array(_class_names(values), object)
    return values.ravel() if as_in_file or is_odd else None


def _tag_lists(targets: Any) -> npt.NDArray[Any] | None:
    """Unless each has one name, which is a class."""
    rows = list(targets) if isinstance(targets, list | tuple) or getattr(targets, "ndim", 0) == 1 else []
    are_tags = all(isinstance(row, list | tuple | set) and all(isinstance(tag, str) for tag in row) for row in rows)
    if not are_tags or all(len(row) == 1 for row in rows):
        return None
    return np.array([f"[{'|'.join(sorted(row))}|]" for row in rows], object)


def add_frame(
    options: Any, frame: Any, targets: npt.ArrayLike | None, regression: bool | None, as_in_file: bool = False
) -> Any:
    """Makes tn_data_options read a data frame. What this returns must outlive the set.

    With `as_in_file`, whole numbers as targets may be values, or the names of classes.
    """
    answers, columns = None, frame_columns(frame)
    count = len(columns[0].cells) if columns else 0
    if targets is not None and (cells := _target_cells(frame, targets, as_in_file)) is not None:
        if len(cells) != count:
            raise ValueError(f"there are {count} inputs, but {len(cells)} targets")
        title = str(getattr(targets, "name", None) or "label").strip()
        while any(column.name.lower() == title.lower() for column in columns):
            title += "_"
        columns.append(Column(title, cells))
        options.target = c.encode(title)
        are_strings = cells.dtype.kind in "OU" and all(isinstance(x, str) and not x.endswith("|]") for x in cells)
        options.target_kind = target_kind(regression) or (_CLASS if are_strings else _NO_TARGET)
    elif targets is not None:
        kind, answers, _ = _targets(targets, count, regression)
        options.target_kind = kind or target_kind(regression)
    table = table_of(columns, answers)
    table.frame = frame if isinstance(frame, Pictures) else None  # it may own files
    options.table = ctypes.addressof(table)
    return table


class Data(Handle):
    """A list of examples. `use` is "train" (the first split), "eval" (the second) or "predict" (inputs only).

    `source` is a file, a folder, or a name such as "mnist". `options` are those of tn_data_options: shape, resize, crop,
    skip_corrupt, target, ignore, decimal_mark, date_order, encoding, keep, mirror, and inputs (a model's input names,
    for an .npz file).
    """

    _memory: object = None

    def __init__(
        self,
        source: c.PathLike,
        use: str = "train",
        *,
        regression: bool | None = None,
        context: Context | None = None,
        **options: Any,
    ) -> None:
        context = context or default_context()
        with context._interruptible():
            pointer = context._call("tn_data_open", context, source, data_options(context, use, regression, **options))
            self._own(context, pointer, "tn_data_free")

    @classmethod
    def _adopt(cls, context: Context, pointer: int, memory: object = None) -> Data:
        data = cls.__new__(cls)
        data._memory = memory
        data._own(context, pointer, "tn_data_free")
        return data

    @classmethod
    def from_arrays(
        cls,
        inputs: npt.ArrayLike | Mapping[str, npt.ArrayLike],
        targets: npt.ArrayLike | None = None,
        *,
        regression: bool | None = None,
        context: Context | None = None,
    ) -> Data:
        """Unless `regression` says otherwise, strings, whole numbers from 0 and one-hot rows are classes.

        The columns of a data frame keep their names, and may hold words. A dict has a model's inputs, by name.
        """
        context = context or default_context()
        if is_frame(inputs):
            options = data_options(context, "predict" if targets is None else "train", regression)
            table = add_frame(options, inputs, targets, regression)
            return cls._adopt(context, context._call("tn_data_open", context, FRAME_NAME, options), table)
        memory: Any
        arguments: tuple[Any, ...]
        if isinstance(inputs, Mapping):
            memory = [_named_array(name, values) for name, values in inputs.items()]
            if not memory:
                raise ValueError("the data has no arrays")
            arguments = "tn_data_from_arrays", context, (type(memory[0]) * len(memory))(*memory), len(memory)
        else:
            values = _numbers(inputs, "inputs")
            if values.ndim < 2 or not values.size:
                raise ValueError(f"the inputs must be [examples, ...] and not empty, but have shape {values.shape}")
            is_bytes = values.dtype == np.uint8
            memory = np.require(values, np.uint8 if is_bytes else np.float32, ["C", "A"])
            arguments = "tn_data_from_memory", context, _U8 if is_bytes else _F32, values.shape, memory.ctypes.data
        # Without targets first, so that a fault of the inputs isn't blamed on them.
        data = cls._adopt(context, context._call(*arguments, _NO_TARGET, None, 0), memory)
        if targets is None:
            return data
        names = None
        if _are_names(targets) and not regression:
            names, targets = np.unique(_class_names(targets), return_inverse=True)
        elif _are_negative(targets) and not regression:
            numbers, targets = np.unique(targets, return_inverse=True)
            names = numbers.astype(str)
        kind, answers, size = _targets(targets, len(data), regression)
        data = cls._adopt(context, context._call(*arguments, kind, answers.ctypes.data, size), memory)
        if names is not None:
            context._call(
                "tn_data_name_classes", data, (ctypes.c_char_p * len(names))(*map(c.encode, names)), len(names)
            )
        if regression is False and context._call("tn_data_target_kind", data) == _VALUES:
            raise ValueError(f"the labels have {size} values for each example, which aren't a one-hot class")
        return data

    def __len__(self) -> int:
        return int(self.context._call("tn_data_count", self))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one input; for named arrays, the bytes that they take."""
        return c.from_dims(self.context._call("tn_data_shape", self))

    @property
    def kept(self) -> dict[str, list[str]]:
        """The cells of the columns that `keep` names, for joining predictions back to their rows."""
        columns: dict[str, list[str]] = {}
        for column in itertools.count():
            if (name := self.context._call("tn_data_kept_cell", self, -1, column)) is None:
                break
            cells = (self.context._call("tn_data_kept_cell", self, row, column) for row in range(len(self)))
            columns[c.decode(name)] = [c.decode(cell) for cell in cells]
        return columns

    def subset(self, indices: Sequence[int]) -> Data:
        picked = np.ascontiguousarray(indices, np.int64)
        pointer = self.context._call("tn_data_subset", self, picked.ctypes.data, picked.size)
        return self._adopt(self.context, pointer, self._memory)

    def _limit(self, count: int) -> Data:
        return self._adopt(self.context, self.context._call("tn_data_limit", self, count), self._memory)

    def split(self, fraction: float, seed: int = 0) -> tuple[Data, Data]:
        """The rest, and a random `fraction` of the examples."""
        return self._split("tn_data_split", fraction, seed)

    def _split(self, function: str, *arguments: Any) -> tuple[Data, Data]:
        rest, held_out = ctypes.c_void_p(), ctypes.c_void_p()
        self.context._call(function, self, *arguments, ctypes.byref(rest), ctypes.byref(held_out))
        first, second = (self._adopt(self.context, part.value or 0, self._memory) for part in (rest, held_out))
        return first, second

    def _parts(self, rows: npt.NDArray[Any]) -> dict[str, npt.NDArray[Any]]:
        parts: dict[str, npt.NDArray[Any]] = {}
        while address := self.context._call("tn_data_part", self, len(parts)):
            part = c.struct_at("tn_part", address)
            layout = np.dtype((numpy_type(part.dtype), c.from_dims(part.shape)))
            values = rows[:, part.offset : part.offset + layout.itemsize].copy()
            parts[c.decode(part.name)] = values.view(layout.base).reshape(len(rows), *layout.shape)
        return parts

    def read(self, indices: Sequence[int] | None = None) -> tuple[Any, npt.NDArray[Any] | None]:
        """The inputs, as an array or a dict of named ones, and any targets, of these examples or of all."""
        call = self.context._call
        picked = np.ascontiguousarray(range(len(self)) if indices is None else indices, np.int64)
        inputs = np.empty((picked.size, *self.shape), np.uint8 if call("tn_data_type", self) == _U8 else np.float32)
        kind = call("tn_data_target_kind", self)
        targets: npt.NDArray[Any] = np.empty(picked.size, np.int32)
        if kind == _VALUES:
            targets = np.empty((picked.size, call("tn_data_target_size", self)), np.float32)
        address = None if kind == _NO_TARGET else targets.ctypes.data
        call("tn_data_read", self, picked.ctypes.data, picked.size, inputs.ctypes.data, address)
        return self._parts(inputs) or inputs, None if kind == _NO_TARGET else targets
