"""Splitting off and putting on powers of two, and powers in double precision."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from minifw.autograd.graph import Value, computed, widen
from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.core.dtypes import ANY, FLOATS, INTEGERS
from minifw.ops.base.arguments import Operand, check_tensors, floats_of
from minifw.ops.base.casting import cast
from minifw.ops.base.elementwise import Elementwise
from minifw.ops.base.overwriting import overwrite
from minifw.ops.base.promotion import as_operand, common_dtype, convert
from minifw.ops.math.arithmetic import pow
from minifw.ops.registry import elementwise_op, op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


_BEYOND_ALL = 1 << 12  # an exponent that takes any float to zero or to infinity


class Ldexp(Elementwise):
    def forward(self, x: Array, exponent: Array) -> Array:
        return np.ldexp(x, exponent)

    def backward_x(self, grad: Value, exponent: Value) -> Value:
        return Ldexp.on(grad, exponent)


@elementwise_op(ANY)
def ldexp(input: Tensor, other: Tensor) -> Tensor:
    """input * 2 ** other. Integer exponents are exact, even where the power would overflow."""
    check_tensors("ldexp", input, other)
    if not input.is_floating_point() or other.dtype not in INTEGERS:
        dtype = common_dtype([input, other, 2.0])
        return cast(widen(input) * pow(2.0, widen(cast(other, dtype))), dtype)
    exponent = other.long().clamp(-_BEYOND_ALL, _BEYOND_ALL).int()
    exponent = exponent if other.ndim else exponent.to(input.device)
    return cast(Ldexp.apply(widen(input), exponent), input.dtype)


class Parts(NamedTuple):
    """What `frexp` gives."""

    mantissa: Tensor
    exponent: Tensor


@op(FLOATS, method=True, out=True)
def frexp(input: Tensor) -> Parts:
    """Mantissas of a size in [0.5, 1) and int32 exponents, from which `ldexp` makes the input."""
    floats_of("frexp", input)
    exponent = computed(lambda x: np.frexp(x)[1], widen(input.detach()))
    return Parts(ldexp(input, -exponent), exponent)


@elementwise_op(ANY, in_place=False)
def float_power(input: Operand, exponent: Operand) -> Tensor:
    """`pow` in double precision, whatever the dtypes of the operands."""
    operands = [as_operand("float_power", operand) for operand in (input, exponent)]
    return pow(*convert(operands, dtypes.promote_types(common_dtype(operands), dtypes.float64)))


@op(home="Tensor")
def float_power_(input: Tensor, exponent: Operand) -> Tensor:
    """`float_power`, in place. The tensor must be of double precision already."""
    if dtypes.promote_types(input.dtype, dtypes.float64) is not input.dtype:
        raise RuntimeError(f"float_power_: needs a float64 tensor, but got {input.dtype._name}")
    return overwrite("float_power_", float_power, input, exponent)
