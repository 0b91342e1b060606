"""Finding values in a sequence."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import is_tensor, widen
from minifw.autograd.op import Op
from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.core.dtypes import ANY, NUMBERS
from minifw.ops.array.conversion import result_type
from minifw.ops.array.gathering import as_vector, take_along, unravel_index
from minifw.ops.array.indexing import steps
from minifw.ops.array.joining import stack
from minifw.ops.base.arguments import Operand, array_of, check_not_negative, number_of
from minifw.ops.base.casting import cast
from minifw.ops.base.promotion import as_operand, common_dtype, convert, scalar_tensor
from minifw.ops.base.results import write_out
from minifw.ops.base.value_checks import in_range
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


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
    return write_out(op, found, out)


@op(NUMBERS)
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


@op(NUMBERS)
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


@op(ANY, method=True, out=True)
def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """`nonzero`, cut or padded to `size` rows, so that the host need not wait for their number."""
    flat = as_vector("nonzero_static", input)
    check_not_negative("nonzero_static", "size", operator.index(size))
    if not input.ndim or not len(flat):
        return input.new_full((size, input.ndim), fill_value, dtype=dtypes.int64)
    found = Searchsorted.apply((flat != 0).cumsum(0), steps(input, size), True)
    rows = stack(unravel_index(found, input.shape), 1)
    return rows.masked_fill(found[:, None] == len(flat), fill_value)


class Isin(Op):
    def forward(self, x: Array, candidates: Array, invert: bool) -> Array:
        xp, flat, candidates = arrays.namespace(x), widen(x).reshape(-1), widen(candidates).ravel()
        if not candidates.size:
            return xp.full(x.shape, invert)
        # CuPy's own `isin` makes the host wait.
        ordered = candidates[candidates.argsort()]
        nearest = ordered[xp.minimum(xp.searchsorted(ordered, flat), ordered.size - 1)]
        return (nearest != flat if invert else nearest == flat).reshape(x.shape)


@op(NUMBERS, out=True)
def isin(
    elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """Whether each of `elements` is among `test_elements`. One of the two may be a number."""
    operands: list[Any] = [as_operand("isin", given) for given in (elements, test_elements)]
    tensors = [operand for operand in operands if is_tensor(operand)]
    if not tensors:
        raise TypeError("isin: one of the operands must be a Tensor")
    if any(common_dtype([operand]) is dtypes.bool for operand in operands):
        raise RuntimeError("isin: is not defined for bool; convert it with .to()")
    dtype = common_dtype(operands)
    both = [scalar_tensor(x, dtype, tensors[0].device) for x in convert(operands, dtype)]
    return Isin.apply(*both, invert)
