"""Softmax, batch normalisation and dropout."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from minifw import dtypes
from minifw.autograd.graph import Value
from minifw.autograd.op import Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.backends.dispatch import widen
from minifw.ops.arguments import accepts_numpy_names, array_of, axis_of, check_same_dtype, floats_of
from minifw.ops.conversion import ToCopy, cast
from minifw.ops.creation import empty_like
from minifw.ops.reduction import Mean, Sum
from minifw.ops.sampling import bernoulli_
from minifw.ops.unary import Exp, Rsqrt
from minifw.ops.writing import Assign, write

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def wide(value: Value) -> Value:
    """For backward rules: a half-precision value in float32, and any other as it is."""
    return ToCopy.on(value, dtypes.float32) if value.dtype.itemsize == 2 else value


class Softmax(Op):
    def forward(self, x: Array, axis: int) -> Array:
        return kernels.softmax(x, axis)

    def backward(self, grad: Value, axis: int, output: Value) -> Value:
        weighted = wide(grad) * wide(output)
        return weighted - wide(output) * Sum.on(weighted, (axis,), True)


class LogSoftmax(Op):
    def forward(self, x: Array, axis: int) -> Array:
        return kernels.log_softmax(x, axis)

    def backward(self, grad: Value, axis: int, output: Value) -> Value:
        grad = wide(grad)
        return grad - Exp.on(wide(output)) * Sum.on(grad, (axis,), True)


def _along(op: type[Op], input: Tensor, dim: int | None, dtype: dtypes.dtype | None) -> Tensor:
    ndim = array_of(op.name, input).ndim
    x = input if dtype is None else cast(input, dtype)
    floats_of(op.name, x)
    # Without a dim, PyTorch guesses that of the classes from the number of axes.
    axis = axis_of(op.name, int(ndim not in (0, 1, 3)) if dim is None else dim, ndim)
    return op.apply(x, axis) if ndim else op.apply(x[None], 0)[0]


@accepts_numpy_names
def softmax(input: Tensor, dim: int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """exp(x), scaled so that it sums to one along `dim`."""
    return _along(Softmax, input, dim, dtype)


@accepts_numpy_names
def log_softmax(input: Tensor, dim: int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """log(softmax(x)), without the underflow of computing it that way."""
    return _along(LogSoftmax, input, dim, dtype)


class BatchNorm(Op):
    """Normalises each channel: by the batch's own moments in training, else by the given ones."""

    outputs = ("output", "center", "variance")

    def forward(
        self,
        x: Array,
        weight: Array | None,
        bias: Array | None,
        given_center: Array | None,
        given_variance: Array | None,
        training: bool,
        eps: float,
    ) -> tuple[Array, Array, Array]:
        if training:
            center, variance = kernels.channel_moments(x)
        else:
            center, variance = (widen(given).copy() for given in (given_center, given_variance))
        scale = (1 if weight is None else widen(weight)) / np.sqrt(variance + eps)
        shift = np.zeros_like(scale) if bias is None else widen(bias)
        return kernels.batch_norm(x, center, scale, shift), center, variance

    def backward(
        self,
        grad: Value,
        needs: Sequence[bool],
        x: Value,
        weight: Value | None,
        center: Value,
        variance: Value,
        training: bool,
        eps: float,
    ) -> Value:
        grad, x = wide(grad), wide(x)
        axes, per_channel = (0, *range(2, x.ndim)), (x.shape[1],) + (1,) * (x.ndim - 2)
        if training:  # the moments are made again, so that a second derivative sees x in them
            deviation = x - Mean.on(x, axes, True)
            scale = Rsqrt.on(Mean.on(deviation * deviation, axes, True) + eps)
        else:
            deviation = x - center.reshape(per_channel)
            scale = Rsqrt.on(variance.reshape(per_channel) + eps)
        normalized = deviation * scale
        for_weight, for_bias = Sum.on(grad * normalized, axes, False), Sum.on(grad, axes, False)
        if not needs[0]:
            return None, for_weight, for_bias
        if training:
            through_moments = for_bias.reshape(per_channel) + normalized * for_weight.reshape(
                per_channel
            )
            grad = grad - through_moments / _values_per_channel(x.shape)
        scale = scale if weight is None else scale * wide(weight).reshape(per_channel)
        return grad * scale, for_weight, for_bias

    def fused_backward(self, grad: Array, needs: Sequence[bool], *saved: Array) -> Value:
        return kernels.fused("batch_norm_gradients", grad, needs[0], *saved)


def _values_per_channel(shape: Sequence[int]) -> int:
    return shape[0] * math.prod(shape[2:])


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel (axis 1), then scale it by `weight` and shift it by `bias`.

    In training the batch's own mean and variance are used, and the running ones, if given, move
    toward them by `momentum`. Otherwise the running ones are used.
    """
    shape = floats_of("batch_norm", input).shape
    per_channel = dict(running_mean=running_mean, running_var=running_var, weight=weight, bias=bias)
    _check_batch_norm(input, per_channel, training, eps)
    count = _values_per_channel(shape)
    if training and count == 1:
        raise ValueError(
            f"batch_norm: expected more than 1 value per channel when training, got {list(shape)}"
        )
    output, center, variance = BatchNorm.apply(
        input, weight, bias, running_mean, running_var, training, eps
    )
    if training and count and running_mean is not None and running_var is not None:
        unbiased = momentum * count / (count - 1)
        for running, new, take in (
            (running_mean, center, momentum),
            (running_var, variance, unbiased),
        ):
            write("batch_norm", Assign, running, Blend.apply(running, new, 1 - momentum, take), ...)
    return output


def _check_batch_norm(
    input: Tensor, per_channel: dict[str, Tensor | None], training: bool, eps: float
) -> None:
    shape = input._array.shape
    if len(shape) < 2 or eps < 0:
        raise ValueError(
            f"batch_norm: needs an input [batch, channels, ...] and eps >= 0, "
            f"but got {list(shape)} and {eps}"
        )
    # Mixed precision keeps the statistics and the parameters of a half input in float32.
    mixed = arrays.is_half(input._array) and any(
        t is not None and t.dtype is dtypes.float32 for t in per_channel.values()
    )
    check_same_dtype("batch_norm", input=None if mixed else input, **per_channel)
    for name, tensor in per_channel.items():
        if tensor is not None and tensor._array.shape != shape[1:2]:
            raise RuntimeError(
                f"batch_norm: input {list(shape)} has {shape[1]} channels, but {name} has shape "
                f"{list(tensor.shape)}"
            )
    running = [t for name, t in per_channel.items() if name.startswith("running") and t is not None]
    if len(running) == 1 or not (running or training):
        raise RuntimeError(
            "batch_norm: needs both running_mean and running_var, or in training neither"
        )
    if any(tensor.requires_grad for tensor in running):
        raise RuntimeError(
            "batch_norm: is not differentiable with respect to the running statistics"
        )


class Blend(Op):
    """A running average, moved toward a new value."""

    def forward(self, running: Array, new: Array, keep: float, take: float) -> Array:
        return (keep * widen(running) + take * new).astype(running.dtype, copy=False)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero each element with probability `p` and scale the rest by 1 / (1 - p)."""
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: the probability has to be between 0 and 1, but got {p}")
    if not training or p == 0:
        return input
    floats_of("dropout", input)
    keep = 0.0 if p == 1 else bernoulli_(empty_like(input), 1 - p) / (1 - p)
    return input.mul_(keep) if inplace else input * keep
