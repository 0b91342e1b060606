"""The largest singular values of a matrix, estimated from its products with random vectors."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minifw.ops.linalg.factorizations import svd
from minifw.ops.linalg.matrices import matrices_of
from minifw.ops.linalg.qr import qr
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


@op()
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V, of rank `q`, with U @ diag(S) @ V.mH near A - M.

    Each of the `niter` rounds of products with the matrix makes the estimate better.
    """
    rows, columns = matrices_of("svd_lowrank", A, square=False)[-2:]
    a = A if M is None else A - M.expand_as(A)
    tall = a.mH if rows < columns else a
    basis = qr(tall @ a.new_empty(tall.shape[-1], 6 if q is None else q).normal_()).Q
    for _ in range(2 if niter is None else niter):
        basis = qr(tall @ qr(tall.mH @ basis).Q).Q
    u, values, vh = svd(basis.mH @ tall, full_matrices=False)
    return (vh.mH, values, basis @ u) if rows < columns else (basis @ u, values, vh.mH)


@op()
def pca_lowrank(
    A: Tensor, q: int | None = None, center: bool = True, niter: int = 2
) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of samples in rows, less their mean. V's columns are the principal axes."""
    most = min(matrices_of("pca_lowrank", A, square=False)[-2:])
    q = min(6, most) if q is None else q
    if not 0 <= q <= most or niter < 0:
        raise ValueError(
            f"pca_lowrank: needs q in [0, {most}] and niter of at least 0, but got {q} and {niter}"
        )
    return svd_lowrank(A, q, niter, A.mean(-2, keepdim=True) if center else None)
