"""Copies that join, repeat, reverse or pad tensors."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw import dtypes
from minifw.autograd.graph import Value
from minifw.autograd.op import Op
from minifw.backends import arrays
from minifw.backends.arrays import Array, Shape
from minifw.layout import channels_last, contiguous_format, suggested_format
from minifw.ops.arguments import accepts_numpy_names, array_of, axes_of, axis_of, ints_of
from minifw.ops.conversion import cast, clone
from minifw.ops.indexing import ALL, getitem, narrow
from minifw.ops.shape import expand, reshape, unsqueeze
from minifw.ops.writing import deliver

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Cat(Op):
    def forward(self, axis: int, bounds: Shape, *parts: Array) -> Array:
        all_channels_last = all(suggested_format(part) is channels_last for part in parts)
        format = channels_last if all_channels_last else contiguous_format
        return arrays.in_format(np.concatenate(parts, axis), format)

    def backward(self, grad: Value, needs: Sequence[bool], axis: int, bounds: Shape) -> Value:
        spans = zip(itertools.pairwise(bounds), needs[2:], strict=True)
        shares = [grad[*[ALL] * axis, start:end] if need else None for (start, end), need in spans]
        return None, None, *shares


def _shapes(op: str, tensors: Sequence[Tensor]) -> list[Shape]:
    if not isinstance(tensors, Sequence):
        raise TypeError(f"{op}: expected a list of tensors, but got {type(tensors).__name__}")
    if not tensors:
        raise ValueError(f"{op}: expected a non-empty list of tensors")
    return [array_of(op, tensor).shape for tensor in tensors]


@accepts_numpy_names
def cat(tensors: Sequence[Tensor], dim: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors along an existing axis. An empty vector fits with anything."""
    shapes = _shapes("cat", tensors)
    if () in shapes:
        raise RuntimeError(f"cat: tensor {shapes.index(())} is zero-dimensional; use stack")
    dtype = functools.reduce(dtypes.promote_types, {tensor.dtype for tensor in tensors})
    parts = [cast(tensor, dtype) for tensor in tensors if tensor._array.shape != (0,)]
    if not parts:
        parts, dim = [cast(tensor, dtype) for tensor in tensors], 0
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
    return deliver("cat", Cat.apply(axis, bounds, *parts), out)


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


@accepts_numpy_names
def stack(tensors: Sequence[Tensor], dim: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors of one shape along a new axis."""
    shapes = _shapes("stack", tensors)
    for position, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise RuntimeError(
                f"stack: expects each tensor to be equal size, but got {list(shapes[0])} at entry "
                f"0 and {list(shape)} at entry {position}"
            )
    axis = axis_of("stack", dim, len(shapes[0]) + 1)
    return deliver("stack", cat([unsqueeze(tensor, axis) for tensor in tensors], axis), out)


def repeat(input: Tensor, *repeats: Any) -> Tensor:
    """Tile the tensor, so many times along each axis."""
    counts = ints_of("repeat", repeats)
    if len(counts) < input.ndim or min(counts, default=0) < 0:
        raise RuntimeError(
            f"repeat: {list(counts)} is no count for each axis of {list(input.shape)}"
        )
    pairs = list(zip(counts, (1,) * (len(counts) - input.ndim) + input.shape, strict=True))
    spaced = reshape(input, [n for _, size in pairs for n in (1, size)])
    tiles = clone(
        expand(spaced, [n for pair in pairs for n in pair]), memory_format=contiguous_format
    )
    return reshape(tiles, [count * size for count, size in pairs])


def flip(input: Tensor, *axes: Any, dims: Sequence[int] | None = None) -> Tensor:
    """A copy with the elements along those axes in reverse order."""
    ndim, given = array_of("flip", input).ndim, ints_of("flip", axes if dims is None else dims)
    flipped = axes_of("flip", given, ndim) if given else ()
    return clone(
        getitem(input, tuple(slice(None, None, -1 if k in flipped else 1) for k in range(ndim)))
    )


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Pad the trailing axes: `pad` has a (before, after) pair for each, the last axis first.

    The mode is `"constant"`, `"reflect"`, `"replicate"` or `"circular"`. A negative amount crops.
    """
    if len(pad) % 2 or len(pad) > 2 * array_of("pad", input).ndim:
        raise RuntimeError(
            f"pad: {list(pad)} is not a pair for each last axis of {list(input.shape)}"
        )
    if mode not in ("constant", "reflect", "replicate", "circular") or (
        value and mode != "constant"
    ):
        raise RuntimeError(f"pad: there is no mode {mode!r}{' with a value' if value else ''}")
    result = input
    for k, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True)):
        axis = input.ndim - 1 - k
        parts = [
            _border(result, axis, max(before, 0), mode, value or 0, at_start=True),
            result,
            _border(result, axis, max(after, 0), mode, value or 0, at_start=False),
        ]
        length = result.shape[axis] + before + after
        result = narrow(cat(parts, axis), axis, max(-before, 0), length).contiguous()
    return clone(input) if result is input else result


def _border(x: Tensor, axis: int, width: int, mode: str, value: float, at_start: bool) -> Tensor:
    size = x.shape[axis]
    shape = (*x.shape[:axis], width, *x.shape[axis + 1 :])
    if mode == "constant" or not width:
        return x.new_full(shape, value)
    if mode == "replicate":
        return expand(narrow(x, axis, 0 if at_start else -1, 1), shape)
    if width > size - (mode == "reflect"):
        raise RuntimeError(f"pad: {mode} padding of {width} is too wide for an axis of size {size}")
    if mode == "circular":
        return narrow(x, axis, size - width if at_start else 0, width)
    return flip(narrow(x, axis, 1 if at_start else size - 1 - width, width), axis)
