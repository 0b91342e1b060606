"""Reading images and volumes at the places that a grid names, as spatial transformers do.

A grid's last axis is (x, y) or (x, y, z): the spatial axes from last to first, each from -1 to 1.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from minifw.autograd.graph import widen
from minifw.core.dtypes import FLOATS
from minifw.ops.array.creation import arange, linspace
from minifw.ops.array.joining import stack
from minifw.ops.array.padding import pad
from minifw.ops.base.arguments import check_same_dtype, floating, floats_of, ints_of
from minifw.ops.base.autocast import FULL
from minifw.ops.base.casting import cast
from minifw.ops.linalg.sparse_products import WeightedRows
from minifw.ops.math.unary import Zeros
from minifw.ops.nn.activation import hardtanh
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


_MODES, _PADDING_MODES = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")


def _brought_inside(x: Tensor, size: int, padding_mode: str, align_corners: bool) -> Tensor:
    """Places along an axis, in pixels, moved to where the padding has its values from."""
    edge, period = (0, 2 * size - 2) if align_corners else (-0.5, 2 * size)
    if padding_mode == "reflection" and period:
        phase = (x - edge).abs() % period
        x = phase.minimum(period - phase) + edge
    # Unlike `clamp`, it passes no gradient on the border itself, and nor does PyTorch.
    return x if padding_mode == "zeros" else hardtanh(x, 0, size - 1)


def _cubic_weights(t: Tensor) -> list[Tensor]:
    """Keys' filter with a = -0.75, for the four pixels around the fraction t."""
    s = 1 - t
    near = [(1.25 * d - 2.25) * d * d + 1 for d in (t, s)]
    return [-0.75 * t * s * s, *near, -0.75 * s * t * t]


def _taps(
    places: Tensor, size: int, mode: str, padding_mode: str, align_corners: bool
) -> tuple[Tensor, Tensor]:
    """Along one axis, the pixels [taps, points] that each point reads, and their weights."""
    x = (places + 1) * ((size - 1) / 2) if align_corners else (places + 1) * (size / 2) - 0.5
    if mode != "bicubic":
        x = _brought_inside(x, size, padding_mode, align_corners)
    if mode == "nearest":
        return x.detach().round()[None], Zeros.apply(x)[None] + 1
    left = x.detach().floor()
    t = x - left
    if mode == "bilinear":
        return stack([left, left + 1]), stack([1 - t, t])
    pixels = left + arange(-1, 3, device=x.device)[:, None]
    return _brought_inside(pixels, size, padding_mode, align_corners), stack(_cubic_weights(t))


@op(FLOATS, home="F", autocast=FULL)
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """The input [N, C, H, W] interpolated at the points of a grid [N, h, w, 2]; likewise in 3-D.

    The modes are bilinear, nearest, and for images bicubic. Outside the input lie zeros, its
    border, or its reflection. With `align_corners`, -1 and 1 are the centres of the corner pixels,
    and not their outer edges.
    """
    op = "grid_sample"
    if mode not in _MODES or padding_mode not in _PADDING_MODES:
        raise ValueError(
            f"{op}: needs a mode of {_MODES} and a padding_mode of {_PADDING_MODES}, but got "
            f"{mode!r} and {padding_mode!r}"
        )
    check_same_dtype(op, input=input, grid=grid)
    shape, rank = floats_of(op, input).shape, input.ndim - 2
    known = rank == 2 or (rank == 3 and mode != "bicubic")
    if not known or 0 in shape[2:] or grid.shape != (shape[0], *grid.shape[1 : rank + 1], rank):
        raise RuntimeError(
            f"{op}: needs an input [N, C, H, W] with pixels and a grid [N, h, w, 2], or unless "
            f"bicubic [N, C, D, H, W] and [N, d, h, w, 3], but got {list(shape)} and "
            f"{list(grid.shape)}"
        )
    # The table has a row for each pixel, and a frame of zeros for all that lies outside.
    table = pad(input.movedim(1, -1), (0, 0) + (1, 1) * rank).contiguous().flatten(0, -2)
    places = widen(grid).flatten(0, -2)
    points = arange(len(places), device=grid.device)
    rows, weights = points // max(math.prod(grid.shape[1:-1]), 1), places.new_ones(())
    for axis, size in enumerate(shape[2:]):  # each puts an axis of taps before the points
        pixels, shares = _taps(places[:, -1 - axis], size, mode, padding_mode, bool(align_corners))
        framed = pixels.nan_to_num(-1).clamp(-1, size).long() + 1
        rows = rows.unsqueeze(-2) * (size + 2) + framed
        weights = weights.unsqueeze(-2) * shares if axis else shares
    targets = points.expand(rows.shape).flatten()
    values = WeightedRows.apply(table, weights.flatten(), rows.flatten(), targets, len(points))
    return cast(values, input.dtype).reshape(*grid.shape[:-1], shape[1]).movedim(-1, 1).contiguous()


@op(FLOATS, home="F", autocast=FULL)
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that maps each pixel of an output of `size` through theta.

    theta is [N, 2, 3] for a size [N, C, H, W], and [N, 3, 4] for [N, C, D, H, W].
    """
    size, matrices = ints_of("affine_grid", [size]), widen(floating("affine_grid", theta))
    rank = len(size) - 2
    if rank not in (2, 3) or min(size) < 1 or theta.shape != (size[0], rank, rank + 1):
        raise ValueError(
            "affine_grid: needs theta [N, 2, 3] for a positive size [N, C, H, W], or [N, 3, 4] "
            f"for [N, C, D, H, W], but got {list(theta.shape)} and {list(size)}"
        )
    coordinates = []
    for axis, count in enumerate(reversed(size[2:])):
        end = (count - 1) / (max(count - 1, 1) if align_corners else count)
        centres = linspace(-end, end, count, dtype=matrices.dtype, device=theta.device)
        coordinates.append(centres.reshape(count, *[1] * axis).expand(size[2:]))
    points = stack([*coordinates, matrices.new_ones(size[2:])], -1).flatten(0, -2)
    return cast(points @ matrices.mT, theta.dtype).reshape(size[0], *size[2:], rank)
