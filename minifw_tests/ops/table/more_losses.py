"""Margin losses, likelihoods, CTC, and the cross-entropy of a linear layer."""

import itertools

import numpy as np

from minifw import nn
from minifw.nn import functional as F
from minifw_tests.ops.table import references as ref
from minifw_tests.ops.table.losses import CHANCES, LABELS, binary_cross_entropy
from minifw_tests.ops.table.rows import MASK, X, positive, real, row

SIGNS = np.where(MASK, 1, -1)
LISTS = np.array([[3, 0, -1, 1], [-1, 0, 0, 0], [1, 1, 2, -1]])
SPELLED, DURATIONS, LENGTHS = np.array([[1, 1], [2, 1], [2, 0]]), (4, 3, 2), (2, 2, 0)
CHUNKED = nn.LinearCrossEntropyOptions(batch_chunk_size=2)


def cosine_embedding_loss(x, y, sign):
    x, y = 1.0 * x, 1.0 * y
    cos = (x * y).sum(1) / np.sqrt(((x * x).sum(1) + 1e-12) * ((y * y).sum(1) + 1e-12))
    return np.where(sign == 1, 1 - cos, np.maximum(cos + 0.9, 0))


def triplet_loss(anchor, near, far):
    distances = [np.linalg.norm(1.0 * anchor - x + 1e-6, axis=1) for x in (near, far)]
    return np.maximum(1 + distances[0] - distances[1], 0).mean()


def margins(x, lists, margin=1.0, p=1):
    def loss(scores, listed):
        labels = list(itertools.takewhile(lambda label: label >= 0, listed))
        gaps = margin - scores[labels, None] + np.delete(scores, labels)
        return (np.maximum(gaps, 0) ** p).sum() / len(scores)

    return np.array(list(map(loss, x, lists)))


def ctc_loss(logits, targets):
    """By the definition: the sum over all the paths that spell the target."""

    def loss(chances, target, steps, length):
        paths = itertools.product(range(chances.shape[1]), repeat=steps)
        spelling = (
            path
            for path in paths
            if [label for label, _ in itertools.groupby(path) if label] == list(target[:length])
        )
        return -np.log(sum(chances[range(steps), path].prod() for path in spelling))

    chances = ref.softmax(logits, 2).swapaxes(0, 1)
    return np.array(list(map(loss, chances, targets, DURATIONS, LENGTHS)))


# fmt: off
row("F.hinge_embedding_loss", lambda x, sign: F.hinge_embedding_loss(x, sign, 0.37),
    lambda x, sign: np.where(sign == 1, x, np.maximum(0.37 - x, 0)).mean(), X, SIGNS)
row("F.soft_margin_loss", F.soft_margin_loss, lambda x, y: np.log1p(np.exp(-x * y)).mean(), X, X)
row("F.cosine_embedding_loss", lambda *xs: F.cosine_embedding_loss(*xs, -0.9, reduction="none"),
    cosine_embedding_loss, X, X, np.array([1, -1, 1]))
row("F.triplet_margin_with_distance_loss", F.triplet_margin_with_distance_loss, triplet_loss,
    X, X, X)
row("F.multi_margin_loss", lambda x, y: F.multi_margin_loss(x, y, 2, 0.83, reduction="none"),
    lambda x, y: margins(x, y[:, None], 0.83, 2), X, np.array([2, 0, 3]))
row("F.multilabel_margin_loss", lambda x, y: F.multilabel_margin_loss(x, y, reduction="none"),
    margins, X, LISTS)
row("F.multilabel_soft_margin_loss", F.multilabel_soft_margin_loss,
    lambda x, y, w: (w * binary_cross_entropy(ref.sigmoid(x), y)).mean(), X, CHANCES, positive(4))
row("F.poisson_nll_loss", F.poisson_nll_loss,
    lambda x, y: (np.exp(1.0 * x) - 1.0 * x * y).mean(), positive(3, 4), positive(3, 4))
row("F.gaussian_nll_loss", F.gaussian_nll_loss,
    lambda x, y, var: (np.log(var) + (x - y) ** 2 / var).mean() / 2, X, X, positive(3, 4))
row("F.ctc_loss",
    lambda x, y: F.ctc_loss(x.log_softmax(2), y, DURATIONS, LENGTHS, reduction="none"),
    ctc_loss, real(4, 3, 3), SPELLED, skip_empty="the lengths are those of three samples")
row("F.linear_cross_entropy",
    lambda x, w, b, y: F.linear_cross_entropy(x, w, y, linear_bias=b, options=CHUNKED),
    lambda x, w, b, y: ref.cross_entropy(x @ w.T + b, y), real(5, 3), real(4, 3), real(4), LABELS)
