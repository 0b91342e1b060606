"""Gathering elements or slices at the positions that a tensor names."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from minifw.autograd.graph import constant
from minifw.core.dtypes import ANY, INTEGERS
from minifw.ops.array.broadcasting import expand
from minifw.ops.array.indexing import ALL, Index, positions_in
from minifw.ops.array.reshaping import View
from minifw.ops.base.arguments import Ints, array_of, axis_of, common_shape, ints_of
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def as_vector(op: str, input: Tensor) -> Tensor:
    """An argument's elements, in order."""
    return View.apply(input, (array_of(op, input).size,))


@op(ANY, method=True, out=True)
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at positions in the flattened input, in the shape of `index`."""
    flat = as_vector("take", input)
    positions = positions_in("take", as_vector("take", index), flat, 0, negative=True)
    return View.apply(Index.apply(flat, positions), index._array.shape)


@op(INTEGERS)
def unravel_index(indices: Tensor, shape: Ints) -> tuple[Tensor, ...]:
    """The coordinates in a tensor of that shape of positions in its flattened form."""
    array, sizes = array_of("unravel_index", indices), ints_of("unravel_index", (shape,))
    if array.dtype.kind not in "iu" or min(sizes, default=1) < (1 if array.size else 0):
        raise ValueError(
            "unravel_index: needs integers and a shape that holds them, but got "
            f"{array.dtype} and {list(sizes)}"
        )
    flat, sizes = indices.long(), tuple(size or 1 for size in sizes)
    return tuple(flat // math.prod(sizes[k + 1 :]) % size for k, size in enumerate(sizes))


@op(ANY, method=True, out=True)
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, where the other axes broadcast. Without `dim`, both tensors are flattened."""
    op = "take_along_dim"
    if dim is None:
        input, indices, dim = as_vector(op, input), as_vector(op, indices), 0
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
    return take_along(expand(input, stretched), axis, positions)


@op(ANY, method=True, out=True)
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices along `dim` that a vector of positions names."""
    axis = axis_of("index_select", dim, array_of("index_select", input).ndim)
    if array_of("index_select", index).ndim > 1:
        raise IndexError(f"index_select: the index must be a vector, but is {list(index.shape)}")
    source = input if input.ndim else input[None]
    positions = positions_in("index_select", index.reshape(-1), source, axis, negative=False)
    result = Index.apply(source, *[ALL] * axis, positions)
    return result if input.ndim else result.reshape(())


def index_along(axis: int, positions: Tensor) -> list[Any]:
    """The `Index` that has `positions` on one axis, and on the others each one's own place."""
    shape = positions._array.shape
    index = list(constant("arange", positions.device, lambda xp: xp.ix_(*map(xp.arange, shape))))
    index[axis] = positions
    return index


def take_along(input: Tensor, axis: int, positions: Tensor) -> Tensor:
    """`gather`, for positions that are known to be valid."""
    if not input._array.ndim or not positions._array.ndim:
        return Index.apply(input.reshape(-1), positions.reshape(-1)).reshape(positions.shape)
    return Index.apply(input, *index_along(axis, positions))


def positions_along(op: str, index: Tensor, input: Tensor, axis: int) -> Tensor:
    """`positions_in` for the gathers and scatters, where PyTorch's error is a RuntimeError."""
    try:
        return positions_in(op, index, input if input.ndim else input[None], axis, negative=False)
    except IndexError as error:
        raise RuntimeError(*error.args) from None


@op(ANY, method=True, out=True)
def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """For dim=1, result[i][j] = input[i][index[i][j]]; likewise along any other dim."""
    shape, wanted = array_of("gather", input).shape or (1,), array_of("gather", index).shape or (1,)
    axis = axis_of("gather", dim, len(shape))
    if not index._array.size:
        return input.reshape(-1)[:0].reshape(wanted)
    if len(shape) != len(wanted) or any(wanted[k] > n for k, n in enumerate(shape) if k != axis):
        raise RuntimeError(
            f"gather: index {list(index.shape)} must have as many dimensions as the input "
            f"{list(input.shape)}, and be no larger apart from dimension {axis}"
        )
    positions = positions_along("gather", index, input, axis)
    return take_along(input, axis, positions)
