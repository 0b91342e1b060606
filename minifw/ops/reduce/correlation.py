"""Covariance and correlation, of variables in rows that are observed in columns."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minifw.autograd.errors import describe
from minifw.autograd.graph import widen
from minifw.core import dtypes
from minifw.core.dtypes import COMPLEX, FLOATS, INTEGERS, NUMBERS
from minifw.core.slips import warn
from minifw.ops.base.arguments import array_of, check_numeric
from minifw.ops.base.casting import cast
from minifw.ops.base.promotion import common_dtype
from minifw.ops.base.value_checks import require
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _variables(op: str, input: Tensor) -> tuple[Tensor, dtypes.dtype]:
    """The input as a matrix in the dtype to compute in, and the dtype of the result."""
    check_numeric(op, input)
    if input.ndim > 2:
        raise RuntimeError(f"{op}: takes at most 2 dimensions, but got {list(input.shape)}")
    dtype = common_dtype([input, 1.0])
    return widen(cast(input if input.ndim == 2 else input.reshape(1, input.numel()), dtype)), dtype


def _weights(
    name: str, given: Tensor | None, allowed: dtypes.DTypes, x: Tensor, dtype: dtypes.dtype
) -> Tensor:
    """A real weight for each observation."""
    if given is None:
        return x.new_ones(x.shape[1], dtype=dtype)
    if array_of("cov", given).ndim > 1 or given.numel() != x.shape[1] or given.dtype not in allowed:
        kind = "floats" if allowed is FLOATS else "integers"
        raise RuntimeError(f"cov: {name} must be {x.shape[1]} {kind}, but is {describe(given)}")
    require(given >= 0, f"cov: {name} must not be negative")
    return cast(given, dtype).reshape(x.shape[1])


@op(NUMBERS + COMPLEX, method=True)
def cov(
    input: Tensor,
    *,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """The covariances of the rows. One row gives a 0-d result.

    `fweights` says how often each column was observed, and `aweights` how much it counts.
    """
    x, dtype = _variables("cov", input)
    real = x.dtype if x.is_floating_point() else x[:0].abs().dtype
    if getattr(aweights, "dtype", None) is dtypes.float32:  # as in PyTorch, so are their sums
        real = dtypes.float32
    importance = _weights("aweights", aweights, FLOATS, x, real)
    weights = importance * _weights("fweights", fweights, INTEGERS, x, real)
    total = weights.sum()
    if fweights is None and aweights is None:
        if x.shape[1] <= correction:
            warn(f"cov: {x.shape[1]} observations leave no degrees of freedom")
    elif x.shape[1]:
        require(total != 0, "cov: the weights must not add up to zero")
    used = correction if aweights is None else correction * (weights * importance).sum() / total
    centred = x - (x * weights).sum(1, keepdim=True) / total
    products = centred @ (centred * weights).mH
    return cast(products / (total - used).clamp_min(0), dtype).squeeze()


@op(NUMBERS + COMPLEX, method=True)
def corrcoef(input: Tensor) -> Tensor:
    """Pearson's correlation coefficients of the rows. One row gives a 0-d result."""
    x, dtype = _variables("corrcoef", input)
    covariances = cov(x).reshape(len(x), len(x))
    spreads = covariances.diagonal().real.sqrt()
    ratios = covariances / spreads[:, None] / spreads
    # Rounding may take a ratio past 1. That is no reason for its gradient to vanish.
    bounded = ratios + (ratios.real.clamp(-1, 1) - ratios.real).detach()
    return cast(bounded, dtype).squeeze()
