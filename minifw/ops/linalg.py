"""Factorisations of matrices, or of batches of them: Cholesky, eigenvalues and singular values.

An op has one differentiable result, so values and vectors are separate ops. The rule of each calls
the other, which gives derivatives of any order.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from minifw.autograd.graph import Value
from minifw.autograd.op import Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array, Shape
from minifw.ops.arguments import array_of
from minifw.ops.autocasting import autocasts, full
from minifw.ops.elementwise import select
from minifw.ops.ownership import fresh
from minifw.ops.products import Mm
from minifw.ops.writing import deliver

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def matrices_of(op: str, tensor: Tensor, square: bool = True) -> Shape:
    """The shape of an argument that has to hold matrices that can be factorised."""
    array = array_of(op, tensor)
    if array.ndim < 2 or (square and array.shape[-1] != array.shape[-2]):
        raise RuntimeError(
            f"{op}: needs a {'square ' * square}matrix or a batch of them, but got "
            f"{list(array.shape)}"
        )
    if not arrays.is_float(array) or arrays.is_half(array):
        raise RuntimeError(
            f"{op}: needs float32 or float64, but got {array.dtype}; convert it with .float()"
        )
    return array.shape


def product(first: Value, *others: Value) -> Value:
    """Matrices multiplied from left to right, in a backward rule."""
    for other in others:
        first = Mm.on(first, other, False, False)
    return first


class Offsets(Op):
    """For each place in a square matrix, how far above the diagonal it is."""

    def forward(self, x: Array) -> Array:
        steps = arrays.namespace(x).arange(x.shape[-1])
        return steps - steps[:, None]


class SolveTriangular(Op):
    def forward(self, a: Array, b: Array, upper: bool, unit: bool) -> Array:
        return kernels.solve_triangular(a, b, upper, unit)

    def backward(
        self, grad: Value, needs: list[bool], a: Value, upper: bool, unit: bool, output: Value
    ) -> tuple[Value, Value]:
        grad_b = SolveTriangular.on(a.mT, grad, not upper, unit)
        if not needs[0]:
            return None, grad_b
        was_read = (Offsets.on(a) if upper else -Offsets.on(a)) >= int(unit)
        return select(was_read, -product(grad_b, output.mT), 0), grad_b


class Cholesky(Op):
    def forward(self, a: Array) -> Array:
        return kernels.cholesky(a, "linalg.cholesky: the input is not positive-definite")

    def backward(self, grad: Value, output: Value) -> Value:
        inner = product(output.mT, grad)
        inner = select(Offsets.on(inner) <= 0, inner, inner.mT) / 2
        halfway = SolveTriangular.on(output.mT, inner, True, False)
        return SolveTriangular.on(output.mT, halfway.mT, True, False)


@autocasts(cpu=full)
@fresh
def cholesky(input: Tensor, *, upper: bool = False, out: Tensor | None = None) -> Tensor:
    """The lower triangular L with L @ L.mT = input, or with `upper` its transpose.

    Only that triangle of the input is read, and the gradient is symmetric.
    """
    matrices_of("linalg.cholesky", input)
    factor = Cholesky.apply(input.mT).mT if upper else Cholesky.apply(input)
    return deliver("linalg.cholesky", factor, out)


def _over_gaps(skew: Value, values: Value) -> Value:
    """skew[i, j] / (values[j] - values[i]), and zero on the diagonal."""
    gaps = values[..., None, :] - values[..., :, None]
    return skew / select(Offsets.on(skew) == 0, 1, gaps)


class Eigenvalues(Op):
    def forward(self, a: Array) -> Array:
        return kernels.eigh(a, False)

    def backward(self, grad: Value, a: Value) -> Value:
        vectors = Eigenvectors.on(a)
        return product(vectors * grad[..., None, :], vectors.mT)


class Eigenvectors(Op):
    def forward(self, a: Array) -> Array:
        return kernels.eigh(a, True)[1]

    def backward(self, grad: Value, a: Value, output: Value) -> Value:
        turn = product(output.mT, grad)
        return product(output, _over_gaps((turn - turn.mT) / 2, Eigenvalues.on(a)), output.mT)


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def _as_lower(op: str, input: Tensor, triangle: str) -> Tensor:
    matrices_of(op, input)
    if triangle not in ("L", "U", "l", "u"):
        raise RuntimeError(f"{op}: UPLO must be 'L' or 'U', but is {triangle!r}")
    return input if triangle in "Ll" else input.mT


@autocasts(cpu=full)
def eigvalsh(input: Tensor, UPLO: str = "L", *, out: Tensor | None = None) -> Tensor:
    """The eigenvalues of a symmetric matrix, ascending. `UPLO` names the triangle that is read."""
    values = Eigenvalues.apply(_as_lower("linalg.eigvalsh", input, UPLO))
    return deliver("linalg.eigvalsh", values, out)


@autocasts(cpu=full)
def eigh(input: Tensor, UPLO: str = "L", *, out: tuple[Tensor, Tensor] | None = None) -> EighResult:
    """`eigvalsh`, and the unit eigenvectors as columns, whose signs are arbitrary."""
    a = _as_lower("linalg.eigh", input, UPLO)
    values, vectors = out or (None, None)
    return EighResult(
        deliver("linalg.eigh", Eigenvalues.apply(a), values),
        deliver("linalg.eigh", Eigenvectors.apply(a), vectors),
    )


def _u_and_v(stacked: Value, a: Value) -> tuple[Value, Value]:
    return stacked[..., : a.shape[-2], :], stacked[..., a.shape[-2] :, :]


class SingularValues(Op):
    def forward(self, a: Array) -> Array:
        return kernels.svd(a, False)

    def backward(self, grad: Value, a: Value) -> Value:
        u, v = _u_and_v(SingularVectors.on(a), a)
        return product(u * grad[..., None, :], v.mT)


class SingularVectors(Op):
    """U stacked on V, of the reduced a = U @ diag(S) @ V.mT. Their signs belong together."""

    def forward(self, a: Array) -> Array:
        u, _, vh = kernels.svd(a, True)
        return np.concatenate((u, vh.swapaxes(-1, -2)), -2)

    def backward(self, grad: Value, a: Value, output: Value) -> Value:
        (u, v), (grad_u, grad_v) = _u_and_v(output, a), _u_and_v(grad, a)
        values = SingularValues.on(a)
        row = values[..., None, :]
        turn_u, turn_v = product(u.mT, grad_u), product(v.mT, grad_v)
        skew = (turn_u - turn_u.mT) * row + row.mT * (turn_v - turn_v.mT)
        result = product(u, _over_gaps(skew, values * values), v.mT)
        # The longer vectors can also leave the space that they span.
        if a.shape[-2] > a.shape[-1]:
            return result + product((grad_u - product(u, turn_u)) / row, v.mT)
        if a.shape[-2] < a.shape[-1]:
            return result + product(u / row, (grad_v - product(v, turn_v)).mT)
        return result


@autocasts(cpu=full)
def svdvals(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The singular values, descending."""
    matrices_of("linalg.svdvals", A, square=False)
    return deliver("linalg.svdvals", SingularValues.apply(A), out)
