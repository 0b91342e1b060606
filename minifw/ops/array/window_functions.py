"""Tapers for spectral analysis.

A `periodic` window is the symmetric one that is one longer, without its last element.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from minifw.backends import kernels
from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.ops.array.creation import Options, create, shape_of
from minifw.ops.base.arguments import number_of
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _window(
    op: str, length: int, periodic: bool, options: Options, profile: Callable[[Array], Array]
) -> Tensor:
    """The profile is a function on [-1, 1], and is evaluated in float64."""
    (size,) = shape_of(op, (length,))
    span = size if periodic else size - 1

    def build(xp: Any, dtype: dtypes.dtype) -> Array:
        if not dtype.is_floating_point:
            raise RuntimeError(f"{op}: needs a floating-point dtype, but got {dtype._name}")
        values = profile((2 * xp.arange(size) - span) / span) if size > 1 else xp.ones(size)
        return values.astype(dtype._numpy)

    return create(op, build, options)


def _cosines(*weights: float) -> Callable[[Array], Array]:
    return lambda x: sum(weight * np.cos(k * math.pi * x) for k, weight in enumerate(weights))


@op()
def hann_window(window_length: int, periodic: bool = True, **options: Unpack[Options]) -> Tensor:
    """One period of a cosine, raised so that it starts at 0."""
    return _window("hann_window", window_length, periodic, options, _cosines(0.5, 0.5))


@op()
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Unpack[Options],
) -> Tensor:
    """One period of alpha - beta·cos."""
    return _window("hamming_window", window_length, periodic, options, _cosines(alpha, beta))


@op()
def blackman_window(
    window_length: int, periodic: bool = True, **options: Unpack[Options]
) -> Tensor:
    """One period of 0.42 - 0.5·cos(t) + 0.08·cos(2t)."""
    return _window("blackman_window", window_length, periodic, options, _cosines(0.42, 0.5, 0.08))


@op()
def bartlett_window(
    window_length: int, periodic: bool = True, **options: Unpack[Options]
) -> Tensor:
    """A triangle that rises from 0 to 1 and falls again."""
    return _window("bartlett_window", window_length, periodic, options, lambda x: 1 - abs(x))


@op()
def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, **options: Unpack[Options]
) -> Tensor:
    """i0(beta·sqrt(1 - x²)) / i0(beta), for x from -1 to 1. A larger beta makes it narrower."""
    peak = abs(number_of("kaiser_window", "beta", beta))

    def profile(x: Array) -> Array:
        heights = peak * np.sqrt(1 - x * x)
        scaled, top = (kernels.bessel_i(y, 0, True) for y in (heights, np.full_like(x[:1], peak)))
        return scaled / top * np.exp(heights - peak)

    return _window("kaiser_window", window_length, periodic, options, profile)
