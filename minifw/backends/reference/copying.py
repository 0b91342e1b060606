"""Copying and adding whole arrays, which the faster kernels share out among threads."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from minifw.backends import arrays
from minifw.backends.arrays import Array, Shape
from minifw.backends.dispatch import kernel
from minifw.core.layout import axis_order, contiguous_format, memory_format

_SMALL = 1 << 14  # elements, which NumPy has copied before another kernel has begun


@kernel
def assign(target: Array, value: Array) -> None:
    """Overwrite the target with an array that broadcasts to it, or with a number."""
    # Between vectors with unlike steps, NumPy overwrites elements that it has yet to read.
    unlike = type(value) is np.ndarray and value.strides != target.strides
    if unlike and np.may_share_memory(target, value):
        value = value.copy()
    target[...] = value


@kernel
def add_into(target: Array, value: Array) -> None:
    """target += value."""
    target += value


@kernel
def add(x: Array, y: Array) -> Array:
    """x + y."""
    return x + y


def copy(x: Array, format: memory_format, dtype: Any = None) -> Array:
    """A dense copy in that memory format, and optionally in another dtype."""
    if x.size < _SMALL or not (dtype is None or arrays.is_host(x)):
        return arrays.copy(x, format, dtype)
    result = arrays.empty(x, x.shape, axis_order(x, format), dtype)
    assign(result, x)
    return result


def concatenate(parts: Sequence[Array], axis: int, format: memory_format) -> Array:
    """The parts, joined along an axis, in that memory format."""
    if (first := parts[0]).size < _SMALL or not arrays.is_host(first):
        return arrays.in_format(np.concatenate(parts, axis), format)
    ends = list(itertools.accumulate(part.shape[axis] for part in parts))
    shape = (*first.shape[:axis], ends[-1], *first.shape[axis + 1 :])
    result = arrays.empty(first, shape, axis_order(first, format))
    for part, end in zip(parts, ends, strict=True):
        assign(result[(slice(None),) * axis + (slice(end - part.shape[axis], end),)], part)
    return result


def reshape(x: Array, shape: Shape) -> Array:
    """A view with that shape if there is one, and else a copy."""
    if x.size < _SMALL or x.flags.c_contiguous or not arrays.is_host(x):
        return x.reshape(shape)
    try:
        return x.reshape(shape, copy=False)
    except ValueError:
        return copy(x, contiguous_format).reshape(shape)
