"""Pooling: the maximum, the mean or the p-norm of a sliding window; and its partial inverse."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import Value, widen
from minifw.autograd.op import LinearOp, Op
from minifw.backends import kernels
from minifw.backends.arrays import Array, Shape
from minifw.backends.window import Window
from minifw.core import dtypes
from minifw.core.dtypes import FLOATS, NUMBERS
from minifw.ops.array.gathering import positions_along
from minifw.ops.base.arguments import (
    Ints,
    array_of,
    check_numeric,
    check_real,
    floats_of,
    ints_of,
    per_axis,
)
from minifw.ops.base.autocast import FULL_ON_CPU
from minifw.ops.base.casting import cast
from minifw.ops.base.promotion import promote_floats
from minifw.ops.linalg.p_norm import NthRoot
from minifw.ops.nn.images import check_window_fits, images_of, in_three_ranks, unbatched

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class MaxPool(Op):
    outputs = ("output", "positions")

    def forward(self, x: Array, window: Window) -> tuple[Array, Array]:
        return kernels.max_pool(x, window)

    def backward(self, grad: Value, positions: Value, x_shape: Shape) -> Value:
        return Unpool.on(grad, positions, x_shape)


class Unpool(LinearOp):
    def forward(self, values: Array, positions: Array, shape: Shape) -> Array:
        return kernels.unpool(values, positions, shape)

    def backward(self, grad: Value, positions: Value) -> Value:
        return Repool.on(grad, positions)


class Repool(LinearOp):
    """The elements at the positions that a `MaxPool` chose."""

    def forward(self, x: Array, positions: Array) -> Array:
        flat = [a.reshape(*a.shape[:2], math.prod(a.shape[2:])) for a in (x, positions)]
        return np.take_along_axis(flat[0], flat[1], 2).reshape(positions.shape)

    def backward(self, grad: Value, positions: Value, x_shape: Shape) -> Value:
        return Unpool.on(grad, positions, x_shape)


class SumPool(LinearOp):
    def forward(self, x: Array, window: Window) -> Array:
        return kernels.sum_pool(x, window)

    def backward(self, grad: Value, x_shape: Shape, window: Window) -> Value:
        return Spread.on(grad, x_shape[2:], window)


class Spread(LinearOp):
    def forward(self, values: Array, size: Shape, window: Window) -> Array:
        return kernels.spread(values, size, window)

    def backward(self, grad: Value, window: Window) -> Value:
        return SumPool.on(grad, window)


def _window(
    op: str,
    size: Shape,
    kernel: Ints,
    stride: Ints | None,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool,
) -> Window:
    rank = len(size)
    taps = per_axis(op, "kernel_size", kernel, rank, 1)
    steps = taps if stride in (None, (), []) else per_axis(op, "stride", stride or 0, rank, 1)
    before = per_axis(op, "padding", padding, rank, 0)
    if any(pad > length // 2 for pad, length in zip(before, taps, strict=True)):
        raise RuntimeError(
            f"{op}: padding {list(before)} is more than half of kernel size {list(taps)}"
        )
    window = Window(taps, steps, per_axis(op, "dilation", dilation, rank, 1), before, before)
    if ceil_mode:
        # A last window may hang over the end, as long as it starts before the padding there.
        reaches = (gap * (length - 1) for length, gap in zip(taps, window.dilation, strict=True))
        after = (
            min(pad + step - 1, reach)
            for pad, step, reach in zip(before, steps, reaches, strict=True)
        )
        window = window._replace(after=tuple(after))
    check_window_fits(op, window, size)
    return window


@in_three_ranks("max_pool", NUMBERS, for_volumes=FULL_ON_CPU, at_top=(1, 2, 3))
def _max_pool(
    op: str,
    rank: int,
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each N-D window, and on request its flat position in its channel."""
    images = images_of(op, input, rank)
    check_numeric(op, input)
    window = _window(op, images._array.shape[2:], kernel_size, stride, padding, dilation, ceil_mode)
    values, positions = MaxPool.apply(images, window)
    values = unbatched(values, input, rank)
    return (values, unbatched(positions.long(), input, rank)) if return_indices else values


def _counts(images: Tensor, window: Window, with_padding: bool) -> Tensor | int:
    """How many elements each window holds. What `ceil_mode` adds at the end never counts."""
    if window.before == window.after and (with_padding or not any(window.before)):
        return math.prod(window.size)
    size = images.shape[2:]
    if with_padding:  # which is then as good as a part of the image
        size = tuple(length + 2 * pad for length, pad in zip(size, window.before, strict=True))
        overhang = tuple(map(operator.sub, window.after, window.before))
        window = window._replace(before=(0,) * len(size), after=overhang)
    one = images.new_ones((), dtype=None if images.is_floating_point() else dtypes.int64)
    return SumPool.apply(widen(one).expand(1, 1, *size), window)


@in_three_ranks("avg_pool", NUMBERS, for_volumes=FULL_ON_CPU, at_top=(1,))
def _avg_pool(
    op: str,
    rank: int,
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each N-D window, or its sum over `divisor_override`."""
    images = images_of(op, input, rank)
    check_numeric(op, input)
    check_real(op, input)
    size, dtype = images._array.shape[2:], input.dtype
    window = _window(op, size, kernel_size, stride, padding, 1, ceil_mode)
    if divisor_override is not None and ints_of(op, [divisor_override]) == (0,):
        raise RuntimeError(f"{op}: divisor_override must not be zero")
    counts = divisor_override or _counts(images, window, count_include_pad)
    if not dtype.is_floating_point:
        sums = SumPool.apply(cast(images, dtypes.int64), window)
        means = sums.div(counts, rounding_mode="trunc")
    elif window.size == size and not any(window.before) and divisor_override is None:
        means = images.mean(tuple(range(2, rank + 2)), keepdim=True)
    else:
        means = SumPool.apply(widen(images), window) / counts
    return unbatched(cast(means, dtype), input, rank)


@in_three_ranks("lp_pool", NUMBERS)
def _lp_pool(
    op: str,
    rank: int,
    input: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """sum(x ** p) ** (1 / p) over each N-D window, for p = `norm_type`.

    A window that hangs over the end is scaled up to a whole one.
    """
    if not norm_type:
        raise ValueError(f"{op}: norm_type must not be zero")
    (x,), dtype = promote_floats(op, images_of(op, input, rank), takes_integers=True)
    window = _window(op, x.shape[2:], kernel_size, stride, 0, 1, ceil_mode)
    if math.isinf(norm_type):
        sign = math.copysign(1, norm_type)
        norms = sign * MaxPool.apply(sign * x.abs(), window)[0]
    else:
        sums = SumPool.apply(x**norm_type, window)
        norms = NthRoot.apply(sums * (math.prod(window.size) / _counts(x, window, True)), norm_type)
    return unbatched(cast(norms, dtype), input, rank)


@in_three_ranks("max_unpool", FLOATS, for_volumes=FULL_ON_CPU)
def _max_unpool(
    op: str,
    rank: int,
    input: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Zeros, with the maxima of an N-D pooling put back at the positions that it gave.

    `output_size` picks among the sizes that would have been pooled to the input's.
    """
    images = images_of(op, input, rank)
    if (
        array_of(op, indices).shape != floats_of(op, input).shape
        or indices.dtype is not dtypes.int64
    ):
        raise RuntimeError(
            f"{op}: needs int64 indices of the input's shape {list(input.shape)}, but got "
            f"{indices.dtype._name} {list(indices.shape)}"
        )
    taps = per_axis(op, "kernel_size", kernel_size, rank, 1)
    steps = taps if stride is None else per_axis(op, "stride", stride, rank, 1)
    axes = zip(
        images.shape[2:], taps, steps, per_axis(op, "padding", padding, rank, 0), strict=True
    )
    usual = tuple((length - 1) * step + tap - 2 * pad for length, tap, step, pad in axes)
    size = usual if output_size is None else ints_of(op, [output_size])
    size = size[2:] if len(size) == rank + 2 else size
    if len(size) != rank or any(n < 1 or abs(n - usual[k]) >= steps[k] for k, n in enumerate(size)):
        raise ValueError(
            f"{op}: the output size {list(size)} must be positive, and differ from {list(usual)} "
            f"by less than the stride {list(steps)}"
        )
    values, result = images.flatten(2), images.new_zeros(*images.shape[:2], math.prod(size))
    result.scatter_(2, positions_along(op, indices.reshape(values.shape), result, 2), values)
    return unbatched(result.unflatten(2, size), input, rank)
