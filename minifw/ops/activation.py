"""Activations: those that are ops of their own, and those built on them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw import dtypes
from minifw.autograd.graph import Value
from minifw.backends import kernels
from minifw.backends.arrays import Array, is_half
from minifw.ops.arguments import (
    array_of,
    axis_of,
    check_numeric,
    check_same_dtype,
    check_tensors,
    floats_of,
    number_of,
)
from minifw.ops.autocasting import autocasts, full, low
from minifw.ops.elementwise import FLOATS, NUMBERS, Elementwise, binary, select, unary
from minifw.ops.unary import Exp, Expm1, abs
from minifw.ops.writing import in_place, scalar_for

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Activation(Elementwise):
    """A function of one tensor of floats, and of any parameters."""

    accepts = FLOATS


def _run(name: str, function: Callable[[Tensor], Tensor], input: Tensor, inplace: bool) -> Tensor:
    if not inplace:
        return function(input)

    def named(x: Tensor) -> Tensor:
        return function(x)

    named.__name__ = name
    return in_place(named)(input)


def _activate(op: type[Elementwise], input: Tensor, inplace: bool, *parameters: Any) -> Tensor:
    numbers = [number_of(op.name, "a parameter", parameter) for parameter in parameters]
    return _run(op.name, lambda x: unary(op, x, *numbers), input, inplace)


def _compose(
    name: str, formula: Callable[[Tensor], Tensor], input: Tensor, inplace: bool = False
) -> Tensor:
    """An activation made of several ops. A half type is rounded once, after the last."""
    if floats_of(name, input).itemsize == 2:
        return _run(name, lambda x: formula(x.float()).to(x.dtype), input, inplace)
    return _run(name, formula, input, inplace)


def per_channel(op: str, name: str, values: Tensor, input: Tensor) -> Tensor:
    """A view of one value for each channel (axis 1), or one for all, that broadcasts to `input`."""
    channels = input.shape[1] if input.ndim > 1 else 1
    if values.ndim > 1 or values.numel() not in (1, channels):
        raise RuntimeError(
            f"{op}: {name} must have shape [{channels}], a value for each channel (axis 1) of the "
            f"input {list(input.shape)}, or be a single value, but is {list(values.shape)}"
        )
    return values.reshape(() if values.numel() == 1 else (channels, *[1] * (input.ndim - 2)))


class TanhSlope(Activation):
    """1 - y², as factors that keep their digits where y is near 1."""

    def forward(self, y: Array) -> Array:
        return (1 - y) * (1 + y)

    def backward(self, grad: Value, y: Value) -> Value:
        return grad * (-2 * y)


class Tanh(Activation):
    converts_to_float = True

    def forward(self, x: Array) -> Array:
        return np.tanh(x)

    def backward(self, grad: Value, output: Value) -> Value:
        return grad * TanhSlope.on(output)


def tanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic tangent of each element."""
    return unary(Tanh, input, out=out)


class Sigmoid(Activation):
    converts_to_float = True

    def forward(self, x: Array) -> Array:
        return 1 / (1 + np.exp(-x))

    def backward(self, grad: Value, output: Value) -> Value:
        return grad * output * (1 - output)


def sigmoid(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 / (1 + exp(-x))."""
    return unary(Sigmoid, input, out=out)


class Relu(Activation):
    accepts = NUMBERS
    exact_in_half = True

    def forward(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def backward(self, grad: Value, output: Value) -> Value:
        return select(output <= 0, 0, grad)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0)."""
    return _activate(Relu, input, True) if inplace else unary(Relu, input)


class LeakyRelu(Activation):
    def forward(self, x: Array, slope: Array) -> Array:
        return np.where(x > 0, x, x * slope)

    def backward(self, grad: Value, x: Value, slope: Value) -> Value:
        return select(x > 0, grad, grad * slope)

    def backward_slope(self, grad: Value, x: Value) -> Value:
        return select(x > 0, 0, grad * x)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where it is positive, else negative_slope * x."""
    return _activate(LeakyRelu, input, inplace, negative_slope)


@autocasts(cpu=low, cuda=low)
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` with a learnable slope: one for each channel (axis 1), or one for all."""
    check_tensors("prelu", input, weight)
    check_same_dtype("prelu", input=input, weight=weight)
    return binary(LeakyRelu, input, per_channel("prelu", "weight", weight, input))


class Threshold(Elementwise):
    accepts = NUMBERS

    def forward(self, x: Array, threshold: float, value: float) -> Array:
        return np.where(x <= threshold, value, x)

    def backward(self, grad: Value, x: Value, threshold: float) -> Value:
        return select(x <= threshold, 0, grad)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """x where it is above the threshold, else `value`."""
    check_tensors("threshold", input)
    compared_in = dtypes.float32 if is_half(input._array) else input.dtype
    bound = scalar_for("threshold", threshold, compared_in)
    return _activate(Threshold, input, inplace, bound, scalar_for("threshold", value, input.dtype))


class Hardtanh(Activation):
    accepts = NUMBERS

    def forward(self, x: Array, low: float, high: float) -> Array:
        return np.minimum(np.maximum(x, low), high)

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


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """x / 6 + 1 / 2, clamped to [0, 1]."""
    return _compose("hardsigmoid", lambda x: (hardtanh(x, -3, 3) + 3) / 6, input, inplace)


class Hardswish(Activation):
    def forward(self, x: Array) -> Array:
        return x * ((np.clip(x, -3, 3) + 3) / 6)

    def backward(self, grad: Value, x: Value) -> Value:
        return select(x <= -3, 0, select(x >= 3, grad, grad * (x / 3 + 0.5)))


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * hardsigmoid(x)."""
    return _activate(Hardswish, input, inplace)


class Elu(Activation):
    def forward(self, x: Array, alpha: float) -> Array:
        return np.where(x > 0, x, alpha * np.expm1(x))

    def backward(self, grad: Value, x: Value, alpha: float) -> Value:
        positive = x > 0
        return select(positive, grad, grad * alpha * Exp.on(select(positive, 0, x)))


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, else alpha * (exp(x) - 1)."""
    return _activate(Elu, input, inplace, alpha)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`elu`, with the alpha and the scale that preserve a mean of 0 and a variance of 1."""
    alpha, scale = 1.6732632423543772, 1.0507009873554805
    return _compose("selu", lambda x: scale * elu(x, alpha), input, inplace)


class Celu(Elementwise):
    """`Elu` with a rate inside the exponential, and an alpha that may be a tensor."""

    accepts = FLOATS

    def forward(self, x: Array, alpha: Array, rate: float) -> Array:
        return np.where(x > 0, x, alpha * np.expm1(x * rate))

    def backward_x(self, grad: Value, x: Value, alpha: Value, rate: float) -> Value:
        positive = x > 0
        return select(positive, grad, grad * (alpha * rate) * Exp.on(select(positive, 0, x) * rate))

    def backward_alpha(self, grad: Value, x: Value, rate: float) -> Value:
        return grad * Expm1.on(select(x > 0, 0, x) * rate)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, else alpha * (exp(x / alpha) - 1)."""
    if (alpha := number_of("celu", "alpha", alpha)) == 0:
        raise RuntimeError("celu: ZeroDivisionError: alpha cannot be 0")
    return _activate(Celu, input, inplace, alpha, 1 / alpha)


def _normal_density(x: Value) -> Value:
    return Exp.on(-0.5 * x * x) / math.sqrt(2 * math.pi)


class NormalCdf(Activation):
    """By erfc, since 1 + erf would cancel in the lower tail."""

    def forward(self, x: Array) -> Array:
        return 0.5 * kernels.erfc(x * -math.sqrt(0.5))

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * _normal_density(x)


class Gelu(Activation):
    def forward(self, x: Array) -> Array:
        return x * NormalCdf.on(x)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * (NormalCdf.on(x) + x * _normal_density(x))


class GeluTanh(Activation):
    """(1 + tanh(z)) / 2 is sigmoid(2z), which does not cancel in the lower tail."""

    _LINEAR = math.sqrt(8 / math.pi)
    _CUBIC = 0.044715 * _LINEAR

    def forward(self, x: Array) -> Array:
        return x * Sigmoid.on(x * (self._LINEAR + self._CUBIC * x * x))

    def backward(self, grad: Value, x: Value) -> Value:
        logit = x * (self._LINEAR + self._CUBIC * x * x)
        gate, shut = Sigmoid.on(logit), Sigmoid.on(-logit)
        return grad * gate * (1 + shut * x * (self._LINEAR + 3 * self._CUBIC * x * x))


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x times the normal distribution function of x, or its approximation by `"tanh"`."""
    if approximate not in ("none", "tanh"):
        raise RuntimeError(f"gelu: approximate is 'none' or 'tanh', not {approximate!r}")
    return unary(Gelu if approximate == "none" else GeluTanh, input)


class Silu(Activation):
    def forward(self, x: Array) -> Array:
        return x * Sigmoid.on(x)

    def backward(self, grad: Value, x: Value) -> Value:
        gate = Sigmoid.on(x)
        return grad * gate * (1 + x * (1 - gate))


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x * sigmoid(x)."""
    return _activate(Silu, input, inplace)


class Softplus(Activation):
    def forward(self, x: Array, beta: float, threshold: float) -> Array:
        z = x * beta
        return np.where(z > threshold, x, (np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))) / beta)

    def backward(self, grad: Value, x: Value, beta: float, threshold: float) -> Value:
        return select(x * beta > threshold, grad, grad * Sigmoid.on(x * beta))


@autocasts(cuda=full)
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta * x)) / beta, or x itself where beta * x is above the threshold."""
    return _activate(Softplus, input, False, beta, threshold)


def logsigmoid(input: Tensor) -> Tensor:
    """log(sigmoid(x)), accurate in both tails."""
    return softplus(input, beta=-1.0, threshold=40.0)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * tanh(softplus(x))."""
    return _compose("mish", lambda x: x * tanh(softplus(x)), input, inplace)


def softsign(input: Tensor) -> Tensor:
    """x / (1 + |x|)."""
    check_numeric("softsign", input)
    floats = input if input.is_floating_point() else input * 1.0
    return _compose("softsign", lambda x: x / (1 + abs(x)), floats)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of the input along `dim`, times the sigmoid of the second half."""
    shape = array_of("glu", input).shape
    axis = axis_of("glu", dim, len(shape))
    if not shape or shape[axis] % 2:
        raise RuntimeError(f"glu: dimension {dim} of shape {list(shape)} cannot be halved")
    half = shape[axis] // 2
    return _compose(
        "glu", lambda x: x.narrow(axis, 0, half) * sigmoid(x.narrow(axis, half, half)), input
    )


relu_ = in_place(relu)
leaky_relu_ = in_place(leaky_relu)
threshold_ = in_place(threshold)
hardtanh_ = in_place(hardtanh)
elu_ = in_place(elu)
selu_ = in_place(selu)
celu_ = in_place(celu)
