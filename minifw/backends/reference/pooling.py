"""Pooling in any number of dimensions, and its gradients."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable

import numpy as np

from minifw.backends.arrays import Array, Shape, empty, in_format, is_float, namespace
from minifw.backends.dispatch import float32_kernel
from minifw.backends.reference.indexing import scatter_add
from minifw.backends.window import Window
from minifw.core.layout import axis_order, suggested_format


def _sum_along(x: Array, axis: int, length: int, moves: Iterable[tuple[slice, ...]]) -> Array:
    """Zeros with that length along an axis, to which slices (target, source) of x are added."""
    shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
    result = empty(x, shape, axis_order(x, suggested_format(x)))
    result.fill(0)
    leading = (slice(None),) * axis
    for target, source in moves:
        part = result[*leading, target]
        part += x[*leading, source]
    return result


@float32_kernel
def sum_pool(x: Array, window: Window) -> Array:
    """The sum of each window. Going axis by axis takes kH + kW passes, not kH * kW."""
    size = x.shape[2:]
    for axis, length in enumerate(window.output_size(size)):
        x = _sum_along(x, 2 + axis, length, (tap[1:] for tap in window.taps(size, axis)))
    return x


@float32_kernel
def spread(values: Array, size: Shape, window: Window) -> Array:
    """The gradient of `sum_pool` for images of that size: each value, added all over its window."""
    for axis in reversed(range(len(size))):
        moves = ((met, places) for _, places, met in window.taps(size, axis))
        values = _sum_along(values, 2 + axis, size[axis], moves)
    return values


@float32_kernel
def max_pool(x: Array, window: Window) -> tuple[Array, Array]:
    """The maximum of each window, and its flat position in the channel: the first, or a NaN's.

    The positions are int64, or int32 from a faster kernel.
    """
    xp, input_size = namespace(x), x.shape[2:]
    shape = (*x.shape[:2], *window.output_size(input_size))
    lowest = -np.inf if is_float(x) else np.iinfo(x.dtype).min
    best, where = xp.full(shape, lowest, x.dtype), xp.full(shape, -1, np.int64)
    positions = xp.arange(math.prod(input_size)).reshape(input_size)
    for tap in itertools.product(*(window.taps(input_size, k) for k in range(len(input_size)))):
        _, places, elements = zip(*tap, strict=True)
        values, best_here, where_here = x[..., *elements], best[..., *places], where[..., *places]
        wins = (values > best_here) | (values != values) | (where_here < 0)
        best_here[...] = np.where(wins, values, best_here)
        where_here[...] = np.where(wins, positions[*elements], where_here)
    return in_format(best, suggested_format(x)), np.maximum(where, 0)


@float32_kernel
def unpool(values: Array, positions: Array, shape: Shape) -> Array:
    """Zeros of that shape, with each value added at its flat position in its channel."""
    xp, channel_size = namespace(values), math.prod(shape[2:])
    result = xp.zeros(math.prod(shape), values.dtype)
    starts = xp.arange(0, result.size, channel_size).reshape(*shape[:2], *(1 for _ in shape[2:]))
    scatter_add(result, ((positions + starts).reshape(-1),), values.reshape(-1))
    return result.reshape(shape)
