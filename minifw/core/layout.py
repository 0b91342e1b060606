"""How a tensor's elements are arranged: its size and the order of its axes in memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import Enum
from typing import Any

from minifw.core import naming


class Size(tuple[int, ...]):
    """A tensor's shape: a tuple that can also count its elements."""

    __module__ = "minifw"  # for pickles
    __slots__ = ()

    def numel(self) -> int:
        """The number of elements in a tensor of this size."""
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        item = tuple.__getitem__(self, index)
        return Size(item) if type(index) is slice else item

    def __add__(self, other: Any) -> Size:
        return Size(tuple.__add__(self, other))

    def __repr__(self) -> str:
        return f"{naming.package}.Size({list(self)})"


class memory_format(Enum):
    """An order of axes in memory, such as `minifw.channels_last`."""

    contiguous_format = "contiguous_format"
    channels_last = "channels_last"
    channels_last_3d = "channels_last_3d"
    preserve_format = "preserve_format"

    def __repr__(self) -> str:
        return f"{naming.package}.{self.name}"

    __str__ = __repr__


class layout(Enum):
    """How a tensor's elements are stored: all of them, or only some with their positions."""

    strided = "strided"
    sparse_coo = "sparse_coo"

    def __repr__(self) -> str:
        return f"{naming.package}.{self.name}"

    __str__ = __repr__


strided, sparse_coo = layout
contiguous_format, channels_last, channels_last_3d, preserve_format = memory_format
RANKS = {channels_last: 4, channels_last_3d: 5}


def axis_order(array: Any, format: memory_format = preserve_format) -> tuple[int, ...]:
    """The axes from outermost to innermost, in a copy of `array` with that format."""
    axes = range(array.ndim)
    if format is channels_last or format is channels_last_3d:
        if array.ndim != (rank := RANKS[format]):
            raise RuntimeError(
                f"{format.name} needs a {rank}-D tensor, but got {list(array.shape)}"
            )
        return (0, *axes[2:], 1)
    if type(format) is not memory_format:
        raise TypeError(f"expected a memory format such as minifw.channels_last, not {format!r}")
    if format is contiguous_format or array.flags.c_contiguous:
        return tuple(axes)
    if any(n > 1 and not step for n, step in zip(array.shape, array.strides, strict=True)):
        return tuple(axes)
    return tuple(sorted(axes, key=lambda axis: -abs(array.strides[axis])))


def suggested_format(*arrays: Any) -> memory_format:
    """The format of a convolution's or pooling's result: channels-last if an operand is."""
    if any(a.ndim == 4 and axis_order(a) == (0, 2, 3, 1) for a in arrays):
        return channels_last
    return contiguous_format


def dense_strides(shape: Sequence[int], order: Sequence[int]) -> tuple[int, ...]:
    """The strides, in elements, of that shape without gaps and with its axes in that order."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], step = step, step * max(shape[axis], 1)
    return tuple(strides)
