"""Dropout, of single elements and of whole channels."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import Value, widen
from minifw.backends.arrays import Array, is_half
from minifw.backends.dispatch import widens_halves
from minifw.core import dtypes
from minifw.core.dtypes import FLOATS
from minifw.core.slips import warn
from minifw.ops.array.creation import empty_like
from minifw.ops.base.arguments import array_of, floating, floats_of
from minifw.ops.base.casting import cast
from minifw.ops.base.elementwise import Elementwise, unary
from minifw.ops.base.overwriting import overwrite
from minifw.ops.random import RandomDraw
from minifw.ops.registry import op
from minifw.random import stream_for

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Dropout(Elementwise):
    accepts = FLOATS

    def forward(self, x: Array, keep: Array, scale: float) -> Array:
        return x * keep * scale

    def backward(self, grad: Value, keep: Value, scale: float) -> Value:
        return Dropout.on(grad, keep, scale)


def survivors(op: str, blank: Tensor, p: float) -> Tensor:
    """A bool tensor like `blank`, whose elements are False with probability `p`."""
    stream = stream_for(op, blank.device, None)
    return RandomDraw.apply(blank, stream, lambda stream, count: stream.coins(count, 1 - p))


def _drop(
    op: str, input: Tensor, p: float, training: bool, inplace: bool, axes: int | None = None
) -> Tensor:
    """Toss a coin for each element, or for each position along that many leading axes."""
    if not 0 <= p <= 1:
        raise ValueError(f"{op}: the probability has to be between 0 and 1, but got {p}")
    shape = array_of(op, input).shape
    if not training or p == 0 or 0 in shape:
        return input
    floats_of(op, input)
    if p == 1:  # which leaves the random stream where it is
        return input.mul_(0.0) if inplace else input * 0.0
    if axes is None:
        coins = empty_like(input, dtype=dtypes.bool)
    else:
        coins = input.new_empty(shape[:axes] + (1,) * (len(shape) - axes), dtype=dtypes.bool)
    # As in PyTorch, the scale is rounded to the input's dtype, unless the kernel works in float32.
    exact = input.is_cuda and is_half(input._array) and widens_halves("dropout", input._array)
    one = np.ones(1, np.float32 if exact else input._array.dtype)
    scale = float((widen(one) / (1 - p)).astype(one.dtype)[0])
    keep = survivors(op, coins, p)
    masked = functools.partial(unary, Dropout)
    return (
        overwrite(f"{op}_", masked, input, keep, scale) if inplace else masked(input, keep, scale)
    )


@op(FLOATS, home="F")
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero each element with probability `p` and scale the rest by 1 / (1 - p)."""
    return _drop("dropout", input, p, training, inplace)


@op(name="dropout")
def plain_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.dropout` without defaults, and with `train` for `training`."""
    return _drop("dropout", input, p, train, False)


def _rank(op: str, input: Tensor, *allowed: int) -> int:
    shape = array_of(op, input).shape
    if len(shape) not in allowed:
        ranks = " or ".join(f"{rank}-D" for rank in allowed)
        raise RuntimeError(f"{op}: needs a {ranks} input, but got {list(shape)}")
    return len(shape)


@op(home="F")
def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of [batch, channels, length], or of one such sample."""
    return _drop("dropout1d", input, p, training, inplace, _rank("dropout1d", input, 2, 3) - 1)


@op(home="F")
def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of [batch, channels, ...]. The first axis is always the batch."""
    if (rank := _rank("dropout2d", input, 2, 3, 4, 5)) != 4:
        warn(f"dropout2d: got {rank} axes, not 4, and takes the first for the batch")
    return _drop("dropout2d", input, p, training, inplace, 2)


@op(home="F")
def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of [batch, channels, D, H, W], or of one such sample."""
    return _drop("dropout3d", input, p, training, inplace, _rank("dropout3d", input, 4, 5) - 3)


_SELU_FLOOR = -1.7580993408473766  # what `selu` tends to, far below zero


def _drop_to_floor(
    op: str, input: Tensor, p: float, training: bool, inplace: bool, axes: int | None = None
) -> Tensor:
    """`_drop` as seen from SELU's floor, scaled so that a mean of 0 and a variance of 1 stay."""
    if not (training and 0 < p < 1):
        return _drop(op, input, p, training, inplace, axes)
    if inplace:
        return overwrite(
            f"{op}_", functools.partial(_drop_to_floor, op), input, p, True, False, axes
        )
    heights = _drop(op, widen(floating(op, input)) - _SELU_FLOOR, p, True, False, axes)
    scale = ((1 - p) / (1 + p * _SELU_FLOOR**2)) ** 0.5
    return cast((heights + _SELU_FLOOR) * scale, input.dtype)


@op(FLOATS, home="F")
def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """The `dropout` that goes with `selu`: it keeps a mean of 0 and a variance of 1."""
    return _drop_to_floor("alpha_dropout", input, p, training, inplace)


@op(home="F")
def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """`alpha_dropout` of whole channels of [batch, channels, ...]."""
    op = "feature_alpha_dropout"
    if array_of(op, input).ndim < 2 and training:
        raise RuntimeError(f"{op}: needs [batch, channels, ...], but got {list(input.shape)}")
    return _drop_to_floor(op, input, p, training, inplace, 2)
