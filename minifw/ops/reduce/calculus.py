"""Integrals and derivatives of functions that are given by samples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from minifw.autograd.graph import is_tensor, widen
from minifw.core import dtypes
from minifw.core.dtypes import COMPLEX, NUMBERS
from minifw.ops.array.indexing import ALL
from minifw.ops.array.joining import cat
from minifw.ops.base.arguments import Dims, Operand, axes_of, axis_of, check_numeric, number_of
from minifw.ops.base.casting import cast
from minifw.ops.base.promotion import common_dtype
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _doubled_areas(
    op: str, y: Tensor, x: Tensor | None, dx: float | None, dim: int
) -> tuple[Tensor, int, dtypes.dtype]:
    """Twice the area of each trapezoid; the axis along which they lie; and the result's dtype."""
    for given in (y,) if x is None else (y, x):
        check_numeric(op, given)
    if x is not None and dx is not None:
        raise TypeError(f"{op}: takes either x or dx, but got both")
    if not y.ndim:
        raise IndexError(f"{op}: cannot be applied to a 0-dim tensor")
    axis = axis_of(op, dim, y.ndim) - y.ndim  # from the end, which broadcasting leaves alone
    after, dtype = [ALL] * (-1 - axis), common_dtype([y, 1.0] if x is None else [y, x, 1.0])
    y = widen(cast(y, dtype))
    heights = y[..., :-1, *after] + y[..., 1:, *after]
    if x is None:
        return heights * (1 if dx is None else number_of(op, "dx", dx)), axis, dtype
    points = x[:, *[None] * len(after)] if x.ndim == 1 else x
    if points.ndim < -axis or (x.ndim == 1 and len(x) != y.shape[axis]):
        raise RuntimeError(
            f"{op}: x {list(x.shape)} needs a value for each sample along dim {dim} of y "
            f"{list(y.shape)}"
        )
    widths = (points.long() if x.dtype in dtypes.INTEGERS else widen(points)).diff(dim=axis)
    return heights * widths, axis, dtype


@op(NUMBERS + COMPLEX, aliases="trapz")
def trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1
) -> Tensor:
    """The integral along `dim` by the trapezoidal rule, for samples at `x`, or `dx` (1) apart."""
    areas, axis, dtype = _doubled_areas("trapezoid", y, x, dx, dim)
    return cast(areas.sum(axis) / 2, dtype)


@op(NUMBERS + COMPLEX)
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1
) -> Tensor:
    """`trapezoid` up to each sample after the first."""
    areas, axis, dtype = _doubled_areas("cumulative_trapezoid", y, x, dx, dim)
    return cast(areas.cumsum(axis) / 2, dtype)


def _slopes(y: Tensor, spacing: Any, edge_order: int) -> Tensor:
    """Along the last axis, the slope of the parabola through each sample and its neighbours."""
    if is_tensor(spacing) and spacing.ndim:
        if spacing.shape != y.shape[-1:]:
            raise RuntimeError(
                f"gradient: needs {y.shape[-1]} coordinates, but got shape {list(spacing.shape)}"
            )
        widths = widen(spacing).diff()
        share = widths[:-1] / (widths[:-1] + widths[1:])  # that of the left of two intervals
        first, last = share[:1], 1 - share[-1:]
    else:
        widths, share, first, last = spacing, 0.5, 0.5, 0.5
    chords = y.diff() / widths
    left, right = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        left = left + first * (left - chords[..., 1:2])
        right = right + last * (right - chords[..., -2:-1])
    return cat([left, chords[..., :-1] * (1 - share) + chords[..., 1:] * share, right], -1)


@op(NUMBERS + COMPLEX)
def gradient(
    input: Tensor,
    *,
    spacing: Operand | Sequence[Operand] | None = None,
    dim: Dims = None,
    edge_order: int = 1,
) -> tuple[Tensor, ...]:
    """The derivative along each of `dim`, by central differences, and one-sided ones at the edges.

    `spacing` is the distance of the samples; or for each dim, that or a vector of coordinates.
    """
    check_numeric("gradient", input)
    axes = axes_of("gradient", dim, input.ndim)
    spacings = (
        spacing
        if isinstance(spacing, Sequence)
        else [1 if spacing is None else spacing] * len(axes)
    )
    if len(spacings) != len(axes):
        raise RuntimeError(f"gradient: got {len(spacings)} spacings for {len(axes)} dimensions")
    if edge_order not in (1, 2) or any(input.shape[axis] <= edge_order for axis in axes):
        raise RuntimeError(
            "gradient: needs an edge_order of 1 or 2, and more samples than that along each dim, "
            f"but got {edge_order} and {list(input.shape)}"
        )
    results = []
    for axis, step in zip(axes, spacings, strict=True):
        dtype = common_dtype([input, step, 1.0])
        slopes = _slopes(widen(cast(input, dtype)).movedim(axis, -1), step, edge_order)
        results.append(cast(slopes.movedim(-1, axis), dtype).contiguous())
    return tuple(results)
