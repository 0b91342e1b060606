"""The SVD of small, wide, real matrices, with the signs that PyTorch prints on x86-64.

The vectors' signs, and those that `full` adds, depend on the way to a bidiagonal matrix. NumPy's
LAPACK takes an LQ factorisation first once a matrix is 11/6 times as wide as it is high. PyTorch's
reflects the matrix itself until it is 20 times as wide, and so does this.
"""

from __future__ import annotations

import numpy as np

from minifw.backends.arrays import Array

# Each row costs a round of NumPy calls, so this is for the matrices that people print.
_MOST_ROWS = 8


def serves(a: Array) -> bool:
    """Whether NumPy's own vectors would differ from PyTorch's, and the matrix is small."""
    rows, columns = a.shape[-2:]
    return a.dtype.kind == "f" and 1 < rows <= _MOST_ROWS and 11 * rows // 6 <= columns < 20 * rows


def _mirror(x: Array) -> Array:
    """The unit normal that reflects the row x onto its first axis, or zeros if it lies there."""
    peak = abs(x).max(-1, keepdims=True)
    normal = x / np.where(peak == 0, 1, peak)  # so that no square overflows
    normal[..., :1] += np.copysign(np.linalg.norm(normal, axis=-1, keepdims=True), x[..., :1])
    needed = x[..., 1:].any(-1, keepdims=True)
    return normal / np.where(needed, np.linalg.norm(normal, axis=-1, keepdims=True), np.inf)


def _reflect(rows: Array, normal: Array) -> None:
    """Reflect the ends of the rows, in place."""
    ends = rows[..., -normal.shape[-1] :]
    ends -= (ends @ normal.mT) * (2 * normal)


def svd(a: Array, full: bool) -> tuple[Array, ...]:
    """U, S and Vh, by Golub and Kahan's bidiagonalisation."""
    rows, columns = a.shape[-2:]
    band, right, left = a.astype(np.float64), [], []
    for k in range(rows):
        right.append(_mirror(band[..., k : k + 1, k:]))
        _reflect(band[..., k:, :], right[-1])
        if k + 2 < rows:
            left.append(_mirror(band.mT[..., k : k + 1, k + 1 :]))
            _reflect(band.mT[..., k:, :], left[-1])
    # LAPACK turns the band upward by rotations, which are these reflections but for a sign.
    q, upper = np.linalg.qr(np.triu(np.tril(band[..., :rows]), -1))
    signs = np.append(-np.ones(rows - 1), 1)
    u, values, turn = np.linalg.svd(signs[:, None] * upper)
    u, vh = (
        (q * signs) @ u,
        np.tile(np.eye(columns if full else rows, columns), (*a.shape[:-2], 1, 1)),
    )
    vh[..., :rows, :rows] = turn
    for vectors, normals in ((u.mT, left), (vh, right)):
        for normal in reversed(normals):
            _reflect(vectors, normal)
    return tuple(part.astype(a.dtype) for part in (u, values, vh))
