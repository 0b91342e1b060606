# Written by docs/tools/generate.py.
# fmt: off
"""Linear algebra on matrices, and on batches of them along any leading axes.

Factorisations take float32, float64 and the complex dtypes. A singular or indefinite matrix
raises `LinAlgError`: at once on the CPU, and on a GPU at the next read of a value.
"""

from collections.abc import Sequence
from minifw._tensor import Tensor
from minifw.backends.reference.linalg import LinAlgError as LinAlgError
from minifw.core import dtypes
from minifw.ops.base.arguments import Dims
from minifw.ops.linalg.factorizations import CholeskyResult
from minifw.ops.linalg.factorizations import EighResult
from minifw.ops.linalg.factorizations import SvdResult
from minifw.ops.linalg.lu import LuFactorExResult
from minifw.ops.linalg.lu import LuFactorResult
from minifw.ops.linalg.lu import LuResult
from minifw.ops.linalg.qr import QrResult
from minifw.ops.linalg.solving import InverseResult
from minifw.ops.linalg.solving import LstsqResult
from minifw.ops.linalg.solving import SlogdetResult
from minifw.ops.linalg.solving import SolveResult
from minifw.ops.linalg.solving import Tolerance
from typing import Any

__all__ = [
    "LinAlgError", "cholesky", "cholesky_ex", "cond", "cross", "det", "diagonal", "eig", "eigh",
    "eigvals", "eigvalsh", "householder_product", "inv", "inv_ex", "lstsq", "lu", "lu_factor",
    "lu_factor_ex", "lu_solve", "matmul", "matrix_exp", "matrix_norm", "matrix_power",
    "matrix_rank", "multi_dot", "norm", "pinv", "qr", "slogdet", "solve", "solve_ex",
    "solve_triangular", "svd", "svdvals", "tensorinv", "tensorsolve", "vander", "vecdot",
    "vector_norm",
]
def cholesky(input: Tensor, *, upper: bool = False, out: Tensor | None = None) -> Tensor:
    """The lower triangular L with L @ L.mH = input, or with `upper` its adjoint.

    Only that triangle of the input is read, and the gradient is symmetric.
    """
def cholesky_ex(input: Tensor, *, upper: bool = False, check_errors: bool = False, out: Any = None) -> CholeskyResult:
    """`cholesky`, and the size of the first leading block that is not positive-definite, or 0."""
def cond(input: Tensor, p: float | str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The condition number: `matrix_norm` of the input times that of its inverse.

    By default p is 2, for which, as for -2, the matrices need not be square.
    """
def cross(input: Tensor, other: Tensor, *, dim: int = -1, out: Tensor | None = None) -> Tensor:
    """The cross products of the 3-vectors along `dim`. The other axes broadcast."""
def det(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The determinant."""
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """`minifw.diagonal`, by default of the last two axes."""
def eig(input: Tensor, *, out: Any = None) -> EighResult:
    """The complex eigenvalues of any square matrix, in no order, and unit eigenvectors as columns.

    They are computed on the CPU, so the host waits for a GPU.
    """
def eigh(input: Tensor, UPLO: str = 'L', *, out: Any = None) -> EighResult:
    """`eigvalsh`, and the unit eigenvectors as columns, whose signs are arbitrary."""
def eigvals(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The eigenvalues of `eig`."""
def eigvalsh(input: Tensor, UPLO: str = 'L', *, out: Tensor | None = None) -> Tensor:
    """A symmetric or Hermitian matrix's eigenvalues, ascending, from the triangle `UPLO`."""
def householder_product(input: Tensor, tau: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The first columns of the product of the reflections I - tau[k] * v[k] @ v[k].mH.

    v[k] is column k of the input, with a one on the diagonal and zeros above it.
    """
def inv(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse. For `inv(A) @ B`, `solve` is faster and more accurate."""
def inv_ex(A: Tensor, *, check_errors: bool = False, out: Any = None) -> InverseResult:
    """`inv`, and the `info` of `solve_ex`."""
def lstsq(input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None) -> LstsqResult:
    """The X of least norm among those that minimise the norm of input @ X - b.

    `driver` only chooses which other results are filled in, and which are left empty: the rank
    (all but "gels"), the singular values ("gelsd" and "gelss"), and for a tall input the squared
    residuals ("gels", and at full rank the last two). The default is "gelsy".
    """
def lu(A: Tensor, *, pivot: bool = True, out: Any = None) -> LuResult:
    """A = P @ L @ U: a permutation, a lower triangle with a diagonal of ones, and an upper one.

    Without `pivot` no rows are swapped, which may be inaccurate, and P is empty.
    """
def lu_factor(A: Tensor, *, pivot: bool = True, out: Any = None) -> LuFactorResult:
    """`lu`, packed for `lu_solve`: L and U in one matrix, and P as the pivots."""
def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False, out: Any = None) -> LuFactorExResult:
    """`lu_factor`, and the place from 1 of the first zero on the diagonal of U, or else 0."""
def lu_solve(LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False, out: Tensor | None = None) -> Tensor:
    """`solve`, for the matrix that `lu_factor` has factorised, or with `adjoint` for its `mH`."""
def matmul(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """input @ other. A vector counts as a row on the left or a column on the right."""
def matrix_exp(input: Tensor) -> Tensor:
    """The sum of input ** k / k! in matrix powers. The host waits for a GPU to find the norm."""
def matrix_norm(input: Tensor, ord: float | str = 'fro', dim: Sequence[int] = (-2, -1), keepdim: bool = False, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None) -> Tensor:
    """A norm of the matrices whose rows and columns lie along `dim`.

    Besides "fro" and "nuc", `ord` asks for the largest singular value (2), or sum of magnitudes in
    a column (1) or a row (inf). Its negative asks for the smallest.
    """
def matrix_power(input: Tensor, n: int, *, out: Tensor | None = None) -> Tensor:
    """The product of `n` copies of a square matrix, or for a negative `n` of its inverse."""
def matrix_rank(input: Tensor, tol: Tolerance = None, hermitian: bool = False, *, atol: Tolerance = None, rtol: Tolerance = None, out: Tensor | None = None) -> Tensor:
    """How many singular values `pinv` would keep. `tol` is an `atol` with an `rtol` of zero."""
def multi_dot(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """The product of matrices, in the cheapest order. The first and the last may be vectors."""
def norm(input: Tensor, ord: float | str | None = None, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None) -> Tensor:
    """`vector_norm` over one dim or `matrix_norm` over two, by default those of the input.

    With neither `ord` nor `dim`, it is the 2-norm of all the elements.
    """
def pinv(A: Tensor, rcond: Tolerance = None, hermitian: bool = False, *, atol: Tolerance = None, rtol: Tolerance = None, out: Tensor | None = None) -> Tensor:
    """The pseudoinverse. Singular values up to `atol`, or `rtol` times the largest, count as zero.

    `rcond` is another name for `rtol`. With `hermitian`, only the lower triangle is read.
    """
def qr(A: Tensor, mode: str = 'reduced', *, out: Any = None) -> QrResult:
    """A = Q @ R, where Q has orthonormal columns and R is upper triangular.

    Mode "complete" makes Q square, and "r" leaves it empty. The gradient needs the first
    `min(A.shape[-2:])` columns to be independent.
    """
def slogdet(A: Tensor, *, out: Any = None) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its size, which does not overflow."""
def solve(A: Tensor, B: Tensor, *, left: bool = True, out: Tensor | None = None) -> Tensor:
    """The X with A @ X = B, or with `left=False` X @ A = B.

    B counts as vectors if it is 1-D or has the shape `A.shape[:-1]`.
    """
def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False, out: Any = None) -> SolveResult:
    """`solve`, and for a singular A the step at which elimination finds a zero, or else 0."""
def solve_triangular(input: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False, out: Tensor | None = None) -> Tensor:
    """`solve`, reading one triangle of the input. A zero on its diagonal gives infinities."""
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None, out: Any = None) -> SvdResult:
    """A = U @ diag(S) @ Vh, for S as in `svdvals`. The vectors' signs are arbitrary.

    `full_matrices` makes U and Vh square, with further vectors that pass no gradient on.
    """
def svdvals(A: Tensor, *, driver: str | None = None, out: Tensor | None = None) -> Tensor:
    """The singular values, descending. `driver` is a hint about speed, which changes nothing."""
def tensorinv(input: Tensor, ind: int = 2, *, out: Tensor | None = None) -> Tensor:
    """The inverse under `tensordot` over `ind` axes."""
def tensorsolve(input: Tensor, other: Tensor, dims: Sequence[int] | None = None, *, out: Tensor | None = None) -> Tensor:
    """The X with tensordot(input, X, X.ndim) = other, once `dims` are moved to the input's end."""
def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """For each vector in the last axis, a column for each of its powers from 0 up to N - 1."""
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1, out: Tensor | None = None) -> Tensor:
    """The inner products of the vectors along `dim`, after broadcasting. `x` is conjugated."""
def vector_norm(x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None) -> Tensor:
    """sum(abs(x) ** ord) ** (1 / ord) over `dim`, or over everything. 0 counts nonzero elements."""
