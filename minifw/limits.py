"""The ranges and precisions of the dtypes."""

from __future__ import annotations

import math
from typing import Any

from minifw import dtypes

_FRACTION_BITS = {"float64": 52, "float32": 23, "float16": 10, "bfloat16": 7}


class _Limits:
    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Limits) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


class finfo(_Limits):
    """The limits of a floating-point dtype; without one, of the default dtype."""

    def __init__(self, type: Any = None) -> None:
        dtype = dtypes.resolve(type)
        if not dtype.is_floating_point:
            raise TypeError(f"finfo: needs a floating-point dtype, but got {dtype}; use iinfo")
        fraction = _FRACTION_BITS[dtype._name]
        self.bits = 8 * dtype.itemsize
        largest_exponent = (1 << (self.bits - fraction - 2)) - 1
        self.eps = math.ldexp(1, -fraction)
        self.max = math.ldexp(2 - self.eps, largest_exponent)
        self.min = -self.max
        self.tiny = self.smallest_normal = math.ldexp(1, 1 - largest_exponent)
        self.resolution = 10.0 ** math.ceil(math.log10(self.eps))
        self.dtype = dtype._name


class iinfo(_Limits):
    """The limits of an integer dtype."""

    def __init__(self, type: Any) -> None:
        dtype = dtypes.resolve(type)
        if dtype._category is not dtypes.Category.INTEGER:
            raise TypeError(f"iinfo: needs an integer dtype, but got {dtype}")
        self.bits = 8 * dtype.itemsize
        self.min = -(1 << (self.bits - 1)) if dtype.is_signed else 0
        self.max = self.min + (1 << self.bits) - 1
        self.dtype = dtype._name
