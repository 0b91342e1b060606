"""Sums, means, extremes and the statistics that are built from them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import Value, widen
from minifw.autograd.op import LinearOp, Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array, Shape
from minifw.core import dtypes
from minifw.core.dtypes import ANY, COMPLEX, FLOATS, REAL
from minifw.ops.array.broadcasting import Expand
from minifw.ops.base.arguments import Dims, array_of, axes_of, floating, inexact_of
from minifw.ops.base.autocast import FULL_ON_GPU
from minifw.ops.base.casting import cast
from minifw.ops.base.elementwise import choose
from minifw.ops.base.fusion import Fused
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def kept(reduced: Value, shape: Shape, axes: Shape) -> Value:
    """A reduction's result or gradient, with the reduced axes put back at size 1."""
    if reduced.ndim in (0, len(shape)):
        return reduced
    return reduced.reshape(tuple(1 if k in axes else size for k, size in enumerate(shape)))


def count_over(shape: Shape, axes: Shape) -> int:
    """How many elements go into each result of a reduction."""
    return math.prod([shape[axis] for axis in axes])


def _in_dtype(op: str, input: Tensor, dtype: dtypes.dtype | None) -> Tensor:
    array_of(op, input)
    return input if dtype is None else cast(input, dtypes.resolve(dtype))


class Sum(LinearOp):
    def forward(self, x: Array, axes: Shape, keepdim: bool) -> Array:
        return kernels.total(x, axes, keepdim)

    def backward(self, grad: Value, x_shape: Shape, axes: Shape) -> Value:
        return Expand.on(kept(grad, x_shape, axes), x_shape)


@op(ANY, method=True, out=True, autocast=FULL_ON_GPU)
def sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None
) -> Tensor:
    """The sum over `dim`, or of everything. Integers and booleans are summed in int64."""
    x = _in_dtype("sum", input, dtype)
    total = Sum.apply(x, axes_of("sum", dim, x._array.ndim), keepdim)
    return _in_dtype("sum", total, dtype)


class Mean(LinearOp):
    def forward(self, x: Array, axes: Shape, keepdim: bool) -> Array:
        return kernels.mean(x, axes, keepdim)

    def backward(self, grad: Value, x_shape: Shape, axes: Shape) -> Value:
        share = _Divide.on(grad, count_over(x_shape, axes))
        return Expand.on(kept(share, x_shape, axes), x_shape)


class _Divide(LinearOp):
    """Division by a count, which may be too large for a half type to hold."""

    def forward(self, x: Array, count: int) -> Array:
        return (widen(x) / count).astype(x.dtype, copy=False)

    def backward(self, grad: Value, count: int) -> Value:
        return _Divide.on(grad, count)


@op(FLOATS + COMPLEX, method=True, out=True)
def mean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None
) -> Tensor:
    """The mean over `dim`, or of everything."""
    x = _in_dtype("mean", input, dtype)
    return Mean.apply(x, axes_of("mean", dim, inexact_of("mean", x).ndim), keepdim)


@op(ANY, method=True, out=True)
def nansum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None
) -> Tensor:
    """`sum` of the elements that are not NaN."""
    axes = axes_of("nansum", dim, array_of("nansum", input).ndim)
    return sum(input.masked_fill(input != input, 0), axes, keepdim, dtype=dtype)


@op(FLOATS, method=True, out=True)
def nanmean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None
) -> Tensor:
    """`mean` of the elements that are not NaN."""
    input = _in_dtype("nanmean", input, dtype)
    x, axes = widen(floating("nanmean", input)), axes_of("nanmean", dim, input.ndim)
    result = nansum(x, axes, keepdim) / Sum.apply(x == x, axes, keepdim)
    return cast(result, input.dtype)


@op(ANY, method=True)
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """The number of nonzero elements over `dim`, or in the whole tensor."""
    axes = axes_of("count_nonzero", dim, array_of("count_nonzero", input).ndim)
    return Sum.apply(cast(input, dtypes.bool), axes, False)


class Amax(Op):
    """Tied elements share the gradient equally."""

    def forward(self, x: Array, axes: Shape, keepdim: bool) -> Array:
        return kernels.extreme(x, "max", axes, keepdim)

    def backward(self, grad: Value, x: Value, axes: Shape, output: Value) -> Value:
        wins = (x == kept(output, x.shape, axes)) | (x != x)
        return choose(wins, kept(grad, x.shape, axes) / Sum.on(wins, axes, True), 0)


class Amin(Amax):
    def forward(self, x: Array, axes: Shape, keepdim: bool) -> Array:
        return kernels.extreme(x, "min", axes, keepdim)


def nonempty_axes(op: str, input: Tensor, dim: Dims) -> Shape:
    """The axes of a reduction that has no answer for zero elements."""
    shape = array_of(op, input).shape
    axes = axes_of(op, dim, len(shape))
    if not count_over(shape, axes):
        error = RuntimeError if dim is None else IndexError
        raise error(f"{op}: cannot reduce {list(shape)} over dims {list(axes)}, which hold nothing")
    return axes


@op(REAL, method=True, out=True)
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The largest value over `dim`, or of everything."""
    return Amax.apply(input, nonempty_axes("amax", input, dim), keepdim)


@op(REAL, method=True, out=True)
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The smallest value over `dim`, or of everything."""
    return Amin.apply(input, nonempty_axes("amin", input, dim), keepdim)


class AnyOrAll(Op):
    takes_complex = True

    def forward(self, x: Array, method: str, axes: Shape, keepdim: bool) -> Array:
        result = getattr(x if x.dtype.kind == "b" else x != 0, method)(axes, keepdims=keepdim)
        return result.astype(np.uint8) if x.dtype == np.uint8 else result


def _truth(op: str, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    axes = () if dim in ((), []) else axes_of(op, dim, array_of(op, input).ndim)
    return AnyOrAll.apply(input, op, axes, keepdim)


@op(ANY, method=True, out=True)
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether every element over `dim`, or of the whole tensor, is nonzero."""
    return _truth("all", input, dim, keepdim)


@op(ANY, method=True, out=True)
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether some element over `dim`, or of the whole tensor, is nonzero."""
    return _truth("any", input, dim, keepdim)


class TotalOfExp(Fused):
    """The sum of exp(x - peak) over the axes, which stay. The peak is a constant."""

    takes_complex = True

    @staticmethod
    def composed(x: Tensor, peak: Tensor, axes: Shape) -> Tensor:
        return Sum.apply((x - peak).exp(), axes, True)


@op(ANY, aliases="special.logsumexp", method=True, out=True, autocast=FULL_ON_GPU)
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """log(sum(exp(x))) over `dim`, without overflow."""
    if not arrays.is_inexact(array_of("logsumexp", input)):
        input = cast(input, dtypes.get_default_dtype())
    x = widen(input)
    axes = axes_of("logsumexp", dim, x.ndim)
    peak = (Amax if x.numel() else Sum).apply(x.detach().real, axes, True)
    peak = peak.masked_fill(peak.isinf(), 0)
    result = TotalOfExp.run(x, peak, axes).log() + peak
    return cast(result if keepdim else result.squeeze(axes), input.dtype)
