"""What the factorisations and solvers are written with. A `Value` is an array or a Tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import Value
from minifw.autograd.op import Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array, Shape
from minifw.core.dtypes import COMPLEX, FULL_FLOATS
from minifw.ops.array.creation import eye
from minifw.ops.array.diagonals import Diagonal, diagonal
from minifw.ops.base.arguments import array_of, check_same_dtype
from minifw.ops.base.elementwise import choose
from minifw.ops.linalg.products import Mm
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor

FACTORABLE = FULL_FLOATS + COMPLEX


def matrices_of(op: str, tensor: Tensor, square: bool = True, any_dtype: bool = False) -> Shape:
    """The shape of an argument that has to hold matrices, by default ones to be factorised."""
    array = array_of(op, tensor)
    if array.ndim < 2 or (square and array.shape[-1] != array.shape[-2]):
        raise RuntimeError(
            f"{op}: needs a {'square ' * square}matrix or a batch of them, but got "
            f"{list(array.shape)}"
        )
    if not any_dtype and tensor.dtype not in FACTORABLE:
        raise RuntimeError(
            f"{op}: needs float32 or float64, real or complex, but got {array.dtype}; convert it "
            "with .float()"
        )
    return array.shape


def check_system(op: str, A: Tensor, B: Tensor, left: bool = True, square: bool = True) -> None:
    """Refuse matrices that do not make the system A @ X = B, or else X @ A = B."""
    a, b = matrices_of(op, A, square), matrices_of(op, B, square=False)
    check_same_dtype(op, A=A, B=B)
    batches = zip(a[-3::-1], b[-3::-1], strict=False)
    if a[-2] != b[-2 if left else -1] or any(m != n and 1 not in (m, n) for m, n in batches):
        raise RuntimeError(
            f"{op}: A {list(a)} and B {list(b)} do not fit the equation "
            f"{'A @ X' if left else 'X @ A'} = B"
        )


def eye_like(x: Tensor) -> Tensor:
    """One matrix like those of x, with ones on its diagonal."""
    return eye(x.shape[-2], x.shape[-1], dtype=x.dtype, device=x.device)


def product(first: Value, *others: Value) -> Value:
    """Matrices of one dtype, multiplied from left to right."""
    for other in others:
        first = Mm.on(first, other, False, False)
    return first


def adjoint(x: Value) -> Value:
    """The conjugate transpose."""
    return x.mT.conj()


def diagonal_of(x: Value) -> Value:
    """The diagonal of each matrix, as a row."""
    return Diagonal.on(x)[..., None, :]


def first_place(failed: Array) -> Array:
    """LAPACK's `info`: where the first true value along the last axis is, from 1, or else 0."""
    none = np.zeros_like(failed, shape=(*failed.shape[:-1], 1))
    return np.concatenate([none, failed], -1).argmax(-1).astype(np.int32)


class Offsets(Op):
    """For each place in a matrix, how far above the diagonal it is."""

    takes_complex = True

    def forward(self, x: Array) -> Array:
        xp = arrays.namespace(x)
        return xp.arange(x.shape[-1]) - xp.arange(x.shape[-2])[:, None]


def from_lower(x: Value) -> Value:
    """The symmetric or Hermitian matrix that has the lower triangle of x."""
    mirrored = choose(Offsets.on(x) <= 0, x, adjoint(x))
    return (mirrored + adjoint(mirrored)) / 2 if arrays.is_complex(x) else mirrored


class Solver(Op):
    """An op that factorises matrices, or solves with them. Some values make that raise."""

    may_fail = True


class SolveTriangular(Solver):
    holomorphic = True

    def forward(self, a: Array, b: Array, upper: bool, unit: bool) -> Array:
        return kernels.solve_triangular(a, b, upper, unit)

    def backward(
        self, grad: Value, needs: list[bool], a: Value, upper: bool, unit: bool, output: Value
    ) -> tuple[Value, Value]:
        grad_b = SolveTriangular.on(a.mT, grad, not upper, unit)
        if not needs[0]:
            return None, grad_b
        was_read = (Offsets.on(a) if upper else -Offsets.on(a)) >= int(unit)
        return choose(was_read, -product(grad_b, output.mT), 0), grad_b


class Solve(Solver):
    holomorphic = True

    def forward(self, a: Array, b: Array, complaint: str | None) -> Array:
        return kernels.solve(a, b, complaint)

    def backward(
        self, grad: Value, needs: list[bool], a: Value, output: Value
    ) -> tuple[Value, Value]:
        grad_b = Solve.on(a.mT, grad, None)
        return -product(grad_b, output.mT) if needs[0] else None, grad_b


@op(home="linalg", name="diagonal")
def linalg_diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """`minifw.diagonal`, by default of the last two axes."""
    return diagonal(A, offset, dim1, dim2)
