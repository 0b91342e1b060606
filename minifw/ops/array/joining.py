"""Joining tensors, along an axis that they have or along a new one."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import Value
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array, Shape
from minifw.core import dtypes
from minifw.core.dtypes import ANY
from minifw.core.layout import channels_last, contiguous_format, suggested_format
from minifw.ops.array.indexing import ALL
from minifw.ops.array.reshaping import atleast_1d, atleast_2d, atleast_3d, reshape
from minifw.ops.base.arguments import array_of, axis_of
from minifw.ops.base.casting import Copying, cast
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _joined(axis: int, *parts: Array) -> Array:
    return np.concatenate(parts, axis)


class Cat(Copying):
    def forward(self, axis: int, bounds: Shape, *parts: Array) -> Array:
        are_last = parts[0].ndim == 4 and all(suggested_format(x) is channels_last for x in parts)
        return kernels.concatenate(parts, axis, channels_last if are_last else contiguous_format)

    @classmethod
    def call_for(cls, args: Sequence[Any]) -> Sequence[Any]:
        """NumPy alone will do if it gives the same layout, unless threads are worth waking."""
        axis, bounds, *tensors = args
        parts = [x._array for x in tensors]
        is_small = sum(x.size for x in parts) < 1 << 16
        if is_small and _joined(axis, *parts).strides == cls._forward(axis, bounds, *parts).strides:
            return _joined, axis, *tensors
        return super().call_for(args)

    def backward(self, grad: Value, needs: Sequence[bool], axis: int, bounds: Shape) -> Value:
        spans = zip(itertools.pairwise(bounds), needs[2:], strict=True)
        shares = [grad[*[ALL] * axis, start:end] if need else None for (start, end), need in spans]
        return None, None, *shares


class Stack(Copying):
    def forward(self, axis: int, *parts: Array) -> Array:
        shape = parts[0].shape
        # Joining along an axis that exists needs no view of each part.
        joined = np.concatenate(parts, axis) if axis < len(shape) else np.stack(parts, axis)
        joined = arrays.in_format(joined, contiguous_format)
        return joined.reshape(*shape[:axis], len(parts), *shape[axis:])

    def backward(self, grad: Value, needs: Sequence[bool], axis: int) -> Value:
        return None, *(grad[*[ALL] * axis, k] if need else None for k, need in enumerate(needs[1:]))


def _shapes(op: str, tensors: Sequence[Tensor]) -> list[Shape]:
    if not isinstance(tensors, Sequence):
        raise TypeError(f"{op}: expected a list of tensors, but got {type(tensors).__name__}")
    if not tensors:
        raise ValueError(f"{op}: expected a non-empty list of tensors")
    return [array_of(op, tensor).shape for tensor in tensors]


def _in_one_dtype(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    if len({tensor._array.dtype for tensor in tensors}) == 1:
        return tensors
    dtype = functools.reduce(dtypes.promote_types, {tensor.dtype for tensor in tensors})
    return [cast(tensor, dtype) for tensor in tensors]


@op(ANY, aliases="concat concatenate", out=True)
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along an existing axis. An empty vector fits with anything."""
    shapes = _shapes("cat", tensors)
    if () in shapes:
        raise RuntimeError(f"cat: tensor {shapes.index(())} is zero-dimensional; use stack")
    tensors = _in_one_dtype(tensors)
    parts = [tensor for tensor in tensors if tensor._array.shape != (0,)]
    if not parts:
        parts, dim = list(tensors), 0
    first = parts[0]._array.shape
    axis = axis_of("cat", dim, len(first))
    for part in parts:
        shape = part._array.shape
        if len(shape) != len(first) or _without(shape, axis) != _without(first, axis):
            raise RuntimeError(
                f"cat: sizes must match except in dimension {axis}, but got {list(first)} and "
                f"{list(shape)}"
            )
    bounds = tuple(itertools.accumulate((part._array.shape[axis] for part in parts), initial=0))
    return Cat.apply(axis, bounds, *parts)


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


@op(ANY, out=True)
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis."""
    shapes = _shapes("stack", tensors)
    for position, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise RuntimeError(
                f"stack: expects each tensor to be equal size, but got {list(shapes[0])} at entry "
                f"0 and {list(shape)} at entry {position}"
            )
    axis = axis_of("stack", dim, len(shapes[0]) + 1)
    return Stack.apply(axis, *_in_one_dtype(tensors))


@op(ANY, out=True)
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along axis 1, or vectors end to end."""
    axis = int(len(_shapes("hstack", tensors)[0]) > 1)
    return cat(atleast_1d(tensors), axis)


@op(ANY, aliases="row_stack", out=True)
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along axis 0. A vector counts as a row."""
    _shapes("vstack", tensors)
    return cat(atleast_2d(tensors), 0)


@op(ANY, out=True)
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along axis 2, after `atleast_3d`."""
    _shapes("dstack", tensors)
    return cat(atleast_3d(tensors), 2)


@op(ANY, out=True)
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along axis 1. A vector counts as a column."""
    _shapes("column_stack", tensors)
    columns = [x if x.ndim > 1 else reshape(x, x.numel(), 1) for x in tensors]
    return cat(columns, 1)
