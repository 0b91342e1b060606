"""Indexing and assignment."""

import operator
from functools import partial

import numpy as np

import minifw as fw
from minifw.core.dtypes import NUMBERS
from minifw_tests.ops.table.rows import CUBE, MASK, X, between, real, row

# fmt: off
row("Tensor.__getitem__/slices", lambda x: x[1, None, ::-2], lambda x: x[1, None, ::-2], CUBE)
row("Tensor.__getitem__/repeats", lambda x, i: x[:, i], lambda x, i: x[:, i],
    CUBE, np.array([[2, 0], [-1, 2]]))
row("Tensor.__getitem__/0-d", lambda x: x[1:, fw.tensor(2)], lambda x: x[1:, 2], CUBE)
row("Tensor.__getitem__/mask", operator.getitem, operator.getitem, X, MASK, size_from_values=True)
row("index_select", lambda x, i: x.index_select(1, i), lambda x, i: x[:, i], X, np.array([3, 3, 0]))
row("gather", lambda x, i: x.gather(1, i), lambda x, i: np.take_along_axis(x, i, 1),
    X, np.array([[1, 1], [0, 3], [2, 0]]))
row("nonzero", fw.nonzero, np.argwhere, X, size_from_values=True)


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

row("argwhere", fw.argwhere, np.argwhere, X, size_from_values=True)
row("take", fw.take, np.take, X, np.array([[11, -12], [5, 5]]))
row("take_along_dim", lambda x, i: x.take_along_dim(i, 1), lambda x, i: np.take_along_axis(x, i, 1),
    X, np.array([[3, 0, 3]]))
row("masked_select", fw.masked_select, lambda x, m: x[np.broadcast_to(m, x.shape)],
    X, MASK[0], size_from_values=True)
row("masked_scatter", lambda x, v, m: x.masked_scatter(m, v),
    lambda x, v, m: assigned(x, v.ravel()[:4], m), X, real(2, 3), MASK)
row("repeat_interleave", lambda x: x.repeat_interleave(2, 0), lambda x: x.repeat(2, 0), X)
row("repeat_interleave/counts", lambda x, n: x.repeat_interleave(n, 0, output_size=5),
    lambda x, n: x.repeat(n, 0), X, np.array([2, 0, 3]),
    skip_empty="output_size is fixed")
row("isin", lambda x: fw.isin(x, x[1]), lambda x: np.isin(x, x[1]), X)

PLACES = np.array([[1, 1, 1], [0, 3, 0]])
ROWS = np.array([2, 0, 2])
REDUCTIONS = {"sum": np.sum, "prod": np.prod, "mean": np.mean, "amax": np.max, "amin": np.min}


def reduced(x, src, index, reduce="sum", include_self=True):
    result = x.copy()
    for i, places in enumerate(index):
        for place in set(places):
            values = [x[i, place]] * include_self + list(src[i, : len(places)][places == place])
            value = REDUCTIONS[reduce](values)
            floored = reduce == "mean" and x.dtype.kind in "iu"
            result[i, place] = np.array(value // 1 if floored else value).astype(x.dtype)
    return result


def added(x, values, key):
    result = x.copy()
    np.add.at(result, key, values)
    return result


row("scatter", lambda x, v, i: x.scatter(1, i, v),
    lambda x, v, i: assigned(x, v[:, :2], ([[0], [1]], i)),
    X, real(2, 3), np.array([[1, 2], [3, 0]]))
row("scatter/number", lambda x, i: x.scatter(1, i, 1), lambda x, i: assigned(x, 1, ([[0], [1]], i)),
    X, PLACES)
row("scatter_add", lambda x, v, i: x.scatter_add(1, i, v), reduced, X, real(2, 4), PLACES)
for reduce in REDUCTIONS:
    for own in (True, False):
        row(f"scatter_reduce/{reduce}{' with self' * own}",
            lambda x, v, i, r=reduce, own=own: x.scatter_reduce(1, i, v, r, include_self=own),
            partial(reduced, reduce=reduce, include_self=own), X, between(-1.3, 1.6, 2, 3), PLACES,
            **({"dtypes": NUMBERS} if reduce == "mean" else {}))
row("index_add", lambda x, v, i: x.index_add(0, i, v), added, X, X, ROWS)
row("index_copy", lambda x, v, i: x.index_copy(0, i, v), assigned, X, real(2, 4), ROWS[:2])
row("index_fill", lambda x, v, i: x.index_fill(0, i, v), assigned, X, real(), ROWS)
row("index_put", lambda x, v, i: x.index_put((i,), v), assigned, X, real(4), ROWS[:2])
row("index_put/accumulate", lambda x, v, i: x.index_put((i, i), v, accumulate=True),
    lambda x, v, i: added(x, v, (i, i)), X, real(3), ROWS)
