"""Common divisors and multiples."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from minifw.backends.arrays import Array
from minifw.core.dtypes import INTEGERS
from minifw.ops.base.arguments import check_tensors
from minifw.ops.base.elementwise import Elementwise, binary
from minifw.ops.registry import elementwise_op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Gcd(Elementwise):
    accepts = INTEGERS

    def forward(self, x: Array, y: Array) -> Array:
        return np.gcd(x, y)


@elementwise_op(INTEGERS)
def gcd(input: Tensor, other: Tensor) -> Tensor:
    """The greatest common divisor. That of 0 and 0 is 0."""
    check_tensors("gcd", input, other)
    return binary(Gcd, input, other)


class Lcm(Gcd):
    def forward(self, x: Array, y: Array) -> Array:
        return np.lcm(x, y)


@elementwise_op(INTEGERS)
def lcm(input: Tensor, other: Tensor) -> Tensor:
    """The least common multiple, or 0 where either is 0."""
    check_tensors("lcm", input, other)
    return binary(Lcm, input, other)
