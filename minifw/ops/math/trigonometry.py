"""Circular and hyperbolic functions. `tanh` is among the activations."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import Value
from minifw.backends.arrays import Array
from minifw.core.dtypes import ANY, FLOATS, REAL
from minifw.ops.base.arguments import check_tensors
from minifw.ops.base.autocast import FULL_ON_GPU, WIDEST_ON_GPU
from minifw.ops.base.elementwise import Elementwise, choose
from minifw.ops.math.arithmetic import mul
from minifw.ops.math.unary import Analytic, Holomorphic, Rsqrt
from minifw.ops.registry import elementwise_op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


@elementwise_op(ANY)
class Sin(Holomorphic, forward=np.sin):
    """The sine of each element."""

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Cos.on(x)


@elementwise_op(ANY)
class Cos(Holomorphic, forward=np.cos):
    """The cosine of each element."""

    def backward(self, grad: Value, x: Value) -> Value:
        return -grad * Sin.on(x)


@elementwise_op(ANY, autocast=FULL_ON_GPU)
class Tan(Holomorphic, forward=np.tan):
    """The tangent of each element."""

    def backward(self, grad: Value, output: Value) -> Value:
        return grad * (1 + output * output)


@elementwise_op(ANY, aliases="arcsin", autocast=FULL_ON_GPU)
class Asin(Holomorphic, forward=np.arcsin):
    """The inverse sine of each element."""

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Rsqrt.on(1 - x * x)


@elementwise_op(ANY, aliases="arccos", autocast=FULL_ON_GPU)
class Acos(Holomorphic, forward=np.arccos):
    """The inverse cosine of each element."""

    def backward(self, grad: Value, x: Value) -> Value:
        return -grad * Rsqrt.on(1 - x * x)


@elementwise_op(ANY, aliases="arctan")
class Atan(Holomorphic, forward=np.arctan):
    """The inverse tangent of each element."""

    def backward(self, grad: Value, x: Value) -> Value:
        return grad / (1 + x * x)


@elementwise_op(ANY, autocast=FULL_ON_GPU)
class Sinh(Holomorphic, forward=np.sinh):
    """The hyperbolic sine of each element."""

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Cosh.on(x)


@elementwise_op(ANY, autocast=FULL_ON_GPU)
class Cosh(Holomorphic, forward=np.cosh):
    """The hyperbolic cosine of each element."""

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Sinh.on(x)


@elementwise_op(ANY, aliases="arcsinh")
class Asinh(Holomorphic, forward=np.arcsinh):
    """The inverse hyperbolic sine of each element."""

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Rsqrt.on(x * x + 1)


@elementwise_op(ANY, aliases="arccosh")
class Acosh(Holomorphic, forward=np.arccosh):
    """The inverse hyperbolic cosine of each element."""

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Rsqrt.on(x - 1) * Rsqrt.on(x + 1)  # apart, for the right complex branch


@elementwise_op(ANY, aliases="arctanh")
class Atanh(Holomorphic, forward=np.arctanh):
    """The inverse hyperbolic tangent of each element."""

    def backward(self, grad: Value, x: Value) -> Value:
        return grad / (1 - x * x)


@elementwise_op(REAL, aliases="arctan2", autocast=WIDEST_ON_GPU)
class Atan2(Analytic):
    """The angle of the point (other, input), in [-π, π]."""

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


@elementwise_op(FLOATS)
class Hypot(Elementwise, forward=np.hypot):
    """sqrt(input² + other²), with no overflow in the squares."""

    def backward_x(self, grad: Value, x: Value, output: Value) -> Value:
        return grad * (x / output)

    def backward_y(self, grad: Value, y: Value, output: Value) -> Value:
        return grad * (y / output)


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
