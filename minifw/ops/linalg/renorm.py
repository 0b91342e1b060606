"""The norm of a difference, and limiting the norms of slices."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minifw.autograd.graph import widen
from minifw.core.dtypes import COMPLEX, FLOATS
from minifw.ops.base.arguments import axis_of, inexact_of, number_of
from minifw.ops.base.autocast import FULL_ON_GPU
from minifw.ops.base.casting import cast
from minifw.ops.base.promotion import promote_floats
from minifw.ops.linalg.p_norm import norm
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


@op(FLOATS + COMPLEX, method=True, autocast=FULL_ON_GPU)
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of input - other."""
    (x, y), dtype = promote_floats("dist", input, other, takes_complex=True)
    distance = norm(x - y, number_of("dist", "p", p))
    return cast(distance, dtype) if dtype.itemsize == 2 else distance


@op(FLOATS + COMPLEX, method=True, in_place=True, out=True, autocast=FULL_ON_GPU)
def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """Scale down each slice along `dim` whose p-norm is above `maxnorm`, to that norm."""
    ndim = inexact_of("renorm", input).ndim
    p, maxnorm = number_of("renorm", "p", p), number_of("renorm", "maxnorm", maxnorm)
    if ndim < 2 or not (p > 0 and maxnorm >= 0):
        raise RuntimeError(
            "renorm: needs at least 2 dimensions, p > 0 and maxnorm >= 0, but got "
            f"{list(input.shape)}, p={p} and maxnorm={maxnorm}"
        )
    x, axis = widen(input), axis_of("renorm", dim, ndim)
    norms = norm(x, p, [other for other in range(ndim) if other != axis], keepdim=True)
    too_long = norms > maxnorm
    scales = (maxnorm / (norms.where(too_long, 1) + 1e-7)).where(too_long, 1)
    return cast(x * scales, input.dtype)
