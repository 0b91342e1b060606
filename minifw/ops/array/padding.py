"""Padding and cropping the last axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from minifw.autograd.graph import Value
from minifw.autograd.op import Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array, Shape
from minifw.core.dtypes import ANY
from minifw.core.layout import axis_order, suggested_format
from minifw.ops.array.broadcasting import expand
from minifw.ops.array.conversion import clone
from minifw.ops.array.indexing import ALL
from minifw.ops.array.joining import cat
from minifw.ops.array.rearranging import flip
from minifw.ops.array.splitting import narrow
from minifw.ops.base.arguments import array_of, ints_of
from minifw.ops.base.writing import scalar_for
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class ConstantPad(Op):
    takes_complex = True

    def forward(self, x: Array, shape: Shape, interior: tuple[Any, ...], value: float) -> Array:
        result = arrays.empty(x, shape, axis_order(x, suggested_format(x)))
        for axis, run in enumerate(interior):
            if isinstance(run, slice) and run != ALL:
                result[*[ALL] * axis, : run.start] = result[*[ALL] * axis, run.stop :] = value
        kernels.assign(result[interior], x)
        return result

    def backward(self, grad: Value, interior: tuple[Any, ...]) -> Value:
        return grad[interior]


@op(ANY, home="F")
def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Pad the trailing axes: `pad` has a (before, after) pair for each, the last axis first.

    The mode is `"constant"`, `"reflect"`, `"replicate"` or `"circular"`. A negative amount crops.
    """
    shape, amounts = array_of("pad", input).shape, ints_of("pad", (pad,))
    if len(amounts) % 2 or len(amounts) > 2 * len(shape):
        raise RuntimeError(
            f"pad: {list(amounts)} is not a pair for each last axis of {list(shape)}"
        )
    if mode not in ("constant", "reflect", "replicate", "circular") or (
        value and mode != "constant"
    ):
        raise RuntimeError(f"pad: there is no mode {mode!r}{' with a value' if value else ''}")
    sides = {len(shape) - 1 - k // 2: amounts[k : k + 2] for k in range(0, len(amounts), 2)}
    # The other two modes take their borders from what is then cropped away.
    crops_first = mode in ("constant", "circular")
    result = input
    for axis, (before, after) in sides.items():
        kept = min(before, 0) + min(after, 0) if crops_first else before + after
        if shape[axis] + kept < 0:
            raise RuntimeError(f"pad: {list(amounts)} crops more than all of {list(shape)}")
        if crops_first:
            result = _cropped(result, axis, before, after)
        if mode != "constant":
            start, end = (
                _border(result, axis, before, mode, True),
                _border(result, axis, after, mode, False),
            )
            result = cat([start, result, end], axis)
            if not crops_first and min(before, after) < 0:
                result = clone(_cropped(result, axis, before, after))
    if mode == "constant":
        return _framed(result, sides, scalar_for("pad", value or 0, input.dtype))
    return clone(input) if result is input else result


def _cropped(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    start, end = max(-before, 0), max(-after, 0)
    return narrow(x, axis, start, x.shape[axis] - start - end) if start or end else x


def _framed(x: Tensor, sides: dict[int, Shape], value: float) -> Tensor:
    shape, interior = list(x.shape), [ALL] * x.ndim
    for axis, (before, after) in sides.items():
        interior[axis] = slice(max(before, 0), max(before, 0) + shape[axis])
        shape[axis] += max(before, 0) + max(after, 0)
    return ConstantPad.apply(x, tuple(shape), (*interior, ...), value)


def _border(x: Tensor, axis: int, width: int, mode: str, at_start: bool) -> Tensor:
    size = x.shape[axis]
    if width <= 0:
        return narrow(x, axis, 0, 0)
    if (1 if mode == "replicate" else width) > size - (mode == "reflect"):
        raise RuntimeError(f"pad: {mode} padding of {width} is too wide for an axis of size {size}")
    if mode == "replicate":
        edge = narrow(x, axis, 0 if at_start else -1, 1)
        return expand(edge, *x.shape[:axis], width, *x.shape[axis + 1 :])
    if mode == "circular":
        return narrow(x, axis, size - width if at_start else 0, width)
    return flip(narrow(x, axis, 1 if at_start else size - 1 - width, width), axis)
