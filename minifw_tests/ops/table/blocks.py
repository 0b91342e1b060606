"""Tensors put together from blocks, choices of elements, and further writes at indices."""

import itertools

import numpy as np

import minifw as fw
from minifw_tests.ops.table.rows import X, between, real, row

FIXED = "it writes at fixed positions"


def replacing(index):
    def reference(x, part):
        result = x.copy()
        result[index] = part
        return result

    return reference


def block_diag(a, b):
    return np.block([[a, np.zeros((len(a), len(b)))], [np.zeros(a.shape[1]), b]])


def positions(like, *values):
    return like.new_tensor(values, dtype=fw.int64)


# fmt: off
row("block_diag", fw.block_diag, block_diag, X, real(2))
row("select_scatter", lambda x, y: fw.select_scatter(x, y, 1, 2), replacing(np.s_[:, 2]),
    X, real(3))
row("slice_scatter", lambda x, y: fw.slice_scatter(x, y, 1, 1, step=2), replacing(np.s_[:, 1::2]),
    X, real(3, 2))
row("diagonal_scatter", lambda x, y: fw.diagonal_scatter(x, y, 1),
    replacing(([0, 1, 2], [1, 2, 3])), X, real(3))
row("put", lambda x, y: fw.put(x, positions(x, 5, -1), y), replacing(([1, 2], [1, 3])), X, real(2),
    skip_empty=FIXED)
row("index_reduce", lambda x, y: fw.index_reduce(x, 1, positions(x, 2, 2), y, "prod"),
    lambda x, y: replacing(np.s_[:, 2])(x, x[:, 2] * y.prod(1)), X, real(3, 2))
row("cartesian_prod", fw.cartesian_prod,
    lambda a, b: np.reshape([*itertools.product(a, b)], (-1, 2)), real(3), real(2))
row("combinations", lambda x: fw.combinations(x, 3),
    lambda x: np.reshape([*itertools.combinations(x, 3)], (-1, 3)), real(5))
row("unravel_index", lambda x: fw.unravel_index(x, (4, 5)),
    lambda x: (x // 5, x % 5), between(0, 19, 3, 4))
