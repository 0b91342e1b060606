"""Checking indices and other values, and reducing at indices."""

from __future__ import annotations

from typing import Any

import numpy as np

from minifw.backends.arrays import Array, is_complex, is_float, is_half, is_host, namespace
from minifw.backends.dispatch import kernel
from minifw.backends.reference.copying import add_into


@kernel
def checked_index(index: Array, low: int, size: int, complaint: str) -> Array:
    """`index`, every element of which must lie in [low, size).

    `complaint` is the error's text, with `{}` where the offending value goes.
    """
    if index.size:
        for extreme in (int(index.min()), int(index.max())):
            if not low <= extreme < size:
                raise IndexError(complaint.format(extreme))
    return index


@kernel
def require(condition: Array, complaint: str, error: type[Exception] = RuntimeError) -> None:
    """Raise an error with that text unless every element of `condition` is true."""
    if not (condition.all() if getattr(condition, "size", 1) != 1 else condition):
        raise error(complaint)


@kernel
def take_rows(table: Array, rows: Array) -> Array:
    """A contiguous copy of table[rows]."""
    # `take` is faster, but would first copy all of a table that is not contiguous.
    return table.take(rows, 0) if table.flags.c_contiguous else table[rows].copy(order="C")


@kernel
def take_at(x: Array, index: tuple[Any, ...]) -> Array:
    """A contiguous x[index], where each item of the index is a whole axis, or positions."""
    result = x[index]
    # NumPy lays the indexed axes out first, whatever their place in the shape.
    return result if result.flags.c_contiguous else result.copy(order="C")


@kernel
def true_positions(mask: Array) -> Array:
    """The coordinates of the true elements, in a row each."""
    return np.argwhere(mask)


@kernel
def assign_at(target: Array, index: tuple[Any, ...], values: Array) -> None:
    """target[index] = values, where each item of the index is a whole axis, or positions."""
    target[index] = values


def _accumulator(array: Array) -> Any:
    """The dtype to reduce in. Halves would round at each step, and GPUs lack narrow atomics."""
    if is_half(array):
        return np.float32
    return array.dtype if is_host(array) or array.itemsize >= 4 else np.int32


@kernel
def scatter_add(target: Array, index: tuple[Any, ...], values: Array) -> None:
    """target[index] += values, where an element that is named twice gets both values."""
    xp, dtype = namespace(target), _accumulator(target)
    if not any(hasattr(item, "shape") for item in index):
        add_into(target[index], values)
    elif is_complex(target) and not is_host(target):  # a GPU has no atomics for these
        values = xp.asarray(values, dtype)
        scatter_add(target.real, index, values.real)
        scatter_add(target.imag, index, values.imag)
    elif dtype == target.dtype:
        # For a vector, NumPy reads past the end of values that it ought to broadcast.
        values = np.broadcast_to(values, index[0].shape) if target.ndim == 1 else values
        np.add.at(target, index, values)
    else:
        sums = xp.empty(target.shape, dtype)  # only the elements concerned are ever touched
        sums[index] = target[index].astype(dtype)
        scatter_add(sums, index, xp.asarray(values).astype(dtype))
        target[index] = sums[index].astype(target.dtype)


def _order_bits(bits: Array) -> Array:
    """Make the bits of float64 values sort as the values do. Doing it again undoes it."""
    return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)


def group_extremes(values: Array, groups: Array, count: int, largest: bool) -> Array:
    """The largest or smallest of a vector's values in each of `count` groups; 0 in an empty one."""
    xp, wide = namespace(values), values.astype(_accumulator(values), copy=False)
    # CuPy's atomic extremes round float64 to float32, so it compares integers of the same order.
    by_bits = wide.dtype == np.float64 and not is_host(wide)
    keys = _order_bits(wide.view(np.int64)) if by_bits else wide
    result = xp.zeros(count, keys.dtype)
    result[groups] = keys  # any member will do to start from
    (xp.maximum if largest else xp.minimum).at(result, groups, keys)
    if by_bits:
        result = _order_bits(result).view(np.float64)
    if is_float(values) and not is_host(values):  # the GPU's atomics pass over NaN
        xp.add.at(result, groups, xp.where(xp.isnan(wide), wide, 0))
    return result.astype(values.dtype, copy=False)
