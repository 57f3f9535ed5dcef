"""Lowers an operation again by repeating the C calls that it made, which is many times quicker than its Python.

Each new length makes a new tape, and most operations on it have been lowered before: in another layer, or for another length.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tenon
from tenon import Array
from tenon import _library as c
from tenon.arrays import keep

Lower = Callable[[list[Array], list[Any]], list[Array]]
_MOST_TRACES = 16
_PLAIN_POINTERS = ("tn_array*", "tn_context*")  # others may lead to arrays, or to memory that doesn't last


class _Trace:
    """Arrays are numbered: the operands, and then each call's result. KeyError if one came about in another way."""

    def __init__(self, operands: list[Array], calls: list[tuple[str, list[Any], Array]], results: list[Array]) -> None:
        numbers = {id(x): number for number, x in enumerate(operands)}
        self.calls = []
        for name, given, result in calls:
            if any(kind.endswith("*") and kind not in _PLAIN_POINTERS for kind in c.api.functions[name].parameters):
                raise KeyError(name)
            arrays = [(place, numbers[id(x)]) for place, x in enumerate(given) if isinstance(x, Array)]
            self.calls.append(
                (c.function(name), list(map(result.context._argument, given, c.converters(name))), arrays)
            )
            numbers[id(result)] = len(numbers)
        self.results = [numbers[id(x)] for x in results]

    def repeat(self, context: tenon.Context, operands: list[Array]) -> list[Array]:
        pointers = [x._pointer for x in operands]
        with context._scope():
            for function, arguments, arrays in self.calls:
                for place, number in arrays:
                    arguments[place] = pointers[number]
                pointers.append(function(*arguments))
            context._session.raise_error()
            return [keep(context, pointers[number]) for number in self.results]


def traced(lower: Lower) -> Lower:
    """For a lowering whose calls follow from its numbers, as its operands' shapes and types are always the same."""
    traces: dict[Any, _Trace | None] = {}

    def trace(context: tenon.Context, key: Any, values: list[Array], numbers: list[Any]) -> list[Array]:
        with context._session:
            # One array may be two operands now, and not later.
            values = [keep(context, x._pointer) for x in values]
            numbers = [keep(context, x._pointer) if isinstance(x, Array) else x for x in numbers]
            outer, context._trace = context._trace, []
            try:
                results = lower(values, numbers)
            finally:
                calls, context._trace = context._trace, outer
        if len(traces) >= _MOST_TRACES:
            traces.clear()
        try:
            traces[key] = _Trace([*values, *(x for x in numbers if isinstance(x, Array))], calls, results)
        except KeyError:
            traces[key] = None
        return results

    def quickly(values: list[Array], numbers: list[Any]) -> list[Array]:
        context = tenon.default_context()
        key = (context, *(x.dtype if isinstance(x, Array) else repr(x) for x in numbers))
        if key not in traces:
            return trace(context, key, values, numbers)
        if (known := traces[key]) is None:
            return lower(values, numbers)
        return known.repeat(context, [*values, *(x for x in numbers if isinstance(x, Array))])

    return quickly
