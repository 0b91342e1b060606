"""The regularised incomplete gamma functions, in a number of steps that is the same for all values.

With t = x·exp(u), the integral of t^(a-1)·exp(-t) on either side of x is x^a·exp(-x) times that of
exp((a - x)·u - x·(exp(u) - 1 - u)) on that side of 0. On the side away from a, this falls steadily
from 1, and one Gauss-Legendre rule serves. A series takes over for x < 1.
"""

from __future__ import annotations

import math

import numpy as np

from minifw.backends.arrays import Array
from minifw.backends.reference.special import (
    in_float64,
    lgamma,
    lgamma_1p,
    polynomial,
    stirling_series,
)

_DEPTH = 38.0  # an integrand below exp(-_DEPTH) does not count
_EXP_SERIES = [1 / math.factorial(k) for k in range(2, 10)]
_RULE = np.transpose(np.polynomial.legendre.leggauss(48)).tolist()


def _beyond_linear(u: Array, expm1: Array) -> Array:
    """exp(u) - 1 - u, without its cancellation near 0."""
    return np.where(np.abs(u) < 0.05, u * u * polynomial(u, _EXP_SERIES), expm1 - u)


def _front(a: Array, x: Array) -> Array:
    """x^a·exp(-x) / Γ(a). For large a, the leading terms of Stirling's formula cancel on paper."""
    excess = (x - a) / a
    logarithm = np.where(excess > -0.5, np.log1p(excess), np.log(x / a))
    large = np.log(a / (2 * math.pi)) / 2 - a * _beyond_linear(logarithm, excess)
    return np.exp(np.where(a < 10, a * np.log(x) - x - lgamma(a), large - stirling_series(a)))


def _far_side(a: Array, x: Array) -> Array:
    """The share of the integral that lies beyond x, as seen from a."""
    reach = _DEPTH / x + np.sqrt(2 * _DEPTH / x)  # where the second term alone has sunk that far
    end = np.minimum(_DEPTH / np.abs(x - a), np.where(x < a, reach, np.log1p(reach)))
    half, total = np.where(x < a, -end, end) / 2, 0
    for node, weight in _RULE:
        u = half * (node + 1)
        total = total + weight * np.exp((a - x) * u - x * _beyond_linear(u, np.expm1(u)))
    return _front(a, x) * total * end / 2


def _log_lower(a: Array, x: Array) -> Array:
    """The logarithm of the lower function for x < 1, by integrating the series of exp(-t)."""
    series = sum((-x) ** n / (a + n) / float(math.factorial(n)) for n in range(18, 0, -1))
    return a * np.log(x) - lgamma_1p(a) + np.log1p(a * series)


@in_float64
def incomplete_gamma(a: Array, x: Array, upper: bool) -> Array:
    """The share of the integral for Γ(a) that lies below x, or above it."""
    at_limit = (np.minimum(a, x) == 0) | (np.maximum(a, x) == math.inf)
    far, logarithm = np.where(at_limit, 0.0, _far_side(a, x)), _log_lower(a, x)
    result = np.where((x >= a) == upper, far, 1 - far)
    small = -np.expm1(logarithm) if upper else np.exp(logarithm)
    result = np.where((x < 1) & ~at_limit, small, result)
    return np.where((a < 0) | (x < 0) | (at_limit & (a == x)), math.nan, result)
