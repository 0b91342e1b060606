"""Pooling."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import Value
from minifw.autograd.op import Op
from minifw.backends import kernels
from minifw.backends.arrays import Array, Shape
from minifw.backends.window import Window
from minifw.ops.arguments import Ints, check_numeric, per_axis
from minifw.ops.convolution import check_batch_of_images, check_window_fits

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class MaxPool(Op):
    outputs = ("output", "positions")

    def forward(self, x: Array, window: Window) -> tuple[Array, Array]:
        return kernels.max_pool(x, window)

    def backward(self, grad: Value, positions: Value, x_shape: Shape) -> Value:
        return Unpool.on(grad, positions, x_shape)


class Unpool(Op):
    def forward(self, values: Array, positions: Array, shape: Shape) -> Array:
        return kernels.unpool(values, positions, shape)

    def backward(self, grad: Value, positions: Value) -> Value:
        return Repool.on(grad, positions)


class Repool(Op):
    """The elements at the positions that a `MaxPool` chose."""

    def forward(self, x: Array, positions: Array) -> Array:
        flat = [a.reshape(*a.shape[:2], math.prod(a.shape[2:])) for a in (x, positions)]
        return np.take_along_axis(flat[0], flat[1], 2).reshape(positions.shape)

    def backward(self, grad: Value, positions: Value, x_shape: Shape) -> Value:
        return Unpool.on(grad, positions, x_shape)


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


def _max_pool(rank: int, input: Tensor, return_indices: bool, *settings: Any) -> Any:
    op = f"max_pool{rank}d"
    check_batch_of_images(op, input, rank)
    check_numeric(op, input)
    window = _window(op, input._array.shape[-rank:], *settings)
    if input._array.ndim == rank + 1:
        values, positions = (result[0] for result in MaxPool.apply(input[None], window))
    else:
        values, positions = MaxPool.apply(input, window)
    return (values, positions) if return_indices else values


def max_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window, and on request its flat position in its channel."""
    return _max_pool(2, input, return_indices, kernel_size, stride, padding, dilation, ceil_mode)
