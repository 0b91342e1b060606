"""Views with any strides."""

import numpy as np

import minifw as fw
from minifw_tests.ops.table.rows import X, real, row

PLACES = 1 + 2 * np.arange(3)[:, None] + np.arange(4)
NO_ROWS = {"skip_empty": "the view would leave the storage"}


def dense(x):
    return x.clone(memory_format=fw.contiguous_format)


def scattered(x, values):
    result = x.copy()
    result.flat[[1, 4, 7]] = values
    return result


# fmt: off
row("as_strided", lambda x: dense(x).as_strided((3, 4), (2, 1), 1).clone(),
    lambda x: x.flat[PLACES], X, **NO_ROWS)
row("as_strided/of an expanded tensor",
    lambda x: dense(x).expand(2, 3, 4).as_strided((3, 4), (2, 1), 1).clone(),
    lambda x: x.flat[PLACES], X, **NO_ROWS)
row("as_strided_scatter", lambda x, y: dense(x).as_strided_scatter(y, [3], [3], 1), scattered,
    X, real(3), **NO_ROWS, skip_vmap="it copies all of the memory, which the examples share")
