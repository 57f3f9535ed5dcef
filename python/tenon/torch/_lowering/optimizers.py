"""The fused optimisers, and the gradient scaler's operators."""

from __future__ import annotations

import functools
import math
from typing import Any

import tenon
from tenon import Array, where

from .._layouts import Layout
from .table import Scalar, as_type, lowers, wide

_VARYING = ["lr", "beta1", "beta2", "weight_decay", "momentum"]


def _unless_overflowed(found_inf: Array | None, new: list[Array], old: list[Array]) -> list[Array]:
    return new if found_inf is None else [where(found_inf.reshape(()), b, a) for a, b in zip(new, old, strict=True)]


def _true_gradients(gradients: list[Array], scale: Array | None) -> list[Array]:
    return [wide(each) if scale is None else wide(each) / scale.reshape(()) for each in gradients]


def _adam(
    _out: Layout, *lists: list[Array], decouples: bool, lr: Scalar, beta1: Scalar, beta2: Scalar, **options: Any
) -> list[Any]:
    weights, gradients, means, squares, peaks, steps = lists
    decay, gradients = options["weight_decay"], _true_gradients(gradients, options["grad_scale"])
    new: list[list[Array]] = [[], [], [], []]
    for i, (weight, gradient) in enumerate(zip(map(wide, weights), gradients, strict=True)):
        gradient = -gradient if options["maximize"] else gradient
        weight, gradient = (weight * (1 - lr * decay), gradient) if decouples else (weight, gradient + decay * weight)
        mean = wide(means[i]) + (1 - beta1) * (gradient - means[i])
        square = beta2 * wide(squares[i]) + (1 - beta2) * gradient * gradient
        peak = tenon.maximum(square, peaks[i]) if options["amsgrad"] else square
        first, second = (-tenon.expm1(steps[i] * tenon.log(as_type(beta, "f32"))) for beta in (beta1, beta2))
        weight = weight - lr / first * mean / (tenon.sqrt(peak) / tenon.sqrt(second) + options["eps"])
        for column, value in zip(new, (weight, mean, square, peak), strict=True):
            column.append(value)
    state = _unless_overflowed(
        options["found_inf"], [*new[1], *new[2], *new[3][: len(peaks)]], [*means, *squares, *peaks]
    )
    unscaled = [None] * len(gradients) if options["grad_scale"] is None else gradients
    return [*_unless_overflowed(options["found_inf"], new[0], weights), *unscaled, *state]


lowers("_fused_adam_", varying=_VARYING)(functools.partial(_adam, decouples=False))
lowers("_fused_adamw_", varying=_VARYING)(functools.partial(_adam, decouples=True))


@lowers("_fused_sgd_", varying=_VARYING)
def _sgd(
    _out: Layout, weights: list[Array], gradients: list[Array], velocities: list[Array], **options: Any
) -> list[Any]:
    gradients, new_weights, new_velocities = _true_gradients(gradients, options["grad_scale"]), [], []
    for i, (weight, gradient) in enumerate(zip(map(wide, weights), gradients, strict=True)):
        step = (-gradient if options["maximize"] else gradient) + options["weight_decay"] * weight
        if velocities:
            kept = options["momentum"] * wide(velocities[i]) + (1 - options["dampening"]) * step
            new_velocities.append(step if options["is_first_step"] else kept)
            step = step + options["momentum"] * new_velocities[i] if options["nesterov"] else new_velocities[i]
        new_weights.append(weight - options["lr"] * step)
    unscaled = [None] * len(gradients) if options["grad_scale"] is None else gradients
    skips = options["found_inf"]
    return [
        *_unless_overflowed(skips, new_weights, weights),
        *unscaled,
        *_unless_overflowed(skips, new_velocities, velocities),
    ]


@lowers("_amp_foreach_non_finite_check_and_unscale_")
def _unscale(_out: Layout, gradients: list[Array], found_inf: Array, factor: Array) -> list[Array]:
    for gradient in gradients:
        found_inf = where((abs(wide(gradient)) < math.inf).min(), found_inf, 1) if gradient.size else found_inf
    return [*(wide(gradient) * factor.reshape(()) for gradient in gradients), found_inf]


@lowers("_amp_update_scale_")
def _update_scale(
    _out: Layout, scale: Array, good: Array, found_inf: Array, growth: float, backoff: float, interval: int
) -> Any:
    grows = good + 1 == interval
    grown = where(grows & (scale * growth < math.inf), scale * growth, scale)
    return where(found_inf, scale * backoff, grown), where((found_inf != 0) | grows, 0, good + 1)
