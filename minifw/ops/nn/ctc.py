"""Connectionist temporal classification: the likelihood of labels that are not aligned in time.

A target of L labels has 2L + 1 states: its labels, with blanks between and around them. At each
step a path stays, moves on by one state, or skips a blank between two different labels. The
recursion over time takes all states of all samples at once, in float64, as its logarithms grow with
the length while the gradient lies in their differences.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import Value, is_tensor, widen
from minifw.autograd.op import Op
from minifw.backends.arrays import Array, Shape
from minifw.core import dtypes
from minifw.core.dtypes import FLOATS
from minifw.ops.array.creation import arange, tensor
from minifw.ops.array.indexing import ALL, Index
from minifw.ops.array.joining import cat, stack
from minifw.ops.array.padding import pad
from minifw.ops.base.arguments import array_of, floats_of, ints_of
from minifw.ops.base.autocast import FULL
from minifw.ops.base.casting import cast
from minifw.ops.base.elementwise import choose
from minifw.ops.base.value_checks import in_range
from minifw.ops.math.unary import Exp
from minifw.ops.nn.losses import reduced, reduction_of
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


# The logarithm of a chance of zero. With -inf, the gradients would be NaN.
_NEVER = -1e100


class Arrivals(Op):
    """The log of the total chance of the three ways into a state."""

    def forward(self, stay: Array, move: Array, skip: Array) -> Array:
        peak = np.maximum(np.maximum(stay, move), skip)
        # The floor changes no sum, and keeps `exp` off its slow path for underflow.
        return peak + np.log(sum(np.exp(np.maximum(x - peak, -50)) for x in (stay, move, skip)))

    def backward_stay(self, grad: Value, stay: Value, output: Value) -> Value:
        return grad * Exp.on(stay - output)

    def backward_move(self, grad: Value, move: Value, output: Value) -> Value:
        return grad * Exp.on(move - output)

    def backward_skip(self, grad: Value, skip: Value, output: Value) -> Value:
        return grad * Exp.on(skip - output)


class AsIfOfLogits(Op):
    """The losses as they are. It adds exp(log_probs) to the gradient, as PyTorch does.

    That makes it the gradient for the logits, which `log_softmax` then passes on unchanged.
    """

    def forward(self, losses: Array, log_probs: Array, counted: Array) -> Array:
        return losses.copy()

    def backward_losses(self, grad: Value) -> Value:
        return grad

    def backward_log_probs(self, grad: Value, log_probs: Value, counted: Value) -> Value:
        return choose(counted[..., None], grad[:, None] * Exp.on(widen(log_probs)), 0)


def _lengths(name: str, given: Tensor | Sequence[int], batch: int, most: int) -> Shape:
    lengths = ints_of("ctc_loss", [given.flatten().tolist() if is_tensor(given) else given])
    if len(lengths) != batch or not all(0 <= length <= most for length in lengths):
        raise RuntimeError(
            f"ctc_loss: {name} needs {batch} values from 0 to {most}, but is {list(lengths)}"
        )
    return lengths


def _states(targets: Tensor, lengths: Tensor, longest: int, blank: int) -> Tensor:
    """The class of each state, as [states, batch]. A short target is filled up with blanks."""
    places = arange(longest, device=targets.device)[:, None]
    if targets.ndim == 1:
        labels = targets[(lengths.cumsum(0) - lengths + places).clamp_max(len(targets) - 1)]
    else:
        labels = targets[:, :longest].T
    states = lengths.new_full((2 * longest + 1, len(lengths)), blank)
    states[1::2] = labels.long().masked_fill(places >= lengths, blank)
    return states


def _forward_variables(emissions: Tensor, states: Tensor) -> Tensor:
    """The log-chance of being in each state, before the first step and after each."""
    repeated = states == states.roll(2, 0)  # which is true of every blank
    barred = emissions.new_zeros(states.shape).masked_fill(repeated, _NEVER)
    nowhere = emissions.new_full((2, states.shape[1]), _NEVER)
    chances = [pad(barred.new_zeros(1, states.shape[1]), (0, 0, 0, len(states) - 1), value=_NEVER)]
    for emitted in emissions:
        before = cat([nowhere, chances[-1]])
        chances.append(Arrivals.apply(before[2:], before[1:-1], before[:-2] + barred) + emitted)
    return stack(chances)


@op(FLOATS, home="F", autocast=FULL)
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-chance that a path through log_probs [time, batch, classes] spells the target.

    `targets` is [batch, labels], or all of them end to end. A mean first divides each loss by its
    target's length. A target that no path spells has no gradient, and a loss of inf, or with
    `zero_infinity` of 0. The lengths are read by the host, so they are best kept there.
    """
    op, reduction = "ctc_loss", reduction_of(None, None, reduction)
    x = log_probs[:, None] if floats_of(op, log_probs).ndim == 2 else log_probs
    given = array_of(op, targets).shape
    if (
        x.ndim != 3
        or not 0 <= blank < x.shape[2]
        or not given
        or given[:-1] not in ((), x.shape[1:2])
    ):
        raise RuntimeError(
            f"{op}: needs log_probs [time, batch, classes] with class {blank} for the blank, and "
            f"targets [batch, labels] or [labels], but got {list(x.shape)} and {list(given)}"
        )
    (steps, batch, classes), device = x.shape, x.device
    durations = _lengths("input_lengths", input_lengths, batch, steps)
    counts = _lengths("target_lengths", target_lengths, batch, given[-1])
    if len(given) == 1 and x is log_probs and sum(counts) != given[0]:
        raise RuntimeError(f"{op}: target_lengths sum to {sum(counts)}, but {given[0]} are given")
    ends, lengths = tensor([durations, counts], dtype=dtypes.int64, device=device)
    states = _states(targets.to(device), lengths, max(counts, default=0), blank)
    states = in_range(states, 0, classes, f"{op}: label {{}} is not among {classes} classes")

    samples, running = arange(batch, device=device), arange(steps, device=device)[:, None] < ends
    emissions = Index.apply(x[: max(durations, default=0)], ALL, samples, states).double()
    emissions = emissions.clamp_min(_NEVER).masked_fill(~running[: len(emissions), None], 0)
    chances = _forward_variables(emissions, states)
    # A path ends on the last label, if there is one, or on the blank after it.
    on_blank, on_label = Index.apply(
        chances, ends, stack([2 * lengths, (2 * lengths - 1).relu()]), samples
    )
    losses = -on_blank.logaddexp(on_label.masked_fill(lengths == 0, _NEVER))
    impossible = losses > -_NEVER / 2
    losses = cast(losses, dtypes.promote_types(x.dtype, dtypes.float32))
    losses = AsIfOfLogits.apply(losses, x, running)
    losses = losses.masked_fill(impossible, 0 if zero_infinity else math.inf)
    losses = losses / lengths.clamp_min(1) if reduction == "mean" else losses
    return cast(reduced(losses if x is log_probs else losses[0], reduction), x.dtype)


@op(name="ctc_loss", autocast=FULL)
def plain_ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: int = 1,
    zero_infinity: bool = False,
) -> Tensor:
    """`nn.functional.ctc_loss`, where `reduction` is 0 for none, 1 for the mean, 2 for the sum."""
    name = {0: "none", 1: "mean", 2: "sum"}.get(reduction, str(reduction))
    return ctc_loss(log_probs, targets, input_lengths, target_lengths, blank, name, zero_infinity)
