"""Normalisation layers' functions. Most of them come down to `BatchNorm`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd import locks, views
from minifw.autograd.graph import Value, widen
from minifw.autograd.op import Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array, Shape
from minifw.backends.window import Window
from minifw.core import dtypes
from minifw.core.dtypes import COMPLEX, FLOATS, NUMBERS
from minifw.core.layout import suggested_format
from minifw.ops.base.arguments import (
    array_of,
    check_numeric,
    check_real,
    check_same_dtype,
    floating,
    floats_of,
    inexact_of,
    ints_of,
)
from minifw.ops.base.autocast import FULL_ON_GPU
from minifw.ops.base.casting import cast
from minifw.ops.base.fusion import Fused
from minifw.ops.math.unary import Rsqrt
from minifw.ops.nn.pooling import SumPool
from minifw.ops.reduce.reductions import Mean, Sum
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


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
        scale = kernels.over_spread(1.0 if weight is None else widen(weight), variance, eps)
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
        grad, x = widen(grad), widen(x)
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
        scale = scale if weight is None else scale * widen(weight).reshape(per_channel)
        return grad * scale, for_weight, for_bias

    def fused_backward(self, grad: Array, needs: Sequence[bool], *saved: Array) -> Value:
        return kernels.fused("batch_norm_gradients", grad, needs[0], *saved)


def _values_per_channel(shape: Sequence[int]) -> int:
    return shape[0] * math.prod(shape[2:])


@op(FLOATS, home="F")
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
    if shape == (0,):  # an empty batch whose channels are not known
        return input.clone()
    per_channel = dict(running_mean=running_mean, running_var=running_var, weight=weight, bias=bias)
    _check_batch_norm("batch_norm", input, per_channel, training, eps)
    count = _values_per_channel(shape)
    if training and count == 1:
        raise ValueError(
            f"batch_norm: expected more than 1 value per channel when training, got {list(shape)}"
        )
    output, center, variance = BatchNorm.apply(
        input, weight, bias, running_mean, running_var, training, eps
    )
    if training and count and running_mean is not None and running_var is not None:
        _track("batch_norm", running_mean, center, 1 - momentum, momentum)
        _track("batch_norm", running_var, variance, 1 - momentum, momentum * count / (count - 1))
    return output


def _check_batch_norm(
    op: str, input: Tensor, per_channel: dict[str, Tensor | None], training: bool, eps: float
) -> None:
    shape = input._array.shape
    if len(shape) < 2 or eps < 0:
        raise ValueError(
            f"{op}: needs an input [batch, channels, ...] and eps >= 0, "
            f"but got {list(shape)} and {eps}"
        )
    _check_parameters(op, input, shape[1:2], per_channel)
    running = [t for name, t in per_channel.items() if name.startswith("running") and t is not None]
    if len(running) == 1 or not (running or training):
        raise RuntimeError(f"{op}: needs both running_mean and running_var, or in training neither")
    if any(tensor.requires_grad for tensor in running):
        raise RuntimeError(f"{op}: is not differentiable with respect to the running statistics")


def _check_parameters(
    op: str, input: Tensor, shape: Shape, parameters: dict[str, Tensor | None]
) -> None:
    # Mixed precision keeps the statistics and the parameters of a half input in float32.
    mixed = arrays.is_half(input._array) and any(
        t is not None and t.dtype is dtypes.float32 for t in parameters.values()
    )
    check_same_dtype(op, input=None if mixed else input, **parameters)
    _check_shapes(op, input, shape, parameters)


def _check_shapes(
    op: str, input: Tensor, shape: Shape, parameters: dict[str, Tensor | None]
) -> None:
    for name, tensor in parameters.items():
        if tensor is not None and array_of(op, tensor).shape != shape:
            raise RuntimeError(
                f"{op}: input {list(input.shape)} needs a {name} of shape {list(shape)}, but it "
                f"has shape {list(tensor.shape)}"
            )


class RunningAverage(Op):
    """Moves a running average, which never requires grad, toward a new value."""

    writes = True

    def forward(self, running: Array, new: Array, keep: float, take: float) -> Array:
        running[...] = kernels.blend(running, new, keep, take)
        return running


def _track(op: str, running: Tensor, new: Tensor, keep: float, take: float) -> None:
    views.check_writable(op, running, source_requires_grad=False)
    with locks.memory:
        RunningAverage.apply(running, new, keep, take)
    views.mark_written(op, running)


def _standardized(op: str, input: Tensor, runs: int, eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """The input cut into equal runs, each with mean 0 and variance 1; and the runs' moments."""
    channels = widen(floating(op, input)).reshape(1, runs, input._array.size // max(runs, 1))
    output, center, variance = BatchNorm.apply(channels, None, None, None, None, True, eps)
    return output.reshape(input.shape), center, variance


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None, trailing: int = 0) -> Tensor:
    """x * weight + bias, both of which are the same along that many last axes."""
    index = (..., *[None] * trailing)
    if weight is not None:
        x = x * (weight[index] if trailing else weight)
    return x if bias is None else x + (bias[index] if trailing else bias)


@op(FLOATS, home="F")
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """`batch_norm`, with each sample normalised by its own moments if `use_input_stats`."""
    op, shape = "instance_norm", floats_of("instance_norm", input).shape
    per_channel = dict(running_mean=running_mean, running_var=running_var, weight=weight, bias=bias)
    _check_batch_norm(op, input, per_channel, use_input_stats, eps)
    if not use_input_stats:
        return BatchNorm.apply(input, weight, bias, running_mean, running_var, False, eps)[0]
    count = math.prod(shape[2:])
    if count == 1:
        raise ValueError(f"{op}: expected more than 1 spatial element, but got {list(shape)}")
    output, *moments = _standardized(op, input, shape[0] * shape[1], eps)
    if input._array.size and running_mean is not None and running_var is not None:
        center, variance = (moment.reshape(shape[:2]).mean(0) for moment in moments)
        _track(op, running_mean, center, 1 - momentum, momentum)
        _track(op, running_var, variance, 1 - momentum, momentum * count / (count - 1))
    return cast(_affine(output, weight, bias, len(shape) - 2), input.dtype)


@op(FLOATS, home="F", autocast=FULL_ON_GPU)
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each group of channels of each sample, then scale and shift each channel."""
    op, shape = "group_norm", floats_of("group_norm", input).shape
    if len(shape) < 2 or num_groups < 1 or shape[1] % num_groups:
        raise RuntimeError(
            f"{op}: needs an input [batch, channels, ...] whose channels are divisible into "
            f"{num_groups} groups, but got {list(shape)}"
        )
    if input._array.size == num_groups and shape[0] == 1:
        raise ValueError(f"{op}: expected more than 1 value per group, but got {list(shape)}")
    _check_parameters(op, input, shape[1:2], dict(weight=weight, bias=bias))
    output = _standardized(op, input, shape[0] * num_groups, eps)[0]
    output = cast(_affine(output, weight, bias, len(shape) - 2), input.dtype)
    return output.contiguous(memory_format=suggested_format(input._array))


def _last_axes(op: str, input: Tensor, normalized_shape: Sequence[int]) -> Shape:
    shape, last = (
        (inexact_of if op == "rms_norm" else floats_of)(op, input).shape,
        ints_of(op, (normalized_shape,)),
    )
    if not last or shape[-len(last) :] != last:
        raise RuntimeError(
            f"{op}: normalized_shape {list(last)} must be the last sizes (one or more) of the "
            f"input {list(shape)}"
        )
    return last


class LayerNorm(Fused):
    """Unless it `centers`, it is RMS norm."""

    @staticmethod
    def composed(
        x: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        last: Shape,
        eps: float,
        centers: bool,
    ) -> Tensor:
        if arrays.is_half(x._array):
            floats = (
                t if t is None else widen(floating("layer_norm", t)) for t in (x, weight, bias)
            )
            return cast(LayerNorm.run(*floats, last, eps, centers), x.dtype)
        if centers:
            x = _standardized("layer_norm", x, math.prod(x.shape[: -len(last)]), eps)[0]
        else:
            x = x * ((x * x).mean(tuple(range(-len(last), 0)), True) + eps).rsqrt()
        return _affine(x, weight, bias)


@op(FLOATS, home="F", autocast=FULL_ON_GPU)
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """(x - mean) / sqrt(variance + eps) * weight + bias, over the last axes, of that shape."""
    last = _last_axes("layer_norm", input, normalized_shape)
    _check_parameters("layer_norm", input, last, dict(weight=weight, bias=bias))
    return LayerNorm.run(input, weight, bias, last, eps, True)


@op(FLOATS + COMPLEX, home="F", aliases="minifw.rms_norm", autocast=FULL_ON_GPU)
def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """x / sqrt(mean(x ** 2) + eps) * weight, over the last axes, of that shape.

    `eps` defaults to the machine epsilon of float64 for that dtype, and else of float32.
    """
    last = _last_axes("rms_norm", input, normalized_shape)
    _check_shapes("rms_norm", input, last, dict(weight=weight))
    working = np.float64 if input.dtype.to_real() is dtypes.float64 else np.float32
    eps = float(np.finfo(working).eps if eps is None else eps)
    run = LayerNorm.composed if input.is_complex() else LayerNorm.run
    return cast(run(input, weight, None, last, eps, False), input.dtype)


@op(NUMBERS, home="F")
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """x / (k + alpha * mean(x ** 2)) ** beta, where the mean is over `size` channels around x."""
    check_numeric("local_response_norm", input)
    check_real("local_response_norm", input)
    if input.ndim < 3 or size < 1:
        raise ValueError(
            "local_response_norm: needs [batch, channels, length, ...] and a positive size, but "
            f"got {list(input.shape)} and {size}"
        )
    if not input.numel():
        return input.clone()
    x = widen(input) if input.is_floating_point() else input.long()
    window = Window((size, 1), (1, 1), (1, 1), (size // 2, 0), ((size - 1) // 2, 0))
    sums = SumPool.apply((x * x).flatten(2)[:, None], window).reshape(x.shape)
    if not x.is_floating_point():  # the mean of integers is one too, as in `avg_pool2d`
        return x / (k + alpha * (sums // size)) ** beta
    return cast(x / (k + alpha / size * sums) ** beta, input.dtype)


# The forms at the top level. Their last argument is a hint at speed, and has no effect.


@op(name="batch_norm")
def plain_batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """`nn.functional.batch_norm` without defaults, and with the weight and the bias first."""
    return batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)


@op(name="instance_norm")
def plain_instance_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """`nn.functional.instance_norm` without defaults, and with the weight and the bias first."""
    return instance_norm(
        input, running_mean, running_var, weight, bias, use_input_stats, momentum, eps
    )


@op(name="group_norm", autocast=FULL_ON_GPU)
def plain_group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Tensor:
    """`nn.functional.group_norm`."""
    return group_norm(input, num_groups, weight, bias, eps)


@op(name="layer_norm", autocast=FULL_ON_GPU)
def plain_layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    """`nn.functional.layer_norm`."""
    return layer_norm(input, normalized_shape, weight, bias, eps)
