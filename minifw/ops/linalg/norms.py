"""The norms of `linalg`, which tell vectors from matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from minifw.autograd.graph import widen
from minifw.core import dtypes
from minifw.core.dtypes import COMPLEX, FLOATS
from minifw.ops.base.arguments import Dims, array_of, axes_of, inexact_of, number_of
from minifw.ops.base.autocast import FULL_ON_CPU, FULL_ON_GPU
from minifw.ops.base.casting import cast
from minifw.ops.linalg.factorizations import svdvals
from minifw.ops.linalg.matrices import FACTORABLE, matrices_of
from minifw.ops.linalg.p_norm import norm as p_norm
from minifw.ops.linalg.solving import Inverse
from minifw.ops.reduce.reductions import amax, amin, nonempty_axes
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _in_dtype(op: str, x: Tensor, dtype: dtypes.dtype | None) -> Tensor:
    inexact_of(op, x)
    if dtype is not None and (
        dtypes.promote_types(x.dtype, dtype) is not dtype or dtype.is_complex != x.is_complex()
    ):
        raise RuntimeError(
            f"{op}: dtype {dtype} cannot hold the input's {x.dtype}, or only one of them is complex"
        )
    return cast(x, dtype or x.dtype)


@op(FLOATS + COMPLEX, home="linalg", out=True, autocast=FULL_ON_GPU)
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """sum(abs(x) ** ord) ** (1 / ord) over `dim`, or over everything. 0 counts nonzero elements."""
    op = "linalg.vector_norm"
    x, ord = _in_dtype(op, x, dtype), number_of(op, "ord", ord)
    axes = nonempty_axes(op, x, dim) if ord < 0 or ord == math.inf else axes_of(op, dim, x.ndim)
    return p_norm(x, ord, axes, keepdim)


@op(FLOATS + COMPLEX, home="linalg", out=True, autocast=FULL_ON_GPU)
def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """A norm of the matrices whose rows and columns lie along `dim`.

    Besides "fro" and "nuc", `ord` asks for the largest singular value (2), or sum of magnitudes in
    a column (1) or a row (inf). Its negative asks for the smallest.
    """
    op = "linalg.matrix_norm"
    x = _in_dtype(op, input, dtype)
    if ord not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise RuntimeError(f"{op}: ord must be 'fro', 'nuc', or +-1, 2 or inf, but is {ord!r}")
    if x.ndim < 2 or len(dim) != 2:
        raise RuntimeError(f"{op}: dims {list(dim)} of {list(x.shape)} do not span matrices")
    axes = axes_of(op, dim, x.ndim)
    if isinstance(ord, str):
        return p_norm(x, ord, axes, keepdim)
    a = x.movedim(axes, (-2, -1))
    sizes = svdvals(a) if abs(ord) == 2 else widen(a).abs().sum(-2 if abs(ord) == 1 else -1)
    if ord > 0 and not sizes.shape[-1]:
        result = sizes.sum(-1)  # zero
    else:
        result = (amax if ord > 0 else amin)(sizes, nonempty_axes(op, sizes, -1))
    if keepdim:
        result = result.unsqueeze(min(axes)).unsqueeze(max(axes))
    return cast(result, x.dtype.to_real())


@op(FLOATS + COMPLEX, home="linalg", out=True, autocast=FULL_ON_GPU)
def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """`vector_norm` over one dim or `matrix_norm` over two, by default those of the input.

    With neither `ord` nor `dim`, it is the 2-norm of all the elements.
    """
    axes = axes_of("linalg.norm", dim, array_of("linalg.norm", input).ndim)
    if len(axes) == 2 and ord is not None:
        return matrix_norm(input, ord, axes, keepdim, dtype=dtype)
    if isinstance(ord, str) or (len(axes) > 2 and (ord, dim) != (None, None)):
        raise RuntimeError(
            f"linalg.norm: ord {ord!r} is not defined over dims {list(axes)} of {list(input.shape)}"
        )
    return vector_norm(input, 2 if ord is None else ord, axes, keepdim, dtype=dtype)


@op(FACTORABLE, home="linalg", out=True, autocast=FULL_ON_CPU)
def cond(input: Tensor, p: float | str | None = None) -> Tensor:
    """The condition number: `matrix_norm` of the input times that of its inverse.

    By default p is 2, for which, as for -2, the matrices need not be square.
    """
    matrices_of("linalg.cond", input, square=p not in (None, 2, -2))
    if p in (None, 2, -2, "nuc"):
        values = svdvals(input)
        if p == "nuc" or not values.shape[-1]:
            ratio = values.sum(-1) * values.reciprocal().sum(-1)
        else:
            ratio = (
                values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
            )
    else:
        ratio = matrix_norm(input, p) * matrix_norm(Inverse.apply(input, None), p)
    # A singular matrix may have come to NaN, as 0 / 0 or through its inverse.
    singular = ratio.isnan() & input.isfinite().all((-2, -1))
    return ratio.masked_fill(singular, 0 if p == -2 else math.inf)
