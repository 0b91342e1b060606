"""Choosing elements by a mask."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.errors import describe
from minifw.autograd.graph import is_tensor
from minifw.autograd.op import Op
from minifw.backends import kernels
from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.core.dtypes import ANY
from minifw.ops.array.broadcasting import expand
from minifw.ops.array.gathering import as_vector
from minifw.ops.array.indexing import Index, getitem, nonzero
from minifw.ops.base.arguments import Operand, array_of, check_same_dtype, common_shape
from minifw.ops.base.casting import cast, move
from minifw.ops.base.elementwise import Where
from minifw.ops.base.promotion import as_operand, common_dtype, convert, scalar_tensor
from minifw.ops.base.writing import check_storable, scalar_for
from minifw.ops.registry import elementwise_op, op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _check_mask(op: str, mask: Tensor) -> None:
    if array_of(op, mask).dtype.kind != "b":
        raise RuntimeError(f"{op}: the mask must be a bool tensor, but is {mask.dtype._name}")


@elementwise_op(ANY, method=False, in_place=False)
def where(condition: Tensor, input: Operand | None = None, other: Operand | None = None) -> Any:
    """`input` where the condition holds, else `other`. Alone, the condition's true positions."""
    if input is None and other is None:
        return nonzero(condition, as_tuple=True)
    _check_mask("where", condition)
    operands = [as_operand("where", operand) for operand in (input, other)]
    dtype = common_dtype(operands)
    for operand in operands:
        # As in PyTorch, here a number that is too large for a half type becomes infinite.
        if not is_tensor(operand) and not (dtype.is_floating_point and dtype.itemsize == 2):
            scalar_for("where", operand, dtype)
    x, y = convert(operands, dtype)
    # The mask may be the only tensor that is on a GPU, or the only one that is not.
    tensors = [t for t in (condition, x, y) if is_tensor(t)]
    device = max(tensors, key=lambda tensor: (not tensor.is_cpu, tensor.ndim)).device
    if not is_tensor(y):
        x = scalar_tensor(x, dtype, device)
    placed = [move(t, device) if is_tensor(t) and not t.ndim else t for t in (x, y, condition)]
    return Where.apply(*placed)


@op(ANY, method=True, in_place=True)
def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`value` where the mask is true, else the input."""
    array_of("masked_fill", input)
    _check_mask("masked_fill", mask)
    if not is_tensor(value):
        return Where.apply(_stored(value, input), input, mask)
    if value.ndim:
        raise RuntimeError(f"masked_fill: the value must be 0-d, but is {list(value.shape)}")
    check_storable("masked_fill", value, input.dtype)
    return Where.apply(move(cast(value, input.dtype), input.device), input, mask)


def _stored(value: Operand, like: Tensor) -> Operand:
    return convert([scalar_for("masked_fill", value, like.dtype)], like.dtype)[0]


@op(ANY, method=True)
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


@op(ANY, method=True, out=True)
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements where the mask is true."""
    input, mask = _with_mask("masked_select", input, mask)
    return getitem(input[None], mask[None])


class Supplies(Op):
    """For each element, how many before it are true; and the mask, if the source suffices for it.

    Counting spares the host the wait that finding the mask's positions would cost.
    """

    outputs, has_effect = ("output", "mask"), True

    def forward(self, mask: Array, size: int) -> tuple[Array, Array]:
        used = np.cumsum(mask.reshape(-1), dtype=np.int64)
        complaint = f"masked_scatter: the mask has more true elements than the {size} of the source"
        kernels.require(suffices := used[-1:] <= size, complaint)
        used -= 1
        # On a GPU the error comes later, and nothing may be written.
        return np.maximum(used, 0, out=used), mask & (suffices[0] if used.size else True)


@op(ANY, method=True, in_place=True)
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """The input, with the elements of `source` taken in order to where the mask is true."""
    op = "masked_scatter"
    check_same_dtype(op, input=input, source=source)
    input, mask = _with_mask(op, input, mask)
    supply, size = as_vector(op, source), source.numel()
    positions, mask = Supplies.apply(mask, size)
    # An empty source is still part of the history, with an empty gradient.
    values = (
        Index.apply(supply, positions).view(input.shape) if size else supply.sum(dtype=input.dtype)
    )
    return Where.apply(values, input, mask)
