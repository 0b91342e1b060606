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
    "attention", "attention_gradients", "attention_weights", "attention_weights_gradients",
    "cross_entropy", "cross_entropy_gradients", "softmax", "softmax_gradient",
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


def attention_weights(
    q: Array, k: Array, mask: Array | None, causal: bool, scale: float
) -> tuple[Array, Any]:
    if not serves(q, k) or max(q.ndim, k.ndim) > 5:
        return NotImplemented
    q, k, _, mask = fitted(q, k, k, mask)
    # Each is a factor twice, and cuBLAS cannot step through heads that were transposed.
    q, k = cupy.ascontiguousarray(q), cupy.ascontiguousarray(k)
    scores = _product(q, k.swapaxes(-1, -2), FLOAT32)
    weights, (height, width) = cupy.empty(scores.shape, q.dtype), scores.shape[-2:]
    rows, terms = scores.size // width, mask if mask is None or mask.ndim > 2 else mask[None]
    operands = weights, scores, terms, rows, height, width, causal, scale
    _launch("attention_weights", q.dtype, per_row(rows, width), *operands)
    return weights, (q, k, weights)


def attention_weights_gradients(
    grad: Array, needs: Sequence[bool], memo: Sequence[Array], *operands: Any
) -> tuple[Array, Array]:
    if needs[2]:  # the mask's
        return NotImplemented
    q, k, weights = memo
    for_scores, width = cupy.empty_like(weights), weights.shape[-1]
    rows, scale = weights.size // width, operands[-1]
    arguments = for_scores, grad, weights, rows, width, scale
    _launch("scores_gradient", q.dtype, per_row(rows, width), *arguments)
    return needs[0] and _product(for_scores, k), needs[1] and _product(
        for_scores.swapaxes(-1, -2), q
    )


def attention(q: Array, k: Array, v: Array, *settings: Any) -> tuple[Array, Any]:
    if not serves(v) or (weighed := attention_weights(q, k, *settings)) is NotImplemented:
        return NotImplemented
    result, (weights, memo), v = empty_result(q, k, v), weighed, cupy.ascontiguousarray(v)
    if result.flags.c_contiguous:
        return _product(weights, v), (memo, v)
    result[...] = _product(weights, v)
    return result, (memo, v)


def attention_gradients(
    grad: Array, needs: Sequence[bool], memo: Any, *operands: Any
) -> tuple[Array, ...]:
    if needs[3] or not isinstance(memo, tuple):  # the mask's is wanted, or the memo is cuDNN's
        return NotImplemented
    (of_weights, v), grad = memo, cupy.ascontiguousarray(grad)
    weights, for_weights = of_weights[2], _product(grad, v.swapaxes(-1, -2), FLOAT32)
    if for_weights.shape != weights.shape:  # the values have more batches than the keys
        return NotImplemented
    return (
        *attention_weights_gradients(for_weights, (*needs[:2], False), of_weights, *operands),
        needs[2] and _product(weights.swapaxes(-1, -2), grad),
    )
