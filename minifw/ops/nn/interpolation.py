"""Resizing signals, images and volumes, one axis at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from minifw.autograd.graph import Value, widen
from minifw.autograd.op import LinearOp
from minifw.backends import kernels
from minifw.backends.arrays import Array, Shape
from minifw.core import dtypes
from minifw.core.dtypes import FLOATS
from minifw.core.layout import suggested_format
from minifw.ops.base.arguments import Ints, array_of, check_choice, floating, ints_of, number_of
from minifw.ops.base.autocast import FULL_ON_GPU
from minifw.ops.base.casting import cast
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


# For each mode: its filter, and the numbers of spatial axes that it takes.
_MODES = {
    "nearest": ("nearest", (1, 2, 3)),
    "nearest-exact": ("nearest-exact", (1, 2, 3)),
    "area": ("area", (1, 2, 3)),
    "linear": ("linear", (1,)),
    "bilinear": ("linear", (2,)),
    "trilinear": ("linear", (3,)),
    "bicubic": ("cubic", (2,)),
    "lanczos": ("lanczos", (2,)),
}


class Resample(LinearOp):
    def forward(self, x: Array, axis: int, resizing: kernels.Resizing, transposed: bool) -> Array:
        return kernels.resample(x, axis, resizing, transposed)

    def backward(
        self, grad: Value, axis: int, resizing: kernels.Resizing, transposed: bool
    ) -> Value:
        return Resample.on(grad, axis, resizing, not transposed)


def _filter_of(mode: str, shape: Shape, align_corners: bool | None, antialias: bool) -> str:
    check_choice("interpolate", "mode", mode, _MODES, NotImplementedError)
    filter, ranks = _MODES[mode]
    if len(shape) - 2 not in ranks:
        raise NotImplementedError(
            f"interpolate: mode {mode!r} needs a batch, channels and "
            f"{' or '.join(map(str, ranks))} more axes, but the input is {list(shape)}"
        )
    if align_corners is not None and filter in ("nearest", "nearest-exact", "area"):
        raise ValueError(f"interpolate: align_corners cannot be set with mode {mode!r}")
    if antialias and ranks != (2,):
        raise ValueError(f"interpolate: antialias cannot be set with mode {mode!r}")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("interpolate: mode 'lanczos' needs antialias=True, and no align_corners")
    return filter


def _sizes_and_steps(
    sizes: Shape, size: Ints | None, scale_factor: float | Sequence[float] | None, recompute: bool
) -> tuple[Shape, list[float]]:
    """The new spatial sizes, and how far apart in the input the outputs lie along each axis."""
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: needs either size or scale_factor, and not both")
    if size is not None and recompute:
        raise ValueError("interpolate: recompute_scale_factor has no meaning with a size")
    given = scale_factor if size is None else size
    listed = given if isinstance(given, Sequence) else [given] * len(sizes)
    if len(listed) != len(sizes):
        raise ValueError(
            f"interpolate: needs a value for each of the spatial sizes {list(sizes)}, "
            f"but got {list(listed)}"
        )
    if size is None:
        factors = [number_of("interpolate", "scale_factor", factor) for factor in listed]
        new_sizes = tuple(math.floor(n * factor) for n, factor in zip(sizes, factors, strict=True))
    else:
        new_sizes = ints_of("interpolate", listed)
    if min(*sizes, *new_sizes) < 1:
        raise RuntimeError(
            f"interpolate: sizes must be positive, but go from {list(sizes)} to {list(new_sizes)}"
        )
    if size is None and not recompute:
        return new_sizes, [1 / factor for factor in factors]
    return new_sizes, [old / new for old, new in zip(sizes, new_sizes, strict=True)]


@op(FLOATS, home="F", autocast=FULL_ON_GPU)
def interpolate(
    input: Tensor,
    size: Ints | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the axes after [batch, channels] to `size`, or by `scale_factor`.

    The modes are nearest, nearest-exact, area, linear, bilinear, trilinear, bicubic and lanczos.
    `align_corners` maps the centres of the corner elements onto each other, not their outer edges.
    `antialias` widens the filter when shrinking, as Pillow does. Besides floats, the nearest
    modes and those for images alone (bilinear, bicubic and lanczos) take uint8.
    """
    shape = array_of("interpolate", input).shape
    filter = _filter_of(mode, shape, align_corners, antialias)
    sizes, steps = _sizes_and_steps(shape[2:], size, scale_factor, bool(recompute_scale_factor))
    blends = not filter.startswith("nearest")
    in_bytes = input.dtype is dtypes.uint8 and (not blends or _MODES[mode][1] == (2,))
    if in_bytes:
        x = cast(input, dtypes.float32) if blends else input
    else:
        x = widen(floating("interpolate", input))
    for axis in reversed(range(2, len(shape))):
        old, new, step = shape[axis], sizes[axis - 2], steps[axis - 2]
        if old == new and (step == 1 or filter == "linear" or antialias):
            continue
        if align_corners:
            step = (old - 1) / (new - 1) if new > 1 else 0
        resizing = kernels.Resizing(filter, old, new, step, bool(align_corners), antialias)
        x = Resample.apply(x, axis, resizing, False)
        if in_bytes and blends:  # after each axis, as image libraries do
            x = (x + 0.5).floor().clamp(0, 255)
    result = cast(x, input.dtype).contiguous(memory_format=suggested_format(input._array))
    return result.clone() if result is input else result


@op(home="F", autocast=FULL_ON_GPU)
def upsample(
    input: Tensor,
    size: Ints | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """The older name of `interpolate`."""
    return interpolate(input, size, scale_factor, mode, align_corners)


@op(home="F", autocast=FULL_ON_GPU)
def upsample_nearest(
    input: Tensor, size: Ints | None = None, scale_factor: float | Sequence[float] | None = None
) -> Tensor:
    """`interpolate` by the nearest element."""
    return interpolate(input, size, scale_factor)


@op(home="F", autocast=FULL_ON_GPU)
def upsample_bilinear(
    input: Tensor, size: Ints | None = None, scale_factor: float | Sequence[float] | None = None
) -> Tensor:
    """Bilinear `interpolate`, with `align_corners`."""
    return interpolate(input, size, scale_factor, "bilinear", True)
