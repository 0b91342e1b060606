"""Modified Bessel functions of the first kind."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minifw.autograd.graph import Value
from minifw.backends import kernels
from minifw.backends.arrays import Array
from minifw.core.dtypes import REAL
from minifw.ops.base.elementwise import unary
from minifw.ops.math.special import special_op
from minifw.ops.math.unary import Analytic, Sign
from minifw.ops.registry import elementwise_op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class BesselI(Analytic):
    def forward(self, x: Array, order: int, scaled: bool) -> Array:
        return kernels.bessel_i(x, order, scaled)

    def backward(self, grad: Value, x: Value, output: Value, order: int, scaled: bool) -> Value:
        # The mean of the two neighbouring orders, which needs no division by x.
        slope = BesselI.on(x, order + 1, scaled)
        if order:
            slope = slope / 2 + BesselI.on(x, order - 1, scaled) / 2
        return grad * (slope - Sign.on(x) * output if scaled else slope)


@elementwise_op(REAL, aliases="special.i0 special.modified_bessel_i0")
def i0(input: Tensor) -> Tensor:
    """The modified Bessel function of the first kind and order 0."""
    return unary(BesselI, input, 0, False)


@special_op()
def i0e(input: Tensor) -> Tensor:
    """exp(-|x|)·i0(x), also where the second would overflow."""
    return unary(BesselI, input, 0, True)


@special_op(aliases="modified_bessel_i1")
def i1(input: Tensor) -> Tensor:
    """The modified Bessel function of the first kind and order 1."""
    return unary(BesselI, input, 1, False)


@special_op()
def i1e(input: Tensor) -> Tensor:
    """exp(-|x|)·i1(x), also where the second would overflow."""
    return unary(BesselI, input, 1, True)
