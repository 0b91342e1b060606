"""The block of memory that an array and all its views lie in, for copying or moving them as one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from minifw.backends import arrays
from minifw.backends.arrays import Array


def reach(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """How far below and above its first element a view, which is not empty, goes."""
    spans = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)


def bounds(array: Array) -> tuple[int, int]:
    """The address of the lowest byte of an array that is not empty, and the one after its last."""
    start, (below, above) = arrays.address(array), reach(array.shape, array.strides)
    return start + below, start + above + array.itemsize


def borrowed(array: Array) -> Array:
    """A view of someone else's NumPy array, whose block is only the part that it looks at."""
    plain = array.view(f"u{array.itemsize}") if array.dtype.isbuiltin == 2 else array  # ml_dtypes
    view = np.asarray(memoryview(plain))  # a memoryview has no `base` to follow
    return view if plain is array else view.view(array.dtype)


def lineage(array: Array) -> Iterator[Any]:
    """A NumPy array, what it is a view of, and so on to the owner of the memory."""
    while array is not None:
        yield array
        array = getattr(array, "base", None)


def root(array: Array) -> Array:
    """The NumPy array from which this one and all its kin were made as views."""
    return [link for link in lineage(array) if isinstance(link, np.ndarray)][-1]


def owner(array: Array) -> Any:
    """The object that lives for as long as any array is on this one's block."""
    return root(array) if arrays.is_host(array) else array.data.mem


def span(array: Array, low: int, high: int) -> Array:
    """The bytes between two addresses in the block of an array that is not empty."""
    offset = low - arrays.address(array)
    if not arrays.is_host(array):
        return arrays.namespace(array).ndarray((high - low,), np.uint8, array.data + offset)
    first = array[(*[0] * array.ndim, None)].view(np.uint8)
    return arrays.restride(arrays.restride(first, [2], [offset])[1:], [high - low], [1])


def block_of(array: Array) -> Array:
    """All the bytes of the block in which an array that is not empty lies."""
    if arrays.is_host(array):
        return span(array if array.size else root(array), *bounds(root(array)))
    (low, high), memory = bounds(array), array.data.mem
    return span(array, min(low, memory.ptr), max(high, memory.ptr + memory.size))


def placement(array: Array, start: int) -> tuple[Any, ...]:
    """The arguments with which `placed` finds the array's elements in a copy of a block."""
    return array.dtype, arrays.address(array) - start, array.shape, array.strides


def placed(block: Array, dtype: Any, offset: int, shape: Any, strides: Any) -> Array:
    """A view of a block of bytes."""
    return arrays.restride(block[offset : offset + dtype.itemsize].view(dtype), shape, strides)


def has_overlapping_axes(array: Array) -> bool:
    """Whether a step along one axis lands within the run of another, as in sliding windows."""
    covered = 0
    for step, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and 0 < step <= covered:
            return True
        covered += step * (size - 1)
    return False
