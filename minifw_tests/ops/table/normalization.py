"""Normalisation."""

import numpy as np

from minifw.nn import functional as F
from minifw_tests.ops.table import references as ref
from minifw_tests.ops.table.rows import real, row

# fmt: off
row("F.batch_norm/training", lambda x, w, b: F.batch_norm(x, None, None, w, b, training=True),
    ref.batch_norm, real(2, 2, 4, 4), real(2), real(2))
row("F.batch_norm/evaluation",
    lambda x, w, b: F.batch_norm(x, w.new_tensor([1, -1]), w.new_tensor([2, 0.5]), w, b),
    lambda x, w, b: ref.batch_norm(x, w, b, np.array([1, -1]), np.array([2, 0.5])),
    real(2, 2, 4, 4), real(2), real(2))
