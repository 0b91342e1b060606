"""Pooling layers. By default, their windows do not overlap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from minifw._tensor import Tensor
from minifw.nn import functional as F
from minifw.nn.stateless import Stateless
from minifw.nn.tuples import _ntuple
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


class _LPPool(Stateless):
    norm_type: float
    kernel_size: Ints
    stride: Ints | None = None
    ceil_mode: bool = False

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self._keywords().items())


class _MaxUnpool(_Pool):
    _rank: ClassVar[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update({name: _ntuple(self._rank)(x) for name, x in self._keywords().items()})

    def forward(  # type: ignore[override]
        self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None
    ) -> Tensor:
        return self._function(input, indices, output_size=output_size, **self._keywords())


class _FractionalMaxPool(Stateless):
    kernel_size: Ints
    output_size: Ints | None = None
    output_ratio: float | Sequence[float] | None = None
    return_indices: bool = False
    _random_samples: Tensor | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        ratios = () if self.output_ratio is None else _ntuple(1)(self.output_ratio)
        if (self.output_size is None) != bool(ratios) or not all(0 < x < 1 for x in ratios):
            raise ValueError(
                f"{type(self).__name__}: needs either output_size, or output_ratio between 0 and "
                f"1, but got {self.output_size} and {self.output_ratio}"
            )

    def extra_repr(self) -> str:
        return ""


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


class LPPool1d(_LPPool, function=F.lp_pool1d):
    """The p-norm of each window, in each channel of an input [N, C, L]."""


class LPPool2d(_LPPool, function=F.lp_pool2d):
    """The p-norm of each window, in each channel of an input [N, C, H, W]."""


class LPPool3d(_LPPool, function=F.lp_pool3d):
    """The p-norm of each window, in each channel of an input [N, C, D, H, W]."""


class MaxUnpool1d(_MaxUnpool, function=F.max_unpool1d):
    """Zeros, with the maxima of a `MaxPool1d` put back at the indices that it gave."""

    _rank = 1


class MaxUnpool2d(_MaxUnpool, function=F.max_unpool2d):
    """Zeros, with the maxima of a `MaxPool2d` put back at the indices that it gave."""

    _rank = 2


class MaxUnpool3d(_MaxUnpool, function=F.max_unpool3d):
    """Zeros, with the maxima of a `MaxPool3d` put back at the indices that it gave."""

    _rank = 3


class FractionalMaxPool2d(_FractionalMaxPool, function=F.fractional_max_pool2d):
    """The maxima of windows at random strides, in each channel of an input [N, C, H, W]."""


class FractionalMaxPool3d(_FractionalMaxPool, function=F.fractional_max_pool3d):
    """The maxima of windows at random strides, in each channel of an input [N, C, D, H, W]."""
