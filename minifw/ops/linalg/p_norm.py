"""`minifw.norm`, which takes in both the norms of vectors and the nuclear norm of matrices."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from minifw.autograd.graph import Value, widen
from minifw.autograd.op import Op
from minifw.backends import kernels
from minifw.backends.arrays import FLOAT32, Array, Shape
from minifw.core import dtypes
from minifw.core.dtypes import COMPLEX, FLOATS
from minifw.ops.base.arguments import Dims, array_of, axes_of, inexact_of
from minifw.ops.base.autocast import FULL_ON_GPU
from minifw.ops.base.casting import cast
from minifw.ops.base.elementwise import Elementwise, choose
from minifw.ops.base.results import write_out
from minifw.ops.linalg.factorizations import svdvals
from minifw.ops.math.arithmetic import Mul, Pow
from minifw.ops.math.complex_numbers import view_as_real
from minifw.ops.math.unary import Abs, Sign, Zeros
from minifw.ops.reduce.reductions import amax, amin, count_over, kept, sum
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class NthRoot(Elementwise):
    """x ** (1 / degree). Its slope at zero counts as zero, which is right for a norm."""

    def forward(self, x: Array, degree: float) -> Array:
        return x ** (1 / degree)

    def backward(self, grad: Value, x: Value, degree: float, output: Value) -> Value:
        return grad * output / (degree * choose(x == 0, 1, x))


class SumOfPowers(Op):
    """The sum of |x| ** power, in float32 at least. A zero gets no gradient, however steep."""

    def forward(self, x: Array, axes: Shape, keepdim: bool, power: float) -> Array:
        sums = kernels.total_of_powers(x, axes, power)
        return sums if keepdim else sums.squeeze(axes)

    def fused_backward(self, grad: Array, x: Array, axes: Shape, power: float) -> Array:
        if power < 1 or power == 2 or x.dtype != FLOAT32:
            return NotImplemented
        slope = kept(grad * power, x.shape, axes)
        if power > 1:
            slope = Mul.on(Pow.on(Abs.on(x), power - 1), slope)
        return kernels.fused("abs_x", slope, x)

    def backward(self, grad: Value, x: Value, axes: Shape, power: float) -> Value:
        factor, x = kept(grad * power, x.shape, axes), widen(x)
        if power in (1, 2):
            return Mul.on(x if power == 2 else Sign.on(x), factor)
        return Sign.on(x) * choose(x == 0, 1, abs(x)) ** (power - 1) * factor


def _nuclear(input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    axes = axes_of("norm", dim, input.ndim)
    if len(axes) != 2:
        raise RuntimeError(f"norm: 'nuc' needs 2 dims, but got {list(axes)} of {list(input.shape)}")
    result = sum(svdvals(input.movedim(axes, (-2, -1))), -1)
    return result.unsqueeze(min(axes)).unsqueeze(max(axes)) if keepdim else result


@op(FLOATS + COMPLEX, method=True, autocast=FULL_ON_GPU)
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
        return write_out("norm", _nuclear(input, dim, keepdim), out)
    axes = axes_of("norm", dim, inexact_of("norm", input).ndim)
    if not isinstance(degree := 2 if p in ("fro", None) else p, (int, float)):
        raise RuntimeError(f"norm: p must be a number, 'fro' or 'nuc', but is {p!r}")
    if input.is_complex() and degree == 2:  # `abs` would put a kink at each zero
        result = norm(view_as_real(input), 2, (*axes, -1), keepdim)
        result = result.squeeze(-1) if keepdim else result
    elif input.is_complex():
        result = norm(input.abs(), degree, axes, keepdim)
    elif math.isinf(degree):
        result = (amax if degree > 0 else amin)(widen(input).abs(), dim, keepdim)
    elif degree == 0:
        result = sum(Zeros.apply(widen(input)) + (input != 0), dim, keepdim)
    elif degree == 1 or count_over(input.shape, axes) == 1:  # a power might overflow needlessly
        result = SumOfPowers.apply(input, axes, keepdim, 1)
    else:
        result = NthRoot.apply(SumOfPowers.apply(input, axes, keepdim, degree), degree)
    return write_out("norm", cast(result, input.dtype.to_real()), out)
