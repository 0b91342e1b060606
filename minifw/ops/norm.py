"""`minifw.norm`, which takes in both the norms of vectors and the nuclear norm of matrices."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from minifw import dtypes
from minifw.ops.arguments import Dims, accepts_numpy_names, array_of, axes_of
from minifw.ops.autocasting import autocasts, full
from minifw.ops.conversion import cast, widened
from minifw.ops.linalg import svdvals
from minifw.ops.moments import NthRoot
from minifw.ops.reduction import amax, amin, sum
from minifw.ops.unary import Zeros
from minifw.ops.writing import deliver

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _nuclear(input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    axes = axes_of("norm", dim, input.ndim)
    if len(axes) != 2:
        raise RuntimeError(f"norm: 'nuc' needs 2 dims, but got {list(axes)} of {list(input.shape)}")
    result = sum(svdvals(input.movedim(axes, (-2, -1))), -1)
    return result.unsqueeze(min(axes)).unsqueeze(max(axes)) if keepdim else result


@autocasts(cuda=full)
@accepts_numpy_names
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    out: Tensor | None = None,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """The p-norm of the elements over `dim`, or of all of them. `"fro"` means p = 2.

    `"nuc"` is the sum of the singular values of the matrices that two dims span.
    """
    array_of("norm", input)
    input = cast(input, dtypes.resolve(dtype, input.dtype))
    if p == "nuc":
        return deliver("norm", _nuclear(input, dim, keepdim), out)
    x, degree = widened("norm", input), 2 if p in ("fro", None) else p
    if not isinstance(degree, (int, float)):
        raise RuntimeError(f"norm: p must be a number, 'fro' or 'nuc', but is {p!r}")
    if math.isinf(degree):
        result = (amax if degree > 0 else amin)(x.abs(), dim, keepdim)
    elif degree == 0:
        result = sum(Zeros.apply(x) + (x != 0), dim, keepdim)
    elif degree == 1:
        result = sum(x.abs(), dim, keepdim)
    else:
        if degree < 1:  # a zero has an infinite slope, and gets no gradient
            x = x.masked_fill(x == 0, 0)
        result = NthRoot.apply(
            sum(x * x if degree == 2 else x.abs() ** degree, dim, keepdim), degree
        )
    return deliver("norm", cast(result, input.dtype), out)
