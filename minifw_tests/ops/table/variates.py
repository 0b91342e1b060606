"""Random ops with a rule. What they draw is tested in `test_variates.py`."""

import numpy as np

import minifw as fw
from minifw_tests.ops.table.rows import positive, row

row(
    "_sample_dirichlet",
    lambda x: fw._sample_dirichlet(x).sum(-1),
    lambda x: np.ones(x.shape[:-1]),
    positive(3, 4),
    skip_second_derivative="each run draws afresh, so only rounding would be compared",
)
