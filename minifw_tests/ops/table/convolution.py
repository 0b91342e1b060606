"""Convolution, its transpose and its fused form, and patches."""

from functools import partial

import numpy as np

import minifw as fw
from minifw.nn import functional as F
from minifw_tests.ops.table.rows import real, row


def patches(x, size, stride, padding, dilation, fill=0):
    """x [batch, channel, *size] as [batch, channel, *place, *tap]. `padding` is as for np.pad."""
    axes = range(2, x.ndim)
    pairs = np.broadcast_to(padding, (len(axes), 2))
    padded = np.pad(x, [(0, 0), (0, 0), *pairs], constant_values=fill)
    span = [dilation * (taps - 1) + 1 for taps in size]
    view = np.lib.stride_tricks.sliding_window_view(padded, span, axes)
    return view[:, :, *(slice(None, None, step) for step in (stride, dilation) for _ in axes)]


def with_bias(x, bias):
    return x if bias is None else x + bias.reshape(-1, *(1,) * (x.ndim - 2))


def conv(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    windows = patches(x, weight.shape[2:], stride, padding, dilation)
    places, taps = "dhw"[: x.ndim - 2], "ijk"[: x.ndim - 2]
    parts = zip(np.split(windows, groups, 1), np.split(weight, groups), strict=True)
    sums = [np.einsum(f"nc{places}{taps},oc{taps}->no{places}", *part) for part in parts]
    return with_bias(np.concatenate(sums, 1), bias)


def conv_relu(*operands, negative_slope=0.0, **options):
    sums = conv(*operands, **options)
    return np.where(sums > 0, sums, sums * negative_slope)


def conv_transpose(x, weight, bias, stride=1, padding=0, output_padding=0, groups=1, dilation=1):
    """Every element stamps its filters on the result."""
    size, taps, outs = np.array(x.shape[2:]), np.array(weight.shape[2:]), weight.shape[1]
    full = (size - 1) * stride + (taps - 1) * dilation + 1 + output_padding
    result = np.zeros((len(x), groups, outs, *full), x.dtype)
    for channel, *place in np.ndindex(x.shape[1:]):
        for tap in np.ndindex(*taps):
            at = np.multiply(place, stride) + np.multiply(tap, dilation)
            stamp = np.outer(x[:, channel, *place], weight[channel, :, *tap])
            result[:, channel * groups // len(weight), :, *at] += stamp
    result = result.reshape(len(x), groups * outs, *full)
    return with_bias(result[..., *(slice(padding, length - padding) for length in full)], bias)


def unfold(x, size, stride=1, padding=0, dilation=1):
    windows = patches(x, size, stride, padding, dilation).transpose(0, 1, 4, 5, 2, 3)
    return windows.reshape(len(x), np.prod(windows.shape[1:4]), np.prod(windows.shape[4:]))


def fold(columns):
    """One channel of 3 x 4, from patches of 2 x 2."""
    result = np.zeros((len(columns), 12), columns.dtype)
    np.add.at(result, (slice(None), unfold(np.arange(12).reshape(1, 1, 3, 4), (2, 2))[0]), columns)
    return result.reshape(-1, 1, 3, 4)


def both(name, reference, *inputs, **options):
    """A row whose op and reference take the same options."""
    op = getattr(F, name.partition("/")[0])
    row(f"F.{name}", partial(op, **options), partial(reference, **options), *inputs)


def conv2d_relu_channels_last(x, weight, bias):
    x, weight = (t.contiguous(fw.channels_last) for t in (x, weight))
    return F.conv2d_relu(x, weight, bias, padding=1, negative_slope=0.25)


UNEVEN = ((2, 0), (0, 1))
IMAGES, FILTERS, GROUPED, BIAS = real(2, 2, 4, 5), real(4, 2, 3, 2), real(4, 1, 3, 2), real(4)

# fmt: off
both("conv1d", conv, real(2, 2, 7), real(4, 1, 3), BIAS, stride=2, padding=1, groups=2)
both("conv2d/plain", conv, IMAGES, FILTERS, BIAS)
both("conv2d/stride and padding", conv, IMAGES, FILTERS, BIAS, stride=2, padding=1)
both("conv2d/dilation and groups", conv, IMAGES, GROUPED, BIAS, dilation=2, padding=2, groups=2)
both("conv2d/uneven padding", conv, IMAGES, FILTERS, padding=UNEVEN)
row("F.conv2d/same", partial(F.conv2d, padding="same"), partial(conv, padding=((1, 1), (0, 1))),
    real(1, 2, 4, 4), real(2, 2, 3, 2))
both("conv3d", conv, real(1, 2, 3, 2, 4), real(4, 2, 2, 1, 3), BIAS, stride=2, padding=1)

both("conv_transpose1d", conv_transpose, real(1, 2, 4), real(2, 4, 3), BIAS,
     stride=2, padding=1, output_padding=1)
both("conv_transpose2d", conv_transpose, real(1, 2, 2, 3), real(2, 2, 3, 2), BIAS,
     stride=2, padding=1, groups=2)
both("conv_transpose2d/output_padding beyond the stride", conv_transpose,
     real(1, 2, 2, 3), real(2, 4, 2, 2), BIAS, output_padding=1, dilation=2)
both("conv_transpose3d", conv_transpose, real(1, 2, 2, 1, 2), real(2, 4, 1, 2, 2), BIAS, stride=2)

both("conv2d_relu", conv_relu, IMAGES, FILTERS, BIAS)
both("conv2d_relu/leaky, uneven padding, no bias", conv_relu, IMAGES, FILTERS,
     stride=2, padding=UNEVEN, negative_slope=0.25)
both("conv2d_relu/negative slope, dilation and groups", conv_relu, IMAGES, GROUPED, BIAS,
     dilation=2, padding=1, groups=2, negative_slope=-0.5)
both("conv2d_relu/steep slope, odd channels", conv_relu, real(1, 3, 1, 3), real(17, 3, 1, 2),
     real(17), negative_slope=2.0)
row("F.conv2d_relu/channels_last", conv2d_relu_channels_last,
    partial(conv_relu, padding=1, negative_slope=0.25), real(1, 2, 2, 3), FILTERS, BIAS)

row("F.unfold", lambda x: F.unfold(x, (2, 3), 2, 1, 2), lambda x: unfold(x, (2, 3), 2, 1, 2),
    IMAGES)
row("F.fold", lambda x: F.fold(x, (3, 4), 2), fold, real(2, 4, 6))
