"""The geometry that convolution and pooling share."""

from __future__ import annotations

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
