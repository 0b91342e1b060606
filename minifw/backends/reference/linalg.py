"""Factorisations of batches of float32 or float64 matrices, through NumPy's LAPACK."""

from __future__ import annotations

from typing import Any

import numpy as np

from minifw.backends.arrays import Array
from minifw.backends.dispatch import kernel


class LinAlgError(RuntimeError):
    """A matrix is singular, or not positive-definite, or its factorisation does not converge."""


def _lapack(complaint: str, routine: Any, *args: Any) -> Any:
    try:
        return routine(*args)
    except np.linalg.LinAlgError:
        raise LinAlgError(complaint) from None


@kernel
def solve(a: Array, b: Array, complaint: str | None) -> Array:
    """The x with a @ x = b. A singular matrix raises the complaint, or without one gives NaN."""
    try:
        return np.linalg.solve(a, b)
    except np.linalg.LinAlgError:
        if complaint:
            raise LinAlgError(complaint) from None
    singular = (np.linalg.slogdet(a)[0] == 0)[..., None, None]
    regular = np.where(singular, np.eye(a.shape[-1], dtype=a.dtype), a)
    return np.where(singular, np.nan, np.linalg.solve(regular, b))


@kernel
def solve_triangular(a: Array, b: Array, upper: bool, unit: bool) -> Array:
    """The x with a @ x = b, reading one triangle of a. With `unit`, its diagonal counts as ones."""
    x = np.broadcast_to(b, np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:]).copy()
    _substitute(a, x, upper, unit)
    return x


def _substitute(a: Array, x: Array, upper: bool, unit: bool) -> None:
    """Substitution in place. Going by halves leaves nearly all the work to matrix products."""
    if half := a.shape[-1] // 2:
        first, second = (np.s_[half:], np.s_[:half]) if upper else (np.s_[:half], np.s_[half:])
        _substitute(a[..., first, first], x[..., first, :], upper, unit)
        x[..., second, :] -= a[..., second, first] @ x[..., first, :]
        _substitute(a[..., second, second], x[..., second, :], upper, unit)
    elif x.size and not unit:
        x /= a


@kernel
def cholesky(a: Array, complaint: str) -> Array:
    """The lower factor, from the lower triangle of a."""
    factor = _lapack(complaint, np.linalg.cholesky, a)
    if np.isnan(factor.diagonal(0, -2, -1)).any():  # not every LAPACK minds a NaN
        raise LinAlgError(complaint)
    return factor


@kernel
def svd(a: Array, vectors: bool) -> Any:
    """The singular values in descending order, or with `vectors` the reduced (U, S, Vh)."""
    complaint = "the singular value decomposition needs finite values, and has to converge"
    if not np.isfinite(a).all():  # LAPACK may never return
        raise LinAlgError(complaint)
    return _lapack(complaint, np.linalg.svd, a, False, vectors)


@kernel
def eigh(a: Array, vectors: bool) -> Any:
    """The eigenvalues in ascending order, and with `vectors` those too, from the lower triangle."""
    complaint = "the eigendecomposition did not converge; are all values finite?"
    return _lapack(complaint, np.linalg.eigh if vectors else np.linalg.eigvalsh, a)
