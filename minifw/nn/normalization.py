"""Normalisation layers."""

from __future__ import annotations

from typing import ClassVar

from minifw import devices, dtypes
from minifw._tensor import Tensor
from minifw.nn import init
from minifw.nn.module import Module
from minifw.nn.parameter import Parameter
from minifw.ops.creation import ones, zeros
from minifw.ops.normalization import batch_norm


class _BatchNorm(Module):
    _input_ranks: ClassVar[tuple[int, ...]]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        one, zero = (fill(num_features, device=device, dtype=dtype) for fill in (ones, zeros))
        self.register_parameter("weight", Parameter(one.clone()) if affine else None)
        self.register_parameter("bias", Parameter(zero.clone()) if affine and bias else None)
        count = zeros((), dtype=dtypes.int64, device=device)
        for name, start in (
            ("running_mean", zero),
            ("running_var", one),
            ("num_batches_tracked", count),
        ):
            self.register_buffer(name, start if track_running_stats else None)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        """Go back to the state of a new layer."""
        self.reset_running_stats()
        for parameter, value in ((self.weight, 1), (self.bias, 0)):
            if parameter is not None:
                init.constant_(parameter, value)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in self._input_ranks:
            ranks = " or ".join(f"{rank}D" for rank in self._input_ranks)
            raise ValueError(
                f"{type(self).__name__}: expected {ranks} input, but got {list(input.shape)}"
            )
        mean, var, momentum = self.running_mean, self.running_var, self.momentum
        if self.training and not self.track_running_stats:
            mean = var = None
        updating = self.training and mean is not None
        if momentum is None:  # a plain average of all batches
            momentum = 1 / (int(self.num_batches_tracked) + 1) if updating else 0
        from_batch = self.training or mean is None
        output = batch_norm(
            input, mean, var, self.weight, self.bias, from_batch, momentum, self.eps
        )
        if updating:
            self.num_batches_tracked.add_(1)
        return output

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}, "
            f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


class BatchNorm1d(_BatchNorm):
    """`BatchNorm2d` for inputs [batch, channels] or [batch, channels, length]."""

    _input_ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """y = (x - mean) / sqrt(var + eps) * weight + bias, for each channel of x [N, C, H, W].

    Training uses the batch's moments, and keeps running averages of them for evaluation.
    """

    _input_ranks = (4,)
