"""Factorisations, systems, determinants and norms."""

from functools import partial

import numpy as np

import minifw as fw
from minifw import linalg
from minifw.ops.linalg.matrices import FACTORABLE
from minifw_tests.ops.table.rows import real, row, unit

SQUARES, TALL, WIDE = real(2, 3, 3), real(2, 4, 3), real(2, 3, 4)
REGULAR = unit(2, 3, 3)
SHIFT = np.diag([5.0, 9.0, 13.0])


def shifted(function, symmetric=False):
    """The function of a matrix that is far from singular. It serves arrays and tensors alike."""

    def call(x, *others):
        x = x + x.mT.conj() if symmetric else x
        return function(x + (x.new_tensor(SHIFT) if fw.is_tensor(x) else SHIFT), *others)

    return call


def both(name, op, reference, *inputs, symmetric=False):
    row(name, shifted(op, symmetric), shifted(reference, symmetric), *inputs)


def squared_vectors(result):
    return result[0], result[1] * result[1].conj()  # their phases are arbitrary


def fit(a, b):
    x = np.linalg.pinv(a) @ b
    return x, (abs(a @ x - b) ** 2).sum(-2)


# fmt: off
both("linalg.cholesky", linalg.cholesky, np.linalg.cholesky, REGULAR, symmetric=True)
both("linalg.cholesky/upper", lambda a: linalg.cholesky(a, upper=True),
     lambda a: np.linalg.cholesky(a).mT.conj(), REGULAR, symmetric=True)
both("linalg.eigvalsh", linalg.eigvalsh, np.linalg.eigvalsh, REGULAR, symmetric=True)
both("linalg.eigh", lambda a: squared_vectors(linalg.eigh(a, "U")),
     lambda a: squared_vectors(np.linalg.eigh(a)), REGULAR, symmetric=True)
for about, x in [("tall", TALL), ("wide", WIDE)]:
    row(f"linalg.svdvals/{about}", linalg.svdvals, np.linalg.svdvals, x)
    row(f"linalg.pinv/{about}", linalg.pinv, np.linalg.pinv, x)
row("linalg.lstsq", lambda a, b: linalg.lstsq(a, b, driver="gels")[:2], fit, TALL, real(2, 4, 2))

both("linalg.solve", linalg.solve, np.linalg.solve, REGULAR, real(3, 2))
both("linalg.solve/vectors", linalg.solve,
     lambda a, b: np.linalg.solve(a, b[..., None])[..., 0], REGULAR, real(2, 3))
both("linalg.solve/from the right", lambda a, b: linalg.solve(a, b, left=False),
     lambda a, b: b @ np.linalg.inv(a), REGULAR, real(4, 3))
both("linalg.solve_triangular", lambda a, b: linalg.solve_triangular(a, b, upper=False),
     lambda a, b: np.linalg.solve(np.tril(a), b), REGULAR, real(3, 2))
row("linalg.solve_triangular/unit diagonal, from the right",
    lambda a, b: linalg.solve_triangular(a, b, upper=True, left=False, unitriangular=True),
    lambda a, b: b @ np.linalg.inv(np.triu(a, 1) + np.eye(3)), REGULAR, real(2, 4, 3))
both("linalg.inv", linalg.inv, np.linalg.inv, REGULAR)
row("det", fw.det, np.linalg.det, SQUARES)
row("slogdet", fw.slogdet, np.linalg.slogdet, SQUARES)
both("logdet", fw.logdet, lambda a: np.log(np.linalg.det(a)), REGULAR)

row("linalg.vector_norm", lambda x: linalg.vector_norm(x, 3, (1, 2)),
    lambda x: np.linalg.vector_norm(x, ord=3, axis=(1, 2)), TALL)
row("linalg.norm", linalg.norm, np.linalg.norm, TALL)
for order, extra in [(1, {}), (-np.inf, {}), (2, {"dtypes": FACTORABLE})]:
    row(f"linalg.matrix_norm/{order}", partial(linalg.matrix_norm, ord=order, dim=(2, 1)),
        partial(np.linalg.norm, ord=order, axis=(2, 1)), TALL, **extra)
