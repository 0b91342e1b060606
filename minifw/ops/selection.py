"""Ops that pick each element from one of their operands."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import Value, is_tensor
from minifw.backends.arrays import Array
from minifw.ops.arguments import Operand, array_of, check_tensors
from minifw.ops.arithmetic import lined_up
from minifw.ops.chunking import compute_into
from minifw.ops.conversion import cast, move
from minifw.ops.elementwise import Elementwise, Where, binary, promoted, select
from minifw.ops.indexing import nonzero
from minifw.ops.promotion import as_operand, common_dtype, convert, scalar_tensor
from minifw.ops.writing import scalar_for

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _check_mask(op: str, mask: Tensor) -> None:
    if array_of(op, mask).dtype.kind != "b":
        raise RuntimeError(f"{op}: the mask must be a bool tensor, but is {mask.dtype._name}")


def where(
    condition: Tensor,
    input: Operand | None = None,
    other: Operand | None = None,
    *,
    out: Tensor | None = None,
) -> Any:
    """`input` where the condition holds, else `other`. Alone, the condition's true positions."""
    if input is None and other is None:
        return nonzero(condition, as_tuple=True)
    _check_mask("where", condition)
    operands = [as_operand("where", operand) for operand in (input, other)]
    if out is not None:
        return compute_into("where", lambda parts: where(*parts), [condition, *operands], out)
    dtype = common_dtype(operands)
    for operand in operands:
        # As in PyTorch, here a number that is too large for a half type becomes infinite.
        if not is_tensor(operand) and not (dtype.is_floating_point and dtype.itemsize == 2):
            scalar_for("where", operand, dtype)
    x, y = convert(operands, dtype)
    # The mask may be the only tensor that is on a GPU, or the only one that is not.
    tensors = [t for t in (condition, x, y) if is_tensor(t)]
    device = max(tensors, key=lambda tensor: (tensor.is_cuda, tensor.ndim)).device
    if not is_tensor(y):
        x = scalar_tensor(x, dtype, device)
    placed = [move(t, device) if is_tensor(t) and not t.ndim else t for t in (x, y, condition)]
    return Where.apply(*placed)


def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`value` where the mask is true, else the input."""
    array_of("masked_fill", input)
    _check_mask("masked_fill", mask)
    if not is_tensor(value):
        return Where.apply(_stored(value, input), input, mask)
    if value.ndim:
        raise RuntimeError(f"masked_fill: the value must be 0-d, but is {list(value.shape)}")
    if not value.is_cuda and value.dtype is not input.dtype:
        scalar_for("masked_fill", value.detach().item(), input.dtype)
    return Where.apply(move(cast(value, input.dtype), input.device), input, mask)


def _stored(value: Operand, like: Tensor) -> Operand:
    return convert([scalar_for("masked_fill", value, like.dtype)], like.dtype)[0]


class Maximum(Elementwise):
    """Tied operands get half of the gradient each."""

    exact_in_half = True

    def forward(self, x: Array, y: Array) -> Array:
        return np.maximum(x, y)

    def backward_x(self, grad: Value, x: Value, y: Value) -> Value:
        return _share(grad, x < y, x == y)

    def backward_y(self, grad: Value, x: Value, y: Value) -> Value:
        return _share(grad, y < x, x == y)


class Minimum(Maximum):
    def forward(self, x: Array, y: Array) -> Array:
        return np.minimum(x, y)

    def backward_x(self, grad: Value, x: Value, y: Value) -> Value:
        return _share(grad, x > y, x == y)

    def backward_y(self, grad: Value, x: Value, y: Value) -> Value:
        return _share(grad, y > x, x == y)


def _share(grad: Value, loses: Value, ties: Value) -> Value:
    return select(loses, 0, select(ties, grad / 2, grad))


def maximum(
    input: Tensor, other: Tensor, *, axis: int | None = None, out: Tensor | None = None
) -> Tensor:
    """The larger of each pair of elements, or NaN if either is. `axis` is as in `add`."""
    check_tensors("maximum", input, other)
    operand = other if axis is None else lined_up("maximum", input, other, axis)
    return binary(Maximum, input, operand, out)


def minimum(
    input: Tensor, other: Tensor, *, axis: int | None = None, out: Tensor | None = None
) -> Tensor:
    """The smaller of each pair of elements, or NaN if either is. `axis` is as in `add`."""
    check_tensors("minimum", input, other)
    operand = other if axis is None else lined_up("minimum", input, other, axis)
    return binary(Minimum, input, operand, out)


class Fmax(Elementwise):
    """In a tie, the first operand gets all of the gradient."""

    def forward(self, x: Array, y: Array) -> Array:
        return np.fmax(x, y)

    def backward_x(self, grad: Value, x: Value, y: Value) -> Value:
        return select((x >= y) | (y != y), grad, 0)

    def backward_y(self, grad: Value, x: Value, y: Value) -> Value:
        return select((x >= y) | (y != y), 0, grad)


def fmax(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The larger of each pair of elements; if one is NaN, the other."""
    check_tensors("fmax", input, other)
    return binary(Fmax, input, other, out)


class Fmin(Elementwise):
    """In a tie, the first operand gets all of the gradient."""

    def forward(self, x: Array, y: Array) -> Array:
        return np.fmin(x, y)

    def backward_x(self, grad: Value, x: Value, y: Value) -> Value:
        return select((x <= y) | (y != y), grad, 0)

    def backward_y(self, grad: Value, x: Value, y: Value) -> Value:
        return select((x <= y) | (y != y), 0, grad)


def fmin(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The smaller of each pair of elements; if one is NaN, the other."""
    check_tensors("fmin", input, other)
    return binary(Fmin, input, other, out)


class ClampMin(Elementwise):
    """Unlike in `Maximum`, an element on the bound keeps all of its gradient."""

    exact_in_half = True

    def forward(self, x: Array, bound: Array) -> Array:
        return np.maximum(x, bound)

    def backward_x(self, grad: Value, x: Value, bound: Value) -> Value:
        return select(x >= bound, grad, 0)

    def backward_bound(self, grad: Value, x: Value, bound: Value) -> Value:
        return select(x < bound, grad, 0)


class ClampMax(ClampMin):
    def forward(self, x: Array, bound: Array) -> Array:
        return np.minimum(x, bound)

    def backward_x(self, grad: Value, x: Value, bound: Value) -> Value:
        return select(x <= bound, grad, 0)

    def backward_bound(self, grad: Value, x: Value, bound: Value) -> Value:
        return select(x > bound, grad, 0)


class Clamp(Elementwise):
    """`ClampMin`, and then `ClampMax`."""

    exact_in_half = True

    def forward(self, x: Array, low: Array, high: Array) -> Array:
        return np.minimum(np.maximum(x, low), high)

    def backward_x(self, grad: Value, x: Value, low: Value, high: Value) -> Value:
        return select((x >= low) & (x <= high), grad, 0)

    def backward_low(self, grad: Value, x: Value, low: Value, high: Value) -> Value:
        return select((x < low) & (low <= high), grad, 0)

    def backward_high(self, grad: Value, x: Value, low: Value, high: Value) -> Value:
        return select((x > high) | (low > high), grad, 0)


def clamp(
    input: Tensor,
    min: Operand | None = None,
    max: Operand | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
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
    return promoted(op, operands, out=out)


def clamp_min(input: Tensor, min: Operand, *, out: Tensor | None = None) -> Tensor:
    """Each element, or `min` if that is larger."""
    return clamp(input, min=min, out=out)


def clamp_max(input: Tensor, max: Operand, *, out: Tensor | None = None) -> Tensor:
    """Each element, or `max` if that is smaller."""
    return clamp(input, max=max, out=out)
