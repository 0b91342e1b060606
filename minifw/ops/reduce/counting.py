"""Finding and counting equal values."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import widen
from minifw.autograd.op import Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.core.dtypes import INTEGERS, REAL
from minifw.ops.array.gathering import take_along
from minifw.ops.array.indexing import ALL, Index, steps
from minifw.ops.base.arguments import array_of, axis_of, check_not_negative
from minifw.ops.base.casting import cast
from minifw.ops.base.writing import add_at
from minifw.ops.reduce.reductions import nonempty_axes
from minifw.ops.reduce.sorting import Found, found_at
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _order_of(keys: Array) -> Array:
    return kernels.first_in_order(keys, 0, False, len(keys))


class Group(Op):
    """For a matrix: the first row of each group of equal ones, each row's group, and the sizes."""

    outputs, size_from_values = ("output", "groups", "sizes"), True

    def forward(self, rows: Array, sort: bool, with_groups: bool) -> Array:
        xp, rows = arrays.namespace(rows), widen(rows)
        keys = rows.T[::-1] if sort else rows.T[:0]
        order = _order_of(keys[0]) if len(keys) else xp.arange(len(rows))
        for key in keys[1:]:
            order = order[_order_of(key[order])]
        rows = rows[order]
        is_start = xp.ones(len(rows) + 1, bool)  # the last one closes the last group
        is_start[1:-1] = (rows[1:] != rows[:-1]).any(1)
        starts, groups = np.flatnonzero(is_start), None
        if with_groups:
            groups = np.empty_like(order)
            groups[order] = is_start[:-1].cumsum() - 1
        return order[starts[:-1]], groups, np.diff(starts)


def _distinct(op: str, input: Tensor, dim: int | None, sort: bool, *wanted: bool) -> Any:
    ndim = array_of(op, input).ndim
    if dim is not None and not ndim:
        raise IndexError(f"{op}: dim is {dim}, but the tensor has no dimensions")
    x, axis = (input.reshape(-1), 0) if dim is None else (input, axis_of(op, dim, ndim))
    slices = x.detach().movedim(axis, 0)
    rows = slices.reshape(len(slices), math.prod(slices.shape[1:]))
    firsts, groups, counts = Group.apply(rows, sort, wanted[0])
    values = Index.apply(x, *[ALL] * axis, firsts)
    extras = (groups.reshape(input.shape) if dim is None and wanted[0] else groups, counts)
    asked = [extra for extra, want in zip(extras, wanted, strict=True) if want]
    return (values, *asked) if asked else values


@op(REAL, method=True)
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, always in order. No two NaNs are equal.

    On request it also gives where each element went in the result, and how many went to each.
    """
    return _distinct("unique", input, dim, True, return_inverse, return_counts)


@op(REAL, method=True)
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Like `unique`, but it merges only neighbours, and does not sort."""
    return _distinct("unique_consecutive", input, dim, False, return_inverse, return_counts)


@op(REAL, method=True, out=True)
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Found:
    """The most frequent value along `dim`, or the smallest of those, and its last position."""
    axes = nonempty_axes("mode", input, dim)
    if not axes:
        return found_at(input, 0, input.new_zeros((), dtype=dtypes.int64), keepdim)
    ordered, order = input.detach().movedim(dim, -1).sort()
    ranks = steps(input, order.shape[-1])
    run_starts = (ranks * (ordered != ordered.roll(1, -1))).cummax(-1).values
    last = take_along(order, input.ndim - 1, (ranks - run_starts).argmax(-1, keepdim=True))
    return found_at(input, axes[0], last.movedim(-1, dim), keepdim)


@op(INTEGERS, method=True)
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """For each number from 0 up: how often it occurs in a vector, or the sum of its weights."""
    array = array_of("bincount", input)
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise RuntimeError(
            f"bincount: needs a vector of integers, but got {array.dtype} {list(array.shape)}"
        )
    if weights is not None and array_of("bincount", weights).shape != array.shape:
        raise RuntimeError(
            f"bincount: weights {list(weights.shape)} do not match the input {list(array.shape)}"
        )
    least, most = (input.min().item(), input.max().item()) if array.size else (0, -1)
    check_not_negative("bincount", "the input", least)
    check_not_negative("bincount", "minlength", operator.index(minlength))
    if weights is None or not array.size:
        weights = input.new_ones((), dtype=dtypes.int64)
    elif weights.dtype is not dtypes.float32:
        weights = cast(weights, dtypes.float64)
    bins = weights.new_zeros(max(most + 1, minlength))
    return add_at(bins, (cast(input, dtypes.int64),), weights)
