"""Functions on arrays. Each is the C function of the same name; NumPy arrays and lists are converted."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, overload

import numpy as np

from . import _dlpack
from . import _library as c
from .arrays import Array, ArrayLike, DType, array, as_array, context_among, dtype_code, formula, keep, pointers
from .contexts import Context, default_context


def zeros(shape: c.Dims, dtype: DType = "f32", context: Context | None = None) -> Array:
    """A stored array of zeros."""
    return formula("tn_zeros", context or default_context(), dtype_code(dtype), shape)


def full(shape: c.Dims, value: float, dtype: DType = "f32", context: Context | None = None) -> Array:
    """A formula whose every element is `value`."""
    return formula("tn_full", context or default_context(), dtype_code(dtype), shape, value)


def arange(count: int, dtype: DType = "i64", context: Context | None = None) -> Array:
    return formula("tn_arange", context or default_context(), dtype_code(dtype), count)


def from_dlpack(source: Any, context: Context | None = None) -> Array:
    """A stored array with a copy of a DLPack tensor in host memory."""
    values, dtype = (source.numpy(), source.dtype) if isinstance(source, Array) else _dlpack.read(source)
    return array(values, dtype, context)


def unary(name: str) -> Callable[[ArrayLike], Array]:
    """The C function tn_NAME of one array."""

    def apply(x: ArrayLike) -> Array:
        return formula("tn_" + name, x)

    apply.__name__ = apply.__qualname__ = name
    return apply


sign = unary("sign")
square = unary("square")
sqrt = unary("sqrt")
rsqrt = unary("rsqrt")
exp = unary("exp")
expm1 = unary("expm1")
log = unary("log")
log1p = unary("log1p")
sin = unary("sin")
cos = unary("cos")
tanh = unary("tanh")
sigmoid = unary("sigmoid")
erf = unary("erf")
floor = unary("floor")
ceil = unary("ceil")
round = unary("round")
stop_gradient = unary("stop_gradient")


def maximum(a: ArrayLike, b: ArrayLike) -> Array:
    return formula("tn_maximum", a, b)


def minimum(a: ArrayLike, b: ArrayLike) -> Array:
    return formula("tn_minimum", a, b)


def atan2(a: ArrayLike, b: ArrayLike) -> Array:
    return formula("tn_atan2", a, b)


def clamp(x: ArrayLike, low: float = -math.inf, high: float = math.inf) -> Array:
    return formula("tn_clamp", x, low, high)


def where(condition: ArrayLike, a: ArrayLike, b: ArrayLike) -> Array:
    return formula("tn_where", condition, a, b)


def broadcast_to(x: ArrayLike, shape: c.Dims) -> Array:
    return formula("tn_broadcast", x, shape)


def concat(parts: Sequence[ArrayLike], axis: int = 0) -> Array:
    context = context_among(parts)
    arrays = [as_array(part, context) for part in parts]
    if not arrays:
        raise ValueError("concat: there are no arrays")
    with context._scope():
        return keep(context, context._call("tn_concat", pointers(arrays), len(arrays), axis))


def einsum(equation: str, *operands: ArrayLike) -> Array:
    """As `numpy.einsum`. The operands are multiplied from left to right."""
    context = context_among(operands)
    arrays = [as_array(operand, context) for operand in operands]
    if not arrays:
        raise ValueError("einsum: there are no operands")
    with context._scope():
        return keep(context, context._call("tn_einsum", equation, pointers(arrays), len(arrays)))


def pad(x: ArrayLike, axis: int, before: int, after: int, value: float = 0) -> Array:
    return formula("tn_pad", x, axis, before, after, value)


def unfold(x: ArrayLike, axis: int, size: int, stride: int = 1, dilation: int = 1) -> Array:
    """Sliding windows: `axis` comes to count them, and a new last axis runs over each."""
    return formula("tn_unfold", x, axis, size, stride, dilation)


def take(x: ArrayLike, indices: ArrayLike, axis: int = 0) -> Array:
    """tn_gather. An index out of range raises an error when the result is read."""
    return formula("tn_gather", x, _indices(indices), axis)


def take_along_axis(x: ArrayLike, indices: ArrayLike, axis: int) -> Array:
    return formula("tn_gather_along", x, _indices(indices), axis)


def slice_at(x: ArrayLike, axis: int, start: ArrayLike, length: int) -> Array:
    """`length` elements of an axis, from the position that the array `start` holds when the formula runs."""
    return formula("tn_slice_at", x, axis, _indices(start), length)


def replace_at(x: ArrayLike, axis: int, start: ArrayLike, value: ArrayLike) -> Array:
    """`x` with such a slice replaced. Assigned to `x`, it writes only the slice."""
    return formula("tn_replace_at", x, axis, _indices(start), value)


def quantize(weights: ArrayLike, bits: int, group: int = 0) -> tuple[Array, Array]:
    """A matrix [out, in] as stored levels of 8 or 4 bits, and a scale for each `group` of a row, or for all of it."""
    context = context_among([weights])
    results = (ctypes.c_void_p * 2)()
    with context._scope():
        scales = ctypes.addressof(results) + ctypes.sizeof(ctypes.c_void_p)
        results[0] = context._call("tn_quantize", as_array(weights, context), bits, group, scales)
        context._call("tn_store_all", results, 2)
        return keep(context, results[0]), keep(context, results[1])


def dequantize(levels: ArrayLike, scales: ArrayLike, bits: int) -> Array:
    """The formula for the matrix again. As the second operand of a product, or in `take`, it stays small."""
    return formula("tn_dequantize", levels, scales, bits)


def _length(x: Array, axis: int) -> int:
    """0 for an axis that the library will refuse."""
    return x.shape[axis] if -x.ndim <= axis < x.ndim else 0


def argsort(x: ArrayLike, axis: int = -1, descending: bool = False) -> Array:
    """Equal elements keep their order, and NaN is above all."""
    x = as_array(x, context_among([x]))
    return formula("tn_argsort", x, axis, descending, _length(x, axis))


def sort(x: ArrayLike, axis: int = -1, descending: bool = False) -> Array:
    x = as_array(x, context_among([x]))
    return take_along_axis(x, argsort(x, axis, descending), axis)


def top_k(x: ArrayLike, k: int, axis: int = -1) -> tuple[Array, Array]:
    """The `k` largest elements, from the largest down, and their positions."""
    x = as_array(x, context_among([x]))
    positions = formula("tn_argsort", x, axis, True, k)
    return take_along_axis(x, positions, axis), positions


def cumsum(x: ArrayLike, axis: int) -> Array:
    return formula("tn_cumsum", x, axis)


def nonzero(x: ArrayLike) -> Array:
    """The positions of the non-zero elements, as [count, axes]. Like the next two, it reads its input at once."""
    return formula("tn_nonzero", x)


@overload
def unique(x: ArrayLike, *, return_inverse: Literal[False] = False, return_counts: Literal[False] = False) -> Array: ...
@overload
def unique(x: ArrayLike, *, return_inverse: Literal[True], return_counts: bool = False) -> tuple[Array, ...]: ...
@overload
def unique(x: ArrayLike, *, return_inverse: bool = False, return_counts: Literal[True]) -> tuple[Array, ...]: ...
@overload
def unique(x: ArrayLike, *, return_inverse: bool = False, return_counts: bool = False) -> Array | tuple[Array, ...]: ...
def unique(x: ArrayLike, *, return_inverse: bool = False, return_counts: bool = False) -> Array | tuple[Array, ...]:
    """As `numpy.unique`: the sorted values; if asked, each element's position in them, and how often each occurs."""
    context = context_among([x])
    inverse, counts = ctypes.c_void_p(), ctypes.c_void_p()
    wanted = ctypes.byref(inverse) if return_inverse else None, ctypes.byref(counts) if return_counts else None
    with context._scope():
        values = keep(context, context._call("tn_unique", as_array(x, context), *wanted))
        others = [keep(context, pointer.value) for pointer in (inverse, counts) if pointer]
    return (values, *others) if others else values


def nms(boxes: ArrayLike, scores: ArrayLike, iou_threshold: float) -> Array:
    """As `torchvision.ops.nms`: the positions of the boxes (x1, y1, x2, y2) that are kept, by falling score."""
    return formula("tn_nms", boxes, scores, iou_threshold)


def scatter_add(values: ArrayLike, indices: ArrayLike, axis: int, length: int) -> Array:
    """Zeros with `length` along `axis`, to which each of `values` is added at its index."""
    return formula("tn_scatter_add", values, _indices(indices), axis, length)


def _indices(indices: ArrayLike) -> ArrayLike:
    """A plain number would take the type of the array beside it."""
    return indices if isinstance(indices, Array) else np.asarray(indices)


def random_key(key: ArrayLike, data: ArrayLike) -> Array:
    """A key mixed from two integers, or arrays of them."""
    return formula("tn_random_key", key, data)


def random_uniform(key: ArrayLike, shape: c.Dims) -> Array:
    """Values in [0, 1) that depend only on the integer `key`, whose shape is the start of `shape`."""
    return formula("tn_random_uniform", key, shape)


def random_normal(key: ArrayLike, shape: c.Dims) -> Array:
    return formula("tn_random_normal", key, shape)


def random_choice(key: ArrayLike, logits: ArrayLike) -> Array:
    """For each row of the last axis, a position drawn with the probabilities softmax(logits)."""
    context = context_among([key, logits])
    return formula("tn_random_choice", as_array(key, context), as_array(logits, context))


def gradients(scalar: Array, values: Sequence[Array]) -> list[Array]:
    """The formulas for d `scalar` / d each of `values`."""
    context, results = scalar.context, (ctypes.c_void_p * len(values))()
    with context._scope():
        context._call("tn_gradients", scalar, pointers(values), len(values), results)
        return [keep(context, pointer) for pointer in results]


def gradient(scalar: Array, value: Array) -> Array:
    return gradients(scalar, [value])[0]
