"""Python functions of arrays that run without their Python, once they have met their shapes."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from .arrays import Array, ArrayLike, as_array, keep, pointers
from .contexts import Context, Handle, default_context


def addresses(pointer: int, count: int) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * count).from_address(pointer) if count else (ctypes.c_void_p * 0)()


class Function(Handle):
    """`body` takes arrays, and gives a formula or always as many of them. A call gives their values, stored.

    The body runs at the first call and for new shapes, so the Python values that it uses are fixed then. Arrays that it
    finds elsewhere, such as weights, are read at each call. Lengths that keep changing share their plans.
    """

    def __init__(self, body: Callable[..., Array | Sequence[Array]], context: Context | None = None) -> None:
        context = context or default_context()
        self._body = body
        # The callback must not hold this object, which is then freed without the garbage collector.
        self._counts = counts = [0, 0]
        self._gives_one = False

        def build(inputs: int, outputs: int) -> bool:
            results = _formulas(body(*(keep(context, x) for x in addresses(inputs, counts[0]))))
            if len(results) != counts[1]:
                raise TypeError(f"the function gave {counts[1]} arrays before, and now {len(results)}")
            addresses(outputs, counts[1])[:] = [result._pointer for result in results]  # type: ignore[misc]
            return True

        self._build = context._callback("tn_function_body", build)
        self._own(context, context._call("tn_function_create", context, self._build, None), "tn_function_free")

    def __call__(self, *inputs: ArrayLike) -> Any:
        context = self.context
        arrays = [as_array(value, context) for value in inputs]
        with context._scope():
            if not self._counts[1]:
                first = self._body(*arrays)
                self._gives_one, self._counts[1] = isinstance(first, Array), len(_formulas(first))
            self._counts[0] = len(arrays)
            outputs = (ctypes.c_void_p * self._counts[1])()
            context._call("tn_function_call", self, pointers(arrays), len(arrays), outputs, len(outputs))
            results = tuple(keep(context, pointer) for pointer in outputs)
        return results[0] if self._gives_one else results


def _formulas(results: object) -> Sequence[Array]:
    listed = results if isinstance(results, Sequence) else [results]
    if not listed or not all(isinstance(result, Array) for result in listed):
        raise TypeError("the function must return a tenon.Array, or a tuple of them")
    return listed
