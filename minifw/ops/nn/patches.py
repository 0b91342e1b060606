"""Images as columns of patches, and back."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from minifw.autograd.graph import Value
from minifw.autograd.op import LinearOp
from minifw.backends import kernels
from minifw.backends.arrays import Array, Shape
from minifw.backends.window import Window
from minifw.core.dtypes import ANY, COMPLEX, NUMBERS
from minifw.ops.base.arguments import Ints, check_numeric, per_axis
from minifw.ops.nn.convolution import window_of
from minifw.ops.nn.images import images_of, unbatched
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class ImageToColumns(LinearOp):
    def forward(self, x: Array, window: Window) -> Array:
        return kernels.unfold(x, window)

    def backward(self, grad: Value, x_shape: Shape, window: Window) -> Value:
        return ColumnsToImage.on(grad, x_shape, window)


class ColumnsToImage(LinearOp):
    def forward(self, columns: Array, shape: Shape, window: Window) -> Array:
        return kernels.fold(columns, shape, window)

    def backward(self, grad: Value, window: Window) -> Value:
        return ImageToColumns.on(grad, window)


@op(ANY, home="F")
def unfold(
    input: Tensor, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1
) -> Tensor:
    """The patches of [batch, channels, H, W] as columns [batch, channels * kH * kW, places]."""
    images = images_of("unfold", input, 2)
    window = window_of("unfold", images._array.shape[2:], kernel_size, stride, padding, dilation)
    return unbatched(ImageToColumns.apply(images, window), input, 2)


@op(NUMBERS + COMPLEX, home="F")
def fold(
    input: Tensor,
    output_size: Ints,
    kernel_size: Ints,
    dilation: Ints = 1,
    padding: Ints = 0,
    stride: Ints = 1,
) -> Tensor:
    """Put columns such as `unfold` makes back into images. Where patches overlap, they add up."""
    check_numeric("fold", input)
    columns = images_of("fold", input, 1)
    size = per_axis("fold", "output_size", output_size, 2, 1)
    window = window_of("fold", size, kernel_size, stride, padding, dilation)
    taps, places = math.prod(window.size), math.prod(window.output_size(size))
    batch, rows, count = columns._array.shape
    if rows % taps or count != places:
        raise RuntimeError(
            f"fold: input {list(input.shape)} must end in [channels * {taps}, {places}], for "
            f"kernel size {list(window.size)} and output size {list(size)}"
        )
    return unbatched(ColumnsToImage.apply(columns, (batch, rows // taps, *size), window), input, 1)
