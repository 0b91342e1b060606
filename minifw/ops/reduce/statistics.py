"""Variances and standard deviations."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import Value, widen
from minifw.autograd.op import Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array, Shape
from minifw.core.dtypes import COMPLEX, FLOATS
from minifw.core.slips import warn
from minifw.ops.base.arguments import Dims, axes_of, inexact_of
from minifw.ops.base.elementwise import choose
from minifw.ops.math.arithmetic import Mul, Sub
from minifw.ops.reduce.reductions import Mean, count_over, kept
from minifw.ops.registry import op, variant

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _result(values: Array, x: Array, axes: Shape, keepdim: bool) -> Array:
    return (values if keepdim else values.squeeze(axes)).astype(x.dtype, copy=False)


def _deviations_times(x: Value, axes: Shape, factor: Value) -> Value:
    x = widen(x)
    return Mul.on(Sub.on(x, Center.on(x, axes, True)), kept(factor, x.shape, axes))


class Center(Mean):
    """A mean that is finite even if the sum is not."""

    def forward(self, x: Array, axes: Shape, keepdim: bool) -> Array:
        if arrays.is_complex(x):
            return super().forward(x, axes, keepdim)
        return _result(kernels.moments(x, axes)[0], x, axes, keepdim)


class Var(Op):
    def forward(self, x: Array, axes: Shape, keepdim: bool, freedom: float) -> Array:
        return _result(kernels.moments(x, axes)[1] / freedom, x, axes, keepdim)

    def backward(self, grad: Value, x: Value, axes: Shape, freedom: float) -> Value:
        return _deviations_times(x, axes, 2 * widen(grad) / freedom)


class Std(Op):
    """The variance is never rounded to the dtype of x, whose range it may leave."""

    def forward(self, x: Array, axes: Shape, keepdim: bool, freedom: float) -> Array:
        return _result(np.sqrt(kernels.moments(x, axes)[1] / freedom), x, axes, keepdim)

    def backward(self, grad: Value, x: Value, axes: Shape, freedom: float, output: Value) -> Value:
        flat = output == 0  # where the slope counts as zero
        factor = choose(flat, 0, widen(grad) / widen(choose(flat, 1, output)) / freedom)
        return _deviations_times(x, axes, factor)


@variant(
    op(FLOATS + COMPLEX, method=True, out=True),
    "var",
    Var,
    doc="The variance over `dim`, dividing by the count less `correction` (1 by default).",
)
@variant(op(FLOATS + COMPLEX, method=True, out=True), "std", Std, doc="The square root of `var`.")
def _spread(
    name: str,
    op: type[Op],
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    if isinstance(dim, bool):  # the form var(input, unbiased)
        dim, unbiased = None, dim
    if correction is None:
        correction = 1 if unbiased is None else int(unbiased)
    axes = axes_of(name, dim, inexact_of(name, input).ndim)
    if (freedom := count_over(input.shape, axes) - correction) <= 0:
        warn(f"{op.name}: degrees of freedom is <= 0, so the result is not finite")
    if input.is_complex():
        parts = input._swap_parts()
        variance = Var.apply(parts, axes, keepdim, max(freedom, 0)).sum(-1)
        flat = variance == 0  # where the slope of the root counts as zero
        root = variance.masked_fill(flat, 1).sqrt().masked_fill(flat, 0)
        return variance if op is Var else root
    return op.apply(input, axes, keepdim, max(freedom, 0))


@variant(op(FLOATS + COMPLEX), "var_mean", Var, doc="`var` and `mean` together.")
@variant(op(FLOATS + COMPLEX), "std_mean", Std, doc="`std` and `mean` together.")
def _spread_and_mean(
    name: str,
    op: type[Op],
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    spread = _spread(name, op, input, dim, unbiased, keepdim, correction=correction)
    axes = axes_of(name, None if isinstance(dim, bool) else dim, input.ndim)
    return spread, Center.apply(input, axes, keepdim)
