"""Layers that are affine maps: fully connected and convolutional."""

from __future__ import annotations

import math

from minifw import devices, dtypes
from minifw._tensor import Tensor
from minifw.nn import init
from minifw.nn.module import Module
from minifw.nn.parameter import Parameter
from minifw.ops.arguments import Ints, per_axis
from minifw.ops.convolution import conv2d, padding_of
from minifw.ops.creation import empty
from minifw.ops.joining import pad
from minifw.ops.products import linear


class _Affine(Module):
    """A weight [out, in, ...] and an optional bias [out]."""

    weight: Parameter
    bias: Parameter | None

    def _add_parameters(
        self,
        shape: tuple[int, ...],
        bias: bool,
        device: devices.DeviceLike | None,
        dtype: dtypes.dtype | None,
    ) -> None:
        self.weight = Parameter(empty(shape, device=device, dtype=dtype))
        self.register_parameter(
            "bias", Parameter(self.weight.new_empty(shape[0])) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and the bias afresh, uniformly within 1 / sqrt(fan in) of zero."""
        fan_in = math.prod(self.weight.shape[1:])
        bound = 1 / math.sqrt(fan_in) if fan_in else 0
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                init.uniform_(parameter, -bound, bound)


class Linear(_Affine):
    """y = x @ weight.T + bias, over the last axis of x."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self._add_parameters((out_features, in_features), bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"


class Conv2d(_Affine):
    """y[n, o] = bias[o] + the sum over i of x[n, i] cross-correlated with weight[o, i].

    With `groups`, the channels are split into that many independent convolutions.
    """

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
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"Conv2d: in_channels={in_channels} and out_channels={out_channels} must be "
                f"divisible by groups={groups}"
            )
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(f"Conv2d: there is no padding_mode {padding_mode!r}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_axis("Conv2d", "kernel_size", kernel_size, 2, 1)
        self.stride = per_axis("Conv2d", "stride", stride, 2, 1)
        self.dilation = per_axis("Conv2d", "dilation", dilation, 2, 1)
        before, _ = padding_of("Conv2d", padding, self.kernel_size, self.stride, self.dilation)
        self.padding = padding if isinstance(padding, str) else before
        self.padding_mode = padding_mode
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self._add_parameters(shape, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            (top, left), (bottom, right) = padding_of(
                "Conv2d", padding, self.kernel_size, self.stride, self.dilation
            )
            input, padding = pad(input, (left, right, top, bottom), self.padding_mode), (0, 0)
        return conv2d(
            input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )

    def extra_repr(self) -> str:
        shown = [f"{self.in_channels}, {self.out_channels}"]
        settings = [
            ("kernel_size", self.kernel_size, None),
            ("stride", self.stride, None),
            ("padding", self.padding, (0, 0)),
            ("dilation", self.dilation, (1, 1)),
            ("groups", self.groups, 1),
            ("bias", self.bias is not None, True),
            ("padding_mode", self.padding_mode, "zeros"),
        ]
        return ", ".join(
            shown + [f"{name}={value}" for name, value, usual in settings if value != usual]
        )
