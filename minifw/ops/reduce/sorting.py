"""Finding and sorting by value. Each op finds positions, and gathers the values at them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from minifw.autograd.graph import is_tensor, widen
from minifw.autograd.op import Op
from minifw.backends import kernels
from minifw.backends.arrays import Array
from minifw.backends.pieces import by_lanes
from minifw.core.dtypes import REAL
from minifw.ops.array.gathering import take_along
from minifw.ops.array.indexing import ALL
from minifw.ops.base.arguments import array_of, axis_of
from minifw.ops.math.clamping import maximum, minimum
from minifw.ops.reduce.reductions import Amax, Amin, amax, amin, nonempty_axes
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Found(NamedTuple):
    """Values, and their positions along the axis that was searched."""

    values: Tensor
    indices: Tensor


def found_at(input: Tensor, axis: int, indices: Tensor, keepdim: bool) -> Found:
    """The result of a reduction that has picked one position along the axis."""
    values = take_along(input, axis, indices)
    if not keepdim:
        values, indices = values.squeeze(axis), indices.squeeze(axis)
    return Found(values, indices)


class ArgExtreme(Op):
    def forward(self, x: Array, method: str, axis: int | None, keepdim: bool) -> Array:
        if axis is None:
            return getattr(widen(x), method)(keepdims=keepdim).astype(np.int64, copy=False)
        found = kernels.extreme_positions(x, axis, method == "argmax")
        return found if keepdim else found.squeeze(axis)


def _locate(op: str, method: str, input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    axes = nonempty_axes(op, input, dim)
    return ArgExtreme.apply(input, method, None if dim is None or not axes else axes[0], keepdim)


@op(REAL, method=True, out=True)
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first maximum along `dim`, or in the flattened tensor."""
    return _locate("argmax", "argmax", input, dim, keepdim)


@op(REAL, method=True, out=True)
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first minimum along `dim`, or in the flattened tensor."""
    return _locate("argmin", "argmin", input, dim, keepdim)


def _extreme(op: str, input: Tensor, dim: Any, keepdim: bool) -> Any:
    if is_tensor(dim):
        return (maximum if op == "max" else minimum)(input, dim)
    if dim is None:
        axes = nonempty_axes(op, input, None)
        return (Amax if op == "max" else Amin).apply(input, axes, False)
    indices = _locate(op, f"arg{op}", input, dim, True)
    return found_at(input, axis_of(op, dim, input.ndim), indices, keepdim)


@op(REAL, method=True, out=True)
def max(input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """The largest element; with a dim, (values, indices) along it; with a tensor, `maximum`."""
    return _extreme("max", input, dim, keepdim)


@op(REAL, method=True, out=True)
def min(input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """The smallest element; with a dim, (values, indices) along it; with a tensor, `minimum`."""
    return _extreme("min", input, dim, keepdim)


class Extremes(NamedTuple):
    """What `aminmax` gives."""

    min: Tensor
    max: Tensor


@op(REAL, method=True, out=True)
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Extremes:
    """The smallest and the largest value along `dim`, or of everything."""
    nonempty_axes("aminmax", input, dim)
    return Extremes(amin(input, dim, keepdim), amax(input, dim, keepdim))


class Argsort(Op):
    """The positions of the elements at a run of ranks, or at one rank in each lane."""

    def forward(self, x: Array, axis: int, descending: bool, ranks: slice | Array) -> Array:
        if not x.ndim:
            return np.zeros_like(x, np.int64)

        def in_run(lanes: Array) -> Array:
            order = kernels.first_in_order(widen(lanes), axis, descending, count)
            return order[*[ALL] * axis, ranks].copy(order="C")

        def one_each(lanes: Array, chosen: Array) -> Array:
            order = kernels.first_in_order(widen(lanes), axis, descending, x.shape[axis])
            return np.take_along_axis(order, chosen, axis)

        if not isinstance(ranks, slice):
            return by_lanes(one_each, (axis,), x, ranks)
        start, count, _ = ranks.indices(x.shape[axis])
        # The faster kernel holds the order of only one lane at a time, and so needs no pieces.
        found = (
            NotImplemented if start else kernels.fused("first_in_order", x, axis, descending, count)
        )
        return by_lanes(in_run, (axis,), x) if found is NotImplemented else found


@op(REAL, method=True)
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Tensor:
    """The positions that sort the tensor along `dim`. It is stable; NaN counts as largest."""
    axis = axis_of("argsort", dim, array_of("argsort", input).ndim)
    return Argsort.apply(input, axis, descending, ALL)


@op(REAL, method=True, out=True)
def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Found:
    """The values in order along `dim`, and where each came from."""
    indices = argsort(input, dim, descending)
    return Found(take_along(input, axis_of("sort", dim, input.ndim), indices), indices)


@op(REAL, method=True, out=True)
def msort(input: Tensor) -> Tensor:
    """The values in order along the first axis."""
    return sort(input, 0).values


@op(REAL, method=True, out=True)
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Found:
    """The k largest (or smallest) values along `dim`, in order, and where each came from."""
    shape = array_of("topk", input).shape
    axis = axis_of("topk", dim, len(shape))
    if not 0 <= k <= (shape[axis] if shape else 1):
        raise RuntimeError(f"topk: k={k} is out of range for dimension {dim} of {list(shape)}")
    indices = Argsort.apply(input, axis, largest, slice(k))
    return Found(take_along(input, axis, indices), indices)
