"""Element types, and PyTorch's rules for combining them."""

from __future__ import annotations

import builtins
import functools
import importlib
import math
from enum import IntEnum
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from minifw.core import naming


class Category(IntEnum):
    """The kinds of number. Mixing two kinds gives the higher one."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    COMPLEX = 3


class dtype:
    """The type of a tensor's elements, such as `minifw.float32`."""

    __module__ = "minifw"  # for pickles

    def __init__(self, name: str, category: Category, itemsize: int) -> None:
        self._name = name
        self._category = category
        self.itemsize = itemsize
        self.is_floating_point = category is Category.FLOAT
        self.is_complex = category is Category.COMPLEX
        self.is_signed = not (name == "bool" or name.startswith(("uint", "float8_e8m0")))
        self._is_inexact = category >= Category.FLOAT  # only these have gradients
        BY_NAME[name] = self

    @cached_property
    def _numpy(self) -> np.dtype[Any]:
        if self is bfloat16 or self in FLOAT8S:
            import ml_dtypes  # noqa: F401  (it takes about a second, and teaches NumPy the names)
        found = np.dtype(self._name)
        if self not in REAL:
            UNUSUAL.add(found)
        return found

    def to_complex(self) -> dtype:
        """The complex dtype whose parts hold this one's values."""
        return complex128 if self in (float64, complex128) else complex64

    def to_real(self) -> dtype:
        """The dtype of a complex one's parts. Any other stays as it is."""
        return {complex64: float32, complex128: float64}.get(self, self)

    def __repr__(self) -> str:
        return f"{naming.package}.{self._name}"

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
complex128 = dtype("complex128", Category.COMPLEX, 16)
complex64 = dtype("complex64", Category.COMPLEX, 8)

# These can be stored, viewed, compared and converted, but are not for arithmetic.
uint64, uint32, uint16 = (dtype(f"uint{8 * n}", Category.INTEGER, n) for n in (8, 4, 2))
FLOAT8S = float8_e4m3fn, float8_e4m3fnuz, float8_e5m2, float8_e5m2fnuz, float8_e8m0fnu = tuple(
    dtype(f"float8_{kind}", Category.FLOAT, 1)
    for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
)
FOR_STORAGE = (uint64, uint32, uint16, *FLOAT8S)

# The sets of dtypes that ops take.
DTypes: TypeAlias = tuple[dtype, ...]
FULL_FLOATS: DTypes = (float64, float32)
FLOATS: DTypes = (*FULL_FLOATS, float16, bfloat16)
COMPLEX: DTypes = (complex128, complex64)
INTEGERS: DTypes = (int64, int32, int16, int8, uint8)
NUMBERS, BITS, REAL = FLOATS + INTEGERS, (*INTEGERS, bool), (*FLOATS, *INTEGERS, bool)
ANY = REAL + COMPLEX

# The NumPy dtypes that an op gets only if it says so. Each enters before any tensor has it.
UNUSUAL: set[np.dtype[Any]] = {np.dtype(np.complex64), np.dtype(np.complex128)}

_default = float32
_by_numpy: dict[np.dtype[Any], dtype] = {}


def get_default_dtype() -> dtype:
    """The dtype that Python floats and the creation functions give."""
    return _default


def set_default_dtype(d: dtype) -> None:
    """Choose the floating-point dtype that Python floats and the creation functions give."""
    global _default
    if d not in FLOATS:
        raise TypeError(f"set_default_dtype: needs a floating-point dtype, but got {d!r}")
    _default = d


def resolve(requested: Any, fallback: dtype | None = None) -> dtype:
    """The dtype that a `dtype=` argument stands for."""
    if isinstance(requested, dtype):
        return requested
    if requested is None:
        return fallback or _default
    meanings = {float: float64, int: int64, builtins.bool: bool, complex: complex128}
    for python_type, meaning in meanings.items():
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
        _by_numpy[found._numpy] = found
    return found


def of_number(number: complex) -> dtype:
    """The dtype that a Python number has when nothing else decides."""
    if isinstance(number, builtins.bool):
        return bool
    if isinstance(number, complex):
        return _default.to_complex()
    return int64 if isinstance(number, int) else _default


def promote_types(type1: dtype, type2: dtype) -> dtype:
    """The smallest dtype of the higher category that holds the values of both."""
    low, high = sorted((type1, type2), key=lambda d: (d._category, d.itemsize))
    for_storage = high in FOR_STORAGE or low in FLOAT8S or (low in FOR_STORAGE and high in BITS)
    if for_storage and low is not high:
        raise RuntimeError(f"{type1} and {type2} have no common dtype; convert them with .to()")
    if high.is_complex and low is float64:
        return complex128
    if low is high or (low._category, low.itemsize) != (high._category, high.itemsize):
        return high
    # Neither holds the other: int8 with uint8, or float16 with bfloat16.
    return float32 if high.is_floating_point else int16


def can_cast(from_: dtype, to: dtype) -> builtins.bool:
    """Whether a result of one dtype may be written into a tensor of the other."""
    return from_._category <= to._category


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
        dtype = resolve(type).to_real()
        if not dtype.is_floating_point:
            raise TypeError(f"finfo: needs a floating-point dtype, but got {dtype}; use iinfo")
        self.bits, self.dtype = 8 * dtype.itemsize, dtype._name
        self.eps, self.max, self.min, self.tiny = _float_limits(dtype)
        self.smallest_normal, self.resolution = self.tiny, 10.0 ** math.ceil(math.log10(self.eps))


@functools.cache
def _float_limits(kind: dtype) -> list[float]:
    knows = np if kind in (*FULL_FLOATS, float16) else importlib.import_module("ml_dtypes")
    limits = knows.finfo(kind._numpy)
    return [float(x) for x in (limits.eps, limits.max, limits.min, limits.smallest_normal)]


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
