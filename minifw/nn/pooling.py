"""Pooling layers. By default, their windows do not overlap."""

from __future__ import annotations

from collections.abc import Sequence

from minifw.nn import functional as F
from minifw.nn.stateless import Stateless
from minifw.ops.base.arguments import Ints


class _Pool(Stateless):
    kernel_size: Ints
    stride: Ints | None = None
    padding: Ints = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.stride = self.kernel_size if self.stride is None else self.stride


class _MaxPool(_Pool):
    dilation: Ints = 1
    return_indices: bool = False
    ceil_mode: bool = False


class _AvgPool(_Pool):
    ceil_mode: bool = False
    count_include_pad: bool = True

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class _AdaptiveAvgPool(Stateless):
    output_size: int | Sequence[int | None]


class _AdaptiveMaxPool(_AdaptiveAvgPool):
    return_indices: bool = False


class MaxPool1d(_MaxPool, function=F.max_pool1d):
    """The maximum of each window, in each channel of an input [N, C, L]."""


class MaxPool2d(_MaxPool, function=F.max_pool2d):
    """The maximum of each window, in each channel of an input [N, C, H, W]."""


class MaxPool3d(_MaxPool, function=F.max_pool3d):
    """The maximum of each window, in each channel of an input [N, C, D, H, W]."""


class AvgPool1d(_AvgPool, function=F.avg_pool1d):
    """The mean of each window, in each channel of an input [N, C, L]."""


class AvgPool2d(_AvgPool, function=F.avg_pool2d):
    """The mean of each window, in each channel of an input [N, C, H, W]."""

    divisor_override: int | None = None


class AvgPool3d(_AvgPool, function=F.avg_pool3d):
    """The mean of each window, in each channel of an input [N, C, D, H, W]."""

    divisor_override: int | None = None


class AdaptiveMaxPool1d(_AdaptiveMaxPool, function=F.adaptive_max_pool1d):
    """The maxima over a grid of `output_size`, in each channel of an input [N, C, L]."""


class AdaptiveMaxPool2d(_AdaptiveMaxPool, function=F.adaptive_max_pool2d):
    """The maxima over a grid of `output_size`, in each channel of an input [N, C, H, W]."""


class AdaptiveMaxPool3d(_AdaptiveMaxPool, function=F.adaptive_max_pool3d):
    """The maxima over a grid of `output_size`, in each channel of an input [N, C, D, H, W]."""


class AdaptiveAvgPool1d(_AdaptiveAvgPool, function=F.adaptive_avg_pool1d):
    """The means over a grid of `output_size`, in each channel of an input [N, C, L]."""


class AdaptiveAvgPool2d(_AdaptiveAvgPool, function=F.adaptive_avg_pool2d):
    """The means over a grid of `output_size`, in each channel of an input [N, C, H, W]."""


class AdaptiveAvgPool3d(_AdaptiveAvgPool, function=F.adaptive_avg_pool3d):
    """The means over a grid of `output_size`, in each channel of an input [N, C, D, H, W]."""
