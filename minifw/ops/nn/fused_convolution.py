"""Convolution with its bias and leaky ReLU in one op, for floats and for quantized integers."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

from minifw.autograd.graph import Value
from minifw.autograd.modes import by_kernel
from minifw.autograd.op import Op
from minifw.backends import kernels
from minifw.backends.arrays import Array
from minifw.backends.window import Window
from minifw.core import dtypes
from minifw.core.dtypes import FLOATS
from minifw.core.layout import suggested_format
from minifw.ops.base.arguments import Ints, check_same_dtype, number_of
from minifw.ops.base.autocast import HALF
from minifw.ops.base.elementwise import choose
from minifw.ops.nn.convolution import (
    Convolution,
    Padding,
    TransposedConvolution,
    WeightGradient,
    check_filters,
    window_of,
)
from minifw.ops.nn.images import images_of, unbatched
from minifw.ops.reduce.reductions import Sum
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor

# The dtype of the weight that goes with each integer input.
_WEIGHT_DTYPES = {dtypes.uint8: dtypes.int8, dtypes.int8: dtypes.int8, dtypes.int16: dtypes.int16}


def _through_relu(grad: Value, signs: Value, slope: float) -> Value:
    """The gradient for the sums, given values that are positive where those are."""
    formula, settings = ("leaky_relu_x", [slope]) if slope else ("relu_x", [])
    fused = by_kernel(functools.partial(kernels.fused, formula), grad, signs, *settings)
    if fused is not NotImplemented:
        return fused
    return choose(signs > 0, grad, grad * slope) if slope else choose(signs <= 0, 0, grad)


class Conv2dRelu(Op):
    def forward(
        self, x: Array, weight: Array, bias: Array | None, window: Window, groups: int, slope: float
    ) -> Array:
        return kernels.convolve(x, weight, bias, window, groups, suggested_format(x, weight), slope)

    def backward(
        self,
        grad: Value,
        needs: list[bool],
        x: Value,
        weight: Value,
        bias: Value,
        output: Value,
        window: Window,
        groups: int,
        slope: float,
    ) -> tuple[Value, ...]:
        # A negative slope makes every output positive, so only the sums can tell their signs.
        signs = output if slope >= 0 else Convolution.on(x, weight, bias, window, groups)
        grad = _through_relu(grad, signs, slope)
        shape = tuple(x.shape)
        return (
            TransposedConvolution.on(grad, weight, None, shape, window, groups)
            if needs[0]
            else None,
            WeightGradient.on(grad, x, window, groups) if needs[1] else None,
            Sum.on(grad, (0, 2, 3), False) if needs[2] else None,
        )


class IntegerConv2dRelu(Op):
    def forward(
        self,
        x: Array,
        weight: Array,
        bias: Array | None,
        window: Window,
        groups: int,
        slope: float,
        dtype: dtypes.dtype,
    ) -> Array:
        format = suggested_format(x, weight)
        return kernels.convolve_integers(
            x, weight, bias, window, groups, format, slope, dtype._numpy
        )


def _integer_result_dtype(
    input: Tensor, weight: Tensor, bias: Tensor | None, out_dtype: dtypes.dtype | None
) -> dtypes.dtype:
    if _WEIGHT_DTYPES.get(input.dtype) is not weight.dtype:
        raise RuntimeError(
            "conv2d_relu: takes floats, uint8 or int8 input with an int8 weight, or int16 with "
            f"int16, but input is {input.dtype._name} and weight is {weight.dtype._name}"
        )
    if bias is not None and bias.dtype is not dtypes.int32:
        raise RuntimeError(
            f"conv2d_relu: integer input needs an int32 bias, not {bias.dtype._name}"
        )
    if out_dtype not in (None, dtypes.int32, dtypes.uint8, dtypes.int8):
        raise RuntimeError(
            f"conv2d_relu: for integer input, out_dtype is int32, uint8 or int8, not {out_dtype}"
        )
    return out_dtype or dtypes.int32


@op(FLOATS, home="F", autocast=HALF)
def conv2d_relu(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    negative_slope: float = 0.0,
    *,
    out_dtype: dtypes.dtype | None = None,
) -> Tensor:
    """`leaky_relu(conv2d(...), negative_slope)`, in the convolution's own pass.

    It also takes uint8 or int8 input with an int8 weight, or int16 with int16, and an int32 bias.
    The sums are then exact, their product with the slope is truncated toward zero, and the result
    saturates to `out_dtype`: int32 by default, or uint8 or int8.
    """
    op = "conv2d_relu"
    images = images_of(op, input, 2)
    taps = check_filters(op, images, weight, bias, groups, transposed=False)
    window = window_of(op, images._array.shape[2:], taps, stride, padding, dilation)
    slope = float(number_of(op, "negative_slope", negative_slope))
    if not math.isfinite(slope):
        raise RuntimeError(f"{op}: negative_slope must be finite, but is {slope}")
    if input.dtype.is_floating_point:
        check_same_dtype(op, input=input, weight=weight, bias=bias)
        if out_dtype not in (None, input.dtype):
            raise RuntimeError(
                f"{op}: {input.dtype._name} input keeps its dtype, but out_dtype is {out_dtype}"
            )
        result = Conv2dRelu.apply(images, weight, bias, window, groups, slope)
    else:
        dtype = _integer_result_dtype(input, weight, bias, out_dtype)
        result = IntegerConv2dRelu.apply(images, weight, bias, window, groups, slope, dtype)
    return unbatched(result, input, 2)
