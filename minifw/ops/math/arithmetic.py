"""Arithmetic on two or three operands."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import Value, is_tensor
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.core.dtypes import ANY, COMPLEX, FLOATS, NUMBERS, can_cast, of_number
from minifw.ops.array.conversion import result_type
from minifw.ops.base.arguments import (
    Operand,
    array_of,
    axis_of,
    check_same_dtype,
    check_tensors,
    inexact_of,
    scalar_of,
)
from minifw.ops.base.autocast import FULL_ON_GPU, WIDEST_ON_GPU
from minifw.ops.base.elementwise import Elementwise, binary, choose, promoted
from minifw.ops.base.promotion import as_operand, common_dtype
from minifw.ops.math.unary import Log, Rsqrt, Sqrt, Zeros
from minifw.ops.registry import elementwise_op, op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def lined_up(op: str, input: Operand, other: Operand, axis: int) -> Operand:
    """A view of `other` whose first axis meets that axis of `input` when the two broadcast."""
    shape = array_of(op, input).shape
    start = axis_of(op, axis, len(shape))
    if not is_tensor(other) or not other.ndim:
        return other
    met = shape[start : start + other.ndim]
    if len(met) < other.ndim or any(
        m != n and 1 not in (m, n) for m, n in zip(met, other.shape, strict=True)
    ):
        raise RuntimeError(
            f"{op}: shape {list(other.shape)} does not line up with {list(shape)} from axis {axis}"
        )
    return other.reshape(*other.shape, *[1] * (len(shape) - start - other.ndim))


class Basic(Elementwise):
    """One of the four basic operations, which also make a tensor of two numbers."""

    takes_numbers_alone = True


class Add(Basic):
    takes_complex = True
    all_formulas = True

    def forward(self, x: Array, y: Array) -> Array:
        return x + y

    def backward_x(self, grad: Value) -> Value:
        return grad

    backward_y = backward_x


class Sub(Basic):
    takes_complex = True
    accepts = NUMBERS
    all_formulas = True

    def forward(self, x: Array, y: Array) -> Array:
        return x - y

    def backward_x(self, grad: Value) -> Value:
        return grad

    def backward_y(self, grad: Value) -> Value:
        return -grad


class AddScaled(Basic):
    holomorphic = True

    def forward(self, x: Array, y: Array, alpha: Array) -> Array:
        return x + y * alpha

    def backward_x(self, grad: Value) -> Value:
        return grad

    def backward_y(self, grad: Value, alpha: Value) -> Value:
        return grad * alpha


def _factor(op: str, name: str, given: float, *operands: Operand) -> float:
    """A number that scales an operand, and so must leave the result's dtype as it is."""
    factor = scalar_of(op, name, given)
    dtype = common_dtype([as_operand(op, operand) for operand in operands])
    if not isinstance(factor, int) and not can_cast(of_number(factor), dtype):
        kind = type(factor).__name__
        raise RuntimeError(f"{op}: {name} must not be a {kind} for {dtype._name}, but is {factor}")
    return bool(factor) if dtype._name == "bool" else factor


@elementwise_op(ANY, out=False)
def add(
    input: Operand,
    other: Operand,
    *,
    alpha: float = 1,
    axis: int | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """input + alpha * other. `axis` is the axis of `input` that the first of `other` meets."""
    if axis is not None:
        other = lined_up("add", input, other, axis)
    if type(alpha) is int and alpha == 1:
        return binary(Add, input, other, out)
    scale = _factor("add", "alpha", alpha, input, other)
    return promoted(AddScaled, [input, other, scale], out=out)


@elementwise_op(NUMBERS + COMPLEX, aliases="subtract", out=False)
def sub(
    input: Operand,
    other: Operand,
    *,
    alpha: float = 1,
    axis: int | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """input - alpha * other. `axis` is as in `add`."""
    if axis is not None:
        other = lined_up("sub", input, other, axis)
    if (type(alpha) is int and alpha == 1) or result_type(input, other)._name == "bool":
        return binary(Sub, input, other, out)
    scale = -_factor("sub", "alpha", alpha, input, other)
    return promoted(AddScaled, [input, other, scale], out=out)


@op(NUMBERS + COMPLEX)
def rsub(input: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    """other - alpha * input."""
    check_tensors("rsub", input)
    return sub(other, input, alpha=alpha)


class Mul(Basic):
    holomorphic = True

    def forward(self, x: Array, y: Array) -> Array:
        return x * y

    def backward_x(self, grad: Value, y: Value) -> Value:
        return grad * y

    def backward_y(self, grad: Value, x: Value) -> Value:
        return grad * x


@elementwise_op(ANY, aliases="multiply", out=False)
def mul(
    input: Operand, other: Operand, *, axis: int | None = None, out: Tensor | None = None
) -> Tensor:
    """input * other. `axis` is as in `add`."""
    if axis is not None:
        other = lined_up("mul", input, other, axis)
    return binary(Mul, input, other, out)


class Div(Basic):
    holomorphic = True
    converts_to_float = True

    def forward(self, x: Array, y: Array) -> Array:
        return x / y

    def backward_x(self, grad: Value, y: Value) -> Value:
        return grad / y

    def backward_y(self, grad: Value, x: Value, y: Value) -> Value:
        return -grad * (x / y / y)


def _are_floats(x: Array, y: Array) -> bool:
    """For two operands of one dtype, of which one may be a number."""
    return arrays.is_inexact(x if hasattr(x, "dtype") else y)


def _check_divisor(op: str, x: Array, y: Array) -> None:
    if not _are_floats(x, y):
        kernels.require(y != 0, f"{op}: ZeroDivisionError: integer division by zero")


class FloorDivide(Basic):
    accepts = NUMBERS

    def forward(self, x: Array, y: Array) -> Array:
        _check_divisor(self.name, x, y)
        return np.floor_divide(x, y)

    def backward_x(self, grad: Value) -> Value:
        return Zeros.on(grad)

    backward_y = backward_x


class TruncDivide(FloorDivide):
    def forward(self, x: Array, y: Array) -> Array:
        _check_divisor("div", x, y)
        if _are_floats(x, y):
            return np.trunc(x / y)
        return (x - np.fmod(x, y)) // y


@elementwise_op(ANY, aliases="divide true_divide", out=False)
def div(
    input: Operand,
    other: Operand,
    *,
    rounding_mode: str | None = None,
    axis: int | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """input / other: exactly, or rounded by `"floor"` or `"trunc"`. `axis` is as in `add`."""
    if axis is not None:
        other = lined_up("div", input, other, axis)
    op = {None: Div, "floor": FloorDivide, "trunc": TruncDivide}.get(rounding_mode)
    if op is None:
        raise RuntimeError(f"div: rounding_mode is None, 'floor' or 'trunc', not {rounding_mode!r}")
    return binary(op, input, other, out)


@elementwise_op(NUMBERS)
def floor_divide(input: Operand, other: Operand) -> Tensor:
    """input // other."""
    return binary(FloorDivide, input, other)


class Remainder(Elementwise):
    accepts = NUMBERS

    def forward(self, x: Array, y: Array) -> Array:
        _check_divisor(self.name, x, y)
        return np.remainder(x, y)

    def backward_x(self, grad: Value) -> Value:
        return grad

    def backward_y(self, grad: Value, x: Value, y: Value) -> Value:
        return -grad * FloorDivide.on(x, y)


@elementwise_op(NUMBERS)
def remainder(input: Operand, other: Operand) -> Tensor:
    """input % other, which has the sign of `other`."""
    return binary(Remainder, input, other)


class Fmod(Remainder):
    def forward(self, x: Array, y: Array) -> Array:
        _check_divisor(self.name, x, y)
        return np.fmod(x, y)

    def backward_y(self, grad: Value, x: Value, y: Value) -> Value:
        return -grad * TruncDivide.on(x, y)


@elementwise_op(NUMBERS)
def fmod(input: Tensor, other: Operand) -> Tensor:
    """The remainder of a division that rounds toward zero. It has the sign of `input`."""
    check_tensors("fmod", input)
    return binary(Fmod, input, other)


class TripleProduct(Elementwise):
    """Two products in one pass."""

    holomorphic = True

    def forward(self, x: Array, y: Array, z: Array) -> Array:
        return x * y * z

    def backward_x(self, grad: Value, y: Value, z: Value) -> Value:
        return TripleProduct.on(grad, y, z)

    def backward_y(self, grad: Value, x: Value, z: Value) -> Value:
        return TripleProduct.on(grad, x, z)

    def backward_z(self, grad: Value, x: Value, y: Value) -> Value:
        return TripleProduct.on(grad, x, y)


# The general power is ten times slower than these.
_SIMPLE_POWERS: dict[complex, Callable[[Array], Array]] = {
    1: lambda x: +x,
    2: lambda x: Mul.on(x, x),
    3: lambda x: TripleProduct.on(x, x, x),
    0.5: lambda x: Sqrt.on(x),
    -1: lambda x: Div.on(1.0, x),
    -0.5: lambda x: Rsqrt.on(x),
    -2: lambda x: Div.on(1.0, Mul.on(x, x)),
}


class Pow(Elementwise):
    holomorphic = True
    accepts = NUMBERS

    def forward(self, x: Array, y: Array) -> Array:
        if _are_floats(x, y):
            if not hasattr(y, "dtype") and y in _SIMPLE_POWERS:
                return _SIMPLE_POWERS[y](x)
            return kernels.power(x, y)
        if not hasattr(y, "dtype") and y < 0:
            raise RuntimeError("pow: integers to negative integer powers are not allowed")
        # NumPy refuses negative powers of integers; they round to zero unless the base is 1 or -1.
        return x ** abs(y) * ((y >= 0) | (abs(x) == 1))

    def backward_x(self, grad: Value, x: Value, y: Value) -> Value:
        if isinstance(y, (int, float, complex)):
            if y == 0:
                return Zeros.on(grad)
            return TripleProduct.on(x if y == 2 else Pow.on(x, y - 1), y, grad)
        # The formula would make 0 * inf of the flat function x ** 0 at zero.
        return grad * y * Pow.on(choose((y == 0) & (x == 0), 1, x), y - 1)

    def backward_y(self, grad: Value, x: Value, y: Value, output: Value) -> Value:
        if isinstance(x, (int, float, complex)):
            x = Zeros.on(y) + x
        # Likewise, 0 ** y is flat although log(0) is infinite.
        return grad * output * Log.on(choose((x == 0) & (y.real >= 0), 1, x))


@elementwise_op(NUMBERS + COMPLEX, autocast=FULL_ON_GPU)
def pow(input: Operand, exponent: Operand) -> Tensor:
    """input ** exponent."""
    return binary(Pow, input, exponent)


@elementwise_op(ANY, autocast=FULL_ON_GPU)
def square(input: Tensor) -> Tensor:
    """Each element times itself."""
    array_of("square", input)
    return binary(Pow, input, 2)


class Addcmul(Elementwise):
    holomorphic = True
    accepts = NUMBERS

    def forward(self, x: Array, y: Array, z: Array, value: float) -> Array:
        return x + value * y * z

    def backward_x(self, grad: Value) -> Value:
        return grad

    def backward_y(self, grad: Value, z: Value, value: float) -> Value:
        return grad * (z * value)

    def backward_z(self, grad: Value, y: Value, value: float) -> Value:
        return grad * (y * value)


@elementwise_op(NUMBERS + COMPLEX, autocast=WIDEST_ON_GPU)
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 * tensor2."""
    operands = [input, tensor1, tensor2]
    check_tensors("addcmul", *operands)
    return promoted(Addcmul, [*operands, _factor("addcmul", "value", value, *operands)])


class Addcdiv(Elementwise):
    holomorphic = True

    def forward(self, x: Array, y: Array, z: Array, value: float) -> Array:
        return x + value * y / z

    def backward_x(self, grad: Value) -> Value:
        return grad

    def backward_y(self, grad: Value, z: Value, value: float) -> Value:
        return grad * value / z

    def backward_z(self, grad: Value, y: Value, z: Value, value: float) -> Value:
        return grad * -value * (y / z / z)


@elementwise_op(FLOATS + COMPLEX, autocast=WIDEST_ON_GPU)
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 / tensor2."""
    check_tensors("addcdiv", input, tensor1, tensor2)
    if not result_type(tensor1, tensor2)._is_inexact:
        raise RuntimeError("addcdiv: does not divide integers; convert them with .float()")
    operands = [input, tensor1, tensor2]
    return promoted(Addcdiv, [*operands, _factor("addcdiv", "value", value, *operands)])


class Lerp(Elementwise):
    holomorphic = True

    def forward(self, start: Array, end: Array, weight: Array) -> Array:
        # Starting from the nearer end gives both ends exactly.
        span = end - start
        if not hasattr(weight, "dtype"):
            return start + weight * span if abs(weight) < 0.5 else end - (1 - weight) * span
        return np.where(abs(weight) < 0.5, start + weight * span, end - (1 - weight) * span)

    def backward_start(self, grad: Value, weight: Value) -> Value:
        return grad * (1 - weight)

    def backward_end(self, grad: Value, weight: Value) -> Value:
        return grad * weight

    def backward_weight(self, grad: Value, start: Value, end: Value) -> Value:
        return grad * (end - start)


@elementwise_op(FLOATS + COMPLEX)
def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """input + weight * (end - input)."""
    inexact_of("lerp", input)
    check_same_dtype("lerp", input=input, end=end)
    return promoted(Lerp, [input, end, weight])
