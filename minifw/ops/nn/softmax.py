"""Softmax and its relatives, which turn scores into probabilities."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minifw.autograd.graph import Value, widen
from minifw.autograd.op import Op
from minifw.backends import kernels
from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.core.dtypes import FLOATS
from minifw.core.slips import warn
from minifw.ops.base.arguments import array_of, axis_of, check_tensors, floating, floats_of
from minifw.ops.base.autocast import FULL_ON_GPU
from minifw.ops.base.casting import cast
from minifw.ops.math.unary import Exp
from minifw.ops.reduce.reductions import Sum
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Softmax(Op):
    def forward(self, x: Array, axis: int) -> Array:
        return kernels.softmax(x, axis, False)

    def fused_backward(self, grad: Array, axis: int, output: Array) -> Array:
        return kernels.fused("softmax_gradient", grad, output, axis, False)

    def backward(self, grad: Value, axis: int, output: Value) -> Value:
        weighted = widen(grad) * widen(output)
        return weighted - widen(output) * Sum.on(weighted, (axis,), True)


class LogSoftmax(Op):
    def forward(self, x: Array, axis: int) -> Array:
        return kernels.softmax(x, axis, True)

    def fused_backward(self, grad: Array, axis: int, output: Array) -> Array:
        return kernels.fused("softmax_gradient", grad, output, axis, True)

    def backward(self, grad: Value, axis: int, output: Value) -> Value:
        grad = widen(grad)
        return grad - Exp.on(widen(output)) * Sum.on(grad, (axis,), True)


def _along(op: type[Op], input: Tensor, dim: int | None, dtype: dtypes.dtype | None) -> Tensor:
    ndim = array_of(op.name, input).ndim
    x = input if dtype is None else cast(input, dtype)
    floats_of(op.name, x)
    if dim is None:  # PyTorch guesses that of the classes from the number of axes
        dim = int(ndim not in (0, 1, 3))
        warn(f"{op.name}: no dim is given, so it is taken to be {dim}; pass the one that you mean")
    axis = axis_of(op.name, dim, ndim)
    return op.apply(x, axis) if ndim else op.apply(x[None], 0)[0]


@op(FLOATS, aliases="F.softmax special.softmax", method=True, autocast=FULL_ON_GPU)
def softmax(input: Tensor, dim: int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """exp(x), scaled so that it sums to one along `dim`."""
    return _along(Softmax, input, dim, dtype)


@op(FLOATS, aliases="F.log_softmax special.log_softmax", method=True, autocast=FULL_ON_GPU)
def log_softmax(input: Tensor, dim: int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """log(softmax(x)), without the underflow of computing it that way."""
    return _along(LogSoftmax, input, dim, dtype)


@op(FLOATS, home="F", autocast=FULL_ON_GPU)
def softmin(input: Tensor, dim: int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """softmax(-x)."""
    check_tensors("softmin", input)
    return softmax(-floating("softmin", input if dtype is None else cast(input, dtype)), dim)
