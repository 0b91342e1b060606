"""Complex numbers: their parts and angles, and making them from real ones.

The gradient of a complex tensor is that of its real part plus 1j times that of its imaginary part.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import Value
from minifw.autograd.op import LinearOp, ViewOp
from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.core.dtypes import ANY, COMPLEX, FULL_FLOATS
from minifw.core.layout import contiguous_format
from minifw.ops.base.arguments import array_of, check_same_dtype, common_shape
from minifw.ops.base.autocast import FULL_ON_CPU
from minifw.ops.base.casting import Clone
from minifw.ops.base.elementwise import choose
from minifw.ops.math.unary import Analytic, Zeros
from minifw.ops.registry import elementwise_op, op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class ViewAsReal(ViewOp):
    def forward(self, x: Array) -> Array:
        return arrays.as_pairs(x)

    def backward(self, grad: Value) -> Value:
        return from_pairs(grad)


class ViewAsComplex(ViewOp):
    def forward(self, x: Array) -> Array:
        return arrays.from_pairs(x)

    def backward(self, grad: Value) -> Value:
        return ViewAsReal.on(grad)


def from_pairs(pairs: Value) -> Value:
    """A complex copy of pairs that may lie in memory in any way."""
    return ViewAsComplex.on(Clone.on(pairs, contiguous_format))


def _is_complex(op: str, input: Tensor) -> bool:
    return arrays.is_complex(array_of(op, input))


@op(COMPLEX)
def view_as_real(input: Tensor) -> Tensor:
    """A view with a last axis of size 2, for the real and the imaginary part."""
    if not _is_complex("view_as_real", input):
        raise RuntimeError(f"view_as_real: needs a complex tensor, but got {input.dtype._name}")
    return ViewAsReal.apply(input)


@op(FULL_FLOATS, autocast=FULL_ON_CPU)
def view_as_complex(input: Tensor) -> Tensor:
    """The inverse of `view_as_real`. The two parts of each number must be neighbours in memory."""
    if array_of("view_as_complex", input).shape[-1:] != (2,) or input.dtype not in FULL_FLOATS:
        raise RuntimeError(
            "view_as_complex: needs float32 or float64 with a last dimension of size 2, but got "
            f"{input.dtype._name} {list(input.shape)}"
        )
    *steps, last = (step for n, step in zip(input.shape, input.stride(), strict=True) if n != 1)
    if input.numel() and (last != 1 or any(step % 2 for step in steps)):
        raise RuntimeError(
            "view_as_complex: the last stride must be 1 and the others even, but they are "
            f"{input.stride()}; call .contiguous() first"
        )
    return ViewAsComplex.apply(input)


@op(ANY)
def real(input: Tensor) -> Tensor:
    """A view of the real parts. It is also the attribute `real`."""
    return ViewAsReal.apply(input)[..., 0] if _is_complex("real", input) else input


@op(COMPLEX)
def imag(input: Tensor) -> Tensor:
    """A view of the imaginary parts. It is also the attribute `imag`."""
    if not _is_complex("imag", input):
        raise RuntimeError(f"imag: needs a complex tensor, but got {input.dtype._name}")
    return ViewAsReal.apply(input)[..., 1]


@op(ANY, method=True)
def isreal(input: Tensor) -> Tensor:
    """Where the imaginary part is zero."""
    return imag(input) == 0 if _is_complex("isreal", input) else (input == 0) | True


@elementwise_op(ANY, in_place=False)
class Angle(Analytic):
    """The angle of each number in the complex plane, in [-π, π]."""

    takes_complex = True

    def forward(self, x: Array) -> Array:
        if arrays.is_complex(x):
            return np.arctan2(x.imag, x.real)
        return np.where(x != x, x, (x < 0).astype(x.dtype) * math.pi)

    def backward(self, grad: Value, x: Value) -> Value:
        if not arrays.is_complex(x):
            return Zeros.on(grad)
        return choose(x == 0, 0, grad * 1j / choose(x == 0, 1, x).conj())


class Complex(LinearOp):
    def forward(self, real: Array, imag: Array) -> Array:
        # `real + 1j * imag` would make NaN of an infinity.
        shape = np.broadcast_shapes(real.shape, imag.shape)
        result = arrays.namespace(real).empty(shape, np.promote_types(real.dtype, np.complex64))
        result.real, result.imag = real, imag
        return result

    def backward_real(self, grad: Value) -> Value:
        return grad.real

    def backward_imag(self, grad: Value) -> Value:
        return grad.imag


def _check_parts(op: str, **parts: Tensor) -> None:
    check_same_dtype(op, **parts)
    first, second = parts.values()
    common_shape(op, first.shape, second.shape)
    if first.dtype not in FULL_FLOATS:
        raise RuntimeError(f"{op}: needs float32 or float64, but got {first.dtype._name}")


@op(FULL_FLOATS, out=True)
def complex(real: Tensor, imag: Tensor) -> Tensor:
    """real + 1j * imag."""
    _check_parts("complex", real=real, imag=imag)
    return Complex.apply(real, imag)


@op(FULL_FLOATS, out=True, autocast=FULL_ON_CPU)
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """abs * exp(1j * angle)."""
    _check_parts("polar", abs=abs, angle=angle)
    return Complex.apply(abs * angle.cos(), abs * angle.sin())
