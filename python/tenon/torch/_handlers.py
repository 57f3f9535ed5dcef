"""Operators that are about storage or need a value on the host, and so are no formula. Each gets its operator first, and
may give NotImplemented to go on to the lowering."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

import tenon

from ._fallback import run_on_host
from ._layouts import TYPE_NAMES, Layout, dense_layout_of, layout_for, layout_of
from ._tape import DEVICE, set_storage
from ._transfers import download, empty, is_on_device, upload, upload_into

aten = torch.ops.aten
_ANY_INDEX = torch.device("ocl")
HANDLERS: dict[str, Callable[..., Any]] = {}


def handles(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def enter(handler: Callable[..., Any]) -> Callable[..., Any]:
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return enter


@functools.cache
def device_bytes(name: str) -> int | None:
    return next((device.memory_bytes for device in tenon.devices() if device.name == name), None)


def _check_device(device: torch.device | None) -> None:
    if device is not None and device.type == "ocl" and device.index:
        raise RuntimeError(f"there is no {device}: ocl:0 is the device that TENON_DEVICE or tenon.use names")


@functools.lru_cache(1024)
def _new_layout(operator: Any, lists: tuple[tuple[int, ...], ...], dtype: torch.dtype, **options: Any) -> Layout:
    meta = operator(*lists, dtype=dtype, **options | {"device": "meta", "pin_memory": False})
    if meta.nbytes > 1 << 28 and meta.nbytes > (device_bytes(tenon.default_context().name) or meta.nbytes):
        raise torch.OutOfMemoryError(f"ocl is out of memory: {meta.nbytes // 10**6} MB are more than the device has")
    return layout_of(meta)


@handles("empty.memory_format", "empty_strided")
def _empty(operator: Any, *lists: list[int], device: Any = None, dtype: Any = None, **options: Any) -> torch.Tensor:
    _check_device(device)
    return empty(_new_layout(operator, tuple(map(tuple, lists)), dtype or torch.get_default_dtype(), **options))


@handles("_to_copy")
def _to_copy(_operator: Any, source: torch.Tensor, **options: Any) -> Any:
    own, dtype = source.device, source.dtype
    device = options.get("device") or own
    stays = own == DEVICE and (device == DEVICE or device == _ANY_INDEX)
    if stays and dtype in TYPE_NAMES and (options.get("dtype") or dtype) in TYPE_NAMES:
        return NotImplemented
    _check_device(device)
    form = {name: options[name] for name in ("dtype", "memory_format") if options.get(name) is not None}
    host = download(source) if is_on_device(source) else source.cpu()
    if device.type != "ocl":
        return host.to(device, copy=host.untyped_storage().nbytes() != host.nbytes, **form)
    host = host.to(**form) if form else host
    # A lone number becomes part of the program, or one of its arguments.
    if host.numel() == 1 and host.dtype in TYPE_NAMES and host.dtype != torch.int64:
        return torch.full(host.shape, host.item(), dtype=host.dtype, device=DEVICE)
    return upload(host)


@handles("copy_")
def _copy(_operator: Any, target: torch.Tensor, source: torch.Tensor, _non_blocking: bool = False) -> Any:
    if not is_on_device(target):
        return target.copy_(download(source))
    is_plain = all(each.dtype in TYPE_NAMES and not each.is_conj() and not each.is_neg() for each in (target, source))
    if is_on_device(source) and is_plain:
        return NotImplemented
    upload_into(target, download(source) if is_on_device(source) else source.cpu())
    return target


@handles("copy")
def _copied(_operator: Any, target: torch.Tensor, source: torch.Tensor, _non_blocking: bool = False) -> Any:
    """What torch.compile makes of `copy_`."""
    return torch.empty_like(target).copy_(source) if target.is_cpu or source.is_cpu else NotImplemented


@handles("_local_scalar_dense")
def _item(_operator: Any, tensor: torch.Tensor) -> Any:
    return download(tensor).item()


@handles("equal")
def _equal(_operator: Any, a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.shape == b.shape and bool((a == b).all())


@handles("set_.source_Storage_storage_offset")
def _set_storage(_operator: Any, *arguments: Any) -> Any:
    return set_storage(*arguments)


@handles("set_.source_Storage", "set_.source_Tensor", "set_")
def _set(_operator: Any, tensor: torch.Tensor, source: Any = None) -> Any:
    source = empty(layout_for(tensor.dtype, (0,))) if source is None else source
    if isinstance(source, torch.Tensor):
        place = (source.untyped_storage(), source.storage_offset(), source.shape, source.stride())
    else:
        place = (source, 0, (source.nbytes() // tensor.element_size(),), (1,))
    return set_storage(tensor, *place)


@handles("resize_")
def _resize(operator: Any, tensor: torch.Tensor, size: list[int], memory_format: Any = None) -> torch.Tensor:
    """A storage can't grow, so a tensor that outgrows it gets another."""
    if tuple(size) == tensor.shape and memory_format is None:
        return tensor
    layout = dense_layout_of(torch.empty(size, dtype=tensor.dtype, device="meta", memory_format=memory_format))
    storage, offset = tensor.untyped_storage(), tensor.storage_offset()
    held = storage.nbytes() // tensor.element_size() - offset
    if layout.size > held:
        larger = empty(layout)
        if held > 0:
            larger.as_strided((held,), (1,)).copy_(tensor.as_strided((held,), (1,)))
        storage, offset = larger.untyped_storage(), 0
    return set_storage(tensor, storage, offset, size, layout.strides)


@handles("_embedding_bag_backward")
def _embedding_bag_backward(_operator: Any, *arguments: Any) -> Any:
    is_sparse = arguments[9]
    if not is_sparse:
        return NotImplemented
    return aten._embedding_bag_sparse_backward(*arguments[:5], *arguments[6:9], *arguments[10:])


@handles("native_batch_norm")
def _batch_norm(operator: Any, x: torch.Tensor, *rest: Any) -> Any:
    """The result is contiguous unless channels come last, where the meta kernel would keep any order.

    Compiled graphs have other forms of it, and count on their meta kernels.
    """
    if x.is_contiguous() or (x.dim() > 3 and x.stride(1) == 1):
        return NotImplemented
    return operator(x.contiguous(), *rest)


@handles("record_stream")
def _record_stream(*_arguments: Any) -> None:
    """There is one queue."""


# ---- Results whose size depends on the data. Any device has to wait for them, and the host finds the positions ----


@handles("nonzero", "_unique2", "_unique", "unique_dim", "unique_consecutive", "unique_dim_consecutive", "bincount")
@handles("repeat_interleave.Tensor", "nonzero_static")
def _sized_by_data(operator: Any, *arguments: Any, **options: Any) -> Any:
    return run_on_host(operator, arguments, options)


@handles("masked_select")
def _masked_select(_operator: Any, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    return x.reshape(-1)[mask.reshape(-1)]


def _is_mask(index: torch.Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _as_positions(x: torch.Tensor, indices: list[Any]) -> list[Any]:
    positions: list[Any] = []
    for index in indices:
        if _is_mask(index) and index.shape != x.shape[len(positions) : len(positions) + index.dim()]:
            raise IndexError(f"The shape of the mask {list(index.shape)} does not match the tensor's, {list(x.shape)}")
        parts = index.cpu().nonzero().unbind(1) if _is_mask(index) else [index]
        positions += [part if part is None or is_on_device(part) else upload(part) for part in parts]
    return positions


def _are_ready(indices: list[Any]) -> bool:
    return all(index is None or (is_on_device(index) and not _is_mask(index)) for index in indices)


@handles("index.Tensor")
def _index(operator: Any, x: torch.Tensor, indices: list[Any]) -> Any:
    if not is_on_device(x):
        raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
    return NotImplemented if _are_ready(indices) else operator(x, _as_positions(x, indices))


@handles("index_put_", "index_put", "_index_put_impl_")
def _index_put(operator: Any, x: torch.Tensor, indices: list[Any], value: torch.Tensor, *options: Any) -> Any:
    if _are_ready(indices):
        return NotImplemented
    *skipped, mask = indices
    if value.numel() == 1 and _is_mask(mask) and not any(options[:1]) and all(index is None for index in skipped):
        mask = mask.to(DEVICE, torch.bool).reshape(mask.shape + (1,) * (x.dim() - len(skipped) - mask.dim()))
        return (aten.masked_fill_ if operator._schema.is_mutable else aten.masked_fill)(x, mask, value.reshape(()))
    return operator(x, _as_positions(x, indices), value, *options)


@functools.cache
def _factors_transposes(operator: Any, operands: int) -> bool:
    """Which do differs between PyTorch's releases, so the CPU is asked."""
    a = torch.tensor([[2.0, 1.0], [0.0, 1.0]], device="cpu")
    return any(torch.equal(x, torch.linalg.lu_factor(a.mT)[0]) for x in operator(*[a] * operands))


@handles("_linalg_det", "_linalg_slogdet", "_linalg_solve_ex")
def _factoring(operator: Any, a: torch.Tensor, *sides: torch.Tensor, **options: Any) -> Any:
    """A derivative may take the LU factors of a contiguous matrix to be those of its transpose."""
    if (
        a.dim() < 2
        or not a.is_contiguous()
        or a.mT.is_contiguous()
        or not _factors_transposes(operator, 1 + len(sides))
    ):
        return NotImplemented
    if not sides:
        return operator(a.mT)
    return operator(a.mT.contiguous().mT, *sides, **options)[0], *torch.linalg.lu_factor_ex(a.mT)


@handles("_linalg_check_errors")
def _check_errors(operator: Any, info: torch.Tensor, name: str, **options: Any) -> None:
    operator(download(info).contiguous(), name, **options)


@handles("_assert_async")
def _assert(operator: Any, tensor: torch.Tensor, *message: str) -> None:
    operator(download(tensor), *message)
