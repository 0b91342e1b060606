"""Copies that repeat, reverse or rotate a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from minifw.layout import contiguous_format
from minifw.ops.arguments import Ints, array_of, axes_of, axis_of, ints_of
from minifw.ops.broadcasting import expand
from minifw.ops.conversion import clone
from minifw.ops.indexing import getitem
from minifw.ops.joining import Cat
from minifw.ops.ownership import fresh
from minifw.ops.shape import reshape, transpose
from minifw.ops.splitting import narrow

if TYPE_CHECKING:
    from minifw._tensor import Tensor


@fresh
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


@fresh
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


@fresh
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy turned by `k` quarter turns, from the first of `dims` towards the second."""
    if len(dims) != 2 or array_of("rot90", input).ndim < 2:
        raise RuntimeError(f"rot90: dims {list(dims)} are no plane of shape {list(input.shape)}")
    first, second = axes_of("rot90", dims, input.ndim)
    flipped = flip(input, [(), (second,), (first, second), (first,)][k % 4])
    return transpose(flipped, first, second) if k % 2 else flipped


@fresh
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
