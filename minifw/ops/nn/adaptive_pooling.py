"""Pooling to a given size.

Of `count` bins over `length` elements, bin k runs from floor(k * length / count) up to
ceil((k + 1) * length / count). Where the count divides the length, the bins are a plain window.
Otherwise they overlap and differ in width. The native kernels then go bin by bin, and elsewhere the
bins are first gathered side by side.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from minifw.autograd.graph import constant, widen
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array, Shape
from minifw.backends.window import Window
from minifw.core import dtypes
from minifw.core.dtypes import FLOATS, NUMBERS
from minifw.core.layout import suggested_format
from minifw.ops.array.conversion import contiguous
from minifw.ops.base.arguments import check_numeric, floats_of, per_axis
from minifw.ops.base.autocast import FULL_ON_CPU
from minifw.ops.base.casting import cast
from minifw.ops.base.elementwise import Where
from minifw.ops.base.fusion import Fused
from minifw.ops.nn.images import images_of, in_three_ranks, unbatched
from minifw.ops.nn.pooling import MaxPool, SumPool
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor

OutputSize: TypeAlias = int | Sequence[int | None]


def _bin_counts(op: str, size: Shape, output_size: OutputSize) -> Shape:
    given: Any = output_size
    if isinstance(given, (tuple, list)):
        if len(given) != len(size):
            raise RuntimeError(f"{op}: output_size must have {len(size)} items, but is {given}")
        given = [old if new is None else new for old, new in zip(size, given, strict=True)]
    return per_axis(op, "output_size", given, len(size), 0)


def _width(length: int, count: int) -> int:
    """The number of elements in the widest bin."""
    return -(-(length + count - math.gcd(length, count)) // count)


def _side_by_side(size: Shape, counts: Shape) -> Window:
    widths, rank = tuple(map(_width, size, counts)), len(size)
    return Window(widths, widths, (1,) * rank, (0,) * rank, (0,) * rank)


def _bins(xp: Any, length: int, count: int) -> tuple[Array, Array]:
    """The elements of bin after bin, and which are real: a narrow bin repeats its last one."""
    bins = xp.arange(count)[:, None]
    elements = bins * length // count + xp.arange(_width(length, count))
    last = ((bins + 1) * length - 1) // count
    return xp.minimum(elements, last).ravel(), (elements <= last).ravel()


def _uneven_axes(size: Shape, counts: Shape) -> list[int]:
    return [axis for axis, length in enumerate(size) if length % counts[axis]]


def _without_bins(images: Tensor, counts: Shape) -> Tensor:
    """The empty result, which is still on the tape."""
    return images[..., :0].reshape(*images.shape[:2], *counts).clone()


class AdaptiveMaxPool(MaxPool):
    def forward(self, x: Array, counts: Shape) -> tuple[Array, Array]:
        xp, size, format = arrays.namespace(x), x.shape[2:], suggested_format(x)
        window, uneven = _side_by_side(size, counts), _uneven_axes(size, counts)
        if not uneven:
            return kernels.max_pool(x, window)
        if (result := kernels.fused("bin_maxima", x, counts)) is not NotImplemented:
            return result
        origins = xp.arange(math.prod(size)).reshape(size)
        for axis in uneven:
            elements, _ = _bins(xp, size[axis], counts[axis])
            x, origins = np.take(x, elements, 2 + axis), np.take(origins, elements, axis)
        maxima, positions = kernels.max_pool(x, window)
        return arrays.in_format(maxima, format), origins.ravel()[positions]


@in_three_ranks("adaptive_max_pool", NUMBERS, for_volumes=FULL_ON_CPU)
def _adaptive_max(
    op: str, rank: int, input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """The maximum of each bin of the N-D grid, and on request its flat position in its channel."""
    images = images_of(op, input, rank)
    check_numeric(op, input)
    counts = _bin_counts(op, images._array.shape[2:], output_size)
    if 0 in counts:
        values = _without_bins(images, counts)
        positions = cast(values, dtypes.int64)
    else:
        values, positions = AdaptiveMaxPool.apply(images, counts)
    values = unbatched(values, input, rank)
    return (values, unbatched(positions.long(), input, rank)) if return_indices else values


def _bin_means(images: Tensor, counts: Shape) -> Tensor:
    size, format = images._array.shape[2:], suggested_format(images._array)
    window, uneven = _side_by_side(size, counts), _uneven_axes(size, counts)
    divisor: Any = math.prod(width for axis, width in enumerate(window.size) if axis not in uneven)
    for axis in uneven:
        along_axis = (-1,) + (1,) * (len(size) - 1 - axis)
        bins = functools.partial(_bins, length=size[axis], count=counts[axis])
        elements, real = constant("bins", images.device, bins)
        images = Where.apply(images.index_select(2 + axis, elements), 0, real.reshape(along_axis))
        divisor = real.reshape(counts[axis], -1).sum(1).reshape(along_axis) * divisor
    return contiguous(SumPool.apply(images, window) / divisor, format)


class BinMeans(Fused):
    composed = staticmethod(_bin_means)


@in_three_ranks("adaptive_avg_pool", FLOATS, for_volumes=FULL_ON_CPU, at_top=(1,))
def _adaptive_avg(op: str, rank: int, input: Tensor, output_size: OutputSize) -> Tensor:
    """The mean of each bin of the N-D grid. A size of None keeps the input's."""
    images = images_of(op, input, rank)
    counts = _bin_counts(op, floats_of(op, images).shape[2:], output_size)
    if 0 in counts:
        means = _without_bins(images, counts)
    elif max(counts) == 1:
        means = images.mean(tuple(range(2, rank + 2)), keepdim=True)
    else:
        pool = BinMeans.run if _uneven_axes(images.shape[2:], counts) else _bin_means
        means = cast(pool(widen(images), counts), input.dtype)
    return unbatched(means, input, rank)


@op(name="adaptive_max_pool1d")
def plain_adaptive_max_pool1d(input: Tensor, output_size: OutputSize) -> tuple[Tensor, Tensor]:
    """`nn.functional.adaptive_max_pool1d`, always with the indices."""
    return _adaptive_max("adaptive_max_pool1d", 1, input, output_size, True)
