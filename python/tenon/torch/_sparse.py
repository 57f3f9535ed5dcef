"""Sparse COO tensors, as graph networks and the gradients of embeddings have them. One is a pair of dense tensors on the
device, so what those uses need is done with dense operators. The rest runs on the CPU."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from ._dispatch import operator_named
from ._fallback import fall_back
from ._tape import as_on_cpu
from ._transfers import is_on_device

# The CPU's kernels for these never read an address.
_STRUCTURAL = """
    _sparse_coo_tensor_with_dims _sparse_coo_tensor_with_dims_and_tensors empty.memory_format empty_like clone copy_
    copy_sparse_to_sparse_ zero_ resize_as_sparse_ sparse_resize_ sparse_resize_and_clear_ _indices _values indices values
    sparse_dim dense_dim _dimI _dimV _nnz is_coalesced _coalesced_
""".split()  # noqa: SIM905


def _like(x: torch.Tensor, indices: torch.Tensor, values: torch.Tensor, is_coalesced: bool = False) -> torch.Tensor:
    return torch.sparse_coo_tensor(indices, values, x.shape, check_invariants=False, is_coalesced=is_coalesced)


def _add(a: torch.Tensor, b: Any, alpha: Any = 1) -> Any:
    if not (is_on_device(a) and is_on_device(b) and b.is_sparse and a.shape == b.shape and a.dtype == b.dtype):
        return NotImplemented
    values = b._values() if alpha == 1 else b._values() * alpha
    if not a.is_sparse and b.sparse_dim():
        return a.index_put(tuple(b._indices()), values, accumulate=True)
    if not a.is_sparse or a.sparse_dim() != b.sparse_dim():
        return NotImplemented
    return _like(a, torch.cat([a._indices(), b._indices()], 1), torch.cat([a._values(), values]))


def _add_in_place(a: torch.Tensor, b: Any, alpha: Any = 1) -> Any:
    total = _add(a, b, alpha)
    if total is NotImplemented:
        return total
    # Otherwise a sum that goes on, such as a momentum, would grow for ever.
    return a.copy_(total.coalesce() if total.is_sparse and total._nnz() > len(total) else total)


def _scale(x: torch.Tensor, factor: Any) -> Any:
    x, factor = (x, factor) if torch.is_tensor(x) and x.is_sparse else (factor, x)
    if not getattr(x, "is_sparse", False) or (torch.is_tensor(factor) and (factor.dim() or factor.is_sparse)):
        return NotImplemented
    return _like(x, x._indices().clone(), x._values() * factor, x.is_coalesced())


def _scale_into(x: torch.Tensor, factor: Any, out: torch.Tensor) -> Any:
    product = _scale(x, factor)
    return NotImplemented if product is NotImplemented or product.dtype != out.dtype else out.copy_(product)


def _coalesce(x: torch.Tensor) -> Any:
    indices, values, lengths = x._indices(), x._values(), x.shape[: x.sparse_dim()]
    if not lengths or not 0 < math.prod(lengths) < 1 << 63:
        return NotImplemented
    flat = sum(row * math.prod(lengths[axis + 1 :]) for axis, row in enumerate(indices.cpu()))
    distinct, places = torch.unique(flat, return_inverse=True)
    sums = values.new_zeros(len(distinct), *values.shape[1:]).index_add(0, places.to(x.device), values)
    return _like(x, torch.stack(torch.unravel_index(distinct, lengths)).to(x.device), sums, True)


def _mask(x: torch.Tensor, mask: torch.Tensor) -> Any:
    if x.is_sparse or x.shape != mask.shape or x.device != mask.device or not mask.sparse_dim():
        return NotImplemented
    return _like(x, mask._indices().clone(), x[tuple(mask._indices())], mask.is_coalesced())


def _product(a: torch.Tensor, b: torch.Tensor) -> Any:
    fits = a.dim() == b.dim() == 2 and a.shape[1] == len(b) and a.dtype == b.dtype and a.device == b.device
    if not (fits and a.is_sparse and not a.dense_dim() and not b.is_sparse):
        return NotImplemented
    rows, columns = a._indices()
    return b.new_zeros(len(a), b.shape[1]).index_add(0, rows, b.index_select(0, columns) * a._values()[:, None])


def _add_product(x: torch.Tensor, a: torch.Tensor, b: torch.Tensor, beta: Any = 1, alpha: Any = 1) -> Any:
    product = NotImplemented if x.is_sparse else _product(a, b)
    if product is NotImplemented:
        return product
    return product * alpha + x.expand_as(product) * beta if beta else product * alpha


_FORMULAS: dict[str, Callable[..., Any]] = {
    "add.Tensor": _add,
    "add_.Tensor": _add_in_place,
    "mul.Tensor": _scale,
    "mul_.Tensor": lambda x, factor: _scale_into(x, factor, x),
    "mul.out": _scale_into,
    "_coalesce": _coalesce,
    "sparse_mask": _mask,
    "mm": _product,
    "addmm": _add_product,
    "_to_dense": lambda x, dtype=None, _masked=None: NotImplemented if dtype else _add(_zeros_for(x), x),
}


def _zeros_for(x: torch.Tensor) -> torch.Tensor:
    return torch.zeros(x.shape, dtype=x.dtype, device=x.device)


def _kernel(name: str) -> Callable[..., Any]:
    formula = _FORMULAS.get(name[6:])

    def kernel(*arguments: Any, **options: Any) -> Any:
        result = formula(*arguments, **options) if formula else NotImplemented
        return fall_back(operator_named(name), arguments, options) if result is NotImplemented else result

    return kernel


def register(aten: torch.library.Library) -> None:
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("aten::") and torch._C._dispatch_has_kernel_for_dispatch_key(name, "SparseCPU"):
            kernel = as_on_cpu(operator_named(name), "SparseCPU") if name[6:] in _STRUCTURAL else _kernel(name)
            aten.impl(name, kernel, "SparsePrivateUse1")
