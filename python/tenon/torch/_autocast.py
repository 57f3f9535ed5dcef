"""torch.autocast("ocl"), for the operators that PyTorch casts on CUDA, and as it does there."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ._dispatch import AUTOCAST, operator_named
from ._linear import CASTABLE, as_one_operator

_NARROWED = [
    "_convolution",
    "convolution",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_tbc",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "prelu",
    "addmm",
    "addmv",
    "addr",
    "addbmm",
    "baddbmm",
    "matmul",
    "einsum",
    "mm",
    "mv",
    "bmm",
    "linear",
    "linalg_vecdot",
    "linalg_multi_dot",
    "chain_matmul",
    "lstm_cell",
    "gru_cell",
    "rnn_tanh_cell",
    "rnn_relu_cell",
    "_thnn_fused_lstm_cell",
    "_thnn_fused_gru_cell",
    "scaled_dot_product_attention",
]
_PROMOTED = [
    "addcdiv",
    "addcmul",
    "atan2",
    "bilinear",
    "cross",
    "dot",
    "vdot",
    "grid_sampler",
    "index_put",
    "tensordot",
    "scatter_add",
]


def _is_castable(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in CASTABLE and not value.is_cpu


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if type(value) is list:
        return [_cast(item, dtype) for item in value]
    return value.to(dtype) if _is_castable(value) and value.dtype != dtype else value


def _kernel(name: str) -> Callable[..., Any]:
    operator, base = operator_named(name)._op, name.partition("::")[2].partition(".")[0]
    is_narrowed, is_promoted = base in _NARROWED, base in _PROMOTED

    def kernel(*arguments: Any, **options: Any) -> Any:
        narrows = is_narrowed or (
            is_promoted and not any(_is_castable(x) and x.dtype == torch.float32 for x in arguments)
        )
        dtype = torch.get_autocast_dtype("ocl") if narrows else torch.float32
        with torch._C._ExcludeDispatchKeyGuard(AUTOCAST):
            return operator(*[_cast(value, dtype) for value in arguments], **options)

    def linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
        y = as_one_operator(x, weight, bias, torch.get_autocast_dtype("ocl"))
        return kernel(x, weight, bias) if y is NotImplemented else y

    return linear if base == "linear" else kernel


def register(aten: torch.library.Library, everything: torch.library.Library) -> None:
    everything.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("aten::") and torch._C._dispatch_has_kernel_for_dispatch_key(name, "AutocastCUDA"):
            aten.impl(name, _kernel(name), "AutocastPrivateUse1")
