"""New tensors in which given ones stand as blocks."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING

from minifw.autograd.errors import describe
from minifw.core import dtypes
from minifw.core.dtypes import ANY
from minifw.ops.array.conversion import clone
from minifw.ops.array.creation import zeros
from minifw.ops.array.diagonals import diagonal
from minifw.ops.array.indexing import ALL
from minifw.ops.array.reshaping import atleast_2d
from minifw.ops.array.splitting import select
from minifw.ops.base.arguments import array_of, axis_of, check_tensors
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


@op(ANY)
def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with the tensors along its diagonal, and zeros elsewhere. A vector is a row."""
    shapes = [list(array_of("block_diag", block).shape) for block in tensors]
    if not shapes:
        return zeros(1, 0)
    if max(map(len, shapes)) > 2 or len({block.device for block in tensors}) > 1:
        found = ", ".join(map(describe, tensors))
        raise RuntimeError(
            f"block_diag: needs at most 2 dimensions and one device, but got {found}"
        )
    blocks = atleast_2d(tensors)
    dtype = functools.reduce(dtypes.promote_types, [block.dtype for block in blocks])
    rows, columns = ([0, *itertools.accumulate(b.shape[k] for b in blocks)] for k in (0, 1))
    result = blocks[0].new_zeros(rows[-1], columns[-1], dtype=dtype)
    for k, block in enumerate(blocks):
        result[rows[k] : rows[k + 1], columns[k] : columns[k + 1]] = block
    return result


def _replaced(op: str, input: Tensor, src: Tensor, view: Callable[[Tensor], Tensor]) -> Tensor:
    check_tensors(op, input, src)
    part = view(result := clone(input))
    if part.shape != src.shape:
        raise RuntimeError(
            f"{op}: src {list(src.shape)} must have the shape {list(part.shape)} of the part that "
            "it replaces"
        )
    part.copy_(src)
    return result


@op(ANY, method=True)
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """A copy of the input, with `src` in the place of `select(input, dim, index)`."""
    return _replaced("select_scatter", input, src, lambda x: select(x, dim, index))


@op(ANY, method=True, out=True)
def slice_scatter(
    input: Tensor,
    src: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    """A copy of the input, with `src` in the place of `start:end:step` along `dim`."""
    before = [ALL] * axis_of("slice_scatter", dim, array_of("slice_scatter", input).ndim)
    return _replaced("slice_scatter", input, src, lambda x: x[*before, start:end:step])


@op(ANY, method=True)
def diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    """A copy of the input, with `src` in the place of a `diagonal`."""
    return _replaced("diagonal_scatter", input, src, lambda x: diagonal(x, offset, dim1, dim2))
