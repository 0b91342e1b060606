"""The native kernels, under the names and with the arguments of their reference kernels."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minifw.backends import arrays
from minifw.backends.arrays import FLOAT32, Array, Shape
from minifw.backends.window import Window
from minifw.layout import axis_order, memory_format, suggested_format

# These check their own arguments and make their own results, which saves time on small arrays.
_DIRECT = (
    "activation", "activation_gradient", "adam_step", "batch_norm", "batch_norm_gradients",
    "channel_moments", "matmul", "sgd_step",
)  # fmt: skip


def kernels_of(extension: Any) -> dict[str, Callable[..., Any]]:
    """All the kernels of one build of the extension, by name."""
    wrapped = (convolve, convolve_input_gradient, convolve_weight_gradient, max_pool, total, unpool)
    table = {name: getattr(extension, name) for name in _DIRECT}
    return table | {kernel.__name__: functools.partial(kernel, extension) for kernel in wrapped}


def _are_images(*operands: Array) -> bool:
    return all(a.dtype == FLOAT32 and a.ndim in (3, 4) and a.size for a in operands)


def _in_2d(window: Window, *operands: Array) -> tuple[Any, ...]:
    """The operands and then the window, with a 1-D signal viewed as an image of one row."""
    if len(window.size) == 2:
        return *operands, window
    fields = zip((1, 1, 1, 0, 0), window, strict=True)
    return *(a[:, :, None] for a in operands), [(height, *width) for height, width in fields]


def _empty(like: Array, shape: Shape, format: memory_format) -> Array:
    return arrays.empty(like, shape, axis_order(like, format))


def convolve(
    extension: Any,
    x: Array,
    weight: Array,
    bias: Array | None,
    window: Window,
    groups: int,
    format: memory_format,
    slope: float = 1.0,
) -> Array:
    if not _are_images(x, weight):
        return NotImplemented
    result = _empty(x, (len(x), len(weight), *window.output_size(x.shape[2:])), format)
    bias = None if bias is None else np.ascontiguousarray(bias)
    images, filters, sums, slide = _in_2d(window, x, np.ascontiguousarray(weight), result)
    extension.convolve(images, filters, bias, sums, slide, groups, slope)
    return result


def convolve_input_gradient(
    extension: Any,
    grad: Array,
    weight: Array,
    shape: Shape,
    window: Window,
    groups: int,
    format: memory_format,
    bias: Array | None = None,
) -> Array:
    if not _are_images(grad, weight):
        return NotImplemented
    result = _empty(grad, shape, format)
    filters = np.ascontiguousarray(weight)
    extension.convolve_input_gradient(*_in_2d(window, grad, filters, result), groups)
    if bias is not None:
        result += bias.reshape(-1, *(1 for _ in window.size))
    return result


def convolve_weight_gradient(
    extension: Any, grad: Array, x: Array, window: Window, groups: int
) -> Array:
    if not _are_images(grad, x):
        return NotImplemented
    result = np.empty((grad.shape[1], x.shape[1] // groups, *window.size), FLOAT32)
    extension.convolve_weight_gradient(*_in_2d(window, grad, x, result), groups)
    return result


def max_pool(extension: Any, x: Array, window: Window) -> tuple[Array, Array]:
    if not _are_images(x) or math.prod(x.shape[2:]) >= 1 << 31:
        return NotImplemented
    shape = (*x.shape[:2], *window.output_size(x.shape[2:]))
    maxima, positions = _empty(x, shape, suggested_format(x)), np.empty(shape, np.int64)
    extension.max_pool(*_in_2d(window, x, maxima, positions))
    return maxima, positions


def unpool(extension: Any, values: Array, positions: Array, shape: Shape) -> Array:
    if values.dtype != FLOAT32:
        return NotImplemented
    result = np.empty(shape, FLOAT32)
    extension.unpool(np.ascontiguousarray(values), np.ascontiguousarray(positions), result)
    return result


@functools.lru_cache(maxsize=256)
def _as_channels(shape: Shape, axes: Shape, keepdim: bool) -> tuple[Shape, Shape] | None:
    """The shape as [outer, kept, inner], and the sum's shape; None if the kept axes are apart."""
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    first, end = (kept[0], kept[-1] + 1) if kept else (0, 0)
    if end - first != len(kept):
        return None
    parts = (shape[:first], shape[first:end], shape[end:])
    summed = (1,) * first + parts[1] + (1,) * len(parts[2]) if keepdim else parts[1]
    return tuple(map(math.prod, parts)), summed


def total(extension: Any, x: Array, axes: Shape, keepdim: bool) -> Array:
    shapes = _as_channels(x.shape, axes, keepdim) if x.flags.c_contiguous else None
    result = NotImplemented if shapes is None else extension.channel_totals(x.reshape(shapes[0]))
    if shapes is not None and result is not NotImplemented:
        # Unlike a reshape, this keeps it the memory's owner.
        result.resize(shapes[1], refcheck=False)
    return result
