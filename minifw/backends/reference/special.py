"""Special functions that NumPy lacks. Each works out all of its branches, and then selects."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from minifw.backends.arrays import FLOAT64, Array
from minifw.backends.dispatch import float32_kernel
from minifw.backends.pieces import in_pieces

_FITTED_END = 26.0  # a little further, exp(x²) overflows
_TAIL_END = 28.0  # erfc is zero there, even in float64
_ERF_SLOPE = 2 / math.sqrt(math.pi)
# The Bernoulli numbers B2, B4, ..., B18, by their index.
_BERNOULLI = {
    2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6,
    16: -3617 / 510, 18: 43867 / 798,
}  # fmt: skip
_ASYMPTOTIC = 10  # from here on, the series in those numbers are good for float64


def _polynomial(x: Array, coefficients: Sequence[float]) -> Array:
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


def _gaussian(x: Array) -> Array:
    """exp(-x²). As exp would magnify the rounding of x², a part with an exact square goes first."""
    head = np.rint(x * 64) / 64
    return np.exp(-head * head) * np.exp((head - x) * (head + x))


@float32_kernel
@in_pieces
def erfc(x: Array) -> Array:
    """1 - erf(x), with a small relative error in the upper tail too."""
    distance = np.minimum(np.abs(x), _TAIL_END)
    coefficients = _scaled_erfc_polynomial(22 if x.itemsize == 8 else 10)
    scaled = _polynomial((distance - 3) / (distance + 3), coefficients)
    tail = scaled / (1 + 2 * distance) * _gaussian(distance)
    return np.where(x < 0, 2 - tail, tail)


def _erf_near_zero(x: Array) -> Array:
    """The Taylor series, for |x| < 1, where 1 - erfc(x) would cancel."""
    terms = range(18 if x.itemsize == 8 else 11)
    taylor = [_ERF_SLOPE * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in terms]
    return x * _polynomial(x * x, taylor)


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


def _zeta(power: int, x: Array) -> Array:
    """The sum of (x + k) ** -power over k >= 0, for x >= 0; for a power of 1, -digamma(x).

    The first terms are added up, and the Euler-Maclaurin formula gives the rest.
    """
    order, inverse = power - 1, 1 / (x + _ASYMPTOTIC)
    series = [number * math.comb(k + order - 1, order) / k for k, number in _BERNOULLI.items()]
    total = inverse**power * (0.5 + inverse * _polynomial(inverse * inverse, series))
    for k in reversed(range(_ASYMPTOTIC)):
        total += (1 / (x + k if k else x)) ** power  # adding 0 would lose the sign of a zero
    return total + (inverse**order / order if order else -np.log(x + _ASYMPTOTIC))


@cache
def _cotangent_derivative(order: int) -> list[float]:
    """That derivative of π·cot(πx), as a polynomial in cot(πx)."""
    series = np.polynomial.Polynomial([0, math.pi])
    for _ in range(order):
        series = series.deriv() * [-math.pi, 0, -math.pi]
    return list(map(float, series.coef))


@float32_kernel
@in_pieces
def polygamma(x: Array, order: int) -> Array:
    """That derivative of digamma. It works in float64, since the terms cancel near a root."""
    wide = x.astype(FLOAT64, copy=False)
    negative, fraction = wide < 0, wide - np.rint(wide)
    factorial = math.prod(range(1, order + 1), start=1.0)
    size = factorial * _zeta(order + 1, np.where(negative, 1 - wide, wide))
    reflected = -size - _polynomial(1 / np.tan(math.pi * fraction), _cotangent_derivative(order))
    if order == 0:  # its sign differs on the two sides of a pole
        reflected = np.where(fraction == 0, math.nan, reflected)
    return np.where(negative, reflected, size if order % 2 else -size).astype(x.dtype, copy=False)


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
    return z * _polynomial(z, _lgamma_taylor(terms)) + steps - np.where(whole < 2, np.log1p(z), 0.0)


def _lgamma_of_large(x: Array) -> Array:
    """Stirling's series."""
    series = [number / (k * (k - 1)) for k, number in _BERNOULLI.items()]
    constant = (math.log(2 * math.pi) - 1) / 2
    return (x - 0.5) * (np.log(x) - 1) + constant + _polynomial(1 / (x * x), series) / x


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
