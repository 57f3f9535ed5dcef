"""Solving and factoring small matrices, one column at a time. Larger ones would unroll into too many launches."""

from __future__ import annotations

from typing import Any

import tenon
from tenon import Array, where

from .._layouts import Layout, layout_for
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


def _swapped(x: Array, k: int, other: Array) -> Array:
    """With rows `k` and `other` exchanged."""
    rows = counting(x, -2)
    return where(rows == k, tenon.take_along_axis(x, other, -2), where(rows == other, _line(x, -2, k), x))


@lowers("linalg_lu_factor_ex")
def _lu_factor(_out: Layout, a: Array, pivot: bool = True, check_errors: bool = False) -> Any:
    """Pivots count from 1, as LAPACK's do."""
    if check_errors or not pivot or not a.size:
        raise NotImplementedError
    rows, columns, pivots, failures = counting(a, -2), counting(a, -1), [], []
    for k in range(min(_order(a), a.shape[-2])):
        pivots.append(where(rows >= k, abs(_line(a, -1, k)), -1).argmax(-2, True))
        a = _swapped(a, k, pivots[k])
        row = _line(a, -2, k)
        failures.append(_line(row, -1, k) == 0)
        factors = _line(a, -1, k) / where(failures[k], 1, _line(row, -1, k))
        a = where(rows > k, where(columns == k, factors, where(columns > k, a - factors * row, a)), a)
    return a, (tenon.concat(pivots, -1) + 1)[..., 0, :], _first_failure(failures)


def _permuted(x: Array, pivots: Array, undoes: bool = False) -> Array:
    if pivots.shape[-1] > _LARGEST:
        raise NotImplementedError
    for k in range(pivots.shape[-1])[:: -1 if undoes else 1]:
        x = _swapped(x, k, _line(pivots, -1, k)[..., None].astype("i64") - 1)
    return x


@lowers("lu_unpack")
def _lu_unpack(_out: Layout, lu: Array, pivots: Array, with_data: bool = True, with_pivots: bool = True) -> Any:
    rows, columns, count = counting(lu, -2), counting(lu, -1), min(lu.shape[-2:])
    lower, upper = where(rows > columns, lu, (rows == columns).astype(lu.dtype)), where(rows <= columns, lu, 0)
    identity = tenon.broadcast_to(rows == rows.swapaxes(-1, -2), (*lu.shape[:-1], lu.shape[-2]))
    order = _permuted(identity, pivots, undoes=True) if with_pivots and identity.size else None
    return order, *((part(lower, -1, 0, count), part(upper, -2, 0, count)) if with_data else ())


lowers("linalg_lu")(lambda out, a, pivot: _lu_unpack(out, *_lu_factor(out, a, pivot)[:2]))


@lowers("linalg_lu_solve")
def _lu_solve(out: Layout, lu: Array, pivots: Array, b: Array, left: bool, adjoint: bool) -> Array:
    b = tenon.broadcast_to(b, out.shape)
    b, pivots = b if left else b.swapaxes(-1, -2), tenon.broadcast_to(pivots, (*b.shape[:-2], pivots.shape[-1]))
    if adjoint == left:
        lu = lu.swapaxes(-1, -2)
        x = _permuted(_substituted(lu, _substituted(lu, b, False), True, True), pivots, undoes=True)
    else:
        x = _substituted(lu, _substituted(lu, _permuted(b, pivots), False, True), True)
    return x if left else x.swapaxes(-1, -2)


@lowers("_linalg_solve_ex")
def _solve(out: Layout, a: Array, b: Array, left: bool, check_errors: bool) -> Any:
    if not a.size:
        return 0, 0, 0, 0
    lu, pivots, info = _lu_factor(out, a, True, check_errors)
    if b.ndim == 1 or b.shape == a.shape[:-1]:
        b, out = b[..., None], layout_for(out.dtype, (*out.shape, 1))
    return _lu_solve(out, lu, pivots, b, left, False), lu, pivots, info


def _determinant_factors(out: Layout, a: Array) -> tuple[Array, Array, Array]:
    if not a.size:
        return a.sum(-1), a, a.sum(-1)
    lu, pivots, _ = _lu_factor(out, a)
    diagonal = where(counting(a, -2) == counting(a, -1), lu, 0).sum(-1)
    return where(pivots == counting(pivots, -1) + 1, diagonal, -diagonal), lu, pivots


@lowers("_linalg_det")
def _determinant(out: Layout, a: Array) -> Any:
    factors, lu, pivots = _determinant_factors(out, a)
    return factors.prod(-1), lu, pivots


@lowers("_linalg_slogdet")
def _log_determinant(out: Layout, a: Array) -> Any:
    factors, lu, pivots = _determinant_factors(out, a)
    return tenon.sign(factors).prod(-1), tenon.log(abs(factors)).sum(-1), lu, pivots
