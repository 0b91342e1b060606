"""Max pooling in any number of dimensions, and its gradient."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from minifw.backends.arrays import Array, Shape, in_format, is_float, namespace
from minifw.backends.dispatch import float32_kernel
from minifw.backends.reference.indexing import scatter_add
from minifw.backends.window import Window
from minifw.layout import suggested_format


def _taps(window: Window, input_size: Shape) -> Iterator[tuple[list[slice], list[slice]]]:
    """For each tap: the places of the window where it is inside the input, and what it meets."""
    output_size = window.output_size(input_size)
    for tap in np.ndindex(window.size):
        places, elements = [], []
        for axis, stride in enumerate(window.stride):
            offset = tap[axis] * window.dilation[axis] - window.before[axis]
            first = max(0, -(offset // stride))
            stop = max(first, min(output_size[axis], -((offset - input_size[axis]) // stride)))
            places.append(slice(first, stop))
            elements.append(slice(first * stride + offset, stop * stride + offset, stride))
        yield places, elements


@float32_kernel
def max_pool(x: Array, window: Window) -> tuple[Array, Array]:
    """The maximum of each window, and its flat position in the channel: the first, or a NaN's."""
    xp, input_size = namespace(x), x.shape[2:]
    shape = (*x.shape[:2], *window.output_size(input_size))
    lowest = -np.inf if is_float(x) else np.iinfo(x.dtype).min
    best, where = xp.full(shape, lowest, x.dtype), xp.full(shape, -1, np.int64)
    positions = xp.arange(math.prod(input_size)).reshape(input_size)
    for places, elements in _taps(window, input_size):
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
