"""Clamping, and the larger or the smaller of two operands."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import Value, is_tensor
from minifw.backends.arrays import Array
from minifw.core.dtypes import REAL
from minifw.ops.base.arguments import Operand, array_of, check_tensors
from minifw.ops.base.elementwise import Elementwise, binary, choose, promoted
from minifw.ops.base.promotion import as_operand, common_dtype
from minifw.ops.base.writing import scalar_for
from minifw.ops.math.arithmetic import lined_up
from minifw.ops.registry import elementwise_op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Maximum(Elementwise, forward=np.maximum):
    """Tied operands get half of the gradient each."""

    exact_in_half = True

    def backward_x(self, grad: Value, x: Value, y: Value) -> Value:
        return _share(grad, x < y, x == y)

    def backward_y(self, grad: Value, x: Value, y: Value) -> Value:
        return _share(grad, y < x, x == y)


class Minimum(Maximum, forward=np.minimum):
    def backward_x(self, grad: Value, x: Value, y: Value) -> Value:
        return _share(grad, x > y, x == y)

    def backward_y(self, grad: Value, x: Value, y: Value) -> Value:
        return _share(grad, y > x, x == y)


def _share(grad: Value, loses: Value, ties: Value) -> Value:
    return choose(loses, 0, choose(ties, grad / 2, grad))


@elementwise_op(REAL, in_place=False, out=False)
def maximum(
    input: Tensor, other: Tensor, *, axis: int | None = None, out: Tensor | None = None
) -> Tensor:
    """The larger of each pair of elements, or NaN if either is. `axis` is as in `add`."""
    check_tensors("maximum", input, other)
    operand = other if axis is None else lined_up("maximum", input, other, axis)
    return binary(Maximum, input, operand, out)


@elementwise_op(REAL, in_place=False, out=False)
def minimum(
    input: Tensor, other: Tensor, *, axis: int | None = None, out: Tensor | None = None
) -> Tensor:
    """The smaller of each pair of elements, or NaN if either is. `axis` is as in `add`."""
    check_tensors("minimum", input, other)
    operand = other if axis is None else lined_up("minimum", input, other, axis)
    return binary(Minimum, input, operand, out)


@elementwise_op(REAL, in_place=False)
class Fmax(Elementwise, forward=np.fmax):
    """The larger of each pair of elements; if one is NaN, the other."""

    # In a tie, the first operand gets all of the gradient; likewise in `Fmin`.
    def backward_x(self, grad: Value, x: Value, y: Value) -> Value:
        return choose((x >= y) | (y != y), grad, 0)

    def backward_y(self, grad: Value, x: Value, y: Value) -> Value:
        return choose((x >= y) | (y != y), 0, grad)


@elementwise_op(REAL, in_place=False)
class Fmin(Elementwise, forward=np.fmin):
    """The smaller of each pair of elements; if one is NaN, the other."""

    def backward_x(self, grad: Value, x: Value, y: Value) -> Value:
        return choose((x <= y) | (y != y), grad, 0)

    def backward_y(self, grad: Value, x: Value, y: Value) -> Value:
        return choose((x <= y) | (y != y), 0, grad)


class ClampMin(Elementwise):
    """Unlike in `Maximum`, an element on the bound keeps all of its gradient."""

    exact_in_half = True

    def forward(self, x: Array, bound: Array) -> Array:
        return np.maximum(x, bound)

    def backward_x(self, grad: Value, x: Value, bound: Value) -> Value:
        return choose(x >= bound, grad, 0)

    def backward_bound(self, grad: Value, x: Value, bound: Value) -> Value:
        return choose(x < bound, grad, 0)


class ClampMax(ClampMin):
    def forward(self, x: Array, bound: Array) -> Array:
        return np.minimum(x, bound)

    def backward_x(self, grad: Value, x: Value, bound: Value) -> Value:
        return choose(x <= bound, grad, 0)

    def backward_bound(self, grad: Value, x: Value, bound: Value) -> Value:
        return choose(x > bound, grad, 0)


class Clamp(Elementwise):
    """`ClampMin`, and then `ClampMax`."""

    exact_in_half = True

    def forward(self, x: Array, low: Array, high: Array) -> Array:
        return np.minimum(np.maximum(x, low), high)

    def backward_x(self, grad: Value, x: Value, low: Value, high: Value) -> Value:
        return choose((x >= low) & (x <= high), grad, 0)

    def backward_low(self, grad: Value, x: Value, low: Value, high: Value) -> Value:
        return choose((x < low) & (low <= high), grad, 0)

    def backward_high(self, grad: Value, x: Value, low: Value, high: Value) -> Value:
        return choose((x > high) | (low > high), grad, 0)


@elementwise_op(REAL, aliases="clip")
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Each element, brought into [min, max]. Where min is above max, the result is max."""
    array_of("clamp", input)
    bounds = [bound for bound in (min, max) if bound is not None]
    if not bounds:
        raise RuntimeError("clamp: at least one of 'min' and 'max' must not be None")
    operands = [as_operand("clamp", operand) for operand in (input, *bounds)]
    dtype = input.dtype if input.is_floating_point() else common_dtype(operands)
    for bound in operands:
        if not is_tensor(bound):
            scalar_for("clamp", bound, dtype)  # a bound must not wrap round, or become infinite
    op = ClampMax if min is None else ClampMin if max is None else Clamp
    return promoted(op, operands)


@elementwise_op(REAL)
def clamp_min(input: Tensor, min: Operand) -> Tensor:
    """Each element, or `min` if that is larger."""
    return clamp(input, min=min)


@elementwise_op(REAL)
def clamp_max(input: Tensor, max: Operand) -> Tensor:
    """Each element, or `max` if that is smaller."""
    return clamp(input, max=max)
