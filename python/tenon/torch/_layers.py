"""Attention and recurrent layers. PyTorch would take them apart before any device sees them, and differentiate the parts.
As operators of their own they stay whole, in both directions, and reach Tenon's fused kernels."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from ._dispatch import kernel_for

_ATTENTION = (
    "Tensor query, Tensor keys, Tensor values, Tensor? mask, Tensor? key, float dropout, bool is_causal, float scale"
)
_SCHEMAS = {
    "attention": f"({_ATTENTION}) -> Tensor",
    "attention_backward": f"(Tensor slope, {_ATTENTION}, bool learns_mask) -> Tensor[]",
    "recurrent": "(Tensor[] inputs, int states) -> Tensor[]",
    "recurrent_backward": "(Tensor[] slopes, Tensor[] inputs, int states) -> Tensor[]",
}
aten, own = torch.ops.aten, torch.ops.tenon
_is_in_torch_func = torch._C._are_functorch_transforms_active
is_vectorised = torch._C._functorch.is_legacy_batchedtensor  # a slope, in a vectorised Jacobian


def is_transformed() -> bool:
    """torch.func and forward-mode derivatives have rules for the parts only."""
    return bool(_is_in_torch_func() or forward_ad._current_level >= 0)


def _time_first(like: torch.Tensor, size: int) -> torch.Tensor:
    """As the kernels write it, and as the next layer reads it. Code that made `like` contiguous may count on the same."""
    batch, heads, time, _ = like.shape
    if like.is_contiguous() or like.stride(1) > like.stride(2):
        return like.new_empty(batch, heads, time, size)
    return like.new_empty(batch, time, heads, size).transpose(1, 2)


def _attention_gradients(_slope: Any, query: Any, keys: Any, values: Any, mask: Any, *options: Any) -> list[Any]:
    return [_time_first(x, x.shape[3]) for x in (query, keys, values)] + (
        [mask.new_empty(mask.shape)] if options[-1] else []
    )


_METAS = {
    "attention": lambda query, _keys, values, *_: _time_first(query, values.shape[3]),
    "attention_backward": _attention_gradients,
    "recurrent": lambda inputs, states: [
        inputs[0].new_empty(len(inputs[0]), *inputs[1].shape),
        *(state.new_empty(state.shape) for state in inputs[1 : 1 + states]),
    ],
    "recurrent_backward": lambda _slopes, inputs, _states: [x.new_empty(x.shape) for x in inputs],
}


def _plain_attention(query: Any, keys: Any, values: Any, mask: Any, *options: Any, **keywords: Any) -> torch.Tensor:
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.zeros_like(mask, dtype=query.dtype).masked_fill(~mask, -math.inf)
    return aten._scaled_dot_product_attention_math(query, keys, values, mask, *options, **keywords)[0]


def _needs_parts(slope: torch.Tensor) -> bool:
    """A whole backward operator can be neither differentiated nor vectorised."""
    return bool(torch.is_grad_enabled() or is_transformed() or is_vectorised(slope))


def _through_parts(plain: Callable[..., Any], inputs: Any, wanted: Any, slopes: Any) -> list[torch.Tensor | None]:
    """The wanted gradients, from the forward pass done again in PyTorch's own operators."""
    creates_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        tensors = [x.view_as(x) if needed else x for x, needed in zip(inputs, wanted, strict=True)]
        results = plain(*tensors)
    sources = [x for x, needed in zip(tensors, wanted, strict=True) if needed]
    found = iter(torch.autograd.grad(results, sources, slopes, create_graph=creates_graph))
    return [next(found) if needed else None for needed in wanted]


class _Attention(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, *arguments: Any) -> Any:
        context.save_for_backward(*arguments[:5])
        context.options = arguments[5:]
        context.set_materialize_grads(False)
        return own.attention(*arguments)

    @staticmethod
    def backward(context: Any, slope: torch.Tensor | None) -> Any:
        if slope is None:
            return (None,) * 8
        inputs, wanted = context.saved_tensors, context.needs_input_grad[:4]
        if not _needs_parts(slope):
            return *own.attention_backward(slope, *inputs, *context.options, wanted[3]), *[None] * (5 - wanted[3])
        dropout, is_causal, scale = context.options
        if dropout:
            raise NotImplementedError("ocl has no second or vectorised derivatives of attention with dropout")

        def plain(*tensors: Any) -> torch.Tensor:
            return _plain_attention(*tensors, 0.0, is_causal, scale=scale, enable_gqa=True)

        return *_through_parts(plain, inputs[:4], wanted, slope), *[None] * 4


def _attention(
    query: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    mask: torch.Tensor | None = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    if mask is not None and mask.dtype not in (torch.bool, torch.float32, query.dtype):
        raise RuntimeError(f"attn_mask must be bool, float or of the query's dtype, but is {mask.dtype}")
    is_usual = (
        not is_transformed()
        and query.dim() == keys.dim() == values.dim() == 4
        and query.dtype == keys.dtype == values.dtype
        and query.is_floating_point()
        and keys.shape[:3] == values.shape[:3]
        and query.shape[::3] == keys.shape[::3]
        and min(query.numel(), keys.numel(), values.numel()) > 0
        and (query.shape[1] % keys.shape[1] == 0 if enable_gqa else query.shape[1] == keys.shape[1])
        and (mask is None or (not is_causal and mask.dim() <= 4))
    )
    if not is_usual:
        return _plain_attention(query, keys, values, mask, dropout, is_causal, scale=scale, enable_gqa=enable_gqa)
    if mask is not None:
        mask.expand(*query.shape[:3], keys.shape[2])  # for its error
    key = torch.randint(1 << 31, (), device=query.device) if dropout else None
    scale = 1 / math.sqrt(query.shape[3]) if scale is None else scale
    return _Attention.apply(query, keys, values, mask, key, dropout, is_causal, scale)


def _in_parts(layer: Any, x: torch.Tensor, first: Any, *rest: Any) -> tuple[torch.Tensor, ...]:
    y, *last = layer.decompose(x, first, *rest)
    return y, *(state.flatten(0, -3) for state in last)  # PyTorch 2.10 gives an LSTM's an axis too many


def _plain_recurrent(states: int, x: torch.Tensor, *rest: torch.Tensor) -> list[torch.Tensor]:
    first, weights = [state[None] for state in rest[:states]], list(rest[states:])
    layer, start = (aten.lstm, first) if states == 2 else (aten.gru, first[0])
    y, *last = _in_parts(layer.input, x, start, weights, len(weights) == 4, 1, 0.0, True, False, False)
    return [y, *(state[0] for state in last)]


class _Recurrent(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, states: int, *inputs: torch.Tensor) -> Any:
        context.save_for_backward(*inputs)
        return tuple(own.recurrent(inputs, states))

    @staticmethod
    def backward(context: Any, *slopes: torch.Tensor) -> Any:
        inputs, states = context.saved_tensors, len(slopes) - 1
        if not any(map(_needs_parts, slopes)):
            return None, *own.recurrent_backward(slopes, inputs, states)
        plain = functools.partial(_plain_recurrent, states)
        return None, *_through_parts(plain, inputs, context.needs_input_grad[1:], slopes)


def _layers(operator: Any, x: torch.Tensor, first: Any, weights: list[torch.Tensor], *options: Any) -> Any:
    """nn.LSTM or nn.GRU, on a batch that isn't packed."""
    has_biases, layers, dropout, training, is_bidirectional, batch_first = options
    states, each, directions = (
        first if isinstance(first, list) else [first],
        4 if has_biases else 2,
        1 + is_bidirectional,
    )
    if len(weights) != each * layers * directions or not x.numel() or is_transformed():
        return _in_parts(operator, x, first, weights, *options)
    x, last = x.transpose(0, 1) if batch_first else x, []
    for layer in range(layers):
        x, outputs = torch.dropout(x, dropout, training) if layer else x, []
        for i in range(layer * directions, (layer + 1) * directions):
            inputs = [
                x.flip(0) if i % directions else x,
                *(state[i] for state in states),
                *weights[i * each : (i + 1) * each],
            ]
            y, *state = _Recurrent.apply(len(states), *(each.to(weights[0].dtype) for each in inputs))
            outputs.append(y.flip(0) if i % directions else y)
            last.append(state)
        x = torch.cat(outputs, 2) if is_bidirectional else outputs[0]
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*last, strict=True))


def _with_bias(gates: torch.Tensor, bias: torch.Tensor | None, count: int) -> Any:
    return (gates if bias is None else gates + bias).chunk(count, 1)


def _lstm_cell(inputs: Any, hidden: Any, cell: Any, input_bias: Any = None, hidden_bias: Any = None) -> Any:
    admit, forget, new, show = _with_bias(inputs + hidden, None if input_bias is None else input_bias + hidden_bias, 4)
    cell = forget.sigmoid() * cell + admit.sigmoid() * new.tanh()
    return show.sigmoid() * cell.tanh(), cell, cell.new_empty(0)


def _gru_cell(inputs: Any, hidden: Any, state: Any, input_bias: Any = None, hidden_bias: Any = None) -> Any:
    inputs, hidden = _with_bias(inputs, input_bias, 3), _with_bias(hidden, hidden_bias, 3)
    new = torch.tanh(inputs[2] + torch.sigmoid(inputs[0] + hidden[0]) * hidden[2])
    return new + torch.sigmoid(inputs[1] + hidden[1]) * (state - new), state.new_empty(0)


def _below_autograd(composite: Callable[..., Any]) -> Callable[..., Any]:
    """Gradients may be enabled even there, as within inference_mode, and a Function would then record them."""
    without_gradients = torch.no_grad()(composite)
    return lambda *given, **options: (without_gradients if torch.is_grad_enabled() else composite)(*given, **options)


def define(operators: torch.library.Library, schemas: dict[str, str], metas: dict[str, Any]) -> None:
    for name, schema in schemas.items():
        operators.define(name + schema)
        operators.impl(name, metas[name], "Meta")
        operators.impl(name, kernel_for("tenon::" + name), "PrivateUse1")


def register(library: torch.library.Library, operators: torch.library.Library) -> None:
    define(operators, _SCHEMAS, _METAS)
    composites: dict[str, Callable[..., Any]] = {
        "scaled_dot_product_attention": _attention,
        "lstm.input": lambda *arguments: _layers(aten.lstm.input, *arguments),
        "gru.input": lambda *arguments: _layers(aten.gru.input, *arguments),
        "_thnn_fused_lstm_cell": _lstm_cell,
        "_thnn_fused_gru_cell": _gru_cell,
    }
    for name, composite in composites.items():
        library.impl(name, composite, "AutogradPrivateUse1")
        library.impl(name, _below_autograd(composite), "PrivateUse1")
