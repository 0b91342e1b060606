"""Factorisations of matrices, or of batches of them: Cholesky, eigenvalues and singular values."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from minifw.autograd.graph import Value
from minifw.autograd.op import Op
from minifw.backends import kernels
from minifw.backends.arrays import Array
from minifw.core.dtypes import FULL_FLOATS
from minifw.ops.base.autocast import FULL_ON_CPU
from minifw.ops.base.elementwise import choose
from minifw.ops.linalg.matrices import Offsets, SolveTriangular, matrices_of, product
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Cholesky(Op):
    def forward(self, a: Array) -> Array:
        return kernels.cholesky(a, "linalg.cholesky: the input is not positive-definite")

    def backward(self, grad: Value, output: Value) -> Value:
        inner = product(output.mT, grad)
        inner = choose(Offsets.on(inner) <= 0, inner, inner.mT) / 2
        halfway = SolveTriangular.on(output.mT, inner, True, False)
        return SolveTriangular.on(output.mT, halfway.mT, True, False)


@op(FULL_FLOATS, home="linalg", out=True, autocast=FULL_ON_CPU)
def cholesky(input: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L with L @ L.mT = input, or with `upper` its transpose.

    Only that triangle of the input is read, and the gradient is symmetric.
    """
    matrices_of("linalg.cholesky", input)
    factor = Cholesky.apply(input.mT).mT if upper else Cholesky.apply(input)
    return factor


def _over_gaps(skew: Value, values: Value) -> Value:
    """skew[i, j] / (values[j] - values[i]), and zero on the diagonal."""
    gaps = values[..., None, :] - values[..., :, None]
    return skew / choose(Offsets.on(skew) == 0, 1, gaps)


class Eigh(Op):
    outputs, differentiable = ("values", "vectors"), 2

    def forward(self, a: Array) -> tuple[Array, Array]:
        return tuple(kernels.eigh(a, True))

    def backward(self, grad: list[Value], values: Value, vectors: Value) -> Value:
        for_values, for_vectors = grad
        parts = [] if for_values is None else [vectors * for_values[..., None, :]]
        if for_vectors is not None:
            turn = product(vectors.mT, for_vectors)
            parts.append(product(vectors, _over_gaps((turn - turn.mT) / 2, values)))
        return product(sum(parts[1:], parts[0]), vectors.mT)


class Eigenvalues(Op):
    """Without the vectors, which take most of the time, unless a gradient needs them."""

    def forward(self, a: Array) -> Array:
        return kernels.eigh(a, False)

    def backward(self, grad: Value, a: Value) -> Value:
        vectors = Eigh.on(a)[1]
        return product(vectors * grad[..., None, :], vectors.mT)


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def _as_lower(op: str, input: Tensor, triangle: str) -> Tensor:
    matrices_of(op, input)
    if triangle not in ("L", "U", "l", "u"):
        raise RuntimeError(f"{op}: UPLO must be 'L' or 'U', but is {triangle!r}")
    return input if triangle in "Ll" else input.mT


@op(FULL_FLOATS, home="linalg", out=True, autocast=FULL_ON_CPU)
def eigvalsh(input: Tensor, UPLO: str = "L") -> Tensor:
    """The eigenvalues of a symmetric matrix, ascending. `UPLO` names the triangle that is read."""
    values = Eigenvalues.apply(_as_lower("linalg.eigvalsh", input, UPLO))
    return values


@op(FULL_FLOATS, home="linalg", out=True, autocast=FULL_ON_CPU)
def eigh(input: Tensor, UPLO: str = "L") -> EighResult:
    """`eigvalsh`, and the unit eigenvectors as columns, whose signs are arbitrary."""
    return EighResult(*Eigh.apply(_as_lower("linalg.eigh", input, UPLO)))


class Svd(Op):
    """The reduced a = u @ diag(values) @ v.mT."""

    outputs, differentiable = ("u", "values", "v"), 3

    def forward(self, a: Array) -> tuple[Array, Array, Array]:
        u, values, vh = kernels.svd(a, True)
        return u, values, vh.swapaxes(-1, -2)

    def backward(self, grad: list[Value], u: Value, values: Value, v: Value) -> Value:
        for_u, for_values, for_v = grad
        parts = [] if for_values is None else [product(u * for_values[..., None, :], v.mT)]
        if for_u is not None:
            parts.append(_through_vectors(for_u, u, values, v))
        if for_v is not None:
            parts.append(_through_vectors(for_v, v, values, u).mT)
        return sum(parts[1:], parts[0])


def _through_vectors(grad: Value, u: Value, values: Value, v: Value) -> Value:
    """The gradient of u @ diag(values) @ v.mT that comes from that of u."""
    row, turn = values[..., None, :], product(u.mT, grad)
    result = product(u, _over_gaps((turn - turn.mT) * row, values * values))
    if u.shape[-2] > u.shape[-1]:  # longer vectors can also leave the space that they span
        result = result + (grad - product(u, turn)) / row
    return product(result, v.mT)


class SingularValues(Op):
    """Without the vectors, as in `Eigenvalues`."""

    def forward(self, a: Array) -> Array:
        return kernels.svd(a, False)

    def backward(self, grad: Value, a: Value) -> Value:
        u, _, v = Svd.on(a)
        return product(u * grad[..., None, :], v.mT)


@op(FULL_FLOATS, home="linalg", out=True, autocast=FULL_ON_CPU)
def svdvals(A: Tensor) -> Tensor:
    """The singular values, descending."""
    matrices_of("linalg.svdvals", A, square=False)
    return SingularValues.apply(A)
