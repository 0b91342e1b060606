"""Normalisation layers."""

from __future__ import annotations

from typing import Any, ClassVar

from minifw._tensor import Tensor
from minifw.core import devices, dtypes
from minifw.core.slips import warn
from minifw.nn import functional as F
from minifw.nn import init
from minifw.nn.module import Module
from minifw.nn.parameter import Parameter
from minifw.nn.state_dicts import rehearsable
from minifw.nn.stateless import Stateless
from minifw.nn.tuples import _single
from minifw.ops.array.creation import ones, zeros
from minifw.ops.base.arguments import Ints

_Device = devices.DeviceLike | None


class _Norm(Module):
    """An optional weight, which starts as ones, and an optional bias, which starts as zeros."""

    weight: Parameter | None
    bias: Parameter | None

    def _add_parameters(
        self, shape: Ints, device: _Device, dtype: dtypes.dtype | None, **wanted: bool
    ) -> None:
        for name, present in wanted.items():
            start = (ones if name == "weight" else zeros)(shape, device=device, dtype=dtype)
            self.register_parameter(name, Parameter(start) if present else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Go back to the state of a new layer."""
        for name, start in (("weight", 1), ("bias", 0)):
            if (parameter := getattr(self, name, None)) is not None:
                init.constant_(parameter, start)


class _RunningNorm(_Norm):
    """Normalises each channel, and may keep running averages of the moments for evaluation."""

    _input_ranks: ClassVar[tuple[int, ...]]
    _version = 2

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: _Device = None,
        dtype: dtypes.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if eps < 0 or not 0 <= (momentum or 0) <= 1:
            raise ValueError(
                f"{type(self).__name__}: needs eps >= 0 and momentum in [0, 1], but got {eps} and "
                f"{momentum}"
            )
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        starts = {
            "running_mean": zeros(num_features, device=device, dtype=dtype),
            "running_var": ones(num_features, device=device, dtype=dtype),
            "num_batches_tracked": zeros((), device=device, dtype=dtypes.int64),
        }
        for name, start in starts.items():
            self.register_buffer(name, start if track_running_stats else None)
        self._add_parameters(num_features, device, dtype, weight=affine, bias=affine and bias)

    @rehearsable
    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        *args: Any,
        **kwargs: Any,
    ) -> None:
        # Older and converted checkpoints have no count.
        if local_metadata.get("version", 1) < 2 and self.num_batches_tracked is not None:
            state_dict.setdefault(f"{prefix}num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *args, **kwargs)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._input_ranks:
            ranks = " or ".join(f"{rank}D" for rank in self._input_ranks)
            raise ValueError(
                f"{type(self).__name__}: expected {ranks} input, but got {list(input.shape)}"
            )

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}, "
            f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


class _BatchNorm(_RunningNorm):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, var, momentum = self.running_mean, self.running_var, self.momentum
        if self.training and not self.track_running_stats:
            mean = var = None
        updating = self.training and mean is not None
        if momentum is None:  # a plain average of all batches
            momentum = 1 / (int(self.num_batches_tracked) + 1) if updating else 0
        from_batch = self.training or mean is None
        output = F.batch_norm(
            input, mean, var, self.weight, self.bias, from_batch, momentum, self.eps
        )
        if updating:
            self.num_batches_tracked._add_at((...,), 1)
        return output


class BatchNorm1d(_BatchNorm):
    """`BatchNorm2d` for inputs [N, C] or [N, C, L]."""

    _input_ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """y = (x - mean) / sqrt(var + eps) * weight + bias, for each channel of x [N, C, H, W].

    Training uses the batch's moments, and keeps running averages of them for evaluation.
    """

    _input_ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """`BatchNorm2d` for inputs [N, C, D, H, W]."""

    _input_ranks = (5,)


class _InstanceNorm(_RunningNorm):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: _Device = None,
        dtype: dtypes.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        if input.ndim == self._input_ranks[0]:
            return _InstanceNorm.forward(self, input[None])[0]
        if input.shape[1] != self.num_features and not self.affine:
            warn(f"{type(self).__name__}: got {input.shape[1]} channels, not {self.num_features}")
        from_input = self.training or not self.track_running_stats
        state = (self.running_mean, self.running_var, self.weight, self.bias)
        return F.instance_norm(input, *state, from_input, self.momentum or 0.0, self.eps)


class InstanceNorm1d(_InstanceNorm):
    """`InstanceNorm2d` for inputs [N, C, L]."""

    _input_ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Normalises each channel of each image of an input [N, C, H, W] by its own moments."""

    _input_ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """`InstanceNorm2d` for inputs [N, C, D, H, W]."""

    _input_ranks = (4, 5)


class GroupNorm(_Norm):
    """Normalises each group of channels of each sample, then scales and shifts each channel."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: _Device = None,
        dtype: dtypes.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(
                f"GroupNorm: {num_channels} channels do not divide into {num_groups} groups"
            )
        self.num_groups, self.num_channels, self.eps, self.affine = (
            num_groups,
            num_channels,
            eps,
            affine,
        )
        self._add_parameters(num_channels, device, dtype, weight=affine, bias=affine and bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        sizes = f"{self.num_groups}, {self.num_channels}"
        return f"{sizes}, eps={self.eps}, affine={self.affine}, bias={self.bias is not None}"


class LayerNorm(_Norm):
    """y = (x - mean) / sqrt(var + eps) * weight + bias, over the last axes of each sample."""

    def __init__(
        self,
        normalized_shape: Ints,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: _Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = _single(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self._add_parameters(
            self.normalized_shape,
            device,
            dtype,
            weight=elementwise_affine,
            bias=elementwise_affine and bias,
        )

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        affine = f"elementwise_affine={self.elementwise_affine}, bias={self.bias is not None}"
        return f"{self.normalized_shape}, eps={self.eps}, {affine}"


class RMSNorm(_Norm):
    """y = x / sqrt(mean(x ** 2) + eps) * weight, over the last axes of each sample."""

    def __init__(
        self,
        normalized_shape: Ints,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: _Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = _single(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self._add_parameters(self.normalized_shape, device, dtype, weight=elementwise_affine)

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return (
            f"{self.normalized_shape}, eps={self.eps}, elementwise_affine={self.elementwise_affine}"
        )


class LocalResponseNorm(Stateless, function=F.local_response_norm):
    """y = x / (k + alpha * mean(x ** 2)) ** beta, where the mean is over `size` nearby channels."""

    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    k: float = 1.0

    def extra_repr(self) -> str:
        return super().extra_repr().removeprefix("size=")
