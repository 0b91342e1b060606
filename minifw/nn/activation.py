"""Activations and softmax as layers."""

from __future__ import annotations

from typing import Any

from minifw._tensor import Tensor
from minifw.core import devices, dtypes
from minifw.nn import functional as F
from minifw.nn import init
from minifw.nn.module import Module
from minifw.nn.parameter import Parameter
from minifw.nn.stateless import Stateless
from minifw.ops.array.creation import empty


class Tanh(Stateless, function=F.tanh):
    """y = tanh(x)."""


class Sigmoid(Stateless, function=F.sigmoid):
    """y = 1 / (1 + exp(-x))."""


class LogSigmoid(Stateless, function=F.logsigmoid):
    """y = log(sigmoid(x))."""


class Softsign(Stateless, function=F.softsign):
    """y = x / (1 + |x|)."""


class _MayOverwrite(Stateless):
    inplace: bool = False


class ReLU(_MayOverwrite, function=F.relu):
    """y = max(x, 0)."""


class ReLU6(_MayOverwrite, function=F.relu6):
    """y = min(max(x, 0), 6)."""


class LeakyReLU(Stateless, function=F.leaky_relu):
    """y = x where it is positive, else negative_slope * x."""

    negative_slope: float = 0.01
    inplace: bool = False


class Threshold(Stateless, function=F.threshold):
    """y = x where it is above the threshold, else `value`."""

    threshold: float
    value: float
    inplace: bool = False


class ELU(Stateless, function=F.elu):
    """y = x where it is positive, else alpha * (exp(x) - 1)."""

    alpha: float = 1.0
    inplace: bool = False


class CELU(Stateless, function=F.celu):
    """y = x where it is positive, else alpha * (exp(x / alpha) - 1)."""

    alpha: float = 1.0
    inplace: bool = False


class SELU(_MayOverwrite, function=F.selu):
    """An ELU, scaled so that it keeps a mean of 0 and a variance of 1."""


class GELU(Stateless, function=F.gelu):
    """y = x * P(Z <= x) for a standard normal Z; `approximate="tanh"` gives the usual shortcut."""

    approximate: str = "none"


class SiLU(_MayOverwrite, function=F.silu):
    """y = x * sigmoid(x)."""


class Mish(_MayOverwrite, function=F.mish):
    """y = x * tanh(softplus(x))."""


class Hardsigmoid(_MayOverwrite, function=F.hardsigmoid):
    """y = x / 6 + 1 / 2, clamped to [0, 1]."""


class Hardswish(_MayOverwrite, function=F.hardswish):
    """y = x * hardsigmoid(x)."""

    def extra_repr(self) -> str:
        return ""


class Softplus(Stateless, function=F.softplus):
    """y = log(1 + exp(beta * x)) / beta, or x where beta * x is above the threshold."""

    beta: float = 1.0
    threshold: float = 20.0


class GLU(Stateless, function=F.glu):
    """y = a * sigmoid(b), where a and b are the halves of x along `dim`."""

    dim: int = -1


class Softmax(Stateless, function=F.softmax):
    """y = exp(x) / sum(exp(x)) along `dim`."""

    dim: int | None = None


class Softmin(Stateless, function=F.softmin):
    """y = softmax(-x) along `dim`."""

    dim: int | None = None


class LogSoftmax(Stateless, function=F.log_softmax):
    """y = log(softmax(x)) along `dim`."""

    dim: int | None = None


class Hardtanh(Stateless, function=F.hardtanh):
    """y = min(max(x, min_val), max_val)."""

    min_val: float = -1.0
    max_val: float = 1.0
    inplace: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.min_val < self.max_val:
            raise AssertionError(  # PyTorch's type for it
                f"Hardtanh: min_val {self.min_val} is not below max_val {self.max_val}"
            )


class Softmax2d(Stateless):
    """`Softmax` over the channels of an input [N, C, H, W] or [C, H, W]."""

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in (3, 4):
            raise ValueError(f"Softmax2d: needs a 3-D or 4-D input, but got {list(input.shape)}")
        return F.softmax(input, -3)


class Tanhshrink(Stateless, function=F.tanhshrink):
    """y = x - tanh(x)."""


class _Shrink(Stateless):
    lambd: float = 0.5

    def extra_repr(self) -> str:
        return str(self.lambd)


class Hardshrink(_Shrink, function=F.hardshrink):
    """y = 0 where |x| is at most `lambd`, else x."""


class Softshrink(_Shrink, function=F.softshrink):
    """y = x, moved toward 0 by `lambd`, but not past it."""


class RReLU(Stateless, function=F.rrelu):
    """`LeakyReLU` with slopes that are uniform in [lower, upper] in training, else their mean."""

    lower: float = 1 / 8
    upper: float = 1 / 3
    inplace: bool = False

    def _keywords(self) -> dict[str, Any]:
        return super()._keywords() | {"training": self.training}


class PReLU(Module):
    """y = x where it is positive, else weight * x, with one learned slope, or one a channel."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = Parameter(empty(num_parameters, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set the slopes back to `init`."""
        init.constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)

    def extra_repr(self) -> str:
        return f"num_parameters={self.num_parameters}"
