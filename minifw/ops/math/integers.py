"""Common divisors and multiples."""

from __future__ import annotations

import numpy as np

from minifw.core.dtypes import INTEGERS
from minifw.ops.base.elementwise import Elementwise
from minifw.ops.registry import elementwise_op


@elementwise_op(INTEGERS)
class Gcd(Elementwise, forward=np.gcd):
    """The greatest common divisor. That of 0 and 0 is 0."""


@elementwise_op(INTEGERS)
class Lcm(Gcd, forward=np.lcm):
    """The least common multiple, or 0 where either is 0."""
