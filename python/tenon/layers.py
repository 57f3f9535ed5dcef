"""Layers that find or create their weights in a parameter set, under PyTorch's names, or depend on its mode."""

from __future__ import annotations

from dataclasses import dataclass

from . import _library as c
from .arrays import Array, ArrayLike, as_array, formula, keep
from .functional import conv_options, recur
from .params import Params


def dense(params: Params, name: str, x: ArrayLike, outputs: int, bias: bool = True) -> Array:
    return formula("tn_layer_dense", params, name, x, outputs, bias)


def conv(
    params: Params,
    name: str,
    x: ArrayLike,
    channels: int,
    kernel: c.Dims,
    *,
    stride: c.Dims = 1,
    padding: c.Dims = 0,
    dilation: c.Dims = 1,
    groups: int = 1,
    bias: bool = True,
) -> Array:
    return formula(
        "tn_layer_conv", params, name, x, channels, kernel, conv_options(stride, padding, dilation, groups), bias
    )


def conv_transpose(
    params: Params,
    name: str,
    x: ArrayLike,
    channels: int,
    kernel: c.Dims,
    *,
    stride: c.Dims = 1,
    padding: c.Dims = 0,
    dilation: c.Dims = 1,
    groups: int = 1,
    output_padding: c.Dims = 0,
    bias: bool = True,
) -> Array:
    options = conv_options(stride, padding, dilation, groups, output_padding)
    return formula("tn_layer_conv_transpose", params, name, x, channels, kernel, options, bias)


def batch_norm(params: Params, name: str, x: ArrayLike) -> Array:
    return formula("tn_layer_batch_norm", params, name, x)


def layer_norm(params: Params, name: str, x: ArrayLike) -> Array:
    return formula("tn_layer_layer_norm", params, name, x)


def group_norm(params: Params, name: str, x: ArrayLike, groups: int) -> Array:
    return formula("tn_layer_group_norm", params, name, x, groups)


def scale_bias(params: Params, name: str, x: ArrayLike, axis: int = 1, count: int = 1) -> Array:
    """A learnt scale and bias over `count` axes from `axis` on."""
    return formula("tn_layer_scale_bias", params, name, x, axis, count)


def prelu(params: Params, name: str, x: ArrayLike) -> Array:
    return formula("tn_layer_prelu", params, name, x)


def embedding(params: Params, name: str, indices: ArrayLike, count: int, width: int) -> Array:
    return formula("tn_layer_embedding", params, name, indices, count, width)


def lstm(
    params: Params, name: str, x: ArrayLike, width: int, state: tuple[ArrayLike, ArrayLike] | None = None
) -> tuple[Array, tuple[Array, Array]]:
    """Maps [time, batch, in] to [time, batch, width], and gives the last (hidden, cell) too."""
    arguments = [params, name, as_array(x, params.context), width]
    outputs, hidden, cell = recur("tn_layer_lstm", arguments, *(state or (None, None)))
    return outputs, (hidden, cell)


def gru(params: Params, name: str, x: ArrayLike, width: int, state: ArrayLike | None = None) -> tuple[Array, Array]:
    outputs, hidden = recur("tn_layer_gru", [params, name, as_array(x, params.context), width], state, None)
    return outputs, hidden


def attention(params: Params, name: str, x: ArrayLike, heads: int, causal: bool = False) -> Array:
    """Multi-head self-attention on [batch, time, width]."""
    return formula("tn_layer_attention", params, name, x, heads, causal)


def dropout(params: Params, x: ArrayLike, rate: float = 0.5) -> Array:
    return formula("tn_dropout", params, x, rate)


def random_crop(params: Params, x: ArrayLike, size: c.Dims) -> Array:
    return formula("tn_random_crop", params, x, size)


def random_shift(params: Params, x: ArrayLike, limit: int) -> Array:
    return formula("tn_random_shift", params, x, limit)


def random_flip(params: Params, x: ArrayLike, axis: int = -1) -> Array:
    return formula("tn_random_flip", params, x, axis)


def net(params: Params, definition: str, x: ArrayLike, classes: int = 0) -> Array:
    """The logits of a netdef or built-in net; `classes` sizes a built-in net's last layer."""
    return formula("tn_net", params, definition, x, classes)


def ensemble(params: Params, definition: str, x: ArrayLike, members: int, classes: int = 0) -> Array:
    """The logits of independent copies of a net, as [batch, outputs, members]."""
    return formula("tn_ensemble", params, definition, x, classes, members)


def ensemble_average(logits: Array) -> Array:
    """Logits whose softmax is the mean of the members' probabilities."""
    return formula("tn_ensemble_average", logits)


@dataclass(frozen=True)
class Layer:
    """One layer of a net. `token` is the layer as a netdef, where that has a word for it."""

    name: str
    kind: str
    token: str
    output: Array
    parameters: int
    operations: float


def net_layers(params: Params, definition: str, x: ArrayLike, classes: int = 0) -> list[Layer]:
    """Builds a net as `net` does, and lists its layers."""
    found: list[Layer] = []

    def note(address: int) -> None:
        info = c.struct_at("tn_layer_info", address)
        name, kind, token = map(c.decode, (info.name, info.kind, info.token))
        found.append(Layer(name, kind, token, keep(params.context, info.output), info.parameters, info.operations))

    formula("tn_net_layers", params, definition, x, classes, params.context._callback("tn_layer_handler", note), None)
    return found
