"""Indexing and assignment."""

import operator

import numpy as np

import minifw as fw
from minifw_tests.ops.table.rows import CUBE, MASK, X, real, row

# fmt: off
row("Tensor.__getitem__/slices", lambda x: x[1, None, ::-2], lambda x: x[1, None, ::-2], CUBE)
row("Tensor.__getitem__/repeats", lambda x, i: x[:, i], lambda x, i: x[:, i],
    CUBE, np.array([[2, 0], [-1, 2]]))
row("Tensor.__getitem__/mask", operator.getitem, operator.getitem, X, MASK, waits_for_gpu=True)
row("index_select", lambda x, i: x.index_select(1, i), lambda x, i: x[:, i], X, np.array([3, 3, 0]))
row("gather", lambda x, i: x.gather(1, i), lambda x, i: np.take_along_axis(x, i, 1),
    X, np.array([[1, 1], [0, 3], [2, 0]]))
row("nonzero", fw.nonzero, np.argwhere, X, waits_for_gpu=True)


def assigned(x, value, key):
    result = x.clone() if fw.is_tensor(x) else x.copy()
    result[key] = value
    return result


def scaled_through_view(x, y):
    result = x.clone() if fw.is_tensor(x) else x.copy()
    sibling, view = result.T, result[1:]
    view *= y
    return sibling


row("Tensor.__setitem__/slices", *[lambda x, v: assigned(x, v, np.s_[1:, ::2])] * 2, X, real(2))
row("Tensor.__setitem__/positions", assigned, assigned, X, real(2, 4), np.array([2, 0]))
row("Tensor.__setitem__/mask", *[lambda x, m: assigned(x, 1, m)] * 2, X, MASK)
row("mul/in place through a view", scaled_through_view, scaled_through_view, X, real(4))
