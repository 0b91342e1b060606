"""Loss functions."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np

from minifw import dtypes
from minifw.autograd.graph import Value, unwrap
from minifw.autograd.op import Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array, Shape
from minifw.backends.dispatch import widen
from minifw.ops.arguments import array_of, check_same_dtype, floats_of
from minifw.ops.conversion import cast
from minifw.ops.normalization import log_softmax, wide
from minifw.ops.promotion import result_type
from minifw.ops.reduction import widened

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def reduction_of(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """The reduction that is asked for, by its name or by the two older flags."""
    if size_average is not None or reduce is not None:
        return "none" if reduce is False else "sum" if size_average is False else "mean"
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(
            f"{reduction!r} is not a valid value for reduction: use 'none', 'mean' or 'sum'"
        )
    return reduction


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    return losses if reduction == "none" else losses.mean() if reduction == "mean" else losses.sum()


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared differences, optionally weighted, then reduced."""
    reduction = reduction_of(size_average, reduce, reduction)
    if array_of("mse_loss", input).shape != array_of("mse_loss", target).shape:
        warnings.warn(
            f"mse_loss: the target size {list(target.shape)} is different to the input size "
            f"{list(input.shape)}; they are broadcast, which is seldom what is meant",
            stacklevel=2,
        )
    dtype = result_type(input, target)
    squares = (widened("mse_loss", cast(input, dtype)) - target) ** 2
    if weight is None:
        return cast(_reduced(squares, reduction), dtype)
    if weight.shape != input.shape:
        raise ValueError(
            f"mse_loss: weight {list(weight.shape)} must match input {list(input.shape)}"
        )
    if reduction == "mean":
        return cast((squares * weight).sum() / weight.sum(), dtype)
    return cast(_reduced(squares * weight, reduction), dtype)


class NllLoss(Op):
    """Minus the entry of each row at its label, times its share of the loss.

    The share is the label's weight, or zero if it is ignored; for a mean, over the total of those.
    """

    outputs = ("output", "labels", "shares")

    def forward(
        self, x: Array, target: Array, weight: Array | None, ignore_index: int, reduction: str
    ) -> tuple[Array, Array, Array]:
        rows, classes = x.shape
        counted = target != ignore_index
        complaint = f"nll_loss: target {{}} is out of bounds for {classes} classes"
        labels = kernels.checked_index(target * counted, 0, classes, complaint)
        picked = widen(x[arrays.namespace(x).arange(rows), labels])
        shares = counted.astype(picked.dtype) if weight is None else counted * widen(weight)[labels]
        losses = np.where(counted, -picked * shares, 0)
        if reduction != "none":
            losses = losses.sum()
        if reduction == "mean":
            total = shares.sum()
            losses, shares = losses / total, np.where(counted, shares / total, 0)
        return losses.astype(x.dtype, copy=False), labels, shares

    def backward(self, grad: Value, labels: Value, shares: Value, x_shape: Shape) -> Value:
        return OneHot.on(-wide(grad) * shares, labels, x_shape[1])


class OneHot(Op):
    """A matrix of zeros, with each row's value at its label."""

    def forward(self, values: Array, labels: Array, classes: int) -> Array:
        xp = arrays.namespace(values)
        result = xp.zeros((len(labels), classes), values.dtype)
        result[xp.arange(len(labels)), labels] = values
        return result

    def backward(self, grad: Value, labels: Value) -> Value:
        return grad[arrays.namespace(unwrap(labels)).arange(labels.shape[0]), labels]


def _check_class_weight(op: str, input: Tensor, weight: Tensor | None) -> None:
    if not floats_of(op, input).ndim:
        raise ValueError(f"{op}: the input needs an axis of classes, but is 0-d")
    if weight is not None:
        check_same_dtype(op, input=input, weight=weight)
        classes = input.shape[input.ndim > 1]
        if weight.shape != (classes,):
            raise RuntimeError(
                f"{op}: weight {list(weight.shape)} needs one value for each of {classes} classes"
            )


def _check_labels(op: str, input: Tensor, target: Tensor) -> None:
    shape, labels = input._array.shape, array_of(op, target).shape
    expected = shape[:1] + shape[2:] if len(shape) > 1 else ()
    if labels != expected and (len(shape), labels) != (1, (1,)):
        raise ValueError(
            f"{op}: input {list(shape)} needs a target of shape {list(expected)}, with one label "
            f"for each sample, but got {list(labels)}"
        )
    if target.dtype not in (dtypes.int64, dtypes.uint8):
        raise RuntimeError(f"{op}: labels must be int64, but are {target.dtype._name}; use .long()")


def _nll(
    input: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str
) -> Tensor:
    labels = cast(target, dtypes.int64)
    if input._array.ndim == 2:
        return NllLoss.apply(input, labels, weight, ignore_index, reduction)[0]
    rows = input[None] if input.ndim == 1 else input.movedim(1, -1).flatten(0, -2)
    loss = _nll(rows, labels.reshape(-1), weight, ignore_index, reduction)
    return loss.reshape(target.shape if input.ndim > 1 else ()) if reduction == "none" else loss


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood of the labels, for log-probabilities [batch, classes, ...]."""
    _check_class_weight("nll_loss", input, weight)
    _check_labels("nll_loss", input, target)
    return _nll(input, target, weight, ignore_index, reduction_of(size_average, reduce, reduction))


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy of logits [batch, classes, ...] against labels or probabilities."""
    reduction = reduction_of(size_average, reduce, reduction)
    _check_class_weight("cross_entropy", input, weight)
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(
            f"cross_entropy: label_smoothing must be in [0, 1], but is {label_smoothing}"
        )
    axis = int(input._array.ndim > 1)
    soft = (
        array_of("cross_entropy", target).shape == input._array.shape
        and target.dtype.is_floating_point
    )
    if not soft:
        _check_labels("cross_entropy", input, target)
    elif ignore_index >= 0:
        raise RuntimeError(
            "cross_entropy: ignore_index is not supported for a target of probabilities"
        )
    log_probs = log_softmax(input, axis)
    if not soft and not label_smoothing:
        return _nll(log_probs, target, weight, ignore_index, reduction)

    classes = input.shape[axis]
    weighted = (
        log_probs
        if weight is None
        else log_probs * weight.reshape(-1, *[1] * (input.ndim - axis - 1))
    )
    if soft:
        smoothed = target * (1 - label_smoothing) + label_smoothing / max(classes, 1)
        return _reduced(-(weighted * smoothed).sum(axis), reduction)
    # Smoothing mixes in the loss against all classes, reduced over the same samples.
    counted = target != ignore_index
    uniform = -weighted.mean(axis).masked_fill(~counted.reshape(target.shape if axis else ()), 0)
    if reduction != "none":
        uniform = uniform.sum()
    loss = _nll(log_probs, target, weight, ignore_index, reduction)
    if reduction == "mean":
        uniform = (
            uniform
            / (counted if weight is None else counted * weight[target.long() * counted]).sum()
        )
    return (1 - label_smoothing) * loss + label_smoothing * uniform
