"""Softmax and its relatives, which turn scores into probabilities."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minifw import dtypes
from minifw.autograd.graph import Value
from minifw.autograd.op import Op
from minifw.backends import kernels
from minifw.backends.arrays import Array
from minifw.ops.arguments import accepts_numpy_names, array_of, axis_of, floats_of
from minifw.ops.autocasting import autocasts, full
from minifw.ops.conversion import cast, wide
from minifw.ops.ownership import own
from minifw.ops.reduction import Sum
from minifw.ops.unary import Exp
from minifw.slips import warn

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Softmax(Op):
    def forward(self, x: Array, axis: int) -> Array:
        return kernels.softmax(x, axis, False)

    def fused_backward(self, grad: Array, axis: int, output: Array) -> Array:
        return kernels.fused("softmax_gradient", grad, output, axis, False)

    def backward(self, grad: Value, axis: int, output: Value) -> Value:
        weighted = wide(grad) * wide(output)
        return weighted - wide(output) * Sum.on(weighted, (axis,), True)


class LogSoftmax(Op):
    def forward(self, x: Array, axis: int) -> Array:
        return kernels.softmax(x, axis, True)

    def fused_backward(self, grad: Array, axis: int, output: Array) -> Array:
        return kernels.fused("softmax_gradient", grad, output, axis, True)

    def backward(self, grad: Value, axis: int, output: Value) -> Value:
        grad = wide(grad)
        return grad - Exp.on(wide(output)) * Sum.on(grad, (axis,), True)


def _along(op: type[Op], input: Tensor, dim: int | None, dtype: dtypes.dtype | None) -> Tensor:
    ndim = array_of(op.name, input).ndim
    x = input if dtype is None else cast(input, dtype)
    floats_of(op.name, x)
    if dim is None:  # PyTorch guesses that of the classes from the number of axes
        dim = int(ndim not in (0, 1, 3))
        warn(f"{op.name}: no dim is given, so it is taken to be {dim}; pass the one that you mean")
    axis = axis_of(op.name, dim, ndim)
    return op.apply(x, axis) if ndim else own(op.apply(x[None], 0)[0])


@autocasts(cuda=full)
@accepts_numpy_names
def softmax(input: Tensor, dim: int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """exp(x), scaled so that it sums to one along `dim`."""
    return _along(Softmax, input, dim, dtype)


@autocasts(cuda=full)
@accepts_numpy_names
def log_softmax(input: Tensor, dim: int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """log(softmax(x)), without the underflow of computing it that way."""
    return _along(LogSoftmax, input, dim, dtype)


@autocasts(cuda=full)
def softmin(input: Tensor, dim: int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """softmax(-x)."""
    array_of("softmin", input)
    x = input if dtype is None else cast(input, dtype)
    floats_of("softmin", x)
    return softmax(-x, dim)
