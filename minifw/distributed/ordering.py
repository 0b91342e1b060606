"""Floats as integers in the same order, for reductions by MAX and MIN.

MPI and NCCL compare floats with `<`, so at a NaN, or at zeros of both signs, each rank would keep
whichever value it had first.
"""

from __future__ import annotations

import numpy as np

from minifw.backends import arrays
from minifw.backends.arrays import Array


def _mirror_negatives(bits: Array) -> Array:
    """A negative float's bits grow as it falls. Doing this twice undoes it."""
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def to_keys(floats: Array, largest_wins: bool) -> Array:
    """The integers for a flat array of float32 or float64. A NaN gets the one that wins."""
    with arrays.making_on(arrays.device_of(floats)):
        keys = _mirror_negatives(floats.view(f"i{floats.itemsize}"))
        limits = np.iinfo(keys.dtype)
        winner = keys.dtype.type(limits.max if largest_wins else limits.min)
        return np.where(np.isnan(floats), winner, keys)


def from_keys(keys: Array) -> Array:
    """Undo `to_keys`."""
    with arrays.making_on(arrays.device_of(keys)):
        return _mirror_negatives(keys).view(f"f{keys.itemsize}")
