"""Between the host's tensors and the device's."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

import tenon

from ._layouts import Layout, covers, dense_layout_of, layout_for, layout_of
from ._pool import pool
from ._tape import Buffer, buffer_of, tape

_SMALL_BYTES = 1 << 20
_BAD_PROBABILITIES = "multinomial got probabilities that are negative, infinite, NaN or all 0"


def is_on_device(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.device.type == "ocl"


def names_device(device: object) -> bool:
    return isinstance(device, str | torch.device) and str(device).partition(":")[0] == "ocl"


def is_for_elsewhere(options: dict[str, Any]) -> bool:
    """As in zeros_like(x, device="cpu"), which comes here because x is here."""
    return options.get("device") is not None and not names_device(options["device"])


@contextlib.contextmanager
def device_errors() -> Iterator[None]:
    """Those that show only when the host waits, as PyTorch's own."""
    try:
        yield
    except tenon.ArgumentError as error:
        raise IndexError(f"in earlier work on ocl, {error}; or {_BAD_PROBABILITIES}") from None
    except tenon.OutOfMemoryError as error:
        raise torch.OutOfMemoryError(f"ocl is out of memory: {error}") from None


def _as_held(layout: Layout) -> Layout:
    """A type that Tenon lacks is held as bytes."""
    return layout if layout.type else layout_for(torch.uint8, (layout.bytes,))


def empty(layout: Layout) -> torch.Tensor:
    base = layout if layout.is_dense else layout_for(layout.dtype, (layout.offset + layout.span,))
    return tape.new_tensor(layout, Buffer(_as_held(base)))


def _fill(buffer: Buffer, layout: Layout, source: torch.Tensor) -> None:
    """The bytes of `source` lie in a row, as those of `layout` do."""
    layout = _as_held(layout)
    array = pool.take(layout)
    array.context._call("tn_write", array, source.data_ptr(), layout.bytes)
    tape.set_array(buffer, layout, array)


def _contents(buffer: Buffer) -> torch.Tensor:
    """As bytes on the host."""
    tape.downloads += 1
    if buffer.is_written:
        tape.flush()
    if buffer.is_lost:
        tape.number_of(buffer)
    size = buffer.layout.bytes
    if buffer.array is None:
        return torch.zeros(size, dtype=torch.uint8, device="cpu")
    host = torch.empty(size, dtype=torch.uint8, device="cpu")
    with device_errors():
        buffer.array.context._call("tn_read", buffer.array, host.data_ptr(), size)
    return host


def retype(buffer: Buffer, view: Layout) -> None:
    """For a tensor of another type than the buffer has had, as after `view(dtype)` or `torch.load`."""
    host = _contents(buffer)
    host = torch.cat([host, host.new_zeros(-len(host) % view.dtype.itemsize)])
    base = layout_for(view.dtype, (len(host) // view.dtype.itemsize,))
    _fill(buffer, view if covers(view, base) else base, host)


def _view_of(host: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
    view = torch.empty(0, dtype=tensor.dtype, device="cpu")
    view.set_(host.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())
    view = view.conj() if tensor.is_conj() else view
    return torch._neg_view(view) if tensor.is_neg() else view


def download(tensor: torch.Tensor) -> torch.Tensor:
    """It may be a view of more."""
    with tape.lock:
        buffer = buffer_of(tensor)
        size = buffer.layout.bytes
        if size > max(_SMALL_BYTES, 4 * tensor.nbytes) and tensor.dtype == buffer.layout.dtype:
            tensor = tensor.clone()
        return _view_of(_contents(buffer_of(tensor)), tensor)


def upload_into(tensor: torch.Tensor, source: torch.Tensor) -> None:
    with tape.lock:
        buffer, view = buffer_of(tensor), layout_of(tensor)
        is_plain = not tensor.is_conj() and not tensor.is_neg()
        if is_plain and view.is_dense and tensor.nbytes == buffer.layout.bytes:
            source = source.detach().to(view.dtype).resolve_conj().resolve_neg()
            _fill(buffer, view, source.expand(view.shape).permute(view.order).contiguous())
        elif is_plain and view.type and view.dtype == buffer.layout.dtype:
            tensor.copy_(upload(source.to(view.dtype)))
        else:
            host = _contents(buffer)
            _view_of(host, tensor).copy_(source)
            _fill(buffer, buffer.layout, host)


def upload(source: torch.Tensor) -> torch.Tensor:
    tensor = empty(dense_layout_of(source))
    upload_into(tensor, source)
    return tensor


def bytes_of(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def upload_storage(source: torch.UntypedStorage) -> torch.UntypedStorage:
    return upload(bytes_of(source)).untyped_storage()
