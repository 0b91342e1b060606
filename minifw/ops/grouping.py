"""Putting values into groups: of equal ones, or between sorted boundaries."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw import dtypes
from minifw.autograd.graph import is_tensor
from minifw.autograd.op import Op
from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.backends.dispatch import widen
from minifw.ops.arguments import Operand, array_of, axis_of, number_of
from minifw.ops.conversion import cast
from minifw.ops.indexing import ALL, Index, take_along
from minifw.ops.ownership import fresh
from minifw.ops.promotion import result_type
from minifw.ops.value_checks import in_range
from minifw.ops.writing import add_at, deliver

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Group(Op):
    """For a matrix: the first row of each group of equal ones, each row's group, and the sizes."""

    def forward(self, rows: Array, sort: bool, with_groups: bool) -> Array:
        xp, rows = arrays.namespace(rows), widen(rows)
        keys = rows.T[::-1] if sort else rows.T[:0]
        order = np.argsort(keys[0], kind="stable") if len(keys) else xp.arange(len(rows))
        for key in keys[1:]:
            order = order[np.argsort(key[order], kind="stable")]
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


@fresh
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


def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Like `unique`, but it merges only neighbours, and does not sort."""
    return _distinct("unique_consecutive", input, dim, False, return_inverse, return_counts)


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
    for name, number in (("the input", least), ("minlength", operator.index(minlength))):
        if number < 0:
            raise RuntimeError(f"bincount: {name} must not be negative, but got {number}")
    if weights is None or not array.size:
        weights = input.new_ones((), dtype=dtypes.int64)
    elif weights.dtype is not dtypes.float32:
        weights = cast(weights, dtypes.float64)
    bins = weights.new_zeros(max(most + 1, minlength))
    return add_at(bins, (cast(input, dtypes.int64),), weights)


class Searchsorted(Op):
    def forward(self, sequence: Array, values: Array, right: bool) -> Array:
        sequence, values, size = widen(sequence), widen(values), sequence.shape[-1]
        if sequence.ndim == 1:
            return np.searchsorted(sequence, values, "right" if right else "left")
        # A binary search in all rows at once, which settles one bit of the answer in each pass.
        found = arrays.namespace(values).zeros(values.shape, np.int64)
        for bit in reversed(range(size.bit_length())):
            trial = np.minimum(found + (1 << bit), size)
            passed = np.take_along_axis(sequence, trial - 1, -1)
            found = np.where(passed > values if right else passed >= values, found, trial)
        return found


def _search(
    op: str, sequence: Tensor, values: Operand, right: bool, int32: bool, out: Tensor | None
) -> Tensor:
    if not is_tensor(values):
        number = number_of(op, "the value", values)
        values = sequence.new_full((), number, dtype=result_type(sequence, number))
    if not sequence.ndim or (sequence.ndim > 1 and sequence.shape[:-1] != values.shape[:-1]):
        raise RuntimeError(
            f"{op}: the boundaries {list(sequence.shape)} must be a vector, or match the values "
            f"{list(values.shape)} in all but the last dimension"
        )
    dtype = result_type(sequence, values)
    if dtype is dtypes.bool:
        raise RuntimeError(f"{op}: is not defined for bool; convert it with .to()")
    found = Searchsorted.apply(cast(sequence, dtype), cast(values, dtype), right)
    found = cast(found, dtypes.int32 if int32 else dtypes.int64)
    if out is not None and out.dtype is not found.dtype:
        raise RuntimeError(f"{op}: out_int32 is {int32}, but out is {out.dtype._name}")
    return deliver(op, found, out)


def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Where each value would go along the last axis to keep it sorted: before its equals, or after.

    `sorter` holds the positions that sort the sequence, if it is not sorted already.
    """
    shape = array_of("searchsorted", sorted_sequence).shape
    if side not in (None, "left", "right") or (right and side == "left"):
        raise RuntimeError(
            f"searchsorted: side must be 'left' or 'right' and agree with right={right}, "
            f"but is {side!r}"
        )
    if sorter is not None and shape:
        if array_of("searchsorted", sorter).shape != shape or sorter.dtype is not dtypes.int64:
            raise RuntimeError(
                f"searchsorted: sorter must be int64 {list(shape)}, but is {sorter.dtype._name} "
                f"{list(sorter.shape)}"
            )
        complaint = f"searchsorted: sorter index {{}} is out of range for size {shape[-1]}"
        order = in_range(sorter, 0, shape[-1], complaint)
        sorted_sequence = take_along(sorted_sequence, len(shape) - 1, order)
    return _search("searchsorted", sorted_sequence, input, right or side == "right", out_int32, out)


def bucketize(
    input: Operand,
    boundaries: Tensor,
    *,
    out_int32: bool = False,
    right: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """For each value, how many of the sorted boundaries are below it (with `right`, or equal)."""
    if array_of("bucketize", boundaries).ndim != 1:
        raise RuntimeError(f"bucketize: boundaries must be a vector, not {list(boundaries.shape)}")
    return _search("bucketize", boundaries, input, right, out_int32, out)
