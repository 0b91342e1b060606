"""Copies that join, repeat, reverse, rotate or pad tensors."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw import dtypes
from minifw.autograd.graph import Value
from minifw.autograd.op import Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array, Shape
from minifw.layout import axis_order, channels_last, contiguous_format, suggested_format
from minifw.ops.arguments import Ints, accepts_numpy_names, array_of, axes_of, axis_of, ints_of
from minifw.ops.conversion import cast, clone
from minifw.ops.indexing import ALL, getitem, narrow
from minifw.ops.shape import atleast_1d, atleast_2d, atleast_3d, expand, reshape, transpose
from minifw.ops.writing import deliver, scalar_for

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Cat(Op):
    def forward(self, axis: int, bounds: Shape, *parts: Array) -> Array:
        all_channels_last = all(suggested_format(part) is channels_last for part in parts)
        format = channels_last if all_channels_last else contiguous_format
        return kernels.concatenate(parts, axis, format)

    def backward(self, grad: Value, needs: Sequence[bool], axis: int, bounds: Shape) -> Value:
        spans = zip(itertools.pairwise(bounds), needs[2:], strict=True)
        shares = [grad[*[ALL] * axis, start:end] if need else None for (start, end), need in spans]
        return None, None, *shares


class Stack(Op):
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


@accepts_numpy_names
def cat(tensors: Sequence[Tensor], dim: int = 0, *, out: Tensor | None = None) -> Tensor:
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
    return deliver("stack", Stack.apply(axis, *_in_one_dtype(tensors)), out)


def hstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join tensors along axis 1, or vectors end to end."""
    axis = int(len(_shapes("hstack", tensors)[0]) > 1)
    return deliver("hstack", cat(atleast_1d(tensors), axis), out)


def vstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join tensors along axis 0. A vector counts as a row."""
    _shapes("vstack", tensors)
    return deliver("vstack", cat(atleast_2d(tensors), 0), out)


def dstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join tensors along axis 2, after `atleast_3d`."""
    _shapes("dstack", tensors)
    return deliver("dstack", cat(atleast_3d(tensors), 2), out)


def column_stack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join tensors along axis 1. A vector counts as a column."""
    _shapes("column_stack", tensors)
    columns = [x if x.ndim > 1 else reshape(x, x.numel(), 1) for x in tensors]
    return deliver("column_stack", cat(columns, 1), out)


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


def tile(input: Tensor, *repeats: Any, dims: Sequence[int] | None = None) -> Tensor:
    """`repeat`, where leading axes that have no count stay as they are."""
    counts = ints_of("tile", repeats if dims is None else dims)
    return repeat(input, (1,) * (array_of("tile", input).ndim - len(counts)) + counts)


def flip(input: Tensor, *axes: Any, dims: Sequence[int] | None = None) -> Tensor:
    """A copy with the elements along those axes in reverse order."""
    ndim, given = array_of("flip", input).ndim, ints_of("flip", axes if dims is None else dims)
    flipped = axes_of("flip", given, ndim) if given else ()
    return clone(
        getitem(input, tuple(slice(None, None, -1 if k in flipped else 1) for k in range(ndim)))
    )


def fliplr(input: Tensor) -> Tensor:
    """A copy with axis 1 reversed."""
    if array_of("fliplr", input).ndim < 2:
        raise RuntimeError(f"fliplr: needs at least 2 dimensions, but got {list(input.shape)}")
    return flip(input, 1)


def flipud(input: Tensor) -> Tensor:
    """A copy with axis 0 reversed."""
    if not array_of("flipud", input).ndim:
        raise RuntimeError("flipud: cannot be applied to a 0-dim tensor")
    return flip(input, 0)


def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy turned by `k` quarter turns, from the first of `dims` towards the second."""
    if len(dims) != 2 or array_of("rot90", input).ndim < 2:
        raise RuntimeError(f"rot90: dims {list(dims)} are no plane of shape {list(input.shape)}")
    first, second = axes_of("rot90", dims, input.ndim)
    flipped = flip(input, [(), (second,), (first, second), (first,)][k % 4])
    return transpose(flipped, first, second) if k % 2 else flipped


def roll(input: Tensor, shifts: Ints, dims: Ints | None = None) -> Tensor:
    """Shift the elements along `dims`, wrapping round. Without `dims`, as if flattened."""
    steps, given = ints_of("roll", (shifts,)), () if dims is None else ints_of("roll", (dims,))
    if len(steps) != (len(given) or 1):
        raise RuntimeError(f"roll: shifts {list(steps)} and dims {list(given)} differ in length")
    shape = array_of("roll", input).shape
    if given and not shape:
        raise IndexError(f"roll: a 0-dim tensor has no dims {list(given)}")
    result = input if given else reshape(input, input.numel())
    for step, dim in zip(steps, given or (0,), strict=True):
        axis = axis_of("roll", dim, result.ndim)
        size = result.shape[axis]
        moved = step % (size or 1)
        head, tail = narrow(result, axis, 0, size - moved), narrow(result, axis, -moved, moved)
        result = Cat.apply(axis, (0, moved, size), tail, head)
    return result if result.shape == shape else reshape(result, shape)


class ConstantPad(Op):
    def forward(self, x: Array, shape: Shape, interior: tuple[Any, ...], value: float) -> Array:
        result = arrays.empty(x, shape, axis_order(x, suggested_format(x)))
        result[...] = value
        result[interior] = x
        return result

    def backward(self, grad: Value, interior: tuple[Any, ...]) -> Value:
        return grad[interior]


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Pad the trailing axes: `pad` has a (before, after) pair for each, the last axis first.

    The mode is `"constant"`, `"reflect"`, `"replicate"` or `"circular"`. A negative amount crops.
    """
    shape, amounts = array_of("pad", input).shape, ints_of("pad", (pad,))
    if len(amounts) % 2 or len(amounts) > 2 * len(shape):
        raise RuntimeError(
            f"pad: {list(amounts)} is not a pair for each last axis of {list(shape)}"
        )
    if mode not in ("constant", "reflect", "replicate", "circular") or (
        value and mode != "constant"
    ):
        raise RuntimeError(f"pad: there is no mode {mode!r}{' with a value' if value else ''}")
    sides = {len(shape) - 1 - k // 2: amounts[k : k + 2] for k in range(0, len(amounts), 2)}
    # The other two modes take their borders from what is then cropped away.
    crops_first = mode in ("constant", "circular")
    result = input
    for axis, (before, after) in sides.items():
        kept = min(before, 0) + min(after, 0) if crops_first else before + after
        if shape[axis] + kept < 0:
            raise RuntimeError(f"pad: {list(amounts)} crops more than all of {list(shape)}")
        if crops_first:
            result = _cropped(result, axis, before, after)
        if mode != "constant":
            start, end = (
                _border(result, axis, before, mode, True),
                _border(result, axis, after, mode, False),
            )
            result = cat([start, result, end], axis)
            if not crops_first and min(before, after) < 0:
                result = clone(_cropped(result, axis, before, after))
    if mode == "constant":
        return _framed(result, sides, scalar_for("pad", value or 0, input.dtype))
    return clone(input) if result is input else result


def _cropped(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    start, end = max(-before, 0), max(-after, 0)
    return narrow(x, axis, start, x.shape[axis] - start - end) if start or end else x


def _framed(x: Tensor, sides: dict[int, Shape], value: float) -> Tensor:
    shape, interior = list(x.shape), [ALL] * x.ndim
    for axis, (before, after) in sides.items():
        interior[axis] = slice(max(before, 0), max(before, 0) + shape[axis])
        shape[axis] += max(before, 0) + max(after, 0)
    return ConstantPad.apply(x, tuple(shape), (*interior, ...), value)


def _border(x: Tensor, axis: int, width: int, mode: str, at_start: bool) -> Tensor:
    size = x.shape[axis]
    if width <= 0:
        return narrow(x, axis, 0, 0)
    if (1 if mode == "replicate" else width) > size - (mode == "reflect"):
        raise RuntimeError(f"pad: {mode} padding of {width} is too wide for an axis of size {size}")
    if mode == "replicate":
        edge = narrow(x, axis, 0 if at_start else -1, 1)
        return expand(edge, *x.shape[:axis], width, *x.shape[axis + 1 :])
    if mode == "circular":
        return narrow(x, axis, size - width if at_start else 0, width)
    return flip(narrow(x, axis, 1 if at_start else size - 1 - width, width), axis)
