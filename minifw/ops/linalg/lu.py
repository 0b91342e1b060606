"""The LU factorisation, and solving with it. Pivots are LAPACK's: row swaps, counted from 1."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from minifw.autograd.graph import Value, computed
from minifw.autograd.op import LinearOp
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.backends.reference.linalg import LinAlgError
from minifw.core import dtypes
from minifw.ops.array.joining import Cat
from minifw.ops.base.arguments import array_of
from minifw.ops.base.autocast import FULL_ON_CPU
from minifw.ops.base.elementwise import choose
from minifw.ops.base.results import write_out
from minifw.ops.base.value_checks import require
from minifw.ops.linalg.matrices import (
    FACTORABLE,
    Offsets,
    Solver,
    SolveTriangular,
    check_system,
    eye_like,
    first_place,
    matrices_of,
    product,
)
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class SwapRows(LinearOp):
    """P.mT @ x, which makes the pivots' swaps, or with `undo` P @ x. The batches broadcast."""

    def forward(self, x: Array, pivots: Array, undo: bool) -> Array:
        xp, (*batch, steps), rows = arrays.namespace(x), pivots.shape, x.shape[-2]
        each = xp.arange(math.prod(batch))
        order, others = (
            np.tile(xp.arange(rows), (len(each), 1)),
            pivots.reshape(len(each), steps) - 1,
        )
        for step in range(steps)[:: -1 if undo else 1]:
            other = others[:, step]
            order[:, step], order[each, other] = order[each, other], order[:, step].copy()
        picks = order.reshape(*batch, rows, 1)
        x, picks = (y[(None,) * (max(x.ndim, picks.ndim) - y.ndim)] for y in (x, picks))
        return np.take_along_axis(x, picks, -2)

    def backward(self, grad: Value, pivots: Value, undo: bool) -> Value:
        return SwapRows.on(grad, pivots, not undo)


class Lu(Solver):
    outputs, holomorphic = ("packed", "pivots"), True

    def forward(self, a: Array, pivot: bool) -> tuple[Array, Array]:
        return kernels.lu(a, pivot)

    def backward(self, grad: Value, packed: Value, pivots: Value) -> Value:
        rows, columns = packed.shape[-2:]
        k = min(rows, columns)
        square, for_square = packed[..., :k, :k].mT, grad[..., :k, :k]
        below = Offsets.on(square) < 0

        def over_l(x: Value) -> Value:
            return SolveTriangular.on(square, x, True, True)

        def over_u(x: Value) -> Value:
            return SolveTriangular.on(square.mT, x.mT, True, False).mT

        # Beyond the square, U is inv(L) @ a, or else L is a @ inv(U).
        beside, beneath = over_l(grad[..., :k, k:]), over_u(grad[..., k:, :k])
        for_l = choose(below, for_square - product(beside, packed[..., :k, k:].mT), 0)
        for_u = choose(below, 0, for_square - product(packed[..., k:, :k].mT, beneath))
        through_l = for_l + product(choose(below.mT, square, 0), for_l)
        core = choose(below, through_l, product(for_u, choose(below.mT, 0, square)))
        axis, rest = (grad.ndim - 1, beside) if columns > k else (grad.ndim - 2, beneath)
        whole = Cat.on(axis, (0, k, max(rows, columns)), over_u(over_l(core)), rest)
        return SwapRows.on(whole, pivots, True)


class LuFactorExResult(NamedTuple):
    LU: Tensor
    pivots: Tensor
    info: Tensor


def _factorised(op: str, A: Tensor, pivot: bool, checked: bool) -> LuFactorExResult:
    matrices_of(op, A, square=False)
    packed, pivots = Lu.apply(A, pivot)
    zeros = packed.diagonal(0, -2, -1) == 0
    if checked:
        require(~zeros, f"{op}: U has a zero on its diagonal, so it is singular", LinAlgError)
    return LuFactorExResult(packed, pivots, computed(first_place, zeros))


@op(FACTORABLE, home="linalg", out=True)
def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False) -> LuFactorExResult:
    """`lu_factor`, and the place from 1 of the first zero on the diagonal of U, or else 0."""
    return _factorised("linalg.lu_factor_ex", A, pivot, check_errors)


class LuFactorResult(NamedTuple):
    LU: Tensor
    pivots: Tensor


@op(FACTORABLE, home="linalg", out=True)
def lu_factor(A: Tensor, *, pivot: bool = True) -> LuFactorResult:
    """`lu`, packed for `lu_solve`: L and U in one matrix, and P as the pivots."""
    return LuFactorResult(*_factorised("linalg.lu_factor", A, pivot, True)[:2])


@op(name="lu", method=True, autocast=FULL_ON_CPU)
def older_lu(A: Tensor, pivot: bool = True, get_infos: bool = False, out: Any = None) -> Any:
    """`linalg.lu_factor_ex`, whose `info` is left out unless `get_infos` asks for it."""
    result = _factorised("lu", A, pivot, False)
    return write_out("lu", result if get_infos else LuFactorResult(*result[:2]), out)


def _check_pivots(op: str, LU: Tensor, pivots: Tensor) -> None:
    shape = (*LU.shape[:-2], min(LU.shape[-2:]))
    if array_of(op, pivots).shape != shape or pivots.dtype is not dtypes.int32:
        raise RuntimeError(
            f"{op}: the pivots of {list(LU.shape)} must be int32 {list(shape)}, but are "
            f"{pivots.dtype._name} {list(pivots.shape)}"
        )
    require((pivots >= 1) & (pivots <= LU.shape[-2]), f"{op}: a pivot must be a row, from 1 on")


class LuResult(NamedTuple):
    P: Tensor
    L: Tensor
    U: Tensor


@op(FACTORABLE, out=True)
def lu_unpack(
    LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> LuResult:
    """The P, L and U of what `linalg.lu_factor` gives. Those that are not asked for are empty."""
    rows, columns = matrices_of("lu_unpack", LU_data, square=False)[-2:]
    p, lower, upper = (LU_data.new_empty(0) for _ in range(3))
    if unpack_pivots:
        _check_pivots("lu_unpack", LU_data, LU_pivots)
        p = SwapRows.apply(LU_data.new_ones(rows).diag(), LU_pivots, True)
    if unpack_data:
        lower, upper = LU_data[..., :rows].tril(-1), LU_data[..., :columns, :].triu()
        lower = lower + eye_like(lower)
    return LuResult(p, lower, upper)


@op(FACTORABLE, home="linalg", out=True)
def lu(A: Tensor, *, pivot: bool = True) -> LuResult:
    """A = P @ L @ U: a permutation, a lower triangle with a diagonal of ones, and an upper one.

    Without `pivot` no rows are swapped, which may be inaccurate, and P is empty.
    """
    matrices_of("linalg.lu", A, square=False)
    packed, pivots = Lu.apply(A, pivot)
    return lu_unpack(packed, pivots, True, pivot)


@op(FACTORABLE, home="linalg", out=True)
def lu_solve(
    LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    """`solve`, for the matrix that `lu_factor` has factorised, or with `adjoint` for its `mH`."""
    check_system("linalg.lu_solve", LU, B, left)
    if not left:
        return lu_solve(LU, pivots, B.mH, adjoint=not adjoint).mH
    _check_pivots("linalg.lu_solve", LU, pivots)
    if adjoint:
        halfway = SolveTriangular.apply(LU.mH, B, False, False)
        return SwapRows.apply(SolveTriangular.apply(LU.mH, halfway, True, True), pivots, True)
    halfway = SolveTriangular.apply(LU, SwapRows.apply(B, pivots, False), False, True)
    return SolveTriangular.apply(LU, halfway, True, False)


@op(name="lu_solve", method=True, out=True, autocast=FULL_ON_CPU)
def older_lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    """`linalg.lu_solve`, with the right-hand side first."""
    return lu_solve(LU_data, LU_pivots, input)
