"""Moving blocks of pixels between space and channels, and shuffling the channels."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minifw.backends.arrays import Shape
from minifw.core.dtypes import ANY
from minifw.core.layout import contiguous_format, suggested_format
from minifw.ops.array.conversion import clone, contiguous
from minifw.ops.array.reshaping import View, movedim
from minifw.ops.base.arguments import array_of
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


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


@op(ANY, aliases="F.pixel_shuffle")
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Rearrange [..., C·r², H, W] into [..., C, H·r, W·r], for the factor r."""
    r = upscale_factor
    *_, channels, height, width = _image_shape("pixel_shuffle", input, r)
    groups, rest = divmod(channels, r * r)
    if rest:
        raise RuntimeError(f"pixel_shuffle: {channels} channels are not divisible by {r} squared")
    parts = (groups, r, r, height, width)
    return _regrouped(input, parts, (0, 3, 1, 4, 2), (groups, height * r, width * r))


@op(ANY, aliases="F.pixel_unshuffle")
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """Rearrange [..., C, H·r, W·r] into [..., C·r², H, W]: the inverse of `pixel_shuffle`."""
    r = downscale_factor
    *_, channels, height, width = _image_shape("pixel_unshuffle", input, r)
    if height % r or width % r:
        raise RuntimeError(f"pixel_unshuffle: size {height}x{width} is not divisible by {r}")
    parts = (channels, height // r, r, width // r, r)
    return _regrouped(input, parts, (0, 2, 4, 1, 3), (channels * r * r, height // r, width // r))


@op(ANY, aliases="F.channel_shuffle")
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Cut the channels of [batch, channels, ...] into groups, and take one from each in turn."""
    shape = array_of("channel_shuffle", input).shape
    if len(shape) < 3 or groups < 1 or shape[1] % groups:
        raise RuntimeError(
            f"channel_shuffle: needs [batch, channels, length, ...] whose channels are divisible "
            f"into {groups} groups, but got {list(shape)}"
        )
    dealt = input.unflatten(1, (groups, shape[1] // groups)).transpose(1, 2)
    result = View.apply(clone(dealt, memory_format=contiguous_format), shape)
    return contiguous(result, suggested_format(input._array))
