"""Adding outer products, and sums of matrix products, to a matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minifw.autograd.graph import widen
from minifw.core import dtypes
from minifw.core.dtypes import ANY, BITS, COMPLEX, NUMBERS
from minifw.ops.base.arguments import array_of, check_tensors, number_of, scalar_of, stretches_to
from minifw.ops.base.autocast import HALF, HALF_ON_GPU
from minifw.ops.base.casting import cast
from minifw.ops.base.promotion import common_dtype
from minifw.ops.linalg.products import addmm
from minifw.ops.math.unary import Zeros
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


@op(ANY, method=True, in_place=True, out=True, autocast=HALF_ON_GPU)
def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """Like `addmm`, for the outer product of two vectors."""
    check_tensors("addr", input, vec1, vec2)
    if not (vec1.ndim == vec2.ndim == 1 and stretches_to(input.shape, vec1.shape + vec2.shape)):
        raise RuntimeError(
            "addr: needs two vectors, and an input that broadcasts to their outer product, but got "
            f"{list(vec1.shape)}, {list(vec2.shape)} and {list(input.shape)}"
        )
    dtype = common_dtype([input, vec1, vec2])
    start, column, row = (widen(cast(x, dtype)) for x in (input, vec1, vec2))
    beta, alpha = (_factor(name, x, dtype) for name, x in (("beta", beta), ("alpha", alpha)))
    return cast(
        (start if beta else Zeros.apply(start)) * beta + (column * alpha)[:, None] * row, dtype
    )


def _factor(name: str, given: float, dtype: dtypes.dtype) -> float:
    number = (scalar_of if dtype.is_complex else number_of)("addr", name, given)
    if (isinstance(number, float) and dtype in BITS) or (
        isinstance(number, bool) and dtype is not dtypes.bool
    ):
        raise RuntimeError(f"addr: {name} is {number}, which does not suit {dtype._name} tensors")
    return bool(number) if dtype is dtypes.bool else number


@op(NUMBERS + COMPLEX, method=True, in_place=True, out=True, autocast=HALF)
def addbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    """Like `addmm`, for the sum of the products of two equally long batches of matrices."""
    left, right = array_of("addbmm", batch1).shape, array_of("addbmm", batch2).shape
    if not len(left) == len(right) == 3 or (left[0], left[2]) != right[:2]:
        raise RuntimeError(
            f"addbmm: needs batches [b, n, m] and [b, m, p], but got {list(left)} and {list(right)}"
        )
    # Side by side and one under another, the matrices have that sum as their one product.
    wide, tall = batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1)
    return addmm(input, wide, tall, beta=beta, alpha=alpha)
