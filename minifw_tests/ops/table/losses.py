"""Losses."""

import numpy as np

from minifw.nn import functional as F
from minifw_tests.ops.table import references as ref
from minifw_tests.ops.table.rows import CUBE, X, positive, real, row

LABELS = np.array([2, 0, -100, 3, 2])
CLASS_WEIGHTS = np.array([0.5, 1.0, 2.0, 1.5])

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
