"""QR, LU, the SVD and eigenvectors, what is solved with them, and functions of matrices."""

import functools

import numpy as np

import minifw as fw
from minifw import linalg
from minifw_tests.ops.table.linalg import both, shifted
from minifw_tests.ops.table.rows import real, row, unit

PIVOTS, ORDER = np.array([3, 3, 3], np.int32), [2, 0, 1]  # the swaps, and the rows that they bring
# Small, as the checks of derivatives take time. The tests against PyTorch have more batches.
SQUARE, PIVOTING, TALL, WIDE = unit(3, 3), real(1, 3, 3), real(1, 3, 2), real(1, 2, 3)


def no_failure(a):
    return np.zeros(a.shape[:-2], np.int32)


def adjoint(x):
    return x.mT.conj()


def in_phase(u, values, vh):
    """What the vectors' arbitrary phases do not change."""
    return u[..., :1, :] * vh.mT, values


def without_phases(values, vectors):
    return values + 0j, abs(vectors)


def reflections(a, tau):
    identity = np.eye(a.shape[-2])
    columns = (np.tril(a, -1) + identity[:, : a.shape[-1]])[..., : tau.shape[-1]]
    v = np.moveaxis(columns, -1, 0)[..., None]
    return functools.reduce(np.matmul, identity - tau.T[..., None, None] * v @ adjoint(v))


def eliminated(a):
    """The packed factors and the pivots, one matrix and one column at a time."""
    a, pivots = a.copy(), np.zeros((len(a), min(a.shape[1:])), np.int32)
    for x, swaps in zip(a, pivots, strict=True):
        for k in range(len(swaps)):
            best = k + (abs(x[k:, k].real) + abs(x[k:, k].imag)).argmax()
            x[[k, best]], swaps[k] = x[[best, k]], best + 1
            x[k + 1 :, k] /= x[k, k]
            x[k + 1 :, k + 1 :] -= np.outer(x[k + 1 :, k], x[k, k + 1 :])
    return a, pivots


def triangles(packed):
    rows, columns = packed.shape[-2:]
    lower = np.tril(packed, -1) + np.eye(rows, columns)
    return lower[..., :rows], np.triu(packed)[..., :columns, :]


def unpacked(packed):
    return np.eye(3, dtype=packed.dtype)[ORDER].T, *triangles(packed)


def matrix_of(packed):
    return functools.reduce(np.matmul, unpacked(packed))


def pivots_for(packed):
    return fw.tensor(PIVOTS, device=packed.device).expand(*packed.shape[:-2], 3)


def exponential(a):
    values, vectors = np.linalg.eig(a)
    result = vectors * np.exp(values)[..., None, :] @ np.linalg.inv(vectors)
    return result if np.iscomplexobj(a) else result.real


def gram(x):
    return np.tril(x) @ adjoint(np.tril(x))


# fmt: off
for about, x in [("tall", TALL), ("wide", WIDE)]:
    row(f"linalg.qr/{about}", linalg.qr, np.linalg.qr, x)
    row(f"linalg.lu_factor/{about}", linalg.lu_factor, eliminated, x)
row("linalg.svd", lambda a: in_phase(*linalg.svd(a, False)),
    lambda a: in_phase(*np.linalg.svd(a, False)), TALL)
row("linalg.svd/full", lambda a: linalg.svd(a).Vh[:, :2].abs(),
    lambda a: abs(np.linalg.svd(a).Vh[:, :2]), WIDE)
row("geqrf", lambda a: fw.geqrf(a.detach()),
    lambda a: (np.linalg.qr(a, "raw")[0].mT, np.linalg.qr(a, "raw")[1]), TALL,
    skip_gradient="it has none")
row("linalg.householder_product", linalg.householder_product,
    lambda a, tau: reflections(a, tau)[..., :2], unit(1, 3, 2), unit(1, 2))
row("ormqr", functools.partial(fw.ormqr, left=False), lambda a, tau, c: c @ reflections(a, tau),
    unit(1, 3, 2), unit(1, 2), WIDE)

row("linalg.eig", shifted(lambda a: without_phases(*linalg.eig(a))),
    shifted(lambda a: without_phases(*np.linalg.eig(a))), SQUARE, host_waits=True)
row("linalg.eigvals", lambda a: (linalg.eigvals(a) ** 3).sum(-1),
    lambda a: np.linalg.trace(a @ a @ a) + 0j, SQUARE, host_waits=True)

row("linalg.lu_factor_ex", linalg.lu_factor_ex, lambda a: (*eliminated(a), no_failure(a)), PIVOTING)
row("linalg.lu", lambda a: linalg.lu(a)[1:], lambda a: triangles(eliminated(a)[0]), PIVOTING)
row("lu_unpack", lambda a: fw.lu_unpack(a, pivots_for(a)), unpacked, real(3, 4),
    skip_empty="the pivots are for three rows")
both("linalg.lu_solve", lambda a, b: linalg.lu_solve(a, pivots_for(a), b),
     lambda a, b: np.linalg.solve(matrix_of(a), b), SQUARE, real(3, 2))
both("linalg.lu_solve/from the right",
     lambda a, b: linalg.lu_solve(a, pivots_for(a), b, left=False),
     lambda a, b: b @ np.linalg.inv(matrix_of(a)), SQUARE, real(2, 1, 3))

both("linalg.cholesky_ex", linalg.cholesky_ex, lambda a: (np.linalg.cholesky(a), no_failure(a)),
     SQUARE, symmetric=True)
both("cholesky_solve", lambda a, b: fw.cholesky_solve(b, a.tril()),
     lambda a, b: np.linalg.solve(gram(a), b), SQUARE, real(3, 2))
both("cholesky_inverse", lambda a: fw.cholesky_inverse(a.triu(), upper=True),
     lambda a: np.linalg.inv(gram(adjoint(a))), SQUARE)
both("triangular_solve", lambda a, b: fw.triangular_solve(b, a, transpose=True),
     lambda a, b: (np.linalg.solve(np.triu(a).mT, b), a), SQUARE, real(3, 2))
both("linalg.solve_ex", linalg.solve_ex, lambda a, b: (np.linalg.solve(a, b), no_failure(a)),
     SQUARE, real(3, 2))
both("linalg.inv_ex", linalg.inv_ex, lambda a: (np.linalg.inv(a), no_failure(a)), SQUARE)
both("linalg.tensorinv", lambda a: linalg.tensorinv(a[:, None]),
     lambda a: np.linalg.tensorinv(a[:, None]), SQUARE)
both("linalg.tensorsolve", lambda a, b: linalg.tensorsolve(a[..., None], b, (0,)),
     lambda a, b: np.linalg.tensorsolve(a[..., None], b, (0,)), SQUARE, real(3))
row("linalg.matrix_rank", lambda a: linalg.matrix_rank(a, atol=1.5),
    lambda a: np.linalg.matrix_rank(a, 1.5), TALL)
for order in (None, "nuc", 1):
    both(f"linalg.cond/{order}", functools.partial(linalg.cond, p=order),
         lambda a, order=order: np.linalg.cond(a, order).real, SQUARE)

row("linalg.multi_dot", lambda *xs: linalg.multi_dot(xs), lambda *xs: np.linalg.multi_dot(xs),
    unit(2, 3), unit(3, 2), unit(2))
row("matrix_power", lambda a: a.matrix_power(3), lambda a: a @ a @ a, SQUARE)
row("matrix_exp", fw.matrix_exp, exponential, SQUARE, host_waits=True)
