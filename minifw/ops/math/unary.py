"""Mathematical functions of one tensor."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import Value
from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.core.dtypes import ANY, COMPLEX, FLOATS, NUMBERS, REAL
from minifw.ops.base.arguments import array_of, check_numeric
from minifw.ops.base.autocast import FULL_ON_GPU
from minifw.ops.base.elementwise import Elementwise, choose, unary
from minifw.ops.registry import elementwise_op, op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Analytic(Elementwise):
    """A function whose values are floats even where its argument is whole."""

    converts_to_float = True


class Holomorphic(Analytic):
    """One that extends to complex numbers."""

    holomorphic = True


class Stepwise(Elementwise):
    """A function that is constant between its jumps."""

    def backward(self, grad: Value) -> Value:
        return Zeros.on(grad)


class Zeros(Stepwise):
    takes_complex = True

    def forward(self, x: Array) -> Array:
        return np.zeros_like(x)


def as_arrays(x: Array, y: Array) -> tuple[Array, Array]:
    """Two operands, of which one may be a number, as arrays of one dtype."""
    typed = x if hasattr(x, "dtype") else y
    x, y = (
        value if hasattr(value, "dtype") else arrays.namespace(typed).full((), value, typed.dtype)
        for value in (x, y)
    )
    return x, y


class Identity(Elementwise):
    takes_complex = True
    exact_in_half = True

    def forward(self, x: Array) -> Array:
        return arrays.copy(x)

    def backward(self, grad: Value) -> Value:
        return grad


@op(NUMBERS + COMPLEX, method=True)
def positive(input: Tensor) -> Tensor:
    """The input itself."""
    check_numeric("positive", input)
    return input


@elementwise_op(NUMBERS + COMPLEX, aliases="negative")
class Neg(Elementwise):
    """The negative of each element."""

    takes_complex = True
    exact_in_half = True

    def forward(self, x: Array) -> Array:
        return -x

    def backward(self, grad: Value) -> Value:
        return -grad


class Sign(Elementwise):
    takes_complex = True

    def forward(self, x: Array) -> Array:
        if arrays.is_complex(x):
            return np.where(x == 0, x, x / np.abs(x))
        if x.dtype.kind in "bu":
            return (x != 0).astype(x.dtype)
        return (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)  # NumPy's sign of NaN is not 0

    def backward(self, grad: Value) -> Value:
        return Zeros.on(grad)


class Direction(Sign):
    """The sign of a complex number, which turns as the number does."""

    def backward(self, grad: Value, x: Value, output: Value) -> Value:
        across = grad - output * output * grad.conj()
        return across / (2 * choose(x == 0, math.inf, Abs.on(x)))


def sign_of(x: Value) -> Value:
    """`sgn`, for backward rules."""
    return (Direction if arrays.is_complex(x) else Sign).on(x)


@elementwise_op(REAL)
def sign(input: Tensor) -> Tensor:
    """-1, 0 or 1 for each element."""
    if arrays.is_complex(array_of("sign", input)):
        raise RuntimeError("sign: is not defined for complex numbers; use sgn")
    return unary(Sign, input)


@elementwise_op(ANY)
def sgn(input: Tensor) -> Tensor:
    """`sign`, which for a complex number is z / |z|, and 0 for 0."""
    return unary(Direction if arrays.is_complex(array_of("sgn", input)) else Sign, input)


@elementwise_op(NUMBERS + COMPLEX, aliases="absolute")
class Abs(Elementwise, forward=np.abs):
    """The absolute value of each element."""

    takes_complex = True
    exact_in_half = True

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * sign_of(x)


@elementwise_op(NUMBERS)
class Floor(Stepwise):
    """The largest whole number that is not above each element."""

    def forward(self, x: Array) -> Array:
        return np.floor(x) if arrays.is_float(x) else arrays.copy(x)


@elementwise_op(NUMBERS)
class Ceil(Stepwise):
    """The smallest whole number that is not below each element."""

    def forward(self, x: Array) -> Array:
        return np.ceil(x) if arrays.is_float(x) else arrays.copy(x)


@elementwise_op(NUMBERS, aliases="fix")
class Trunc(Stepwise):
    """Each element, rounded toward zero."""

    def forward(self, x: Array) -> Array:
        return np.trunc(x) if arrays.is_float(x) else arrays.copy(x)


@elementwise_op(FLOATS)
class Frac(Elementwise):
    """The fractional part of each element, which has the element's sign."""

    def forward(self, x: Array) -> Array:
        return x - np.trunc(x)

    def backward(self, grad: Value) -> Value:
        return grad


class Round(Stepwise):
    accepts = NUMBERS

    def forward(self, x: Array) -> Array:
        return np.rint(x) if arrays.is_float(x) else arrays.copy(x)


class RoundDecimals(Stepwise):
    def forward(self, x: Array, decimals: int) -> Array:
        return np.round(x, decimals)


@elementwise_op(NUMBERS, aliases="special.round")
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Each element, rounded to that many decimals; halves go to the even neighbour."""
    if decimals and not arrays.is_float(array_of("round", input)):
        raise RuntimeError(f"round: decimals={decimals} needs floats, but got {input.dtype}")
    return unary(RoundDecimals, input, decimals) if decimals else unary(Round, input)


@elementwise_op(ANY, autocast=FULL_ON_GPU)
class Reciprocal(Holomorphic):
    """One over each element."""

    def forward(self, x: Array) -> Array:
        return 1 / x

    def backward(self, grad: Value, output: Value) -> Value:
        return -grad * output * output


@elementwise_op(ANY)
class Sqrt(Holomorphic, forward=np.sqrt):
    """The square root of each element."""

    def backward(self, grad: Value, output: Value) -> Value:
        return grad / (2 * output)


@elementwise_op(ANY, autocast=FULL_ON_GPU)
class Rsqrt(Holomorphic):
    """One over the square root of each element."""

    def forward(self, x: Array) -> Array:
        return 1 / np.sqrt(x)

    def backward(self, grad: Value, output: Value) -> Value:
        return -0.5 * grad * output * output * output


@elementwise_op(ANY, autocast=FULL_ON_GPU)
class Exp(Holomorphic, forward=np.exp):
    """e to the power of each element."""

    def backward(self, grad: Value, output: Value) -> Value:
        return grad * output


@elementwise_op(ANY, aliases="special.exp2")
class Exp2(Holomorphic, forward=np.exp2):
    """2 to the power of each element."""

    def backward(self, grad: Value, output: Value) -> Value:
        return grad * output * math.log(2)


@elementwise_op(ANY, aliases="special.expm1", autocast=FULL_ON_GPU)
class Expm1(Holomorphic, forward=np.expm1):
    """exp(x) - 1, accurate near zero."""

    def backward(self, grad: Value, output: Value) -> Value:
        return grad * (output + 1)


@elementwise_op(ANY, autocast=FULL_ON_GPU)
class Log(Holomorphic, forward=np.log):
    """The natural logarithm of each element."""

    def backward(self, grad: Value, x: Value) -> Value:
        return grad / x


@elementwise_op(ANY, aliases="special.log1p", autocast=FULL_ON_GPU)
class Log1p(Holomorphic):
    """log(1 + x), accurate near zero."""

    def forward(self, x: Array) -> Array:
        if not arrays.is_complex(x):
            return np.log1p(x)
        # NumPy's loses the digits of a small complex number. This makes up for rounding 1 + x.
        total = 1 + x
        return np.log(total) + np.where(np.abs(x) < 0.5, (x - (total - 1)) / total, 0)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad / (x + 1)


@elementwise_op(ANY, autocast=FULL_ON_GPU)
class Log2(Holomorphic, forward=np.log2):
    """The logarithm to base 2 of each element."""

    def backward(self, grad: Value, x: Value) -> Value:
        return grad / (x * math.log(2))


@elementwise_op(ANY, autocast=FULL_ON_GPU)
class Log10(Holomorphic, forward=np.log10):
    """The logarithm to base 10 of each element."""

    def backward(self, grad: Value, x: Value) -> Value:
        return grad / (x * math.log(10))
