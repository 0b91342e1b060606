"""Convolution. It and its two gradients are bilinear, and each is a gradient of the others."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minifw.autograd.graph import Value
from minifw.autograd.op import Op
from minifw.backends import kernels
from minifw.backends.arrays import Array, Shape
from minifw.backends.window import Window
from minifw.layout import suggested_format
from minifw.ops.arguments import Ints, array_of, check_numeric, check_same_dtype, per_axis
from minifw.ops.reduction import Sum

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Convolution(Op):
    def forward(
        self, x: Array, weight: Array, bias: Array | None, window: Window, groups: int
    ) -> Array:
        return kernels.convolve(x, weight, bias, window, groups, suggested_format(x, weight))

    def backward_x(
        self, grad: Value, weight: Value, x_shape: Shape, window: Window, groups: int
    ) -> Value:
        return TransposedConvolution.on(grad, weight, x_shape, window, groups)

    def backward_weight(self, grad: Value, x: Value, window: Window, groups: int) -> Value:
        return WeightGradient.on(grad, x, window, groups)

    def backward_bias(self, grad: Value) -> Value:
        return Sum.on(grad, (0, *range(2, grad.ndim)), False)


class TransposedConvolution(Op):
    def forward(self, y: Array, weight: Array, shape: Shape, window: Window, groups: int) -> Array:
        format = suggested_format(y, weight)
        return kernels.convolve_input_gradient(y, weight, shape, window, groups, format)

    def backward_y(self, grad: Value, weight: Value, window: Window, groups: int) -> Value:
        return Convolution.on(grad, weight, None, window, groups)

    def backward_weight(self, grad: Value, y: Value, window: Window, groups: int) -> Value:
        return WeightGradient.on(y, grad, window, groups)


class WeightGradient(Op):
    def forward(self, y: Array, x: Array, window: Window, groups: int) -> Array:
        return kernels.convolve_weight_gradient(y, x, window, groups)

    def backward_y(self, grad: Value, x: Value, window: Window, groups: int) -> Value:
        return Convolution.on(x, grad, None, window, groups)

    def backward_x(
        self, grad: Value, y: Value, x_shape: Shape, window: Window, groups: int
    ) -> Value:
        return TransposedConvolution.on(y, grad, x_shape, window, groups)


def check_batch_of_images(op: str, input: Tensor, rank: int) -> None:
    """Refuse an input that is not [batch, channels, *size] or [channels, *size]."""
    shape = array_of(op, input).shape
    if len(shape) - rank not in (1, 2) or 0 in shape[-rank - 1 :]:
        raise RuntimeError(
            f"{op}: expected a {rank + 1}D (unbatched) or {rank + 2}D (batched) input, empty in "
            f"its batch at most, but got shape {list(shape)}"
        )


def check_window_fits(op: str, window: Window, size: Shape) -> None:
    """Refuse a window that is larger than the padded input."""
    if min(window.output_size(size)) < 1:
        padded = list(map(sum, zip(size, window.before, window.after, strict=True)))
        raise RuntimeError(
            f"{op}: kernel size {list(window.size)} with dilation {list(window.dilation)} can't "
            f"be greater than the padded input size {padded}"
        )


def padding_of(
    op: str, padding: Ints | str, size: Shape, stride: Shape, dilation: Shape
) -> tuple[Shape, Shape]:
    """The padding before and after each axis. `"same"` puts an odd element at the end."""
    if not isinstance(padding, str) or padding == "valid":
        amounts = per_axis(op, "padding", 0 if isinstance(padding, str) else padding, len(size), 0)
        return amounts, amounts
    if padding != "same":
        raise ValueError(f"{op}: padding is 'same', 'valid' or numbers, not {padding!r}")
    if max(stride) > 1:
        raise ValueError(f"{op}: padding='same' is not supported for stride {list(stride)}")
    totals = [step * (taps - 1) for taps, step in zip(size, dilation, strict=True)]
    return tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)


def _convolve(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    groups: int,
) -> Tensor:
    op = f"conv{rank}d"
    check_batch_of_images(op, input, rank)
    check_same_dtype(op, input=input, weight=weight, bias=bias)
    filters, shape = array_of(op, weight).shape, input._array.shape
    check_numeric(op, input)
    if len(filters) != rank + 2 or 0 in filters or groups < 1 or filters[0] % groups:
        raise RuntimeError(
            f"{op}: weight {list(filters)} must be {rank + 2}D, with output channels that divide "
            f"into groups={groups}"
        )
    if shape[-rank - 1] != filters[1] * groups:
        raise RuntimeError(
            f"{op}: input {list(shape)} has {shape[-rank - 1]} channels, but weight "
            f"{list(filters)} with groups={groups} takes {filters[1] * groups}"
        )
    if bias is not None and bias._array.shape != filters[:1]:
        raise RuntimeError(
            f"{op}: weight {list(filters)} needs bias [{filters[0]}], not {list(bias.shape)}"
        )
    steps, gaps = (
        per_axis(op, "stride", stride, rank, 1),
        per_axis(op, "dilation", dilation, rank, 1),
    )
    window = Window(filters[2:], steps, gaps, *padding_of(op, padding, filters[2:], steps, gaps))
    check_window_fits(op, window, shape[-rank:])
    if len(shape) == rank + 1:
        return Convolution.apply(input[None], weight, bias, window, groups)[0]
    return Convolution.apply(input, weight, bias, window, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters [out, in / groups, kH, kW] over images [batch, in, H, W], and add the bias."""
    return _convolve(2, input, weight, bias, stride, padding, dilation, groups)
