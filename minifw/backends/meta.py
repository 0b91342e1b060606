"""Running an op on the `meta` device, for the shapes of its results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minifw.backends import arrays, shape_only
from minifw.backends.arrays import Array, Shape
from minifw.backends.shape_only import NoValues, ShapeOnly
from minifw.backends.window import Window
from minifw.core import devices
from minifw.core.layout import memory_format, preserve_format

_LARGEST_TRIAL = 1 << 24  # elements


def outline(name: str, forward: Callable[..., Any], values: Sequence[Any]) -> Any:
    """What `forward` gives. If it needs values, it runs on some on the CPU instead."""
    try:
        return forward(*values)
    except (NoValues, AttributeError, TypeError):  # or a part of NumPy that ShapeOnly lacks
        pass
    if any(type(x) is ShapeOnly and x.size > _LARGEST_TRIAL for x in values):
        raise NotImplementedError(f"{name}: takes only small tensors on the meta device")
    results = forward(*map(_harmless, values))
    return tuple(map(_hollowed, results)) if type(results) is tuple else _hollowed(results)


def _harmless(value: Any) -> Any:
    """Values that every op takes: the index 0, and matrices that can be inverted."""
    if type(value) is not ShapeOnly:
        return devices.CPU if value is devices.META else value
    made = np.zeros(value.shape, value.dtype)
    if arrays.is_inexact(made):
        made[...] = np.eye(*made.shape[-2:]) if made.ndim > 1 else 0.5
    return made


def _hollowed(result: Any) -> Any:
    return arrays.to_device(result, devices.META) if arrays.is_host(result) else result


def _slid(x: Array, window: Window, channels: int, format: memory_format) -> Array:
    return arrays.empty_in(format, x, (len(x), channels, *window.output_size(x.shape[2:])))


def _pooled(x: Array, window: Window) -> Array:
    return _slid(x, window, x.shape[1], preserve_format)


def _resampled(x: Array, axis: int, resizing: Any, transposed: bool) -> Array:
    size = resizing.size if transposed else resizing.new_size
    return _like(x, (*x.shape[:axis], size, *x.shape[axis + 1 :]))


def _like(x: Array, shape: Shape) -> Array:
    return arrays.empty_in(preserve_format, x, shape)


# The kernels whose references would read values, or loop over them.
KERNELS: dict[str, Callable[..., Any]] = {
    "checked_index": lambda index, *bounds: index,
    "require": lambda *args: None,
    "scatter_add": lambda *args: None,
    "convolve": lambda x, weight, bias, window, groups, format, *slope: _slid(
        x, window, len(weight), format
    ),
    "convolve_input_gradient": lambda grad, weight, shape, window, groups, format, *bias: (
        arrays.empty_in(format, grad, shape)
    ),
    "convolve_weight_gradient": lambda grad, x, window, groups: shape_only.empty(
        (grad.shape[1], x.shape[1] // groups, *window.size), x.dtype
    ),
    "first_in_order": lambda x, axis, descending, count: shape_only.empty(
        (*x.shape[:axis], count, *x.shape[axis + 1 :]), np.int64
    ),
    "sum_pool": _pooled,
    "max_pool": lambda x, window: (_pooled(x, window), _pooled(x, window).astype(np.int64)),
    "spread": lambda values, size, window: _like(values, (*values.shape[:2], *size)),
    "unpool": lambda values, positions, shape: shape_only.empty(shape, values.dtype),
    "resample": _resampled,
}
