"""Picking elements: by flat position, by mask, by count or by membership."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from minifw import dtypes
from minifw.autograd.errors import describe
from minifw.autograd.graph import is_tensor, wrap
from minifw.autograd.op import Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.backends.dispatch import widen
from minifw.layout import contiguous_format
from minifw.ops.arguments import Operand, array_of, axis_of, check_same_dtype, common_shape, ints_of
from minifw.ops.broadcasting import expand
from minifw.ops.conversion import clone, move
from minifw.ops.elementwise import Where
from minifw.ops.indexing import ALL, Index, getitem, nonzero, positions_in, take_along
from minifw.ops.ownership import fresh
from minifw.ops.promotion import as_operand, common_dtype, convert, scalar_tensor
from minifw.ops.shape import View, unsqueeze
from minifw.ops.writing import deliver

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _flat(op: str, input: Tensor) -> Tensor:
    return View.apply(input, (array_of(op, input).size,))


@fresh
def take(input: Tensor, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elements at positions in the flattened input, in the shape of `index`."""
    flat = _flat("take", input)
    positions = positions_in("take", _flat("take", index), flat, 0, negative=True)
    return deliver("take", View.apply(Index.apply(flat, positions), index._array.shape), out)


def take_along_dim(
    input: Tensor, indices: Tensor, dim: int | None = None, *, out: Tensor | None = None
) -> Tensor:
    """`gather`, where the other axes broadcast. Without `dim`, both tensors are flattened."""
    op = "take_along_dim"
    if dim is None:
        input, indices, dim = _flat(op, input), _flat(op, indices), 0
    shape, wanted = array_of(op, input).shape, array_of(op, indices).shape
    if len(shape) != len(wanted) or not shape:
        raise RuntimeError(
            f"{op}: input {list(shape)} and indices {list(wanted)} need the same number of "
            "dimensions, and at least one"
        )
    axis = axis_of(op, dim, len(shape))
    rest = common_shape(op, *[(*sizes[:axis], 1, *sizes[axis + 1 :]) for sizes in (shape, wanted)])
    stretched = (*rest[:axis], -1, *rest[axis + 1 :])
    positions = expand(positions_in(op, indices, input, axis, negative=True), stretched)
    return deliver(op, take_along(expand(input, stretched), axis, positions), out)


def argwhere(input: Tensor) -> Tensor:
    """The positions of the nonzero elements, one row each."""
    array_of("argwhere", input)
    return nonzero(input)


def _with_mask(op: str, input: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The input and its mask, broadcast together."""
    shape = common_shape(op, array_of(op, input).shape, array_of(op, mask).shape)
    if mask.dtype is not dtypes.bool or mask.device != input.device:
        raise RuntimeError(
            f"{op}: the mask must be bool on {input.device}, but is {describe(mask)}"
        )
    return expand(input, shape), expand(mask, shape)


def masked_select(input: Tensor, mask: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A vector of the elements where the mask is true."""
    input, mask = _with_mask("masked_select", input, mask)
    return deliver("masked_select", getitem(input[None], mask[None]), out)


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """The input, with the elements of `source` taken in order to where the mask is true."""
    op = "masked_scatter"
    check_same_dtype(op, input=input, source=source)
    input, mask = _with_mask(op, input, mask)
    supply, size = _flat(op, source), source.numel()
    # Counting spares the host the wait that finding the mask's positions would cost.
    with arrays.making_on(input.device) as xp:
        used = xp.cumsum(mask._array.reshape(-1), dtype=np.int64)
        complaint = f"{op}: the mask has more true elements than the {size} of the source"
        kernels.require(suffices := used[-1:] <= size, complaint)
        if input.is_cuda and used.size:  # the error comes later, and nothing may be written
            mask = wrap(mask._array & suffices[0])
        used -= 1
        positions = wrap(xp.maximum(used, 0, out=used))
    # An empty source is still part of the history, with an empty gradient.
    values = (
        Index.apply(supply, positions).view(input.shape) if size else supply.sum(dtype=input.dtype)
    )
    return Where.apply(values, input, mask)


@fresh
def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Repeat each slice along `dim`, or each element: all so many times, or each by its own count.

    Given counts alone, it repeats their positions. `output_size`, the sum of a tensor of counts,
    spares the wait for a GPU.
    """
    op = "repeat_interleave"
    if repeats is None:
        return _repeated_positions(input, array_of(op, input).size, output_size).to(input.dtype)
    if dim is None or not array_of(op, input).ndim:
        input = _flat(op, input)
    axis = axis_of(op, dim or 0, input.ndim)
    before, size, after = input.shape[:axis], input.shape[axis], input.shape[axis + 1 :]
    if is_tensor(repeats):
        positions = _repeated_positions(move(repeats, input.device), size, output_size)
        return Index.apply(input, *[ALL] * axis, positions)
    (count,) = ints_of(op, (repeats,))
    if count < 0 or output_size not in (None, count * size):
        result = "" if output_size is None else f" to give {output_size}"
        raise RuntimeError(f"{op}: cannot repeat {size} elements {count} times{result}")
    copies = expand(unsqueeze(input, axis + 1), *before, size, count, *after)
    return View.apply(
        clone(copies, memory_format=contiguous_format), (*before, size * count, *after)
    )


def _repeated_positions(repeats: Tensor, size: int, total: int | None) -> Tensor:
    op, counts = "repeat_interleave", repeats._array
    if repeats.dtype not in (dtypes.int64, dtypes.int32) or counts.shape not in ((), (1,), (size,)):
        raise RuntimeError(
            f"{op}: needs 1 or {size} counts in int64 or int32, but got {describe(repeats)}"
        )
    with arrays.making_on(repeats.device) as xp:
        counts = xp.broadcast_to(counts, (size,))
        kernels.require(counts >= 0, f"{op}: repeats cannot be negative")
        if total is None:
            total = wrap(xp.asarray(counts.sum())).item()
        else:
            kernels.require(counts.sum() == total, f"{op}: repeats do not add up to {total}")
        return wrap(xp.searchsorted(xp.cumsum(counts), xp.arange(total), side="right"))


class Isin(Op):
    def forward(self, x: Array, candidates: Array, invert: bool) -> Array:
        xp, flat, candidates = arrays.namespace(x), widen(x).reshape(-1), widen(candidates).ravel()
        if not candidates.size:
            return xp.full(x.shape, invert)
        # CuPy's own `isin` makes the host wait.
        ordered = candidates[candidates.argsort()]
        nearest = ordered[xp.minimum(xp.searchsorted(ordered, flat), ordered.size - 1)]
        return (nearest != flat if invert else nearest == flat).reshape(x.shape)


def isin(
    elements: Operand,
    test_elements: Operand,
    *,
    assume_unique: bool = False,
    invert: bool = False,
    out: Tensor | None = None,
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
    return deliver("isin", Isin.apply(*both, invert), out)
