"""Products."""

from functools import partial

import numpy as np

import minifw as fw
from minifw.nn import functional as F
from minifw_tests.ops.table.rows import CUBE, X, real, row


def distances(a, b, p):
    return np.linalg.norm(a[..., :, None, :] - b[..., None, :, :], p, axis=-1)


# fmt: off
for about, left, right in [
    ("matrices", (3, 4), (4, 2)), ("vectors", (4,), (4,)), ("vector on the left", (4,), (2, 4, 3)),
    ("vector on the right", (2, 3, 4), (4,)), ("batch by matrix", (2, 3, 4), (4, 2)),
    ("batches that broadcast", (2, 1, 3, 4), (3, 4, 2)),
]:
    row(f"matmul/{about}", fw.matmul, np.matmul, real(*left), real(*right))
row("mm", fw.mm, np.matmul, X, real(4, 2))
row("bmm", fw.bmm, np.matmul, CUBE, real(2, 4, 2))
row("mv", fw.mv, np.matmul, X, real(4))
row("dot", fw.dot, np.dot, real(4), real(4))
row("outer", fw.outer, np.outer, real(3), real(4))
row("F.linear", F.linear, lambda x, w, b: x @ w.T + b, CUBE, real(5, 4), real(5))
row("F.bilinear", F.bilinear, lambda x, y, w, b: np.einsum("ni,kij,nj->nk", x, w, y) + b,
    X, real(3, 2), real(5, 4, 2), real(5))
row("addmm", lambda x, a, b: fw.addmm(x, a, b, beta=2, alpha=3),
    lambda x, a, b: 2 * x + 3 * a @ b, real(3, 1), X, real(4, 2))
row("addmv", fw.addmv, lambda x, a, b: x + a @ b, real(3), X, real(4))
row("baddbmm", fw.baddbmm, lambda x, a, b: x + a @ b, real(2, 1, 2), CUBE, real(2, 4, 2))
row("kron", fw.kron, np.kron, real(2, 3), real(2, 1, 2))
row("cross", lambda a, b: fw.cross(a, b, 1), lambda a, b: np.cross(a, b, axis=1),
    real(2, 3, 2), real(2, 3, 1))
row("linalg.vecdot", fw.linalg.vecdot, np.vecdot, CUBE, real(3, 4))
row("inner", fw.inner, np.inner, CUBE, real(5, 4))
row("tensordot", fw.tensordot, np.tensordot, CUBE, real(3, 4, 5))
row("tensordot/listed axes", lambda a, b: fw.tensordot(a, b, ([2, 0], [1, -1])),
    lambda a, b: np.tensordot(a, b, ([2, 0], [1, -1])), CUBE, real(3, 4, 2))
for about, equation, *shapes in [
    ("batch", "bij,bkj->kbi", (2, 3, 4), (2, 5, 4)), ("diagonal", "iji->j", (3, 2, 3)),
    ("chain", "ij,kl,jk", (2, 3), (4, 5), (3, 4)), ("no sum", "ij,jk->kij", (2, 3), (3, 4)),
    ("broadcast", "...ij,...j->...", (2, 1, 3, 4), (3, 1)),
]:
    row(f"einsum/{about}", partial(fw.einsum, equation), partial(np.einsum, equation),
        *(real(*shape) for shape in shapes))
for p in (2, 1, 3, np.inf):
    row(f"cdist/p is {p}", partial(fw.cdist, p=p), partial(distances, p=p), CUBE, real(5, 4))
row("cdist/by a product", partial(fw.cdist, compute_mode="use_mm_for_euclid_dist"),
    partial(distances, p=2), CUBE, real(5, 4))
