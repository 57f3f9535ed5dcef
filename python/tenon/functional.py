"""Layers that take their weights as arguments. Each is the C function of the same name, and means what PyTorch's does."""

from __future__ import annotations

import ctypes
from typing import Any

from . import _library as c
from .arrays import Array, ArrayLike, as_array, context_among, formula, keep
from .ops import unary
from .params import Params

relu = unary("relu")
relu6 = unary("relu6")
gelu = unary("gelu")
silu = unary("silu")
softplus = unary("softplus")
scaled_tanh = unary("scaled_tanh")
flatten = unary("flatten")
global_max_pool = unary("global_max_pool")
global_avg_pool = unary("global_avg_pool")


def leaky_relu(x: ArrayLike, slope: float = 0.01) -> Array:
    return formula("tn_leaky_relu", x, slope)


def prelu(x: ArrayLike, slopes: ArrayLike) -> Array:
    return formula("tn_prelu", x, slopes)


def elu(x: ArrayLike, alpha: float = 1) -> Array:
    return formula("tn_elu", x, alpha)


def threshold(x: ArrayLike, threshold: float, value: float = 0) -> Array:
    return formula("tn_threshold", x, threshold, value)


def softmax(x: ArrayLike, axis: int = -1) -> Array:
    return formula("tn_softmax", x, axis)


def log_softmax(x: ArrayLike, axis: int = -1) -> Array:
    return formula("tn_log_softmax", x, axis)


def dense(x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Array:
    """Maps the last axis; `weight` is [out, in]."""
    return formula("tn_dense", x, weight, bias)


def scale_bias(x: ArrayLike, scale: ArrayLike | None, bias: ArrayLike | None = None, axis: int = 1) -> Array:
    """x * scale + bias, whose axes line up with those of x from `axis` on."""
    return formula("tn_scale_bias", x, scale, bias, axis)


def conv_options(stride: c.Dims, padding: c.Dims, dilation: c.Dims, groups: int, output_padding: c.Dims = ()) -> Any:
    return c.struct(
        "tn_conv_options",
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
        output_padding=output_padding,
    )


def conv(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: c.Dims = 1,
    padding: c.Dims = 0,
    dilation: c.Dims = 1,
    groups: int = 1,
) -> Array:
    """In 1 to 3 dimensions; `weight` is [out, in / groups, ...]."""
    return scale_bias(formula("tn_conv", x, weight, conv_options(stride, padding, dilation, groups)), None, bias)


def conv_transpose(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: c.Dims = 1,
    padding: c.Dims = 0,
    dilation: c.Dims = 1,
    groups: int = 1,
    output_padding: c.Dims = 0,
) -> Array:
    """`weight` is [in, out / groups, ...]."""
    options = conv_options(stride, padding, dilation, groups, output_padding)
    return scale_bias(formula("tn_conv_transpose", x, weight, options), None, bias)


def max_pool(
    x: ArrayLike,
    window: c.Dims,
    *,
    stride: c.Dims | None = None,
    padding: c.Dims = 0,
    dilation: c.Dims = 1,
    round_up: bool = False,
) -> Array:
    options = c.struct("tn_pool_options", stride=stride, padding=padding, dilation=dilation, round_up=round_up)
    return formula("tn_max_pool", x, window, options)


def avg_pool(
    x: ArrayLike,
    window: c.Dims,
    *,
    stride: c.Dims | None = None,
    padding: c.Dims = 0,
    round_up: bool = False,
    exclude_padding: bool = False,
) -> Array:
    options = c.struct(
        "tn_pool_options", stride=stride, padding=padding, round_up=round_up, exclude_padding=exclude_padding
    )
    return formula("tn_avg_pool", x, window, options)


def adaptive_max_pool(x: ArrayLike, size: c.Dims) -> Array:
    return formula("tn_adaptive_max_pool", x, size)


def adaptive_avg_pool(x: ArrayLike, size: c.Dims) -> Array:
    return formula("tn_adaptive_avg_pool", x, size)


def upsample(x: ArrayLike, size: c.Dims, mode: str = "nearest") -> Array:
    """`mode` is "nearest", "linear", or "linear_corners" to align the corner pixels."""
    if mode not in ("nearest", "linear", "linear_corners"):
        raise ValueError(f"unknown interpolation {mode!r}")
    return formula("tn_upsample", x, size, c.constant("TN_", mode, "interpolation"))


def moments(x: ArrayLike, axes: c.Dims | None = None) -> tuple[Array, Array]:
    """The mean and the biased variance over some axes, or all."""
    context, mean = context_among([x]), ctypes.c_void_p()
    with context._scope():
        variance = context._call("tn_moments", as_array(x, context), axes, ctypes.byref(mean))
        return keep(context, mean.value), keep(context, variance)


def batch_norm(
    x: ArrayLike,
    mean: ArrayLike,
    variance: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    epsilon: float = 1e-5,
) -> Array:
    """With the given statistics; `tenon.layers.batch_norm` learns them."""
    return formula("tn_batch_norm", x, mean, variance, weight, bias, epsilon)


def layer_norm(
    x: ArrayLike, weight: ArrayLike | None = None, bias: ArrayLike | None = None, axis: int = -1, epsilon: float = 1e-5
) -> Array:
    """Over the axes from `axis` to the last."""
    return formula("tn_layer_norm", x, axis, weight, bias, epsilon)


def rms_norm(x: ArrayLike, weight: ArrayLike | None = None, axis: int = -1, epsilon: float = 1e-5) -> Array:
    """Over the axes from `axis` to the last."""
    return formula("tn_rms_norm", x, axis, weight, epsilon)


def group_norm(
    x: ArrayLike, groups: int, weight: ArrayLike | None = None, bias: ArrayLike | None = None, epsilon: float = 1e-5
) -> Array:
    return formula("tn_group_norm", x, groups, weight, bias, epsilon)


def local_response_norm(x: ArrayLike, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1) -> Array:
    return formula("tn_local_response_norm", x, size, alpha, beta, k)


def mean_variance_norm(x: ArrayLike, axes: c.Dims, epsilon: float = 1e-9) -> Array:
    return formula("tn_mean_variance_norm", x, axes, epsilon)


def attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    heads: int = 1,
    mask: ArrayLike | None = None,
    causal: bool = False,
    *,
    key_heads: int | None = None,
    window: int | None = None,
    past: int = 0,
    scale: float | None = None,
    dropout: float = 0.0,
    params: Params | None = None,
) -> Array:
    """On [batch, time, width]. `mask` is bool (true may attend), or is added to the scores.

    With fewer `key_heads`, a group of query heads shares each. A query sees only keys fewer than `window` positions
    away; `past` keys come before the first query's own. `dropout` draws from `params`, in training mode.
    """
    if 0 in (key_heads, window, scale):
        raise ValueError("attention: key_heads, window and scale can't be 0; None gives the default")
    context = context_among([query, key, value, mask, params])
    options = c.struct(
        "tn_attention_options",
        heads=heads,
        key_heads=key_heads,
        mask=None if mask is None else as_array(mask, context),
        causal=causal,
        window=window,
        past=past,
        scale=scale,
        dropout=dropout,
        params=params,
    )
    return formula("tn_attention_with", *(as_array(x, context) for x in (query, key, value)), options)


def recur(name: str, arguments: list[Any], hidden: ArrayLike | None, cell: ArrayLike | None) -> list[Array]:
    """Calls a recurrent layer, and gives its outputs followed by its last state."""
    context = context_among([*arguments, hidden, cell])
    first = {key: as_array(value, context) for key, value in (("hidden", hidden), ("cell", cell)) if value is not None}
    state = c.struct("tn_recurrent_state", **first)
    with context._scope():
        outputs = context._call(name, *arguments, state)
        return [keep(context, pointer) for pointer in (outputs, state.hidden, state.cell) if pointer]


def _recurrent_arguments(x: ArrayLike, weights: tuple[ArrayLike, ...]) -> list[Any]:
    context = context_among([x, *weights])
    if len(weights) not in (2, 4):
        raise ValueError("the weights are (input, hidden), or (input, hidden, input_bias, hidden_bias)")
    names = ("input", "hidden", "input_bias", "hidden_bias")
    fields = {name: as_array(weight, context) for name, weight in zip(names, weights, strict=False)}
    return [as_array(x, context), c.struct("tn_recurrent_weights", **fields)]


def lstm(
    x: ArrayLike, weights: tuple[ArrayLike, ...], state: tuple[ArrayLike, ArrayLike] | None = None
) -> tuple[Array, tuple[Array, Array]]:
    """Maps [time, batch, in] to [time, batch, width], and gives the last (hidden, cell) too.

    `weights` is (input, hidden), and optionally their two biases, all as in PyTorch.
    """
    outputs, hidden, cell = recur("tn_lstm", _recurrent_arguments(x, weights), *(state or (None, None)))
    return outputs, (hidden, cell)


def gru(x: ArrayLike, weights: tuple[ArrayLike, ...], state: ArrayLike | None = None) -> tuple[Array, Array]:
    """As `lstm`; the state is one array."""
    outputs, hidden = recur("tn_gru", _recurrent_arguments(x, weights), state, None)
    return outputs, hidden
