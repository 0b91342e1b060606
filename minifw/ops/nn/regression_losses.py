"""Negative log-likelihoods of counts and of measurements."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from minifw.autograd.graph import is_tensor
from minifw.core.dtypes import FLOATS, NUMBERS
from minifw.ops.base.arguments import floats_of, number_of
from minifw.ops.base.autocast import FULL
from minifw.ops.base.casting import cast
from minifw.ops.base.promotion import promote_floats
from minifw.ops.base.value_checks import require
from minifw.ops.nn.losses import reduced, reduction_of
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


@op(NUMBERS, home="F", autocast=FULL)
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """rate - target * log(rate), where the input is log(rate), or without `log_input` the rate.

    `full` adds Stirling's approximation of log(target!) where the target is above 1.
    """
    (x, y), dtype = promote_floats("poisson_nll_loss", input, target, takes_integers=True)
    losses = x.exp() - y * x if log_input else x - y * (x + eps).log()
    if full:
        n = y.clamp_min(1)  # log(0) would give NaN gradients even where it is not chosen
        losses = losses + (n * n.log() - n + 0.5 * (2 * math.pi * n).log()).where(y > 1, 0)
    return cast(reduced(losses, reduction_of(size_average, reduce, reduction)), dtype)


@op(FLOATS, home="F", autocast=FULL)
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """(log(var) + (input - target) ** 2 / var) / 2, and with `full` the constant log(2π) / 2.

    `var` is a number, or has the input's shape, without its last axis or with one size of 1. It
    counts as `eps` at least, and gets its gradient even then.
    """
    op, shape = "gaussian_nll_loss", floats_of("gaussian_nll_loss", input).shape
    if not is_tensor(var):
        var = input.new_full((), number_of(op, "var", var)).expand(shape)
    elif shape and var.shape == shape[:-1]:
        var = var[..., None]
    if var.ndim != len(shape) or [
        n for n, m in zip(var.shape, shape, strict=True) if n != m
    ] not in ([], [1]):
        raise ValueError(
            f"{op}: var {list(var.shape)} must have the input's shape {list(shape)}, without its "
            "last axis or with one size of 1"
        )
    require(~(var < 0), f"{op}: var has negative entries", ValueError)
    (x, y, var), dtype = promote_floats(op, input, target, var)
    var = var + (eps - var.detach()).relu()
    losses = 0.5 * (var.log() + (x - y) ** 2 / var + (math.log(2 * math.pi) if full else 0))
    return cast(reduced(losses, reduction_of(None, None, reduction)), dtype)
