"""nn.Linear as one operator in each direction, with autocast's conversions inside. PyTorch would make twenty of it, and
each costs a visit to Python."""

from __future__ import annotations

from typing import Any

import torch

from ._dispatch import kernel_for
from ._layers import define, is_transformed, is_vectorised

_OPERANDS = "(Tensor x, Tensor weight, Tensor? bias, ScalarType operands)"
_SCHEMAS = {
    "whole_linear": f"{_OPERANDS} -> Tensor",
    "whole_linear_and_input": f"{_OPERANDS} -> (Tensor, Tensor)",
    "whole_linear_backward": (
        "(Tensor slope, Tensor x, Tensor weight, ScalarType source, ScalarType? bias, bool[] wanted) -> Tensor[]"
    ),
}
_forward, _forward_and_input, _backward = (kernel_for("tenon::" + name) for name in _SCHEMAS)
_usual = torch.ops.aten.linear.default.decompose
_PLAIN = (torch.Tensor, torch.nn.Parameter)
CASTABLE = (torch.float32, torch.float16, torch.bfloat16)  # by autocast
_modes = torch._C._len_torch_dispatch_stack


def _meta(x: Any, weight: Any, _bias: Any, operands: torch.dtype) -> Any:
    return x.new_empty(*x.shape[:-1], len(weight), dtype=operands)


def _meta_backward(_slope: Any, x: Any, weight: Any, source: Any, bias: Any, wanted: list[bool]) -> list[Any]:
    gradients = x.new_empty(x.shape, dtype=source), weight.new_empty(weight.shape), x.new_empty(len(weight), dtype=bias)
    return [gradient for gradient, is_wanted in zip(gradients, wanted, strict=True) if is_wanted]


_METAS = {
    "whole_linear": _meta,
    "whole_linear_and_input": lambda x, *rest: (_meta(x, *rest), x.to(rest[-1])),
    "whole_linear_backward": _meta_backward,
}


class _Linear(torch.autograd.Function):  # type: ignore[misc]
    """It keeps autocast's copy of x, so that x may change. Second derivatives need that copy to be a result too."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, weight: torch.Tensor, bias: Any, operands: torch.dtype) -> Any:
        wanted = context.needs_input_grad
        context.kinds = (x.dtype, x.shape), (weight.dtype, weight.shape), None if bias is None else bias.dtype
        context.set_materialize_grads(False)  # optimisers skip a weight without a gradient, but not one with zeros
        if wanted[1] and x.dtype != operands:
            results = _, x = _forward_and_input(x, weight, bias, operands)
        else:
            results = (_forward(x, weight, bias, operands),)
        # As in PyTorch, what no gradient needs may be changed or freed.
        context.save_for_backward(x if wanted[1] else None, weight if wanted[0] else None)
        return results

    @staticmethod
    def backward(context: Any, slope: torch.Tensor | None, of_copy: torch.Tensor | None = None) -> Any:
        if slope is None:
            return of_copy, None, None, None
        if of_copy is not None and context.needs_input_grad[0]:
            of_x, *others = _Linear.backward(context, slope)
            return of_x + of_copy, *others
        (x, weight), wanted = context.saved_tensors, context.needs_input_grad[:3]
        if torch.is_grad_enabled() or not _are_plain(slope) or is_vectorised(slope):
            rows = slope.reshape(-1, slope.shape[-1])
            return (
                slope @ weight.to(slope.dtype) if wanted[0] else None,
                rows.T @ x.reshape(-1, x.shape[-1]).to(slope.dtype) if wanted[1] else None,
                rows.sum(0) if wanted[2] else None,
                None,
            )
        if x is None or weight is None:
            x, weight = (
                slope.new_empty(shape, dtype=dtype) if saved is None else saved
                for saved, (dtype, shape) in zip((x, weight), context.kinds, strict=False)
            )
        found = _backward(slope, x, weight, context.kinds[0][0], context.kinds[2], list(wanted))
        return *[found.pop(0) if is_wanted else None for is_wanted in wanted], None


def _are_plain(*tensors: torch.Tensor) -> bool:
    """Tracers, subclasses and torch.func know only PyTorch's own operators."""
    for x in tensors:
        if type(x) not in _PLAIN or x.is_cpu or x.is_sparse or x.dtype not in CASTABLE or x.is_neg():
            return False
    return not (is_transformed() or _modes() or torch._C._is_tracing())


def as_one_operator(x: torch.Tensor, weight: torch.Tensor, bias: Any, operands: torch.dtype) -> Any:
    """NotImplemented for what is unusual, or wrong."""
    shape = weight.shape
    if len(shape) != 2 or x.shape[-1:] != shape[1:] or not shape[0] or not x.numel():
        return NotImplemented
    if not (_are_plain(x, weight) if bias is None else bias.shape == shape[:1] and _are_plain(x, weight, bias)):
        return NotImplemented
    if not torch.is_grad_enabled():
        return _forward(x, weight, bias, operands)
    # Autograd can't keep an inference tensor, but can keep autocast's copy of one.
    if torch.is_inference_mode_enabled() or x.is_inference() or weight.is_inference():
        return NotImplemented
    return _Linear.apply(x, weight, bias, operands)[0]


def _linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
    has_one_type = x.dtype == weight.dtype and (bias is None or bias.dtype == x.dtype)
    y = as_one_operator(x, weight, bias, x.dtype) if has_one_type else NotImplemented
    return _usual(x, weight, bias) if y is NotImplemented else y


def register(library: torch.library.Library, operators: torch.library.Library) -> None:
    define(operators, _SCHEMAS, _METAS)
    for key in ("AutogradPrivateUse1", "PrivateUse1"):
        library.impl("linear", _linear, key)
