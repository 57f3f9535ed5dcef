"""Solving and factoring small matrices, one column at a time. Larger ones would unroll into too many launches."""

from __future__ import annotations

from typing import Any

import tenon
from tenon import Array, where

from .._layouts import Layout
from .table import counting, lowers, part

_LARGEST = 16


def _order(a: Array) -> int:
    if a.shape[-1] > _LARGEST or a.dtype not in ("f32", "f64"):
        raise NotImplementedError
    return a.shape[-1]


def _line(a: Array, axis: int, number: int) -> Array:
    return part(a, axis, number, number + 1)


def _substituted(a: Array, b: Array, is_upper: bool, has_unit_diagonal: bool = False) -> Array:
    """The x for which a x = b. Only one triangle of `a` is read."""
    rows = counting(a, -2, "i32")
    for k in range(_order(a))[:: -1 if is_upper else 1]:
        column = _line(a, -1, k)
        solved = _line(b, -2, k) if has_unit_diagonal else _line(b, -2, k) / _line(column, -2, k)
        b = where(rows == k, solved, where(rows < k if is_upper else rows > k, b - column * solved, b))
    return b


@lowers("linalg_solve_triangular")
def _solve_triangular(_out: Layout, a: Array, b: Array, upper: bool, left: bool, unitriangular: bool) -> Array:
    if left:
        return _substituted(a, b, upper, unitriangular)
    return _substituted(a.swapaxes(-1, -2), b.swapaxes(-1, -2), not upper, unitriangular).swapaxes(-1, -2)


@lowers("triangular_solve")
def _triangular_solve(_out: Layout, b: Array, a: Array, is_upper: bool, transposes: bool, is_unit: bool) -> Any:
    return _substituted(a.swapaxes(-1, -2) if transposes else a, b, is_upper != transposes, is_unit), a


@lowers("cholesky_solve")
def _cholesky_solve(_out: Layout, b: Array, factor: Array, is_upper: bool) -> Array:
    lower = factor.swapaxes(-1, -2) if is_upper else factor
    return _substituted(lower.swapaxes(-1, -2), _substituted(lower, b, False), True)


@lowers("cholesky_inverse")
def _cholesky_inverse(out: Layout, factor: Array, is_upper: bool) -> Array:
    return _cholesky_solve(out, (counting(factor, -2) == counting(factor, -1)).astype(factor.dtype), factor, is_upper)


def _first_failure(failures: list[Array]) -> Array:
    """LAPACK's `info`."""
    info = tenon.full((), 0, "i32")
    for number, failure in reversed(list(enumerate(failures, 1))):
        info = where(failure, number, info)
    return info


@lowers("linalg_cholesky_ex")
def _cholesky(_out: Layout, a: Array, upper: bool, check_errors: bool) -> Any:
    if check_errors:
        raise NotImplementedError
    a = a.swapaxes(-1, -2) if upper else a
    rows, columns, failures = counting(a, -2, "i32"), [], []
    for k in range(_order(a)):
        pivot = _line(_line(a, -1, k), -2, k)
        failures.append(~(pivot > 0))
        columns.append(where(rows >= k, _line(a, -1, k) / tenon.sqrt(pivot), 0))
        a = a - columns[k] * columns[k].swapaxes(-1, -2)
    factor = tenon.concat(columns, -1) if columns else a
    return factor.swapaxes(-1, -2) if upper else factor, _first_failure(failures)


@lowers("linalg_inv_ex")
def _inverse(_out: Layout, a: Array, check_errors: bool) -> Any:
    """Gauss and Jordan's, with partial pivoting."""
    if check_errors:
        raise NotImplementedError
    rows, order, failures = counting(a, -2), _order(a), []
    both = tenon.concat([a, tenon.broadcast_to((rows == counting(a, -1)).astype(a.dtype), a.shape)], -1)
    for k in range(order):
        best = where(rows >= k, abs(_line(both, -1, k)), -1).argmax(-2, True)
        row = tenon.take_along_axis(both, best, -2)
        failures.append(_line(row, -1, k) == 0)
        row, both = row / _line(row, -1, k), where(rows == best, _line(both, -2, k), both)
        both = where(rows == k, row, both - _line(both, -1, k) * row)
    return part(both, -1, order, 2 * order), _first_failure(failures)
