"""Products of a sparse matrix and a dense table, without a copy of all the rows that they read.

Each of the two ops has the other, or itself, for its gradients.
"""

from __future__ import annotations

from minifw.autograd.graph import Value, widen
from minifw.autograd.op import Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array, Shape
from minifw.ops.reduce.reductions import Sum

# How many elements of the rows are copied at a time.
_ROOM_ON_HOST, _ROOM_ON_GPU = 1 << 17, 1 << 24


def _runs(table: Array, count: int) -> list[slice]:
    room = _ROOM_ON_HOST if arrays.is_host(table) else _ROOM_ON_GPU
    step = max(room // max(table.shape[1], 1), 1)
    return [slice(start, start + step) for start in range(0, count, step)]


class WeightedRows(Op):
    """`height` rows of zeros, with weights[k] * table[sources[k]] added to row targets[k].

    The weights have the dtype to compute in.
    """

    holomorphic = may_fail = True  # nothing has checked the indices

    def forward(
        self, table: Array, weights: Array, sources: Array, targets: Array, height: int
    ) -> Array:
        sums = arrays.namespace(table).zeros((height, table.shape[1]), weights.dtype)
        for run in _runs(table, len(sources)):
            terms = widen(kernels.take_rows(table, sources[run])) * weights[run, None]
            kernels.scatter_add(sums, (targets[run],), terms)
        return sums

    def backward_table(
        self, grad: Value, weights: Value, sources: Value, targets: Value, table_shape: Shape
    ) -> Value:
        return WeightedRows.on(grad, weights, targets, sources, table_shape[0])

    def backward_weights(self, grad: Value, table: Value, sources: Value, targets: Value) -> Value:
        return RowProducts.on(grad, table, targets, sources)


class RowProducts(Op):
    """For each k, the dot product of x[x_rows[k]], which is no half type, and y[y_rows[k]]."""

    holomorphic = may_fail = True  # nothing has checked the indices

    def forward(self, x: Array, y: Array, x_rows: Array, y_rows: Array) -> Array:
        products = arrays.namespace(x).empty(len(x_rows), x.dtype)
        for run in _runs(x, len(x_rows)):
            terms = kernels.take_rows(x, x_rows[run]) * widen(kernels.take_rows(y, y_rows[run]))
            products[run] = Sum.on(terms, (1,), False)
        return products

    def backward_x(
        self, grad: Value, y: Value, x_rows: Value, y_rows: Value, x_shape: Shape
    ) -> Value:
        return WeightedRows.on(y, grad, y_rows, x_rows, x_shape[0])

    def backward_y(
        self, grad: Value, x: Value, x_rows: Value, y_rows: Value, y_shape: Shape
    ) -> Value:
        return WeightedRows.on(x, grad, x_rows, y_rows, y_shape[0])
