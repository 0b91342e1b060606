"""Factorisations of matrices, or of batches of them: Cholesky, eigenvalues and singular values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from minifw.autograd.graph import Value, computed
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.backends.reference.linalg import LinAlgError
from minifw.ops.base.autocast import FULL_ON_CPU
from minifw.ops.base.elementwise import choose
from minifw.ops.base.value_checks import Check, require
from minifw.ops.linalg.matrices import (
    FACTORABLE,
    Offsets,
    Solve,
    Solver,
    SolveTriangular,
    adjoint,
    check_system,
    diagonal_of,
    eye_like,
    first_place,
    matrices_of,
    product,
)
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Cholesky(Solver):
    takes_complex = True

    def forward(self, a: Array, upper: bool, complaint: str | None) -> Array:
        return kernels.cholesky(a.mT, complaint).mT if upper else kernels.cholesky(a, complaint)

    def backward(self, grad: Value, upper: bool, output: Value) -> Value:
        u = output if upper else adjoint(output)
        inner = product(u, adjoint(grad) if upper else grad) / 2
        inner = choose(Offsets.on(inner) < 0, inner, adjoint(inner))
        halfway = SolveTriangular.on(u, inner, True, False)
        return SolveTriangular.on(u, adjoint(halfway), True, False)

    @staticmethod
    def pushed(tangent: Tensor, upper: bool, complaint: str | None, output: Tensor) -> Any:
        lower = output.mH if upper else output
        halfway = SolveTriangular.on(lower, tangent, False, False)
        inner = SolveTriangular.on(lower, halfway.mH, False, False).mH
        result = lower @ (inner.tril(-1) + inner.triu().tril() / 2)
        return [result.mH if upper else result]


def _factor(op: str, input: Tensor, upper: bool, checked: bool) -> Tensor:
    matrices_of(op, input)
    complaint = f"{op}: the input is not positive-definite" if checked else None
    return Cholesky.apply(input, upper, complaint)


@op(FACTORABLE, home="linalg", out=True, autocast=FULL_ON_CPU)
def cholesky(input: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L with L @ L.mH = input, or with `upper` its adjoint.

    Only that triangle of the input is read, and the gradient is symmetric.
    """
    return _factor("linalg.cholesky", input, upper, True)


@op(name="cholesky", method=True, out=True, autocast=FULL_ON_CPU)
def older_cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """`linalg.cholesky`."""
    return _factor("cholesky", input, upper, True)


class CholeskyResult(NamedTuple):
    L: Tensor
    info: Tensor


@op(FACTORABLE, home="linalg", out=True, autocast=FULL_ON_CPU)
def cholesky_ex(
    input: Tensor, *, upper: bool = False, check_errors: bool = False
) -> CholeskyResult:
    """`cholesky`, and the size of the first leading block that is not positive-definite, or 0."""
    factor = _factor("linalg.cholesky_ex", input, upper, check_errors)
    return CholeskyResult(factor, computed(first_place, ~(factor.diagonal(0, -2, -1).real > 0)))


class CholeskySolve(Solver):
    """As in PyTorch, the gradient is that of solve(lower @ lower.mH, b), in both triangles."""

    takes_complex = True

    def forward(self, lower: Array, b: Array) -> Array:
        halfway = kernels.solve_triangular(lower, b, False, False)
        return kernels.solve_triangular(adjoint(lower), halfway, True, False)

    def backward(
        self, grad: Value, needs: list[bool], lower: Value, output: Value
    ) -> tuple[Value, Value]:
        grad_b = CholeskySolve.on(lower, grad)
        if not needs[0]:
            return None, grad_b
        half = product(grad_b, adjoint(output))
        return -product(half + adjoint(half), lower), grad_b


@op(FACTORABLE, method=True, out=True, autocast=FULL_ON_CPU)
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """The X with A @ X = input, where `input2` is the Cholesky factor of A."""
    check_system("cholesky_solve", input2, input)
    return CholeskySolve.apply(input2.mH if upper else input2, input)


@op(FACTORABLE, method=True, out=True, autocast=FULL_ON_CPU)
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is given."""
    matrices_of("cholesky_inverse", input)
    require(input.diagonal(0, -2, -1) != 0, "cholesky_inverse: the factor is singular", LinAlgError)
    return cholesky_solve(eye_like(input), input, upper)


def _over_gaps(x: Value, values: Value) -> Value:
    """x[i, j] / (values[j] - values[i]), and zero on the diagonal."""
    on_diagonal, gaps = Offsets.on(x) == 0, values[..., None, :] - values[..., :, None]
    return choose(on_diagonal, 0, x / choose(on_diagonal, 1, gaps))


def _check_phases(*turns: Array) -> None:
    """A complex vector is found only up to a factor exp(1j * t), which a loss must not mind.

    Each turn is vectors.mH @ their gradient, for vectors that share their factors.
    """
    slopes = sum(turn.diagonal(0, -2, -1).imag for turn in turns)
    scales = sum(abs(turn).sum(-2) for turn in turns)
    complaint = (
        "the phases of complex eigenvectors and singular vectors are arbitrary, but the loss "
        "depends on them, so it has no gradient"
    )
    kernels.require(~(abs(slopes) > 0.01 * (1 + scales)), complaint, RuntimeError)


def _turn(vectors: Value, grad: Value) -> Value:
    """The gradient of eigenvectors, in their own basis."""
    turn = product(adjoint(vectors), grad)
    if arrays.is_complex(turn):
        Check.on(_check_phases, turn)
    return turn


class Eigh(Solver):
    outputs, differentiable, takes_complex = ("values", "vectors"), 2, True

    def forward(self, a: Array, upper: bool) -> tuple[Array, Array]:
        return tuple(kernels.eigh(adjoint(a) if upper else a, True))

    @staticmethod
    def pushed(tangent: Tensor, upper: bool, values: Tensor, vectors: Tensor) -> Any:
        turn = vectors.mH @ tangent @ vectors
        return turn.diagonal(0, -2, -1).real, vectors @ _over_gaps(turn, values)

    def backward(self, grad: list[Value], values: Value, vectors: Value) -> Value:
        for_values, for_vectors = grad
        parts = [] if for_values is None else [vectors * for_values[..., None, :]]
        if for_vectors is not None:
            turn = _turn(vectors, for_vectors)
            parts.append(product(vectors, _over_gaps((turn - adjoint(turn)) / 2, values)))
        return product(sum(parts[1:], parts[0]), adjoint(vectors))


class Eigenvalues(Solver):
    """Without the vectors, which take most of the time, unless a gradient needs them."""

    takes_complex = True

    def forward(self, a: Array) -> Array:
        return kernels.eigh(a, False)

    def backward(self, grad: Value, a: Value) -> Value:
        vectors = Eigh.on(a, False)[1]
        return product(vectors * grad[..., None, :], adjoint(vectors))


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def _is_upper(op: str, input: Tensor, triangle: str) -> bool:
    matrices_of(op, input)
    if triangle not in ("L", "U", "l", "u"):
        raise RuntimeError(f"{op}: UPLO must be 'L' or 'U', but is {triangle!r}")
    return triangle in "Uu"


@op(FACTORABLE, home="linalg", out=True, autocast=FULL_ON_CPU)
def eigvalsh(input: Tensor, UPLO: str = "L") -> Tensor:
    """A symmetric or Hermitian matrix's eigenvalues, ascending, from the triangle `UPLO`."""
    return Eigenvalues.apply(input.mH if _is_upper("linalg.eigvalsh", input, UPLO) else input)


@op(FACTORABLE, home="linalg", out=True, autocast=FULL_ON_CPU)
def eigh(input: Tensor, UPLO: str = "L") -> EighResult:
    """`eigvalsh`, and the unit eigenvectors as columns, whose signs are arbitrary."""
    return EighResult(*Eigh.apply(input, _is_upper("linalg.eigh", input, UPLO)))


class Eig(Solver):
    outputs, differentiable, takes_complex = ("values", "vectors"), 2, True

    def forward(self, a: Array) -> tuple[Array, ...]:
        return kernels.eig(a)

    def backward(self, grad: list[Value], values: Value, vectors: Value) -> Value:
        (for_values, for_vectors), rows = grad, adjoint(vectors)
        parts = [] if for_values is None else [for_values[..., None] * rows]
        if for_vectors is not None:
            turn = _turn(vectors, for_vectors)
            turn = turn - product(rows, vectors) * diagonal_of(turn).real  # their length stays 1
            parts.append(product(_over_gaps(turn, values.conj()), rows))
        return Solve.on(rows, sum(parts[1:], parts[0]), None)


@op(FACTORABLE, home="linalg", out=True, autocast=FULL_ON_CPU)
def eig(input: Tensor) -> EighResult:
    """The complex eigenvalues of any square matrix, in no order, and unit eigenvectors as columns.

    They are computed on the CPU, so the host waits for a GPU.
    """
    matrices_of("linalg.eig", input)
    return EighResult(*Eig.apply(input))


@op(FACTORABLE, home="linalg", out=True, autocast=FULL_ON_CPU)
def eigvals(input: Tensor) -> Tensor:
    """The eigenvalues of `eig`."""
    # Without the vectors LAPACK may find them in another order than a gradient's `Eig` would.
    matrices_of("linalg.eigvals", input)
    return Eig.apply(input)[0]


class Svd(Solver):
    """a = u @ diag(values) @ v.mH. The vectors that `full` adds count as constants."""

    outputs, differentiable, takes_complex = ("u", "values", "v"), 3, True

    def forward(self, a: Array, full: bool) -> tuple[Array, Array, Array]:
        u, values, vh = kernels.svd(a, True, full)
        return u, values, adjoint(vh)

    def backward(self, grad: list[Value], u: Value, values: Value, v: Value) -> Value:
        u, v, for_u, for_values, for_v = (
            None if x is None else x[..., : values.shape[-1]] for x in (u, v, *grad)
        )
        parts = [] if for_values is None else [product(u * for_values[..., None, :], adjoint(v))]
        turns = []
        if for_u is not None:
            turns.append(product(adjoint(u), for_u))
            parts.append(_through_vectors(for_u, turns[-1], u, values, v))
        if for_v is not None:
            turns.append(product(adjoint(v), for_v))
            parts.append(adjoint(_through_vectors(for_v, turns[-1], v, values, u)))
        if turns and arrays.is_complex(u):
            Check.on(_check_phases, *turns)
        return sum(parts[1:], parts[0])


def _through_vectors(grad: Value, turn: Value, u: Value, values: Value, v: Value) -> Value:
    """The gradient of u @ diag(values) @ v.mH that comes from that of u."""
    row, skew = values[..., None, :], turn - adjoint(turn)
    result = product(u, _over_gaps(skew * row, values * values))
    if arrays.is_complex(u):  # u and v each take half of a change in the phase between them
        result = result + u * (diagonal_of(skew) / (4 * row))
    if u.shape[-2] > u.shape[-1]:  # longer vectors can also leave the space that they span
        result = result + (grad - product(u, turn)) / row
    return product(result, adjoint(v))


class SingularValues(Solver):
    """Without the vectors, as in `Eigenvalues`."""

    takes_complex = True

    def forward(self, a: Array) -> Array:
        return kernels.svd(a, False)

    def backward(self, grad: Value, a: Value) -> Value:
        u, _, v = Svd.on(a, False)
        return product(u * grad[..., None, :], adjoint(v))


def _for_svd(op: str, A: Tensor, driver: str | None) -> Tensor:
    matrices_of(op, A, square=False)
    if driver not in (None, "gesvd", "gesvdj", "gesvda"):
        raise RuntimeError(f"{op}: driver must be gesvd, gesvdj or gesvda, but is {driver!r}")
    return A


@op(FACTORABLE, home="linalg", out=True, autocast=FULL_ON_CPU)
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """The singular values, descending. `driver` is a hint about speed, which changes nothing."""
    return SingularValues.apply(_for_svd("linalg.svdvals", A, driver))


class SvdResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


@op(FACTORABLE, home="linalg", out=True, autocast=FULL_ON_CPU)
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> SvdResult:
    """A = U @ diag(S) @ Vh, for S as in `svdvals`. The vectors' signs are arbitrary.

    `full_matrices` makes U and Vh square, with further vectors that pass no gradient on.
    """
    u, values, v = Svd.apply(_for_svd("linalg.svd", A, driver), full_matrices)
    return SvdResult(u, values, v.mH)


class OlderSvdResult(NamedTuple):
    U: Tensor
    S: Tensor
    V: Tensor


@op(name="svd", method=True, out=True, autocast=FULL_ON_CPU)
def older_svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> OlderSvdResult:
    """`linalg.svd`, by default reduced, and with V for Vh. Without `compute_uv`, both are zeros."""
    *batch, rows, columns = matrices_of("svd", input, square=False)
    if compute_uv:
        return OlderSvdResult(*Svd.apply(input, not some))
    u, v = (input.new_zeros(*batch, size, size) for size in (rows, columns))
    return OlderSvdResult(u, SingularValues.apply(input), v)
