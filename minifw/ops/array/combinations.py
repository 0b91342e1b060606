"""The ways to pick elements from vectors."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import constant
from minifw.backends.arrays import Array
from minifw.core.dtypes import ANY
from minifw.ops.array.broadcasting import meshgrid
from minifw.ops.array.indexing import Index
from minifw.ops.array.joining import stack
from minifw.ops.base.arguments import array_of
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def runs(starts: Array, counts: Array) -> Array:
    """On the host: so many consecutive integers from each start, one run after another."""
    return np.arange(counts.sum()) + (starts + counts - counts.cumsum()).repeat(counts)


@op(ANY)
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element from each vector. A single vector stays as it is."""
    shapes = [list(array_of("cartesian_prod", vector).shape) for vector in tensors]
    if set(map(len, shapes)) != {1}:
        raise RuntimeError(f"cartesian_prod: needs one or more vectors, but got shapes {shapes}")
    return stack(meshgrid(*tensors), -1).flatten(0, -2) if len(tensors) > 1 else tensors[0]


def _choices(size: int, count: int, gap: int) -> Array:
    """All rows of `count` positions that rise by `gap` at least, in lexicographic order."""
    rows, starts = np.empty((1, 0), np.int64), np.zeros(1, np.int64)
    for to_come in reversed(range(count)):
        counts = np.maximum(size - gap * to_come - starts, 0)
        rows = np.column_stack([rows.repeat(counts, 0), runs(starts, counts)])
        starts = rows[:, -1] + gap
    return rows


@op(ANY)
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each way to choose r elements of a vector, regardless of their order."""
    if array_of("combinations", input).ndim != 1 or operator.index(r) < 0:
        raise RuntimeError(
            f"combinations: needs a vector and r >= 0, but got {list(input.shape)} and r={r}"
        )
    chosen = _choices(len(input), r, int(not with_replacement)) if r else np.empty(0, np.int64)
    return Index.apply(input, constant("combinations", input.device, lambda xp: xp.array(chosen)))
