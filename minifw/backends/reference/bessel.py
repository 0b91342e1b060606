"""Modified Bessel functions of the first kind, from their series about zero and about infinity."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from minifw.backends.arrays import Array
from minifw.backends.reference.special import in_float64, polynomial

_FAR = 25  # the series about infinity lacks a part of exp(-2x), which is too small from here on


@cache
def _series(order: int) -> tuple[list[float], list[float]]:
    """The coefficients of the powers of x² / 4, and those of the powers of 1 / x."""
    near = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(44)]
    ratios = [((2 * k - 1) ** 2 - 4 * order**2) / (8 * k) for k in range(1, 20 + order)]
    return near, np.cumprod([1 / math.sqrt(2 * math.pi), *ratios]).tolist()


@in_float64
def bessel_i(x: Array, order: int, scaled: bool) -> Array:
    """The function of that small order, times exp(-|x|) if it is to be `scaled`."""
    size, (about_zero, about_infinity) = np.abs(x), _series(order)
    near = (size / 2) ** order * polynomial(x * x / 4, about_zero)
    far = polynomial(1 / size, about_infinity) / np.sqrt(size)
    if scaled:
        near = near * np.exp(-size)
    else:
        root = np.exp(size / 2)  # exp(size) overflows before the result does
        far = np.where(root == math.inf, root, far * root * root)
    result = np.where(size < _FAR, near, far)
    return np.copysign(result, x) if order % 2 else result
