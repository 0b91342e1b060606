"""Mathematical functions of one tensor."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import Value
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.ops.arguments import array_of
from minifw.ops.elementwise import NUMBERS, Elementwise, unary

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Analytic(Elementwise):
    """A function whose values are floats even where its argument is whole."""

    converts_to_float = True


class Stepwise(Elementwise):
    """A function that is constant between its jumps."""

    def backward(self, grad: Value) -> Value:
        return Zeros.on(grad)


class Zeros(Stepwise):
    def forward(self, x: Array) -> Array:
        return np.zeros_like(x)


class Neg(Elementwise):
    accepts = NUMBERS
    exact_in_half = True

    def forward(self, x: Array) -> Array:
        return -x

    def backward(self, grad: Value) -> Value:
        return -grad


def neg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The negative of each element."""
    return unary(Neg, input, out=out)


class Sign(Stepwise):
    def forward(self, x: Array) -> Array:
        if x.dtype.kind in "bu":
            return (x != 0).astype(x.dtype)
        return (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)  # NumPy's sign of NaN is not 0


def sign(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """-1, 0 or 1 for each element."""
    return unary(Sign, input, out=out)


class Floor(Stepwise):
    accepts = NUMBERS

    def forward(self, x: Array) -> Array:
        return np.floor(x) if arrays.is_float(x) else x.copy()


def floor(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The largest whole number that is not above each element."""
    return unary(Floor, input, out=out)


class Ceil(Stepwise):
    accepts = NUMBERS

    def forward(self, x: Array) -> Array:
        return np.ceil(x) if arrays.is_float(x) else x.copy()


def ceil(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The smallest whole number that is not below each element."""
    return unary(Ceil, input, out=out)


class Trunc(Stepwise):
    accepts = NUMBERS

    def forward(self, x: Array) -> Array:
        return np.trunc(x) if arrays.is_float(x) else x.copy()


def trunc(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element, rounded toward zero."""
    return unary(Trunc, input, out=out)


class Round(Stepwise):
    accepts = NUMBERS

    def forward(self, x: Array, decimals: int) -> Array:
        return np.round(x, decimals) if arrays.is_float(x) else x.copy()


def round(input: Tensor, *, decimals: int = 0, out: Tensor | None = None) -> Tensor:
    """Each element, rounded to that many decimals; halves go to the even neighbour."""
    if decimals and not arrays.is_float(array_of("round", input)):
        raise RuntimeError(f"round: decimals={decimals} needs floats, but got {input.dtype}")
    return unary(Round, input, decimals, out=out)


class Reciprocal(Analytic):
    def forward(self, x: Array) -> Array:
        return 1 / x

    def backward(self, grad: Value, output: Value) -> Value:
        return -grad * output * output


def reciprocal(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """One over each element."""
    return unary(Reciprocal, input, out=out)


class Rsqrt(Analytic):
    def forward(self, x: Array) -> Array:
        return 1 / np.sqrt(x)

    def backward(self, grad: Value, output: Value) -> Value:
        return -0.5 * grad * output * output * output


def rsqrt(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """One over the square root of each element."""
    return unary(Rsqrt, input, out=out)


class Exp(Analytic):
    def forward(self, x: Array) -> Array:
        return np.exp(x)

    def backward(self, grad: Value, output: Value) -> Value:
        return grad * output


def exp(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """e to the power of each element."""
    return unary(Exp, input, out=out)


class Expm1(Analytic):
    def forward(self, x: Array) -> Array:
        return np.expm1(x)

    def backward(self, grad: Value, output: Value) -> Value:
        return grad * (output + 1)


def expm1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """exp(x) - 1, accurate near zero."""
    return unary(Expm1, input, out=out)


class Log(Analytic):
    def forward(self, x: Array) -> Array:
        return np.log(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad / x


def log(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The natural logarithm of each element."""
    return unary(Log, input, out=out)


class Log1p(Analytic):
    def forward(self, x: Array) -> Array:
        return np.log1p(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad / (x + 1)


def log1p(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """log(1 + x), accurate near zero."""
    return unary(Log1p, input, out=out)


class Log2(Analytic):
    def forward(self, x: Array) -> Array:
        return np.log2(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad / (x * math.log(2))


def log2(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The logarithm to base 2 of each element."""
    return unary(Log2, input, out=out)


class Log10(Analytic):
    def forward(self, x: Array) -> Array:
        return np.log10(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad / (x * math.log(10))


def log10(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The logarithm to base 10 of each element."""
    return unary(Log10, input, out=out)


class Sin(Analytic):
    def forward(self, x: Array) -> Array:
        return np.sin(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Cos.on(x)


def sin(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The sine of each element."""
    return unary(Sin, input, out=out)


class Cos(Analytic):
    def forward(self, x: Array) -> Array:
        return np.cos(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return -grad * Sin.on(x)


def cos(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The cosine of each element."""
    return unary(Cos, input, out=out)


class Tan(Analytic):
    def forward(self, x: Array) -> Array:
        return np.tan(x)

    def backward(self, grad: Value, output: Value) -> Value:
        return grad * (1 + output * output)


def tan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The tangent of each element."""
    return unary(Tan, input, out=out)


class Asin(Analytic):
    def forward(self, x: Array) -> Array:
        return np.arcsin(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Rsqrt.on(1 - x * x)


def asin(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse sine of each element."""
    return unary(Asin, input, out=out)


class Acos(Analytic):
    def forward(self, x: Array) -> Array:
        return np.arccos(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return -grad * Rsqrt.on(1 - x * x)


def acos(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse cosine of each element."""
    return unary(Acos, input, out=out)


class Atan(Analytic):
    def forward(self, x: Array) -> Array:
        return np.arctan(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad / (1 + x * x)


def atan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse tangent of each element."""
    return unary(Atan, input, out=out)


class Sinh(Analytic):
    def forward(self, x: Array) -> Array:
        return np.sinh(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Cosh.on(x)


def sinh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic sine of each element."""
    return unary(Sinh, input, out=out)


class Cosh(Analytic):
    def forward(self, x: Array) -> Array:
        return np.cosh(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Sinh.on(x)


def cosh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic cosine of each element."""
    return unary(Cosh, input, out=out)


class Erf(Analytic):
    def forward(self, x: Array) -> Array:
        return kernels.erf(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Exp.on(-x * x) * (2 / math.sqrt(math.pi))


def erf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The error function of each element."""
    return unary(Erf, input, out=out)
