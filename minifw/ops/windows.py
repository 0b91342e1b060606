"""The checks that convolution and pooling share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minifw.backends.arrays import Shape
from minifw.backends.window import Window
from minifw.ops.arguments import array_of

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def images_of(op: str, input: Tensor, rank: int) -> Tensor:
    """An input [batch, channels, *size] as it is, and [channels, *size] as a batch of one."""
    shape = array_of(op, input).shape
    if len(shape) - rank not in (1, 2) or 0 in shape[-rank - 1 :]:
        raise RuntimeError(
            f"{op}: expected a {rank + 1}D (unbatched) or {rank + 2}D (batched) input, empty in "
            f"its batch at most, but got shape {list(shape)}"
        )
    return input if len(shape) == rank + 2 else input[None]


def unbatched(result: Tensor, input: Tensor, rank: int) -> Tensor:
    """The result, without the batch axis if `images_of` had to give the input one."""
    return result if input._array.ndim == rank + 2 else result[0]


def check_window_fits(op: str, window: Window, size: Shape) -> None:
    """Refuse a window that is larger than the padded input."""
    if min(window.output_size(size)) < 1:
        padded = list(map(sum, zip(size, window.before, window.after, strict=True)))
        raise RuntimeError(
            f"{op}: kernel size {list(window.size)} with dilation {list(window.dilation)} can't "
            f"be greater than the padded input size {padded}"
        )
