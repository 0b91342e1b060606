"""Element types, and PyTorch's rules for combining them."""

from __future__ import annotations

import builtins
import math
from enum import IntEnum
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np


class Category(IntEnum):
    """The kinds of number. Mixing two kinds gives the higher one."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2


class dtype:
    """The type of a tensor's elements, such as `minifw.float32`."""

    __module__ = "minifw"  # for pickles

    def __init__(self, name: str, category: Category, itemsize: int) -> None:
        self._name = name
        self._category = category
        self.itemsize = itemsize
        self.is_floating_point = category is Category.FLOAT
        self.is_signed = name not in ("uint8", "bool")
        self.is_complex = False
        BY_NAME[name] = self

    @cached_property
    def _numpy(self) -> np.dtype[Any]:
        if self is bfloat16:
            import ml_dtypes  # takes about a second, so only those who use bfloat16 pay for it

            return np.dtype(ml_dtypes.bfloat16)
        return np.dtype(self._name)

    def __repr__(self) -> str:
        return f"minifw.{self._name}"

    def __reduce__(self) -> str:
        return self._name  # dtypes compare by identity, so they unpickle as globals


BY_NAME: dict[str, dtype] = {}

float64 = dtype("float64", Category.FLOAT, 8)
float32 = dtype("float32", Category.FLOAT, 4)
float16 = dtype("float16", Category.FLOAT, 2)
bfloat16 = dtype("bfloat16", Category.FLOAT, 2)
int64 = dtype("int64", Category.INTEGER, 8)
int32 = dtype("int32", Category.INTEGER, 4)
int16 = dtype("int16", Category.INTEGER, 2)
int8 = dtype("int8", Category.INTEGER, 1)
uint8 = dtype("uint8", Category.INTEGER, 1)
bool = dtype("bool", Category.BOOL, 1)

# The sets of dtypes that ops take.
DTypes: TypeAlias = tuple[dtype, ...]
FULL_FLOATS: DTypes = (float64, float32)
FLOATS: DTypes = (*FULL_FLOATS, float16, bfloat16)
INTEGERS: DTypes = (int64, int32, int16, int8, uint8)
NUMBERS, BITS, ANY = FLOATS + INTEGERS, (*INTEGERS, bool), (*FLOATS, *INTEGERS, bool)

_default = float32
_by_numpy: dict[np.dtype[Any], dtype] = {}


def get_default_dtype() -> dtype:
    """The dtype that Python floats and the creation functions give."""
    return _default


def set_default_dtype(d: dtype) -> None:
    """Choose the floating-point dtype that Python floats and the creation functions give."""
    global _default
    if not (isinstance(d, dtype) and d.is_floating_point):
        raise TypeError(f"set_default_dtype: needs a floating-point dtype, but got {d!r}")
    _default = d


def resolve(requested: Any, fallback: dtype | None = None) -> dtype:
    """The dtype that a `dtype=` argument stands for."""
    if isinstance(requested, dtype):
        return requested
    if requested is None:
        return fallback or _default
    for python_type, meaning in ((float, float64), (int, int64), (builtins.bool, bool)):
        if requested is python_type:
            return meaning
    raise TypeError(f"dtype must be a minifw dtype, such as minifw.float32, but got {requested!r}")


def of_array(array: Any) -> dtype:
    """The dtype of a NumPy or CuPy array."""
    found = _by_numpy.get(array.dtype)
    if found is None:
        found = BY_NAME.get(array.dtype.name) if array.dtype.isnative else None
        if found is None:
            raise TypeError(
                f"a tensor cannot hold elements of type {array.dtype}; convert the array with "
                f".astype() to one of {', '.join(BY_NAME)}"
            )
        _by_numpy[array.dtype] = found
    return found


def of_number(number: float) -> dtype:
    """The dtype that a Python number has when nothing else decides."""
    if isinstance(number, builtins.bool):
        return bool
    return int64 if isinstance(number, int) else _default


def promote_types(type1: dtype, type2: dtype) -> dtype:
    """The smallest dtype of the higher category that holds the values of both."""
    low, high = sorted((type1, type2), key=lambda d: (d._category, d.itemsize))
    if low is high or (low._category, low.itemsize) != (high._category, high.itemsize):
        return high
    # Neither holds the other: int8 with uint8, or float16 with bfloat16.
    return float32 if high.is_floating_point else int16


def can_cast(from_: dtype, to: dtype) -> builtins.bool:
    """Whether a result of one dtype may be written into a tensor of the other."""
    return from_._category <= to._category


_FRACTION_BITS = {"float64": 52, "float32": 23, "float16": 10, "bfloat16": 7}


class _Limits:
    def __eq__(self, other: object) -> builtins.bool:
        return isinstance(other, _Limits) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


class finfo(_Limits):
    """The limits of a floating-point dtype; without one, of the default dtype."""

    def __init__(self, type: Any = None) -> None:
        dtype = resolve(type)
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
        dtype = resolve(type)
        if dtype._category is not Category.INTEGER:
            raise TypeError(f"iinfo: needs an integer dtype, but got {dtype}")
        self.bits = 8 * dtype.itemsize
        self.min = -(1 << (self.bits - 1)) if dtype.is_signed else 0
        self.max = self.min + (1 << self.bits) - 1
        self.dtype = dtype._name
