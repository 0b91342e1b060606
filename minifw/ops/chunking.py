"""Writes an elementwise result into `out=` piece by piece, so that no temporary is full-size."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import is_tensor
from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.backends.pieces import is_large, pieces
from minifw.ops.broadcasting import expand
from minifw.ops.writing import deliver

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def compute_into(
    name: str, compute: Callable[[list[Any]], Tensor], operands: list[Any], out: Tensor
) -> Tensor:
    """`deliver(compute(operands), out)`, for a `compute` that works on each element by itself."""
    spread = [is_tensor(operand) and operand.ndim > 0 for operand in operands]
    inputs = [
        operand._array for operand, has_axes in zip(operands, spread, strict=True) if has_axes
    ]
    if not (is_tensor(out) and _can_go_by_pieces(inputs, out._array)):
        return deliver(name, compute(operands), out)
    # A 0-d operand stays one, as that decides the promotion, but it may be an element of `out`.
    whole = [
        expand(operand, out.shape)
        if has_axes
        else operand.clone()
        if is_tensor(operand)
        else operand
        for operand, has_axes in zip(operands, spread, strict=True)
    ]
    for piece in pieces(out._array):
        parts = [x[piece] if has_axes else x for x, has_axes in zip(whole, spread, strict=True)]
        deliver(name, compute(parts), out[piece])
    return out


def _can_go_by_pieces(inputs: list[Array], out: Array) -> bool:
    if not is_large(out) or not inputs or not all(map(arrays.is_host, inputs)):
        return False
    try:
        fits = np.broadcast_shapes(*(array.shape for array in inputs)) == out.shape
    except ValueError:
        return False
    # Writing one piece must not change what a later one reads.
    place = (arrays.address(out), out.shape, out.strides)
    overlapping = (array for array in inputs if np.may_share_memory(array, out))
    in_step = all((arrays.address(a), a.shape, a.strides) == place for a in overlapping)
    return fits and in_step and not arrays.has_repeats(out)
