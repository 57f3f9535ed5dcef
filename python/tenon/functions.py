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
        self._gives_one: bool | None = None

        def build(inputs: int, outputs: int) -> bool:
            results = _formulas(body(*(keep(context, x) for x in addresses(inputs, counts[0]))))
            if len(results) != counts[1]:
                raise TypeError(f"the function gives {len(results)} arrays, where {counts[1]} are needed")
            ctypes.memmove(outputs, pointers(results), ctypes.sizeof(ctypes.c_void_p) * len(results))
            return True

        self._build = context._callback("tn_function_body", build)
        self._own(context, context._call("tn_function_create", context, self._build, None), "tn_function_free")

    def _run(self, inputs: Sequence[Array], outputs: ctypes.Array[ctypes.c_void_p]) -> None:
        self._counts[:] = len(inputs), len(outputs)
        self.context._call("tn_function_call", self, pointers(inputs), len(inputs), outputs, len(outputs))

    def __call__(self, *inputs: ArrayLike) -> Any:
        arrays = [as_array(value, self.context) for value in inputs]
        with self.context._scope():
            if self._gives_one is None:
                first = self._body(*arrays)
                self._gives_one, self._counts[1] = isinstance(first, Array), len(_formulas(first))
            outputs = (ctypes.c_void_p * self._counts[1])()
            self._run(arrays, outputs)
            results = tuple(keep(self.context, pointer) for pointer in outputs)
        return results[0] if self._gives_one else results

    def assign(self, targets: Sequence[Array], *inputs: ArrayLike) -> None:
        """Gives the results to stored arrays instead, which may be among the inputs."""
        with self.context._scope():
            self._run([x if type(x) is Array else as_array(x, self.context) for x in inputs], pointers(targets))


def _formulas(results: object) -> Sequence[Array]:
    listed: Sequence[Any] = results if isinstance(results, Sequence) else [results]
    if not listed or not all(isinstance(result, Array) for result in listed):
        raise TypeError("the function must return a tenon.Array, or a tuple of them")
    return listed
