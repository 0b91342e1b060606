"""Products with a matrix that is given by its entries: `values[k]` at `(rows[k], columns[k])`.

The two ops are each other's gradients. They take the entries in runs, to keep temporaries small.
"""

from __future__ import annotations

from minifw.autograd.graph import Value
from minifw.autograd.op import Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array, Shape

_ROOM_ON_HOST, _ROOM_ON_GPU = 1 << 17, 1 << 24  # elements


def _runs(count: int, dense: Array) -> list[slice]:
    room = _ROOM_ON_HOST if arrays.is_host(dense) else _ROOM_ON_GPU
    step = room // max(dense.shape[1], 1) + 1
    return [slice(start, start + step) for start in range(0, count, step)]


class SparseMm(Op):
    """sparse @ dense."""

    holomorphic = True

    def forward(
        self, values: Array, dense: Array, rows: Array, columns: Array, height: int
    ) -> Array:
        result = arrays.namespace(dense).zeros((height, dense.shape[1]), dense.dtype)
        for run in _runs(len(values), dense):
            terms = kernels.take_rows(dense, columns[run])
            terms *= values[run, None]
            kernels.scatter_add(result, (rows[run],), terms)
        return result

    def backward_values(self, grad: Value, dense: Value, rows: Value, columns: Value) -> Value:
        return SampledMm.on(grad, dense, rows, columns)

    def backward_dense(
        self, grad: Value, values: Value, rows: Value, columns: Value, dense_shape: Shape
    ) -> Value:
        return SparseMm.on(values, grad, columns, rows, dense_shape[0])


class SampledMm(Op):
    """a @ b.T, at the entries only."""

    holomorphic = True

    def forward(self, a: Array, b: Array, rows: Array, columns: Array) -> Array:
        result = arrays.namespace(a).empty(len(rows), a.dtype)
        for run in _runs(len(rows), a):
            terms = kernels.take_rows(a, rows[run])
            terms *= kernels.take_rows(b, columns[run])
            result[run] = kernels.total(terms, (1,), False)
        return result

    def backward_a(
        self, grad: Value, b: Value, rows: Value, columns: Value, a_shape: Shape
    ) -> Value:
        return SparseMm.on(grad, b, rows, columns, a_shape[0])

    def backward_b(
        self, grad: Value, a: Value, rows: Value, columns: Value, b_shape: Shape
    ) -> Value:
        return SparseMm.on(grad, a, columns, rows, b_shape[0])
