"""Losses on the scores or probabilities of classes: cross-entropies, margins, the KL divergence."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import Value, widen
from minifw.autograd.op import LinearOp, Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array, Shape
from minifw.backends.pieces import by_lanes
from minifw.core import dtypes
from minifw.core.dtypes import FLOATS
from minifw.core.slips import warn
from minifw.ops.array.creation import arange
from minifw.ops.array.gathering import positions_along, take_along
from minifw.ops.array.indexing import steps
from minifw.ops.array.padding import pad
from minifw.ops.base.arguments import (
    array_of,
    check_choice,
    check_same_dtype,
    floating,
    floats_of,
    ints_of,
    stretches_to,
)
from minifw.ops.base.autocast import FULL
from minifw.ops.base.casting import cast
from minifw.ops.base.elementwise import choose
from minifw.ops.base.fusion import Fused
from minifw.ops.base.promotion import promote_floats
from minifw.ops.base.value_checks import in_range
from minifw.ops.math.unary import Log, Log1p
from minifw.ops.nn.activation import logsigmoid
from minifw.ops.nn.losses import reduced, reduction_of
from minifw.ops.nn.softmax import log_softmax
from minifw.ops.reduce.searching import searchsorted
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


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
        # An ignored row gets nothing, even of a gradient that is not finite.
        return OneHot.on(choose(shares == 0, 0, -widen(grad) * shares), labels, x_shape[1])


class OneHot(LinearOp):
    """A matrix of zeros, with each row's value at its label."""

    def forward(self, values: Array, labels: Array, classes: int) -> Array:
        xp = arrays.namespace(values)
        result = xp.zeros((len(labels), classes), values.dtype)
        result[xp.arange(len(labels)), labels] = values
        return result

    def backward(self, grad: Value, labels: Value) -> Value:
        return grad[steps(labels, labels.shape[0]), labels]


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


@op(FLOATS, home="F", autocast=FULL)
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


class CrossEntropy(Fused):
    @staticmethod
    def composed(logits: Tensor, *settings: Any) -> Tensor:
        return _nll(log_softmax(logits, int(logits.ndim > 1)), *settings)


@op(FLOATS, home="F", autocast=FULL)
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
    if not soft and not label_smoothing:
        (ignored,) = ints_of("cross_entropy", [ignore_index])
        # The kernel has no gradient for the weight; the composition says that there is none.
        run = (
            CrossEntropy.composed
            if weight is not None and weight.requires_grad
            else CrossEntropy.run
        )
        return run(input, target, weight, ignored, reduction)

    log_probs = log_softmax(input, axis)
    classes = input.shape[axis]
    weighted = (
        log_probs
        if weight is None
        else log_probs * weight.reshape(-1, *[1] * (input.ndim - axis - 1))
    )
    if soft:
        smoothed = target * (1 - label_smoothing) + label_smoothing / max(classes, 1)
        return reduced(-(weighted * smoothed).sum(axis), reduction)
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


class BinaryCrossEntropy(Op):
    """The logarithms and the slope are bounded, so that a confident mistake stays finite."""

    def forward(self, x: Array, target: Array) -> Array:
        for name, values in (("input", x), ("target", target)):
            complaint = f"binary_cross_entropy: all elements of {name} should be between 0 and 1"
            kernels.require((values >= 0) & (values <= 1), complaint)
        return by_lanes(self._losses, (), x, target)

    @staticmethod
    def _losses(x: Array, target: Array) -> Array:
        against, towards = np.maximum(Log1p.on(-x), -100), np.maximum(Log.on(x), -100)
        return (target - 1) * against - target * towards

    def backward_x(self, grad: Value, x: Value, target: Value) -> Value:
        variance = x * (1 - x)
        return grad * (x - target) / choose(variance < 1e-12, 1e-12, variance)

    def backward_target(self, grad: Value, x: Value) -> Value:
        return grad * (Log.on(1 - x) - Log.on(x))


def _binary_operands(
    op: str, input: Tensor, target: Tensor, **weights: Tensor | None
) -> tuple[list[Tensor], dtypes.dtype]:
    shape = floats_of(op, input).shape
    if floats_of(op, target).shape != shape:
        raise ValueError(
            f"{op}: the target size {list(target.shape)} must be the same as the input size "
            f"{list(shape)}"
        )
    for name, weight in weights.items():
        given = () if weight is None else array_of(op, weight).shape
        if not stretches_to(given, shape):
            raise RuntimeError(f"{op}: {name} {list(given)} does not broadcast to {list(shape)}")
    return promote_floats(op, input, target)


@op(FLOATS, home="F", autocast=FULL)
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """-(target * log(input) + (1 - target) * log(1 - input)), with no logarithm below -100."""
    check_same_dtype("binary_cross_entropy", input=input, target=target)
    operands, dtype = _binary_operands("binary_cross_entropy", input, target, weight=weight)
    losses = BinaryCrossEntropy.apply(*operands)
    losses = losses if weight is None else losses * weight
    return cast(reduced(losses, reduction_of(size_average, reduce, reduction)), dtype)


@op(FLOATS, home="F", autocast=FULL)
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of sigmoid(input), stably. `pos_weight` scales the target's term."""
    (x, y), dtype = _binary_operands(
        "binary_cross_entropy_with_logits", input, target, weight=weight, pos_weight=pos_weight
    )
    # Each tail has its own term, so that a small loss or gradient is not lost to cancellation.
    positive = y if pos_weight is None else y * pos_weight
    losses = (y - 1) * logsigmoid(-x) - positive * logsigmoid(x)
    losses = losses if weight is None else losses * weight
    return cast(reduced(losses, reduction_of(size_average, reduce, reduction)), dtype)


@op(FLOATS, home="F", autocast=FULL)
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """target * (log(target) - input), for an input of log-probabilities.

    The divergence proper is `reduction="batchmean"`: the sum over the size of the first axis.
    """
    (x, y), dtype = promote_floats("kl_div", floating("kl_div", input), floating("kl_div", target))
    if reduction == "mean" and size_average is None and reduce is None:
        warn("kl_div: 'mean' also divides by the number of classes; the divergence is 'batchmean'")
    losses = y.exp() * (y - x) if log_target else y * (y.masked_fill(y == 0, 1).log() - x)
    if reduction == "batchmean" and size_average is None and reduce is None:
        return cast(losses.sum() / (x.shape[0] if x.ndim else 1), dtype)
    return cast(reduced(losses, reduction_of(size_average, reduce, reduction)), dtype)


@op(FLOATS, home="F", autocast=FULL)
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """For each sample, the mean of `binary_cross_entropy_with_logits` over the last axis."""
    op = "multilabel_soft_margin_loss"
    (x, y), dtype = promote_floats(op, floating(op, input), target)
    losses = (y - 1) * logsigmoid(-x) - y * logsigmoid(x)
    losses = (losses if weight is None else losses * weight).mean(-1)
    return cast(reduced(losses, reduction_of(size_average, reduce, reduction)), dtype)


def _rows_of_scores(op: str, input: Tensor, target: Tensor) -> Tensor:
    """The input of a margin loss as [batch, classes], in the dtype to compute in."""
    shape = floats_of(op, input).shape
    if len(shape) > 2 or shape[-1:] == (0,) or array_of(op, target).dtype != np.int64:
        raise RuntimeError(
            f"{op}: needs scores [batch, classes] or [classes], with a class at least, and int64 "
            f"labels, but got {list(shape)} and {target.dtype._name}"
        )
    return widen(input if len(shape) == 2 else input.reshape(1, -1))


@op(FLOATS, home="F", autocast=FULL)
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The sum of max(0, margin - x[label] + x[i]) ** p / classes, over the other classes i.

    Each sample's loss is scaled by its label's weight.
    """
    op = "multi_margin_loss"
    x = _rows_of_scores(op, input, target)
    check_choice(op, "p", p, (1, 2), ValueError)
    _check_class_weight(op, cast(x[:0], input.dtype), weight)
    batch, classes = x.shape
    if target.ndim > 1 or target.numel() != batch:
        raise RuntimeError(f"{op}: needs {batch} labels, but the target is {list(target.shape)}")
    labels = positions_along(op, target.reshape(batch, 1), x, 1)
    others = arange(classes, device=x.device) != labels
    losses = ((margin - take_along(x, 1, labels) + x).relu().where(others, 0) ** p).mean(1)
    losses = (losses if weight is None else losses * weight[labels[:, 0]]).reshape(target.shape)
    return cast(reduced(losses, reduction_of(size_average, reduce, reduction)), input.dtype)


@op(FLOATS, home="F", autocast=FULL)
def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The sum of max(0, 1 - x[j] + x[i]) / classes, over labels j and other classes i.

    A row of the target lists its sample's labels, up to the first -1.
    """
    op = "multilabel_margin_loss"
    x = _rows_of_scores(op, input, target).double()  # the difference of sums below would cancel
    if target.shape != input.shape:
        raise RuntimeError(
            f"{op}: target {list(target.shape)} must match input {list(input.shape)}"
        )
    classes = x.shape[1]
    labels = in_range(target.reshape(x.shape), -1, classes, f"{op}: {{}} is no label of {classes}")
    listed, labels = (labels < 0).cumsum(1) == 0, labels.clamp_min(0)
    is_label = labels.new_zeros(x.shape).scatter_add_(1, labels, listed.long()) > 0
    # In order, the rivals that come too near a label are the first few, so no pairs are formed.
    rivals = (-x).masked_fill(is_label, math.inf).sort(1).values
    bounds = 1 - take_along(x, 1, labels)
    counts = searchsorted(rivals.detach(), bounds.detach())
    losses = counts * bounds - take_along(pad(rivals.cumsum(1), (1, 0)), 1, counts)
    losses = losses.where(listed, 0).mean(1).reshape(input.shape[:-1])
    return cast(reduced(losses, reduction_of(size_average, reduce, reduction)), input.dtype)
