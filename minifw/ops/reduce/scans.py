"""Running sums, products and extremes along one axis, and their relatives `prod` and `diff`.

No gradient here divides by the input, so that all are exact at zeros, to any order.
"""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import Value, widen
from minifw.autograd.op import LinearOp, Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.core.dtypes import ANY, COMPLEX, FLOATS, REAL
from minifw.ops.array.gathering import take_along
from minifw.ops.array.indexing import ALL
from minifw.ops.array.joining import cat
from minifw.ops.base.arguments import array_of, axis_of, inexact_of
from minifw.ops.base.autocast import FULL, FULL_ON_GPU
from minifw.ops.base.casting import cast
from minifw.ops.base.elementwise import choose
from minifw.ops.math.unary import Exp
from minifw.ops.reduce.sorting import Found
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _reversed(x: Value, axis: int) -> Value:
    return x[*[ALL] * axis, ::-1]


class Shift(Op):
    """Each element moves one place on, and `first` takes the place that is left empty."""

    holomorphic = True

    def forward(self, x: Array, axis: int, first: float) -> Array:
        result = np.full_like(x, first)
        result[*[ALL] * axis, 1:] = x[*[ALL] * axis, :-1]
        return result

    def backward(self, grad: Value, axis: int) -> Value:
        return _reversed(Shift.on(_reversed(grad, axis), axis, 0), axis)


class Recurrence(Op):
    """y[i] = terms[i] + factors[i] * y[i - 1]."""

    holomorphic = True

    def forward(self, terms: Array, factors: Array, axis: int) -> Array:
        return kernels.recurrence(terms, factors, axis)

    def backward(self, grad: Value, needs: Any, factors: Value, axis: int, output: Value) -> Value:
        carried = _carried_back(grad, factors, axis)
        return carried, carried * Shift.on(output, axis, 0) if needs[1] else None


def _carried_back(grad: Value, factors: Value, axis: int) -> Value:
    """The whole gradient of each y[i] in a scan where dy[i] / dy[i - 1] is factors[i]."""
    next_factors = Shift.on(_reversed(factors, axis), axis, 0)
    return _reversed(Recurrence.on(_reversed(grad, axis), next_factors, axis), axis)


class Cumsum(LinearOp):
    def forward(self, x: Array, axis: int) -> Array:
        return kernels.running(widen(x), "cumsum", axis).astype(x.dtype, copy=False)

    def backward(self, grad: Value, axis: int) -> Value:
        return _reversed(Cumsum.on(_reversed(grad, axis), axis), axis)


class Cumprod(Op):
    holomorphic = True

    def forward(self, x: Array, axis: int) -> Array:
        return kernels.running(x, "cumprod", axis)

    def backward(self, grad: Value, x: Value, axis: int, output: Value) -> Value:
        return _carried_back(grad, x, axis) * Shift.on(output, axis, 1)


class Prod(Op):
    """It keeps the axis. An element's slope is the product of those before and those after it."""

    holomorphic = True

    def forward(self, x: Array, axis: int) -> Array:
        return x.prod(axis, arrays.widest(x), keepdims=True).astype(x.dtype, copy=False)

    def backward(self, grad: Value, x: Value, axis: int) -> Value:
        before, after = (Shift.on(Cumprod.on(y, axis), axis, 1) for y in (x, _reversed(x, axis)))
        return grad * before * _reversed(after, axis)


class Logcumsumexp(Op):
    holomorphic = True

    def forward(self, x: Array, axis: int) -> Array:
        return kernels.accumulate(
            x, kernels.logaddexp if arrays.is_complex(x) else np.logaddexp, axis
        )

    def backward(self, grad: Value, x: Value, axis: int, output: Value) -> Value:
        level = choose(output == -math.inf, 0, output)
        factors = Exp.on(Shift.on(output, axis, -math.inf) - level)
        return _carried_back(grad, factors, axis) * Exp.on(x - level)


def _scan(op: type[Op], input: Tensor, dim: int, dtype: dtypes.dtype | None) -> Tensor:
    inexact = arrays.is_inexact(array_of(op.name, input))
    x = cast(input, dtypes.resolve(dtype, input.dtype if inexact else dtypes.int64))
    axis = axis_of(op.name, dim, x.ndim)
    if not x.ndim:
        return x.clone()
    return cast(op.apply(widen(x), axis), x.dtype)


@op(ANY, method=True, in_place=True, out=True, autocast=FULL_ON_GPU)
def cumsum(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The running sum along `dim`. Integers and booleans are summed in int64."""
    return _scan(Cumsum, input, dim, dtype)


@op(ANY, method=True, in_place=True, out=True, autocast=FULL_ON_GPU)
def cumprod(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The running product along `dim`. Integers and booleans are multiplied in int64."""
    return _scan(Cumprod, input, dim, dtype)


@op(ANY, method=True, out=True, autocast=FULL)
def prod(
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """The product along `dim`, or of everything. Integers and booleans are multiplied in int64."""
    array_of("prod", input)
    if dim is None:
        input, dim, keepdim = input.reshape(-1), 0, False
    product = _scan(Prod, input, dim, dtype)
    return product if keepdim else product.squeeze(dim)


@op(FLOATS + COMPLEX, method=True, out=True)
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """log(cumsum(exp(x))) along `dim`, without overflow."""
    inexact_of("logcumsumexp", input)
    # The gradient takes differences of the results, of which float32 would leave few digits.
    result = _scan(Logcumsumexp, input, dim, dtypes.promote_types(input.dtype, dtypes.float64))
    return cast(result, input.dtype)


class LastRecord(Op):
    """For each element, the last position so far that holds the running extreme, or a NaN."""

    def forward(self, x: Array, extreme: np.ufunc, axis: int) -> Array:
        if not x.ndim:
            return np.zeros_like(x, np.int64)
        x = widen(x)
        is_record = (x == kernels.accumulate(x, extreme, axis)) | (x != x)
        positions = arrays.namespace(x).arange(x.shape[axis])[:, *[None] * (x.ndim - 1 - axis)]
        return kernels.accumulate(is_record * positions, np.maximum, axis)


def _running_extreme(op: str, extreme: np.ufunc, input: Tensor, dim: int) -> Found:
    axis = axis_of(op, dim, array_of(op, input).ndim)
    indices = LastRecord.apply(input, extreme, axis)
    return Found(take_along(input, axis, indices), indices)


@op(REAL, method=True, out=True)
def cummax(input: Tensor, dim: int) -> Found:
    """The largest value so far along `dim`, and where it was last seen."""
    return _running_extreme("cummax", np.maximum, input, dim)


@op(REAL, method=True, out=True)
def cummin(input: Tensor, dim: int) -> Found:
    """The smallest value so far along `dim`, and where it was last seen."""
    return _running_extreme("cummin", np.minimum, input, dim)


@op(ANY, method=True, out=True)
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """x[i + 1] - x[i] along `dim`, taken n times, after joining `prepend` and `append` on."""
    shape = array_of("diff", input).shape
    if not shape or operator.index(n) < 0:
        raise RuntimeError(f"diff: cannot take differences of order {n} of shape {list(shape)}")
    axis = axis_of("diff", dim, len(shape))
    parts = [part for part in (prepend, input, append) if part is not None]
    for part in parts:
        sizes = array_of("diff", part).shape
        if len(sizes) != len(shape) or any(sizes[k] != m for k, m in enumerate(shape) if k != axis):
            raise RuntimeError(f"diff: cannot join {list(sizes)} to {list(shape)} along dim {dim}")
    if not n:
        return input.clone()
    x = cat(parts, axis) if len(parts) > 1 else input
    for _ in range(min(n, x.shape[axis] + 1)):
        later, earlier = x[*[ALL] * axis, 1:], x[*[ALL] * axis, :-1]
        x = later != earlier if x.dtype is dtypes.bool else later - earlier
    return x
