"""Sums that stay accurate however long they are, and scans."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from minifw.backends.arrays import (
    FLOAT64,
    Array,
    Shape,
    is_complex,
    is_half,
    is_host,
    is_inexact,
    widest,
)
from minifw.backends.dispatch import fused, kernel, widen
from minifw.backends.pieces import PIECE, by_lanes, is_large, pieces

_LONGEST_FLOAT32_RUN = 512
_FEWEST_FOR_A_PRODUCT = 4000  # elements


def _adds_a_long_run(x: Array, axes: tuple[int, ...]) -> bool:
    """NumPy adds pairwise along the innermost axis only; along the others, one by one."""
    outer = (x.shape[axis] for axis in axes if abs(x.strides[axis]) != x.itemsize)
    return x.size > _LONGEST_FLOAT32_RUN and math.prod(outer) > _LONGEST_FLOAT32_RUN


def _adds_whole_rows(x: Array, axes: tuple[int, ...]) -> bool:
    """As for a bias's gradient. A product with ones does that in all threads."""
    are_leading = 0 < len(axes) < x.ndim and axes == tuple(range(len(axes)))
    return are_leading and is_host(x) and x.flags.c_contiguous and x.shape[-1] >= 8


@kernel
def total(x: Array, axes: tuple[int, ...], keepdim: bool) -> Array:
    """The sum over `axes`; for integers and booleans, in int64."""
    if not is_inexact(x):
        return x.sum(axes, np.int64, keepdims=keepdim)
    if is_half(x):
        return _widened_total(x, axes, keepdim).astype(x.dtype)
    if x.dtype.char in "fF" and is_host(x) and _adds_a_long_run(x, axes):
        return x.sum(axes, widest(x), keepdims=keepdim).astype(x.dtype)
    if x.size > _FEWEST_FOR_A_PRODUCT and x.dtype == FLOAT64 and _adds_whole_rows(x, axes):
        rows, kept = x.reshape(-1, math.prod(x.shape[len(axes) :])), x.shape[len(axes) :]
        if (sums := fused("matmul", np.ones((1, len(rows))), rows)) is not NotImplemented:
            return sums.reshape((1,) * len(axes) * keepdim + kept).copy()
    return x.sum(axes, keepdims=keepdim)


def _widened_total(x: Array, axes: Shape, keepdim: bool) -> Array:
    sums = _total_of(widen, axes, x)
    return sums if keepdim else sums.squeeze(axes)


@kernel
def mean(x: Array, axes: tuple[int, ...], keepdim: bool) -> Array:
    """The mean over `axes`."""
    count = math.prod(x.shape[axis] for axis in axes)
    if is_half(x):
        return (_widened_total(x, axes, keepdim) / count).astype(x.dtype)
    return total(x, axes, keepdim) / count


def _total_of(term: Callable[..., Array], axes: Shape, x: Array, *per_sum: Array) -> Array:
    """The sum of term(x, *per_sum) over `axes`, which stay, without holding all of the terms."""
    if not is_large(x):
        return total(term(x, *per_sum), axes, True)
    sums = np.zeros([1 if axis in axes else size for axis, size in enumerate(x.shape)])
    for key in pieces(x):
        kept = tuple(slice(None) if axis in axes else run for axis, run in enumerate(key))
        terms = term(x[key], *(operand[kept] for operand in per_sum))
        sums[kept] += total(terms, axes, True)
    return sums.astype(terms.dtype, copy=False)


@kernel
def total_of_powers(x: Array, axes: Shape, power: float) -> Array:
    """The sum of |x| ** power over `axes`, which stay, in float32 at least."""
    if power == 2:
        return _total_of(lambda part: np.square(widen(part)), axes, x)
    return _total_of(lambda part: np.abs(widen(part)) ** power, axes, x)


@kernel
def moments(x: Array, axes: Shape) -> tuple[Array, Array]:
    """The mean over `axes`, which stay, and the sum of the squared deviations from it.

    They are in float64, which holds the square of any float32, or in float32 where that will do.
    """
    count = math.prod(x.shape[axis] for axis in axes)
    center = _total_of(lambda part: part.astype(FLOAT64), axes, x) / count
    return center, _total_of(lambda part, mean: (widen(part) - mean) ** 2, axes, x, center)


def extreme(x: Array, method: str, axes: Shape, keepdim: bool) -> Array:
    """`max` or `min` over `axes`. NumPy would compare half types one by one."""
    if not is_half(x) or not is_host(x):
        return getattr(x, method)(axes, keepdims=keepdim)
    found = by_lanes(lambda part: getattr(widen(part), method)(axes, keepdims=True), axes, x)
    return np.asarray(found if keepdim else found.squeeze(axes), x.dtype)


@kernel
def running(x: Array, method: str, axis: int) -> Array:
    """`cumsum` or `cumprod`. It runs in float64, so that a long scan does not drift."""
    wide = widest(x)
    if not is_large(x) or x.dtype == wide:
        return getattr(x, method)(axis, wide).astype(x.dtype, copy=False)
    combine, result = np.add if method == "cumsum" else np.multiply, np.empty(x.shape, x.dtype)
    for key in pieces(x, (axis,)):
        lanes, target = (array[key].swapaxes(0, axis) for array in (x, result))
        carried = combine.identity
        for start in range(0, len(lanes), PIECE):
            run = lanes[start : start + PIECE].astype(wide)
            run[0] = combine(carried, run[0])
            target[start : start + PIECE] = combine.accumulate(run, 0, out=run)
            carried = run[-1]
    return result


def _stable_order(x: Array, axis: int) -> Array:
    """Integers that have room for their positions are sorted with those, ten times as fast."""
    size, bits = x.shape[axis], x.shape[axis].bit_length()
    may_fit = size > 1024 and x.size and x.dtype.kind == "i" and x.itemsize > 2 and is_host(x)
    if not (may_fit and max(-int(x.min()), int(x.max())) < 1 << (63 - bits)):
        return np.argsort(x, axis, kind="stable")
    entries = np.left_shift(x, bits, dtype=np.int64, order="C")
    entries |= np.arange(size).reshape(-1, *[1] * (x.ndim - 1 - axis))
    entries.sort(axis)
    return np.bitwise_and(entries, (1 << bits) - 1, out=entries)


@kernel
def first_in_order(x: Array, axis: int, descending: bool, count: int) -> Array:
    """The first `count` of the positions that sort each lane. It is stable; NaN is largest."""
    if is_host(x) and x.size > 1024 and 0 < 8 * count < x.shape[axis]:
        lanes, last = np.moveaxis(x, axis, -1), -count if descending else count - 1
        bound = np.partition(lanes, last)[..., last, None]
        chosen = ~(lanes < bound) if descending else lanes <= bound
        if (chosen.sum(-1) == count).all():  # no tie or NaN at the bound
            kept = (np.flatnonzero(chosen) % x.shape[axis]).reshape(*lanes.shape[:-1], count)
            order = first_in_order(
                np.take_along_axis(lanes, kept, -1), x.ndim - 1, descending, count
            )
            return np.moveaxis(np.take_along_axis(kept, order, -1), -1, axis)
    order = _stable_order(np.flip(x, axis) if descending else x, axis)
    if descending:  # reversing before and after keeps equal elements in their order
        order = np.flip(np.subtract(x.shape[axis] - 1, order, out=order), axis)
    return order[*[slice(None)] * axis, :count]


@kernel
def extreme_positions(x: Array, axis: int, largest: bool) -> Array:
    """The position of each lane's first NaN, or else of its first extreme. The axis stays."""

    def find(part: Array) -> Array:
        return getattr(widen(part), "argmax" if largest else "argmin")(axis, keepdims=True)

    # Unless the lanes lie together, NumPy would first copy the whole array.
    together = axis == x.ndim - 1 and x.flags.c_contiguous
    return (find(x) if together else by_lanes(find, (axis,), x)).astype(np.int64, copy=False)


def logaddexp(x: Array, y: Array) -> Array:
    """NumPy's, for complex numbers too."""
    if not is_complex(x):
        return np.logaddexp(x, y)
    high: Array = np.where(x.real > y.real, x, y)
    low: Array = np.where(x.real > y.real, y, x)
    return np.where(low.real == -np.inf, high, high + np.log(1 + np.exp(low - high)))


def _doublings(length: int) -> list[int]:
    """The steps of a scan in log2(length) passes, each of which doubles what an element covers."""
    return [1 << k for k in range(max(length - 1, 0).bit_length())]


@kernel
def accumulate(x: Array, combine: Callable[..., Array], axis: int) -> Array:
    """The running results of an associative ufunc. CuPy has them only for sums and products."""
    if is_host(x) and isinstance(combine, np.ufunc):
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
    y, gains = (x.swapaxes(0, axis).astype(widest(x), order="C") for x in (terms, factors))
    for step in _doublings(len(y)):
        y[step:] += gains[step:] * y[:-step]
        gains[step:] = gains[step:] * gains[:-step]
    return y.swapaxes(0, axis).astype(terms.dtype, order="C")
