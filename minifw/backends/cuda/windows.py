"""Convolution and pooling on the kernels of `src/windows.cu`.

A convolution gathers the patches of a run of places into columns, and multiplies those by the
filters through cuBLAS. The runs are as long as the workspace allows. Sums stay in float32 until
the bias and the leaky ReLU have been applied.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from minifw.backends import arrays, precision
from minifw.backends.arrays import FLOAT32, Array, Shape
from minifw.backends.cuda import launching, runtime
from minifw.backends.cuda.blas import product
from minifw.backends.cuda.launching import per_element, serves
from minifw.backends.window import Window
from minifw.core.layout import memory_format, suggested_format

__all__ = [
    "convolve", "convolve_input_gradient", "convolve_weight_gradient", "max_pool", "spread",
    "sum_pool", "unpool",
]  # fmt: skip

_launch = functools.partial(launching.launch, "windows.cu")

_WORKSPACE_ELEMENTS = 1 << 26  # at most 256 MiB
_ONE_TAP = Window((1,), (1,), (1,), (0,), (0,))


def _runs(places: Array, channels: int, window: Window) -> Iterator[tuple[int, int]]:
    """The first place and the length of each run. It is whole images, if one fits."""
    area, per_place = math.prod(places.shape[2:]), channels * math.prod(window.size)
    length = max(1, _WORKSPACE_ELEMENTS // (per_place + places.shape[1]))
    length, end = length // area * area or length, len(places) * area
    return ((first, min(length, end - first)) for first in range(0, end, length))


def _columns(x: Array, places: Array, window: Window, groups: int, run: tuple[int, int]) -> Array:
    """The patches of x as matrices [group, channel and tap, place]."""
    columns = cupy.empty((groups, x.shape[1] // groups * math.prod(window.size), run[1]), x.dtype)
    _launch("gather", x.dtype, per_element(x.shape[1] * run[1]), columns, x, places, window, *run)
    return columns


def _depthwise(result: Array, x: Array, *rest: Any) -> Array:
    _launch("depthwise", x.dtype, per_element(result.size), result, x, *rest)
    return result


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
    if not serves(x, weight):
        return NotImplemented
    result = arrays.empty_in(format, x, (len(x), len(weight), *window.output_size(x.shape[2:])))
    if groups == len(weight) == x.shape[1]:
        return _depthwise(result, x, weight, bias, window, slope, False)
    filters = weight.reshape(groups, len(weight) // groups, -1)
    tf32 = precision.conv.allow_tf32 and not by_definition
    for run in _runs(result, x.shape[1], window):
        sums = product(filters, _columns(x, result, window, groups, run), FLOAT32, tf32)
        sizes = per_element(sums.size)
        _launch("finish_convolution", x.dtype, sizes, result, sums, bias, *run, slope)
        del sums  # before the next are made
    return result


def convolve_input_gradient(
    grad: Array,
    weight: Array,
    shape: Shape,
    window: Window,
    groups: int,
    format: memory_format,
    bias: Array | None = None,
) -> Array:
    if not serves(grad, weight):
        return NotImplemented
    result, area = arrays.empty_in(format, grad, shape), math.prod(grad.shape[2:])
    if groups == len(weight) == shape[1]:
        return _depthwise(result, grad, weight, bias, window, 1, True)
    filters = weight.reshape(groups, len(weight) // groups, -1).swapaxes(1, 2)
    for first, count in _runs(grad, shape[1], window):
        terms = _columns(grad, grad, _ONE_TAP, groups, (first, count))
        terms = product(filters, terms, FLOAT32, precision.conv.allow_tf32)
        images = result[first // area : -(-(first + count) // area)]
        operands = images, terms, bias, grad, window, first % area, count
        _launch("add_columns", grad.dtype, per_element(images.size), *operands)
        del terms, operands
    return result


def convolve_weight_gradient(grad: Array, x: Array, window: Window, groups: int) -> Array:
    if not serves(grad, x):
        return NotImplemented
    result = cupy.empty((grad.shape[1], x.shape[1] // groups, *window.size), FLOAT32)
    for run in _runs(grad, x.shape[1], window):
        product(
            _columns(grad, grad, _ONE_TAP, groups, run),
            _columns(x, grad, window, groups, run).swapaxes(1, 2),
            tf32=precision.conv.allow_tf32,
            into=result,
            adds=run[0] > 0,
        )
    return result.astype(x.dtype, copy=False)


def _images_like(x: Array, size: Shape) -> Array:
    return arrays.empty_in(suggested_format(x), x, (*x.shape[:2], *size))


def sum_pool(x: Array, window: Window) -> Array:
    if not serves(x):
        return NotImplemented
    result = _images_like(x, window.output_size(x.shape[2:]))
    return _depthwise(result, x, None, None, window, 1, False)


def spread(values: Array, size: Shape, window: Window) -> Array:
    if not serves(values):
        return NotImplemented
    return _depthwise(_images_like(values, size), values, None, None, window, 1, True)


def max_pool(x: Array, window: Window) -> tuple[Array, Array]:
    if not serves(x):
        return NotImplemented
    maxima = _images_like(x, window.output_size(x.shape[2:]))
    positions = cupy.empty(maxima.shape, np.int64)
    _launch("max_pool", x.dtype, per_element(maxima.size), maxima, positions, x, window)
    return maxima, positions


def unpool(values: Array, positions: Array, shape: Shape) -> Array:
    if not serves(values) or runtime.determinism.required:  # it adds by atomics
        return NotImplemented
    sums, area = cupy.zeros(shape, FLOAT32), math.prod(shape[2:])
    _launch("unpool", values.dtype, per_element(values.size), sums, values, positions, area)
    return sums.astype(values.dtype, copy=False)
