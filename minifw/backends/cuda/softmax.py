"""Softmax, cross-entropy and attention on the kernels of `src/softmax.cu`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import cupy

from minifw.backends import precision
from minifw.backends.arrays import FLOAT32, Array
from minifw.backends.attention import empty_result, fitted
from minifw.backends.cuda import faults, launching
from minifw.backends.cuda.blas import product
from minifw.backends.cuda.launching import per_element, per_row, serves

__all__ = [
    "attention", "attention_gradients", "cross_entropy", "cross_entropy_gradients", "softmax",
    "softmax_gradient",
]  # fmt: skip

_launch = functools.partial(launching.launch, "softmax.cu")


def _along(kernel: str, axis: int, logarithm: bool, *operands: Array) -> Array:
    if not serves(*operands):
        return NotImplemented
    result = cupy.empty(operands[0].shape, operands[0].dtype)
    width, inner = result.shape[axis], math.prod(result.shape[axis + 1 :])
    rows = result.size // width
    _launch(
        kernel, result.dtype, per_row(rows, width), result, *operands, rows, width, inner, logarithm
    )
    return result


def softmax(x: Array, axis: int, logarithm: bool) -> Array:
    return _along("softmax", axis, logarithm, x)


def softmax_gradient(grad: Array, y: Array, axis: int, logarithm: bool) -> Array:
    return _along("softmax_gradient", axis, logarithm, grad, y)


def cross_entropy(
    logits: Array, labels: Array, weight: Array | None, ignored: int, reduction: str
) -> tuple[Array, Array]:
    if not serves(logits) or logits.ndim != 2:
        return NotImplemented
    (rows, classes), dtype = logits.shape, logits.dtype
    memo = cupy.empty((rows, 4), FLOAT32)  # a `Sample` for each row
    complaint = f"nll_loss: target {{}} is out of bounds for {classes} classes"
    operands = memo, logits, labels, weight, rows, classes, ignored
    check = faults.prepare(IndexError, complaint)
    _launch("cross_entropy", dtype, per_row(rows, classes), *operands, *check)
    if reduction == "none":
        return memo[:, 3].astype(dtype), memo
    loss, mean = cupy.empty((), dtype), reduction == "mean"
    _launch("total_loss", dtype, per_row(1, rows), loss, memo, labels, rows, ignored, mean)
    return loss, memo


def cross_entropy_gradients(
    grad: Array, needs: Sequence[bool], memo: Array, logits: Array, labels: Array, *settings: Any
) -> tuple[Array]:
    result = cupy.empty(logits.shape, logits.dtype)
    operands = result, grad, grad.ndim, memo, logits, labels, *logits.shape
    _launch("cross_entropy_gradient", result.dtype, per_element(result.size), *operands)
    return (result,)


def _product(a: Array, b: Array, dtype: Any = None) -> Array:
    return product(a, b, dtype, precision.matmul.allow_tf32)


def attention(
    q: Array, k: Array, v: Array, mask: Array | None, causal: bool, scale: float
) -> tuple[Array, Any]:
    if not serves(q, k, v) or max(q.ndim, k.ndim, v.ndim) > 5:
        return NotImplemented
    result = empty_result(q, k, v)
    q, k, v, mask = fitted(q, k, v, mask)
    # Each is a factor twice or more, and cuBLAS cannot step through heads that were transposed.
    q, k, v = map(cupy.ascontiguousarray, (q, k, v))
    scores = _product(q, k.swapaxes(-1, -2), FLOAT32)
    weights, (height, width) = cupy.empty(scores.shape, q.dtype), scores.shape[-2:]
    rows, terms = scores.size // width, mask if mask is None or mask.ndim > 2 else mask[None]
    operands = weights, scores, terms, rows, height, width, causal, scale
    _launch("attention_weights", q.dtype, per_row(rows, width), *operands)
    del scores, operands
    if result.flags.c_contiguous:
        result = _product(weights, v)
    else:
        result[...] = _product(weights, v)
    return result, (q, k, v, weights)


def attention_gradients(
    grad: Array, needs: Sequence[bool], memo: Sequence[Array], *operands: Any
) -> tuple[Array, ...]:
    if needs[3] or not isinstance(memo, tuple):  # the mask's is wanted, or the memo is cuDNN's
        return NotImplemented
    (q, k, v, weights), grad = memo, cupy.ascontiguousarray(grad)
    for_weights = _product(grad, v.swapaxes(-1, -2), FLOAT32)
    for_scores, width = cupy.empty_like(weights), weights.shape[-1]
    rows, scale = weights.size // width, operands[-1]
    arguments = for_scores, for_weights, weights, rows, width, scale
    _launch("scores_gradient", q.dtype, per_row(rows, width), *arguments)
    return (
        needs[0] and _product(for_scores, k),
        needs[1] and _product(for_scores.swapaxes(-1, -2), q),
        needs[2] and _product(weights.swapaxes(-1, -2), grad),
    )
