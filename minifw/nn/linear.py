"""Fully connected layers."""

from __future__ import annotations

import math

from minifw._tensor import Tensor
from minifw.core import devices, dtypes
from minifw.nn import functional as F
from minifw.nn import init
from minifw.nn.module import Module
from minifw.nn.parameter import Parameter
from minifw.ops.array.creation import empty


class Affine(Module):
    """The base of layers with a weight and an optional bias."""

    weight: Parameter
    bias: Parameter | None

    def _add_parameters(
        self,
        shape: tuple[int, ...],
        biases: int | None,
        device: devices.DeviceLike | None,
        dtype: dtypes.dtype | None,
    ) -> None:
        self.weight = Parameter(empty(shape, device=device, dtype=dtype))
        self.register_parameter(
            "bias", None if biases is None else Parameter(self.weight.new_empty(biases))
        )
        self.reset_parameters()

    def _fan_in(self) -> int:
        return math.prod(self.weight.shape[1:])

    def reset_parameters(self) -> None:
        """Draw the weight and the bias afresh, uniformly within 1 / sqrt(fan in) of zero."""
        bound = 1 / math.sqrt(self._fan_in()) if self._fan_in() else 0
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                init.uniform_(parameter, -bound, bound)


class Linear(Affine):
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
        self._add_parameters(
            (out_features, in_features), out_features if bias else None, device, dtype
        )

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"


class NonDynamicallyQuantizableLinear(Linear):
    """Attention's output projection. Programs that pick layers by exact type or name pass it by."""


class Bilinear(Affine):
    """y[o] = x1 @ weight[o] @ x2 + bias[o], over the last axes of x1 and x2."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features = out_features
        self._add_parameters(
            (out_features, in1_features, in2_features),
            out_features if bias else None,
            device,
            dtype,
        )

    def _fan_in(self) -> int:
        return self.in1_features

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return F.bilinear(input1, input2, self.weight, self.bias)

    def extra_repr(self) -> str:
        inputs = f"in1_features={self.in1_features}, in2_features={self.in2_features}"
        return f"{inputs}, out_features={self.out_features}, bias={self.bias is not None}"
