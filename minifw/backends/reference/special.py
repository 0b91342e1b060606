"""Special functions that NumPy lacks. Each works out all of its branches, and then selects."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any

import numpy as np

from minifw.backends.arrays import FLOAT64, Array, widest
from minifw.backends.dispatch import float32_kernel, kernel
from minifw.backends.pieces import by_lanes, in_pieces

_FITTED_END = 26.0  # a little further, exp(x²) overflows
_TAIL_END = 28.0  # erfc is zero there, even in float64
_ERF_SLOPE = 2 / math.sqrt(math.pi)
# The Bernoulli numbers B2, B4, ..., B18, by their index.
_BERNOULLI = {
    2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6,
    16: -3617 / 510, 18: 43867 / 798,
}  # fmt: skip
_ASYMPTOTIC = 10  # from here on, the series in those numbers are good for float64


def in_float64(function: Callable[..., Array]) -> Callable[..., Array]:
    """A kernel from a function of float64 arrays of one shape, and then of any settings."""

    @wraps(function)
    def rounded(*args: Any) -> Array:
        operands = np.broadcast_arrays(*(arg for arg in args if hasattr(arg, "dtype")))

        def of_parts(*parts: Array) -> Array:
            wide = (part.astype(widest(part), copy=False) for part in parts)
            return function(*wide, *args[len(parts) :]).astype(parts[0].dtype, copy=False)

        result = by_lanes(of_parts, (), *operands)
        # The result follows the first operand, whose stretched axes say nothing about a layout.
        return result if args[0].shape == result.shape else result.copy("C")

    return float32_kernel(rounded)


@kernel
def power(x: Array, y: Array) -> Array:
    """x ** y for floats, of which one may be a number."""
    return x**y


def polynomial(x: Array, coefficients: Sequence[Any]) -> Array:
    """Horner's rule, with the constant term first in `coefficients`."""
    result = np.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result *= x
        result += coefficient
    return result


@cache
def _scaled_erfc_polynomial(degree: int) -> list[float]:
    """Interpolate (1 + 2x)·exp(x²)·erfc(x), which is nearly flat, in t = (x - 3) / (x + 3)."""

    def scaled(points: Array) -> Array:
        xs = 3 * (1 + points) / (1 - points)
        return (1 + 2 * xs) * np.array([math.erfc(x) for x in xs]) / _gaussian(xs)

    domain = (-1, (_FITTED_END - 3) / (_FITTED_END + 3))
    series = np.polynomial.Chebyshev.interpolate(scaled, degree, domain)
    return list(map(float, series.convert(kind=np.polynomial.Polynomial).coef))


def _gaussian(x: Array, rate: float = 1) -> Array:
    """exp(-rate·x²). As exp magnifies the rounding of x², a part whose square is exact leads."""
    head = np.rint(x * 64) / 64
    return np.exp(-rate * head * head) * np.exp(rate * (head - x) * (head + x))


def _scaled_erfc(x: Array) -> Array:
    """exp(x²)·erfc(x), from 0 to `_TAIL_END`."""
    coefficients = _scaled_erfc_polynomial(22 if x.itemsize == 8 else 10)
    return polynomial((x - 3) / (x + 3), coefficients) / (1 + 2 * x)


@float32_kernel
@in_pieces
def erfc(x: Array) -> Array:
    """1 - erf(x), with a small relative error in the upper tail too."""
    distance = np.minimum(np.abs(x), _TAIL_END)
    tail = _scaled_erfc(distance) * _gaussian(distance)
    return np.where(x < 0, 2 - tail, tail)


def _erf_near_zero(x: Array) -> Array:
    """The Taylor series, for |x| < 1, where 1 - erfc(x) would cancel."""
    terms = range(18 if x.itemsize == 8 else 11)
    taylor = [_ERF_SLOPE * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in terms]
    return x * polynomial(x * x, taylor)


@float32_kernel
@in_pieces
def erf(x: Array) -> Array:
    """The error function."""
    return np.where(np.abs(x) < 1, _erf_near_zero(x), 1 - erfc(x))


@float32_kernel
@in_pieces
def erfinv(x: Array) -> Array:
    """The inverse of erf: Winitzki's estimate, which has three digits, then Halley's method."""
    target = np.abs(x)
    logarithm = np.log((1 - target) * (1 + target))
    middle = 2 / (math.pi * 0.147) + logarithm / 2
    y = np.sqrt(np.abs(np.sqrt(middle * middle - logarithm / 0.147) - middle))
    y = np.where(target < 0.05, target / _ERF_SLOPE, y)  # there the estimate cancels
    for _ in range(3 if x.itemsize == 8 else 2):
        excess = np.where(target < 0.7, _erf_near_zero(y) - target, (1 - target) - erfc(y))
        step = excess * np.exp(y * y) / _ERF_SLOPE
        y = y - step / (1 + y * step)
    return np.copysign(np.where(target == 1, math.inf, y), x)


@in_float64
def erfcx_derivative(x: Array, order: int) -> Array:
    """That derivative of exp(x²)·erfc(x). They obey f[n + 1] = 2x·f[n] + 2n·f[n - 1].

    This cancels for large x, where it is run backwards instead, on the ratios f[n] / f[n - 1].
    """
    distance = np.minimum(np.abs(x), _TAIL_END)
    central = np.exp(x * x) * (1 - _erf_near_zero(distance))  # the fit is least exact at its end
    near = np.where(distance < 1, central, _scaled_erfc(distance))
    near, carried = np.where(x < 0, 2 / _gaussian(distance) - near, near), -_ERF_SLOPE
    for n in range(1, order + 1):
        near, carried = 2 * x * near + carried, 2 * n * near
    start, depth = (4, 30 + order) if order else (12, 10)
    ratio, far = 0, 1
    for n in range(depth, 0, -1):
        ratio = n / (ratio / 2 - x)
        far = far * ratio if n <= order else far
    return np.where(x < start, near, far * (_ERF_SLOPE / 2) / (x - ratio / 2))


@in_float64
def ndtr(x: Array) -> Array:
    """The normal distribution function. Its exponential is spared the rounding of x / √2."""
    distance = np.minimum(np.abs(x), _TAIL_END * math.sqrt(2))
    tail = erfcx_derivative(distance / math.sqrt(2), 0) / 2 * _gaussian(distance, 0.5)
    return np.where(x < 0, tail, 1 - tail)


@in_float64
def log_ndtr(x: Array) -> Array:
    """The logarithm of `ndtr`, also where that is too close to 0 or 1."""
    lower = np.log(erfcx_derivative(-x / math.sqrt(2), 0) / 2) - x / 2 * x
    return np.where(x < 0, lower, np.log1p(-ndtr(-x)))


@in_float64
def ndtri(p: Array) -> Array:
    """The inverse of `ndtr`. In the tails, where 2p - 1 rounds, Newton's method on `log_ndtr`."""
    tail = np.minimum(p, 1 - p)
    target = np.log(tail)
    y = np.sqrt(-target - np.log(-4 * math.pi * target) / 2)  # the distance over √2
    for _ in range(4):
        scaled = erfcx_derivative(y, 0)
        y = y + (np.log(scaled / 2) - y * y - target) * scaled / _ERF_SLOPE
    y = np.copysign(np.where(tail == 0, math.inf, y), p - 0.5)
    return math.sqrt(2) * np.where(tail < 0.02, y, erfinv(2 * p - 1))


@in_float64
def sinc_derivative(x: Array, order: int) -> Array:
    """That derivative of sin(t) / t at t = πx, by t·f[n] + n·f[n - 1] = sin(t + nπ/2)."""
    whole, t = np.rint(x.real), math.pi * x
    angle, sign = math.pi * (x - whole), 1 - 2 * (whole % 2)
    far = 0
    for n in range(order + 1):
        wave = (np.cos if n % 2 else np.sin)(angle) * sign * (-1) ** (n // 2)
        far = (wave - n * far) / t
    powers = range(order % 2, 26, 2)
    taylor = [(-1) ** ((k + order) // 2) / (math.factorial(k) * (k + order + 1)) for k in powers]
    near = t ** (order % 2) * polynomial(t * t, taylor)
    return math.pi**order * np.where(abs(x) <= 0.5, near, far)


def _zeta(order: Any, x: Array) -> Array:
    """The sum of (x + k) ** -order over k >= 0, for x >= 0; for an order of 1, -digamma(x).

    The first terms are added up, and the Euler-Maclaurin formula gives the rest.
    """
    inverse, series, factor = 1 / (x + _ASYMPTOTIC), [], order / 2
    for k, number in _BERNOULLI.items():
        series.append(number * factor)
        factor = factor * (order + k - 1) * (order + k) / ((k + 1) * (k + 2))
    total = inverse**order * (0.5 + inverse * polynomial(inverse * inverse, [*series, 0]))
    for k in reversed(range(_ASYMPTOTIC)):
        total += (1 / (x + k if k else x)) ** order  # adding 0 would lose the sign of a zero
    if isinstance(order, int) and order == 1:
        return total - np.log(x + _ASYMPTOTIC)
    return total + inverse ** (order - 1) / (order - 1)


@in_float64
def zeta(order: Array, x: Array) -> Array:
    """Hurwitz's zeta function. The terms of a negative x are those between two positive starts."""
    bounded = np.minimum(order, 1e16)  # keeps the series finite, where it is multiplied by zero
    whole, negative = np.floor(x), x < 0
    below = _zeta(bounded, whole + 1 - x) - _zeta(bounded, 1 - x)
    total = _zeta(bounded, np.where(negative, x - whole, x))
    total = total + np.where(negative, (-1.0) ** order * below, 0.0)
    at_pole = (order == 1) | ((x <= 0) & (x == whole))
    return np.where(order < 1, math.nan, np.where(at_pole, math.inf, total))


@cache
def _cotangent_derivative(order: int) -> list[float]:
    """That derivative of π·cot(πx), as a polynomial in cot(πx)."""
    series = np.polynomial.Polynomial([0, math.pi])
    for _ in range(order):
        series = series.deriv() * [-math.pi, 0, -math.pi]
    return list(map(float, series.coef))


@in_float64
def polygamma(x: Array, order: int) -> Array:
    """That derivative of digamma. It works in float64, since the terms cancel near a root."""
    negative, fraction = x < 0, x - np.rint(x)
    factorial = math.prod(range(1, order + 1), start=1.0)
    size = factorial * _zeta(order + 1, np.where(negative, 1 - x, x))
    reflected = -size - polynomial(1 / np.tan(math.pi * fraction), _cotangent_derivative(order))
    if order == 0:  # its sign differs on the two sides of a pole
        reflected = np.where(fraction == 0, math.nan, reflected)
    return np.where(negative, reflected, size if order % 2 else -size)


@cache
def _lgamma_taylor(terms: int) -> list[float]:
    """The series of lgamma(2 + z) / z."""
    zetas = {k: float(_zeta(k, np.array(2.0))) for k in range(2, terms + 1)}
    return [1 - np.euler_gamma, *((-1) ** k * zeta / k for k, zeta in zetas.items())]


def _lgamma_of_small(x: Array, terms: int) -> Array:
    """Steps by Γ(x + 1) = x·Γ(x) to the series about 2, which keeps the roots 1 and 2 exact."""
    whole = np.rint(x)
    z = x - whole
    product = np.where(whole == 0, x, 1.0)
    for k in range(2, _ASYMPTOTIC):
        product *= np.where(whole > k, z + k, 1.0)
    steps = np.where(whole == 0, -1.0, 1.0) * np.log(product)
    return z * polynomial(z, _lgamma_taylor(terms)) + steps - np.where(whole < 2, np.log1p(z), 0.0)


def lgamma_1p(x: Array) -> Array:
    """log Γ(1 + x) for float64 x >= 0, with a small relative error near 0 too."""
    return np.where(x < 0.5, x * polynomial(x, _lgamma_taylor(28)) - np.log1p(x), lgamma(1 + x))


def stirling_series(x: Array) -> Array:
    """What Stirling's formula lacks of log Γ(x), for x of at least 10."""
    series = [number / (k * (k - 1)) for k, number in _BERNOULLI.items()]
    return polynomial(1 / (x * x), series) / x


def _lgamma_of_large(x: Array) -> Array:
    constant = (math.log(2 * math.pi) - 1) / 2
    return (x - 0.5) * (np.log(x) - 1) + constant + stirling_series(x)


@float32_kernel
@in_pieces
def lgamma(x: Array) -> Array:
    """log |Γ(x)|. Like `polygamma`, it works in float64."""
    size = np.abs(x.astype(FLOAT64, copy=False))
    small = _lgamma_of_small(size, 28 if x.itemsize == 8 else 14)
    direct = np.where(size < _ASYMPTOTIC, small, _lgamma_of_large(size))
    sine = np.abs(np.sin(math.pi * (size - np.rint(size))))
    reflected = -np.log(sine / math.pi) - np.log(size) - direct
    result = np.where(x < 0, np.where(sine > 0, reflected, math.inf), direct)
    return result.astype(x.dtype, copy=False)
