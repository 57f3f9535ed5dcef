"""Matrix products, attention, recurrent layers and losses."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import tenon
from tenon import Array, where
from tenon import functional as fn

from .._layouts import Layout
from .reductions import softmax_or_zeros
from .table import Key, Scalar, apart, as_type, counting, lowers, pulled_back, wide

lowers("mm bmm mv dot vdot", has_one_type=True)(lambda _, a, b: a @ b)


@lowers("addmm baddbmm addmv addbmm", has_one_type=True)
def _add_product(out: Layout, x: Array, a: Array, b: Array, beta: Scalar, alpha: Scalar) -> Array:
    product = wide(a @ b)
    product = (product.sum(0) if product.ndim > len(out.shape) else product) * as_type(alpha, product.dtype)
    # Nothing of x counts then, not even NaN.
    if isinstance(beta, Array):
        return product + where(beta, wide(x) * as_type(beta, product.dtype), as_type(0, product.dtype))
    return product + wide(x) * as_type(beta, product.dtype) if beta else product


def _rows_times(x: Array, weight: Array) -> Array:
    return x.reshape(-1, x.shape[-1]) @ weight.T


@lowers("whole_linear")
def _linear(out: Layout, x: Array, weight: Array, bias: Array | None, _operands: Any) -> Array:
    y = _rows_times(as_type(x, out.type), as_type(weight, out.type))
    return y if bias is None else wide(y) + wide(as_type(bias, out.type))


lowers("whole_linear_and_input")(lambda out, x, *rest: (_linear(out, x, *rest), x))


@lowers("whole_linear_backward")
def _linear_backward(
    _out: Layout, slope: Array, x: Array, weight: Array, _source: Any, _bias: Any, wanted: list[bool]
) -> list[Array]:
    inputs, rows = apart(as_type(x, slope.dtype), as_type(weight, slope.dtype)), slope.reshape(-1, slope.shape[-1])
    gradients = [*pulled_back(_rows_times(*inputs), rows, inputs), wide(rows).sum(0)]
    return [gradient for gradient, is_wanted in zip(gradients, wanted, strict=True) if is_wanted]


# ---- Attention, on [batch, heads, time, size] ----


def _shared_by(x: Array, heads: int) -> Array:
    batch, own, *plane = x.shape
    if own in (1, heads):
        return x
    return tenon.broadcast_to(x[:, :, None], (batch, own, heads // own, *plane)).reshape(batch, heads, *plane)


def _attend(inputs: Sequence[Array], key: Array | None, dropout: float, is_causal: bool, scale: float) -> Array:
    query, keys, values, *masks = inputs
    scores = wide(query @ _shared_by(keys, query.shape[1]).swapaxes(2, 3)) * scale
    if is_causal:
        scores = where(counting(scores, 3, "i32") <= counting(scores, 2, "i32"), scores, -math.inf)
    for mask in masks:
        scores = where(mask, scores, -math.inf) if mask.dtype == "bool" else scores + wide(mask)
    shares = softmax_or_zeros(scores, -1) if masks else fn.softmax(scores)
    if key is not None:
        shares = where(Key(key).uniform(shares.shape) >= dropout, shares * (1 / (1 - dropout) if dropout < 1 else 0), 0)
    return as_type(shares, values.dtype) @ _shared_by(values, query.shape[1])


def _attention_inputs(query: Array, keys: Array, values: Array, mask: Array | None) -> list[Array]:
    return apart(query, keys, values, *([] if mask is None else [mask]))


@lowers("attention")
def _attention(_out: Layout, query: Array, keys: Array, values: Array, mask: Array | None, *options: Any) -> Array:
    return _attend(_attention_inputs(query, keys, values, mask), *options)


@lowers("attention_backward")
def _attention_backward(
    _out: Layout, slope: Array, query: Array, keys: Array, values: Array, mask: Array | None, *options: Any
) -> list[Array]:
    inputs = _attention_inputs(query, keys, values, mask)
    return pulled_back(_attend(inputs, *options[:-1]), slope, inputs if options[-1] else inputs[:3])


# ---- One direction of a recurrent layer: the inputs, the first state, and then the weights ----


def _recur(inputs: Sequence[Array], states: int) -> list[Array]:
    x, state, weights = inputs[0], inputs[1 : 1 + states], tuple(inputs[1 + states :])
    if states == 1:
        return list(fn.gru(x, weights, state[0]))
    outputs, last = fn.lstm(x, weights, (state[0], state[1]))
    return [outputs, *last]


@lowers("recurrent")
def _recurrent(_out: Layout, inputs: list[Array], states: int) -> list[Array]:
    return _recur(apart(*inputs), states)


@lowers("recurrent_backward")
def _recurrent_backward(_out: Layout, slopes: list[Array], inputs: list[Array], states: int) -> list[Array]:
    inputs = apart(*inputs)
    terms = [(y * tenon.stop_gradient(slope)).sum() for y, slope in zip(_recur(inputs, states), slopes, strict=True)]
    return tenon.gradients(sum(terms[1:], terms[0]), inputs)


# ---- Losses of differences ----


def _enter_loss(name: str, loss: Callable[..., Array], slope_of: Callable[..., Array]) -> None:
    @lowers(name)
    def forward(_out: Layout, x: Array, target: Array, reduction: int, *options: float) -> Array:
        losses = loss(wide(x) - wide(target), *options)
        return losses.sum() / losses.size if reduction == 1 else losses.sum() if reduction else losses

    @lowers(name + "_backward")
    def backward(out: Layout, slope: Array, x: Array, target: Array, reduction: int, *options: float) -> Array:
        return slope_of(wide(x) - wide(target), *options) * (wide(slope) / out.size if reduction == 1 else slope)


def _huber(d: Array, delta: float) -> Array:
    return where(abs(d) < delta, 0.5 * d * d, delta * (abs(d) - 0.5 * delta))


_enter_loss("mse_loss", lambda d: d * d, lambda d: 2 * d)
_enter_loss("huber_loss", _huber, lambda d, delta: tenon.clamp(d, -delta, delta))
_enter_loss(
    "smooth_l1_loss",
    lambda d, beta: _huber(d, beta) / beta if beta else abs(d),
    lambda d, beta: tenon.clamp(d / beta, -1, 1) if beta else tenon.sign(d),
)
