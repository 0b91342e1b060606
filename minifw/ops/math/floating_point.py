"""Ops on the representation of floats: their signs, neighbours and special values."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import Value
from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.core.dtypes import ANY, FLOATS, REAL, finfo
from minifw.ops.base.arguments import Operand, array_of, check_tensors, number_of
from minifw.ops.base.elementwise import Elementwise, binary, choose, unary
from minifw.ops.math.unary import Analytic, Identity, Sign, Zeros, as_arrays
from minifw.ops.registry import elementwise_op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Copysign(Analytic):
    def forward(self, x: Array, y: Array) -> Array:
        return np.copysign(*as_arrays(x, y))

    def backward_x(self, grad: Value, x: Value, output: Value) -> Value:
        return grad * Sign.on(x) * Sign.on(output)

    def backward_y(self, grad: Value) -> Value:
        return Zeros.on(grad)


@elementwise_op(REAL)
def copysign(input: Tensor, other: Operand) -> Tensor:
    """The magnitude of `input`, with the sign of `other`."""
    check_tensors("copysign", input)
    return binary(Copysign, input, other)


@elementwise_op(FLOATS)
class Nextafter(Elementwise):
    """The neighbour of each element of `input`, in the direction of `other`."""

    exact_in_half = True

    def forward(self, x: Array, y: Array) -> Array:
        # Floats of one sign are ordered as their bits are. `nextafter` itself would widen half
        # types on a GPU.
        signed: Array = np.where(x == 0, np.copysign(x, y), x)
        start = signed.astype(x.dtype, copy=False)
        inward = (x != 0) & ((x < y) != (x > 0))
        bits = start.view(f"i{x.itemsize}")
        bits = np.where(inward, bits - 1, bits + 1)
        stepped = np.where((x != x) | (y != y), x + y, bits.view(x.dtype))
        return np.where(x == y, y, stepped).astype(x.dtype, copy=False)

    def backward_x(self, grad: Value, x: Value, y: Value) -> Value:
        return choose(x != y, grad, 0)

    def backward_y(self, grad: Value) -> Value:
        return Zeros.on(grad)


class NanToNum(Elementwise):
    accepts = FLOATS

    def forward(self, x: Array, nan: float, posinf: float, neginf: float) -> Array:
        bounded = np.where(x == math.inf, posinf, np.where(x == -math.inf, neginf, x))
        return np.where(x != x, nan, bounded)

    def backward(self, grad: Value, x: Value) -> Value:
        return choose(abs(x) < math.inf, grad, 0)


@elementwise_op(ANY)
def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """NaN and the infinities, replaced: by default with 0 and the dtype's finite extremes."""
    array = array_of("nan_to_num", input)
    if arrays.is_complex(array):
        return nan_to_num(input._swap_parts(), nan, posinf, neginf)._swap_parts()
    if not arrays.is_float(array):
        return unary(Identity, input)
    largest = finfo(input.dtype).max
    choices = {"nan": (nan, 0.0), "posinf": (posinf, largest), "neginf": (neginf, -largest)}
    values = [
        default if given is None else number_of("nan_to_num", name, given)
        for name, (given, default) in choices.items()
    ]
    return unary(NanToNum, input, *values)
