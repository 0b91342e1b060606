"""Convolution. It and its two gradients are bilinear, and each is a gradient of the others."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from minifw.autograd.graph import Value
from minifw.autograd.op import Op
from minifw.backends import kernels
from minifw.backends.arrays import Array, Shape
from minifw.backends.window import Window
from minifw.core.dtypes import COMPLEX, NUMBERS
from minifw.core.layout import suggested_format
from minifw.ops.base.arguments import Ints, array_of, check_numeric, check_same_dtype, per_axis
from minifw.ops.base.autocast import HALF
from minifw.ops.nn.images import check_window_fits, images_of, in_three_ranks, unbatched
from minifw.ops.reduce.reductions import Sum

if TYPE_CHECKING:
    from minifw._tensor import Tensor

Padding: TypeAlias = int | str | Sequence[Ints]


class Convolution(Op):
    holomorphic = True

    def forward(
        self, x: Array, weight: Array, bias: Array | None, window: Window, groups: int
    ) -> Array:
        return kernels.convolve(x, weight, bias, window, groups, suggested_format(x, weight))

    def backward_x(
        self, grad: Value, weight: Value, x_shape: Shape, window: Window, groups: int
    ) -> Value:
        return TransposedConvolution.on(grad, weight, None, x_shape, window, groups)

    def backward_weight(self, grad: Value, x: Value, window: Window, groups: int) -> Value:
        return WeightGradient.on(grad, x, window, groups)

    def backward_bias(self, grad: Value) -> Value:
        return Sum.on(grad, (0, *range(2, grad.ndim)), False)


class TransposedConvolution(Op):
    holomorphic = True

    def forward(
        self, y: Array, weight: Array, bias: Array | None, shape: Shape, window: Window, groups: int
    ) -> Array:
        format = suggested_format(y, weight)
        return kernels.convolve_input_gradient(y, weight, shape, window, groups, format, bias)

    def backward_y(self, grad: Value, weight: Value, window: Window, groups: int) -> Value:
        return Convolution.on(grad, weight, None, window, groups)

    def backward_weight(self, grad: Value, y: Value, window: Window, groups: int) -> Value:
        return WeightGradient.on(y, grad, window, groups)

    backward_bias = Convolution.backward_bias


class WeightGradient(Op):
    holomorphic = True

    def forward(self, y: Array, x: Array, window: Window, groups: int) -> Array:
        return kernels.convolve_weight_gradient(y, x, window, groups)

    def backward_y(self, grad: Value, x: Value, window: Window, groups: int) -> Value:
        return Convolution.on(x, grad, None, window, groups)

    def backward_x(
        self, grad: Value, y: Value, x_shape: Shape, window: Window, groups: int
    ) -> Value:
        return TransposedConvolution.on(y, grad, None, x_shape, window, groups)


def padding_of(
    op: str, padding: Padding, size: Shape, stride: Shape, dilation: Shape
) -> tuple[Shape, Shape]:
    """The padding before and after each axis. `"same"` puts an odd element at the end."""
    if isinstance(padding, str):
        if padding not in ("same", "valid"):
            raise ValueError(f"{op}: padding is 'same', 'valid' or numbers, not {padding!r}")
        if padding == "same" and max(stride) > 1:
            raise ValueError(f"{op}: padding='same' is not supported for stride {list(stride)}")
        reaches = [step * (taps - 1) for taps, step in zip(size, dilation, strict=True)]
        totals = reaches if padding == "same" else [0] * len(size)
        return tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)
    given: Any = padding
    if isinstance(given, (tuple, list)) and any(isinstance(item, (tuple, list)) for item in given):
        if len(given) != len(size):
            raise RuntimeError(
                f"{op}: uneven padding needs a (before, after) pair for each of {len(size)} axes, "
                f"but is {given}"
            )
        pairs = (per_axis(op, "the padding of an axis", pair, 2, 0) for pair in given)
        before, after = zip(*pairs, strict=True)
        return before, after
    amounts = per_axis(op, "padding", given, len(size), 0)
    return amounts, amounts


def window_of(
    op: str, size: Shape, kernel_size: Ints, stride: Ints, padding: Padding, dilation: Ints
) -> Window:
    """The window that these settings describe, which has to fit images of that size."""
    settings = op, size, kernel_size, stride, padding, dilation
    # A layer passes tuples of ints, the same ones at every call.
    plain = all(type(given) is tuple and set(map(type, given)) == {int} for given in settings[2:])
    return (_remembered_window if plain else _window)(*settings)


def _window(
    op: str, size: Shape, kernel_size: Ints, stride: Ints, padding: Padding, dilation: Ints
) -> Window:
    taps = per_axis(op, "kernel_size", kernel_size, len(size), 1)
    steps = per_axis(op, "stride", stride, len(size), 1)
    gaps = per_axis(op, "dilation", dilation, len(size), 1)
    window = Window(taps, steps, gaps, *padding_of(op, padding, taps, steps, gaps))
    check_window_fits(op, window, size)
    return window


_remembered_window = functools.lru_cache(maxsize=256)(_window)


def check_filters(
    op: str, images: Tensor, weight: Tensor, bias: Tensor | None, groups: int, transposed: bool
) -> Shape:
    """Refuse a weight or a bias that does not suit the images, and give the kernel's size."""
    shape, filters = images._array.shape, array_of(op, weight).shape
    if not isinstance(groups, (int, np.integer)):
        raise TypeError(f"{op}: groups must be an integer, but is {groups!r}")
    if len(filters) != len(shape) or 0 in filters or groups < 1 or filters[0] % groups:
        raise RuntimeError(
            f"{op}: weight {list(filters)} must be {len(shape)}D and not empty, with a first axis "
            f"that divides into groups={groups}"
        )
    outs, ins = filters[0], filters[1] * groups
    if transposed:
        outs, ins = ins, outs
    if shape[1] != ins:
        raise RuntimeError(
            f"{op}: input {list(shape)} has {shape[1]} channels, but weight {list(filters)} with "
            f"groups={groups} takes {ins}"
        )
    if bias is not None and array_of(op, bias).shape != (outs,):
        raise RuntimeError(
            f"{op}: weight {list(filters)} with groups={groups} needs bias [{outs}], not "
            f"{list(bias.shape)}"
        )
    return filters[2:]


@in_three_ranks("conv", NUMBERS + COMPLEX, HALF, at_top=(1, 2, 3))
def _convolve(
    op: str,
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Slide N-D filters [out, in / groups, ...] over an input [batch, in, ...], and add the bias.

    The padding is `"same"`, `"valid"`, an amount, or for each axis one or a pair (before, after).
    """
    images = images_of(op, input, rank)
    check_same_dtype(op, input=input, weight=weight, bias=bias)
    check_numeric(op, input)
    taps = check_filters(op, images, weight, bias, groups, transposed=False)
    window = window_of(op, images._array.shape[2:], taps, stride, padding, dilation)
    return unbatched(Convolution.apply(images, weight, bias, window, groups), input, rank)


@in_three_ranks("conv_transpose", NUMBERS + COMPLEX, HALF, at_top=(1, 2, 3))
def _transposed(
    op: str,
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """The gradient of the N-D convolution for its input, with filters [in, out / groups, ...]."""
    images = images_of(op, input, rank)
    check_same_dtype(op, input=input, weight=weight, bias=bias)
    check_numeric(op, input)
    taps = check_filters(op, images, weight, bias, groups, transposed=True)
    steps = per_axis(op, "stride", stride, rank, 1)
    gaps = per_axis(op, "dilation", dilation, rank, 1)
    pads = per_axis(op, "padding", padding, rank, 0)
    extras = per_axis(op, "output_padding", output_padding, rank, 0)
    if any(extras[k] >= max(steps[k], gaps[k]) for k in range(rank)):
        raise RuntimeError(
            f"{op}: output_padding {list(extras)} must be smaller than either stride "
            f"{list(steps)} or dilation {list(gaps)}"
        )
    shape = images._array.shape
    size = tuple(
        (shape[2 + k] - 1) * steps[k] + gaps[k] * (taps[k] - 1) + 1 - 2 * pads[k] + extras[k]
        for k in range(rank)
    )
    if min(size) < 1:
        raise RuntimeError(
            f"{op}: padding {list(pads)} leaves input {list(shape)} an output of size {list(size)}"
        )
    window = Window(taps, steps, gaps, pads, pads)
    places = window.output_size(size)
    if places != shape[2:]:  # an output padding of a whole stride makes room for further places
        extended = images.new_zeros(*shape[:2], *places)
        extended[*map(slice, shape)] = images
        images = extended
    result_shape = (shape[0], weight._array.shape[1] * groups, *size)
    result = TransposedConvolution.apply(images, weight, bias, result_shape, window, groups)
    return unbatched(result, input, rank)
