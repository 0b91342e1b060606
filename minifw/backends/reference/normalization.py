"""Softmax and normalisation."""

from __future__ import annotations

import numpy as np

from minifw.backends.arrays import Array, is_half
from minifw.backends.dispatch import converted, float32_kernel, in_table, kernel, widen
from minifw.backends.pieces import by_lanes
from minifw.backends.reference.reduction import mean, total

_exp = in_table("exp", np.exp)


@kernel
def softmax(x: Array, axis: int, logarithm: bool) -> Array:
    """exp(x), scaled to sum to one along `axis`; or its logarithm, without the underflow."""
    if is_half(x):

        def in_float32(lanes: Array) -> Array:
            return converted(softmax(widen(lanes), axis, logarithm), x.dtype)

        return by_lanes(in_float32, (axis,), x)
    shifted = x - x.max(axis, keepdims=True) if x.size else x
    weights = _exp(shifted)
    sums = total(weights, (axis,), True)
    return shifted - np.log(sums) if logarithm else np.divide(weights, sums, out=weights)


@kernel
def channel_moments(x: Array) -> tuple[Array, Array]:
    """The mean and the biased variance of each channel (axis 1); in float32 for half types."""
    x, axes = widen(x), (0, *range(2, x.ndim))
    center = mean(x, axes, True)
    deviation = x - center
    deviation *= deviation
    return center.reshape(-1), mean(deviation, axes, False)


@float32_kernel
def batch_norm(x: Array, center: Array, scale: Array, shift: Array) -> Array:
    """(x - center) * scale + shift, each of the three having one value for each channel."""
    per_channel = (x.shape[1],) + (1,) * (x.ndim - 2)
    result = x - center.reshape(per_channel)
    result *= scale.reshape(per_channel)
    result += shift.reshape(per_channel)
    return result


@kernel
def over_spread(x: Array, variance: Array, eps: float) -> Array:
    """x, which may be a number, over the standard deviation."""
    return x / np.sqrt(variance + eps)


@kernel
def blend(running: Array, new: Array, keep: float, take: float) -> Array:
    """A running average, moved toward a new value."""
    return keep * widen(running) + take * new
