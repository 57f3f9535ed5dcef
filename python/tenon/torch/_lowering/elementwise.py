"""Operators that work element by element."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

import tenon
from tenon import Array, where
from tenon import functional as fn
from tenon.arrays import formula

from .._layouts import Layout
from .table import Function, Scalar, as_type, is_real, lowers, wide, working_type


def elementwise(names: str, **options: Any) -> Callable[[Function], Function]:
    """The function takes no layout, and gets its tensors and numbers as formulas of the result's working type."""

    def enter(function: Function) -> Function:
        def lower(out: Layout, *arguments: Any, **keywords: Any) -> Any:
            def typed(value: Any) -> Any:
                return as_type(value, working_type(out.type)) if isinstance(value, Array | int | float) else value

            return function(*map(typed, arguments), **{name: typed(value) for name, value in keywords.items()})

        lowers(names, **options)(lower)
        return function

    return enter


def _category(x: Scalar) -> int:
    name = x.dtype if isinstance(x, Array) else {bool: "bool", int: "i64", float: "f32"}[type(x)]
    return 2 if "f" in name else int(name != "bool")


def _has_axes(x: Scalar) -> bool:
    return isinstance(x, Array) and x.ndim > 0


def _comparison(compare: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    """A number, or a tensor without axes, takes the other's type if that is of its kind."""

    def lower(_out: Layout, a: Scalar, b: Scalar) -> Array:
        for x, other in ((a, b), (b, a)):
            if isinstance(x, Array) and is_real(x) and not _has_axes(other):
                wider = isinstance(other, Array) and not x.ndim and is_real(other)
                return compare(a, b) if wider else compare(as_type(a, x.dtype), as_type(b, x.dtype))
            if _has_axes(x) and not _has_axes(other) and _category(x) == _category(other) == 1:
                return compare(*(y if y is x else as_type(as_type(y, "i64"), x.dtype) for y in (a, b)))
        return compare(
            *(x if isinstance(x, Array) else as_type(x, ("bool", "i64", "f32")[_category(x)]) for x in (a, b))
        )

    return lower


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    lowers(_name)(_comparison(getattr(operator, _name)))


def _truth(x: Scalar) -> Array:
    return as_type(x, "bool")


def _truncated(x: Array) -> Array:
    return where(x < 0, tenon.ceil(x), tenon.floor(x))


def _is_negative(x: Array) -> Array:
    return (x < 0) | (1 / x < 0) if is_real(x) else x < 0


def _with_sign(size: Array, x: Array) -> Array:
    return where(_is_negative(x), -size, size)


@lowers("clamp clamp_min hardtanh")
def _clamp(out: Layout, x: Array, low: Scalar = None, high: Scalar = None) -> Array:
    """A limit may lie outside the range of a short integer, as in pixels.clamp(0, 256)."""
    name = "i64" if out.type in ("u8", "i32") else working_type(out.type)
    x = as_type(x, name)
    x = x if low is None else tenon.maximum(x, as_type(low, name))
    return x if high is None else tenon.minimum(x, as_type(high, name))


lowers("clamp_max")(lambda out, x, high: _clamp(out, x, None, high))


def _divide(a: Array, b: Array, rounding_mode: str | None = None) -> Array:
    if rounding_mode == "floor":
        return where((b == 0) | (abs(a) == math.inf), tenon.floor(a / b), a // b) if is_real(a) else a // b
    quotient = formula("tn_div", a, b)
    return _truncated(quotient) if rounding_mode else quotient


def _hypotenuse(a: Array, b: Array) -> Array:
    large, small = tenon.maximum(abs(a), abs(b)), tenon.minimum(abs(a), abs(b))
    return where((large == 0) | (large == math.inf), large, large * tenon.sqrt(1 + tenon.square(small / large)))


def log_add_exp(a: Array, b: Array) -> Array:
    return tenon.maximum(a, b) + tenon.log1p(tenon.exp(where(a == b, 0, -abs(a - b))))


def _logarithm(x: Array, base: int) -> Array:
    """Exact for powers of the base, as it is often rounded up or down."""
    y = tenon.log(x) / math.log(base)
    return where(base ** tenon.round(y) == x, tenon.round(y), y)


def _asinh(x: Array) -> Array:
    size = abs(x)
    small = tenon.log1p(size + size * size / (1 + tenon.sqrt(1 + size * size)))
    return _with_sign(where(size < 1e8, small, tenon.log(size) + math.log(2)), x)


def _tanh_gelu_inner(x: Array) -> Array:
    return tenon.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))


def _gelu(x: Array, approximate: str = "none") -> Array:
    return 0.5 * x * (1 + _tanh_gelu_inner(x)) if approximate == "tanh" else fn.gelu(x)


def _gelu_slope(x: Array, approximate: str) -> Array:
    if approximate != "tanh":
        return 0.5 * (1 + tenon.erf(x * math.sqrt(0.5))) + x * tenon.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    inner = _tanh_gelu_inner(x)
    return 0.5 * (1 + inner + x * (1 - inner * inner) * math.sqrt(2 / math.pi) * (1 + 3 * 0.044715 * x * x))


def _shifted(x: Array, count: Array, left: bool) -> Array:
    bits = {"u8": 8, "i32": 32, "i64": 64}[x.dtype]
    factor, fits = tenon.full((), 2, x.dtype) ** count, (count >= 0) & (count < bits - (not left and bits > 8))
    return where(fits, x * factor, 0) if left else where(fits, x // factor, -(x < 0).astype(x.dtype))


_ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "add": lambda a, b, scale=1, alpha=1: a + b * scale * alpha,
    "sub": lambda a, b, scale=1, alpha=1: a - b * scale * alpha,
    "rsub": lambda a, b, scale=1, alpha=1: b - a * scale * alpha,
    "mul": operator.mul,
    "div": _divide,
    "floor_divide": lambda a, b: _divide(a, b, "floor"),
    "remainder": operator.mod,
    "fmod": lambda a, b: formula("tn_rem", a, b),
    "addcmul": lambda x, a, b, scale=1, value=1: x + scale * (value * a * b),
    "addcdiv": lambda x, a, b, scale=1, value=1: x + scale * (value * (a / b)),
    "lerp": lambda a, b, weight: where(abs(weight) < 0.5, a + weight * (b - a), b - (b - a) * (1 - weight)),
    "neg": operator.neg,
    "abs": abs,
    "sign sgn": lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype),
    "copysign": lambda a, b: _with_sign(abs(a), b),
    "reciprocal": lambda x: 1 / x,
    "trunc": _truncated,
    "frac": lambda x: x - _truncated(x),
    "maximum": tenon.maximum,
    "minimum": tenon.minimum,
    "fmax": lambda a, b: where((a > b) | (b != b), a, b),  # noqa: PLR0124
    "fmin": lambda a, b: where((a < b) | (b != b), a, b),  # noqa: PLR0124
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_not": operator.invert,
    "bitwise_left_shift __lshift__": lambda x, count: _shifted(x, count, True),
    "bitwise_right_shift __rshift__": lambda x, count: _shifted(x, count, False),
    "exp2": lambda x: 2**x,
    "log2": lambda x: _logarithm(x, 2),
    "log10": lambda x: _logarithm(x, 10),
    "logaddexp": log_add_exp,
    "logaddexp2": lambda a, b: log_add_exp(a * math.log(2), b * math.log(2)) / math.log(2),
    "xlogy": lambda a, b: where((a == 0) & (b == b), 0, a * tenon.log(b)),  # noqa: PLR0124
    "hypot": _hypotenuse,
    "tan": lambda x: tenon.sin(x) / tenon.cos(x),
    "asin": lambda x: tenon.atan2(x, tenon.sqrt((1 - x) * (1 + x))),
    "acos": lambda x: tenon.atan2(tenon.sqrt((1 - x) * (1 + x)), x),
    "atan": lambda x: tenon.atan2(x, 1),
    "sinh": lambda x: (tenon.expm1(x) - tenon.expm1(-x)) / 2,
    "cosh": lambda x: (tenon.exp(x) + tenon.exp(-x)) / 2,
    "asinh": _asinh,
    "acosh": lambda x: _asinh(tenon.sqrt(x - 1) * tenon.sqrt(x + 1)),
    "atanh": lambda x: (tenon.log1p(x) - tenon.log1p(-x)) / 2,
    "relu": lambda x: tenon.maximum(x, 0),
    "threshold": lambda x, limit, value: where(x <= limit, value, x),
    "threshold_backward": lambda slope, x, limit: where(x <= limit, 0, slope),
    "hardtanh_backward": lambda slope, x, low, high: where((x <= low) | (x >= high), 0, slope),
    "leaky_relu": lambda x, leak: where(x > 0, x, x * leak),
    "leaky_relu_backward": lambda slope, x, leak, _: where(x > 0, slope, slope * leak),
    "elu": lambda x, alpha, scale, inner: scale * where(x > 0, x, alpha * tenon.expm1(x * inner)),
    "gelu": _gelu,
    "gelu_backward": lambda slope, x, approximate: slope * _gelu_slope(x, approximate),
    "hardshrink_backward softshrink_backward": lambda slope, x, limit: where(abs(x) <= limit, 0, slope),
    "angle": lambda x: where(x < 0, math.pi, where(x == x, 0, x)),  # noqa: PLR0124
    "silu": fn.silu,
    "silu_backward": lambda slope, x: slope * tenon.sigmoid(x) * (1 + x * (1 - tenon.sigmoid(x))),
    "sigmoid_backward": lambda slope, y: slope * y * (1 - y),
    "tanh_backward": lambda slope, y: slope * (1 - y * y),
    "hardsigmoid": lambda x: tenon.clamp(x + 3, 0, 6) / 6,
    "hardsigmoid_backward": lambda slope, x: where(abs(x) < 3, slope / 6, 0),
    "hardswish": lambda x: x * tenon.clamp(x + 3, 0, 6) / 6,
    "hardswish_backward": lambda slope, x: where(x <= -3, 0, where(x < 3, slope * (x / 3 + 0.5), slope)),
    "softplus": lambda x, beta, limit: where(x * beta > limit, x, fn.softplus(x * beta) / beta),
    "softplus_backward": lambda slope, x, beta, limit: where(x * beta > limit, slope, slope * tenon.sigmoid(x * beta)),
}
_ELEMENTWISE |= {
    name: getattr(tenon, name)
    for name in ["sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "atan2"]
}
_ELEMENTWISE |= {name: getattr(tenon, name) for name in ["sigmoid", "erf", "floor", "ceil"]}
for _names, _function in _ELEMENTWISE.items():
    elementwise(_names)(_function)

_AS_THEY_ARE: dict[str, Callable[..., Any]] = {
    "logical_and": lambda _, a, b: _truth(a) & _truth(b),
    "logical_or": lambda _, a, b: _truth(a) | _truth(b),
    "logical_xor": lambda _, a, b: _truth(a) ^ _truth(b),
    "logical_not": lambda _, x: ~_truth(x),
    "isnan": lambda _, x: x != x,  # noqa: PLR0124
    "isinf": lambda _, x: abs(wide(x)) == math.inf,
    "isposinf": lambda _, x: x == math.inf,
    "isneginf": lambda _, x: x == -math.inf,
    "signbit": lambda _, x: _is_negative(x),
    "where.self": lambda out, test, a, b: where(_truth(test), as_type(a, out.type), as_type(b, out.type)),
    "masked_fill": lambda out, x, mask, value: where(_truth(mask), as_type(value, out.type), x),
    "round": lambda _, x, decimals=0: (
        tenon.round(wide(x) * 10.0**decimals) / 10.0**decimals if decimals else tenon.round(x)
    ),
}
for _names, _function in _AS_THEY_ARE.items():
    lowers(_names)(_function)


@lowers("pow")
def _power(out: Layout, base: Scalar, exponent: Scalar) -> Array:
    x = as_type(base, working_type(out.type))
    if not isinstance(exponent, Array) and exponent in (2, 3):
        return x * x if exponent == 2 else x * x * x
    if not isinstance(exponent, Array) and exponent in (1, 0.5, -0.5):
        return x if exponent == 1 else tenon.sqrt(x) if exponent > 0 else tenon.rsqrt(x)
    return x ** as_type(exponent, x.dtype)


@lowers("nan_to_num")
def _nan_to_num(out: Layout, x: Array, nan: float | None, high: float | None, low: float | None) -> Array:
    if not is_real(x):
        return x
    largest = torch.finfo(out.dtype).max
    high, low = largest if high is None else high, -largest if low is None else low
    return where(x == math.inf, high, where(x == -math.inf, low, where(x == x, x, nan or 0)))  # noqa: PLR0124
