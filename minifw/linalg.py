"""Linear algebra on matrices, and on batches of them along any leading axes.

Factorisations take float32 and float64. A singular or indefinite matrix raises `LinAlgError`:
at once on the CPU, and on a GPU at the next read of a value.
"""

from minifw.backends.reference.linalg import LinAlgError
from minifw.ops.linalg import cholesky, eigh, eigvalsh, svdvals
from minifw.ops.linalg_norms import matrix_norm, norm, vector_norm
from minifw.ops.products import linalg_cross as cross
from minifw.ops.products import matmul, vecdot
from minifw.ops.solving import det, inv, lstsq, pinv, slogdet, solve, solve_triangular

__all__ = [
    "LinAlgError", "cholesky", "cross", "det", "eigh", "eigvalsh", "inv", "lstsq", "matmul",
    "matrix_norm", "norm", "pinv", "slogdet", "solve", "solve_triangular", "svdvals", "vecdot",
    "vector_norm",
]  # fmt: skip
