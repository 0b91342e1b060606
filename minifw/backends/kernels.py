"""Every kernel that the ops call. `dispatch.py` picks the version that runs."""

from minifw.backends.dispatch import converted, fused
from minifw.backends.reference.bessel import bessel_i
from minifw.backends.reference.convolution import (
    convolve,
    convolve_input_gradient,
    convolve_integers,
    convolve_weight_gradient,
    fold,
    unfold,
)
from minifw.backends.reference.copying import add, add_into, assign, concatenate, copy, reshape
from minifw.backends.reference.incomplete_gamma import incomplete_gamma
from minifw.backends.reference.indexing import (
    assign_at,
    checked_index,
    group_extremes,
    require,
    scatter_add,
    take_at,
    take_rows,
    true_positions,
)
from minifw.backends.reference.linalg import cholesky, eig, eigh, lu, solve, solve_triangular, svd
from minifw.backends.reference.matmul import matmul
from minifw.backends.reference.normalization import (
    batch_norm,
    blend,
    channel_moments,
    over_spread,
    softmax,
)
from minifw.backends.reference.optimizers import (
    adam_rows_step,
    adam_steps,
    sgd_steps,
    unscale_gradients,
)
from minifw.backends.reference.pooling import max_pool, spread, sum_pool, unpool
from minifw.backends.reference.reduction import (
    accumulate,
    extreme,
    extreme_positions,
    first_in_order,
    logaddexp,
    mean,
    moments,
    recurrence,
    running,
    total,
    total_of_powers,
)
from minifw.backends.reference.resampling import Resizing, resample
from minifw.backends.reference.special import (
    erf,
    erfc,
    erfcx_derivative,
    erfinv,
    lgamma,
    log_ndtr,
    ndtr,
    ndtri,
    polygamma,
    power,
    sinc_derivative,
    zeta,
)

__all__ = [
    "Resizing", "accumulate", "adam_rows_step", "adam_steps", "add", "add_into", "assign",
    "assign_at", "batch_norm", "bessel_i", "blend", "channel_moments", "checked_index", "cholesky",
    "concatenate", "converted", "convolve", "convolve_input_gradient", "convolve_integers",
    "convolve_weight_gradient", "copy", "eig", "eigh", "erf", "erfc", "erfcx_derivative", "erfinv",
    "extreme", "extreme_positions", "first_in_order", "fold", "fused", "group_extremes",
    "incomplete_gamma", "lgamma", "log_ndtr", "logaddexp", "lu", "matmul", "max_pool", "mean",
    "moments", "ndtr", "ndtri", "over_spread", "polygamma", "power", "recurrence", "require",
    "resample", "reshape", "running", "scatter_add", "sgd_steps", "sinc_derivative", "softmax",
    "solve", "solve_triangular", "spread", "sum_pool", "svd", "take_at", "take_rows", "total",
    "total_of_powers", "true_positions", "unfold", "unpool", "unscale_gradients", "zeta",
]  # fmt: skip
