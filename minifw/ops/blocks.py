"""Sliding windows, and moving blocks of pixels between space and channels."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minifw.autograd import views
from minifw.autograd.grad_mode import mode
from minifw.autograd.graph import Value, unwrap
from minifw.autograd.op import Op
from minifw.autograd.scatter import Scatter
from minifw.backends import arrays
from minifw.backends.arrays import Array, Shape
from minifw.layout import contiguous_format, suggested_format
from minifw.ops.arguments import array_of, axis_of, ints_of
from minifw.ops.conversion import clone, contiguous
from minifw.ops.indexing import ALL
from minifw.ops.ownership import fresh
from minifw.ops.shape import View, movedim

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Windows(Op):
    """The last axis as two: [which window, place in it]."""

    may_alias = True

    def forward(self, x: Array, size: int, step: int) -> Array:
        shape = (*x.shape[:-1], (x.shape[-1] - size) // step + 1, size)
        return arrays.restride(x, shape, (*x.strides[:-1], x.strides[-1] * step, x.strides[-1]))

    def backward(self, grad: Value, size: int, step: int) -> Value:
        xp = arrays.namespace(unwrap(grad))
        positions = xp.arange(grad.shape[-2])[:, None] * step + xp.arange(size)
        return Scatter((*[ALL] * (grad.ndim - 2), positions), grad)


def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of the windows of `size` elements, `step` apart, with a new last axis inside them.

    Windows that overlap are for reading: clone them in order to write.
    """
    shape = array_of("unfold", input).shape or (1,)
    axis = axis_of("unfold", dimension, input.ndim)
    size, step = ints_of("unfold", (size, step))
    if not 0 <= size <= shape[axis] or step < 1:
        raise RuntimeError(
            f"unfold: needs a size from 0 to {shape[axis]} and a positive step, but got size "
            f"{size} and step {step}"
        )
    if not input.ndim:
        return input[None][:size]
    result = movedim(Windows.apply(movedim(input, axis, -1), size, step), -2, axis)
    if step < size and result.shape[axis] > 1:
        # Of two writes to one place only one survives, but both would get its gradient.
        views.link(result, input, "by unfold, with overlap," if mode.recording else None)
        if arrays.is_host(result._array):
            result._array.flags.writeable = False
    return result


def _image_shape(op: str, input: Tensor, factor: int) -> Shape:
    shape = array_of(op, input).shape
    if len(shape) < 3 or factor < 1:
        raise RuntimeError(
            f"{op}: needs [..., channels, height, width] and a positive factor, but got "
            f"{list(shape)} and {factor}"
        )
    return shape


def _regrouped(input: Tensor, parts: Shape, order: Shape, merged: Shape) -> Tensor:
    """A copy with the last three axes split into five parts, reordered, and merged again."""
    batch = input._array.shape[:-3]
    split = View.apply(input, (*batch, *parts))
    moved = movedim(split, [k - 5 for k in order], list(range(-5, 0)))
    result = View.apply(clone(moved, memory_format=contiguous_format), (*batch, *merged))
    return contiguous(result, suggested_format(input._array))


@fresh
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Rearrange [..., C·r², H, W] into [..., C, H·r, W·r], for the factor r."""
    r = upscale_factor
    *_, channels, height, width = _image_shape("pixel_shuffle", input, r)
    groups, rest = divmod(channels, r * r)
    if rest:
        raise RuntimeError(f"pixel_shuffle: {channels} channels are not divisible by {r} squared")
    parts = (groups, r, r, height, width)
    return _regrouped(input, parts, (0, 3, 1, 4, 2), (groups, height * r, width * r))


@fresh
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """Rearrange [..., C, H·r, W·r] into [..., C·r², H, W]: the inverse of `pixel_shuffle`."""
    r = downscale_factor
    *_, channels, height, width = _image_shape("pixel_unshuffle", input, r)
    if height % r or width % r:
        raise RuntimeError(f"pixel_unshuffle: size {height}x{width} is not divisible by {r}")
    parts = (channels, height // r, r, width // r, r)
    return _regrouped(input, parts, (0, 2, 4, 1, 3), (channels * r * r, height // r, width // r))
