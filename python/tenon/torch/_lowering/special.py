"""Special functions, from series that converge to f32's precision. In f64 they are left to the CPU."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import tenon
from tenon import Array, where

from .._layouts import Layout
from .elementwise import elementwise
from .table import as_type, lowers

_SHIFT = 6  # by the recurrences, to where the asymptotic series hold


def _polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    if x.dtype == "f64":
        raise NotImplementedError
    total = tenon.full((), coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _angle(x: Array) -> Array:
    """Pi times x, less whole half turns."""
    return math.pi * (x - tenon.round(x))


@elementwise("lgamma")
def _log_gamma(x: Array) -> Array:
    low = where(x < 0.5, 1 - x, x)
    shifts = low < _SHIFT
    z, product = (
        where(shifts, low + _SHIFT, low),
        where(shifts, math.prod((low + i for i in range(1, _SHIFT)), start=low), 1),
    )
    series = _polynomial(1 / (z * z), [1 / 12, -1 / 360, 1 / 1260]) / z
    # Dividing by z^6 first spares the two large logarithms from cancelling.
    rest = where(shifts, tenon.log(product / z**_SHIFT), 0)
    value = (low - 0.5) * tenon.log(z) - z + 0.5 * math.log(2 * math.pi) + series - rest
    value = where(x < 0.5, tenon.log(math.pi / abs(tenon.sin(_angle(x)))) - value, value)
    return where(abs(x) == math.inf, math.inf, where((x == 1) | (x == 2), 0, value))


@elementwise("digamma")
def _digamma(x: Array) -> Array:
    low = where(x < 0, 1 - x, x)
    z = low + _SHIFT
    value = tenon.log(z) - 0.5 / z - _polynomial(1 / (z * z), [0, 1 / 12, -1 / 120, 1 / 252])
    value -= sum((1 / (low + i) for i in range(1, _SHIFT)), 1 / low)
    reflected = where(x == tenon.round(x), math.nan, value - math.pi * tenon.cos(_angle(x)) / tenon.sin(_angle(x)))
    return where(x < 0, reflected, value)


def _hurwitz_zeta(s: Array, q: Array) -> Array:
    """For s above 1 and positive q, by Euler and Maclaurin's formula."""
    z = q + _SHIFT
    term = s / (2 * z)
    tail = _polynomial(z, [0.5]) + z / (s - 1)
    for k, bernoulli in enumerate((1 / 6, -1 / 30, 1 / 42, -1 / 30), 1):
        tail, term = tail + bernoulli * term, term * (s + 2 * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2) * z * z)
    return sum(((q + i) ** -s for i in range(_SHIFT)), tail * z**-s)


@lowers("polygamma")
def _polygamma(out: Layout, order: int, x: Array) -> Array:
    if out.type == "f64" or not 0 <= order < 16:
        raise NotImplementedError
    x = as_type(x, "f32")
    if not order:
        return _digamma(x)
    # Below 0, the terms between x and its fraction are those of a second series.
    s, sign = tenon.full((), order + 1), (-1) ** (order + 1)
    fraction = where(x < 0, x - tenon.floor(x), x)
    between = where(x < 0, sign * (_hurwitz_zeta(s, 1 - fraction) - _hurwitz_zeta(s, 1 - x)), 0)
    return (_hurwitz_zeta(s, fraction) + between) * float(sign * math.factorial(order))


def _scaled_complement(x: Array) -> Array:
    """exp(x^2) erfc(x) from 1.5 up, by Laplace's continued fraction."""
    fraction = _polynomial(x, [0, 1])
    for term in range(24, 0, -1):
        fraction = x + term / 2 / fraction
    return 1 / math.sqrt(math.pi) / fraction


@elementwise("erfc")
def _complement(x: Array) -> Array:
    return where(x < 1.5, 1 - tenon.erf(x), tenon.exp(-x * x) * _scaled_complement(x))


@elementwise("special_erfcx")
def _erfcx(x: Array) -> Array:
    return where(x < 1.5, (1 - tenon.erf(x)) * tenon.exp(x * x), _scaled_complement(x))


def _inverse(size: Array, tail: Array) -> Array:
    """Where erf is `size` and erfc is `tail`: Winitzki's estimate, and then Halley's steps."""
    logarithm = where(size < 0.5, tenon.log1p(-size * size), tenon.log(tail * (1 + size)))
    middle = 2 / (math.pi * 0.147) + logarithm / 2
    x = tenon.sqrt(-logarithm / 0.147 / (tenon.sqrt(middle * middle - logarithm / 0.147) + middle))
    for _ in range(2):
        miss = where(size < 0.5, tenon.erf(x) - size, tail - _complement(x))
        x = x - miss / (2 / math.sqrt(math.pi) * tenon.exp(-x * x) + x * miss)
    return where(tail == 0, math.inf, x)


@elementwise("erfinv")
def _erfinv(x: Array) -> Array:
    size = _inverse(abs(x), 1 - abs(x))
    return where(x < 0, -size, size)


@elementwise("special_ndtri")
def _normal_quantile(p: Array) -> Array:
    size = math.sqrt(2) * _inverse(abs(2 * p - 1), 2 * tenon.minimum(p, 1 - p))
    return where(p < 0.5, -size, size)


def _scaled_bessel(x: Array, order: int) -> Array:
    """exp(-|x|) I(x): its power series, or from 9 up its asymptotic one."""
    size = abs(x)
    power = [1 / (math.factorial(k) * math.factorial(k + order)) * 4**k for k in range(18)]
    small = _polynomial(size * size / 16, power) * tenon.exp(-size) * (size / 2 if order else 1)
    terms = [math.prod(((2 * j - 1) ** 2 - 4 * order) / (8 * j) for j in range(1, k + 1)) for k in range(9)]
    value = where(size < 9, small, _polynomial(1 / size, terms) / tenon.sqrt(2 * math.pi * size))
    return where(x < 0, -value, value) if order else value


elementwise("special_i0e")(lambda x: _scaled_bessel(x, 0))
elementwise("special_i1e")(lambda x: _scaled_bessel(x, 1))
elementwise("i0 special_modified_bessel_i0")(lambda x: _scaled_bessel(x, 0) * tenon.exp(abs(x)))
elementwise("special_i1 special_modified_bessel_i1")(lambda x: _scaled_bessel(x, 1) * tenon.exp(abs(x)))


def _scaled_second_kind(x: Array, order: int) -> Array:
    """exp(x) K(x), as the integral of exp(x - x cosh t) cosh(order t). The trapezoid rule suits it, in 64 steps."""
    step = tenon.log(2 + 40 / x + tenon.sqrt(40 / x)) / 64 * _polynomial(x, [1])
    step = where(x > 1, tenon.minimum(step, tenon.sqrt(40 / x) / 64), step)
    t = step[..., None] * (tenon.arange(64, "f32") + 0.5)
    rise = tenon.square(tenon.expm1(t)) / (2 * tenon.exp(t))  # cosh t - 1
    total = (tenon.exp(-x[..., None] * rise) * (1 + order * rise)).sum(-1) * step
    return where(x == 0, math.inf, where(x < 0, math.nan, total))


elementwise("special_scaled_modified_bessel_k0")(lambda x: _scaled_second_kind(x, 0))
elementwise("special_scaled_modified_bessel_k1")(lambda x: _scaled_second_kind(x, 1))
elementwise("special_modified_bessel_k0")(lambda x: _scaled_second_kind(x, 0) * tenon.exp(-x))
elementwise("special_modified_bessel_k1")(lambda x: _scaled_second_kind(x, 1) * tenon.exp(-x))
elementwise("special_spherical_bessel_j0")(lambda x: where(x == 0, 1, where(abs(x) == math.inf, 0, tenon.sin(x) / x)))


def _chebyshev(x: Array, degree: Array, first: Callable[[Array], Array]) -> Array:
    """Each kind has the recurrence p[n + 1] = 2 x p[n] - p[n - 1], and so is U[n - 1] p[1] - U[n - 2]."""
    degree, size = degree.astype("i32"), abs(x)
    angle = where(size < 1, tenon.atan2(tenon.sqrt((1 - size) * (1 + size)), size), 0)
    growth = where(size > 1, tenon.log1p(size - 1 + tenon.sqrt((size - 1) * (size + 1))), 0)

    def second_kind(n: Array) -> Array:
        beyond = tenon.exp(n * growth) * tenon.expm1(-2 * (n + 1) * growth) / tenon.expm1(-2 * growth)
        value = where(size < 1, tenon.sin((n + 1) * angle) / tenon.sin(angle), where(size == 1, n + 1, beyond))
        return where((x < 0) & (n % 2 == 1), -value, value)

    return where(degree <= 0, degree == 0, second_kind(degree - 1) * first(x) - second_kind(degree - 2))


def _enter_chebyshev(kind: str, first: Callable[[Array], Array]) -> None:
    elementwise(f"special_chebyshev_polynomial_{kind}")(lambda x, n: _chebyshev(x, n, first))
    elementwise(f"special_shifted_chebyshev_polynomial_{kind}")(lambda x, n: _chebyshev(2 * x - 1, n, first))


_enter_chebyshev("t", lambda x: x)
_enter_chebyshev("u", lambda x: 2 * x)
_enter_chebyshev("v", lambda x: 2 * x - 1)
_enter_chebyshev("w", lambda x: 2 * x + 1)
