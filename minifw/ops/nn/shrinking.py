"""Activations that pull small values to zero."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minifw.core.dtypes import COMPLEX, FLOATS, NUMBERS
from minifw.ops.base.arguments import check_not_negative, floating, number_of
from minifw.ops.base.casting import cast
from minifw.ops.base.promotion import promote_floats
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


@op(FLOATS, aliases="F.hardshrink", method=True, out=True)
def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """0 where |x| is at most `lambd`, else x."""
    small = floating("hardshrink", input).detach().abs() <= number_of("hardshrink", "lambd", lambd)
    return input.masked_fill(small, 0)


@op(FLOATS, home="F")
def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """x, moved toward 0 by `lambd`, but not past it."""
    check_not_negative("softshrink", "lambd", number_of("softshrink", "lambd", lambd))
    (x,), dtype = promote_floats("softshrink", input)
    return cast(x - x.clamp(-lambd, lambd), dtype)


@op(NUMBERS + COMPLEX, home="F")
def tanhshrink(input: Tensor) -> Tensor:
    """x - tanh(x)."""
    (x,), dtype = promote_floats("tanhshrink", input, takes_integers=True, takes_complex=True)
    return cast(x - x.tanh(), dtype)
