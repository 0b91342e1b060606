"""Layers that rearrange or resize their input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minifw._tensor import Tensor
from minifw.nn import functional as F
from minifw.nn.module import Module
from minifw.nn.stateless import Stateless
from minifw.ops.base.arguments import Ints


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Flatten(Stateless, function=Tensor.flatten):
    """Merges a range of axes; by default, all but the batch."""

    start_dim: int = 1
    end_dim: int = -1


class Unflatten(Stateless):
    """Splits one axis into several."""

    dim: int
    unflattened_size: Sequence[int]

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.dim, self.unflattened_size)


class PixelShuffle(Stateless, function=F.pixel_shuffle):
    """[N, C * r * r, H, W] to [N, C, H * r, W * r]."""

    upscale_factor: int


class PixelUnshuffle(Stateless, function=F.pixel_unshuffle):
    """[N, C, H * r, W * r] to [N, C * r * r, H, W]."""

    downscale_factor: int


class Unfold(Stateless, function=F.unfold):
    """Lays the patches of images out as columns."""

    kernel_size: Ints
    dilation: Ints = 1
    padding: Ints = 0
    stride: Ints = 1


class Fold(Stateless, function=F.fold):
    """Adds columns of patches up into images: the transpose of `Unfold`."""

    output_size: Ints
    kernel_size: Ints
    dilation: Ints = 1
    padding: Ints = 0
    stride: Ints = 1


class Upsample(Stateless, function=F.interpolate):
    """Resizes the axes after the channels, to a size or by a factor."""

    size: Ints | None = None
    scale_factor: float | Sequence[float] | None = None
    mode: str = "nearest"
    align_corners: bool | None = None
    recompute_scale_factor: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.scale_factor, int):
            self.scale_factor = float(self.scale_factor)

    def extra_repr(self) -> str:
        return ", ".join(
            [*self._unusual({"size": None, "scale_factor": None}), f"mode={self.mode!r}"]
        )


class UpsamplingNearest2d(Upsample):
    """`Upsample` by the nearest pixel."""

    def __init__(
        self, size: Ints | None = None, scale_factor: float | Sequence[float] | None = None
    ) -> None:
        super().__init__(size, scale_factor, "nearest")


class UpsamplingBilinear2d(Upsample):
    """Bilinear `Upsample`, with `align_corners`."""

    def __init__(
        self, size: Ints | None = None, scale_factor: float | Sequence[float] | None = None
    ) -> None:
        super().__init__(size, scale_factor, "bilinear", True)


class ChannelShuffle(Stateless, function=F.channel_shuffle):
    """Cuts the channels into groups, and takes one from each in turn."""

    groups: int
