"""Circular and hyperbolic functions. `tanh` is among the activations."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import Value
from minifw.backends.arrays import Array
from minifw.ops.arguments import check_tensors
from minifw.ops.arithmetic import mul
from minifw.ops.autocasting import autocasts, full, widest
from minifw.ops.elementwise import FLOATS, Elementwise, binary, select, unary
from minifw.ops.unary import Analytic, Rsqrt

if TYPE_CHECKING:
    from minifw._tensor import Tensor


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


@autocasts(cuda=full)
def tan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The tangent of each element."""
    return unary(Tan, input, out=out)


class Asin(Analytic):
    def forward(self, x: Array) -> Array:
        return np.arcsin(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Rsqrt.on(1 - x * x)


@autocasts(cuda=full)
def asin(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse sine of each element."""
    return unary(Asin, input, out=out)


class Acos(Analytic):
    def forward(self, x: Array) -> Array:
        return np.arccos(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return -grad * Rsqrt.on(1 - x * x)


@autocasts(cuda=full)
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


@autocasts(cuda=full)
def sinh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic sine of each element."""
    return unary(Sinh, input, out=out)


class Cosh(Analytic):
    def forward(self, x: Array) -> Array:
        return np.cosh(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Sinh.on(x)


@autocasts(cuda=full)
def cosh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic cosine of each element."""
    return unary(Cosh, input, out=out)


class Asinh(Analytic):
    def forward(self, x: Array) -> Array:
        return np.arcsinh(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Rsqrt.on(x * x + 1)


def asinh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic sine of each element."""
    return unary(Asinh, input, out=out)


class Acosh(Analytic):
    def forward(self, x: Array) -> Array:
        return np.arccosh(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Rsqrt.on(x * x - 1)


def acosh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic cosine of each element."""
    return unary(Acosh, input, out=out)


class Atanh(Analytic):
    def forward(self, x: Array) -> Array:
        return np.arctanh(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad / (1 - x * x)


def atanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic tangent of each element."""
    return unary(Atanh, input, out=out)


class Atan2(Analytic):
    def forward(self, y: Array, x: Array) -> Array:
        return np.arctan2(y, x)

    def backward_y(self, grad: Value, y: Value, x: Value) -> Value:
        return grad * x / _squared_radius(x, y)

    def backward_x(self, grad: Value, y: Value, x: Value) -> Value:
        return -grad * y / _squared_radius(x, y)


def _squared_radius(x: Value, y: Value) -> Value:
    """Infinite at the origin, where the angle gets no gradient."""
    squared = x * x + y * y
    return select(squared == 0, math.inf, squared)


@autocasts(cuda=widest)
def atan2(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The angle of the point (other, input), in [-π, π]."""
    check_tensors("atan2", input, other)
    return binary(Atan2, input, other, out)


class Hypot(Elementwise):
    accepts = FLOATS

    def forward(self, x: Array, y: Array) -> Array:
        return np.hypot(x, y)

    def backward_x(self, grad: Value, x: Value, output: Value) -> Value:
        return grad * (x / output)

    def backward_y(self, grad: Value, y: Value, output: Value) -> Value:
        return grad * (y / output)


def hypot(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """sqrt(input² + other²), with no overflow in the squares."""
    check_tensors("hypot", input, other)
    return binary(Hypot, input, other, out)


def deg2rad(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Degrees, in radians."""
    check_tensors("deg2rad", input)
    return mul(input, math.pi / 180, out=out)


def rad2deg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Radians, in degrees."""
    check_tensors("rad2deg", input)
    return mul(input, 180 / math.pi, out=out)
