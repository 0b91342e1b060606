"""Diagonals and triangles of matrices."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from minifw.autograd.graph import Value, constant
from minifw.autograd.op import ViewOp
from minifw.autograd.scatter import Scatter
from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.core.dtypes import ANY, COMPLEX, NUMBERS
from minifw.ops.array.combinations import runs
from minifw.ops.array.conversion import clone
from minifw.ops.array.creation import Options, create, shape_of
from minifw.ops.array.filling import copy_
from minifw.ops.array.indexing import ALL, Slice, steps
from minifw.ops.array.reshaping import movedim
from minifw.ops.base.arguments import Operand, array_of, axes_of, check_least_rank, check_numeric
from minifw.ops.base.autocast import FULL_ON_CPU
from minifw.ops.base.elementwise import Where
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Diagonal(ViewOp):
    """The main diagonal of the last two axes. NumPy's own would be read-only."""

    def forward(self, x: Array) -> Array:
        shape = (*x.shape[:-2], min(x.shape[-2:]))
        return arrays.restride(x, shape, (*x.strides[:-2], sum(x.strides[-2:])))

    def backward(self, grad: Value) -> Value:
        places = steps(grad, grad.shape[-1])
        return Scatter((*[ALL] * (grad.ndim - 1), places, places), grad)


@op(ANY, method=True)
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view with a diagonal of two axes as its last axis. A positive offset is above the main."""
    plane = axes_of("diagonal", (dim1, dim2), array_of("diagonal", input).ndim)
    corner = (..., slice(max(-offset, 0), None), slice(max(offset, 0), None))
    return Diagonal.apply(Slice.apply(movedim(input, plane, (-2, -1)), corner))


@op(ANY, method=True)
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices in `dim1` and `dim2`, zero but for the input's last axis on a diagonal."""
    if not array_of("diag_embed", input).ndim:
        raise IndexError("diag_embed: cannot be applied to a 0-dim tensor")
    shape = list(input.shape[:-1])
    for axis in sorted(axes_of("diag_embed", (dim1, dim2), input.ndim + 1)):
        shape.insert(axis, input.shape[-1] + abs(offset))
    result = input.new_zeros(shape)
    copy_(diagonal(result, offset, dim1, dim2), input)
    return result


_diagonal = diagonal  # the functions below have a parameter of that name


@op(ANY, method=True, out=True)
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """The matrix with a vector on its diagonal, or a copy of a matrix's diagonal."""
    if array_of("diag", input).ndim not in (1, 2):
        raise RuntimeError(f"diag: needs a vector or a matrix, but got {list(input.shape)}")
    return diag_embed(input, diagonal) if input.ndim == 1 else clone(_diagonal(input, diagonal))


@op(ANY, method=True)
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """The matrix with all of the input's elements on a diagonal."""
    size = array_of("diagflat", input).size
    return diag_embed(input.reshape(size), offset)


@op(home="Tensor")
def fill_diagonal_(input: Tensor, fill_value: Operand, wrap: bool = False) -> Tensor:
    """Fill the elements whose indices are all equal.

    With `wrap`, the diagonal of a tall matrix leaves out one row and then starts again.
    """
    if input.ndim < 2 or (input.ndim > 2 and len(set(input.shape)) > 1):
        raise RuntimeError(
            f"fill_diagonal_: needs a matrix, or more axes of one size, but got {list(input.shape)}"
        )
    for part in input.tensor_split(range(0, len(input), input.shape[1] + 1)) if wrap else [input]:
        while part.ndim > 1:
            part = Diagonal.apply(part)
        part.fill_(fill_value)
    return input


@op(NUMBERS + COMPLEX, method=True, autocast=FULL_ON_CPU)
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    check_numeric("trace", input)
    if input.ndim != 2:
        raise RuntimeError(f"trace: needs a matrix, but got {list(input.shape)}")
    return Diagonal.apply(input).sum()


def _at_or_below(op: str, input: Tensor, diagonal: int) -> Tensor:
    check_least_rank(op, input, 2)
    rows, columns = input.shape[-2:]
    bounded = max(-rows, min(operator.index(diagonal), columns))
    return constant("tri", input.device, lambda xp: xp.tri(rows, columns, bounded, dtype=bool))


@op(ANY, method=True, in_place=True, out=True)
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """The matrices in the last two axes, with zeros above a diagonal."""
    return Where.apply(input, 0, _at_or_below("tril", input, diagonal))


@op(ANY, method=True, in_place=True, out=True)
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """The matrices in the last two axes, with zeros below a diagonal."""
    return Where.apply(0, input, _at_or_below("triu", input, diagonal - 1))


def _indices_of(op: str, row: int, col: int, first: int, last: int, options: Options) -> Tensor:
    """The rows and columns of the elements from one diagonal to another."""
    shape_of(op, (row, col))
    rows = np.arange(row)
    starts = np.clip(rows + operator.index(first), 0, col)
    counts = np.maximum(np.clip(rows + operator.index(last) + 1, 0, col) - starts, 0)

    def build(xp: Any, dtype: dtypes.dtype) -> Array:
        if dtype not in (dtypes.int64, dtypes.int32):
            raise RuntimeError(f"{op}: dtype must be int64 or int32, but is {dtype._name}")
        return xp.asarray(np.stack([rows.repeat(counts), runs(starts, counts)]), dtype._numpy)

    return create(op, build, options, dtypes.int64)


@op()
def tril_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows, and under them the columns, of the elements that `tril` keeps."""
    return _indices_of("tril_indices", row, col, -row, offset, options)


@op()
def triu_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows, and under them the columns, of the elements that `triu` keeps."""
    return _indices_of("triu_indices", row, col, offset, col, options)
