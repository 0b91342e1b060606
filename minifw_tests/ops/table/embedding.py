"""Looking up rows."""

import numpy as np

from minifw.nn import functional as F
from minifw_tests.ops.table.rows import X, row

ROWS = np.array([[2, 0], [2, 2]])

row("F.embedding", F.embedding, lambda rows, weight: weight[rows], ROWS, X)
