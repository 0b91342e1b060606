"""Overwriting all the elements of a tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minifw.autograd.graph import is_tensor
from minifw.ops.base.arguments import Operand
from minifw.ops.base.writing import Assign, filler_for, write
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


@op(home="Tensor")
def copy_(input: Tensor, src: Operand, non_blocking: bool = False) -> Tensor:
    """Overwrite the elements with those of `src`: broadcast, cast and moved as needed."""
    if not is_tensor(src):
        return fill_(input, src)
    if src._array.ndim > input._array.ndim:
        Assign.explain_failure(input._array, src._array, ...)
    return write("copy_", Assign, input, src, ...)


@op(method=True)
def fill_(input: Tensor, value: Operand) -> Tensor:
    """Set every element to a number, or to a 0-d tensor."""
    if not is_tensor(value):
        value = filler_for("fill_", value, input.dtype, input._array.size)
    elif value._array.ndim:
        raise RuntimeError(f"fill_: the value must be 0-d, but has shape {list(value.shape)}")
    return write("fill_", Assign, input, value, ...)


@op(method=True)
def zero_(input: Tensor) -> Tensor:
    """Set every element to zero."""
    return write("zero_", Assign, input, 0, ...)
