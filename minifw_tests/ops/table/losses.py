"""Losses."""

import numpy as np

from minifw.core.dtypes import FLOATS
from minifw.nn import functional as F
from minifw_tests.ops.table import references as ref
from minifw_tests.ops.table.rows import CUBE, X, between, positive, real, row

LABELS = np.array([2, 0, -100, 3, 2])
CLASS_WEIGHTS = np.array([0.5, 1.0, 2.0, 1.5])
CHANCES = between(0.1, 0.9, 3, 4)


def huber(error, delta):
    return np.where(abs(error) < delta, error**2 / 2, delta * (abs(error) - delta / 2))


def binary_cross_entropy(p, y, pos_weight=1):
    return -(pos_weight * y * np.log(p) + (1 - y) * np.log(1 - p))


def triplet_margin_loss(anchor, near, far):
    def distance(x, y):
        return np.linalg.norm(1.0 * x - y + 1e-6, axis=1)

    nearest = np.minimum(distance(anchor, far), distance(near, far))
    return np.maximum(1 + distance(anchor, near) - nearest, 0).mean()


# fmt: off
row("F.mse_loss", F.mse_loss, lambda x, y: np.mean((x - y) ** 2), X, X)
row("F.nll_loss", F.nll_loss, ref.nll_loss, real(5, 4), LABELS)
row("F.cross_entropy", F.cross_entropy, ref.cross_entropy, real(5, 4), LABELS)
row("F.cross_entropy/weights and smoothing",
    lambda x, y: F.cross_entropy(x, y, x.new_tensor(CLASS_WEIGHTS), label_smoothing=0.2),
    lambda x, y: ref.cross_entropy(x, y, CLASS_WEIGHTS, 0.2), real(5, 4), LABELS)
row("F.cross_entropy/pixels", F.cross_entropy, ref.cross_entropy,
    CUBE, np.array([[0, 1, 2, -100], [2, 2, 0, 1]]))
row("F.cross_entropy/probabilities", F.cross_entropy,
    lambda x, p: -(p * np.log(ref.softmax(x, 1))).sum(1).mean(), X, positive(3, 4))
row("F.l1_loss", F.l1_loss, lambda x, y: abs(x - y).mean(), X, between(-1.3, 1.1, 3, 4))
row("F.l1_loss/weighted", lambda x, w: F.l1_loss(x, x * 0, weight=w),
    lambda x, w: (abs(x) * w).sum() / w.sum(), positive(3, 4), positive(3, 4), dtypes=FLOATS)
row("F.huber_loss", lambda x, y: F.huber_loss(x, y, "none", 0.83),
    lambda x, y: huber(x - y, 0.83), X, X)
row("F.smooth_l1_loss", lambda x, y: F.smooth_l1_loss(x, y, reduction="sum", beta=0.83),
    lambda x, y: huber(x - y, 0.83).sum() / 0.83, X, X)
row("F.margin_ranking_loss", lambda x, y, sign: F.margin_ranking_loss(x, y, sign, 0.37),
    lambda x, y, sign: np.maximum(0.37 - sign * (1.0 * x - y), 0).mean(), X, X, X)
row("F.triplet_margin_loss", lambda *points: F.triplet_margin_loss(*points, swap=True),
    triplet_margin_loss, X, X, X)
row("F.binary_cross_entropy", F.binary_cross_entropy,
    lambda p, y: binary_cross_entropy(p, y).mean(), CHANCES, CHANCES)
row("F.binary_cross_entropy_with_logits",
    lambda x, y, w, pos: F.binary_cross_entropy_with_logits(x, y, w, pos_weight=pos),
    lambda x, y, w, pos: (w * binary_cross_entropy(ref.sigmoid(x), y, pos)).mean(),
    X, CHANCES, positive(4), positive(4))
row("F.kl_div", lambda x, p: F.kl_div(x, p, reduction="batchmean"),
    lambda x, p: (p * (np.log(p) - x)).sum() / len(x), X, CHANCES)
row("F.kl_div/log target", lambda x, y: F.kl_div(x, y, reduction="none", log_target=True),
    lambda x, y: np.exp(y) * (y - x), X, X)
