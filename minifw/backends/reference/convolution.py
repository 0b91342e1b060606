"""Convolution in any number of dimensions and its two gradients, as matrix products."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from minifw.backends.arrays import Array, Shape, in_format, namespace, restride
from minifw.backends.dispatch import float32_kernel, kernel
from minifw.backends.reference.matmul import matmul
from minifw.backends.reference.reduction import total
from minifw.backends.window import Window
from minifw.core.layout import contiguous_format, memory_format

_WORKSPACE_ELEMENTS = 1 << 24
_EXACT_BITS = ((np.float32, 24), (np.float64, 53), (np.int64, 62))


def _padded_zeros(like: Array, shape: Shape, window: Window) -> tuple[Array, Array]:
    """A buffer of zeros with room for the padding, and the view of its interior."""
    extents = list(zip(shape[2:], window.before, window.after, strict=True))
    buffer = namespace(like).zeros((*shape[:2], *map(sum, extents)), like.dtype)
    interior = (slice(before, before + length) for length, before, _ in extents)
    return buffer, buffer[:, :, *interior]


def _patches(padded: Array, window: Window, output_size: Shape) -> Array:
    """A view [batch, channel, *tap, *place] of what each tap of the window meets."""
    steps = padded.strides[2:]
    taps = [step * dilation for step, dilation in zip(steps, window.dilation, strict=True)]
    places = [step * stride for step, stride in zip(steps, window.stride, strict=True)]
    shape = (*padded.shape[:2], *window.size, *output_size)
    return restride(padded, shape, (*padded.strides[:2], *taps, *places))


def _padded_patches(x: Array, window: Window) -> Array:
    padded, interior = _padded_zeros(x, x.shape, window)
    interior[...] = x
    return _patches(padded, window, window.output_size(x.shape[2:]))


def _columns(x: Array, window: Window, groups: int) -> Array:
    """The patches of x as matrices [batch, group, channel and tap, place]."""
    rows = x.shape[1] // groups * math.prod(window.size)
    return _padded_patches(x, window).reshape(len(x), groups, rows, -1)


def _add_columns(padded: Array, columns: Array, window: Window, output_size: Shape) -> None:
    """Add each element of the columns to the one of `padded` that its tap meets."""
    patches = _patches(padded, window, output_size)
    columns = columns.reshape(patches.shape)
    for tap in np.ndindex(window.size):  # patches overlap, but the places of one tap do not
        places = patches[:, :, *tap]
        places += columns[:, :, *tap]


def _grouped(array: Array, axis: int, groups: int) -> Array:
    """Split the channels at `axis` into groups, and flatten the axes after them."""
    rest = math.prod(array.shape[axis + 1 :])
    return array.reshape(*array.shape[:axis], groups, array.shape[axis] // groups, rest)


def _batches(input_shape: Shape, window: Window) -> Iterator[slice]:
    """Parts of the batch whose columns fit in the workspace."""
    places = math.prod(window.output_size(input_shape[2:]))
    step = max(1, _WORKSPACE_ELEMENTS // (input_shape[1] * math.prod(window.size) * places))
    return (slice(start, start + step) for start in range(0, input_shape[0], step))


@float32_kernel
def convolve(
    x: Array,
    weight: Array,
    bias: Array | None,
    window: Window,
    groups: int,
    format: memory_format,
    slope: float = 1.0,
    by_definition: bool = False,
) -> Array:
    """Cross-correlate x [batch, in, ...] with weight [out, in / groups, ...], and add the bias.

    Negative sums are then multiplied by `slope`. `by_definition` holds a faster kernel to sums of
    products too, which are exact on whole numbers.
    """
    shape = (len(x), len(weight), *window.output_size(x.shape[2:]))
    result = namespace(x).empty(shape, x.dtype)
    filters = _grouped(weight, 0, groups)
    for part in _batches(x.shape, window):
        result[part] = matmul(filters, _columns(x[part], window, groups)).reshape(-1, *shape[1:])
    if bias is not None:
        result += bias.reshape(-1, *(1 for _ in window.size))
    if slope != 1:
        result = np.where(result < 0, result * slope, result) if slope else np.maximum(result, 0)
    return in_format(result, format)


@float32_kernel
def convolve_input_gradient(
    grad: Array,
    weight: Array,
    shape: Shape,
    window: Window,
    groups: int,
    format: memory_format,
    bias: Array | None = None,
) -> Array:
    """The gradient of `convolve` for an input of that shape: the transposed convolution."""
    padded, interior = _padded_zeros(grad, shape, window)
    filters = _grouped(weight, 0, groups).swapaxes(1, 2)
    for part in _batches(shape, window):
        columns = matmul(filters, _grouped(grad[part], 1, groups))
        _add_columns(padded[part], columns, window, grad.shape[2:])
    if bias is not None:
        interior += bias.reshape(-1, *(1 for _ in window.size))
    return in_format(interior, format)


@float32_kernel
def convolve_weight_gradient(grad: Array, x: Array, window: Window, groups: int) -> Array:
    """The gradient of `convolve` for its weight."""
    result = namespace(x).zeros((grad.shape[1], x.shape[1] // groups, *window.size), x.dtype)
    for part in _batches(x.shape, window):
        columns = _columns(x[part], window, groups).swapaxes(2, 3)
        per_sample = matmul(_grouped(grad[part], 1, groups), columns)
        result += total(per_sample, (0,), False).reshape(result.shape)
    return result


def _convolve_exactly(
    x: Array, weight: Array, window: Window, groups: int, format: memory_format
) -> Array:
    """The int64 sums of `convolve` for 8-bit and 16-bit integers.

    Floats multiply much faster, and are exact while no sum can outgrow their significand. So the
    channels are taken in runs that are short enough for that, whatever the values.
    """
    ranges = [np.iinfo(operand.dtype) for operand in (x, weight)]
    per_channel = math.prod(window.size) * math.prod(max(-r.min, r.max) for r in ranges)
    carrier, bits = next(exact for exact in _EXACT_BITS if per_channel <= 1 << exact[1])
    run, channels = (1 << bits) // per_channel, weight.shape[1]
    grouped = x.reshape(len(x), groups, channels, *x.shape[2:])

    def sums_from(first: int) -> Array:
        filters = weight[:, first : first + run].astype(carrier)
        part = grouped[:, :, first : first + run].astype(carrier)
        images = part.reshape(len(x), groups * filters.shape[1], *x.shape[2:])
        return convolve(images, filters, None, window, groups, format, 1.0, True).astype(np.int64)

    return functools.reduce(operator.iadd, map(sums_from, range(0, channels, run)))


@kernel
def convolve_integers(
    x: Array,
    weight: Array,
    bias: Array | None,
    window: Window,
    groups: int,
    format: memory_format,
    slope: float,
    dtype: Any,
) -> Array:
    """`convolve` with exact sums, whose products with the slope are truncated and saturated."""
    sums, limits = _convolve_exactly(x, weight, window, groups, format), np.iinfo(dtype)
    if bias is not None:
        sums += bias[:, None, None]
    if not slope:
        return sums.clip(0, limits.max).astype(dtype)
    # A positive sum that float64 would round is far beyond saturation. The cast truncates.
    values = sums.astype(np.float64)
    return np.where(values < 0, values * slope, values).clip(limits.min, limits.max).astype(dtype)


def unfold(x: Array, window: Window) -> Array:
    """A copy of the patches of x as matrices [batch, channel and tap, place]."""
    places = math.prod(window.output_size(x.shape[2:]))
    patches = _padded_patches(x, window).copy(order="C")
    return patches.reshape(len(x), x.shape[1] * math.prod(window.size), places)


@float32_kernel
def fold(columns: Array, shape: Shape, window: Window) -> Array:
    """The gradient of `unfold` for an input of that shape."""
    padded, interior = _padded_zeros(columns, shape, window)
    _add_columns(padded, columns, window, window.output_size(shape[2:]))
    return in_format(interior, contiguous_format)
