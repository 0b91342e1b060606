"""Comparisons, and logical and bitwise ops. None has a gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import widen
from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.core.dtypes import ANY, BITS, INTEGERS, REAL, DTypes, complex64
from minifw.ops.base.arguments import Operand, array_of, check_same_dtype, check_tensors
from minifw.ops.base.elementwise import Elementwise, binary, promoted, unary
from minifw.ops.registry import elementwise_op, op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _plain(name: str, forward: Callable[..., Array], accepts: DTypes) -> type[Elementwise]:
    """An op that is nothing but a function of arrays."""
    members = {"forward": staticmethod(forward), "accepts": accepts, "exact_in_half": True}
    members |= {
        "takes_complex": complex64 in accepts,
        "takes_any_dtype": name in ("Eq", "Ne", "Isnan"),
    }
    return type(name, (Elementwise,), members)


def _of_two(
    name: str,
    forward: Callable[..., Array],
    doc: str,
    accepts: DTypes = REAL,
    tensors: int = 1,
    aliases: str = "",
) -> type[Elementwise]:
    """Declare an op, of whose two operands that many leading ones must be tensors."""
    plain = _plain(name, forward, accepts)

    def function(input: Tensor, other: Operand) -> Tensor:
        check_tensors(plain.name, *(input, other)[:tensors])
        return binary(plain, input, other)

    function.__doc__ = doc
    elementwise_op(accepts, name=plain.name, aliases=aliases)(function)
    return plain


def _of_one(
    name: str,
    forward: Callable[..., Array],
    doc: str,
    accepts: DTypes = REAL,
    in_place: bool = False,
) -> None:
    plain = _plain(name, forward, accepts)

    def function(input: Tensor) -> Tensor:
        return unary(plain, input)

    function.__doc__ = doc
    elementwise_op(accepts, name=plain.name, in_place=in_place)(function)


def _on_truths(function: Callable[..., Array]) -> Callable[..., Array]:
    """CuPy's logical functions refuse complex numbers."""
    return lambda *xs: function(*[x != 0 if arrays.is_complex(x) else x for x in xs])


Eq = _of_two("Eq", np.equal, "input == other.", ANY)
Ne = _of_two("Ne", np.not_equal, "input != other.", ANY, aliases="not_equal")
Lt = _of_two("Lt", np.less, "input < other.", aliases="less")
Le = _of_two("Le", np.less_equal, "input <= other.", aliases="less_equal")
Gt = _of_two("Gt", np.greater, "input > other.", aliases="greater")
Ge = _of_two("Ge", np.greater_equal, "input >= other.", aliases="greater_equal")

BitwiseAnd = _of_two("BitwiseAnd", np.bitwise_and, "input & other.", BITS, tensors=0)
BitwiseOr = _of_two("BitwiseOr", np.bitwise_or, "input | other.", BITS, tensors=0)
BitwiseXor = _of_two("BitwiseXor", np.bitwise_xor, "input ^ other.", BITS, tensors=0)
LeftShift = _of_two("BitwiseLeftShift", np.left_shift, "input << other.", INTEGERS, tensors=0)
RightShift = _of_two("BitwiseRightShift", np.right_shift, "input >> other.", INTEGERS, tensors=0)
_of_one("BitwiseNot", np.invert, "~input.", BITS, in_place=True)

_of_two("LogicalAnd", _on_truths(np.logical_and), "Where both are nonzero.", ANY, tensors=2)
_of_two("LogicalOr", _on_truths(np.logical_or), "Where either is nonzero.", ANY, tensors=2)
_of_two("LogicalXor", _on_truths(np.logical_xor), "Where exactly one is nonzero.", ANY, tensors=2)
_of_one("LogicalNot", _on_truths(np.logical_not), "Where the input is zero.", ANY, in_place=True)

_of_one("Isnan", np.isnan, "Where the input is NaN.", ANY)
_of_one("Isinf", np.isinf, "Where the input is infinite.", ANY)
_of_one("Isfinite", np.isfinite, "Where the input is neither infinite nor NaN.", ANY)
_of_one("Isposinf", lambda x: x == np.inf, "Where the input is plus infinity.")
_of_one("Isneginf", lambda x: x == -np.inf, "Where the input is minus infinity.")
_of_one(
    "Signbit",
    lambda x: np.signbit(widen(x)) if arrays.is_float(x) else x < 0,
    "Where the input is negative, counting -0.0.",
)


class Isclose(Elementwise):
    takes_complex = True
    gives_floats = False

    def forward(self, x: Array, y: Array, rtol: float, atol: float, equal_nan: bool) -> Array:
        close = (x == y) | (x != x) & (y != y) if equal_nan else x == y
        if not arrays.is_inexact(x):
            x, y = x.astype(np.float64), y.astype(np.float64)
        distance = abs(x - y)
        return close | (distance <= atol + rtol * abs(y)) & np.isfinite(distance)


@op(ANY, method=True)
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Where |input - other| <= atol + rtol * |other|."""
    check_same_dtype("isclose", input=input, other=other)
    if rtol < 0 or atol < 0:
        raise RuntimeError(f"isclose: tolerances cannot be negative, but got {rtol=}, {atol=}")
    return promoted(Isclose, [input, other], rtol, atol, equal_nan)


@op(method=True)
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether all elements are close, in the sense of `isclose`."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@op(method=True)
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the two have the same shape and the same elements."""
    same_shape = array_of("equal", input).shape == array_of("equal", other).shape
    return same_shape and bool((input == other).all())
