"""Convolution and attention by cuDNN. What it has no plan for falls to the fused kernels."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import cupy

from minifw.backends import arrays
from minifw.backends import cudnn as switches
from minifw.backends.arrays import FLOAT32, Array, Shape
from minifw.backends.attention import empty_result, rows_like
from minifw.backends.cuda import graphs
from minifw.backends.cuda.elementwise import Pointwise
from minifw.backends.cuda.launching import serves
from minifw.backends.window import Window
from minifw.core.layout import axis_order, memory_format, suggested_format

__all__ = [
    "attention", "attention_gradients", "convolve", "convolve_input_gradient",
    "convolve_weight_gradient",
]  # fmt: skip

_finish = Pointwise(
    "finish_cudnn",
    ["sum", "bias", "slope"],
    "sum + bias < 0 ? (slope ? (sum + bias) * slope : 0) : sum + bias",
)


def _convolution(graph: Any, first: Any, second: Any, way: str, window: Window) -> list[Any]:
    """cuDNN tells the number of groups from the channels of the images and of the filters."""
    geometry = {
        "pre_padding": window.before,
        "post_padding": window.after,
        "stride": window.stride,
        "dilation": window.dilation,
    }
    return [getattr(graph, f"conv_{way}")(first, second, **geometry)]


def _images(x: Array, format: memory_format) -> Array:
    """Dense and aligned, in two dimensions at least, with regular strides even for size 1."""
    if x.data.ptr % graphs.ALIGNMENT or not arrays.has_format(x, format):
        x = arrays.copy(x, format)
    x = x[:, :, None] if x.ndim == 3 else x
    inward = axis_order(x, format)[::-1]
    steps = itertools.accumulate((x.shape[k] for k in inward), operator.mul, initial=x.itemsize)
    strides = dict(zip(inward, steps, strict=False))
    return arrays.restride(x, x.shape, [strides[axis] for axis in range(x.ndim)])


def _convolved(
    way: str,
    operands: Sequence[Array],
    shape: Shape,
    window: Window,
    format: memory_format,
    bias: Array | None = None,
    slope: float = 1.0,
) -> Array:
    if not switches.enabled or not serves(*operands):
        return NotImplemented
    result = arrays.empty_in(format, operands[0], shape)
    *inputs, output = (_images(x, format) for x in (*operands, result))
    if not graphs.run(_convolution, (way, window.in_rank(output.ndim - 2)), inputs, [output]):
        return NotImplemented
    if bias is None and slope == 1:
        return result
    shift = 0 if bias is None else bias.reshape(-1, *[1] * (len(shape) - 2))
    return _finish(result.dtype, result, shift, slope)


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
    if by_definition:
        return NotImplemented
    shape = (len(x), len(weight), *window.output_size(x.shape[2:]))
    return _convolved("fprop", (x, weight), shape, window, format, bias, slope)


def convolve_input_gradient(
    grad: Array, weight: Array, shape: Shape, window: Window, groups: int, *rest: Any
) -> Array:
    return _convolved("dgrad", (grad, weight), shape, window, *rest)


def convolve_weight_gradient(grad: Array, x: Array, window: Window, groups: int) -> Array:
    shape = (grad.shape[1], x.shape[1] // groups, *window.size)
    return _convolved("wgrad", (x, grad), shape, window, suggested_format(x, grad))


def _masking(causal: bool, scale: float) -> dict[str, Any]:
    """The diagonal starts at the top left by default, as PyTorch's does."""
    return {"attn_scale": float(scale), "diagonal_band_right_bound": 0 if causal else None}


def _attend(graph: Any, q: Any, k: Any, v: Any, *settings: Any) -> Sequence[Any]:
    return graph.sdpa(q, k, v, generate_stats=True, **_masking(*settings))


def _attend_backward(graph: Any, *operands: Any) -> Sequence[Any]:
    *tensors, causal, scale, repeats = operands
    options = _masking(causal, scale)
    return graph.sdpa_backward(*tensors, use_deterministic_algorithm=repeats, **options)


def _rows(x: Array) -> Array:
    """The array itself if each of its rows is contiguous and aligned, else a copy."""
    steps = (x.data.ptr, *x.strides[:-1])
    fits = x.strides[-1] == x.itemsize and all(n > 0 and not n % graphs.ALIGNMENT for n in steps)
    return x if fits else x.copy(order="C")


def attention(
    q: Array, k: Array, v: Array, mask: Array | None, causal: bool, scale: float
) -> tuple[Array, Any]:
    alike = q.ndim == 4 and q.shape[:2] == k.shape[:2] and k.shape == v.shape
    if not (switches.enabled and alike and serves(q, k) and arrays.is_half(q) and mask is None):
        return NotImplemented
    if q.shape[3] % 8:  # as cuDNN needs
        return NotImplemented
    result, log_sums = empty_result(q, k, v), cupy.empty((*q.shape[:3], 1), FLOAT32)
    if not graphs.run(_attend, (causal, scale), list(map(_rows, (q, k, v))), (result, log_sums)):
        return NotImplemented
    # The gradient needs the result, which the program is free to overwrite.
    return result, {"output": result.copy(order="C"), "log_sums": log_sums}


def attention_gradients(
    grad: Array, needs: Sequence[bool], memo: Any, *operands: Any
) -> Sequence[Array]:
    if not isinstance(memo, dict):  # the fused kernel gave the value
        return NotImplemented
    tensors, settings = list(map(_rows, operands[:3])), (*operands[4:], graphs.must_repeat())
    inputs = *tensors, memo["output"], _rows(grad), memo["log_sums"]
    grads = [rows_like(x) for x in tensors]
    return grads if graphs.run(_attend_backward, settings, inputs, grads) else NotImplemented
