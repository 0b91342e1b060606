"""The distribution functions of the normal and the gamma distribution."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from minifw.autograd.graph import Value
from minifw.backends import kernels
from minifw.backends.arrays import Array
from minifw.core.dtypes import FLOATS
from minifw.ops.base.arguments import check_tensors
from minifw.ops.base.elementwise import Elementwise, choose, promoted
from minifw.ops.math.special import Erfcx, Lgamma, Xlogy, special_op
from minifw.ops.math.unary import Analytic, Exp
from minifw.ops.registry import elementwise_op

if TYPE_CHECKING:
    from minifw._tensor import Tensor

_PEAK = 1 / math.sqrt(2 * math.pi)  # of the normal density


@special_op()
class Ndtr(Analytic, forward=kernels.ndtr):
    """The probability that a standard normal variable is below each element."""

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Exp.on(x * x / -2) * _PEAK


@special_op()
class LogNdtr(Analytic, forward=kernels.log_ndtr):
    """The logarithm of `ndtr`, accurate in both tails."""

    def backward(self, grad: Value, x: Value) -> Value:
        # The density over `ndtr`. Below 0 both underflow, so their common factor is left out.
        above, below = choose(x > 0, x, 0), choose(x > 0, 0, x)
        scaled = Erfcx.on(below * -math.sqrt(0.5)) / 2
        return grad * _PEAK * Exp.on(above * above / -2) / choose(x > 0, Ndtr.on(x), scaled)


@special_op()
class Ndtri(Analytic, forward=kernels.ndtri):
    """The inverse of `ndtr`: the quantiles of the standard normal distribution."""

    def backward(self, grad: Value, output: Value) -> Value:
        return grad * Exp.on(output * output / 2) / _PEAK


class Igamma(Elementwise):
    accepts = FLOATS

    def forward(self, a: Array, x: Array, upper: bool) -> Array:
        return kernels.incomplete_gamma(a, x, upper)

    def backward_a(self, grad: Value) -> Value:
        raise NotImplementedError("igamma: has no derivative for its first argument; detach that")

    def backward_x(self, grad: Value, a: Value, x: Value, upper: bool) -> Value:
        return (-grad if upper else grad) * Exp.on(Xlogy.on(a - 1, x) - x - Lgamma.on(a))


@elementwise_op(FLOATS, aliases="special.gammainc")
def igamma(input: Tensor, other: Tensor) -> Tensor:
    """The regularised lower incomplete gamma function, of shape `input`, up to `other`."""
    check_tensors("igamma", input, other)
    return promoted(Igamma, [input, other], False)


@elementwise_op(FLOATS, aliases="special.gammaincc")
def igammac(input: Tensor, other: Tensor) -> Tensor:
    """1 - igamma(input, other), accurate where that is small."""
    check_tensors("igammac", input, other)
    return promoted(Igamma, [input, other], True)
