"""Functions of sparse COO tensors. `minifw.sparse_coo_tensor` and `Tensor.to_sparse` make them."""

from __future__ import annotations

from typing import Any

from minifw._tensor import Tensor
from minifw._tensor.sparse import SparseTensor, addmm, sparse_coo_tensor
from minifw.core import dtypes
from minifw.ops.base.arguments import Dims, axis_of

__all__ = ["FloatTensor", "addmm", "mm", "softmax", "sum"]


def _sparse(op: str, input: Any) -> SparseTensor:
    if not isinstance(input, SparseTensor):
        raise TypeError(f"sparse.{op}: expected a sparse tensor; call .to_sparse() first")
    return input


def mm(mat1: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices, which is sparse if both are."""
    return mat1.mm(mat2)


def sum(input: Tensor, dim: Dims = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """The sum over `dim`, or of everything. It is dense if no sparse axis is left."""
    return _sparse("sum", input).sum(dim, dtype=dtype)


def softmax(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """`softmax` of the entries along `dim`. The other elements count as minus infinity."""
    ordered, axis = _sparse("softmax", input).coalesce(), axis_of("softmax", dim, input.ndim)
    values, count = ordered.values().to(dtype=dtype), ordered.sparse_dim()
    if axis >= count:
        return ordered._like(values.softmax(1 + axis - count))
    places = ordered.indices().clone()
    places[axis] = 0
    lanes = places.unique(dim=1, return_inverse=True)[1]
    spread = lanes.view(-1, *[1] * (values.ndim - 1)).expand_as(values)
    peaks = values.detach().scatter_reduce(0, spread, values.detach(), "amax", include_self=False)
    weights = (values - peaks[lanes]).exp()
    totals = weights.new_zeros(weights.shape).index_add(0, lanes, weights)
    return ordered._like(weights / totals[lanes])


def FloatTensor(indices: Tensor, values: Tensor, size: Any = None) -> Tensor:
    """`sparse_coo_tensor` in float32, by its older name."""
    return sparse_coo_tensor(indices, values, size, dtype=dtypes.float32)
