"""Factorisations through CuPy's wrappers of cuSOLVER and cuBLAS.

The wrappers drop the libraries' status codes, since reading one would make the host wait. So
failures are found from values, on the device.
"""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np

from minifw.backends.arrays import Array
from minifw.backends.cuda.faults import require
from minifw.backends.reference.linalg import LinAlgError


def _same_batch(*matrices: Array) -> list[Array]:
    """CuPy's solvers do not broadcast."""
    batch = np.broadcast_shapes(*(x.shape[:-2] for x in matrices))
    return [cupy.broadcast_to(x, batch + x.shape[-2:]) for x in matrices]


def solve(a: Array, b: Array, complaint: str | None) -> Array:
    if complaint:  # an infinite solution would prove nothing: b may be large
        require(cupy.linalg.slogdet(a)[0] != 0, complaint, LinAlgError)
    a, b = _same_batch(a, b)
    return cupy.linalg.solve(a, b) if b.size else b.copy()


def solve_triangular(a: Array, b: Array, upper: bool, unit: bool) -> Array:
    # It is slow to import, and seldom needed.
    from cupyx.scipy import linalg

    a, b = _same_batch(a, b)
    return (
        linalg.solve_triangular(a, b, lower=not upper, unit_diagonal=unit) if b.size else b.copy()
    )


def lu(a: Array, pivot: bool) -> Any:
    if not (pivot and a.size and a.shape[-2] == a.shape[-1]):
        return NotImplemented
    # This is what CuPy's `det` calls. Its public `lu_factor` takes no batch, and waits.
    transposed, pivots, _ = cupy.linalg._decomposition._lu_factor(a.mT, a.dtype)
    return transposed.mT, pivots


def cholesky(a: Array, complaint: str | None) -> Array:
    factor = cupy.linalg.cholesky(a)
    if complaint:  # the pivot at which it failed is left as it was, or as the NaN that is its root
        require(factor.diagonal(0, -2, -1).real > 0, complaint, LinAlgError)
    return factor


def svd(a: Array, vectors: bool, full: bool = False) -> Any:
    return cupy.linalg.svd(a, full_matrices=full, compute_uv=vectors)


def eigh(a: Array, vectors: bool) -> Any:
    return cupy.linalg.eigh(a) if vectors else cupy.linalg.eigvalsh(a)
