"""Counting the values that fall into bins. A bin holds its left edge, and the last one both."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from minifw.autograd.graph import is_tensor, widen
from minifw.core import dtypes
from minifw.core.dtypes import FULL_FLOATS, NUMBERS
from minifw.ops.array.gathering import as_vector
from minifw.ops.array.indexing import steps
from minifw.ops.base.arguments import (
    Ints,
    check_least_rank,
    check_numeric,
    check_real,
    check_same_dtype,
    check_tensors,
    number_of,
)
from minifw.ops.base.casting import cast
from minifw.ops.base.value_checks import require
from minifw.ops.base.writing import add_at
from minifw.ops.reduce.searching import searchsorted
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Histogram(NamedTuple):
    """What `histogram` gives. For `histogramdd` the edges are a tuple, with one for each axis."""

    hist: Tensor
    bin_edges: Any


def _limits(
    op: str, x: Tensor, bins: int, given: Sequence[Any] | None, margin: float
) -> tuple[Tensor, Tensor]:
    """The outer edges: as given, or else the extremes. Equal ones move apart by the margin."""
    if operator.index(bins) < 1:
        raise RuntimeError(f"{op}: needs at least one bin, but got {bins}")
    if given is None and len(x):
        low, high = x.aminmax()
    else:
        low, high = (x.new_full((), number_of(op, "a limit", end)) for end in given or (0, 1))
    origin = "the values have none" if given is None else f"got {list(given)}"
    is_sound = low.isfinite() & high.isfinite() & (low <= high)
    require(is_sound, f"{op}: needs a finite range from low to high, but {origin}")
    apart = (low == high) * margin
    return low - apart, high + apart


def _tally(places: Tensor, inside: Tensor, size: int, weights: Tensor | None) -> Tensor:
    """Whatever is not inside goes into one more bin, which is cut off."""
    # In float32, a total would stop growing at 2^24 times the weight.
    terms = places.new_ones(()) if weights is None else weights.double()
    return add_at(terms.new_zeros(size + 1), (places.where(inside, size),), terms)[:size]


@op(NUMBERS, method=True, out=True)
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """The counts in equal bins from `min` to `max`, or over all values if these two are equal."""
    check_numeric("histc", input)
    check_real("histc", input)
    x = as_vector("histc", input).detach()
    x = widen(x) if x.is_floating_point() else x.double()
    low, high = _limits("histc", x, bins, None if min == max else (min, max), 1)
    places = ((x - low) * bins / (high - low)).long().clamp(0, bins - 1)
    return cast(_tally(places, (x >= low) & (x <= high), bins, None), input.dtype)


def _edges(op: str, x: Tensor, bins: int | Tensor, limits: Sequence[float] | None) -> Tensor:
    if is_tensor(bins):
        check_same_dtype(op, input=x, bins=bins)
        if bins.ndim != 1 or len(bins) < 2 or limits is not None:
            raise RuntimeError(
                f"{op}: edges must be a vector of two or more, and come without a range, but got "
                f"{list(bins.shape)} and range={limits}"
            )
        return bins.detach().clone()
    count = operator.index(bins)
    low, high = _limits(op, x, count, limits, 0.5)
    # Each edge is measured from the nearer end, so that both ends are exact.
    k, width = steps(x, count + 1), ((high - low) / count).double()
    edges = (low + k * width).where(k < (count + 1) // 2, high - (count - k) * width)
    return cast(edges, x.dtype)


def _histogram(
    op: str,
    points: Tensor,
    bins: Sequence[Any],
    limits: Sequence[float] | None,
    weight: Tensor | None,
    density: bool,
) -> Histogram:
    """The coordinates of each point lie along the last axis."""
    check_same_dtype(op, input=points, weight=weight)
    ndim, count = points.shape[-1], math.prod(points.shape[:-1])
    if points.dtype not in FULL_FLOATS:
        raise RuntimeError(f"{op}: needs float32 or float64, but got {points.dtype._name}")
    if len(bins) != ndim or (limits is not None and len(limits) != 2 * ndim):
        raise RuntimeError(
            f"{op}: needs bins, and two limits if any, for each of {ndim} dimensions, but got bins "
            f"for {len(bins)} and range={limits}"
        )
    if weight is not None and weight.shape != points.shape[:-1]:
        raise RuntimeError(
            f"{op}: weight must have shape {list(points.shape[:-1])}, not {list(weight.shape)}"
        )
    places, volumes = points.new_zeros(count, dtype=dtypes.int64), points.new_ones(())
    inside, all_edges = places == 0, []
    for k, x in enumerate(points.detach().reshape(count, ndim).unbind(1)):
        edges = _edges(op, x, bins[k], None if limits is None else limits[2 * k : 2 * k + 2])
        places = places * (len(edges) - 1) + searchsorted(edges[1:-1], x, right=True)
        inside = inside & (x >= edges[0]) & (x <= edges[-1])
        volumes = volumes[..., None] * edges.diff()
        all_edges.append(edges)
    weights = None if weight is None else weight.reshape(count)
    hist = cast(_tally(places, inside, volumes.numel(), weights), points.dtype).view(volumes.shape)
    return Histogram(hist / hist.sum() / volumes if density else hist, tuple(all_edges))


@op(FULL_FLOATS, method=True, out=True)
def histogram(
    input: Tensor,
    bins: int | Tensor = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram:
    """The total weight in each bin, and the edges. `bins` is the edges, or a number of equal bins.

    These span `range`, or else all values. With `density`, the result integrates to 1.
    """
    check_tensors("histogram", input)
    hist, (edges,) = _histogram("histogram", input[..., None], [bins], range, weight, density)
    return Histogram(hist, edges)


@op(FULL_FLOATS)
def histogramdd(
    input: Tensor,
    bins: Ints | Sequence[Tensor],
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram:
    """`histogram` of points whose coordinates lie along the last axis.

    `bins` may be given for each coordinate, and `range` lists the two limits of each in turn.
    """
    check_least_rank("histogramdd", input, 2)
    each = bins if isinstance(bins, Sequence) else [bins] * input.shape[-1]
    return _histogram("histogramdd", input, each, range, weight, density)
