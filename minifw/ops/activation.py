"""Activations: the elementwise functions that have fused kernels for value and gradient."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from minifw.autograd.graph import Value
from minifw.backends import kernels
from minifw.backends.arrays import Array
from minifw.ops.arguments import check_tensors, floats_of, number_of
from minifw.ops.elementwise import FLOATS, NUMBERS, Elementwise, select, unary
from minifw.ops.unary import Erf, Exp, Sign
from minifw.ops.writing import in_place, scalar_for

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Activation(Elementwise):
    """The kernels know the function by the op's name. `backward` is their gradient's reference."""

    accepts = FLOATS

    def forward(self, x: Array) -> Array:
        return kernels.activation(x, self.name)

    def fused_backward(self, grad: Array, saved: Array, *parameters: float) -> Array:
        return kernels.fused("activation_gradient", grad, saved, self.name, *parameters)


def _activate(op: type[Activation], input: Tensor, inplace: bool, *parameters: Any) -> Tensor:
    def function(x: Tensor) -> Tensor:
        return unary(op, x, *[number_of(op.name, "a parameter", p) for p in parameters])

    if not inplace:
        return function(input)
    function.__name__ = op.name
    return in_place(function)(input)


class Abs(Activation):
    accepts = NUMBERS
    exact_in_half = True

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Sign.on(x)


def abs(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The absolute value of each element."""
    return unary(Abs, input, out=out)


class Sqrt(Activation):
    converts_to_float = True

    def backward(self, grad: Value, output: Value) -> Value:
        return grad / (2 * output)


def sqrt(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The square root of each element."""
    return unary(Sqrt, input, out=out)


class Tanh(Activation):
    converts_to_float = True

    def backward(self, grad: Value, output: Value) -> Value:
        return grad * (1 - output * output)


def tanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic tangent of each element."""
    return unary(Tanh, input, out=out)


class Sigmoid(Activation):
    converts_to_float = True

    def backward(self, grad: Value, output: Value) -> Value:
        return grad * output * (1 - output)


def sigmoid(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 / (1 + exp(-x))."""
    return unary(Sigmoid, input, out=out)


class Relu(Activation):
    accepts = NUMBERS
    exact_in_half = True

    def backward(self, grad: Value, output: Value) -> Value:
        return select(output <= 0, 0, grad)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0)."""
    return _activate(Relu, input, True) if inplace else unary(Relu, input)


class LeakyRelu(Activation):
    def forward(self, x: Array, slope: float) -> Array:
        return kernels.activation(x, self.name, slope)

    def backward(self, grad: Value, x: Value, slope: float) -> Value:
        return select(x > 0, grad, grad * slope)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where it is positive, else negative_slope * x."""
    return _activate(LeakyRelu, input, inplace, negative_slope)


class Hardtanh(Activation):
    accepts = NUMBERS
    exact_in_half = True

    def forward(self, x: Array, low: float, high: float) -> Array:
        return kernels.activation(x, self.name, low, high)

    def backward(self, grad: Value, x: Value, low: float, high: float) -> Value:
        return select((x <= low) | (x >= high), 0, grad)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """x, clamped to [min_val, max_val]."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val {min_val} is above max_val {max_val}")
    check_tensors("hardtanh", input)
    bounds = [scalar_for("hardtanh", bound, input.dtype) for bound in (min_val, max_val)]
    if min_val < 0 and not input.dtype.is_signed:
        raise RuntimeError(
            f"hardtanh: {input.dtype._name} cannot have the negative bound {min_val}"
        )
    return _activate(Hardtanh, input, inplace, *bounds)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """x, clamped to [0, 6]."""
    return hardtanh(input, 0, 6, inplace)


class Elu(Activation):
    def forward(self, x: Array, alpha: float) -> Array:
        return kernels.activation(x, self.name, alpha)

    def backward(self, grad: Value, x: Value, alpha: float) -> Value:
        positive = x > 0
        return select(positive, grad, grad * alpha * Exp.on(select(positive, 0, x)))


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, else alpha * (exp(x) - 1)."""
    return _activate(Elu, input, inplace, alpha)


class Gelu(Activation):
    def backward(self, grad: Value, x: Value) -> Value:
        probability = 0.5 + 0.5 * Erf.on(x * math.sqrt(0.5))
        density = Exp.on(-0.5 * x * x) / math.sqrt(2 * math.pi)
        return grad * (probability + x * density)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x times the normal distribution function of x, or its approximation by `"tanh"`."""
    if approximate == "none":
        return unary(Gelu, input)
    if approximate != "tanh":
        raise RuntimeError(f"gelu: approximate is 'none' or 'tanh', not {approximate!r}")
    x = input.float() if floats_of("gelu", input).itemsize == 2 else input
    return (x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))).to(input.dtype)


class Silu(Activation):
    def backward(self, grad: Value, x: Value) -> Value:
        gate = Sigmoid.on(x)
        return grad * gate * (1 + x * (1 - gate))


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x * sigmoid(x)."""
    return _activate(Silu, input, inplace)


class Softplus(Activation):
    def forward(self, x: Array, beta: float, threshold: float) -> Array:
        return kernels.activation(x, self.name, beta, threshold)

    def backward(self, grad: Value, x: Value, beta: float, threshold: float) -> Value:
        return select(x * beta > threshold, grad, grad * Sigmoid.on(x * beta))


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta * x)) / beta, or x itself where beta * x is above the threshold."""
    return _activate(Softplus, input, False, beta, threshold)


def logsigmoid(input: Tensor) -> Tensor:
    """log(sigmoid(x)), accurate in both tails."""
    return softplus(input, beta=-1.0, threshold=40.0)
