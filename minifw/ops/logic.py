"""Comparisons, and logical and bitwise ops. None has a gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.backends.dispatch import widen
from minifw.dtypes import Category
from minifw.ops.arguments import Operand, array_of, check_same_dtype, check_tensors
from minifw.ops.elementwise import ANY, BITS, Categories, Elementwise, binary, promoted, unary

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _op(name: str, forward: Callable[..., Array], accepts: Categories = ANY) -> type[Elementwise]:
    """An op that is nothing but a function of arrays."""
    members = {"forward": staticmethod(forward), "accepts": accepts, "exact_in_half": True}
    return type(name, (Elementwise,), members)


def _of_two(op: type[Elementwise], doc: str, tensors: int = 1) -> Callable[..., Tensor]:
    """The function for an op, of whose two operands that many leading ones must be tensors."""

    def function(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
        check_tensors(op.name, *(input, other)[:tensors])
        return binary(op, input, other, out)

    return _named(function, op, doc)


def _of_one(op: type[Elementwise], doc: str) -> Callable[..., Tensor]:
    def function(input: Tensor, *, out: Tensor | None = None) -> Tensor:
        return unary(op, input, out=out)

    return _named(function, op, doc)


def _named(function: Any, op: type[Elementwise], doc: str) -> Callable[..., Tensor]:
    function.__name__ = function.__qualname__ = op.name
    function.__doc__ = doc
    return function


Eq, Ne = _op("Eq", np.equal), _op("Ne", np.not_equal)
Lt, Le = _op("Lt", np.less), _op("Le", np.less_equal)
Gt, Ge = _op("Gt", np.greater), _op("Ge", np.greater_equal)
BitwiseAnd = _op("BitwiseAnd", np.bitwise_and, BITS)
BitwiseOr = _op("BitwiseOr", np.bitwise_or, BITS)
BitwiseXor = _op("BitwiseXor", np.bitwise_xor, BITS)
BitwiseLeftShift = _op("BitwiseLeftShift", np.left_shift, (Category.INTEGER,))
BitwiseRightShift = _op("BitwiseRightShift", np.right_shift, (Category.INTEGER,))

eq = _of_two(Eq, "input == other.")
ne = _of_two(Ne, "input != other.")
lt = _of_two(Lt, "input < other.")
le = _of_two(Le, "input <= other.")
gt = _of_two(Gt, "input > other.")
ge = _of_two(Ge, "input >= other.")
bitwise_and = _of_two(BitwiseAnd, "input & other.", tensors=0)
bitwise_or = _of_two(BitwiseOr, "input | other.", tensors=0)
bitwise_xor = _of_two(BitwiseXor, "input ^ other.", tensors=0)
bitwise_left_shift = _of_two(BitwiseLeftShift, "input << other.", tensors=0)
bitwise_right_shift = _of_two(BitwiseRightShift, "input >> other.", tensors=0)
bitwise_not = _of_one(_op("BitwiseNot", np.invert, BITS), "~input.")
logical_and = _of_two(_op("LogicalAnd", np.logical_and), "Where both are nonzero.", tensors=2)
logical_or = _of_two(_op("LogicalOr", np.logical_or), "Where either is nonzero.", tensors=2)
logical_xor = _of_two(_op("LogicalXor", np.logical_xor), "Where exactly one is nonzero.", tensors=2)
logical_not = _of_one(_op("LogicalNot", np.logical_not), "Where the input is zero.")
isnan = _of_one(_op("Isnan", np.isnan), "Where the input is NaN.")
isinf = _of_one(_op("Isinf", np.isinf), "Where the input is infinite.")
isfinite = _of_one(_op("Isfinite", np.isfinite), "Where the input is neither infinite nor NaN.")
isposinf = _of_one(_op("Isposinf", lambda x: x == np.inf), "Where the input is plus infinity.")
isneginf = _of_one(_op("Isneginf", lambda x: x == -np.inf), "Where the input is minus infinity.")
signbit = _of_one(
    _op("Signbit", lambda x: np.signbit(widen(x)) if arrays.is_float(x) else x < 0),
    "Where the input is negative, counting -0.0.",
)


class Isclose(Elementwise):
    gives_floats = False

    def forward(self, x: Array, y: Array, rtol: float, atol: float, equal_nan: bool) -> Array:
        close = (x == y) | (x != x) & (y != y) if equal_nan else x == y
        if not arrays.is_float(x):
            x, y = x.astype(np.float64), y.astype(np.float64)
        distance = abs(x - y)
        return close | (distance <= atol + rtol * abs(y)) & np.isfinite(distance)


def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Where |input - other| <= atol + rtol * |other|."""
    check_same_dtype("isclose", input=input, other=other)
    if rtol < 0 or atol < 0:
        raise RuntimeError(f"isclose: tolerances cannot be negative, but got {rtol=}, {atol=}")
    return promoted(Isclose, [input, other], rtol, atol, equal_nan)


def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether all elements are close, in the sense of `isclose`."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the two have the same shape and the same elements."""
    same_shape = array_of("equal", input).shape == array_of("equal", other).shape
    return same_shape and bool(eq(input, other).all())
