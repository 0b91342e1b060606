"""The values that stand at given ranks once a tensor is sorted."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import is_tensor, widen
from minifw.autograd.op import Op
from minifw.backends.arrays import Array, Shape, is_host
from minifw.core import dtypes
from minifw.core.dtypes import FULL_FLOATS, NUMBERS
from minifw.ops.array.gathering import take_along
from minifw.ops.base.arguments import Operand, array_of, check_choice, check_numeric, number_of
from minifw.ops.base.autocast import FULL_ON_CPU
from minifw.ops.base.casting import cast
from minifw.ops.base.value_checks import require
from minifw.ops.reduce.reductions import Amax, nonempty_axes
from minifw.ops.reduce.sorting import Argsort, Found, found_at, sort
from minifw.ops.registry import op, variant

if TYPE_CHECKING:
    from minifw._tensor import Tensor

_ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "round"}


def _axis_and_size(op: str, input: Tensor, dim: int) -> tuple[int, int]:
    check_numeric(op, input)
    axes = nonempty_axes(op, input, dim)
    return (axes[0], input.shape[axes[0]]) if axes else (0, 1)


@op(NUMBERS, method=True, out=True)
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Found:
    """The k-th smallest value along `dim`, counting from 1, and where it came from."""
    axis, size = _axis_and_size("kthvalue", input, dim)
    if not 1 <= k <= size:
        raise RuntimeError(f"kthvalue: k={k} is out of range for dim {dim} of {list(input.shape)}")
    indices = Argsort.apply(input, axis, False, slice(k - 1, k))
    return found_at(input, axis, indices, keepdim)


class Median(Amax):
    """Hands on a value that was found in x, so that the elements equal to it share the gradient."""

    def forward(self, x: Array, axes: Shape, value: Array) -> Array:
        return value


class AtRank(Op):
    """The value at a rank in a vector. On the host it spares the positions of an `Argsort`."""

    def forward(self, x: Array, rank: Array) -> Array:
        values = widen(x)
        found = np.sort(values)[rank] if is_host(x) else values[np.argsort(values)[rank]]
        return found.astype(x.dtype, copy=False).reshape(())


def _middle_rank(op: str, x: Tensor, axis: int, size: int) -> Tensor:
    numbers = (x == x).sum(axis, keepdim=True)  # the NaNs are sorted after these
    rank = (numbers - 1).clamp_min(0) // 2
    return rank.where(numbers == size, numbers) if op == "median" else rank


@variant(
    op(NUMBERS, method=True, out=True),
    "median",
    doc="The middle value, or the lower of two; with a dim, (values, indices) along it.",
)
@variant(
    op(NUMBERS, method=True, out=True),
    "nanmedian",
    doc="`median` of the elements that are not NaN.",
)
def _median(op: str, input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        if not array_of(op, input).size and input.is_floating_point():
            return input.sum() + math.nan
        axes, flat = nonempty_axes(op, input, None), input.detach().reshape(-1)
        value = AtRank.apply(flat, _middle_rank(op, flat, *_axis_and_size(op, flat, 0)))
        return Median.apply(input, axes, value)
    axis, size = _axis_and_size(op, input, dim)
    indices = Argsort.apply(input, axis, False, _middle_rank(op, input, axis, size))
    return found_at(input, axis, indices, keepdim)


def _fractions(op: str, input: Tensor, q: Operand) -> Tensor:
    complaint = f"{op}: q must be in the range [0, 1]"
    if not is_tensor(q):
        if not 0 <= (number := number_of(op, "q", q)) <= 1:
            raise RuntimeError(f"{complaint}, but is {q}")
        return input.new_full((), number)
    if q.ndim > 1 or q.dtype is not input.dtype or q.device != input.device:
        raise RuntimeError(
            f"{op}: q must be a {input.dtype._name} scalar or vector on {input.device}, like the "
            f"input, but is {q.dtype._name} {list(q.shape)} on {q.device}"
        )
    require((q >= 0) & (q <= 1), complaint)
    return q


@variant(
    op(FULL_FLOATS, method=True, out=True, autocast=FULL_ON_CPU),
    "quantile",
    doc="""The value a fraction q of the way through the sorted elements; a vector q adds axis 0.

    Between two elements it is `"linear"`, `"lower"`, `"higher"`, `"nearest"` or `"midpoint"`.
    """,
)
@variant(
    op(FULL_FLOATS, method=True, out=True, autocast=FULL_ON_CPU),
    "nanquantile",
    doc="`quantile` of the elements that are not NaN.",
)
def _quantile(
    op: str,
    input: Tensor,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    if not array_of(op, input).size or input.dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(
            f"{op}: needs a float32 or float64 tensor that is not empty, but got "
            f"{input.dtype._name} {list(input.shape)}"
        )
    check_choice(op, "interpolation", interpolation, ("linear", "midpoint", *_ROUNDINGS))
    axes, fractions = nonempty_axes(op, input, dim), _fractions(op, input, q)
    rows = input.reshape(-1) if dim is None or not axes else input.movedim(dim, -1)
    ordered, size = sort(rows).values, rows.shape[-1]

    def at(ranks: Tensor) -> Tensor:
        # A GPU reports a bad q later, and must stay within its memory until then.
        return take_along(ordered, rows.ndim - 1, cast(ranks, dtypes.int64).clamp(0, size - 1))

    numbers = (rows == rows).sum(-1, keepdim=True)
    # Beyond 2^24, float32 cannot tell neighbouring ranks apart.
    wide = cast(fractions, dtypes.float64) if size > 1 << 24 else fractions
    ranks = wide.reshape(-1) * (numbers - 1).clamp_min(0)
    if op == "quantile":
        ranks = ranks.masked_fill(numbers < size, size - 1)
    if interpolation in _ROUNDINGS:
        result = at(getattr(ranks, _ROUNDINGS[interpolation])())
    else:
        below = ranks.detach().floor()
        weight = cast(ranks - below, input.dtype) if interpolation == "linear" else 0.5
        result = at(below).lerp(at(ranks.ceil()), weight)
    kept = [1 if k in axes else n for k, n in enumerate(input.shape) if keepdim or k not in axes]
    return result.movedim(-1, 0).reshape([*fractions.shape, *kept]).contiguous()
