"""Linear systems, inverses and determinants, of matrices or of batches of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from minifw.autograd.graph import Value, computed, is_tensor
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.ops.base.arguments import array_of, check_same_dtype, number_of
from minifw.ops.base.autocast import FULL_ON_CPU
from minifw.ops.linalg.factorizations import svdvals
from minifw.ops.linalg.matrices import (
    FACTORABLE,
    Solve,
    Solver,
    SolveTriangular,
    adjoint,
    check_system,
    from_lower,
    matrices_of,
    product,
)
from minifw.ops.reduce.reductions import Sum
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor

Tolerance: TypeAlias = "Tensor | float | None"


def _identity(a: Array) -> Array:
    return arrays.namespace(a).eye(a.shape[-1], dtype=a.dtype)


def _holds_vectors(op: str, B: Tensor, A: Tensor) -> bool:
    return array_of(op, B).ndim == 1 or B._array.shape == array_of(op, A).shape[:-1]


def _solution(op: str, A: Tensor, B: Tensor, left: bool, checked: bool) -> Tensor:
    vectors = _holds_vectors(op, B, A)
    if vectors and not left:
        raise RuntimeError(f"{op}: left=False needs matrices, but B {list(B.shape)} holds vectors")
    b = B[..., None] if vectors else B
    check_system(op, A, b, left)
    complaint = f"{op}: the matrix A is singular" if checked else None
    x = Solve.apply(A, b, complaint) if left else Solve.apply(A.mT, b.mT, complaint).mT
    return x[..., 0] if vectors else x


@op(FACTORABLE, home="linalg", out=True, autocast=FULL_ON_CPU)
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The X with A @ X = B, or with `left=False` X @ A = B.

    B counts as vectors if it is 1-D or has the shape `A.shape[:-1]`.
    """
    return _solution("linalg.solve", A, B, left, True)


def _zero_pivot(a: Array) -> Array:
    singular = np.linalg.slogdet(a)[0] == 0
    if not a.size or (arrays.is_host(a) and not singular.any()):
        return np.zeros_like(singular, np.int32)
    # The smallest, since this elimination may round what the solver's found to be zero.
    pivots = abs(kernels.lu(a, True)[0].diagonal(0, -2, -1))
    return np.where(singular, pivots.argmin(-1) + 1, 0).astype(np.int32)


class SolveResult(NamedTuple):
    result: Tensor
    info: Tensor


@op(FACTORABLE, home="linalg", out=True)
def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> SolveResult:
    """`solve`, and for a singular A the step at which elimination finds a zero, or else 0."""
    x = _solution("linalg.solve_ex", A, B, left, check_errors)
    return SolveResult(x, computed(_zero_pivot, A if left else A.mT))


@op(FACTORABLE, home="linalg", out=True)
def solve_triangular(
    input: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`solve`, reading one triangle of the input. A zero on its diagonal gives infinities."""
    check_system("linalg.solve_triangular", input, B, left)
    if left:
        x = SolveTriangular.apply(input, B, upper, unitriangular)
    else:
        x = SolveTriangular.apply(input.mT, B.mT, not upper, unitriangular).mT
    return x


class TriangularSolveResult(NamedTuple):
    solution: Tensor
    cloned_coefficient: Tensor


@op(FACTORABLE, method=True, out=True, autocast=FULL_ON_CPU)
def triangular_solve(
    input: Tensor,
    A: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> TriangularSolveResult:
    """`linalg.solve_triangular(A, input)`, and a copy of A for each system."""
    check_system("triangular_solve", A, input)
    x = SolveTriangular.apply(A.mT if transpose else A, input, upper != transpose, unitriangular)
    return TriangularSolveResult(x, A.expand(*x.shape[:-2], -1, -1).clone())


class Inverse(Solver):
    holomorphic = True

    def forward(self, a: Array, complaint: str | None) -> Array:
        return kernels.solve(a, _identity(a), complaint)

    def backward(self, grad: Value, output: Value) -> Value:
        return -product(output.mT, grad, output.mT)


@op(
    FACTORABLE,
    home="linalg",
    aliases="minifw.inverse Tensor.inverse",
    out=True,
    autocast=FULL_ON_CPU,
)
def inv(A: Tensor) -> Tensor:
    """The inverse. For `inv(A) @ B`, `solve` is faster and more accurate."""
    matrices_of("linalg.inv", A)
    return Inverse.apply(A, "linalg.inv: the matrix is singular")


class InverseResult(NamedTuple):
    inverse: Tensor
    info: Tensor


@op(FACTORABLE, home="linalg", out=True, autocast=FULL_ON_CPU)
def inv_ex(A: Tensor, *, check_errors: bool = False) -> InverseResult:
    """`inv`, and the `info` of `solve_ex`."""
    matrices_of("linalg.inv_ex", A)
    complaint = "linalg.inv_ex: the matrix is singular" if check_errors else None
    return InverseResult(Inverse.apply(A, complaint), computed(_zero_pivot, A))


def _as_square(op: str, A: Tensor, count: int) -> Tensor:
    """The matrix whose rows stand for the first `count` axes."""
    shape = array_of(op, A).shape
    size = math.prod(shape[:count])
    if size != math.prod(shape[count:]):
        raise RuntimeError(
            f"{op}: the first {count} dimensions of {list(shape)} must hold as many elements as "
            "the others"
        )
    return A.reshape(size, size)


@op(FACTORABLE, home="linalg", out=True, autocast=FULL_ON_CPU)
def tensorinv(input: Tensor, ind: int = 2) -> Tensor:
    """The inverse under `tensordot` over `ind` axes."""
    if ind < 1:
        raise RuntimeError(f"linalg.tensorinv: ind must be positive, but is {ind}")
    inverse = inv(_as_square("linalg.tensorinv", input, ind))
    return inverse.reshape(*input.shape[ind:], *input.shape[:ind])


@op(FACTORABLE, home="linalg", out=True, autocast=FULL_ON_CPU)
def tensorsolve(input: Tensor, other: Tensor, dims: Sequence[int] | None = None) -> Tensor:
    """The X with tensordot(input, X, X.ndim) = other, once `dims` are moved to the input's end."""
    op = "linalg.tensorsolve"
    check_same_dtype(op, input=input, other=other)
    a = input.movedim(tuple(dims), tuple(range(-len(dims), 0))) if dims else input
    x = _solution(op, _as_square(op, a, other.ndim), other.flatten(), True, True)
    return x.reshape(a.shape[other.ndim :])


class Det(Solver):
    holomorphic = True

    def forward(self, a: Array) -> Array:
        return np.linalg.det(a)

    def backward(self, grad: Value, a: Value) -> Value:
        return grad[..., None, None] * Cofactors.on(a)


def _through_singular_values(a: Array, core: Callable[[Array, Array, Array], Array]) -> Array:
    """det(u @ vh) * conj(u) @ core(u, values, vh) @ conj(vh), which a singular matrix has too."""
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    u, values, vh = kernels.svd(np.where(finite, a, 0), True)
    sign = np.linalg.slogdet(product(u, vh))[0][..., None, None]
    middle = core(u, values.astype(a.dtype), vh)
    return np.where(finite, sign * product(u.conj(), middle, vh.conj()), np.nan)


def _products_of_others(values: Array) -> Array:
    """For each value along the last axis, the product of all the rest. Nothing is divided."""
    ones = np.ones_like(values[..., :1])
    before, after = (
        np.concatenate([ones, run[..., :-1]], -1).cumprod(-1) for run in (values, values[..., ::-1])
    )
    return before * after[..., ::-1]


class Cofactors(Solver):
    """det(a) * inv(a).mT"""

    holomorphic = True

    def forward(self, a: Array) -> Array:
        def core(u: Array, values: Array, vh: Array) -> Array:
            return np.where(_identity(a) == 1, _products_of_others(values)[..., None], 0)

        return _through_singular_values(a, core)

    def backward(self, grad: Value, a: Value) -> Value:
        return CofactorSlopes.on(a, grad)


class CofactorSlopes(Solver):
    """How the cofactors change as the matrix moves in a direction."""

    holomorphic = True

    def forward(self, a: Array, direction: Array) -> Array:
        def core(u: Array, values: Array, vh: Array) -> Array:
            on_diagonal, turned = _identity(a) == 1, product(adjoint(u), direction, adjoint(vh))
            without_two = _products_of_others(np.where(on_diagonal, 1, values[..., None, :]))
            weights = np.where(on_diagonal, 0, without_two)
            diagonal = product(weights, turned.diagonal(0, -2, -1)[..., None])
            return np.where(on_diagonal, diagonal, -weights * turned.mT)

        return _through_singular_values(a, core)

    def backward_direction(self, grad: Value, a: Value) -> Value:
        return CofactorSlopes.on(a, grad)

    def backward_a(self, grad: Value, a: Value, direction: Value) -> Value:
        # The slopes are <b, direction> c - c direction.mT b, for cofactors c and b = inv(a).mT.
        b, c, axes = Inverse.on(a, None).mT, Cofactors.on(a), (a.ndim - 2, a.ndim - 1)
        other = CofactorSlopes.on(a, grad)
        along = Sum.on(b * direction, axes, True)
        bend = product(b, grad.mT, b)
        return (
            along * other
            - Sum.on(bend * direction, axes, True) * c
            - product(other, direction.mT, b)
            + product(c, direction.mT, bend)
        )


@op(FACTORABLE, aliases="linalg.det", method=True, out=True)
def det(A: Tensor) -> Tensor:
    """The determinant."""
    matrices_of("linalg.det", A)
    return Det.apply(A)


class Slogdet(Solver):
    outputs = ("output", "sign")

    def forward(self, a: Array) -> tuple[Array, Array]:
        sign, logarithm = np.linalg.slogdet(a)
        return logarithm, sign

    def backward(self, grad: Value, a: Value) -> Value:
        return grad[..., None, None] * Inverse.on(a, None).mT


class ComplexSlogdet(Slogdet):
    """The sign is on the unit circle, where it has a derivative."""

    differentiable, takes_complex = 2, True

    def backward(self, grad: list[Value], a: Value, sign: Value) -> Value:
        for_size, for_sign = grad
        parts = [] if for_size is None else [for_size]
        if for_sign is not None:
            parts.append((for_sign * sign.conj()).imag * 1j)
        return sum(parts[1:], parts[0])[..., None, None] * adjoint(Inverse.on(a, None))


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


@op(FACTORABLE, aliases="linalg.slogdet", method=True, out=True)
def slogdet(A: Tensor) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its size, which does not overflow."""
    matrices_of("linalg.slogdet", A)
    logarithm, sign = (ComplexSlogdet if A.is_complex() else Slogdet).apply(A)
    return SlogdetResult(sign, logarithm)


@op(FACTORABLE, method=True)
def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant: NaN if that is real and negative."""
    matrices_of("logdet", input)
    sign, logarithm = slogdet(input)
    return logarithm + sign.log()


def _significant(values: Array, atol: Array, rtol: Array) -> Array:
    """Which of the descending singular values count. Each tolerance is a number or a column."""
    return (values > atol) & (values > rtol * values[..., :1])


class PseudoInverse(Solver):
    """The gradient is for changes that keep the rank: no other change has a derivative."""

    outputs, takes_complex = ("output", "rank"), True

    def forward(self, a: Array, atol: Array, rtol: Array, lower: bool) -> tuple[Array, Array]:
        u, values, vh = kernels.svd(from_lower(a) if lower else a, True)
        counts = _significant(values, atol, rtol)
        scaled = u * np.where(counts, 1 / values, 0)[..., None, :]
        return product(adjoint(vh), adjoint(scaled)), counts.sum(-1)

    def backward(self, grad: Value, a: Value, output: Value) -> Value:
        # Grouped so that no square of the longer side is made.
        wide = a.shape[-2] < a.shape[-1]
        a, p, grad = (x.mT if wide else x for x in (a, output, grad))
        p_h, grad_h = adjoint(p), adjoint(grad)
        left = product(grad_h, product(p, p_h))
        right = product(p_h, product(p, grad_h))
        result = left - product(a, product(p, left)) + right - product(right, product(p, a))
        result = result - product(p_h, product(grad, p_h))
        return result.mT if wide else result


def _rounding_level(A: Tensor) -> float:
    """Relative to the largest singular value, the size of those that may be rounding errors."""
    return dtypes.finfo(A.dtype).eps * max(A.shape[-2:])


def _tolerances(op: str, A: Tensor, atol: Tolerance, rtol: Tolerance) -> tuple[Any, Any]:
    """The last two arguments of `_significant`. A positive `atol` turns the default `rtol` off."""

    def read(name: str, given: Any) -> Any:
        if not is_tensor(given):
            return number_of(op, name, given)
        if given.is_complex():
            raise RuntimeError(f"{op}: {name} must be real, but is {given.dtype._name}")
        return given.detach().to(A.device, A.dtype.to_real())[..., None]

    absolute = read("atol", 0.0 if atol is None else atol)
    return absolute, (absolute <= 0) * _rounding_level(A) if rtol is None else read("rtol", rtol)


@op(FACTORABLE, home="linalg", out=True)
def pinv(
    A: Tensor,
    rcond: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
) -> Tensor:
    """The pseudoinverse. Singular values up to `atol`, or `rtol` times the largest, count as zero.

    `rcond` is another name for `rtol`. With `hermitian`, only the lower triangle is read.
    """
    matrices_of("linalg.pinv", A, square=hermitian)
    tolerances = _tolerances("linalg.pinv", A, atol, rcond if rtol is None else rtol)
    return PseudoInverse.apply(A, *tolerances, hermitian)[0]


@op(FACTORABLE, home="linalg", out=True, autocast=FULL_ON_CPU)
def matrix_rank(
    input: Tensor,
    tol: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
) -> Tensor:
    """How many singular values `pinv` would keep. `tol` is an `atol` with an `rtol` of zero."""
    op = "linalg.matrix_rank"
    matrices_of(op, input, square=hermitian)
    if tol is not None and not (atol is rtol is None):
        raise TypeError(f"{op}: takes either tol, or atol and rtol, but got both")
    tolerances = _tolerances(op, input, *((atol, rtol) if tol is None else (tol, 0.0)))
    values = svdvals(from_lower(input.detach()) if hermitian else input.detach())
    return _significant(values, *tolerances).sum(-1)


@op(method=True, autocast=FULL_ON_CPU)
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """`linalg.pinv`, with a fixed default for `rcond`."""
    return pinv(input, rcond)


def _squared_lengths(columns: Tensor) -> Tensor:
    return (columns * columns.conj()).real.sum(-2)


class LstsqResult(NamedTuple):
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


@op(FACTORABLE, home="linalg", autocast=FULL_ON_CPU)
def lstsq(
    input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None
) -> LstsqResult:
    """The X of least norm among those that minimise the norm of input @ X - b.

    `driver` only chooses which other results are filled in, and which are left empty: the rank
    (all but "gels"), the singular values ("gelsd" and "gelss"), and for a tall input the squared
    residuals ("gels", and at full rank the last two). The default is "gelsy".
    """
    op = "linalg.lstsq"
    if driver not in (None, "gels", "gelsy", "gelsd", "gelss"):
        raise RuntimeError(f"{op}: driver must be gels, gelsy, gelsd or gelss, but is {driver!r}")
    vectors = _holds_vectors(op, b, input)
    b = b[..., None] if vectors else b
    check_system(op, input, b, square=False)
    rcond = _rounding_level(input) if rcond is None else number_of(op, "rcond", rcond)
    if rcond < 0:  # LAPACK's way of asking for machine precision
        rcond = dtypes.finfo(input.dtype).eps
    inverse, rank = PseudoInverse.apply(input, 0.0, rcond, False)
    x = inverse @ b
    rows, columns = input.shape[-2:]
    by_svd = driver in ("gelsd", "gelss")
    has_residuals = rows > columns and (driver == "gels" or (by_svd and (rank == columns).all()))
    return LstsqResult(
        x[..., 0] if vectors else x,
        _squared_lengths(input @ x - b) if has_residuals else x.real.new_empty(0),
        x.new_empty(0, dtype=dtypes.int64) if driver == "gels" else rank,
        svdvals(input.detach()) if by_svd else x.real.new_empty(0),
    )
