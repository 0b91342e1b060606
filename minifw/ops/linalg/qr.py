"""The QR factorisation, and the Householder reflections that it is made of."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from minifw.autograd.graph import Value
from minifw.backends.arrays import Array
from minifw.ops.array.joining import cat
from minifw.ops.base.arguments import check_same_dtype
from minifw.ops.base.autocast import FULL_ON_CPU
from minifw.ops.linalg.matrices import (
    FACTORABLE,
    Solver,
    SolveTriangular,
    adjoint,
    eye_like,
    from_lower,
    matrices_of,
    product,
)
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Qr(Solver):
    """Of a matrix that is square or tall."""

    outputs, differentiable, takes_complex = ("q", "r"), 2, True

    def forward(self, a: Array, complete: bool) -> tuple[Array, ...]:
        return tuple(np.linalg.qr(a, mode="complete" if complete else "reduced"))

    def backward(self, grad: list[Value], q: Value, r: Value) -> Value:
        if r.shape[-2] > r.shape[-1]:
            raise RuntimeError(
                "linalg.qr: the complete Q of a tall matrix is not unique, so it has no "
                "derivative; use mode='reduced'"
            )
        for_q, for_r = (0 * x if g is None else g for g, x in zip(grad, (q, r), strict=True))
        turn = from_lower(product(r, adjoint(for_r)) - product(adjoint(for_q), q))
        return adjoint(SolveTriangular.on(r, adjoint(for_q + product(q, turn)), True, False))


class QrResult(NamedTuple):
    Q: Tensor
    R: Tensor


@op(FACTORABLE, home="linalg", out=True, autocast=FULL_ON_CPU)
def qr(A: Tensor, mode: str = "reduced") -> QrResult:
    """A = Q @ R, where Q has orthonormal columns and R is upper triangular.

    Mode "complete" makes Q square, and "r" leaves it empty. The gradient needs the first
    `min(A.shape[-2:])` columns to be independent.
    """
    rows, columns = matrices_of("linalg.qr", A, square=False)[-2:]
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"linalg.qr: mode must be 'reduced', 'complete' or 'r', but is {mode!r}")
    q, r = Qr.apply(A[..., :rows], mode == "complete")
    if columns > rows:
        r = cat([r, q.mH @ A[..., rows:]], -1)
    return QrResult(A.new_empty(0) if mode == "r" else q, r)


@op(name="qr", method=True, out=True, autocast=FULL_ON_CPU)
def older_qr(input: Tensor, some: bool = True) -> QrResult:
    """`linalg.qr`, reduced or else complete."""
    return qr(input, "reduced" if some else "complete")


class Geqrf(Solver):
    outputs, differentiable, takes_complex = ("packed", "tau"), 2, True

    def forward(self, a: Array) -> tuple[Array, Array]:
        transposed, tau = np.linalg.qr(a, mode="raw")
        return transposed.mT, tau

    def backward(self, grad: list[Value]) -> Value:
        raise NotImplementedError("geqrf: has no derivative; use linalg.qr")


class GeqrfResult(NamedTuple):
    a: Tensor
    tau: Tensor


@op(FACTORABLE, method=True, out=True, autocast=FULL_ON_CPU)
def geqrf(input: Tensor) -> GeqrfResult:
    """QR as LAPACK packs it: R, and below that the reflections for `linalg.householder_product`."""
    matrices_of("geqrf", input, square=False)
    return GeqrfResult(*Geqrf.apply(input))


def _reflected(op: str, packed: Tensor, tau: Tensor, x: Tensor, backwards: bool) -> Tensor:
    """Q @ x, or Q.mH @ x, for the product Q of the reflections I - tau[k] * v[k] @ v[k].mH."""
    check_same_dtype(op, input=packed, tau=tau, other=x)
    if not tau.ndim or tau.shape[:-1] != packed.shape[:-2] or tau.size(-1) > min(packed.shape[-2:]):
        raise RuntimeError(
            f"{op}: tau {list(tau.shape)} needs the batch of the input {list(packed.shape)}, and "
            "at most one factor for each element of a diagonal"
        )
    columns, tau = packed[..., : tau.size(-1)], tau[..., None]
    v = columns.tril(-1) + eye_like(columns)
    # All at once, Q = I - v @ inv(coupling) @ (tau * v.mH), with ones on the coupling's diagonal.
    coupling, along = tau * (v.mH @ v), v.mH @ x
    if backwards:
        return x - v @ (tau.conj() * SolveTriangular.apply(coupling.mH, along, False, True))
    return x - v @ SolveTriangular.apply(coupling, tau * along, True, True)


@op(FACTORABLE, home="linalg", aliases="minifw.orgqr Tensor.orgqr", out=True, autocast=FULL_ON_CPU)
def householder_product(input: Tensor, tau: Tensor) -> Tensor:
    """The first columns of the product of the reflections I - tau[k] * v[k] @ v[k].mH.

    v[k] is column k of the input, with a one on the diagonal and zeros above it.
    """
    op = "linalg.householder_product"
    shape = matrices_of(op, input, square=False)
    if shape[-2] < shape[-1]:
        raise RuntimeError(f"{op}: needs at least as many rows as columns, but got {list(shape)}")
    return _reflected(op, input, tau, eye_like(input), False)


@op(FACTORABLE, method=True, out=True, autocast=FULL_ON_CPU)
def ormqr(
    input: Tensor, tau: Tensor, other: Tensor, left: bool = True, transpose: bool = False
) -> Tensor:
    """Q @ other, or other @ Q, for the complete Q of `geqrf`, or with `transpose` its adjoint."""
    a, b = (matrices_of("ormqr", x, square=False) for x in (input, other))
    if a[:-1] != (*b[:-2], b[-2 if left else -1]):
        raise RuntimeError(f"ormqr: the Q of {list(a)} cannot be multiplied with {list(b)}")
    if left:
        return _reflected("ormqr", input, tau, other, transpose)
    return _reflected("ormqr", input, tau, other.mH, not transpose).mH
