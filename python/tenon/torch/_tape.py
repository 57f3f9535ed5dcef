"""Operators are not run but recorded, until a value is needed.

A tensor is PyTorch's own, with a storage whose address is made up. The storage has a `Buffer`, which knows its present
value: a stored array, or a number on the tape. So PyTorch makes the views, and a write through one gives the buffer a new
value, while what was recorded earlier keeps reading the old. Only buffers that are still alive become outputs.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

import tenon
from tenon import Array

from ._layouts import Layout, can_slide, covers, layout_for, write_view
from ._pool import pool
from ._programs import Input, Number, Operation, Record, programs

DEVICE = torch.device("ocl", 0)
_MOST_OPERATIONS = 4096
_FIRST_ADDRESS, _LAST_ADDRESS = 1 << 60, 1 << 61  # libraries tell shared tensors by their addresses
_new_tensor = torch._C._acc.create_empty_tensor
_new_storage = torch._C._construct_storage_from_data_pointer


def as_on_cpu(operator: Any, key: str = "CPU") -> Callable[..., Any]:
    """For operators that only change a tensor's shape or storage: the CPU's kernels serve any device. No Python runs."""
    keys = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key))
    return functools.partial(operator._handle.redispatch_boxed, keys)


set_storage = as_on_cpu(torch.ops.aten.set_.source_Storage_storage_offset)


class Buffer:
    """`layout` is that of a tensor that fills the storage, and its value is such a tensor."""

    __slots__ = ("__weakref__", "array", "array_layout", "epoch", "is_lost", "is_written", "layout", "number")

    def __init__(self, layout: Layout) -> None:
        self.layout = self.array_layout = layout
        self.array: Array | None = None
        self.epoch = self.number = -1  # the number counts on the tape of that epoch only
        self.is_written = self.is_lost = False

    def give_up_array(self) -> None:
        if self.array is not None:
            (tape.released if self.epoch == tape.epoch else pool.returned).append((self.array_layout, self.array))
        self.array = None

    def __del__(self) -> None:
        if self.array is not None and tape is not None:  # the tape goes at exit
            self.give_up_array()


def buffer_of(tensor: torch.Tensor) -> Buffer:
    storage = tensor.untyped_storage()
    if not hasattr(storage, "buffer"):
        if storage.nbytes():
            raise RuntimeError("a tensor on ocl can't be made from an address")
        storage.buffer = Buffer(layout_for(torch.uint8, (0,)))
    buffer: Buffer = storage.buffer
    return buffer


@functools.lru_cache(_MOST_OPERATIONS)
def _input(layout: Layout) -> Input:
    return Input(layout)


@functools.lru_cache(_MOST_OPERATIONS)
def _zeros(layout: Layout) -> Operation:
    return Operation("aten::empty", lambda _values, _numbers: [tenon.full(layout.shape, 0, layout.type)])


@functools.lru_cache(_MOST_OPERATIONS)
def _writing(base: Layout, view: Layout, slides: bool) -> Operation:
    def lower(values: list[Array], numbers: list[Any]) -> list[Array]:
        return [write_view(values[0], base, view, values[1], *numbers)]

    return Operation("a write to a view", lower, 2, 1, [("i64", False)] * slides)


class Tape:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.epoch = self.downloads = 0
        self.in_optimizer = self.in_capture = False
        self._address = _FIRST_ADDRESS
        self._begin()

    def _begin(self) -> None:
        self.epoch += 1
        self.records: list[Record] = []
        self.numbers: list[Number] = []
        self.inputs: list[Array] = []
        self.count = 0  # of values
        self.has_backward = False
        self.layers: set[tuple[object, int]] = set()  # that have run without gradients
        self.released: list[tuple[Layout, Array]] = []  # arrays that only the tape needs
        self._written: list[weakref.ref[Buffer]] = []

    def new_tensor(self, layout: Layout, buffer: Buffer) -> torch.Tensor:
        size = buffer.layout.bytes
        storage = _new_storage(self._address, DEVICE, size)
        storage.buffer = buffer
        self._address = self._address + (size | 63) + 1 if self._address < _LAST_ADDRESS else _FIRST_ADDRESS
        return set_storage(_new_tensor((), layout.dtype), storage, layout.offset, layout.shape, layout.strides)

    def append(self, operation: Operation, reads: Sequence[int] = (), numbers: Sequence[Number] = ()) -> int:
        """Gives the number of its first result."""
        self.records.append(operation)
        self.records += reads
        self.numbers += numbers
        self.count += operation.results
        return self.count - operation.results

    def append_call(self, operation: Operation, tensors: list[tuple[Buffer, Layout]], numbers: list[Number]) -> int:
        epoch, reads = self.epoch, []
        for buffer, _ in tensors:
            reads.append(buffer.number if buffer.epoch == epoch else self.number_of(buffer))
        return self.append(operation, reads, numbers)

    def number_of(self, buffer: Buffer) -> int:
        if buffer.epoch != self.epoch:
            if buffer.is_lost:
                raise RuntimeError("this tensor has no value: the work that should have computed it failed")
            if buffer.array is None:
                buffer.number = self.append(_zeros(buffer.layout))
            else:
                self.records.append(_input(buffer.layout))
                self.inputs.append(buffer.array)
                buffer.number, self.count = self.count, self.count + 1
            buffer.epoch = self.epoch
        return buffer.number

    def set_value(self, buffer: Buffer, layout: Layout, number: int) -> None:
        buffer.layout, buffer.number, buffer.epoch, buffer.is_lost = layout, number, self.epoch, False
        if not buffer.is_written:
            buffer.is_written = True
            self._written.append(weakref.ref(buffer))

    def new_result(self, layout: Layout, number: int) -> torch.Tensor:
        buffer = Buffer(layout)
        self.set_value(buffer, layout, number)
        return self.new_tensor(layout, buffer)

    def write(self, buffer: Buffer, view: Layout, number: int) -> None:
        base = buffer.layout
        if view is base or covers(view, base):
            self.set_value(buffer, view, number)
        elif view.size:
            slides = can_slide(view, base)
            operation = _writing(base, view.at_start if slides else view, slides)
            reads = (self.number_of(buffer), number)
            self.set_value(buffer, base, self.append(operation, reads, [view.offset // view.row] * slides))

    def set_array(self, buffer: Buffer, layout: Layout, array: Array) -> None:
        buffer.give_up_array()
        buffer.layout = buffer.array_layout = layout
        buffer.array, buffer.epoch, buffer.is_written, buffer.is_lost = array, -1, False, False

    def flush(self) -> None:
        """Queues all that is recorded."""
        with self.lock:
            alive = (reference() for reference in self._written)
            buffers = list(dict.fromkeys(buffer for buffer in alive if buffer and buffer.is_written))
            try:
                if buffers:
                    self._run(buffers)
            except tenon.OutOfMemoryError as error:
                raise torch.OutOfMemoryError(f"ocl is out of memory: {error}") from None
            finally:
                for buffer in buffers:
                    buffer.is_lost = buffer.is_written and buffer.array is None
                    buffer.layout, buffer.is_written = buffer.array_layout, False
                pool.returned += self.released
                self._begin()

    def _run(self, buffers: list[Buffer]) -> None:
        outputs = [(buffer.number, buffer.layout) for buffer in buffers]
        targets = [
            buffer.array
            if buffer.array is not None and buffer.array_layout is buffer.layout
            else pool.take(buffer.layout)
            for buffer in buffers
        ]
        context = tenon.default_context()
        with context._precision_unless_chosen("fp32" if torch.get_float32_matmul_precision() == "highest" else "tf32"):
            try:
                programs.run(self.records, outputs, self.inputs, self.numbers, targets)
            except tenon.OutOfMemoryError:
                pool.clear()
                programs.known.clear()
                programs.run(self.records, outputs, self.inputs, self.numbers, targets)
        for buffer, target in zip(buffers, targets, strict=True):
            if target is not buffer.array:
                self.set_array(buffer, buffer.layout, target)
            buffer.is_written = False


tape = Tape()
