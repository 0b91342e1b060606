"""Checking indices and other values, and adding at indices."""

from __future__ import annotations

from typing import Any

import numpy as np

from minifw.backends.arrays import Array, namespace
from minifw.backends.dispatch import kernel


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
def require(condition: Array, complaint: str) -> None:
    """Raise a RuntimeError with that text unless every element of `condition` is true."""
    if not np.all(condition):
        raise RuntimeError(complaint)


@kernel
def scatter_add(target: Array, index: tuple[Any, ...], values: Array) -> None:
    """target[index] += values, where an element that is named twice gets both values."""
    if any(hasattr(item, "shape") for item in index):
        namespace(target).add.at(target, index, values)
    else:
        view = target[index]
        view += values
