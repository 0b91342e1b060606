"""Normalisation, and the similarity of vectors."""

import numpy as np

from minifw.nn import functional as F
from minifw_tests.ops.table import references as ref
from minifw_tests.ops.table.rows import CUBE, X, real, row


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def group_norm(x, weight, bias):
    groups = standardized(x.reshape(len(x), 2, 2, x.shape[2]), (2, 3))
    return groups.reshape(x.shape) * weight[:, None] + bias[:, None]


def unit_rows(x):
    return x / np.linalg.norm(x, axis=1, keepdims=True)


# fmt: off
row("F.batch_norm/training", lambda x, w, b: F.batch_norm(x, None, None, w, b, training=True),
    ref.batch_norm, real(2, 2, 4, 4), real(2), real(2))
row("F.batch_norm/evaluation",
    lambda x, w, b: F.batch_norm(x, w.new_tensor([1, -1]), w.new_tensor([2, 0.5]), w, b),
    lambda x, w, b: ref.batch_norm(x, w, b, np.array([1, -1]), np.array([2, 0.5])),
    real(2, 2, 4, 4), real(2), real(2))
row("F.instance_norm", lambda x, w, b: F.instance_norm(x, weight=w, bias=b),
    lambda x, w, b: standardized(x, 2) * w[:, None] + b[:, None], CUBE, real(3), real(3))
row("F.layer_norm", lambda x, w, b: F.layer_norm(x, [4], w, b),
    lambda x, w, b: standardized(x, 1) * w + b, X, real(4), real(4))
row("F.layer_norm/two long axes", lambda x: F.layer_norm(x, (3, 6)),
    lambda x: standardized(x, (1, 2)), real(2, 3, 6))
row("F.group_norm", lambda x, w, b: F.group_norm(x, 2, w, b), group_norm,
    real(2, 4, 3), real(4), real(4))
row("F.rms_norm", lambda x, w: F.rms_norm(x, [4], w, 0.1),
    lambda x, w: x / np.sqrt((x * x).mean(1, keepdims=True) + 0.1) * w, X, real(4))
row("F.softmin", lambda x: F.softmin(x, 1), lambda x: ref.softmax(-x, 1), X)
row("F.normalize", F.normalize, unit_rows, X)
row("F.cosine_similarity", F.cosine_similarity,
    lambda x, y: (unit_rows(x) * unit_rows(y)).sum(1), X, X)
row("F.pairwise_distance", F.pairwise_distance,
    lambda x, y: np.linalg.norm(1.0 * x - y + 1e-6, axis=1), X, X)
