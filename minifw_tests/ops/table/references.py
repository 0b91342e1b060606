"""Plain NumPy versions of the ops that NumPy lacks: slow, and easy to check by eye."""

import math

import numpy as np

erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(x):
    return 1 / (1 + np.exp(-1.0 * x))


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def _windows(x, size, stride, padding, dilation, fill):
    """x [batch, channel, H, W] as [batch, channel, out H, out W, kH, kW]."""
    padded = np.pad(x, [(0, 0), (0, 0), *padding], constant_values=fill)
    span = [dilation * (taps - 1) + 1 for taps in size]
    view = np.lib.stride_tricks.sliding_window_view(padded, span, (2, 3))
    return view[:, :, ::stride, ::stride, ::dilation, ::dilation]


def conv2d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    pairs = [(padding, padding)] * 2 if isinstance(padding, int) else padding
    windows = _windows(x, weight.shape[2:], stride, pairs, dilation, 0)
    parts = zip(np.split(windows, groups, 1), np.split(weight, groups), strict=True)
    result = np.concatenate([np.einsum("nchwij,ocij->nohw", *part) for part in parts], 1)
    return result if bias is None else result + bias[:, None, None]


def max_pool2d(x, size, stride, padding=((0, 0), (0, 0)), dilation=1):
    lowest = x.min(initial=0)
    return _windows(x, (size, size), stride, padding, dilation, lowest).max((4, 5))


def batch_norm(x, weight, bias, mean=None, var=None):
    axes, shape = (0, *range(2, x.ndim)), (-1,) + (1,) * (x.ndim - 2)
    if mean is None:
        mean, var = x.mean(axes), x.var(axes)
    normalized = (x - mean.reshape(shape)) / np.sqrt(var.reshape(shape) + 1e-5)
    return normalized * weight.reshape(shape) + bias.reshape(shape)


def nll_loss(log_probs, labels, weight=None, smoothing=0.0):
    weight = np.ones(log_probs.shape[1]) if weight is None else weight
    kept = labels != -100
    rows, labels = np.moveaxis(log_probs, 1, -1)[kept] * weight, labels[kept]
    losses = (1 - smoothing) * rows[np.arange(len(labels)), labels] + smoothing * rows.mean(1)
    return -losses.sum() / weight[labels].sum()


def cross_entropy(x, labels, weight=None, smoothing=0.0):
    return nll_loss(np.log(softmax(x, 1)), labels, weight, smoothing)
