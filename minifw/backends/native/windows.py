"""Convolution and pooling on the native kernels, which know only batches of 2-D images.

A signal is an image of one row. A volume is a batch of its slices, in which the slices under a
window's depth are further channels. Those are copies, so they are made one slab at a time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from minifw.backends.arrays import FLOAT32, Array, Shape, are_floats, empty_in
from minifw.backends.pieces import Key, cuts
from minifw.backends.window import Window
from minifw.core.layout import contiguous_format, memory_format, suggested_format

__all__ = [
    "bin_maxima", "bin_means", "bin_means_gradients", "convolve", "convolve_input_gradient",
    "convolve_integers", "convolve_weight_gradient", "max_pool", "spread", "sum_pool", "unpool",
]  # fmt: skip

allows_winograd = True  # `native.flags` sets it


def _in_2d(window: Window, *operands: Array) -> tuple[Any, ...]:
    """The operands and then the window, with a signal viewed as an image."""
    if len(window.size) == 2:
        return *operands, window
    return *(a[:, :, None] for a in operands), window.in_rank(2)


def _across_depth(window: Window) -> Window:
    return Window(*(field[1:] for field in window))


def _slices(volumes: Array) -> Array:
    return volumes.swapaxes(1, 2).reshape(-1, volumes.shape[1], *volumes.shape[3:])


def _slices_under(window: Window, x: Array) -> Array:
    """Images [batch and place in depth, channel and tap in depth, height, width]."""
    batch, channels, *size = x.shape
    places = window.output_size(x.shape[2:])[0]
    stacked = np.zeros((batch, places, channels, window.size[0], *size[1:]), FLOAT32)
    for tap, where, met in window.taps(x.shape[2:], 0):
        stacked[:, where, :, tap] = x[:, :, met].swapaxes(1, 2)
    return stacked.reshape(batch * places, -1, *size[1:])


def _slabs(window: Window, shape: Shape) -> Iterator[tuple[Key, Key, Window]]:
    """Keys to a part of the output and to the input under it, and the window between the two."""
    (batch, _, depth, *_), size = shape, math.prod(shape)
    places, span = window.output_size(shape[2:])[0], window.dilation[0] * (window.size[0] - 1) + 1
    room = max(size // 4, 1 << 21) // (size // (batch * depth) * window.size[0])
    for samples, run in cuts((batch, places), (0, 1), room):
        start = run.start * window.stride[0] - window.before[0]
        length = (min(run.stop, places) - run.start - 1) * window.stride[0] + span
        first, stop = (min(max(end, 0), depth) for end in (start, start + length))
        before = min(max(-start, 0), length)
        margins = (before, *window.before[1:]), (length - before - stop + first, *window.after[1:])
        met = samples, slice(None), slice(first, stop)
        yield (samples, slice(None), run), met, Window(*window[:3], *margins)


def _flat_filters(weight: Array) -> Array:
    return weight.reshape(len(weight), -1, *weight.shape[3:])


def _is_product(window: Window, groups: int, images: Array) -> bool:
    """Whether a convolution is one matrix product for each image, wide enough to be worth it."""
    plain = window.size == window.stride == (1,) * len(window.size) and groups == 1
    unpadded = not any(window.before + window.after)
    return plain and unpadded and images.flags.c_contiguous and math.prod(images.shape[2:]) >= 128


def _matrices(images: Array) -> Array:
    return images.reshape(*images.shape[:2], -1)


def _product(extension: Any, filters: Array, images: Array) -> Array:
    result = extension.matmul(filters, _matrices(images))
    # Unlike a reshape, this keeps it the memory's owner.
    result.resize((len(images), len(filters), *images.shape[2:]), refcheck=False)
    return result


def _with_bias(extension: Any, result: Array, bias: Array | None) -> Array:
    if bias is not None:
        extension.add_into(result, bias.astype(FLOAT32).reshape(-1, *[1] * (result.ndim - 2)))
    return result


def convolve(
    extension: Any,
    x: Array,
    weight: Array,
    bias: Array | None,
    window: Window,
    groups: int,
    format: memory_format,
    slope: float = 1.0,
    by_definition: bool = False,
) -> Array:
    if not are_floats(x, weight):
        return NotImplemented
    if slope == 1 and format is contiguous_format and _is_product(window, groups, x):
        return _with_bias(extension, _product(extension, weight.reshape(len(weight), -1), x), bias)
    result = empty_in(format, x, (len(x), len(weight), *window.output_size(x.shape[2:])))
    if x.ndim == 5:
        filters, slide = _flat_filters(weight), _across_depth(window)
        for places, met, own in _slabs(window, x.shape):
            stacked, slab = _slices_under(own, x[met]), result[places].swapaxes(1, 2)
            slices = convolve(
                extension, stacked, filters, bias, slide, groups, format, slope, by_definition
            )
            extension.assign(slab, slices.reshape(slab.shape))
        return result
    bias = None if bias is None else np.ascontiguousarray(bias)
    images, filters, sums, slide = _in_2d(window, x, np.ascontiguousarray(weight), result)
    winograd = allows_winograd and not by_definition
    extension.convolve(images, filters, bias, sums, slide, groups, slope, winograd)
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
    if not are_floats(grad, weight):
        return NotImplemented
    if format is contiguous_format and _is_product(window, groups, grad):
        result = _product(extension, weight.reshape(len(weight), -1).T, grad)
    elif grad.ndim == 5:
        result = np.zeros(shape, FLOAT32)
        for places, met, own in _slabs(window, shape):
            slices, slab = _slices(grad[places]), result[met]
            flat_shape = (len(slices), shape[1] * window.size[0], *shape[3:])
            flat = slices, _flat_filters(weight), flat_shape, _across_depth(window)
            stacked = convolve_input_gradient(extension, *flat, groups, format)
            stacked = stacked.reshape(len(slab), -1, shape[1], window.size[0], *shape[3:])
            for tap, where, under in own.taps(slab.shape[2:], 0):
                extension.add_into(slab[:, :, under].swapaxes(1, 2), stacked[:, where, :, tap])
    else:
        result, filters = empty_in(format, grad, shape), np.ascontiguousarray(weight)
        operands = _in_2d(window, grad, filters, result)
        extension.convolve_input_gradient(*operands, groups, allows_winograd)
    return _with_bias(extension, result, bias)


def convolve_weight_gradient(
    extension: Any, grad: Array, x: Array, window: Window, groups: int
) -> Array:
    if not are_floats(grad, x):
        return NotImplemented
    shape = (grad.shape[1], x.shape[1] // groups, *window.size)
    if x.ndim == 5:
        result, slide = np.zeros(shape, FLOAT32), _across_depth(window)
        for places, met, own in _slabs(window, x.shape):
            operands = _slices(grad[places]), _slices_under(own, x[met])
            result += convolve_weight_gradient(extension, *operands, slide, groups).reshape(shape)
        return result
    # Each image has a product of its own, so all of those must take no more room than the images.
    has_room = len(x) * math.prod(shape) <= max(x.size, grad.size)
    if has_room and _is_product(window, groups, x) and grad.flags.c_contiguous:
        products = extension.matmul(_matrices(grad), _matrices(x).swapaxes(1, 2))
        sums = products[0].copy() if len(x) == 1 else extension.total(products, (0,), False)
        sums.resize(shape, refcheck=False)
        return sums
    result = np.empty(shape, FLOAT32)
    extension.convolve_weight_gradient(*_in_2d(window, grad, x, result), groups, allows_winograd)
    return result


def _in_pairs(array: Array, groups: int) -> Array:
    """Each two channels of a group as the halves of one int32. An odd one out is paired with 0."""
    grouped = array.reshape(len(array), groups, -1, *array.shape[2:])
    pairs, seconds = grouped[:, :, ::2].astype(np.int16).view(np.uint16), grouped[:, :, 1::2]
    pairs = pairs.astype(np.int32, order="C")
    pairs[:, :, : seconds.shape[2]] |= np.left_shift(seconds, 16, dtype=np.int32)
    return pairs.reshape(len(array), -1, *array.shape[2:])


def convolve_integers(
    extension: Any,
    x: Array,
    weight: Array,
    bias: Array | None,
    window: Window,
    groups: int,
    format: memory_format,
    slope: float,
    dtype: Any,
) -> Array:
    if x.itemsize > 1 or not x.size or weight[0].size * 255 * 128 >= 1 << 31:
        return NotImplemented  # the sums might not fit in 32 bits
    sums = empty_in(format, x, (len(x), len(weight), *window.output_size(x.shape[2:])), np.int32)
    bias, limits = None if bias is None else np.ascontiguousarray(bias), np.iinfo(dtype)
    operands = _in_pairs(x, groups), _in_pairs(weight, 1), bias, sums
    extension.convolve_pairs(*operands, window, groups, slope, limits.min, limits.max)
    return sums.astype(dtype, copy=False)


def _ones(images: Array, window: Window) -> Array:
    return np.ones((images.shape[1], 1, *window.size), FLOAT32)


def sum_pool(extension: Any, x: Array, window: Window) -> Array:
    ones, format = _ones(x, window), suggested_format(x)
    return convolve(extension, x, ones, None, window, len(ones), format, 1.0, True)


def spread(extension: Any, values: Array, size: Shape, window: Window) -> Array:
    ones, format = _ones(values, window), suggested_format(values)
    shape = (*values.shape[:2], *size)
    return convolve_input_gradient(extension, values, ones, shape, window, len(ones), format)


def max_pool(extension: Any, x: Array, window: Window) -> tuple[Array, Array]:
    if not are_floats(x) or math.prod(x.shape[2:]) >= 1 << 31:
        return NotImplemented
    if x.ndim == 5:
        return _max_pool_volumes(extension, x, window)
    shape = (*x.shape[:2], *window.output_size(x.shape[2:]))
    maxima, positions = empty_in(suggested_format(x), x, shape), np.empty(shape, np.int32)
    extension.max_pool(*_in_2d(window, x, maxima, positions))
    return maxima, positions


def _max_pool_volumes(extension: Any, x: Array, window: Window) -> tuple[Array, Array]:
    """Within each slice, and then across the slices."""
    (batch, channels, depth, *size), places = x.shape, window.output_size(x.shape[2:])
    best, within = max_pool(extension, x.reshape(batch, -1, *size), _across_depth(window))
    in_depth = Window(*((field[0], n) for field, n in zip(window, (1, 1, 1, 0, 0), strict=True)))
    best, chosen = max_pool(extension, best.reshape(batch, channels, depth, -1), in_depth)
    chosen = chosen.reshape(batch, channels, -1)
    positions = np.take_along_axis(within.reshape(batch, channels, -1), chosen, 2)
    positions += chosen // math.prod(places[1:]) * math.prod(size)
    return best.reshape(batch, channels, *places), positions.reshape(batch, channels, *places)


def unpool(extension: Any, values: Array, positions: Array, shape: Shape) -> Array:
    if values.dtype != FLOAT32 or math.prod(shape[2:]) >= 1 << 31:
        return NotImplemented
    result = np.empty(shape, FLOAT32)
    extension.unpool(
        np.ascontiguousarray(values), np.ascontiguousarray(positions, np.int32), result
    )
    return result


def _as_volumes(*operands: Array) -> list[Array]:
    return [a[:, :, *[None] * (5 - a.ndim)] for a in operands]


def bin_means(extension: Any, x: Array, counts: Shape) -> tuple[Array, None]:
    if not are_floats(x):
        return NotImplemented
    means = empty_in(suggested_format(x), x, (*x.shape[:2], *counts))
    extension.bin_means(*_as_volumes(x, means))
    return means, None


def bin_means_gradients(
    extension: Any, grad: Array, needs: Sequence[bool], memo: None, x: Array, counts: Shape
) -> tuple[Array]:
    result = np.zeros_like(x)
    extension.spread_over_bins(*_as_volumes(result, grad))
    return (result,)


def bin_maxima(extension: Any, x: Array, counts: Shape) -> tuple[Array, Array]:
    if not are_floats(x):
        return NotImplemented
    maxima = empty_in(suggested_format(x), x, (*x.shape[:2], *counts))
    positions = np.empty(maxima.shape, np.int64)
    extension.bin_maxima(*_as_volumes(x, maxima), positions)
    return maxima, positions
