"""Special functions that NumPy lacks."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from minifw.backends.arrays import Array
from minifw.backends.dispatch import float32_kernel

_TAIL_END = 26.0  # beyond it, erfc is below 1e-295


def _polynomial(x: Array, coefficients: list[float]) -> Array:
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
        return np.array([(1 + 2 * x) * math.exp(x * x) * math.erfc(x) for x in xs])

    domain = (-1, (_TAIL_END - 3) / (_TAIL_END + 3))
    series = np.polynomial.Chebyshev.interpolate(scaled, degree, domain)
    return list(map(float, series.convert(kind=np.polynomial.Polynomial).coef))


def erfc(x: Array) -> Array:
    """1 - erf(x), with a small relative error in the upper tail too."""
    distance = np.abs(x)
    bounded = np.minimum(distance, _TAIL_END)
    coefficients = _scaled_erfc_polynomial(22 if x.itemsize == 8 else 10)
    scaled = _polynomial((bounded - 3) / (bounded + 3), coefficients)
    tail = scaled / (1 + 2 * bounded) * np.exp(-distance * distance)
    return np.where(x < 0, 2 - tail, tail)


@float32_kernel
def erf(x: Array) -> Array:
    """The error function. Near zero, where 1 - erfc(x) would cancel, it is its Taylor series."""
    terms = range(18 if x.itemsize == 8 else 11)
    taylor = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in terms]
    return np.where(np.abs(x) < 1, x * _polynomial(x * x, taylor), 1 - erfc(x))
