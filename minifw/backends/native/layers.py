"""Softmax, normalisation, attention, recurrence and scattering on the native kernels.

Each of these makes its operands fit the C++ kernel, and makes the arrays for its results.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minifw.backends import native
from minifw.backends.arrays import FLOAT32, Array, Shape, are_floats, is_half
from minifw.backends.attention import empty_result, fitted, is_grouped, rows_like
from minifw.backends.formulas import MOST_AXES
from minifw.backends.pieces import is_large
from minifw.core.layout import channels_last, suggested_format

__all__ = [
    "add_rows_of", "attention", "attention_gradients", "batch_norm", "batch_norm_gradients",
    "channel_moments", "layer_norm", "layer_norm_gradients", "recurrence_layer",
    "recurrence_layer_gradients", "scatter_add", "softmax", "softmax_gradient", "total_of_exp",
    "total_of_exp_gradients", "total_of_powers",
]  # fmt: skip


def _dense(extension: Any, array: Array | None) -> Array:
    """The array itself if it is contiguous or None, else a contiguous copy."""
    if array is None or (array.flags.c_contiguous and array.flags.aligned):
        return array
    result = np.empty(array.shape, array.dtype)
    return array.copy() if extension.assign(result, array) is NotImplemented else result


def _kept_shape(x: Array, axes: Shape) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))


def _along(extension: Any, kernel: Callable[..., Array], axis: int, *operands: Array) -> Array:
    """Run a kernel for the last axis along any other."""
    if axis == (last := operands[0].ndim - 1):
        return kernel(*operands)
    if not are_floats(*operands):
        return NotImplemented
    there = (*range(axis), *range(axis + 1, last + 1), axis)
    result = kernel(*(_dense(extension, x.transpose(there)) for x in operands))
    return _dense(extension, result.transpose(*range(axis), last, *range(axis, last)))


def _goes_across_rows(axis: int, *operands: Array) -> bool:
    """Whether long rows follow the axis, as an image's classes have. Formulas then turn nothing."""
    shape = operands[0].shape
    if axis == len(shape) - 1 or math.prod(shape[axis + 1 :]) < 64 or len(shape) > MOST_AXES:
        return False
    return are_floats(*operands) and all(x.flags.c_contiguous and x.flags.aligned for x in operands)


def softmax(extension: Any, x: Array, axis: int, logarithm: bool) -> Array:
    if not _goes_across_rows(axis, x):
        return _along(extension, extension.log_softmax if logarithm else extension.softmax, axis, x)
    peak = x.max(axis, keepdims=True)
    total = extension.shifted_exp(x, peak, 1.0, peak.shape)
    if logarithm:
        return extension.normalized(x, peak, 1.0, -np.log(total))
    return extension.shifted_exp(x, peak, 1 / total)


def softmax_gradient(extension: Any, grad: Array, y: Array, axis: int, logarithm: bool) -> Array:
    if not _goes_across_rows(axis, grad, y):
        kernel = extension.log_softmax_gradient if logarithm else extension.softmax_gradient
        return _along(extension, kernel, axis, grad, y)
    total = extension.mul(grad, 1.0 if logarithm else y, _kept_shape(y, (axis,)))
    if logarithm:
        return extension.sub(grad, extension.shifted_exp(y, 0.0, total))
    return extension.deviation_times(grad, total, y)


def total_of_exp(extension: Any, x: Array, peak: Array, axes: Shape) -> tuple[Array, None]:
    # Its terms are summed as they come. A small array would gain nothing.
    serves = are_floats(x, peak) and is_large(x)
    total = extension.shifted_exp(x, peak, 1.0, peak.shape) if serves else NotImplemented
    return total if total is NotImplemented else (total, None)


def total_of_exp_gradients(extension: Any, grad: Array, *operands: Any) -> tuple[Array, ...]:
    _, _, x, peak, _ = operands
    return extension.shifted_exp(x, peak, grad), None, None


def total_of_powers(extension: Any, x: Array, axes: Shape, power: float) -> Array:
    if not are_floats(x):  # a formula would round the sums to a half type
        return NotImplemented
    if power == 1:
        return extension.abs(x, _kept_shape(x, axes))
    return extension.mul(x, x, _kept_shape(x, axes)) if power == 2 else NotImplemented


# Batch norm's sums have kernels for long, contiguous channels. Formulas serve other layouts.


def _per_channel(x: Array) -> tuple[Shape, int]:
    """The shape of one value for each channel, and how many elements a channel has."""
    return (x.shape[1],) + (1,) * (x.ndim - 2), x.size // x.shape[1]


def channel_moments(extension: Any, x: Array) -> tuple[Array, Array]:
    if (result := extension.channel_moments(x)) is not NotImplemented or not are_floats(x):
        return result
    shape, count = _per_channel(x)
    center = extension.mul(x, 1, shape) / count
    return center.ravel(), extension.squared_deviation(x, center, shape).ravel() / count


def batch_norm(extension: Any, x: Array, *per_channel: Array) -> Array:
    if not are_floats(x):
        return NotImplemented
    return extension.normalized(x, *(v.reshape(_per_channel(x)[0]) for v in per_channel))


def batch_norm_gradients(extension: Any, *operands: Any) -> tuple[Array, ...]:
    grad, needs_input, x, weight, center, variance, training, eps = operands
    grads = extension.batch_norm_gradients(*operands)
    if grads is not NotImplemented or not are_floats(grad, x, weight, center, variance):
        return grads
    shape, count = _per_channel(x)
    center, scale = center.reshape(shape), 1 / np.sqrt(variance.reshape(shape) + eps)
    for_bias = extension.mul(grad, 1, shape)
    for_weight = extension.deviation_times(x, center, grad, shape) * scale
    if needs_input and training:
        through_moments = extension.normalized(x, center, scale * for_weight, for_bias)
        grad = extension.add_scaled(grad, through_moments, -1 / count)
    factor = scale if weight is None else scale * weight.reshape(shape)
    return needs_input and extension.mul(grad, factor), for_weight.ravel(), for_bias.ravel()


def _vector(extension: Any, array: Array | None) -> Array | None:
    return None if array is None else _dense(extension, array).reshape(-1)


def layer_norm(
    extension: Any,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    last: Shape,
    eps: float,
    centers: bool,
) -> tuple[Array, Array]:
    are_alike = all(part is None or part.dtype == x.dtype for part in (weight, bias))
    if not (are_alike and x.size and x.dtype.char in "fd") or (
        not centers and suggested_format(x) is channels_last
    ):
        return NotImplemented
    rows, result = _dense(extension, x).reshape(-1, math.prod(last)), np.empty(x.shape, x.dtype)
    moments = np.empty((len(rows), 2), x.dtype)
    vectors = _vector(extension, weight), _vector(extension, bias)
    kernel = extension.layer_norm if x.dtype == FLOAT32 else extension.layer_norm_float64
    kernel(rows, *vectors, result.reshape(rows.shape), moments, eps, centers)
    return result, moments


def layer_norm_gradients(
    extension: Any, grad: Array, needs: Sequence[bool], moments: Array, *operands: Any
) -> tuple[Array, ...]:
    x, weight, _, last, _, centers = operands
    for_x = np.empty(x.shape, x.dtype)
    grad, x, rows = (_dense(extension, a).reshape(len(moments), -1) for a in (grad, x, for_x))
    partial = np.empty((-(-len(x) // 32), 2 * x.shape[1]), x.dtype)
    is_float = x.dtype == FLOAT32
    kernel = extension.layer_norm_gradients if is_float else extension.layer_norm_gradients_float64
    kernel(grad, x, _vector(extension, weight), moments, rows, partial, centers)
    if len(partial) > 1:
        partial = extension.total(partial, (0,), False) if is_float else partial.sum(0)
    return for_x, *partial.reshape(2, *last)


def _in_4d(*operands: Array | None) -> list[Array | None]:
    return [x if x is None or x.ndim == 4 else x[(None,) * (4 - x.ndim)] for x in operands]


def _attention_arguments(
    fit: Sequence[Array], causal: bool, scale: float, keep: Array | None = None, boost: float = 1
) -> tuple[Any, ...]:
    """Only the keys and the values stay in a half type."""
    *operands, keep = _in_4d(fit[0].astype(FLOAT32, copy=False), *fit[1:], keep)
    return *operands, causal, scale, keep, boost


def attention(
    extension: Any, q: Array, k: Array, v: Array, mask: Array | None, *settings: Any
) -> tuple[Array, Any]:
    if not (q.dtype == FLOAT32 or is_half(q)) or not all(x.size and x.ndim < 5 for x in (q, k, v)):
        return NotImplemented
    operands = fitted(q, k, v, mask)
    result = empty_result(q, k, v, FLOAT32)
    extension.attend(*_attention_arguments(operands, *settings), *_in_4d(result))
    return result.astype(q.dtype, copy=False), operands


def attention_gradients(
    extension: Any, grad: Array, needs: Sequence[bool], memo: Sequence[Array], *operands: Any
) -> list[Array]:
    if needs[3]:  # the mask's is as large as all the scores
        return NotImplemented
    q, k, v, _ = memo
    # If the groups are too few to share out among the threads, each head has its own gradients.
    groups, threads = math.prod(k.shape[:-2]), native.get_num_threads()
    apart = is_grouped(q, k) and groups % threads and groups < 4 * threads
    grads = [rows_like(q, FLOAT32)] + [
        np.empty(q.shape[:2] + x.shape[2:], FLOAT32) if apart else rows_like(x, FLOAT32)
        for x in (k, v)
    ]
    arguments = _attention_arguments(memo, *operands[4:])
    extension.attend_backward(*arguments, *_in_4d(grad.astype(FLOAT32, copy=False), *grads))
    if apart:
        grads[1:] = (x.reshape(*k.shape[:2], -1, *x.shape[2:]).sum(2) for x in grads[1:])
    return grads


def recurrence_layer(extension: Any, *operands: Any) -> tuple[Array, Any]:
    x, weight_ih, bias_ih, weight_hh, bias_hh, h, c, *settings = operands
    if not are_floats(*operands[:7]):
        return NotImplemented
    gates = extension.matmul(x, weight_ih.T, _dense(extension, bias_ih))
    state = (h,) if c is None else (h, c)
    result = np.empty((len(x) + len(state) * len(h), h.shape[1]), FLOAT32)
    np.concatenate(state, out=result[len(x) :])
    memo = _dense(extension, weight_hh), gates, *np.empty((2, len(x), h.shape[1]), FLOAT32)
    extension.recur(*settings, *memo, _dense(extension, bias_hh), result)
    return result, memo


def recurrence_layer_gradients(
    extension: Any, grad: Array, needs: Sequence[bool], memo: Sequence[Array], *operands: Any
) -> tuple[Array, ...]:
    x, weight_ih, _, _, _, h, _, *settings = operands
    _, gates, earlier, _ = memo
    grad, for_input = grad.copy(), np.empty_like(gates)
    for_state = np.empty_like(gates) if settings[0] == "GRU" else for_input
    extension.recur_backward(*settings, *memo, grad, for_input, for_state)
    return (
        needs[0] and extension.matmul(for_input, weight_ih),
        needs[1] and extension.matmul(for_input.T, x),
        for_input,  # the engine sums it over the rows
        needs[3] and extension.matmul(for_state.T, earlier),
        for_state,
        grad[len(x) : len(x) + len(h)],
        grad[len(x) + len(h) :],
    )


def scatter_add(extension: Any, target: Array, index: tuple[Any, ...], values: Array) -> Any:
    """It serves positions along the leading axes, which then are one axis of rows."""
    given = (target, values, *index)
    if not all(type(a) is np.ndarray and a.size for a in given) or not are_floats(target, values):
        return NotImplemented
    if not target.flags.c_contiguous or np.may_share_memory(target, values):
        return NotImplemented
    if any(positions.dtype.kind != "i" for positions in index):
        return NotImplemented
    leading, rest = target.shape[: len(index)], target.shape[len(index) :]
    rows = index[0] if len(index) == 1 else np.ravel_multi_index(index, leading, "wrap")
    terms = (
        values if values.shape == rows.shape + rest else np.broadcast_to(values, rows.shape + rest)
    )
    width = math.prod(rest)
    matrices = target.reshape(-1, width), _dense(extension, terms).reshape(-1, width)
    return extension.add_rows(matrices[0], np.ascontiguousarray(rows, np.int64), matrices[1], None)


def add_rows_of(
    extension: Any, target: Array, positions: Array, table: Array, sources: Array
) -> Array:
    """`scatter_add` of `table[sources]`, without making that. `compile` has checked the layouts."""
    positions, sources = (np.ascontiguousarray(index, np.int64) for index in (positions, sources))
    terms = _dense(extension, table).reshape(len(table), -1)
    extension.add_rows(target.reshape(len(target), -1), positions, terms, sources)
    return target
