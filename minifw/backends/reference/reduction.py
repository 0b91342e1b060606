"""Sums that stay accurate however long they are."""

from __future__ import annotations

import math

import numpy as np

from minifw.backends.arrays import FLOAT32, FLOAT64, Array, is_float, is_host
from minifw.backends.dispatch import float32_kernel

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
