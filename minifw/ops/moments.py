"""Variances and standard deviations."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from minifw.autograd.graph import Value
from minifw.backends.arrays import Array
from minifw.ops.arguments import Dims, accepts_numpy_names, axes_of
from minifw.ops.conversion import cast, widened
from minifw.ops.elementwise import Elementwise, select
from minifw.ops.reduction import Mean, Sum
from minifw.ops.writing import deliver

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class NthRoot(Elementwise):
    """x ** (1 / degree). Its slope at zero counts as zero, which is right for a norm."""

    def forward(self, x: Array, degree: float) -> Array:
        return x ** (1 / degree)

    def backward(self, grad: Value, x: Value, degree: float, output: Value) -> Value:
        return grad * output / (degree * select(x == 0, 1, x))


def _moments(
    op: str,
    input: Tensor,
    dim: Dims,
    unbiased: bool | None,
    keepdim: bool,
    correction: float | None,
) -> tuple[Tensor, Tensor]:
    """The variance and the mean, in float32 at least."""
    if isinstance(dim, bool):  # the form var(input, unbiased)
        dim, unbiased = None, dim
    if correction is None:
        correction = 1 if unbiased is None else int(unbiased)
    x = widened(op, input)
    axes = axes_of(op, dim, x.ndim)
    centre = Mean.apply(x, axes, True)
    deviation = x - centre
    freedom = max(math.prod(x.shape[axis] for axis in axes) - correction, 0)
    variance = Sum.apply(deviation * deviation, axes, keepdim) / freedom
    return variance, centre.reshape(variance.shape)


@accepts_numpy_names
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The variance over `dim`, dividing by the count less `correction` (1 by default)."""
    variance, _ = _moments("var", input, dim, unbiased, keepdim, correction)
    return deliver("var", cast(variance, input.dtype), out)


@accepts_numpy_names
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The square root of `var`."""
    variance, _ = _moments("std", input, dim, unbiased, keepdim, correction)
    return deliver("std", cast(NthRoot.apply(variance, 2), input.dtype), out)


@accepts_numpy_names
def var_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`var` and `mean` together."""
    variance, centre = _moments("var_mean", input, dim, unbiased, keepdim, correction)
    return cast(variance, input.dtype), cast(centre, input.dtype)


@accepts_numpy_names
def std_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`std` and `mean` together."""
    variance, centre = _moments("std_mean", input, dim, unbiased, keepdim, correction)
    return cast(NthRoot.apply(variance, 2), input.dtype), cast(centre, input.dtype)
