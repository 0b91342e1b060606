"""Products."""

import numpy as np

import minifw as fw
from minifw.nn import functional as F
from minifw_tests.ops.table.rows import CUBE, X, real, row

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
