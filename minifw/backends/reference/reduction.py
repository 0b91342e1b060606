"""Sums that stay accurate however long they are, and scans."""

from __future__ import annotations

import math

import numpy as np

from minifw.backends.arrays import FLOAT32, FLOAT64, Array, is_float, is_host
from minifw.backends.dispatch import float32_kernel, kernel

_LONGEST_FLOAT32_RUN = 512


def _adds_a_long_run(x: Array, axes: tuple[int, ...]) -> bool:
    """NumPy adds pairwise along the innermost axis only; along the others, one by one."""
    outer = (x.shape[axis] for axis in axes if abs(x.strides[axis]) != x.itemsize)
    return x.size > _LONGEST_FLOAT32_RUN and math.prod(outer) > _LONGEST_FLOAT32_RUN


@float32_kernel
def total(x: Array, axes: tuple[int, ...], keepdim: bool) -> Array:
    """The sum over `axes`; for integers and booleans, in int64."""
    if not is_float(x):
        return x.sum(axes, np.int64, keepdims=keepdim)
    if x.dtype == FLOAT32 and is_host(x) and _adds_a_long_run(x, axes):
        return x.sum(axes, FLOAT64, keepdims=keepdim).astype(FLOAT32)
    return x.sum(axes, keepdims=keepdim)


@float32_kernel
def mean(x: Array, axes: tuple[int, ...], keepdim: bool) -> Array:
    """The mean over `axes`."""
    return total(x, axes, keepdim) / math.prod(x.shape[axis] for axis in axes)


def _doublings(length: int) -> list[int]:
    """The steps of a scan in log2(length) passes, each of which doubles what an element covers."""
    return [1 << k for k in range(max(length - 1, 0).bit_length())]


@kernel
def accumulate(x: Array, combine: np.ufunc, axis: int) -> Array:
    """The running results of an associative ufunc. CuPy has them only for sums and products."""
    if is_host(x):
        return combine.accumulate(x, axis)
    result = x.copy()
    lanes = result.swapaxes(0, axis)
    for step in _doublings(len(lanes)):
        lanes[step:] = combine(lanes[:-step], lanes[step:])
    return result


@kernel
def recurrence(terms: Array, factors: Array, axis: int) -> Array:
    """y[i] = terms[i] + factors[i] * y[i - 1] along the axis, starting from y[0] = terms[0]."""
    # In float64, since a run of factors may overflow float32 although no y does.
    y, gains = (x.swapaxes(0, axis).astype(FLOAT64, order="C") for x in (terms, factors))
    for step in _doublings(len(y)):
        y[step:] += gains[step:] * y[:-step]
        gains[step:] = gains[step:] * gains[:-step]
    return y.swapaxes(0, axis).astype(terms.dtype, order="C")
