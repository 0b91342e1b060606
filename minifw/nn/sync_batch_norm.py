"""Batch norm over a batch that is shared out among ranks."""

from __future__ import annotations

from typing import Any

from minifw import distributed
from minifw._tensor import Tensor
from minifw.autograd.function import Function
from minifw.autograd.graph import widen
from minifw.core import devices, dtypes
from minifw.distributed import ProcessGroup
from minifw.nn import functional as F
from minifw.nn.module import Module
from minifw.nn.normalization import _BatchNorm
from minifw.ops.array.joining import stack
from minifw.ops.nn.normalization import _track


class _SumOverRanks(Function):
    """Every rank's result depends on every rank's input, so this is its own gradient."""

    @staticmethod
    def forward(ctx: Any, own: Tensor, group: ProcessGroup | None) -> Tensor:
        ctx.group = group
        distributed.all_reduce(total := own.clone(), group=group)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _SumOverRanks.apply(grad, ctx.group), None


class SyncBatchNorm(_BatchNorm):
    """Batch norm for inputs [N, C, ...], whose moments in training are those of all ranks' inputs.

    All ranks of `process_group` have to run it, forward and backward; their shares may differ in
    size, or be empty. In evaluation, and outside a job, it is plain batch norm.
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: ProcessGroup | None = None,
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim < 2 or input.shape[1] != self.num_features:
            raise ValueError(
                f"SyncBatchNorm: expected at least 2D input [N, {self.num_features}, ...], but got "
                f"{list(input.shape)}"
            )

    def forward(self, input: Tensor) -> Tensor:
        group = self.process_group
        if not (
            self.training and distributed.is_initialized() and distributed.get_world_size(group) > 1
        ):
            return super().forward(input)
        self._check_input_dim(input)
        x, axes = widen(input), (0, *range(2, input.ndim))
        per_channel = (..., *[None] * (x.ndim - 2))
        own_count = x.numel() // self.num_features
        own_mean = x.sum(axes) / max(own_count, 1)
        deviation = x - own_mean[per_channel]
        own = stack(
            [own_mean.new_full(own_mean.shape, own_count), own_mean, deviation.square().sum(axes)]
        )

        # Each rank fills its own row. Sums of plain squares would be fewer, but lose the variance
        # of values far from zero.
        rank, size = distributed.get_rank(group), distributed.get_world_size(group)
        rows = F.pad(own[None], (0, 0, 0, 0, rank, size - 1 - rank))
        counts, means, squares = _SumOverRanks.apply(rows, group).unbind(1)
        counts = counts.detach()
        count = counts.sum(0)
        mean = (counts * means).sum(0) / count.clamp(min=1)
        squares = (squares + counts * (means - mean).square()).sum(0)
        if self.track_running_stats and self.running_mean is not None:
            self._track(count, mean.detach(), squares.detach())

        scale = (squares / count.clamp(min=1) + self.eps).rsqrt() * (
            1 if self.weight is None else self.weight
        )
        shift = (own_mean - mean) * scale + (0 if self.bias is None else self.bias)
        return shift[per_channel].addcmul(deviation, scale[per_channel]).to(input.dtype)

    def _track(self, count: Tensor, mean: Tensor, squares: Tensor) -> None:
        self.num_batches_tracked._add_at((...,), 1)
        share = 1 / int(self.num_batches_tracked) if self.momentum is None else self.momentum
        for running, new in ((self.running_mean, mean), (self.running_var, squares / (count - 1))):
            _track("SyncBatchNorm", running, new.where(count > 1, running), 1 - share, share)

    @classmethod
    def convert_sync_batchnorm(
        cls, module: Module, process_group: ProcessGroup | None = None
    ) -> Module:
        """The model, with each batch norm replaced by one of these that has the same tensors."""
        converted = module
        if isinstance(module, _BatchNorm):
            settings = module.eps, module.momentum, module.affine, module.track_running_stats
            converted = cls(module.num_features, *settings, process_group).train(module.training)
            for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked"):
                setattr(converted, name, getattr(module, name))
        for name, child in list(module._modules.items()):
            if child is not None:
                converted.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return converted
