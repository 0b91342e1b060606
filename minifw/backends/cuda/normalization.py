"""Layer norm, batch norm and sums over a batch, on the kernels of `src/normalization.cu`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import cupy

from minifw.backends.arrays import FLOAT32, Array, Shape
from minifw.backends.cuda import launching
from minifw.backends.cuda.elementwise import Pointwise, formula
from minifw.backends.cuda.launching import THREADS, per_row, serves
from minifw.core.layout import channels_last, suggested_format

__all__ = [
    "batch_norm", "batch_norm_gradients", "channel_moments", "layer_norm", "layer_norm_gradients",
    "total",
]  # fmt: skip

_launch = functools.partial(launching.launch, "normalization.cu")

_BLOCKS_WANTED = 1024  # to keep a large GPU busy
_LEAST_PER_THREAD = 32  # elements, for a second launch to be worth it


def _channel_sums(
    shape: Shape,
    x: Array,
    grad: Array | None = None,
    *,
    center: Array | None = None,
    moments: Array | None = None,
    factor: float = 1,
) -> Array:
    """The kernel's two sums [2, channels], for arrays that it takes as [outer, channels, inner]."""
    outer, channels, inner = shape
    across = 32 if inner == 1 else 1
    down, blocks = THREADS // across, -(-channels // across)
    parts = max(1, min(outer * inner // (down * _LEAST_PER_THREAD), _BLOCKS_WANTED // blocks))
    sums, sizes = cupy.empty((parts, 2, channels), FLOAT32), ((blocks, parts), (across, down))
    _launch("channel_sums", x.dtype, sizes, sums, x, grad, center, moments, *shape, factor)
    return sums[0] if parts == 1 else sums.sum(0)


def _by_channel(*images: Array) -> tuple[Any, ...]:
    """The shape and the operands for `_channel_sums` along axis 1, as the first lies in memory."""
    batch, channels, *size = images[0].shape
    if suggested_format(images[0]) is channels_last:
        return (batch * math.prod(size), channels, 1), *(x.transpose(0, 2, 3, 1) for x in images)
    return (batch, channels, math.prod(size)), *images


def total(x: Array, axes: Shape, keepdim: bool) -> Array:
    """It serves the gradients of biases: sums over all but the last axis, or all but the second."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    if not serves(x) or x.ndim < 2 or kept not in ([1], [x.ndim - 1]):
        return NotImplemented
    width = x.shape[kept[0]]
    sums = _channel_sums(*(_by_channel(x) if kept == [1] else ((x.size // width, width, 1), x)))
    shape = [width if axis in kept else 1 for axis in range(x.ndim)] if keepdim else [width]
    return sums[0].reshape(shape).astype(x.dtype, copy=False)


def channel_moments(x: Array) -> tuple[Array, Array]:
    if not serves(x):
        return NotImplemented
    operands, factor = _by_channel(x), x.shape[1] / x.size
    center = _channel_sums(*operands, factor=factor)[0]
    return center, _channel_sums(*operands, center=center, factor=factor)[1]


def _per_channel(x: Array, *vectors: Array) -> list[Array]:
    return [vector.reshape(-1, *[1] * (x.ndim - 2)) for vector in vectors]


def batch_norm(x: Array, *vectors: Array) -> Array:
    if not serves(x):
        return NotImplemented
    return formula("normalized")(x.dtype, x, *_per_channel(x, *vectors))


# `share` is each element's in its channel's moments.
_for_batch = Pointwise(
    "batch_norm_gradient",
    ["x", "grad", "center", "variance", "sum", "along", "weight", "eps", "share"],
    "(share ? grad - (sum + (x - center) * along / (variance + eps)) * share : grad)"
    " * weight / sqrt(variance + eps)",
)


def batch_norm_gradients(grad: Array, needs_input: bool, *saved: Any) -> tuple[Array, ...]:
    x, weight, center, variance, training, eps = saved
    if not serves(grad, x):
        return NotImplemented
    for_bias, along = _channel_sums(*_by_channel(x, grad), center=center)
    for_weight = formula("over_spread")(FLOAT32, along, variance, eps)
    if not needs_input:
        return None, for_weight, for_bias
    vectors = _per_channel(x, center, variance, for_bias, along)
    scale = 1 if weight is None else _per_channel(x, weight)[0]
    share = x.shape[1] / x.size if training else 0
    return _for_batch(x.dtype, x, grad, *vectors, scale, eps, share), for_weight, for_bias


def layer_norm(
    x: Array, weight: Array | None, bias: Array | None, last: Shape, eps: float, centers: bool
) -> tuple[Array, Array]:
    if not serves(x, weight, bias) or (not centers and suggested_format(x) is channels_last):
        return NotImplemented
    rows, width = x.size // math.prod(last), math.prod(last)
    result, moments = cupy.empty(x.shape, x.dtype), cupy.empty((rows, 2), FLOAT32)
    operands = result, moments, x, weight, bias, rows, width, eps, centers
    _launch("layer_norm", x.dtype, per_row(rows, width), *operands)
    return result, moments


def layer_norm_gradients(
    grad: Array, needs: Sequence[bool], moments: Array, *operands: Any
) -> tuple[Array, ...]:
    x, weight, _, last, _, centers = operands
    grad, x = cupy.ascontiguousarray(grad), cupy.ascontiguousarray(x)
    for_x, rows, width = cupy.empty_like(x), len(moments), math.prod(last)
    arguments = for_x, grad, x, weight, moments, rows, width, centers
    _launch("layer_norm_gradient", x.dtype, per_row(rows, width), *arguments)
    if not any(needs[1:]):
        return (for_x,)
    for_bias, for_weight = _channel_sums((rows, width, 1), x, grad, moments=moments)
    return for_x, for_weight.reshape(last), for_bias.reshape(last)
