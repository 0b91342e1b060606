"""Copies that repeat, reverse or rotate a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.errors import describe
from minifw.autograd.graph import computed, is_tensor
from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.core.dtypes import ANY
from minifw.core.layout import contiguous_format
from minifw.ops.array.broadcasting import expand
from minifw.ops.array.conversion import clone
from minifw.ops.array.gathering import as_vector
from minifw.ops.array.indexing import ALL, Index, getitem
from minifw.ops.array.joining import Cat
from minifw.ops.array.reshaping import View, reshape, transpose, unsqueeze
from minifw.ops.array.splitting import narrow
from minifw.ops.base.arguments import Ints, array_of, axes_of, axis_of, check_least_rank, ints_of
from minifw.ops.base.casting import move
from minifw.ops.base.value_checks import require
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


@op(ANY, home="Tensor")
def repeat(input: Tensor, *times: Any, repeats: Sequence[int] | None = None) -> Tensor:
    """Tile the tensor, so many times along each axis."""
    counts = ints_of("repeat", times if repeats is None else (*times, repeats))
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


@op(ANY, method=True)
def tile(input: Tensor, *repeats: Any, dims: Sequence[int] | None = None) -> Tensor:
    """`repeat`, where leading axes that have no count stay as they are."""
    counts = ints_of("tile", repeats if dims is None else dims)
    return repeat(input, (1,) * (array_of("tile", input).ndim - len(counts)) + counts)


@op(ANY, method=True)
def flip(input: Tensor, *axes: Any, dims: Sequence[int] | None = None) -> Tensor:
    """A copy with the elements along those axes in reverse order."""
    ndim, given = array_of("flip", input).ndim, ints_of("flip", axes if dims is None else dims)
    flipped = axes_of("flip", given, ndim) if given else ()
    return clone(
        getitem(input, tuple(slice(None, None, -1 if k in flipped else 1) for k in range(ndim)))
    )


@op(ANY, method=True)
def fliplr(input: Tensor) -> Tensor:
    """A copy with axis 1 reversed."""
    check_least_rank("fliplr", input, 2)
    return flip(input, 1)


@op(ANY, method=True)
def flipud(input: Tensor) -> Tensor:
    """A copy with axis 0 reversed."""
    if not array_of("flipud", input).ndim:
        raise RuntimeError("flipud: cannot be applied to a 0-dim tensor")
    return flip(input, 0)


@op(ANY, method=True)
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy turned by `k` quarter turns, from the first of `dims` towards the second."""
    if len(dims) != 2 or array_of("rot90", input).ndim < 2:
        raise RuntimeError(f"rot90: dims {list(dims)} are no plane of shape {list(input.shape)}")
    first, second = axes_of("rot90", dims, input.ndim)
    flipped = flip(input, [(), (second,), (first, second), (first,)][k % 4])
    return transpose(flipped, first, second) if k % 2 else flipped


@op(ANY, method=True)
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


@op(ANY, method=True)
def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Repeat each slice along `dim`, or each element: all so many times, or each by its own count.

    Given counts alone, it repeats their positions. `output_size`, the sum of a tensor of counts,
    spares the wait for a GPU.
    """
    op = "repeat_interleave"
    if repeats is None:
        return _repeated_positions(input, array_of(op, input).size, output_size).to(input.dtype)
    if dim is None or not array_of(op, input).ndim:
        input = as_vector(op, input)
    axis = axis_of(op, dim or 0, input.ndim)
    before, size, after = input.shape[:axis], input.shape[axis], input.shape[axis + 1 :]
    if is_tensor(repeats):
        positions = _repeated_positions(move(repeats, input.device), size, output_size)
        return Index.apply(input, *[ALL] * axis, positions)
    (count,) = ints_of(op, (repeats,))
    if count < 0 or output_size not in (None, count * size):
        result = "" if output_size is None else f" to give {output_size}"
        raise RuntimeError(f"{op}: cannot repeat {size} elements {count} times{result}")
    copies = expand(unsqueeze(input, axis + 1), *before, size, count, *after)
    return View.apply(
        clone(copies, memory_format=contiguous_format), (*before, size * count, *after)
    )


def _repeated_positions(repeats: Tensor, size: int, total: int | None) -> Tensor:
    op, counts = "repeat_interleave", repeats._array
    if repeats.dtype not in (dtypes.int64, dtypes.int32) or counts.shape not in ((), (1,), (size,)):
        raise RuntimeError(
            f"{op}: needs 1 or {size} counts in int64 or int32, but got {describe(repeats)}"
        )
    repeats = expand(repeats, size)
    require(repeats >= 0, f"{op}: repeats cannot be negative")
    if total is None:
        total = repeats.sum().item()
    else:
        require(repeats.sum() == total, f"{op}: repeats do not add up to {total}")
    return computed(_owners, repeats, total)


def _owners(counts: Array, total: int) -> Array:
    """For each of `total` places, which of the runs with those lengths it lies in."""
    return np.searchsorted(np.cumsum(counts), arrays.namespace(counts).arange(total), side="right")
