"""Clipping gradients."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd.grad_mode import no_grad
from minifw.autograd.op import Op
from minifw.backends import kernels
from minifw.backends.arrays import FLOAT32, Array, is_host
from minifw.core import dtypes
from minifw.core.slips import warn
from minifw.ops.array.creation import tensor
from minifw.ops.array.joining import stack
from minifw.ops.array.sparse import SelectedRows
from minifw.ops.base.writing import write


def gradient_values(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    """For each gradient, the tensor that holds its nonzero elements, each once."""
    values = []
    for parameter in [parameters] if isinstance(parameters, Tensor) else parameters:
        grad: Any = parameter.grad
        if isinstance(grad, SelectedRows):
            parameter._grad = merged = grad.coalesce()  # type: ignore[assignment]
            grad = merged.values
        if grad is not None:
            values.append(grad)
    return values


class _JointNorm(Op):
    """The 2-norm of all the elements of float32 tensors together."""

    def forward(self, *parts: Array) -> Array:  # type: ignore[override]
        sums = [kernels.total_of_powers(x, tuple(range(x.ndim)), 2).reshape(1) for x in parts]
        return np.sqrt(np.concatenate(sums).sum(keepdims=True)).reshape(())


class _Shrink(Op):
    """grad *= factor. Mostly that is 1, which on the CPU can be seen without waiting."""

    writes = takes_complex = True

    def forward(self, grad: Array, factor: Array) -> Array:  # type: ignore[override]
        is_needed = not (is_host(factor) and factor == 1)
        is_alike = is_host(grad) and grad.dtype == factor.dtype == FLOAT32
        if is_needed and not (is_alike and kernels.fused("mul", grad, factor, grad) is grad):
            grad *= factor
        return grad


def _gradients_to_clip(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    if isinstance(parameters, Iterator) and not (parameters := list(parameters)):
        warn("the generator of parameters is empty or used up, so no gradient is clipped")
    return gradient_values(parameters)


@no_grad()
def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all the tensors' elements together."""
    parts = [tensors] if isinstance(tensors, (Tensor, SelectedRows)) else list(tensors)
    if not parts:
        return tensor(0.0)
    degree, device = float(norm_type), parts[0].device
    dense = [x.coalesce().values if isinstance(x, SelectedRows) else x for x in parts]
    if degree == 2 and all(x.dtype is dtypes.float32 and x.is_cpu for x in dense):
        total = _JointNorm.apply(*dense)
    else:
        norms = [(x.abs() if x.is_complex() else x).norm(degree).to(device) for x in dense]
        total = stack(norms).norm(degree)
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"the total norm of the gradients is non-finite: {total.item()}")
    return total


def _shrink(grads: list[Tensor], max_norm: float, total: Tensor) -> None:
    scale = (float(max_norm) / (total + 1e-6)).clamp(max=1.0)
    for grad in grads:
        write("clip_grad_norm_", _Shrink, grad, scale)


@no_grad()
def clip_grads_with_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    total_norm: Tensor,
    foreach: bool | None = None,
) -> None:
    """`clip_grad_norm_`, for gradients whose joint norm is known."""
    _shrink(_gradients_to_clip(parameters), max_norm, total_norm)


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients down to a joint norm of at most `max_norm`, and return the old norm."""
    grads = _gradients_to_clip(parameters)
    total = get_total_norm(grads, norm_type, error_if_nonfinite)
    _shrink(grads, max_norm, total)
    return total


clip_grad_norm = clip_grad_norm_  # the older spelling


@no_grad()
def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Clamp every element of the gradients to [-clip_value, clip_value]."""
    for grad in _gradients_to_clip(parameters):
        grad.clamp_(-float(clip_value), float(clip_value))
