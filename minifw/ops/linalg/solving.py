"""Linear systems, inverses and determinants, of matrices or of batches of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from minifw.autograd.graph import Value
from minifw.autograd.op import Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.core.dtypes import FULL_FLOATS
from minifw.ops.base.arguments import array_of, number_of
from minifw.ops.base.autocast import FULL_ON_CPU
from minifw.ops.linalg.factorizations import svdvals
from minifw.ops.linalg.matrices import Offsets, SolveTriangular, check_system, matrices_of, product
from minifw.ops.reduce.reductions import Sum
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _identity(a: Array) -> Array:
    return arrays.namespace(a).eye(a.shape[-1], dtype=a.dtype)


def _holds_vectors(op: str, B: Tensor, A: Tensor) -> bool:
    return array_of(op, B).ndim == 1 or B._array.shape == array_of(op, A).shape[:-1]


class Solve(Op):
    def forward(self, a: Array, b: Array, complaint: str | None) -> Array:
        return kernels.solve(a, b, complaint)

    def backward(
        self, grad: Value, needs: list[bool], a: Value, output: Value
    ) -> tuple[Value, Value]:
        grad_b = Solve.on(a.mT, grad, None)
        return -product(grad_b, output.mT) if needs[0] else None, grad_b


@op(FULL_FLOATS, home="linalg", out=True, autocast=FULL_ON_CPU)
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The X with A @ X = B, or with `left=False` X @ A = B.

    B counts as vectors if it is 1-D or has the shape `A.shape[:-1]`.
    """
    op = "linalg.solve"
    vectors = _holds_vectors(op, B, A)
    if vectors and not left:
        raise RuntimeError(f"{op}: left=False needs matrices, but B {list(B.shape)} holds vectors")
    b = B[..., None] if vectors else B
    check_system(op, A, b, left)
    complaint = f"{op}: the matrix A is singular"
    x = Solve.apply(A, b, complaint) if left else Solve.apply(A.mT, b.mT, complaint).mT
    return x[..., 0] if vectors else x


@op(FULL_FLOATS, home="linalg", out=True)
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


class Inverse(Op):
    holomorphic = True

    def forward(self, a: Array, complaint: str | None) -> Array:
        return kernels.solve(a, _identity(a), complaint)

    def backward(self, grad: Value, output: Value) -> Value:
        return -product(output.mT, grad, output.mT)


@op(
    FULL_FLOATS,
    home="linalg",
    aliases="minifw.inverse Tensor.inverse",
    out=True,
    autocast=FULL_ON_CPU,
)
def inv(A: Tensor) -> Tensor:
    """The inverse. For `inv(A) @ B`, `solve` is faster and more accurate."""
    matrices_of("linalg.inv", A)
    return Inverse.apply(A, "linalg.inv: the matrix is singular")


class Det(Op):
    def forward(self, a: Array) -> Array:
        return np.linalg.det(a)

    def backward(self, grad: Value, a: Value) -> Value:
        return grad[..., None, None] * Cofactors.on(a)


def _through_singular_values(a: Array, core: Callable[[Array, Array, Array], Array]) -> Array:
    """det(u @ vh) * u @ core(u, values, vh) @ vh, which a singular matrix has too."""
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    u, values, vh = kernels.svd(np.where(finite, a, 0), True)
    sign = np.linalg.slogdet(product(u, vh))[0][..., None, None]
    return np.where(finite, sign * product(u, core(u, values, vh), vh), np.nan)


def _products_of_others(values: Array) -> Array:
    """For each value along the last axis, the product of all the rest. Nothing is divided."""
    ones = np.ones_like(values[..., :1])
    before, after = (
        np.concatenate([ones, run[..., :-1]], -1).cumprod(-1) for run in (values, values[..., ::-1])
    )
    return before * after[..., ::-1]


class Cofactors(Op):
    """det(a) * inv(a).mT"""

    def forward(self, a: Array) -> Array:
        def core(u: Array, values: Array, vh: Array) -> Array:
            return np.where(_identity(a) == 1, _products_of_others(values)[..., None], 0)

        return _through_singular_values(a, core)

    def backward(self, grad: Value, a: Value) -> Value:
        return CofactorSlopes.on(a, grad)


class CofactorSlopes(Op):
    """How the cofactors change as the matrix moves in a direction."""

    def forward(self, a: Array, direction: Array) -> Array:
        def core(u: Array, values: Array, vh: Array) -> Array:
            on_diagonal, turned = _identity(a) == 1, product(u.mT, direction, vh.mT)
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


@op(FULL_FLOATS, aliases="linalg.det", method=True, out=True)
def det(A: Tensor) -> Tensor:
    """The determinant."""
    matrices_of("linalg.det", A)
    return Det.apply(A)


class Slogdet(Op):
    outputs = ("output", "sign")

    def forward(self, a: Array) -> tuple[Array, Array]:
        sign, logarithm = np.linalg.slogdet(a)
        return logarithm, sign

    def backward(self, grad: Value, a: Value) -> Value:
        return grad[..., None, None] * Inverse.on(a, None).mT


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


@op(FULL_FLOATS, aliases="linalg.slogdet", method=True, out=True)
def slogdet(A: Tensor) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its size, which does not overflow."""
    matrices_of("linalg.slogdet", A)
    logarithm, sign = Slogdet.apply(A)
    return SlogdetResult(sign, logarithm)


@op(FULL_FLOATS, method=True)
def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant: NaN if that is negative."""
    matrices_of("logdet", input)
    logarithm, sign = Slogdet.apply(input)
    return logarithm + sign.log()


class PseudoInverse(Op):
    """The gradient is for changes that keep the rank: no other change has a derivative."""

    outputs = ("output", "rank")

    def forward(self, a: Array, atol: float, rtol: float, lower: bool) -> tuple[Array, Array]:
        if lower:
            a = np.where(Offsets.on(a) <= 0, a, a.swapaxes(-1, -2))
        u, values, vh = kernels.svd(a, True)
        counts = values > np.maximum(rtol * values[..., :1], atol)
        scaled = u * np.where(counts, 1 / values, 0)[..., None, :]
        return product(vh.swapaxes(-1, -2), scaled.swapaxes(-1, -2)), counts.sum(-1)

    def backward(self, grad: Value, a: Value, output: Value) -> Value:
        # Grouped so that no square of the longer side is made.
        wide = a.shape[-2] < a.shape[-1]
        a, p, grad = (x.mT if wide else x for x in (a, output, grad))
        left = product(grad.mT, product(p, p.mT))
        right = product(p.mT, product(p, grad.mT))
        result = left - product(a, product(p, left)) + right - product(right, product(p, a))
        result = result - product(p.mT, product(grad, p.mT))
        return result.mT if wide else result


def _rounding_level(A: Tensor) -> float:
    """Relative to the largest singular value, the size of those that may be rounding errors."""
    return float(np.finfo(A._array.dtype).eps) * max(A.shape[-2:])


@op(FULL_FLOATS, home="linalg", out=True)
def pinv(
    A: Tensor,
    rcond: float | None = None,
    hermitian: bool = False,
    *,
    atol: float = 0.0,
    rtol: float | None = None,
) -> Tensor:
    """The pseudoinverse. Singular values up to `atol`, or `rtol` times the largest, count as zero.

    `rcond` is another name for `rtol`. With `hermitian`, only the lower triangle is read.
    """
    op = "linalg.pinv"
    matrices_of(op, A, square=hermitian)
    atol, rtol = number_of(op, "atol", atol), rcond if rtol is None else rtol
    if rtol is None:
        rtol = 0.0 if atol > 0 else _rounding_level(A)
    return PseudoInverse.apply(A, atol, number_of(op, "rtol", rtol), hermitian)[0]


@op(method=True, autocast=FULL_ON_CPU)
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """`linalg.pinv`, with a fixed default for `rcond`."""
    return pinv(input, rcond)


class LstsqResult(NamedTuple):
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


@op(FULL_FLOATS, home="linalg", autocast=FULL_ON_CPU)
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
        rcond = float(np.finfo(input._array.dtype).eps)
    inverse, rank = PseudoInverse.apply(input, 0.0, rcond, False)
    x = inverse @ b
    rows, columns = input.shape[-2:]
    by_svd = driver in ("gelsd", "gelss")
    has_residuals = rows > columns and (driver == "gels" or (by_svd and (rank == columns).all()))
    return LstsqResult(
        x[..., 0] if vectors else x,
        (input @ x - b).square().sum(-2) if has_residuals else x.new_empty(0),
        x.new_empty(0, dtype=dtypes.int64) if driver == "gels" else rank,
        svdvals(input.detach()) if by_svd else x.new_empty(0),
    )
