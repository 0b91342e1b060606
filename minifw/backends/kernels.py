"""Every kernel that the ops call. `dispatch.py` picks the version that runs."""

from minifw.backends.dispatch import fused
from minifw.backends.reference.activation import activation
from minifw.backends.reference.convolution import (
    convolve,
    convolve_input_gradient,
    convolve_weight_gradient,
)
from minifw.backends.reference.indexing import checked_index, require, scatter_add
from minifw.backends.reference.matmul import matmul
from minifw.backends.reference.normalization import (
    batch_norm,
    channel_moments,
    log_softmax,
    softmax,
)
from minifw.backends.reference.optimizers import adam_step, sgd_step
from minifw.backends.reference.pooling import max_pool, unpool
from minifw.backends.reference.reduction import accumulate, mean, recurrence, total
from minifw.backends.reference.special import erf

__all__ = [
    "accumulate", "activation", "adam_step", "batch_norm", "channel_moments", "checked_index",
    "convolve", "convolve_input_gradient", "convolve_weight_gradient", "erf", "fused",
    "log_softmax", "matmul", "max_pool", "mean", "recurrence", "require", "scatter_add", "sgd_step",
    "softmax", "total", "unpool",
]  # fmt: skip
