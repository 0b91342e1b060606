"""Activations: those that are ops of their own, and those built on them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import Value, widen
from minifw.backends import kernels
from minifw.backends.arrays import Array, is_half
from minifw.core import dtypes
from minifw.core.dtypes import ANY, COMPLEX, FLOATS, NUMBERS
from minifw.ops.base.arguments import (
    array_of,
    axis_of,
    check_numeric,
    check_same_dtype,
    check_tensors,
    floating,
    number_of,
)
from minifw.ops.base.autocast import FULL_ON_GPU, HALF
from minifw.ops.base.casting import cast
from minifw.ops.base.elementwise import Elementwise, binary, choose, unary
from minifw.ops.base.overwriting import overwrite
from minifw.ops.base.writing import scalar_for
from minifw.ops.math.unary import Exp, Expm1
from minifw.ops.registry import elementwise_op, op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Activation(Elementwise):
    """A function of one tensor of floats, and of any parameters."""

    accepts = FLOATS


def _activate(op: type[Elementwise], input: Tensor, inplace: bool, *parameters: Any) -> Tensor:
    numbers = [number_of(op.name, "a parameter", parameter) for parameter in parameters]
    if inplace:
        return overwrite(f"{op.name}_", functools.partial(unary, op), input, *numbers)
    return unary(op, input, *numbers)


def _compose(
    name: str, formula: Callable[[Tensor], Tensor], input: Tensor, inplace: bool = False
) -> Tensor:
    """An activation made of several ops. A half type is rounded once, after the last."""
    if inplace:
        return overwrite(f"{name}_", functools.partial(_compose, name, formula), input)
    return cast(formula(widen(floating(name, input))), input.dtype)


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

    holomorphic = True

    def forward(self, y: Array) -> Array:
        return (1 - y) * (1 + y)

    def backward(self, grad: Value, y: Value) -> Value:
        return grad * (-2 * y)


@elementwise_op(ANY, aliases="F.tanh")
class Tanh(Activation, forward=np.tanh):
    """The hyperbolic tangent of each element."""

    holomorphic = True
    converts_to_float = True

    def backward(self, grad: Value, output: Value) -> Value:
        return grad * TanhSlope.on(output)


@elementwise_op(ANY, aliases="F.sigmoid special.expit")
class Sigmoid(Activation):
    """1 / (1 + exp(-x))."""

    holomorphic = True
    converts_to_float = True

    def forward(self, x: Array) -> Array:
        return 1 / (1 + np.exp(-x))

    def backward(self, grad: Value, output: Value) -> Value:
        return grad * output * (1 - output)


class Relu(Activation):
    accepts = NUMBERS
    exact_in_half = True

    def forward(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def backward(self, grad: Value, output: Value) -> Value:
        return choose(output <= 0, 0, grad)


@op(NUMBERS, aliases="F.relu F.relu_", method=True, in_place=True)
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0)."""
    return _activate(Relu, input, True) if inplace else unary(Relu, input)


class LeakyRelu(Activation):
    def forward(self, x: Array, slope: Array) -> Array:
        return np.where(x > 0, x, x * slope)

    def backward(self, grad: Value, x: Value, slope: Value) -> Value:
        return choose(x > 0, grad, grad * slope)

    def backward_slope(self, grad: Value, x: Value) -> Value:
        return choose(x > 0, 0, grad * x)


@op(FLOATS, home="F", in_place=True)
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where it is positive, else negative_slope * x."""
    return _activate(LeakyRelu, input, inplace, negative_slope)


@op(FLOATS, aliases="F.prelu", method=True, autocast=HALF)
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
        return choose(x <= threshold, 0, grad)


@op(NUMBERS, aliases="F.threshold F.threshold_", in_place=True)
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
        return choose((x <= low) | (x >= high), 0, grad)


@op(NUMBERS, home="F", in_place=True)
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


@op(NUMBERS, home="F")
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """x, clamped to [0, 6]."""
    return hardtanh(input, 0, 6, inplace)


@op(FLOATS, home="F")
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """x / 6 + 1 / 2, clamped to [0, 1]."""
    return _compose("hardsigmoid", lambda x: (hardtanh(x, -3, 3) + 3) / 6, input, inplace)


class Hardswish(Activation):
    def forward(self, x: Array) -> Array:
        return x * ((np.clip(x, -3, 3) + 3) / 6)

    def backward(self, grad: Value, x: Value) -> Value:
        return choose(x <= -3, 0, choose(x >= 3, grad, grad * (x / 3 + 0.5)))


@op(FLOATS, home="F")
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * hardsigmoid(x)."""
    return _activate(Hardswish, input, inplace)


class Elu(Activation):
    def forward(self, x: Array, alpha: float) -> Array:
        return np.where(x > 0, x, alpha * np.expm1(x))

    def backward(self, grad: Value, x: Value, alpha: float) -> Value:
        positive = x > 0
        return choose(positive, grad, grad * alpha * Exp.on(choose(positive, 0, x)))


@op(FLOATS, home="F", in_place=True)
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, else alpha * (exp(x) - 1)."""
    return _activate(Elu, input, inplace, alpha)


@op(FLOATS, aliases="F.selu F.selu_", in_place=True)
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`elu`, with the alpha and the scale that preserve a mean of 0 and a variance of 1."""
    alpha, scale = 1.6732632423543772, 1.0507009873554805
    return _compose("selu", lambda x: scale * elu(x, alpha), input, inplace)


class Celu(Activation):
    """`Elu` with a rate inside the exponential, and an alpha that may be a tensor."""

    def forward(self, x: Array, alpha: Array, rate: float) -> Array:
        return np.where(x > 0, x, alpha * np.expm1(x * rate))

    def backward_x(self, grad: Value, x: Value, alpha: Value, rate: float) -> Value:
        positive = x > 0
        return choose(positive, grad, grad * (alpha * rate) * Exp.on(choose(positive, 0, x) * rate))

    def backward_alpha(self, grad: Value, x: Value, rate: float) -> Value:
        return grad * Expm1.on(choose(x > 0, 0, x) * rate)


@op(FLOATS, aliases="F.celu F.celu_", in_place=True)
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


@op(FLOATS, home="F")
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x times the normal distribution function of x, or its approximation by `"tanh"`."""
    if approximate not in ("none", "tanh"):
        raise RuntimeError(f"gelu: approximate is 'none' or 'tanh', not {approximate!r}")
    return unary(Gelu if approximate == "none" else GeluTanh, input)


class Silu(Activation):
    holomorphic = True

    def forward(self, x: Array) -> Array:
        return x * Sigmoid.on(x)

    def backward(self, grad: Value, x: Value) -> Value:
        gate = Sigmoid.on(x)
        return grad * gate * (1 + x * (1 - gate))


@op(FLOATS + COMPLEX, home="F")
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x * sigmoid(x)."""
    return _activate(Silu, input, inplace)


class Softplus(Activation):
    def forward(self, x: Array, beta: float, threshold: float) -> Array:
        z = x * beta
        return np.where(z > threshold, x, (np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))) / beta)

    def backward(self, grad: Value, x: Value, beta: float, threshold: float) -> Value:
        return choose(x * beta > threshold, grad, grad * Sigmoid.on(x * beta))


@op(FLOATS, home="F", autocast=FULL_ON_GPU)
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta * x)) / beta, or x itself where beta * x is above the threshold."""
    return _activate(Softplus, input, False, beta, threshold)


@op(FLOATS, home="F")
def logsigmoid(input: Tensor) -> Tensor:
    """log(sigmoid(x)), accurate in both tails."""
    return softplus(input, beta=-1.0, threshold=40.0)


@op(FLOATS, home="F")
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * tanh(softplus(x))."""
    return _compose("mish", lambda x: x * softplus(x).tanh(), input, inplace)


@op(NUMBERS + COMPLEX, home="F")
def softsign(input: Tensor) -> Tensor:
    """x / (1 + |x|)."""
    check_numeric("softsign", input)
    floats = input if input.dtype._is_inexact else input * 1.0
    return cast((x := widen(floats)) / (1 + x.abs()), floats.dtype)


@op(FLOATS, home="F")
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of the input along `dim`, times the sigmoid of the second half."""
    shape = array_of("glu", input).shape
    axis = axis_of("glu", dim, len(shape))
    if not shape or shape[axis] % 2:
        raise RuntimeError(f"glu: dimension {dim} of shape {list(shape)} cannot be halved")
    half = shape[axis] // 2
    return _compose(
        "glu", lambda x: x.narrow(axis, 0, half) * x.narrow(axis, half, half).sigmoid(), input
    )
