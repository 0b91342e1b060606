"""Factorisations of batches of matrices, through NumPy's LAPACK where it has them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.backends.dispatch import kernel
from minifw.backends.reference import wide_svd
from minifw.backends.reference.matmul import matmul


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
def lu(a: Array, pivot: bool) -> tuple[Array, Array]:
    """L and U in one matrix, and for each step the row, counted from 1, that was swapped in."""
    batch, steps = a.shape[:-2], min(a.shape[-2:])
    packed = a.copy(order="C").reshape(math.prod(batch), *a.shape[-2:])
    pivots = np.tile(arrays.namespace(a).arange(steps, dtype=np.int32), (len(packed), 1))
    if a.size:
        _eliminate(packed, pivots if pivot else None, 0, a.shape[-1])
    return packed.reshape(a.shape), pivots.reshape(*batch, steps) + 1


def _eliminate(a: Array, pivots: Array | None, start: int, stop: int) -> None:
    """Factorise those columns in place, by halves, as in `_substitute`."""
    if stop - start > 1:
        middle = a.shape[1] if stop > a.shape[1] else (start + stop) // 2
        left, right = np.s_[start:middle], np.s_[middle:stop]
        _eliminate(a, pivots, start, middle)
        a[:, left, right] = solve_triangular(a[:, left, left], a[:, left, right], False, True)
        if middle < a.shape[1]:
            a[:, middle:, right] -= matmul(a[:, middle:, left], a[:, left, right])
            _eliminate(a, pivots, middle, stop)
        return
    column = a[:, start:, start]
    if pivots is not None:
        sizes = abs(column.real) + abs(column.imag) if arrays.is_complex(a) else abs(column)
        pivots[:, start] = largest = start + sizes.argmax(-1)
        each = arrays.namespace(a).arange(len(a))
        a[:, start], a[each, largest] = a[each, largest], a[:, start].copy()
    # A column of zeros needs no elimination.
    column[:, 1:] /= np.where(column[:, :1] == 0, 1, column[:, :1])


@kernel
def cholesky(a: Array, complaint: str | None) -> Array:
    """The lower factor, from the lower triangle of a.

    A matrix that has none raises the complaint. Without one, the diagonal is positive only up to
    the step that failed.
    """
    try:
        factor = np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        if complaint:
            raise LinAlgError(complaint) from None
        return cholesky_by_halves(a)
    if complaint and np.isnan(factor.diagonal(0, -2, -1)).any():  # not every LAPACK minds a NaN
        raise LinAlgError(complaint)
    return factor


def cholesky_by_halves(a: Array) -> Array:
    """Unlike NumPy's, it carries on after a failure."""
    if not (half := a.shape[-1] // 2):
        return np.sqrt(a.real).astype(a.dtype)
    first = cholesky_by_halves(a[..., :half, :half])
    beside = solve_triangular(first, a[..., half:, :half].mT.conj(), False, False)
    second = cholesky_by_halves(a[..., half:, half:] - beside.mT.conj() @ beside)
    return np.block([[first, np.zeros_like(beside)], [beside.mT.conj(), second]])


@kernel
def svd(a: Array, vectors: bool, full: bool = False) -> Any:
    """The singular values in descending order, or with `vectors` (U, S, Vh)."""
    complaint = "the singular value decomposition needs finite values, and has to converge"
    if not np.isfinite(a).all():  # LAPACK may never return
        raise LinAlgError(complaint)
    if vectors and wide_svd.serves(a):
        return _lapack(complaint, wide_svd.svd, a, full)
    return _lapack(complaint, np.linalg.svd, a, full, vectors)


@kernel
def eigh(a: Array, vectors: bool) -> Any:
    """The eigenvalues in ascending order, and with `vectors` those too, from the lower triangle."""
    complaint = "the eigendecomposition did not converge; are all values finite?"
    return _lapack(complaint, np.linalg.eigh if vectors else np.linalg.eigvalsh, a)


def eig(a: Array) -> tuple[Array, ...]:
    """The complex eigenvalues and eigenvectors of any square matrix, found on the host."""
    complaint = "the eigendecomposition needs finite values, and has to converge"
    found = _lapack(complaint, np.linalg.eig, arrays.to_host(a))
    dtype = np.promote_types(a.dtype, np.complex64)
    return tuple(arrays.to_device(x.astype(dtype), arrays.device_of(a)) for x in found)
