"""Losses on differences and on margins, and the reductions that all losses share."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import Value
from minifw.autograd.op import Op
from minifw.backends.arrays import Array
from minifw.backends.pieces import by_lanes
from minifw.core import dtypes
from minifw.core.dtypes import COMPLEX, FLOATS, NUMBERS, REAL
from minifw.core.slips import warn
from minifw.ops.base.arguments import array_of, check_not_negative, check_real, floating
from minifw.ops.base.autocast import FULL
from minifw.ops.base.casting import cast
from minifw.ops.base.elementwise import Elementwise, binary
from minifw.ops.base.promotion import promote_floats
from minifw.ops.math.clamping import Clamp
from minifw.ops.nn.activation import logsigmoid
from minifw.ops.nn.similarity import pairwise_distance
from minifw.ops.registry import op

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


def reduced(losses: Tensor, reduction: str) -> Tensor:
    """The losses as they are, or their mean, or their sum."""
    return losses if reduction == "none" else losses.mean() if reduction == "mean" else losses.sum()


class SquaredDeviation(Elementwise):
    def forward(self, x: Array, center: Array) -> Array:
        return np.square(x - center)

    def backward_x(self, grad: Value, x: Value, center: Value) -> Value:
        return grad * (2 * (x - center))

    def backward_center(self, grad: Value, x: Value, center: Value) -> Value:
        return grad * (2 * (center - x))


def _errors(
    op: str, input: Tensor, target: Tensor, weight: Tensor | None = None, by: Any = operator.sub
) -> tuple[Tensor, dtypes.dtype]:
    """input - target, or by(input, target), in the dtype to compute in; and the loss's dtype."""
    (x, y), dtype = promote_floats(op, input, target, takes_complex=op == "l1_loss")
    if x._array.shape != y._array.shape:
        warn(
            f"{op}: the target size {list(y.shape)} is different to the input size "
            f"{list(x.shape)}; they are broadcast, which is seldom what is meant"
        )
    if weight is not None:
        check_real(op, weight)
    if weight is not None and array_of(op, weight).shape != x._array.shape:
        raise ValueError(f"{op}: weight {list(weight.shape)} must match input {list(x.shape)}")
    return by(x, y), dtype


def _weighted(losses: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    """`reduced`, where a mean divides by the total of the weights."""
    if weight is None:
        return reduced(losses, reduction)
    if reduction == "mean":
        return (losses * weight).sum() / weight.sum(dtype=losses.dtype)
    return reduced(losses * weight, reduction)


@op(FLOATS, home="F", autocast=FULL)
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared differences, optionally weighted, then reduced."""
    squared = functools.partial(binary, SquaredDeviation)
    squares, dtype = _errors("mse_loss", input, target, weight, squared)
    return cast(_weighted(squares, weight, reduction_of(size_average, reduce, reduction)), dtype)


@op(FLOATS + COMPLEX, home="F", autocast=FULL)
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute differences, optionally weighted, then reduced."""
    reduction = reduction_of(size_average, reduce, reduction)
    errors, dtype = _errors("l1_loss", input, target, weight)
    return cast(_weighted(errors.abs(), weight, reduction), dtype.to_real())


class Huber(Op):
    def forward(self, x: Array, delta: float) -> Array:
        def loss(part: Array) -> Array:
            slope = np.clip(part, -delta, delta)
            return slope * (part - 0.5 * slope)

        return by_lanes(loss, (), x)

    def backward(self, grad: Value, x: Value, delta: float) -> Value:
        return grad * Clamp.on(x, -delta, delta)


@op(FLOATS, home="F", autocast=FULL)
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Half the squared difference up to `delta`, and a straight line from there on."""
    if not delta > 0:
        raise RuntimeError(f"huber_loss: delta must be positive, but is {delta}")
    errors, dtype = _errors("huber_loss", input, target, weight)
    losses = Huber.apply(errors, float(delta))
    # Unlike that of mse_loss, PyTorch's weighted mean here divides by the count.
    losses = losses if weight is None else losses * weight
    return cast(reduced(losses, reduction_of(None, None, reduction)), dtype)


@op(FLOATS, home="F", autocast=FULL)
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute difference, rounded off to a parabola below `beta`: `huber_loss` / beta."""
    check_not_negative("smooth_l1_loss", "beta", beta)
    errors, dtype = _errors("smooth_l1_loss", input, target)
    losses = Huber.apply(errors, float(beta)) / beta if beta else errors.abs()
    return cast(reduced(losses, reduction_of(size_average, reduce, reduction)), dtype)


def _of_one_rank(op: str, *tensors: Tensor) -> tuple[list[Tensor], dtypes.dtype]:
    if len({array_of(op, tensor).ndim for tensor in tensors}) > 1:
        shapes = ", ".join(str(list(tensor.shape)) for tensor in tensors)
        raise RuntimeError(f"{op}: needs the same number of dimensions in all of {shapes}")
    return promote_floats(op, *tensors, takes_integers=True, takes_complex=op.startswith("triplet"))


@op(NUMBERS, home="F", autocast=FULL)
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin - target * (input1 - input2)), for a target of 1 or -1."""
    (first, second, sign), dtype = _of_one_rank("margin_ranking_loss", input1, input2, target)
    losses = (margin - sign * (first - second)).clamp_min(0)
    return cast(reduced(losses, reduction_of(size_average, reduce, reduction)), dtype)


def _triplet_losses(
    op: str, points: list[Tensor], distance: Callable[..., Tensor], margin: float, swap: bool
) -> Tensor:
    if not margin > 0:
        raise ValueError(f"{op}: margin must be positive, but is {margin}")
    anchor, positive, negative = points
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    return (margin + near - far).clamp_min(0)


@op(NUMBERS + COMPLEX, home="F", autocast=FULL)
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin + distance(anchor, positive) - distance(anchor, negative)).

    With `swap`, the positive stands in for the anchor where it is nearer to the negative.
    """
    distance = functools.partial(pairwise_distance, p=p, eps=eps)
    points, dtype = _of_one_rank("triplet_margin_loss", anchor, positive, negative)
    losses = _triplet_losses("triplet_margin_loss", points, distance, margin, swap)
    return cast(reduced(losses, reduction_of(size_average, reduce, reduction)), dtype.to_real())


@op(NUMBERS + COMPLEX, home="F", autocast=FULL)
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_loss` with any distance. The default is `pairwise_distance`."""
    if distance_function is None:
        return triplet_margin_loss(
            anchor, positive, negative, margin, swap=swap, reduction=reduction
        )
    op, points = "triplet_margin_with_distance_loss", [anchor, positive, negative]
    losses = _triplet_losses(op, points, distance_function, margin, swap)
    return reduced(losses, reduction_of(None, None, reduction))


@op(FLOATS, home="F", autocast=FULL)
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """For distances x: x where the target is 1, and max(0, margin - x) where it is -1."""
    (x, sign), _ = promote_floats(
        "hinge_embedding_loss", floating("hinge_embedding_loss", input), target
    )
    losses = x.where(sign != -1, 0) + (margin - x).clamp_min(0).where(sign != 1, 0)
    return cast(reduced(losses, reduction_of(size_average, reduce, reduction)), input.dtype)


@op(REAL, home="F", autocast=FULL)
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """For the cosine of two rows: 1 - cos where the target is 1, max(0, cos - margin) where -1."""
    op = "cosine_embedding_loss"
    shapes = [array_of(op, tensor).shape for tensor in (input1, input2, target)]
    if list(map(len, shapes)) not in ([1, 1, 0], [2, 2, 1]):
        raise RuntimeError(
            f"{op}: needs inputs [N, D] and a target [N], or [D] and [], but got "
            f"{list(map(list, shapes))}"
        )
    (x, y), dtype = promote_floats(
        op, *(t if t.is_floating_point() else t * 1.0 for t in (input1, input2))
    )
    lengths = [((t * t).sum(-1) + 1e-12).sqrt() for t in (x, y)]
    cos = (x * y).sum(-1) / lengths[0] / lengths[1]
    losses = (1 - cos).where(target == 1, 0) + (cos - margin).clamp_min(0).where(target == -1, 0)
    return cast(reduced(losses, reduction_of(size_average, reduce, reduction)), dtype)


@op(FLOATS, home="F", autocast=FULL)
def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """log(1 + exp(-target * input)), for a target of 1 or -1."""
    (x, sign), _ = promote_floats("soft_margin_loss", floating("soft_margin_loss", input), target)
    return cast(
        reduced(-logsigmoid(sign * x), reduction_of(size_average, reduce, reduction)), input.dtype
    )
