"""Reductions over consecutive runs of slices."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from minifw.autograd.errors import describe
from minifw.autograd.graph import widen
from minifw.core.dtypes import FLOATS
from minifw.ops.array.indexing import ALL, steps
from minifw.ops.array.padding import pad
from minifw.ops.base.arguments import array_of, axis_of, floats_of
from minifw.ops.base.casting import cast
from minifw.ops.base.value_checks import require
from minifw.ops.reduce.searching import searchsorted
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


# For each reduction: what `scatter_reduce` does for it, and the value that it starts from.
_REDUCTIONS = {
    "sum": ("sum", 0.0), "mean": ("sum", 0.0), "prod": ("prod", 1.0),
    "max": ("amax", -math.inf), "min": ("amin", math.inf),
}  # fmt: skip


def _bounds(
    data: Tensor, axis: int, lengths: Tensor | None, offsets: Tensor | None, unsafe: bool
) -> Tensor:
    """Where each segment starts, and then where the last one ends."""
    given = lengths if offsets is None else offsets
    if given is None:
        raise RuntimeError("segment_reduce: needs either lengths or offsets")
    kind = array_of("segment_reduce", given).dtype.kind
    if kind != "i" or given.ndim != axis + 1 or given.shape[:-1] != data.shape[:axis]:
        raise RuntimeError(
            f"segment_reduce: needs a row of integers for each of the {list(data.shape[:axis])} "
            f"places before axis {axis} of the data, but got {describe(given)}"
        )
    if offsets is not None:
        return offsets
    if not unsafe:
        size = data.shape[axis]
        require(given >= 0, "segment_reduce: lengths must not be negative")
        require(given.sum(-1) == size, f"segment_reduce: lengths must add up to the size {size}")
    return pad(given.cumsum(-1), (1, 0))


@op(FLOATS)
def segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Tensor:
    """The sum, mean, prod, max or min of each segment along `axis`, starting from `initial`.

    The segments have the given `lengths`, or lie between `offsets`. `unsafe` skips checking those.
    """
    axis = axis_of("segment_reduce", axis, floats_of("segment_reduce", data).ndim)
    if reduce not in _REDUCTIONS or not data.ndim:
        raise RuntimeError(
            f"segment_reduce: needs data with an axis, and one of {list(_REDUCTIONS)}, but got "
            f"{list(data.shape)} and {reduce!r}"
        )
    (how, start), bounds = _REDUCTIONS[reduce], _bounds(data, axis, lengths, offsets, unsafe)
    # What lies before the first segment or after the last goes into two more, which are cut off.
    places = steps(data, data.shape[axis]).expand(data.shape[: axis + 1])
    rest, x = (..., *[None] * (data.ndim - axis - 1)), widen(data)
    segments = searchsorted(bounds, places, right=True)[rest].expand_as(data)
    shape = (*data.shape[:axis], bounds.shape[-1] + 1, *data.shape[axis + 1 :])
    starts = x.new_full(shape, start if initial is None else initial)
    result = starts.scatter_reduce_(axis, segments, x, how)[*[ALL] * axis, 1:-1].contiguous()
    if reduce == "mean":
        counts = bounds.diff()[rest]
        result = result / counts.clamp_min(1)
        result = result.masked_fill(counts == 0, math.nan) if initial is None else result
    return cast(result, data.dtype)
