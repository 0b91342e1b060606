"""Collective calls that gradients flow through: PyTorch's `distributed.nn.functional`."""

from __future__ import annotations

from typing import Any

from minifw import distributed
from minifw._tensor import Tensor
from minifw.autograd.function import Function, once_differentiable
from minifw.distributed.membership import ProcessGroup

__all__ = ["all_gather"]


class _AllGather(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, group: ProcessGroup | None) -> Any:
        ctx.group = group
        parts = [tensor.new_empty(tensor.shape) for _ in range(distributed.get_world_size(group))]
        distributed.all_gather(parts, tensor, group)
        return tuple(parts)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> Any:
        total = grads[0].new_empty(grads[0].shape)
        distributed.reduce_scatter(total, list(grads), group=ctx.group)
        return total, None


def all_gather(tensor: Tensor, group: ProcessGroup | None = None) -> tuple[Tensor, ...]:
    """Each rank's `tensor`. Its gradient is the sum of those that all ranks have for it."""
    return _AllGather.apply(tensor, group)
