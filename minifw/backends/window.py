"""The geometry that convolution and pooling share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple


class Window(NamedTuple):
    """A window that slides over the trailing axes of an array. Each field has one item an axis."""

    size: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    before: tuple[int, ...]  # padding
    after: tuple[int, ...]

    def output_size(self, input_size: tuple[int, ...]) -> tuple[int, ...]:
        """How many places the window takes along each axis."""
        return tuple(
            (length + before + after - dilation * (size - 1) - 1) // stride + 1
            for length, size, stride, dilation, before, after in zip(input_size, *self, strict=True)
        )

    def in_rank(self, rank: int) -> Window:
        """The same window over that many axes, the added ones in front and of one element."""
        fields = zip((1, 1, 1, 0, 0), self, strict=True)
        return Window(*((absent,) * (rank - len(axes)) + axes for absent, axes in fields))

    def taps(self, input_size: tuple[int, ...], axis: int) -> Iterator[tuple[int, slice, slice]]:
        """Each tap along an axis, the places where it is inside the input, and what it meets."""
        stride, count = self.stride[axis], self.output_size(input_size)[axis]
        for tap in range(self.size[axis]):
            offset = tap * self.dilation[axis] - self.before[axis]
            first = max(0, -(offset // stride))
            stop = min(count, -((offset - input_size[axis]) // stride))
            if first < stop:
                met = slice(first * stride + offset, stop * stride + offset, stride)
                yield tap, slice(first, stop), met
