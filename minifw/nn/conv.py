"""Convolutional layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from minifw._tensor import Tensor
from minifw.core import devices, dtypes
from minifw.nn import functional as F
from minifw.nn.linear import Affine
from minifw.ops.base.arguments import Ints, per_axis
from minifw.ops.nn.convolution import padding_of


class _ConvNd(Affine):
    _rank: ClassVar[int]
    _function: ClassVar[Callable[..., Tensor]]
    transposed = False

    def __init_subclass__(cls, rank: int = 0, **options: Any) -> None:
        super().__init_subclass__(**options)
        if rank:
            name = f"conv{'_transpose' * cls.transposed}{rank}d"
            cls._rank, cls._function = rank, staticmethod(getattr(F, name))

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        layer, rank = type(self).__name__, self._rank
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{layer}: in_channels={in_channels} and out_channels={out_channels} must be "
                f"divisible by groups={groups}"
            )
        modes = ("zeros",) if self.transposed else ("zeros", "reflect", "replicate", "circular")
        if padding_mode not in modes:
            raise ValueError(f"{layer}: padding_mode is one of {modes}, not {padding_mode!r}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_axis(layer, "kernel_size", kernel_size, rank, 1)
        self.stride = per_axis(layer, "stride", stride, rank, 1)
        self.dilation = per_axis(layer, "dilation", dilation, rank, 1)
        before, after = padding_of(layer, padding, self.kernel_size, self.stride, self.dilation)
        self.padding: Any = padding if isinstance(padding, str) or before != after else before
        self.padding_mode, self.output_padding = padding_mode, (0,) * rank
        first, second = (
            (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        )
        self._add_parameters(
            (first, second // groups, *self.kernel_size),
            out_channels if bias else None,
            device,
            dtype,
        )

    def _padding_amounts(self) -> list[int]:
        """The padding, as `F.pad` takes it."""
        sides = padding_of("conv", self.padding, self.kernel_size, self.stride, self.dilation)
        return [side[axis] for axis in reversed(range(self._rank)) for side in sides]

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._padding_amounts(), self.padding_mode), 0
        return self._function(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self._rank, (1,) * self._rank
        usual = {
            "kernel_size": None,
            "stride": None,
            "padding": zeros,
            "dilation": ones,
            "output_padding": zeros,
            "groups": 1,
        }
        bias = ["bias=False"] * (self.bias is None)
        channels = f"{self.in_channels}, {self.out_channels}"
        return ", ".join(
            [channels, *self._unusual(usual), *bias, *self._unusual({"padding_mode": "zeros"})]
        )


class Conv1d(_ConvNd, rank=1):
    """`Conv2d` for inputs [N, C, L]."""


class Conv2d(_ConvNd, rank=2):
    """y[n, o] = bias[o] + the sum over i of x[n, i] cross-correlated with weight[o, i].

    With `groups`, the channels are split into that many independent convolutions.
    """


class Conv3d(_ConvNd, rank=3):
    """`Conv2d` for inputs [N, C, D, H, W]."""


class _ConvTransposeNd(_ConvNd):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
        padding_mode: str = "zeros",
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        geometry = (kernel_size, stride, padding, dilation)
        super().__init__(
            in_channels, out_channels, *geometry, groups, bias, padding_mode, device, dtype
        )
        self.output_padding = per_axis(
            type(self).__name__, "output_padding", output_padding, self._rank, 0
        )

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        geometry = self.stride, self.padding, self.kernel_size, self._rank, self.dilation
        extra = self._output_padding(input, output_size, *geometry)
        return self._function(
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            extra,
            self.groups,
            self.dilation,
        )

    def _output_padding(
        self,
        input: Tensor,
        output_size: Sequence[int] | None,
        stride: Sequence[int],
        padding: Any,
        kernel_size: Sequence[int],
        num_spatial_dims: int,
        dilation: Any = None,
    ) -> tuple[int, ...]:
        """The output padding that gives a size. A stride leaves several to choose from."""
        if output_size is None:
            return self.output_padding
        wanted, sizes = (list(shape)[-num_spatial_dims:] for shape in (output_size, input.shape))
        axes = zip(sizes, kernel_size, stride, padding, dilation or self.dilation, strict=True)
        least = [
            (n - 1) * step - 2 * pad + gap * (taps - 1) + 1 for n, taps, step, pad, gap in axes
        ]
        extra = tuple(size - smallest for size, smallest in zip(wanted, least, strict=True))
        if not all(0 <= amount < step for amount, step in zip(extra, stride, strict=True)):
            raise ValueError(
                f"{type(self).__name__}: cannot give size {wanted}: the least is {least}, and each "
                f"may be less than a stride of {list(stride)} above that"
            )
        return extra


class ConvTranspose1d(_ConvTransposeNd, rank=1):
    """`ConvTranspose2d` for inputs [N, C, L]."""


class ConvTranspose2d(_ConvTransposeNd, rank=2):
    """The transpose of `Conv2d`: each input pixel adds a copy of the kernel to the output."""


class ConvTranspose3d(_ConvTransposeNd, rank=3):
    """`ConvTranspose2d` for inputs [N, C, D, H, W]."""
