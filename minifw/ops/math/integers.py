"""Common divisors and multiples."""

from __future__ import annotations

import numpy as np

from minifw.backends.arrays import Array
from minifw.core.dtypes import INTEGERS
from minifw.ops.base.elementwise import Elementwise
from minifw.ops.registry import elementwise_op


@elementwise_op(INTEGERS)
class Gcd(Elementwise):
    """The greatest common divisor. That of 0 and 0 is 0."""

    def forward(self, x: Array, y: Array) -> Array:
        return np.gcd(x, y)


@elementwise_op(INTEGERS)
class Lcm(Gcd):
    """The least common multiple, or 0 where either is 0."""

    def forward(self, x: Array, y: Array) -> Array:
        return np.lcm(x, y)
