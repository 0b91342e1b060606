"""Activations: one formula each, in terms of the input and up to two parameters."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from minifw.backends.arrays import Array
from minifw.backends.dispatch import float32_kernel
from minifw.backends.reference.special import erfc


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _softplus(x: Array, beta: float, threshold: float) -> Array:
    z = x * beta
    return np.where(z > threshold, x, (np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))) / beta)


_FORMULAS: dict[str, Callable[..., Array]] = {
    "abs": np.abs,
    "elu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    "gelu": lambda x: 0.5 * x * erfc(x * -math.sqrt(0.5)),
    "hardtanh": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "leaky_relu": lambda x, slope: np.where(x > 0, x, x * slope),
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": _sigmoid,
    "silu": lambda x: x * _sigmoid(x),
    "softplus": _softplus,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
}


@float32_kernel
def activation(x: Array, name: str, *parameters: float) -> Array:
    """The named function of each element."""
    return _FORMULAS[name](x, *parameters)
