"""Circular and hyperbolic functions. `tanh` is among the activations."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import Value
from minifw.backends.arrays import Array
from minifw.core.dtypes import ANY, COMPLEX, FLOATS
from minifw.ops.base.arguments import check_tensors
from minifw.ops.base.autocast import FULL_ON_GPU, WIDEST_ON_GPU
from minifw.ops.base.elementwise import Elementwise, binary, choose, unary
from minifw.ops.math.arithmetic import mul
from minifw.ops.math.unary import Analytic, Holomorphic, Rsqrt
from minifw.ops.registry import elementwise_op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Sin(Holomorphic):
    def forward(self, x: Array) -> Array:
        return np.sin(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Cos.on(x)


@elementwise_op(ANY + COMPLEX)
def sin(input: Tensor) -> Tensor:
    """The sine of each element."""
    return unary(Sin, input)


class Cos(Holomorphic):
    def forward(self, x: Array) -> Array:
        return np.cos(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return -grad * Sin.on(x)


@elementwise_op(ANY + COMPLEX)
def cos(input: Tensor) -> Tensor:
    """The cosine of each element."""
    return unary(Cos, input)


class Tan(Holomorphic):
    def forward(self, x: Array) -> Array:
        return np.tan(x)

    def backward(self, grad: Value, output: Value) -> Value:
        return grad * (1 + output * output)


@elementwise_op(ANY + COMPLEX, autocast=FULL_ON_GPU)
def tan(input: Tensor) -> Tensor:
    """The tangent of each element."""
    return unary(Tan, input)


class Asin(Holomorphic):
    def forward(self, x: Array) -> Array:
        return np.arcsin(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Rsqrt.on(1 - x * x)


@elementwise_op(ANY + COMPLEX, aliases="arcsin", autocast=FULL_ON_GPU)
def asin(input: Tensor) -> Tensor:
    """The inverse sine of each element."""
    return unary(Asin, input)


class Acos(Holomorphic):
    def forward(self, x: Array) -> Array:
        return np.arccos(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return -grad * Rsqrt.on(1 - x * x)


@elementwise_op(ANY + COMPLEX, aliases="arccos", autocast=FULL_ON_GPU)
def acos(input: Tensor) -> Tensor:
    """The inverse cosine of each element."""
    return unary(Acos, input)


class Atan(Holomorphic):
    def forward(self, x: Array) -> Array:
        return np.arctan(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad / (1 + x * x)


@elementwise_op(ANY + COMPLEX, aliases="arctan")
def atan(input: Tensor) -> Tensor:
    """The inverse tangent of each element."""
    return unary(Atan, input)


class Sinh(Holomorphic):
    def forward(self, x: Array) -> Array:
        return np.sinh(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Cosh.on(x)


@elementwise_op(ANY + COMPLEX, autocast=FULL_ON_GPU)
def sinh(input: Tensor) -> Tensor:
    """The hyperbolic sine of each element."""
    return unary(Sinh, input)


class Cosh(Holomorphic):
    def forward(self, x: Array) -> Array:
        return np.cosh(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Sinh.on(x)


@elementwise_op(ANY + COMPLEX, autocast=FULL_ON_GPU)
def cosh(input: Tensor) -> Tensor:
    """The hyperbolic cosine of each element."""
    return unary(Cosh, input)


class Asinh(Holomorphic):
    def forward(self, x: Array) -> Array:
        return np.arcsinh(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Rsqrt.on(x * x + 1)


@elementwise_op(ANY + COMPLEX, aliases="arcsinh")
def asinh(input: Tensor) -> Tensor:
    """The inverse hyperbolic sine of each element."""
    return unary(Asinh, input)


class Acosh(Holomorphic):
    def forward(self, x: Array) -> Array:
        return np.arccosh(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Rsqrt.on(x - 1) * Rsqrt.on(x + 1)  # apart, for the right complex branch


@elementwise_op(ANY + COMPLEX, aliases="arccosh")
def acosh(input: Tensor) -> Tensor:
    """The inverse hyperbolic cosine of each element."""
    return unary(Acosh, input)


class Atanh(Holomorphic):
    def forward(self, x: Array) -> Array:
        return np.arctanh(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad / (1 - x * x)


@elementwise_op(ANY + COMPLEX, aliases="arctanh")
def atanh(input: Tensor) -> Tensor:
    """The inverse hyperbolic tangent of each element."""
    return unary(Atanh, input)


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
    return choose(squared == 0, math.inf, squared)


@elementwise_op(ANY, aliases="arctan2", autocast=WIDEST_ON_GPU)
def atan2(input: Tensor, other: Tensor) -> Tensor:
    """The angle of the point (other, input), in [-π, π]."""
    check_tensors("atan2", input, other)
    return binary(Atan2, input, other)


class Hypot(Elementwise):
    accepts = FLOATS

    def forward(self, x: Array, y: Array) -> Array:
        return np.hypot(x, y)

    def backward_x(self, grad: Value, x: Value, output: Value) -> Value:
        return grad * (x / output)

    def backward_y(self, grad: Value, y: Value, output: Value) -> Value:
        return grad * (y / output)


@elementwise_op(FLOATS)
def hypot(input: Tensor, other: Tensor) -> Tensor:
    """sqrt(input² + other²), with no overflow in the squares."""
    check_tensors("hypot", input, other)
    return binary(Hypot, input, other)


@elementwise_op(ANY)
def deg2rad(input: Tensor) -> Tensor:
    """Degrees, in radians."""
    check_tensors("deg2rad", input)
    return mul(input, math.pi / 180)


@elementwise_op(ANY)
def rad2deg(input: Tensor) -> Tensor:
    """Radians, in degrees."""
    check_tensors("rad2deg", input)
    return mul(input, 180 / math.pi)
