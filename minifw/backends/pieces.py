"""Going through a large array piece by piece, so that no temporary array is of its size."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from minifw.backends.arrays import Array, Shape, is_host
from minifw.core.layout import axis_order

Key: TypeAlias = tuple[slice, ...]

PIECE = 1 << 15  # elements: a few such pieces fit in a core's cache


def is_large(array: Array) -> bool:
    """Whether the array is to be cut up. On a GPU, each piece would cost launches of its own."""
    return array.size > PIECE and is_host(array)


def cuts(shape: Shape, order: Sequence[int], room: int, whole: Shape = ()) -> Iterator[Key]:
    """Keys to pieces of about `room` elements, which follow each other along the axes in `order`.

    The axes in `whole` are never cut.
    """
    runs = {}
    for axis in (*whole, *(axis for axis in reversed(order) if axis not in whole)):
        size = shape[axis]
        step = max(1, min(size, room))
        starts = range(0, size, step)
        runs[axis] = [slice(None)] if axis in whole else [slice(k, k + step) for k in starts]
        room //= max(size, 1)
    for key in itertools.product(*(runs[axis] for axis in order)):
        yield tuple(key[order.index(axis)] for axis in range(len(shape)))


def pieces(array: Array, whole: Shape = (), size: int = PIECE) -> Iterator[Key]:
    """Keys that cut the array into runs of its memory, in order, or else into whole lanes."""
    return cuts(array.shape, axis_order(array), size, whole)


def by_lanes(function: Callable[..., Array], axes: Shape, x: Array, *others: Array) -> Array:
    """function(x, *others), for a function that takes each lane along `axes` by itself.

    Its result, and the other operands, have the shape of x but for those axes.
    """
    if not is_large(x):
        return function(x, *others)
    result = None
    for key in pieces(x, axes):
        part = function(x[key], *(other[key] for other in others))
        if result is None:
            if x[key].size == x.size:
                return part
            shape = [(part if axis in axes else x).shape[axis] for axis in range(x.ndim)]
            result = np.empty_like(x, part.dtype, "C" if axes else "K", shape=shape)
        result[key] = part
    return result


def in_pieces(function: Callable[..., Array]) -> Callable[..., Array]:
    """Have an elementwise function of one array, and of any settings, go piece by piece."""

    @functools.wraps(function)
    def piecewise(x: Array, *settings: Any) -> Array:
        return by_lanes(lambda part: function(part, *settings), (), x)

    return piecewise
