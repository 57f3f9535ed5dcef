"""Nets written in Python, for the library to call."""

from __future__ import annotations

from typing import Any

from .arrays import Array, keep
from .contexts import Context
from .params import BorrowedParams, NetFunction


def net_callback(context: Context, net: NetFunction) -> Any:
    def build(params: int, x: int) -> int:
        lent = [params]
        try:
            result = net(BorrowedParams(context, lambda: lent[0]), keep(context, x))
        finally:
            lent[0] = 0
        if not isinstance(result, Array) or result.context is not context:
            raise TypeError("the net's function must return a tenon.Array of its input's context")
        # Arrays that Python lets go of are not released before the outermost call has returned.
        return result._pointer

    return context._callback("tn_net_function", build)
