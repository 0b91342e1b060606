"""Plain NumPy versions of the ops that NumPy lacks: slow, and easy to check by eye."""

import math

import numpy as np

erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(x):
    return 1 / (1 + np.exp(-1.0 * x))


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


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
